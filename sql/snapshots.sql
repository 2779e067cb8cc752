--
-- A statement reads its tables as of one moment, whatever is written while it runs.
-- This is at REPEATABLE READ; read_committed.sql has the same at READ COMMITTED.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on
SET default_transaction_isolation = 'repeatable read';

-- Two tables that are sharded alike, one that is not, and local twins of them all.
CREATE SCHEMA twin;
CREATE TABLE twin.wallets AS SELECT i AS id, 100 AS balance FROM generate_series(1, 4000) i;
CREATE TABLE twin.carts AS SELECT i AS id, i % 8 AS owner FROM generate_series(1, 400) i;
CREATE TABLE twin.picks AS SELECT i AS id, i % 8 AS owner FROM generate_series(3, 400, 3) i;
CREATE TABLE remote.wallets AS TABLE twin.wallets;
CREATE INDEX ON remote.wallets (id);
CALL mirror('wallets');
DO $$
DECLARE
  name text;
BEGIN
  FOREACH name IN ARRAY ARRAY['carts', 'picks'] LOOP
    EXECUTE format('CREATE TABLE %1$s (LIKE twin.%1$s) PARTITION BY LIST ((owner))', name);
    FOR i IN 0..3 LOOP
      EXECUTE format('CREATE TABLE remote.%1$s_%2$s AS SELECT * FROM twin.%1$s WHERE owner %% 4 = %2$s', name, i);
      EXECUTE format('CREATE FOREIGN TABLE %1$s_%2$s PARTITION OF %1$s FOR VALUES IN (%2$s, %2$s + 4)
                      SERVER %3$s OPTIONS (schema_name ''remote'')',
                     name, i, CASE WHEN i % 2 = 0 THEN 'east' ELSE 'west' END);
    END LOOP;
  END LOOP;
END $$;
CREATE TEMP TABLE presents AS SELECT i AS giver, 31 - i AS taker FROM generate_series(1, 30) i;
ANALYZE carts, picks, presents;
SET pxrescan.batch_size = 4;

-- Runs a query on both, undoes what it wrote, and says how many batches and pulls it took.
CREATE FUNCTION pg_temp.on_both(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  statement text := format('WITH answer AS MATERIALIZED (%s) SELECT array_agg(answer::text ORDER BY answer::text) FROM answer', query);
  ours record;
  twin record;
BEGIN
  PERFORM pxrescan_stats_reset();
  ours := attempt(statement);
  SET LOCAL search_path = twin, public;
  twin := attempt(statement);
  SET LOCAL search_path TO DEFAULT;
  RETURN CASE WHEN ours::text <> twin::text OR ours.failure IS NOT NULL
              THEN format('DIFFERENT: %s, but one machine gives %s', ours, twin)
              ELSE (SELECT format('same rows (%s); batched %s, pulled %s', cardinality(ours.answer),
                                  sum(batches) > 0, sum(switched_pulls) > 0) FROM pxrescan_stats) END;
END $$;
CREATE FUNCTION pg_temp.pay(taker int, amount int) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
  UPDATE wallets SET balance = balance + amount WHERE id = taker;
  RETURN amount;
END $$;

-- A join does not see what its functions write.  Later keys come from a pull.
\set payments 'SELECT giver, pg_temp.pay(taker, balance / 10) FROM presents JOIN wallets ON id = giver'
SELECT pg_temp.on_both(:'payments');
SELECT pg_temp.on_both('SELECT giver, pg_temp.pay(taker, balance) FROM presents JOIN wallets ON id >= giver AND id < giver + 1');
SELECT pg_temp.on_both($$ SELECT pg_temp.pay(taker, 1), giver = 0 OR EXISTS (SELECT FROM wallets WHERE id = giver AND balance = 100) FROM presents $$);

-- Nor does a scan that is run again for each row.
SET enable_material = off;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
\set again 'SELECT pg_temp.pay(giver + 1, balance) FROM presents LEFT JOIN wallets ON id < 200 AND coalesce(id) + 0 = giver + random() * 0 WHERE giver < 4'
SELECT node -> 'Actual Loops' FROM nodes_of(explain_json(replace(:'again', 'pg_temp.pay', ''), 'ANALYZE') -> 'Plan') WHERE node ->> 'Relation Name' = 'wallets';
SELECT pg_temp.on_both(:'again');
RESET enable_material;
RESET enable_hashjoin;
RESET enable_mergejoin;

-- No cursor can be declared for a join whose InitPlan has yet to run, or whose InitPlan's result
-- then changes.  It reads the table in one piece, and so does an EXISTS, whose own query holds the key.
SELECT pg_temp.on_both($$ SELECT pg_temp.pay(4000, 1) UNION ALL
                          SELECT pg_temp.pay(taker, balance) FROM presents JOIN wallets ON id = giver
                          WHERE balance > (SELECT min(giver) FROM presents) $$);
SELECT pg_temp.on_both($$ SELECT (WITH floor AS MATERIALIZED (SELECT n)
                                  SELECT sum(pg_temp.pay(taker, balance))
                                  FROM (SELECT * FROM presents LIMIT 20 * n - 19) p JOIN wallets ON id = giver
                                  WHERE balance > (TABLE floor))
                          FROM generate_series(1, 2) n $$);
SELECT pg_temp.on_both($$ SELECT pg_temp.pay(4000, 1) UNION ALL
                          SELECT pg_temp.pay(taker, (giver = 0 OR EXISTS (SELECT FROM wallets WHERE id = giver AND balance = usual))::int)
                          FROM presents, (SELECT (SELECT 100 FROM presents LIMIT 1) AS usual) u $$);

-- The cursor of a join that locks its rows locks them too.
\set locking 'SELECT giver, pg_temp.pay(taker + 100, balance) FROM presents JOIN wallets w ON id = giver FOR UPDATE OF w'
SELECT pg_temp.on_both(:'locking');
BEGIN;
SELECT count(*) FROM (:locking) locked;
SELECT count(*) FROM remote.wallets WHERE id <= 30 AND xmax <> 0;
ROLLBACK;

-- Nor does a join see them between two keys if its table also has a condition from an outer query.
\set mixed 'SELECT (SELECT sum(%s) FROM presents JOIN wallets ON id = giver WHERE balance > n) FROM generate_series(1, 1) n'
SELECT pg_temp.on_both(format(:'mixed', 'balance'));
-- The outer query's one key may still be sent, on a slow link.
SELECT split_part(pg_temp.on_both(format(:'mixed', 'pg_temp.pay(taker, balance)')), ';', 1);
SELECT sum(keys_sent) <= 1 FROM pxrescan_stats;

-- If its keys have all been answered by then, nothing is pulled.
RESET pxrescan.batch_size;
SELECT pg_temp.on_both(:'payments');
SET pxrescan.batch_size = 4;

-- Nor what the loop that reads it writes, in savepoints that are kept or rolled back.
CREATE FUNCTION pg_temp.pay_all(query text) RETURNS SETOF int LANGUAGE plpgsql AS $$
DECLARE
  present record;
BEGIN
  FOR present IN EXECUTE query LOOP
    BEGIN
      PERFORM FROM wallets WHERE id = 0;
      RETURN NEXT pg_temp.pay(present.taker, present.balance / 10);
      PERFORM 1 / (present.taker % 3);
    EXCEPTION WHEN division_by_zero THEN NULL;
    END;
  END LOOP;
END $$;
SELECT pg_temp.on_both($$ SELECT pg_temp.pay_all('SELECT taker, balance FROM presents JOIN wallets ON id = giver') $$);

-- Nor what the client writes between two fetches.
BEGIN;
SELECT keys_sent() \gset
DECLARE unknown NO SCROLL CURSOR FOR SELECT giver FROM presents WHERE NOT EXISTS (SELECT FROM wallets WHERE id = -giver);
FETCH 1 FROM unknown;
INSERT INTO wallets SELECT -giver, 0 FROM presents;
MOVE ALL IN unknown;
\echo :ROW_COUNT
CLOSE unknown;
SELECT keys_sent();
ROLLBACK;

-- A partition that has never been described cannot be sent its filter before the write,
-- so its cursor has stock's query, and its rows are filtered here.
SELECT pxrescan_forget();
BEGIN;
DECLARE early CURSOR FOR SELECT id FROM orders WHERE greatest(id, 0) < 30 LIMIT 100;
FETCH 1 FROM early;
DELETE FROM orders WHERE id < 30;
FETCH ALL FROM early;
ROLLBACK;

-- A later partition does not show the rows that the earlier ones gave rise to.
CREATE FUNCTION pg_temp.rows_of(statement text, OUT count bigint) LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE statement;
  GET DIAGNOSTICS count = ROW_COUNT;
END $$;
SELECT pg_temp.on_both($$ SELECT * FROM pg_temp.rows_of('INSERT INTO picks SELECT id, (owner + 1) % 8 FROM picks'),
                                        pg_temp.rows_of('TABLE picks') all_rows $$);

-- Nor does a join that runs on the shards.
\set copy 'INSERT INTO picks SELECT c.id + 1, (c.owner + 1) % 8 FROM carts c JOIN picks p USING (owner, id)'
SELECT count(*) FROM nodes_of(explain_json(:'copy') -> 'Plan') WHERE node ->> 'Relations' ~ ', ';
BEGIN;
:copy;
\echo :ROW_COUNT
ROLLBACK;
SELECT count(*) FROM twin.picks;

-- An Append that stock makes asynchronous starts after the writes.  Ours never is.
ALTER SERVER east OPTIONS (async_capable 'true');
CREATE TEMP TABLE own_wallets AS SELECT 0 AS id, 0 AS balance;
\set richest 'SELECT balance FROM (TABLE own_wallets UNION ALL TABLE wallets) w WHERE id < 4 LIMIT 9'
SELECT count(*) FROM nodes_of(explain_json(:'richest') -> 'Plan') WHERE (node -> 'Async Capable')::boolean;
SELECT pg_temp.on_both(format('SELECT pg_temp.pay(giver, 1) FROM presents WHERE giver < 4 UNION ALL (%s)', :'richest'));
ALTER SERVER east OPTIONS (DROP async_capable);

-- A remote view can write too.  A subquery sees that, and a join does not.
CREATE FUNCTION remote.top_up(which int) RETURNS int LANGUAGE sql
AS 'UPDATE remote.wallets SET balance = balance + 1 WHERE id = which RETURNING balance';
CREATE VIEW remote.top_ups AS SELECT id, remote.top_up(id) AS balance FROM generate_series(1, 30) id;
CREATE FUNCTION twin.top_up(which int) RETURNS int LANGUAGE sql
AS 'UPDATE twin.wallets SET balance = balance + 1 WHERE id = which RETURNING balance';
CREATE VIEW twin.top_ups AS SELECT id, twin.top_up(id) AS balance FROM generate_series(1, 30) id;
CALL mirror('top_ups');
CREATE FUNCTION pg_temp.topped_up(which int) RETURNS int LANGUAGE plpgsql
AS 'BEGIN RETURN (SELECT balance FROM top_ups WHERE id = which); END';
SELECT compare('SELECT pg_temp.topped_up(giver % 2 + 1), (SELECT balance FROM wallets WHERE id = giver % 2 + 1) FROM presents');
SELECT compare('SELECT (SELECT balance FROM top_ups WHERE id = giver % 2 + 1), (SELECT balance FROM wallets WHERE id = giver % 2 + 1) FROM presents');
SELECT pg_temp.on_both('SELECT balance, pg_temp.topped_up(taker) FROM presents JOIN wallets ON id = giver');

-- Reading a table is no reason to pull.
CREATE FUNCTION pg_temp.balance_of(which int) RETURNS int LANGUAGE plpgsql
AS 'BEGIN RETURN (SELECT balance FROM wallets WHERE id = which); END';
SELECT pg_temp.on_both('SELECT balance, pg_temp.balance_of(taker) FROM presents JOIN wallets ON id = giver');

-- Keys that go into a subtree fall back on all of its rows, if a write comes between.
RESET pxrescan.batch_size;
SET debug_discard_caches = 0;
\set chain 'SELECT giver, balance FROM presents JOIN products p ON p.id = giver JOIN wallets w ON w.id = p.category'
CREATE FUNCTION pg_temp.remote_joins(query text) RETURNS bigint LANGUAGE sql AS $$
  SELECT count(*) FROM nodes_of(explain_json(query) -> 'Plan') WHERE node ->> 'Relations' ~ ', '
$$;
SELECT compare(:'chain');
SELECT pg_temp.remote_joins(:'chain'), pg_temp.remote_joins('DECLARE c CURSOR FOR ' || :'chain'),
       pg_temp.remote_joins(replace(:'chain', 'giver,', 'pg_temp.pay(taker, 1),'));

-- That a SQL function returns its rows one by one shows only when it is run.
CREATE FUNCTION pg_temp.chain() RETURNS TABLE (giver int, balance int) STABLE LANGUAGE sql AS :'chain';
SELECT attempt('SELECT ARRAY[count(*), max(pg_temp.pay((c).giver + 1, (c).balance))] FROM (SELECT pg_temp.chain() AS c OFFSET 0) s');
