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

my $WRITE = 'UPDATE items SET price = 0 WHERE id IN (1, 10001)';

# At READ COMMITTED a reader begins anew for each statement, and could be sent again.
my $REPEAT = 'BEGIN ISOLATION LEVEL REPEATABLE READ';
my $SERIAL = 'BEGIN ISOLATION LEVEL SERIALIZABLE';

# Each is run with shard 1 stopped, and shard 2 must meanwhile have run its last command.
my @steps = (
	[ 'START',     '',                                       $READ,    'SELECT txid' ],
	[ 'SAVEPOINT', "$REPEAT; $READ; SAVEPOINT a",            $READ,    'SELECT txid' ],
	[ 'RELEASE',   "$REPEAT; SAVEPOINT a; $READ; RELEASE a", $READ,    'SELECT txid' ],
	[ 'serializable COMMIT', "$SERIAL; $READ",               'COMMIT', 'COMMIT' ],
	[ 'ROLLBACK TO',    "BEGIN; SAVEPOINT a; $READ", 'ROLLBACK TO a',  'ROLLBACK TO' ],
	[ "writers' ABORT", "BEGIN; $WRITE",             'ROLLBACK',       'ABORT' ],
);

sub freeze_after
{
	my ($before) = @_;

	$session->run("$READ; $before");
	await($coordinator, "state LIKE 'idle%' " . backend_of(2));
	kill 'STOP', $frozen = backend();
	return;
}

sub hang_at
{
	my ($step) = @_;
	my (undef, $before, $statement, $other_runs) = @$step;

	freeze_after($before);
	my $since = $coordinator->safe_psql('postgres', 'SELECT now()');

	$session->start($statement);
	await_waiting();
	await($coordinator,
		"query LIKE '$other_runs%' AND query_start > '$since' " . backend_of(2));
	return;
}

for my $ending ('COMMIT', 'ROLLBACK', 'RELEASE a; COMMIT')
{
	for my $fate (qw(hang death))
	{
		freeze_after(
			"BEGIN; SAVEPOINT a; $READ; " . ($ending eq 'ROLLBACK' ? 'RELEASE a' : ''));
		is($session->messages($ending), '', "a reader's $ending does not wait, $fate");
		kill 'TERM', $frozen if $fate eq 'death';
		thaw();
		recovers("a reader's $ending, $fate");
	}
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

$session->run('DELETE FROM items WHERE id IN (9998, 19998)');
for my $write (
	$WRITE,
	'INSERT INTO items VALUES (9998, 0), (19998, 0)',
	'SELECT FROM items WHERE id IN (1, 10001) FOR UPDATE'
  )
{
	$session->run("BEGIN; $write; ROLLBACK");
	freeze_after('BEGIN');
	$session->start($write);
	await($coordinator, 'backend_xid IS NOT NULL ' . backend_of(2));
	thaw();
	is($session->error, '', "shard 2 does not wait for shard 1: $write");
	$session->run('ROLLBACK');
}

for my $fault (
	[ 'death',  sub { kill 'TERM', $frozen }, qr/ERROR:  (08006|57P01)/, 0 ],
	[ 'cancel', \&cancel_query,               qr/ERROR:  57014/,         0 ],
	[ 'hang',   sub { },                      qr/^$/,                    2 ]
  )
{
	my ($name, $cause, $expected, $rows) = @$fault;
	my $offset = -s $coordinator->logfile;

	hang_at([ undef, "BEGIN; $WRITE", 'COMMIT', '' ]);
	$coordinator->wait_for_log(qr/SET CONSTRAINTS ALL IMMEDIATE/, $offset);
	$cause->();
	thaw();
	like($session->error, $expected, "writers' check, $name: it is waited for");
	is($session->run('SELECT count(*) FROM items WHERE price = 0'),
		$rows, "writers' check, $name: both commit, or neither");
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
$session->run("$SERIAL; $READ; INSERT INTO other_notes VALUES ('lost')");
terminate(backend());
like(
	$session->messages('COMMIT'),
	qr/ERROR:  (08006|57P01)/,
	'a dead serializable reader fails the commit'
);
$session->run("BEGIN; $READ; INSERT INTO other_notes VALUES ('kept'); COMMIT");
is($coordinator->safe_psql('shard2', 'TABLE notes'),
	'kept', 'before any writer has committed');
$session->quit;

done_testing();
