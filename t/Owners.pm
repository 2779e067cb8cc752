# Holds pxrescan's connections to the rules of postgres_fdw's, by running a script on each.
package Owners;

use strict;
use warnings;

use Exporter 'import';
use List::Util qw(pairkeys pairvalues);
use Test::More;

use Session;

our @EXPORT_OK = qw(alike create_witness left_to_stock owner session_of);

# postgres_fdw makes this table before it first tries to connect.
sub create_witness
{
	my ($node) = @_;

	$node->safe_psql(
		'postgres', q{
		CREATE FUNCTION stock_was_used() RETURNS bool LANGUAGE sql SECURITY DEFINER
		RETURN EXISTS (SELECT FROM pg_backend_memory_contexts
			WHERE name = 'postgres_fdw connections')}
	);
	return;
}

# Returns pxrescan only if postgres_fdw has never been asked for a connection.
sub owner
{
	my ($session) = @_;

	return $session->run('SELECT stock_was_used()') eq 't' ? 'postgres_fdw' : 'pxrescan';
}

# A session in which that owner should take every server.
sub session_of
{
	my ($owner, $node, $user) = @_;
	my $session = Session->new($node, undef, $user);

	$session->run('SET pxrescan.enabled = ' . ($owner eq 'pxrescan' ? 'on' : 'off'));
	return $session;
}

sub play
{
	my ($session, $owner, $name, @script) = @_;
	local $Test::Builder::Level = $Test::Builder::Level + 2;
	my @outcomes = map { ref ? $_->($session) : $session->outcome($_) } pairkeys @script;

	is_deeply([ @outcomes, owner($session) ], [ pairvalues(@script), $owner ], $name)
	  or diag explain \@outcomes;
	$session->quit;
	return;
}

# Takes the node, the user, a name, and then each step with its outcome.  A step is SQL,
# or a function of the session.  They run twice, so the first may have to undo the rest.
sub alike
{
	my ($node, $user, $name, @script) = @_;

	play(session_of($_, $node, $user), $_, "$name ($_)", @script)
	  for qw(postgres_fdw pxrescan);
	return;
}

# Like alike(), for a server that pxrescan must not take.
sub left_to_stock
{
	my ($node, $user, $name, @script) = @_;

	play(session_of('pxrescan', $node, $user), 'postgres_fdw', $name, @script);
	return;
}

1;
