--
-- A stable SQL function that looks up a foreign table is batched like the
-- subquery that it holds, and keeps its own rules.  "no foreign scan" means
-- that the call was left alone.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA lookups;
SET search_path = lookups, public;

-- From version 18, a body may otherwise be planned for its arguments' values.
SET plan_cache_mode = force_generic_plan;

-- The three ways to write a body.
CREATE FUNCTION name_of(wanted int) RETURNS text LANGUAGE sql STABLE
  AS 'SELECT name FROM products WHERE id = wanted';
CREATE FUNCTION price_of(int) RETURNS numeric LANGUAGE sql STABLE
  RETURN (SELECT price FROM products WHERE id = $1);
CREATE FUNCTION latest(customer int) RETURNS int LANGUAGE sql STABLE
BEGIN ATOMIC
  SELECT product_id FROM orders WHERE customer_id = customer ORDER BY placed DESC;
END;
SELECT id, name_of(favourite), price_of(favourite), latest(id) FROM customers WHERE id BETWEEN 4 AND 7;
SELECT counters($$ SELECT name_of(favourite) FROM customers $$);
SELECT compare($$ SELECT price_of(favourite), latest(id) FROM customers $$);

-- Where a call can stand.
CREATE VIEW favourites AS SELECT id, name_of(favourite) AS name FROM customers;
SELECT compare(query) FROM (VALUES
  ($$ SELECT id FROM customers WHERE price_of(favourite) > 40 $$),
  ($$ SELECT id FROM customers ORDER BY price_of(favourite), id LIMIT 5 $$),
  ($$ SELECT name_of(favourite), count(*) FROM customers GROUP BY 1 $$),
  ($$ SELECT region, sum(price_of(favourite)) FROM customers GROUP BY region $$),
  ($$ SELECT name_of(max(id)), name_of(region + 1) FROM customers GROUP BY region + 1 $$),
  ($$ SELECT * FROM favourites $$),
  ($$ WITH c AS MATERIALIZED (SELECT name_of(id) FROM customers) TABLE c $$),
  ($$ SELECT name_of(id) FROM customers a FULL JOIN (SELECT id + 9 AS id FROM customers) b USING (id) $$),
  ($$ SELECT n FROM customers a, LATERAL (SELECT name_of(a.id + b.id) n FROM customers b OFFSET 0) l $$),
  ($$ SELECT (SELECT count(*) FROM customers b WHERE b.name > f.name) > 0 FROM favourites f $$),
  ($$ SELECT l.* FROM favourites f, LATERAL (SELECT f.name || b.id FROM customers b OFFSET 0) l $$),
  ($$ SELECT name_of(category) FROM products WHERE id < 9 $$),
  ($$ SELECT name_of(id), count(*) FROM customers GROUP BY ROLLUP (name_of(id)) $$),
  ($$ SELECT name_of(7) FROM customers $$)) v (query);

-- Before version 18, each mention of a grouping key is batched by itself.
SELECT split_part(compare($$ SELECT name_of(favourite) || '!' FROM customers GROUP BY name_of(favourite)
                             HAVING name_of(favourite) > 'product 2' $$), ',', 1);

BEGIN;
SELECT FROM keys_sent();
UPDATE customers SET name = name_of(id);
SELECT keys_sent(), min(name) FROM customers;
ROLLBACK;

-- One call that cannot be batched does not spoil another.
SELECT compare($$ SELECT name_of(id), lag(name_of(favourite)) OVER (ORDER BY id) FROM customers $$);

-- STRICT, which for a row is about the row and not its fields.
CREATE FUNCTION how_many(wanted int) RETURNS bigint LANGUAGE sql STABLE STRICT
  AS 'SELECT count(*) FROM products WHERE id = wanted';
CREATE FUNCTION liked(c customers) RETURNS bigint LANGUAGE sql STABLE STRICT
  AS 'SELECT count(*) FROM products WHERE id = c.favourite';
SELECT id, how_many(favourite), liked(c) FROM customers c WHERE id IN (6, 7);
SELECT compare($$ SELECT how_many(favourite), liked(c) FROM customers c $$);

-- Only the first row counts, also where the body has a LIMIT or is a UNION.
CREATE FUNCTION second(wanted int) RETURNS int LANGUAGE sql STABLE
  AS 'SELECT id FROM products WHERE category = wanted ORDER BY id LIMIT 3 OFFSET 1';
CREATE FUNCTION either(wanted int) RETURNS bigint LANGUAGE sql STABLE AS $$
  SELECT id FROM products WHERE category = wanted
  UNION SELECT product_id FROM orders WHERE customer_id = wanted ORDER BY 1 DESC $$;
SELECT compare($$ SELECT second(id) FROM customers $$), compare($$ SELECT either(id) FROM customers $$);

-- Named, default, variadic and polymorphic arguments.
CREATE FUNCTION or_else(wanted int, other anyelement, shift int = 1) RETURNS anyelement LANGUAGE sql STABLE
  AS 'SELECT CASE WHEN id % 2 = 0 THEN other END FROM products WHERE id = wanted + shift';
CREATE FUNCTION total(VARIADIC ids int[]) RETURNS numeric LANGUAGE sql STABLE
  AS 'SELECT sum(price) FROM products WHERE id = ANY (ids)';
SELECT compare($$ SELECT or_else(other => name, wanted => id), or_else(id, region, shift => 2) FROM customers $$);
SELECT compare($$ SELECT total(id, favourite) FROM customers $$);

-- An argument is computed whether or not it is used, and is not folded into the body.
CREATE FUNCTION ignoring(wanted int, unused int) RETURNS text LANGUAGE sql STABLE
  AS 'SELECT name FROM products WHERE id = wanted';
CREATE FUNCTION share(wanted int, parts int) RETURNS int LANGUAGE sql STABLE STRICT
  AS 'SELECT 100 / parts FROM products WHERE id = wanted';
SELECT compare($$ SELECT ignoring(id, 1 / region) FROM customers $$);
SELECT compare($$ SELECT CASE WHEN region > 0 THEN ignoring(id, 1 / region) END FROM customers $$);
SELECT compare($$ SELECT share(-id, 0) FROM customers $$);
SELECT compare($$ SELECT share(1 / region, n) FROM (SELECT region, NULL::int AS n FROM customers) c $$);
SELECT compare($$ SELECT name_of(id + (random() * 0)::int) FROM customers $$);
SELECT compare($$ SELECT name_of(n) FROM (SELECT (SELECT max(b.id) FROM customers b WHERE b.id < a.id) n FROM customers a) c $$);

-- Conditions are applied in stock's order, so one still guards the next.
CREATE FUNCTION has_orders(customer int) RETURNS bool LANGUAGE sql STABLE STRICT
  AS 'SELECT count(*) > 0 FROM orders WHERE customer_id = customer OR product_id = -customer';
CREATE FUNCTION is_small(wanted int) RETURNS bool LANGUAGE sql STABLE
  AS 'SELECT 10 / (id % 5) > 3 FROM products WHERE id = wanted';
CREATE FUNCTION is_small_here(n int) RETURNS bool LANGUAGE plpgsql STABLE
  AS 'BEGIN RETURN 10 / (n % 5) > 3; END';
SELECT compare($$ SELECT id FROM customers WHERE has_orders(id) AND is_small(id) $$);
SELECT compare($$ SELECT id FROM customers WHERE has_orders(id) AND is_small_here(id) $$);
SELECT compare($$ SELECT id FROM customers WHERE is_small_here(id) AND has_orders(id) $$);

-- The shard gets an argument's value, and compares it by its own rules as on stock.
CREATE TABLE remote.padded AS SELECT i::char(6) AS code FROM generate_series(1, 3000) i;
CREATE INDEX ON remote.padded (code);
CREATE FOREIGN TABLE padded (code text) SERVER east OPTIONS (schema_name 'remote');
CREATE FUNCTION has_code(wanted text) RETURNS bool LANGUAGE sql STABLE
  AS 'SELECT true FROM padded WHERE code = wanted';
SELECT compare($$ SELECT id FROM customers WHERE has_code(concat(id)) $$);

-- The result is coerced, and may be a row.
CREATE DOMAIN cheap AS int NOT NULL CHECK (VALUE < 30);
CREATE FUNCTION rounded(wanted int) RETURNS cheap LANGUAGE sql STABLE
  AS 'SELECT price FROM products WHERE id = wanted';
CREATE TYPE summary AS (id bigint, gone int, name text);
ALTER TYPE summary DROP ATTRIBUTE gone;
CREATE FUNCTION summary_of(wanted int) RETURNS summary LANGUAGE sql STABLE
  AS 'SELECT id, name FROM products WHERE id = wanted ORDER BY price';
CREATE FUNCTION pair_of(wanted int, OUT name text, OUT price float8) LANGUAGE sql STABLE
  AS 'SELECT name, price FROM products WHERE id = wanted';
CREATE FUNCTION product(wanted int) RETURNS products LANGUAGE sql STABLE
  AS 'SELECT p FROM products p WHERE id = wanted';
SELECT compare($$ SELECT rounded(id), rounded(-id) FROM customers $$);
SELECT compare($$ SELECT rounded(id + 10) FROM customers $$);
SELECT compare($$ SELECT summary_of(favourite), (summary_of(id)).name, product(favourite) FROM customers $$);
SELECT compare($$ SELECT to_json(pair_of(favourite)), (pair_of(id)).price FROM customers $$);
SELECT compare($$ SELECT id FROM customers WHERE (pair_of(id)).price > 9 $$);

-- The body sees the call's collation, and the caller the function's.
CREATE FUNCTION collation_in(wanted int, word text) RETURNS text LANGUAGE sql STABLE
  AS 'SELECT pg_collation_for(word) FROM products WHERE id = wanted';
SELECT compare($$ SELECT collation_in(id, name COLLATE "POSIX") FROM customers $$);
SELECT compare($$ SELECT pg_collation_for(collation_in(id, name COLLATE "POSIX")) FROM customers $$);

-- Functions that call others, or themselves.
CREATE FUNCTION shouted(wanted int) RETURNS text LANGUAGE sql STABLE RETURN upper(name_of(wanted));
CREATE FUNCTION last_bought(customer int) RETURNS text LANGUAGE sql STABLE
  AS 'SELECT name_of(product_id) FROM orders WHERE customer_id = customer AND quantity = 1';
CREATE FUNCTION depth(wanted int) RETURNS int LANGUAGE sql STABLE
  AS 'SELECT coalesce(depth(id / 2), 0) + 1 FROM products WHERE id = wanted';
SELECT counters($$ SELECT shouted(id) FROM customers $$);
SELECT compare($$ SELECT last_bought(id) FROM customers $$);
SELECT compare($$ SELECT name_of(latest(id)) FROM customers $$);
SELECT compare($$ SELECT depth(id) FROM customers $$);

-- Set-returning functions are inlined by PostgreSQL, unless they are strict.
CREATE FUNCTION bought(customer int) RETURNS SETOF int LANGUAGE sql STABLE
  AS 'SELECT product_id FROM orders WHERE customer_id = customer';
SELECT compare($$ SELECT c.id, b FROM customers c, bought(c.id) b $$);

-- A function that reads only local tables is known for that, until it changes.
CREATE VIEW catalogue AS SELECT id, name FROM customers;
CREATE FUNCTION listed(wanted int) RETURNS text LANGUAGE sql STABLE
  AS 'SELECT name FROM catalogue WHERE id = wanted';
SELECT batching($$ SELECT listed(id) FROM customers $$);
CREATE OR REPLACE VIEW catalogue AS SELECT id, name FROM products;
SELECT compare($$ SELECT listed(id) FROM customers $$);

-- What keeps a call as it is.
\set query 'SELECT name_of(id) FROM customers'
CREATE FUNCTION after(change text, query text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE change;
  RAISE '%', compare(query);
EXCEPTION WHEN raise_exception THEN
  RETURN SQLERRM;
END $$;
SELECT change, after(change, :'query') FROM (VALUES
  ('SELECT'),
  ('ALTER FUNCTION name_of VOLATILE'),
  ('ALTER FUNCTION name_of IMMUTABLE'),
  ('ALTER FUNCTION name_of SECURITY DEFINER'),
  ('ALTER FUNCTION name_of SET search_path = remote'),
  ('SET pxrescan.enable_function_lookups = off'),
  ('SET pxrescan.enable_batch_join = off'),
  ('SET pxrescan.exclude_tables = products'),
  ('SET pxrescan.exclude_servers = east')) v (change);
CREATE FUNCTION twice(wanted int) RETURNS text LANGUAGE sql STABLE
  AS 'SELECT 1 / (wanted - 9); SELECT name FROM products WHERE id = wanted';
CREATE FUNCTION locking(wanted int) RETURNS text LANGUAGE sql STABLE
  AS 'SELECT p.name FROM customers c, products p WHERE c.id = wanted AND p.id = wanted FOR UPDATE OF c';
CREATE FUNCTION lucky(wanted int) RETURNS text LANGUAGE sql STABLE
  AS 'SELECT name || random()::int / 2 FROM products WHERE id = wanted';
CREATE FUNCTION so_far(customer int) RETURNS bigint LANGUAGE sql STABLE
  AS $$ SELECT count(*) FROM orders WHERE customer_id = customer AND placed < 'today' $$;
SELECT name, compare(format('SELECT %s(id) FROM customers', name)) FROM unnest('{twice, locking, lucky, so_far}'::text[]) name;
SELECT compare($$ SELECT name_of(id), set_config('search_path', 'remote, public', true) FROM customers $$);

-- What would fail in a call that is never made raises nothing.
\set never 'SELECT CASE WHEN region > 5 THEN name_of(id) END FROM customers'
\set replace 'CREATE OR REPLACE FUNCTION name_of(wanted int) RETURNS text LANGUAGE sql STABLE AS '
SELECT after(change, :'never'), after(change, :'query') FROM (VALUES
  ('SELECT'),
  ('DROP USER MAPPING FOR CURRENT_USER SERVER east'),
  (:'replace' || $$ 'SELECT name FROM products WHERE id = wanted + 1 / 0' $$),
  ('CREATE MATERIALIZED VIEW unfilled AS SELECT 1 WITH NO DATA;' ||
   :'replace' || $$ 'SELECT name FROM products, unfilled WHERE id = wanted' $$),
  (:'replace' || $$ 'SELECT id FROM orders WHERE product_id = wanted
                     AND customer_id = current_setting(''px.unset'')::int' $$)) v (change);

-- A cached plan follows the function, and the search path.
PREPARE names AS SELECT min(name_of(id)) FROM customers;
PREPARE unreached AS SELECT count(CASE WHEN region > 5 THEN name_of(id) END) FROM customers;
SELECT FROM keys_sent();
EXECUTE names;
SELECT keys_sent();
BEGIN;
:replace 'SELECT upper(name) FROM products WHERE id = wanted';
EXECUTE names;
SELECT keys_sent();
CREATE SCHEMA other CREATE VIEW products AS SELECT id, 'other' AS name FROM public.products;
SET LOCAL search_path = other, lookups, public;
EXECUTE names;
SELECT keys_sent();
ROLLBACK;

-- It follows privileges and user mappings too.
\set VERBOSITY terse
ALTER SERVER east OPTIONS (DROP options);
CREATE ROLE regress_px_caller;
CREATE ROLE regress_px_group ROLE regress_px_caller;
CREATE USER MAPPING FOR regress_px_caller SERVER east OPTIONS (user :'USER', password_required 'false');
GRANT USAGE ON SCHEMA lookups TO regress_px_caller;
GRANT SELECT ON customers TO regress_px_caller;
EXECUTE unreached;
SET ROLE regress_px_caller;
EXECUTE unreached;
EXECUTE names;
RESET ROLE;

GRANT SELECT ON products TO regress_px_caller;
REVOKE EXECUTE ON FUNCTION name_of FROM PUBLIC;
GRANT EXECUTE ON FUNCTION name_of TO regress_px_group;
SET ROLE regress_px_caller;
EXECUTE names;
RESET ROLE;
SELECT keys_sent();
REVOKE regress_px_group FROM regress_px_caller;
SET ROLE regress_px_caller;
EXECUTE names;
RESET ROLE;
GRANT EXECUTE ON FUNCTION name_of TO PUBLIC;

CREATE FUNCTION secret(word text) RETURNS text LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN word; END';
REVOKE EXECUTE ON FUNCTION secret FROM PUBLIC;
BEGIN;
:replace 'SELECT secret(name) FROM products WHERE id = wanted';
SET LOCAL ROLE regress_px_caller;
EXECUTE unreached;
EXECUTE names;
ROLLBACK;

-- Policies apply to the function's tables, and may call it.
BEGIN;
GRANT SELECT ON orders TO regress_px_caller;
CREATE USER MAPPING FOR regress_px_caller SERVER west OPTIONS (user :'USER', password_required 'false');
ALTER SERVER west OPTIONS (DROP options);
ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
ALTER TABLE customers ENABLE ROW LEVEL SECURITY;
CREATE POLICY small ON orders USING (quantity = 2);
CREATE POLICY thrifty ON customers USING (price_of(id) < 10);
SET LOCAL ROLE regress_px_caller;
SELECT compare($$ SELECT latest(id) FROM customers $$), count(latest(id)) FROM customers;
ROLLBACK;

SET ROLE regress_px_caller;
EXECUTE unreached;
RESET ROLE;
DROP USER MAPPING FOR regress_px_caller SERVER east;
SET ROLE regress_px_caller;
EXECUTE unreached;
RESET ROLE;

ALTER SERVER east OPTIONS (ADD options '-c debug_discard_caches=0');
DROP SCHEMA lookups CASCADE;
DROP TABLE remote.padded;
DROP OWNED BY regress_px_caller, regress_px_group;
DROP ROLE regress_px_caller, regress_px_group;
