--
-- A long scan's later rows come in binary, and are what their text would be.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

CREATE TABLE remote.samples AS
SELECT id, id % 2 = 0 AS flag, (id % 100 - 50)::int2 AS small, id * 4000000000 AS big,
       (ARRAY[1.0 / id, 'NaN', '-Infinity', '-0']::float4[])[id % 5] AS single, 1.0::float8 / id AS double,
       (ARRAY[id / 7.0, 'NaN', -id, 1e-30])[id % 5] AS exact,
       (ARRAY[date '2000-01-01' + id, 'infinity', '0044-03-15 BC'])[id % 4] AS day, time '00:00' + id * interval '1.001 s' AS hour,
       timestamp '1999-12-31 23:00' + id * interval '1.123456 s' AS moment, to_timestamp(id * 86400.5) AS instant,
       md5(id::text)::uuid AS token, substr('\x00ff00'::bytea, id % 5) AS bytes,
       nullif(repeat('x', id % 3), 'x') AS note, (id % 100)::text::char(4) AS padded, json_build_array(id) AS list,
       jsonb_build_object('id', id) AS document
FROM generate_series(1, 6000) id;
CALL mirror('samples');

CREATE FUNCTION pg_temp.digest(relation regclass) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  digest text;
BEGIN
  EXECUTE format('SELECT count(*) || md5(string_agg(s::text, '','')) FROM %s s WHERE random() >= 0', relation) INTO digest;
  RETURN digest;
END $$;
SELECT pg_temp.digest('samples') = pg_temp.digest('remote.samples');

-- Type modifiers apply, and text may be declared as anything.
CREATE FOREIGN TABLE rounded (exact numeric(8, 1), moment timestamp(0), padded int, list jsonb, document text)
  SERVER east OPTIONS (schema_name 'remote', table_name 'samples');
CREATE VIEW remote.rounded AS SELECT exact::numeric(8, 1), moment::timestamp(0), padded::int, list::jsonb, document::text FROM remote.samples;
SELECT pg_temp.digest('rounded') = pg_temp.digest('remote.rounded');

-- A number that is declared as another of its size is not mistaken for one.
CREATE FOREIGN TABLE mistaken (id float4, big float8) SERVER east OPTIONS (schema_name 'remote', table_name 'samples');
CREATE VIEW remote.mistaken AS SELECT id::float4, big::float8 FROM remote.samples;
SELECT pg_temp.digest('mistaken') = pg_temp.digest('remote.mistaken');

-- This view has its text rounded, which shows the rows that came as text.
CREATE VIEW remote.thirds AS
SELECT 1::float8 / 3 AS third, '1 day'::interval AS span FROM generate_series(1, 6000), set_config('extra_float_digits', '-12', true);
CALL mirror('thirds');
SELECT count(*) FILTER (WHERE third = 0.333) FROM thirds WHERE random() >= 0;

-- One column of a type that is not listed keeps them all so.
SELECT count(span) FILTER (WHERE third = 0.333) FROM thirds WHERE random() >= 0;

-- A scan that is expected to be long has only a few as text.
CREATE TABLE remote.many AS SELECT generate_series(1, 9000) AS id;
CREATE VIEW remote.many_thirds AS
SELECT 1::float8 / 3 AS third FROM remote.many, set_config('extra_float_digits', '-12', true);
CALL mirror('many_thirds');
ANALYZE many_thirds;
SELECT count(*) FILTER (WHERE third = 0.333), count(*) FROM many_thirds WHERE random() >= 0;

-- Values of every length keep their bytes, in text and in binary.
CREATE TABLE remote.lengths AS
SELECT id::numeric, repeat('x', id % 300) AS note, to_jsonb(repeat('y', id % 300)) AS document, repeat('z', id % 300)::bytea AS bytes
FROM generate_series(1, 3000) id;
CALL mirror('lengths');
SELECT pg_temp.digest('lengths') = pg_temp.digest('remote.lengths');

-- Text that looks more or less like a timestamp is read as the input functions read it.
CREATE TABLE remote.stamps AS
SELECT row_number() OVER () AS id, day || ' ' || hour || zone AS stamp
FROM unnest('{2024-02-29, 2023-02-29, 0001-01-01, 0000-01-01, 0012-03-04, 9999-12-31, 2024-13-01, 2024-1a-01, 2024-04-00, 12024-01-01}'::text[]) day,
     unnest('{00:00:00, 23:59:59.5, 01:02:03.000456, 01:02:03.1234567, 24:00:00, 23:59:60, 12:60:00, 12:00:00.x}'::text[]) hour,
     unnest('{"", +00, +02, +00:30, "+00 BC"}'::text[]) zone;
CREATE FUNCTION pg_temp.misread(type text) RETURNS text LANGUAGE plpgsql SET timezone = 'Asia/Tokyo' SET datestyle = 'SQL, DMY' AS $$
BEGIN
  SET LOCAL client_min_messages = warning;
  DROP FOREIGN TABLE IF EXISTS stamps;
  EXECUTE format($c$CREATE FOREIGN TABLE stamps (id bigint, stamp %s) SERVER east OPTIONS (schema_name 'remote')$c$, type);
  RETURN (SELECT format('%s differ, many valid: %s', count(*) FILTER (WHERE here IS DISTINCT FROM there), count(here.answer) > 100)
          FROM remote.stamps s,
               attempt(format('SELECT ARRAY[%L::%s::text]', stamp, type)) here,
               attempt(format('SELECT ARRAY[stamp::text] FROM stamps WHERE id = %s', id)) there);
END $$;
SELECT type, pg_temp.misread(type) FROM unnest('{timestamp, timestamptz, timestamp(6), timestamptz(2)}'::text[]) type;

DROP FOREIGN TABLE samples, rounded, mistaken, thirds, many_thirds, lengths, stamps;
DROP VIEW remote.thirds, remote.many_thirds;
DROP TABLE remote.many, remote.lengths, remote.stamps;
DROP TABLE remote.samples CASCADE;
