# Shards of the oldest version that is batched, whose programs are in PX_OLD_BINDIR.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;

use File::Basename;
use PostgreSQL::Test::Cluster;

use Lab qw(
  $ANSWER $GATED_JOIN $JOIN
  await_batch batches_ok counters load_coordinator load_shard start_node
);
use Session;

plan skip_all => 'PX_OLD_BINDIR is not set' if !$ENV{PX_OLD_BINDIR};

my $coordinator = start_node('coordinator', 'session_preload_libraries = pxrescan');
my $shard =
  PostgreSQL::Test::Cluster->new('old', install_path => dirname($ENV{PX_OLD_BINDIR}));

{
	# These settings are for the coordinator's version.
	delete local $ENV{TEMP_CONFIG};
	$shard->init;
}
$shard->start;
load_shard($shard, $_) for 1, 2;
load_coordinator($coordinator, $shard, $shard);
$coordinator->safe_psql('postgres', 'CREATE EXTENSION pxrescan');

my $session = Session->new($coordinator);

like($shard->safe_psql('postgres', 'SHOW server_version'), qr/^11\./,
	'the shards run 11');
batches_ok($session, 'a join is batched');

for my $case (
	[ 'semi join', 'count(*) FROM orders WHERE item IN (SELECT id FROM items)', 100 ],
	[
		'subquery with a range of keys',
		'sum((SELECT count(*) FROM items WHERE id BETWEEN item - 1 AND item)) FROM orders',
		200
	]
  )
{
	my ($name, $query, $answer) = @$case;
	my $counters = counters($session, "SELECT $query");

	is("@$counters{'Keys Sent', 'Fallbacks'}", '100 0', "$name: batched");
	is($session->run("SELECT $query"),         $answer, "$name: right");
}

# bit_xor() has an OID that is new, and log10() one that another function had in 11.
for my $options ('', q{ALTER SERVER shard1 OPTIONS (use_remote_estimate 'true')})
{
	for my $query (
		'SELECT bit_xor(price) FROM items',
		'SELECT bit_xor(1) FROM items',
		'SELECT sum(log10(price::float8)::int) FROM items'
	  )
	{
		my $stock =
		  $session->run("BEGIN; SET LOCAL pxrescan.enabled = off; $query; COMMIT");

		$session->run("SELECT pxrescan_forget(); BEGIN; $options");
		is($session->run($query), $stock, "$query: $_") for 'unknown', 'known';
		$session->run('ROLLBACK');
	}
}
like(
	$session->run(
		'SELECT sum(price) FROM items; EXPLAIN VERBOSE SELECT sum(price) FROM items'),
	qr/Remote SQL: SELECT sum\(r1\.price\)/,
	'a function that it has is still sent'
);

is($session->run("SELECT topic, object FROM pxrescan_check() WHERE status <> 'ok'"),
	'key|public.items', 'pxrescan_check() reads its catalogs');

# The shard's own psql is too old for a Session.
my $gate = Session->new($coordinator);

$gate->run(sprintf qq{\\connect "%s"\nSELECT pg_advisory_lock(0)},
	$shard->connstr('shard1'));
$session->run("BEGIN; INSERT INTO notes VALUES ('kept'); SAVEPOINT s");
$session->start($GATED_JOIN);
await_batch($shard, 1);
$coordinator->safe_psql('postgres', 'SELECT pg_cancel_backend(' . $session->pid . ')');
like($session->error, qr/ERROR:  57014/, 'a batch can be cancelled');
$gate->quit;
is($session->run("ROLLBACK TO s; $JOIN; TABLE notes; COMMIT"),
	"$ANSWER\nkept", 'and the remote transaction goes on');
$session->quit;

done_testing();
