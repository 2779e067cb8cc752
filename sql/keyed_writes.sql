--
-- A statement that writes to a foreign table, or locks its rows, finds them by keys.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- Discarding caches would also discard what is learned about remote tables.
SET debug_discard_caches = 0;

CREATE TABLE remote.shelves AS SELECT i AS id, i AS place, 0 AS stock FROM generate_series(1, 5000) i;
CREATE INDEX ON remote.shelves (id);
CREATE INDEX ON remote.shelves (place);
CALL mirror('shelves');

-- Another connection, to which a row that this transaction has locked is not free.
CREATE VIEW remote.free_shelves AS SELECT id FROM remote.shelves FOR UPDATE SKIP LOCKED;
CALL mirror('free_shelves', 'west');
CREATE FUNCTION pg_temp.locks(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  how text := batching(statement);
BEGIN
  EXECUTE statement;
  RAISE SQLSTATE 'PX000' USING MESSAGE = format('%s locked; %s', 5000 - (SELECT count(*) FROM free_shelves), how);
EXCEPTION
  WHEN SQLSTATE 'PX000' THEN RETURN SQLERRM;
END $$;

SELECT compare(statement) FROM unnest(ARRAY[
  'UPDATE shelves s SET stock = c.region FROM customers c WHERE s.id = c.id RETURNING s.*, c.name',
  'DELETE FROM shelves s USING customers c WHERE s.id = c.favourite RETURNING s.*',
  'DELETE FROM shelves WHERE id IN (SELECT favourite FROM customers) RETURNING *',
  'UPDATE orders o SET quantity = 0 FROM customers c WHERE o.customer_id = c.id RETURNING o.*',
  'DELETE FROM orders o USING customers c WHERE o.product_id BETWEEN c.favourite AND c.favourite + 1 AND c.id < 4 RETURNING o.*',
  'INSERT INTO shelves SELECT favourite FROM customers c WHERE NOT EXISTS (SELECT FROM shelves WHERE id = c.favourite) RETURNING *']) statement;

-- A chain of joins is batched throughout, unless the write is in a CTE.
\set chain 'INSERT INTO shelves SELECT -o.id, p.id FROM customers c JOIN orders o ON o.customer_id = c.id JOIN products p ON p.id = o.product_id'
SELECT batching(:'chain'), compare(:'chain' || ' RETURNING *');
BEGIN;
:chain;
SELECT count(*), sum(place) = (SELECT sum(product_id) FROM remote.orders WHERE customer_id <= 24) FROM shelves WHERE id < 0;
ROLLBACK;

-- A row that has been moved onto a later key is not found again.
SET pxrescan.batch_size = 2;
SELECT compare('UPDATE shelves s SET place = place + 7 FROM customers c WHERE s.place = c.id RETURNING s.*');
RESET pxrescan.batch_size;

-- Only the rows that are written are locked, where stock locks the table.
SELECT pg_temp.locks('UPDATE shelves s SET stock = 1 FROM customers c WHERE s.id = c.id AND s.place::text LIKE c.region || ''%''');
SET pxrescan.enable_batch_writes = off;
SELECT pg_temp.locks('UPDATE shelves s SET stock = 1 FROM customers c WHERE s.id = c.id');
RESET pxrescan.enable_batch_writes;

-- FOR UPDATE locks the rows of each key, and is left alone if it may stop early.
\set joined 'SELECT * FROM customers c JOIN shelves s USING (id) '
SELECT pg_temp.locks(:'joined' || 'FOR UPDATE OF s'), compare(:'joined' || 'FOR UPDATE OF s');
SELECT pg_temp.locks(:'joined' || 'WHERE s.place > c.region FOR SHARE');
SELECT batching(:'joined' || 'LIMIT 3 FOR UPDATE OF s');
SELECT compare('SELECT * FROM customers c JOIN orders o ON o.customer_id = c.id FOR UPDATE OF o');

-- It is also left alone if a key can fail, since a batch that locks cannot be undone.
SELECT compare('SELECT * FROM customers c JOIN shelves s ON s.id = 100 / c.id FOR UPDATE OF s');

-- Its batches use up no subtransaction ids: every row is locked by the transaction itself.
SET pxrescan.batch_size = 2;
BEGIN;
SELECT count(*) FROM (:joined FOR UPDATE OF s) locked;
SELECT count(DISTINCT xmax::text) FROM remote.shelves WHERE id <= 24;
COMMIT;
RESET pxrescan.batch_size;

-- Where the writes are not put off, keys go to other servers, and to this one before the first write.
CREATE FUNCTION pg_temp.pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER pass BEFORE INSERT OR UPDATE ON shelves FOR EACH ROW EXECUTE FUNCTION pg_temp.pass();
CREATE FOREIGN TABLE western (id int, category int) SERVER west OPTIONS (schema_name 'remote', table_name 'products');
SELECT compare(statement) FROM unnest(ARRAY[
  'INSERT INTO shelves SELECT id, category FROM customers JOIN western USING (id) RETURNING *',
  'INSERT INTO shelves SELECT id, category FROM customers JOIN products USING (id) ORDER BY category RETURNING *',
  'INSERT INTO shelves SELECT id, category FROM customers JOIN products USING (id) RETURNING *',
  'UPDATE shelves s SET place = place + 7 FROM customers c WHERE s.place = c.id RETURNING s.*']) statement;
DROP TRIGGER pass ON shelves;

-- A CTE that writes, and one whose writes come between the keys of another's input.
BEGIN;
SELECT keys_sent() \gset
WITH gone AS (DELETE FROM shelves s USING customers c WHERE s.id = c.id RETURNING s.id)
INSERT INTO shelves SELECT -id FROM gone;
SELECT count(*) FILTER (WHERE id < 0), count(*), keys_sent() FROM shelves;
ROLLBACK;
SELECT batching($$ WITH added AS (INSERT INTO shelves SELECT -id FROM customers RETURNING id)
                   UPDATE products p SET price = 0 FROM added WHERE p.id = -added.id $$);

-- A CTE that only reads cannot come between them.
SELECT batching($$ WITH chosen AS MATERIALIZED (SELECT id FROM customers),
                        gone AS (DELETE FROM shelves s USING chosen c WHERE s.id = c.id RETURNING s.id)
                   SELECT count(*) FROM gone $$);

-- FOR UPDATE needs a privilege that DELETE does not, so such a table is read as stock reads it.
CREATE ROLE regress_px_remover LOGIN;
GRANT USAGE ON SCHEMA remote TO regress_px_remover;
GRANT SELECT, DELETE ON remote.shelves TO regress_px_remover;
CREATE SERVER remover FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'HOST', port :'PORT', dbname :'DBNAME');
CREATE USER MAPPING FOR CURRENT_USER SERVER remover OPTIONS (user 'regress_px_remover');
CREATE FOREIGN TABLE removable (id int) SERVER remover OPTIONS (schema_name 'remote', table_name 'shelves');
SELECT compare('DELETE FROM removable r USING customers c WHERE r.id = c.id RETURNING r.*') FROM generate_series(1, 2);
DROP SERVER remover CASCADE;
DROP OWNED BY regress_px_remover;
DROP ROLE regress_px_remover;
