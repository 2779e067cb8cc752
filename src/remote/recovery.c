/*
 * recovery.c
 *	  Names prepared transactions, and finishes those that a failure has left on the
 *	  shards.
 *
 * A visit to a server lists this database's prepared transactions there, and commits or
 * rolls back each whose fate is known.  Visits can do no harm, so nothing about them is
 * kept on disk.  A server that allows prepared transactions becomes due for a visit when
 *
 *	  - a backend could not finish its own transaction there;
 *	  - a backend has long been waiting there for a prepared transaction's lock; or
 *	  - it is connected to, or prepared on, and has had no visit lately.  After a crash or
 *		a promotion none has had one.
 *
 * A background worker for the database makes the visits, tries once any server that has
 * never had one, and exits when none is due.  If no worker can be started, or it would
 * lack the user's credentials, the backends visit their own servers as they commit.
 */
#include "postgres.h"

#include <dlfcn.h>

#include "access/genam.h"
#include "access/table.h"
#include "access/timeline.h"
#include "access/xloginsert.h"
#include "catalog/pg_control.h"
#include "catalog/pg_foreign_server.h"
#include "catalog/pg_user_mapping.h"
#include "pgstat.h"
#include "postmaster/bgworker.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/timestamp.h"
#include "utils/xid8.h"

#include "compat.h"
#include "handler.h"
#include "remote/owner.h"
#include "remote/recovery.h"
#include "settings.h"

/*
 * ------------------------------------------------------------
 * Names the transactions that are prepared on the shards, and tells their fate.
 *
 * The local commit is the decision, and the commit log is its only record.  So a name
 * holds the local transaction's id, with all that is needed to be sure that the id means
 * here what it meant to the server that wrote the name.
 *
 * The system identifier is not enough for that.  A standby or a restored backup has the
 * same one, and gives the same ids to other transactions once it has gone its own way.
 * ------------------------------------------------------------
 */

#define FIELDS_FORMAT "%llu_%x_%llx_%llx_%llx_%u_%u_%d"

/*
 * Makes the local transaction fit to decide for others, and returns the part of the name
 * that they share.
 *
 * Unless its id is in flushed WAL, a crash could give that to another transaction.  And
 * its commit must be flushed before any shard hears of it.
 */
PxGid
px_begin_two_phases(void)
{
	PxGid gid = {.xid = GetTopFullTransactionId(),
				 .timeline = px_current_timeline(),
				 .started = PgStartTime,
				 .written = GetCurrentTimestamp()};
	char filler = 0;

	Assert(!RecoveryInProgress());
	XLogBeginInsert();
	XLogRegisterData(&filler, sizeof(filler));
	gid.lsn = XLogInsert(RM_XLOG_ID, XLOG_NOOP);
	XLogFlush(gid.lsn);
	ForceSyncCommit();
	return gid;
}

/* How every name begins that was made in this database, or in a copy of it. */
char *
px_gid_prefix(void)
{
	return psprintf(PX_GID_STEM UINT64_FORMAT "_%u_", GetSystemIdentifier(),
					MyDatabaseId);
}

/* The name has only letters, digits and underscores. */
char *
px_print_gid(const PxGid *gid)
{
	return psprintf("%s" FIELDS_FORMAT, px_gid_prefix(),
					(unsigned long long) U64FromFullTransactionId(gid->xid),
					gid->timeline, (unsigned long long) gid->lsn,
					(unsigned long long) gid->started, (unsigned long long) gid->written,
					gid->serverid, gid->userid, gid->number);
}

/* Returns false unless px_print_gid() could have made the text. */
bool
px_parse_gid(const char *text, PxGid *gid)
{
	const char *prefix = px_gid_prefix();
	unsigned long long xid;
	unsigned long long lsn;
	unsigned long long started;
	unsigned long long written;

	if (strncmp(text, prefix, strlen(prefix)) != 0 ||
		sscanf(text + strlen(prefix), FIELDS_FORMAT, &xid, &gid->timeline, &lsn, &started,
			   &written, &gid->serverid, &gid->userid, &gid->number) != 8)
		return false;
	gid->xid = FullTransactionIdFromU64(xid);
	gid->lsn = lsn;
	gid->started = (TimestampTz) started;
	gid->written = (TimestampTz) written;
	return strcmp(text, px_print_gid(gid)) == 0;
}

/*
 * Is the name's WAL record part of this server's past?  If another postmaster wrote it,
 * that must have been on an earlier timeline before ours branched off, or else on ours
 * before this postmaster started.
 */
static bool
is_in_our_history(const PxGid *gid)
{
	TimeLineID timeline = px_current_timeline();

	if (gid->lsn == InvalidXLogRecPtr || gid->lsn > GetXLogInsertRecPtr() ||
		!FullTransactionIdPrecedes(gid->xid, ReadNextFullTransactionId()))
		return false;
	if (gid->timeline == timeline)
		return gid->started == PgStartTime || gid->written < PgStartTime;
	return tliOfPointInHistory(gid->lsn - 1, readTimeLineHistory(timeline)) ==
		   gid->timeline;
}

/* What is to become of a prepared transaction.  A standby cannot tell. */
PxFate
px_fate_of(const PxGid *gid)
{
	LOCAL_FCINFO(call, 1);
	Datum status;

	if (RecoveryInProgress() || !is_in_our_history(gid))
		return PX_FATE_UNKNOWN;
	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){FullTransactionIdGetDatum(gid->xid)};
	status = pg_xact_status(call);
	if (call->isnull)
		return PX_FATE_UNKNOWN;
	if (strcmp(TextDatumGetCString(status), "committed") == 0)
		return PX_FATE_COMMIT;
	return strcmp(TextDatumGetCString(status), "aborted") == 0 ? PX_FATE_ROLL_BACK
															   : PX_FATE_UNDECIDED;
}

/*
 * ------------------------------------------------------------
 * Visits the servers, from a background worker or from a backend.
 * ------------------------------------------------------------
 */

#define MAX_ENTRIES 2048
#define VISIT_LASTS_MS 300000 /* after which a server has had none "lately" */
#define LAUNCH_TAKES_MS 2000  /* after which a worker is taken not to have started */
#define FIRST_PAUSE_MS 250
#define MOST_DOUBLINGS 5
#define BACKEND_PAUSE_MS 1000

/* A PREPARE that was sent before a failure may still be on its way at the first. */
#define VISITS_PER_REQUEST 2

/* A PREPARE that is running is read first, so that it cannot slip between the two. */
#define PREPARED_SQL                                                                     \
	"SELECT split_part(query, '''', 2), false FROM pg_stat_activity "                    \
	"WHERE state = 'active' AND starts_with(query, 'PREPARE TRANSACTION ''%s') "         \
	"UNION ALL SELECT gid, true FROM pg_prepared_xacts WHERE starts_with(gid, '%s')"

/* The state of a server; or, with an invalid server, of its database's worker. */
typedef struct Entry
{
	Oid database;
	Oid serverid;
	Oid userid; /* who has lately been able to connect to it */
	int visits_due;
	TimestampTz last_time; /* of a visit that succeeded, or of a launch */
	Latch *worker;
} Entry;

typedef struct Table
{
	int nentries;
	Entry entries[MAX_ENTRIES];
} Table;

typedef struct Visit
{
	Oid serverid; /* invalid if the catalogs may not be read, to log in as another */
	Oid userid;
	bool has_listed;
} Visit;

/* A backend that has no shared memory keeps its own, and can have no worker. */
static Table private_table;
static Table *table = &private_table;
static LWLock *table_lock;

/* When this backend is next to make the visits itself, or 0 if it need not. */
static TimestampTz next_own_visit;

PGDLLEXPORT void pxrescan_recovery_main(Datum database);

static void
adopt_table(void *address, LWLock *lock)
{
	table = address;
	table_lock = lock;
}

const PxSharedBlock px_recovery_block = {sizeof(Table), adopt_table};

static bool
is_due(const Entry *entry)
{
	return entry->database == MyDatabaseId && entry->visits_due > 0;
}

static bool
is_needed(const Entry *entry)
{
	return entry->visits_due > 0 || entry->worker != NULL;
}

/*
 * Makes an entry if there is none.  When the table is full, the least needed gives way.
 */
static Entry *
entry_for(Oid serverid)
{
	Entry *spare = &table->entries[0];

	Assert(table_lock == NULL || LWLockHeldByMeInMode(table_lock, LW_EXCLUSIVE));
	for (int i = 0; i < table->nentries; i++)
	{
		Entry *entry = &table->entries[i];

		if (entry->serverid == serverid && entry->database == MyDatabaseId)
			return entry;
		if (is_needed(entry) != is_needed(spare) ? is_needed(spare)
												 : entry->last_time < spare->last_time)
			spare = entry;
	}
	if (table->nentries < MAX_ENTRIES)
		spare = &table->entries[table->nentries++];
	*spare = (Entry){MyDatabaseId, serverid};
	return spare;
}

static Entry *
lock_entry(Oid serverid)
{
	if (table_lock != NULL)
		LWLockAcquire(table_lock, LW_EXCLUSIVE);
	return entry_for(serverid);
}

static void
unlock_table(void)
{
	if (table_lock != NULL)
		LWLockRelease(table_lock);
}

static Entry
copy_entry(Oid serverid)
{
	Entry entry = *lock_entry(serverid);

	unlock_table();
	return entry;
}

static char *
finishing_command(const PxGid *gid, PxFate fate)
{
	Assert(fate == PX_FATE_COMMIT || fate == PX_FATE_ROLL_BACK);
	return psprintf("%s PREPARED '%s'", fate == PX_FATE_COMMIT ? "COMMIT" : "ROLLBACK",
					px_print_gid(gid));
}

/* Someone else may have been quicker. */
static bool
run_finishing_command(PxSide *side, void *command)
{
	return px_side_command(side, command, ERRCODE_UNDEFINED_OBJECT);
}

/*
 * Only the remote user who prepared a transaction may finish it, or a superuser, and only
 * in its own database.  If its user mapping fails or is gone, the visit's may still do.
 */
static bool
finish(PxSide *side, const PxGid *gid, PxFate fate, const Visit *visit)
{
	char *command = finishing_command(gid, fate);
	bool is_done = OidIsValid(visit->serverid) &&
				   (gid->serverid != visit->serverid || gid->userid != visit->userid) &&
				   px_work_as_user(gid->userid, gid->serverid, run_finishing_command,
								   command) == NULL;

	if (!is_done && !run_finishing_command(side, command))
		return false;
	ereport(LOG, (errmsg("pxrescan recovery has run %s", command), errhidestmt(true)));
	return true;
}

/* The names that a query gave, for those that are prepared or for those being so. */
static List *
parse_gids(const PGresult *rows, bool are_prepared)
{
	List *gids = NIL;

	for (int i = 0; i < PQntuples(rows); i++)
	{
		PxGid *gid = palloc(sizeof(PxGid));

		if ((PQgetvalue(rows, i, 1)[0] == 't') == are_prepared &&
			px_parse_gid(PQgetvalue(rows, i, 0), gid))
			gids = lappend(gids, gid);
	}
	return gids;
}

static List *
list_gids(PxSide *side, Visit *visit, bool *has_stragglers)
{
	const PGresult *rows =
		px_side_query(side, psprintf(PREPARED_SQL, px_gid_prefix(), px_gid_prefix()));
	ListCell *lc;

	visit->has_listed = rows != NULL;
	if (rows == NULL)
		return NIL;
	foreach(lc, parse_gids(rows, false))
		*has_stragglers |= px_fate_of(lfirst(lc)) == PX_FATE_ROLL_BACK;
	return parse_gids(rows, true);
}

/*
 * For a transaction that was listed, and whose fate is known: is it still there once its
 * own backend is done?  That holds the lock on the local id until then.  Racing it could
 * let its COMMIT return before the rows can be seen.
 */
bool
px_is_left_behind(PxSide *side, const PxGid *gid)
{
	const PGresult *rows;

	XactLockTableWait(XidFromFullTransactionId(gid->xid), NULL, NULL, XLTW_None);
	rows = px_side_query(side, psprintf("SELECT FROM pg_prepared_xacts WHERE gid = '%s'",
										px_print_gid(gid)));
	return rows == NULL || PQntuples(rows) > 0;
}

/*
 * Finishes each transaction on the server whose fate is known.  One that is undecided is
 * left to its own backend, which requests recovery if it fails.
 */
static bool
visit_server(PxSide *side, void *arg)
{
	Visit *visit = arg;
	bool is_unfinished = false;
	ListCell *lc;

	foreach(lc, list_gids(side, visit, &is_unfinished))
	{
		const PxGid *gid = lfirst(lc);
		PxFate fate = px_fate_of(gid);

		if ((fate == PX_FATE_COMMIT || fate == PX_FATE_ROLL_BACK) &&
			px_is_left_behind(side, gid))
			is_unfinished |= !finish(side, gid, fate, visit);
	}
	return visit->has_listed && !is_unfinished;
}

static List *
read_oids(Oid catalog, AttrNumber column, AttrNumber key_column, Oid key)
{
	Relation rel = table_open(catalog, AccessShareLock);
	SysScanDesc scan = systable_beginscan(rel, InvalidOid, false, NULL, 0, NULL);
	List *oids = NIL;
	HeapTuple row;
	bool isnull;

	while (HeapTupleIsValid(row = systable_getnext(scan)))
	{
		if (!OidIsValid(key) ||
			heap_getattr(row, key_column, RelationGetDescr(rel), &isnull) == key)
			oids = lappend_oid(oids, DatumGetObjectId(heap_getattr(
										 row, column, RelationGetDescr(rel), &isnull)));
	}
	systable_endscan(scan);
	table_close(rel, AccessShareLock);
	return oids;
}

/* Those who may be able to connect.  The server's owner stands for PUBLIC. */
static List *
users_of(const ForeignServer *server, Oid likeliest)
{
	List *users = OidIsValid(likeliest) ? list_make1_oid(likeliest) : NIL;
	ListCell *lc;

	foreach(lc, read_oids(UserMappingRelationId, Anum_pg_user_mapping_umuser,
						  Anum_pg_user_mapping_umserver, server->serverid))
		users = list_append_unique_oid(users, OidIsValid(lfirst_oid(lc)) ? lfirst_oid(lc)
																		 : server->owner);
	return users;
}

/* Visits as the first of the users who can connect.  Returns NULL, or why it failed. */
static const char *
visit_as(const List *users, Oid serverid)
{
	Visit visit = {serverid};
	const char *failure = NULL;
	const ListCell *lc;
	Entry *entry;

	foreach(lc, users)
	{
		visit.userid = lfirst_oid(lc);
		failure = px_work_as_user(visit.userid, serverid, visit_server, &visit);
		if (visit.has_listed)
			break;
	}
	if (failure != NULL)
		return failure;
	entry = lock_entry(serverid);
	entry->visits_due = Max(entry->visits_due - 1, 0);
	entry->last_time = GetCurrentTimestamp();
	unlock_table();
	return NULL;
}

/* Returns true if the visit has succeeded. */
static bool
visit_from_worker(Oid serverid, bool logs_failure)
{
	const ForeignServer *server;
	const char *failure;
	List *users = NIL;

	StartTransactionCommand();
	server = GetForeignServerExtended(serverid, FSV_MISSING_OK);
	if (server != NULL && px_is_postgres_fdw(serverid) && px_knows_options_of(serverid))
		users = users_of(server, copy_entry(serverid).userid);

	/* While it waits for a server, it is not to hold back vacuum. */
	InvalidateCatalogSnapshot();
	failure = visit_as(users, serverid);
	if (failure != NULL && logs_failure)
		ereport(
			LOG,
			(errmsg("could not recover the prepared transactions on server \"%s\": %s",
					server->servername, failure),
			 errdetail("It will be tried again.")));
	CommitTransactionCommand();
	return failure == NULL;
}

/* If no server is due, the worker has resigned by the time that this returns. */
static List *
due_servers_or_resign(void)
{
	Entry *own = lock_entry(InvalidOid);
	List *servers = NIL;

	for (int i = 0; i < table->nentries; i++)
	{
		if (is_due(&table->entries[i]))
			servers = lappend_oid(servers, table->entries[i].serverid);
	}
	if (servers == NIL)
		*own = (Entry){MyDatabaseId};
	unlock_table();
	return servers;
}

/* The servers that pxrescan would handle, and that have had no visit and are due none. */
static List *
unvisited_servers(void)
{
	MemoryContext caller = CurrentMemoryContext;
	List *servers = NIL;
	ListCell *lc;

	StartTransactionCommand();
	foreach(lc, read_oids(ForeignServerRelationId, Anum_pg_foreign_server_oid,
						  InvalidAttrNumber, InvalidOid))
	{
		Entry entry = copy_entry(lfirst_oid(lc));

		if (entry.last_time != 0 || entry.visits_due > 0 ||
			px_server_is_excluded(entry.serverid))
			continue;
		MemoryContextSwitchTo(caller);
		servers = lappend_oid(servers, entry.serverid);
		MemoryContextSwitchTo(CurTransactionContext);
	}
	CommitTransactionCommand();
	return servers;
}

static void
resign(int code, Datum arg)
{
	Entry *own;

	LWLockReleaseAll();
	own = lock_entry(InvalidOid);
	if (own->worker == MyLatch)
		*own = (Entry){MyDatabaseId};
	unlock_table();
}

/* Returns false if the database has a worker already. */
static bool
take_office(void)
{
	Entry *own = lock_entry(InvalidOid);
	bool is_vacant = own->worker == NULL;

	if (is_vacant)
		own->worker = MyLatch;
	unlock_table();
	before_shmem_exit(resign, (Datum) 0);
	return is_vacant;
}

/*
 * Waits between two rounds, for longer after each failure.  A backend may cut the wait
 * short, but not to less than FIRST_PAUSE_MS.
 */
static void
pause_after(int nfailures)
{
	pg_usleep(FIRST_PAUSE_MS * 1000L);
	WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
			  (FIRST_PAUSE_MS << Min(nfailures, MOST_DOUBLINGS)) - FIRST_PAUSE_MS,
			  PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
}

/* The background worker.  If it dies, the next backend to need one starts another. */
void
pxrescan_recovery_main(Datum database)
{
	int nfailures = 0; /* of rounds, in a row */
	List *servers;
	ListCell *lc;

	pqsignal(SIGTERM, die);
	BackgroundWorkerUnblockSignals();
	BackgroundWorkerInitializeConnectionByOid(DatumGetObjectId(database), InvalidOid, 0);
	px_attach_shared_memory();
	if (table == &private_table || !take_office())
		return;

	for (int round = 0; (servers = due_servers_or_resign()) != NIL; round++)
	{
		bool has_failed = false;

		/* A failure is logged when it is not the first, and then about once a minute. */
		foreach(lc, servers)
			has_failed |= !visit_from_worker(lfirst_oid(lc), nfailures % 8 == 1);
		list_free(servers);
		foreach(lc, round == 0 ? unvisited_servers() : NIL)
			visit_from_worker(lfirst_oid(lc), false);
		nfailures = has_failed ? nfailures + 1 : 0;
		pause_after(nfailures);
	}
}

/* The library may have been loaded from outside the usual directories. */
static void
name_library(char *name, Size room)
{
	Dl_info library;

	if (dladdr((void *) pxrescan_recovery_main, &library) == 0 ||
		strlcpy(name, library.dli_fname, room) >= room)
		strlcpy(name, "pxrescan", room);
}

static bool
launch_worker(void)
{
	BackgroundWorker worker = {
		.bgw_name = "pxrescan recovery",
		.bgw_type = "pxrescan recovery",
		.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION,
		.bgw_start_time = BgWorkerStart_RecoveryFinished,
		.bgw_restart_time = BGW_NEVER_RESTART,
		.bgw_function_name = "pxrescan_recovery_main",
		.bgw_main_arg = ObjectIdGetDatum(MyDatabaseId),
	};

	name_library(worker.bgw_library_name, sizeof(worker.bgw_library_name));
	return RegisterDynamicBackgroundWorker(&worker, NULL);
}

/* Returns false if there is none, and none could be started. */
static bool
summon_worker(void)
{
	TimestampTz now = GetCurrentTimestamp();
	Entry *entry = lock_entry(InvalidOid);
	bool is_coming = entry->worker != NULL ||
					 !TimestampDifferenceExceeds(entry->last_time, now, LAUNCH_TAKES_MS);

	if (entry->worker != NULL)
		SetLatch(entry->worker);
	else if (!is_coming && table != &private_table && (is_coming = launch_worker()))
		entry->last_time = now;
	unlock_table();
	return is_coming;
}

/* A worker has no client, and so cannot pass on the credentials of one. */
static bool
needs_client(const PxConnection *connection)
{
	const PxLogin *login = &connection->login;

	return login->has_scram_keys || (!login->is_trusted && !login->has_password);
}

static void
arrange_visits(const PxConnection *connection, bool is_urgent)
{
	TimestampTz now = GetCurrentTimestamp();
	Entry *entry;
	bool is_any_due = false;

	if (RecoveryInProgress())
		return;
	entry = lock_entry(connection->serverid);
	if (is_urgent || TimestampDifferenceExceeds(entry->last_time, now, VISIT_LASTS_MS))
		entry->visits_due = VISITS_PER_REQUEST;
	entry->userid = connection->userid;

	/* A worker that was killed may have left another server due. */
	for (int i = 0; i < table->nentries; i++)
		is_any_due |= is_due(&table->entries[i]);
	unlock_table();
	if (is_any_due && (needs_client(connection) || !summon_worker()) &&
		next_own_visit == 0)
		next_own_visit = now;
}

/* Sees that the server has had a visit lately, or gets one.  It raises no error. */
void
px_keep_watch_on(const PxConnection *connection)
{
	arrange_visits(connection, false);
}

/* Arranges a visit at once, since something may just have been left on the server. */
void
px_request_recovery(const PxConnection *connection)
{
	arrange_visits(connection, true);
}

/*
 * To be called before a commit.  Makes any visits that no worker will, but only to
 * servers that the transaction has used, since another might keep it waiting.
 */
void
px_recover_without_worker(void)
{
	bool is_any_due = false;
	ListCell *lc;

	if (next_own_visit == 0 || GetCurrentTimestamp() < next_own_visit)
		return;
	foreach(lc, px_all_connections())
	{
		const PxConnection *connection = lfirst(lc);

		if (copy_entry(connection->serverid).visits_due == 0 ||
			(!needs_client(connection) && summon_worker()))
			continue;
		is_any_due = true;
		if (connection->xact.depth > 0)
			visit_as(list_make1_oid(connection->userid), connection->serverid);
	}
	next_own_visit =
		is_any_due ? TimestampTzPlusMilliseconds(GetCurrentTimestamp(), BACKEND_PAUSE_MS)
				   : 0;
}

/*
 * For a backend that is blocked by a prepared transaction, and so may never reach its
 * commit.  Finishes what its own login can, and requests the rest.
 */
void
px_recover_beside(const PxConnection *connection, const List *awaited)
{
	Visit visit = {InvalidOid};

	if (!RecoveryInProgress() &&
		px_work_beside(connection, awaited, visit_server, &visit) != NULL)
		px_request_recovery(connection);
}
