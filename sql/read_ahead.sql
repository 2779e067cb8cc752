--
-- Reading driving rows ahead must not be observable.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- Asking this view for key 13 is a division by zero.
CREATE VIEW remote.unlucky AS SELECT id, 100 / (id - 13) AS ratio FROM remote.products;
CALL mirror('unlucky');
CREATE TEMP TABLE inputs AS SELECT i AS id, CASE WHEN i = 13 THEN 'none' ELSE i::text END AS raw FROM generate_series(1, 24) i;
ANALYZE inputs;

-- An error keeps its SQLSTATE and its words.
SELECT compare($$ SELECT (SELECT ratio FROM unlucky WHERE id = c.id) FROM customers c $$);
CREATE FUNCTION remote.refuse(id int) RETURNS int LANGUAGE plpgsql STABLE AS $$
BEGIN
  IF id = 13 THEN
    RAISE SQLSTATE 'PX013' USING MESSAGE = 'refused', DETAIL = 'some detail', HINT = 'some hint';
  END IF;
  RETURN id;
END $$;
CREATE VIEW remote.refusing AS SELECT id, remote.refuse(id) FROM remote.products;
CALL mirror('refusing');
SELECT batching($$ SELECT (SELECT refuse FROM refusing WHERE id = c.id) FROM customers c $$);
SELECT (SELECT refuse FROM refusing WHERE id = c.id) FROM customers c;
\echo :LAST_ERROR_SQLSTATE

-- A key behind a guard is not sent.
\set query 'SELECT CASE WHEN id <> 13 THEN (SELECT ratio FROM unlucky WHERE id = c.id) END FROM customers c'
SELECT compare(:'query'), counters(:'query');
\set query 'SELECT id = 13 OR (SELECT ratio FROM unlucky WHERE id = c.id) > 0 FROM customers c'
SELECT compare(:'query'), counters(:'query');
\set query 'SELECT id FROM customers c WHERE id <> 13 AND (SELECT ratio FROM unlucky WHERE id = c.id) > 0'
SELECT compare(:'query'), counters(:'query');
SELECT compare($$ SELECT coalesce(nullif(id = 13, false)::int, (SELECT ratio FROM unlucky WHERE id = c.id)) FROM customers c $$);

-- A guard that is itself a subquery cannot be foreseen, so a batch fails and is retried.
SELECT compare($$ SELECT CASE WHEN (SELECT category FROM products WHERE id = c.id) <> 13
                              THEN (SELECT ratio FROM unlucky WHERE id = c.id) END FROM customers c $$);

-- Nor does computing a key behind a guard raise an error, unless stock would.
SELECT compare($$ SELECT CASE WHEN raw <> 'none' THEN (SELECT name FROM products WHERE id = i.raw::int) END FROM inputs i $$);
SELECT compare($$ SELECT (SELECT count(*) FROM orders WHERE customer_id = 100 / (i.id - 13)) FROM inputs i $$);

-- The query stops just short of a bad key, of a key that cannot be computed, of a bad driving row.
SELECT compare($$ SELECT (SELECT ratio FROM unlucky WHERE id = i.id) FROM inputs i LIMIT 12 $$);
SELECT compare($$ SELECT id FROM inputs i WHERE (SELECT ratio FROM unlucky WHERE id = i.id) = -100 LIMIT 1 $$);
SELECT compare($$ SELECT id FROM inputs i WHERE (SELECT category FROM products WHERE id = i.raw::int) = 12 LIMIT 1 $$);
SELECT compare($$ SELECT id FROM inputs i WHERE (SELECT count(*) FROM orders WHERE customer_id = 12 / (13 - i.id)) = 2 OFFSET 1 LIMIT 1 $$);
SELECT compare($$ SELECT (SELECT name FROM products WHERE id = i.id) FROM inputs i WHERE raw::int > 0 LIMIT 12 $$);
SELECT compare($$ SELECT EXISTS (SELECT FROM inputs i WHERE raw::int > 0 AND (SELECT category FROM products WHERE id = i.id) = 12) $$);
SELECT compare($$ WITH lazy AS MATERIALIZED (SELECT (SELECT name FROM products WHERE id = i.id) FROM inputs i WHERE raw::int > 0)
                  SELECT * FROM lazy LIMIT 12 $$);

-- The driving side has no end.
SET pxrescan.enable_shard_work = off;
SELECT compare($$ WITH RECURSIVE naturals(n) AS (VALUES (1) UNION ALL SELECT n + 1 FROM naturals)
                  SELECT (SELECT name FROM products WHERE id = n) FROM naturals LIMIT 5 $$);
RESET pxrescan.enable_shard_work;

-- A failed batch leaves the remote transaction, and its writes, intact.
BEGIN;
UPDATE products SET name = 'kept' WHERE id = 1;
SELECT compare($$ SELECT id FROM inputs i WHERE (SELECT ratio FROM unlucky WHERE id = i.id) = -100 LIMIT 1 $$);
SELECT name FROM products WHERE id = 1;
ROLLBACK;

-- Volatile functions are called as often as on stock, and in the same order.
CREATE TEMP SEQUENCE calls;
\set query 'SELECT n, (SELECT name FROM products WHERE id = v.n), currval(''calls'') FROM (SELECT nextval(''calls'') AS n FROM inputs) v LIMIT 3'
SELECT batching(:'query');
:query;
\set query 'SELECT id, (SELECT nextval(''calls'') FROM products WHERE id = i.id % 2) FROM inputs i WHERE id <= 5'
SELECT batching(:'query');
:query;
\set query 'SELECT (SELECT name FROM products WHERE id = i.id), nextval(''calls'') FROM inputs i LIMIT 2'
SELECT batching(:'query');
:query;
SELECT currval('calls');

-- A function above changes what a later driving row is.
CREATE FUNCTION pg_temp.set_step(step int) RETURNS int LANGUAGE sql
AS $$ SELECT set_config('test.step', step::text, false)::int $$;
SET test.step = 0;
SELECT $$ SELECT pg_temp.set_step(id * 10), (SELECT name FROM products WHERE id = v.key)
          FROM (SELECT id, id + current_setting('test.step')::int AS key FROM inputs WHERE id <= 3 OFFSET 0) v $$ AS query \gset
SELECT batching(:'query');
:query;

-- So does a trigger.
CREATE TEMP TABLE steps (id int, name text);
CREATE FUNCTION pg_temp.step_on_insert() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  PERFORM set_config('test.step', (NEW.id * 10)::text, false);
  RETURN NEW;
END $$;
CREATE TRIGGER step BEFORE INSERT ON steps FOR EACH ROW EXECUTE FUNCTION pg_temp.step_on_insert();
SELECT compare($$ INSERT INTO steps SELECT id, (SELECT name FROM products WHERE id = v.key)
                  FROM (SELECT id, id + current_setting('test.step')::int AS key FROM inputs WHERE id <= 3 OFFSET 0) v
                  RETURNING * $$);

-- Row locks, on driving rows and on remote rows.
SELECT compare($$ SELECT (SELECT name FROM products WHERE id = c.id) FROM (SELECT * FROM customers FOR UPDATE) c LIMIT 2 $$);
SELECT compare($$ SELECT (SELECT name FROM products WHERE id = c.id FOR UPDATE) FROM customers c $$);
SELECT compare($$ SELECT * FROM customers c JOIN products p USING (id) ORDER BY c.id LIMIT 1 FOR SHARE OF p $$);

-- Only the third driving row would set off the InitPlan, which fails.
SELECT compare($$ SELECT c.id FROM customers c, LATERAL (SELECT FROM products WHERE category = c.id OFFSET 0) p
                  WHERE CASE WHEN c.id <= 2 THEN true ELSE c.id = (SELECT id FROM customers) END LIMIT 8 $$);

-- So would a later row of VALUES, or the first row that an outer join matches.
SELECT split_part(compare(format('SELECT k FROM %s WHERE (SELECT name FROM products WHERE id = k) IS NOT NULL LIMIT 1', source)), ';', 1)
FROM unnest(ARRAY['(VALUES (1), ((SELECT id FROM customers)), (3), (4)) v(k)',
                  '(SELECT a.id, b.id FROM customers a LEFT JOIN customers b ON b.id < a.id AND (a.region > b.region) = (SELECT id > 0 FROM customers) OFFSET 0) v(k)']) source;

-- Or a row comparison that has to look at its second column.
SELECT split_part(compare($$ SELECT id FROM customers c WHERE (id, 0) < (4, (SELECT id FROM customers))
                             AND (SELECT id FROM products WHERE id = c.id) = 3 LIMIT 1 $$), ';', 1);

-- A LIMIT that a later row makes negative, and a final function that fails for a later group.
CREATE FUNCTION pg_temp.inverse(n int) RETURNS int IMMUTABLE LANGUAGE sql AS 'SELECT 100 / n';
CREATE AGGREGATE pg_temp.inverse_sum(int) (SFUNC = int4pl, STYPE = int, FINALFUNC = pg_temp.inverse);
CREATE TEMP TABLE shares AS SELECT i AS id, CASE i WHEN 6 THEN -1 ELSE 1 END::bigint AS size FROM generate_series(1, 9) i;
ANALYZE shares;
SELECT split_part(compare($$ SELECT id FROM (SELECT s.id FROM shares s, LATERAL (SELECT FROM customers LIMIT s.size) c OFFSET 0) s
                             WHERE (SELECT id FROM products WHERE id = s.id) = 5 LIMIT 1 $$), ';', 1);
SET enable_sort = off;
SELECT count(*) FILTER (WHERE result LIKE 'same rows%') AS spared, count(*) FILTER (WHERE result LIKE 'DIFFERENT%') AS different
FROM generate_series(1, 9) bad, compare(format($$
  SELECT id FROM (SELECT id, pg_temp.inverse_sum(id - %s) AS n FROM shares GROUP BY id OFFSET 0) s
  WHERE (SELECT id FROM products WHERE id = s.id AND (category <> s.n OR id > 0)) > 0 LIMIT 1 $$, bad)) result;
RESET enable_sort;

-- The last rows of a filter that can fail would go one a trip, so stock's EXISTS is kept.
SELECT compare($$ SELECT id FROM customers c
                  WHERE id + 1 > 0 AND (region = 9 OR EXISTS (SELECT FROM products WHERE id = -c.id)) LIMIT 1 $$);

-- What keeps one use of a table from being batched does not bar another.
SELECT compare($$ SELECT (SELECT name FROM products WHERE id = c.id) FROM customers c
                  UNION ALL
                  SELECT (SELECT name FROM products WHERE id = c.id) FROM customers c WHERE random() < 2 $$);
SELECT compare($$ SELECT p.name, (SELECT name FROM products WHERE id = c.favourite FOR SHARE)
                  FROM customers c JOIN products p USING (id) $$);
