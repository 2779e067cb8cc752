# pxrescan_stats, pxrescan_forget() and pxrescan_check(), across connections.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;

use Lab qw($JOIN batches_ok is_unbatched start_lab);
use Session;

my ($coordinator, $shard) = start_lab();
my $KEYS =
  'SELECT string_agg(keys_sent::text, $$ $$ ORDER BY server_name) FROM pxrescan_stats';

sub sql
{
	my ($sql) = @_;

	return $coordinator->safe_psql('postgres', $sql);
}

like(sql("$JOIN; $KEYS"), qr/^50 50$/m, 'a connection sees its own statistics');
is(sql($KEYS), '0 0', 'without shared_preload_libraries, others do not');

$coordinator->append_conf('postgresql.conf', 'shared_preload_libraries = pxrescan');
$coordinator->restart;
sql($JOIN) for 1, 2;
is(sql($KEYS), '100 100', 'with it, they add up over connections');

# The copy's servers have the same OIDs.
$coordinator->safe_psql('template1', 'CREATE DATABASE copy TEMPLATE postgres');
$coordinator->safe_psql('copy',      $JOIN);
is($coordinator->safe_psql('copy', $KEYS), '50 50', 'each database has its own');
sql('SELECT pxrescan_stats_reset()');
is(sql($KEYS),                             '0 0',   'a reset reaches other connections');
is($coordinator->safe_psql('copy', $KEYS), '50 50', 'and spares other databases');

# What a backend has learned about a column goes stale when the shard is mended.
sub retype_key
{
	my ($type) = @_;
	my $sql = "DROP VIEW IF EXISTS gated_items; ALTER TABLE items ALTER id TYPE $type";

	$shard->safe_psql('shard1', $sql);
	$coordinator->safe_psql('shard2', $sql);
	return;
}

{
	my $session = Session->new($coordinator);

	retype_key('numeric');
	$session->run("SET pxrescan.facts_lifetime = '1d'; $JOIN");
	$session->run("PREPARE saved AS $JOIN; EXECUTE saved");
	retype_key('int');
	is_unbatched($session, 'a backend remembers a key of the wrong type');
	unlike($session->run('EXPLAIN EXECUTE saved'), qr/PxRescan/,
		'so does its saved plan');

	sql('SELECT pxrescan_forget()');
	like(
		$session->run('EXPLAIN ANALYZE EXECUTE saved'),
		qr/Keys Sent: 100$/m,
		"pxrescan_forget() drops another backend's plan"
	);
	batches_ok($session, 'and its facts');
	$session->quit;
}

my $SERVERS = q{
	SELECT object, status, split_part(split_part(detail, ':', 1), ',', 1), fix IS NOT NULL
	FROM pxrescan_check() WHERE topic = 'server' ORDER BY object};
my $REACHED = "shard1|ok|reachable|f\nshard2|ok|reachable|f";
my $session = Session->new($coordinator);

is($session->run($SERVERS), $REACHED, 'pxrescan_check() reaches both shards');
$shard->stop;
for my $connection ('a lost connection', 'a refused connection')
{
	is(
		($session->attempt($SERVERS))[0],
		"shard1|error|cannot be reached|t\nshard2|ok|reachable|f",
		"it reports $connection, and goes on to the next server"
	);
}
$shard->start;
is($session->run($SERVERS), $REACHED, 'it sees the shard come back');
$session->quit;

done_testing();
