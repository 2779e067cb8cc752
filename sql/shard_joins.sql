--
-- Joins that run on the shards: of tables that are sharded alike, and with keys.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- Discarding caches would also discard what is learned about remote tables.
SET debug_discard_caches = 0;

-- How many of a plan's foreign scans are joins.
CREATE FUNCTION remote_joins(query text) RETURNS text LANGUAGE sql AS $$
  SELECT count(*) FILTER (WHERE node ->> 'Relations' ~ ', | JOIN ') || ' remote joins'
  FROM nodes_of(explain_json(query, 'VERBOSE') -> 'Plan')
$$;

-- payments is sharded like orders.  strays has the same partitions on the other servers.
CREATE TABLE remote.payments (order_id int, customer_id int, amount numeric(8, 2)) PARTITION BY HASH (customer_id);
CREATE TABLE payments (LIKE remote.payments) PARTITION BY HASH (customer_id);
CREATE TABLE strays (LIKE remote.payments) PARTITION BY HASH (customer_id);
DO $$
BEGIN
  FOR i IN 0..3 LOOP
    EXECUTE format($f$
      CREATE TABLE remote.payments_%1$s PARTITION OF remote.payments FOR VALUES WITH (MODULUS 4, REMAINDER %1$s);
      CREATE FOREIGN TABLE payments_%1$s PARTITION OF payments FOR VALUES WITH (MODULUS 4, REMAINDER %1$s)
        SERVER %2$s OPTIONS (schema_name 'remote');
      CREATE FOREIGN TABLE strays_%1$s PARTITION OF strays FOR VALUES WITH (MODULUS 4, REMAINDER %1$s)
        SERVER %3$s OPTIONS (schema_name 'remote', table_name 'payments_%1$s') $f$,
      i, CASE WHEN i < 2 THEN 'east' ELSE 'west' END, CASE WHEN i < 2 THEN 'west' ELSE 'east' END);
  END LOOP;
END $$;
INSERT INTO remote.payments SELECT id, customer_id, id % 90 / 4.0 FROM remote.orders WHERE quantity <> 2;
CREATE INDEX ON remote.payments (customer_id);
ANALYZE remote.payments, payments, strays;

-- Each pair of partitions is joined, and then grouped, on its server.
SELECT sent(query), remote_joins(query)
FROM unnest(ARRAY[
  'SELECT o.id, p.amount FROM orders o JOIN payments p ON p.customer_id = o.customer_id AND p.order_id = o.id',
  'SELECT o.quantity, sum(p.amount) FROM orders o JOIN payments p ON p.customer_id = o.customer_id AND p.order_id = o.id GROUP BY 1',
  'SELECT count(*), count(p.amount) FROM orders o LEFT JOIN payments p ON p.customer_id = o.customer_id AND p.order_id = o.id',
  'SELECT count(*) FROM orders o JOIN payments p USING (customer_id) JOIN payments q USING (customer_id)']) query;

-- Not so if rows can match across partitions or servers, or if a condition can fail.
SELECT split_part(compare(query), ';', 1), remote_joins(query)
FROM unnest(ARRAY[
  'SELECT count(*) FROM orders o JOIN payments p ON p.order_id = o.id',
  'SELECT count(*) FROM orders o JOIN strays p USING (customer_id)',
  'SELECT count(*) FROM orders o FULL JOIN payments p USING (customer_id)',
  'SELECT count(*) FROM orders o JOIN payments p ON p.customer_id = o.customer_id AND p.order_id / o.quantity > 5']) query;

-- Nor if a column is declared differently.
ALTER TABLE payments ALTER amount TYPE numeric(8, 0);
SELECT split_part(compare('SELECT count(*) FROM orders o JOIN payments p ON p.customer_id = o.customer_id AND p.amount = o.quantity'), ';', 1);
ALTER TABLE payments ALTER amount TYPE numeric(8, 2);
ANALYZE payments;

-- Neither use_remote_estimate nor a partitionwise join makes a difference.
ALTER SERVER east OPTIONS (ADD use_remote_estimate 'true');
ALTER SERVER west OPTIONS (ADD use_remote_estimate 'true');
\set query '''SELECT o.quantity, sum(p.amount) FROM orders o JOIN payments p ON p.customer_id = o.customer_id AND p.order_id = o.id GROUP BY 1'''
SET enable_partitionwise_join = on;
SELECT remote_joins(:query);
RESET enable_partitionwise_join;
SELECT split_part(compare(:query), ';', 1);
SELECT sent(:query), remote_joins(:query);
ALTER SERVER east OPTIONS (DROP use_remote_estimate);
ALTER SERVER west OPTIONS (DROP use_remote_estimate);

-- Keys go into the join once a chain of batches has found the indexes.  Which table
-- comes first goes by measured latencies, so both chains are run.
\set keyed '''SELECT c.name, o.id, p.amount FROM customers c JOIN orders o ON o.customer_id = c.id JOIN payments p ON p.customer_id = c.id AND p.order_id = o.id'''
SET join_collapse_limit = 1;
SELECT compare(:keyed);
SELECT compare('SELECT c.name, o.id, p.amount FROM customers c JOIN payments p ON p.customer_id = c.id JOIN orders o USING (customer_id)');
RESET join_collapse_limit;
SELECT compare(:keyed), remote_joins(:keyed);
SELECT counters(:keyed);

CREATE TABLE remote.categories AS SELECT i AS id, 'category ' || i AS name FROM generate_series(0, 4999) i;
CREATE INDEX ON remote.categories (id);
CALL mirror('categories');
\set chain '''SELECT c.name, p.name, k.name FROM customers c JOIN products p ON p.id = c.favourite JOIN categories k ON k.id = p.category'''
SELECT compare(:chain);
SELECT compare(:chain), remote_joins(:chain);
SELECT counters(:chain);

-- The switch.
SET pxrescan.enable_shard_work = off;
SELECT compare(:chain), remote_joins(:chain);
SELECT remote_joins('SELECT count(*) FROM orders o JOIN payments p USING (customer_id)');
RESET pxrescan.enable_shard_work;

-- A table's condition may hold a placeholder.
SELECT split_part(compare($$
  SELECT count(*) FROM customers c
  LEFT JOIN (SELECT a.customer_id, coalesce(a.amount, 0) AS amount FROM payments a JOIN payments b USING (customer_id)) s
    ON s.customer_id = c.id
  WHERE s.customer_id > 0 AND s.amount > (SELECT 1) $$), ';', 1);

-- The genetic optimizer frees the joins that it tries, and makes the best one again.
SET geqo_threshold = 2;
SELECT split_part(compare(query), ';', 1), remote_joins(query)
FROM unnest(ARRAY['SELECT count(*) FROM orders o JOIN payments p USING (customer_id) JOIN payments q USING (customer_id)']) query;
RESET geqo_threshold;

DROP TABLE payments, strays, remote.payments, remote.categories;
DROP FOREIGN TABLE categories;
DROP FUNCTION remote_joins;
