# pxrescan_stats, pxrescan_forget() and pxrescan_check(), across connections.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;

use Lab qw($ANSWER $JOIN batches_ok is_unbatched start_lab);
use Session;

my ($coordinator, $shard) = start_lab();
my $KEYS =
  'SELECT string_agg(keys_sent::text, $$ $$ ORDER BY server_name) FROM pxrescan_stats';

sub sql
{
	my ($sql) = @_;

	return $coordinator->safe_psql('postgres', $sql);
}

sub counts_add_up
{
	my ($name) = @_;

	is(sql($KEYS), '0 0', "$name: the counts start at zero");
	sql($JOIN) for 1, 2;
	is(sql($KEYS), '100 100', "$name: they add up over connections");

	$coordinator->safe_psql('copy', $JOIN);
	is($coordinator->safe_psql('copy', $KEYS),
		'50 50', "$name: each database has its own");
	sql('SELECT pxrescan_stats_reset()');
	is(sql($KEYS), '0 0', "$name: a reset reaches other connections");
	is($coordinator->safe_psql('copy', $KEYS),
		'50 50', "$name: and spares other databases");

	my $session = Session->new($coordinator);

	is(
		$session->run("BEGIN; $JOIN; $KEYS"),
		"$ANSWER\n50 50",
		"$name: a transaction sees its own"
	);
	is(sql($KEYS), '0 0', "$name: others do not yet");
	$session->run('ROLLBACK');
	is(sql($KEYS), '50 50', "$name: until it ends");
	$session->run("BEGIN; $JOIN");
	$session->quit;
	ok($coordinator->poll_query_until('postgres', $KEYS, '100 100'),
		"$name: or its connection does");
	return;
}

# The copy's servers have the same OIDs.
$coordinator->safe_psql('template1', 'CREATE DATABASE copy TEMPLATE postgres');
sql("ALTER DATABASE $_ SET session_preload_libraries = pxrescan") for qw(postgres copy);
sql('ALTER DATABASE copy SET pxrescan.enable_pull = off');
$coordinator->append_conf('postgresql.conf', "session_preload_libraries = ''");
$coordinator->restart;
counts_add_up('preloaded for each database');

$coordinator->pgbench(
	'--no-vacuum --client=4 --transactions=25 --connect postgres',
	0, [], [],
	'connections come and go side by side',
	{ join => $JOIN }
);
is(sql($KEYS), '5100 5100', 'no count is lost');

# This kind of dynamic shared memory is in files, so it can be made to fail.
SKIP:
{
	skip 'directories have no modes here', 4 if $windows_os;
	my $directory = $coordinator->data_dir . '/pg_dynshmem';

	$coordinator->append_conf('postgresql.conf', 'dynamic_shared_memory_type = mmap');
	$coordinator->restart;
	chmod 0500, $directory or die "could not protect $directory: $!";
	is(
		sql("$JOIN; $KEYS"),
		"$ANSWER\n50 50",
		'without shared memory, a connection counts alone'
	);
	is(sql($KEYS), '0 0', 'and others do not see that');
	like(
		slurp_file($coordinator->logfile),
		qr/LOG: +could not attach to shared memory/,
		'the log says why'
	);
	chmod 0700, $directory or die "could not open up $directory: $!";
	sql($JOIN);
	is(sql($KEYS), '50 50', 'later connections try again');
}

$coordinator->append_conf('postgresql.conf', 'shared_preload_libraries = pxrescan');
$coordinator->restart;
counts_add_up('shared_preload_libraries');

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
