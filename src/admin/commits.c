/*
 * commits.c
 *	  What pxrescan_check() says of a server's commits and prepared transactions.
 *
 * The server is asked through the caller's user mapping, but outside the caller's
 * transaction, since it may be one that postgres_fdw is using.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "funcapi.h"
#include "utils/array.h"

#include "compat.h"
#include "exclude.h"
#include "fdw/handler.h"
#include "remote/owner.h"
#include "remote/recovery.h"
#include "settings.h"

/* Another coordinator's are listed once they have plainly been left behind. */
#define PREPARED_SQL                                                                     \
	"SELECT gid FROM pg_prepared_xacts WHERE starts_with(gid, '%s') "                    \
	"OR starts_with(gid, '" PX_GID_STEM "') AND database = current_database() "          \
	"AND prepared < now() - interval '1 minute' ORDER BY prepared"

enum
{
	STATE_IS_HANDLED,
	STATE_SLOTS,
	STATE_GIDS,
	STATE_FATES,
	STATE_FAILURE,
	STATE_FIELDS
};

typedef struct Findings
{
	Oid serverid;
	int slots;
	ArrayBuildState *gids;
	ArrayBuildState *fates;
	bool needs_recovery;
} Findings;

PGDLLEXPORT PG_FUNCTION_INFO_V1(pxrescan_commit_state);

/* Several foreign servers may lead to one instance, and each has its own to report. */
static bool
is_for_another_server(const PxGid *gid, Oid serverid)
{
	return gid->serverid != serverid &&
		   GetForeignServerExtended(gid->serverid, FSV_MISSING_OK) != NULL;
}

static void
note_prepared(PxSide *side, Findings *findings, const char *name)
{
	PxFate fate = PX_FATE_UNKNOWN;
	PxGid gid;

	if (px_parse_gid(name, &gid))
	{
		fate = px_fate_of(&gid);
		if (fate == PX_FATE_UNDECIDED ||
			is_for_another_server(&gid, findings->serverid) ||
			(fate != PX_FATE_UNKNOWN && !px_is_left_behind(side, &gid)))
			return;
	}
	findings->needs_recovery |= fate != PX_FATE_UNKNOWN;
	accumArrayResult(findings->gids, CStringGetTextDatum(name), false, TEXTOID,
					 CurrentMemoryContext);
	accumArrayResult(findings->fates, BoolGetDatum(fate == PX_FATE_COMMIT),
					 fate == PX_FATE_UNKNOWN, BOOLOID, CurrentMemoryContext);
}

/* What is prepared is the primary's concern, and a standby may lag behind it. */
static bool
ask_server(PxSide *side, void *arg)
{
	Findings *findings = arg;
	const PGresult *rows =
		px_side_query(side, "SELECT current_setting('max_prepared_transactions')");
	List *names = NIL;
	ListCell *lc;

	if (rows == NULL || PQntuples(rows) != 1)
		return false;
	findings->slots = pg_strtoint32(PQgetvalue(rows, 0, 0));
	if (findings->slots == 0 || RecoveryInProgress())
		return true;
	rows = px_side_query(side, psprintf(PREPARED_SQL, px_gid_prefix()));
	for (int i = 0; i < PQntuples(rows); i++)
		names = lappend(names, pstrdup(PQgetvalue(rows, i, 0)));
	foreach(lc, names)
		note_prepared(side, findings, lfirst(lc));
	return rows != NULL;
}

static const char *
examine_server(Findings *findings)
{
	const char *failure;

	if (!DatumGetBool(DirectFunctionCall2(has_server_privilege_id,
										  ObjectIdGetDatum(findings->serverid),
										  CStringGetTextDatum("USAGE"))))
		return "you may not use it";
	if (!px_knows_options_of(findings->serverid))
		return "it has an option that pxrescan does not know";
	failure = px_work_as_user(GetUserId(), findings->serverid, ask_server, findings);
	if (findings->needs_recovery)
		px_request_recovery(px_connection_for(GetUserId(), findings->serverid));
	return failure;
}

/*
 * Is the server pxrescan's, what is its max_prepared_transactions, which transactions are
 * in doubt there, and is each to be committed?  Or else, why could it not be asked?
 */
Datum
pxrescan_commit_state(PG_FUNCTION_ARGS)
{
	Findings findings = {PG_GETARG_OID(0),
						 .gids = initArrayResult(TEXTOID, CurrentMemoryContext, false),
						 .fates = initArrayResult(BOOLOID, CurrentMemoryContext, false)};
	Datum values[STATE_FIELDS] = {0};
	bool nulls[STATE_FIELDS] = {false};
	const char *failure;
	TupleDesc tupdesc;

	if (get_call_result_type(fcinfo, NULL, &tupdesc) != TYPEFUNC_COMPOSITE ||
		tupdesc->natts != STATE_FIELDS)
		elog(ERROR, "pxrescan_commit_state() is declared with the wrong columns");
	if (GetForeignServerExtended(findings.serverid, FSV_MISSING_OK) == NULL ||
		!px_is_postgres_fdw(findings.serverid))
		PG_RETURN_NULL();

	failure = examine_server(&findings);
	values[STATE_IS_HANDLED] =
		BoolGetDatum(px_enabled && !px_server_is_excluded(findings.serverid) &&
					 px_knows_options_of(findings.serverid));
	values[STATE_SLOTS] = Int32GetDatum(findings.slots);
	values[STATE_GIDS] = makeArrayResult(findings.gids, CurrentMemoryContext);
	values[STATE_FATES] = makeArrayResult(findings.fates, CurrentMemoryContext);
	values[STATE_FAILURE] = failure != NULL ? CStringGetTextDatum(failure) : (Datum) 0;
	nulls[STATE_FAILURE] = failure == NULL;
	PG_RETURN_DATUM(
		HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(tupdesc), values, nulls)));
}
