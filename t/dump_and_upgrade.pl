# A coordinator goes on batching after pg_dump and restore, and after pg_upgrade.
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

sub check_coordinator
{
	my ($node, $database, $name) = @_;
	my $session = Session->new($node, $database);

	# Neither tool carries over the statistics of foreign tables in every version.
	$session->run('ANALYZE orders, items');
	batches_ok($session, "$name: batches");
	is($session->run('SELECT keys_sent FROM all_keys'),
		200, "$name: a view on its view works");
	is(
		$session->run(
			"SELECT count(*) FROM pxrescan_check() WHERE detail ~ '^reachable'"),
		2,
		"$name: pxrescan_check() works"
	);
	is(
		$session->run(
			q{SELECT has_function_privilege('public', 'pxrescan_forget()', 'EXECUTE'),
				has_function_privilege('operator', 'pxrescan_forget()', 'EXECUTE'),
				has_table_privilege('public', 'pxrescan_stats', 'SELECT')}
		),
		'f|t|t',
		"$name: privileges are kept"
	);
	$session->quit;
	return;
}

$old->safe_psql(
	'postgres', q{
	CREATE VIEW all_keys AS SELECT sum(keys_sent) AS keys_sent FROM pxrescan_stats;
	CREATE ROLE operator;
	GRANT EXECUTE ON FUNCTION pxrescan_forget() TO operator;
	CREATE DATABASE restored;
	ALTER DATABASE restored SET pxrescan.enable_pull = off;
}
);
$old->command_ok([ 'pg_dump',    '-Fc', '-f', "$directory/dump", 'postgres' ], 'pg_dump');
$old->command_ok([ 'pg_restore', '--exit-on-error', '-d', 'restored', "$directory/dump" ],
	'pg_restore');
check_coordinator($old, 'restored', 'restored');

$old->safe_psql(
	'postgres', q{
	DROP DATABASE restored WITH (FORCE);
	ALTER DATABASE postgres SET session_preload_libraries = pxrescan;
}
);
$old->stop;

# It takes over the old port, where shard 2 is looked for.
my $new    = PostgreSQL::Test::Cluster->new('new', port => $old->port);
my $bindir = $new->config_data('--bindir');

$new->init;
chdir $directory or die "could not enter $directory: $!";
command_ok(
	[
		'pg_upgrade',    '--no-sync',    '--old-bindir',  $bindir,
		'--old-datadir', $old->data_dir, '--new-datadir', $new->data_dir,
		'--socketdir',   $new->host,     '--old-port',    $old->port,
		'--new-port',    $new->port
	],
	'pg_upgrade'
);
chdir $FindBin::RealBin or die "could not leave $directory: $!";
$new->start;
check_coordinator($new, 'postgres', 'upgraded');

done_testing();
