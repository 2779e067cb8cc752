--
-- Layouts of remote data, and which partitions a key is sent to.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- A key goes to one partition if it is the partition key, and otherwise to all four.
SELECT counters($$ SELECT * FROM customers c JOIN orders o ON o.customer_id = c.id $$, 'Batches', 'Keys Sent');
SELECT counters($$ SELECT * FROM customers c JOIN orders o ON o.product_id = c.id $$, 'Batches', 'Keys Sent');
SELECT compare($$ SELECT * FROM customers c JOIN orders o ON o.product_id = c.id $$);

-- A key that matches on several shards counts once.
SELECT count(DISTINCT tableoid) > 1 FROM orders WHERE product_id = 522;
SELECT compare($$ SELECT * FROM (VALUES (522), (-1)) v(id) WHERE EXISTS (SELECT FROM orders WHERE product_id = v.id) $$);

CREATE TABLE remote.low (id int PRIMARY KEY, zone text, reading int);
CREATE TABLE remote.high (id int PRIMARY KEY, zone text, reading int);
CREATE TABLE remote.south (id int PRIMARY KEY, zone text, reading int);
INSERT INTO remote.low SELECT i, 'north', i % 10 FROM generate_series(1, 2999) i;
INSERT INTO remote.high SELECT i, 'north', i % 10 FROM generate_series(3000, 5999) i;
INSERT INTO remote.south SELECT i, 'south', i % 10 FROM generate_series(1, 6000, 2) i;
CALL mirror('low');
CALL mirror('south');
ANALYZE remote.high;
-- Its columns are in another order than its parent's.
CREATE FOREIGN TABLE high (reading int, zone text, id int NOT NULL) SERVER west OPTIONS (schema_name 'remote');
CREATE TABLE nearby (id int PRIMARY KEY, zone text, reading int);
INSERT INTO nearby VALUES (7000, 'north', 1), (7001, 'north', 2);
CREATE TEMP TABLE probes (id int, zone text);
INSERT INTO probes VALUES (1, 'north'), (2999, 'north'), (3000, 'north'), (3001, 'south'),
  (6500, 'north'), (7000, 'north'), (5, 'nowhere'), (NULL, 'south'), (7, NULL);
ANALYZE high, nearby, probes;

-- Range, with a gap and a local partition, which are sent nothing.
CREATE TABLE by_range (id int, zone text, reading int) PARTITION BY RANGE (id);
ALTER TABLE by_range ATTACH PARTITION low FOR VALUES FROM (1) TO (3000);
ALTER TABLE by_range ATTACH PARTITION high FOR VALUES FROM (3000) TO (6000);
ALTER TABLE by_range ATTACH PARTITION nearby FOR VALUES FROM (7000) TO (8000);
ANALYZE by_range;
\set query 'SELECT p.id, r.tableoid::regclass, r.reading FROM probes p LEFT JOIN by_range r USING (id)'
:query ORDER BY 1;
SELECT counters(:'query');
SELECT compare($$ SELECT * FROM probes p WHERE NOT EXISTS (SELECT FROM by_range r WHERE r.id = p.id) $$);

-- A range of keys that straddles two partitions goes to both.
\set query 'SELECT id, (SELECT sum(r.id) FROM by_range r WHERE r.id BETWEEN p.id AND p.id + 1) FROM probes p WHERE id IN (1, 2999)'
:query;
SELECT counters(:'query', 'Keys Sent');

-- List above range.
CREATE TABLE by_zone (id int, zone text, reading int) PARTITION BY LIST (zone);
ALTER TABLE by_zone ATTACH PARTITION by_range FOR VALUES IN ('north');
ALTER TABLE by_zone ATTACH PARTITION south FOR VALUES IN ('south');
ANALYZE by_zone;
\set query 'SELECT * FROM probes p JOIN by_zone z USING (id, zone)'
SELECT compare(:'query'), counters(:'query');
SELECT compare($$ SELECT * FROM probes p JOIN by_zone z USING (id) $$);

-- A default partition takes the keys that no other does.
ALTER TABLE by_zone DETACH PARTITION south;
ALTER TABLE by_zone ATTACH PARTITION south DEFAULT;
SELECT compare(:'query');

-- Partitions pruned by a generic plan's parameter.
SET plan_cache_mode = force_generic_plan;
PREPARE in_zone(text) AS SELECT * FROM probes p JOIN by_zone z USING (id) WHERE z.zone = $1 ORDER BY id;
EXECUTE in_zone('south');
SELECT counters($$ EXECUTE in_zone('south') $$, 'Batches', 'Rows Received');
RESET plan_cache_mode;
ALTER TABLE by_range DETACH PARTITION low;
ALTER TABLE by_zone DETACH PARTITION south;
DROP TABLE by_zone;

-- Inheritance, with a row in the parent.
CREATE TABLE ancestor (id int, zone text, reading int);
INSERT INTO ancestor VALUES (1, 'parent', 0);
ALTER FOREIGN TABLE low INHERIT ancestor;
ALTER FOREIGN TABLE south INHERIT ancestor;
ANALYZE ancestor;
SELECT compare($$ SELECT * FROM probes JOIN ancestor USING (id) $$);

CREATE VIEW united AS SELECT id, 'low' AS source FROM low UNION ALL SELECT id, 'south' FROM south;
SELECT compare($$ SELECT * FROM probes JOIN united USING (id) $$);

-- Any wrapper with postgres_fdw's handler will do.
CREATE FOREIGN DATA WRAPPER other_fdw HANDLER postgres_fdw_handler VALIDATOR postgres_fdw_validator;
CREATE SERVER other FOREIGN DATA WRAPPER other_fdw OPTIONS (host :'HOST', port :'PORT', dbname :'DBNAME');
CREATE USER MAPPING FOR CURRENT_USER SERVER other OPTIONS (user :'USER');
CREATE FOREIGN TABLE other_low (id int, reading int) SERVER other OPTIONS (schema_name 'remote', table_name 'low');
SELECT compare($$ SELECT * FROM probes JOIN other_low USING (id) $$);
DROP FOREIGN DATA WRAPPER other_fdw CASCADE;

-- Partitionwise joins and aggregates.
CREATE TABLE accounts (id int) PARTITION BY HASH (id);
CREATE TABLE accounts_0 PARTITION OF accounts FOR VALUES WITH (MODULUS 4, REMAINDER 0);
CREATE TABLE accounts_1 PARTITION OF accounts FOR VALUES WITH (MODULUS 4, REMAINDER 1);
CREATE TABLE accounts_2 PARTITION OF accounts FOR VALUES WITH (MODULUS 4, REMAINDER 2);
CREATE TABLE accounts_3 PARTITION OF accounts FOR VALUES WITH (MODULUS 4, REMAINDER 3);
INSERT INTO accounts SELECT id FROM customers;
ANALYZE accounts;
SET enable_partitionwise_join = on;
SET enable_partitionwise_aggregate = on;
SELECT compare($$ SELECT a.id, sum(quantity) FROM accounts a JOIN orders o ON o.customer_id = a.id GROUP BY a.id $$);
SELECT compare($$ SELECT id, (SELECT sum(quantity) FROM orders WHERE customer_id = a.id GROUP BY customer_id) FROM accounts a $$);
RESET enable_partitionwise_join;
RESET enable_partitionwise_aggregate;

-- Asynchronous scans and remote estimates.
BEGIN;
ALTER SERVER east OPTIONS (ADD async_capable 'true', ADD use_remote_estimate 'true');
ALTER SERVER west OPTIONS (ADD async_capable 'true', ADD use_remote_estimate 'true');
SELECT compare($$ SELECT * FROM customers c JOIN orders o ON o.customer_id = c.id $$);
-- The driving scans have requests pending on the connection that the batches need.
SET LOCAL pxrescan.batch_size = 10;
SELECT compare($$ SELECT o.id, (SELECT name FROM products WHERE id = o.product_id) FROM orders o WHERE o.id < 300 $$);
ROLLBACK;

-- A partitionwise join copies a partition's conditions, here one that must stay local.
CREATE TEMP TABLE members (id int) PARTITION BY HASH (id);
SELECT format('CREATE TEMP TABLE members_%1$s PARTITION OF members FOR VALUES WITH (MODULUS 4, REMAINDER %1$s)', i)
FROM generate_series(0, 3) i \gexec
INSERT INTO members SELECT generate_series(1, 12);
ANALYZE members;
SET enable_partitionwise_join = on;
SELECT compare($$ SELECT (SELECT count(*) FROM members m WHERE NOT EXISTS
                           (SELECT FROM orders o WHERE o.customer_id = m.id AND concat(o.quantity, c.region) <> '11'))
                  FROM customers c WHERE c.id < 3 $$);

-- A table that was all local gains a foreign partition two levels down, and loses it.
CREATE TABLE catalogue (LIKE products) PARTITION BY RANGE (id);
CREATE TABLE catalogue_low PARTITION OF catalogue FOR VALUES FROM (MINVALUE) TO (9000) PARTITION BY RANGE (id);
CREATE FOREIGN TABLE catalogue_far (id int NOT NULL, name text, price numeric(8, 2), category int)
  SERVER east OPTIONS (schema_name 'remote', table_name 'products');
ANALYZE catalogue_far;
\set read 'SELECT (SELECT name FROM catalogue WHERE id = c.id) FROM customers c'
\set write 'INSERT INTO catalogue SELECT id + 6000, (SELECT name FROM products WHERE id = c.id) FROM customers c'
SELECT batching(:'read'), batching(:'write');
ALTER TABLE catalogue_low ATTACH PARTITION catalogue_far FOR VALUES FROM (1) TO (9000);
SELECT compare(:'read'), batching(:'write');
BEGIN;
ALTER TABLE catalogue_low DETACH PARTITION catalogue_far;
SELECT batching(:'read'), batching(:'write');
ROLLBACK;
SELECT compare(:'read'), batching(:'write');

-- Core prunes this default of a default wrongly, so a join must not prune it.
CREATE TABLE leftovers (id int) PARTITION BY LIST (id);
CREATE TABLE leftovers_listed PARTITION OF leftovers FOR VALUES IN (-1, -2, NULL);
CREATE TABLE leftovers_other PARTITION OF leftovers DEFAULT PARTITION BY RANGE (id);
CREATE TABLE leftovers_low PARTITION OF leftovers_other FOR VALUES FROM (MINVALUE) TO (0);
CREATE FOREIGN TABLE leftovers_high PARTITION OF leftovers_other DEFAULT
  SERVER east OPTIONS (schema_name 'remote', table_name 'products');
CREATE INDEX ON leftovers_listed (id);
CREATE INDEX ON leftovers_low (id);
ANALYZE leftovers;
SELECT compare('SELECT c.id, l.id FROM customers c JOIN leftovers l ON l.id = c.favourite');
DROP TABLE leftovers;
