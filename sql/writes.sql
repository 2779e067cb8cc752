--
-- INSERT, UPDATE and DELETE whose rows are sent together, and those that must go row by row.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- These are the writes that are not sent as one statement.
SET pxrescan.enable_shard_work = off;

CREATE SCHEMA shard;
CREATE SCHEMA writes;
SET search_path = writes, public;
CREATE TABLE shard.stock (id int PRIMARY KEY, amount int CHECK (amount >= 0), note text);
INSERT INTO shard.stock SELECT i, i, 'old' FROM generate_series(1, 60) i;
CREATE TABLE shard.ledger (id int, amount int, note text) WITH (autovacuum_enabled = off);

-- Two partitions on east and one on west, whose columns are in another order.
CREATE TABLE shard.bins_0 (LIKE shard.stock INCLUDING ALL);
CREATE TABLE shard.bins_1 (LIKE shard.stock INCLUDING ALL);
CREATE TABLE shard.bins_2 (note text, amount int, id int PRIMARY KEY);
IMPORT FOREIGN SCHEMA shard EXCEPT (bins_2) FROM SERVER east INTO writes;
IMPORT FOREIGN SCHEMA shard LIMIT TO (bins_2) FROM SERVER west INTO writes;
CREATE TABLE bins (LIKE stock) PARTITION BY LIST ((id % 3));
ALTER TABLE bins ATTACH PARTITION bins_0 FOR VALUES IN (0);
ALTER TABLE bins ATTACH PARTITION bins_1 FOR VALUES IN (1);
ALTER TABLE bins ATTACH PARTITION bins_2 FOR VALUES IN (2);
INSERT INTO bins TABLE stock;
CREATE TABLE steps AS SELECT generate_series(1, 12) AS n;
CREATE TABLE seen (n int GENERATED ALWAYS AS IDENTITY, what text);
CREATE SEQUENCE ticket;
ANALYZE steps, bins, stock, ledger;

CREATE VIEW contents AS
SELECT ARRAY(SELECT t::text FROM stock t ORDER BY id) AS stock, ARRAY(SELECT t::text FROM ledger t ORDER BY 1) AS ledger,
       ARRAY(SELECT (tableoid::regclass, t)::text FROM bins t ORDER BY id, amount) AS bins,
       ARRAY(SELECT what FROM seen ORDER BY n) AS seen;

-- Runs a statement, notes all that it did, and undoes it.
CREATE FUNCTION effects(statement text, has_rows boolean, OUT outcome text, OUT details text)
LANGUAGE plpgsql AS $$
DECLARE
  returned record;
  nrows bigint := 0;
  detail text;
  context text;
BEGIN
  PERFORM setval('ticket', 100);
  IF has_rows THEN
    FOR returned IN EXECUTE statement LOOP
      details := concat(details, returned);
      nrows := nrows + 1;
    END LOOP;
  ELSE
    EXECUTE statement;
    GET DIAGNOSTICS nrows = ROW_COUNT;
  END IF;
  PERFORM discard_caches('0');
  outcome := nrows || ' rows';
  details := concat(details, (SELECT c FROM contents c));
  RAISE SQLSTATE 'PX000';
EXCEPTION
  WHEN SQLSTATE 'PX000' THEN NULL;
  WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL, context = PG_EXCEPTION_CONTEXT;
    outcome := 'error ' || SQLSTATE;
    details := concat(SQLERRM, detail, regexp_replace(context, 'PL/pgSQL function (written|as_one_machine).*|remote SQL command: [^\n]*', '', 'g'));
END $$;

-- Says whether stock agrees on the count, the rows returned and their order, the error and
-- the tables' contents; and what went through pipelines.
CREATE FUNCTION written(statement text, has_rows boolean = false) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  discarding text := current_setting('debug_discard_caches');
  ours record;
  stock record;
  how text;
BEGIN
  PERFORM pxrescan_stats_reset();
  ours := effects(statement, has_rows);
  PERFORM discard_caches('0');
  SELECT format('pipelined %s in %s', sum(rows_written), sum(write_batches)) INTO how FROM pxrescan_stats;
  IF NOT EXISTS (SELECT FROM outline(statement) WHERE outline ~ 'PxWrite') OR batching(statement) ~ 'row by row' THEN
    how := 'row by row';
  END IF;
  SET LOCAL pxrescan.enabled = off;
  stock := effects(statement, has_rows);
  SET LOCAL pxrescan.enabled = on;
  PERFORM discard_caches(discarding);
  RETURN CASE WHEN ours::text = stock::text THEN format('same, %s; %s', ours.outcome, how)
              ELSE format('DIFFERENT: %s, but stock gives %s; %s', ours, stock, how) END;
END $$;
CREATE FUNCTION returned(statement text) RETURNS text LANGUAGE sql AS 'SELECT written(statement, true)';

-- The same against local copies of the tables, for a statement that sees its own writes on stock.
CREATE SCHEMA one_machine;
CREATE TABLE one_machine.stock AS TABLE stock;
CREATE TABLE one_machine.ledger (LIKE ledger);
CREATE TABLE one_machine.bins AS TABLE bins;
CREATE VIEW one_machine.also_bins_1 AS TABLE one_machine.bins;
CREATE VIEW one_machine.bins_2 AS SELECT * FROM one_machine.bins WHERE id % 3 = 2;
CREATE UNIQUE INDEX ON one_machine.bins (id);
CREATE VIEW one_machine.contents AS
SELECT ARRAY(SELECT t::text FROM one_machine.stock t ORDER BY id) AS stock, ARRAY(SELECT t::text FROM one_machine.ledger t ORDER BY 1) AS ledger,
       ARRAY(SELECT ('bins_' || id % 3, t)::text FROM one_machine.bins t ORDER BY id, amount) AS bins, '{}'::text[] AS seen;
CREATE FUNCTION as_one_machine(statement text, has_rows boolean = false) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  ours record := effects(statement, has_rows);
  is_pipelined boolean := EXISTS (SELECT FROM outline(statement) WHERE outline ~ 'PxWrite');
  twin record;
BEGIN
  SET LOCAL search_path = one_machine, writes, public;
  twin := effects(statement, has_rows);
  SET LOCAL search_path = writes, public;
  RETURN CASE WHEN ours::text <> twin::text THEN format('DIFFERENT: %s, but one machine gives %s', ours, twin)
              ELSE format('same, %s; %s', ours.outcome, CASE WHEN is_pipelined THEN 'pipelined' ELSE 'row by row' END) END;
END $$;

-- INSERT.
SELECT written($$ INSERT INTO ledger SELECT n, NULL, repeat('"\', n) FROM steps $$);
SELECT written($$ INSERT INTO ledger VALUES (1, 1), (2, DEFAULT), (3, 3) $$);
SELECT written($$ INSERT INTO ledger SELECT n FROM steps WHERE n > 12 $$);
SELECT written($$ INSERT INTO stock SELECT 55 + n / 2 * 2, n FROM steps ON CONFLICT DO NOTHING $$);
SELECT returned($$ INSERT INTO stock SELECT 55 + n / 2 * 2, n FROM steps ON CONFLICT DO NOTHING RETURNING ctid IS NULL, * $$);
SELECT written($$ INSERT INTO stock SELECT n * 10, n FROM steps WHERE NOT EXISTS (SELECT FROM stock WHERE id = n * 10) $$);
SELECT written($$ INSERT INTO stock SELECT id + 100, amount FROM stock $$);
SELECT written($$ INSERT INTO ledger TABLE bins $$);
SELECT written($$ INSERT INTO bins SELECT 100 + n, n FROM steps $$);
SELECT returned($$ INSERT INTO bins SELECT 54 + n, n FROM steps ON CONFLICT DO NOTHING RETURNING tableoid::regclass, * $$);
SELECT returned($$ INSERT INTO ledger SELECT nextval('ticket') FROM steps RETURNING 1 $$);

-- UPDATE and DELETE.  A row that joins twice is written once.
SELECT written($$ UPDATE stock SET amount = n FROM steps WHERE id = n * 2 $$);
SELECT returned($$ UPDATE stock SET amount = amount + 1 FROM steps WHERE id = n / 2 RETURNING stock.* $$);
SELECT returned($$ UPDATE stock SET (amount, note) = (SELECT max(n), 'new' FROM steps WHERE n < id) WHERE id < 9 RETURNING * $$);
SELECT written($$ UPDATE bins SET note = n FROM steps WHERE id = n $$);
SELECT returned($$ UPDATE bins SET note = id::text WHERE random() < 2 RETURNING * $$);
SELECT written($$ DELETE FROM stock WHERE id IN (SELECT n * 7 FROM steps) $$);
SELECT returned($$ DELETE FROM stock WHERE id::text LIKE '_5' RETURNING * $$);
SELECT written($$ DELETE FROM bins USING steps WHERE id = n / 2 $$);

-- One row, and what postgres_fdw sends as one statement, have nothing to gain.
SELECT written($$ INSERT INTO ledger VALUES (1) $$);
SELECT written($$ UPDATE bins SET amount = 0 WHERE id < 9 $$);

-- Nor have a few rows for very many partitions, which would all have to be examined.
CREATE TABLE scattered (id int) PARTITION BY LIST (id);
DO $$
BEGIN
  FOR i IN 1..210 LOOP
    EXECUTE format('CREATE FOREIGN TABLE scattered_%1$s PARTITION OF scattered FOR VALUES IN (%1$s)
                    SERVER east OPTIONS (schema_name ''shard'', table_name ''ledger'')', i);
  END LOOP;
END $$;
SELECT written($$ INSERT INTO scattered VALUES (2), (1) $$);
SELECT written($$ INSERT INTO scattered VALUES (2), (1), (3), (1) $$);
BEGIN;
SELECT pxrescan_stats_reset();
COPY scattered FROM PROGRAM 'seq 1 9';
SELECT count(*), (SELECT sum(rows_written) FROM pxrescan_stats) FROM ledger;
ROLLBACK;
DROP TABLE scattered;

-- Errors, with their detail and context.
SELECT written($$ INSERT INTO stock SELECT CASE n WHEN 7 THEN 7 ELSE 100 + n END, n FROM steps $$);
SELECT written($$ UPDATE stock SET amount = 11 - n FROM steps WHERE id = n $$);
SELECT written($$ INSERT INTO ledger SELECT 1 / (7 - n) FROM steps $$);
SELECT written($$ INSERT INTO bins SELECT 9 - n * 3 + 100 * (n < 12)::int, n FROM steps WHERE n IN (1, 2, 12) UNION ALL SELECT -1, 0 $$);
CREATE FOREIGN TABLE misnamed (id int) SERVER east OPTIONS (table_name 'no_such_table');
SELECT written($$ INSERT INTO misnamed TABLE steps $$);
CREATE FOREIGN TABLE mistyped (id int, note int) SERVER east OPTIONS (schema_name 'shard', table_name 'stock');
SELECT returned($$ DELETE FROM mistyped WHERE id::text < '2' RETURNING id $$);
SELECT returned($$ DELETE FROM mistyped WHERE id::text < '2' RETURNING note $$);

-- A failed statement takes only its own rows with it.
BEGIN;
INSERT INTO ledger SELECT n FROM steps;
SAVEPOINT s;
INSERT INTO stock SELECT 66 - n, n FROM steps;
ROLLBACK TO s;
INSERT INTO stock SELECT 60 + n, n FROM steps;
SELECT (SELECT count(*) FROM ledger), (SELECT count(*) FROM stock);
ROLLBACK;

-- INTO stops the statement at its second row, so the duplicate is not reached.
DO $$
DECLARE
  first int;
BEGIN
  INSERT INTO stock SELECT 66 - n, n FROM steps RETURNING id INTO first;
EXCEPTION WHEN too_many_rows THEN
  RAISE WARNING 'too many rows';
END $$;

-- Values travel as on stock, whatever the session's styles.  Generated and dropped columns do not.
CREATE FOREIGN TABLE dated (gone int, id int, amount int GENERATED ALWAYS AS (id * 2) STORED, note date)
  SERVER east OPTIONS (schema_name 'shard', table_name 'ledger');
ALTER FOREIGN TABLE dated DROP COLUMN gone;
SET datestyle = 'German, DMY';
SELECT returned($$ INSERT INTO dated (id, note) SELECT n, date '2020-03-01' + n FROM steps RETURNING * $$);
RESET datestyle;

-- A shard's triggers fire for each row, and may skip or change it.
CREATE FUNCTION shard.moderate() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  NEW.amount := NEW.amount * 2;
  RETURN CASE WHEN NEW.id % 5 <> 0 THEN NEW END;
END $$;
CREATE TRIGGER moderate BEFORE INSERT OR UPDATE ON shard.stock FOR EACH ROW EXECUTE FUNCTION shard.moderate();
SELECT written($$ INSERT INTO stock SELECT 100 + n, n FROM steps $$);
SELECT returned($$ UPDATE stock SET amount = id::text::int WHERE id <= 12 RETURNING * $$);
CREATE VIEW scarce AS SELECT * FROM stock WHERE amount < 24 WITH CHECK OPTION;
SELECT written($$ INSERT INTO scarce SELECT 100 + n, n FROM steps WHERE n < 12 $$);
SELECT written($$ INSERT INTO scarce SELECT 100 + n, n FROM steps $$);

-- A local AFTER trigger gets the rows that the shard stored, and sees them all.
CREATE FUNCTION note_row() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  INSERT INTO seen (what) SELECT concat(TG_NAME, OLD, NEW, count(*)) FROM stock;
  RETURN coalesce(NEW, OLD);
END $$;
CREATE TRIGGER after_row AFTER INSERT OR UPDATE OR DELETE ON stock FOR EACH ROW EXECUTE FUNCTION note_row();
CREATE TRIGGER before_all BEFORE INSERT ON stock EXECUTE FUNCTION note_row();
CREATE TRIGGER after_all AFTER INSERT ON stock EXECUTE FUNCTION note_row();
SELECT written($$ INSERT INTO stock SELECT 100 + n, n FROM steps $$);
SELECT written($$ UPDATE stock SET amount = id::text::int WHERE id <= 12 $$);
SELECT written($$ DELETE FROM stock WHERE id::text < '2' $$);
DROP TRIGGER after_row ON stock;
CREATE FOREIGN TABLE bare () SERVER east OPTIONS (schema_name 'shard', table_name 'ledger');
CREATE TRIGGER after_row AFTER INSERT ON bare FOR EACH ROW EXECUTE FUNCTION note_row();
SELECT written($$ INSERT INTO bare SELECT FROM steps $$);
DROP FUNCTION shard.moderate() CASCADE;

-- A BEFORE ROW trigger sees each earlier row, so only other commands are pipelined.
CREATE TRIGGER before_row BEFORE INSERT ON stock FOR EACH ROW EXECUTE FUNCTION note_row();
SELECT written($$ INSERT INTO stock SELECT 100 + n, n FROM steps $$);
SELECT written($$ DELETE FROM stock USING steps WHERE id = n $$);
DROP TRIGGER before_row ON stock;

-- A prepared statement notices one that is added to a partition.
PREPARE fill AS INSERT INTO bins SELECT 100 + n, n FROM steps;
SELECT written('EXECUTE fill');
CREATE TRIGGER before_row BEFORE INSERT ON bins_2 FOR EACH ROW EXECUTE FUNCTION note_row();
SELECT written('EXECUTE fill');
DROP TRIGGER before_row ON bins_2;

-- Data-modifying CTEs: read, read in part, unread, and feeding one another.
SELECT returned($$ WITH w AS (INSERT INTO ledger SELECT n FROM steps RETURNING id) SELECT * FROM w LIMIT 2 $$);
SELECT returned($$ WITH w AS (UPDATE stock SET amount = 0 FROM steps WHERE id = n) SELECT 1 $$);
SELECT written($$ WITH w AS (DELETE FROM stock USING steps WHERE id = n AND n = 3 RETURNING stock.*) INSERT INTO ledger TABLE w $$);
SELECT written($$ WITH w AS (DELETE FROM stock WHERE id < 9 RETURNING *) INSERT INTO ledger TABLE w $$);
SELECT as_one_machine($$ WITH a AS (INSERT INTO ledger SELECT n FROM steps RETURNING id), b AS (DELETE FROM stock USING steps WHERE id = n RETURNING id)
                   SELECT (SELECT count(*) FROM a), (SELECT count(*) FROM b), (SELECT count(*) FROM ledger) $$, true);

-- What is done before the first row cannot tell.
CREATE FUNCTION entries(int = 0) RETURNS int LANGUAGE plpgsql STABLE AS 'BEGIN RETURN (SELECT count(*) FROM ledger); END';
SELECT written($$ INSERT INTO ledger SELECT n, (SELECT count(*) FROM ledger) FROM steps $$);
SELECT written($$ INSERT INTO ledger SELECT n FROM steps WHERE n > coalesce((SELECT max(id) FROM ledger), 3) $$);
SELECT written($$ INSERT INTO ledger SELECT n / 2 FROM steps WHERE n / 2 NOT IN (SELECT id FROM ledger) $$);
SELECT written($$ INSERT INTO ledger SELECT * FROM generate_series(entries(), 5) $$);
SELECT written($$ INSERT INTO ledger SELECT n, entries(n) FROM steps ORDER BY 2, 1 $$);

-- Nor can a subquery on a local table or another server, or a stable built-in function.
SELECT returned($$ INSERT INTO ledger SELECT n, (SELECT amount FROM bins_2 WHERE id = n), to_char(n, '00') FROM steps
                   RETURNING (SELECT count(*) FROM steps WHERE n < id) $$);

-- A subquery in the input sees no row, as on one machine.
SELECT as_one_machine($$ INSERT INTO ledger SELECT n, (SELECT count(*) FROM ledger WHERE id < n) FROM steps $$);
SELECT as_one_machine($$ INSERT INTO ledger SELECT n, CASE WHEN n > 5 THEN (SELECT count(*) FROM ledger) END FROM steps $$);
SELECT as_one_machine($$ INSERT INTO ledger SELECT n, coalesce(nullif(n, 5), (SELECT count(*) FROM ledger)) FROM steps $$);
SELECT as_one_machine($$ INSERT INTO ledger SELECT n % 6 FROM steps WHERE n < 4 OR n % 6 NOT IN (SELECT id FROM ledger) $$);
SELECT as_one_machine($$ INSERT INTO ledger VALUES (1), ((SELECT count(*) FROM ledger)) $$);
SELECT as_one_machine($$ INSERT INTO ledger SELECT n FROM steps UNION ALL SELECT id FROM ledger $$);
SELECT as_one_machine($$ INSERT INTO ledger SELECT n, id FROM steps LEFT JOIN LATERAL (SELECT id FROM ledger WHERE id < n ORDER BY id DESC LIMIT 1) l ON true $$);
SELECT as_one_machine($$ INSERT INTO bins SELECT id + 100, 0 FROM bins $$);
CREATE FOREIGN TABLE also_bins_1 (id int, amount int) SERVER east OPTIONS (schema_name 'shard', table_name 'bins_1');
SELECT as_one_machine($$ INSERT INTO also_bins_1 SELECT id * 3 + 301, 0 FROM bins $$);

-- A function could see earlier rows, also in a domain or a default.  So could what reads a written one.
SELECT written($$ INSERT INTO ledger SELECT n FROM (SELECT n, row_number() OVER (ORDER BY n) FROM steps) s
                  WHERE row_number <= 4 - entries() $$);
SELECT written($$ INSERT INTO ledger SELECT n, entries(n) FROM steps $$);
SELECT written($$ INSERT INTO ledger SELECT n, length(table_to_xml('ledger', true, true, '')::text) FROM steps $$);
CREATE DOMAIN next_entry AS int CHECK (VALUE = entries() + 1);
SELECT written($$ INSERT INTO ledger SELECT n::next_entry FROM steps $$);
SELECT written($$ INSERT INTO ledger SELECT r.n FROM steps s, jsonb_to_record(to_jsonb(s)) r(n next_entry) $$);
ALTER FOREIGN TABLE ledger ALTER amount SET DEFAULT entries();
SELECT written($$ INSERT INTO ledger (id) TABLE steps $$);
ALTER FOREIGN TABLE ledger ALTER amount DROP DEFAULT;
SELECT written($$ INSERT INTO ledger SELECT n, length(query_to_xml('TABLE ledger', true, true, '')::text) FROM steps $$);
SELECT batching($$ INSERT INTO ledger SELECT n, length(query_to_xml('TABLE ledger', true, true, '')::text) FROM steps $$);
SELECT batching($$ INSERT INTO ledger SELECT n FROM steps RETURNING entries(id) $$);
SELECT returned($$ INSERT INTO ledger SELECT nextval('ticket') FROM steps RETURNING (SELECT last_value FROM ticket) $$);
SELECT returned($$ INSERT INTO ledger SELECT n FROM steps RETURNING entries(id) $$);
SELECT as_one_machine($$ INSERT INTO ledger SELECT n FROM steps RETURNING (SELECT count(*) FROM ledger) $$, true);
SELECT returned($$ INSERT INTO ledger SELECT nextval('ticket') FROM steps RETURNING currval('ticket') $$);
SELECT as_one_machine($$ WITH w AS (INSERT INTO ledger SELECT n FROM steps RETURNING id) SELECT id, (SELECT count(*) FROM ledger) FROM w $$, true);
SELECT returned($$ WITH w AS (INSERT INTO ledger SELECT n FROM steps RETURNING id) SELECT sum(entries(id)) FROM w $$);
SELECT as_one_machine($$ WITH w AS (INSERT INTO ledger SELECT n FROM steps UNION ALL SELECT id FROM bins_2 RETURNING id)
                  INSERT INTO bins_2 (id) SELECT 101 + 3 * id FROM w ON CONFLICT DO NOTHING $$);
SELECT returned($$ WITH w AS (INSERT INTO ledger SELECT n FROM steps RETURNING id) SELECT * FROM ledger WHERE id >= (SELECT id FROM w LIMIT 1) $$);
SELECT returned($$ WITH w AS (INSERT INTO ledger SELECT nextval('ticket') FROM steps RETURNING id) SELECT currval('ticket') FROM w $$);

-- So can a check option and a trigger's condition.
CREATE VIEW last_entry AS SELECT * FROM ledger l WHERE NOT EXISTS (SELECT FROM ledger WHERE id > l.id) WITH CHECK OPTION;
SELECT written($$ INSERT INTO last_entry SELECT n FROM steps $$);
CREATE TRIGGER third AFTER INSERT ON ledger FOR EACH ROW WHEN (entries() = 3) EXECUTE FUNCTION note_row();
SELECT written($$ INSERT INTO ledger SELECT n FROM steps $$);
DROP TRIGGER third ON ledger;

-- A local partition is written at once, which is right unless the order of rows can show.
CREATE TABLE bins_here PARTITION OF bins DEFAULT;
INSERT INTO bins VALUES (-1, 1), (-2, 2);
SELECT written($$ INSERT INTO bins SELECT (100 + 3 * n) * (1 - n % 2 * 2), n FROM steps $$);
SELECT written($$ UPDATE bins SET amount = n FROM steps WHERE id = n - 3 $$);
SELECT returned($$ INSERT INTO bins SELECT (100 + 3 * n) * (1 - n % 2 * 2), n FROM steps RETURNING id $$);
SELECT written($$ UPDATE bins SET id = 100 - id FROM steps WHERE amount = n AND id < 0 $$);
ALTER TABLE bins_here ADD CHECK (entries() >= 0);
SELECT written($$ INSERT INTO bins SELECT 100 + n, n FROM steps $$);

-- It can also satisfy a LIMIT while an asynchronous fetch is in flight, which is finished first.
ALTER SERVER east OPTIONS (ADD async_capable 'on');
SELECT written($$ INSERT INTO ledger SELECT 0 FROM bins WHERE id IN (-1, -2, 3) LIMIT 2 $$);
ALTER SERVER east OPTIONS (DROP async_capable);
DROP TABLE bins_here;

-- Privileges and user mappings are those of a view's owner.
CREATE ROLE regress_px_user;
CREATE VIEW through AS TABLE bins;
GRANT USAGE ON SCHEMA writes TO regress_px_user;
GRANT SELECT ON steps TO regress_px_user;
GRANT INSERT ON through TO regress_px_user;
SELECT pxrescan_stats_reset();
BEGIN;
SET ROLE regress_px_user;
INSERT INTO through SELECT 100 + n, n FROM steps;
SELECT server_name, write_batches, rows_written FROM pxrescan_stats WHERE write_batches > 0 ORDER BY 1;
INSERT INTO bins SELECT 200 + n, n FROM steps;
ROLLBACK;

-- The switches.  An excluded server does not hold the others back.
SET pxrescan.enable_batch_writes = off;
SELECT written('EXECUTE fill');
RESET pxrescan.enable_batch_writes;
SET pxrescan.exclude_tables = 'bins_1';
SELECT written('EXECUTE fill');
RESET pxrescan.exclude_tables;
SET pxrescan.exclude_servers = 'east, west';
SELECT written('EXECUTE fill');
SET pxrescan.exclude_servers = 'east';
SELECT written('EXECUTE fill');
SELECT returned($$ INSERT INTO bins SELECT 100 + n, n FROM steps RETURNING * $$);
RESET pxrescan.exclude_servers;

-- batch_size makes no difference.
ALTER FOREIGN TABLE ledger OPTIONS (ADD batch_size '5');
SELECT written($$ INSERT INTO ledger SELECT n FROM steps $$);
SELECT returned($$ INSERT INTO ledger SELECT n FROM steps RETURNING id $$);
ALTER FOREIGN TABLE ledger OPTIONS (DROP batch_size);

-- EXPLAIN counts a replayed row once.
CREATE FUNCTION write_node(statement text) RETURNS text LANGUAGE sql AS $$
  SELECT format('%s rows, %s sent, reads all first: %s, several trips: %s, spilled: %s',
                (node ->> 'Actual Rows')::numeric::int, node ->> 'Rows Sent', node ->> 'Reads All First',
                (node ->> 'Round Trips')::int > 2, (node ->> 'Temp Written Blocks')::int > 0)
  FROM nodes_of(explain_json(statement, 'ANALYZE, BUFFERS') -> 'Plan')
  WHERE node ->> 'Custom Plan Provider' = 'PxWrite'
$$;
EXPLAIN (COSTS OFF) INSERT INTO ledger TABLE steps;
BEGIN;
SELECT write_node($$ INSERT INTO ledger TABLE steps RETURNING id $$);

-- Rows are written as they come, and spill only if all must be read first.
-- So many rows would take most of an hour while caches are discarded.
SET LOCAL debug_discard_caches = 0;
SET LOCAL work_mem = '64kB';
CREATE TEMP TABLE many AS SELECT generate_series(1001, 4000) AS n;
ANALYZE many;
SELECT write_node($$ INSERT INTO ledger SELECT n, n, repeat('x', 100) FROM many RETURNING * $$);
SELECT write_node($$ INSERT INTO bins SELECT n, n, repeat('x', 100) FROM many RETURNING * $$);
SELECT regexp_replace(returned($$ INSERT INTO bins SELECT n + 2000, n FROM many ON CONFLICT DO NOTHING RETURNING * $$), ' in \d+$', '');
SELECT regexp_replace(returned($$ UPDATE bins SET note = id::text WHERE id % 7 > 0 RETURNING * $$), ' in \d+$', '');
INSERT INTO stock SELECT n, n FROM many;
SELECT regexp_replace(returned($$ UPDATE stock SET note = id::text WHERE id % 7 > 0 RETURNING * $$), ' in \d+$', '');
SET LOCAL temp_file_limit = 0;
SELECT write_node($$ INSERT INTO bins SELECT n + 5000, n, repeat('x', 100) FROM many RETURNING id $$);
ROLLBACK;

-- A join does not see the statement's own rows, even where it looks each key up in turn.
BEGIN;
ALTER FOREIGN TABLE ledger OPTIONS (ADD use_remote_estimate 'on');
SET LOCAL enable_hashjoin = off;
SET LOCAL enable_mergejoin = off;
SET LOCAL enable_material = off;
SELECT write_node($$ INSERT INTO ledger SELECT n % 2 FROM steps WHERE NOT EXISTS (SELECT FROM ledger WHERE id = n % 2) $$);
ROLLBACK;

-- A table with partitions on its server has no unique ctid.
CREATE FOREIGN TABLE all_orders (id int) SERVER east OPTIONS (schema_name 'remote', table_name 'orders');
SELECT topic, object, status, detail, fix FROM pxrescan_check() WHERE topic = 'target' AND object LIKE 'writes.%';
ALTER FOREIGN TABLE all_orders OPTIONS (ADD updatable 'false');
SELECT count(*) FROM pxrescan_check() WHERE topic = 'target' AND object LIKE 'writes.%';

DROP SCHEMA writes, shard CASCADE;
DROP ROLE regress_px_user;
