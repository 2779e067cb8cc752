# Nobody gets in through pxrescan who would not through postgres_fdw, nor is kept out.
#
# The node is its own shard, over TCP.  Each remote role has its own way to log in.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use List::Util qw(pairmap);
use PostgreSQL::Test::Utils;
use Test::More;

use Lab    qw(start_node);
use Owners qw(alike create_witness left_to_stock);
use Session;

my ($REFUSED, $FAILED, $UNMAPPED) = qw(2F003 08001 42704);
my $WHO = 'SELECT name FROM who';

my $node = start_node(
	'node',
	'session_preload_libraries = pxrescan',
	"listen_addresses = '127.0.0.1'",
	'password_encryption = scram-sha-256'
);
my $files   = $node->basedir;
my $has_tls = $node->safe_psql('postgres', 'SHOW ssl_library') ne '';
my $ADDRESS = "host '127.0.0.1', port '" . $node->port . "', dbname 'shard'";

sub write_secret
{
	my ($path, $text) = @_;

	unlink $path;
	append_to_file($path, $text);
	chmod 0600, $path or die "could not protect $path: $!";
	return;
}

# Takes how the role "fickle" logs in.
sub write_hba
{
	my ($method) = @_;

	write_secret($node->data_dir . '/pg_hba.conf', <<"END" . ($has_tls ? <<'TLS' : ''));
local all passer scram-sha-256
local all all trust
host shard trusted 127.0.0.1/32 trust
host shard guarded,second,passer 127.0.0.1/32 scram-sha-256
host shard blunt 127.0.0.1/32 password
host shard fickle 127.0.0.1/32 $method
END
hostssl shard certified 127.0.0.1/32 cert
hostssl shard doubly 127.0.0.1/32 scram-sha-256 clientcert=verify-full
TLS
	return;
}

# Makes NAME.key and NAME.crt, signed by the authority if one is named.
sub certify
{
	my ($name, $authority) = @_;
	my @request = (
		qw(openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes),
		-subj   => "/CN=$name",
		-keyout => "$files/$name.key"
	);

	if ($authority)
	{
		system_or_bail(@request, -out => "$files/$name.csr");
		system_or_bail(
			qw(openssl x509 -req -CAcreateserial),
			'-in'    => "$files/$name.csr",
			'-CA'    => "$files/$authority.crt",
			'-CAkey' => "$files/$authority.key",
			'-out'   => "$files/$name.crt"
		);
	}
	else
	{
		system_or_bail(@request, '-x509', -out => "$files/$name.crt");
	}
	chmod 0600, "$files/$name.key" or die "could not protect the key of $name: $!";
	return;
}

if ($has_tls)
{
	certify($_) for qw(authority stranger);
	certify($_, 'authority') for qw(127.0.0.1 certified doubly);
	system_or_bail(
		qw(openssl pkey -aes256 -passout pass:phrase),
		'-in'  => "$files/doubly.key",
		'-out' => "$files/locked.key"
	);
	chmod 0600, "$files/locked.key" or die "could not protect the locked key: $!";
	$node->append_conf(
		'postgresql.conf', qq{
		ssl = on
		ssl_ca_file = '$files/authority.crt'
		ssl_cert_file = '$files/127.0.0.1.crt'
		ssl_key_file = '$files/127.0.0.1.key'}
	);
}

$node->safe_psql(
	'postgres',
	join '',
	map({ "CREATE ROLE $_ LOGIN PASSWORD 'secret';" }
		qw(trusted guarded second blunt fickle certified doubly passer)),
	q{
	CREATE ROLE alice LOGIN IN ROLE pg_read_server_files;
	CREATE ROLE boss LOGIN SUPERUSER;
	CREATE DATABASE shard;
	CREATE EXTENSION postgres_fdw;
	CREATE EXTENSION pxrescan;
	CREATE FOREIGN DATA WRAPPER unchecked HANDLER postgres_fdw_handler;
	GRANT ALL ON SCHEMA public TO PUBLIC;
	CREATE TABLE keys AS SELECT 1 AS id;
	ALTER TABLE keys OWNER TO alice;
}
);
$node->safe_psql(
	'shard', q{
	CREATE VIEW who AS SELECT current_user::text AS name, ssl
		FROM pg_stat_ssl WHERE pid = pg_backend_pid();
	CREATE TABLE notes (id int, author text DEFAULT current_user);
	GRANT ALL ON who, notes TO PUBLIC;
}
);
create_witness($node);
append_to_file("$files/rows", "1\n");
write_secret("$files/passfile", "*:*:*:guarded:secret\n");
write_secret("$files/services", "[keyed]\nuser=guarded\npassword=secret\n");
write_hba('scram-sha-256');

sub restart_with
{
	my %environment = @_;
	local @ENV{ keys %environment } = values %environment;

	$node->restart;
	return Session->new($node);
}

my $admin = restart_with(PGSERVICEFILE => "$files/services");

# A step that another session takes.
sub meanwhile
{
	my ($sql) = @_;

	return (sub { $admin->outcome($sql) } => '');
}

# A step that makes the server anew.  Takes the options of each user's mapping, and
# perhaps more options for the server, and its wrapper.
sub server
{
	my %mappings = @_;
	my $options  = join ', ', $ADDRESS, delete $mappings{server} // ();
	my $wrapper  = delete $mappings{wrapper} // 'postgres_fdw';

	return meanwhile(
		join '', qq{
		DROP SERVER IF EXISTS shard CASCADE;
		CREATE SERVER shard FOREIGN DATA WRAPPER $wrapper OPTIONS ($options);
		GRANT USAGE ON FOREIGN SERVER shard TO PUBLIC;
		CREATE FOREIGN TABLE who (name text, ssl bool) SERVER shard;
		CREATE FOREIGN TABLE notes (id int) SERVER shard;
		ALTER FOREIGN TABLE notes OWNER TO alice;
		GRANT ALL ON who TO PUBLIC;},
		pairmap { "CREATE USER MAPPING FOR $a SERVER shard OPTIONS ($b);" } %mappings
	);
}

# Asks twice, since a connection that was refused must not be kept.
sub logs_in
{
	my ($name, $user, $mapping, $outcome, @server) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 1;

	alike($node, $user, $name, server($user => $mapping, @server),
		($WHO => $outcome) x 2);
	return;
}

my $GUARDED = "user 'guarded', password 'secret'";
my $SECOND  = "user 'second', password 'secret'";
my $WAIVED  = "password_required 'false'";

logs_in('SCRAM',             alice => $GUARDED,                          'guarded');
logs_in('a clear password',  alice => "user 'blunt', password 'secret'", 'blunt');
logs_in('a wrong password',  alice => "user 'guarded', password 'x'",    $FAILED);
logs_in('no password',       alice => "user 'trusted'",                  $REFUSED);
logs_in('an empty password', alice => "user 'trusted', password ''",     $REFUSED);
logs_in(
	'a password that is not asked for',
	alice => "user 'trusted', password 'secret'",
	$REFUSED
);
logs_in(
	'password_required on',
	alice => "user 'trusted', password_required 'true'",
	$REFUSED
);
logs_in('password_required off', alice => "user 'trusted', $WAIVED", 'trusted');
logs_in(
	'password_required off, but the server wants one',
	alice => "user 'guarded', $WAIVED",
	$FAILED
);
logs_in('a superuser needs no password', boss => "user 'trusted'", 'trusted');

for my $source ([ 'a password file', "passfile '$files/passfile'" ],
	[ 'a service file', "service 'keyed'" ])
{
	my ($name, $option) = @$source;

	logs_in(
		"$name is not for a user",
		alice => "user 'guarded'",
		$REFUSED, server => $option
	);
	logs_in(
		"$name is not for an empty password",
		alice => "user 'guarded', password ''",
		$REFUSED, server => $option
	);
	logs_in(
		"$name does not mend a wrong password",
		alice => "user 'guarded', password 'x'",
		$FAILED, server => $option
	);
	logs_in(
		"$name with password_required off",
		alice => "user 'guarded', $WAIVED",
		'guarded', server => $option
	);
	logs_in(
		"$name is for a superuser",
		boss => "user 'guarded'",
		'guarded', server => $option
	);
}

alike(
	$node,
	'alice',
	'a database name is no connection string',
	server(alice => $GUARDED),
	meanwhile("ALTER SERVER shard OPTIONS (SET dbname 'dbname=shard')"),
	$WHO => $FAILED
);

# One mapping is refused before it connects, and the other after.
for my $mapping ("user 'trusted'", "user 'trusted', password 'secret'")
{
	alike(
		$node,
		'alice',
		"every kind of statement is refused: $mapping",
		server(alice => $mapping),
		map { $_ => $REFUSED } 'SELECT * FROM keys JOIN notes USING (id)',
		'SELECT (SELECT max(id) FROM notes WHERE id = keys.id) FROM keys',
		'SELECT FROM notes FOR UPDATE',
		'INSERT INTO notes VALUES (1)',
		'INSERT INTO notes SELECT generate_series(1, 500)',
		'UPDATE notes SET id = 2',
		'DELETE FROM notes USING keys WHERE keys.id = notes.id',
		"COPY notes FROM '$files/rows'",
		'TRUNCATE notes',
		'ANALYZE notes'
	);
	alike(
		$node, 'alice', "and again after a savepoint: $mapping",
		server(alice => $mapping),
		"BEGIN; SAVEPOINT s; $WHO" => $REFUSED,
		"ROLLBACK TO s; $WHO"      => $REFUSED,
		'ROLLBACK TO s; COMMIT'    => ''
	);
	alike(
		$node, 'alice',
		"and beside a server that lets her in: $mapping",
		server(alice => $GUARDED),
		meanwhile(
			qq{DROP SERVER IF EXISTS other CASCADE;
			CREATE SERVER other FOREIGN DATA WRAPPER postgres_fdw OPTIONS ($ADDRESS);
			CREATE USER MAPPING FOR alice SERVER other OPTIONS ($mapping);
			CREATE FOREIGN TABLE heir () INHERITS (who) SERVER other OPTIONS (table_name 'who')}
		),
		('SELECT count(name) FROM who' => $REFUSED) x 2,
		'SELECT name FROM ONLY who' => 'guarded'
	);
}

my @VIEWS = meanwhile(
	qq{CREATE VIEW of_boss AS $WHO;
	CREATE VIEW of_alice AS $WHO;
	ALTER VIEW of_boss OWNER TO boss;
	ALTER VIEW of_alice OWNER TO alice;
	GRANT SELECT ON of_boss TO alice}
);

alike(
	$node, 'alice', "a superuser's view lends its mapping, and only to itself",
	server(boss => "user 'trusted'", alice => "user 'trusted'"), @VIEWS,
	'TABLE of_boss'                => 'trusted',
	$WHO                           => $REFUSED,
	"TABLE of_boss UNION ALL $WHO" => $REFUSED
);
alike(
	$node,
	'alice',
	'two mappings in one statement keep apart',
	server(boss => "user 'trusted'", alice => $GUARDED),
	@VIEWS,
	'SELECT b.name, w.name FROM of_boss b, who w' => 'trusted|guarded'
);
alike(
	$node, 'boss', "a user's view gains nothing from a superuser who reads it",
	server(boss => "user 'trusted'", alice => "user 'trusted'"), @VIEWS,
	$WHO             => 'trusted',
	'TABLE of_alice' => $REFUSED
);
alike(
	$node, 'boss', 'nor does a role that a superuser takes',
	server(boss => "user 'trusted'", alice => "user 'trusted'"),
	"PREPARE plan AS $WHO; EXECUTE plan" => 'trusted',
	'SET ROLE alice; EXECUTE plan'       => $REFUSED
);
alike(
	$node,
	'alice',
	"a superuser's view with security_invoker lends nothing",
	server(boss => "user 'trusted'", alice => "user 'trusted'"),
	@VIEWS,
	meanwhile('ALTER VIEW of_boss SET (security_invoker)'),
	'TABLE of_boss' => $REFUSED
) if $node->pg_version >= 15;

alike(
	$node, 'alice', 'a PUBLIC mapping serves until there is a better one',
	server(PUBLIC => $GUARDED),
	$WHO => 'guarded',
	meanwhile("CREATE USER MAPPING FOR alice SERVER shard OPTIONS ($SECOND)"),
	$WHO => 'second'
);
alike(
	$node, 'boss', 'a PUBLIC mapping is judged by who connects',
	server(PUBLIC => "user 'trusted'"),
	"SET ROLE alice; $WHO" => $REFUSED,
	"RESET ROLE; $WHO"     => 'trusted'
);
alike(
	$node,
	'boss',
	'those who share a PUBLIC mapping share a transaction',
	server(PUBLIC => $GUARDED),
	'BEGIN; INSERT INTO notes VALUES (7); SET ROLE alice; TABLE notes; ROLLBACK' => 7
);

my $ALTER = 'ALTER USER MAPPING FOR alice SERVER shard OPTIONS';
my $DROP  = 'DROP USER MAPPING FOR alice SERVER shard';
my $WRITE = 'BEGIN; INSERT INTO notes VALUES (1)';

# A step that returns who has written what was committed, and deletes it.
sub authors
{
	return $node->safe_psql('shard', 'DELETE FROM notes RETURNING author');
}

alike(
	$node, 'alice', 'a change between transactions takes effect at once',
	server(alice => $GUARDED),
	"PREPARE plan AS $WHO; EXECUTE plan" => 'guarded',
	meanwhile("$ALTER (SET user 'second')"),
	'EXECUTE plan' => 'second',
	meanwhile("$ALTER (SET password 'x')"),
	'EXECUTE plan' => $FAILED,
	meanwhile("$ALTER (SET password 'secret')"),
	'EXECUTE plan' => 'second',
	meanwhile("$ALTER (DROP password)"),
	'EXECUTE plan' => $REFUSED,
	meanwhile("$ALTER (SET user 'trusted', ADD $WAIVED)"),
	'EXECUTE plan' => 'trusted',
	meanwhile("$ALTER (DROP password_required)"),
	'EXECUTE plan' => $REFUSED,
	meanwhile("$ALTER (ADD $WAIVED)"),
	'EXECUTE plan' => 'trusted',
	meanwhile($DROP), 'EXECUTE plan' => $UNMAPPED
);
alike(
	$node, 'alice', 'so does a change of the server',
	server(alice => $GUARDED),
	$WHO => 'guarded',
	meanwhile("ALTER SERVER shard OPTIONS (SET dbname 'postgres')"),
	$WHO => $FAILED
);
alike(
	$node, 'alice', 'a mapping that is changed in a transaction lasts to its end',
	server(alice => $GUARDED),
	"$WRITE; $ALTER (SET user 'second'); $WHO; TABLE notes" => "guarded\n1",
	"COMMIT; $WHO"                                          => 'second',
	\&authors                                               => 'guarded'
);
alike(
	$node, 'alice', 'so does one that another session changes',
	server(alice => $GUARDED),
	$WRITE => '',
	meanwhile("$ALTER (DROP password)"),
	"$WHO; COMMIT" => 'guarded',
	$WHO           => $REFUSED,
	\&authors      => 'guarded'
);
alike(
	$node, 'alice', 'a change that is rolled back leaves no connection behind',
	server(alice => $GUARDED),
	"BEGIN; $ALTER (SET user 'second'); $WHO" => 'second',
	"ROLLBACK; $WHO"                          => 'guarded'
);
alike(
	$node, 'alice', 'a mapping that is dropped serves no more, but commits',
	server(alice => $GUARDED),
	"$WRITE; $DROP; SAVEPOINT s; $WHO" => $UNMAPPED,
	'ROLLBACK TO s; COMMIT'            => '',
	\&authors                          => 'guarded'
);
alike(
	$node, 'boss', 'a server that is changed in a transaction lasts to its end',
	server(boss => $GUARDED),
	"$WRITE; ALTER SERVER shard OPTIONS (SET dbname 'postgres'); TABLE notes" => 1,
	"COMMIT; $WHO"                                                            => $FAILED,
	\&authors                                                                 => 'guarded'
);
alike(
	$node, 'boss', 'a server that is dropped commits',
	server(boss => $GUARDED),
	"$WRITE; DROP SERVER shard CASCADE; COMMIT" => '',
	\&authors                                   => 'guarded'
);

# A step.  The postmaster has read the file by the time that it starts a new session.
sub fickle_logs_in_by
{
	my ($method) = @_;

	return sub {
		my $loaded = $node->safe_psql('postgres', 'SELECT pg_conf_load_time()');

		write_hba($method);
		$node->reload;
		$node->poll_query_until('postgres', "SELECT pg_conf_load_time() > '$loaded'");
	} => 1;
}

alike(
	$node, 'alice',
	'a connection that replaces a stale one is checked as well',
	server(alice => "user 'fickle', password 'secret'"),
	fickle_logs_in_by('scram-sha-256'),
	$WHO => 'fickle',
	fickle_logs_in_by('trust'),
	meanwhile(
		q{DO 'BEGIN PERFORM pg_terminate_backend(pid, 180000) FROM pg_stat_activity
			WHERE usename = ''fickle''; END'}
	),
	($WHO => $REFUSED) x 2
);

logs_in(
	'a wrapper without a validator',
	alice => $GUARDED,
	'guarded', wrapper => 'unchecked'
);
logs_in(
	'has the same rules',
	alice => "user 'trusted', password 'secret'",
	$REFUSED, wrapper => 'unchecked'
);
for my $case (
	[ 'of a server',  server => "novelty 'on'", alice => $GUARDED ],
	[ 'of a mapping', alice  => "$GUARDED, novelty 'on'" ],
	[
		'that postgres_fdw keeps from libpq',
		server => "replication 'true'",
		alice  => $GUARDED
	]
  )
{
	my ($name, @server) = @$case;

	left_to_stock(
		$node,
		'alice',
		"an unknown option $name is left to postgres_fdw",
		server(@server, wrapper => 'unchecked'),
		"$WRITE; TABLE notes; ROLLBACK; $WHO" => "1\nguarded"
	);
}

SKIP:
{
	skip 'this PostgreSQL was built without TLS', 1 if !$has_tls;

	my $VERIFIED = "sslmode 'verify-full', sslrootcert '$files/authority.crt'";
	my %key      = map { $_ => "sslcert '$files/$_.crt', sslkey '$files/$_.key'" }
	  qw(certified doubly);
	my $LOCKED = "sslcert '$files/doubly.crt', sslkey '$files/locked.key'";
	my $DOUBLY = "user 'doubly', password 'secret'";

	for my $case ([ "$VERIFIED, channel_binding 'require'", 't' ],
		[ "sslmode 'disable'", 'f' ])
	{
		alike(
			$node, 'alice',
			"TLS is used as the server says: $case->[1]",
			server(server => $case->[0], alice => $GUARDED),
			'TABLE who' => "guarded|$case->[1]"
		);
	}
	logs_in(
		'a server that another has certified',
		alice => $GUARDED,
		$FAILED, server => $VERIFIED =~ s/authority/stranger/r
	);
	logs_in(
		'channel binding without TLS',
		alice => $GUARDED,
		$FAILED, server => "sslmode 'disable', channel_binding 'require'"
	);
	logs_in(
		"a server's certificate is not for a user",
		alice => "user 'certified'",
		$REFUSED, server => $key{certified}
	);
	logs_in("nor is a mapping's", alice => "user 'certified', $key{certified}", $REFUSED);
	logs_in(
		'nor with a password that is not asked for',
		alice => "user 'certified', password 'secret'",
		$REFUSED, server => $key{certified}
	);
	logs_in(
		'a certificate with password_required off',
		alice => "user 'certified', $key{certified}, $WAIVED",
		'certified'
	);
	logs_in(
		"a superuser's certificate",
		boss => "user 'certified'",
		'certified', server => $key{certified}
	);
	logs_in(
		"a mapping's certificate overrides the server's",
		boss => "user 'certified', $key{certified}",
		'certified', server => $key{doubly}
	);
	logs_in(
		'a certificate and a password',
		alice => $DOUBLY,
		'doubly', server => $key{doubly}
	);
	logs_in('the password without the certificate', alice => $DOUBLY,          $FAILED);
	logs_in('a locked key', alice => "$DOUBLY, $LOCKED, sslpassword 'phrase'", 'doubly');
	logs_in(
		'a locked key with the wrong phrase',
		alice => "$DOUBLY, $LOCKED, sslpassword 'x'",
		$FAILED
	);
	logs_in(
		"a key's phrase is no password",
		alice => "user 'doubly', $LOCKED, sslpassword 'secret'",
		$REFUSED
	);

	# These are larger than a TLS record and a socket's buffer, in both directions.
	alike(
		$node, 'alice', 'long pipelines pass through TLS',
		server(server => $VERIFIED, alice => $GUARDED),
		q{BEGIN; INSERT INTO notes SELECT generate_series(1, 5000);
		SELECT count(*) FROM notes WHERE random() < 2;
		SELECT length(repeat(name, 500000)) FROM who WHERE name <> repeat('x', 1000000);
		ROLLBACK} => "5000\n3500000"
	);
}

SKIP:
{
	skip 'SCRAM pass-through needs PostgreSQL 18', 1 if $node->pg_version < 18;

	local $ENV{PGPASSWORD} = 'secret';
	my ($ON, $OFF) = map { "use_scram_passthrough '$_'" } qw(true false);

	logs_in(
		'pass-through for a server',
		passer => "user 'passer'",
		'passer', server => $ON
	);
	logs_in('pass-through for a mapping',       passer => "user 'passer', $ON", 'passer');
	logs_in('no pass-through unless it is set', passer => "user 'passer'",      $REFUSED);
	logs_in('nor if it is off', passer => "user 'passer'", $REFUSED, server => $OFF);
	logs_in(
		'nor to a role with another secret',
		passer => "user 'guarded', $ON",
		$FAILED
	);
	logs_in(
		'nor to a server that asks for nothing',
		passer => "user 'trusted', $ON",
		$FAILED
	);
	logs_in(
		'nor to one that asks for a clear password',
		passer => "user 'blunt', password 'secret', $ON",
		$FAILED
	);
	logs_in(
		'nor for a user who logged in otherwise',
		alice => "user 'trusted', $ON",
		$REFUSED
	);
	logs_in('who may still give a password', alice => "$GUARDED, $ON", 'guarded');
}

for my $variable ([ PGPASSWORD => 'secret' ], [ PGPASSFILE => "$files/passfile" ])
{
	my $name = "the coordinator's $variable->[0]";

	$admin->quit;
	$admin = restart_with(@$variable);
	logs_in("$name is not for a user", alice => "user 'guarded'", $REFUSED);
	logs_in(
		"$name is not for an empty password",
		alice => "user 'guarded', password ''",
		$REFUSED
	);
	logs_in(
		"$name with password_required off",
		alice => "user 'guarded', $WAIVED",
		'guarded'
	);
	logs_in("$name is for a superuser", boss => "user 'guarded'", 'guarded');
}
$admin->quit;

done_testing();
