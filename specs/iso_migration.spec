# A remote table is altered after a transaction has taken its snapshot there.  The catalogs
# that the transaction reads then still show the table as it was.

setup
{
	SET client_min_messages = error;
	CREATE EXTENSION postgres_fdw;
	CREATE EXTENSION pxrescan;
	DO $$
	BEGIN
		EXECUTE format('CREATE SERVER shard FOREIGN DATA WRAPPER postgres_fdw
						OPTIONS (host %L, port %L, dbname %L)',
			coalesce(host(inet_server_addr()),
					 split_part(current_setting('unix_socket_directories'), ',', 1)),
			current_setting('port'), current_database());
	END $$;
	CREATE USER MAPPING FOR CURRENT_USER SERVER shard;

	CREATE FOREIGN TABLE anything (nspname name) SERVER shard
		OPTIONS (schema_name 'pg_catalog', table_name 'pg_namespace');
	CREATE TABLE stored AS SELECT id, id AS code FROM generate_series(1, 200) id;
	CREATE FOREIGN TABLE names (id int, code int) SERVER shard OPTIONS (table_name 'stored');
}

teardown
{
	DROP TABLE stored;
	DROP EXTENSION pxrescan, postgres_fdw CASCADE;
}

# This rewrites no row, so the old snapshot still sees them all.
session migrator
step rename { ALTER TABLE stored RENAME code TO old_code; ALTER TABLE stored ADD code text DEFAULT '7'; }

session reader
setup { SET regress.code = 7; }
step begin { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) > 0 AS has_snapshot FROM anything; }
step count { SELECT count(*) FROM names WHERE code = current_setting('regress.code')::int; }
step commit { COMMIT; }

# With facts from before, and with none.
permutation count begin rename count commit count
permutation begin rename count commit count
