--
-- Predicting the keys of later rows leaves no trace.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

CREATE TEMP TABLE tickets AS
SELECT i AS id, CASE WHEN i IN (5, 9) THEN 'void' ELSE i::text END AS code FROM generate_series(1, 16) i;
CREATE TEMP TABLE factors AS SELECT i AS id, 1 AS factor FROM generate_series(1, 16) i;
ANALYZE tickets, factors;

-- No prediction can see through this guard, which keeps the void tickets out.
\set valid '(SELECT code FROM tickets WHERE id = t.id) <> ''void'''

-- A function that fails for a predicted row starts afresh for the next: in a key,
-- in partition pruning, in a one-time filter and in a guard.
CREATE FUNCTION pg_temp.decode(ticket int, code text) RETURNS int STABLE LANGUAGE sql
AS 'SELECT abs(factor * (code || left(id::text, 0))::int) FROM factors WHERE id = ticket';
SELECT compare(format($$ SELECT CASE WHEN %s THEN (%s) END FROM tickets t $$, :'valid', subquery))
FROM unnest(ARRAY[
  'SELECT name FROM products WHERE id = pg_temp.decode(t.id, t.code)',
  'SELECT count(*) FROM orders WHERE customer_id = pg_temp.decode(t.id, t.code)',
  'SELECT name FROM products WHERE id = t.id AND pg_temp.decode(t.id, t.code) > 3',
  'CASE WHEN pg_temp.decode(t.id, t.code) > 3 THEN (SELECT name FROM products WHERE id = t.id) END']) subquery;

-- It still fails for a row that is reached.
SELECT compare($$ SELECT (SELECT name FROM products WHERE id = pg_temp.decode(t.id, t.code)) FROM tickets t $$);

-- A volatile one-time filter or guard is evaluated once for each row.
CREATE TEMP SEQUENCE turns;
SELECT keys_sent() \gset
SELECT string_agg(coalesce((SELECT (SELECT category FROM products WHERE id = t.id) WHERE nextval('turns') % 4 = 1), 0)::text, ' ')
FROM tickets t;
SELECT currval('turns'), keys_sent();
SELECT string_agg(t.id || ':' || coalesce(s.category, 0), ' ')
FROM tickets t LEFT JOIN LATERAL (SELECT (SELECT category FROM products WHERE id = t.id) WHERE nextval('turns') % 4 = 2 OFFSET 0) s ON true;
SELECT currval('turns'), keys_sent();
SELECT count(CASE WHEN nextval('turns') % 4 = 0 THEN (SELECT name FROM products WHERE id = t.id) END) FROM tickets t;
SELECT currval('turns'), keys_sent();

-- The first arm of the driving rows fills the LIMIT.  The second, which fails as it
-- starts, is never started: an aggregate, a function, a sort and a hash table.
SELECT compare(format($$ SELECT u.id, p.name FROM (SELECT id FROM tickets UNION ALL (%s)) u(id),
                           LATERAL (SELECT name FROM products WHERE id = u.id OFFSET 0) p LIMIT 15 $$, arm))
FROM unnest(ARRAY[
  'SELECT max(code::int) FROM tickets',
  'SELECT * FROM generate_series(1, 2, 0)',
  'SELECT id FROM tickets ORDER BY code::int',
  'SELECT f.id FROM factors f JOIN (SELECT code::int FROM tickets OFFSET 0) t ON t.code = f.id']) arm;

-- An arm that cannot fail is no obstacle.
SELECT compare($$ SELECT u.id, p.name FROM (SELECT id FROM tickets UNION ALL (SELECT id FROM factors ORDER BY factor)) u,
                    LATERAL (SELECT name FROM products WHERE id = u.id OFFSET 0) p LIMIT 15 $$);

-- The first arm of the subquery always has a row, so the view in the second is not
-- read.  Its function is declared stable, as one that only waits for a lock may be.
CREATE FUNCTION remote.await(id int) RETURNS int STABLE LANGUAGE plpgsql AS $$
BEGIN
  PERFORM pg_advisory_xact_lock_shared(701, id);
  RETURN id;
END $$;
CREATE VIEW remote.awaited AS SELECT id, remote.await(id) AS category FROM remote.products;
CALL mirror('awaited', 'west');
CREATE TEMP VIEW awaits AS SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND classid = 701;
BEGIN;
SELECT keys_sent() \gset
SELECT sum((SELECT category FROM products WHERE id = t.id UNION ALL SELECT category FROM awaited WHERE id = t.id LIMIT 1))
FROM tickets t;
SELECT count, keys_sent() FROM awaits;
COMMIT;

-- The failure of a key that is never reached undoes no other request of its trip.
-- The remote transaction goes on holding the table that it has read.
CREATE TABLE remote.berths AS SELECT id, id AS berth FROM remote.products;
CREATE INDEX ON remote.berths (id);
CALL mirror('berths');
CREATE VIEW remote.odds AS SELECT id, 100 / ((id - 5) * (id - 9)) AS odds FROM remote.products;
CALL mirror('odds');
SELECT format($$ SELECT sum((SELECT berth FROM berths WHERE id = t.id)),
                        sum(CASE WHEN %s THEN (SELECT odds FROM odds WHERE id = t.id) END) FROM tickets t $$,
              :'valid') AS query \gset

-- This learns about the tables, so that from now on only a batch reads them.
SET debug_discard_caches = 0;
SELECT compare(:'query');
BEGIN;
SELECT counters(:'query', 'Fallbacks');
SELECT mode FROM pg_locks WHERE relation = 'remote.berths'::regclass;
COMMIT;
