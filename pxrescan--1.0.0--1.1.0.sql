\echo Use "ALTER EXTENSION pxrescan UPDATE TO '1.1.0'" to load this file. \quit

-- Columns are only appended, so that a view on this one, or on its function, stays valid.

CREATE FUNCTION pxrescan_server_write_stats(
    server oid, OUT write_batches bigint, OUT rows_written bigint)
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT PARALLEL RESTRICTED;

CREATE OR REPLACE VIEW pxrescan_stats AS
SELECT s.srvname AS server_name, c.*, w.*
FROM pg_catalog.pg_foreign_server s,
    LATERAL pxrescan_server_stats(s.oid) c, LATERAL pxrescan_server_write_stats(s.oid) w;

-- More parts of pxrescan_check().  Each runs with its caller's privileges.

CREATE FUNCTION pxrescan_has_remote_children(foreign_table regclass) RETURNS boolean
    AS 'MODULE_PATHNAME' LANGUAGE C STRICT;

CREATE FUNCTION pxrescan_check_targets(server oid)
RETURNS TABLE (topic text, object text, status text, detail text, fix text)
LANGUAGE sql STRICT SET search_path = pg_catalog, pg_temp AS $$
    WITH targets AS MATERIALIZED (
        SELECT c.oid::regclass AS t FROM pg_foreign_table f JOIN pg_class c ON c.oid = f.ftrelid
        WHERE f.ftserver = server AND CASE
            WHEN has_any_column_privilege(c.oid, 'SELECT')
                AND has_schema_privilege(c.relnamespace, 'USAGE')
            THEN pg_relation_is_updatable(c.oid, false) <> 0 END
        ORDER BY c.oid::regclass::text)
    SELECT 'target', t::text, 'warning',
        'is partitioned or inherited on the remote server, so an UPDATE or DELETE that is '
        'not sent whole can change the wrong rows, with or without pxrescan; '
        'write to a foreign table for each partition instead',
        NULL
    FROM targets WHERE @extschema@.pxrescan_has_remote_children(t)
$$;

CREATE OR REPLACE FUNCTION pxrescan_check()
RETURNS TABLE (topic text, object text, status text, detail text, fix text)
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH servers AS (
        SELECT s.oid, f.*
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
    SELECT topic, object, status, detail, fix FROM servers WHERE topic <> 'postgres_fdw'
    UNION ALL
    SELECT f.* FROM servers s, LATERAL @extschema@.pxrescan_check_targets(s.oid) f
    WHERE s.topic = 'server' AND s.status = 'ok'
$$;
