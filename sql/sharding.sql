--
-- Making shards, running commands on them, and finding what they lack.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never

-- A shard's table has its partition's name, so these are in databases of their own.
SELECT current_database() || '_a' AS a, current_database() || '_b' AS b \gset
CREATE DATABASE :"a";
CREATE DATABASE :"b";
CREATE SERVER "shard a" FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'HOST', port :'PORT', dbname :'a');
CREATE SERVER shard_b FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host :'HOST', port :'PORT', dbname :'b');
CREATE USER MAPPING FOR PUBLIC SERVER "shard a" OPTIONS (user :'USER', password_required 'false');
CREATE USER MAPPING FOR PUBLIC SERVER shard_b OPTIONS (user :'USER', password_required 'false');
CREATE FOREIGN TABLE indexes_b (tablename name, indexdef text) SERVER shard_b OPTIONS (schema_name 'pg_catalog', table_name 'pg_indexes');
CREATE FOREIGN TABLE tables_a (tablename name) SERVER "shard a" OPTIONS (schema_name 'pg_catalog', table_name 'pg_tables');
CREATE VIEW pg_temp.findings AS
SELECT topic, object, detail, fix FROM pxrescan_check() WHERE status <> 'ok' AND object LIKE '%Tickets%';

CREATE TABLE "Tickets%s" (
  tenant int, id bigint GENERATED ALWAYS AS IDENTITY, code text COLLATE "C" NOT NULL DEFAULT 'x' CHECK (code NOT LIKE '%s'),
  twice int GENERATED ALWAYS AS (tenant * 2) STORED, PRIMARY KEY (tenant, id), UNIQUE (tenant, code)) PARTITION BY HASH (tenant);
CREATE INDEX ON "Tickets%s" (lower(code)) WHERE id % 2 = 0;
CREATE UNIQUE INDEX by_code ON "Tickets%s" (code DESC, tenant);
\set t '''"Tickets%s"'''

-- A failure on one server leaves nothing on another.
SELECT pxrescan_create_shards(:t, '{shard a, no such server}');
ALTER SERVER shard_b OPTIONS (ADD options '-c default_transaction_read_only=on');
SELECT pxrescan_create_shards(:t, '{shard a, shard_b}');
ALTER SERVER shard_b OPTIONS (DROP options);
SELECT pxrescan_create_shards(:t, '{}');
SELECT pxrescan_create_shards('customers', '{east}');
SELECT (SELECT count(*) FROM tables_a WHERE tablename LIKE 'Tickets%'), (SELECT count(*) FROM pg_partition_tree(:t));

SELECT pxrescan_create_shards(:t, ARRAY['shard a', 'shard_b', 'shard a']);
SELECT pxrescan_create_shards(:t, '{shard a}');
SELECT indexdef FROM indexes_b WHERE tablename LIKE 'Tickets%' ORDER BY 1;
SELECT indexdef FROM pg_indexes WHERE tablename = 'Tickets%s' ORDER BY 1;
TABLE pg_temp.findings;

-- The key stays declared, and the shards enforce all that the table had.
INSERT INTO "Tickets%s" (tenant, code) SELECT n, 'code ' || n FROM generate_series(1, 30) n;
SELECT tableoid::regclass, count(*) FROM "Tickets%s" GROUP BY 1 ORDER BY 1;
SELECT code, twice FROM "Tickets%s" WHERE id = 7 GROUP BY tenant, id;

-- The shards group by the columns that depend on the key too.
SELECT sent(query), explain_json(query, 'VERBOSE')::text ~ 'Remote SQL": "[^\n]*GROUP BY' FROM unnest(ARRAY[
  'SELECT code, count(*), rank() OVER (ORDER BY twice) FROM "Tickets%s" WHERE tenant = 7 GROUP BY tenant, id HAVING length(code) > 0',
  'SELECT a.code, count(b.id) FROM "Tickets%s" a LEFT JOIN "Tickets%s" b ON b.tenant = a.tenant AND b.id < a.id GROUP BY a.tenant, a.id',
  'SELECT pg_column_size(t) FROM "Tickets%s" t WHERE tenant = 7 GROUP BY tenant, id']) query;
INSERT INTO "Tickets%s" OVERRIDING SYSTEM VALUE VALUES (7, 7, 'new')
ON CONFLICT ON CONSTRAINT "Tickets%s_pkey" DO UPDATE SET code = excluded.code RETURNING *;
INSERT INTO "Tickets%s" (tenant, code) VALUES (7, 'new');
INSERT INTO "Tickets%s" (tenant, code) VALUES (7, 'news');

-- A command is part of the caller's transaction, and cannot end it.
BEGIN;
SELECT pxrescan_run_on_shards(:t, 'UPDATE %s SET code = code || ''%%s!'' WHERE id % 2 = 0; DELETE FROM %s WHERE id > 4');
SELECT id, code FROM "Tickets%s" ORDER BY id;
ROLLBACK;
SELECT pxrescan_run_on_shards(:t, 'DELETE FROM %s; COMMIT');
SELECT count(*) FROM "Tickets%s";

-- It takes a grant, and ownership.
CREATE ROLE regress_sharder;
SET ROLE regress_sharder;
SELECT pxrescan_run_on_shards(:t, 'SELECT');
SELECT pxrescan_create_shards(:t, '{east}');
SELECT * FROM pxrescan_check_rows(:t);
RESET ROLE;
GRANT EXECUTE ON FUNCTION pxrescan_run_on_shards, pxrescan_create_shards TO regress_sharder;
SET ROLE regress_sharder;
SELECT pxrescan_run_on_shards(:t, 'SELECT');
SELECT pxrescan_create_shards(:t, '{east}');
RESET ROLE;
DROP OWNED BY regress_sharder;
DROP ROLE regress_sharder;

-- What a migration has left undone is found, and each fix works.
CREATE INDEX ON "Tickets%s" (twice) WHERE code LIKE '%s';
ALTER TABLE "Tickets%s" ADD priority int DEFAULT 3, DROP CONSTRAINT "Tickets%s_pkey";
SELECT pxrescan_run_on_shards('"Tickets%s_1"', 'CREATE INDEX ON %s (id)');
SELECT topic, object, detail FROM pg_temp.findings ORDER BY 1, 2, 3;
SELECT fix FROM pg_temp.findings ORDER BY topic, object, detail \gexec
TABLE pg_temp.findings;
SELECT sum(priority) FROM "Tickets%s";

-- Misplaced rows are counted on the shard, which returns one row and not its keys.
SELECT pxrescan_run_on_shards(:t, 'INSERT INTO %s (tenant, id, code) SELECT n, n, n FROM generate_series(-500, -1) n');
SET compute_query_id = on;
SELECT pxrescan_stats_reset();
SELECT * FROM pxrescan_check_rows(:t);
SELECT sum(rows_received) < 100 FROM pxrescan_statements;
RESET compute_query_id;
SELECT r, count(*) FILTER (WHERE NOT satisfies_hash_partition(:t::regclass, 3, r, n))
FROM generate_series(0, 2) r, generate_series(-500, -1) n GROUP BY r ORDER BY r;

-- The same for several keys with nulls, beneath a range; and here for an enum.
CREATE TYPE remote.tone AS ENUM ('low', 'mid', 'high');
CREATE TABLE remote.mixed AS
SELECT n, nullif(n % 5, 0)::bigint AS a, nullif('k' || n % 7, 'k0') AS b, (enum_range(NULL::remote.tone))[n % 3 + 1] AS tone
FROM generate_series(1, 200) n;
CREATE TABLE mixed (LIKE remote.mixed) PARTITION BY RANGE (n);
CREATE TABLE mixed_low PARTITION OF mixed FOR VALUES FROM (1) TO (150) PARTITION BY HASH (a, b, (n % 2));
CREATE TABLE mixed_rest PARTITION OF mixed DEFAULT PARTITION BY HASH (tone);
CREATE FOREIGN TABLE mixed_1 PARTITION OF mixed_low FOR VALUES WITH (MODULUS 3, REMAINDER 1)
  SERVER east OPTIONS (schema_name 'remote', table_name 'mixed');
CREATE FOREIGN TABLE mixed_2 PARTITION OF mixed_rest FOR VALUES WITH (MODULUS 2, REMAINDER 0)
  SERVER west OPTIONS (schema_name 'remote', table_name 'mixed');
SELECT partition, misplaced = (SELECT count(*) FROM remote.mixed WHERE NOT CASE partition WHEN 'mixed_1'::regclass
         THEN n < 150 AND satisfies_hash_partition('mixed_low'::regclass, 3, 1, a, b, n % 2)
         ELSE n >= 150 AND satisfies_hash_partition('mixed_rest'::regclass, 2, 0, tone) END)
FROM pxrescan_check_rows('mixed');

DROP VIEW pg_temp.findings;
DROP TABLE "Tickets%s", mixed, remote.mixed;
DROP TYPE remote.tone;
DROP SERVER "shard a", shard_b CASCADE;
DROP DATABASE :"a" WITH (FORCE);
DROP DATABASE :"b" WITH (FORCE);
