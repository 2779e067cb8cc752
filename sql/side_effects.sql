--
-- Whatever a statement runs for one row may change the next driving row.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- No setting can be changed in parallel mode, which a domain does not rule out.
SET max_parallel_workers_per_gather = 0;

-- Each row of the source shows the mark that was left for the row before it.
CREATE FUNCTION pg_temp.mark(id int) RETURNS boolean LANGUAGE sql
AS $$ SELECT set_config('test.mark', id::text, true) IS NOT NULL $$;
SET test.mark = 0;
CREATE TEMP VIEW source AS
SELECT id, mark, (SELECT name FROM products WHERE id = c.id)
FROM (SELECT id, current_setting('test.mark') AS mark FROM customers OFFSET 0) c OFFSET 0;
CREATE TEMP TABLE plain (id int PRIMARY KEY, mark text, name text);
SELECT compare('INSERT INTO plain TABLE source RETURNING *');

-- A CHECK constraint, of the table or of one partition.
CREATE TEMP TABLE checked (LIKE plain, CHECK (pg_temp.mark(id)));
SELECT compare('INSERT INTO checked TABLE source RETURNING *');
CREATE TEMP TABLE routed (LIKE plain) PARTITION BY RANGE (id);
CREATE TEMP TABLE routed_low PARTITION OF routed FOR VALUES FROM (1) TO (5);
CREATE TEMP TABLE routed_high PARTITION OF routed DEFAULT;
SELECT compare('INSERT INTO routed TABLE source RETURNING *');
PREPARE route AS INSERT INTO routed TABLE source;
SELECT batching('EXECUTE route');
ALTER TABLE routed_high ADD CHECK (pg_temp.mark(id));
SELECT compare('INSERT INTO routed TABLE source RETURNING *');
SELECT batching('EXECUTE route');

-- The condition of an AFTER trigger.
CREATE TEMP TABLE watched (LIKE plain);
CREATE FUNCTION pg_temp.ignore() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER watch AFTER INSERT ON watched FOR EACH ROW WHEN (pg_temp.mark(NEW.id)) EXECUTE FUNCTION pg_temp.ignore();
SELECT compare('INSERT INTO watched TABLE source RETURNING *');

-- A domain: as a column, beneath another, in an array, in a row and in a range.
CREATE DOMAIN pg_temp.marking AS int CHECK (pg_temp.mark(VALUE));
CREATE DOMAIN pg_temp.remarking AS pg_temp.marking;
CREATE TYPE pg_temp.marking_row AS (id pg_temp.marking);
CREATE TEMP TABLE typed (id pg_temp.marking, mark text, name text);
SELECT compare('INSERT INTO typed TABLE source RETURNING *');
SELECT compare(format('SELECT *, %s FROM source', value))
FROM unnest(ARRAY['id::pg_temp.remarking', 'format(''{%s}'', id)::pg_temp.marking[]',
                  'jsonb_populate_record(NULL::pg_temp.marking_row, jsonb_build_object(''id'', id))']) value;
CREATE TYPE pg_temp.marking_range AS RANGE (subtype = pg_temp.marking);
SELECT compare(format('SELECT *, format(%L, id)::%s FROM source', pattern, type))
FROM (VALUES ('[%s,)', 'pg_temp.marking_range'), ('{[%s,)}', 'pg_temp.marking_multirange')) v(pattern, type);

-- A view's check option, ON CONFLICT, RETURNING, and an aggregate's function.
CREATE TEMP VIEW guarded AS SELECT * FROM plain WHERE pg_temp.mark(id) WITH CHECK OPTION;
SELECT compare('INSERT INTO guarded TABLE source RETURNING *');
SELECT compare('INSERT INTO plain TABLE source RETURNING *, pg_temp.mark(id)');
INSERT INTO plain SELECT id FROM customers WHERE id % 2 = 0;
SELECT compare($$ INSERT INTO plain TABLE source ON CONFLICT (id) DO UPDATE SET mark = excluded.mark
                  WHERE pg_temp.mark(excluded.id) RETURNING * $$);
CREATE FUNCTION pg_temp.mark_step(boolean, int) RETURNS boolean LANGUAGE sql AS 'SELECT pg_temp.mark($2)';
CREATE AGGREGATE pg_temp.mark_all(int) (SFUNC = pg_temp.mark_step, STYPE = boolean);
SELECT compare('SELECT pg_temp.mark_all(id), array_agg(mark), max(name) FROM source');

-- The condition of a MERGE action.  Version 14 has no MERGE, and runs the equivalent.
TRUNCATE plain;
SELECT CASE WHEN current_setting('server_version_num')::int >= 150000
       THEN $$ MERGE INTO plain p USING source s ON p.id = s.id
               WHEN NOT MATCHED AND pg_temp.mark(s.id) THEN INSERT VALUES (s.id, s.mark, s.name) $$
       ELSE $$ INSERT INTO plain SELECT * FROM source WHERE pg_temp.mark(id) $$ END AS merge \gset
SET enable_hashjoin = off;
SET enable_mergejoin = off;
:merge;
RESET enable_hashjoin;
RESET enable_mergejoin;
SELECT string_agg(mark, ' ' ORDER BY id) FROM plain;

-- Ordinary statements stay batched: with sequences, random values, constraints,
-- domains, triggers and partitions.
CREATE DOMAIN pg_temp.title AS text CHECK (VALUE ~ '^product');
CREATE TEMP TABLE invoices (number serial, line int GENERATED ALWAYS AS IDENTITY, token uuid DEFAULT gen_random_uuid(),
                            id int CHECK (id > 0), name pg_temp.title);
CREATE TEMP TABLE stamped (LIKE invoices INCLUDING ALL);
CREATE FUNCTION pg_temp.shout() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  NEW.name := NEW.name || '!';
  RETURN NEW;
END $$;
CREATE TRIGGER shout BEFORE INSERT ON stamped FOR EACH ROW EXECUTE FUNCTION pg_temp.shout();
CREATE TEMP TABLE filed (LIKE invoices INCLUDING DEFAULTS INCLUDING CONSTRAINTS) PARTITION BY RANGE (id);
ALTER TABLE filed DROP line;
CREATE TEMP TABLE filed_low PARTITION OF filed FOR VALUES FROM (1) TO (5);
CREATE TEMP TABLE filed_high PARTITION OF filed DEFAULT;
SELECT target, compare(format('INSERT INTO %I (id, name) %s RETURNING id, name', target, query))
FROM unnest('{invoices, stamped, filed}'::text[]) target,
     unnest(ARRAY['SELECT id, p.name FROM customers JOIN products p USING (id)',
                  'SELECT id, (SELECT name FROM products WHERE id = c.id) FROM customers c',
                  'SELECT id, ''product'' FROM customers WHERE favourite NOT IN (SELECT id FROM products)']) query;
SELECT compare($$ SELECT id, p.name, nextval('invoices_number_seq') > 0, random() < 2 FROM customers JOIN products p USING (id) $$);

-- No snapshot holds a sequence still, so driving rows that read one are not read ahead.
CREATE TEMP SEQUENCE ticket;
\set query 'SELECT last, setval(''ticket'', id), (SELECT name FROM products WHERE id = o.id) FROM (SELECT id, (SELECT last_value FROM ticket WHERE c.id > 0) AS last FROM customers c WHERE id <= 4 OFFSET 0) o'
SELECT batching(:'query');
:query;

-- Two scans with the same key each compute it, as a setting changes between them.
SET regress.shift = 0;
SELECT compare($$
  SELECT c.id, p.id, set_config('regress.shift', p.id::text, true) FROM customers c, LATERAL (
    SELECT max(id) FROM products WHERE id = c.id + current_setting('regress.shift')::int % 7
    UNION ALL SELECT min(id) FROM products WHERE id = c.id + current_setting('regress.shift')::int % 7 LIMIT 2) p (id)
$$);
