--
-- Defaults, ranges and batch sizes, and how a change reaches cached plans.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

SELECT name, boot_val, min_val, context FROM pg_settings WHERE name LIKE 'pxrescan.%' ORDER BY name;

\set VERBOSITY sqlstate
SET pxrescan.batch_size = 0;
SET pxrescan.batch_size = 2000000000;
SET pxrescan.broadcast_size = 0;
SET pxrescan.facts_lifetime = -1;
SET pxrescan.enabled = perhaps;
\set VERBOSITY default

-- Version 14 cannot reserve a prefix.
DO $$
BEGIN
  SET LOCAL pxrescan.bach_size = 10;
  ASSERT current_setting('server_version_num')::int < 150000, 'a misspelt name was accepted';
EXCEPTION WHEN invalid_name THEN NULL;
END $$;

\set join 'SELECT c.id, p.name FROM customers c JOIN products p ON p.id = c.id'
\set semi 'SELECT id FROM customers c WHERE EXISTS (SELECT FROM products WHERE category = c.id)'

-- 24 keys.  Each size governs its own modes only.
SET pxrescan.batch_size = 5;
SELECT compare(:'join'), counters(:'join');
SELECT counters(:'semi');
SET pxrescan.batch_size = 1;
SELECT compare(:'join'), counters(:'join');
RESET pxrescan.batch_size;
SET pxrescan.broadcast_size = 10;
SELECT compare(:'semi'), counters(:'semi');
SELECT counters(:'join');
RESET pxrescan.broadcast_size;

-- The size counts distinct keys, and the cache outlives a batch.
SET pxrescan.batch_size = 4;
SELECT counters($$ SELECT p.name FROM customers c JOIN products p ON p.id = c.favourite $$);
RESET pxrescan.batch_size;

PREPARE prepared_join AS :join;
PREPARE prepared_semi AS :semi;
SELECT counters('EXECUTE prepared_join');
SET pxrescan.batch_size = 12;
SELECT counters('EXECUTE prepared_join');
SET pxrescan.enabled = off;
SELECT count(*) FROM counters('EXECUTE prepared_join');
RESET pxrescan.enabled;
SELECT counters('EXECUTE prepared_join');

-- So does the change back, at the end of a transaction.
SELECT counters('EXECUTE prepared_semi', 'Keys Sent');
BEGIN;
SET LOCAL pxrescan.enable_bc2host = off;
SELECT counters('EXECUTE prepared_semi', 'Keys Sent');
ROLLBACK;
SELECT counters('EXECUTE prepared_semi', 'Keys Sent');
