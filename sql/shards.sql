--
-- All three modes against separate instances.
--
\pset format unaligned
\pset tuples_only on

-- scripts/test names two in PX_SHARD_PORTS.  Otherwise two databases of this one stand in.
\set ports `echo "$PX_SHARD_PORTS"`
SELECT coalesce(nullif(split_part(:'ports', ' ', 1), ''), :'PORT') AS port_0,
       coalesce(nullif(split_part(:'ports', ' ', 2), ''), :'PORT') AS port_1,
       :'PORT' AS home_port, :'DBNAME' AS home \gset

\c postgres - - :port_0
CREATE DATABASE regress_pxrescan_0;
\c regress_pxrescan_0
CREATE TABLE events AS SELECT i AS id, i % 1000 AS account FROM generate_series(0, 5999, 2) i;
CREATE INDEX ON events (account);
ANALYZE events;

\c postgres - - :port_1
CREATE DATABASE regress_pxrescan_1;
\c regress_pxrescan_1
CREATE TABLE events AS SELECT i AS id, i % 1000 + 1000 AS account FROM generate_series(0, 5999, 2) i;
CREATE INDEX ON events (account);
ANALYZE events;

\c :home - - :home_port
LOAD 'pxrescan';
SET debug_discard_caches = 0;
CREATE SERVER shard_0 FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'HOST', port :'port_0', dbname 'regress_pxrescan_0');
CREATE SERVER shard_1 FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'HOST', port :'port_1', dbname 'regress_pxrescan_1');
CREATE USER MAPPING FOR CURRENT_USER SERVER shard_0 OPTIONS (user :'USER');
CREATE USER MAPPING FOR CURRENT_USER SERVER shard_1 OPTIONS (user :'USER');
CREATE TABLE events (id int, account int) PARTITION BY RANGE (account);
CREATE FOREIGN TABLE events_0 PARTITION OF events FOR VALUES FROM (0) TO (1000) SERVER shard_0 OPTIONS (table_name 'events');
CREATE FOREIGN TABLE events_1 PARTITION OF events FOR VALUES FROM (1000) TO (2000) SERVER shard_1 OPTIONS (table_name 'events');
ANALYZE events;

-- An even account has 6 events, and an odd one none.
CREATE TEMP TABLE watchlist AS SELECT unnest('{2, 3, 4, 1002, 1003, 2, 5000}'::int[]) AS account;
ANALYZE watchlist;
\set join 'SELECT * FROM watchlist JOIN events USING (account)'
SELECT compare(:'join');
SELECT server_name, batches, keys_sent, rows_received FROM pxrescan_stats WHERE server_name LIKE 'shard%' ORDER BY 1;
SELECT counters(:'join', 'Batches', 'Round Trips');
SELECT compare($$ SELECT * FROM watchlist JOIN events_0 USING (account) $$);
SELECT compare($$ SELECT * FROM watchlist w WHERE NOT EXISTS (SELECT FROM events WHERE account = w.account) $$);

-- Batches use postgres_fdw's connections, and so see its uncommitted writes.
BEGIN;
INSERT INTO events VALUES (-1, 3), (-2, 1003);
SELECT account, (SELECT min(id) FROM events WHERE account = w.account) FROM watchlist w;
ROLLBACK;
SELECT compare(:'join');
SELECT server_name FROM postgres_fdw_get_connections() ORDER BY 1;

DROP SERVER shard_0, shard_1 CASCADE;
\c postgres - - :port_0
DROP DATABASE regress_pxrescan_0 WITH (FORCE);
\c postgres - - :port_1
DROP DATABASE regress_pxrescan_1 WITH (FORCE);
