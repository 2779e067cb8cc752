# Runs every example of the manual, and compares its output with what the page shows.
#
# An example is a fenced block of sql.  Each page's are run in order, in one connection,
# on a new database that docs/getting-started.md has set up.  A comment on a block's
# first line can change that:
#
#   -- in another session       a second connection runs it
#   -- on each shard            both shards do
#   -- PostgreSQL 15 or later   it is left out on older ones
#
# A block of sh is an example if its first line is "# on the coordinator".
#
# A block of text that follows at once shows the example's errors and warnings, or if it
# has none, its last result.  Spacing does not count, and "..." stands for anything.
# Without such a block, the example must have no error or warning.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use File::Basename qw(basename dirname);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

use Lab qw(start_node);
use Session;

my $root       = "$FindBin::RealBin/..";
my $first_page = "$root/docs/getting-started.md";
my @pages      = glob "$root/*.md $root/docs/*.md";
my $coordinator =
  start_node('coordinator', 'shared_preload_libraries = pg_stat_statements');
my %shards =
  map { $_ => start_node($_, 'max_prepared_transactions = 100') } qw(shard1 shard2);
my $major = $coordinator->safe_psql('postgres', 'SHOW server_version_num') / 10000;

sub examples_of
{
	my ($page) = @_;
	my $text = slurp_file($page);
	my @examples;

	while ($text =~ /^ *```(sql|sh)\n(.*?)^ *```\n(?:\n *```text\n(.*?)^ *```$)?/msg)
	{
		my %example = (language => $1, code => $2, shown => $3, start => $-[0]);
		my $line    = 1 + substr($text, 0, $example{start}) =~ tr/\n//;

		$example{name} = basename($page) . ":$line";
		push @examples, \%example
		  if $example{language} eq 'sql' || $example{code} =~ /\A# on the coordinator\n/;
	}
	return @examples;
}

sub connect_to
{
	my ($node) = @_;
	my $session = Session->new($node, 'app');

	$session->run(
		q{\set VERBOSITY default
		\set SHOW_CONTEXT never
		\pset format aligned
		\pset tuples_only off
		\pset footer off
		SET client_min_messages = warning;
		SET TimeZone = 'UTC'}
	);
	return $session;
}

# Each of these two returns the last result, and the messages.
sub run_sql
{
	my ($session, $sql) = @_;

	$sql =~ s/host '(shard\d)\.example\.com'/
		sprintf "host '%s', port '%s'", $shards{$1}->host, $shards{$1}->port/ge;

	my ($output, $messages) = $session->attempt($sql);
	my $result = (split /\n\n/, $output)[-1] // '';

	return ($result =~ s/\A *QUERY PLAN *\n-+\n//r, $messages =~ s/^psql:\S+ //mgr);
}

sub run_sh
{
	my ($commands) = @_;
	local @ENV{qw(PGHOST PGPORT)} = ($coordinator->host, $coordinator->port);

	IPC::Run::run([ 'sh', '-ec', $commands ], '>', \my $output, '2>', \my $messages)
	  or return ('', 'it failed');
	return ($output, $messages);
}

# The rule under a table's heading is as wide as its values, so it counts as spacing.
sub squeeze
{
	my ($text) = @_;

	return join ' ', grep { !/^-[-+]+$/ } split ' ', $text;
}

sub output_ok
{
	my ($example, $result, $messages) = @_;

	return is($messages, '', "$example->{name} runs") if !defined $example->{shown};

	my $output  = $messages || $result;
	my $pattern = join '.*', map { quotemeta squeeze($_) } split /\.\.\./,
	  $example->{shown}, -1;

	# A gap must not hide an error.
	return ok(
		squeeze($output) =~ /\A$pattern\z/
		  && (() = $output =~ /^ERROR/mg) == (() = $example->{shown} =~ /^ *ERROR/mg),
		"$example->{name} prints what is shown"
	) || diag $output;
}

sub run_examples
{
	my ($page) = @_;
	my %sessions;

	for my $example (examples_of($page))
	{
		my $code = $example->{code};
		my ($place) = $code =~ /\A *-- (in another session|on each shard)/;

		next if $code =~ /\A-- PostgreSQL (\d+) or later/ && $major < $1;
		if ($example->{language} eq 'sh')
		{
			output_ok($example, run_sh($code));
			next;
		}
		$place //= 'in the first session';
		$sessions{$place} //=
		  [ map { connect_to($_) } $place =~ /shard/ ? values %shards : $coordinator ];
		output_ok($example, run_sql($_, $code)) for @{ $sessions{$place} };
	}
	$_->quit for map { @$_ } values %sessions;
	return;
}

sub anchors_of
{
	my ($page) = @_;

	return map { lc s/[^\w -]//gr =~ tr/ /-/r } slurp_file($page) =~ /^#+ (.*)/mg;
}

sub is_broken_link
{
	my ($page, $link) = @_;
	my ($path, $anchor) = split /#/, $link;
	my $target = $path ? dirname($page) . "/$path" : $page;

	return !-e $target || ($anchor && !grep { $_ eq $anchor } anchors_of($target));
}

$_->safe_psql('postgres', 'CREATE ROLE app LOGIN') for $coordinator, values %shards;
for my $page (grep { examples_of($_) } @pages)
{
	$_->safe_psql('postgres',
		'DROP DATABASE IF EXISTS app WITH (FORCE); CREATE DATABASE app OWNER app')
	  for $coordinator, values %shards;
	run_examples($first_page);
	run_examples($page) if $page ne $first_page;
}

my $until_sharded = join '', map { $_->{code} } examples_of($first_page);

$until_sharded =~ s/(pxrescan_create_shards.*?\n).*/$1/s or die 'nothing is sharded';
cmp_ok($until_sharded =~ tr/\n//, '<', 10, 'a table is sharded in under ten lines');

for my $page (@pages)
{
	my @links = slurp_file($page) =~ /\]\(([\w.\/#-]+)\)/g;

	is_deeply([ grep { is_broken_link($page, $_) } @links ],
		[], basename($page) . ' has no broken link');
}

my $reference = slurp_file("$root/docs/reference.md");
my @names     = split /\n/, $coordinator->safe_psql(
	'app', q{
	SELECT name FROM pg_settings WHERE name LIKE 'pxrescan.%'
	UNION ALL
	SELECT attname FROM pg_attribute
	WHERE attrelid IN ('pxrescan_stats'::regclass, 'pxrescan_statements'::regclass)
}
);

is_deeply([ grep { index($reference, "`$_`") < 0 } @names ],
	[], 'the reference has every setting and counter');

done_testing();
