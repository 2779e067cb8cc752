--
-- Filters that postgres_fdw keeps local, and that are sent all the same.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- Discarding caches would also discard what is learned about remote tables.
SET debug_discard_caches = 0;

-- One event in 100 is recent.
CREATE TABLE remote.happenings AS
SELECT i AS id, i % 50 AS org, now() - CASE WHEN i % 100 = 0 THEN 1 ELSE 400 END * interval '1 day' AS at,
       nullif(i % 7, 0) AS a, nullif(i % 11, 0) AS b, CASE WHEN i <= 3 THEN current_user::text END AS owner
FROM generate_series(1, 1000) i;
CALL mirror('happenings');
CREATE TABLE remote.nothing (id int);
CALL mirror('nothing');
CREATE FUNCTION org() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT min(id) + 6 FROM customers); END';
SET app.org = 7;

-- Stable expressions go as parameters, and an aggregate or a LIMIT goes with them.
SELECT sent(format('SELECT id FROM happenings WHERE %s', condition))
FROM unnest(ARRAY[$$ at > now() - interval '7 days' $$, $$ org = current_setting('app.org')::int $$, 'org = org()',
                  $$ org = ANY (string_to_array(current_setting('app.org') || ',8', ',')::int[]) $$,
                  'owner = current_user', 'id < 4 OR org = org()']) condition;
SELECT sent($$ SELECT count(*) FROM happenings WHERE at > now() - interval '7 days' $$);
SELECT sent($$ SELECT id FROM happenings WHERE org = org() ORDER BY id LIMIT 2 $$, true);
SELECT sent($$ SELECT id FROM orders WHERE placed < to_date('2020-02-10', 'YYYY-MM-DD') $$);
SELECT sent($$ SELECT count(*) FROM orders WHERE customer_id = org() $$);
SELECT compare($$ SELECT c.id, o.id FROM customers c JOIN orders o ON o.customer_id = c.id WHERE o.quantity = org() - 4 $$),
       counters($$ SELECT c.id, o.id FROM customers c JOIN orders o ON o.customer_id = c.id WHERE o.quantity = org() - 4 $$, 'Rows Received');

-- They are computed under the user's settings, and not those that values travel in.
SET DateStyle = 'German';
SELECT sent($$ SELECT id FROM happenings WHERE id = length(current_setting('DateStyle') || current_setting('search_path')) $$);
RESET DateStyle;

-- An error is raised only where stock comes to it.
SELECT sent($$ SELECT id FROM nothing WHERE coalesce(id, current_setting('app.unset')::int) = id $$);
SELECT sent($$ SELECT id FROM happenings WHERE coalesce(id, current_setting('app.unset')::int) = id $$);
SELECT sent($$ SELECT id FROM happenings WHERE coalesce(a, current_setting('app.unset')::int) = id $$);
SET plan_cache_mode = force_generic_plan;
PREPARE in_org(int) AS SELECT count(*) FROM happenings WHERE org = current_setting('app.org')::int AND id <= $1;
SELECT fetched('EXECUTE in_org(100)');
SET app.org = 0;
EXECUTE in_org(1000);
SET app.org = 'none';
EXECUTE in_org(0);
EXECUTE in_org(1);
SET app.org = 7;
EXECUTE in_org(100);

-- A cached plan follows a function that is replaced, and a cursor the setting at its first FETCH.
CREATE FUNCTION ceiling_id() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN 3; END';
PREPARE below AS SELECT count(*) FROM happenings WHERE id <= ceiling_id();
EXECUTE below;
CREATE SEQUENCE ticks;
CREATE OR REPLACE FUNCTION ceiling_id() RETURNS int LANGUAGE plpgsql AS $$ BEGIN RETURN nextval('ticks'); END $$;
EXECUTE below;
RESET plan_cache_mode;
BEGIN;
DECLARE late CURSOR FOR SELECT min(id) FROM happenings WHERE org = current_setting('app.org')::int;
SET LOCAL app.org = 9;
FETCH late;
COMMIT;

-- Stock computes the select list for the rows that an OFFSET skips.
\set skipping 'FROM happenings WHERE org = org() OFFSET 15'
SELECT sent('SELECT org ' || :'skipping');
SELECT sent('SELECT 100 / (id - 7) ' || :'skipping');
CREATE SEQUENCE counted;
SELECT count(*), min(n) FROM (SELECT nextval('counted') AS n :skipping) s;
SELECT count(*), min(n) FROM (SELECT (SELECT nextval('counted') WHERE id > 0) AS n :skipping) s;
DROP SEQUENCE counted;

-- A policy's condition is sent like any other.
CREATE ROLE regress_px_tenant;
CREATE USER MAPPING FOR regress_px_tenant SERVER east OPTIONS (user :'USER', password_required 'false');
CREATE TABLE leases (id int, org int) PARTITION BY LIST (org);
CREATE FOREIGN TABLE leases_all PARTITION OF leases DEFAULT SERVER east OPTIONS (schema_name 'remote', table_name 'happenings');
ALTER TABLE leases ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON leases USING (org = current_setting('app.org')::int);
GRANT SELECT ON leases TO regress_px_tenant;
SET ROLE regress_px_tenant;
SELECT sent('SELECT id FROM leases');
RESET ROLE;
DROP OWNED BY regress_px_tenant;
DROP ROLE regress_px_tenant;

-- COALESCE and its like, with a NULL in every position.
SELECT sent(format('SELECT id FROM happenings WHERE %s', condition))
FROM unnest(ARRAY['coalesce(a, b) = 9', 'coalesce(a, b, 0) < 1', 'coalesce(a, b) IS NULL', 'nullif(a, b) IS NULL',
                  'nullif(a, 3) > 5', 'greatest(a, b) <= 1', 'least(a, b, org) = 6', 'NOT coalesce(a > 1, true)',
                  'greatest(a, b) = least(a, b)']) condition;

-- Every half hour around both changes of the clocks, and in the summer between.
CREATE TABLE remote.clocks AS
SELECT wall AT TIME ZONE 'UTC' AS at, wall, wall::date AS day
FROM unnest('{2024-03-05, 2024-07-01, 2024-10-29}'::timestamp[]) start, generate_series(start, start + '10 days', '30 min') wall;
CALL mirror('clocks');
SET TimeZone = 'America/New_York';
SELECT sent(format('SELECT at FROM clocks WHERE %s', condition))
FROM unnest(ARRAY[$$ at >= date '2024-11-07' $$, $$ timestamp '2024-03-10 02:30' = at $$,
                  $$ wall = timestamptz '2024-07-04 12:00' $$, $$ wall = timestamptz '2024-03-10 07:30+00' $$,
                  $$ day > timestamptz '2024-11-06 12:00' $$, $$ at::date = '2024-07-04' $$,
                  $$ at::date = '2024-11-03' $$, $$ coalesce(at, now())::date < '2024-03-06' $$]) condition;
SELECT count(*), count(*) FILTER (WHERE compare(format('SELECT at FROM clocks WHERE %s %s %s', expr, op, value)) !~ '^same rows')
FROM (VALUES ('wall', $$ timestamptz '2024-03-10 07:15+00' $$), ('wall', $$ timestamptz '2024-11-03 05:45+00' $$),
             ('at::timestamp', $$ timestamp '2024-11-03 01:30' $$), ('at::timestamp', $$ timestamp '2024-03-10 02:30' $$),
             ('at::date', $$ timestamptz '2024-03-10 12:00' $$), ('wall', $$ timestamptz 'infinity' $$)) v(expr, value),
     unnest('{<, <=, =, >=, >}'::text[]) op;
RESET TimeZone;

-- An enum with the same labels, in any order, can use the remote index.
CREATE TYPE humour AS ENUM ('sad', 'calm', 'glad');
CREATE TABLE remote.humours AS SELECT i AS id, (enum_range(NULL::humour))[nullif(i % 4, 0)] AS humour FROM generate_series(1, 100) i;
CALL mirror('humours');
SELECT sent(format('SELECT id FROM humours WHERE %s', condition))
FROM unnest(ARRAY[$$ humour = 'sad' $$, $$ humour NOT IN ('sad', 'glad') $$, 'humour IS NULL',
                  $$ humour = enum_first(NULL::humour) $$, $$ humour > 'sad' $$]) condition;
SELECT node ->> 'Remote SQL'
FROM nodes_of(explain_json($$ SELECT count(*) FROM humours WHERE humour IN ('sad', 'glad') $$, 'VERBOSE') -> 'Plan');

-- A member of a LATERAL UNION ALL may be restricted by another table's columns.
SELECT split_part(compare(format($$
  SELECT x.id FROM humours o, LATERAL (SELECT o.humour AS other, o.id AS n, * FROM humours UNION ALL SELECT humour, id, * FROM humours) x
  WHERE o.id < 4 AND (%s) $$, condition)), ';', 1)
FROM unnest(ARRAY[$$ other = 'sad' $$, $$ n = 1 OR x.humour = 'sad' $$]) condition;

-- A cached plan follows a label that is renamed.
CREATE TEMP VIEW sad AS SELECT id FROM humours WHERE humour = 'sad';
PREPARE of_sad AS SELECT count(*) FROM sad;
SELECT fetched('EXECUTE of_sad');
EXECUTE of_sad;
ALTER TYPE humour RENAME VALUE 'sad' TO 'blue';
EXECUTE of_sad;
ALTER TYPE humour RENAME VALUE 'blue' TO 'sad';
DROP VIEW sad;

-- Where the labels differ, the first plan is replaced, and later ones compare here.
CREATE TYPE temper AS ENUM ('glad', 'sad', 'calm', 'wild');
CREATE TYPE gloom AS ENUM ('sad', 'calm');
CREATE FOREIGN TABLE tempers (id int, humour temper) SERVER east OPTIONS (schema_name 'remote', table_name 'humours');
CREATE FOREIGN TABLE glooms (id int, humour gloom) SERVER east OPTIONS (schema_name 'remote', table_name 'humours');
SELECT fetched($$ SELECT id FROM tempers WHERE humour IN ('wild', 'sad') $$);
SELECT sent($$ SELECT id FROM tempers WHERE humour IN ('wild', 'sad') $$);
SELECT sent($$ SELECT id FROM glooms WHERE humour = 'sad' $$) FROM generate_series(1, 2);

-- A column that is declared differently is compared here, with remote estimates too.
CREATE FOREIGN TABLE roughly (id int, price numeric(8, 0)) SERVER east OPTIONS (schema_name 'remote', table_name 'products');
SELECT sent('SELECT count(*) FROM roughly WHERE price = org()') FROM generate_series(1, 2);
CREATE FOREIGN TABLE wordy (id text, org int) SERVER east
  OPTIONS (schema_name 'remote', table_name 'happenings', use_remote_estimate 'true');
SELECT fetched($$ SELECT org FROM wordy WHERE id = current_setting('app.org') AND org = org() $$) FROM generate_series(1, 2);

-- Nor does an aggregate or a join over such a column follow a filter to the shard.
SELECT pxrescan_forget() IS NULL;
SELECT sent('SELECT sum(price) FROM roughly WHERE id < org()') FROM generate_series(1, 2);
SELECT sent('SELECT sum(id) FROM roughly WHERE id < org()');
CREATE FOREIGN TABLE spelled (id text, org int) SERVER east OPTIONS (schema_name 'remote', table_name 'happenings');
SELECT split_part(compare($$ SELECT h.id FROM spelled s JOIN happenings h ON h.owner = s.id WHERE s.org = org() $$), ';', 1)
FROM generate_series(1, 2);
SELECT sent('SELECT upper(id), count(*) FROM spelled WHERE org = org() GROUP BY 1');

-- A remote domain over an enum cannot be compared with a bare label.
CREATE DOMAIN any_humour AS humour;
CREATE TABLE remote.airs AS SELECT id, humour::any_humour FROM remote.humours;
CREATE FOREIGN TABLE airs (id int, humour humour) SERVER east OPTIONS (schema_name 'remote');
SELECT sent($$ SELECT id FROM airs WHERE humour = 'sad' $$) FROM generate_series(1, 2);

-- A value that the shard's encoding lacks matches nothing.
CREATE DATABASE regress_px_filters_latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0;
CREATE SERVER filters_latin FOREIGN DATA WRAPPER postgres_fdw
  OPTIONS (host :'HOST', port :'PORT', dbname 'regress_px_filters_latin', options '-c debug_discard_caches=0');
CREATE USER MAPPING FOR CURRENT_USER SERVER filters_latin OPTIONS (user :'USER');
CREATE FOREIGN TABLE latin_notes (description text COLLATE "C") SERVER filters_latin
  OPTIONS (schema_name 'pg_catalog', table_name 'pg_description');
SET app.name = U&'\65E5';
SELECT split_part(sent($$ SELECT 1 FROM latin_notes WHERE description = current_setting('app.name') $$), ';', 1);
DROP SERVER filters_latin CASCADE;
DROP DATABASE regress_px_filters_latin WITH (FORCE);

-- An offset from now() can fail too, and a wall-clock time's date cannot.
SELECT sent($$ SELECT id FROM happenings WHERE CASE WHEN id < 0 THEN at > now() - interval '10000 years' ELSE id < 5 END $$) LIKE 'same rows (4)%';
SELECT sent($$ SELECT at FROM clocks WHERE wall::date = to_date('2024-07-04', 'YYYY-MM-DD') $$);

-- A table that was never analyzed is sorted on its shard.
CREATE FOREIGN TABLE unknown_size (id int, price numeric(8, 2), category int) SERVER east
  OPTIONS (schema_name 'remote', table_name 'products');
\set top 'SELECT id FROM %I WHERE id %% 2 = 1 AND id %% 3 = 1 AND id < 200 ORDER BY price, id DESC LIMIT 3'
SELECT sent(format(:'top', 'unknown_size'), true);
SELECT sent(format(:'top', 'roughly'), true);

-- A filter that is now sent brings no semi join with it, whose remote SQL could be invalid.
ALTER FOREIGN TABLE happenings OPTIONS (ADD use_remote_estimate 'true');
\set query '''SELECT id FROM happenings h WHERE org = org() AND EXISTS (SELECT FROM products p WHERE p.category = coalesce(h.id, 0))'''
SELECT split_part(compare(:query), ';', 1) FROM generate_series(1, 2);
ALTER FOREIGN TABLE happenings OPTIONS (DROP use_remote_estimate);

-- A value is given up in a statement that writes, even if that is not to be batched.
SET pxrescan.enable_batch_writes = off;
INSERT INTO happenings SELECT * FROM happenings WHERE id = -pg_backend_pid() RETURNING id;
RESET pxrescan.enable_batch_writes;

-- What stays local, and why.
SELECT sent(format('SELECT id FROM happenings WHERE %s', condition))
FROM unnest(ARRAY['100 / id = org()', '100 / id = org() AND pg_size_pretty(id::bigint) > ''1''',
                  $$ to_char(at, 'TMMonth') = 'May' AND id = 0 $$, 'id::text = org()::text', 'org = org() + (SELECT 0)',
                  'org = org() AND random() < 2', $$ org = org() AND set_config('app.x', '', true) = '' $$]) condition;
SELECT sent($$ SELECT set_config('app.org', '7', true) FROM happenings WHERE org = org() $$);
SELECT sent('SELECT id FROM happenings WHERE org = org() FOR UPDATE');
SET pxrescan.enable_filters = off;
SELECT sent('SELECT id FROM happenings WHERE org = org()');
RESET pxrescan.enable_filters;
SET pxrescan.exclude_tables = 'happenings';
SELECT sent('SELECT id FROM happenings WHERE org = org()');
RESET pxrescan.exclude_tables;
SET pxrescan.explain_skipped = on;
SELECT node -> 'Not Sent'
FROM nodes_of(explain_json('SELECT * FROM customers c JOIN orders o ON o.customer_id = c.id WHERE pg_size_pretty(o.id::bigint) > ''1''') -> 'Plan')
WHERE node ? 'Rescan';
