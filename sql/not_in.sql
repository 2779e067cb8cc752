--
-- IN and NOT IN that PostgreSQL would hash, and their rules for NULL.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on
SELECT keys_sent() \gset

-- The even numbers.  Only the list "holed" has a NULL too.
CREATE TABLE remote.members (list text, n int);
INSERT INTO remote.members SELECT list, i * 2 FROM unnest('{whole, holed}'::text[]) list, generate_series(1, 3000) i;
INSERT INTO remote.members VALUES ('holed', NULL);
CREATE INDEX ON remote.members (n);
CALL mirror('members');
CREATE TEMP TABLE candidates AS SELECT * FROM (VALUES (1), (2), (NULL)) v(n);
ANALYZE candidates;
\pset null NULL

\set query 'SELECT n, n IN (SELECT n FROM members WHERE list = ''whole''), n NOT IN (SELECT n FROM members WHERE list = ''whole'') FROM candidates'
:query;
SELECT keys_sent();
\set query 'SELECT n, n IN (SELECT n FROM members WHERE list = ''holed''), n NOT IN (SELECT n FROM members WHERE list = ''holed'') FROM candidates'
:query;
SELECT keys_sent();

-- Even NULL is not in an empty list.
SELECT compare($$ SELECT * FROM candidates WHERE n NOT IN (SELECT n FROM members WHERE list = 'whole' AND n % 2 = 1) $$);

SELECT compare($$ SELECT * FROM candidates WHERE n NOT IN (SELECT n FROM members WHERE list = 'whole') $$);
SELECT compare($$ SELECT * FROM candidates WHERE n NOT IN (SELECT n FROM members WHERE list = 'holed') $$);
SELECT compare($$ SELECT * FROM candidates WHERE (n IN (SELECT n FROM members)) IS NULL $$);
SELECT compare($$ SELECT * FROM candidates WHERE n IS NULL OR n IN (SELECT n FROM members) $$);
SELECT compare($$ SELECT * FROM candidates WHERE NOT (n = 5 OR n IN (SELECT n FROM members)) $$);
SELECT compare($$ SELECT * FROM customers WHERE id NOT IN (SELECT customer_id FROM orders) $$);

-- Rows of several columns are left to the hashed subplan.
SELECT compare($$ SELECT * FROM candidates WHERE ('whole', n) NOT IN (SELECT list, n FROM members) $$);

-- Under use_remote_estimate, planning must not send a comparison that the shard rejects.
CREATE FOREIGN TABLE estimated_ids (id text) SERVER east
  OPTIONS (schema_name 'remote', table_name 'products', use_remote_estimate 'true');
SELECT split_part(compare('SELECT id FROM customers WHERE name NOT IN (SELECT id FROM estimated_ids)'), ';', 1);
ALTER FOREIGN TABLE estimated_ids ALTER id TYPE int;
SELECT compare('SELECT id FROM customers WHERE favourite NOT IN (SELECT id FROM estimated_ids)');
DROP FOREIGN TABLE estimated_ids;
