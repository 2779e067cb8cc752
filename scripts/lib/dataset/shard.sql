-- Loads shard number :shard of :shards.  Each has its hash partition of the
-- readings, and shard 0 has the sites and devices too.

\ir rows.sql
\ir tables.sql

CREATE TEMPORARY TABLE layout (device_id int) PARTITION BY HASH (device_id);

INSERT INTO sites SELECT * FROM all_sites WHERE :shard = 0;
INSERT INTO devices SELECT * FROM all_devices WHERE :shard = 0;
INSERT INTO readings SELECT * FROM all_readings
WHERE satisfies_hash_partition('layout'::regclass, :shards, :shard, device_id);

VACUUM ANALYZE sites, devices, readings;
