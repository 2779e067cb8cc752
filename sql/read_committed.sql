--
-- At READ COMMITTED each statement has one snapshot of a server: that of a transaction of
-- its own if it can, and otherwise that of a cursor which all its queries share.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on
SET pxrescan.batch_size = 5;

CREATE TABLE remote.coins AS
SELECT i AS id, 100 AS worth, i % 2 = 0 AS is_even, (i || ' "\{,')::char(9) AS label,
       CASE WHEN i % 3 > 0 THEN ARRAY[i, NULL] END AS marks
FROM generate_series(1, 5000) i;
ALTER TABLE remote.coins ADD PRIMARY KEY (id);
CALL mirror('coins');
CREATE VIEW remote.isolation AS SELECT current_setting('transaction_isolation') AS level;
CALL mirror('isolation');
CREATE VIEW remote.shared_cursors AS
SELECT count(*) FROM pg_cursors WHERE statement ~ 'pxrescan_cursor.jobs';
CALL mirror('shared_cursors');
\set join 'SELECT c.id, m.worth FROM customers c JOIN coins m USING (id)'

-- A lone read has a transaction of its own.  After a write, none has.
TABLE isolation;
BEGIN;
UPDATE coins SET worth = 101 WHERE id = 20;
TABLE isolation;
ROLLBACK;
BEGIN ISOLATION LEVEL REPEATABLE READ;
UPDATE coins SET worth = 101 WHERE id = 20;
TABLE isolation;
ROLLBACK;

-- What a remote view has done lasts as long as the local transaction.
CREATE VIEW remote.claims AS SELECT id, pg_try_advisory_xact_lock(id) AS got FROM remote.coins;
CALL mirror('claims');
\set held 'SELECT count(*) FROM pg_locks WHERE locktype = ''advisory'' AND objid = 1'
BEGIN;
SELECT got FROM claims WHERE id = 1;
SELECT count(*) FROM (:join) j;
:held;
ROLLBACK;
BEGIN;
SELECT (SELECT got FROM claims WHERE id = c.id) FROM customers c WHERE id = 1;
SELECT count(*) FROM (:join) j;
:held;
ROLLBACK;

-- Each statement sees what another connection has committed.  A stable function's queries
-- share the snapshot of their caller, and a volatile one's do not.
CREATE EXTENSION dblink;
SELECT dblink_connect('other', 'east');
CREATE FUNCTION pg_temp.spend() RETURNS int STABLE LANGUAGE plpgsql AS $$
BEGIN
  PERFORM dblink_exec('other', 'UPDATE remote.coins SET worth = worth - 1 WHERE id <= 24');
  RETURN 0;
END $$;
CREATE FUNCTION pg_temp.stable_worth() RETURNS int STABLE LANGUAGE plpgsql
AS 'BEGIN RETURN (SELECT worth FROM coins WHERE id = 1); END';
CREATE FUNCTION pg_temp.volatile_worth() RETURNS int LANGUAGE plpgsql
AS 'BEGIN RETURN (SELECT worth FROM coins WHERE id = 1); END';
BEGIN;
SELECT worth FROM coins WHERE id = 1;
SELECT pg_temp.spend();
SELECT worth FROM coins WHERE id = 1;
SELECT pg_temp.stable_worth(), pg_temp.spend() FROM generate_series(1, 2);
SELECT pg_temp.volatile_worth(), pg_temp.spend() FROM generate_series(1, 2);
COMMIT;

-- A join in five batches sees none of the commits between them, before a write or after.
\set spending 'SELECT count(*), count(DISTINCT worth + pg_temp.spend()) FROM (' :join ') j'
SELECT keys_sent() \gset
BEGIN;
:spending;
UPDATE coins SET worth = 0 WHERE id = 100;
:spending;
SELECT keys_sent();
ROLLBACK;
UPDATE coins SET worth = 100;

-- A cursor sees its transaction's earlier writes and no later one, and outlasts a rollback.
BEGIN;
UPDATE coins SET worth = 7 WHERE id = 23;
DECLARE c NO SCROLL CURSOR FOR :join;
SAVEPOINT s;
UPDATE coins SET worth = 8 WHERE id IN (2, 22);
FETCH 2 FROM c;
TABLE shared_cursors;
ROLLBACK TO s;
DELETE FROM coins WHERE id = 24;
MOVE 19 IN c;
FETCH ALL FROM c;
CLOSE c;
TABLE shared_cursors;
SELECT keys_sent();
ROLLBACK;

-- Whatever goes through the shared cursor comes out as it went in.
CREATE FUNCTION pg_temp.after_write(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  statement text := format('SELECT array_agg(q::text ORDER BY q::text) FROM (%s) q', query);
  before record := attempt(statement);
  after record;
BEGIN
  UPDATE coins SET worth = worth WHERE id = 5000;
  UPDATE orders SET quantity = quantity WHERE customer_id > 3990;
  after := attempt(statement);
  RETURN concat_ws('; ', CASE WHEN before::text = after::text THEN 'same' ELSE 'DIFFERENT' END,
                   cardinality(after.answer), after.failure, batching(query));
END $$;
SELECT pg_temp.after_write('SELECT * FROM customers JOIN coins USING (id)');
SELECT pg_temp.after_write('SELECT * FROM customers c JOIN orders o ON o.customer_id = c.id');
SELECT pg_temp.after_write('SELECT id FROM customers c WHERE EXISTS (SELECT FROM orders WHERE customer_id = c.id)');
SELECT pg_temp.after_write('SELECT (SELECT sum(quantity) FROM orders WHERE customer_id = c.id) FROM customers c');
SELECT pg_temp.after_write('SELECT ARRAY(SELECT label FROM coins WHERE id > c.id ORDER BY id LIMIT 2) FROM customers c');
SELECT pg_temp.after_write($$ SELECT (SELECT id FROM coins WHERE label = (c.id || ' "\{,')::bpchar) FROM customers c $$);
SELECT pg_temp.after_write('SELECT * FROM orders');
SELECT pg_temp.after_write('SELECT * FROM orders ORDER BY id LIMIT 7');
SELECT pg_temp.after_write('SELECT * FROM (SELECT * FROM orders WHERE random() >= 0 ORDER BY id) o LIMIT 700');

-- A key that the query never reaches raises nothing, and one that it does reach raises its error.
\set divided 'SELECT (SELECT worth FROM coins WHERE id = c.id AND 60 / (4 - id) > 0) FROM customers c LIMIT '
SELECT pg_temp.after_write(:'divided' || 3);
SELECT pg_temp.after_write(:'divided' || 4);

-- A query that makes no sense to the server is left out of the cursor.
CREATE FOREIGN TABLE text_coins (id text, worth int) SERVER east OPTIONS (schema_name 'remote', table_name 'coins');
BEGIN;
UPDATE coins SET worth = worth WHERE id = 5000;
SELECT count(*), sum(worth) FROM customers c JOIN text_coins t ON t.id = c.id::text;
ROLLBACK;

-- An aggregate of nothing but a parameter would belong to the cursor's outer query.
SET plan_cache_mode = force_generic_plan;
PREPARE sum_of(int) AS SELECT sum($1) FROM orders;
BEGIN;
UPDATE orders SET quantity = quantity WHERE customer_id > 3990;
EXECUTE sum_of(2);
ROLLBACK;

DROP FOREIGN TABLE coins, text_coins, isolation, shared_cursors, claims;
DROP VIEW remote.isolation, remote.shared_cursors, remote.claims;
DROP TABLE remote.coins;
DROP EXTENSION dblink;
