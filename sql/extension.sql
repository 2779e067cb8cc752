--
-- Creating, checking and dropping the extension, in a database of its own.
--
\pset format unaligned
\pset tuples_only on

\set home :DBNAME
CREATE DATABASE regress_pxrescan_install;
\c regress_pxrescan_install

-- The library needs neither the extension nor postgres_fdw.
LOAD 'pxrescan';
SELECT count(*) FROM pg_am a, LATERAL (SELECT FROM pg_proc WHERE oid = a.amhandler OFFSET 0) p WHERE amname = 'heap';

CREATE EXTENSION postgres_fdw;
CREATE SERVER shop FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'HOST', port :'PORT', dbname :'home');
CREATE USER MAPPING FOR CURRENT_USER SERVER shop OPTIONS (user :'USER');
CREATE FOREIGN TABLE products (id int, name text, price int) SERVER shop OPTIONS (schema_name 'remote');
\set explain 'EXPLAIN (COSTS OFF) SELECT name FROM (VALUES (1), (2)) v(id) JOIN products USING (id)'
:explain;

-- CREATE EXTENSION works at once, and says how to make that last.
\c
CREATE EXTENSION pxrescan;
:explain;

SELECT topic, object, status, regexp_replace(detail, '[0-9.]+ ms|(?<=commits are ).*', '...') AS detail, fix FROM pxrescan_check();

-- The fixes work.
SELECT fix FROM pxrescan_check() WHERE fix IS NOT NULL ORDER BY topic \gexec
\c
:explain;
SELECT topic, status FROM pxrescan_check();
SET pxrescan.enabled = off;
SELECT object, detail, fix FROM pxrescan_check() WHERE status <> 'ok';
RESET pxrescan.enabled;

-- Servers that cannot be used do not stop the check of the others.
CREATE SERVER lost FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'HOST', port :'PORT', dbname 'regress_no_such_database');
CREATE USER MAPPING FOR CURRENT_USER SERVER lost OPTIONS (user :'USER');
CREATE SERVER unmapped FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'HOST', port :'PORT');
CREATE FOREIGN DATA WRAPPER unrelated;
CREATE SERVER unrelated FOREIGN DATA WRAPPER unrelated;
SELECT object, status, split_part(detail, ':', 1) = 'cannot be reached', substring(fix FROM '^\w+ \w+')
FROM pxrescan_check() WHERE topic = 'server';

-- The check has only its caller's privileges and mappings.
CREATE ROLE regress_px_user;
SET ROLE regress_px_user;
SELECT topic, object, status FROM pxrescan_check();
RESET ROLE;
GRANT SELECT ON products TO regress_px_user;
SET ROLE regress_px_user;
SELECT status, fix FROM pxrescan_check() WHERE topic = 'server' AND object = 'shop';
RESET ROLE;

-- Dropping it says how to undo the preload, and creating it again has nothing to say.
DROP EXTENSION pxrescan;
CREATE EXTENSION pxrescan;

-- Both commands keep the other libraries in the list.
ALTER DATABASE regress_pxrescan_install SET session_preload_libraries = 'plpgsql', 'pxrescan';
DROP EXTENSION pxrescan;
ALTER DATABASE regress_pxrescan_install SET session_preload_libraries = 'plpgsql';
CREATE SCHEMA elsewhere;
CREATE EXTENSION pxrescan SCHEMA elsewhere;
SELECT status, fix FROM elsewhere.pxrescan_check() WHERE topic = 'preload';
DROP EXTENSION pxrescan;

-- A database that is still at 1.0.0 works with this library, and a view on its view survives the update.
CREATE EXTENSION pxrescan VERSION '1.0.0';
CREATE VIEW mine AS SELECT * FROM pxrescan_stats WHERE server_name = 'shop';
CREATE FOREIGN TABLE orders (id int, customer_id int) SERVER shop OPTIONS (schema_name 'remote');
SELECT pxrescan_stats_reset();
BEGIN;
INSERT INTO orders VALUES (1, 1), (2, 2), (3, 3);
ROLLBACK;
SELECT name FROM (VALUES (1), (2)) v(id) JOIN products USING (id);
SELECT keys_sent FROM mine;
SELECT topic, status FROM pxrescan_check() WHERE object IN ('shop', 'public.orders');
-- The old check must not take a missing table for so many missing columns.
CREATE FOREIGN TABLE gone (id int) SERVER shop OPTIONS (schema_name 'remote');
SELECT topic, status, detail FROM pxrescan_check() WHERE detail ~ 'gone' OR fix ~ 'DROP';
DROP FOREIGN TABLE gone;
ALTER EXTENSION pxrescan UPDATE;
SELECT extversion FROM pg_extension WHERE extname = 'pxrescan';
SELECT topic, status FROM pxrescan_check() WHERE object IN ('shop', 'public.orders');
SET ROLE regress_px_user;
SELECT keys_sent, write_batches, rows_written FROM pxrescan_stats WHERE server_name = 'shop';
RESET ROLE;
SELECT keys_sent FROM mine;
SELECT (SELECT string_agg(concat_ws(' ', attnum, attname, atttypid::regtype), ', ' ORDER BY attnum)
        FROM pg_attribute WHERE attrelid = view)
FROM unnest('{mine, pxrescan_stats}'::regclass[]) view;

-- So does one at 1.1.0, whose check says nothing of commits until it is updated.
SET client_min_messages = error;
DROP EXTENSION pxrescan CASCADE;
CREATE EXTENSION pxrescan VERSION '1.1.0';
SELECT topic, status FROM pxrescan_check() WHERE object = 'shop';
ALTER EXTENSION pxrescan UPDATE;
SELECT topic, status FROM pxrescan_check() WHERE object = 'shop';

\c :home
DROP DATABASE regress_pxrescan_install WITH (FORCE);
DROP ROLE regress_px_user;
