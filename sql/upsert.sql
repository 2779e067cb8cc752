--
-- ON CONFLICT with a conflict target, against the same statement on one machine.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

CREATE DOMAIN public.above_zero AS int CHECK (VALUE > 0);
CALL twins('levels', 'tenant',
           ARRAY['tenant int NOT NULL', 'id int NOT NULL', 'label varchar(12)', 'qty above_zero', 'tags text[]',
                 'seen timestamptz', 'twice int GENERATED ALWAYS AS (qty * 2) STORED'],
           'ALTER TABLE %s ADD PRIMARY KEY (tenant, id)',
           'CREATE UNIQUE INDEX ON %s (tenant, lower(label)) WHERE id > 100');
CALL twins('totals', 'tenant', ARRAY['tenant int', 'qty bigint'], 'ALTER TABLE %s ADD UNIQUE (tenant)');
CALL twins('sales', 'tenant', ARRAY['tenant int', 'qty int']);
INSERT INTO one.levels SELECT n % 5, n, 'old ' || n, 1 FROM generate_series(1, 110) n;
INSERT INTO sharded.levels SELECT tenant, id, label, qty FROM one.levels;
INSERT INTO one.sales SELECT n % 9, n FROM generate_series(1, 40) n;
INSERT INTO sharded.sales TABLE one.sales;
INSERT INTO one.totals VALUES (1, 1000), (2, 2000);
INSERT INTO sharded.totals TABLE one.totals;
\set one 'INSERT INTO levels VALUES (1, 1, ''new'', 5) ON CONFLICT (tenant, id) '
\set many 'INSERT INTO levels SELECT n % 5, n, ''new '' || n, n, ARRAY[''a"b'', NULL] FROM generate_series(125, 95, -1) n ON CONFLICT (id, tenant) '

-- Each clause with one row, and with many.  The rows come back in their input's order.
SELECT clause, as_one(:'one' || clause, 'levels'), as_one(:'many' || clause, 'levels') FROM (VALUES
  ('DO NOTHING'),
  ('DO NOTHING RETURNING id'),
  ('DO UPDATE SET label = excluded.label, tags = excluded.tags'),
  ('DO UPDATE SET qty = levels.qty + excluded.qty RETURNING *'),
  ('DO UPDATE SET (label, qty) = (upper(excluded.label) || excluded.id % 9, 7) WHERE excluded.id % 2 = 0 RETURNING id, twice'),
  ('DO UPDATE SET qty = excluded.qty WHERE (levels.*) IS DISTINCT FROM (excluded.*) RETURNING 1'),
  ('DO UPDATE SET seen = now(), label = (SELECT min(name) FROM customers) RETURNING id'),
  ('DO UPDATE SET qty = levels.qty + (SELECT count(*) FROM customers), twice = DEFAULT'),
  ('DO UPDATE SET qty = 3 + floor(random())'),
  ('DO UPDATE SET tenant = excluded.tenant, id = excluded.id + 1000'),
  ('DO UPDATE SET qty = levels.qty - 1'),
  ('DO UPDATE SET label = repeat(excluded.label, 9)'),
  ('DO UPDATE SET tenant = levels.tenant + 2')) v(clause);

-- The shards go by the user's time zone.
SET timezone = 'Asia/Tokyo';
SELECT as_one($$INSERT INTO levels (tenant, id, qty, seen) VALUES (1, 1, 1, '2020-01-01 20:00+00')
                ON CONFLICT (tenant, id) DO UPDATE SET qty = extract(day FROM excluded.seen)$$, 'levels');
RESET timezone;

-- A partial index on an expression, and a constraint that the parent declares.
SELECT as_one($$INSERT INTO levels VALUES (1, 900, 'OLD 101', 4), (1, 901, 'OLD 1', 4), (1, 0, 'old 101', 4)
                ON CONFLICT (tenant, lower(label)) WHERE id > 100 DO UPDATE SET qty = excluded.qty RETURNING id$$, 'levels');
ALTER TABLE ONLY sharded.levels ADD PRIMARY KEY (tenant, id);
SELECT as_one($$INSERT INTO levels VALUES (1, 1, 'new', 5), (2, 500, 'new', 6)
                ON CONFLICT ON CONSTRAINT levels_pkey DO UPDATE SET qty = excluded.qty RETURNING label, qty$$, 'levels');

-- What one machine refuses: no such index, and the same row twice.  That is found even if
-- the two are in different statements to the shard, but not if the first changed nothing.
SELECT as_one($$INSERT INTO levels VALUES (1, 1) ON CONFLICT (id) DO NOTHING$$, 'levels'),
       as_one($$INSERT INTO levels VALUES (1, 1) ON CONFLICT (tenant, qty) DO NOTHING$$, 'levels');
SET work_mem = '64kB';
SELECT last, condition,
       as_one(format($$INSERT INTO levels SELECT 1, CASE n WHEN %1$s THEN 1 ELSE n END, n, n FROM generate_series(1, %1$s) n
                       ON CONFLICT (tenant, id) DO UPDATE SET qty = excluded.qty WHERE %2$s$$, last, condition), 'levels')
FROM unnest('{2, 3000}'::int[]) last, unnest('{true, excluded.qty > 1}'::text[]) condition;
RESET work_mem;

-- What no shard can be sent.
CREATE FUNCTION public.bump(int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN $1 + 1; END';
SELECT as_one(:'one' || clause, 'levels') FROM (VALUES
  ('DO UPDATE SET qty = bump(levels.qty)'),
  ('DO UPDATE SET qty = (SELECT count(*) FROM customers c WHERE c.id > levels.qty)'),
  ('DO UPDATE SET (qty, label) = (SELECT 1, name FROM customers LIMIT 1)')) v(clause);

-- Between matching shards it goes whole, and in a WITH query it is routed as ever.
\set rollup 'INSERT INTO totals SELECT tenant, sum(qty) FROM sales GROUP BY tenant ON CONFLICT (tenant) DO UPDATE SET qty = totals.qty + excluded.qty WHERE totals.qty < 1500'
SELECT as_one(:'rollup', 'totals');
SELECT as_one($$WITH a AS (INSERT INTO totals VALUES (1, 5), (7, 5) ON CONFLICT (tenant) DO UPDATE SET qty = 0 RETURNING *),
                     b AS (INSERT INTO totals VALUES (2, 5), (8, 5) ON CONFLICT (tenant) DO NOTHING)
                INSERT INTO totals SELECT tenant + 100, qty FROM a ON CONFLICT (tenant) DO UPDATE SET qty = 1$$, 'totals');
SET search_path = sharded, public;
SELECT outline(:'rollup');

-- One row takes one trip, with the check of its table, and so do many.
BEGIN;
SELECT node ->> 'Runs As', node ->> 'Rows Sent', node ->> 'Round Trips'
FROM unnest(ARRAY[:'one', :'many']) start,
     nodes_of(explain_json(start || 'DO UPDATE SET qty = levels.qty + 1', 'ANALYZE') -> 'Plan')
WHERE node ? 'Runs As';
ROLLBACK;

-- A single foreign table, whose columns have other names.  xmax tells which rows are new.
CREATE TABLE remote.counts ("Word" text PRIMARY KEY, "n$1" bigint);
CREATE FOREIGN TABLE counts (word text OPTIONS (column_name 'Word'), n bigint OPTIONS (column_name 'n$1'))
  SERVER east OPTIONS (schema_name 'remote');
SET plan_cache_mode = force_generic_plan;
PREPARE count_words (text[], int) AS INSERT INTO counts SELECT unnest($1), 1
  ON CONFLICT (word) DO UPDATE SET n = counts.n + $2 WHERE counts.word <> '$1' RETURNING *, xmax = 0;
EXECUTE count_words('{a, $1}', 10);
EXECUTE count_words('{b, $1, a}', 20);
EXECUTE count_words('{b}', 30);
RESET plan_cache_mode;

-- A column that is declared differently may be copied, but not computed with.
ALTER FOREIGN TABLE counts ALTER n TYPE text;
INSERT INTO counts VALUES ('a', '1'), ('c', '2') ON CONFLICT (word) DO UPDATE SET n = excluded.n RETURNING *;
INSERT INTO counts VALUES ('a', '1') ON CONFLICT (word) DO UPDATE SET n = counts.n || '0';

-- A local trigger could not tell which rows were updated.
CREATE FUNCTION public.keep_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER keep_row BEFORE UPDATE ON totals FOR EACH ROW EXECUTE FUNCTION keep_row();
INSERT INTO totals VALUES (1, 1) ON CONFLICT (tenant) DO UPDATE SET qty = 1;
DROP TRIGGER keep_row ON totals;

-- Policies hold.  One on the conflict target is applied, and any other refused.
CREATE ROLE regress_upserter;
GRANT USAGE ON SCHEMA one, sharded TO regress_upserter;
GRANT ALL ON one.totals, sharded.totals TO regress_upserter;
CREATE USER MAPPING FOR regress_upserter SERVER east OPTIONS (user :'USER', password_required 'false');
CREATE USER MAPPING FOR regress_upserter SERVER west OPTIONS (user :'USER', password_required 'false');
ALTER TABLE one.totals ENABLE ROW LEVEL SECURITY;
ALTER TABLE sharded.totals ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON one.totals USING (tenant = 1);
CREATE POLICY own ON sharded.totals USING (tenant = 1);
SET ROLE regress_upserter;
SELECT statement, as_one(statement, 'totals') FROM (VALUES
  ('INSERT INTO totals VALUES (1, 1) ON CONFLICT (tenant) DO UPDATE SET qty = 1'),
  ('INSERT INTO totals VALUES (2, 1) ON CONFLICT (tenant) DO UPDATE SET qty = 1'),
  ('INSERT INTO totals VALUES (3, 1)'),
  ('UPDATE totals SET tenant = 3')) v(statement);
RESET ROLE;
ALTER POLICY own ON one.totals USING (qty < 1500);
ALTER POLICY own ON sharded.totals USING (qty < 1500);
SET ROLE regress_upserter;
SELECT as_one('INSERT INTO totals VALUES (2, 1) ON CONFLICT (tenant) DO UPDATE SET qty = 1', 'totals');
RESET ROLE;

-- A local partition would take the row as a plain INSERT.
ALTER TABLE totals DETACH PARTITION totals_0;
CREATE TABLE totals_here PARTITION OF totals FOR VALUES WITH (MODULUS 3, REMAINDER 0);
INSERT INTO totals VALUES (1, 1) ON CONFLICT (tenant) DO NOTHING;

DROP OWNED BY regress_upserter;
DROP ROLE regress_upserter;
DROP FOREIGN TABLE counts, totals_0;
DROP TABLE one.levels, one.totals, one.sales, levels, totals, sales;
DROP TABLE remote.sales_0, remote.sales_1, remote.sales_2;
DROP FUNCTION bump, keep_row;
