/*
 * handler.c
 *	  Tells postgres_fdw from other foreign-data wrappers, and wraps its handler.
 *
 * The executor asks the handler for its callbacks afresh, and has no hook between that
 * and BeginForeignScan.  So the call to the handler itself is hooked.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/syscache.h"

#include "fdw/handler.h"

static PGFunction stock_handler;
static FdwRoutine stock_routine;
static void (*edit_routine)(FdwRoutine *routine);

static needs_fmgr_hook_type next_needs_hook;
static fmgr_hook_type next_fmgr_hook;

static char *
function_text(HeapTuple function, AttrNumber column)
{
	bool isnull;
	Datum value = SysCacheGetAttr(PROCOID, function, column, &isnull);

	return isnull ? "" : TextDatumGetCString(value);
}

static bool
is_stock_handler(Oid handler)
{
	HeapTuple function = SearchSysCache1(PROCOID, ObjectIdGetDatum(handler));
	bool result = HeapTupleIsValid(function) &&
				  ((Form_pg_proc) GETSTRUCT(function))->prorettype == FDW_HANDLEROID;

	if (result)
	{
		const char *library = function_text(function, Anum_pg_proc_probin);
		const char *slash = last_dir_separator(library);

		result = strcmp(slash ? slash + 1 : library, "postgres_fdw") == 0 &&
				 strcmp(function_text(function, Anum_pg_proc_prosrc),
						"postgres_fdw_handler") == 0;
	}
	if (HeapTupleIsValid(function))
		ReleaseSysCache(function);
	return result;
}

/* Is the server's handler postgres_fdw's?  The wrapper may have any name. */
bool
px_is_postgres_fdw(Oid serverid)
{
	return is_stock_handler(
		GetForeignDataWrapper(GetForeignServer(serverid)->fdwid)->fdwhandler);
}

static Datum
call_handler(PG_FUNCTION_ARGS)
{
	FdwRoutine *routine = (FdwRoutine *) DatumGetPointer(stock_handler(fcinfo));

	stock_routine = *routine;
	edit_routine(routine);
	PG_RETURN_POINTER(routine);
}

static bool
needs_hook(Oid function)
{
	return is_stock_handler(function) ||
		   (next_needs_hook != NULL && next_needs_hook(function));
}

/* Core calls the function through this FmgrInfo as soon as we return. */
static void
on_function_event(FmgrHookEventType event, FmgrInfo *function, Datum *arg)
{
	if (next_fmgr_hook != NULL)
		next_fmgr_hook(event, function, arg);
	if (event == FHET_START && function->fn_addr != call_handler &&
		is_stock_handler(function->fn_oid))
	{
		stock_handler = function->fn_addr;
		function->fn_addr = call_handler;
	}
}

/* From now on, every FdwRoutine that postgres_fdw's handler returns is edited first. */
void
px_wrap_handler(void (*edit)(FdwRoutine *routine))
{
	edit_routine = edit;
	next_needs_hook = needs_fmgr_hook;
	needs_fmgr_hook = needs_hook;
	next_fmgr_hook = fmgr_hook;
	fmgr_hook = on_function_event;

	/* A table that has been used already has the stock routine in the relcache. */
	if (IsTransactionState() && IsNormalProcessingMode())
		InvalidateSystemCaches();
}

/* postgres_fdw's own callbacks.  Its handler must have been called. */
const FdwRoutine *
px_stock_routine(void)
{
	Assert(stock_routine.BeginForeignScan != NULL);
	return &stock_routine;
}
