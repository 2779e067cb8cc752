--
-- Keys with more rows than memory holds, or with no end of them.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- The shard is to return the rows as they are.
SET pxrescan.enable_filters = off;
SET pxrescan.enable_shard_work = off;

-- Key 3 has 2,000 rows of 200 bytes, and every other key has one.
CREATE TABLE remote.skewed AS
SELECT CASE WHEN i > 3000 THEN 3 ELSE i END AS key, i AS id, rpad(i::text, 200, '.') AS padding
FROM generate_series(1, 4999) i;
CREATE INDEX ON remote.skewed (key);
CALL mirror('skewed');

\set query 'SELECT key, (SELECT count(DISTINCT padding) FROM (SELECT padding FROM skewed WHERE key = v.key OFFSET 0) s) FROM (VALUES (1), (3), (2), (3), (4)) v(key)'
SELECT compare(:'query');
SET work_mem = '64kB';
SELECT compare(:'query');
:query;
SELECT (node -> 'Peak Memory')::int < 200 FROM nodes_of(explain_json(:'query', 'ANALYZE') -> 'Plan') WHERE node ? 'Rescan';

-- Together the keys' rows overflow the cache, and so do the driving rows.
CREATE TEMP TABLE wide AS SELECT i % 150 + 1 AS id, repeat(md5(i::text), 40) AS padding FROM generate_series(1, 300) i;
ANALYZE wide;
\set query 'SELECT md5(padding), ARRAY(SELECT padding FROM skewed WHERE key BETWEEN w.id + 10 AND w.id + 14 ORDER BY id) FROM wide w'
SELECT compare(:'query');
SELECT (node -> 'Batches')::int > 2, (node -> 'Peak Memory')::int < 200
FROM nodes_of(explain_json(:'query', 'ANALYZE') -> 'Plan') WHERE node ? 'Rescan';

-- One value that is larger than work_mem.
UPDATE remote.skewed SET padding = repeat('x', 200000) WHERE key = 5;
SELECT compare($$ SELECT length((SELECT padding FROM skewed WHERE key = v.key)) FROM (VALUES (4), (5), (6)) v(key) $$);
RESET work_mem;

-- Each key has endless rows.  A local filter keeps the LIMIT from being sent, so
-- the reply is cut short and postgres_fdw takes the key.
CREATE VIEW remote.endless AS SELECT id, generate_series(1, id * 1e12::bigint) AS n FROM remote.products;
CALL mirror('endless');
SELECT compare($$ SELECT id, (SELECT n FROM endless WHERE id = c.id LIMIT 1) FROM customers c $$);
SELECT compare($$ SELECT id, (SELECT n FROM endless WHERE id = c.id AND n::text = '7' LIMIT 1) FROM customers c $$);
SELECT compare($$ SELECT id, (SELECT n FROM endless WHERE id = c.id AND n::text = '250' LIMIT 1) FROM customers c WHERE id <= 3 $$);
SELECT compare($$ SELECT id, EXISTS (SELECT FROM endless WHERE id = c.id AND n > c.region) FROM customers c $$);

-- Rows fail from the 500th on, which stock never fetches.
CREATE VIEW remote.brittle AS SELECT id, 1000 / (500 - generate_series(1, 1000)) AS n FROM remote.products;
CALL mirror('brittle');
SELECT compare($$ SELECT id, (SELECT n FROM brittle WHERE id = c.id AND n::text = '2' LIMIT 1) FROM customers c $$);
SELECT (attempt(query)).failure, batching(query)
FROM (VALUES ('SELECT array_agg((SELECT n FROM brittle WHERE id = c.id)) FROM customers c')) q(query);

-- For a join, stock's scan would read the whole table.  So a heavy key is read through
-- a cursor of pxrescan's own, whose last fetch here is empty.
CREATE TEMP TABLE skews AS SELECT * FROM (VALUES (1), (3), (2), (3), (4)) v(key);
ANALYZE skews;
CREATE VIEW remote.open_cursors AS SELECT name, statement FROM pg_cursors;
CALL mirror('open_cursors');
CREATE TEMP VIEW own_cursors AS SELECT split_part(statement, E'\n', 2) FROM open_cursors WHERE name LIKE 'pxrescan%' AND statement !~ 'open_cursors';
SET work_mem = '64kB';
\set query 'SELECT key, s.id, length(padding) FROM skews LEFT JOIN skewed s USING (key)'
SELECT compare(:'query'), counters(:'query', 'Fallbacks');
SELECT compare($$ SELECT count(*) FROM skews k JOIN skewed s ON s.key = k.key AND s.id > k.key * 1100 AND length(padding) > 9 $$);
BEGIN ISOLATION LEVEL REPEATABLE READ;
DECLARE paused NO SCROLL CURSOR FOR :query;
MOVE 150 IN paused;
TABLE own_cursors;
MOVE 1852 IN paused;
SELECT count(*) FROM own_cursors;
MOVE 1 IN paused;
CLOSE paused;
SELECT count(*) FROM own_cursors;
COMMIT;

-- One declared in a later savepoint would be lost with it, so the table is pulled instead.
BEGIN ISOLATION LEVEL REPEATABLE READ;
DECLARE paused NO SCROLL CURSOR FOR :query;
MOVE 1 IN paused;
SAVEPOINT later;
SELECT id FROM products WHERE id = 1;
MOVE 5 IN paused;
ROLLBACK TO later;
MOVE 3996 IN paused;
FETCH ALL FROM paused;
COMMIT;
RESET work_mem;

-- No group comes twice, though its sum is rounded differently in another of the shard's plans.
CREATE TABLE remote.readings AS
SELECT CASE WHEN i % 2 = 0 THEN 1 ELSE i % 5000 END AS key, i / 2 % 150 AS sensor, i * 7919 % 10007 AS n, 1 / (i + 3)::float8 AS level
FROM generate_series(0, 39999) i;
CREATE INDEX ON remote.readings (key, sensor, n);
CALL mirror('readings');
SELECT compare($$ SELECT id, sensor, total > 0 FROM customers c,
                  LATERAL (SELECT sensor, sum(level) AS total FROM readings WHERE key = c.id GROUP BY sensor) r LIMIT 1000 $$);

-- A batch fails on key 8, which is never needed.  The first rows that it had brought for
-- the keys before it are rolled back with it, and those keys are read through cursors.
CREATE TABLE remote.blocks AS SELECT i / 500 AS key, i AS id FROM generate_series(0, 19999) i;
CREATE INDEX ON remote.blocks (key);
CALL mirror('blocks');
CREATE FUNCTION pg_temp.is_third(id int) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN id % 500 = 3; END';
SELECT compare($$ SELECT id FROM customers c
                  WHERE (SELECT id FROM blocks WHERE key = c.id AND 1 / (id - 4001) < 5 AND pg_temp.is_third(id) LIMIT 1) > 3000
                  LIMIT 1 $$);
DROP FOREIGN TABLE blocks;
DROP TABLE remote.blocks;
