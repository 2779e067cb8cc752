--
-- At REPEATABLE READ a correlated subquery sees earlier remote writes, as on stock, and an
-- IN sees none.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on
SET default_transaction_isolation = 'repeatable read';

-- These are about scans that are run again, which a statement sent whole has none of.
SET pxrescan.enable_shard_work = off;

CREATE TABLE remote.badges AS SELECT i AS id, 0 AS uses FROM generate_series(1, 3000) i;
CREATE INDEX ON remote.badges (id);
CALL mirror('badges');
CREATE TEMP TABLE guests AS SELECT n, 5000 + n AS badge FROM generate_series(1, 6) n;
ANALYZE guests;
CREATE FUNCTION pg_temp.issue(badge int) RETURNS int LANGUAGE sql
AS 'INSERT INTO badges VALUES (badge, 0) RETURNING id';
CREATE FUNCTION pg_temp.use(badge int) RETURNS int LANGUAGE sql
AS 'UPDATE badges SET uses = uses + 1 WHERE id = badge RETURNING uses';

-- Stock hashes an IN list once, so it misses the badge that each row issues to the next.
\set unlisted 'SELECT n, badge FROM guests WHERE badge NOT IN (SELECT id FROM badges)'
SELECT compare(:'unlisted');
SELECT compare($$ SELECT n, badge IN (SELECT id FROM badges), pg_temp.issue(badge + 1) FROM guests $$);
CREATE TEMP TABLE admitted (n int, badge int CHECK (pg_temp.issue(badge + 1) > 0));
SELECT compare('INSERT INTO admitted ' || :'unlisted' || ' RETURNING *');

-- So it does if the writes come between fetches: from a cursor, from a loop that
-- fetches ten rows and then fifty, and from a SQL function that is run row by row.
SET pxrescan.batch_size = 2;
BEGIN;
SELECT batching('DECLARE unlisted NO SCROLL CURSOR FOR ' || :'unlisted');
DECLARE unlisted NO SCROLL CURSOR FOR :unlisted;
FETCH 1 FROM unlisted;
INSERT INTO badges SELECT badge, 0 FROM guests;
FETCH ALL FROM unlisted;
ROLLBACK;

CREATE TEMP TABLE crowd AS SELECT 5000 + generate_series(1, 14) AS badge;
ANALYZE crowd;
CREATE FUNCTION pg_temp.admit_crowd() RETURNS SETOF int LANGUAGE plpgsql AS $$
DECLARE
  wanted int;
BEGIN
  FOR wanted IN SELECT badge FROM crowd WHERE badge NOT IN (SELECT id FROM badges) LOOP
    RETURN NEXT pg_temp.issue(wanted + 1);
  END LOOP;
END $$;
SELECT batching('SELECT badge FROM crowd WHERE badge NOT IN (SELECT id FROM badges)');
SELECT compare('SELECT pg_temp.admit_crowd()');

CREATE FUNCTION pg_temp.unlisted() RETURNS SETOF int STABLE LANGUAGE sql
AS 'SELECT badge FROM guests WHERE badge NOT IN (SELECT id FROM badges)';
SELECT split_part(compare('SELECT pg_temp.issue(badge + 1) FROM (SELECT pg_temp.unlisted() AS badge) u'), ';', 1);

-- As on one machine, it does not see what was written before the first row that needs it.
-- Within a subquery it is read when stock reads it.
CREATE FUNCTION pg_temp.latecomers() RETURNS TABLE (badge int, is_listed boolean) STABLE LANGUAGE sql
AS 'SELECT badge, n > 1 AND badge IN (SELECT id FROM badges) FROM guests';
\set latecomers 'SELECT l, pg_temp.issue((l).badge + 1) FROM (SELECT pg_temp.latecomers() AS l) u'
SELECT attempt(format('SELECT array_agg((l).is_listed) FROM (%s OFFSET 0) s', :'latecomers'));
CREATE OR REPLACE FUNCTION pg_temp.latecomers() RETURNS TABLE (badge int, is_listed boolean) STABLE LANGUAGE sql
AS 'SELECT badge, (SELECT n > 1 AND badge IN (SELECT id FROM badges)) FROM guests';
SELECT compare(:'latecomers');
RESET pxrescan.batch_size;

-- Nor does a cursor see a NULL that comes after its first match.
BEGIN;
DECLARE listed NO SCROLL CURSOR FOR SELECT n, n IN (SELECT id FROM badges) FROM (VALUES (1), (5001)) v(n);
FETCH 1 FROM listed;
INSERT INTO badges VALUES (NULL);
FETCH 1 FROM listed;
ROLLBACK;

-- Every partition is read as of the first row, though that one needs only one of them.
CREATE TABLE all_badges (LIKE badges) PARTITION BY RANGE (id);
CREATE TABLE remote.house_badges AS SELECT 0 AS id, 0 AS uses;
CREATE FOREIGN TABLE house_badges PARTITION OF all_badges FOR VALUES FROM (-9) TO (1)
  SERVER west OPTIONS (schema_name 'remote');
CREATE FOREIGN TABLE guest_badges PARTITION OF all_badges FOR VALUES FROM (1) TO (9000)
  SERVER east OPTIONS (schema_name 'remote', table_name 'badges');
ANALYZE all_badges;
\set listed 'SELECT n IN (SELECT id FROM all_badges) FROM (VALUES (0), (5001)) v(n)'
CREATE FUNCTION pg_temp.listed() RETURNS SETOF boolean STABLE LANGUAGE sql AS :'listed';
SELECT batching(:'listed');
SELECT split_part(compare('SELECT pg_temp.listed(), pg_temp.issue(5001)'), ';', 1);

-- A partition that takes no keys would be read again for each row, so the IN is stock's.
SET pxrescan.exclude_servers = west;
SELECT batching(:'listed');
RESET pxrescan.exclude_servers;

-- A local one would then show a volatile function what its caller had written meanwhile.
CREATE TABLE spare_badges PARTITION OF all_badges DEFAULT;
CREATE FUNCTION pg_temp.missing() RETURNS SETOF int VOLATILE LANGUAGE sql
AS 'SELECT n FROM (VALUES (9001), (9001)) v(n) WHERE n NOT IN (SELECT id FROM all_badges)';
SELECT compare('INSERT INTO all_badges SELECT pg_temp.missing() RETURNING id');
SELECT batching(:'listed');

-- A subquery is run for each row, and sees what a statement that is still running has
-- written: here the caller of its function, and the caller of its cursor.
CREATE FUNCTION pg_temp.tallies() RETURNS SETOF bigint STABLE LANGUAGE sql
AS 'SELECT (SELECT count(*) FROM badges WHERE id = g.n / 10) FROM guests g';
SELECT keys_sent() \gset
BEGIN;
INSERT INTO badges SELECT 0, pg_temp.tallies() RETURNING uses;
ROLLBACK;
SELECT keys_sent();
CREATE FUNCTION pg_temp.next_of(tallies refcursor, OUT tally bigint) LANGUAGE plpgsql
AS 'BEGIN FETCH tallies INTO tally; END';
BEGIN;
DECLARE tallies NO SCROLL CURSOR FOR SELECT (SELECT count(*) FROM badges WHERE id = g.n / 10) FROM generate_series(1, 4) g(n);
INSERT INTO badges SELECT 0, pg_temp.next_of('tallies') FROM generate_series(1, 4) RETURNING uses;
CLOSE tallies;
ROLLBACK;
SELECT keys_sent();

-- With no parameter changed, a rescan gives the rows that stock still holds from its
-- first fetch.  A new driving row sees the writes, even if its key is the same.
SET enable_material = off;
SELECT $$ SELECT n, ARRAY(SELECT ARRAY[uses, pg_temp.use(id)]
                          FROM generate_series(1, 3) i LEFT JOIN (SELECT * FROM badges WHERE id = g.n / 10 + 1 OFFSET 0) b ON i > uses - 99)
          FROM guests g WHERE n <= 2 $$ AS query \gset
SELECT compare(:'query');
BEGIN;
:query;
ROLLBACK;
RESET enable_material;

-- Memory does not grow with the writes that are made beneath one driving row.
CREATE FUNCTION pg_temp.memory(int) RETURNS numeric LANGUAGE sql
AS $$ SELECT sum(total_bytes) FROM pg_backend_memory_contexts WHERE name LIKE 'pxrescan%' $$;
BEGIN;
SELECT keys_sent() \gset
SELECT (SELECT max(bytes) < 2 * min(bytes)
        FROM (SELECT pg_temp.memory(pg_temp.use(1) + (SELECT max(uses + i * 0) FROM
                                      (SELECT * FROM badges WHERE id BETWEEN g.n AND g.n + 150 OFFSET 0) b)) AS bytes
              FROM generate_series(1, 60) i OFFSET 0) m)
FROM guests g WHERE n = 1;
SELECT keys_sent();
ROLLBACK;
