--
-- Columns that are declared differently from the remote ones.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- Discarding caches would also discard what is learned about remote tables.
SET debug_discard_caches = 0;

-- A join compares values as they are declared here, so the shard must not do it.
CREATE TYPE remote.state AS ENUM ('open', 'shut');
CREATE TABLE remote.gates (id int, state remote.state, width numeric(8, 3), code char(6), serial bigint, label int);
INSERT INTO remote.gates
SELECT i, CASE WHEN i <= 2 THEN 'open' ELSE 'shut' END::remote.state, i + 0.004, 'g' || i, i, i
FROM generate_series(1, 3000) i;
CREATE INDEX ON remote.gates (id);
CREATE INDEX ON remote.gates (width);
CREATE INDEX ON remote.gates (code);
ANALYZE remote.gates;
CREATE FOREIGN TABLE gates (id int, state text, width numeric(8, 1), code text, serial int, label text)
  SERVER east OPTIONS (schema_name 'remote');
ANALYZE gates;
CREATE TEMP TABLE wanted (state text, width numeric, code text, label text);
INSERT INTO wanted VALUES ('open', 1.0, 'g1', '1'), ('ajar', 2.004, 'g2    ', '02');
ANALYZE wanted;

-- The first plan is hopeful, and its run pulls the table.  The second knows better.
\set query 'SELECT g.id FROM wanted JOIN gates g USING (width)'
SELECT counters(:'query', 'Keys Sent', 'Switched to Pull');
SELECT compare(:'query');

-- Hopeful runs, which send no batch: another scale, and text over padded text,
-- over an integer and over an enum.
SELECT pxrescan_forget();
SELECT compare(:'query');
SELECT pxrescan_forget();
SELECT compare($$ SELECT g.id FROM wanted JOIN gates g USING (code) $$);
SELECT pxrescan_forget();
SELECT compare($$ SELECT g.id FROM wanted JOIN gates g USING (label) $$);
SELECT pxrescan_forget();
SELECT compare($$ SELECT g.id FROM wanted w JOIN gates g ON g.state = w.state AND g.code > w.code $$);

-- Stock sends a subquery's condition to the shard, errors and all.
SELECT compare($$ SELECT (SELECT id FROM gates g WHERE g.width = w.width) FROM wanted w $$);
SELECT compare($$ SELECT (SELECT id FROM gates g WHERE g.label = w.label) FROM wanted w $$);

-- But not if it never reaches the scan, which a shard would parse with all the rest.
CREATE FUNCTION pg_temp.unreached(condition text) RETURNS SETOF text LANGUAGE sql AS $f$
  SELECT compare(format(query, condition)) || CASE WHEN explain_json(format(query, condition))::text ~ '"Relations"'
                                                   THEN '; a subtree' ELSE '' END
  FROM unnest(ARRAY[
    $$ (SELECT id FROM gates WHERE id = 1) UNION ALL (SELECT id FROM gates WHERE %s) LIMIT 1 $$,
    $$ SELECT coalesce(id, (SELECT id FROM gates WHERE %s)) FROM gates WHERE id = 1 $$]) query
$f$;
SELECT pxrescan_forget();
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT pg_temp.unreached($$ state LIKE 'o%' $$);
SELECT pg_temp.unreached('id = 2');
COMMIT;

-- Columns that are only returned may differ.
SELECT compare($$ SELECT g.* FROM customers JOIN gates g USING (id) $$);

-- A value that does not fit its declared type fails only if its key is reached.
UPDATE remote.gates SET serial = 1e10 WHERE id = 20;
SELECT compare($$ SELECT (SELECT serial FROM gates WHERE id = c.id) FROM customers c $$);
SELECT compare($$ SELECT * FROM customers c WHERE (SELECT serial FROM gates WHERE id = c.id) = 19 LIMIT 1 $$);

SELECT object, detail, fix FROM pxrescan_check() WHERE topic = 'column' AND object LIKE 'public.gates.%';
