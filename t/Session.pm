# A connection that stays open, outlives errors, and can leave a query running.
package Session;

use strict;
use warnings;

sub new
{
	my ($class, $node, $database, $user) = @_;
	my $psql = $node->background_psql(
		$database // 'postgres',
		on_error_stop => 0,
		extra_params  => [ $user ? ('--username', $user) : () ]
	);
	my $self = bless { psql => $psql }, $class;

	$psql->set_query_timer_restart;
	$self->{pid} = $self->run("\\set VERBOSITY verbose\nSELECT pg_backend_pid()");
	return $self;
}

sub pid
{
	my ($self) = @_;

	return $self->{pid};
}

# Returns the output, and the errors and warnings.
sub attempt
{
	my ($self, $sql) = @_;
	my $output   = $self->{psql}->query($sql);
	my $messages = $self->{psql}{stderr};

	$self->{psql}{stderr} = '';
	return ($output, $messages);
}

# Returns the output.  Even a warning is fatal.
sub run
{
	my ($self,   $sql)      = @_;
	my ($output, $messages) = $self->attempt($sql);

	die "$sql: $messages" if $messages ne '';
	return $output;
}

# Returns the errors and warnings.
sub messages
{
	my ($self, $sql) = @_;

	return ($self->attempt($sql))[1];
}

# Returns the output, and then the SQLSTATE of each error and warning.
sub outcome
{
	my ($self,   $sql)      = @_;
	my ($output, $messages) = $self->attempt($sql);

	return join ' ', $output eq '' ? () : $output,
	  $messages =~ /(?:ERROR|WARNING):  (\w{5}):/g;
}

# Starts a query that will block.  One of the next two collects its outcome.
sub start
{
	my ($self, $sql) = @_;

	$self->{psql}->query_until(qr/started\n/, "\\echo started\n$sql;\n");
	return;
}

sub result
{
	my ($self) = @_;

	return $self->run('');
}

sub error
{
	my ($self) = @_;

	return $self->messages('');
}

sub quit
{
	my ($self) = @_;

	$self->{psql}->quit;
	return;
}

1;
