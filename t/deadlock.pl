# Deadlocks that no one server can see have one victim, and other waits have none.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;

use Lab qw(await start_lab);
use Session;

# The servers' own deadlock_timeout is an hour, so only pxrescan finds anything.
my ($coordinator, $shard) = start_lab();
my ($one,         $two)   = (1, 10001);
my $DETECTED = qr/ERROR:  40P01: deadlock detected/;

sub change
{
	my ($id) = @_;

	return "UPDATE items SET price = price + 1 WHERE id = $id";
}

sub begin_with
{
	my ($sql, $timeout) = @_;
	my $session = Session->new($coordinator);

	$session->run("SET deadlock_timeout = '" . ($timeout // '20ms') . "'; BEGIN; $sql");
	return $session;
}

sub await_waiters
{
	my ($node, $count) = @_;

	await($node, "count(*) = $count FROM pg_locks WHERE NOT granted");
	return;
}

sub readings
{
	my ($node) = @_;

	return scalar(() = slurp_file($node->logfile) =~ /statement: .*pg_blocking_pids/g);
}

sub await_readings
{
	my ($node, $count) = @_;

	$node->wait_for_log(qr/(?:statement: [^\n]*pg_blocking_pids.*?){$count}/s,
		-s $node->logfile);
	return;
}

# Each has been sent the end of its transaction behind the statement that waits.
sub errors_of
{
	my @sessions = @_;
	my @errors   = grep { $_ ne '' } map { $_->error } @sessions;

	$_->quit for @sessions;
	return @errors;
}

sub has_one_victim
{
	my ($name, @sessions) = @_;
	my @errors = errors_of(@sessions);

	is(scalar(@errors), 1, "$name: one victim");
	like($errors[0], $DETECTED, "$name: it is told why");
	return $errors[0];
}

{
	my @sessions = map { begin_with($_, '1h') } change($one), '';

	$sessions[1]->start(change($one) . '; COMMIT');
	await_waiters($shard, 1);
	$sessions[0]->run('ROLLBACK');
	is_deeply([ errors_of(@sessions), readings($shard) ],
		[0], 'a wait that is shorter than deadlock_timeout is not looked into');
}

{
	my $sum      = "SELECT sum(price) FROM items WHERE id IN ($one, $two)";
	my $before   = $coordinator->safe_psql('postgres', $sum);
	my @sessions = map { begin_with(change($_)) } $one, $two;

	$sessions[0]->start(change($two) . '; COMMIT');
	$sessions[1]->start(change($one) . '; COMMIT');
	like(
		has_one_victim('two shards', @sessions),
		qr/On server "shard1", process \d+ waits for process \d+/,
		'two shards: and who waited where'
	);
	is(
		$coordinator->safe_psql('postgres', $sum),
		$before + 2,
		'two shards: the other one commits'
	);
}

# Only a backend that waits for a shard runs the search, which must therefore be repeated.
{
	my $remote = begin_with('LOCK orders');
	my $local  = begin_with(change($one));

	$remote->start(change($one) . '; COMMIT');
	await_readings($shard, 3);
	$local->start('LOCK orders; COMMIT');
	like(
		has_one_victim('a local lock that comes late', $remote, $local),
		qr/On the local server, process ${\$local->pid} waits for process ${\$remote->pid}/,
		'a local lock that comes late: is part of the cycle'
	);
}

{
	my @sessions = map { begin_with(change($_)) } $one, $two;
	my $direct   = Session->new($shard, 'shard1');

	$direct->run('BEGIN; ' . change(2));
	$direct->start(change($one) . '; ROLLBACK');
	$sessions[0]->start(change($two) . '; ROLLBACK');
	$sessions[1]->start(change(2) . '; ROLLBACK');
	has_one_victim("through a shard's own client", @sessions, $direct);
}

{
	$coordinator->safe_psql(
		'postgres', qq{
		CREATE SERVER again FOREIGN DATA WRAPPER postgres_fdw
			OPTIONS (host '${\$shard->host}', port '${\$shard->port}', dbname 'shard1');
		CREATE USER MAPPING FOR CURRENT_USER SERVER again;
		CREATE FOREIGN TABLE same_items (id int, price int) SERVER again
			OPTIONS (table_name 'items')}
	);
	my $session = begin_with(change($one));

	$session->start("DELETE FROM same_items WHERE id = $one; ROLLBACK");
	has_one_victim('one transaction with two connections to a shard', $session);
}

{
	$shard->safe_psql('shard1',
		'ALTER TABLE notes ADD UNIQUE (note) DEFERRABLE INITIALLY DEFERRED');
	my $first  = begin_with("INSERT INTO notes VALUES ('same')");
	my $second = begin_with("INSERT INTO notes VALUES ('same'); " . change($two));

	$second->start('COMMIT');
	await_waiters($shard, 1);
	$first->start(change($two) . '; ROLLBACK');
	has_one_victim('a deferred constraint that waits in COMMIT', $first, $second);
}

{
	my @sessions = map { begin_with($_) } change($one), change($two), '';

	$sessions[1]->start(change($one) . '; ROLLBACK');
	$sessions[2]->start(change($two) . '; ROLLBACK');
	await_readings($_, 5) for $shard, $coordinator;
	$sessions[0]->run('ROLLBACK');
	is_deeply([ errors_of(@sessions) ], [], 'a long chain of waits has no victim');
}

# A view holds up the search on the shard, for as long as it is locked.
{
	my $holder   = begin_with(change($one));
	my @waiters  = map { begin_with(change($_)) } 2, 3;
	my $blocker  = Session->new($shard, 'shard1');
	my $SEARCHES = q{FROM pg_stat_activity
		WHERE application_name = 'pxrescan' AND wait_event = 'relation'};

	$blocker->run('BEGIN; LOCK pg_locks');
	$_->start(change($one) . '; ROLLBACK') for @waiters;
	await($shard, "count(*) >= 2 $SEARCHES");
	$coordinator->safe_psql('postgres',
		'SELECT pg_cancel_backend(' . $waiters[0]->pid . ')');
	like($waiters[0]->error, qr/ERROR:  57014/, 'a search can be cancelled');
	$holder->run('ROLLBACK');
	is_deeply([ errors_of($holder, @waiters) ], [],
		'and gives way when the wait is over');
	$blocker->quit;
}

{
	my @sessions = map { begin_with($_) } change($one), change(2);
	my $offset   = -s $shard->logfile;

	$shard->safe_psql('postgres', 'ALTER DATABASE shard1 ALLOW_CONNECTIONS false');
	$sessions[1]->start(change($one) . '; ROLLBACK');
	$shard->wait_for_log(qr/not currently accepting connections/, $offset);
	$sessions[0]->run('ROLLBACK');
	is_deeply([ errors_of(@sessions) ], [], 'a search that cannot connect does no harm');
}

done_testing();
