# Writers that take keys in order do not deadlock: one that waits for a key holds no later one.

setup
{
	CALL set_up();
	CALL spread('accounts', 'SELECT id, 100 AS balance FROM generate_series(1, 40) id');
}
setup { ANALYZE twin.accounts; }
teardown { CALL tear_down(); }

session first
setup { BEGIN; CALL sign_in(); COMMIT AND CHAIN; }
step insert_middle { INSERT INTO accounts VALUES (120, 1); }
step insert_rest { INSERT INTO accounts SELECT generate_series(121, 140), 1; }
step lock_middle { SELECT id FROM accounts WHERE id = 20 FOR UPDATE; }
step update_rest { UPDATE accounts SET balance = 1 WHERE id > 20; }
step commit { COMMIT; }

session second
setup { CALL sign_in(); }
step insert_all { INSERT INTO accounts SELECT generate_series(101, 140), 2 ON CONFLICT DO NOTHING; }
step lock_all { SELECT count(*), sum(balance) FROM (SELECT * FROM accounts ORDER BY id FOR UPDATE) s; }
step inserted { SELECT balance, min(id), max(id) FROM accounts WHERE id > 100 GROUP BY 1 ORDER BY 1; }
step pipelined { SELECT sum(rows_written) > 0 OR NOT is_sharded() AS pipelined FROM pxrescan_stats; }

permutation insert_middle insert_all insert_rest commit inserted pipelined
permutation lock_middle lock_all update_rest commit
