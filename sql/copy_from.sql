--
-- COPY FROM into foreign and sharded tables.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT errors

CREATE TABLE remote.low (id int PRIMARY KEY, seen bigint);
CREATE TABLE remote.high (seen bigint, id int PRIMARY KEY);
CALL mirror('low');
CALL mirror('high', 'west');
CREATE TABLE loaded (LIKE low) PARTITION BY RANGE (id);
ALTER TABLE loaded ATTACH PARTITION low FOR VALUES FROM (0) TO (10);
ALTER TABLE loaded ATTACH PARTITION high FOR VALUES FROM (10) TO (MAXVALUE);
CREATE TABLE negative PARTITION OF loaded DEFAULT;

-- Shows what has been loaded and how, and starts afresh.
CREATE FUNCTION outcome() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  result text := format('%s; pipelined %s', ARRAY(SELECT concat_ws(':', id, seen) FROM loaded ORDER BY id),
                        (SELECT sum(rows_written) || ' in ' || sum(write_batches) FROM pxrescan_stats));
BEGIN
  DELETE FROM loaded;
  PERFORM pxrescan_stats_reset();
  RETURN result;
END $$;
SELECT outcome() IS NOT NULL;

COPY low FROM STDIN;
1	\N
2	20
\.
SELECT outcome();
COPY loaded (id) FROM STDIN WHERE id <> 3;
11
1
-1
3
12
2
\.
SELECT outcome();

-- A row that the shard skips is not counted.
CREATE FUNCTION remote.skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER skip BEFORE INSERT ON remote.high FOR EACH ROW WHEN (NEW.id % 2 = 0) EXECUTE FUNCTION remote.skip();
\set QUIET off
COPY loaded (id) FROM PROGRAM 'seq 8 14';
\set QUIET on
SELECT outcome();
DROP FUNCTION remote.skip() CASCADE;

-- An error names the line that failed, whether it is found at the end or on the way.
COPY low (id) FROM STDIN;
1
2
1
4
\.
SET work_mem = '64kB';
COPY high (id) FROM PROGRAM 'seq 10 400; seq 400 2000';
SELECT outcome() ~ '^{};';

-- More rows than work_mem holds are still one COPY for each shard.
\set QUIET off
COPY loaded (id) FROM PROGRAM 'seq -100 3000';
\set QUIET on
SELECT count(*), sum(id), (SELECT sum(rows_written) > 3000 AND sum(write_batches) = 2 FROM pxrescan_stats) FROM loaded;
RESET work_mem;
SELECT outcome() IS NOT NULL;

-- With no files allowed, they go whenever memory is full, and an error still names its line.
SET work_mem = '64kB';
SET temp_file_limit = 0;
COPY high (id) FROM PROGRAM 'seq 10 9000';
SELECT count(*), sum(id), (SELECT sum(write_batches) > 2 FROM pxrescan_stats) FROM loaded;
COPY high (id) FROM PROGRAM 'seq 9001 18000; seq 18000 27000';
RESET temp_file_limit;
RESET work_mem;
SELECT outcome() IS NOT NULL;

-- A default, a WHERE clause or a trigger that can read the shard sees each earlier row.
CREATE FUNCTION so_far() RETURNS bigint LANGUAGE plpgsql STABLE AS 'BEGIN RETURN (SELECT count(*) FROM low); END';
ALTER TABLE loaded ALTER seen SET DEFAULT so_far();
COPY loaded (id) FROM PROGRAM 'seq 1 3';
SELECT outcome();
COPY loaded FROM PROGRAM 'seq -f %g,0 1 3' (FORMAT csv);
SELECT outcome();
ALTER TABLE loaded ALTER seen DROP DEFAULT;
COPY loaded (id) FROM PROGRAM 'seq 1 3' WHERE so_far() < 2;
SELECT outcome();

CREATE FUNCTION report() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE WARNING '% % sees %', TG_WHEN, TG_LEVEL, so_far();
  RETURN NEW;
END $$;
CREATE TRIGGER report BEFORE INSERT ON negative FOR EACH ROW EXECUTE FUNCTION report();
COPY loaded (id) FROM PROGRAM 'seq 1 -1 -1';
SELECT outcome();
DROP TRIGGER report ON negative;
CREATE TRIGGER report AFTER INSERT ON loaded EXECUTE FUNCTION report();
COPY loaded (id) FROM PROGRAM 'seq 1 3';
SELECT outcome();
DROP TRIGGER report ON loaded;
CREATE TRIGGER report BEFORE INSERT ON loaded EXECUTE FUNCTION report();
COPY loaded (id) FROM PROGRAM 'seq 1 3';
SELECT outcome();
DROP TRIGGER report ON loaded;

-- The switches.
SET pxrescan.exclude_servers = 'east';
COPY loaded (id) FROM PROGRAM 'seq 8 11';
SELECT outcome();
RESET pxrescan.exclude_servers;
SET pxrescan.exclude_tables = 'loaded';
COPY loaded (id) FROM PROGRAM 'seq 8 11';
SELECT outcome();
RESET pxrescan.exclude_tables;
SET pxrescan.enable_batch_writes = off;
COPY loaded (id) FROM PROGRAM 'seq 8 11';
SELECT outcome();
RESET pxrescan.enable_batch_writes;
SET pxrescan.enabled = off;
COPY loaded (id) FROM PROGRAM 'seq 8 11';
SELECT outcome();

DROP TABLE loaded, remote.low, remote.high;
DROP FUNCTION outcome, so_far, report;
