# The helpers of the specs named twin_*, which stay in the database.
#
# Those specs are run twice, with one expected file: on foreign partitions, and with
# regress.layout = local on local ones.  Either way the rows are in the schema "stored".

setup
{
	-- The transaction that loads the library leaves every server to postgres_fdw.
	DO $$
	BEGIN
		EXECUTE format('ALTER DATABASE %I SET session_preload_libraries = pxrescan', current_database());
	END $$;

	CREATE FUNCTION is_sharded() RETURNS boolean LANGUAGE sql
		RETURN current_setting('regress.layout', true) IS DISTINCT FROM 'local';

	CREATE PROCEDURE set_up() LANGUAGE plpgsql SET client_min_messages = error AS $$
	DECLARE
		name text;
	BEGIN
		CREATE EXTENSION postgres_fdw;
		CREATE EXTENSION pxrescan;
		CREATE SCHEMA stored;
		CREATE SCHEMA twin;
		CREATE VIEW stored.backend AS SELECT pg_backend_pid() AS pid;
		FOREACH name IN ARRAY ARRAY['east', 'west'] LOOP
			EXECUTE format('CREATE SERVER %I FOREIGN DATA WRAPPER postgres_fdw
							OPTIONS (host %L, port %L, dbname %L)',
				name,
				coalesce(host(inet_server_addr()),
						 split_part(current_setting('unix_socket_directories'), ',', 1)),
				current_setting('port'), current_database());
			EXECUTE format('CREATE USER MAPPING FOR CURRENT_USER SERVER %1$I;
							CREATE FOREIGN TABLE twin.%1$I (pid int) SERVER %1$I
							OPTIONS (schema_name ''stored'', table_name ''backend'')', name);
		END LOOP;
	END $$;

	CREATE PROCEDURE tear_down() LANGUAGE plpgsql SET client_min_messages = error AS $$
	BEGIN
		DROP SCHEMA twin, stored CASCADE;
		DROP EXTENSION pxrescan, postgres_fdw CASCADE;
	END $$;

	-- Makes twin.name of a query's rows, in four hash partitions by id on two servers.
	CREATE PROCEDURE spread(name text, query text) LANGUAGE plpgsql AS $$
	BEGIN
		EXECUTE format('CREATE TABLE stored.%1$I AS %2$s;
						CREATE TABLE twin.%1$I (LIKE stored.%1$I) PARTITION BY HASH (id)',
			name, query);
		FOR n IN 0..3 LOOP
			EXECUTE format('CREATE TABLE stored.%1$I AS SELECT * FROM stored.%2$I
							WHERE satisfies_hash_partition(%3$L::regclass, 4, %4$s, id);
							ALTER TABLE stored.%1$I ADD PRIMARY KEY (id);
							ANALYZE stored.%1$I',
				name || '_' || n, name, format('twin.%I', name), n);
			EXECUTE format(CASE WHEN is_sharded()
				THEN 'CREATE FOREIGN TABLE twin.%1$I PARTITION OF twin.%2$I %3$s
					  SERVER %4$I OPTIONS (schema_name ''stored'')'
				ELSE 'ALTER TABLE twin.%2$I ATTACH PARTITION stored.%1$I %3$s' END,
				name || '_' || n, name, format('FOR VALUES WITH (MODULUS 4, REMAINDER %s)', n),
				CASE WHEN n < 2 THEN 'east' ELSE 'west' END);
		END LOOP;
		EXECUTE format('DROP TABLE stored.%I', name);
	END $$;

	-- The ids of the rows that others keep from being locked in that way.
	CREATE FUNCTION locked(name text, strength text = 'UPDATE') RETURNS int[]
	LANGUAGE plpgsql AS $$
	DECLARE
		ids int[];
	BEGIN
		FOR n IN 0..3 LOOP
			EXECUTE format('SELECT $1 || ARRAY(SELECT id FROM stored.%1$I EXCEPT
							SELECT * FROM (SELECT id FROM stored.%1$I FOR %2$s SKIP LOCKED) free)',
				name || '_' || n, strength) INTO ids USING ids;
		END LOOP;
		RETURN ARRAY(SELECT unnest(ids) ORDER BY 1);
	END $$;

	-- Begins a session, and lists its backends on the shards in its application_name.
	CREATE PROCEDURE sign_in() LANGUAGE plpgsql AS $$
	BEGIN
		RESET ALL;
		SET search_path = twin, public;
		SET pxrescan.enable_pull = off;
		PERFORM set_config('application_name',
			ARRAY(SELECT pid FROM twin.east UNION SELECT pid FROM twin.west)::text, false);
		PERFORM pxrescan_stats_reset();
	END $$;

	-- The tester calls this to see whether a step waits, so it is made to look at the shards
	-- too.  A wait that has only just begun may be that of a tentative trip.
	ALTER FUNCTION pg_isolation_test_session_is_blocked RENAME TO is_blocked_here;
	CREATE FUNCTION pg_catalog.pg_isolation_test_session_is_blocked(session int, others int[])
	RETURNS boolean LANGUAGE sql
	RETURN is_blocked_here(session, others) OR EXISTS (
		SELECT FROM pg_stat_activity a, pg_locks l
		WHERE a.pid = session AND a.application_name ~ ('^\{.*\m' || l.pid || '\M')
		  AND NOT l.granted AND l.waitstart < clock_timestamp() - interval '50 ms');
}

session only
step done { SELECT 1 AS done; }

permutation done
