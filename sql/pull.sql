--
-- The change from sending keys to one pull, when the estimates prove wrong.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- The shard is to return the rows as they are.
SET pxrescan.enable_shard_work = off;

SET pxrescan.enable_pull = on;

-- Keys of two columns and no index: 2,000 keys would be 2,000 scans of the table.
CREATE TABLE remote.grid AS
SELECT i % 1500 AS x, nullif(i % 2, 0) AS y, i AS id, repeat('-', 50) AS padding FROM generate_series(1, 6000) i;
CALL mirror('grid');
CREATE TEMP TABLE cells AS SELECT i AS x, nullif(i % 3, 0) AS y FROM generate_series(1, 2000) i;
ANALYZE cells;

-- Stock would rescan for these, so the answers are checked against a local copy.
CREATE TEMP TABLE local_grid AS TABLE remote.grid;
CREATE INDEX ON local_grid (x);
\set query 'SELECT x, y, ARRAY(SELECT id || padding FROM grid g WHERE g.x = c.x AND g.y = c.y ORDER BY id) AS found FROM cells c'
CREATE TEMP VIEW summary AS
SELECT count(*) AS cells, sum(cardinality(found)) AS found,
       bool_and(found = ARRAY(SELECT id || padding FROM local_grid g WHERE g.x = q.x AND g.y = q.y ORDER BY id)) AS correct
FROM (:query OFFSET 0) q;

TABLE summary;
SELECT counters(:'query', 'Switched to Pull', 'Keys Sent', 'Rows Received', 'Fallbacks');

-- A pull is made again whenever an InitPlan that it depends on has a new result.
\set floors 'SELECT ARRAY(SELECT (WITH floor AS MATERIALIZED (SELECT n * 1500) SELECT sum((SELECT sum(id) FROM %s g WHERE g.x = c.x AND g.y = c.y AND id > (TABLE floor))) FROM cells c) FROM generate_series(0, 2) n)'
SELECT (attempt(format(:'floors', 'grid'))).answer, (attempt(format(:'floors', 'local_grid'))).answer,
       counters(format(:'floors', 'grid'), 'Switched to Pull');

-- Conditions that stay here see a pulled row's system columns, and all of the row.
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SET pxrescan.enable_filters = off;
SELECT pxrescan_forget(), counters(format(query, 'grid'), 'Switched to Pull'),
       (attempt(format(query, 'grid'))).answer, (attempt(format(query, 'local_grid'))).answer
FROM unnest(ARRAY[
  $$ SELECT ARRAY[count(*)] FROM cells c JOIN %1$s g USING (x, y) WHERE g.tableoid = '%1$s'::regclass $$,
  $$ SELECT ARRAY[sum((SELECT count(*) FROM %s g WHERE g.x = coalesce(c.x, 0) AND g.y = c.y AND g.xmin IS NOT NULL))] FROM cells c $$,
  $$ SELECT ARRAY[sum((SELECT count(*) FROM %s g WHERE g.x = coalesce(c.x, 0) AND g.y = c.y AND g IS NOT NULL))] FROM cells c $$]) query;
RESET enable_hashjoin;
RESET enable_mergejoin;
RESET pxrescan.enable_filters;

-- The table does not fit in work_mem, so it goes to a temporary file.
SET work_mem = '64kB';
TABLE summary;
SELECT node -> 'Switched to Pull', (node -> 'Temp Written Blocks')::int > 0, (node -> 'Peak Memory')::int < 300
FROM nodes_of(explain_json(:'query', 'ANALYZE, BUFFERS') -> 'Plan') WHERE node ? 'Rescan';

-- Rows may be larger than all of that memory.
CREATE TABLE remote.posters AS
SELECT x, y, id, CASE WHEN id % 400 = 1 THEN repeat(id::text, 25000) END AS padding FROM remote.grid;
CALL mirror('posters');
\set posters 'SELECT x, ARRAY(SELECT padding FROM posters g WHERE g.x = c.x AND g.y = c.y) AS found FROM cells c'
SELECT counters(:'posters', 'Switched to Pull', 'Fallbacks');
SELECT count(*), max(length(p)), bool_and(p IN (SELECT padding FROM remote.posters r WHERE r.x = q.x))
FROM (:posters OFFSET 0) q, unnest(found) p WHERE p IS NOT NULL;

-- A pull that would crowd temp_file_limit is dropped, and keys are sent after all.
\set few 'SELECT count((SELECT max(coalesce(padding, '''')) FROM grid g WHERE g.x = c.x AND g.y = c.y)) FROM cells c WHERE x <= 300'
SET temp_file_limit = '100kB';
:few;
SELECT counters(:'few', 'Switched to Pull', 'Keys Sent');
SET temp_file_limit = '8MB';
:few;
SELECT counters(:'few', 'Switched to Pull', 'Keys Sent');

-- With no files allowed, it is made only if it stays in memory.
SET temp_file_limit = 0;
SET work_mem = '1MB';
:few;
SELECT counters(:'few', 'Switched to Pull', 'Keys Sent');
SET work_mem = '4MB';
:few;
SELECT counters(:'few', 'Switched to Pull', 'Keys Sent');

-- Where a misdeclared column rules keys out, the file counts towards the limit.
CREATE FOREIGN TABLE text_grid (x text, padding text) SERVER east OPTIONS (schema_name 'remote', table_name 'grid');
\set misdeclared 'SELECT max(padding) FROM (SELECT x::text FROM cells LIMIT 3) c LEFT JOIN text_grid USING (x)'
SELECT counters(:'misdeclared', 'Switched to Pull', 'Keys Sent');
SET work_mem = '64kB';
SELECT pxrescan_forget();
\set VERBOSITY sqlstate
:misdeclared;
\set VERBOSITY default
RESET temp_file_limit;
RESET work_mem;

-- Once the buffer has filled, the planner's estimate of the driving rows is believed.
CREATE TABLE remote.stops AS SELECT i AS id FROM generate_series(1, 6000) i;
CREATE INDEX ON remote.stops (id);
CALL mirror('stops');
CREATE FUNCTION pg_temp.riders(n int) RETURNS SETOF int STABLE ROWS 100000 LANGUAGE plpgsql
AS 'BEGIN RETURN QUERY SELECT generate_series(1, n); END';
\set riders 'SELECT count((SELECT id FROM stops s WHERE s.id = r)) FROM pg_temp.riders'
SET pxrescan.batch_size = 100;
SELECT counters(:'riders' || '(50000) r', 'Switched to Pull', 'Keys Sent');
:riders(50000) r;
SELECT counters(:'riders' || '(100) r', 'Switched to Pull', 'Keys Sent');
RESET pxrescan.batch_size;

-- A remote write makes the pulled rows stale.
SELECT keys_sent() \gset
BEGIN ISOLATION LEVEL REPEATABLE READ;
DECLARE pulling CURSOR FOR SELECT * FROM cells c,
  LATERAL (SELECT count(*) FROM (SELECT FROM grid g WHERE g.x = c.x AND g.y = c.y OFFSET 0) s) g;
MOVE 1997 IN pulling;
INSERT INTO grid VALUES (1999, 1, 0, '');
FETCH 2 FROM pulling;
CLOSE pulling;
ROLLBACK;
SELECT sum(rows_received) >= 6000 AS pulled, sum(fallbacks) < 10 AS without_rescans FROM pxrescan_stats;

-- An inequality cannot be looked up in a pulled table.
SELECT counters($$ SELECT (SELECT count(*) FROM grid g WHERE g.x > c.x) FROM cells c WHERE x > 1900 $$,
                'Switched to Pull', 'Keys Sent');

-- Nor is there a pull when it is switched off.
SET pxrescan.enable_pull = off;
SELECT counters(:'query' || ' WHERE x <= 200', 'Switched to Pull', 'Keys Sent');
SET pxrescan.enable_pull = on;
SELECT counters(:'query' || ' WHERE x <= 200', 'Switched to Pull', 'Keys Sent');

-- A pull would look at rows that no key selects, so it is not made if they could fail.
SELECT counters($$ SELECT (SELECT 1 FROM grid g WHERE g.x = c.x AND 100 / (g.x - 1400) = c.y LIMIT 1)
                   FROM cells c WHERE x < 400 $$, 'Switched to Pull', 'Keys Sent');
CREATE TABLE remote.wide_grid AS SELECT x::bigint, y FROM remote.grid UNION ALL SELECT 3000000000, 1;
ANALYZE remote.wide_grid;
CREATE FOREIGN TABLE wide_grid (x int, y int) SERVER east OPTIONS (schema_name 'remote');
SELECT counters($$ SELECT ARRAY(SELECT y FROM wide_grid g WHERE g.x = c.x AND g.y = c.y) FROM cells c WHERE x < 400 $$,
                'Switched to Pull', 'Keys Sent');
