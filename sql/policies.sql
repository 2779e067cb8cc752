--
-- Nothing tells a reader of a row that a policy hides.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

ALTER SERVER east OPTIONS (DROP options);
CREATE ROLE regress_px_clerk;
CREATE USER MAPPING FOR regress_px_clerk SERVER east OPTIONS (user :'USER', password_required 'false');

CREATE TABLE remote.wages AS SELECT i AS id, i % 2 AS team, 1000 + i AS pay FROM generate_series(1, 4000) i;
CREATE INDEX ON remote.wages (id);
CREATE TABLE wages (LIKE remote.wages) PARTITION BY RANGE (id);
CREATE FOREIGN TABLE all_wages PARTITION OF wages DEFAULT SERVER east OPTIONS (schema_name 'remote', table_name 'wages');
CREATE TABLE my_teams AS SELECT 0 AS team;
ANALYZE remote.wages, wages, my_teams;
ALTER TABLE wages ENABLE ROW LEVEL SECURITY;
GRANT ALL ON wages, my_teams, customers, products TO regress_px_clerk;

-- Row 7 is hidden, and each of these would divide by zero on it.
CREATE FUNCTION pg_temp.pry() RETURNS SETOF text LANGUAGE sql SET role = regress_px_clerk AS $$
  SELECT attempt(format('WITH answer AS (%s) SELECT array_agg(answer::text) FROM answer', query))::text FROM unnest(ARRAY[
    'SELECT id FROM wages WHERE 1 / (pay - 1007) = 1',
    'SELECT count(*) FROM wages WHERE id < 10 AND 1 / (pay - 1007) = 1',
    'SELECT (SELECT id FROM wages w WHERE w.id = c.id AND 1 / (pay - 1007) = 1) FROM customers c WHERE id IN (7, 8)',
    'SELECT w.id FROM customers c JOIN wages w ON w.id = c.id AND 1 / (pay - 1000 - c.id + c.id % 7 * 2) = 0 WHERE c.id IN (7, 8)',
    'SELECT w.id FROM products p JOIN wages w ON w.id = p.id AND 1 / (pay - 1000 - p.id + p.id % 7 * 2) = 0 WHERE p.id IN (7, 8)',
    'SELECT id FROM wages WHERE id IN (7, 8) ORDER BY 1 / (pay - 1007)',
    'DELETE FROM wages WHERE 1 / (pay - 1007) = 1 RETURNING id']) query
$$;

-- A policy that stays here, and one that the shard would test last, as it costs more.
CREATE POLICY own ON wages USING (team IN (TABLE my_teams));
SELECT pg_temp.pry();
ALTER POLICY own ON wages USING (team + team + team + team + team + team < 1);
SELECT pg_temp.pry();
ALTER SERVER east OPTIONS (use_remote_estimate 'true');
SELECT pg_temp.pry();

-- The key of a rewritten IN is a condition like any other, and this one is not leakproof.
CREATE TABLE remote.bonuses AS SELECT id, team, pay::numeric FROM remote.wages;
CREATE INDEX ON remote.bonuses (pay);
CREATE TABLE bonuses (LIKE remote.bonuses) PARTITION BY RANGE (id);
CREATE FOREIGN TABLE all_bonuses PARTITION OF bonuses DEFAULT SERVER east OPTIONS (schema_name 'remote', table_name 'bonuses');
CREATE TABLE claimed AS SELECT generate_series(1007, 1008)::numeric AS pay;
ANALYZE remote.bonuses, bonuses, claimed;
ALTER TABLE bonuses ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON bonuses USING (team = 0);
GRANT SELECT ON bonuses, claimed TO regress_px_clerk;
SET ROLE regress_px_clerk;
SELECT pay FROM claimed WHERE pay NOT IN (SELECT pay FROM bonuses WHERE pay IS NOT NULL);
RESET ROLE;
DROP TABLE bonuses, claimed, remote.bonuses;
ALTER SERVER east OPTIONS (DROP use_remote_estimate);

-- A condition that cannot fail is still sent.
SET ROLE regress_px_clerk;
SELECT fetched('SELECT id FROM wages WHERE pay::numeric < 1010.5');
RESET ROLE;

-- A batched SQL function runs as whoever fetches its row.
CREATE FUNCTION pay_of(which int) RETURNS int STABLE LANGUAGE sql AS 'SELECT pay FROM wages WHERE id = which';
\set query 'SELECT id, pay_of(id) FROM customers WHERE id < 4'
SELECT batching(:'query');
BEGIN;
DECLARE payroll CURSOR FOR :query;
SET ROLE regress_px_clerk;
FETCH ALL FROM payroll;
ROLLBACK;
CREATE FUNCTION pg_temp.payroll() RETURNS SETOF text STABLE LANGUAGE sql
AS 'SELECT (id, pay_of(id))::text FROM customers WHERE id < 4';
SELECT compare($$ SELECT pg_temp.payroll(), set_config('role', 'regress_px_clerk', true) $$);

-- A cached plan notices row_security, and a nearer table, as a function does before 18.
SET ROLE regress_px_clerk;
PREPARE payroll AS :query;
SELECT batching('EXECUTE payroll');
SET row_security = off;
SELECT attempt('EXECUTE payroll');
RESET row_security;
EXECUTE payroll;
RESET ROLE;
CREATE SCHEMA regress_nearer;
CREATE FUNCTION pg_temp.after_hiding() RETURNS text[] LANGUAGE plpgsql SET search_path = regress_nearer, public AS $$
DECLARE
  pays text[];
BEGIN
  FOR round IN 1..2 LOOP
    pays := ARRAY(SELECT pay_of(id) FROM customers WHERE id < 4);
    CREATE TABLE IF NOT EXISTS regress_nearer.wages AS SELECT 1 AS id, -1 AS pay;
  END LOOP;
  RETURN pays;
END $$;
SELECT keys_sent() \gset
SELECT (pg_temp.after_hiding())[1] = '-1' OR current_setting('server_version_num')::int >= 180000, keys_sent();

DROP OWNED BY regress_px_clerk;
DROP ROLE regress_px_clerk;
ALTER SERVER east OPTIONS (ADD options '-c debug_discard_caches=0');
