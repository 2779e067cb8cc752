# A shard dies, hangs or is cancelled at each step of a transaction that is pipelined.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;

use Lab qw(await await_gate close_gate start_lab);
use Session;

my ($coordinator, $shard) = start_lab();
my $session = Session->new($coordinator);
my $frozen;

END { kill 'CONT', $frozen if $frozen; }

my $READ  = 'SELECT count(*) FILTER (WHERE random() < 2) FROM items WHERE id % 5000 = 0';
my $GATED = 'SELECT count(price) FROM gated_items';

sub backend_of
{
	my ($number) = @_;

	return "FROM pg_stat_activity WHERE datname = 'shard$number'"
	  . " AND application_name = 'postgres_fdw'";
}

# Of shard 1, once any that was left behind has gone.
sub backend
{
	await($shard, 'count(*) = 1 ' . backend_of(1));
	return $shard->safe_psql('postgres', 'SELECT pid ' . backend_of(1));
}

sub terminate
{
	my ($backend) = @_;

	$shard->safe_psql('postgres', "SELECT pg_terminate_backend($backend, 60000)");
	return;
}

sub cancel_query
{
	$coordinator->safe_psql('postgres',
		'SELECT pg_cancel_backend(' . $session->pid . ')');
	return;
}

sub await_waiting
{
	await($coordinator,
		"wait_event_type = 'Extension' FROM pg_stat_activity WHERE pid = "
		  . $session->pid);
	return;
}

sub thaw
{
	kill 'CONT', $frozen;
	undef $frozen;
	return;
}

sub recovers
{
	my ($name) = @_;

	$session->attempt('ROLLBACK');
	is($session->run($READ), 4, "$name: the next statement is answered");
	return;
}

# Each is run with shard 1 stopped, and shard 2 must meanwhile have run its last command.
my @steps = (
	[ 'START',     '',                          $READ,       'FETCH' ],
	[ 'SAVEPOINT', "BEGIN; $READ; SAVEPOINT a", $READ,       'FETCH' ],
	[ 'RELEASE',   "BEGIN; SAVEPOINT a; $READ", 'RELEASE a', 'RELEASE SAVEPOINT s2' ],
	[ 'COMMIT',    "BEGIN; $READ",              'COMMIT',    'COMMIT' ],
	[
		'ROLLBACK TO',
		"BEGIN; SAVEPOINT a; $READ",
		'ROLLBACK TO a',
		'RELEASE SAVEPOINT s2'
	],
	[ 'ABORT', "BEGIN; $READ", 'ROLLBACK', 'ABORT' ],
);

sub hang_at
{
	my ($step) = @_;
	my (undef, $before, $statement, $other_runs) = @$step;

	$session->run("$READ; $before");
	kill 'STOP', $frozen = backend();
	$session->start($statement);
	await_waiting();
	await($coordinator, "query LIKE '$other_runs%' " . backend_of(2));
	return;
}

for my $step (@steps)
{
	my $name     = $step->[0];
	my $is_abort = $name =~ /ROLLBACK|ABORT/;

	hang_at($step);
	thaw();
	is($session->error, '', "$name, hang: it goes through when the shard goes on");
	recovers("$name, hang");

	hang_at($step);
	kill 'TERM', $frozen;
	thaw();
	like(
		$session->error,
		$is_abort || $name eq 'START' ? qr/^$/ : qr/ERROR:  (08006|57P01)/,
		"$name, death: it fails, unless it is an abort or can be sent again"
	);
	recovers("$name, death");
	next if $is_abort;

	hang_at($step);
	cancel_query();
	like(
		$session->error,
		qr/ERROR:  57014/,
		"$name, cancel: it does not wait for the shard"
	);
	thaw();
	recovers("$name, cancel");
}

terminate(backend());
is($session->run("BEGIN; SAVEPOINT a; $READ; COMMIT"),
	4, 'a stale connection is replaced');

terminate(backend());
is(
	$session->run(
			'BEGIN; DECLARE c CURSOR FOR SELECT id FROM items ORDER BY id; SAVEPOINT a;'
		  . ' MOVE 5 IN c; ROLLBACK TO a; MOVE 5000 IN c; FETCH c; COMMIT'
	),
	5006,
	'and a cursor that first uses it in a savepoint outlives that'
);

for my $fault (
	[ 'death',       \&terminate,    qr/ERROR:  08006/ ],
	[ 'cancel here', \&cancel_query, qr/ERROR:  57014/ ],
	[
		'cancel there',
		sub { $shard->safe_psql('postgres', "SELECT pg_cancel_backend($_[0])") },
		qr/ERROR:  57014.*remote SQL command: SELECT [^\n]* FROM public.gated_items/s
	]
  )
{
	my ($name, $cause, $expected) = @$fault;

	for my $query ($GATED, "SELECT FROM gated_items WHERE price + random() < 0 LIMIT 1")
	{
		my $gate = close_gate($shard, 1);

		$shard->safe_psql('shard1', 'TRUNCATE notes');
		$session->run("BEGIN; INSERT INTO notes VALUES ('kept'); SAVEPOINT a");
		$session->start($query);
		$cause->(await_gate($shard, 1));
		like($session->error, $expected, "FETCH, $name: the query fails");
		$gate->quit;
		$session->attempt('ROLLBACK TO a');
		is(
			$session->messages('COMMIT') =~ /ERROR/ ? 'error' : 'committed',
			$name eq 'death'                        ? 'error' : 'committed',
			"FETCH, $name: the commit fails only if the connection was lost"
		);
		is(
			$shard->safe_psql('shard1', 'TABLE notes'),
			$name eq 'death' ? '' : 'kept',
			"FETCH, $name: and the earlier write goes with it"
		);
	}
}

# A third server leads to shard 2's database, and is written to.
$coordinator->safe_psql(
	'postgres',
	sprintf q{
	CREATE SERVER writer FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '%s', port '%s', dbname 'shard2');
	CREATE USER MAPPING FOR CURRENT_USER SERVER writer;
	CREATE FOREIGN TABLE other_notes (note text) SERVER writer OPTIONS (table_name 'notes')},
	$coordinator->host, $coordinator->port
);
$session->run("BEGIN; $READ; INSERT INTO other_notes VALUES ('lost')");
terminate(backend());
like(
	$session->messages('COMMIT'),
	qr/ERROR:  (08006|57P01)/,
	'a dead reader fails the commit'
);
$session->run("BEGIN; $READ; INSERT INTO other_notes VALUES ('kept'); COMMIT");
is($coordinator->safe_psql('shard2', 'TABLE notes'),
	'kept', 'before any writer has committed');
$session->quit;

done_testing();
