# A proxy that makes a server seem older, or seem to be another system, by changing
# the parameters that it reports.  It serves one connection at a time.
package Impostor;

use strict;
use warnings;

use IO::Select;
use IO::Socket::UNIX;
use POSIX ();
use PostgreSQL::Test::Utils;

# Takes the node, and the parameters to report instead; undef hides one.
sub start
{
	my ($class, $node, %parameters) = @_;
	my $host     = PostgreSQL::Test::Utils::tempdir_short();
	my $socket   = '.s.PGSQL.' . $node->port;
	my $listener = IO::Socket::UNIX->new(Local => "$host/$socket", Listen => 1)
	  or die "could not listen: $!";
	my $pid = fork // die "could not fork: $!";

	if ($pid == 0)
	{
		local @SIG{qw(INT TERM PIPE)} = qw(DEFAULT DEFAULT IGNORE);
		while (my $client = $listener->accept)
		{
			my $server = IO::Socket::UNIX->new(Peer => $node->host . "/$socket") or last;

			relay($client, $server, \%parameters);
		}

		# The END blocks would stop the test's servers.
		POSIX::_exit(1);
	}
	return bless { host => $host, pid => $pid }, $class;
}

# The directory of its socket, whose port is the node's.
sub host
{
	my ($self) = @_;

	return $self->{host};
}

sub DESTROY
{
	my ($self) = @_;
	local $? = 0;

	kill 'KILL', $self->{pid};
	waitpid $self->{pid}, 0;
	return;
}

sub relay
{
	my ($client, $server, $parameters) = @_;
	my $sockets = IO::Select->new($client, $server);
	my $pending = '';

	while (my ($ready) = $sockets->can_read)
	{
		sysread $ready, my $bytes, 65536 or last;
		if ($ready == $client)
		{
			print {$server} $bytes;
			next;
		}
		$pending .= $bytes;
		while (length $pending >= 5 && length $pending > unpack 'x N', $pending)
		{
			my $message = substr $pending, 0, 1 + unpack('x N', $pending), '';

			print {$client} rewrite($message, $parameters);
		}
	}
	return;
}

# Drops the server's own ParameterStatus messages, and adds ours to BackendKeyData.
sub rewrite
{
	my ($message, $parameters) = @_;
	my ($type, $name) = unpack 'a x4 Z*', $message;

	return ''       if $type eq 'S' && exists $parameters->{$name};
	return $message if $type ne 'K';
	for my $reported (grep { defined $parameters->{$_} } keys %$parameters)
	{
		my $body = "$reported\0$parameters->{$reported}\0";

		$message .= pack 'a N a*', 'S', 4 + length $body, $body;
	}
	return $message;
}

1;
