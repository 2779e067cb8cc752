--
-- The view pxrescan_stats.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

SELECT pxrescan_stats_reset();
\pset tuples_only off
CREATE TEMP VIEW totals AS
SELECT server_name, batches, keys_sent, rows_received, cache_hits, rescans_avoided, fallbacks, wait_ms > 0 AS waited
FROM pxrescan_stats WHERE server_name IN ('east', 'west') ORDER BY server_name;
TABLE totals;

-- 24 driving rows, 3 keys, 14 remote rows.
SELECT count(*) FROM customers c JOIN products p ON p.category = c.region;
TABLE totals;

-- Counts add up, each on its own server, and survive a rollback.
BEGIN;
SELECT count(*) FROM customers c JOIN orders o ON o.customer_id = c.id;
ROLLBACK;
TABLE totals;

-- A plain scan is no batch, but is waited for.  A plain EXPLAIN does not count.
SELECT pxrescan_stats_reset();
SELECT count(*) FROM products;
SELECT batching('SELECT * FROM customers JOIN products USING (id)');
TABLE totals;

-- Writes are counted for each server as their batches are sent.
BEGIN;
INSERT INTO orders SELECT 0, id FROM customers;
ROLLBACK;
SELECT server_name, write_batches, rows_written, wait_ms > 0 AS waited
FROM pxrescan_stats WHERE server_name IN ('east', 'west') ORDER BY server_name;

-- Anyone may look, but not reset or forget.
CREATE ROLE regress_px_user;
SET ROLE regress_px_user;
SELECT keys_sent FROM pxrescan_stats WHERE server_name = 'east';
SELECT pxrescan_stats_reset();
SELECT pxrescan_forget();
RESET ROLE;
DROP ROLE regress_px_user;
