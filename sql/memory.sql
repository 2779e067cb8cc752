--
-- Wide keys and wide rows: a trip is bounded in bytes, and nothing crosses the link twice.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- Twelve partitions on two servers, none of which a key can rule out.
CREATE TABLE remote.slices (part int, name text, n int) PARTITION BY LIST (part);
CREATE TABLE slices (LIKE remote.slices) PARTITION BY LIST (part);
DO $$
BEGIN
  FOR i IN 0..11 LOOP
    EXECUTE format('CREATE TABLE remote.slices_%1$s PARTITION OF remote.slices FOR VALUES IN (%1$s)', i);
    EXECUTE format('CREATE FOREIGN TABLE slices_%1$s PARTITION OF slices FOR VALUES IN (%1$s)
                    SERVER %2$s OPTIONS (schema_name ''remote'')', i, (ARRAY['east', 'west'])[1 + i % 2]);
  END LOOP;
END $$;
INSERT INTO remote.slices SELECT i % 12, repeat(i || '"\ {', 200), i FROM generate_series(1, 600) i;
CREATE TEMP TABLE names AS SELECT i AS n, repeat(i || '"\ {', 200) AS name FROM generate_series(1, 900, 3) i;
ANALYZE remote.slices, names;

-- A server is sent the keys once, and keeps them in a setting for all of its partitions.
CREATE VIEW remote.stash AS SELECT coalesce(length(current_setting('pxrescan_keys.k0_0', true)), 0) AS length;
CALL mirror('stash');
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT length FROM stash;
SELECT count(*), sum((SELECT n FROM slices WHERE name = k.name)) FROM names k;
SELECT length > 300 * 1000 FROM stash;
COMMIT;
SELECT length FROM stash;
SELECT compare($$ SELECT ARRAY(SELECT part FROM slices WHERE name = k.name AND n >= k.n) FROM names k $$);

-- The requests count towards work_mem, and towards what EXPLAIN shows.
\set query 'SELECT (SELECT n FROM slices WHERE name = k.name) FROM names k'
SELECT node -> 'Batches', (node -> 'Peak Memory')::int > 2000
FROM nodes_of(explain_json(:'query', 'ANALYZE') -> 'Plan') WHERE node ? 'Rescan';
SET work_mem = '512kB';
SELECT compare(:'query');
SELECT (node -> 'Batches')::int > 5, (node -> 'Peak Memory')::int < 2 * 512
FROM nodes_of(explain_json(:'query', 'ANALYZE') -> 'Plan') WHERE node ? 'Rescan';

-- A key whose rows do not fit is left to a cursor.
CREATE TABLE remote.documents AS
SELECT i AS id, i % 3 AS kind, jsonb_build_object('body', repeat(md5(i::text), 1000)) AS body FROM generate_series(1, 60) i;
CALL mirror('documents');
\set query 'SELECT id, ARRAY(SELECT md5(body::text) FROM documents WHERE kind = c.region ORDER BY 1) FROM customers c'
SELECT compare(:'query'), counters(:'query', 'Batches', 'Rows Received', 'Fallbacks');
SELECT (node -> 'Peak Memory')::int <= 512 + 1
FROM nodes_of(explain_json(:'query', 'ANALYZE') -> 'Plan') WHERE node ? 'Rescan';

-- Stock needs no temporary file, so under a limit none is written.
SET temp_file_limit = 0;
SELECT compare(:'query');
