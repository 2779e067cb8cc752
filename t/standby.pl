# A hot standby as the coordinator, and as the shards.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;

use PostgreSQL::Test::Cluster;

use Lab qw($JOIN batches_ok load_coordinator load_shard start_node);
use Session;

my $primary = start_node(
	'primary',
	'shared_preload_libraries = pxrescan',
	'wal_level = replica',
	'max_wal_senders = 4'
);
my $standby = PostgreSQL::Test::Cluster->new('standby');

load_shard($primary, $_) for 1, 2;
load_coordinator($primary, $primary, $primary);
$primary->safe_psql('postgres', 'CREATE EXTENSION pxrescan');
$primary->backup('base');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;

my $session = Session->new($standby);

is($session->run('SELECT pg_is_in_recovery()'), 't', 'the standby is in recovery');
batches_ok($session, 'it batches');
is($session->run('SELECT sum(keys_sent) FROM pxrescan_stats'), 200, 'and counts');
is($session->run("SELECT topic, object FROM pxrescan_check() WHERE status <> 'ok'"),
	'key|public.items', 'pxrescan_check() finds only the key that the parent lacks');
like(
	$session->messages('SELECT pxrescan_forget()'),
	qr/cannot execute pxrescan_forget\(\) during recovery/,
	'pxrescan_forget() is refused'
);

sub asks_for_facts
{
	my $offset = -s $primary->logfile;

	$session->run($JOIN);
	return slurp_file($primary->logfile, $offset) =~ /: EXPLAIN SELECT/ ? 1 : 0;
}

$session->run("SET pxrescan.facts_lifetime = '1d'; $JOIN");
is(asks_for_facts(), 0, 'the standby keeps its facts');

# A commit that has written nothing is not flushed, so another one follows it.
$primary->safe_psql('postgres', 'SELECT pxrescan_forget(); CREATE TABLE flushed ()');
$primary->wait_for_catchup($standby);
is(asks_for_facts(), 1, 'until pxrescan_forget() runs on the primary');
$session->quit;

$primary->safe_psql('postgres',
	"ALTER SERVER shard$_ OPTIONS (SET port '" . $standby->port . "')")
  for 1, 2;
$session = Session->new($primary);
batches_ok($session, 'shards that are standbys take batches');
is(
	$standby->safe_psql(
		'postgres',
		"SELECT count(*) FROM pg_stat_activity WHERE application_name = 'postgres_fdw'"
	),
	2,
	'the batches went to the standby'
);
$session->quit;

done_testing();
