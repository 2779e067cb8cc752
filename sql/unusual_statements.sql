--
-- Statements of unusual shape or size.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- Discarding caches would take hours here.
SET debug_discard_caches = 0;

CREATE FUNCTION pg_temp.remote_groups(query text) RETURNS bigint LANGUAGE sql AS $$
  SELECT count(*) FROM nodes_of(explain_json(query, 'VERBOSE') -> 'Plan') WHERE node ->> 'Remote SQL' ~ '(count|sum)\('
$$;

-- Groups beneath an outer join, by a column of the table that is not grouped.
CREATE TEMP TABLE sizes AS SELECT i AS quantity, 'size ' || i % 2 AS size FROM generate_series(1, 4) i;
ANALYZE sizes;
\set query 'SELECT s.size, count(*) FROM customers c LEFT JOIN (sizes s JOIN orders o USING (quantity)) ON s.quantity = c.id GROUP BY 1'
SELECT split_part(compare(:'query'), ';', 1), pg_temp.remote_groups(:'query');

-- Pruning leaves nothing of the join that would hold them.
CREATE TEMP TABLE seasons (quantity int) PARTITION BY RANGE (quantity);
CREATE TEMP TABLE first_season PARTITION OF seasons FOR VALUES FROM (0) TO (9);
SELECT pg_temp.remote_groups($$ SELECT c.region, sum(o.id) FROM customers c
  LEFT JOIN (orders o JOIN seasons s ON s.quantity = o.quantity AND s.quantity > 50) ON o.quantity = c.id GROUP BY 1 $$);

-- An average is several columns on the shard, which allows 1,664.
CREATE FUNCTION pg_temp.averages(count int) RETURNS text LANGUAGE sql AS $$
  SELECT format('SELECT %s FROM orders WHERE customer_id < 400', string_agg(format('avg(quantity::float8) FILTER (WHERE id > %s) AS a%1$s', n), ', '))
  FROM generate_series(1, count) n
$$;
SELECT count, split_part(compare(pg_temp.averages(count)), ';', 1), pg_temp.remote_groups(pg_temp.averages(count))
FROM unnest('{6, 600}'::int[]) count;

-- So a join of two wide tables is not sent either.
SELECT string_agg(format('i AS c%s', n), ', ') AS columns, string_agg(format('a.c%1$s + b.c%1$s AS c%1$s', n), ', ') AS sums
FROM generate_series(1, 840) n \gset
CREATE TABLE remote.broad AS SELECT :columns FROM generate_series(1, 50) i;
CALL mirror('broad');
\set query 'SELECT ' :sums ' FROM broad a JOIN broad b USING (c1) WHERE a.c2 < length(current_user) * 100'
SELECT split_part(compare(:'query'), ';', 1);

-- The right to call an aggregate counts, though only its parts would be run.
CREATE ROLE regress_px_analyst;
CREATE VIEW quantities AS SELECT quantity FROM orders;
GRANT SELECT ON quantities TO regress_px_analyst;
BEGIN;
SET ROLE regress_px_analyst;
PREPARE mean AS SELECT round(avg(quantity), 2) FROM quantities;
SELECT pg_temp.remote_groups('EXECUTE mean');
RESET ROLE;
SAVEPOINT granted;
REVOKE EXECUTE ON FUNCTION avg(int) FROM PUBLIC;
SET ROLE regress_px_analyst;
EXECUTE mean;
ROLLBACK TO granted;
REVOKE EXECUTE ON FUNCTION sum(int) FROM PUBLIC;
SET ROLE regress_px_analyst;
EXECUTE mean;
ROLLBACK;
DROP VIEW quantities;
DROP ROLE regress_px_analyst;

-- A partitionwise join copies an enum filter, which must not be estimated as text.
CREATE TYPE stage AS ENUM ('new', 'paid', 'sent');
CREATE TABLE remote.deals AS SELECT i AS id, (enum_range(NULL::stage))[i % 3 + 1] AS stage FROM generate_series(1, 6000) i;
CREATE INDEX ON remote.deals (id);
CREATE TABLE deals (LIKE remote.deals) PARTITION BY LIST (id);
CREATE FOREIGN TABLE all_deals PARTITION OF deals DEFAULT SERVER east OPTIONS (schema_name 'remote', table_name 'deals');
CREATE TABLE leads (id int) PARTITION BY LIST (id);
CREATE TABLE all_leads PARTITION OF leads DEFAULT;
INSERT INTO leads SELECT generate_series(1, 12);
ANALYZE remote.deals, deals, leads;
SET enable_partitionwise_join = on;
SELECT compare($$ SELECT id FROM leads JOIN deals USING (id) WHERE stage = 'new' $$);
RESET enable_partitionwise_join;

-- current_user has a collation of its own, and so has the remote column.
CREATE TABLE remote.memos (id int, author text COLLATE "POSIX");
INSERT INTO remote.memos VALUES (1, current_user), (2, '');
CREATE FOREIGN TABLE memos (id int, author text) SERVER east OPTIONS (schema_name 'remote');
SELECT sent('SELECT id FROM memos WHERE author = current_user');

-- Functions that each call the next one twice are planned with the statement only so far.
CREATE FUNCTION pg_temp.level_0(int) RETURNS int STABLE LANGUAGE sql AS 'SELECT min(quantity) FROM orders WHERE customer_id = $1';
DO $$
BEGIN
  FOR n IN 1..7 LOOP
    EXECUTE format('CREATE FUNCTION pg_temp.level_%s(int) RETURNS int STABLE LANGUAGE sql AS
                    ''SELECT pg_temp.level_%2$s(quantity) + pg_temp.level_%2$s(product_id) FROM orders WHERE customer_id = $1''', n, n - 1);
  END LOOP;
END $$;
SELECT level, (SELECT count(*) FROM outline(format('SELECT pg_temp.level_%s(id) FROM customers', level)) WHERE outline ~ 'Foreign Scan') > 0
FROM unnest('{1, 7}'::int[]) level;

-- Rows that turn wide late in a scan do not stay in memory, with room for files or without.
CREATE TABLE remote.letters AS
SELECT i AS id, CASE WHEN i > 7000 THEN repeat('x', 20000) END AS body FROM generate_series(1, 10000) i;
CALL mirror('letters');
CREATE FUNCTION pg_temp.holds_little(file_limit text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  letter NO SCROLL CURSOR FOR TABLE letters;
  bytes numeric;
BEGIN
  PERFORM set_config('temp_file_limit', file_limit, true);
  OPEN letter;
  MOVE 7100 IN letter;
  SELECT sum(total_bytes) INTO bytes FROM pg_backend_memory_contexts WHERE name = 'pxrescan cursor';
  CLOSE letter;
  RETURN bytes < 16 * 1024 * 1024;
END $$;
SELECT pg_temp.holds_little('1GB'), pg_temp.holds_little('0');

-- A savepoint in which the shards were read keeps no memory.
BEGIN;
DO $$
BEGIN
  FOR i IN 1..60 LOOP
    BEGIN
      PERFORM FROM orders WHERE id = 11;
    EXCEPTION WHEN division_by_zero THEN NULL;
    END;
  END LOOP;
END $$;
SELECT count(*) < 10 FROM pg_backend_memory_contexts WHERE name = 'CurTransactionContext';
COMMIT;
