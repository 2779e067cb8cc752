/*
 * handler.c
 *	  Tells postgres_fdw from other foreign-data wrappers, and wraps its functions.
 *
 * The executor asks the handler for its callbacks afresh, and has no hook between that
 * and BeginForeignScan.  So the call to the handler itself is hooked.
 *
 * A function is recognised by its library and its C symbol, never by its SQL name, since
 * a wrapper may be created under any name.  postgres_fdw's own callbacks are known only
 * once its handler has been called in this backend.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "handler.h"

#define HANDLER_SYMBOL "postgres_fdw_handler"

typedef struct Wrapping
{
	const char *symbol;
	PGFunction wrapper;
	PGFunction *stock;
} Wrapping;

static List *wrappings; /* in TopMemoryContext */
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

/* Returns NULL unless the function is one of postgres_fdw's, and is wrapped. */
static const Wrapping *
find_wrapping(Oid oid)
{
	HeapTuple function = SearchSysCache1(PROCOID, ObjectIdGetDatum(oid));
	const Wrapping *found = NULL;

	if (!HeapTupleIsValid(function))
		return NULL;
	if (((Form_pg_proc) GETSTRUCT(function))->prolang == ClanguageId)
	{
		const char *library = function_text(function, Anum_pg_proc_probin);
		const char *slash = last_dir_separator(library);
		ListCell *lc;

		foreach(lc, strcmp(slash ? slash + 1 : library, "postgres_fdw") == 0 ? wrappings
																			 : NIL)
		{
			if (strcmp(function_text(function, Anum_pg_proc_prosrc),
					   ((Wrapping *) lfirst(lc))->symbol) == 0)
				found = lfirst(lc);
		}
	}
	ReleaseSysCache(function);
	return found;
}

/* Is the server's handler postgres_fdw's?  The wrapper may have any name. */
bool
px_is_postgres_fdw(Oid serverid)
{
	const Wrapping *handler = find_wrapping(
		GetForeignDataWrapper(GetForeignServer(serverid)->fdwid)->fdwhandler);

	return handler != NULL && handler->stock == &stock_handler;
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
	return find_wrapping(function) != NULL ||
		   (next_needs_hook != NULL && next_needs_hook(function));
}

/* Core calls the function through this FmgrInfo as soon as we return. */
static void
on_function_event(FmgrHookEventType event, FmgrInfo *function, Datum *arg)
{
	const Wrapping *wrapping =
		event == FHET_START ? find_wrapping(function->fn_oid) : NULL;

	if (next_fmgr_hook != NULL)
		next_fmgr_hook(event, function, arg);
	if (wrapping != NULL && function->fn_addr != wrapping->wrapper)
	{
		*wrapping->stock = function->fn_addr;
		function->fn_addr = wrapping->wrapper;
	}
}

/*
 * From now on, the wrapper is called in place of the C function that has that name in
 * postgres_fdw's library.  It finds that one in *stock.
 */
void
px_wrap_fdw_function(const char *symbol, PGFunction wrapper, PGFunction *stock)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	wrappings = lappend(wrappings, palloc(sizeof(Wrapping)));
	*(Wrapping *) llast(wrappings) = (Wrapping){symbol, wrapper, stock};
	MemoryContextSwitchTo(caller);
}

/* From now on, every FdwRoutine that postgres_fdw's handler returns is edited first. */
void
px_wrap_handler(void (*edit)(FdwRoutine *routine))
{
	edit_routine = edit;
	px_wrap_fdw_function(HANDLER_SYMBOL, call_handler, &stock_handler);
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
