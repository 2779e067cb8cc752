# Pipelined writes meet those of another transaction.
#
# The shards give up at once rather than wait; the twin_* specs have the cases that wait.
# Most run with pipelining on and then off, and must give the same rows.  The step "sent"
# shows which it was.

setup
{
	SET client_min_messages = error;
	CREATE EXTENSION postgres_fdw;
	CREATE EXTENSION pxrescan;
	DO $$
	DECLARE
		name text;
	BEGIN
		FOREACH name IN ARRAY ARRAY['low', 'high'] LOOP
			EXECUTE format('CREATE SERVER %I FOREIGN DATA WRAPPER postgres_fdw
							OPTIONS (host %L, port %L, dbname %L, options ''-c lock_timeout=100ms'')',
				name,
				coalesce(host(inet_server_addr()),
						 split_part(current_setting('unix_socket_directories'), ',', 1)),
				current_setting('port'), current_database());
			EXECUTE format('CREATE USER MAPPING FOR CURRENT_USER SERVER %I', name);
			EXECUTE format('CREATE TABLE %I (id int PRIMARY KEY, owner text)', name);
		END LOOP;
	END $$;
	CREATE TABLE items (LIKE low) PARTITION BY RANGE (id);
	CREATE TABLE items_here PARTITION OF items FOR VALUES FROM (-10) TO (0);
	CREATE FOREIGN TABLE items_low PARTITION OF items FOR VALUES FROM (0) TO (10)
		SERVER low OPTIONS (table_name 'low');
	CREATE FOREIGN TABLE items_high PARTITION OF items FOR VALUES FROM (10) TO (20)
		SERVER high OPTIONS (table_name 'high');
	INSERT INTO items_here VALUES (-1, 'nobody'), (-2, 'nobody');
	INSERT INTO low VALUES (1, 'nobody'), (2, 'nobody');
	INSERT INTO high VALUES (11, 'nobody');
	CREATE TABLE wanted AS SELECT unnest(ARRAY[-2, -1, 1, 2, 11]) AS n;
}

teardown
{
	DROP TABLE items, low, high, wanted;
	DROP EXTENSION pxrescan, postgres_fdw CASCADE;
}

session other
setup { BEGIN; }
step insert_low { INSERT INTO low VALUES (5, 'other'); }
step insert_high { INSERT INTO high VALUES (15, 'other'); }
step update_low { UPDATE low SET owner = 'other' WHERE id = 2; }
step update_here { UPDATE items_here SET owner = 'other' WHERE id = -1; }
step update_all_here { UPDATE items_here SET owner = 'other'; }
step unlocked { SELECT id FROM low ORDER BY id FOR UPDATE SKIP LOCKED; }
step commit { COMMIT; }

session writer
setup { RESET ALL; DO 'BEGIN PERFORM pxrescan_stats_reset(); END'; }
step off { SET pxrescan.enable_batch_writes = off; }
step snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM items; }
step insert { INSERT INTO items VALUES (15, 'writer'), (4, 'writer'), (5, 'writer'), (6, 'writer'); }
step insert_new
{
	INSERT INTO items_low VALUES (4, 'writer'), (5, 'writer'), (6, 'writer')
	ON CONFLICT DO NOTHING RETURNING id;
}
step update { UPDATE items SET owner = owner || ', writer' FROM wanted WHERE id = n; }
step delete { DELETE FROM items_low USING wanted WHERE id = n RETURNING id; }
step end { COMMIT; }
step items { SELECT * FROM items ORDER BY id; }
step sent { SELECT sum(rows_written) AS pipelined FROM pxrescan_stats; }

# A row in mid-pipeline has to wait for another transaction's.
permutation insert_low insert commit items
permutation insert_low off insert commit items

# It conflicts with one that was committed before the snapshot, or after it.
permutation insert_low commit insert_new items sent
permutation insert_low commit off insert_new items sent
permutation snapshot insert_low commit insert_new end items
permutation off snapshot insert_low commit insert_new end items

# Both servers have a conflict.  The first row's is raised.
permutation insert_low insert_high commit insert
permutation insert_low insert_high commit off insert

# A remote row that has changed fails the statement.  A local one is rechecked.
permutation snapshot update_low commit update end items
permutation off snapshot update_low commit update end items
permutation update_here update commit items sent
permutation update_here off update commit items sent

# A second recheck rescans the plan of the first.
permutation update_all_here update commit items sent

# The rows that it has written stay locked until it ends.
permutation snapshot delete unlocked end commit items sent
