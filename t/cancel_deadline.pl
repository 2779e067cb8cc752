# A cancel ends the query even if the shard's postmaster, which takes the request to
# cancel the batch, does not answer.  This waits out the deadline of 30 seconds.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;

use Lab qw($GATED_JOIN await_batch batches_ok close_gate start_lab);
use Session;

my ($major) = (run_command([ 'pg_config', '--version' ]))[0] =~ /(\d+)/;
plan skip_all => 'before PostgreSQL 17, libpq cannot cancel with a deadline'
  if $major < 17;

my ($coordinator, $shard) = start_lab();
my $session      = Session->new($coordinator);
my $gate         = close_gate($shard, 1);
my ($postmaster) = slurp_file($shard->data_dir . '/postmaster.pid') =~ /^(\d+)/;

# A postmaster that was left stopped could not be shut down.
END { kill 'CONT', $postmaster if $postmaster; }

$session->start($GATED_JOIN);
await_batch($shard, 1);
kill 'STOP', $postmaster or die "could not stop the shard's postmaster: $!";
$coordinator->safe_psql('postgres', 'SELECT pg_cancel_backend(' . $session->pid . ')');
like(
	$session->error,
	qr/ERROR:  57014: canceling statement due to user request/,
	'the query ends'
);
is($session->run('SELECT 1'), 1, 'the session goes on while the postmaster is stopped');

kill 'CONT', $postmaster;
$gate->quit;
batches_ok($session, 'the next query is batched, on a new connection');
$session->quit;

done_testing();
