# If a server could not commit, and that can be seen beforehand, no other server commits.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use Test::More;

use Lab qw(start_lab);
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

# postgres_fdw commits in an order of its own, so each server takes a turn to fail.
for my $victim (1, 2)
{
	my $other = 3 - $victim;
	my %uses  = (
		writer => "UPDATE items SET price = -1 WHERE id = $ids[$victim]",
		locker => "SELECT FROM items WHERE id = $ids[$victim] FOR UPDATE",
		reader => "SELECT FROM items WHERE id = $ids[$victim]",
	);

	for my $use (sort keys %uses)
	{
		$session->run(
			"BEGIN; $uses{$use}; UPDATE items SET price = -1 WHERE id = $ids[$other]");
		is(end_backend($victim), 't', "shard $victim loses its $use");
		like($session->messages('COMMIT'), qr/ERROR:  08006/, 'the commit fails');
		is(changed_rows(), 0, 'and the other shard has committed nothing');
	}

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
$session->quit;

done_testing();
