--
-- A query learns only about the tables that it reads, and about each of them once.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- Discarding caches would also discard what is learned about remote tables.
SET debug_discard_caches = 0;

-- Twenty partitions on two servers.  The last is declared with a type that would change a filter's answer.
CREATE TABLE visits (day int, id int, score int, seen timestamptz) PARTITION BY LIST (day);
DO $$
BEGIN
  FOR i IN 0..19 LOOP
    EXECUTE format('CREATE TABLE remote.visits_%1$s AS
                    SELECT %1$s AS day, n AS id, (%1$s * 100 + n)::%2$s AS score,
                           timestamptz ''2020-01-01 23:00+00'' + %1$s * interval ''24 h'' AS seen
                    FROM generate_series(1, 60) n', i, CASE WHEN i < 19 THEN 'int' ELSE 'text' END);
    EXECUTE format('CREATE FOREIGN TABLE visits_%1$s PARTITION OF visits FOR VALUES IN (%1$s)
                    SERVER %2$s OPTIONS (schema_name ''remote'')', i, CASE WHEN i < 10 THEN 'east' ELSE 'west' END);
  END LOOP;
END $$;
ANALYZE visits;

-- The remote tables that this transaction has touched.
CREATE FUNCTION touched() RETURNS bigint LANGUAGE sql AS $$
  SELECT count(DISTINCT relation) FROM pg_locks
  WHERE relation::regclass::text LIKE 'remote.visits%' AND pid <> pg_backend_pid()
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
$$;

-- The counts since the last call.
CREATE FUNCTION traffic(OUT trips numeric, OUT nrows numeric) LANGUAGE plpgsql AS $$
BEGIN
  SELECT sum(round_trips), sum(rows_pulled) INTO trips, nrows FROM pxrescan_stats;
  PERFORM pxrescan_stats_reset();
END $$;

-- The first partition has the answer, so it alone is described.  It is sent the filter.
BEGIN;
SELECT pxrescan_stats_reset();
SELECT id FROM visits WHERE coalesce(score, 0) > 30 LIMIT 2;
SELECT touched(), nrows FROM traffic();
COMMIT;
BEGIN;
SELECT EXISTS (SELECT FROM visits WHERE seen < now());
SELECT touched(), nrows FROM traffic();
COMMIT;

-- The others are described if they are reached.  Where one is not as declared, they get stock's
-- query, whose parameters and columns are others, and the LIMIT is not for its rows.
PREPARE late(int, int) AS SELECT day, id FROM visits WHERE coalesce(score, 0) > $1 AND id >= $2 LIMIT 3;
SET plan_cache_mode = force_generic_plan;
EXECUTE late(1858, 2);
SELECT nrows = 19 * 59 AS only_the_first_was_filtered FROM traffic();
EXECUTE late(1858, 2);
RESET plan_cache_mode;

-- A filter that needs the user's time zone gets it.
SELECT pxrescan_forget(), pxrescan_stats_reset();
SET timezone = 'Asia/Tokyo';
SELECT day FROM visits WHERE day < 19 AND extract(day FROM seen) = 9 LIMIT 1;
SELECT nrows FROM traffic();
RESET timezone;

-- One trip to each server describes its tables, however often they are scanned, and one reads them.
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT pxrescan_forget(), pxrescan_stats_reset();
SELECT (SELECT count(*) FROM visits WHERE day < 19 AND seen < now()),
       (SELECT count(*) FROM visits WHERE day < 19 AND seen > now());
SELECT trips FROM traffic();
COMMIT;

-- A table that is gone does not keep the others from being described.
DROP TABLE remote.visits_1;
SELECT pxrescan_forget();
\set VERBOSITY terse
SELECT count(*) FROM visits WHERE day < 3 AND seen < now();
SET pxrescan.explain_skipped = on;
SELECT plan LIKE '%would not describe the table: remote.visits_1%', plan LIKE '%table: remote.visits_0%'
FROM CAST(explain_json('SELECT * FROM visits WHERE day < 3 AND seen < now()') AS text) plan;

DROP TABLE visits;
DROP FUNCTION touched, traffic;
SELECT format('DROP TABLE %s', oid::regclass) FROM pg_class WHERE relname LIKE 'visits\_%' AND relkind = 'r' \gexec
