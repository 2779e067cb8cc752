# A shard dies, restarts or hangs while it runs a batch.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes ();

use Lab qw($ANSWER $GATED_JOIN await await_batch batches_ok close_gate start_lab);
use Session;

my ($coordinator, $shard) = start_lab();
my $session = Session->new($coordinator);
my $frozen;

END { kill 'CONT', $frozen if $frozen; }

sub thaw
{
	kill 'CONT', $frozen;
	undef $frozen;
	return;
}

sub await_shutdown
{
	for (1 .. 10 * $PostgreSQL::Test::Utils::timeout_default)
	{
		last if !-e $shard->data_dir . '/postmaster.pid';
		Time::HiRes::sleep(0.1);
	}

	# This only tells the node that its server has gone.
	$shard->stop('immediate', fail_ok => 1);
	return;
}

sub await_idle_shard2
{
	await($coordinator,
			"state = 'idle' FROM pg_stat_activity WHERE datname = 'shard2'"
		  . " AND application_name = 'postgres_fdw'");
	return;
}

# Both shards are in mid-batch when the first fails.
sub fail_in_mid_batch
{
	my ($name, $fault, $expected) = @_;
	my @gates = (close_gate($shard, 1), close_gate($coordinator, 2));

	$session->start($GATED_JOIN);
	await_batch($coordinator, 2);
	$fault->(await_batch($shard, 1));
	like($session->error, $expected, "$name: the query fails");
	await_idle_shard2();
	$_->quit for @gates;
	return;
}

fail_in_mid_batch(
	'terminated backend',
	sub { $shard->safe_psql('postgres', "SELECT pg_terminate_backend($_[0])") },
	qr/ERROR:  08006: terminating connection due to administrator command/
);
batches_ok($session, 'terminated backend: the next query is batched');

# The gate opens as its holder is ended, so a shutdown could let the batch finish.
# Stopping the holder's process keeps it closed until the batch's has gone.
{
	my $gate = close_gate($shard, 1);

	$session->start($GATED_JOIN);
	await_batch($shard, 1);
	kill 'STOP', $frozen = $gate->pid;
	system_or_bail('pg_ctl', 'stop', '--no-wait', '-m', 'fast', '-D', $shard->data_dir);
	like($session->error, qr/ERROR:  08006/, 'restart: the query fails');
	thaw();
	$gate->quit;
	await_shutdown();
	$shard->start;
	batches_ok($session, 'restart: the next query is batched');
}

# A process that is killed sends no error, and takes its server down.
sub kill_shard
{
	my ($backend) = @_;

	kill 'KILL', $backend;
	await_shutdown();
	return;
}

fail_in_mid_batch('crash', \&kill_shard, qr/ERROR:  08006/);
like($session->messages($GATED_JOIN), qr/ERROR:  08001/, 'crash: the shard is down');
$shard->start;
batches_ok($session, 'crash: the next query is batched once the shard is back');

# Leaves a batch running in a process that is stopped.
sub freeze_in_mid_batch
{
	my $gate = close_gate($shard, 1);

	$session->start($GATED_JOIN);
	kill 'STOP', $frozen = await_batch($shard, 1);
	return $gate;
}

# The error is logged at once.  The client gets it when the shard is dealt with.
sub cancel_query
{
	my $offset = -s $coordinator->logfile;

	$coordinator->safe_psql('postgres',
		'SELECT pg_cancel_backend(' . $session->pid . ')');
	$coordinator->wait_for_log(
		qr/ERROR:  canceling statement.*\n.*STATEMENT:  SELECT count/, $offset);
	return;
}

freeze_in_mid_batch()->quit;
is(
	$coordinator->poll_query_until(
		'postgres',
		"SELECT wait_event FROM pg_stat_activity WHERE wait_event_type = 'Extension'"
		  . ' AND pid = '
		  . $session->pid,
		$coordinator->pg_version >= 17 ? 'PxRescanBatch' : 'Extension'
	),
	1,
	'hang: the wait shows in pg_stat_activity'
);
thaw();
is($session->result, $ANSWER, 'hang: the query finishes when the shard goes on');

{
	my $gate    = freeze_in_mid_batch();
	my $backend = $frozen;

	cancel_query();
	thaw();
	like($session->error, qr/ERROR:  57014/, 'hang: the query can be cancelled');
	is(
		$shard->safe_psql(
			'postgres', "SELECT state FROM pg_stat_activity WHERE pid = $backend"
		),
		'idle',
		'hang: the connection is kept, with no query left on it'
	);
	$gate->quit;
	batches_ok($session, 'hang: the next query is batched');
}

{
	my $gate = freeze_in_mid_batch();

	cancel_query();
	kill_shard($frozen);
	undef $frozen;
	like($session->error, qr/ERROR:  57014/, 'crash during a cancel: the query ends');
	$gate->quit;
	$shard->start;
	batches_ok($session, 'crash during a cancel: the next query is batched');
}
$session->quit;

done_testing();
