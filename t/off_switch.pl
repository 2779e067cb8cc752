# Runs the commands that docs/troubleshooting.md gives for switching pxrescan off and on.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;

use Lab qw(batches_ok is_unbatched load_coordinator load_shard start_node);
use Session;

my $page = slurp_file("$FindBin::RealBin/../docs/troubleshooting.md");
my ($off, $on) = grep { /ALTER SYSTEM/ } $page =~ /^```sql\n(.*?)^```$/msg;
my $node = start_node('node');

load_shard($node, $_) for 1, 2;
load_coordinator($node, $node, $node);
$node->safe_psql(
	'postgres', q{
	CREATE DATABASE bare;
	ALTER DATABASE postgres SET session_preload_libraries = pxrescan;
}
);

# The postmaster has signalled the open connections before it starts a new one.
sub switch_and_wait
{
	my ($database, $commands, $value) = @_;

	$node->safe_psql($database, $commands);
	$node->poll_query_until('postgres', 'SHOW pxrescan.enabled', $value)
	  or die "timed out waiting for pxrescan.enabled to be $value";
	return;
}

for my $database (qw(bare postgres))
{
	my $open = Session->new($node);

	batches_ok($open, "from $database: it batches at first");
	switch_and_wait($database, $off, 'off');
	is_unbatched($open, "from $database: an open connection stops");
	$open->quit;

	$node->restart;
	$open = Session->new($node);
	is_unbatched($open, "from $database: it is still off after a restart");
	switch_and_wait($database, $on, 'on');
	batches_ok($open, "from $database: it is switched on again");
	$open->quit;
}

done_testing();
