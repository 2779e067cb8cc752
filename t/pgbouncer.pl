# PgBouncer in transaction mode in front of a shard.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes ();

use IPC::Run;

use Lab    qw($ANSWER $GATED_JOIN await_batch batches_ok close_gate start_lab);
use Owners qw(create_witness);
use Session;

my ($program) = grep { -x } map { "$_/pgbouncer" } split(/:/, $ENV{PATH}), '/usr/sbin';

plan skip_all => 'pgbouncer is not installed' if !$program;

my ($coordinator, $shard) = start_lab();
my $directory = PostgreSQL::Test::Utils::tempdir_short();
my ($host, $port) = ($shard->host, $shard->port);
my $user = $shard->safe_psql('postgres', 'SELECT current_user');
my $pool = "host=$directory port=$port dbname=shard1";

# With one server connection, every client meets whatever the last one left on it.
append_to_file("$directory/users",         qq{"$user" ""\n});
append_to_file("$directory/pgbouncer.ini", <<"END");
[databases]
shard1 = host=$host port=$port
wide = host=$host port=$port dbname=shard1 pool_size=3
[pgbouncer]
unix_socket_dir = $directory
listen_port = $port
auth_type = trust
auth_file = $directory/users
pool_mode = transaction
default_pool_size = 1
logfile = $PostgreSQL::Test::Utils::log_path/pgbouncer.log
END

my $pgbouncer = IPC::Run::start([ $program, '--quiet', "$directory/pgbouncer.ini" ]);

END
{
	local $? = $?;
	$pgbouncer->kill_kill if $pgbouncer;
}

for (1 .. 10 * $PostgreSQL::Test::Utils::timeout_default)
{
	last if run_log([ 'pg_isready', '-d', $pool ]);
	Time::HiRes::sleep(0.1);
}
$coordinator->safe_psql('postgres',
	"ALTER SERVER shard1 OPTIONS (SET host '$directory')");

sub pooled_state
{
	return $shard->safe_psql(
		'shard1', q{
		SELECT pg_backend_pid(), current_setting('jit'),
			current_setting('transaction_read_only'), count(*),
			(SELECT count(*) FROM pg_cursors) FROM pg_prepared_statements},
		connstr => $pool
	);
}

my $state    = pooled_state();
my @sessions = map { Session->new($coordinator) } 1, 2;

batches_ok($sessions[ $_ % 2 ], "clients take turns on one connection: $_") for 1 .. 4;
is($sessions[ $_ % 2 ]->run('BEGIN; SAVEPOINT a; SELECT count(*) FROM items; COMMIT'),
	20000, "and for scans that begin and end their transactions together: $_")
  for 1 .. 4;
is(pooled_state(), $state, 'they leave nothing on it');

my $session = $sessions[0];
my $gate    = close_gate($shard, 1);

$session->run("BEGIN; INSERT INTO notes VALUES ('kept'); SAVEPOINT s");
$session->start($GATED_JOIN);
is(await_batch($shard, 1), $state =~ s/\|.*//r, 'a batch runs on the pooled connection');
$coordinator->safe_psql('postgres', 'SELECT pg_cancel_backend(' . $session->pid . ')');
like($session->error, qr/ERROR:  57014/, 'it can be cancelled');
$gate->quit;
is($session->run("ROLLBACK TO s; $GATED_JOIN; COMMIT"),
	$ANSWER, 'the transaction goes on');
is($shard->safe_psql('shard1', 'TABLE notes'), 'kept', 'and keeps its remote write');
$_->quit for @sessions;

# A reader's COMMIT is not waited for, and the pooler gives the server away at its reply.
my %SCRIPTS = (
	'point@30' => q{
		\set id random(1, 10000)
		SELECT price FROM items WHERE id = :id \gset
		\set right 1 / (CASE WHEN :price = 3 * :id THEN 1 ELSE 0 END)},
	'join@5' => q{
		SELECT sum(price) FROM orders JOIN items ON id = item \gset
		\set right 1 / (CASE WHEN :sum = 3030000 THEN 1 ELSE 0 END)},
	'undone@5' => q{
		BEGIN;
		SELECT price FROM items WHERE id = 7 \gset
		ROLLBACK;
		\set right 1 / (CASE WHEN :price = 21 THEN 1 ELSE 0 END)},
	'owner@1' => 'SELECT 1 / (NOT stock_was_used())::int',
);

create_witness($coordinator);
append_to_file("$directory/" . s/@.*//r, "$SCRIPTS{$_}\n") for keys %SCRIPTS;
for my $database (qw(shard1 wide))
{
	$coordinator->safe_psql('postgres',
		"ALTER SERVER shard1 OPTIONS (SET dbname '$database')");
	$coordinator->command_like(
		[
			qw(pgbench --no-vacuum --client=6 --transactions=250),
			map({ "--file=$directory/$_" } sort keys %SCRIPTS),
			'postgres'
		],
		qr{actually processed: 1500/1500},
		"six clients read back to back through the pool $database"
	);
}
is(pooled_state(), $state, 'and leave nothing on it');

done_testing();
