--
-- pxrescan_statements, and the shards' plans in EXPLAIN.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on
SET debug_discard_caches = 0;
SET compute_query_id = on;

CREATE TABLE remote.gauges AS SELECT n AS id, 0 AS level, repeat('x', 100) AS note FROM generate_series(1, 2000) n;
CREATE INDEX gauges_id ON remote.gauges (id);
CALL mirror('gauges');
CREATE FUNCTION pg_temp.id_of(query text) RETURNS bigint LANGUAGE sql
AS $$ SELECT (explain_json(query, 'VERBOSE') ->> 'Query Identifier')::bigint $$;
CREATE TEMP TABLE known AS SELECT pg_temp.id_of(query) AS queryid, query FROM (VALUES
  ('SELECT max(note) FROM gauges WHERE id <= 10'),
  ('UPDATE gauges SET level = level + 1 WHERE id <= 5'),
  ('SELECT count(*) FROM customers')) v(query);
SELECT max(note) FROM gauges WHERE id <= 10 \gset

-- A statement that waits for no server has no row.
SELECT pxrescan_stats_reset();
SELECT max(note) FROM gauges WHERE id <= 10 \gset
SELECT max(note) FROM gauges WHERE id <= 20 \gset
UPDATE gauges SET level = level + 1 WHERE id <= 5;
DO 'BEGIN FOR i IN 1..3 LOOP UPDATE gauges SET level = level + 1 WHERE id <= 5; END LOOP; END';
SELECT count(*) FROM customers;
SELECT coalesce(query, 'the DO'), calls, waits, wait_ms > 0, bytes_sent > 0, bytes_received >= 200, rows_received, rows_written
FROM pxrescan_statements LEFT JOIN known USING (queryid) ORDER BY rows_written;

-- Another role sees the figures, but not whose statement they belong to.
CREATE ROLE regress_watcher;
SET ROLE regress_watcher;
SELECT count(*), count(queryid) FROM pxrescan_statements;
RESET ROLE;
GRANT pg_read_all_stats TO regress_watcher;
SET ROLE regress_watcher;
SELECT count(*), count(queryid) FROM pxrescan_statements;
RESET ROLE;
DROP ROLE regress_watcher;

-- A scan, a key of a batch and a write each show their shard's plan.  Only ANALYZE writes, and once.
CREATE FUNCTION pg_temp.remote_plan(query text, options text = 'COSTS OFF') RETURNS SETOF text LANGUAGE sql AS $$
  SELECT jsonb_array_elements_text(node -> 'Remote Plan') FROM nodes_of(explain_json(query, options) -> 'Plan')
$$;
SELECT count(*) FROM pg_temp.remote_plan('SELECT level FROM gauges');
SET pxrescan.explain_remote = on;
EXPLAIN (COSTS OFF) SELECT level FROM gauges WHERE id = 7;
SELECT line FROM pg_temp.remote_plan('SELECT (SELECT level FROM gauges WHERE id = c.id) FROM customers c') line WHERE line ~ 'Scan';
SELECT pg_temp.remote_plan('UPDATE gauges SET level = level + 1, note = now() WHERE id = 7') LIMIT 1;
SELECT pg_temp.remote_plan('UPDATE gauges SET level = level + 1 WHERE id = 7', 'ANALYZE, COSTS OFF') LIMIT 1;
SELECT level FROM remote.gauges WHERE id = 7;
ALTER FOREIGN TABLE gauges OPTIONS (SET table_name 'no_such_table');
SELECT pg_temp.remote_plan('SELECT level FROM gauges');

DROP FOREIGN TABLE gauges;
DROP TABLE remote.gauges;
