--
-- Plans use the statistics that the shards keep, with no ANALYZE here.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- Discarding caches would also discard what is learned about remote tables.
SET debug_discard_caches = 0;

CREATE SERVER north FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'HOST', port :'PORT', dbname :'DBNAME');
CREATE USER MAPPING FOR CURRENT_USER SERVER north OPTIONS (user :'USER');

-- The rows that the planner expects.
CREATE FUNCTION estimate(query text) RETURNS int LANGUAGE sql
RETURN (explain_json(query, 'COSTS') #>> '{Plan, Plan Rows}')::int;

-- Is that within a quarter of the true number?  Finding that out reads the table.
CREATE FUNCTION is_foreseen(query text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  expected int := estimate(query);
  actual int := (explain_json(query, 'ANALYZE') #>> '{Plan, Actual Rows}')::numeric;
BEGIN
  RETURN abs(expected - actual) <= actual / 4 + 1;
END $$;

-- Twenty partitions by day, on two servers.  The last has its columns in another order.
CREATE TABLE remote.trips (id int, day int, driver int, city text, fare numeric) PARTITION BY RANGE (day);
CREATE TABLE trips (LIKE remote.trips) PARTITION BY RANGE (day);
DO $$
BEGIN
  FOR i IN 0..19 LOOP
    EXECUTE format('CREATE TABLE remote.trips_%1$s PARTITION OF remote.trips FOR VALUES FROM (%2$s) TO (%2$s + 10)', i, 10 * i);
    EXECUTE format('CREATE FOREIGN TABLE trips_%s (%s) SERVER %s OPTIONS (schema_name ''remote'')', i,
                   CASE WHEN i < 19 THEN 'id int, day int, driver int, city text, fare numeric'
                        ELSE 'fare numeric, city text, driver int, day int, id int' END,
                   CASE WHEN i % 2 = 0 THEN 'east' ELSE 'north' END);
    EXECUTE format('ALTER TABLE trips ATTACH PARTITION trips_%1$s FOR VALUES FROM (%2$s) TO (%2$s + 10)', i, 10 * i);
  END LOOP;
END $$;
INSERT INTO remote.trips
SELECT i, i / 100, i % 37, CASE WHEN i % 10 < 7 THEN 'Oslo' WHEN i % 10 < 9 THEN 'town ' || i % 50 END, i % 1000 / 10.0
FROM generate_series(0, 19999) i;
ANALYZE remote.trips;

-- The first query learns about the partition that it reads, in its one trip, and no other.
SELECT estimate('SELECT * FROM trips_0') = 1000, fetched('SELECT * FROM trips WHERE day = 3');
SELECT estimate('SELECT * FROM trips_0'), estimate('SELECT * FROM trips_1') = 1000;
SELECT explain_json('SELECT * FROM trips_1', 'ANALYZE') #> '{Plan, Fetch Trips}';
SELECT estimate('SELECT * FROM trips_1');

-- Common values, nulls and bounds; and for the parent, distinct values that the partitions
-- share or do not share.
SELECT fetched('SELECT * FROM trips');
SET pxrescan.enable_shard_work = off;
SELECT query, is_foreseen(query)
FROM unnest(ARRAY[$$ SELECT * FROM trips WHERE city = 'Oslo' $$,
                  'SELECT * FROM trips WHERE city IS NULL',
                  'SELECT * FROM trips WHERE fare < 5',
                  'SELECT * FROM trips WHERE id > 19500',
                  'SELECT DISTINCT driver FROM trips',
                  'SELECT DISTINCT day FROM trips',
                  'SELECT DISTINCT id FROM trips',
                  'SELECT DISTINCT day FROM trips WHERE day < 100',
                  $$ SELECT * FROM trips JOIN (VALUES (1), (2)) v(driver) USING (driver) $$]) query;
RESET pxrescan.enable_shard_work;

-- So the shards group where that saves rows, and only there.
SELECT sent('SELECT driver, count(*) FROM trips WHERE day < 40 GROUP BY driver');
SELECT explain_json('SELECT id, count(*) FROM trips GROUP BY id', 'VERBOSE')::text LIKE '%GROUP BY%';

-- A new connection plans like the old one, and need not describe the table again.
CREATE INDEX ON remote.trips_2 (id);
\set query 'SELECT * FROM customers c JOIN trips_2 t ON t.id = 2000 + c.id'
SELECT counters(:'query', 'Round Trips');
SELECT counters(:'query', 'Round Trips');
SELECT estimate($$ SELECT * FROM trips WHERE city = 'Oslo' $$) AS before \gset
\connect
LOAD 'pxrescan';
SET debug_discard_caches = 0;
SELECT estimate($$ SELECT * FROM trips WHERE city = 'Oslo' $$) = :before;
SELECT counters(:'query', 'Round Trips');

-- Unless it is told to forget, or not to use them.
SET pxrescan.enable_statistics = off;
SELECT estimate('SELECT * FROM trips_0') = 1000;
RESET pxrescan.enable_statistics;
SELECT pxrescan_forget();
SELECT estimate('SELECT * FROM trips_0') = 1000;

-- A table that was analyzed while empty is followed as it grows, by cached plans too.
CREATE TABLE remote.alarms (id int, level int) WITH (autovacuum_enabled = off);
CALL mirror('alarms');
PREPARE all_alarms AS SELECT * FROM alarms;
SELECT fetched('EXECUTE all_alarms'), estimate('EXECUTE all_alarms');
INSERT INTO remote.alarms SELECT i, i % 4 FROM generate_series(1, 2000) i;
ANALYZE remote.alarms;
SELECT fetched('EXECUTE all_alarms'), fetched('EXECUTE all_alarms'), estimate('EXECUTE all_alarms');

-- A check of the table shows its size too, though few rows come back.  The shard need not
-- have analyzed it again.
INSERT INTO remote.alarms SELECT i, i % 4 FROM generate_series(2001, 20000) i;
SELECT count(*) FROM alarms WHERE coalesce(level, 0) = 1;
SELECT count(*) FROM alarms WHERE coalesce(level, 0) = 1;
SELECT is_foreseen('SELECT * FROM alarms WHERE level = 1');

-- Other changes are seen once the lifetime is over.  Until a query then reads the table,
-- the old statistics serve.
DELETE FROM remote.alarms WHERE level > 0;
ANALYZE remote.alarms;
SET pxrescan.facts_lifetime = 0;
SELECT estimate('SELECT * FROM alarms') > 15000;
SELECT fetched('SELECT * FROM alarms WHERE id = 4');
SELECT estimate('SELECT * FROM alarms');
RESET pxrescan.facts_lifetime;

-- ANALYZE here is preferred, for as long as the table keeps its size.
DELETE FROM remote.alarms WHERE id > 400;
ANALYZE alarms;
SELECT estimate('SELECT * FROM alarms'), fetched('SELECT * FROM alarms'), estimate('SELECT * FROM alarms');

-- Values that do not fit the declared type raise no error.  Their number is still known.
CREATE FOREIGN TABLE misread (id int, town int OPTIONS (column_name 'city')) SERVER east
  OPTIONS (schema_name 'remote', table_name 'trips_0');
SELECT fetched('SELECT id FROM misread');
SET pxrescan.enable_shard_work = off;
SELECT estimate('SELECT * FROM misread WHERE town > 5') > 0, estimate('SELECT DISTINCT town FROM misread');
RESET pxrescan.enable_shard_work;

-- They do not follow a foreign table to another remote one.
ALTER FOREIGN TABLE misread OPTIONS (SET table_name 'alarms');
SELECT estimate('SELECT * FROM misread') = 1000;

-- A remote table with partitions has the rows of them all.
CREATE FOREIGN TABLE all_trips (id int, city text) SERVER north OPTIONS (schema_name 'remote', table_name 'trips');
SELECT fetched('SELECT * FROM all_trips WHERE id = 1');
SELECT estimate('SELECT * FROM all_trips'), is_foreseen($$ SELECT * FROM all_trips WHERE city = 'Oslo' $$);

-- An operator that shows whatever the planner gives it.
CREATE FUNCTION peek(text, text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
  IF $1 = 'Oslo' THEN
    RAISE EXCEPTION 'saw %', $1;
  END IF;
  RETURN false;
END $$;
CREATE OPERATOR === (FUNCTION = peek, LEFTARG = text, RIGHTARG = text, RESTRICT = eqsel);

-- Does a value reach that, and does a common one change the estimate?
CREATE FUNCTION shown(relation text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  query text := format('SELECT id FROM %s WHERE city ', relation);
BEGIN
  PERFORM estimate(query || $q$=== ''$q$);
  RETURN CASE WHEN estimate(query || $q$= 'Oslo'$q$) = estimate(query || $q$= 'Rome'$q$)
              THEN 'nothing' ELSE 'an estimate' END;
EXCEPTION WHEN OTHERS THEN
  RETURN SQLERRM;
END $$;

-- The clerk is the superuser on east, and itself on north.
CREATE ROLE regress_px_clerk LOGIN;
CREATE USER MAPPING FOR regress_px_clerk SERVER east OPTIONS (user :'USER', password_required 'false');
CREATE USER MAPPING FOR regress_px_clerk SERVER north OPTIONS (user 'regress_px_clerk', password_required 'false');
GRANT USAGE ON SCHEMA remote TO regress_px_clerk;
GRANT SELECT (id) ON remote.trips_1, trips_2 TO regress_px_clerk;
GRANT SELECT ON remote.trips_3, trips_0, trips_1, trips_3, trips TO regress_px_clerk;
ALTER TABLE remote.trips_3 ENABLE ROW LEVEL SECURITY;
CREATE POLICY towns ON remote.trips_3 USING (city <> 'Oslo');
ALTER TABLE trips ENABLE ROW LEVEL SECURITY;
CREATE POLICY towns ON trips USING (day = 0 AND id = 7);
CREATE VIEW town_trips WITH (security_barrier) AS SELECT * FROM trips_4 WHERE id % 10 = 7;
GRANT SELECT ON town_trips TO regress_px_clerk;
SELECT fetched('SELECT * FROM trips'), shown('trips_0'), shown('trips'), shown('town_trips');
PREPARE in_oslo AS SELECT id FROM trips_0 WHERE city = 'Oslo';
SELECT estimate('EXECUTE in_oslo');

-- What one role has learned is not another's, nor is a plan that was made with it.
SET ROLE regress_px_clerk;
SELECT estimate('EXECUTE in_oslo') < 100;
SELECT shown('trips_0'), fetched('SELECT id FROM trips_0'), shown('trips_0');

-- Hidden on the shard, by a column privilege or a policy.
SELECT fetched('SELECT id FROM trips_1'), estimate('SELECT id FROM trips_1'), shown('trips_1');
SELECT fetched('SELECT id FROM trips_3'), estimate('SELECT * FROM trips_3') = 1000, shown('trips_3');

-- Hidden here, by a column privilege, a policy or a view.
SELECT fetched('SELECT id FROM trips_2'), estimate('SELECT id FROM trips_2'), shown('trips_2');
SELECT shown('trips'), shown('town_trips');
RESET ROLE;

-- A shard that will not give its statistics fails no query, and is not asked again at once.
REVOKE SELECT ON pg_stats FROM PUBLIC;
SELECT pxrescan_forget();
SET ROLE regress_px_clerk;
BEGIN;
SELECT explain_json('SELECT id FROM trips_1', 'ANALYZE') #> '{Plan, Fetch Trips}';
SELECT explain_json('SELECT id FROM trips_1', 'ANALYZE') #> '{Plan, Fetch Trips}';
SELECT sent('SELECT id FROM trips_1'), estimate('SELECT id FROM trips_1') = 1000;
COMMIT;
RESET ROLE;
GRANT SELECT ON pg_stats TO PUBLIC;

DROP TABLE trips, remote.trips, remote.alarms CASCADE;
DROP FOREIGN TABLE alarms, misread, all_trips;
DROP FUNCTION estimate, is_foreseen, shown, peek CASCADE;
DROP USER MAPPING FOR regress_px_clerk SERVER east;
DROP SERVER north CASCADE;
DROP OWNED BY regress_px_clerk;
DROP ROLE regress_px_clerk;
