--
-- A remote relation that calls a volatile function gets stock's own scan.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- Discarding caches would also discard what is learned about remote tables.
SET debug_discard_caches = 0;

-- Each of these notes the rows that are read, and hides any failure to do so.
CREATE TABLE remote.readings_log (id int);
CREATE FUNCTION remote.note(id int) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO remote.readings_log VALUES (id);
  RETURN true;
EXCEPTION WHEN read_only_sql_transaction THEN
  RETURN false;
END $$;
CREATE TABLE remote.papers AS SELECT generate_series(1, 30) AS id;
CREATE VIEW remote.noted AS SELECT id, remote.note(id) AS ok FROM remote.papers;
CREATE VIEW remote.noted_within AS SELECT id, (SELECT ok FROM remote.noted WHERE id = p.id) FROM remote.papers p;
CREATE OPERATOR remote.!! (RIGHTARG = int, FUNCTION = remote.note);
CREATE VIEW remote.noted_by_operator AS SELECT id, OPERATOR(remote.!!) id AS ok FROM remote.papers;
CREATE FUNCTION remote.note_step(boolean, int) RETURNS boolean LANGUAGE sql AS 'SELECT remote.note($2)';
CREATE AGGREGATE remote.note_all(int) (SFUNC = remote.note_step, STYPE = boolean);
CREATE VIEW remote.noted_by_aggregate AS SELECT id, remote.note_all(id) AS ok FROM remote.papers GROUP BY id;
CALL mirror('readings_log');
CALL mirror('noted');
CALL mirror('noted_within');
CALL mirror('noted_by_operator');
CALL mirror('noted_by_aggregate');

-- The rows of a query, and then the rows that it had noted.
CREATE FUNCTION pg_temp.with_notes(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
  RETURN QUERY EXECUTE format('SELECT q::text FROM (%s) q', query);
  RETURN QUERY SELECT 'noted ' || id FROM readings_log;
END $$;
CREATE FUNCTION pg_temp.check(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  outcome text := split_part(compare(format('SELECT pg_temp.with_notes(%L)', query)), ';', 1);
BEGIN
  RETURN concat_ws('; ', outcome, keys_sent(), batching(query));
END $$;
SELECT keys_sent() \gset

-- There are three keys, and each of the 24 reads is noted.  The first plan is hopeful.
SELECT pg_temp.check(format('SELECT (SELECT ok FROM %I WHERE id = c.region + 1) FROM customers c', view))
FROM unnest('{noted, noted_within, noted_by_operator, noted_by_aggregate}'::text[]) view;
SELECT pg_temp.check('SELECT (SELECT ok FROM noted WHERE id = c.region + 1) FROM customers c');

-- A join reads all of the view, once.
SELECT pxrescan_forget();
ANALYZE noted;
DELETE FROM readings_log;
SELECT pg_temp.check('SELECT ok FROM customers c JOIN noted USING (id) WHERE c.name = ''customer 1''');
SELECT pxrescan_forget();
SELECT pg_temp.check('SELECT id FROM customers WHERE id NOT IN (SELECT id FROM noted WHERE ok)');

-- A policy counts as a view does.
CREATE ROLE regress_px_reader;
GRANT USAGE ON SCHEMA remote TO regress_px_reader;
GRANT ALL ON remote.papers, remote.readings_log TO regress_px_reader;
ALTER TABLE remote.papers ENABLE ROW LEVEL SECURITY;
CREATE POLICY noting ON remote.papers USING (remote.note(id));
CALL mirror('papers');
BEGIN;
ALTER SERVER east OPTIONS (SET options '-c debug_discard_caches=0 -c role=regress_px_reader');
SELECT pg_temp.check('SELECT (SELECT id FROM papers WHERE id = c.region + 1) FROM customers c');
ROLLBACK;
DROP OWNED BY regress_px_reader;
DROP ROLE regress_px_reader;

-- A built-in function counts too.  The locks outlast a neighbour whose batch fails.
CREATE VIEW remote.bookings AS SELECT id, pg_try_advisory_xact_lock(702, id) AS booked FROM remote.papers;
CREATE VIEW remote.fares AS SELECT id, 100 / (id - 3) AS fare FROM remote.products;
CALL mirror('bookings');
CALL mirror('fares');
BEGIN;
SELECT id, (SELECT booked FROM bookings WHERE id = c.id),
       CASE WHEN (SELECT region FROM customers WHERE id = c.id) > 0 THEN (SELECT fare FROM fares WHERE id = c.id) END
FROM customers c WHERE id <= 4;
SELECT array_agg(objid ORDER BY objid), keys_sent() FROM pg_locks WHERE locktype = 'advisory' AND classid = 702;
COMMIT;

-- So does one in a domain's constraint.
CREATE DOMAIN remote.booked_id AS int CHECK (pg_try_advisory_xact_lock(703, VALUE));
CREATE DOMAIN remote.seat AS remote.booked_id;
CREATE VIEW remote.pews AS SELECT id, id::remote.seat::int AS seat FROM remote.papers;
CALL mirror('pews');
BEGIN;
SELECT id FROM customers c WHERE (SELECT seat FROM pews WHERE id = c.id) = 3 LIMIT 1;
SELECT array_agg(objid ORDER BY objid) FROM pg_locks WHERE locktype = 'advisory' AND classid = 703;
COMMIT;

-- No answer is used twice if the next could differ: that of a random value, of a sample, or of
-- another server, whether it is behind a view or a partition.
CREATE VIEW remote.vouchers AS SELECT id, gen_random_uuid() AS code FROM remote.products;
CREATE VIEW remote.sampled AS SELECT id, name FROM remote.products TABLESAMPLE bernoulli (100);
CALL mirror('vouchers');
CALL mirror('sampled');
CREATE VIEW remote.passed_on AS TABLE vouchers;
CREATE TABLE remote.farmed_out (id int, code uuid) PARTITION BY RANGE (id);
CREATE FOREIGN TABLE remote.farmed_away PARTITION OF remote.farmed_out DEFAULT
  SERVER west OPTIONS (table_name 'vouchers');
CALL mirror('passed_on');
CALL mirror('farmed_out');
SELECT compare(format('SELECT count(DISTINCT (SELECT code FROM %s WHERE id = c.region + 1)) FROM customers c', name))
FROM unnest('{vouchers, passed_on, farmed_out}'::text[]) name;
SELECT compare('SELECT (SELECT name FROM sampled WHERE id = c.region + 1) FROM customers c');

-- A shard's foreign table is sent a batch only if that holds the very reads of stock's.
CREATE SEQUENCE remote.counter;
CREATE VIEW remote.counted AS SELECT id, nextval('remote.counter') AS number FROM remote.papers;
CREATE FOREIGN TABLE remote.relayed (id int, number bigint) SERVER west OPTIONS (schema_name 'remote', table_name 'counted');
CREATE FOREIGN TABLE relayed (id int, number bigint) SERVER east OPTIONS (schema_name 'remote');
\set number '(SELECT number FROM relayed WHERE id = c.id / 2 + 1)'
SELECT keys_sent() \gset
SELECT count(DISTINCT :number) FROM customers c;
SELECT keys_sent(), last_value FROM remote.counter;
ALTER SEQUENCE remote.counter RESTART;
SELECT count(DISTINCT :number) FROM customers c;
SELECT keys_sent(), last_value FROM remote.counter;
ALTER SEQUENCE remote.counter RESTART;
SELECT pxrescan_forget();
SELECT id FROM customers c WHERE :number = 2 LIMIT 1;
SELECT keys_sent(), last_value FROM remote.counter;
SELECT batching(query) FROM unnest(ARRAY[
  'SELECT id FROM customers c WHERE ' || :'number' || ' = 2 LIMIT 1',
  'SELECT CASE WHEN id > 2 THEN ' || :'number' || ' END FROM customers c',
  'SELECT ' || :'number' || ', (SELECT max(id) FROM papers) FROM customers c',
  'SELECT number FROM customers JOIN relayed USING (id)']) query;
