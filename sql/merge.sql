--
-- MERGE into a sharded table, against the same statement on one machine.
--
-- Each statement is listed with the first version that has its syntax, and with its
-- outcome.  Only those that come to anything else are shown.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

CALL twins('shelves', 'shop',
           ARRAY['shop int', 'id int', 'qty int', 'label text DEFAULT ''none''', 'twice int GENERATED ALWAYS AS (qty * 2) STORED'],
           'ALTER TABLE %s ADD PRIMARY KEY (shop, id), ADD CHECK (qty >= 0)');
INSERT INTO one.shelves SELECT n % 7, n, 1, 'old' FROM generate_series(1, 2000) n;
INSERT INTO sharded.shelves SELECT shop, id, qty, label FROM one.shelves;
CREATE TABLE public.deliveries AS SELECT n % 7 AS shop, n AS id, n % 3 - 1 AS qty FROM generate_series(1981, 2020) n;
ANALYZE sharded.shelves, deliveries;
CREATE FUNCTION public.halved(int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN 2 / $1; END';

CREATE TEMP TABLE merges (since, outcome, statement) AS
SELECT since, outcome, replace(statement, '...', 'MERGE INTO shelves t USING deliveries d ON (t.shop, t.id) = (d.shop, d.id)')
FROM (VALUES
  (15, '26 rows', '... WHEN MATCHED AND t.qty + d.qty = 0 THEN DELETE WHEN MATCHED THEN UPDATE SET qty = t.qty + d.qty
                       WHEN NOT MATCHED AND d.qty > 0 THEN INSERT VALUES (d.shop, d.id, d.qty)'),
  (15, '20 rows', '... WHEN NOT MATCHED THEN INSERT (shop, id) VALUES (d.shop, d.id)'),
  (15, '13 rows', '... WHEN MATCHED AND d.qty = 0 THEN DO NOTHING WHEN MATCHED THEN UPDATE SET qty = 2 + halved(d.qty)'),
  (15, '20 rows', '... WHEN MATCHED THEN UPDATE SET shop = t.shop + 1, label = (SELECT name FROM customers WHERE id = t.shop)'),
  (15, 'error 23514', '... WHEN MATCHED THEN UPDATE SET qty = d.qty'),
  (15, 'error 23505', '... WHEN NOT MATCHED THEN INSERT VALUES (1, 1)'),
  (15, 'error 21000', 'MERGE INTO shelves t USING generate_series(1, 2) n ON t.shop = 1 AND t.id = 1 WHEN MATCHED THEN DELETE'),
  (15, '1 rows', 'MERGE INTO shelves t USING generate_series(1, 2) n ON t.shop = 1 AND t.id = 1 WHEN MATCHED AND n = 2 THEN DELETE'),
  (15, '1 rows', 'MERGE INTO shelves t USING (SELECT) s ON t.shop = 1 AND t.id = 0 WHEN NOT MATCHED THEN INSERT VALUES (1, 0)'),
  (15, '2000 rows', 'MERGE INTO shelves t USING shelves s ON t.shop = s.shop AND t.id = s.id + 7
                     WHEN MATCHED THEN UPDATE SET qty = t.qty + s.qty WHEN NOT MATCHED THEN INSERT VALUES (s.shop, s.id + 7, 9)'),
  (15, '24 rows', 'MERGE INTO shelves t USING customers c JOIN generate_series(1, 30) n ON n = c.id ON t.id = n
                   WHEN MATCHED THEN UPDATE SET label = c.name'),
  (15, 'refused: It sets several columns from one subquery.', '... WHEN MATCHED THEN UPDATE SET (qty, label) = (SELECT 1, ''a'')'),
  (17, '2000 rows', '... WHEN NOT MATCHED BY SOURCE AND t.id > 5 THEN DELETE WHEN NOT MATCHED BY SOURCE THEN UPDATE SET qty = 8
                         WHEN NOT MATCHED THEN INSERT VALUES (d.shop, d.id)'),
  (17, '40 rows', '... WHEN MATCHED AND d.qty < 0 THEN DELETE WHEN MATCHED THEN UPDATE SET shop = t.shop + d.qty
                       WHEN NOT MATCHED THEN INSERT VALUES (d.shop, d.id, 4)
                       RETURNING merge_action(), t.tableoid::regclass, t.*, d.qty AS delivered'),
  (17, '20 rows', 'WITH gone AS (... WHEN MATCHED THEN DELETE RETURNING t.*, (SELECT lower(merge_action())) AS what)
                   INSERT INTO shelves SELECT shop, -id, qty, what FROM gone'),
  (18, 'refused: RETURNING names OLD or NEW.', '... WHEN MATCHED THEN DELETE RETURNING old.qty')) v(since, outcome, statement)
WHERE current_setting('server_version_num')::int >= since * 10000;

SELECT statement, found FROM merges, as_one(statement, 'shelves') found WHERE found <> outcome;
BEGIN ISOLATION LEVEL REPEATABLE READ;
SET LOCAL work_mem = '64kB';
SELECT statement, found FROM merges, as_one(statement, 'shelves') found WHERE found <> outcome;
ROLLBACK;

-- The rows are found by their keys, and all three kinds of write go in one trip.
SET search_path = sharded, public;
BEGIN;
SELECT plan FROM (SELECT statement FROM merges LIMIT 1) m, explain_json(statement, 'ANALYZE') plan
WHERE NOT (plan @? '$.** ? (@."Runs As" == "MERGE" && @."Rows Sent" == 26 && @."Round Trips" == 1)' AND
           plan @? '$.** ? (@."Keys Sent" == 40)');
ROLLBACK;

-- A local trigger would fire for an INSERT.
CREATE FUNCTION public.pass_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER pass_row BEFORE UPDATE ON shelves FOR EACH ROW EXECUTE FUNCTION pass_row();
SELECT found FROM (SELECT statement FROM merges LIMIT 1) m, as_one(statement, 'shelves') found WHERE found NOT LIKE 'refused%';

DROP TABLE one.shelves, shelves, deliveries;
