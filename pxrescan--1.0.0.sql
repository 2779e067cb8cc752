\echo Use "CREATE EXTENSION pxrescan" to load this file. \quit

-- Creating a C function loads the library, which is all that batching needs.

CREATE FUNCTION pxrescan_server_stats(
    server oid,
    OUT batches bigint, OUT keys_sent bigint, OUT rows_received bigint,
    OUT cache_hits bigint, OUT rescans_avoided bigint, OUT fallbacks bigint,
    OUT wait_ms double precision)
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;

CREATE VIEW pxrescan_stats AS
SELECT s.srvname AS server_name, c.*
FROM pg_catalog.pg_foreign_server s, LATERAL pxrescan_server_stats(s.oid) c;
GRANT SELECT ON pxrescan_stats TO PUBLIC;
COMMENT ON VIEW pxrescan_stats IS 'what pxrescan has sent to each foreign server, and saved';

CREATE FUNCTION pxrescan_stats_reset() RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C;
REVOKE ALL ON FUNCTION pxrescan_stats_reset() FROM PUBLIC;
COMMENT ON FUNCTION pxrescan_stats_reset() IS 'zero pxrescan_stats for this database';

CREATE FUNCTION pxrescan_forget() RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C;
REVOKE ALL ON FUNCTION pxrescan_forget() FROM PUBLIC;
COMMENT ON FUNCTION pxrescan_forget() IS
    'drop what every backend has learned about remote tables, and the plans built on it';

-- The parts of pxrescan_check().  Each runs with its caller's privileges.

CREATE FUNCTION pxrescan_preloaded_by() RETURNS text AS 'MODULE_PATHNAME' LANGUAGE C;
CREATE FUNCTION pxrescan_preload_command() RETURNS text AS 'MODULE_PATHNAME' LANGUAGE C;
CREATE FUNCTION pxrescan_is_postgres_fdw(server oid) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT STABLE;
CREATE FUNCTION pxrescan_unmatched_exclusions(of_tables boolean) RETURNS text[]
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT STABLE;
CREATE FUNCTION pxrescan_ping(server oid) RETURNS double precision
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;
CREATE FUNCTION pxrescan_probe(
    foreign_table regclass,
    OUT recognised boolean, OUT takes_batches boolean, OUT latency_ms double precision,
    OUT differing_columns text[], OUT remote_types text[])
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION pxrescan_check_server(server oid)
RETURNS TABLE (topic text, object text, status text, detail text, fix text)
LANGUAGE plpgsql STRICT SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    name text := (SELECT quote_ident(srvname) FROM pg_foreign_server WHERE oid = server);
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
    FOREACH t IN ARRAY tables LOOP
        RETURN QUERY
        SELECT 'statistics', t::text, 'warning', 'has never been analyzed', format('ANALYZE %s;', t)
        FROM pg_class c WHERE c.oid = t AND c.reltuples < 0;
    END LOOP;

    BEGIN
        FOREACH t IN ARRAY tables LOOP
            probe := @extschema@.pxrescan_probe(t);
            recognised := coalesce(probe.recognised, recognised);
            takes_batches := coalesce(probe.takes_batches, takes_batches);
            latency_ms := least(latency_ms, probe.latency_ms);
            RETURN QUERY
            SELECT 'column', format('%s.%I', t, d.attname), 'warning',
                CASE WHEN d.remote IS NULL THEN 'was not found on the remote server'
                     WHEN d.remote = d.declared
                     THEN 'has a nondeterministic collation, so joins on it are not batched'
                     ELSE format('is declared %s but is %s on the remote server, '
                                 'so joins on it are not batched', d.declared, d.remote) END,
                CASE WHEN d.remote IS NULL
                     THEN format('ALTER FOREIGN TABLE %s DROP COLUMN %I;', t, d.attname)
                     WHEN d.remote <> d.declared
                     THEN format('ALTER FOREIGN TABLE %s ALTER COLUMN %I TYPE %s;',
                                 t, d.attname, d.remote) END
            FROM (SELECT a.attname, format_type(a.atttypid, a.atttypmod) AS declared, u.remote
                  FROM unnest(probe.differing_columns, probe.remote_types) u(attname, remote)
                  JOIN pg_attribute a ON a.attrelid = t AND a.attname = u.attname
                  ORDER BY a.attnum) d;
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
                            '(user ''...'', password ''...'');', current_user, name)
                ELSE format('ALTER SERVER %s OPTIONS (SET host ''...'', SET port ''...'');',
                            name) END);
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
    IF recognised THEN
        RETURN QUERY VALUES ('postgres_fdw', name, 'ok',
            'this build of postgres_fdw is recognised', NULL);
    END IF;
END
$$;

CREATE FUNCTION pxrescan_check()
RETURNS TABLE (topic text, object text, status text, detail text, fix text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH servers AS (
        SELECT f.*
        FROM (SELECT oid FROM pg_foreign_server
              WHERE @extschema@.pxrescan_is_postgres_fdw(oid) ORDER BY srvname) s,
            LATERAL @extschema@.pxrescan_check_server(s.oid) f)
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
    SELECT 'postgres_fdw', 'postgres_fdw', coalesce(f.status, 'unknown'),
        coalesce(f.detail, 'no postgres_fdw table could be reached, to try this build on'),
        f.fix
    FROM (SELECT) one
        LEFT JOIN (SELECT * FROM servers WHERE topic = 'postgres_fdw' ORDER BY status LIMIT 1) f
        ON true
    UNION ALL
    SELECT * FROM servers WHERE topic <> 'postgres_fdw'
$$;
COMMENT ON FUNCTION pxrescan_check() IS 'what keeps pxrescan from working well, and the fixes';

CREATE FUNCTION pxrescan_warn_unless_preloaded() RETURNS void AS 'MODULE_PATHNAME' LANGUAGE C;
SELECT pxrescan_warn_unless_preloaded();
DROP FUNCTION pxrescan_warn_unless_preloaded();
