--
-- A remote table may change between two statements, with no word to the coordinator.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- Discarding caches would also discard what is learned about remote tables.
SET debug_discard_caches = 0;
-- In parallel mode a check can take a trip of its own.
SET max_parallel_workers_per_gather = 0;

-- The round trips that a statement takes on the server east, in a transaction of its own.
CREATE FUNCTION pg_temp.trips(query text) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pxrescan_stats_reset();
  EXECUTE query;
  RETURN (SELECT round_trips FROM pxrescan_stats WHERE server_name = 'east');
END $$;

-- A column's type changes under a join's keys.  No appointment is at midnight any more.
CREATE TABLE remote.appointments AS SELECT i AS id, date '2020-01-01' + i AS day FROM generate_series(1, 5000) i;
CREATE INDEX ON remote.appointments (day);
CALL mirror('appointments');
CREATE TEMP TABLE diary AS SELECT date '2020-02-01' + i AS day FROM generate_series(1, 5) i;
ANALYZE diary;
\set join 'SELECT id FROM diary JOIN appointments USING (day)'
SELECT compare(:'join');
SELECT pg_temp.trips(:'join');
PREPARE booked AS SELECT count(*) FROM (:join) j;
EXECUTE booked;
ALTER TABLE remote.appointments ALTER day TYPE timestamp USING day + time '09:00';
EXECUTE booked;
SELECT compare(:'join');

-- A harmless change costs a survey, and the keys still go, even if there is only one.
ALTER TABLE remote.appointments ALTER day TYPE date;
SELECT pxrescan_forget();
SELECT compare(:'join');
GRANT SELECT ON remote.appointments TO PUBLIC;
SELECT compare(:'join' || ' WHERE diary.ctid = ''(0,1)''');
SELECT pg_temp.trips(:'join');

-- It changes under a filter, which would then fail, and under a batch that locks.
CREATE TABLE remote.tokens AS SELECT i AS id, md5(i::text)::uuid::text AS token FROM generate_series(1, 5000) i;
CREATE INDEX ON remote.tokens (token);
CALL mirror('tokens');
SELECT set_config('regress.token', md5('7')::uuid::text, false) IS NOT NULL;
CREATE TEMP TABLE presented AS SELECT md5(i::text)::uuid::text AS token FROM generate_series(1, 3) i;
ANALYZE presented;
\set filter 'SELECT id FROM tokens WHERE token = current_setting(''regress.token'')'
\set lock 'SELECT id FROM presented JOIN tokens USING (token) FOR UPDATE OF tokens'
CREATE PROCEDURE pg_temp.retype(type text) LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('ALTER TABLE remote.tokens ALTER token TYPE %1$s USING token::%1$s', type);
END $$;
SELECT sent(:'filter');
CALL pg_temp.retype('uuid');
:filter;
SELECT sent(:'filter');
CALL pg_temp.retype('text');
SELECT pxrescan_forget();
SELECT compare(:'lock');
CALL pg_temp.retype('uuid');
SELECT compare(:'lock');

-- The option use_remote_estimate makes no difference.
CALL pg_temp.retype('text');
ALTER FOREIGN TABLE tokens OPTIONS (use_remote_estimate 'true');
:filter;
SELECT sent(:'filter');
CALL pg_temp.retype('uuid');
:filter;
ALTER FOREIGN TABLE tokens OPTIONS (DROP use_remote_estimate);

-- The check rides with the first fetch, or with the first batch: one trip, and the COMMIT.
CALL pg_temp.retype('text');
\set both 'SELECT id FROM presented JOIN tokens USING (token) WHERE id < length(current_setting(''regress.token'')) ORDER BY 1'
:both;
SELECT pxrescan_stats_reset();
:filter;
SELECT round_trips FROM pxrescan_stats WHERE server_name = 'east';
SELECT pxrescan_stats_reset();
:both;
SELECT round_trips, batches FROM pxrescan_stats WHERE server_name = 'east';
CALL pg_temp.retype('uuid');
:both;

-- A scale changes under a sum that the shard computes.
CREATE TABLE remote.takings AS SELECT i AS id, 1.25::numeric(8, 2) AS amount FROM generate_series(1, 1000) i;
CALL mirror('takings');
\set sum 'SELECT sum(amount) FROM takings WHERE id <= length(current_setting(''regress.token'')) * 100'
SELECT sent(:'sum');
ALTER TABLE remote.takings ALTER amount TYPE numeric(10, 4) USING amount + 0.004;
:sum;

-- A shard need not plan a check each time.
CREATE VIEW remote.checks AS SELECT max(generic_plans) AS reuses FROM pg_prepared_statements WHERE statement ~ 'has changed';
CALL mirror('checks');
SELECT reuses AS before FROM checks \gset
SELECT 'EXECUTE booked' FROM generate_series(1, 8) \gexec
SELECT reuses > :before FROM checks;
DROP FOREIGN TABLE checks;
DROP VIEW remote.checks;

-- The name comes to mean another table, though nothing happens to the first.
CREATE SCHEMA regress_live;
CREATE SCHEMA regress_next;
CREATE TABLE regress_live.appointments AS TABLE remote.appointments;
CREATE INDEX ON regress_live.appointments (day);
CREATE TABLE regress_next.appointments AS SELECT id, day + time '09:00' AS day FROM remote.appointments;
ALTER FOREIGN TABLE appointments OPTIONS (SET schema_name 'regress_live');
SELECT compare(:'join');
ALTER SCHEMA regress_live RENAME TO regress_past;
ALTER SCHEMA regress_next RENAME TO regress_live;
SELECT compare(:'join');

-- A view beneath a view comes to call a volatile function.
CREATE VIEW remote.inner_codes AS SELECT id, 0.5::float8 AS code FROM remote.products;
CREATE VIEW remote.outer_codes AS TABLE remote.inner_codes;
CALL mirror('outer_codes');
\set codes 'SELECT count(DISTINCT (SELECT code FROM outer_codes WHERE id = c.region + 1)) FROM customers c'
SELECT compare(:'codes');
CREATE OR REPLACE VIEW remote.inner_codes AS SELECT id, random() AS code FROM remote.products;
:codes;
