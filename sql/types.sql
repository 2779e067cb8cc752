--
-- Keys and results of awkward types, under awkward settings.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

CREATE TYPE mood AS ENUM ('sad', 'so, "so"', 'happy');
CREATE TYPE pair AS (n int, label text);
CREATE DOMAIN positive AS int NOT NULL CHECK (VALUE > 0);

-- postgres_fdw ships conditions on these types only if they belong to an extension.
ALTER EXTENSION postgres_fdw ADD TYPE mood;
ALTER EXTENSION postgres_fdw ADD TYPE pair;
ALTER EXTENSION postgres_fdw ADD DOMAIN positive;
CREATE SERVER typed FOREIGN DATA WRAPPER postgres_fdw
  OPTIONS (host :'HOST', port :'PORT', dbname :'DBNAME', extensions 'postgres_fdw', options '-c debug_discard_caches=0');
CREATE USER MAPPING FOR CURRENT_USER SERVER typed OPTIONS (user :'USER');

CREATE TABLE remote.specimens (
  id serial, text text, padded char(4), short varchar(4), bytes bytea, number numeric, float float8, real real,
  day date, moment timestamptz, span interval, flag bool, uuid uuid, document jsonb, address inet,
  bits varbit, list int[], words text[], range numrange, box box, mood mood, pair pair);
INSERT INTO remote.specimens VALUES
  (1, 'NULL', 'a', 'a ', '\x00ff5c22', 1.0, 0.1::float8 + 0.2, 1.1, '2021-02-03', '2021-02-03 04:05:06.789+00',
   '-1 day +2 hours', true, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"a": ["\"", null]}', '10.0.0.1/8',
   '101', '{{1,2},{3,4}}', '{"a,b","\"",NULL}', '[1,2)', '(1,1),(0,0)', 'so, "so"', (1, 'a "b", (c)')),
  (2, '', '', '', '', 1.00, 'NaN', '-0', 'infinity', '-infinity',
   '1 mon', false, '00000000-0000-0000-0000-000000000000', 'null', '::1',
   '', '{}', '{""}', 'empty', '(2,2),(0,0)', 'sad', (NULL, NULL)),
  (3, E' {"\\,}\n''é', ' b', 'é', '\x5c', 'NaN', 5e-324, 0, '0044-03-15 BC', '2021-03-02 00:00+05:30',
   '30 days', true, 'ffffffff-ffff-ffff-ffff-ffffffffffff', '1.0', '10.0.0.1',
   '0101', '[5:5]={1}', '{NULL}', '(,)', '(4,1),(0,0)', 'happy', (2, ''));
INSERT INTO remote.specimens (id) VALUES (4);
CALL mirror('specimens', 'typed');
CREATE TEMP TABLE samples AS TABLE remote.specimens;
ANALYZE samples;

-- Each column as a key.  Equality alone may travel as = ANY, and a second
-- condition makes it one look-up for each key.
CREATE FUNCTION pg_temp.try_key(name name, also text) RETURNS text LANGUAGE sql
RETURN compare(format('SELECT s.id, r.* FROM samples s,
                       LATERAL (SELECT * FROM specimens r WHERE r.%1$I = s.%1$I %2$s OFFSET 0) r', name, also));
CREATE TEMP VIEW trials AS
SELECT attname, pg_temp.try_key(attname, '') AS alone, pg_temp.try_key(attname, 'AND r.id >= s.id') AS with_another
FROM pg_attribute WHERE attrelid = 'specimens'::regclass AND attnum > 1;
TABLE trials;

-- Settings that change how values are printed.
SET DateStyle = 'SQL, DMY';
SET IntervalStyle = sql_standard;
SET TimeZone = 'Asia/Kolkata';
SET extra_float_digits = -5;
SET bytea_output = escape;
SELECT * FROM trials WHERE attname IN ('bytes', 'float', 'real', 'day', 'moment', 'span');

-- Driving rows are computed under the user's settings, and not postgres_fdw's.
SELECT compare($$ SELECT printed, (SELECT id FROM specimens r WHERE r.id = s.id)
                  FROM (SELECT id, concat(day, span, float) AS printed FROM samples OFFSET 0) s $$);
RESET ALL;

-- Keys that are equal but print differently do not share an answer.
SET pxrescan.enable_shard_work = off;
SELECT $$ SELECT n, (SELECT max(id + n) FROM specimens WHERE id = 1 AND number = n)
          FROM (VALUES (1.0), (1.000), (1)) v(n) $$ AS query \gset
:query;
SELECT counters(:'query', 'Keys Sent');
RESET pxrescan.enable_shard_work;

-- A key is not cut or rounded to fit the column.
SELECT compare($$ SELECT r.id FROM (VALUES ('a     x'), ('a  ')) v(key),
                  LATERAL (SELECT id FROM specimens WHERE padded = v.key::bpchar OFFSET 0) r $$);
SELECT compare($$ SELECT p.id FROM (VALUES (1.504), (2.500)) v(key),
                  LATERAL (SELECT id FROM products WHERE price = v.key AND id < 10 OFFSET 0) p $$);

-- An outer join makes NULL a key whose domain forbids it.
CREATE TEMP TABLE tickets (id int, product positive);
INSERT INTO tickets VALUES (1, 10), (3, 30);
ANALYZE tickets;
SELECT compare($$ SELECT s.id, p.name FROM samples s LEFT JOIN tickets t USING (id) LEFT JOIN products p ON p.id = t.product $$);
CREATE TABLE remote.seats AS SELECT i::positive AS id FROM generate_series(1, 3000) i;
ALTER TABLE remote.seats ADD PRIMARY KEY (id);
CALL mirror('seats', 'typed');
SELECT compare($$ SELECT s.id, e.id FROM samples s LEFT JOIN tickets t USING (id) LEFT JOIN seats e ON e.id = t.product $$);

-- A key that is stored compressed or out of line.
CREATE TEMP TABLE long_keys AS SELECT repeat('product 1', n) AS name FROM unnest('{1, 5000, 50000}'::int[]) n;
SELECT compare($$ SELECT length(name), (SELECT count(*) FROM products p WHERE p.name = k.name) FROM long_keys k $$);

DROP SERVER typed CASCADE;
ALTER EXTENSION postgres_fdw DROP TYPE mood;
ALTER EXTENSION postgres_fdw DROP TYPE pair;
ALTER EXTENSION postgres_fdw DROP DOMAIN positive;
