# Cancels, errors and dead shards in the middle of a set of writes.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;

use Lab qw(await await_gate close_gate start_lab);
use Session;

my ($coordinator, $shard) = start_lab();
my @nodes = (undef, $shard, $coordinator);

# A write to an item from 5,000 to 5,999, or 10,000 more, waits while its shard's gate is closed.
$nodes[$_]->safe_psql(
	"shard$_", q{
	DELETE FROM items WHERE id % 10000 BETWEEN 4901 AND 5100;
	CREATE FUNCTION stop_at_gate() RETURNS trigger LANGUAGE plpgsql AS
		'BEGIN PERFORM public.gate(coalesce(NEW.id, OLD.id) / 1000 * 1000); RETURN NULL; END';
	CREATE TRIGGER stop AFTER INSERT OR UPDATE OR DELETE ON items
		FOR EACH ROW EXECUTE FUNCTION stop_at_gate();
}
) for 1, 2;

my $session = Session->new($coordinator);
my $NEW_IDS = 'generate_series(4901, 5100) n, generate_series(0, 10000, 10000) base';
my $FILE    = $coordinator->basedir . '/rows';
my %WRITES  = (
	INSERT => "INSERT INTO items SELECT n + base, 0 FROM $NEW_IDS",
	COPY   => "COPY items FROM '$FILE'",
	UPDATE => 'UPDATE items SET price = 0 FROM orders WHERE id = item RETURNING id',
	DELETE => 'DELETE FROM items USING orders WHERE id = item',
);
my $CONTENTS = 'SELECT count(*), sum(price) FROM items';

$session->run("COPY (SELECT n + base, 0 FROM $NEW_IDS) TO '$FILE'");
my $original = $session->run($CONTENTS);

sub batches_in
{
	my ($write) = @_;

	$session->run("SELECT pxrescan_stats_reset(); BEGIN; $write; ROLLBACK");
	return $session->run('SELECT sum(write_batches) FROM pxrescan_stats');
}

# Returns the closed gate, and the backend that waits there.
sub stop_at
{
	my ($number, $write) = @_;
	my $gate = close_gate($nodes[$number], $number);

	$session->start($write);
	return ($gate, await_gate($nodes[$number], $number));
}

sub on_shard
{
	my ($number, $sql) = @_;

	return $nodes[$number]->safe_psql("shard$number", $sql);
}

for my $name (sort keys %WRITES)
{
	my $write = $WRITES{$name};

	is(batches_in($write), 2, "$name: is one batch for each shard");

	# Shard 1 has all its rows by the time that shard 2 is stopped.
	$session->run("BEGIN; INSERT INTO notes VALUES ('$name'), ('$name'); SAVEPOINT s");
	my ($gate, $backend) = stop_at(2, $write);
	$coordinator->safe_psql('postgres',
		'SELECT pg_cancel_backend(' . $session->pid . ')');
	like($session->error, qr/ERROR:  57014/, "$name: can be cancelled");
	is(
		on_shard(2, "SELECT state FROM pg_stat_activity WHERE pid = $backend"),
		'idle in transaction',
		"$name: which stops the shard"
	);
	$gate->quit;
	$session->run('ROLLBACK TO s; COMMIT');
	is($session->run($CONTENTS), $original, "$name: and leaves none of its rows");
	is(on_shard(1, "SELECT count(*) FROM notes WHERE note = '$name'"),
		2, "$name: but those before the savepoint");

	($gate, $backend) = stop_at(2, $write);
	on_shard(2, "SELECT pg_cancel_backend($backend)");
	like($session->error, qr/ERROR:  57014/, "$name: a cancel on the shard is raised");
	$gate->quit;

	($gate, $backend) = stop_at(2, $write);
	on_shard(2, "SELECT pg_terminate_backend($backend, 60000)");
	like($session->error, qr/ERROR:  08006/, "$name: so is the end of its backend");
	$gate->quit;
	is($session->run($CONTENTS), $original, "$name: neither commits any row");
}

{
	$session->run("BEGIN; INSERT INTO notes VALUES ('lost'), ('lost'); SAVEPOINT s");
	my ($gate, $backend) = stop_at(1, $WRITES{INSERT});

	is(
		on_shard(
			2,
			"SELECT count(*) FROM pg_locks WHERE relation = 'items'::regclass AND mode = 'RowExclusiveLock'"
		),
		0,
		'shard 2 is not written to until shard 1 is done'
	);
	on_shard(1, "SELECT pg_terminate_backend($backend, 60000)");
	$session->error;
	$gate->quit;
	like($session->messages('ROLLBACK TO s; COMMIT'),
		qr/ERROR:  08/, 'a transaction that has lost writes cannot commit');
}

{
	my $gate = close_gate($shard, 1);

	$session->run("ALTER SERVER shard1 OPTIONS (ADD options '-c lock_timeout=10ms')");
	like(
		$session->messages($WRITES{COPY}),
		qr/ERROR:  55P03.*remote SQL command: COPY.*COPY items/s,
		"a shard's timeout is raised"
	);
	$gate->quit;
	$session->run('ALTER SERVER shard1 OPTIONS (DROP options)');
}

# The shard stops at the first row of a COPY that no socket buffer could hold.
{
	my $write =
	  q{INSERT INTO notes SELECT repeat('x', 1000) FROM generate_series(1, 40000) WHERE random() < 2};

	on_shard(
		1, q{
		CREATE FUNCTION stop_first() RETURNS trigger LANGUAGE plpgsql AS
			'BEGIN PERFORM public.gate(5000); RETURN NEW; END';
		CREATE TRIGGER stop BEFORE INSERT ON notes FOR EACH ROW EXECUTE FUNCTION stop_first();
	}
	);
	$session->run('BEGIN; SAVEPOINT s');
	my ($gate, $backend) = stop_at(1, $write);
	like(on_shard(1, "SELECT query FROM pg_stat_activity WHERE pid = $backend"),
		qr/^COPY/, 'a large INSERT is a COPY');
	$coordinator->safe_psql('postgres',
		'SELECT pg_cancel_backend(' . $session->pid . ')');
	like($session->error, qr/ERROR:  57014/, 'which can be cancelled while it is sent');
	is(
		$session->run(
			"ROLLBACK TO s; SELECT count(*) FROM notes WHERE note ~ '^x'; COMMIT"),
		0,
		'and leaves the transaction as it was'
	);
	$gate->quit;

	($gate, $backend) = stop_at(1, $write);
	on_shard(1, "SELECT pg_terminate_backend($backend, 60000)");
	like($session->error, qr/ERROR:  08006/, 'the end of its backend is raised');
	$gate->quit;
	on_shard(1, 'DROP TRIGGER stop ON notes');
}

# Not the wait of a write that is tried side by side, which is given up at once.
sub await_row_lock
{
	my ($number) = @_;

	return await($nodes[$number],
		"EXISTS (SELECT FROM pg_locks WHERE locktype = 'transactionid' AND waitstart < now() - interval '0.1s')"
	);
}

# So that a deadlock which no server can see fails one check, and not the whole file.
my $GIVE_UP =
  'SET statement_timeout = ' . 300 * $PostgreSQL::Test::Utils::timeout_default;

# Each takes its first row, and then waits for the other's on the other server.
{
	my $rival = Session->new($coordinator);

	$_->run("$GIVE_UP; SET deadlock_timeout = '100ms'; BEGIN") for $session, $rival;
	my ($gate) = stop_at(1, 'INSERT INTO items VALUES (5000, 1), (14901, 1)');

	$rival->start('INSERT INTO items VALUES (14901, 2), (5000, 2)');
	await_row_lock(1);
	$gate->quit;
	is_deeply(
		[ sort map { $_->outcome('') } $session, $rival ],
		[ '',                                    '40P01' ],
		'of writers with rows in opposite orders, one gives way'
	);
	$_->run('ROLLBACK; RESET ALL') for $session, $rival;
	$rival->quit;
}

# The rival holds a row on shard 1, and then needs the one on shard 2.
for my $case (
	[ 'UPDATE items SET price = price + 1 WHERE id IN (7, 10007)',   '',            2 ],
	[ 'SELECT id FROM items WHERE id IN (7, 10007) FOR UPDATE',      "7\n10007",    0 ],
	[ 'INSERT INTO items VALUES (4901, 1), (14901, 1) RETURNING id', "4901\n14901", 2 ]
  )
{
	my ($write, $answer, $added) = @$case;
	my $rival = Session->new($coordinator);
	my $take  = sub {
		return
		  "UPDATE items SET price = 0 WHERE id = $_[0] + 7; INSERT INTO items VALUES ($_[0] + 4901, 0)";
	};

	$rival->run("$GIVE_UP; BEGIN; " . $take->(0));
	$session->start("BEGIN; $write");
	await_row_lock(1);
	is($rival->messages($take->(10000)),
		'', "a writer that waits holds no later row: $write");
	$rival->run('ROLLBACK');
	is($session->result, $answer, 'it goes on when the row is free');
	is(
		$session->run('SELECT sum(price) FROM items; ROLLBACK') - $original =~ s/.*\|//r,
		$added,
		'and what was undone is done once'
	);

	$rival->run('BEGIN; ' . $take->(10000));
	is($session->outcome("BEGIN; SET LOCAL lock_timeout = '10ms'; $write; ROLLBACK"),
		'55P03', 'the local lock_timeout ends its wait');
	$rival->quit;
}

# Views that answer for the connection through which they are read.
on_shard(
	1, q{
	CREATE VIEW statements AS SELECT count(*) FROM pg_prepared_statements
		WHERE statement ~ '^(INSERT|UPDATE|DELETE)';
	CREATE VIEW xids AS SELECT count(DISTINCT xmin::text) FROM notes WHERE note = 'many';
}
);
$session->run("CREATE FOREIGN TABLE $_ (count bigint) SERVER shard1")
  for qw(statements xids);

{
	$session->attempt(
		'BEGIN; SAVEPOINT s; INSERT INTO items VALUES (4901, 0), (1, 0); ROLLBACK TO s');
	$session->run("$WRITES{INSERT}; DELETE FROM items WHERE price = 0; COMMIT");
	is($session->run('TABLE statements'), 0, 'no write is left prepared');

	$session->run(
		q{SET work_mem = '64kB'; SELECT pxrescan_stats_reset();
		  INSERT INTO notes SELECT 'many' FROM generate_series(1, 90000) WHERE random() < 2 ON CONFLICT DO NOTHING;
		  RESET work_mem}
	);
	is(
		$session->run('SELECT sum(write_batches) > 64, (TABLE xids) FROM pxrescan_stats'),
		't|1', 'many batches take one transaction id'
	);
}

{
	my ($gate) = stop_at(1, $WRITES{INSERT});

	$shard->stop('immediate');
	like($session->error, qr/ERROR:  08006/, "a shard's crash is raised");
	$shard->start;
	is($session->run($CONTENTS),    $original, 'and leaves no row');
	is(batches_in($WRITES{INSERT}), 2,         'the next write is pipelined');
	$gate->quit;
}
$session->quit;

done_testing();
