# Beside pg_stat_statements and auto_explain, which use the same hooks.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;

use Lab qw($BATCH $JOIN batches_ok load_coordinator load_shard start_node);
use Session;

my $node = start_node(
	'node',
	'shared_preload_libraries = pg_stat_statements',
	'pg_stat_statements.track_planning = on',
	'pg_stat_statements.save = off'
);

load_shard($node, $_) for 1, 2;
load_coordinator($node, $node, $node);
$node->safe_psql('postgres',
	'CREATE EXTENSION pg_stat_statements; CREATE EXTENSION pxrescan');

for my $order (
	'pxrescan, pg_stat_statements, auto_explain',
	'pxrescan, auto_explain, pg_stat_statements',
	'pg_stat_statements, pxrescan, auto_explain',
	'auto_explain, pxrescan, pg_stat_statements',
	'pg_stat_statements, auto_explain, pxrescan',
	'auto_explain, pg_stat_statements, pxrescan'
  )
{
	$node->append_conf('postgresql.conf', "shared_preload_libraries = '$order'");
	$node->restart;

	my $session = Session->new($node);
	my $offset  = -s $node->logfile;

	$session->run(
		"SET auto_explain.log_min_duration = 0; SET auto_explain.log_analyze = on; $JOIN"
	);
	like(
		slurp_file($node->logfile, $offset),
		qr/Keys Sent: 100$/m,
		"$order: auto_explain"
	);
	is(
		$session->run(
			"SELECT plans, calls FROM pg_stat_statements WHERE query = '$JOIN'"),
		'1|1',
		"$order: pg_stat_statements"
	);
	is($session->run('SELECT sum(keys_sent) FROM pxrescan_stats'),
		100, "$order: pxrescan_stats");
	batches_ok($session, "$order: batches");
	like(
		$session->run('SET pxrescan.explain_skipped = on; EXPLAIN TABLE items'),
		qr/not batched/,
		"$order: pxrescan.explain_skipped"
	);
	$session->quit;
}

# Returns the number of a shard's entries, and the calls of its batched statements.
sub shard_statements
{
	my ($batch_size) = @_;

	$node->safe_psql('postgres',
		"SELECT pg_stat_statements_reset(); SET pxrescan.batch_size = $batch_size; $JOIN"
	);
	return split /\|/, $node->safe_psql(
		'postgres', qq{
		SELECT count(*), sum(calls) FILTER (WHERE query ~ '$BATCH' AND query !~ '^EXPLAIN')
		FROM pg_stat_statements JOIN pg_database d ON d.oid = dbid WHERE datname = 'shard1'}
	);
}

my ($entries_for_one,  $one)  = shard_statements(1000);
my ($entries_for_many, $many) = shard_statements(3);

is($one, 1, 'a shard counts one batch');
cmp_ok($many, '>=', 17, 'and many small ones');
is($entries_for_many, $entries_for_one, 'in the same number of entries');
cmp_ok($entries_for_many, '<=', 24, "which are few, counting the session's set-up");

done_testing();
