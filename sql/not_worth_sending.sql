--
-- Work is not sent, or not all at once, where that would take longer than stock does.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- Discarding caches would also discard what is learned about remote tables.
SET debug_discard_caches = 0;
CREATE SCHEMA not_worth_sending;
SET search_path = not_worth_sending, public;

CREATE FUNCTION repeated(pattern text, count int, separator text = ', ') RETURNS text LANGUAGE sql AS $$
  SELECT string_agg(format(pattern, n), separator ORDER BY n) FROM generate_series(1, count) n
$$;
CREATE FUNCTION placed(query text) RETURNS text LANGUAGE sql AS $$
  SELECT split_part(compare(query), ';', 1) ||
         CASE WHEN explain_json(query)::text ~ '"Relations"' THEN ', by the shards' ELSE ', here' END
$$;

-- Very many aggregates go only if there are rows enough.  Those that are alike share a column.
SELECT placed(format('SELECT quantity, %s FROM orders WHERE customer_id < %s GROUP BY 1',
                     repeated('sum(id) FILTER (WHERE product_id %% 60 = %s %% 50)', aggregates), customers))
FROM (VALUES (40, 100), (100, 100), (100, 5000)) v(aggregates, customers);
SELECT placed(format('SELECT * FROM (SELECT quantity, %s FROM orders WHERE customer_id < 100 GROUP BY 1 OFFSET 0) s',
                     repeated('stddev(id + %s)', 20)));
SELECT regexp_replace(explain_json(format('SELECT %s FROM orders', repeated('max(id + %s %% 20)', 60)), 'VERBOSE')::text,
                      '.* AS (c\d+) FROM.*', 'the last column is \1');

-- Likewise filters.
SELECT sent(format('SELECT id FROM products WHERE %s', repeated('coalesce(category, length(current_user) + %1$s) > %1$s', filters, ' AND ')))
FROM unnest('{64, 70}'::int[]) filters;

-- A join stays if it would repeat a wide value.
CREATE TABLE remote.charters AS SELECT i AS id, repeat(md5(i::text), 50) AS terms FROM generate_series(1, 10) i;
CREATE TABLE remote.rents AS SELECT i AS id, i % 10 + 1 AS lease FROM generate_series(1, 1000) i;
CALL mirror('charters');
CALL mirror('rents');
SELECT placed(format('SELECT %s FROM charters l JOIN rents r ON r.lease = l.id WHERE coalesce(r.id, 0) > 0 %s', outputs, rest))
FROM (VALUES ('terms', ''), ('terms || r.id', ''), ('length(terms)', ''), ('terms', 'AND r.id < 20')) v(outputs, rest);

-- Or narrow ones, only for them to be aggregated here.
SELECT placed(format('SELECT string_agg(md5(pg_column_size(a.id + b.id)::text), '''') IS NULL
                      FROM rents a JOIN rents b USING (%s) WHERE coalesce(a.id, 0) > 0', key))
FROM unnest('{lease, id}'::text[]) key;

-- A join without an index reads each table once, however few rows the shard expects.
CREATE TABLE remote.homes AS SELECT i AS person, i % 100 AS country, i % 100 AS city FROM generate_series(1, 3000) i;
CREATE TABLE remote.offices AS TABLE remote.homes;
CREATE VIEW remote.office_scans AS SELECT pg_stat_get_xact_numscans('remote.offices'::regclass) + pg_stat_get_xact_numscans('remote.homes'::regclass) AS scans;
CREATE VIEW remote.loop_setting AS SELECT current_setting('enable_nestloop') AS setting;
CALL mirror('loop_setting');
CALL mirror('homes');
CALL mirror('offices');
CALL mirror('office_scans');
\set neighbours 'SELECT count(*) FROM homes h JOIN offices o USING (person) WHERE (h.country, h.city, o.country, o.city) = (1, 1, 1, 1) AND coalesce(h.city, 0) > 0'
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT scans FROM office_scans \gset
:neighbours;
-- A parallel worker's scans are not counted.
SELECT scans - :scans = 2 OR scans = :scans AND EXISTS (SELECT FROM pg_settings WHERE name IN ('force_parallel_mode', 'debug_parallel_query') AND setting <> 'off')
FROM office_scans;
TABLE loop_setting;
COMMIT;

-- A shard is not made to search on for rare rows that may not be wanted.
CREATE TABLE remote.chores AS SELECT i AS id, i <= 150 AS is_late FROM generate_series(1, 70000) i;
CALL mirror('chores');
CREATE FUNCTION is_chosen(id int, first int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN id >= first; END';
CREATE FUNCTION rows_pulled(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  before numeric := (SELECT sum(rows_pulled) FROM pxrescan_stats);
  answer text;
BEGIN
  EXECUTE query INTO answer;
  RETURN format('%s, of %s rows', answer, (SELECT sum(rows_pulled) FROM pxrescan_stats) - before);
END $$;
SELECT rows_pulled(format('SELECT EXISTS (SELECT FROM chores WHERE nullif(id / 200, 5) = 0 AND is_chosen(id, %s))', first))
FROM unnest('{1, 3, 150}'::int[]) first;

-- Nor are its parallel workers, which a cursor rules out.
CREATE VIEW remote.traced_chores AS SELECT id, current_query() AS query FROM remote.chores;
CALL mirror('traced_chores');
ANALYZE traced_chores;
SELECT split_part(query, ' ', 1) FROM traced_chores WHERE coalesce(id, 0) = 1 LIMIT 1;
SELECT split_part(query, ' ', 1) FROM traced_chores WHERE coalesce(id, 0) = 1 ORDER BY id LIMIT 1;

-- A function over many partitions is planned with the statement only if calls are expected.
CREATE TABLE remote.parcels AS SELECT i AS id, i * 2 AS weight FROM generate_series(1, 5000) i;
CREATE INDEX ON remote.parcels (id);
CREATE TABLE parcels (LIKE remote.parcels) PARTITION BY RANGE (id);
DO $$
BEGIN
  FOR n IN 1..40 LOOP
    EXECUTE format('CREATE FOREIGN TABLE parcels_%1$s PARTITION OF parcels FOR VALUES FROM (%1$s) TO (%1$s + 1)
                    SERVER east OPTIONS (schema_name ''remote'', table_name ''parcels'')', n);
  END LOOP;
END $$;
CREATE FUNCTION weight_of(int) RETURNS int STABLE LANGUAGE sql AS 'SELECT weight FROM parcels WHERE id = $1';
SELECT split_part(compare(query), ';', 1), explain_json(query)::text ~ 'PxRescan' FROM unnest(ARRAY[
  'SELECT weight_of(id) FROM customers',
  'SELECT CASE WHEN region > 0 THEN weight_of(id) END FROM customers',
  'SELECT CASE WHEN region < 0 THEN weight_of(id) END FROM customers',
  'SELECT region, sum(coalesce(id, weight_of(id))) FROM customers GROUP BY 1',
  'SELECT id FROM customers WHERE id = 3 AND weight_of(id) > 0',
  'SELECT (SELECT weight_of(c.id) WHERE c.region > 0) FROM customers c',
  'SELECT (SELECT weight_of(c.id) WHERE c.region > 0) FROM customers c WHERE id = 1',
  'SELECT weight_of(id) FROM customers ORDER BY id LIMIT 2',
  'SELECT weight_of(id) FROM customers ORDER BY 1 LIMIT 2']) query;

RESET search_path;
DROP SCHEMA not_worth_sending CASCADE;
DROP FOREIGN TABLE charters, rents, homes, offices, office_scans, loop_setting, chores, traced_chores;
DROP TABLE remote.charters, remote.rents, remote.homes, remote.offices, remote.chores, remote.parcels CASCADE;
DROP VIEW remote.loop_setting;
