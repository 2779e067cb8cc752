# What the TAP tests share: servers, a sharded table, and a join to it.
#
# The table items has ids 1 to 20,000, split by range over two shards.  The table
# gated_items has the same rows, but a shard stops at the 25th of its 50 keys while
# its gate is closed.  That holds a batch in flight for as long as a test needs.
package Lab;

use strict;
use warnings;

use Exporter 'import';
use PostgreSQL::Test::Cluster;
use Test::More;

use Session;

our @EXPORT_OK = qw(
  $ANSWER $BATCH $GATED_JOIN $JOIN
  await await_batch await_gate batches_ok close_gate counters is_unbatched
  load_coordinator load_shard start_lab start_node
);

our $JOIN = 'SELECT count(*), sum(i.price) FROM orders o JOIN items i ON i.id = o.item';
our $GATED_JOIN = $JOIN =~ s/items/gated_items/r;
our $ANSWER     = '100|3030000';

# Tells a batch from postgres_fdw's own statements, in Perl and in SQL.
our $BATCH = '"px row"';

sub start_node
{
	my ($name, @settings) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	$node->init;

	# A process that was stopped during a deadlock check would block its whole server.
	$node->append_conf(
		'postgresql.conf', join "\n",
		'deadlock_timeout = 1h',
		'autovacuum = off', @settings
	);
	$node->start;
	return $node;
}

# Makes the database shard1 or shard2.
sub load_shard
{
	my ($node, $number) = @_;

	$node->safe_psql('postgres', "CREATE DATABASE shard$number");
	$node->safe_psql(
		"shard$number", qq{
		CREATE TABLE items (id int PRIMARY KEY, price int);
		INSERT INTO items
		SELECT id, 3 * id FROM generate_series($number * 10000 - 9999, $number * 10000) id;
		ANALYZE items;
		CREATE TABLE notes (note text);

		CREATE FUNCTION gate(id int) RETURNS int LANGUAGE plpgsql STABLE AS '
		BEGIN
			IF id % 10000 = 5000 THEN
				PERFORM pg_advisory_xact_lock_shared(0);
			END IF;
			RETURN 0;
		END';
		CREATE VIEW gated_items AS SELECT id, price + gate(id) AS price FROM items;
	}
	);
	return;
}

# Takes the nodes that hold the two shards.  Creates postgres_fdw, but not pxrescan.
sub load_coordinator
{
	my ($node, @shards) = @_;
	my $sql = q{
		CREATE EXTENSION postgres_fdw;
		CREATE TABLE orders AS SELECT generate_series(200, 20000, 200) AS item;
		CREATE TABLE items (id int, price int) PARTITION BY RANGE (id);
		CREATE TABLE gated_items (LIKE items) PARTITION BY RANGE (id);
	};

	for my $n (1, 2)
	{
		my ($host, $port) = ($shards[ $n - 1 ]->host, $shards[ $n - 1 ]->port);

		$sql .= qq{
			CREATE SERVER shard$n FOREIGN DATA WRAPPER postgres_fdw
				OPTIONS (host '$host', port '$port', dbname 'shard$n');
			CREATE USER MAPPING FOR CURRENT_USER SERVER shard$n;
		};
		$sql .= qq{
			CREATE FOREIGN TABLE ${_}_$n PARTITION OF $_
				FOR VALUES FROM ($n * 10000 - 9999) TO ($n * 10000 + 1)
				SERVER shard$n OPTIONS (table_name '$_');
		} for qw(items gated_items);
	}
	$node->safe_psql(
		'postgres', qq{$sql
		CREATE FOREIGN TABLE notes (note text) SERVER shard1;
		ANALYZE orders, items, gated_items, notes;

		-- A batch that is slow would otherwise turn the rest of its query into a pull.
		ALTER DATABASE postgres SET pxrescan.enable_pull = off;
	}
	);
	return;
}

# Returns a coordinator, and the node of shard 1.  Shard 2 is on the coordinator's.
sub start_lab
{
	my @settings = @_;
	my $coordinator =
	  start_node('coordinator', 'session_preload_libraries = pxrescan', @settings);
	my $shard = start_node('shard');

	load_shard($shard,       1);
	load_shard($coordinator, 2);
	load_coordinator($coordinator, $shard, $coordinator);
	$coordinator->safe_psql('postgres', 'CREATE EXTENSION pxrescan');
	return ($coordinator, $shard);
}

# Returns a session, whose end opens the gate.
sub close_gate
{
	my ($node, $number) = @_;
	my $session = Session->new($node, "shard$number");

	$session->run('SELECT pg_advisory_lock(0)');
	return $session;
}

sub await
{
	my ($node, $condition) = @_;

	$node->poll_query_until('postgres', "SELECT $condition")
	  or die "timed out waiting for $condition";
	return;
}

# Waits until a statement that matches the pattern, if one is given, is at the gate.
# Returns the id of the process that runs it.
sub await_gate
{
	my ($node, $number, $pattern) = @_;
	$pattern //= '';
	my $backend = "SELECT pid FROM pg_stat_activity WHERE datname = 'shard$number'"
	  . " AND wait_event = 'advisory' AND query ~ '$pattern'";

	await($node, "EXISTS ($backend)");
	return $node->safe_psql('postgres', $backend);
}

sub await_batch
{
	my ($node, $number) = @_;

	return await_gate($node, $number, $BATCH);
}

# Runs a query under EXPLAIN ANALYZE, and returns its whole-number properties by name.
sub counters
{
	my ($session, $query) = @_;

	return { $session->run("EXPLAIN ANALYZE $query") =~ /^ *(\w[\w ]*): (\d+)$/mg };
}

sub batches_ok
{
	my ($session, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $counters = counters($session, $JOIN);

	return is_deeply([ @$counters{ 'Keys Sent', 'Fallbacks' }, $session->run($JOIN) ],
		[ 100, 0, $ANSWER ], $name);
}

sub is_unbatched
{
	my ($session, $name) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	my $counters = counters($session, $JOIN);

	return is_deeply([ $counters->{'Keys Sent'} // 0, $session->run($JOIN) ],
		[ 0, $ANSWER ], $name);
}

1;
