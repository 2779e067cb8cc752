--
-- Cursors: paused, interleaved, scrolled, held and positioned.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on
SELECT keys_sent() \gset

\set query 'SELECT id, (SELECT name FROM products WHERE id = c.id) FROM generate_series(1, 24) c(id)'
\set on_table 'SELECT id, (SELECT name FROM products WHERE id = c.id) FROM customers c'

-- Two cursors and a plain query take turns on one connection.
SET pxrescan.batch_size = 2;
BEGIN;
DECLARE one NO SCROLL CURSOR FOR :query WHERE id <= 5;
DECLARE two CURSOR FOR SELECT c.id, o.id FROM customers c LEFT JOIN orders o ON o.customer_id = c.id WHERE c.id <= 3;
FETCH 1 FROM one;
FETCH 2 FROM two;
SELECT name FROM products WHERE id = 99;
FETCH 3 FROM one;
FETCH ALL FROM two;
FETCH ALL FROM one;
COMMIT;
SELECT keys_sent();

-- A cursor outlives the savepoint in which it sent a batch, and an error there.
BEGIN;
DECLARE one NO SCROLL CURSOR FOR :query WHERE id <= 5;
SAVEPOINT inside;
FETCH 1 FROM one;
SELECT 1 / 0;
ROLLBACK TO inside;
FETCH ALL FROM one;
COMMIT;
SELECT keys_sent();
RESET pxrescan.batch_size;

-- A driving row that is never fetched raises no error.
BEGIN;
DECLARE one NO SCROLL CURSOR FOR :query WHERE 10 / (4 - id) <> 0;
FETCH 3 FROM one;
COMMIT;
SELECT keys_sent();

-- Backward.
BEGIN;
DECLARE one SCROLL CURSOR FOR :query;
FETCH 3 FROM one;
FETCH BACKWARD 2 FROM one;
FETCH LAST FROM one;
FETCH ABSOLUTE 2 FROM one;
DECLARE two SCROLL CURSOR FOR SELECT c.id, p.name FROM customers c JOIN products p USING (id);
FETCH 2 FROM two;
FETCH PRIOR FROM two;
FETCH LAST FROM two;
COMMIT;
SELECT batching('DECLARE one SCROLL CURSOR FOR ' || :'query');
SELECT batching('DECLARE two SCROLL CURSOR FOR SELECT c.id, p.name FROM customers c JOIN products p USING (id)');

-- Held past the end of its transaction.
SELECT keys_sent() \gset
BEGIN;
DECLARE held CURSOR WITH HOLD FOR SELECT c.id, p.name FROM customers c JOIN products p USING (id) WHERE c.id <= 3;
FETCH 1 FROM held;
COMMIT;
FETCH ALL FROM held;
CLOSE held;
SELECT keys_sent();

-- CURRENT OF names the row that was fetched, and not the last one read.
SELECT batching('DECLARE one NO SCROLL CURSOR FOR ' || :'on_table');
BEGIN;
DECLARE one NO SCROLL CURSOR FOR :on_table;
FETCH 2 FROM one;
UPDATE customers SET name = 'current' WHERE CURRENT OF one RETURNING id;
DECLARE two CURSOR FOR SELECT c.id, p.name FROM customers c JOIN products p USING (id) WHERE c.id > 10 FOR UPDATE OF c;
FETCH 2 FROM two;
DELETE FROM customers WHERE CURRENT OF two RETURNING id;
ROLLBACK;

-- So it does over an index-only scan, whose slot has no ctid.
BEGIN;
SET LOCAL enable_seqscan = off;
SET LOCAL enable_bitmapscan = off;
\set declare 'DECLARE indexed NO SCROLL CURSOR FOR SELECT id, (SELECT name FROM products WHERE id = c.id) FROM customers c WHERE id > 4'
SELECT outline(:'declare');
:declare;
FETCH 3 FROM indexed;
UPDATE customers SET name = 'current' WHERE CURRENT OF indexed RETURNING id;
ROLLBACK;

-- Stepping back over a remote subquery's filter might not find the same rows again.
SELECT batching($$ DECLARE c SCROLL CURSOR FOR SELECT (SELECT name FROM products WHERE id = c.id) FROM customers c
                   WHERE 0 < (SELECT count(*) FROM orders WHERE customer_id = c.id) $$);

-- A window function reads the row after its frame, but does not compute its argument.
BEGIN;
DECLARE running CURSOR FOR
SELECT id, sum((SELECT 100 / (5 - category) FROM products WHERE id = c.id)) OVER (ORDER BY id) FROM customers c;
FETCH 4 FROM running;
ROLLBACK;
