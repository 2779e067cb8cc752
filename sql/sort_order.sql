--
-- A shard sorts rows only if it would sort them as we do.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- Discarding caches would also discard what is learned about remote tables.
SET debug_discard_caches = 0;

-- The shard's enum is declared as text, which puts "high" first.
CREATE TYPE remote.urgency AS ENUM ('low', 'medium', 'high');
CREATE TABLE remote.requests AS
SELECT i AS id, (enum_range(NULL::remote.urgency))[i % 3 + 1] AS urgency, i % 50 AS team FROM generate_series(1, 2000) i;
CREATE INDEX ON remote.requests (team);
CREATE FOREIGN TABLE requests (id int, urgency text, team int) SERVER east OPTIONS (schema_name 'remote');
ANALYZE remote.requests, requests;
CREATE FUNCTION pg_temp.my_team() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN 30; END';
CREATE FUNCTION pg_temp.ratio(a numeric, b numeric) RETURNS numeric IMMUTABLE LANGUAGE sql AS 'SELECT a / b';

-- Compares a query whose plan is made in hope, and then one that knows the table.
CREATE FUNCTION pg_temp.twice(query text) RETURNS SETOF text LANGUAGE sql AS $$
  SELECT pxrescan_forget();
  SELECT compare(query, true) FROM generate_series(1, 2);
$$;

-- Behind a filter that is sent, and in a batch.
SELECT pxrescan_forget();
\set query 'SELECT urgency FROM requests WHERE team < pg_temp.my_team() ORDER BY urgency'
SELECT ARRAY(:query) = ARRAY(SELECT unnest(ARRAY(:query)) ORDER BY 1) AS is_sorted_as_text;
SELECT ARRAY(:query) = ARRAY(SELECT unnest(ARRAY(:query)) ORDER BY 1) AS is_sorted_as_text;
SELECT pg_temp.twice('SELECT (SELECT urgency FROM requests WHERE team = c.id ORDER BY urgency LIMIT 1) FROM customers c');

-- postgres_fdw would leave out the casts, and the shard would divide integers.
\set by_ratio 'requests WHERE team < pg_temp.my_team() ORDER BY pg_temp.ratio(team, id + 70) DESC, id LIMIT 3'
SELECT ARRAY(SELECT id FROM remote.:by_ratio);
SELECT id FROM :by_ratio;
SELECT fetched('SELECT id FROM ' || :'by_ratio');

-- Columns that are as declared are sorted there.
SELECT sent('SELECT id FROM requests WHERE team < pg_temp.my_team() ORDER BY id DESC LIMIT 3', true);
SELECT compare('SELECT (SELECT id FROM requests WHERE team = c.id ORDER BY id DESC LIMIT 1) FROM customers c');

-- A function that returns a set is no sort key for a shard, which would repeat the rows.
SELECT id, generate_series(1, team) FROM requests WHERE id < 4 ORDER BY 1, 2 LIMIT 9;
SELECT id, generate_series(1, quantity) FROM orders ORDER BY 1, 2 LIMIT 4;
