--
-- The view pxrescan_stats.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- What earlier tests have learned would change the counts.
SELECT pxrescan_forget();

-- postgres_fdw's connections cannot be recognised while caches are being discarded.
SET debug_discard_caches = 0;
SELECT count(*) FROM orders \gset
RESET debug_discard_caches;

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

-- A scan without keys is a pull, however many trips it takes.
CREATE TEMP VIEW traffic AS
SELECT server_name, pulls, switched_pulls, rows_pulled, rows_received, round_trips
FROM pxrescan_stats WHERE server_name IN ('east', 'west') ORDER BY server_name;
BEGIN;
SELECT pxrescan_stats_reset();
SET pxrescan.enable_shard_work = off;
SELECT count(*) FROM (SELECT * FROM products OFFSET 0) p;
RESET pxrescan.enable_shard_work;
TABLE traffic;
COMMIT;

-- Each partition counts on its own server.  One trip asks them all, and one commits.
SELECT pxrescan_stats_reset();
SET pxrescan.enable_shard_work = off;
SELECT count(*) FROM (SELECT * FROM orders WHERE customer_id < 25 OFFSET 0) o;
RESET pxrescan.enable_shard_work;
TABLE traffic;

-- A table that was to be sent keys, and was read whole after all, is a pull too.
CREATE TABLE remote.misfits AS SELECT i::numeric AS id FROM generate_series(1, 5000) i;
CREATE FOREIGN TABLE misfits (id int) SERVER west OPTIONS (schema_name 'remote');
SELECT pxrescan_stats_reset();
SELECT counters('SELECT * FROM customers JOIN misfits USING (id)', 'Switched to Pull');
SELECT server_name, pulls, switched_pulls, rows_pulled, rows_received FROM traffic;
DROP FOREIGN TABLE misfits;
DROP TABLE remote.misfits;

-- A wait counts even if it ends in an error.
CREATE VIEW remote.broken AS SELECT 1 / (id - id) AS id FROM remote.products;
CALL mirror('broken', 'west');
SELECT pxrescan_stats_reset();
\set VERBOSITY terse
TABLE broken;
SELECT round_trips, wait_ms > 0 AS waited FROM pxrescan_stats WHERE server_name = 'west';
DROP FOREIGN TABLE broken;
DROP VIEW remote.broken;

-- Writes are counted for each server as their batches are sent.
BEGIN;
INSERT INTO orders SELECT 0, id FROM customers;
ROLLBACK;
SELECT server_name, write_batches, rows_written, wait_ms > 0 AS waited
FROM pxrescan_stats WHERE server_name IN ('east', 'west') ORDER BY server_name;

-- Another connection sees the same counts, and adds to them.
\c
SELECT sum(rows_written) FROM pxrescan_stats;
BEGIN;
INSERT INTO orders SELECT 0, id FROM customers;
ROLLBACK;
\c
SELECT sum(rows_written) FROM pxrescan_stats;

-- Anyone may look, but not reset or forget.
CREATE ROLE regress_px_user;
SET ROLE regress_px_user;
SELECT keys_sent FROM pxrescan_stats WHERE server_name = 'east';
SELECT pxrescan_stats_reset();
SELECT pxrescan_forget();
RESET ROLE;
DROP ROLE regress_px_user;
