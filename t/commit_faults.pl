# If a server could not commit, and that can be seen beforehand, no other server commits.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use Test::More;

use Lab qw(await_gate close_gate start_lab);
use Session;

my ($coordinator, $shard) = start_lab();
my @nodes   = (undef, $shard, $coordinator);
my @ids     = (undef, 1, 10001);
my $session = Session->new($coordinator);

sub changed_rows
{
	return $session->run('SELECT count(*) FROM items WHERE price = -1');
}

sub end_backend
{
	my ($number) = @_;

	return $nodes[$number]->safe_psql(
		"shard$number", q{
		SELECT pg_terminate_backend(pid, 180000) FROM pg_stat_activity
		WHERE datname = current_database() AND application_name = 'postgres_fdw'}
	);
}

# Each server takes a turn to fail, in case the order matters.
for my $victim (1, 2)
{
	my $other = 3 - $victim;
	my %uses  = (
		writer                => "UPDATE items SET price = -1 WHERE id = $ids[$victim]",
		locker                => "SELECT FROM items WHERE id = $ids[$victim] FOR UPDATE",
		'serializable reader' =>
		  "SET TRANSACTION ISOLATION LEVEL SERIALIZABLE; SELECT FROM items WHERE id = $ids[$victim]",
	);

	for my $use (sort keys %uses)
	{
		$session->run(
			"BEGIN; $uses{$use}; UPDATE items SET price = -1 WHERE id = $ids[$other]");
		is(end_backend($victim), 't', "shard $victim loses its $use");
		like($session->messages('COMMIT'), qr/ERROR:  08006/, 'the commit fails');
		is(changed_rows(), 0, 'and the other shard has committed nothing');
	}

	$session->run("BEGIN; SELECT FROM items WHERE id = $ids[$victim];"
		  . " UPDATE items SET price = -1 WHERE id = $ids[$other]");
	is(end_backend($victim), 't', "shard $victim loses a reader that has answered");
	is($session->messages('COMMIT'), '', 'which has nothing to commit');
	is($session->run('UPDATE items SET price = 3 * id WHERE price = -1 RETURNING id'),
		$ids[$other], 'so the other shard has committed');

	$nodes[$victim]->safe_psql(
		"shard$victim", q{
		CREATE FUNCTION object() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE check_violation; END';
		CREATE CONSTRAINT TRIGGER object AFTER UPDATE ON items INITIALLY DEFERRED
			FOR EACH ROW EXECUTE FUNCTION object()}
	);
	like(
		$session->messages("UPDATE items SET price = -1 WHERE id IN ($ids[1], $ids[2])"),
		qr/ERROR:  23514/,
		"shard $victim raises a deferred violation"
	);
	is(changed_rows(), 0, 'and the other shard has committed nothing');
	$nodes[$victim]->safe_psql("shard$victim", 'DROP FUNCTION object CASCADE');
}

$session->run("UPDATE items SET price = -1 WHERE id IN ($ids[1], $ids[2])");
is(changed_rows(), 2, 'with no fault, both commit');

# From here on, the check of an update leaves a cursor that stops the COMMIT at the gate.
$nodes[$_]->safe_psql(
	"shard$_", q{
	CREATE FUNCTION hold() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN
		EXECUTE 'DECLARE held CURSOR WITH HOLD FOR SELECT public.gate(id) FROM public.items';
		RETURN NULL;
	END$$;
	CREATE CONSTRAINT TRIGGER hold AFTER UPDATE ON items INITIALLY DEFERRED
		FOR EACH ROW EXECUTE FUNCTION hold()}
) for 1, 2;

{
	my @gates = map { close_gate($nodes[$_], $_) } 1, 2;

	$session->start('UPDATE items SET price = 3 * id WHERE price = -1');
	ok(await_gate($nodes[$_], $_, '^COMMIT'), "shard $_ commits beside the other")
	  for 1, 2;
	is(end_backend(2), 't', 'shard 2 is lost in its COMMIT');
	$_->quit for @gates;
	like(
		$session->error,
		qr/ERROR:  08007.*Committed: "shard1".*Not committed: "shard2"/s,
		'the client is told which has committed'
	);
	is(changed_rows(), 1, 'and that is so');
}
$session->quit;

done_testing();
