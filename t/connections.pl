# Opening, keeping, naming and closing connections, and who owns a server in a transaction.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use IO::Select;
use IO::Socket::INET;
use PostgreSQL::Test::Utils;
use Test::More;

use Lab    qw($ANSWER $JOIN counters start_lab);
use Owners qw(alike create_witness owner session_of);
use Relay;
use Session;

my ($coordinator, $shard) = start_lab('max_prepared_transactions = 1');
my ($host, $port)         = ($shard->host, $shard->port);
my $major = $coordinator->pg_version->major;
my $user  = $coordinator->safe_psql('postgres', 'SELECT current_user');
my $admin = Session->new($coordinator);

create_witness($coordinator);
$shard->safe_psql('shard1',
	q{CREATE VIEW link AS SELECT pg_backend_pid() AS pid, current_setting('application_name') AS name}
);
$admin->run('CREATE FOREIGN TABLE link (pid int, name text) SERVER shard1');

my $ONE    = 'SELECT price FROM items WHERE id = 1';
my $OTHER  = 'SELECT price FROM items WHERE id = 10001';
my $OPEN   = 'SELECT server_name, valid FROM postgres_fdw_get_connections() ORDER BY 1';
my $NAME   = 'SELECT name FROM link';
my $IN_USE = '01000';

sub both
{
	my @arguments = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	return alike($coordinator, undef, @arguments);
}

# Runs the function while shard 1 has the option.
sub with_option
{
	my ($option, $value, $function) = @_;

	$admin->run("ALTER SERVER shard1 OPTIONS (ADD $option '$value')");
	$function->();
	$admin->run("ALTER SERVER shard1 OPTIONS (DROP $option)");
	return;
}

# Steps.  The first notes shard 1's backend, which the others ask about.
my $backend;
my @NOTE = (sub { $backend = $_[0]->run('SELECT pid FROM link'); '' } => '');
my @KEPT = (sub { $_[0]->run('SELECT pid FROM link') == $backend }    => 1);
my @GONE = (
	sub {
		$shard->poll_query_until('postgres',
			"SELECT count(*) = 0 FROM pg_stat_activity WHERE pid = $backend");
	} => 1
);

both(
	'a connection is kept', @NOTE,
	'BEGIN; TABLE notes; ROLLBACK' => '',
	"$ONE; SELECT 1 / 0"           => '3 22012',
	@KEPT, $OPEN => 'shard1|t'
);
with_option(
	keep_connections => 'off',
	sub {
		both(
			"keep_connections off closes it at the end: $_",
			"BEGIN; $OTHER" => 30003,
			@NOTE, @KEPT,
			"$_; $OPEN" => 'shard2|t',
			@GONE
		) for 'COMMIT', 'ROLLBACK';
		both(
			'but not before its writes are committed',
			"INSERT INTO notes VALUES ('kept'); $OPEN" => '',
			'DELETE FROM notes RETURNING note'         => 'kept'
		);
	}
);

both(
	'postgres_fdw_get_connections() lists those that were needed',
	$OPEN                                           => '',
	"$ONE; $OPEN"                                   => "3\nshard1|t",
	"$OTHER; $OPEN"                                 => "30003\nshard1|t\nshard2|t",
	'SELECT (postgres_fdw_get_connections()).valid' => "t\nt",
	'SELECT count(*) FROM generate_series(1, 3) n,'
	  . ' LATERAL (SELECT n FROM postgres_fdw_get_connections() OFFSET 0) c' => 6
);
both(
	'and shows those whose server is changed or dropped as invalid, until the end',
	"BEGIN; $ONE; $OTHER"                                     => "3\n30003",
	"ALTER SERVER shard1 OPTIONS (ADD fetch_size '7'); $OPEN" => "shard1|f\nshard2|t",
	"DROP SERVER shard2 CASCADE; $OPEN"                       => "shard1|f\n|f",
	'SELECT postgres_fdw_disconnect_all()'                    => "f $IN_USE $IN_USE",
	"ROLLBACK; $OPEN"                                         => ''
);

SKIP:
{
	skip 'postgres_fdw_get_connections() has more columns from PostgreSQL 18', 1
	  if $major < 18;

	my $DETAILS =
	  'SELECT user_name, used_in_xact, closed FROM postgres_fdw_get_connections';
	my $PID   = 'SELECT remote_backend_pid FROM postgres_fdw_get_connections(true)';
	my @NAMED = (sub { $_[0]->run($PID) == $backend } => 1);

	both(
		'and their users, backends and states',
		@NOTE, @NAMED,
		"$DETAILS()"                          => "$user|f|",
		"BEGIN; $ONE; $DETAILS(true); COMMIT" => "3\n$user|t|f",
		"$DETAILS(true)"                      => "$user|f|f",
		sub {
			$shard->safe_psql('postgres',
				"SELECT pg_terminate_backend($backend, 180000)");
		} => 't',
		"$DETAILS(true)" => "$user|f|t",
		@NAMED
	);
}

both(
	'postgres_fdw_disconnect() closes one',
	"SELECT postgres_fdw_disconnect('shard1')" => 'f',
	$OTHER                                     => 30003,
	@NOTE,
	"SELECT postgres_fdw_disconnect('shard1'); $OPEN" => "t\nshard2|t",
	@GONE,
	"SELECT postgres_fdw_disconnect('shard1')"  => 'f',
	"SELECT postgres_fdw_disconnect('nowhere')" => '42704',
	$ONE                                        => 3
);
both(
	'postgres_fdw_disconnect_all() closes all',
	'SELECT postgres_fdw_disconnect_all()' => 'f',
	$JOIN                                  => $ANSWER,
	@NOTE,
	"SELECT postgres_fdw_disconnect_all(); $OPEN" => 't',
	@GONE,
	$JOIN => $ANSWER
);
both(
	'neither closes one that is in use',
	"$OTHER; BEGIN" => 30003,
	@NOTE,
	"SELECT postgres_fdw_disconnect('shard1')"    => "f $IN_USE",
	"SELECT postgres_fdw_disconnect_all(); $OPEN" => "t\nshard1|t $IN_USE",
	@KEPT,
	'COMMIT' => ''
);

{
	my $session = session_of('postgres_fdw', $coordinator);

	$session->run("$ONE; SET pxrescan.enabled = on; $ONE");
	is($session->run($OPEN), "shard1|t\nshard1|t",
		'a session may keep one of each owner');
	is($session->run("SELECT postgres_fdw_disconnect('shard1'); $OPEN"),
		't', 'and both are closed');
	$session->quit;
}

both('application_name falls back to postgres_fdw', $NAME => 'postgres_fdw');
with_option(
	application_name => 'shop',
	sub { both('the server may set it', $NAME => 'shop') }
);
with_option(
	application_name => '%d 100%%',
	sub {
		both('with escapes from PostgreSQL 15',
			$NAME => $major >= 15 ? 'postgres 100%' : '%d 100%%');
	}
);

SKIP:
{
	skip 'postgres_fdw.application_name needs PostgreSQL 15', 1 if $major < 15;

	my $SET = 'SET postgres_fdw.application_name';
	my $NEW = "SELECT FROM postgres_fdw_disconnect_all(); $NAME";

	with_option(
		application_name => 'shop',
		sub {
			both(
				'postgres_fdw.application_name overrides it, for new connections',
				"$SET = 'first'; $NAME"  => 'first',
				"$SET = 'second'; $NAME" => 'first',
				$NEW                     => 'second',
				"$SET = ''; $NEW"        => 'shop',
				"$SET = '%q'; $NEW"      => 'shop'
			);
		}
	);
	both(
		'and has escapes',
		"SET application_name = 'till'; $SET = '%a %d %u %C %% %q.%'; $NAME" =>
		  "till postgres $user coordinator % .",
		"$SET = '%p %c'; SELECT FROM postgres_fdw_disconnect_all()" => '',
		q{SELECT name = format('%s %s.%s', a.pid, to_hex(floor(extract(epoch FROM backend_start))::int8), to_hex(a.pid))
		FROM link, pg_stat_activity a WHERE a.pid = pg_backend_pid()} => 't',
		"SET application_name = ''; $SET = '%a'; $NEW" => 'postgres_fdw'
	);
}

sub point_shard1_at
{
	my ($hosts, $ports) = @_;

	$admin->run("ALTER SERVER shard1 OPTIONS (SET host '$hosts', SET port '$ports')");
	return;
}

# It takes connections, and never answers.
sub silent_listener
{
	return IO::Socket::INET->new(
		LocalAddr => '127.0.0.1',
		Listen    => 5,
		Timeout   => $PostgreSQL::Test::Utils::timeout_default
	) // die "could not listen: $!";
}

sub is_hung_up
{
	my ($socket) = @_;

	while (IO::Select->new($socket)->can_read($PostgreSQL::Test::Utils::timeout_default))
	{
		return 1 if !sysread $socket, my $bytes, 1024;
	}
	return 0;
}

# postgres_fdw can cancel an attempt from PostgreSQL 16, and until then can time it out.
for my $owner ($major >= 16 ? 'postgres_fdw' : (), 'pxrescan')
{
	my $listener = silent_listener();
	my $session  = session_of($owner, $coordinator);

	point_shard1_at('127.0.0.1', $listener->sockport);
	for my $statement (
		$ONE, $JOIN,
		"INSERT INTO notes VALUES ('lost')",
		'TRUNCATE notes',
		'ANALYZE notes'
	  )
	{
		$session->start($statement);
		my $attempt = $listener->accept or die "no attempt to connect: $!";

		$admin->run('SELECT pg_cancel_backend(' . $session->pid . ')');
		like(
			$session->error,
			qr/ERROR:  57014/,
			"an attempt can be cancelled ($owner): $statement"
		);
		ok(is_hung_up($attempt), 'and its socket is closed');
	}
	point_shard1_at($host, $port);
	is_deeply(
		[ $session->run($JOIN), owner($session) ],
		[ $ANSWER,              $owner ],
		'the session goes on'
	);
	$session->quit;
}

# These all wait at once.
with_option(
	connect_timeout => 2,
	sub {
		my @attempts;

		for my $owner ($major < 16 ? 'postgres_fdw' : (), 'pxrescan')
		{
			for my $has_spare (0, 1)
			{
				my $listener = silent_listener();
				my $session  = session_of($owner, $coordinator);

				point_shard1_at(
					'127.0.0.1' . ",$host" x $has_spare,
					$listener->sockport . ",$port" x $has_spare
				);
				$session->start($ONE);
				push @attempts,
				  [
					$owner,   $has_spare,
					$session, $listener->accept // die "no attempt to connect: $!"
				  ];
			}
		}
		for my $attempt (@attempts)
		{
			my ($owner, $has_spare, $session) = @$attempt;

			is_deeply(
				[ $session->outcome(''),    owner($session) ],
				[ $has_spare ? 3 : '08001', $owner ],
				'connect_timeout '
				  . ($has_spare ? 'leads to the next host' : 'ends an attempt')
				  . " ($owner)"
			);
			$session->quit;
		}
	}
);

# Neither server answers until both have been contacted.
$admin->run("ALTER SERVER shard2 OPTIONS (SET dbname 'shard1')");
for my $case (
	[ 'a scan',       'SELECT count(*) FROM items WHERE random() < 2',   20000 ],
	[ 'an aggregate', 'SELECT count(*) FROM items',                      20000 ],
	[ 'a join',       $JOIN,                                             '50|765000' ],
	[ 'a lock',       'SELECT id FROM items WHERE price = 0 FOR UPDATE', '' ],
	[ 'an update',    'UPDATE items SET price = 1 WHERE price = 0',      '' ],
	[
		'an insert',
		'BEGIN; INSERT INTO items VALUES (1, 0), (10001, 0) ON CONFLICT DO NOTHING; ROLLBACK',
		''
	]
  )
{
	my ($name, $sql, $answer) = @$case;
	my $relay   = Relay->start($shard, quorum => 2);
	my $session = session_of('pxrescan', $coordinator);

	$admin->run("ALTER SERVER shard$_ OPTIONS (SET host '"
		  . $relay->host
		  . "', SET port '$port')")
	  for 1, 2;
	$session->run(
		'SET statement_timeout = ' . 300 * $PostgreSQL::Test::Utils::timeout_default);
	is_deeply(
		[ $session->outcome($sql), owner($session) ],
		[ $answer,                 'pxrescan' ],
		"servers are opened side by side for $name"
	);
	$session->quit;
}
point_shard1_at($host, $port);
$admin->run(
	sprintf
	  "ALTER SERVER shard2 OPTIONS (SET host '%s', SET port '%s', SET dbname 'shard2')",
	$coordinator->host, $coordinator->port
);

my $WRITE =
  "INSERT INTO notes VALUES ('a'); UPDATE items SET price = price + 1 WHERE id IN (200, 20000)";
my $WRITTEN = $ANSWER =~ s/0$/2/r;

# A second connection would miss the writes, and its TRUNCATE would wait for ever.
for my $case (
	[ 'pxrescan', '', 'SET LOCAL pxrescan.enabled = off' ],
	[ 'pxrescan', '', "SET LOCAL pxrescan.exclude_servers = 'shard1, shard2'" ],
	[ 'pxrescan', '', "SET LOCAL pxrescan.exclude_tables = 'notes, items'" ],
	[
		'postgres_fdw',
		'SET LOCAL pxrescan.enabled = off',
		'SET LOCAL pxrescan.enabled = on'
	],
	[
		'postgres_fdw',
		"SET LOCAL pxrescan.exclude_servers = 'shard1, shard2'",
		"SET LOCAL pxrescan.exclude_servers = ''"
	]
  )
{
	my ($owner, $before, $switch) = @$case;
	my $session = Session->new($coordinator);
	my $name    = "$owner keeps its servers after $switch";

	$session->run("PREPARE plan AS $JOIN; EXECUTE plan; BEGIN; $before");
	my $pid = $session->run("$WRITE; SELECT pid FROM link");

	is(
		$session->run("$switch; $JOIN; EXECUTE plan; TABLE notes; SELECT pid FROM link"),
		"$WRITTEN\n$WRITTEN\na\n$pid", "$name: writes are seen"
	);
	is(counters($session, $JOIN)->{'Keys Sent'}, undef, "$name: no join is batched");
	is(
		$session->run(
			"TRUNCATE notes; INSERT INTO notes VALUES ('b'), ('c'); ANALYZE notes; TABLE notes"
		),
		"b\nc",
		"$name: TRUNCATE does not wait"
	);
	is(owner($session), $owner, "$name: on that connection");
	$session->run('ROLLBACK');
	is(counters($session, 'EXECUTE plan')->{'Keys Sent'},
		100, "$name: until the transaction ends");
	$session->quit;
}

for my $owner (qw(postgres_fdw pxrescan))
{
	my $session = session_of($owner, $coordinator);
	my $SWITCH  = 'SET LOCAL pxrescan.enabled = ' . ($owner eq 'pxrescan' ? 'off' : 'on');
	my $pid = $session->run('BEGIN; SAVEPOINT s; SELECT pid FROM link; ROLLBACK TO s');

	is($session->run("$SWITCH; SELECT pid FROM link"),
		$pid, "$owner keeps a server that was first used in a savepoint");
	$session->run(
		"INSERT INTO notes VALUES ('both'); UPDATE items SET price = -price WHERE id = 10001; COMMIT"
	);
	is(
		$admin->run(
			"DELETE FROM notes RETURNING note; UPDATE items SET price = -price WHERE id = 10001 RETURNING price"
		),
		"both\n30003",
		'and commits beside a server of the other'
	);

	$session->run('BEGIN; DECLARE c CURSOR FOR TABLE notes');
	is(
		$session->run(
			"$SWITCH; INSERT INTO notes VALUES ('a'); MOVE c; CLOSE c; TABLE notes; TRUNCATE notes; ROLLBACK"
		),
		'a',
		"a cursor that was declared under $owner takes no second connection"
	);
	$session->quit;
}

{
	local $ENV{PGOPTIONS} = '-c session_preload_libraries=';
	my $session = Session->new($coordinator);

	is($session->run("BEGIN; $WRITE; LOAD 'pxrescan'; $JOIN; TRUNCATE notes"),
		$WRITTEN, 'the transaction that loads the library stays with postgres_fdw');
	is(counters($session, $JOIN)->{'Keys Sent'}, undef, 'and is not batched');
	$session->run('ROLLBACK');
	is(counters($session, $JOIN)->{'Keys Sent'}, 100, 'but the next is');
	$session->quit;
}

with_option(
	use_remote_estimate => 'on',
	sub {
		my $session = Session->new($coordinator);

		$session->run("EXPLAIN $_")
		  for $ONE, $JOIN, 'SELECT * FROM notes, items_1 ORDER BY id',
		  'DELETE FROM notes';
		is($session->run($OPEN), '', 'planning contacts no server');
		$session->quit;
	}
);

for
  my $use ($ONE, "INSERT INTO notes VALUES ('lost')", "SAVEPOINT s; $ONE; ROLLBACK TO s")
{
	both(
		"PREPARE TRANSACTION is refused after $use",
		sub { $_[0]->run("BEGIN; $use"); '' }                 => '',
		"PREPARE TRANSACTION 'p'"                             => '0A000',
		'TABLE notes'                                         => '',
		"BEGIN; PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'" => ''
	);
}
$admin->quit;

done_testing();
