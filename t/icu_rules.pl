# Two databases with one ICU locale sort text alike only if their rules are the same too.
use strict;
use warnings;

use FindBin;
use lib $FindBin::RealBin;

use Test::More;

use Lab qw(start_node);
use Session;

my $node = start_node('node', 'session_preload_libraries = pxrescan');
my ($host, $port) = ($node->host, $node->port);

plan skip_all => 'needs PostgreSQL 16 or later, built with ICU'
  if $node->safe_psql(
	'postgres', q{
	SELECT current_setting('server_version_num')::int < 160000
		OR NOT EXISTS (SELECT FROM pg_collation WHERE collprovider = 'i')}
  ) eq 't';

sub create_database
{
	my ($name, $rules) = @_;

	$node->safe_psql(
		'postgres', qq{
		CREATE DATABASE $name TEMPLATE template0 ENCODING 'UTF8' LOCALE 'C'
			LOCALE_PROVIDER icu ICU_LOCALE 'en' ICU_RULES '$rules'}
	);
	return;
}

create_database('coordinator', '&z < a');
$node->safe_psql(
	'coordinator', q{
	CREATE EXTENSION postgres_fdw;
	CREATE FUNCTION middle() RETURNS text LANGUAGE plpgsql STABLE AS $$BEGIN RETURN 'm'; END$$;
}
);

for my $case ([ 'alike', '&z < a', 'sent' ], [ 'unlike', '&z < b', 'kept here' ])
{
	my ($name, $rules, $place) = @$case;

	create_database($name, $rules);
	$node->safe_psql($name,
		"CREATE TABLE words AS SELECT unnest('{a,b,y}'::text[]) word");
	$node->safe_psql(
		'coordinator', qq{
		CREATE SERVER $name FOREIGN DATA WRAPPER postgres_fdw
			OPTIONS (host '$host', port '$port', dbname '$name');
		CREATE USER MAPPING FOR CURRENT_USER SERVER $name;
		CREATE FOREIGN TABLE $name (word text) SERVER $name OPTIONS (table_name 'words');
	}
	);

	my $session = Session->new($node, 'coordinator');
	my $query   = "SELECT word FROM $name WHERE word < middle()";

	is($session->run($query), 'b', "$name: run $_ follows the coordinator's rules")
	  for 1, 2;
	is(
		$session->run("EXPLAIN VERBOSE $query") =~ /SQL: .* WHERE/ ? 'sent' : 'kept here',
		$place,
		"$name: the filter is $place"
	);
	$session->quit;
}

done_testing();
