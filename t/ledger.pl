# While links are cut and shards' backends are ended at random, no write that was
# acknowledged is lost, and none is made twice.
#
# PX_LEDGER_WRITES is the number of acknowledged writes to wait for.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use IPC::Run;
use List::Util qw(min);
use PostgreSQL::Test::Utils;
use Test::More;

use Lab    qw(await start_lab);
use Owners qw(create_witness);
use Relay;
use Session;

my $WRITES  = $ENV{PX_LEDGER_WRITES} // 400;
my $CLIENTS = 3;
my $ROUND   = 300;

my ($coordinator, $shard) = start_lab();
my @nodes  = (undef, $shard, $coordinator);
my @relays = (undef, map { Relay->start($nodes[$_], cuts => 0.01) } 1, 2);

create_witness($coordinator);
$coordinator->safe_psql('postgres',
	'CREATE TABLE entries (op int, side int, n int) PARTITION BY LIST (side)');
for my $side (1, 2)
{
	my $host = $relays[$side]->host;

	$nodes[$side]->safe_psql(
		"shard$side", qq{
		CREATE TABLE entries (op int, side int, n int);
		CREATE INDEX ON entries (op);
		CREATE FUNCTION post(op int) RETURNS int LANGUAGE sql
			AS 'INSERT INTO public.entries VALUES (op, $side, 1) RETURNING n';
		CREATE VIEW postings AS SELECT op, post(op) AS n FROM entries WHERE n = 0;
	}
	);
	$coordinator->safe_psql(
		'postgres', qq{
		ALTER SERVER shard$side OPTIONS (SET host '$host');
		CREATE FOREIGN TABLE entries_$side PARTITION OF entries FOR VALUES IN ($side)
			SERVER shard$side OPTIONS (table_name 'entries');
		CREATE FOREIGN TABLE postings_$side (op int, n int)
			SERVER shard$side OPTIONS (table_name 'postings');
	}
	);
}

my $INSERT = 'INSERT INTO entries VALUES (OP, SIDE, 1)';
my $UPDATE = 'UPDATE entries SET n = n + 1 WHERE op = OP';
my $READ   = 'FROM entries WHERE op = OP';

# Each adds 1 to its operation's sum on one side, or on both if it names none.
my @FORMS = (
	$INSERT,
	"$UPDATE AND side = SIDE",
	"$UPDATE AND side = SIDE AND random() < 2",
	$UPDATE,
	'INSERT INTO entries VALUES (OP, 1, 1), (OP, 2, 1)',
	'INSERT INTO entries SELECT OP, 1 + i % 2, (i < 2)::int FROM generate_series(0, 9) i',
	"BEGIN; SELECT $READ; $INSERT; COMMIT",
	"BEGIN; SELECT $READ FOR UPDATE; $UPDATE; COMMIT",
	"BEGIN; SAVEPOINT s; $UPDATE; ROLLBACK TO s; $INSERT; COMMIT",
	"DO 'BEGIN $INSERT; BEGIN PERFORM $READ; EXCEPTION WHEN OTHERS THEN END; END'",
	"DO 'BEGIN BEGIN $INSERT; EXCEPTION WHEN OTHERS THEN $INSERT; END; END'",
	'SELECT n FROM postings_SIDE WHERE op = OP',
);

# By operation: its SQL, its sides, and the SQLSTATE that its client was given.
my @ops;

# A message of several statements stops at the first error.
sub add_op
{
	my $op   = @ops;
	my $side = 1 + int rand 2;
	my $form = $FORMS[ rand @FORMS ];
	my $sql  = $form =~ s/OP/$op/gr =~ s/SIDE/$side/gr;

	push @ops, { sql => $sql, sides => [ $form =~ /SIDE/ ? $side : (1, 2) ] };
	$sql =~ s/;/\\;/g if $sql =~ /^BEGIN/;
	return "$sql;\n\\echo op $op :SQLSTATE\nROLLBACK;\n";
}

sub run_round
{
	my ($first, $last) = (scalar @ops, @ops + $ROUND - 1);
	my @outputs = ('') x $CLIENTS;
	my @clients;

	$nodes[$_]->safe_psql("shard$_",
		"INSERT INTO entries SELECT generate_series($first, $last), $_, 0")
	  for 1, 2;
	for my $output (@outputs)
	{
		my $script = join '', map({ add_op() } 1 .. $ROUND / $CLIENTS),
		  "SELECT 'stock', stock_was_used();";

		push @clients, @clients ? '&' : (),
		  [ 'psql', '-XAtq', '-d', $coordinator->connstr('postgres') ],
		  '<', \$script, '>', \$output, '2>', \my $errors;
	}
	IPC::Run::run(@clients, IPC::Run::timeout($PostgreSQL::Test::Utils::timeout_default));
	for my $output (@outputs)
	{
		$ops[$1]{state} = $2 while $output =~ /^op (\d+) (\w+)$/mg;
	}
	return grep { !/^stock\|f$/m } @outputs;
}

sub acknowledged
{
	return scalar grep { $_->{state} eq '00000' } @ops;
}

my @killers = map { Session->new($nodes[$_]) } 1, 2;

$_->start(
	q{DO $$BEGIN LOOP
		PERFORM pg_sleep(random() / 10), pg_stat_clear_snapshot();
		PERFORM pg_terminate_backend(pid) FROM (SELECT pid FROM pg_stat_activity
			WHERE application_name = 'postgres_fdw' ORDER BY random() LIMIT 1) victim;
	END LOOP; END$$}
) for @killers;

my @strays;

push @strays, run_round()
  while !@strays
  && min(acknowledged(), 50 * (@ops - acknowledged())) < $WRITES
  && @ops < 20 * $WRITES;

my %sums;

for my $side (1, 2)
{
	my $killer = $killers[ $side - 1 ];

	$nodes[$side]
	  ->safe_psql('postgres', 'SELECT pg_cancel_backend(' . $killer->pid . ')');
	$killer->error;
	$killer->quit;

	# A COMMIT whose client was cut off may still be under way.
	await($nodes[$side],
		"count(*) = 0 FROM pg_stat_activity WHERE application_name = 'postgres_fdw'");
	$sums{$side} = {
		split /[|\n]/,
		$nodes[$side]
		  ->safe_psql("shard$side", 'SELECT op, sum(n) FROM entries GROUP BY op')
	};
}

my (@lost, @excess, %states);

while (my ($number, $op) = each @ops)
{
	$states{ $op->{state} }++;
	for my $side (1, 2)
	{
		my $due = grep { $_ == $side } @{ $op->{sides} };
		my $sum = $sums{$side}{$number};

		push @lost,   $op->{sql} if $sum < $due && $op->{state} eq '00000';
		push @excess, $op->{sql} if $sum > $due;
	}
}
note 'outcomes: ', explain \%states;

is_deeply(\@strays, [], "every client lasted, on pxrescan's connections");
cmp_ok(acknowledged(),        '>=', $WRITES,      'enough writes were acknowledged');
cmp_ok(@ops - acknowledged(), '>=', $WRITES / 50, 'and enough met a fault');
is_deeply([ grep { !/^(?:00000|08...|57P01)$/ } sort keys %states ],
	[], 'which was raised as a lost connection');
is_deeply(\@lost,   [], 'no acknowledged write is lost');
is_deeply(\@excess, [], 'no write is made twice, or after its rollback');

done_testing();
