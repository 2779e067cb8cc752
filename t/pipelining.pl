# What plain scans, and the beginning and end of a transaction, send to the shards.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;

use Lab qw($ANSWER $JOIN await await_gate close_gate is_unbatched start_lab);
use Session;

my ($coordinator, $shard) = start_lab();
my $session = Session->new($coordinator);

# The statements that shard 1 runs meanwhile.  postgres_fdw numbers its cursors anew in
# each transaction, and ours are numbered through the session.
sub traffic
{
	my ($client, $sql) = @_;
	my $IDLE =
	  "count(*) = 0 FROM pg_stat_activity WHERE datname = 'shard1' AND state <> 'idle'";

	# A reader's COMMIT may still be on its way.
	await($shard, $IDLE);
	my $offset = -s $shard->logfile;

	$client->run($sql);
	await($shard, $IDLE);
	return join '; ',
	  map { s/pxrescan_\d+/pxrescan_n/r }
	  slurp_file($shard->logfile, $offset) =~
	  /postgres_fdw LOG:  (?:statement|execute [^:]*): (.*)/g;
}

sub rows_asked
{
	my ($traffic) = @_;

	return join ' ', $traffic =~ /(DECLARE|FETCH \d+)/g;
}

my $POINT = 'SELECT price FROM items WHERE id = 7';
my $START = 'START TRANSACTION ISOLATION LEVEL REPEATABLE READ';
my $WROTE = 'SELECT txid_current_if_assigned()';
my $READ  = "DECLARE pxrescan_n CURSOR FOR; FETCH 2000 FROM pxrescan_n; $WROTE";

$session->run("$JOIN; $POINT");
is(traffic($session, $POINT), "$START; $READ; COMMIT TRANSACTION", 'a point read');
is(
	traffic(
		$session,
		"BEGIN ISOLATION LEVEL SERIALIZABLE; SAVEPOINT a; $POINT; $POINT; COMMIT"
	),
	"START TRANSACTION ISOLATION LEVEL SERIALIZABLE; SAVEPOINT s2; $READ; CLOSE pxrescan_n;"
	  . " $READ; COMMIT TRANSACTION",
	'the isolation level and savepoints are passed on, and a CLOSE goes with the next read'
);
is(
	traffic(
		$session,
		"BEGIN ISOLATION LEVEL REPEATABLE READ; SAVEPOINT a; $POINT; RELEASE a; $POINT; ROLLBACK"
	),
	"$START; SAVEPOINT s2; $READ; RELEASE SAVEPOINT s2; CLOSE pxrescan_n; $READ; ABORT TRANSACTION",
	'so does a RELEASE'
);
is(
	traffic($session, "BEGIN; SET LOCAL lock_timeout = '1h'; $POINT; COMMIT"),
	"$START; SET LOCAL lock_timeout = 3600000; $READ; COMMIT TRANSACTION",
	'lock_timeout is passed on'
);

{
	my $unloaded = do
	{
		local $ENV{PGOPTIONS} = '-c session_preload_libraries=';
		Session->new($coordinator);
	};
	my $script = "BEGIN; SAVEPOINT a; $POINT; SELECT count(*) FROM items; COMMIT";

	$unloaded->run($script);
	my $stock = traffic($unloaded, $script);

	like($stock, qr/DECLARE c1 .* CLOSE c1/, 'stock uses cursors of its own');
	for my $setting ('enabled = off', "exclude_servers = 'shard1, shard2'")
	{
		$session->run("SET pxrescan.$setting; $script");
		is(traffic($session, $script), $stock, "$setting: the traffic is stock's");
		$session->run('RESET ALL');
	}

	$session->run(
		'SET pxrescan.enable_pipelining = off; SET pxrescan.enable_shard_work = off');
	is(rows_asked(traffic($session, $script)),
		rows_asked($stock), "enable_pipelining = off: the fetches are stock's");

	$session->run("RESET ALL; SET pxrescan.exclude_tables = 'items'");
	is_unbatched($session, 'an excluded table is not batched');
	like(
		traffic($session, $POINT),
		qr/DECLARE pxrescan_n/,
		"but shares its server's connection"
	);
	$session->run('RESET ALL');

	$unloaded->run("LOAD 'pxrescan'");
	like(traffic($unloaded, $POINT),
		qr/pxrescan_n/, 'a table used before LOAD is taken over');
	$unloaded->quit;
}

# Shard 2 is asked, though shard 1 cannot answer.
for my $query ('SELECT count(price) FROM gated_items',
	'SELECT count(price) FROM (SELECT * FROM gated_items ORDER BY id OFFSET 0) s')
{
	my @gates = (close_gate($shard, 1), close_gate($coordinator, 2));

	$session->start($query);
	await_gate($coordinator, 2);
	await_gate($shard,       1);
	$_->quit for @gates;
	is($session->result, 20000, "the members are asked side by side: $query");
}

{
	my $fresh = Session->new($coordinator);
	my $one   = 'SELECT price FROM orders JOIN items ON id = item WHERE item = 20000';

	$shard->stop;
	is($_->run($one), 60000, 'a server that is not needed may be down')
	  for $session, $fresh;
	like($fresh->messages($JOIN), qr/ERROR:  08001/, 'one that is needed may not');
	$shard->start;
	is($session->run($JOIN), $ANSWER, 'and is used again once it is back');
	$fresh->quit;
}
$session->quit;

done_testing();
