\echo Use "ALTER EXTENSION pxrescan UPDATE TO '2.0.0'" to load this file. \quit

CREATE FUNCTION pxrescan_create_shards("table" regclass, servers text[]) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT SET search_path = pg_catalog, pg_temp;
REVOKE ALL ON FUNCTION pxrescan_create_shards(regclass, text[]) FROM PUBLIC;
COMMENT ON FUNCTION pxrescan_create_shards(regclass, text[]) IS
    'give an empty hash-partitioned table a remote table and a foreign partition on each server';

CREATE FUNCTION pxrescan_run_on_shards("table" regclass, command text) RETURNS void
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
REVOKE ALL ON FUNCTION pxrescan_run_on_shards(regclass, text) FROM PUBLIC;
COMMENT ON FUNCTION pxrescan_run_on_shards(regclass, text) IS
    'run a command for each foreign partition, with %s for its remote name';

-- The planner would otherwise take the bounds for granted.
CREATE FUNCTION pxrescan_check_rows("table" regclass)
RETURNS TABLE (partition regclass, misplaced bigint)
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT SET constraint_exclusion = off;
COMMENT ON FUNCTION pxrescan_check_rows(regclass) IS
    'count the rows that lie outside the bounds of each foreign partition';

CREATE FUNCTION pxrescan_statement_stats()
RETURNS TABLE (
    userid oid, dbid oid, queryid bigint, calls bigint, waits bigint, wait_ms double precision,
    bytes_sent bigint, bytes_received bigint, rows_received bigint, rows_written bigint)
    AS 'MODULE_PATHNAME' LANGUAGE C PARALLEL RESTRICTED;
CREATE VIEW pxrescan_statements AS SELECT * FROM pxrescan_statement_stats();
GRANT SELECT ON pxrescan_statements TO PUBLIC;
COMMENT ON VIEW pxrescan_statements IS 'what each statement has waited for and moved';

-- The parts of pxrescan_check().  Each runs with its caller's privileges.

CREATE FUNCTION pxrescan_commit_state(
    server oid,
    OUT is_handled boolean, OUT slots integer, OUT gids text[], OUT are_committed boolean[],
    OUT failure text)
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

-- A fix is run on the coordinator, and these would have to be run on the server.
CREATE FUNCTION pxrescan_check_commits(server oid)
RETURNS TABLE (topic text, object text, status text, detail text, fix text)
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    WITH state AS MATERIALIZED (
        SELECT quote_ident(srvname) AS name, s.*
        FROM pg_foreign_server, @extschema@.pxrescan_commit_state(oid) s WHERE oid = server)
    SELECT 'commit', name, CASE WHEN is_handled AND failure IS NOT NULL THEN 'unknown' ELSE 'ok' END,
        CASE WHEN NOT is_handled THEN 'commits are not atomic: it is left to postgres_fdw'
             WHEN failure IS NOT NULL THEN 'was not checked: ' || failure
             WHEN slots = 0 THEN 'commits are not atomic: its max_prepared_transactions is 0'
             WHEN pg_is_in_recovery() THEN 'commits are not atomic: the coordinator is a standby'
             ELSE format('commits are atomic, up to %s at a time', slots) END,
        NULL
    FROM state
    UNION ALL
    SELECT 'prepared', name, CASE WHEN is_committed IS NULL THEN 'error' ELSE 'warning' END,
        format('transaction %L is in doubt, and %s', gid,
            CASE is_committed WHEN true THEN 'recovery will commit it'
                              WHEN false THEN 'recovery will roll it back'
                ELSE 'this coordinator does not know its outcome; unless another one does, '
                     'run COMMIT PREPARED or ROLLBACK PREPARED on that server' END),
        NULL
    FROM state, unnest(gids, are_committed) u(gid, is_committed)
$$;

CREATE FUNCTION pxrescan_has_shard_statistics(foreign_table regclass) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION pxrescan_remote_indexes(foreign_table regclass)
RETURNS TABLE (is_unique boolean, is_primary boolean, definition text, key_columns name[])
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

-- A fix that runs a command for each of the tables.  "tail" follows the remote name.
CREATE FUNCTION pxrescan_fix_on_shards(tables regclass[], head text, tail text) RETURNS text
LANGUAGE sql STRICT STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('SELECT %s(t, %L) FROM unnest(%L::regclass[]) t;',
                  '@extschema@.pxrescan_run_on_shards'::regproc,
                  concat_ws(' ', head, '%s', replace(tail, '%', '%%')), tables)
$$;

-- Compares the indexes of a partitioned table with those of its shards, by their text.  A
-- unique index does for one that is not.  Nothing is said unless every shard can be asked.
CREATE FUNCTION pxrescan_check_indexes(parent regclass)
RETURNS TABLE (topic text, object text, status text, detail text, fix text)
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    WITH shards AS MATERIALIZED (
        SELECT relid FROM pg_partition_tree(parent) JOIN pg_foreign_table ON ftrelid = relid
        WHERE NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = relid
                          AND @extschema@.pxrescan_option(attfdwoptions, 'column_name') <> attname)),
    remote AS MATERIALIZED (SELECT * FROM shards, @extschema@.pxrescan_remote_indexes(relid)),
    wanted AS (
        SELECT definition, bool_or(is_unique) AS is_unique
        FROM (SELECT definition, is_unique FROM remote
              UNION ALL
              SELECT substring(pg_get_indexdef(indexrelid) FROM ' (USING \w+ \(.*)'), indisunique
              FROM pg_index WHERE indrelid = parent) i
        GROUP BY definition),
    lacking AS (
        SELECT w.*, array_agg(relid ORDER BY relid::text) AS tables
        FROM wanted w, shards s
        WHERE NOT EXISTS (SELECT FROM remote r WHERE r.relid = s.relid
                          AND r.definition = w.definition AND r.is_unique >= w.is_unique)
        GROUP BY w.definition, w.is_unique),
    keys AS (
        SELECT key_columns, array_to_string(ARRAY(SELECT quote_ident(unnest(key_columns))), ', ') AS list
        FROM remote WHERE is_primary GROUP BY key_columns
        HAVING count(*) = (SELECT count(*) FROM pg_partition_tree(parent) WHERE isleaf))
    SELECT 'index', parent::text, 'warning',
        format('%sindex %s is %s', CASE WHEN is_unique THEN 'unique ' END, definition,
            CASE WHEN definition IN (SELECT r.definition FROM remote r)
                 THEN 'missing on ' || array_to_string(tables, ', ')
                 ELSE 'only on the parent, where it does nothing' END),
        @extschema@.pxrescan_fix_on_shards(
            tables, format('CREATE %sINDEX ON', CASE WHEN is_unique THEN 'UNIQUE ' END), definition)
    FROM lacking
    UNION ALL
    SELECT 'key', parent::text, 'warning',
        format('every shard has the primary key (%s), but GROUP BY and ON CONSTRAINT need it '
               'on the parent too', list),
        format('ALTER TABLE %1$s %2$s; ALTER TABLE ONLY %1$s ADD PRIMARY KEY (%3$s);', parent,
               (SELECT string_agg(format('ALTER %I SET NOT NULL', c), ', ') FROM unnest(key_columns) c),
               list)
    FROM keys
    WHERE NOT EXISTS (SELECT FROM pg_index WHERE indrelid = parent AND indisprimary)
        AND NOT EXISTS (
            SELECT FROM pg_partition_tree(parent) JOIN pg_partitioned_table ON partrelid = relid,
                LATERAL unnest(partattrs) k(attnum)
            WHERE NOT EXISTS (SELECT FROM pg_attribute a WHERE attrelid = relid
                              AND a.attnum = k.attnum AND attname = ANY (key_columns)))
    ORDER BY 1, 4;
EXCEPTION WHEN OTHERS THEN
    -- The check of that server or table says what is wrong.
    RETURN;
END
$$;

-- A change of type would spread to a table's local children, and convert their rows.  For
-- a partition it would have to be made on the parent, with the same result.  A column that
-- only the parent of a partition has been given is added to its shard.
CREATE OR REPLACE FUNCTION pxrescan_check_columns(t regclass, names text[], remote_types text[])
RETURNS TABLE (topic text, object text, status text, detail text, fix text)
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'column', format('%s.%I', t, a.attname), 'warning',
        CASE WHEN remote IS NULL THEN 'was not found on the remote server'
             WHEN remote = declared
             THEN 'has a nondeterministic collation, so joins on it are not batched'
             ELSE format('is declared %s but is %s on the remote server, '
                         'so joins on it are not batched', declared, remote) END,
        CASE WHEN remote IS NULL AND attinhcount > 0 AND attfdwoptions IS NULL
             THEN @extschema@.pxrescan_fix_on_shards(ARRAY[t], 'ALTER TABLE',
                 format('ADD COLUMN %I %s%s', a.attname, declared, CASE
                     WHEN attgenerated = 's' THEN format(' GENERATED ALWAYS AS (%s) STORED', expression)
                     WHEN expression !~ 'nextval' THEN ' DEFAULT ' || expression END))
             WHEN remote IS NULL
             THEN format('ALTER FOREIGN TABLE %s ALTER COLUMN %I OPTIONS (%s);', t, a.attname,
                         @extschema@.pxrescan_blank_option(a.attfdwoptions, 'column_name'))
             WHEN remote <> declared
                 AND NOT EXISTS (SELECT FROM pg_inherits WHERE t IN (inhrelid, inhparent))
             THEN format('ALTER FOREIGN TABLE %s ALTER COLUMN %I TYPE %s;',
                         t, a.attname, remote) END
    FROM unnest(names, remote_types) u(attname, remote)
        JOIN pg_attribute a ON a.attrelid = t AND a.attname = u.attname
        LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum),
        format_type(a.atttypid, a.atttypmod) declared, pg_get_expr(adbin, adrelid) expression
    ORDER BY a.attnum
$$;

-- For a table that was found on its server.
CREATE OR REPLACE FUNCTION pxrescan_check_table(t regclass)
RETURNS TABLE (topic text, object text, status text, detail text, fix text)
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'statistics', t::text, 'warning', 'has no statistics, here or on its server',
        format('ANALYZE %s;', t)
    FROM pg_class
    WHERE oid = t AND CASE WHEN reltuples < 0
                           THEN NOT @extschema@.pxrescan_has_shard_statistics(t) END
    UNION ALL
    SELECT 'target', t::text, 'warning',
        'is partitioned or inherited on the remote server, so an UPDATE or DELETE that is '
        'not sent whole can be refused, or under postgres_fdw alone change the wrong rows; '
        'write to a foreign table for each partition instead',
        NULL
    WHERE CASE WHEN pg_relation_is_updatable(t, false) <> 0
               THEN @extschema@.pxrescan_has_remote_children(t) END
$$;

-- Options that make up for what pxrescan now does.  An excluded table may still need one, so
-- its server's is then left alone too.
CREATE OR REPLACE FUNCTION pxrescan_check_options(server oid)
RETURNS TABLE (topic text, object text, status text, detail text, fix text)
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    WITH tables AS MATERIALIZED (
        SELECT ftrelid::regclass::text AS name, ftoptions,
            @extschema@.pxrescan_is_excluded(ftrelid) AS is_excluded
        FROM pg_foreign_table WHERE ftserver = server),
    given(kind, name, option, value) AS (
        SELECT 'SERVER', quote_ident(srvname), option_name, option_value
        FROM pg_foreign_server, pg_options_to_table(srvoptions)
        WHERE oid = server AND (
            SELECT bool_and(NOT is_excluded) FROM tables
            WHERE @extschema@.pxrescan_option(ftoptions, option_name) IS NULL)
        UNION ALL
        SELECT 'FOREIGN TABLE', name, option_name, option_value
        FROM tables, pg_options_to_table(ftoptions) WHERE NOT is_excluded)
    SELECT 'option', name, 'ok', format('has %s %L, which pxrescan ignores', option, value), NULL
    FROM given
    WHERE CASE WHEN option IN ('use_remote_estimate', 'async_capable', 'parallel_commit')
               THEN value::boolean END
    ORDER BY kind DESC, name, option
$$;

CREATE OR REPLACE FUNCTION pxrescan_check_server(server oid)
RETURNS TABLE (topic text, object text, status text, detail text, fix text)
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name text := (SELECT quote_ident(srvname) FROM pg_foreign_server WHERE oid = server);
    options text[] := (SELECT srvoptions FROM pg_foreign_server WHERE oid = server);
    tables regclass[] := ARRAY(
        SELECT c.oid::regclass FROM pg_foreign_table f JOIN pg_class c ON c.oid = f.ftrelid
        WHERE f.ftserver = server AND has_any_column_privilege(c.oid, 'SELECT')
            AND has_schema_privilege(c.relnamespace, 'USAGE')
        ORDER BY c.oid::regclass::text);
    t regclass;
    probe record;
    recognised boolean;
    takes_batches boolean;
    latency_ms double precision;
BEGIN
    BEGIN
        FOREACH t IN ARRAY tables LOOP
            BEGIN
                probe := @extschema@.pxrescan_probe(t);
            EXCEPTION WHEN undefined_table OR invalid_schema_name OR insufficient_privilege THEN
                RETURN QUERY SELECT *
                FROM @extschema@.pxrescan_check_lost_table(t, SQLSTATE <> '42501', SQLERRM);
                CONTINUE;
            END;
            recognised := coalesce(probe.recognised, recognised);
            takes_batches := coalesce(probe.takes_batches, takes_batches);
            latency_ms := least(latency_ms, probe.latency_ms);
            RETURN QUERY SELECT * FROM @extschema@.pxrescan_check_table(t);
            RETURN QUERY SELECT *
            FROM @extschema@.pxrescan_check_columns(t, probe.differing_columns, probe.remote_types);
        END LOOP;
        IF latency_ms IS NULL THEN
            latency_ms := @extschema@.pxrescan_ping(server);
        END IF;
    EXCEPTION WHEN OTHERS THEN
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
        RETURN QUERY VALUES ('server', name, 'error',
            concat_ws(': ', 'cannot be reached', SQLERRM, nullif(detail, '')),
            CASE SQLSTATE WHEN '42704'
                THEN format('CREATE USER MAPPING FOR %I SERVER %s OPTIONS '
                            '(user ..., password ...);', current_user, name)
                ELSE format('ALTER SERVER %s OPTIONS (%s, %s);', name,
                            @extschema@.pxrescan_blank_option(options, 'host'),
                            @extschema@.pxrescan_blank_option(options, 'port')) END);
        RETURN;
    END;

    IF NOT recognised THEN
        RETURN QUERY VALUES ('server', name, 'warning',
            'is left to postgres_fdw: it or one of its user mappings has an option '
            'that pxrescan does not know', NULL);
    ELSIF NOT takes_batches THEN
        RETURN QUERY VALUES ('server', name, 'warning',
            'is not PostgreSQL 11 or later, so it is sent no batches', NULL);
    ELSIF latency_ms IS NULL THEN
        RETURN QUERY VALUES ('server', name, 'unknown',
            'was not checked: you may use neither it nor any of its tables',
            format('GRANT USAGE ON FOREIGN SERVER %s TO %I;', name, current_user));
    ELSE
        RETURN QUERY VALUES ('server', name, 'ok',
            format('reachable, latency %s ms', round(latency_ms::numeric, 2)), NULL);
    END IF;
    IF takes_batches AND current_setting('pxrescan.enabled')::boolean THEN
        RETURN QUERY SELECT * FROM @extschema@.pxrescan_check_options(server);
    END IF;
    IF latency_ms IS NOT NULL AND (takes_batches IS NOT FALSE OR NOT recognised) THEN
        RETURN QUERY SELECT * FROM @extschema@.pxrescan_check_commits(server);
    END IF;
END
$$;

CREATE OR REPLACE FUNCTION pxrescan_check()
RETURNS TABLE (topic text, object text, status text, detail text, fix text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'preload', 'pxrescan', CASE WHEN setting IS NULL THEN 'warning' ELSE 'ok' END,
        coalesce('new connections preload it, through ' || setting,
                 'new connections do not preload it, so they do not batch'),
        CASE WHEN setting IS NULL THEN coalesce(@extschema@.pxrescan_preload_command(),
            'As a superuser: SELECT fix FROM pxrescan_check();') END
    FROM @extschema@.pxrescan_preloaded_by() setting
    UNION ALL
    SELECT 'setting', 'pxrescan.enabled', 'warning', 'is off, so nothing is batched',
        'SET pxrescan.enabled = on;'
    WHERE NOT current_setting('pxrescan.enabled')::boolean
    UNION ALL
    SELECT 'setting', setting, 'warning', format('%s matches nothing', name),
        format('ALTER DATABASE %I SET %s = ...;', current_database(), setting)
    FROM (VALUES ('pxrescan.exclude_servers', false), ('pxrescan.exclude_tables', true))
            s(setting, of_tables),
        unnest(@extschema@.pxrescan_unmatched_exclusions(of_tables)) name
    UNION ALL
    SELECT f.*
    FROM (SELECT oid FROM pg_foreign_server
          WHERE @extschema@.pxrescan_is_postgres_fdw(oid) ORDER BY srvname) s,
        LATERAL @extschema@.pxrescan_check_server(s.oid) f
    UNION ALL
    SELECT f.*
    FROM (SELECT DISTINCT pg_partition_root(ftrelid) AS parent
          FROM pg_foreign_table ORDER BY 1) p,
        LATERAL @extschema@.pxrescan_check_indexes(p.parent) f
$$;
