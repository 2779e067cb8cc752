--
-- At REPEATABLE READ, a remote write between two driving rows is seen by the second.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on
SET default_transaction_isolation = 'repeatable read';
SELECT keys_sent() \gset

CREATE TABLE remote.stock AS SELECT i AS id, 0 AS level FROM generate_series(1, 3000) i;
ALTER TABLE remote.stock ADD PRIMARY KEY (id);
CALL mirror('stock');
CREATE TEMP TABLE visits AS SELECT n, n % 2 + 1 AS id FROM generate_series(1, 6) n;
ANALYZE visits;
\set levels 'SELECT n, id, (SELECT level FROM stock WHERE id = v.id) FROM visits v'
SELECT batching(:'levels');

-- Writes made earlier in the transaction, and undone.
BEGIN;
UPDATE stock SET level = 5 WHERE id = 1;
SAVEPOINT second;
UPDATE stock SET level = 6 WHERE id = 2;
:levels WHERE n <= 2;
ROLLBACK TO second;
:levels WHERE n <= 2;
ROLLBACK;
SELECT keys_sent();

-- By a function in the same statement.
CREATE FUNCTION pg_temp.restock(item int) RETURNS int LANGUAGE sql
AS 'UPDATE stock SET level = level + 1 WHERE id = item RETURNING level';
\set query 'SELECT n, (SELECT level FROM stock WHERE id = v.id), pg_temp.restock(id) FROM visits v'
SELECT compare(:'query');
BEGIN;
:query;
ROLLBACK;

-- By a trigger on the table that the statement writes.
CREATE TEMP TABLE seen (n int, id int, level int);
CREATE FUNCTION pg_temp.restock_on_insert() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pg_temp.restock(NEW.id);
  RETURN NEW;
END $$;
CREATE TRIGGER restock BEFORE INSERT ON seen FOR EACH ROW EXECUTE FUNCTION pg_temp.restock_on_insert();
SELECT compare('INSERT INTO seen ' || :'levels' || ' RETURNING *');

-- The statement's own writes wait until it has read all, and so are not seen.
BEGIN;
INSERT INTO stock SELECT 5000 + n, (SELECT count(*) FROM stock WHERE id > 5000 + v.id) FROM visits v RETURNING *;
ROLLBACK;

-- Between fetches, and then rolled back between fetches.  Each pair of rows takes
-- a batch.  Memoize would keep the old answers, as it does on stock.
SET enable_memoize = off;
SELECT keys_sent() \gset
BEGIN;
DECLARE levels CURSOR FOR SELECT n, level FROM visits v, LATERAL (SELECT * FROM stock WHERE id = v.id OFFSET 0) s;
FETCH 2 FROM levels;
SAVEPOINT before_write;
UPDATE stock SET level = 9;
FETCH 2 FROM levels;
ROLLBACK TO before_write;
FETCH 2 FROM levels;
COMMIT;
SELECT keys_sent();

-- By COPY, which runs no plan.
BEGIN;
DECLARE counts CURSOR FOR SELECT n, found FROM visits v,
  LATERAL (SELECT count(*) AS found FROM stock WHERE id = v.id + 4000) s;
FETCH 2 FROM counts;
COPY stock FROM STDIN;
4001	1
4002	1
\.
FETCH 2 FROM counts;
CLOSE counts;
ROLLBACK;
SELECT keys_sent();
