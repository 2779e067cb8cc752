--
-- Many keys: how they are spread over batches and trips, and when they are not sent.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- Discarding caches would also discard what is learned about remote tables.
SET debug_discard_caches = 0;
SET work_mem = '16MB';
CREATE TEMP TABLE many AS SELECT i * 7919 % 18000 AS id, i AS n FROM generate_series(1, 18000) i;
ANALYZE many;
CREATE TEMP VIEW names AS SELECT id, n, (SELECT name FROM products WHERE id = many.id) FROM many;
CREATE TEMP VIEW quantities AS SELECT n, ARRAY(SELECT quantity FROM orders WHERE customer_id = many.id) FROM many;

-- These take the surveys' trips.  Their keys are too few to show the size of a reply.
SELECT counters('SELECT * FROM names WHERE n <= 50', 'Batches');
SELECT counters('SELECT * FROM quantities WHERE n <= 50', 'Batches');

-- One batch goes alone, then eight together, and then as many as have gone before.
SELECT counters('TABLE names', 'Keys Sent', 'Batches', 'Round Trips');
SELECT count(name), bool_and(name = 'product ' || id) FROM names;

-- The size is now known, so no batch goes alone, unless it is for other columns.
SELECT counters('SELECT * FROM names WHERE n <= 5000', 'Batches', 'Round Trips');
SELECT counters('SELECT (SELECT price FROM products WHERE id = many.id) FROM many WHERE n <= 5000',
                'Batches', 'Round Trips');

-- Each partition's keys fill batches of their own.
SELECT counters('SELECT * FROM quantities WHERE n <= 6000', 'Keys Sent', 'Batches', 'Round Trips');
SELECT counters('SELECT * FROM quantities WHERE n <= 6000', 'Keys Sent', 'Batches', 'Round Trips');
SELECT sum(cardinality("array")) = (SELECT count(*) FROM remote.orders) FROM quantities;

-- A first reply that does not fit makes the next run careful again.
CREATE TABLE remote.notices WITH (fillfactor = 20) AS SELECT id, 'short' AS body FROM many;
CREATE INDEX ON remote.notices (id);
CALL mirror('notices');
\set notices 'SELECT count((SELECT body FROM notices WHERE id = many.id)) FROM many WHERE n <= 1500'
:notices;
SELECT counters(:'notices', 'Round Trips');
BEGIN;
SET LOCAL work_mem = '1MB';
SET LOCAL temp_file_limit = '1GB';
UPDATE notices SET body = repeat('x', 5000);
:notices;
ROLLBACK;
SELECT counters(:'notices', 'Round Trips');

-- The shard is steered to its index until the keys are a good part of the table.
CREATE TABLE remote.parts AS SELECT i AS id, i % 7 AS kind FROM generate_series(1, 60000) i;
CREATE INDEX ON remote.parts (id);
CALL mirror('parts');
SET pxrescan.batch_size = 20000;
SELECT keys, node -> 'Batched SQL' ->> 0
FROM unnest('{2000, 18000}'::int[]) keys,
     nodes_of(explain_json('SELECT (SELECT kind FROM parts WHERE id = many.id) FROM many WHERE n <= ' || keys,
                           'ANALYZE, VERBOSE') -> 'Plan')
WHERE node ? 'Rescan';
RESET pxrescan.batch_size;

-- A join to most of a large table reads it whole, since a pipelined scan takes few trips.
CREATE TEMP TABLE most AS SELECT generate_series(1, 60000) AS id;
ANALYZE most;
ALTER FOREIGN TABLE parts OPTIONS (ADD fetch_size '10');
SET pxrescan.enable_bc2host = off;
\set query 'SELECT sum(kind) FROM most JOIN parts USING (id)'
SELECT batching(:'query') = 'batch_join';
SET pxrescan.enable_pipelining = off;
SELECT batching(:'query') = 'batch_join';

-- Each key's rows keep their order, where a server's partitions share the keys, and where
-- the keys are of another type.
CREATE TABLE remote.laps_0 AS SELECT i AS id, i % 20 AS runner FROM generate_series(1, 60) i;
CREATE TABLE remote.laps_1 AS SELECT i AS id, i % 20 AS runner FROM generate_series(61, 120) i;
CREATE TABLE laps (id int, runner int) PARTITION BY LIST ((id <= 60));
CREATE FOREIGN TABLE laps_0 PARTITION OF laps FOR VALUES IN (true) SERVER east OPTIONS (schema_name 'remote');
CREATE FOREIGN TABLE laps_1 PARTITION OF laps FOR VALUES IN (false) SERVER east OPTIONS (schema_name 'remote');
ANALYZE remote.laps_0, remote.laps_1, laps;
CREATE TEMP TABLE runners AS SELECT i AS id, i::bigint AS big FROM generate_series(1, 600) i;
ANALYZE runners;
SET pxrescan.enable_pull = off;
SET enable_sort = off;
SELECT compare('SELECT id, ARRAY(SELECT id FROM laps WHERE runner = r.id ORDER BY id) FROM runners r');
CREATE TABLE remote.long_laps AS SELECT i AS id, i % 1000 AS runner, i % 1000 / 40 AS a, i % 1000 / 40 AS b FROM generate_series(1, 10000) i;
CALL mirror('long_laps');
SELECT compare('SELECT id, ARRAY(SELECT id FROM long_laps WHERE runner = r.big AND a = 1 AND b = 1 ORDER BY id) FROM runners r');
RESET enable_sort;
RESET pxrescan.enable_pull;
