\echo Use "ALTER EXTENSION pxrescan UPDATE TO '2.0.0'" to load this file. \quit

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
$$;
