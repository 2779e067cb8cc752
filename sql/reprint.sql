--
-- Every query of the other tests that needs only the common tables is printed, parsed
-- again by a shard that has them all, and must give the answer that it gives as written.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

SET debug_discard_caches = 0;
SET max_parallel_workers_per_gather = 0;

CREATE SCHEMA written;
CREATE TABLE written.customers AS TABLE customers;
CREATE TABLE written.products AS TABLE remote.products;
CREATE TABLE written.orders AS TABLE remote.orders;
CREATE INDEX ON written.products (id);
CREATE INDEX ON written.orders (customer_id);
CREATE INDEX ON written.orders (product_id);
ANALYZE written.customers, written.products, written.orders;
CREATE SCHEMA printed;
IMPORT FOREIGN SCHEMA written FROM SERVER east INTO printed;

\set tests `cat "${PG_ABS_SRCDIR:-.}"/sql/*.sql`
CREATE TEMP TABLE queries AS
SELECT DISTINCT trim(coalesce(m[1], replace(m[2], '''''', ''''))) AS query
FROM regexp_matches(:'tests', '[$][$](\s*(?:SELECT|WITH)\s[^$]*)[$][$]|''((?:SELECT|WITH)\s(?:[^''\n]|'''')*)''', 'g') m
WHERE concat(m[1], m[2]) ~ '\m(customers|products|orders)\M' AND concat(m[1], m[2]) !~ 'random|nextval|pg_|set_config|\.(products|orders)';

-- Returns nothing for a query that fails as written, as one on other tables does.
CREATE FUNCTION pg_temp.reprint(query text) RETURNS TABLE (is_whole boolean, is_same boolean) LANGUAGE plpgsql AS $$
DECLARE
  statement text := format('SELECT array_agg(answer::text ORDER BY answer::text) FROM (%s) answer', query);
  as_written record;
BEGIN
  SET LOCAL search_path = written;
  as_written := public.attempt(statement);
  IF as_written.failure IS NULL THEN
    SET LOCAL search_path = printed;
    is_same := public.attempt(statement)::text = as_written::text;
    is_whole := public.explain_json(query) -> 'Plan' ? 'Relations';
    RETURN NEXT;
  END IF;
  RESET search_path;
END $$;

CREATE TEMP TABLE results AS SELECT * FROM queries, pg_temp.reprint(query);
SELECT count(*) FILTER (WHERE is_whole) > 120 FROM results;
SELECT query FROM results WHERE NOT is_same;

SET client_min_messages = warning;
DROP SCHEMA written, printed CASCADE;
