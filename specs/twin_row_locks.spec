# A query locks the rows that it would on one machine, and in the same way.

setup
{
	CALL set_up();
	CALL spread('jobs', $$SELECT id, 'new' AS state, 0 AS tries FROM generate_series(1, 400) id$$);
	CREATE TABLE twin.urgent AS SELECT generate_series(10, 400, 10) AS id;
	CREATE FUNCTION twin.is_odd(n int) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
		AS 'BEGIN RETURN n % 2 = 1; END';
}
setup { ANALYZE twin.jobs, twin.urgent; }
teardown { CALL tear_down(); }

session rival
setup { CALL sign_in(); }
step hold { BEGIN; SELECT id FROM jobs WHERE id IN (1, 3, 10) ORDER BY id FOR UPDATE; }
step hold_third { BEGIN; SELECT id FROM jobs WHERE id = 3 FOR UPDATE; }

# Job 1 still matches afterwards, 2 does not, 3 is gone, and 4 has changed twice.
step change
{
	BEGIN;
	UPDATE jobs SET tries = tries + 1 WHERE id IN (1, 4);
	UPDATE jobs SET state = 'done' WHERE id = 2;
	DELETE FROM jobs WHERE id = 3;
	UPDATE jobs SET tries = tries + 1 WHERE id = 4;
}
step change_tenth { BEGIN; UPDATE jobs SET tries = 7 WHERE id = 10; }
step commit { COMMIT; }

session worker
setup { BEGIN; CALL sign_in(); RESET pxrescan.enable_pull; COMMIT AND CHAIN; }
step first { SELECT * FROM jobs WHERE state = 'new' ORDER BY id LIMIT 4 FOR UPDATE; }
step offset { SELECT id FROM jobs ORDER BY id DESC LIMIT 2 OFFSET 3 FOR UPDATE; }
step unordered { SELECT count(*) FROM (SELECT id FROM jobs LIMIT 130 FOR UPDATE SKIP LOCKED) s; }
step outer_limit { SELECT * FROM (SELECT id FROM jobs ORDER BY id FOR UPDATE) s LIMIT 2; }
step filtered { SELECT id FROM jobs WHERE is_odd(id) ORDER BY id LIMIT 3 FOR UPDATE SKIP LOCKED; }
step joined
{
	SELECT id, tries FROM urgent JOIN jobs USING (id) ORDER BY id LIMIT 2 FOR UPDATE;
}
step joined_skip
{
	SELECT id FROM urgent JOIN jobs USING (id) ORDER BY id LIMIT 2 FOR UPDATE OF jobs SKIP LOCKED;
}
step self_join
{
	SELECT a.id, b.id, b.tries FROM jobs a JOIN jobs b ON b.id = a.id + 9 ORDER BY a.id LIMIT 2 FOR UPDATE;
}
step skip { SELECT id FROM jobs ORDER BY id LIMIT 3 FOR UPDATE SKIP LOCKED; }
step take
{
	UPDATE jobs SET state = 'taken'
	WHERE id = (SELECT id FROM jobs WHERE state = 'new' ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED)
	RETURNING id;
}
step take_several
{
	WITH next AS (SELECT id FROM jobs WHERE state = 'new' ORDER BY id LIMIT 3 FOR UPDATE SKIP LOCKED),
		taken AS (UPDATE jobs SET state = 'taken' FROM next WHERE jobs.id = next.id RETURNING jobs.id)
	SELECT id FROM taken ORDER BY id;
}
step take_any
{
	WITH next AS (SELECT id FROM jobs WHERE state = 'new' LIMIT 3 FOR UPDATE SKIP LOCKED)
	UPDATE jobs SET state = 'taken' FROM next WHERE jobs.id = next.id;
}
step take_listed
{
	DELETE FROM jobs
	WHERE id IN (SELECT id FROM jobs WHERE state = 'new' ORDER BY id LIMIT 2 FOR UPDATE SKIP LOCKED);
}
step generic
{
	SET plan_cache_mode = force_generic_plan;
	PREPARE next AS SELECT id FROM jobs WHERE state = $1 ORDER BY id LIMIT $2 FOR UPDATE SKIP LOCKED;
	EXECUTE next('new', 2);
	DEALLOCATE next;
}
step nowait_two { SELECT id FROM jobs ORDER BY id LIMIT 2 FOR UPDATE NOWAIT; }
step nowait_three { SELECT id FROM jobs ORDER BY id LIMIT 3 FOR UPDATE NOWAIT; }
step nowait_by_key { SELECT id FROM jobs WHERE id = 3 FOR SHARE NOWAIT; }
step timeout { SET LOCAL lock_timeout = '10ms'; }
step key_share { SELECT id FROM jobs WHERE id = 1 FOR KEY SHARE; }
step share { SELECT id FROM jobs WHERE id >= 2 ORDER BY id LIMIT 1 FOR SHARE; }
step no_key_update { SELECT id FROM jobs WHERE id = 3 FOR NO KEY UPDATE; }
step update { UPDATE jobs SET tries = is_odd(id)::int WHERE id = 4; }
step declare { DECLARE c CURSOR FOR SELECT * FROM jobs WHERE state = 'new' ORDER BY id FOR UPDATE; }
step declare_unordered { DECLARE c CURSOR FOR SELECT state FROM jobs FOR UPDATE; }
step fetch { FETCH 2 FROM c; }
step repeatable { SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM jobs; }
step end { COMMIT; }

session observer
step locked { SELECT locked('jobs'); }
step count_locked { SELECT cardinality(locked('jobs')); }
step strengths
{
	SELECT strength, locked('jobs', strength)
	FROM unnest(ARRAY['KEY SHARE', 'SHARE', 'NO KEY UPDATE', 'UPDATE']) strength;
}
step vacuum { VACUUM stored.jobs_0, stored.jobs_1, stored.jobs_2, stored.jobs_3; }

# A LIMIT locks the rows that it returns, and those that OFFSET skips.
permutation first offset locked end
permutation unordered count_locked end
permutation outer_limit locked end
permutation filtered joined locked end
permutation self_join locked end

# SKIP LOCKED passes over what is taken.
permutation hold skip locked commit end
permutation hold filtered joined_skip locked commit end
permutation hold take take_several take_listed locked commit end
permutation hold take_any count_locked commit end
permutation hold generic locked commit end
permutation hold unordered count_locked commit end

# NOWAIT and lock_timeout fail only on a row that is needed.
permutation hold_third nowait_two nowait_three commit end
permutation hold_third nowait_by_key commit end
permutation hold_third timeout first(*) end commit

# Each strength is its own, and an UPDATE leaves room for a foreign key's check.
permutation key_share share no_key_update update strengths end

# Rows are waited for in order, so none after job 3 is held meanwhile.
permutation hold_third first locked commit locked end

# A row that changes, while it is waited for or before its turn comes, is rechecked.
permutation change first commit locked end
permutation change_tenth joined commit locked end
permutation change_tenth self_join commit locked end
permutation declare fetch change_tenth commit vacuum fetch fetch fetch fetch locked end
permutation repeatable change commit first end
permutation repeatable change first commit end

# A cursor locks what is fetched.
permutation declare locked fetch locked end
permutation declare_unordered fetch count_locked end
