--
-- Privileges, policies and user mappings apply as on stock.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- These roles log in to the remote side, which must trust them.  Only a
-- superuser may pass the server's options.
ALTER SERVER east OPTIONS (DROP options);
CREATE ROLE regress_px_alice LOGIN;
CREATE ROLE regress_px_bob LOGIN;
CREATE USER MAPPING FOR regress_px_alice SERVER east OPTIONS (user 'regress_px_alice', password_required 'false');
CREATE USER MAPPING FOR regress_px_bob SERVER east OPTIONS (user 'regress_px_bob', password_required 'false');
GRANT USAGE ON SCHEMA remote TO regress_px_alice, regress_px_bob;
GRANT SELECT ON customers, remote.products TO regress_px_alice, regress_px_bob;

-- Local privileges, on the table and on its columns.
\set query 'SELECT c.id, p.name FROM customers c JOIN products p USING (id)'
SET ROLE regress_px_alice;
:query;
RESET ROLE;
GRANT SELECT (id, name) ON products TO regress_px_alice;
SET ROLE regress_px_alice;
SELECT compare(:'query');
SELECT p.price FROM customers c JOIN products p USING (id);
RESET ROLE;

-- Remote privileges: none at all, and on some columns only.
CREATE TABLE remote.salaries AS SELECT i AS id, i AS grade, i * 10 AS amount FROM generate_series(1, 3000) i;
CREATE INDEX ON remote.salaries (id);
CALL mirror('salaries');
GRANT SELECT ON salaries TO PUBLIC;
GRANT SELECT (id, grade) ON remote.salaries TO regress_px_alice;
SET ROLE regress_px_bob;
SELECT compare($$ SELECT grade FROM customers JOIN salaries USING (id) $$);
SET ROLE regress_px_alice;
SELECT compare($$ SELECT grade FROM customers JOIN salaries USING (id) $$);
RESET ROLE;

-- The mapping follows SET ROLE, also in a cached plan, and a view's owner.
CREATE VIEW remote.whoami AS SELECT id, current_user::text AS who FROM remote.products;
CALL mirror('whoami');
CREATE VIEW as_bob AS TABLE whoami;
ALTER VIEW as_bob OWNER TO regress_px_bob;
GRANT SELECT ON remote.whoami, whoami, as_bob TO PUBLIC;
PREPARE identities AS
SELECT DISTINCT (SELECT who FROM whoami WHERE id = c.id), (SELECT who FROM as_bob WHERE id = c.id) FROM customers c;
SET ROLE regress_px_alice;
EXECUTE identities;
SELECT counters('EXECUTE identities');
SET ROLE regress_px_bob;
EXECUTE identities;
RESET ROLE;

-- What one mapping has learned, another learns for itself.
SET debug_discard_caches = 0;
GRANT SELECT ON products TO regress_px_bob;
SET ROLE regress_px_alice;
SELECT counters(:'query', 'Batches');
SELECT counters(:'query', 'Round Trips');
SET ROLE regress_px_bob;
SELECT counters(:'query', 'Round Trips');
RESET ROLE;
RESET debug_discard_caches;

-- Keys from 1000 up belong to hidden rows, so only 3 of 5 may be sent.  The
-- condition is costly, so that only its security level puts it first.
CREATE FUNCTION is_visible(key int) RETURNS boolean LANGUAGE plpgsql IMMUTABLE COST 100000
AS 'BEGIN RETURN key < 1000; END';
CREATE TABLE secrets AS SELECT unnest('{1, 1001, 2, 1002, 3}'::int[]) AS key;
ANALYZE secrets;
CREATE VIEW screened WITH (security_barrier) AS SELECT * FROM secrets WHERE is_visible(key);
ALTER TABLE secrets ENABLE ROW LEVEL SECURITY;
CREATE POLICY visible ON secrets USING (is_visible(key));
CREATE VIEW screened_products WITH (security_barrier) AS SELECT * FROM products WHERE is_visible(id);
GRANT SELECT ON secrets, screened, screened_products TO PUBLIC;

SET ROLE regress_px_alice;
\set query 'SELECT * FROM secrets s WHERE (SELECT name FROM products WHERE id = s.key) <> '''''
SELECT compare(:'query'), counters(:'query', 'Keys Sent');
\set query 'SELECT * FROM screened s WHERE (SELECT name FROM products WHERE id = s.key) <> '''''
SELECT compare(:'query'), counters(:'query', 'Keys Sent');
\set query 'SELECT p.name FROM secrets s JOIN products p ON p.id = s.key'
SELECT compare(:'query'), counters(:'query', 'Keys Sent');

-- The hidden rows are remote ones: 16 of the 20 in the enclosing subquery's cache.
SELECT $$ SELECT (SELECT max((SELECT name FROM products WHERE id = p.id)) FROM screened_products p WHERE category = c.id)
          FROM customers c WHERE id <= 4 $$ AS query \gset
SELECT compare(:'query');
SELECT counters(:'query', 'Keys Sent', 'Rows Received');
RESET ROLE;

-- A policy on a partitioned table with foreign partitions.
CREATE TABLE guarded (id int, name text) PARTITION BY RANGE (id);
CREATE FOREIGN TABLE guarded_all PARTITION OF guarded DEFAULT SERVER east OPTIONS (schema_name 'remote', table_name 'products');
ALTER TABLE guarded ENABLE ROW LEVEL SECURITY;
CREATE POLICY visible ON guarded USING (is_visible(id * 100));
GRANT SELECT ON guarded TO PUBLIC;
SET ROLE regress_px_alice;
SELECT compare($$ SELECT * FROM customers JOIN guarded USING (id) $$);
SELECT compare($$ SELECT * FROM customers c WHERE EXISTS (SELECT FROM guarded WHERE id = c.id) $$);
RESET ROLE;

-- The policy comes into the query only when this function is inlined.  It shows 9 of the 24 rows.
CREATE FUNCTION through_policy() RETURNS SETOF text LANGUAGE sql STABLE AS $$
  SELECT (SELECT max((SELECT name FROM products WHERE id = g.id)) FROM guarded g WHERE g.id = c.id) FROM customers c
$$;
SET ROLE regress_px_alice;
SELECT counters('SELECT * FROM through_policy()', 'Keys Sent');
RESET ROLE;

-- Minor releases before August 2024 lack this setting.
DO $$
BEGIN
  IF current_setting('restrict_nonsystem_relation_kind', true) IS NOT NULL THEN
    SET LOCAL restrict_nonsystem_relation_kind = 'foreign-table';
    PERFORM FROM customers JOIN products USING (id);
    RAISE 'the foreign table was read';
  END IF;
EXCEPTION WHEN object_not_in_prerequisite_state THEN NULL;
END $$;

DROP USER MAPPING FOR regress_px_alice SERVER east;
DROP USER MAPPING FOR regress_px_bob SERVER east;
DROP OWNED BY regress_px_alice, regress_px_bob;
DROP ROLE regress_px_alice, regress_px_bob;
ALTER SERVER east OPTIONS (ADD options '-c debug_discard_caches=0');
