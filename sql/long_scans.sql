--
-- A long scan's next rows are asked for while its last are being used.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on
\set VERBOSITY sqlstate

SET debug_discard_caches = 0;
SET max_parallel_workers_per_gather = 0;

-- The sequence shows how far the shard has got.  Row "fails_at" divides by zero.
CREATE SEQUENCE remote.progress;
CREATE TABLE remote.trap AS SELECT 0 AS fails_at;
CREATE VIEW remote.ledger AS
SELECT id, sign(setval('remote.progress', id)) / sign(abs(id - (TABLE remote.trap))) AS one
FROM generate_series(1, 60000) id;
CALL mirror('ledger');
ALTER FOREIGN TABLE ledger ALTER one TYPE int;

-- Runs the command at one row, and passes every row.
CREATE FUNCTION pg_temp.at_row(id int, wanted int, command text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
  IF id = wanted THEN
    EXECUTE command;
  END IF;
  RETURN true;
END $$;
CREATE FUNCTION pg_temp.read_ledger(command text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  total text;
BEGIN
  SELECT format('%s rows, sum %s', sum(one), sum(id)) INTO total FROM ledger WHERE pg_temp.at_row(id, 3000, command);
  RETURN total;
END $$;

-- The first two fetches bring 18,000 rows at most.  The shard goes further while the 3,000th is in use.
CREATE PROCEDURE pg_temp.await_shard() LANGUAGE plpgsql AS $$
BEGIN
  FOR attempt IN 1..6000 LOOP
    EXIT WHEN (SELECT last_value FROM remote.progress) > 18000;
    PERFORM pg_sleep(0.01);
  END LOOP;
  RAISE INFO 'the shard is ahead' USING
    ERRCODE = CASE WHEN (SELECT last_value FROM remote.progress) > 18000 THEN 'AHEAD' ELSE 'STUCK' END;
END $$;
SELECT pg_temp.read_ledger('CALL pg_temp.await_shard()');

-- Meanwhile other statements may read and write on the same connection, or on another.
SELECT pg_temp.read_ledger('SELECT count(name) FROM customers c JOIN products p USING (id, name)');
SELECT pg_temp.read_ledger('SELECT count(*) FROM orders_3');
BEGIN;
SELECT pg_temp.read_ledger('UPDATE products SET price = 0 WHERE id = 1');
SELECT price FROM products WHERE id = 1;
ROLLBACK;

-- A subtransaction may fail, whether or not it has used the connection.
SELECT pg_temp.read_ledger($$SELECT attempt('SELECT ARRAY[1 / 0]')$$);
SELECT pg_temp.read_ledger($$SELECT attempt('SELECT ARRAY[1 / (id - 7)] FROM products WHERE id = 7')$$);

-- Rows that have gone to a file outlast the subtransaction that waited for them.
CREATE VIEW remote.swelling AS SELECT id, repeat('x', CASE WHEN id > 18000 THEN 500 ELSE 1 END) AS body FROM generate_series(1, 30000) id;
CALL mirror('swelling');
SELECT sum(length(body)) FROM swelling
WHERE pg_temp.at_row(id, 3000, $$SELECT attempt('SELECT ARRAY[name] FROM products WHERE id = 7')$$);

-- The last rows may arrive with a check of the table, which a scan that has yet to start calls for.
CREATE TABLE remote.entries AS SELECT generate_series(1, 25000) AS id;
CALL mirror('entries');
CREATE FUNCTION pg_temp.count_entries() RETURNS bigint LANGUAGE plpgsql AS $f$
DECLARE
  total bigint;
BEGIN
  SELECT count(*) INTO total FROM entries WHERE pg_temp.at_row(id, 3000, $$SELECT attempt('SELECT ARRAY[1 / 0]')$$);
  RETURN total;
END $f$;
SELECT coalesce(pg_temp.count_entries(), (SELECT id FROM products WHERE random() >= 0 LIMIT 1));
DROP FOREIGN TABLE entries;
DROP TABLE remote.entries;

-- A local error ends the scan, and the transaction goes on from its savepoint.
BEGIN ISOLATION LEVEL REPEATABLE READ;
UPDATE products SET price = 0 WHERE id = 1;
SAVEPOINT before;
SELECT pg_temp.read_ledger('SELECT 1 / 0');
ROLLBACK TO before;
SELECT price FROM products WHERE id = 1;
ROLLBACK;

-- A remote error is the statement's, even if a function has come upon it first and caught it.
UPDATE remote.trap SET fails_at = 19000;
SELECT pg_temp.read_ledger('SELECT');
SELECT pg_temp.read_ledger('SELECT count(*) FROM products');
SELECT pg_temp.read_ledger($$SELECT attempt('SELECT ARRAY[name] FROM products WHERE id = 7')$$);
UPDATE remote.trap SET fails_at = 0;

-- If work_mem has room, wide rows need no file, and no more fetches than stock makes.
CREATE VIEW remote.bulky AS SELECT repeat('x', 2000) AS body FROM generate_series(1, 9000);
CALL mirror('bulky');
ALTER FOREIGN TABLE bulky OPTIONS (ADD fetch_size '3000');
SET work_mem = '64MB';
SELECT (plan ->> 'Fetch Trips')::int <= 4, plan ->> 'Temp Written Blocks'
FROM jsonb_extract_path(explain_json('TABLE bulky', 'ANALYZE, BUFFERS'), 'Plan') plan;
RESET work_mem;
DROP FOREIGN TABLE bulky;
DROP VIEW remote.bulky;

-- A scan that may stop early is not run ahead.
SELECT count(*) FROM (SELECT FROM ledger WHERE pg_temp.at_row(id, 0, '') LIMIT 3000) s;
SELECT last_value < 18000 FROM remote.progress;

DROP FOREIGN TABLE ledger, swelling;
DROP VIEW remote.ledger, remote.swelling;
DROP TABLE remote.trap;
DROP SEQUENCE remote.progress;
