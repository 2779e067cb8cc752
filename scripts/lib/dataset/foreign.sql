-- Declares the shards' tables on the coordinator, in the schema :schema.
--
-- Each of the :ports becomes a server, :schema_0, :schema_1 and so on, with any
-- further :options.  The first :shards of them hold the data set.

CREATE SCHEMA :"schema";
SET search_path = :"schema";

SELECT format('CREATE SERVER %I FOREIGN DATA WRAPPER postgres_fdw
               OPTIONS (host ''127.0.0.1'', port %L, dbname ''postgres'' %s)',
              server, port, :'options'),
       format('CREATE USER MAPPING FOR CURRENT_USER SERVER %I', server)
FROM string_to_table(:'ports', ' ') WITH ORDINALITY AS ports (port, n),
     concat(:'schema', '_', n - 1) AS server
\gexec

\set first_server :schema _0
IMPORT FOREIGN SCHEMA public LIMIT TO (sites, devices)
FROM SERVER :"first_server" INTO :"schema";

CREATE TABLE readings (LIKE all_local.readings) PARTITION BY HASH (device_id);
SELECT format('CREATE FOREIGN TABLE readings_%1$s PARTITION OF readings
               FOR VALUES WITH (MODULUS %2$s, REMAINDER %1$s)
               SERVER %3$I OPTIONS (schema_name ''public'', table_name ''readings'')',
              shard, :shards, :'schema' || '_' || shard)
FROM generate_series(0, :shards - 1) shard
\gexec

ANALYZE sites, devices, readings;
