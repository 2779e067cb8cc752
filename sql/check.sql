--
-- What pxrescan_check() says of tables, columns and options.
--
\pset format unaligned
\pset tuples_only on
\set VERBOSITY terse

\set home :DBNAME
CREATE ROLE regress_px_user;
CREATE DATABASE regress_pxrescan_check;
\c regress_pxrescan_check
SET client_min_messages = error;
CREATE EXTENSION postgres_fdw;
CREATE SCHEMA elsewhere;
CREATE EXTENSION pxrescan SCHEMA elsewhere;
CREATE VIEW findings AS
SELECT topic, object, status, detail, fix FROM elsewhere.pxrescan_check()
WHERE topic <> 'preload' AND status <> 'ok';

-- The server leads back to this database.
CREATE SERVER shop FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'HOST', port :'PORT', dbname :'DBNAME');
CREATE USER MAPPING FOR CURRENT_USER SERVER shop OPTIONS (user :'USER');
CREATE SCHEMA remote;
CREATE TABLE remote.items AS SELECT 1 AS id, 2 AS price;

-- A missing table is one finding, and the tables after it are still checked.
CREATE FOREIGN TABLE a_gone (id int, name text) SERVER shop OPTIONS (schema_name 'remote');
CREATE FOREIGN TABLE b_gone (id int, name text) SERVER shop OPTIONS (schema_name 'nowhere', table_name 'items');
CREATE FOREIGN TABLE items (id int, price int) SERVER shop OPTIONS (schema_name 'remote');
SELECT topic, object, status, split_part(detail, ':', 1), fix FROM findings;
SELECT status FROM elsewhere.pxrescan_check() WHERE topic = 'server';

-- A fix with a blank in it does nothing until that is filled in.
SELECT fix FROM findings WHERE object = 'public.b_gone' \gexec
SELECT replace(replace(fix, 'schema_name ...', $$schema_name 'remote'$$), '...', $$'items'$$)
FROM findings WHERE topic = 'table' \gexec
SELECT topic, object, detail, fix FROM findings WHERE topic <> 'statistics';
DROP FOREIGN TABLE a_gone, b_gone;

-- ANALYZE is advised only where the shard has no statistics, and the table is not tiny.
CREATE TABLE remote.stock WITH (autovacuum_enabled = off) AS SELECT generate_series(1, 1000) AS id;
CREATE VIEW remote.in_stock AS TABLE remote.stock;
IMPORT FOREIGN SCHEMA remote LIMIT TO (stock, in_stock) FROM SERVER shop INTO public;
TABLE findings;
ANALYZE remote.stock;
TABLE findings;
DROP FOREIGN TABLE stock, in_stock;
ANALYZE items;

-- A table that the remote user may not look for is not said to be missing.
ALTER SERVER shop OPTIONS (ADD options '-c role=regress_px_user');
TABLE findings;
ALTER SERVER shop OPTIONS (DROP options);

-- A server that has just been dropped is passed over.
GRANT USAGE ON SCHEMA elsewhere TO regress_px_user;
SET ROLE regress_px_user;
SELECT elsewhere.pxrescan_ping(0) IS NULL;
RESET ROLE;

-- No change of type is advised that could reach a local table, and round its values.
CREATE TABLE sharded (id int, price numeric) PARTITION BY LIST (id);
CREATE FOREIGN TABLE part PARTITION OF sharded FOR VALUES IN (1) SERVER shop OPTIONS (schema_name 'remote', table_name 'items');
CREATE FOREIGN TABLE parent (id int, price numeric) SERVER shop OPTIONS (schema_name 'remote', table_name 'items');
CREATE TABLE child () INHERITS (parent);
CREATE FOREIGN TABLE single (id int, price numeric) SERVER shop OPTIONS (schema_name 'remote', table_name 'items');
INSERT INTO child VALUES (2, 2.5);
SELECT object, detail, fix FROM findings WHERE topic = 'column';
SELECT fix FROM findings WHERE fix IS NOT NULL \gexec
TABLE child;
DROP TABLE sharded, child;
DROP FOREIGN TABLE parent;

-- Options that are ignored, on a server or a table.
ALTER SERVER shop OPTIONS (ADD use_remote_estimate 'true', ADD batch_size '10', ADD fetch_size '10000', ADD async_capable 'true');
ALTER FOREIGN TABLE single OPTIONS (ADD use_remote_estimate 'on', ADD batch_size '50');
SELECT object, status, detail, fix FROM elsewhere.pxrescan_check() WHERE topic = 'option';

-- Where pxrescan does not do the work, they may be needed.
SET pxrescan.exclude_tables = single;
SELECT object, detail FROM elsewhere.pxrescan_check() WHERE topic = 'option';
SET pxrescan.exclude_tables = items;
SELECT object, detail FROM elsewhere.pxrescan_check() WHERE topic = 'option';
RESET pxrescan.exclude_tables;
SET pxrescan.exclude_servers = shop;
SELECT count(*) FROM elsewhere.pxrescan_check() WHERE topic = 'option';
SELECT detail FROM elsewhere.pxrescan_check() WHERE topic = 'commit';
RESET pxrescan.exclude_servers;
SET pxrescan.enabled = off;
SELECT topic FROM findings;
RESET pxrescan.enabled;

-- A server with an option that pxrescan does not know is left to postgres_fdw.
UPDATE pg_foreign_server SET srvoptions = srvoptions || '{from_the_future=on}';
SELECT topic, status, detail FROM elsewhere.pxrescan_check() WHERE object = 'shop';

\c :home
DROP DATABASE regress_pxrescan_check WITH (FORCE);
DROP ROLE regress_px_user;
