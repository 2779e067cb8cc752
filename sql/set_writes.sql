--
-- Rows go to a shard as one COPY or one statement, and arrive as they would one by one.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- The shards note each statement that they run, and how many rows it has.
CREATE TABLE remote.arrivals (n serial, command text, nrows bigint);
CALL mirror('arrivals');
CREATE FUNCTION remote.note_arrival() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO remote.arrivals (command, nrows)
  SELECT coalesce(substring(current_query() FROM 'COPY|unnest'), 'one row'), count(*) FROM changed;
  RETURN NULL;
END $$;
CREATE TYPE public.mood AS ENUM ('calm', 'NULL');
CREATE TYPE public.pair AS (a text, b int[]);
CREATE DOMAIN public.code AS varchar(9);
CREATE TABLE remote.cargo (id int PRIMARY KEY, parent int REFERENCES remote.cargo, words text, mood mood, pair pair,
                           grid int[], shape box, padded char(4), bits bit(3), code code, doc jsonb, raw bytea, at timestamptz, x float8);
CALL mirror('cargo');
CREATE TRIGGER inserted AFTER INSERT ON remote.cargo REFERENCING NEW TABLE changed EXECUTE FUNCTION remote.note_arrival();
CREATE TRIGGER updated AFTER UPDATE ON remote.cargo REFERENCING NEW TABLE changed EXECUTE FUNCTION remote.note_arrival();
CREATE TRIGGER deleted AFTER DELETE ON remote.cargo REFERENCING OLD TABLE changed EXECUTE FUNCTION remote.note_arrival();

-- Each row's parent follows it, which only one statement allows.
CREATE TEMP TABLE source (LIKE cargo);
INSERT INTO source
SELECT n, least(n + 1, 600), (ARRAY[E'a\tb\nc\rd\\e"f', '\.', '\N', 'NULL', '', ' {a,b} ', NULL])[n % 7 + 1],
       (ARRAY['calm', 'NULL', NULL]::mood[])[n % 3 + 1], (E'x"\\', '{1,NULL}')::pair, '{{1,2},{3,4}}', '(1,2),(3,4)', 'ab', B'101',
       'c' || n, jsonb_build_object('k', E'\\\n'), '\x005c', '2020-01-02 03:04:05.678+09', 0.1 + 0.2::float8
FROM generate_series(1, 600) n;
CREATE VIEW pg_temp.verdict AS
SELECT (SELECT string_agg(format('%s of %s', command, nrows), ', ' ORDER BY n) FROM arrivals),
       (SELECT count(*) FROM cargo c JOIN source s USING (id) WHERE c::text = s::text);
SET datestyle = 'SQL, DMY';
SET extra_float_digits = -3;
SET debug_discard_caches = 0;
ALTER SERVER east OPTIONS (SET options '-c debug_discard_caches=0 -c array_nulls=off', ADD batch_size '7');

BEGIN;
INSERT INTO cargo TABLE source;
UPDATE cargo c SET (words, mood, pair, grid, shape, bits) = (s.words, s.mood, s.pair, s.grid, s.shape, s.bits) FROM source s WHERE c.id = s.id;
TABLE pg_temp.verdict;
DELETE FROM cargo c USING source s WHERE c.id = s.id;
TABLE pg_temp.verdict;
ROLLBACK;
ALTER SERVER east OPTIONS (SET options '-c debug_discard_caches=0', DROP batch_size);

-- More than fits in memory is one COPY, unless no file may be used.
BEGIN;
SET LOCAL work_mem = '64kB';
INSERT INTO cargo TABLE source;
TABLE pg_temp.verdict;
ROLLBACK;
UPDATE source SET parent = NULL;
BEGIN;
SET LOCAL work_mem = '64kB';
SET LOCAL temp_file_limit = 0;
INSERT INTO cargo SELECT id FROM source UNION ALL SELECT -id FROM source UNION ALL SELECT id + 1000 FROM source;
SELECT count(*) > 1, sum(nrows), string_agg(DISTINCT command, ', ') FROM arrivals;
ROLLBACK;

-- A COPY would skip a rule, and a column of another type must read each value as text.
CREATE TABLE remote.diverted (id int);
CREATE RULE divert AS ON INSERT TO remote.cargo DO ALSO INSERT INTO remote.diverted VALUES (0);
BEGIN;
SET LOCAL work_mem = '64kB';
INSERT INTO cargo TABLE source;
SELECT string_agg(DISTINCT command, ', '), sum(nrows) FROM arrivals;
COMMIT;
SELECT count(*) FROM remote.diverted;
DROP RULE divert ON remote.cargo;
TRUNCATE remote.cargo, remote.arrivals;
ALTER FOREIGN TABLE cargo ALTER mood TYPE text;
BEGIN;
INSERT INTO cargo (id, mood) VALUES (1, 'calm'), (2, NULL);
TABLE pg_temp.verdict;
ROLLBACK;
RESET ALL;

-- A table that has changed since it was looked at is looked at again before any row is written.
CREATE TABLE remote.plain (id int, note text);
CALL mirror('plain');
INSERT INTO plain VALUES (1, '1'), (2, '2');
ALTER TABLE remote.plain ALTER note TYPE int USING note::int;
INSERT INTO plain VALUES (3, '3'), (4, '4');
SELECT * FROM remote.plain ORDER BY id;

-- Of several rows that fail on different shards, COPY names the first.
CALL twins('loads', 'id', ARRAY['id int', 'n int'], 'ALTER TABLE %s ADD CHECK (id NOT IN (1501, 1502, 1503, 1505))');
SET work_mem = '64kB';
DO $$
DECLARE
  context text;
BEGIN
  COPY sharded.loads (id) FROM PROGRAM 'seq 3 2000';
EXCEPTION WHEN check_violation THEN
  GET STACKED DIAGNOSTICS context = PG_EXCEPTION_CONTEXT;
  PERFORM set_config('test.context', context, false);
END $$;
SELECT line FROM regexp_split_to_table(current_setting('test.context'), '\n') line WHERE line LIKE 'COPY%';

-- However many statements its rows take, a write keeps only a few savepoints on a shard.
BEGIN;
WITH written AS (INSERT INTO sharded.loads SELECT -n FROM generate_series(1, 20000) n RETURNING id) SELECT count(*) FROM written;
COMMIT;
SELECT count(DISTINCT xmin::text) BETWEEN 2 AND 9, count(DISTINCT (xmin::text, cmin::text)) > 20 FROM remote.loads_2;

DROP VIEW pg_temp.verdict;
DROP TABLE source, one.loads, sharded.loads;
DROP FOREIGN TABLE arrivals, cargo, plain;
DROP TABLE remote.arrivals, remote.cargo, remote.diverted, remote.plain;
DROP TYPE mood, pair, code;
