# Servers that are too old, or only speak the protocol, get what stock would send.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use PostgreSQL::Test::Utils;
use Test::More;

use Lab qw(
  $ANSWER $BATCH $JOIN batches_ok is_unbatched load_coordinator load_shard start_node
);
use Owners qw(create_witness owner);
use Relay;
use Session;

my $node =
  start_node('node', 'session_preload_libraries = pxrescan', "log_line_prefix = '%d '");

load_shard($node, $_) for 1, 2;
load_coordinator($node, $node, $node);
$node->safe_psql('postgres', 'CREATE EXTENSION pxrescan');
create_witness($node);

my $SUBQUERY =
  'SELECT count(*), sum((SELECT price FROM items WHERE id = item)) FROM orders';

my $SCAN   = qr/SELECT [\w, ]+ FROM public\.items(?: WHERE \([\w\$: =()]+\))?/;
my $CURSOR = qr/(?:c|pxrescan_)\d+/;
my $STOCK  = qr/^(?:SET [\w =']+ | BEGIN | START\ TRANSACTION.* | COMMIT(?:\ TRANSACTION)?
	| $SCAN | DECLARE\ $CURSOR\ CURSOR\ FOR\s+$SCAN | FETCH\ \d+\ FROM\ $CURSOR
	| CLOSE\ $CURSOR)$/x;

# Puts both shards behind an impostor, which lasts as long as the result is kept.
sub disguise
{
	my %parameters = @_;
	my $impostor   = Relay->start($node, parameters => \%parameters);

	$node->safe_psql('postgres',
		"ALTER SERVER shard$_ OPTIONS (SET host '" . $impostor->host . "')")
	  for 1, 2;
	return $impostor;
}

sub statements_since
{
	my ($offset) = @_;
	my $log = slurp_file($node->logfile, $offset) =~ s/\n\t/ /gr;

	return $log =~ /^shard\d LOG:  (?:statement|execute [^:]*): (.*)/mg;
}

{
	my $impostor = disguise(server_version => '11.0');
	my $session  = Session->new($node);
	my $offset   = -s $node->logfile;

	batches_ok($session, 'version 11 is batched');
	ok((grep { /$BATCH/ && !/$STOCK/ } statements_since($offset)), 'the log shows it');
	$session->quit;
}

for my $case (
	[ 'version 10',          server_version => '10.23' ],
	[ 'version 9.6',         server_version => '9.6.24' ],
	[ 'a missing parameter', is_superuser   => undef ],
	[ 'CockroachDB',         crdb_version   => 'CockroachDB CCL v23.1.0' ]
  )
{
	my ($name, %parameters) = @$case;
	my $impostor = disguise(%parameters);
	my $offset   = -s $node->logfile;
	my $session  = Session->new($node);

	# A connection's first plan is made before anything is known about the server.
	is($session->run($JOIN), $ANSWER,    "$name: the first join is right");
	is(owner($session),      'pxrescan', "$name: on pxrescan's connection");
	is_unbatched($session, "$name: later joins are right, and not batched");
	is(owner($session), 'postgres_fdw', "$name: on postgres_fdw's");
	like(
		$session->run("SET pxrescan.explain_skipped = on; EXPLAIN $JOIN"),
		qr/not batched: the remote server is not PostgreSQL 11 or later/,
		"$name: EXPLAIN says why"
	);
	$session->quit;

	is($node->safe_psql('postgres', $SUBQUERY), $ANSWER, "$name: a subquery is right");

	my @statements = statements_since($offset);
	ok((grep { /FROM public\.items/ } @statements), "$name: statements are logged");
	is_deeply([ grep { !/$STOCK/ } @statements ],
		[], "$name: all are such as postgres_fdw sends");

	is(
		$node->safe_psql(
			'postgres',
			"SELECT status, detail FROM pxrescan_check() WHERE object = 'shard1'"
		),
		'warning|is not PostgreSQL 11 or later, so it is sent no batches',
		"$name: pxrescan_check() says so"
	);
}

done_testing();
