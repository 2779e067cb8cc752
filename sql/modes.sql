--
-- The three modes, and the settings that switch them off.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

\set single 'SELECT c.id, p.name FROM customers c JOIN products p ON p.id = c.favourite'
\set sharded 'SELECT c.id, o.id FROM customers c JOIN orders o ON o.customer_id = c.id'
\set semi 'SELECT id FROM customers c WHERE EXISTS (SELECT FROM orders WHERE customer_id = c.id)'
\set anti 'SELECT id FROM customers c WHERE NOT EXISTS (SELECT FROM products WHERE id = c.favourite)'

SELECT outline(:'single');
SELECT compare(:'single');
SELECT counters(:'single');

SELECT outline(:'sharded');
SELECT compare(:'sharded');
SELECT counters(:'sharded');

-- A broadcast brings back one row for a key that matches, however many orders it has.
SELECT outline(:'semi');
SELECT compare(:'semi');
SELECT counters(:'semi');
SELECT outline(:'anti');
SELECT compare(:'anti');

-- Each switch affects its own mode only.
CREATE TEMP TABLE queries AS
SELECT * FROM (VALUES ('single', :'single'), ('sharded', :'sharded'),
                      ('semi', :'semi'), ('anti', :'anti')) v(name, query);
SET pxrescan.enable_batch_join = off;
SELECT name, compare(query) FROM queries;
RESET pxrescan.enable_batch_join;

SET pxrescan.enable_px_batch_rescan = off;
SELECT name, compare(query) FROM queries;
RESET pxrescan.enable_px_batch_rescan;

-- Semi and anti joins then use the other two modes.
SET pxrescan.enable_bc2host = off;
SELECT name, compare(query) FROM queries;
RESET pxrescan.enable_bc2host;

SET pxrescan.enabled = off;
SELECT name, batching(query) FROM queries;
