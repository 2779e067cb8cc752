--
-- A key that cannot be batched gets stock's own scan, with its rows or its error.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

CREATE TEMP TABLE forms (id int, entry text);
INSERT INTO forms VALUES (1, '1'), (2, '2'), (3, 'three'), (4, '4'), (5, '99999999999'), (6, '6');
ANALYZE forms;

-- Stock computes a key that it cannot send only when a remote row arrives, and
-- only if the conditions before it hold.
SELECT compare($$ SELECT (SELECT name FROM products WHERE id = f.entry::int AND category < 0) FROM forms f $$);
SELECT compare($$ SELECT (SELECT count(*) FROM orders WHERE customer_id = f.entry::int AND quantity < 0) FROM forms f $$);
SELECT compare($$ SELECT EXISTS (SELECT FROM products WHERE id < 9 AND concat(name) = '' AND id = f.entry::int OFFSET 0) FROM forms f $$);
SELECT compare($$ SELECT (SELECT name FROM products WHERE id = f.entry::int) FROM forms f $$);

-- The key is computed under the user's settings, and not those in which postgres_fdw
-- prints parameters.  Each caption has more rows than the cache takes.
CREATE TABLE remote.captions AS
SELECT caption, n FROM unnest(ARRAY['@ 1 day', 'customers', '0.3']) caption, generate_series(1, 1200) n;
CREATE INDEX ON remote.captions (caption);
CALL mirror('captions');
CREATE TEMP TABLE subjects AS SELECT interval '1 day' * i AS span, 'customers'::regclass AS rel, 0.1::float8 * 3 * i AS share
FROM generate_series(1, 2) i;
ANALYZE subjects;
BEGIN;
SET LOCAL work_mem = '64kB';
SET LOCAL intervalstyle = postgres_verbose;
SET LOCAL extra_float_digits = 0;
SELECT compare(format('SELECT (SELECT sum(n) FROM captions WHERE caption = s.%s::text) FROM subjects s', key))
FROM unnest('{span, rel, share}'::text[]) key;
COMMIT;

-- The shard fails on this condition, for a row that stock filters out before it.
SELECT compare($$ SELECT (SELECT name FROM products WHERE id < 9 AND concat(name) = 'product 1' AND 6 / (id - 2) = -length(concat(f.entry)) * 6) FROM forms f $$);

-- An aggregate of nothing but the key would belong to the batch's outer query, so it stays here.
SELECT compare($$ SELECT (SELECT avg(CASE WHEN false THEN id ELSE c.region END) FROM products WHERE category = c.id) FROM customers c $$);
SELECT compare($$ SELECT (SELECT count(*) FILTER (WHERE c.region > 0 OR (false AND id > 0)) FROM products WHERE category = c.id) FROM customers c $$);
SELECT compare($$ SELECT (SELECT avg(n) FROM (SELECT c.region AS n FROM products WHERE category = c.id) p) FROM customers c $$);
SELECT compare($$ SELECT (SELECT max(id + c.region) FROM products WHERE category = c.id) FROM customers c $$);

-- An error names the server and the SQL.  A batch's leaves out the shard's own
-- context, which here would quote the keys.
CREATE FUNCTION pg_temp.context_of(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
  context text;
BEGIN
  EXECUTE query;
EXCEPTION WHEN OTHERS THEN
  GET STACKED DIAGNOSTICS context = PG_EXCEPTION_CONTEXT;
  RETURN NEXT format('%s: %s; quotes the key: %s', SQLSTATE, SQLERRM, context ~ '4321');
  RETURN QUERY SELECT line FROM regexp_split_to_table(context, '\n') line WHERE line ~ '^(remote SQL|foreign server)';
END $$;
CREATE FUNCTION remote.object_to(id int, state text) RETURNS int STABLE LANGUAGE plpgsql AS $$
BEGIN
  IF id = 4321 THEN
    RAISE 'objection' USING ERRCODE = state;
  END IF;
  RETURN id;
END $$;
CREATE VIEW remote.objections AS
SELECT id, remote.object_to(id, '55P03') AS busy, remote.object_to(id, '22000') AS bad FROM remote.products;
CALL mirror('objections', 'west');
UPDATE forms SET id = 4321 WHERE id = 6;
BEGIN;
ALTER SERVER west OPTIONS (SET options '-c debug_discard_caches=0 -c log_parameter_max_length_on_error=-1');

-- Bad data and a busy lock are put down to a key, and raised by stock's query for it.
SELECT pg_temp.context_of($$ SELECT (SELECT id FROM objections WHERE id = f.id AND busy > 0) FROM forms f $$);
SELECT pg_temp.context_of($$ SELECT (SELECT id FROM objections WHERE id = f.id AND bad > 0) FROM forms f $$);
ROLLBACK;

-- A join's condition fails on no row that one of the table's local conditions rules out.
CREATE TABLE remote.divisors AS SELECT i AS id, i % 1000 AS x, i % 50 AS d FROM generate_series(1, 6000) i;
CREATE INDEX ON remote.divisors (x);
CALL mirror('divisors');
CREATE TEMP TABLE quotients AS SELECT generate_series(1, 5) AS q;
CREATE TEMP TABLE zero AS SELECT 0 AS z;
ANALYZE quotients, zero;
CREATE FUNCTION pg_temp.is_nonzero(n int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN n <> 0; END';
SELECT split_part(compare(format('SELECT q, id FROM quotients JOIN divisors ON %s WHERE %s', condition, guard)), ';', 1)
FROM unnest(ARRAY['100 / d = q', 'x = q * 50 AND 100 / d > q', 'x = q AND 100 / d > q']) condition,
     unnest(ARRAY['pg_temp.is_nonzero(d)', 'd NOT IN (TABLE zero)']) guard
ORDER BY condition, guard;
