-- Loads the coordinator: the alerts, which drive every query, and a copy of the
-- shards' tables in the schema all_local.

\ir rows.sql

CREATE EXTENSION postgres_fdw;

CREATE TABLE alerts (id int PRIMARY KEY, device_id int, serial uuid, device_name text);
INSERT INTO alerts
SELECT n, d.id, d.serial, d.name
FROM generate_series(1, 1000) n JOIN all_devices d ON d.id = 1 + n * 7919 % 40000
ORDER BY n;

CREATE SCHEMA all_local;
SET search_path = all_local, public;
\ir tables.sql

INSERT INTO sites SELECT * FROM all_sites;
INSERT INTO devices SELECT * FROM all_devices;
INSERT INTO readings SELECT * FROM all_readings;

VACUUM ANALYZE alerts, sites, devices, readings;
