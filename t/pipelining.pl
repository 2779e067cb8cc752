# What plain scans, and the beginning and end of a transaction, send to the shards.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;

use Lab qw($ANSWER $JOIN await_gate close_gate is_unbatched start_lab);
use Session;

my ($coordinator, $shard) = start_lab();
my $session = Session->new($coordinator);

# The statements that shard 1 runs meanwhile.  postgres_fdw numbers its cursors anew in
# each transaction, and ours are numbered through the session.
sub traffic
{
	my ($client, $sql) = @_;
	my $offset = -s $shard->logfile;

	$client->run($sql);
	return join '; ',
	  map { s/pxrescan_\d+/pxrescan_n/r }
	  slurp_file($shard->logfile, $offset) =~
	  /LOG:  (?:statement|execute <unnamed>): (.*)/g;
}

my $POINT = 'SELECT price FROM items WHERE id = 7';
my $START = 'START TRANSACTION ISOLATION LEVEL REPEATABLE READ';
my $READ  = 'DECLARE pxrescan_n CURSOR FOR; FETCH 2000 FROM pxrescan_n';

$session->run("$JOIN; $POINT");
is(traffic($session, $POINT), "$START; $READ; COMMIT TRANSACTION", 'a point read');
is(
	traffic(
		$session,
		"BEGIN ISOLATION LEVEL SERIALIZABLE; SAVEPOINT a; $POINT; $POINT; COMMIT"
	),
	"START TRANSACTION ISOLATION LEVEL SERIALIZABLE; SAVEPOINT s2; $READ; CLOSE pxrescan_n;"
	  . " $READ; RELEASE SAVEPOINT s2; COMMIT TRANSACTION",
	'the isolation level and savepoints are passed on, and a CLOSE goes with the next read'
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
	for my $setting (
		'enabled = off',
		'enable_pipelining = off; SET pxrescan.enable_shard_work = off',
		"exclude_servers = 'shard1, shard2'",
		"exclude_tables = 'items'"
	  )
	{
		$session->run("SET pxrescan.$setting");
		is(traffic($session, $script), $stock, "$setting: the traffic is stock's");
		$session->run('RESET ALL');
	}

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

{
	my $misled = Session->new($coordinator);

	$misled->run('SET pxrescan.debug_misread_entry = on');
	is($misled->run($JOIN), $ANSWER, 'mismatch: the query that finds it is answered');
	$misled->run('RESET pxrescan.debug_misread_entry');
	is_unbatched($misled, 'mismatch: later plans are stock');
	is(
		traffic($misled, $POINT),
		"$START; DECLARE c1 CURSOR FOR; FETCH 100 FROM c1; CLOSE c1; COMMIT TRANSACTION",
		'mismatch: and so are later scans'
	);
	like(
		$misled->run(
			"SELECT status, detail FROM pxrescan_check() WHERE topic = 'postgres_fdw'"),
		qr/^error\|.*not recognised/,
		'mismatch: pxrescan_check() says so'
	);
	$misled->quit;
}
$session->quit;

done_testing();
