--
-- No write reaches a row that it was not meant for, or leaves one in the wrong partition.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

\set SHOW_CONTEXT never

-- Rows n and 100 + n have the same ctid, in the two partitions that the shard has.
CREATE TABLE remote.samplings (id int, taken timestamptz, value int) PARTITION BY RANGE (id);
CREATE TABLE remote.samplings_old PARTITION OF remote.samplings FOR VALUES FROM (1) TO (101);
CREATE TABLE remote.samplings_new PARTITION OF remote.samplings DEFAULT;
INSERT INTO remote.samplings SELECT i, '2000-01-01', 0 FROM generate_series(1, 150) i;
CALL mirror('samplings');
CREATE VIEW pg_temp.summary AS SELECT count(*), sum(value) AS marked, sum(id * value) AS which FROM remote.samplings;

-- Pipelined, and row by row.
UPDATE samplings r SET value = 1 FROM customers c WHERE c.id = r.id;
SET pxrescan.enable_shard_work = off;
DELETE FROM samplings WHERE taken < now() AND id <= 3;
RESET pxrescan.enable_shard_work;
SET pxrescan.enable_batch_writes = off;
UPDATE samplings r SET value = 1 FROM customers c WHERE c.id = r.id;
RESET pxrescan.enable_batch_writes;
TABLE pg_temp.summary;

-- A row without a twin is written, as is any by a statement that is sent whole.
UPDATE samplings r SET value = 1 FROM customers c WHERE c.id + 60 = r.id AND c.id < 3;
UPDATE samplings SET value = 1 WHERE id = 1;
TABLE pg_temp.summary;

-- These shards know nothing of the bounds.
CREATE TABLE remote.lockers_low AS SELECT i AS id, i AS floor, 0 AS uses FROM generate_series(1, 9) i;
CREATE TABLE remote.lockers_high AS SELECT i AS id, 0 AS uses, i AS floor FROM generate_series(10, 19) i;
CALL mirror('lockers_low');
CALL mirror('lockers_high', 'west');
CREATE TABLE lockers (LIKE lockers_low) PARTITION BY RANGE (floor);
ALTER TABLE lockers ATTACH PARTITION lockers_low FOR VALUES FROM (1) TO (10);
ALTER TABLE lockers ATTACH PARTITION lockers_high FOR VALUES FROM (10) TO (20);
CREATE VIEW pg_temp.placement AS
SELECT tableoid::regclass, count(*), min(floor), max(floor), sum(uses) FROM lockers GROUP BY 1 ORDER BY 3;

-- An UPDATE of a partition that is sent whole: by itself, with RETURNING, and as a remote join.
UPDATE lockers_low SET floor = floor + 1;
UPDATE lockers_high SET floor = 5 WHERE id = 15 RETURNING id;
UPDATE lockers_low l SET floor = p.id FROM products p WHERE p.id = l.id + 1;
WITH moved AS (UPDATE lockers_low SET floor = NULL WHERE id = 3) SELECT;

-- One that goes row by row, and INSERT and COPY into a partition.
UPDATE lockers_low l SET floor = c.id + 5 FROM customers c WHERE c.id = l.id;
INSERT INTO lockers_low VALUES (20, 10, 0);
INSERT INTO lockers_low SELECT 20, i, 0 FROM generate_series(5, 15) i;
COPY lockers_high (id, floor) FROM stdin;
20	10
21	9
\.
ALTER FOREIGN TABLE lockers_low OPTIONS (batch_size '10');
INSERT INTO lockers_low SELECT 20, i, 0 FROM generate_series(5, 15) i;
ALTER FOREIGN TABLE lockers_low OPTIONS (DROP batch_size);

-- A trigger changes the key, after the row has been routed or though it is not set.
CREATE FUNCTION pg_temp.promote() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.floor := 15; RETURN NEW; END';
BEGIN;
CREATE TRIGGER promote BEFORE INSERT OR UPDATE ON lockers_low FOR EACH ROW EXECUTE FUNCTION pg_temp.promote();
SAVEPOINT attempt;
INSERT INTO lockers VALUES (20, 5, 0);
ROLLBACK TO attempt;
UPDATE lockers SET uses = 1 WHERE id = 1;
ROLLBACK;
TABLE pg_temp.placement;

-- A key may change within its partition.  That is still one statement, with its row count.
SELECT count(*) FROM nodes_of(explain_json('UPDATE lockers SET floor = 7 WHERE floor < 4') -> 'Plan')
WHERE node ->> 'Node Type' = 'Foreign Scan' AND node ->> 'Operation' = 'Update';
UPDATE lockers SET floor = 7, uses = 1 WHERE floor < 4;
\echo :ROW_COUNT
UPDATE lockers SET floor = 12 WHERE id = 11 RETURNING id, uses;
UPDATE lockers_low l SET floor = p.id FROM products p WHERE p.id = l.id - 1 AND l.id > 7;
\echo :ROW_COUNT
TABLE pg_temp.placement;

-- Constraint exclusion trusts an inheritance child's CHECK as pruning does a bound.
CREATE TABLE cabinets (LIKE lockers_low);
CREATE FOREIGN TABLE cabinets_low (CHECK (floor < 10)) INHERITS (cabinets)
  SERVER east OPTIONS (schema_name 'remote', table_name 'lockers_low');
UPDATE cabinets SET floor = 10 WHERE id = 1;
INSERT INTO cabinets_low VALUES (20, 10, 0);
INSERT INTO cabinets_low VALUES (20, 9, 0) RETURNING id;
