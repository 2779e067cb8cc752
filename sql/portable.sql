--
-- Only functions that give the same result on any server are moved to a shard.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on
SET debug_discard_caches = 0;
SET jit = off;
SET max_parallel_workers_per_gather = 0;
CREATE SCHEMA portable;
SET search_path = portable, public;

-- All that the lists in the source admit, before its exceptions.
\set source `sed -n '/clang-format off/,/clang-format on/p; /clang-format on/q' "${PG_ABS_SRCDIR:-.}/src/deparse/functions.c"`
CREATE TABLE names AS SELECT m[1] AS name FROM regexp_matches(:'source', '"(\w+)"', 'g') m;
CREATE TABLE types AS
SELECT to_regtype(quote_ident(regexp_replace(lower(m[1]), '^(int4|float8|text)array$', '_\1')))::oid AS type
FROM regexp_matches(:'source', '(\w+)OID,', 'g') m;
CREATE TABLE functions AS
SELECT oid, true AS is_listed FROM pg_proc
WHERE oid < 10000 AND provolatile = 'i' AND proargtypes::oid[] <@ ARRAY(TABLE types)
  AND (proname IN (TABLE names) OR oid IN (SELECT oprcode FROM pg_operator));
SELECT count(*) > 1000 FROM functions;

-- No name is misspelt.  Older versions lack some.
SELECT name FROM names WHERE current_setting('server_version_num')::int >= 180000
EXCEPT SELECT proname FROM functions JOIN pg_proc USING (oid);

-- These are not listed, and are run to show that the comparison would notice.
INSERT INTO functions
SELECT unnest('{quote_ident, float8out, byteaout}'::regproc[]), false;

-- The arguments.  Each is read alike under any settings.
CREATE TYPE public.portable_mood AS ENUM ('sad', 'glad');
CREATE TABLE samples AS
SELECT declared::oid AS type,
       ARRAY(SELECT format('%L::%s%s', literal, actual, CASE WHEN typcollation <> 0 THEN ' COLLATE "C"' END)
             FROM unnest(string_to_array(literals, '|')) literal) AS args
FROM (VALUES
  ('{bool}'::regtype[], NULL, 't|f'),
  ('{int2, int4, int8}', NULL, '1|-7|200'),
  ('{oid, xid8, money}', NULL, '1|1234'),
  ('{float4, float8, numeric}', NULL, '1|0.1234567890123456|-2500.5'),
  ('{text}', NULL, 'i|day|IST|escape|[]|Éé b|hour'),
  ('{varchar, bpchar, name}', NULL, 'é|É|a%'),
  ('{"\"char\""}', NULL, 'a|B'),
  ('{bytea}', NULL, '\x41|\x00ff61'),
  ('{bit, varbit}', 'varbit', '101|011'),
  ('{date}', NULL, '2025-03-09|2024-11-02'),
  ('{time, timetz}', NULL, '02:30:00.5+02|23:00-08'),
  ('{timestamp, timestamptz}', NULL, '2025-01-31 22:30:00.5+00|2025-07-01 02:00+00'),
  ('{anyelement, anynonarray, anycompatible, "\"any\""}', 'timestamptz', '2025-01-31 22:30+00|2025-07-01 02:00+00'),
  ('{anyarray, anycompatiblearray}', 'timestamptz[]', '{2025-01-31 22:30+00}|{2025-07-01 02:00+00, 2025-01-31 22:30+00}'),
  ('{anyrange}', 'tstzrange', '[2025-01-31 22:30+00,2025-07-01 02:00+00)|[2025-03-09 07:00+00,)'),
  ('{anymultirange}', 'tstzmultirange', '{[2025-01-31 22:30+00,2025-07-01 02:00+00)}|{}'),
  ('{anyenum}', 'public.portable_mood', 'sad|glad'),
  ('{interval}', NULL, 'PT1H30M|P1M-2DT3H'),
  ('{uuid}', NULL, 'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11|01890a5d-ac96-774b-bcce-b302099a8057'),
  ('{inet, cidr}', NULL, '10.1.0.0/16|2001:db8::/32'),
  ('{macaddr, macaddr8}', NULL, '08:00:2b:01:02:03|ff:00:2b:01:02:04'),
  ('{pg_lsn}', NULL, '0/10|16/B374D848'),
  ('{point}', NULL, '(1,2)|(0.1234567890123456,-3)'),
  ('{box}', NULL, '((0,0),(2,3))|((1,1),(5,4.5))'),
  ('{circle}', NULL, '<(0,0),2>|<(1,1),0.5>'),
  ('{int4[]}', NULL, '{1}|{2,3}'),
  ('{float8[]}', NULL, '{0.5}|{0.1,1}'),
  ('{text[]}', NULL, '{i}|{0,É}'),
  ('{json, jsonb}', NULL, '{"i": 0.1234567890123456}|["É", null]|["é", null]|1.5|true|"2025-07-01 02:00:00+00"'),
  ('{jsonpath}', NULL, '$.i > 0|$[0] like_regex "^é" flag "i"'),
  ('{tsvector}', NULL, 'a:1 é:2|B:3'),
  ('{tsquery}', NULL, 'a & é|!B')
) v(declared_as, given_as, literals), unnest(declared_as) declared,
  coalesce(given_as, format_type(declared, -1)) actual, pg_type t
WHERE t.oid = actual::regtype;
UPDATE samples SET args = ARRAY[$$B'101'$$, $$B'011'$$] WHERE type = 'bit'::regtype;

-- Every pair of samples for the first two arguments, with each sample for the rest.
-- Results are compared in binary, since their text depends on the settings.
CREATE TABLE calls AS
SELECT DISTINCT p.oid AS function,
       format('SELECT record_send(ROW(pg_catalog.%I(%s)%s))%s', proname,
              CASE WHEN proname = 'count' AND pronargs = 0 THEN '*'
                   WHEN proname ~ '^(mode|percentile)'
                   THEN array_to_string(exprs[1 : pronargs - 1], ', ') || ') WITHIN GROUP (ORDER BY ' || exprs[pronargs]
                   ELSE array_to_string(exprs, ', ') END,
              CASE WHEN prorettype IN ('anyenum'::regtype, 'cstring'::regtype) THEN '::text' END,
              CASE WHEN prokind = 'a' THEN ' FROM generate_series(1, 2)' END) AS query
FROM functions JOIN pg_proc p USING (oid)
  LEFT JOIN samples a ON a.type = proargtypes[0] LEFT JOIN samples b ON b.type = proargtypes[1],
  generate_series(1, coalesce(cardinality(a.args), 1)) i,
  generate_series(1, coalesce(cardinality(b.args), 1)) j,
  generate_series(1, CASE WHEN pronargs > 2 THEN 7 ELSE 1 END) k,
  LATERAL (SELECT ARRAY(
    SELECT CASE WHEN provariadic <> 0 AND n = pronargs AND type <> '"any"'::regtype THEN 'VARIADIC ' ELSE '' END ||
           s.args[((ARRAY[i, j, k])[least(n, 3)] - 1) % cardinality(s.args) + 1]
    FROM unnest(proargtypes) WITH ORDINALITY u(type, n) JOIN samples s USING (type) ORDER BY n)) l(exprs);
ALTER TABLE calls ADD id serial;

CREATE FUNCTION public.run_all(queries text[]) RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
  query text;
  result bytea;
  results text[];
BEGIN
  FOREACH query IN ARRAY queries LOOP
    BEGIN
      EXECUTE query INTO result;
      results := results || md5(result);
    EXCEPTION WHEN OTHERS THEN
      results := results || SQLSTATE;
    END;
  END LOOP;
  RETURN results;
END $$;
SELECT array_agg(query ORDER BY id) AS queries FROM calls \gset

-- As in a session of postgres_fdw.
SET timezone = 'UTC';
SET datestyle = 'ISO';
SET intervalstyle = 'postgres';
SET extra_float_digits = 3;
CREATE TABLE baseline AS SELECT * FROM unnest(run_all(:'queries')) WITH ORDINALITY r(result, id);

CREATE FUNCTION differing(results text[]) RETURNS SETOF regprocedure LANGUAGE sql AS $$
  SELECT DISTINCT function
  FROM unnest(results) WITH ORDINALITY r(result, id) JOIN baseline b USING (id) JOIN calls USING (id)
  WHERE r.result <> b.result
$$;

-- Every function gives a result for some of its samples.
SELECT oid::regprocedure FROM functions
EXCEPT SELECT function FROM calls JOIN baseline USING (id) WHERE length(result) = 32;

-- Under other settings, the listed functions that differ are those that the source excepts.
BEGIN;
SET LOCAL timezone = 'Australia/Lord_Howe';
SET LOCAL timezone_abbreviations = 'India';
SET LOCAL datestyle = 'German, DMY';
SET LOCAL intervalstyle = 'sql_standard';
SET LOCAL extra_float_digits = -10;
SET LOCAL bytea_output = 'escape';
SET LOCAL quote_all_identifiers = on;
SET LOCAL standard_conforming_strings = off;
SET LOCAL array_nulls = off;
SET LOCAL xmlbinary = 'hex';
SET LOCAL xmloption = 'document';
SET LOCAL default_text_search_config = 'german';
SET LOCAL search_path = '';
SELECT public.run_all(:'queries') AS results \gset
COMMIT;
SELECT is_listed, f FROM differing(:'results') f JOIN functions ON oid = f
WHERE f <> 'date_trunc(text, timestamptz, text)'::regprocedure -- not immutable in every version
ORDER BY 1, f::text;

-- In a database of another locale, if there is any, only functions of JSON differ.
SELECT coalesce(
  (SELECT $$LOCALE_PROVIDER icu ICU_LOCALE 'en'$$ FROM pg_collation
   WHERE collname = 'en-x-icu' AND current_setting('server_version_num')::int >= 150000),
  (SELECT format('LOCALE %L', collctype) FROM pg_collation
   WHERE collprovider = 'c' AND collencoding = pg_char_to_encoding('UTF8') AND collctype NOT IN ('C', 'POSIX')
   ORDER BY collname DESC LIMIT 1), '') AS locale,
  pg_get_functiondef('run_all'::regproc) AS run_all, current_database() AS home \gset
CREATE DATABASE regress_portable TEMPLATE template0 ENCODING 'UTF8' :locale;
\c regress_portable
SET debug_discard_caches = 0;
SET max_parallel_workers_per_gather = 0;
SET timezone = 'UTC';
SET extra_float_digits = 3;
CREATE TYPE portable_mood AS ENUM ('sad', 'glad');
:run_all;
SELECT run_all(:'queries') AS results \gset
CREATE TABLE documents AS
SELECT i AS id, to_jsonb(ARRAY[(ARRAY['a', 'B', 'é', 'É'])[i % 4 + 1]]) AS doc FROM generate_series(1, 400) i;
\c :home
LOAD 'pxrescan';
SET debug_discard_caches = 0;
SET max_parallel_workers_per_gather = 0;
SET search_path = portable, public;
SELECT bool_or('jsonb'::regtype = proargtypes[0]) IS TRUE OR :'locale' = '' AS noticed,
       array_agg(f) FILTER (WHERE 'jsonb'::regtype <> proargtypes[0]) AS others
FROM differing(:'results') f JOIN pg_proc ON oid = f;

-- So those stay here if the shard's locale is another, and so does a sort of jsonb.
CREATE SERVER abroad FOREIGN DATA WRAPPER postgres_fdw
  OPTIONS (host :'HOST', port :'PORT', dbname 'regress_portable', options '-c debug_discard_caches=0');
CREATE USER MAPPING FOR CURRENT_USER SERVER abroad OPTIONS (user :'USER');
CREATE TABLE documents (id int, doc jsonb) PARTITION BY RANGE (id);
CREATE FOREIGN TABLE documents_0 PARTITION OF documents FOR VALUES FROM (0) TO (1000)
  SERVER abroad OPTIONS (schema_name 'public', table_name 'documents');
CREATE TABLE documents_1 PARTITION OF documents DEFAULT;
ANALYZE documents;
SELECT sent('SELECT count(*) FILTER (WHERE id % 2 = 0) FROM documents');
SELECT split_part(compare(query), ';', 1)
FROM unnest(ARRAY[$$ SELECT count(*) FILTER (WHERE doc @@ '$[0] like_regex "^é" flag "i"') FROM documents $$,
                  $$ SELECT count(*) FILTER (WHERE doc < '["a"]') FROM documents $$,
                  $$ SELECT count(*), max(ARRAY[doc]) FROM documents $$]) query;
SELECT (SELECT doc FROM documents GROUP BY doc ORDER BY doc LIMIT 1) =
       (SELECT doc FROM jsonb_array_elements('[["a"], ["B"], ["é"], ["É"]]') doc ORDER BY doc LIMIT 1);
DROP TABLE documents;
DROP SERVER abroad CASCADE;
DROP DATABASE regress_portable WITH (FORCE);

-- 400 trips, in two partitions.  Some span a change of New York's clocks.
CREATE TABLE remote.trips (id int, began timestamptz, ended timestamptz, zone text, doc jsonb) PARTITION BY HASH (id);
CREATE TABLE trips (LIKE remote.trips) PARTITION BY HASH (id);
CREATE TABLE remote.trips_0 PARTITION OF remote.trips FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE remote.trips_1 PARTITION OF remote.trips FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE FOREIGN TABLE trips_0 PARTITION OF trips FOR VALUES WITH (MODULUS 2, REMAINDER 0)
  SERVER east OPTIONS (schema_name 'remote');
CREATE FOREIGN TABLE trips_1 PARTITION OF trips FOR VALUES WITH (MODULUS 2, REMAINDER 1)
  SERVER west OPTIONS (schema_name 'remote');
INSERT INTO remote.trips
SELECT i, began, began + interval '48 hours', 'ist', '{"at": "2025-07-01 02:00:00+00", "date": 1}'
FROM generate_series(1, 400) i,
     LATERAL (SELECT timestamptz '2025-03-06 12:00+00' + i / 2 % 4 * interval '24 hours') b(began);
ANALYZE remote.trips, trips;
SET timezone = 'America/New_York';
SET timezone_abbreviations = 'India';

-- Listed functions are computed on the shards.  count(*) keeps max() from becoming a sort.
SELECT sent(format('SELECT count(*), max(%s) FROM trips', value))
FROM unnest(ARRAY['ended - began', 'upper(zone) || chr(id % 26 + 65)', $$ began AT TIME ZONE interval '2 hours' $$,
                  $$ age(ended AT TIME ZONE interval '0', began AT TIME ZONE interval '0') $$,
                  $$ (doc @? '$.date')::int $$]) value;
SELECT sent('SELECT ended - began, count(*) FROM trips GROUP BY 1');
SELECT sent('SELECT count(*) FROM trips a JOIN trips b ON a.id = b.id AND a.ended > b.began');

-- The others are computed here, in an aggregate, a group key or a join condition.
SELECT sent(format('SELECT count(*), max(%s) FROM trips', value))
FROM unnest(ARRAY['age(ended, began)', 'began AT TIME ZONE zone',
                  $$ (doc @? '$.at.datetime()')::int $$, 'id::numeric ^ 2']) value;
SELECT split_part(compare(query), ';', 1)
FROM unnest(ARRAY['SELECT began AT TIME ZONE zone, count(*) FROM trips GROUP BY 1',
                  $$ SELECT count(*) FROM trips a JOIN trips b ON a.id = b.id AND age(a.ended, b.began) > '48 hours' $$]) query;

SET quote_all_identifiers = on;
SELECT count(*), max(quote_ident(zone)) FROM trips;
RESET quote_all_identifiers;

DROP SCHEMA portable CASCADE;
DROP TABLE remote.trips;
DROP FUNCTION run_all;
DROP TYPE portable_mood;
