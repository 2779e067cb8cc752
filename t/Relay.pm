# A proxy for any number of connections to a server, which can hold them up, cut them,
# or make the server seem older or another system.
package Relay;

use strict;
use warnings;

use IO::Select;
use IO::Socket::UNIX;
use POSIX ();
use PostgreSQL::Test::Utils;

# Takes the node, and any of:
#   quorum      nothing is passed on until so many clients have connected
#   cuts        the chance that a link is cut before, within or just after a packet
#   parameters  those to report in place of the server's; undef hides one
sub start
{
	my ($class, $node, %options) = @_;
	my $host     = PostgreSQL::Test::Utils::tempdir_short();
	my $socket   = '.s.PGSQL.' . $node->port;
	my $listener = IO::Socket::UNIX->new(Local => "$host/$socket", Listen => SOMAXCONN)
	  or die "could not listen: $!";
	my $pid = fork // die "could not fork: $!";

	if ($pid == 0)
	{
		local @SIG{qw(INT TERM PIPE)} = qw(DEFAULT DEFAULT IGNORE);
		serve($listener, $node->host . "/$socket", %options);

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

sub serve
{
	my ($listener, $path, %options) = @_;
	my $sockets = IO::Select->new($listener);
	my (%peer, %filter);
	my $accept = sub {
		my $client = $listener->accept;
		my $server = IO::Socket::UNIX->new(Peer => $path) or return;

		@peer{ $client, $server } = ($server, $client);
		$filter{$server} = disguise($options{parameters}) if $options{parameters};
		$sockets->add($client, $server);
	};

	$accept->() for 1 .. $options{quorum} // 0;
	while (my @ready = $sockets->can_read)
	{
		for my $from (@ready)
		{
			$accept->() if $from == $listener;
			my $to = $peer{$from} or next;

			next if pass_on($from, $to, $filter{$from}, $options{cuts} // 0);
			$sockets->remove($from, $to);
			delete @filter{ $from, $to };
			$_->close for delete @peer{ $from, $to };
		}
	}
	return;
}

# Returns whether the link lasts.
sub pass_on
{
	my ($from, $to, $filter, $cuts) = @_;
	my $length = sysread $from, my $bytes, 65536 or return 0;

	$bytes = $filter->($bytes) if $filter;
	return print {$to} $bytes if rand >= $cuts;
	print {$to} substr $bytes, 0, (0, rand $length, $length)[ rand 3 ];
	return 0;
}

# Returns a filter for what one backend sends.
sub disguise
{
	my ($parameters) = @_;
	my $pending = '';

	return sub {
		my $whole = '';

		$pending .= shift;
		while (length $pending >= 5 && length $pending > unpack 'x N', $pending)
		{
			my $message = substr $pending, 0, 1 + unpack('x N', $pending), '';

			$whole .= rewrite($message, $parameters);
		}
		return $whole;
	};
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
