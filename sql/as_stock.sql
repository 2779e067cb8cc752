--
-- What postgres_fdw would send goes in its form and with no check, and its planner is not called.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

CREATE FUNCTION pg_temp.remote_sql(query text) RETURNS SETOF text LANGUAGE sql AS $$
  SELECT replace(node ->> 'Remote SQL', ' AS r1', ' r1')
  FROM nodes_of(explain_json(query, 'VERBOSE') -> 'Plan') WHERE node ? 'Remote SQL'
$$;

-- Planning opens no connection: this server could not give one.
CREATE SERVER nowhere FOREIGN DATA WRAPPER postgres_fdw
  OPTIONS (host :'HOST', port :'PORT', dbname 'regress_px_missing', use_remote_estimate 'true');
CREATE USER MAPPING FOR CURRENT_USER SERVER nowhere OPTIONS (user :'USER');
CREATE FOREIGN TABLE unseen (id int, n int) SERVER nowhere;
CREATE TEMP TABLE plans (query) AS VALUES
  ('SELECT n FROM unseen WHERE id = 1'),
  ('SELECT sum(a.n) FROM unseen a JOIN unseen b USING (id)'),
  ('SELECT a.n FROM unseen a JOIN unseen b USING (id) FOR NO KEY UPDATE OF b'),
  ('SELECT n FROM unseen ORDER BY id LIMIT 1 FOR KEY SHARE'),
  ('UPDATE unseen SET n = n + 1 WHERE id = 1 RETURNING n'),
  ('DELETE FROM unseen a USING unseen b WHERE a.id = b.n');
SELECT pg_temp.remote_sql(query) FROM plans;
CREATE TEMP TABLE usual AS SELECT pg_temp.remote_sql(query) FROM plans;
\set changes 'SELECT count(*) FROM (TABLE usual EXCEPT SELECT pg_temp.remote_sql(query) FROM plans) changed'

-- The same is sent whatever else is switched off.
SET pxrescan.exclude_tables = unseen;
:changes;
RESET pxrescan.exclude_tables;
SET pxrescan.enable_shard_work = off;
SET pxrescan.enable_batch_writes = off;
SET pxrescan.enable_pipelining = off;
:changes;
RESET pxrescan.enable_shard_work;
RESET pxrescan.enable_batch_writes;
RESET pxrescan.enable_pipelining;

-- An excluded server is planned by postgres_fdw, which does connect.
SET pxrescan.exclude_servers = nowhere;
\set VERBOSITY sqlstate
EXPLAIN TABLE unseen;
\set VERBOSITY default
RESET pxrescan.exclude_servers;
DROP SERVER nowhere CASCADE;

-- Here the state is text, and there an enum that sorts in another order.
CREATE TYPE remote.phase AS ENUM ('new', 'open', 'done');
CREATE TABLE remote.chores AS
SELECT i AS id, (enum_range(NULL::remote.phase))[i % 3 + 1] AS state, i % 10 AS owner, NULL::timestamptz AS seen_at
FROM generate_series(1, 3000) i;
CREATE INDEX ON remote.chores (id);
CREATE FOREIGN TABLE chores (id int, state text, owner int, seen_at timestamptz) SERVER east OPTIONS (schema_name 'remote');
ANALYZE chores, remote.chores;
SELECT sent('SELECT max(state), count(*) FILTER (WHERE owner = 3) FROM chores');
SELECT sent('SELECT id FROM chores ORDER BY state, id LIMIT 3', true);
SELECT sent($$ SELECT a.id, b.id FROM chores a LEFT JOIN chores b ON b.id = a.id + 1 AND b.state > a.state WHERE a.id < 4 $$);

-- If the LIMIT is expected to take every row, stock sorts here, and so by the declared type.
SELECT split_part(sent('SELECT id FROM chores WHERE id < 10 ORDER BY state, id LIMIT 30', true), ';', 1);
SELECT split_part(sent('SELECT id FROM chores WHERE id < 10 ORDER BY state, id LIMIT 3', true), ';', 1);

-- A HAVING that cannot be sent is applied to the groups, and a condition on their keys moves inside.
CREATE FUNCTION pg_temp.is_odd(n bigint) RETURNS boolean STABLE LANGUAGE plpgsql AS 'BEGIN RETURN n % 2 = 1; END';
SELECT sent('SELECT owner, max(state) FROM chores GROUP BY owner HAVING pg_temp.is_odd(min(id))');
SELECT sent('SELECT * FROM (SELECT owner, max(state) FROM chores GROUP BY owner) g WHERE owner = 3');

-- A view's unused column may have a type that the server lacks.
CREATE TYPE own_phase AS ENUM ('new', 'open', 'done');
CREATE TEMP VIEW chore_list AS SELECT id * 2 AS doubled, state, state::own_phase AS phase FROM chores;
SELECT sent('SELECT sum(doubled), max(state) FROM chore_list');

-- A join goes in a statement that may be rechecked, and in a plan that replaces another.
SELECT sent('SELECT a.id FROM chores a JOIN chores b ON b.id = a.id + 1 WHERE a.id < 4 FOR UPDATE');
SELECT pg_temp.remote_sql('UPDATE customers c SET region = (SELECT b.owner FROM chores a JOIN chores b ON b.id = a.owner WHERE a.id = c.id)');
SELECT sent($$ SELECT (SELECT max(state) FROM chores), (SELECT id FROM products WHERE CASE WHEN id < 0 THEN id = current_setting('no.such')::int ELSE id = 1 END) $$) LIKE 'same rows (1); fetched 5001%';

-- An excluded table is still joined on its server, or asked for one row at a time as the option allows.
SET pxrescan.exclude_tables = chores;
SELECT sent('SELECT c.name FROM customers c, chores h, products p WHERE h.id = p.id AND p.id < 4 AND c.id = h.owner');
\set lookup 'SELECT h.owner FROM customers c JOIN chores h ON h.id = c.favourite WHERE c.id = 1'
SELECT sent(:'lookup');
ALTER FOREIGN TABLE chores OPTIONS (ADD use_remote_estimate 'true');
SELECT sent(:'lookup');
RESET pxrescan.exclude_tables;

-- Each partition makes its own groups if core would have it do so.
SET pxrescan.enable_shard_work = off;
\set totals 'SELECT customer_id, sum(quantity) FROM orders WHERE customer_id < 5 GROUP BY 1'
SELECT sent(:'totals');
SET enable_partitionwise_aggregate = on;
SELECT sent(:'totals');
RESET enable_partitionwise_aggregate;
RESET pxrescan.enable_shard_work;

-- A sharded table's rows are sorted there before they are locked.
SELECT pg_temp.remote_sql('SELECT id FROM orders WHERE customer_id = 4 ORDER BY placed LIMIT 1 FOR UPDATE') ~ 'ORDER BY placed FOR UPDATE';

-- A direct write goes by the remote names of columns, and takes the time as a parameter.
ALTER FOREIGN TABLE chores RENAME owner TO doer;
ALTER FOREIGN TABLE chores ALTER doer OPTIONS (column_name 'owner');
\set save 'UPDATE chores SET doer = doer + 1, seen_at = now() WHERE state = ''open'' AND id < 5 RETURNING id, doer, seen_at = now()'
SELECT pg_temp.remote_sql(:'save');
:save;
SELECT pg_temp.remote_sql($$ DELETE FROM chores WHERE state = E'a\\b' RETURNING 1 $$);
WITH gone AS (DELETE FROM chores WHERE id = (SELECT min(id) FROM customers) RETURNING 1) TABLE gone;

-- One row of VALUES is an ordinary insert.
SELECT outline('INSERT INTO chores VALUES (0) RETURNING id');
SELECT outline('INSERT INTO orders VALUES (0, 1)');

-- With async_capable, a LIMIT is filled from the local members first.
CREATE TEMP TABLE own_chores AS SELECT -1 AS id;
\set some 'SELECT id FROM (SELECT id FROM chores UNION ALL TABLE own_chores) c LIMIT 1'
SELECT outline(:'some');
ALTER FOREIGN TABLE chores OPTIONS (ADD async_capable 'true');
SELECT outline(:'some');
:some;
SET enable_async_append = off;
SELECT outline(:'some');
RESET enable_async_append;

DROP FOREIGN TABLE chores CASCADE;
DROP TABLE remote.chores;
DROP TYPE remote.phase, own_phase;
