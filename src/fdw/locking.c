/*
 * locking.c
 *	  Finds the locking clause in postgres_fdw's SQL for one table.
 *
 * It is the last thing in the query, and has no OF, NOWAIT or SKIP LOCKED.
 */
#include "postgres.h"

#include "fdw/locking.h"

/* The clause as postgres_fdw writes it, after a space; empty for no lock. */
const char *
px_locking_clause(PxLocking locking)
{
	if (locking == PX_NO_LOCK)
		return "";
	return locking == PX_LOCK_FOR_SHARE ? " FOR SHARE" : " FOR UPDATE";
}

/* Returns the query without that clause, or NULL if it does not end in it. */
char *
px_cut_locking_clause(const char *sql, PxLocking locking)
{
	const char *clause = px_locking_clause(locking);
	int length = (int) strlen(sql) - (int) strlen(clause);

	return length >= 0 && strcmp(sql + length, clause) == 0 ? pnstrdup(sql, length)
															: NULL;
}
