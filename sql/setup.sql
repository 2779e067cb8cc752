--
-- The tables and helpers that every other test uses.
--
-- The servers east and west lead back to this database, where the "remote"
-- tables live in the schema of that name.
--
CREATE EXTENSION postgres_fdw;
SET client_min_messages = error;
CREATE EXTENSION pxrescan;
RESET client_min_messages;

-- The switch to one pull goes by measured times, so only its own test allows it.
ALTER DATABASE :"DBNAME" SET pxrescan.enable_pull = off;
ALTER DATABASE :"DBNAME" SET client_min_messages = warning;

-- Discarding caches on the remote side would only cost time.
CREATE SERVER east FOREIGN DATA WRAPPER postgres_fdw
  OPTIONS (host :'HOST', port :'PORT', dbname :'DBNAME', options '-c debug_discard_caches=0');
CREATE SERVER west FOREIGN DATA WRAPPER postgres_fdw
  OPTIONS (host :'HOST', port :'PORT', dbname :'DBNAME', options '-c debug_discard_caches=0');
CREATE USER MAPPING FOR CURRENT_USER SERVER east OPTIONS (user :'USER');
CREATE USER MAPPING FOR CURRENT_USER SERVER west OPTIONS (user :'USER');
CREATE SCHEMA remote;

-- Makes an analyzed foreign table of the same name over a remote relation.
CREATE PROCEDURE mirror(relation text, server text = 'east') LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE format('IMPORT FOREIGN SCHEMA remote LIMIT TO (%I) FROM SERVER %I INTO public',
                 relation, server);
  IF (SELECT relkind <> 'v' FROM pg_class WHERE oid = format('remote.%I', relation)::regclass) THEN
    EXECUTE format('ANALYZE remote.%1$I, public.%1$I', relation);
  END IF;
END $$;

-- The driving table.  Its favourites are 12 distinct products, 2 of which do not
-- exist, and 3 NULLs.
CREATE TABLE customers (id int PRIMARY KEY, name text, region int, favourite int);
INSERT INTO customers
SELECT i, 'customer ' || i, i % 3, CASE WHEN i % 7 <> 0 THEN (i * 5 % 12 + 1) * 500 END
FROM generate_series(1, 24) i;

-- One foreign table, so much larger that sending keys wins at any latency.
CREATE TABLE remote.products (id int PRIMARY KEY, name text, price numeric(8, 2), category int);
INSERT INTO remote.products
SELECT i, 'product ' || i, i % 97 + 0.5, i % 1009 FROM generate_series(1, 5000) i;
CREATE INDEX ON remote.products (category);
CALL mirror('products');

-- Four hash partitions on two servers.  A customer has (id % 5) orders.
CREATE TABLE remote.orders (id int, customer_id int, product_id int, quantity int, placed date)
  PARTITION BY HASH (customer_id);
CREATE TABLE orders (LIKE remote.orders) PARTITION BY HASH (customer_id);
DO $$
BEGIN
  FOR i IN 0..3 LOOP
    EXECUTE format('CREATE TABLE remote.orders_%1$s PARTITION OF remote.orders
                    FOR VALUES WITH (MODULUS 4, REMAINDER %1$s)', i);
    EXECUTE format('CREATE FOREIGN TABLE orders_%1$s PARTITION OF orders
                    FOR VALUES WITH (MODULUS 4, REMAINDER %1$s)
                    SERVER %2$s OPTIONS (schema_name ''remote'')',
                   i, CASE WHEN i < 2 THEN 'east' ELSE 'west' END);
  END LOOP;
END $$;
INSERT INTO remote.orders
SELECT c * 10 + n, c, (c * 7 + n * 500) % 5000 + 1, n, date '2020-01-01' + c + n * 30
FROM generate_series(1, 4000) c, generate_series(1, c % 5) n;
CREATE INDEX ON remote.orders (customer_id, placed);
CREATE INDEX ON remote.orders (product_id);
ANALYZE customers, remote.orders, orders;

-- Discarding caches is so slow that the helpers spare their own bookkeeping.
CREATE FUNCTION discard_caches(level text) RETURNS text LANGUAGE sql SECURITY DEFINER AS $$
  SELECT set_config('debug_discard_caches', level, true)
$$;

-- A plan's nodes, from the top down.
CREATE FUNCTION nodes_of(node jsonb, level int = 0) RETURNS TABLE (node jsonb, depth int)
LANGUAGE sql SECURITY DEFINER SET debug_discard_caches = 0 AS $$
  SELECT $1, level
  UNION ALL
  SELECT n.* FROM jsonb_array_elements($1 -> 'Plans') child, nodes_of(child, level + 1) n
$$;

CREATE FUNCTION explain_json(query text, options text = 'COSTS OFF') RETURNS jsonb
LANGUAGE plpgsql AS $$
DECLARE
  plan jsonb;
BEGIN
  EXECUTE format('EXPLAIN (FORMAT JSON, %s) %s', options, query) INTO plan;
  RETURN plan -> 0;
END $$;

-- The markers that are true.
CREATE FUNCTION mode_of(node jsonb) RETURNS text
LANGUAGE sql SECURITY DEFINER SET debug_discard_caches = 0 AS $$
  SELECT string_agg(key, '+') FROM jsonb_each(node -> 'Rescan') WHERE value = 'true'
$$;

-- The outline of a plan, which unlike EXPLAIN's text is the same in every version.
CREATE FUNCTION outline(query text) RETURNS SETOF text LANGUAGE sql AS $$
  SELECT repeat('  ', depth) ||
         concat_ws(' ', coalesce(node ->> 'Custom Plan Provider', node ->> 'Node Type'),
                   node ->> 'Join Type', node ->> 'Relation Name', mode_of(node))
  FROM nodes_of(explain_json(query) -> 'Plan')
$$;

-- The mode of each PxRescan, and the reasons for the scans that are left alone.
CREATE FUNCTION batching(query text) RETURNS text
LANGUAGE sql SET pxrescan.explain_skipped = on AS $$
  SELECT coalesce(nullif(concat_ws('; ',
           string_agg(mode_of(node), ', ' ORDER BY mode_of(node)),
           string_agg(DISTINCT node ->> 'Pxrescan', '; ')), ''), 'no foreign scan')
  FROM nodes_of(explain_json(query) -> 'Plan')
$$;

-- Runs a query, and shows these EXPLAIN ANALYZE counters for each PxRescan.
CREATE FUNCTION counters(query text, VARIADIC names text[] = '{Batches, Keys Sent, Rows Received}')
RETURNS SETOF text LANGUAGE sql AS $$
  SELECT mode_of(node) || ': ' ||
         (SELECT string_agg(lower(name) || ' ' || (node ->> name), ', ') FROM unnest(names) name)
  FROM nodes_of(explain_json(query, 'ANALYZE, TIMING OFF') -> 'Plan')
  WHERE node ? 'Rescan'
$$;

-- Runs a statement that returns an array, and undoes whatever it wrote.
CREATE FUNCTION attempt(statement text, OUT answer text[], OUT failure text)
LANGUAGE plpgsql AS $$
BEGIN
  EXECUTE statement INTO answer;
  RAISE SQLSTATE 'PX000';
EXCEPTION
  WHEN SQLSTATE 'PX000' THEN NULL;
  WHEN OTHERS THEN failure := SQLSTATE;
END $$;

-- Runs a query with pxrescan on and then off, and says whether the rows or the
-- SQLSTATE agree and how it was batched.  It also says so if the run that it
-- compared sent no batch after all, or ran keys one by one.  Off, it has an unbatched
-- plan that sends only what postgres_fdw would, on the connections that are open.
CREATE FUNCTION compare(query text, in_order boolean = false) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
  discarding text := current_setting('debug_discard_caches');
  statement text := format('WITH answer AS MATERIALIZED (%s) SELECT array_agg(answer::text %s) FROM answer',
                           query, CASE WHEN NOT in_order THEN 'ORDER BY answer::text' END);
  how text;
  before record;
  after record;
  ours record;
  stock record;
BEGIN
  PERFORM discard_caches('0');
  how := batching(statement);
  SELECT sum(batches) AS batches, sum(fallbacks) AS fallbacks INTO before FROM pxrescan_stats;
  PERFORM discard_caches(discarding);
  ours := attempt(statement);
  PERFORM discard_caches('0');
  SELECT sum(batches) AS batches, sum(fallbacks) AS fallbacks INTO after FROM pxrescan_stats;

  SET LOCAL pxrescan.enabled = off;
  stock := attempt(statement);
  SET LOCAL pxrescan.enabled = on;
  PERFORM discard_caches(discarding);

  IF ours::text <> stock::text THEN
    RETURN format('DIFFERENT: %s, but stock gives %s; %s', ours, stock, how);
  ELSIF ours.failure IS NOT NULL THEN
    RETURN format('same error (%s); %s', ours.failure, how);
  END IF;
  RETURN concat_ws('; ', format('same rows (%s)', coalesce(cardinality(ours.answer), 0)), how,
                   CASE WHEN after.batches = before.batches AND how NOT LIKE 'not batched%'
                        THEN 'no batch sent' END,
                   CASE WHEN after.fallbacks > before.fallbacks THEN 'with fallbacks' END);
END $$;

-- Runs a query, and says how many rows its foreign scans fetched, and what stayed local.
CREATE FUNCTION fetched(query text) RETURNS text LANGUAGE sql SET pxrescan.explain_skipped = on AS $$
  SELECT concat_ws('; ', 'fetched ' || round(sum(((node ->> 'Actual Rows')::numeric +
           coalesce((node ->> 'Rows Removed by Filter')::numeric, 0)) * (node ->> 'Actual Loops')::numeric)),
           string_agg(DISTINCT substring(node #>> '{Not Sent, 0}' FROM '.*?: (.*)$'), '; '))
  FROM nodes_of(explain_json(query, 'ANALYZE') -> 'Plan') WHERE node ->> 'Node Type' = 'Foreign Scan'
$$;

-- The same, after comparing its answer with stock's.
CREATE FUNCTION sent(query text, in_order boolean = false) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  verdict text := split_part(compare(query, in_order), ';', 1);
BEGIN
  RETURN verdict || CASE WHEN verdict LIKE 'same rows%' THEN '; ' || fetched(query) ELSE '' END;
END $$;

-- Makes a table of three hash partitions twice: in the schema "one" with its rows, and in
-- "sharded" with them in "remote".  The last partition has its columns in reverse order.
-- Each command is run for the tables that hold rows, with %s for the name.
CREATE SCHEMA one;
CREATE SCHEMA sharded;
CREATE PROCEDURE twins(name text, key text, columns text[], VARIADIC commands text[] = '{}')
LANGUAGE plpgsql AS $$
DECLARE
  bound text;
  command text;
  list text := array_to_string(columns, ', ');
BEGIN
  EXECUTE format('CREATE TABLE one.%1$s (%2$s) PARTITION BY HASH (%3$s);
                  CREATE TABLE sharded.%1$s (%2$s) PARTITION BY HASH (%3$s)', name, list, key);
  FOR i IN 0..2 LOOP
    bound := format('FOR VALUES WITH (MODULUS 3, REMAINDER %s)', i);
    SELECT string_agg(c, ', ' ORDER BY CASE i WHEN 2 THEN -n ELSE n END) INTO list
    FROM unnest(columns) WITH ORDINALITY u(c, n);
    EXECUTE format('CREATE TABLE one.%1$s_%2$s PARTITION OF one.%1$s %4$s;
                    CREATE TABLE remote.%1$s_%2$s (%3$s);
                    CREATE FOREIGN TABLE sharded.%1$s_%2$s (%3$s) SERVER %5$s OPTIONS (schema_name ''remote'');
                    ALTER TABLE sharded.%1$s ATTACH PARTITION sharded.%1$s_%2$s %4$s',
                   name, i, list, bound, CASE i WHEN 2 THEN 'west' ELSE 'east' END);
  END LOOP;
  FOREACH command IN ARRAY commands LOOP
    EXECUTE format(command, 'one.' || name);
    FOR i IN 0..2 LOOP
      EXECUTE format(command, format('remote.%s_%s', name, i));
    END LOOP;
  END LOOP;
END $$;

-- Runs a write in one of those schemas, notes what it returns and leaves, and undoes it.
CREATE FUNCTION outcome_in(schema text, statement text, name text, OUT outcome text, OUT details text)
LANGUAGE plpgsql AS $$
DECLARE
  returned record;
  rows text[] := '{}';
  nrows bigint;
BEGIN
  PERFORM set_config('search_path', schema || ', public', true);
  IF statement ~ 'RETURNING [^()]*(\([^()]*\)[^()]*)*$' THEN
    FOR returned IN EXECUTE statement LOOP
      rows := rows || returned::text;
    END LOOP;
    nrows := cardinality(rows);
  ELSE
    EXECUTE statement;
    GET DIAGNOSTICS nrows = ROW_COUNT;
  END IF;
  IF statement !~ '^\s*INSERT' THEN
    rows := ARRAY(SELECT unnest(rows) ORDER BY 1);
  END IF;
  outcome := nrows || ' rows';
  EXECUTE format('SELECT ARRAY(SELECT (tableoid::regclass, t)::text FROM %s t ORDER BY 1)', name) INTO details;
  details := rows::text || details;
  RAISE SQLSTATE 'PX000';
EXCEPTION
  WHEN SQLSTATE 'PX000' THEN NULL;
  WHEN OTHERS THEN
    outcome := 'error ' || SQLSTATE;
    GET STACKED DIAGNOSTICS details = PG_EXCEPTION_DETAIL;
END $$;

-- What a write to the sharded twin comes to.  It says so if one machine's has another count
-- or SQLSTATE, returns other rows or an INSERT's in another order, or leaves others.
CREATE FUNCTION as_one(statement text, name text) RETURNS text LANGUAGE sql AS $$
  SELECT CASE WHEN ours.outcome = 'error 0A000' AND local.outcome <> ours.outcome THEN 'refused: ' || ours.details
              WHEN ours.outcome = local.outcome AND (ours.outcome LIKE 'error%' OR ours.details = local.details) THEN ours.outcome
              ELSE format('DIFFERENT: %s, but one machine gives %s', ours, local) END
  FROM outcome_in('sharded', statement, name) ours, outcome_in('one', statement, name) local
$$;

-- The keys sent since the last call, for statements that the above cannot wrap.
CREATE FUNCTION keys_sent() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
  keys numeric := (SELECT sum(s.keys_sent) FROM pxrescan_stats s);
BEGIN
  PERFORM pxrescan_stats_reset();
  RETURN keys || ' keys sent';
END $$;

SELECT (SELECT count(*) FROM products) AS products, (SELECT count(*) FROM orders) AS orders;
