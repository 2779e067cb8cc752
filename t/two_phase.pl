# A transaction with several writers commits on all of them or on none, whatever fails.
#
# PX_KILLS is the number of random kills that the ledger suffers at the end.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes ();

use IO::Select;
use IO::Socket::UNIX;
use IPC::Run;
use POSIX ();
use PostgreSQL::Test::Cluster;

use Lab qw(await load_coordinator load_shard start_node);
use Session;

# Under synchronous_commit = on, a PREPARE or COMMIT becomes durable and does not return.
my @STOPPABLE = (
	'synchronous_standby_names = nobody',
	'synchronous_commit = local',
	'wal_level = replica',
	'max_wal_senders = 4'
);
my $STOPPED = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
my $WORKERS = "FROM pg_stat_activity WHERE backend_type = 'pxrescan recovery'";
my $SLOTS   = 10;

my $coordinator =
  start_node('coordinator', @STOPPABLE, 'session_preload_libraries = pxrescan');
my $shard = start_node('shard', @STOPPABLE, "max_prepared_transactions = $SLOTS");

load_shard($shard, $_) for 1, 2;
load_coordinator($coordinator, $shard, $shard);
$coordinator->safe_psql('postgres',
	'CREATE EXTENSION pxrescan; CREATE TABLE journal (id int UNIQUE)');

# Each transaction writes a number of its own to both shards and to the coordinator.
my $serial = 0;

sub spread
{
	$serial++;
	return
		"BEGIN; UPDATE items SET price = -$serial WHERE id = $serial;"
	  . "UPDATE items SET price = -$serial WHERE id = 10000 + $serial;"
	  . "INSERT INTO journal VALUES ($serial)";
}

sub sql
{
	my ($sql) = @_;

	return $coordinator->safe_psql('postgres', $sql);
}

# Where the latest has committed.  Asking the coordinator about a shard could start recovery.
sub written
{
	my ($node) = @_;
	my $rows   = "SELECT count(*) FROM items WHERE price = -$serial;";
	my $remote = $shard->safe_psql('shard1', "$rows\n\\c shard2\n$rows") =~ s/\n//r;

	return $remote
	  . ($node // $coordinator)
	  ->safe_psql('postgres', "SELECT count(*) FROM journal WHERE id = $serial");
}

sub await_prepared
{
	my ($count) = @_;

	await($shard, "count(*) = $count FROM pg_prepared_xacts");
	return;
}

sub settles_as
{
	my ($expected, $name, $node) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	await_prepared(0);
	return is(written($node), $expected, $name);
}

# Runs the SQL, and returns its errors and how many transactions it prepared.
sub prepares_of
{
	my ($session, $sql) = @_;
	my $offset   = -s $shard->logfile;
	my $messages = $session->messages($sql);
	my @prepares =
	  slurp_file($shard->logfile, $offset) =~ /execute <unnamed>: PREPARE TRANSACTION/g;

	return $messages . @prepares;
}

# Has a shard run the PL/pgSQL at the end of each transaction that updates items.
sub on_update
{
	my ($number, $body) = @_;

	$shard->safe_psql("shard$number", 'DROP FUNCTION IF EXISTS react CASCADE');
	$shard->safe_psql(
		"shard$number", qq{
		CREATE FUNCTION react() RETURNS trigger LANGUAGE plpgsql SET search_path = public
			AS \$\$BEGIN $body; RETURN NULL; END\$\$;
		CREATE CONSTRAINT TRIGGER react AFTER UPDATE ON items INITIALLY DEFERRED
			FOR EACH ROW EXECUTE FUNCTION react()}
	) if defined $body;
	return;
}

# Returns a session whose COMMIT has stopped with both shards prepared: before the
# decision, in shard 2's PREPARE, or after it, in the local commit.
sub stop_commit
{
	my ($when, $node, $first) = @_;
	my $session = Session->new($node // $coordinator);

	$shard->safe_psql('postgres', 'ALTER DATABASE shard2 SET synchronous_commit = on')
	  if $when eq 'before';
	$session->run('SET synchronous_commit = on') if $when eq 'after';
	$session->run(($first // '') . spread());
	$shard->safe_psql('postgres', 'ALTER DATABASE shard2 RESET synchronous_commit');
	$session->start('COMMIT');
	await($when eq 'before' ? $shard : $node // $coordinator, "EXISTS (SELECT $STOPPED)");
	await_prepared(2);
	return $session;
}

sub end_shard_backends
{
	my ($condition) = @_;

	$shard->safe_psql(
		'postgres', qq{
		SELECT pg_terminate_backend(pid, 180000) FROM pg_stat_activity
		WHERE application_name = 'postgres_fdw' AND $condition}
	);
	return;
}

# Leaves two transactions prepared, and the coordinator up but unaware of them.
sub crash_in_commit
{
	my ($when, @arguments) = @_;
	my $session = stop_commit($when, $coordinator, @arguments);

	$coordinator->stop('immediate');
	end_shard_backends('true');
	$coordinator->start;
	return;
}

sub findings
{
	my ($node, $topic, $role) = @_;

	return $node->safe_psql('postgres',
		"SET ROLE ${\($role // 'NONE')}; SELECT object, status, detail FROM pxrescan_check() WHERE topic = '$topic'"
	);
}

my $session = Session->new($coordinator);
my $TOUCH   = 'UPDATE items SET price = price WHERE id';

# Who pays for two phases.
is(prepares_of($session, spread() . '; COMMIT'), 2,     'two shards are prepared');
is(written(),                                    '111', 'and show the rows at once');
is(prepares_of($session, "$TOUCH = 9000"),       0,     'one writer is not');
is(prepares_of($session, "BEGIN; SELECT count(*) FROM items; $TOUCH = 9000; COMMIT"),
	0, 'even with readers');
is(
	prepares_of(
		$session, "BEGIN; $TOUCH = 9000; $TOUCH = 19000 AND false = (id > 0); COMMIT"
	),
	0,
	'or with a write that found no row'
);
is(
	prepares_of($session, "BEGIN; $TOUCH = 9000; INSERT INTO journal VALUES (0); COMMIT"),
	1,
	'the coordinator counts as a writer'
);
is(
	findings($coordinator, 'commit'),
	join("\n", map { "shard$_|ok|commits are atomic, up to $SLOTS at a time" } 1, 2),
	'pxrescan_check() says that commits are atomic'
);

# Failures that the backend sees to itself.
on_update(2, 'RAISE check_violation');
like(
	prepares_of($session, spread() . '; COMMIT'),
	qr/ERROR:  23514.*0$/s,
	'a deferred violation comes before any PREPARE'
);
is(written(), '000', 'and leaves nothing');

on_update(2, "EXECUTE 'NOTI' || 'FY hidden'");
like(
	prepares_of($session, spread() . '; COMMIT'),
	qr/ERROR:  0A000.*2$/s,
	'a PREPARE is refused for what could not be foreseen'
);
settles_as('000', 'the other is rolled back');
is(prepares_of($session, spread() . '; COMMIT') . written(),
	'1111', 'and the next transaction goes without');
on_update(2);
$session->quit;

$session = Session->new($coordinator);
$session->run(spread());
$session->run('CREATE TEMP TABLE a (id int PRIMARY KEY) ON COMMIT DELETE ROWS;'
	  . 'CREATE TEMP TABLE b (id int REFERENCES a)');
like(
	prepares_of($session, 'COMMIT'),
	qr/unsupported ON COMMIT.*2$/s,
	'the local commit fails after both are prepared'
);
is(written() . $shard->safe_psql('postgres', 'SELECT count(*) FROM pg_prepared_xacts'),
	'0000', 'they are rolled back at once');
$session->quit;

# A transaction that a shard could not prepare commits all the same.
$shard->safe_psql(
	'shard2', qq{
	CREATE FUNCTION tell() RETURNS void LANGUAGE sql AS \$\$SELECT pg_notify('a', 'b')\$\$;
	CREATE EXTENSION postgres_fdw;
	CREATE SERVER back FOREIGN DATA WRAPPER postgres_fdw
		OPTIONS (host '${\$shard->host}', port '${\$shard->port}', dbname 'shard1');
	CREATE USER MAPPING FOR CURRENT_USER SERVER back;
	CREATE FOREIGN TABLE far_notes (note text) SERVER back OPTIONS (table_name 'notes')}
);
for my $body (
	'NOTIFY changed',
	'PERFORM tell()',
	'CREATE TEMP TABLE scratch ()',
	'PERFORM FROM far_notes'
  )
{
	on_update(2, $body);
	$session = Session->new($coordinator);
	is(prepares_of($session, spread() . '; COMMIT') . written(),
		'1111', "after $body, only the other shard is prepared");
	$session->quit;
}
on_update(2, 'PERFORM gate(1)');
$session = Session->new($coordinator);
is(prepares_of($session, spread() . '; COMMIT'), 2, 'a harmless trigger is no obstacle');
on_update(2);

$shard->safe_psql('shard1', join '',
	map { "BEGIN; PREPARE TRANSACTION 'other $_';" } 2 .. $SLOTS);
like(prepares_of($session, spread() . '; COMMIT') . written(),
	qr/^[01]111$/, 'two writers do not both count on the last slot');
$shard->safe_psql('shard1', "BEGIN; PREPARE TRANSACTION 'other 1'");
is(prepares_of($session, spread() . '; COMMIT') . written(),
	'0111', 'with every slot in use, there is one phase');

# Then the outcome of a COMMIT whose reply is lost can still be asked for.
$session->quit;
$shard->safe_psql('postgres', 'ALTER DATABASE shard2 SET synchronous_commit = on');
$session = Session->new($coordinator);
$session->run(spread());
$shard->safe_psql('postgres', 'ALTER DATABASE shard2 RESET synchronous_commit');
$session->start('COMMIT');
await($shard, "EXISTS (SELECT $STOPPED)");
end_shard_backends("wait_event = 'SyncRep'");
is($session->error . written(), '111', 'a lost reply to COMMIT is made up for');
$session->quit;
$shard->safe_psql('shard1', join '', map { "ROLLBACK PREPARED 'other $_';" } 1 .. $SLOTS);

# Failures that are left to recovery.
$session = stop_commit('before');
end_shard_backends("wait_event = 'SyncRep'");
like($session->error, qr/ERROR:  08006/, 'a lost reply to PREPARE fails the commit');
settles_as('000', 'both are rolled back');
$session->quit;

$session = stop_commit('before');
sql('SELECT pg_cancel_backend(' . $session->pid . ')');
await($shard, "EXISTS (SELECT $STOPPED AND query ~ '^ROLLBACK PREPARED')");
$shard->safe_psql('postgres', "SELECT pg_cancel_backend(pid) $STOPPED");
like($session->error, qr/ERROR:  57014/, 'a commit can be cancelled until it is decided');
settles_as('000', 'both are rolled back');
$session->quit;

$session = stop_commit('after');
is(findings($coordinator, 'prepared'), '', 'a commit that is going on is not in doubt');
$shard->stop('immediate');
sql("SELECT pg_cancel_backend(pid) $STOPPED");
like(
	$session->error,
	qr/WARNING:  08000: transaction has committed, but server "shard1"/,
	'the shards are lost after the decision'
);
$session->quit;
$shard->start;
settles_as('111', 'both commit when they are back, with no client');
await($coordinator, "count(*) = 0 $WORKERS");

# After a crash, a new transaction must not be given the id that the shards know.
crash_in_commit('before');
sql('SELECT txid_current()') for 1 .. 3;
sql('SELECT FROM items WHERE id = 1');
settles_as('000', 'a crash before the decision: a read of one shard rolls both back');

crash_in_commit('after');
sql("BEGIN; TRUNCATE items_1; ROLLBACK");
settles_as('111', 'a crash after it: a write that is blocked has both committed');

# Recovery logs in as the user did, by the same rules.
$shard->safe_psql('postgres', "CREATE ROLE $_ LOGIN PASSWORD 'secret'") for qw(ann bob);
$shard->safe_psql("shard$_", 'GRANT ALL ON items TO ann, bob') for 1, 2;
for my $role (qw(ann bob))
{
	sql(    "CREATE ROLE $role; GRANT ALL ON items, journal TO $role;"
		  . "GRANT USAGE ON FOREIGN SERVER shard1, shard2 TO $role");
	sql(    "CREATE USER MAPPING FOR $role SERVER shard$_ "
		  . "OPTIONS (user '$role', password 'secret', password_required 'false')")
	  for 1, 2;
}
crash_in_commit('after', 'SET ROLE ann;');
sql("ALTER USER MAPPING FOR ann SERVER shard$_ OPTIONS (DROP password_required)")
  for 1, 2;
{
	my $offset = -s $coordinator->logfile;

	sql('SET ROLE bob; SELECT FROM items WHERE id IN (1, 10001)');
	$coordinator->wait_for_log(qr/could not recover the prepared transactions/, $offset);
}
is(written(), '001', 'recovery does not log in for a user who could not');
like(
	findings($coordinator, 'prepared', 'bob'),
	qr/^shard1\|warning\|.*will commit it\nshard2\|warning\|.*will commit it$/,
	'pxrescan_check() lists what is in doubt'
);
sql("ALTER USER MAPPING FOR ann SERVER shard$_ OPTIONS (ADD password_required 'false')")
  for 1, 2;
sql('SET ROLE bob; SELECT FROM items WHERE id = 1');
settles_as('111', 'and does once they could');

$shard->safe_psql('shard2', 'REVOKE SELECT ON pg_locks FROM PUBLIC');
$session = Session->new($coordinator);
is(prepares_of($session, 'SET ROLE ann;' . spread() . '; COMMIT') . written(),
	'1111', 'a shard whose catalogs may not be read is not prepared');
$session->quit;
$shard->safe_psql('shard2', 'GRANT SELECT ON pg_locks TO PUBLIC');

# With no worker, the backends do its work.
$coordinator->append_conf('postgresql.conf', 'max_worker_processes = 0');
crash_in_commit('after');
sql('SELECT FROM items WHERE id IN (1, 10001)');
is(written(), '111', 'with no worker to be had, a reader recovers');
crash_in_commit('before');
sql("SET deadlock_timeout = '20ms'; $TOUCH IN ($serial, 10000 + $serial)");
settles_as('000', 'and so does a writer that is blocked');
$coordinator->append_conf('postgresql.conf', 'max_worker_processes = 8');
$coordinator->restart;

# A standby can write only through a shard's view.
for my $n (1, 2)
{
	$shard->safe_psql(
		"shard$n", q{
		CREATE FUNCTION jot() RETURNS int LANGUAGE sql
			AS $$INSERT INTO public.notes VALUES ('read') RETURNING 1$$;
		CREATE VIEW jotting AS SELECT jot()}
	);
	sql(
		"CREATE FOREIGN TABLE jotting_$n (jot int) SERVER shard$n OPTIONS (table_name 'jotting')"
	);
}
my $JOT = 'BEGIN; TABLE jotting_1; TABLE jotting_2; COMMIT';

$session = Session->new($coordinator);
is(prepares_of($session, $JOT), 2, 'a view that writes makes a writer');
$session->quit;

# Copies of the coordinator have its system identifier, and reuse its transaction ids.
$coordinator->backup('base');
my ($clone, $early, $standby) =
  map { PostgreSQL::Test::Cluster->new($_) } qw(clone early standby);

$clone->init_from_backup($coordinator, 'base');
$_->init_from_backup($coordinator, 'base', has_streaming => 1) for $early, $standby;
$_->start for $clone, $early, $standby;
$early->promote;

$session = Session->new($standby);
is(prepares_of($session, $JOT), 0, 'a standby commits in one phase');
like(findings($standby, 'commit'), qr/coordinator is a standby/, 'and says so');
$session->quit;

$session = stop_commit('after');
$coordinator->wait_for_catchup($standby, 'replay', $coordinator->lsn('flush'));
$coordinator->stop('immediate');
for my $copy ($clone, $early)
{
	my $offset = -s $shard->logfile;

	$copy->safe_psql('postgres', "SELECT pg_switch_wal(), txid_current();" x 2);
	$copy->safe_psql('postgres', "BEGIN; SELECT txid_current(); ROLLBACK;" x 20);
	like(
		findings($copy, 'prepared'),
		qr/^shard1\|error\|.*does not know its outcome/,
		$copy->name . ": lists another coordinator's transactions"
	);
	$shard->wait_for_log(qr/FROM pg_stat_activity WHERE state = 'active'/, $offset);
	await($copy, "count(*) = 0 $WORKERS");
	is($shard->safe_psql('postgres', 'SELECT count(*) FROM pg_prepared_xacts'),
		2, $copy->name . ': and its recovery leaves them alone');
	$copy->stop;
}
$standby->promote;
$standby->safe_psql('postgres', 'SELECT FROM items WHERE id = 1');
settles_as('111', 'a standby that had the decision completes it once promoted', $standby);
$standby->stop;
$coordinator->start;

sub relay
{
	my ($listener) = @_;
	local $SIG{PIPE} = 'IGNORE';
	my $sockets = IO::Select->new($listener);
	my %peers;

	while (my @ready = $sockets->can_read($PostgreSQL::Test::Utils::timeout_default))
	{
		for my $socket (@ready)
		{
			next if !$sockets->exists($socket);
			if ($socket == $listener)
			{
				my @pair = (
					scalar $listener->accept,
					IO::Socket::UNIX->new($shard->host . '/.s.PGSQL.' . $shard->port)
				);

				@peers{@pair} = reverse @pair;
				$sockets->add(@pair);
			}
			elsif (sysread $socket, my $bytes, 65536)
			{
				syswrite $peers{$socket}, $bytes;
			}
			else
			{
				$sockets->remove(delete @peers{ $socket, $peers{$socket} });
			}
		}
	}
	return;
}

# Returns a process that relays connections to the shards.  Killing it cuts them all.
# It must not run the END blocks, which would stop the servers.
sub start_link
{
	my ($listener) = @_;
	my $pid = fork // die "could not fork: $!";

	POSIX::_exit(eval { relay($listener); 1 } ? 0 : 1) if $pid == 0;
	return $pid;
}

# The ledger.  Each transfer has a line on both shards, and every other one a local line.
my $kills     = $ENV{PX_KILLS} // 12;
my $directory = PostgreSQL::Test::Utils::tempdir_short();
my $listener =
  IO::Socket::UNIX->new(Local => "$directory/.s.PGSQL." . $shard->port, Listen => 64)
  or die "could not listen: $!";
my $link = start_link($listener);

END
{
	local $? = $?;
	kill 'KILL', $link if $link;
}

# No commit is to go without its PREPARE, however many are waiting for recovery.
$shard->append_conf('postgresql.conf', 'max_prepared_transactions = 1000');
$_->append_conf('postgresql.conf', 'log_statement = none') for $shard, $coordinator;
$_->restart                                                for $shard, $coordinator;
for my $n (1, 2)
{
	$shard->safe_psql("shard$n", 'CREATE TABLE lines (id bigint)');
	sql(    "ALTER SERVER shard$n OPTIONS (SET host '$directory');"
		  . "CREATE FOREIGN TABLE lines_$n (id bigint) SERVER shard$n OPTIONS (table_name 'lines')"
	);
}
sql('CREATE TABLE lines (id bigint)');
append_to_file(
	"$directory/transfer", q{
	\set id random(1, 1000000000000000000)
	BEGIN;
	INSERT INTO lines_1 VALUES (:id);
	INSERT INTO lines_2 VALUES (:id);
	INSERT INTO lines SELECT :id WHERE :id % 2 = 0;
	COMMIT;
}
);

sub start_clients
{
	my $output;

	return IPC::Run::start(
		[
			'pgbench', '--no-vacuum', '--client=4', '--time=600',
			"--file=$directory/transfer",
			$coordinator->connstr('postgres') . ' application_name=ledger'
		],
		'&>',
		\$output
	);
}

my $watcher = Session->new($shard);
my %strikes = (
	backend => sub {
		$watcher->run(
			q{SELECT count(pg_terminate_backend(pid)) FROM (SELECT pid FROM pg_stat_activity
			WHERE application_name IN ('postgres_fdw', 'pxrescan') ORDER BY random() LIMIT 3) s}
		);
	},
	link => sub {
		kill 'KILL', $link;
		waitpid $link, 0;
		$link = start_link($listener);
	},
	session => sub {
		sql(
			q{SELECT pg_terminate_backend(pid) FROM pg_stat_activity
			WHERE application_name = 'ledger' OR backend_type = 'pxrescan recovery'}
		);
	},
	coordinator => sub {
		$coordinator->stop('immediate');
		$coordinator->start;
	},
);
my @kinds = sort keys %strikes;

$watcher->run('SET client_min_messages = error');
for my $kill (1 .. $kills)
{
	my $clients = start_clients();

	# A transaction has been prepared since these clients started.
	$watcher->run(
		q{DO 'BEGIN
			WHILE NOT EXISTS (SELECT FROM pg_prepared_xacts WHERE prepared > now()) LOOP
				PERFORM pg_sleep(0.001);
			END LOOP;
		END'}
	);
	Time::HiRes::sleep(rand 0.03);
	$strikes{ $kinds[ $kill <= @kinds ? $kill - 1 : rand @kinds ] }->();
	$clients->kill_kill(grace => 1);
}
$watcher->quit;

await($coordinator,
	"count(*) = 0 FROM pg_stat_activity WHERE application_name = 'ledger'");
sql('SELECT count(*) FROM lines_1');
await_prepared(0);
await($coordinator, "count(*) = 0 $WORKERS");
is($shard->safe_psql('postgres', 'SELECT count(*) FROM pg_prepared_xacts'),
	0, "after $kills kills, no transaction stays prepared");
is(
	sql(
		q{SELECT count(*) > 0, count(*) FILTER (WHERE a.id IS NULL OR b.id IS NULL
				OR (c.id IS NULL) = (a.id % 2 = 0))
			FROM lines_1 a FULL JOIN lines_2 b USING (id) FULL JOIN lines c USING (id)}
	),
	't|0',
	'and none is half committed'
);
diag sql('SELECT count(*) FROM lines_1'), ' transfers; recovery ran ',
  scalar(() = slurp_file($coordinator->logfile) =~ /recovery has run COMMIT/g),
  ' commits and ',
  scalar(() = slurp_file($coordinator->logfile) =~ /recovery has run ROLLBACK/g),
  ' rollbacks'
  if $ENV{PX_KILLS};

done_testing();
