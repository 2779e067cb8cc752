# Each way to load the library, and the commands that the warnings give.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;

use Lab qw(batches_ok is_unbatched load_coordinator load_shard start_node);
use Session;

my $node = start_node('node');

load_shard($node, $_) for 1, 2;
load_coordinator($node, $node, $node);
$node->safe_psql('postgres', 'CREATE DATABASE bare');

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

sub in_new_session
{
	my ($test, $name) = @_;
	my $session = Session->new($node);

	$test->($session, $name);
	$session->quit;
	return;
}

# Returns the commands in the hints of a statement's warnings.
sub advice_from
{
	my ($statement) = @_;
	my (undef, undef, $messages) = $node->psql('postgres', $statement, on_error_die => 1);

	return $messages =~ /^HINT: .*run: (.*)/mg;
}

sub preload_status
{
	return sql("SELECT status FROM pxrescan_check() WHERE topic = 'preload'");
}

sub works_without_postgres_fdw
{
	my ($name, $load) = @_;

	is(
		$node->safe_psql(
			'bare', qq{$load;
			SELECT count(*) FROM generate_series(1, 9) a JOIN generate_series(5, 20) b ON a = b
			WHERE EXISTS (SELECT FROM pg_class WHERE relnatts = a % 2 + 1);
			SHOW pxrescan.batch_size;}
		),
		"5\n1000",
		"$name: works in a database with neither extension"
	);
	return;
}

in_new_session(\&is_unbatched, 'nothing is batched until the library is loaded');

{
	my $session = Session->new($node);

	$session->run("LOAD 'pxrescan'");
	batches_ok($session, 'LOAD: batches');
	$session->quit;
	works_without_postgres_fdw('LOAD', "LOAD 'pxrescan'");
}

is(
	$node->safe_psql(
		'bare', q{
		CREATE EXTENSION pxrescan;
		SELECT count(*) FROM pxrescan_stats;
		SELECT count(*) FROM pxrescan_check() WHERE topic <> 'preload';
		DROP EXTENSION pxrescan;}
	),
	"0\n0",
	'the extension can be created without postgres_fdw'
);

{
	my $session = Session->new($node);

	like(
		$session->messages('CREATE EXTENSION pxrescan'),
		qr/WARNING: .*preload/,
		'CREATE EXTENSION warns'
	);
	batches_ok($session, 'CREATE EXTENSION: batches at once');
	in_new_session(\&is_unbatched, 'CREATE EXTENSION: later connections do not');
	is(preload_status(), 'warning',                       'pxrescan_check() says so');
	is($session->messages('DROP EXTENSION pxrescan'), '', 'DROP EXTENSION is silent');
	$session->quit;
}

# Another library, listed at any level, must survive both commands.
for my $target (undef, 'DATABASE postgres', 'ROLE CURRENT_USER', 'SYSTEM')
{
	my $name  = $target ? "auto_explain for $target" : 'no other library';
	my $other = $target ? 'auto_explain'             : '';

	sql("ALTER $target SET session_preload_libraries = auto_explain") if $target;
	$node->restart if $target && $target eq 'SYSTEM';

	sql($_) for advice_from('CREATE EXTENSION pxrescan');
	in_new_session(\&batches_ok, "$name: CREATE EXTENSION's command turns it on");
	is(
		sql('SHOW session_preload_libraries'),
		join(', ', $other || (), 'pxrescan'),
		"$name: the list is extended"
	);
	is(preload_status(), 'ok', "$name: pxrescan_check() is content");

	my @commands = advice_from('DROP EXTENSION pxrescan');
	in_new_session(\&batches_ok, "$name: batching outlasts DROP EXTENSION");
	sql($_) for @commands;
	in_new_session(\&is_unbatched, "$name: DROP EXTENSION's command turns it off");
	is(sql('SHOW session_preload_libraries'), $other, "$name: the list is restored");

	sql("ALTER $_ RESET session_preload_libraries")
	  for 'DATABASE postgres', 'ROLE CURRENT_USER IN DATABASE postgres', $target // ();
}

for my $setting (qw(session_preload_libraries shared_preload_libraries))
{
	sql("ALTER SYSTEM SET $setting = pxrescan, auto_explain");
	$node->restart;
	in_new_session(\&batches_ok, "$setting: batches without the extension");
	works_without_postgres_fdw($setting, '');
	is_deeply([ advice_from('CREATE EXTENSION pxrescan') ],
		[], "$setting: CREATE EXTENSION is silent");
	is(preload_status(), 'ok', "$setting: pxrescan_check() is content");

	sql($_) for advice_from('DROP EXTENSION pxrescan');
	$node->restart;
	in_new_session(\&is_unbatched, "$setting: DROP EXTENSION's command turns it off");
	is(sql("SHOW $setting"), 'auto_explain', "$setting: the other library stays");
}

done_testing();
