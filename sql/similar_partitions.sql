--
-- Partitions that are alike share the printing of their SQL; those that differ must not.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- Each partition is to have a scan of its own table.
SET pxrescan.enable_filters = off;
SET pxrescan.enable_shard_work = off;

-- Versions differ in the order of an equality's operands, and in casting literals.
CREATE FUNCTION pg_temp.scans(query text) RETURNS SETOF text LANGUAGE sql AS $$
  SELECT concat_ws(' | ', regexp_replace(replace(node ->> 'Remote SQL', '''::text', ''''),
                                         '(\(\$1\)::integer) = ("?id"?)', '\2 = \1'),
                   node ->> 'Filter')
  FROM nodes_of(explain_json(query, 'VERBOSE, COSTS OFF') -> 'Plan')
  WHERE node ? 'Remote SQL'
$$;

CREATE SCHEMA kin;
CREATE SERVER cousin FOREIGN DATA WRAPPER postgres_fdw
  OPTIONS (host :'HOST', port :'PORT', dbname :'DBNAME', options '-c debug_discard_caches=0');
CREATE USER MAPPING FOR CURRENT_USER SERVER cousin OPTIONS (user :'USER');
CREATE TABLE remote.kin (id int PRIMARY KEY, "a FROM b" text, n int, other_n int);
INSERT INTO remote.kin SELECT i, 'row ' || i, i % 7, -i FROM generate_series(0, 19999) i;
ANALYZE remote.kin;
CREATE VIEW remote.k0 AS SELECT * FROM remote.kin WHERE id < 5000;
CREATE VIEW remote."k1 FROM ""x"" WHERE" AS SELECT * FROM remote.kin WHERE id / 5000 = 1;
CREATE VIEW remote.k2 AS SELECT * FROM remote.kin WHERE id / 5000 = 2;
CREATE VIEW remote.k3 AS SELECT * FROM remote.kin WHERE id >= 15000;

CREATE TABLE kin (id int, "a FROM b" text, n int) PARTITION BY RANGE (id);
CREATE FOREIGN TABLE k0 PARTITION OF kin FOR VALUES FROM (0) TO (5000)
  SERVER east OPTIONS (schema_name 'remote');
CREATE FOREIGN TABLE k1 PARTITION OF kin FOR VALUES FROM (5000) TO (10000)
  SERVER west OPTIONS (schema_name 'remote', table_name 'k1 FROM "x" WHERE');
CREATE FOREIGN TABLE kin.k2 PARTITION OF kin FOR VALUES FROM (10000) TO (15000)
  SERVER cousin OPTIONS (schema_name 'remote');
CREATE FOREIGN TABLE k3 PARTITION OF kin FOR VALUES FROM (15000) TO (20000)
  SERVER east OPTIONS (schema_name 'remote');
CREATE TEMP TABLE wanted AS SELECT i * 2500 + i AS id FROM generate_series(0, 7) i;
ANALYZE kin, wanted;

-- Each has its own name, in the scan's SQL and in the batch that is made without the key.
\set query 'SELECT * FROM wanted w JOIN kin k USING (id)'
SELECT pg_temp.scans(:'query');
SELECT compare(:'query');

-- Conditions that are sent, one that is not, and an order.
\set top 'SELECT * FROM wanted w, LATERAL (SELECT n FROM kin k WHERE k.id BETWEEN w.id AND w.id + 9 '
\set top :top 'AND "a FROM b" <> '' FROM remote.k0 '' AND n::text::int <> 3 ORDER BY n LIMIT 2) k'
SELECT pg_temp.scans(:'top');
SELECT compare(:'top');
SELECT compare($$ SELECT k FROM wanted w JOIN kin k USING (id) $$);

-- The same table twice, with other columns and conditions.
SELECT compare($$ SELECT (SELECT n FROM kin WHERE id = w.id), (SELECT "a FROM b" FROM kin WHERE id = w.id + 1)
                  FROM wanted w $$);

-- Changes to a partition's options and names count from the next plan on.
BEGIN;
ALTER FOREIGN TABLE k1 ALTER n OPTIONS (column_name 'other_n');
SELECT pg_temp.scans(:'query');
SELECT compare(:'query');
ALTER FOREIGN TABLE k3 OPTIONS (table_name 'kin');
SELECT pg_temp.scans(:'query') OFFSET 3;
ROLLBACK;
BEGIN;
SELECT pg_temp.scans(:'query');
ALTER FOREIGN TABLE kin.k2 OPTIONS (DROP schema_name);
SELECT pg_temp.scans(:'query') OFFSET 2 LIMIT 1;
ALTER SCHEMA kin RENAME TO kindred;
SELECT pg_temp.scans(:'query') OFFSET 2 LIMIT 1;
ALTER FOREIGN TABLE k3 RENAME TO renamed;
SELECT pg_temp.scans(:'query') OFFSET 3;
SET LOCAL quote_all_identifiers = on;
SELECT pg_temp.scans(:'query') OFFSET 3;
ROLLBACK;

-- A function that only one server is known to have.
CREATE FUNCTION is_small(int) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN $1 < 4; END';
ALTER EXTENSION postgres_fdw ADD FUNCTION is_small;
\set small 'SELECT k.id FROM wanted w JOIN kin k USING (id) WHERE is_small(k.n) AND k.n >= 0 GROUP BY k.id, k.n'
SELECT pg_temp.scans(:'small') OFFSET 2;
ALTER SERVER cousin OPTIONS (extensions 'postgres_fdw');
SELECT pg_temp.scans(:'small') OFFSET 2;
SELECT compare(:'small');
ALTER EXTENSION postgres_fdw DROP FUNCTION is_small;

-- Columns under other numbers.
ALTER TABLE kin DETACH PARTITION k3;
ALTER FOREIGN TABLE k3 DROP "a FROM b", ADD "a FROM b" text;
ALTER TABLE kin ATTACH PARTITION k3 FOR VALUES FROM (15000) TO (20000);
SELECT pg_temp.scans(:'query') OFFSET 2;
SELECT compare(:'query');

-- Each has its own fetch_size.  A consumer that may stop early gets no more rows
-- than that from a batch, so only with 2 does a key need a cursor.
\set early 'SELECT (SELECT n FROM kin k WHERE k.id BETWEEN w.id AND w.id + 9 AND n::text = ''1'' LIMIT 1) FROM wanted w'
SELECT counters(:'early', 'Fallbacks');
ALTER FOREIGN TABLE k1 OPTIONS (fetch_size '2');
SELECT counters(:'early', 'Fallbacks');
ALTER SERVER cousin OPTIONS (fetch_size '2');
SELECT counters(:'early', 'Fallbacks');

-- Enough partitions for one estimate to stand for several, but not for a larger one.
CREATE TABLE clan (id int, n int) PARTITION BY RANGE (id);
DO $$
BEGIN
  FOR i IN 0..39 LOOP
    EXECUTE format('CREATE VIEW remote.clan_%1$s AS SELECT * FROM remote.kin WHERE id >= %2$s AND id < %3$s;
                    CREATE FOREIGN TABLE kin.clan_%1$s PARTITION OF clan FOR VALUES FROM (%2$s) TO (%3$s)
                    SERVER east OPTIONS (schema_name ''remote'')',
                   i, i * 280, CASE i WHEN 39 THEN 39 * 280 + 2800 ELSE i * 280 + 280 END);
  END LOOP;
END $$;
ANALYZE clan;
SELECT compare($$ SELECT * FROM wanted w JOIN clan c USING (id) $$);
SELECT node ->> 'Plan Rows', count(*)
FROM nodes_of(explain_json($$ SELECT * FROM (SELECT * FROM wanted LIMIT 1) w LEFT JOIN clan c ON c.n = w.id $$, 'COSTS') -> 'Plan')
WHERE node ->> 'Node Type' = 'Foreign Scan' GROUP BY 1 ORDER BY 2;

-- In a partitionwise join, a placeholder stands for another column in each partition.
CREATE TABLE far_half (id int, n int) PARTITION BY RANGE (abs(id));
CREATE FOREIGN TABLE kin.far_0 PARTITION OF far_half FOR VALUES FROM (0) TO (5000)
  SERVER east OPTIONS (schema_name 'remote', table_name 'k0');
CREATE FOREIGN TABLE kin.far_1 PARTITION OF far_half FOR VALUES FROM (15000) TO (20000)
  SERVER west OPTIONS (schema_name 'remote', table_name 'k3');
CREATE TABLE near_half (id int, n int) PARTITION BY RANGE (abs(id));
CREATE TABLE kin.near_0 PARTITION OF near_half FOR VALUES FROM (0) TO (5000);
CREATE TABLE kin.near_1 PARTITION OF near_half FOR VALUES FROM (15000) TO (20000);
INSERT INTO near_half SELECT id, id FROM wanted WHERE id < 5000 OR id >= 15000;
ANALYZE near_half, far_half;
SET enable_partitionwise_join = on;
\set halves 'SELECT sum(f.n) FROM near_half a LEFT JOIN (SELECT id, coalesce(n, 0) AS n FROM near_half) b ON abs(b.id) = abs(a.id) LEFT JOIN far_half f ON abs(f.id) = abs(a.id) AND f.id = b.n'
SELECT compare(:'halves');
SELECT compare('SELECT g, (' || :'halves' || ' AND f.n > g) FROM generate_series(1, 3) g');
RESET enable_partitionwise_join;

-- Tables whose columns have the same aliases need not have the same columns.
CREATE FOREIGN TABLE kin.by_n (n int, other_n int) SERVER east OPTIONS (schema_name 'remote', table_name 'kin');
CREATE FOREIGN TABLE kin.by_other (other_n int, n int) SERVER west OPTIONS (schema_name 'remote', table_name 'kin');
SELECT pg_temp.scans('SELECT a FROM kin.by_n t(a, b) UNION ALL SELECT a FROM kin.by_other t(a, b)');
SELECT (SELECT a FROM kin.by_n t(a, b) WHERE b = -10), (SELECT a FROM kin.by_other t(a, b) WHERE b = -10);
DROP FOREIGN TABLE kin.by_n, kin.by_other;

-- One placeholder reads another column in each branch of a UNION ALL.
\set branches '(SELECT id, product_id AS x FROM orders_0 UNION ALL SELECT id, quantity FROM orders_2) u'
\set padded 'SELECT c.id, v FROM customers c LEFT JOIN (SELECT id, coalesce(x, -1) AS v FROM ' :branches ') s'
SELECT compare(:'padded' || ' ON s.id = c.id * 10 + 1');
SELECT compare(:'padded' || ' ON s.id = c.id * 10 + 1 AND v > c.region');

DROP TABLE kin, clan, far_half, near_half;
DROP SCHEMA kin;
DROP SERVER cousin CASCADE;
DROP TABLE remote.kin CASCADE;
DROP FUNCTION is_small;
