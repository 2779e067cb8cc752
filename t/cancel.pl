# Cancels and timeouts, on the coordinator and on a shard, in mid-batch.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;

use Lab qw(
  $ANSWER $BATCH $GATED_JOIN
  await_batch batches_ok close_gate start_lab
);
use Session;

my ($coordinator, $shard) = start_lab();
my $session = Session->new($coordinator);

sub state_of
{
	my ($backend) = @_;

	return $shard->safe_psql('postgres',
		"SELECT state FROM pg_stat_activity WHERE pid = $backend");
}

sub set_shard_options
{
	my ($action, $options) = @_;

	$session->run("ALTER SERVER shard1 OPTIONS ($action options '$options')");
	return;
}

# The gate then opens, so a retry would succeed and be noticed.
sub cancel_on_shard
{
	my ($name) = @_;
	my $gate   = close_gate($shard, 1);
	my $offset = -s $shard->logfile;

	$session->start($GATED_JOIN);
	$shard->safe_psql('postgres',
		'SELECT pg_cancel_backend(' . await_batch($shard, 1) . ')');
	$shard->wait_for_log(qr/ERROR:  canceling statement/, $offset);
	$gate->quit;
	like($session->error, qr/ERROR:  57014: canceling statement due to user request/,
		$name);
	return;
}

cancel_on_shard("an operator's cancel is raised");
set_shard_options('ADD', '-c statement_timeout=1h');
cancel_on_shard("an operator's cancel is not mistaken for the shard's timeout");
batches_ok($session, 'the next query is batched');

{
	my $gate   = close_gate($shard, 1);
	my $offset = -s $shard->logfile;

	$session->run(
		q{BEGIN; INSERT INTO notes VALUES ('before');
		  SAVEPOINT s; INSERT INTO notes VALUES ('inside');}
	);
	my $backend = $shard->safe_psql('postgres',
		"SELECT pid FROM pg_stat_activity WHERE state = 'idle in transaction'");

	like(
		$session->messages("SET LOCAL statement_timeout = '2s'; $GATED_JOIN"),
		qr/ERROR:  57014: canceling statement due to statement timeout/,
		'a local timeout ends the query'
	);
	like(
		slurp_file($shard->logfile, $offset),
		qr/due to user request.*?STATEMENT:  [^\n]*(?:$BATCH)/s,
		'its batch is cancelled'
	);
	is(state_of($backend), 'idle in transaction', 'no remote query is left running');
	$gate->quit;

	$session->run('ROLLBACK TO s');
	batches_ok($session, 'the transaction goes on batching');
	$session->run("INSERT INTO notes VALUES ('after'); COMMIT");
	is($shard->safe_psql('shard1', 'SELECT note FROM notes ORDER BY note'),
		"after\nbefore", 'remote writes outside the savepoint are committed');
}

{
	my $gate   = close_gate($shard, 1);
	my $doomed = Session->new($coordinator);

	$doomed->start($GATED_JOIN);
	my $backend = await_batch($shard, 1);

	$coordinator->safe_psql('postgres',
		'SELECT pg_terminate_backend(' . $doomed->pid . ')');
	ok(
		$shard->poll_query_until(
			'postgres', "SELECT count(*) = 0 FROM pg_stat_activity WHERE pid = $backend"
		),
		'a backend that is terminated takes its batch with it'
	);
	$gate->quit;
}

{
	my $gate = close_gate($shard, 1);

	set_shard_options('SET', '-c lock_timeout=10ms');
	like(
		$session->messages($GATED_JOIN),
		qr/ERROR:  55P03/,
		"a shard's lock_timeout is raised"
	);
	$gate->quit;
}

# From here on, a statement that reaches more than 40 keys never ends.
$shard->safe_psql(
	'shard1', q{
	CREATE OR REPLACE FUNCTION gate(id int) RETURNS int LANGUAGE plpgsql STABLE AS $$
	DECLARE
		tally text := 'test.keys_' || md5(statement_timestamp()::text);
	BEGIN
		IF length(set_config(tally, concat(current_setting(tally, true), '.'), true)) > 40
		THEN
			PERFORM pg_sleep(3600);
		END IF;
		RETURN 0;
	END $$;
}
);
set_shard_options('SET', '-c statement_timeout=2s');
{
	my $offset = -s $shard->logfile;

	$session->run('SELECT pxrescan_stats_reset()');
	is($session->run($GATED_JOIN), $ANSWER, "a shard's statement_timeout is survived");
	like(
		slurp_file($shard->logfile, $offset),
		qr/due to statement timeout.*?STATEMENT:  [^\n]*(?:$BATCH)/s,
		'it stopped a batch'
	);
	is(
		$session->run(
			"SELECT batches > 2, fallbacks FROM pxrescan_stats WHERE server_name = 'shard1'"
		),
		't|0',
		'smaller batches did the work'
	);
}
$session->quit;

done_testing();
