/*
 * deadlock.c
 *	  Finds deadlocks that no one server can see.
 *
 * A backend whose servers have been silent for deadlock_timeout reads their lock waits,
 * and looks for a cycle that leads back to itself.  A process waits for those that block
 * it.  Besides, a local backend waits for any of its remote backends that is blocked, and
 * each of those keeps its locks until the local one ends the transaction.
 *
 * The servers are read at different times, so a cycle may never have been whole.  It is
 * believed only when each of its waits has been read again, and is still the same wait.
 * The first backend to get that far is the victim.  The search is repeated for as long as
 * the silence lasts, since a wait for a local lock can close a cycle at any time.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "pgstat.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "remote/deadlock.h"
#include "remote/lock_waits.h"
#include "remote/recovery.h"
#include "remote/side_connection.h"

/* The row has the time when the wait began, on servers that record it. */
#define WAITS_SQL                                                                        \
	"SELECT " PX_INSTANCE_SQL ", pid, unnest(pg_blocking_pids(pid)), hashtext(l::text) " \
	"FROM pg_locks l WHERE NOT granted"

/* A reading counts for two of its reader's timeouts, and this much more. */
#define READING_GRACE_MS 1000

typedef struct CycleSearch
{
	PxWaits known;
	List *visited;	   /* the local backends' pids */
	bool *is_followed; /* for each of known.waits */
	List *path;		   /* of PxWait */
} CycleSearch;

static bool leads_back(CycleSearch *search, PxProcess process);

static int64
number_at(const PGresult *rows, int row, int column)
{
	return strtoll(PQgetvalue(rows, row, column), NULL, 10);
}

static bool
read_waits(PxSide *side, void *arg)
{
	int64 instance = ((PxConnection *) arg)->session.instance;
	TimestampTz began = GetCurrentTimestamp();
	const PGresult *rows = px_side_query(side, WAITS_SQL);
	TimestampTz expires = TimestampTzPlusMilliseconds(
		GetCurrentTimestamp(), 2 * (int64) DeadlockTimeout + READING_GRACE_MS);
	PxWait *waits;

	/* A pooler may have chosen another instance. */
	if (rows == NULL || (PQntuples(rows) > 0 && number_at(rows, 0, 0) != instance))
		return false;
	waits = palloc(PQntuples(rows) * sizeof(PxWait));
	for (int i = 0; i < PQntuples(rows); i++)
		waits[i] = (PxWait){.waiter = {instance, (int) number_at(rows, i, 1)},
							.blocker = (int) number_at(rows, i, 2),
							.identity = number_at(rows, i, 3),
							.read_at = began,
							.expires = expires};
	px_publish_waits(instance, waits, PQntuples(rows));
	return true;
}

static void
read_servers(const List *awaited)
{
	const ListCell *lc;

	foreach(lc, awaited)
	{
		PxConnection *connection = lfirst(lc);
		const char *failure = NULL;

		if (connection->session.instance != 0 &&
			px_claim_reading(connection->session.instance, DeadlockTimeout / 2))
			failure = px_work_beside(connection, awaited, read_waits, connection);
		if (failure != NULL)
			ereport(DEBUG1, (errmsg("could not read the lock waits of server \"%s\": %s",
									NameStr(connection->server_name), failure)));
	}
}

/* What a local backend waits for now, as a list of PxWait. */
static List *
local_waits_of(int pid)
{
	PGPROC *proc = BackendPidGetProc(pid);
	uint64 began = proc != NULL ? pg_atomic_read_u64(&proc->waitStart) : 0;
	TimestampTz now = GetCurrentTimestamp();
	List *waits = NIL;
	Datum *blockers;
	int count;

	/* This spares the lock manager.  Only its parallel workers may be waiting. */
	if (proc == NULL || (began == 0 && proc->lockGroupLeader == NULL))
		return NIL;
	deconstruct_array(
		DatumGetArrayTypeP(DirectFunctionCall1(pg_blocking_pids, Int32GetDatum(pid))),
		INT4OID, sizeof(int32), true, TYPALIGN_INT, &blockers, NULL, &count);
	for (int i = 0; i < count; i++)
	{
		PxWait *wait = palloc(sizeof(PxWait));

		*wait = (PxWait){{0, pid}, DatumGetInt32(blockers[i]), (int64) began, now};
		waits = lappend(waits, wait);
	}
	return waits;
}

static PxProcess
blocker_of(const PxWait *wait)
{
	return (PxProcess){wait->waiter.instance, wait->blocker};
}

/* The local backend that a remote one serves, or 0. */
static int
owner_of(const PxWaits *known, PxProcess process)
{
	for (int i = 0; i < known->nservants; i++)
	{
		if (px_same_process(known->servants[i].process, process))
			return known->servants[i].owner;
	}
	return 0;
}

static bool
follow_wait(CycleSearch *search, PxWait *wait)
{
	search->path = lappend(search->path, wait);
	if (leads_back(search, blocker_of(wait)))
		return true;
	search->path = list_delete_last(search->path);
	return false;
}

static bool
follow_remote_waits(CycleSearch *search, PxProcess waiter)
{
	for (int i = 0; i < search->known.nwaits; i++)
	{
		if (search->is_followed[i] ||
			!px_same_process(search->known.waits[i].waiter, waiter))
			continue;
		search->is_followed[i] = true;
		if (follow_wait(search, &search->known.waits[i]))
			return true;
	}
	return false;
}

static bool
follow_backend(CycleSearch *search, int pid)
{
	ListCell *lc;

	if (list_member_int(search->visited, pid))
		return false;
	search->visited = lappend_int(search->visited, pid);
	for (int i = 0; i < search->known.nservants; i++)
	{
		const PxServant *servant = &search->known.servants[i];

		if (servant->owner == pid && follow_remote_waits(search, servant->process))
			return true;
	}
	foreach(lc, local_waits_of(pid))
	{
		if (follow_wait(search, lfirst(lc)))
			return true;
	}
	return false;
}

/* Does the process wait for this backend?  If so, the waits are added to the path. */
static bool
leads_back(CycleSearch *search, PxProcess process)
{
	int pid = process.instance == 0 ? process.pid : owner_of(&search->known, process);

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	if (pid == MyProcPid)
		return true;
	return pid != 0 ? follow_backend(search, pid) : follow_remote_waits(search, process);
}

/* If each wait is for the next one's waiter itself, their server will choose a victim. */
static bool
is_seen_by_one_server(const List *cycle)
{
	const PxWait *previous = llast(cycle);
	const ListCell *lc;

	foreach(lc, cycle)
	{
		if (!px_same_process(blocker_of(previous), ((PxWait *) lfirst(lc))->waiter))
			return false;
		previous = lfirst(lc);
	}
	return true;
}

/* The waits that lead from this backend back to it, or NIL. */
static List *
find_cycle(const PxWaits *known)
{
	CycleSearch search = {*known, .is_followed = palloc0(known->nwaits * sizeof(bool))};

	if (!follow_backend(&search, MyProcPid) || is_seen_by_one_server(search.path))
		return NIL;
	return search.path;
}

/* The latest reading of a wait, or NULL if it has ended. */
static const PxWait *
read_again(const PxWaits *known, const PxWait *wait)
{
	ListCell *lc;

	for (int i = 0; i < known->nwaits; i++)
	{
		if (px_same_wait(&known->waits[i], wait) &&
			known->waits[i].blocker == wait->blocker)
			return &known->waits[i];
	}
	foreach(lc, wait->waiter.instance == 0 ? local_waits_of(wait->waiter.pid) : NIL)
	{
		if (px_same_wait(lfirst(lc), wait) &&
			((PxWait *) lfirst(lc))->blocker == wait->blocker)
			return lfirst(lc);
	}
	return NULL;
}

/* The time until which all of the waits are known to have lasted, or 0 if one ended. */
static TimestampTz
lasted_until(const PxWaits *known, const List *cycle)
{
	TimestampTz until = DT_NOEND;
	const ListCell *lc;

	foreach(lc, cycle)
	{
		const PxWait *latest = read_again(known, lfirst(lc));

		until = Min(until, latest != NULL ? latest->read_at : 0);
	}
	return until;
}

/* A remote backend goes by the local one that it serves, which is what users see. */
static char *
name_process(const PxWaits *known, PxProcess process)
{
	int pid = process.instance == 0 ? process.pid : owner_of(known, process);

	return pid != 0 ? psprintf("process %d", pid)
					: psprintf("remote process %d", process.pid);
}

/* Several foreign servers may lead to one instance. */
static const char *
name_place(int64 instance)
{
	const char *names = NULL;
	ListCell *lc;

	if (instance == 0)
		return "the local server";
	foreach(lc, px_connections_in_use())
	{
		const PxConnection *connection = lfirst(lc);

		if (connection->session.instance == instance)
			names = psprintf("%s \"%s\"", names ? psprintf("%s or", names) : "server",
							 NameStr(connection->server_name));
	}
	return names != NULL ? names : "another server";
}

static void
raise_deadlock(const PxWaits *known, const List *cycle)
{
	StringInfoData detail;
	const ListCell *lc;

	initStringInfo(&detail);
	foreach(lc, cycle)
	{
		const PxWait *wait = lfirst(lc);

		appendStringInfo(&detail, "%sOn %s, %s waits for %s.", detail.len > 0 ? "\n" : "",
						 name_place(wait->waiter.instance),
						 name_process(known, wait->waiter),
						 name_process(known, blocker_of(wait)));
	}
	pgstat_report_deadlock();
	ereport(ERROR, (errcode(ERRCODE_T_R_DEADLOCK_DETECTED), errmsg("deadlock detected"),
					errdetail_internal("%s", detail.data)));
}

/* A prepared transaction that blocks us for this long may have been left behind. */
static void
recover_blockers(const PxWaits *known, const List *awaited)
{
	const ListCell *lc;

	foreach(lc, awaited)
	{
		const PxConnection *connection = lfirst(lc);

		for (int i = 0; i < known->nwaits; i++)
		{
			const PxWait *wait = &known->waits[i];

			if (wait->blocker != 0 ||
				wait->waiter.instance != connection->session.instance ||
				owner_of(known, wait->waiter) != MyProcPid)
				continue;
			px_recover_beside(connection, awaited);
			break;
		}
	}
}

static void
remember_cycle(PxDeadlockWatch *watch, const List *cycle, MemoryContext memory)
{
	MemoryContext caller = MemoryContextSwitchTo(memory);
	const ListCell *lc;

	list_free_deep(watch->cycle);
	watch->cycle = NIL;
	watch->seen_at = GetCurrentTimestamp();
	foreach(lc, cycle)
		watch->cycle = lappend(
			watch->cycle, memcpy(palloc(sizeof(PxWait)), lfirst(lc), sizeof(PxWait)));
	MemoryContextSwitchTo(caller);
}

/* The milliseconds that the servers may yet be silent before px_look_for_deadlock(). */
long
px_time_until_look(PxDeadlockWatch *watch)
{
	TimestampTz now = GetCurrentTimestamp();

	if (watch->next_look == 0)
		watch->next_look = TimestampTzPlusMilliseconds(now, (int64) DeadlockTimeout);
	return Min(TimestampDifferenceMilliseconds(now, watch->next_look), DeadlockTimeout);
}

/*
 * Raises an error if this backend is the victim of a deadlock.  "awaited" has the
 * connections that owe a reply.  It reads no catalog, and returns soon after one arrives.
 */
void
px_look_for_deadlock(PxDeadlockWatch *watch, const List *awaited)
{
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "pxrescan deadlock search", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	TimestampTz until;
	PxWaits known;

	read_servers(awaited);
	known = px_copy_waits();
	until = watch->cycle != NIL ? lasted_until(&known, watch->cycle) : 0;
	if (until == 0)
		remember_cycle(watch, find_cycle(&known), caller);
	else if (until > watch->seen_at && px_become_victim(&known))
		raise_deadlock(&known, watch->cycle);
	recover_blockers(&known, awaited);

	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	watch->next_look = 0;
}
