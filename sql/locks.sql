--
-- Which locking clauses the shards are sent, and when rows are locked late.
--
-- The specs named twin_* show which rows end up locked.
--

LOAD 'pxrescan';

-- Runs a query, and says what its scans locked by themselves and what a PxLock did.
CREATE FUNCTION locking(query text) RETURNS text LANGUAGE sql AS $$
  SELECT concat_ws('; ',
    'early:' || string_agg(DISTINCT regexp_replace(substring(node ->> 'Remote SQL' FROM ' FOR (?:KEY|SHARE|NO|UPDATE).*'),
                                                   ' OF \w+', '', 'g'), ','),
    'fetched ' || round(sum((node ->> 'Actual Rows')::numeric * (node ->> 'Actual Loops')::numeric)
                        FILTER (WHERE node ->> 'Remote SQL' ~ ' FOR ')),
    'late: rows ' || sum((node ->> 'Rows Locked')::int) || ', trips ' || sum((node ->> 'Lock Trips')::int))
  FROM nodes_of(explain_json(query, 'ANALYZE, VERBOSE') -> 'Plan')
$$;
CREATE FUNCTION is_even(n int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN n % 2 = 0; END';

-- The strength and the wait policy are sent as they are.
SELECT clause, locking('SELECT * FROM products WHERE id = 1 ' || clause)
FROM unnest(ARRAY['FOR KEY SHARE', 'FOR SHARE NOWAIT', 'FOR NO KEY UPDATE', 'FOR UPDATE SKIP LOCKED']) clause;
SELECT locking('SELECT * FROM products a JOIN products b USING (id) WHERE id < 3 FOR KEY SHARE OF a SKIP LOCKED');
BEGIN;
SELECT locking('UPDATE products SET category = is_even(id)::int WHERE id = 1');
SELECT locking('DELETE FROM products WHERE id = 2 AND is_even(id)');
ROLLBACK;

-- So they are with a batch of keys.
SELECT compare('SELECT c.id, p.name FROM customers c JOIN products p ON p.id = c.favourite FOR NO KEY UPDATE OF p');

-- One partition locks early, and so do several that can be asked in turn.
SELECT locking('SELECT * FROM products ORDER BY id LIMIT 3 FOR UPDATE SKIP LOCKED');
SELECT locking('SELECT * FROM orders WHERE customer_id = 4 ORDER BY placed LIMIT 2 FOR UPDATE');
SELECT locking('SELECT * FROM orders LIMIT 5 FOR UPDATE SKIP LOCKED');
SET plan_cache_mode = force_generic_plan;
PREPARE by_key AS SELECT * FROM orders WHERE customer_id = $1 ORDER BY placed LIMIT $2 FOR UPDATE;
SELECT locking('EXECUTE by_key(4, 2)');

-- Partitions that are merged lock late, in one trip.
PREPARE merged AS SELECT * FROM orders ORDER BY id LIMIT $1 FOR UPDATE;
SELECT locking('EXECUTE merged(150)');
RESET plan_cache_mode;
SELECT outline('SELECT * FROM orders ORDER BY id LIMIT 100 FOR UPDATE');
SELECT locking('SELECT * FROM orders ORDER BY id LIMIT 100 OFFSET 5 FOR UPDATE');
SELECT locking('SELECT * FROM orders WHERE id < 100 ORDER BY id FOR SHARE');
SELECT compare('SELECT * FROM orders ORDER BY id LIMIT 100 OFFSET 5 FOR UPDATE', true);

-- So do those of which the first is unlikely to fill the LIMIT.
SELECT locking('SELECT * FROM orders WHERE id = 41 LIMIT 21 FOR UPDATE');

-- A filter, a sort or a join here makes even one table lock late.
SELECT locking('SELECT * FROM products WHERE is_even(id) ORDER BY id LIMIT 3 FOR UPDATE');
SELECT locking('SELECT * FROM products WHERE id < 10 AND is_even(id) FOR UPDATE NOWAIT');
SELECT locking('SELECT * FROM products WHERE id < 10 ORDER BY is_even(id), id LIMIT 3 FOR UPDATE');
SELECT locking('SELECT * FROM customers c JOIN products p ON p.id = c.favourite ORDER BY c.id LIMIT 3 FOR UPDATE OF p');
SELECT compare('SELECT c.id, p.name FROM customers c JOIN products p ON p.id = c.favourite
                ORDER BY c.id LIMIT 9 FOR UPDATE', true);

-- A subquery locks afresh each time that it is run.
SELECT locking('SELECT (SELECT id FROM orders WHERE product_id = n ORDER BY id LIMIT 1 FOR UPDATE)
                FROM generate_series(509, 511) n');
SELECT compare('SELECT n, o.id FROM generate_series(1, 3) n,
                LATERAL (SELECT id FROM orders ORDER BY id LIMIT n FOR UPDATE) o');

-- A remote view, a partitioned table and an inheritance parent have no ctid to lock by.
CREATE VIEW remote.cheap AS SELECT * FROM remote.products WHERE price < 50;
CALL mirror('cheap');
CREATE FOREIGN TABLE all_orders (id int) SERVER east OPTIONS (schema_name 'remote', table_name 'orders');
CREATE TABLE remote.elder AS SELECT 2 AS id;
CREATE TABLE remote.younger () INHERITS (remote.elder);
INSERT INTO remote.younger VALUES (4);
CALL mirror('elder');
SELECT name, ids.*, locking(query)
FROM unnest(ARRAY['cheap', 'all_orders', 'elder']) name,
     format('SELECT id FROM %I WHERE is_even(id) ORDER BY id LIMIT 2 FOR UPDATE', name) query,
     attempt(format('SELECT array_agg(id) FROM (%s) s', query)) ids;

-- A table that is found to have become one locks early from then on.
CREATE TABLE remote.late AS SELECT generate_series(1, 4) AS id;
CALL mirror('late');
PREPARE late AS SELECT id FROM late WHERE is_even(id) ORDER BY id DESC LIMIT 1 FOR UPDATE;
SELECT locking('EXECUTE late');
CREATE TABLE remote.later () INHERITS (remote.late);
INSERT INTO remote.later VALUES (6);
EXECUTE late;
SELECT locking('EXECUTE late');

DROP FOREIGN TABLE cheap, all_orders, elder, late;
DROP VIEW remote.cheap;
DROP TABLE remote.younger, remote.elder, remote.later, remote.late;
DROP FUNCTION locking, is_even;
