--
-- When the planner sends keys, and when it leaves a pull alone.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- Discarding caches would also discard what is learned about remote tables.
SET debug_discard_caches = 0;

-- A table that was never analyzed is taken to be large.
CREATE FOREIGN TABLE unmeasured (id int, name text) SERVER east OPTIONS (schema_name 'remote', table_name 'products');
\set query 'SELECT * FROM customers JOIN unmeasured USING (id)'
SELECT compare(:'query');
SELECT compare(:'query');

-- It is still sent keys once its size is known, and use_remote_estimate changes nothing.
CREATE TABLE remote.plenty AS SELECT generate_series(1, 100000) AS id;
CREATE INDEX ON remote.plenty (id);
ANALYZE remote.plenty;
CREATE FOREIGN TABLE plenty (id int) SERVER east
  OPTIONS (schema_name 'remote', use_remote_estimate 'true', fetch_size '100000');
CREATE TEMP TABLE hundreds AS SELECT generate_series(1, 300) AS id;
ANALYZE hundreds;
SELECT compare('SELECT * FROM hundreds JOIN plenty USING (id)') FROM generate_series(1, 2);

-- Many keys for a tiny table.
CREATE TABLE remote.regions AS SELECT generate_series(0, 2) AS id;
CALL mirror('regions');
CREATE TEMP TABLE many AS SELECT generate_series(1, 20000) AS id;
ANALYZE many;
SELECT compare($$ SELECT * FROM many JOIN regions USING (id) $$);

-- A join of two tables on one server stays there.
CREATE FOREIGN TABLE same_server (id int, name text) SERVER east OPTIONS (schema_name 'remote', table_name 'products');
ANALYZE same_server;
SELECT compare($$ SELECT count(*) FROM products JOIN same_server USING (id) $$);

-- Without an index each key of two columns costs a scan.  The first run finds that out.
CREATE TABLE remote.heap AS SELECT i AS a, i AS b FROM generate_series(1, 20000) i;
CALL mirror('heap');
ALTER FOREIGN TABLE heap OPTIONS (ADD fetch_size '100000');
CREATE TEMP TABLE pairs AS SELECT i AS a, i AS b FROM generate_series(1, 300) i;
ANALYZE pairs;
\set query 'SELECT * FROM pairs JOIN heap USING (a, b)'
\set one_pair 'SELECT * FROM (SELECT * FROM pairs LIMIT 1) p JOIN heap USING (a, b)'
SELECT batching(:'query');
SELECT compare(:'one_pair');
SELECT batching(:'query');

-- A new index goes unnoticed until the facts are dropped.
CREATE INDEX ON remote.heap (a, b);
PREPARE joined AS :query;
SELECT batching('EXECUTE joined');
SELECT pxrescan_forget();
SELECT batching('EXECUTE joined');
SELECT compare(:'query');
SELECT batching(:'query');

-- Expression, partial and GIN indexes count, once the first run has seen them.
CREATE TABLE remote.tagged AS SELECT i AS a, i AS b, i % 2 = 0 AS even, ARRAY[i] AS tags FROM generate_series(1, 20000) i;
CREATE INDEX ON remote.tagged ((a + b));
CREATE INDEX ON remote.tagged (a, b) WHERE even;
CREATE INDEX ON remote.tagged USING gin (tags);
CALL mirror('tagged');
ALTER FOREIGN TABLE tagged OPTIONS (ADD fetch_size '100000');
CREATE FUNCTION pg_temp.after_learning(condition text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE 'SELECT count(*) FROM (SELECT * FROM pairs LIMIT 1) p JOIN tagged t ON t.b = p.b AND ' || condition;
  RETURN batching('SELECT * FROM pairs p JOIN tagged t ON t.b = p.b AND ' || condition);
END $$;
SELECT condition, pg_temp.after_learning(condition)
FROM unnest(ARRAY['t.a + t.b = p.a', 't.a - t.b = p.a', 't.a = p.a AND even',
                  't.a = p.a AND NOT even']) condition;

-- A GIN search is dear enough for its measured time to choose the plan, so ask only
-- whether the index was missed.
SELECT condition, pg_temp.after_learning(condition) LIKE '%no remote index%'
FROM unnest(ARRAY['t.tags @> ARRAY[p.a]', 't.tags[1:1] @> ARRAY[p.a]']) condition;

-- The remote relation is a grouped view, or itself a foreign table.
CREATE VIEW remote.category_sizes AS SELECT category, count(*) FROM remote.products GROUP BY category;
CALL mirror('category_sizes');
SELECT compare($$ SELECT * FROM customers c JOIN category_sizes s ON s.category = c.id $$);

-- Facts save a trip for as long as they last.
\set query 'SELECT * FROM customers JOIN products USING (id)'
SELECT counters(:'query', 'Batches');
SELECT counters(:'query', 'Round Trips');
SET pxrescan.facts_lifetime = 0;
SELECT counters(:'query', 'Round Trips');
RESET pxrescan.facts_lifetime;

-- A change to the local definition drops them too.
ALTER FOREIGN TABLE unmeasured OPTIONS (ADD fetch_size '50');
SELECT counters('SELECT * FROM customers JOIN unmeasured USING (id)', 'Round Trips');
SELECT counters('SELECT * FROM customers JOIN unmeasured USING (id)', 'Round Trips');

-- Under a LIMIT the first batch is small, and later ones grow.
CREATE TEMP TABLE some_keys AS SELECT generate_series(1, 1000) AS id;
ANALYZE some_keys;
CREATE FUNCTION pg_temp.counter(query text, name text) RETURNS int LANGUAGE sql
RETURN substring((SELECT counters(query, name)) FROM '\d+$')::int;
SELECT pg_temp.counter($$ SELECT (SELECT name FROM products WHERE id = k.id) FROM some_keys k LIMIT 5 $$,
                       'Keys Sent') BETWEEN 5 AND 50;
\set query 'SELECT * FROM some_keys k WHERE (SELECT category FROM products WHERE id = k.id) > 600 LIMIT 1'
SELECT compare(:'query'), pg_temp.counter(:'query', 'Batches') BETWEEN 2 AND 12;

-- A server that pruning rules out is never contacted.  This one has no user mapping.
CREATE SERVER unmapped FOREIGN DATA WRAPPER postgres_fdw;
CREATE TABLE halves (id int, name text) PARTITION BY RANGE (id);
CREATE FOREIGN TABLE good_half PARTITION OF halves FOR VALUES FROM (1) TO (10000)
  SERVER east OPTIONS (schema_name 'remote', table_name 'products');
CREATE FOREIGN TABLE bad_half PARTITION OF halves FOR VALUES FROM (10000) TO (20000) SERVER unmapped;
SELECT compare($$ SELECT * FROM customers JOIN halves h USING (id) WHERE h.id < 10000 $$);
DROP SERVER unmapped CASCADE;
