/*
 * cursor.c
 *	  Reads a remote query's rows a few at a time, as postgres_fdw would.
 */
#include "postgres.h"

#include "utils/memutils.h"

#include "fdw/private.h"
#include "remote/cursor.h"
#include "remote/row.h"
#include "remote/trip.h"

struct PxCursor
{
	MemoryContext memory; /* holds this struct too */
	MemoryContext rows_memory;
	const PxFdwScan *scan;
	const char *sql;
	const char *name;
	int ncolumns;
	int fetch_size;
	List *rows; /* of the last fetch, packed */
	int next;
};

static void
receive_row(void *arg, const PGresult *result, int row)
{
	PxCursor *cursor = arg;
	char *packed = palloc(px_packed_size(result, row, 0, cursor->ncolumns));

	px_pack_row(result, row, 0, cursor->ncolumns, packed);
	cursor->rows = lappend(cursor->rows, packed);
}

/* Fetches the next rows, in the same trip as any request that comes first. */
static void
fetch(PxCursor *cursor, PxRequest *first)
{
	MemoryContext caller = MemoryContextSwitchTo(cursor->rows_memory);
	PxRequest request = {.scan = cursor->scan,
						 .shown_sql = cursor->sql,
						 .on_row = receive_row,
						 .arg = cursor};

	MemoryContextReset(cursor->rows_memory);
	cursor->rows = NIL;
	cursor->next = 0;
	request.sql = psprintf("FETCH %d FROM %s", cursor->fetch_size, cursor->name);
	px_run_trip(PX_TRIP_PLAIN,
				first ? list_make2(first, &request) : list_make1(&request));
	MemoryContextSwitchTo(caller);
}

/*
 * Opens a cursor on the scan's connection, which lasts until it is closed or the scan's
 * query ends.  The SQL must last as long.  Remote errors are raised.
 */
PxCursor *
px_open_cursor(const PxFdwScan *scan, const char *sql, int nparams, const char **params,
			   int ncolumns)
{
	static uint32 number;
	MemoryContext memory = AllocSetContextCreate(scan->node->ss.ps.state->es_query_cxt,
												 "pxrescan cursor", ALLOCSET_SMALL_SIZES);
	PxCursor *cursor = MemoryContextAlloc(memory, sizeof(PxCursor));
	PxRequest declare = {
		.scan = scan, .shown_sql = sql, .nparams = nparams, .params = params};

	*cursor = (PxCursor){
		.memory = memory,
		.rows_memory =
			AllocSetContextCreate(memory, "pxrescan cursor rows", ALLOCSET_DEFAULT_SIZES),
		.scan = scan,
		.sql = sql,
		.name = MemoryContextStrdup(memory, psprintf("pxrescan_%u", ++number)),
		.ncolumns = ncolumns,
		.fetch_size = px_scan_fetch_size(px_scan_plan(scan)),
	};
	declare.sql = psprintf("DECLARE %s CURSOR FOR\n%s", cursor->name, sql);
	fetch(cursor, &declare);
	return cursor;
}

/* Returns a packed row that is good until the next call, or NULL after the last. */
const char *
px_next_cursor_row(PxCursor *cursor)
{
	if (cursor->next == cursor->fetch_size)
		fetch(cursor, NULL);
	return cursor->next < list_length(cursor->rows)
			   ? list_nth(cursor->rows, cursor->next++)
			   : NULL;
}

/* Closes the cursor on the server, and frees it. */
void
px_close_cursor(PxCursor *cursor)
{
	PxRequest request = {.scan = cursor->scan, .sql = psprintf("CLOSE %s", cursor->name)};

	px_run_trip(PX_TRIP_PLAIN, list_make1(&request));
	MemoryContextDelete(cursor->memory);
}
