--
-- What EXPLAIN shows, in each format.
--
LOAD 'pxrescan';
\pset format unaligned
\pset tuples_only on

-- Discarding caches would also discard the facts, and add a trip to learn them.
SET debug_discard_caches = 0;

\set single 'SELECT c.id, p.name FROM customers c JOIN products p ON p.id = c.favourite'
\set sharded 'SELECT c.id, o.id FROM customers c JOIN orders o ON o.customer_id = c.id'

CREATE FUNCTION pg_temp.lines(options text, query text, pattern text) RETURNS SETOF text
LANGUAGE plpgsql AS $$
DECLARE
  output text;
BEGIN
  FOR output IN EXECUTE format('EXPLAIN (%s) %s', options, query) LOOP
    RETURN QUERY SELECT regexp_replace(btrim(line), '(Peak.Memory\D+)[1-9]\d*', '\1N')
                 FROM string_to_table(output, E'\n') line WHERE line ~ pattern;
  END LOOP;
END $$;
\set ours 'Rescan[^)]|Rescan$|batch_|bc2host|Batche[sd]|Round.Trips|Keys.Sent|Cache.Hits|Rows.Received|Fallbacks|Pull|Peak.Memory'

EXPLAIN (COSTS OFF) :single;
EXPLAIN (COSTS OFF) :sharded;
EXPLAIN (COSTS OFF) SELECT id FROM customers c WHERE NOT EXISTS (SELECT FROM products WHERE id = c.id);

-- A plain EXPLAIN contacts no server.
SELECT count(*) FROM postgres_fdw_get_connections();

SELECT pg_temp.lines('FORMAT JSON', :'single', :'ours');
SELECT pg_temp.lines('FORMAT YAML', :'single', :'ours');
SELECT pg_temp.lines('FORMAT XML', :'single', :'ours');

-- VERBOSE adds the SQL: for one equality, for each partition, for other conditions.
SELECT pg_temp.lines('VERBOSE', :'single', 'Batched SQL');
SELECT pg_temp.lines('VERBOSE', :'sharded', 'Batched SQL');
SELECT pg_temp.lines('VERBOSE', $$ SELECT (SELECT max(name) FROM products WHERE category = c.id AND id > c.region)
                                   FROM customers c $$, 'Batched SQL');
SELECT jsonb_typeof(node -> 'Batched SQL'), jsonb_array_length(node -> 'Batched SQL')
FROM nodes_of(explain_json(:'sharded', 'VERBOSE') -> 'Plan') WHERE node ? 'Rescan';

-- ANALYZE adds the counters.  The first run takes one more trip, to learn about the table.
SELECT pxrescan_forget();
SELECT pg_temp.lines('ANALYZE', :'single', :'ours');
SELECT pg_temp.lines('ANALYZE', :'single', 'Round Trips');
SELECT pg_temp.lines('ANALYZE, FORMAT JSON', :'single', :'ours');
SELECT pg_temp.lines('ANALYZE, FORMAT YAML', :'single', :'ours');
SELECT pg_temp.lines('ANALYZE, FORMAT XML', :'single', :'ours');

-- Four partitions on two servers share one trip.
SELECT counters(:'sharded', 'Round Trips');
SELECT counters(:'sharded', 'Round Trips');

-- Reasons appear only on request.
SELECT count(*) FROM pg_temp.lines('COSTS OFF', 'SELECT * FROM products', 'not batched');
SET pxrescan.explain_skipped = on;
EXPLAIN (COSTS OFF) SELECT * FROM products;
SELECT pg_temp.lines('FORMAT XML', 'SELECT * FROM products', 'not batched');
SELECT count(*) FROM pg_temp.lines('COSTS OFF', :'single', 'not batched');

-- debug_print_plan writes out all that our nodes keep in the plan.
SET debug_print_plan = on;
SELECT compare('SELECT * FROM customers c JOIN orders o ON o.customer_id = c.id');
RESET debug_print_plan;
