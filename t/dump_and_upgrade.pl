# A coordinator goes on batching after pg_dump and restore, pg_upgrade, and an update of
# the extension from each earlier version.  Its own views and grants are kept.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;

use PostgreSQL::Test::Cluster;

use Lab qw(batches_ok start_lab);
use Session;

my ($old, $shard) = start_lab();
my $directory = PostgreSQL::Test::Utils::tempdir;
my $NEWEST    = $old->safe_psql('postgres',
	"SELECT default_version FROM pg_available_extensions WHERE name = 'pxrescan'");

# Each has a database of that name.
my @VERSIONS = qw(1.0.0 1.1.0);

sub check_coordinator
{
	my ($node, $database, $version, $name) = @_;
	my $session = Session->new($node, $database);

	is($session->run("SELECT extversion FROM pg_extension WHERE extname = 'pxrescan'"),
		$version, "$name: is version $version");

	# Neither tool carries over the statistics of foreign tables in every version.
	$session->run('ANALYZE orders, items; SELECT pxrescan_stats_reset()');
	batches_ok($session, "$name: batches");
	is($session->run('SELECT keys_sent FROM all_keys'),
		200, "$name: a view on its view works");
	is($session->run("SELECT count(*) FROM findings WHERE detail ~ '^reachable'"),
		2, "$name: a view on pxrescan_check() works");
	is(
		$session->run(
			q{SELECT has_function_privilege('public', 'pxrescan_forget()', 'EXECUTE'),
				has_function_privilege('operator', 'pxrescan_forget()', 'EXECUTE'),
				has_table_privilege('public', 'pxrescan_stats', 'SELECT'),
				has_table_privilege('operator', 'pxrescan_stats', 'SELECT'),
				has_function_privilege('public', 'pxrescan_check_server(oid)', 'EXECUTE')}
		),
		'f|t|f|t|f',
		"$name: privileges are kept"
	);
	$session->quit;
	return;
}

# A dump names no version, so what is restored has the newest.
sub dump_and_restore
{
	my ($node, $database, $name) = @_;

	$node->safe_psql(
		'postgres', q{
		CREATE DATABASE restored;
		ALTER DATABASE restored SET pxrescan.enable_pull = off;
	}
	);
	$node->command_ok([ 'pg_dump', '-Fc', '-f', "$directory/dump", $database ],
		"$name: pg_dump");
	$node->command_ok(
		[ 'pg_restore', '--exit-on-error', '-d', 'restored', "$directory/dump" ],
		"$name: pg_restore");
	check_coordinator($node, 'restored', $NEWEST, "$name, restored");
	$node->safe_psql('postgres', 'DROP DATABASE restored WITH (FORCE)');
	return;
}

$old->safe_psql('postgres', 'DROP EXTENSION pxrescan; CREATE ROLE operator');
for my $version (@VERSIONS)
{
	$old->safe_psql('template1', qq{CREATE DATABASE "$version" TEMPLATE postgres});
	$old->safe_psql(
		$version, qq{
		CREATE EXTENSION pxrescan VERSION '$version';
		CREATE VIEW every_column AS SELECT * FROM pxrescan_stats;
		CREATE VIEW all_keys AS SELECT sum(keys_sent) AS keys_sent FROM every_column;
		CREATE VIEW findings AS SELECT * FROM pxrescan_check();
		GRANT EXECUTE ON FUNCTION pxrescan_forget() TO operator;
		REVOKE SELECT ON pxrescan_stats FROM PUBLIC;
		GRANT SELECT ON pxrescan_stats TO operator;
		REVOKE EXECUTE ON FUNCTION pxrescan_check_server(oid) FROM PUBLIC;
		ALTER DATABASE "$version" SET session_preload_libraries = pxrescan;
		ALTER DATABASE "$version" SET pxrescan.enable_pull = off;
	}
	);
	check_coordinator($old, $version, $version, "$version, not updated");
	dump_and_restore($old, $version, "$version, not updated");
}
$old->stop;

# It takes over the old port, where shard 2 is looked for.
my $new    = PostgreSQL::Test::Cluster->new('new', port => $old->port);
my $bindir = $new->config_data('--bindir');

$new->init;
chdir $directory or die "could not enter $directory: $!";
command_ok(
	[
		'pg_upgrade',   '--old-bindir',  $bindir,        '--old-datadir',
		$old->data_dir, '--new-datadir', $new->data_dir, '--socketdir',
		$new->host,     '--old-port',    $old->port,     '--new-port',
		$new->port
	],
	'pg_upgrade'
);
chdir $FindBin::RealBin or die "could not leave $directory: $!";
$new->start;

for my $version (@VERSIONS)
{
	check_coordinator($new, $version, $version, "$version, upgraded");

	$new->safe_psql($version, 'ALTER EXTENSION pxrescan UPDATE');
	check_coordinator($new, $version, $NEWEST, "$version, updated");
	is($new->safe_psql($version, "SELECT misplaced FROM pxrescan_check_rows('items')"),
		"0\n0", "$version, updated: has the new functions");
	dump_and_restore($new, $version, "$version, updated");
}

done_testing();
