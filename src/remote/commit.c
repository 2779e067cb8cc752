/*
 * commit.c
 *	  Commits the remote transactions that have written, all or none where that can be.
 *
 * A lone writer is just sent its COMMIT.  With two or more, of which the local server may
 * be one, there are these steps.  Each goes to its servers side by side.
 *
 *	  1. Each checks its deferred constraints, and says whether it could be prepared.
 *	  2. Those that could are prepared.
 *	  3. The others commit.
 *	  4. The local transaction commits, which decides the fate of the prepared ones.
 *	  5. Those are committed.  What this backend cannot finish is left to recovery.c.
 *
 * So the commit is atomic if step 3 is empty.  Step 1 has a trip of its own because a
 * PREPARE that is refused rolls its transaction back.  It also leaves no lock to be
 * waited for once some are held by a prepared transaction, which would hide a deadlock.
 *
 * Once the local transaction has committed or aborted, nothing here raises an error.  A
 * transaction is listed as prepared before its PREPARE is sent, and stays so until it is
 * finished or handed to recovery, so that none can be forgotten.
 */
#include "postgres.h"

#include "access/xact.h"
#include "access/xlog.h"
#include "utils/memutils.h"

#include "remote/commit.h"
#include "remote/error.h"
#include "remote/recovery.h"
#include "remote/round_trip.h"
#include "remote/side_connection.h"

/* What is needed to ask, should the reply to a COMMIT be lost. */
#define IDENTITY_SQL                                                                     \
	"coalesce(txid_current_if_assigned(), 0), "                                          \
	"(date_part('epoch', now()) * 1000000)::int8, " PX_INSTANCE_SQL

/*
 * A crash or a failover can give the id to another transaction.  A crash resets the
 * server's cumulative statistics, and a failover changes the instance, so the query gives
 * no row after either.
 */
#define OUTCOME_SQL                                                                      \
	"SELECT txid_status(%lld) WHERE " PX_INSTANCE_SQL " = %lld "                         \
	"AND pg_stat_get_bgwriter_stat_reset_time() < to_timestamp(%lld / 1000000.0)"

#define CHECK_SAVEPOINT "SAVEPOINT pxrescan_check"

/*
 * An advisory lock, held by each of our transactions that has or wants a PREPARE's slot.
 */
#define SLOT_LOCK_CLASS "1886941797"

/*
 * Gives the reason why a PREPARE might be refused, or "none".
 *
 * No function says whether a transaction has run NOTIFY.  So the rules and triggers of
 * the tables that it has written are searched, and the functions that those seem to call.
 * Slots are counted after taking the lock, so two that want the last one cannot both get
 * it.
 */
#define CAUSES_SQL                                                                       \
	"WITH RECURSIVE locks AS (TABLE pg_locks), "                                         \
	"own AS (SELECT relation, mode FROM locks WHERE pid = pg_backend_pid()), "           \
	"written AS (SELECT relation FROM own WHERE mode ~ 'Exclusive'), "                   \
	"called(source) AS ("                                                                \
	"SELECT (SELECT prosrc FROM pg_proc WHERE oid = tgfoid) "                            \
	"FROM written, LATERAL (SELECT tgfoid FROM pg_trigger WHERE tgrelid = relation "     \
	"AND NOT tgisinternal AND tgenabled <> 'D' OFFSET 0) t "                             \
	"UNION SELECT prosrc "                                                               \
	"FROM called, regexp_matches(source, '([[:alnum:]_]+)\"? *[(]', 'g') m, "            \
	"LATERAL (SELECT prosrc FROM pg_proc WHERE oid >= 16384 "                            \
	"AND proname IN (m[1]::name, lower(m[1])::name) OFFSET 0) p) "                       \
	"SELECT CASE "                                                                       \
	"WHEN NOT pg_try_advisory_xact_lock_shared(" SLOT_LOCK_CLASS ", 0) "                 \
	"OR (SELECT count(*) FROM locks WHERE locktype = 'advisory' "                        \
	"AND classid = " SLOT_LOCK_CLASS ") + (SELECT count(*) FROM pg_prepared_xact() "     \
	"WHERE NOT starts_with(gid, '" PX_GID_STEM "')) "                                    \
	"> current_setting('max_prepared_transactions')::int THEN 'slots' "                  \
	"WHEN pg_my_temp_schema() <> 0 THEN 'temporary' "                                    \
	"WHEN EXISTS (SELECT FROM own JOIN pg_foreign_table ON ftrelid = relation) "         \
	"THEN 'foreign' "                                                                    \
	"WHEN EXISTS (SELECT FROM called WHERE source ~* "                                   \
	"'[[:<:]](pg_notify|notify|listen|unlisten|triggered_change_notification)[[:>:]]') " \
	"OR EXISTS (SELECT FROM written, LATERAL (SELECT FROM pg_rewrite "                   \
	"WHERE ev_class = relation AND ev_type <> '1' "                                      \
	"AND pg_get_ruledef(oid) ~* 'notify' OFFSET 0) r) THEN 'notify' "                    \
	"ELSE 'none' END"

#define CHECK_SQL(reason) "SELECT concat_ws(' ', " IDENTITY_SQL ", (" reason "))"

typedef enum Outcome
{
	NOT_COMMITTED,
	COMMITTED,
	UNKNOWN
} Outcome;

typedef struct Writer
{
	PxConnection *connection;
	PxCommand *command; /* the latest, or NULL */

	/* As its check gave them.  The id is 0 if it has had none, or has no id. */
	long long remote_xid;
	long long began; /* in microseconds */
	long long instance;
	bool can_prepare;

	Outcome outcome;
} Writer;

/* A transaction that may be prepared on a server. */
typedef struct Prepared
{
	PxConnection *connection;
	char *gid;
} Prepared;

/* Those that have not been finished or handed over, in TopTransactionContext. */
static List *prepared;

/* A standby has no commit of its own with which to decide. */
static bool
may_prepare(const PxConnection *connection)
{
	return connection->session.allows_prepare &&
		   !connection->session.has_refused_prepare && !RecoveryInProgress() &&
		   !IsInParallelMode();
}

static PxCommand *
make_check(PxConnection *connection)
{
	PxCommand *check = px_make_command(
		connection, may_prepare(connection) ? CHECK_SQL(CAUSES_SQL) : CHECK_SQL("'off'"),
		connection->xact.depth);

	check->preamble = list_make3("SET CONSTRAINTS ALL IMMEDIATE", CHECK_SAVEPOINT,
								 "SET LOCAL jit = off");
	check->is_recurring = true;
	return check;
}

/* Raises the error of a check, unless it is only that the catalogs may not be read. */
static void
read_check(Writer *writer)
{
	PxConnection *connection = writer->connection;
	const PxCommand *check = writer->command;
	char reason[16] = "privileges";

	if (check->has_succeeded)
		sscanf(check->answer, "%lld %lld %lld %15s", &writer->remote_xid, &writer->began,
			   &writer->instance, reason);
	else if (px_error_code(check->error) != ERRCODE_INSUFFICIENT_PRIVILEGE ||
			 px_try_commands(list_make1(px_make_command(
				 connection, "ROLLBACK TO " CHECK_SAVEPOINT, check->depth))) != NULL)
		px_raise_error(check->error);
	writer->can_prepare = strcmp(reason, "none") == 0;
	if (!writer->can_prepare && may_prepare(connection))
		ereport(DEBUG1, (errmsg("transaction cannot be prepared on server \"%s\": %s",
								NameStr(connection->server_name), reason)));
}

static bool
has_written_locally(void)
{
	return TransactionIdIsValid(GetTopTransactionIdIfAny());
}

/*
 * A server that found no row to write has no transaction id, and need not be prepared.
 * One that cannot be prepared is taken to have written.
 */
static bool
has_written(const Writer *writer)
{
	return writer->remote_xid != 0 || !writer->can_prepare;
}

/* With one remote writer that cannot be prepared, its COMMIT is as good as a check. */
static bool
needs_checks(const List *connections)
{
	return list_length(connections) > 1 || (connections != NIL && has_written_locally() &&
											may_prepare(linitial(connections)));
}

static void
check_writers(const List *writers, const List *other_commands)
{
	List *commands = list_copy(other_commands);
	const ListCell *lc;

	foreach(lc, writers)
	{
		Writer *writer = lfirst(lc);

		if (!writer->connection->session.takes_batches)
			continue;
		writer->command = make_check(writer->connection);
		commands = lappend(commands, writer->command);
	}
	px_try_commands(commands);
	foreach(lc, other_commands)
	{
		if (!((PxCommand *) lfirst(lc))->has_succeeded)
			px_raise_error(((PxCommand *) lfirst(lc))->error);
	}
	foreach(lc, writers)
	{
		if (((Writer *) lfirst(lc))->command != NULL)
			read_check(lfirst(lc));
	}
}

/*
 * The BEGIN keeps a pooler from giving the backend away.  Otherwise all of its backends
 * could go to clients that wait for the prepared transaction's locks.
 */
static PxCommand *
make_prepare(PxConnection *connection, PxGid gid)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	Prepared *entry = palloc(sizeof(Prepared));
	PxCommand *command;

	gid.serverid = connection->serverid;
	gid.userid = connection->userid;
	gid.number = list_length(prepared);
	*entry = (Prepared){connection, px_print_gid(&gid)};
	prepared = lappend(prepared, entry);
	MemoryContextSwitchTo(caller);

	px_keep_watch_on(connection);
	command = px_make_command(connection, "BEGIN", connection->xact.depth);
	command->preamble = list_make1(psprintf("PREPARE TRANSACTION '%s'", entry->gid));
	return command;
}

/* If a PREPARE was refused for what the transaction did, the next one goes without. */
static void
prepare_writers(const List *connections)
{
	PxGid gid = px_begin_two_phases();
	List *commands = NIL;
	const PxCommand *failed;
	const ListCell *lc;

	foreach(lc, connections)
		commands = lappend(commands, make_prepare(lfirst(lc), gid));
	failed = px_try_commands(commands);
	foreach(lc, commands)
	{
		const PxCommand *command = lfirst(lc);

		if (!command->has_succeeded &&
			px_error_code(command->error) == ERRCODE_FEATURE_NOT_SUPPORTED)
			command->connection->session.has_refused_prepare = true;
	}
	if (failed != NULL)
		px_raise_error(failed->error);
}

/*
 * Asks a server what became of a COMMIT whose reply was lost.  It may have to be asked
 * several times, since it may not have noticed yet that the connection is gone.
 */
static bool
ask_for_outcome(PxSide *side, void *arg)
{
	Writer *writer = arg;
	const char *sql =
		psprintf(OUTCOME_SQL, writer->remote_xid, writer->instance, writer->began);

	for (long pause_ms = 1; pause_ms < 1000 && writer->outcome == UNKNOWN; pause_ms *= 2)
	{
		const PGresult *rows = px_side_query(side, sql);

		if (rows == NULL || PQntuples(rows) != 1)
			return false;
		if (strcmp(PQgetvalue(rows, 0, 0), "committed") == 0)
			writer->outcome = COMMITTED;
		else if (strcmp(PQgetvalue(rows, 0, 0), "aborted") == 0)
			writer->outcome = NOT_COMMITTED;
		else
			pg_usleep(pause_ms * 1000);
	}
	return true;
}

/* Returns true if the writer's COMMIT has succeeded, though its reply may be lost. */
static bool
settle_outcome(Writer *writer)
{
	const PxCommand *commit = writer->command;

	if (commit->has_succeeded)
		writer->outcome = COMMITTED;
	else if (px_is_connection_failure(commit->error))
		writer->outcome = UNKNOWN;
	if (writer->outcome == UNKNOWN && writer->remote_xid != 0)
		px_work_as_user(writer->connection->userid, writer->connection->serverid,
						ask_for_outcome, writer);
	return writer->outcome == COMMITTED;
}

/* The names of the servers that had this outcome, for a message; NULL if none did. */
static const char *
names_with_outcome(const List *writers, Outcome outcome)
{
	const char *names = NULL;
	const ListCell *lc;

	foreach(lc, writers)
	{
		const Writer *writer = lfirst(lc);

		if (writer->outcome == outcome)
			names = psprintf("%s%s\"%s\"", names ? names : "", names ? ", " : "",
							 NameStr(writer->connection->server_name));
	}
	return names;
}

/*
 * Raises the error of a COMMIT that has failed.  If others may have succeeded, it must
 * not have a code after which clients run the transaction again.
 */
static void
report_failed_commit(const List *writers, const PxCommand *failed)
{
	const char *committed = names_with_outcome(writers, COMMITTED);
	const char *refused = names_with_outcome(writers, NOT_COMMITTED);
	const char *unknown = names_with_outcome(writers, UNKNOWN);

	if (committed == NULL && (unknown == NULL || list_length(writers) == 1))
		px_raise_error(failed->error);
	ereport(ERROR, (errcode(ERRCODE_TRANSACTION_RESOLUTION_UNKNOWN),
					errmsg("transaction may have committed on only some of its servers"),
					errdetail("Committed: %s. Not committed: %s. Unknown: %s.",
							  committed ? committed : "none", refused ? refused : "none",
							  unknown ? unknown : "none"),
					errcontext("COMMIT on server \"%s\": %s",
							   NameStr(failed->connection->server_name),
							   px_error_message(failed->error))));
}

/* Commits some of the writers side by side. */
static void
commit_together(const List *some, const List *writers)
{
	List *commits = NIL;
	const PxCommand *failed = NULL;
	const ListCell *lc;

	foreach(lc, some)
	{
		Writer *writer = lfirst(lc);

		writer->command = px_make_command(writer->connection, "COMMIT TRANSACTION", 0);
		commits = lappend(commits, writer->command);
	}
	px_try_commands(commits);
	foreach(lc, some)
	{
		if (!settle_outcome(lfirst(lc)) && failed == NULL)
			failed = ((Writer *) lfirst(lc))->command;
	}
	if (failed != NULL)
		report_failed_commit(writers, failed);
}

/*
 * To be called just before the local commit.  Commits or prepares the transaction of each
 * connection, once the other commands have succeeded.
 */
void
px_commit_writers(const List *connections, const List *other_commands)
{
	List *writers = NIL;
	List *to_prepare = NIL;
	List *to_commit = NIL;
	int nwritten = has_written_locally();
	const ListCell *lc;

	Assert(prepared == NIL);
	foreach(lc, connections)
	{
		writers = lappend(writers, palloc(sizeof(Writer)));
		*(Writer *) llast(writers) = (Writer){lfirst(lc), .outcome = NOT_COMMITTED};
	}
	check_writers(needs_checks(connections) ? writers : NIL, other_commands);
	foreach(lc, writers)
		nwritten += has_written(lfirst(lc));
	foreach(lc, writers)
	{
		Writer *writer = lfirst(lc);

		if (writer->can_prepare && has_written(writer) && nwritten > 1)
			to_prepare = lappend(to_prepare, writer->connection);
		else
			to_commit = lappend(to_commit, writer);
	}
	if (to_prepare != NIL)
		prepare_writers(to_prepare);

	/* Under SERIALIZABLE a COMMIT can be refused after the check, so they take turns. */
	if (!IsolationIsSerializable())
		commit_together(to_commit, writers);
	foreach(lc, IsolationIsSerializable() ? to_commit : NIL)
		commit_together(list_make1(lfirst(lc)), writers);
}

/* Is there a second phase to come, for which the connections are needed? */
bool
px_has_prepared(void)
{
	return prepared != NIL;
}

/*
 * To be called once the local transaction has committed or aborted.  It raises no error,
 * and px_hand_over_prepared() must follow.
 */
void
px_finish_prepared(bool commits)
{
	char *verb = commits ? "COMMIT" : "ROLLBACK";
	List *commands = NIL;
	ListCell *lc;

	Assert(!IsTransactionState());
	foreach(lc, prepared)
	{
		const Prepared *entry = lfirst(lc);
		PxCommand *command;

		/* Its PREPARE has failed, or else a cancel has hit the BEGIN. */
		if (PQtransactionStatus(entry->connection->conn) != PQTRANS_INTRANS)
			continue;
		command = px_make_command(entry->connection,
								  psprintf("%s PREPARED '%s'", verb, entry->gid), 0);
		command->preamble = list_make1(verb);
		commands = lappend(commands, command);
	}
	px_run_cleanup(commands);
	foreach(lc, prepared)
	{
		const PxConnection *connection = ((Prepared *) lfirst(lc))->connection;

		if (connection->conn != NULL && connection->xact.depth == 0)
			prepared = foreach_delete_current(prepared, lc);
		else if (commits)
			ereport(
				WARNING,
				(errcode(ERRCODE_CONNECTION_EXCEPTION),
				 errmsg(
					 "transaction has committed, but server \"%s\" may not show it yet",
					 NameStr(connection->server_name)),
				 errdetail("It is prepared there, and will be completed as soon as the "
						   "server can be reached.")));
	}
}

/* Leaves to recovery any transaction that may still be prepared. */
void
px_hand_over_prepared(void)
{
	ListCell *lc;

	foreach(lc, prepared)
		px_request_recovery(((Prepared *) lfirst(lc))->connection);
	prepared = NIL;
}
