/*
 * handler.c
 *	  Tells postgres_fdw from other foreign-data wrappers.
 */
#include "postgres.h"

#include "catalog/pg_proc.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/syscache.h"

#include "fdw/handler.h"

static char *
function_text(HeapTuple function, AttrNumber column)
{
	bool isnull;
	Datum value = SysCacheGetAttr(PROCOID, function, column, &isnull);

	return isnull ? "" : TextDatumGetCString(value);
}

/* Is the server's handler postgres_fdw's?  The wrapper may have any name. */
bool
px_is_postgres_fdw(Oid serverid)
{
	Oid handler = GetForeignDataWrapper(GetForeignServer(serverid)->fdwid)->fdwhandler;
	HeapTuple function = SearchSysCache1(PROCOID, ObjectIdGetDatum(handler));
	const char *library;
	const char *slash;
	bool result;

	if (!HeapTupleIsValid(function))
		return false;
	library = function_text(function, Anum_pg_proc_probin);
	slash = last_dir_separator(library);
	result =
		strcmp(slash ? slash + 1 : library, "postgres_fdw") == 0 &&
		strcmp(function_text(function, Anum_pg_proc_prosrc), "postgres_fdw_handler") == 0;
	ReleaseSysCache(function);
	return result;
}
