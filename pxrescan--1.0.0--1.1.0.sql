\echo Use "ALTER EXTENSION pxrescan UPDATE TO '1.1.0'" to load this file. \quit

-- Nothing is dropped, and columns are only appended, so users' views and grants are kept.

CREATE FUNCTION pxrescan_server_traffic(
    server oid,
    OUT round_trips bigint, OUT pulls bigint, OUT switched_pulls bigint, OUT rows_pulled bigint,
    OUT write_batches bigint, OUT rows_written bigint)
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;

CREATE OR REPLACE VIEW pxrescan_stats AS
SELECT s.srvname AS server_name, c.*, t.*
FROM pg_catalog.pg_foreign_server s,
    LATERAL pxrescan_server_stats(s.oid) c, LATERAL pxrescan_server_traffic(s.oid) t;

-- The parts of pxrescan_check().  Each runs with its caller's privileges.
--
-- A fix may be run unread, so none drops or rewrites anything.  Where one needs a value
-- that only the user knows, it has a bare "...", which does not parse.

CREATE FUNCTION pxrescan_has_remote_children(foreign_table regclass) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION pxrescan_is_excluded(foreign_table regclass) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT STABLE;

CREATE FUNCTION pxrescan_option(options text[], name text) RETURNS text
LANGUAGE sql STRICT STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT option_value FROM pg_options_to_table(options) WHERE option_name = name
$$;

-- The clause of an ALTER command that gives an option a value that is left to the user.
CREATE FUNCTION pxrescan_blank_option(options text[], name text) RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('%s %s ...', CASE WHEN @extschema@.pxrescan_option(options, name) IS NULL
                                    THEN 'ADD' ELSE 'SET' END, name)
$$;

-- A change of type would spread to a table's local children, and convert their rows.  For
-- a partition it would have to be made on the parent, with the same result.
CREATE FUNCTION pxrescan_check_columns(t regclass, names text[], remote_types text[])
RETURNS TABLE (topic text, object text, status text, detail text, fix text)
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'column', format('%s.%I', t, a.attname), 'warning',
        CASE WHEN remote IS NULL THEN 'was not found on the remote server'
             WHEN remote = declared
             THEN 'has a nondeterministic collation, so joins on it are not batched'
             ELSE format('is declared %s but is %s on the remote server, '
                         'so joins on it are not batched', declared, remote) END,
        CASE WHEN remote IS NULL
             THEN format('ALTER FOREIGN TABLE %s ALTER COLUMN %I OPTIONS (%s);', t, a.attname,
                         @extschema@.pxrescan_blank_option(a.attfdwoptions, 'column_name'))
             WHEN remote <> declared
                 AND NOT EXISTS (SELECT FROM pg_inherits WHERE t IN (inhrelid, inhparent))
             THEN format('ALTER FOREIGN TABLE %s ALTER COLUMN %I TYPE %s;',
                         t, a.attname, remote) END
    FROM unnest(names, remote_types) u(attname, remote)
        JOIN pg_attribute a ON a.attrelid = t AND a.attname = u.attname,
        format_type(a.atttypid, a.atttypmod) declared
    ORDER BY a.attnum
$$;

-- For a table that was found on its server.
CREATE FUNCTION pxrescan_check_table(t regclass)
RETURNS TABLE (topic text, object text, status text, detail text, fix text)
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'statistics', t::text, 'warning', 'has never been analyzed', format('ANALYZE %s;', t)
    FROM pg_class WHERE oid = t AND reltuples < 0
    UNION ALL
    SELECT 'target', t::text, 'warning',
        'is partitioned or inherited on the remote server, so an UPDATE or DELETE that is '
        'not sent whole can change the wrong rows, with or without pxrescan; '
        'write to a foreign table for each partition instead',
        NULL
    WHERE CASE WHEN pg_relation_is_updatable(t, false) <> 0
               THEN @extschema@.pxrescan_has_remote_children(t) END
$$;

-- For one that was not.
CREATE FUNCTION pxrescan_check_lost_table(t regclass, is_missing boolean, message text)
RETURNS TABLE (topic text, object text, status text, detail text, fix text)
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'table', t::text, 'error',
        CASE WHEN is_missing THEN 'is missing on the remote server: '
             ELSE 'cannot be read on the remote server: ' END || message,
        CASE WHEN is_missing THEN format('ALTER FOREIGN TABLE %s OPTIONS (%s, %s);', t,
            @extschema@.pxrescan_blank_option(ftoptions, 'schema_name'),
            @extschema@.pxrescan_blank_option(ftoptions, 'table_name')) END
    FROM pg_foreign_table WHERE ftrelid = t
$$;

-- Options that make up for what pxrescan now does, and get in its way.  From 100 rows up, a
-- batch_size is about as quick as a pipeline.  An excluded table may still need the option,
-- so its server's is then left alone too.
CREATE FUNCTION pxrescan_check_options(server oid)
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
    SELECT 'option', name, 'warning', format('has %s %L, %s', option, value, cost),
        format('ALTER %s %s OPTIONS (SET %s %L);', kind, name, option, better)
    FROM given JOIN (VALUES
        ('use_remote_estimate', 'false',
         'so planning waits for the remote server; pxrescan batches without it'),
        ('batch_size', '1',
         'so an INSERT waits after that many rows; without it pxrescan pipelines them'))
        advice(option, better, cost) USING (option)
    WHERE CASE option
        WHEN 'use_remote_estimate' THEN value::boolean
        WHEN 'batch_size' THEN value ~ '^([2-9]|[1-9][0-9])$'
            AND current_setting('pxrescan.enable_batch_writes')::boolean END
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
        RETURN QUERY VALUES ('postgres_fdw', name, 'error',
            'this build of postgres_fdw is not recognised, so nothing is batched',
            'SET pxrescan.enabled = off;');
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
    IF recognised THEN
        RETURN QUERY VALUES ('postgres_fdw', name, 'ok',
            'this build of postgres_fdw is recognised', NULL);
    END IF;
END
$$;
