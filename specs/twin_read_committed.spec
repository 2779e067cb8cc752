# READ COMMITTED: each statement sees what others have committed, and all as of one moment.

setup
{
	CALL set_up();
	CALL spread('accounts', 'SELECT id, 100 AS balance FROM generate_series(1, 8000) id');
	CREATE TABLE twin.wanted AS SELECT generate_series(1, 200) AS id;

	-- Holds a query up at its twentieth row, while the gate is shut.
	CREATE FUNCTION twin.passes(id int) RETURNS boolean STABLE LANGUAGE plpgsql AS $$
	BEGIN
		IF id = 20 THEN
			PERFORM pg_advisory_xact_lock_shared(1);
		END IF;
		RETURN true;
	END $$;
	CREATE FUNCTION twin.plus(a int, b int) RETURNS int IMMUTABLE LANGUAGE plpgsql
		AS 'BEGIN RETURN a + b; END';
}
setup { ANALYZE twin.accounts, twin.wanted; }
teardown { CALL tear_down(); }

session other
setup { CALL sign_in(); }
step other_begin { BEGIN; }
step deposit { UPDATE accounts SET balance = balance + 1 WHERE id = 5; }
step withdraw_all { UPDATE accounts SET balance = 0 WHERE id = 6; }
step other_commit { COMMIT; }
step shut_gate { DO 'BEGIN PERFORM pg_advisory_lock(1); END'; }
step open_gate { DO 'BEGIN PERFORM pg_advisory_unlock(1); END'; }
step deposit_late { UPDATE accounts SET balance = balance + 1 WHERE id BETWEEN 21 AND 200; }

session main
setup { CALL sign_in(); SET pxrescan.batch_size = 4; SET enable_hashjoin = off; SET enable_mergejoin = off; }
step begin { BEGIN; }
step repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step read { SELECT balance FROM accounts WHERE id = 5; }
step add { UPDATE accounts SET balance = balance + 10 WHERE id = 5 RETURNING balance; }
step add_to_all { UPDATE accounts SET balance = balance + 10 WHERE id <= 10; }
step read_then_write
{
	UPDATE accounts a SET balance = plus(balance, 10) FROM wanted w WHERE a.id = w.id AND balance > 0;
}
step join { SELECT sum(balance) FILTER (WHERE passes(id)) FROM wanted LEFT JOIN accounts USING (id); }
step declare { DECLARE c NO SCROLL CURSOR FOR SELECT balance FROM wanted LEFT JOIN accounts USING (id); }
step move { MOVE 20 IN c; }
step fetch { MOVE 177 IN c; FETCH ALL FROM c; }
step add_to_last { UPDATE accounts SET balance = balance + 10 WHERE id = 200 RETURNING balance; }
step commit { COMMIT; }
step balances { SELECT * FROM accounts WHERE id BETWEEN 4 AND 7 ORDER BY id; }
step batched { SELECT sum(batches) > 1 OR NOT is_sharded() AS batched FROM pxrescan_stats; }

# A writer waits, and then goes on from the row's new version.
permutation other_begin deposit add other_commit

# Each statement has a new snapshot, before a write and after it.
permutation begin read deposit read add_to_last deposit read commit
permutation repeatable read deposit read add commit

# A join reads one snapshot, however many batches it sends.
permutation shut_gate join deposit_late open_gate batched join
permutation begin add_to_all shut_gate join deposit_late open_gate batched join commit

# So does a cursor, though the statements between its fetches have newer ones.
permutation begin declare move deposit_late add_to_last fetch commit batched

# No update is lost, and a row that has stopped matching is left alone.
permutation other_begin deposit withdraw_all read_then_write other_commit balances batched
