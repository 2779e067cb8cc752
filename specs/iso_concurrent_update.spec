# A statement that has batched its keys meets rows that another transaction changes.
#
# EvalPlanQual then runs the plan again for one row, whose key may have been in no
# batch.  Each case runs with pxrescan on and then off, and must give the same rows.
# The step "batched" shows whether keys were sent.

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

	CREATE TABLE stored (id int PRIMARY KEY, price int);
	INSERT INTO stored SELECT id, 10 * id FROM generate_series(1, 5000) id;
	CREATE FOREIGN TABLE items (id int, price int) SERVER shard OPTIONS (table_name 'stored');

	CREATE TABLE sharded (LIKE items) PARTITION BY RANGE (id);
	CREATE TABLE low AS SELECT * FROM stored WHERE id < 100;
	CREATE TABLE high AS SELECT * FROM stored WHERE id >= 100;
	CREATE INDEX ON high (id);
	CREATE FOREIGN TABLE sharded_low PARTITION OF sharded FOR VALUES FROM (1) TO (100)
		SERVER shard OPTIONS (table_name 'low');
	CREATE FOREIGN TABLE sharded_high PARTITION OF sharded DEFAULT
		SERVER shard OPTIONS (table_name 'high');

	CREATE TABLE orders (id int PRIMARY KEY, item int, quantity int, total int);
	INSERT INTO orders SELECT id, id, 1 FROM generate_series(1, 7) id;
}

# The shard's connection sees the tables once they are committed.
setup { ANALYZE stored, low, high, items, sharded, orders; }

teardown
{
	DROP TABLE orders, sharded, stored, low, high;
	DROP EXTENSION pxrescan, postgres_fdw CASCADE;
}

session writer

# Orders 1 and 7 are left alone.  The others, in turn: keep their key; get one that
# is in the batch; get one that is not; get one that matches nothing; are deleted.
# No key moves to a row of another partition, which stock PostgreSQL 18 does not find.
step change
{
	BEGIN;
	UPDATE orders SET quantity = 2, item = (ARRAY[2, 1, 50, -1])[id - 1]
	WHERE id BETWEEN 2 AND 5;
	DELETE FROM orders WHERE id = 6;
}
step commit { COMMIT; }

session reader
setup { RESET pxrescan.enabled; SET pxrescan.enable_pull = off; }

step off { SET pxrescan.enabled = off; }
step update_from
{
	UPDATE orders o SET total = quantity * price FROM items i WHERE i.id = o.item;
}
step update_from_sharded
{
	UPDATE orders o SET total = quantity * price FROM sharded i WHERE i.id = o.item;
}
step update_subquery
{
	UPDATE orders o SET total = quantity * (SELECT price FROM sharded WHERE id = o.item);
}
step delete_exists
{
	DELETE FROM orders o WHERE EXISTS (SELECT FROM items WHERE id = o.item);
}
step lock_join
{
	SELECT o.*, price FROM orders o JOIN items i ON i.id = o.item
	ORDER BY o.id FOR UPDATE OF o;
}
step lock_subquery
{
	SELECT o.*, (SELECT price FROM sharded WHERE id = o.item) FROM orders o FOR UPDATE;
}
step orders { SELECT * FROM orders ORDER BY id; }
step batched { SELECT keys_sent > 0 AS batched FROM pxrescan_stats; }

permutation change update_from commit orders batched
permutation off change update_from commit orders batched

permutation change update_from_sharded commit orders batched
permutation off change update_from_sharded commit orders batched

permutation change update_subquery commit orders batched
permutation off change update_subquery commit orders batched

permutation change delete_exists commit orders batched
permutation off change delete_exists commit orders batched

permutation change lock_join commit batched
permutation off change lock_join commit batched

permutation change lock_subquery commit batched
permutation off change lock_subquery commit batched
