--
-- Scans without keys: how they are fetched, and what that must not change.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- postgres_fdw's connections cannot be recognised while caches are being discarded.
SET debug_discard_caches = 0;
SELECT count(*) FROM orders \gset
RESET debug_discard_caches;

-- The round trips that a query's pipelined scans took, and how many such scans it has.
CREATE FUNCTION pg_temp.trips(query text) RETURNS text LANGUAGE sql AS $$
  SELECT format('%s pipelined, %s trips', count(*), coalesce(sum((node ->> 'Fetch Trips')::int), 0))
  FROM nodes_of(explain_json(query, 'ANALYZE, TIMING OFF') -> 'Plan') WHERE node ? 'Pipelined'
$$;
CREATE FUNCTION pg_temp.check(query text) RETURNS text LANGUAGE sql AS $$
  SELECT split_part(compare(query), ';', 1) || '; ' || pg_temp.trips(query)
$$;

-- Stock would fetch 51 times for the first, and 84 for the second.
SELECT pg_temp.check('TABLE products');
SELECT pg_temp.check('TABLE orders');
SELECT pg_temp.check('SELECT * FROM orders WHERE product_id = 508');
SELECT pg_temp.check('SELECT * FROM orders ORDER BY id LIMIT 10');

-- A join and an aggregate that are pushed down, with a whole row and a system column.
SELECT pg_temp.check('SELECT a, b.ctid FROM products a JOIN products b USING (id) WHERE id < 4');
SELECT pg_temp.check('SELECT category, count(*) FROM products GROUP BY category');

-- A scan that proves long goes on in small FETCHes, many to a trip.  It begins with a large one
-- if its connection has been used before, and discarding caches would close that.
SET debug_discard_caches = 0;
SELECT count(*) FROM orders \gset
CREATE VIEW remote.long_list AS
SELECT id, split_part(current_query(), ' ', 2)::int AS fetched FROM generate_series(1, 100050) id;
CALL mirror('long_list');
\set query 'SELECT count(*), sum(id), max(fetched) FILTER (WHERE id = 1), max(fetched) FILTER (WHERE id > 60000) FROM long_list WHERE random() >= 0'
:query;
SELECT substring(pg_temp.trips(:'query') FROM '(\d+) trips')::int BETWEEN 3 AND 10;
RESET debug_discard_caches;

-- What the shard has been asked, as its open cursors show.
CREATE VIEW remote.shard_cursors AS
SELECT regexp_replace(statement, '^.*\n', '') AS query FROM pg_cursors
WHERE name <> '' AND statement !~ 'shard_cursors';
CALL mirror('shard_cursors');
BEGIN ISOLATION LEVEL REPEATABLE READ;
DECLARE top CURSOR FOR SELECT id FROM orders ORDER BY id LIMIT 3 OFFSET 2;
FETCH ALL FROM top;
SELECT * FROM shard_cursors ORDER BY 1;
CLOSE top;
SELECT count(*) FROM shard_cursors;
COMMIT;

-- A cursor whose CLOSE has been put off does not stand in the way of TRUNCATE.
CREATE TABLE remote.scraps AS SELECT generate_series(1, 300) AS id;
CALL mirror('scraps');
BEGIN;
SELECT count(*) FROM scraps WHERE random() >= 0;
TRUNCATE scraps;
SELECT count(*) FROM scraps;
ROLLBACK;

-- An error is raised only if stock would fetch the hundred rows that it is in.
CREATE VIEW remote.late_flaw AS SELECT id, 1 / (id - 1250) AS ratio FROM generate_series(1, 5000) id;
CALL mirror('late_flaw');
SELECT pg_temp.check('SELECT ratio FROM late_flaw WHERE random() >= 0 LIMIT 1200');
SELECT compare('SELECT ratio FROM late_flaw WHERE random() >= 0 LIMIT 1201');
SELECT count(ratio) FROM late_flaw WHERE random() >= 0;

-- Nor does a later member of an Append raise one, unless it is reached.
CREATE TABLE flawed (id int, ratio int) PARTITION BY RANGE (id);
CREATE VIEW remote.flawed_1 AS SELECT id, 0 AS ratio FROM generate_series(1, 5) id;
CREATE VIEW remote.flawed_2 AS SELECT id, 1 / (id - 6) AS ratio FROM generate_series(6, 9) id;
CREATE FOREIGN TABLE flawed_1 PARTITION OF flawed FOR VALUES FROM (1) TO (6) SERVER east OPTIONS (schema_name 'remote');
CREATE FOREIGN TABLE flawed_2 PARTITION OF flawed FOR VALUES FROM (6) TO (10) SERVER west OPTIONS (schema_name 'remote');
ANALYZE flawed_1;
SELECT pg_temp.check('SELECT * FROM flawed LIMIT 5');
SELECT compare('SELECT * FROM flawed LIMIT 6');

-- An empty hash table stops its join after the other side's first rows.
CREATE TEMP VIEW nobody AS SELECT id FROM generate_series(1, 50000) id WHERE id % 7 = 9 AND id % 5 = 9;
SET pxrescan.enable_batch_join = off;
SET enable_nestloop = off;
SET enable_mergejoin = off;
SELECT pg_temp.check('SELECT ratio FROM late_flaw JOIN nobody USING (id)');
SELECT pg_temp.check('SELECT ratio FROM late_flaw JOIN nobody USING (id) WHERE floor((id + random()) / 1000) <> 0');
RESET ALL;

-- From PostgreSQL 18 a sorted EXCEPT stops with its left side.
CREATE FUNCTION pg_temp.outcome(query text, enabled text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
  PERFORM set_config('pxrescan.enabled', enabled, true);
  EXECUTE query;
  RETURN 'rows';
EXCEPTION WHEN division_by_zero THEN
  RETURN 'error';
END $$;
\set query 'SELECT id, 0 FROM customers EXCEPT (SELECT id, ratio FROM early_rows ORDER BY 1, 2)'
CREATE VIEW remote.early_rows AS SELECT id, 1 / (id - 1250) AS ratio FROM remote.products;
CALL mirror('early_rows');
SET enable_hashagg = off;
SELECT pg_temp.outcome(:'query', 'off') = pg_temp.outcome(:'query', 'on');
RESET enable_hashagg;

-- Stock runs a scan again, on a shard of 15 or later, if it took a second FETCH to find its end.
-- An older shard rewinds it, and so shows no new rows.
CREATE FUNCTION pg_temp.add_scrap() RETURNS int LANGUAGE sql AS 'INSERT INTO scraps VALUES (0) RETURNING id';
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT array_agg(seen) = CASE WHEN current_setting('server_version_num')::int >= 150000
                              THEN '{100, 101, 102}'::bigint[] ELSE '{100, 100, 100}' END
FROM (SELECT (SELECT count(*) FILTER (WHERE id + c.id + random() > 0) FROM scraps WHERE id <= 100) AS seen, pg_temp.add_scrap()
      FROM customers c WHERE id <= 3) s;
ROLLBACK;

-- A parameter is computed under the user's settings, and not those that it is printed in.
CREATE TABLE remote.stamps AS SELECT unnest(ARRAY['2020-01-31', '31.01.2020']) AS stamp;
CALL mirror('stamps');
SET datestyle = German;
SELECT * FROM stamps WHERE stamp = (SELECT (date '2020-01-30' + min(id))::text FROM customers);
RESET datestyle;

-- A later member does not see what the statement has written by the time that its turn comes.
CREATE FUNCTION pg_temp.add_order(customer int) RETURNS int LANGUAGE sql
AS 'INSERT INTO orders VALUES (0, customer + 1, 508) RETURNING id';
SELECT attempt('SELECT array_agg(id + pg_temp.add_order(customer_id)) FROM orders WHERE product_id = 508');

-- Each rescan of an Append asks its members together, with that rescan's parameters.
SET pxrescan.enable_px_batch_rescan = off;
SELECT pg_temp.check('SELECT (SELECT count(*) FROM orders WHERE product_id = c.id + 500) FROM customers c');
SET pxrescan.enable_batch_join = off;

-- A member that is not ready to be asked has been rescanned all the same, with its InitPlan.
SELECT pg_temp.check($$
  SELECT c.id, top FROM customers c, LATERAL (
    SELECT max(name) FROM products WHERE id = c.id AND random() >= 0
    UNION ALL SELECT max(name) FROM products WHERE id = (SELECT c.id + 1) AND random() >= 0 OFFSET 0) arms (top)
$$);
RESET pxrescan.enable_px_batch_rescan;
RESET pxrescan.enable_batch_join;

-- A cursor belongs to the level at which it was declared, and to the user who declared it.
BEGIN ISOLATION LEVEL REPEATABLE READ;
DECLARE walk CURSOR FOR SELECT id FROM products ORDER BY id;
SAVEPOINT later;
FETCH 2 FROM walk;
ROLLBACK TO later;
MOVE 4000 IN walk;
FETCH 1 FROM walk;
COMMIT;
CREATE ROLE regress_px_unmapped;
BEGIN ISOLATION LEVEL REPEATABLE READ;
DECLARE walk CURSOR FOR SELECT id FROM products ORDER BY id;
SET LOCAL ROLE regress_px_unmapped;
FETCH 1 FROM walk;
COMMIT;
DROP ROLE regress_px_unmapped;

-- Its failure in a later savepoint costs no write that was made before.
BEGIN;
INSERT INTO scraps VALUES (0);
DECLARE walk CURSOR FOR SELECT ratio FROM late_flaw;
SAVEPOINT later;
SELECT * FROM products WHERE (SELECT false);
MOVE ALL IN walk;
ROLLBACK TO later;
SELECT count(*) FROM scraps WHERE id = 0;
ROLLBACK;

-- If it fails locally, a member that was asked early keeps no cursor open.
BEGIN ISOLATION LEVEL REPEATABLE READ;
DECLARE walk CURSOR FOR SELECT 1 / (id - 3) FROM orders WHERE random() >= 0 ORDER BY id;
FETCH 1 FROM walk;
SELECT count(*) > 0 FROM shard_cursors;
SAVEPOINT later;
MOVE ALL IN walk;
ROLLBACK TO later;
CLOSE walk;
SELECT count(*) FROM shard_cursors;
ROLLBACK;

-- Rows that prove too wide for work_mem go to a file, unless a limit forbids files.
CREATE VIEW remote.scrolls AS SELECT id, repeat('x', 100000) AS body FROM generate_series(1, 30) id;
CALL mirror('scrolls');
\set query 'SELECT sum(length(body)) FROM scrolls WHERE random() >= 0'
SET work_mem = '1MB';
SELECT (explain_json(:'query', 'ANALYZE, BUFFERS') -> 'Plan' ->> 'Temp Written Blocks')::int > 0;
:query;
SET temp_file_limit = 0;
:query;
RESET ALL;

-- A scan that locks is ours too.  Without pipelining, each fetch is one of stock's.
SELECT pg_temp.trips('SELECT * FROM products WHERE id = 1 FOR SHARE');
SET pxrescan.enable_pipelining = off;
SELECT pg_temp.trips('TABLE products');
SELECT compare('SELECT * FROM customers JOIN products USING (id)');
RESET pxrescan.enable_pipelining;

-- The options that stock needs do no harm.
BEGIN;
ALTER SERVER east OPTIONS (ADD async_capable 'true', ADD fetch_size '10000');
ALTER SERVER west OPTIONS (ADD async_capable 'true', ADD fetch_size '10000');
SELECT pg_temp.check('TABLE orders');
ROLLBACK;
