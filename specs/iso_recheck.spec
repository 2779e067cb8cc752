# A row that another transaction has changed is rechecked in its own partition, though the
# plan has read ahead to other rows.  Every row must be updated or returned.
#
# On a minor version that could crash in the recheck of a remote aggregate, the plans are
# stock's, and the rows the same.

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
		CREATE TABLE accounts (id int, year int, balance int) PARTITION BY LIST (year);
		FOR y IN 1..2 LOOP
			EXECUTE format('CREATE TABLE year_%1$s PARTITION OF accounts FOR VALUES IN (%1$s)
							PARTITION BY RANGE (id)', y);
			FOR n IN 0..2 LOOP
				EXECUTE format('CREATE TABLE stored_%1$s_%2$s AS SELECT id, %1$s AS year, id * %1$s AS balance
								FROM generate_series(%2$s * 2000, %2$s * 2000 + 1999) id;
								CREATE INDEX ON stored_%1$s_%2$s (id);
								CREATE FOREIGN TABLE accounts_%1$s_%2$s PARTITION OF year_%1$s
								FOR VALUES FROM (%2$s * 2000) TO (%2$s * 2000 + 2000)
								SERVER shard OPTIONS (table_name ''stored_%1$s_%2$s'')', y, n);
			END LOOP;
		END LOOP;
	END $$;
	CREATE USER MAPPING FOR CURRENT_USER SERVER shard;
	CREATE TABLE reordered (id int, name text, balance int) PARTITION BY RANGE (id);
	CREATE TABLE stored_reordered AS SELECT 'a name' AS name, id * 3 AS balance, id FROM generate_series(1, 6000) id;
	CREATE FOREIGN TABLE reordered_all (name text, balance int, id int)
		SERVER shard OPTIONS (table_name 'stored_reordered');
	ALTER TABLE reordered ATTACH PARTITION reordered_all DEFAULT;
	CREATE TABLE tasks AS SELECT id, id % 3 * 2000 + id AS account, 0 AS total FROM generate_series(1, 6) id;
}

# The shard's connection sees the tables once they are committed.
setup { ANALYZE accounts, reordered, tasks; }

teardown
{
	DROP TABLE tasks, accounts, stored_1_0, stored_1_1, stored_1_2, stored_2_0, stored_2_1, stored_2_2,
		reordered, stored_reordered;
	DROP EXTENSION pxrescan, postgres_fdw CASCADE;
}

session writer
step touch { BEGIN; UPDATE tasks SET total = -1 WHERE id IN (1, 2, 4); }
step commit { COMMIT; }

session reader
setup { SET pxrescan.enable_pull = off; SET regress.year = 2; }
step two_subqueries
{
	WITH changed AS (
		UPDATE tasks t SET total = (SELECT balance FROM year_1 WHERE id = t.account)
		WHERE (SELECT count(*) FROM year_2 WHERE id = t.account) > 0 RETURNING id, total)
	SELECT * FROM changed ORDER BY id;
}
step sorted_join
{
	SELECT t.id, balance FROM tasks t JOIN year_1 a ON a.id = t.account
	ORDER BY balance FOR UPDATE OF t;
}

# Some partitions are pruned at the start, and the others for each row.
step pruned_twice
{
	SELECT t.id, balance FROM tasks t JOIN accounts a ON a.id = t.account
	WHERE year = current_setting('regress.year')::int ORDER BY balance FOR UPDATE OF t;
}

# The partition's columns are in another order than its parent's.
step other_layout
{
	SELECT t.id, name, balance FROM tasks t JOIN reordered r ON r.id = t.account
	ORDER BY t.id FOR UPDATE OF t;
}
step batched
{
	SELECT (keys_sent > 0) = (current_setting('server_version_num')::int % 10000 >=
		(ARRAY[20, 15, 11, 7, 1])[current_setting('server_version_num')::int / 10000 - 13]) AS batched_if_safe
	FROM pxrescan_stats;
}

permutation touch two_subqueries commit batched
permutation touch sorted_join commit batched
permutation touch pruned_twice commit batched
permutation touch other_layout commit
