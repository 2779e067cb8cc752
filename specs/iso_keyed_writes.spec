# An UPDATE finds its rows by keys while another transaction writes.  At REPEATABLE READ it
# does not lock them first.

setup
{
	SET client_min_messages = error;
	CREATE EXTENSION postgres_fdw;
	CREATE EXTENSION pxrescan;
	DO $$
	BEGIN
		EXECUTE format('CREATE SERVER shard FOREIGN DATA WRAPPER postgres_fdw
						OPTIONS (host %L, port %L, dbname %L, options ''-c lock_timeout=100ms'')',
			coalesce(host(inet_server_addr()),
					 split_part(current_setting('unix_socket_directories'), ',', 1)),
			current_setting('port'), current_database());
	END $$;
	CREATE USER MAPPING FOR CURRENT_USER SERVER shard;
	CREATE TABLE stored (id int PRIMARY KEY, total int);
	INSERT INTO stored SELECT generate_series(1, 5000), 0;
	CREATE FOREIGN TABLE accounts (id int, total int) SERVER shard OPTIONS (table_name 'stored');
	CREATE TABLE payments AS SELECT generate_series(1, 3) AS account;
	ANALYZE stored, payments;
}

teardown
{
	DROP TABLE stored, payments;
	DROP EXTENSION pxrescan, postgres_fdw CASCADE;
}

session other
setup { BEGIN; }
step matched { UPDATE stored SET total = total + 10 WHERE id = 2; }
step unmatched { UPDATE stored SET total = total + 10 WHERE id = 4; }
step commit { COMMIT; }

session writer
setup { SET pxrescan.enable_pull = off; DO 'BEGIN PERFORM pxrescan_stats_reset(); END'; }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT total FROM accounts WHERE id = 1; }
step pay { UPDATE accounts SET total = total + 1 FROM payments WHERE id = account; }
step lock { SELECT id FROM payments JOIN accounts ON id = account ORDER BY id FOR UPDATE OF accounts; }
step end { COMMIT; }
step totals
{
	SELECT array_agg(total ORDER BY id) AS totals, (SELECT sum(keys_sent) FROM pxrescan_stats) AS keys
	FROM stored WHERE id <= 4;
}

# No update is lost: a row that has changed since the snapshot fails the statement.
permutation snapshot matched commit pay end totals
permutation snapshot matched commit lock end totals

# One that is being changed is waited for.
permutation matched pay commit totals

# A row that no key selects is in nobody's way.
permutation snapshot unmatched pay lock commit end totals
