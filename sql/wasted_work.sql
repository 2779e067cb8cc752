--
-- What is spent on keys, and on rows that may not be needed, stays near what stock spends.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- Some of these need a filter that stays here.
SET pxrescan.enable_filters = off;

-- Discarding caches would also discard what is learned about remote tables.
SET debug_discard_caches = 0;

CREATE TEMP TABLE probes AS SELECT generate_series(1, 300) AS id;
ANALYZE probes;

-- A key's first rows settle an EXISTS, however many more it has.
\set query 'SELECT id FROM probes k WHERE EXISTS (SELECT FROM products p WHERE p.id > k.id AND p.name <> current_user)'
SELECT compare(:'query'), counters(:'query', 'Batches', 'Rows Received', 'Fallbacks');

-- Where they do not, a cursor gives the others, and none twice, even among equal rows.
CREATE TABLE remote.repeats AS SELECT i % 40 AS key, i / 1000 AS n FROM generate_series(0, 19999) i;
CREATE INDEX ON remote.repeats (key);
CALL mirror('repeats');
SELECT compare($$ SELECT key, n, count(*) FROM (
                    SELECT r.* FROM probes k JOIN repeats r ON r.key = k.id WHERE k.id <= 3 LIMIT 2000) s
                  GROUP BY 1, 2 $$);
\set query 'SELECT id, ARRAY(SELECT n FROM repeats WHERE key = k.id AND n::text <> current_user ORDER BY n DESC LIMIT 130) FROM probes k WHERE id <= 30'
SELECT compare(:'query');

-- When that keeps happening, later keys are asked for more rows.
\set query 'SELECT id, EXISTS (SELECT FROM repeats WHERE key = k.id + 0 AND n::text = ''12'' OFFSET 0) FROM probes k WHERE id <= 30'
SELECT compare(:'query'), counters(:'query', 'Batches', 'Fallbacks');

-- A key with far more rows than the shard expects is not fetched whole under a LIMIT.
CREATE TABLE remote.hot AS SELECT CASE WHEN i <= 20000 THEN 1 ELSE i END AS key FROM generate_series(1, 40000) i;
CREATE INDEX ON remote.hot (key);
CALL mirror('hot');
\set query 'SELECT h.key FROM probes k JOIN hot h ON h.key = k.id WHERE k.id <= 20 LIMIT 5'
SELECT compare(:'query');
SELECT (node -> 'Rows Received')::int < 3000 FROM nodes_of(explain_json(:'query', 'ANALYZE') -> 'Plan') WHERE node ? 'Rescan';

-- A dear plan that rejects rows is read no further than a LIMIT is sure to take it.
CREATE TEMP TABLE queue AS SELECT generate_series(1, 130000) AS id;
ANALYZE queue;
\set query 'SELECT q.id, p.name FROM queue q LEFT JOIN products p USING (id) WHERE q.id % 90000 = 1 LIMIT '
SELECT compare(:'query' || 1), compare(:'query' || 2);
\set query 'SELECT id FROM queue q WHERE id % 90000 = 1 AND (SELECT price FROM products WHERE id = q.id % 7) > 0 LIMIT '
SELECT compare(:'query' || 1), compare(:'query' || 2);
SELECT node -> 'Rows Removed by Filter' FROM nodes_of(explain_json(:'query' || 1, 'ANALYZE') -> 'Plan')
WHERE node ->> 'Relation Name' = 'queue';
BEGIN;
DECLARE back SCROLL CURSOR FOR SELECT id, (SELECT name FROM products WHERE id = q.id % 7) FROM queue q WHERE id % 45000 IN (1, 2);
FETCH 2 FROM back;
FETCH BACKWARD 1 FROM back;
FETCH 2 FROM back;
FETCH BACKWARD 2 FROM back;
COMMIT;

-- So it does where a nested loop rejects the rows.
CREATE TEMP TABLE marked AS SELECT generate_series(1, 100000, 90000) AS id UNION ALL SELECT generate_series(-50000, 0);
CREATE UNIQUE INDEX ON marked (id);
ANALYZE marked;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
\set query 'SELECT id, (SELECT name FROM products WHERE id = q.id % 7) FROM queue q WHERE EXISTS (SELECT FROM marked m WHERE m.id = q.id) LIMIT '
SELECT compare(:'query' || 1), compare(:'query' || 2), compare(:'query' || 3);
SELECT (node ->> 'Actual Rows')::numeric < 10000 AS gave_up FROM nodes_of(explain_json(:'query' || 1, 'ANALYZE') -> 'Plan')
WHERE node ->> 'Relation Name' = 'queue';
RESET enable_hashjoin;
RESET enable_mergejoin;

SET pxrescan.enable_pull = on;
CREATE TABLE remote.spans AS SELECT i AS low, i + 5 AS high, i % 1000 AS kind FROM generate_series(1, 40000) i;
CALL mirror('spans');

-- A key that no index serves and no hash can find changes to stock's scan, read once.
\set query 'SELECT * FROM probes k JOIN spans s ON k.id BETWEEN s.low AND s.high WHERE s.kind = 7 AND s.low::text <> ''1007'''
SELECT counters(:'query', 'Keys Sent', 'Rows Received', 'Switched to Pull');
SELECT pxrescan_forget();
SELECT compare(:'query');

-- The rows that it keeps have their system columns.
\set query 'SELECT k.id, s.low FROM probes k JOIN spans s ON k.id BETWEEN s.low AND s.high AND (s.xmin IS NULL) = (k.id < 0) WHERE s.kind = 7'
SELECT pxrescan_forget(), counters(:'query', 'Switched to Pull');
SELECT pxrescan_forget(), compare(:'query');

-- A long array counts as a look-up for each element.
\set query 'SELECT k.id, p.id FROM (SELECT id, ARRAY(SELECT generate_series(id, id + 3000)) AS ids FROM probes WHERE id <= 9 OFFSET 0) k JOIN products p ON p.id = ANY (k.ids) AND p.category = 7'
SELECT compare(:'query'), counters(:'query', 'Keys Sent', 'Switched to Pull');

-- The cost of a function is unknown, so it is tried on a few keys.
CREATE FUNCTION remote.slow_report() RETURNS TABLE (id int) STABLE LANGUAGE plpgsql
AS 'BEGIN PERFORM pg_sleep(0.05); RETURN QUERY SELECT generate_series(1, 5000); END';
CREATE VIEW remote.report AS SELECT id::numeric FROM remote.slow_report();
CALL mirror('report');
\set query 'SELECT count(*) FROM probes k JOIN report r ON r.id = k.id::numeric'
SELECT (node -> 'Keys Sent')::int < 100, node -> 'Switched to Pull'
FROM nodes_of(explain_json(:'query', 'ANALYZE') -> 'Plan') WHERE node ? 'Rescan';

-- One slow reply changes no later plan.  After a second, runs go straight to the pull.
SELECT compare(:'query'), counters(:'query', 'Keys Sent', 'Switched to Pull');

-- A dear subquery is not sent along before it is first needed, where a cheap one is.
SELECT counters($$ SELECT coalesce((SELECT price FROM products WHERE id = k.id),
                                   (SELECT count(*) FROM spans WHERE high > k.id),
                                   (SELECT price FROM products WHERE id = k.id + 1))
                   FROM probes k WHERE id <= 20 $$, 'Keys Sent');
RESET pxrescan.enable_pull;

-- An IN over few rows stays hashed when many rows probe it, in an aggregate too.
SELECT compare($$ SELECT count(*) FROM queue WHERE id NOT IN (SELECT id FROM products WHERE id <= 100) $$);
SELECT compare($$ SELECT sum((id IN (SELECT id FROM products WHERE id <= 100))::int) FROM queue $$);

-- Without an index, keys of another type are joined, since the shard cannot hash such an array.
\set query 'SELECT (SELECT kind FROM spans WHERE low = k.id::bigint) FROM probes k'
SELECT compare(:'query');
SELECT node ->> 'Batched SQL' FROM nodes_of(explain_json(:'query', 'ANALYZE, VERBOSE') -> 'Plan') WHERE node ? 'Rescan';
