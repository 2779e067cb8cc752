/*
 * scope.c
 *	  Carries facts from the planner's hooks to the pass over the finished plan.
 *
 * A subquery is planned before anything is known of what will drive it, so its
 * scans are costed as batched in hope.  If the finished plan then cannot batch
 * one, the table is barred and the statement is planned again.  So no plan ever
 * rests on a cost that it will not get.
 */
#include "postgres.h"

#include "plan/scope/scope.h"

PxScope *px_scope = NULL;

void
px_begin_attempt(PxScope *scope)
{
	scope->glob = NULL;
	scope->scans = NULL;
	scope->correlated_tables = NIL;
	scope->family.top = NULL;
	scope->shared_keys = scope->templates = NIL;
	scope->nrewrites = 0;
	scope->must_replan = false;
}

/* Plan nodes are changed in place from here on, so the address identifies one. */
PxScan *
px_remember_scan(ForeignScan *plan, const PxRel *rel)
{
	PxScan *scan;

	if (px_scope->scans == NULL)
	{
		HASHCTL control = {.keysize = sizeof(ForeignScan *),
						   .entrysize = sizeof(PxScan),
						   .hcxt = CurrentMemoryContext};

		px_scope->scans = hash_create("pxrescan scans", 8, &control,
									  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	scan = hash_search(px_scope->scans, &plan, HASH_ENTER, NULL);
	*scan = (PxScan){.plan = plan, .rel = rel, .link_param = -1};
	return scan;
}

/* Returns NULL unless the node is one of postgres_fdw's scans. */
PxScan *
px_find_scan(const Plan *plan)
{
	if (!IsA(plan, ForeignScan) || px_scope->scans == NULL)
		return NULL;
	return hash_search(px_scope->scans, &plan, HASH_FIND, NULL);
}

void
px_decline(const PxScan *scan, const char *reason)
{
	ListCell *lc;

	foreach(lc, scan->rel->tables)
	{
		px_scope->barred_tables = lappend_oid(px_scope->barred_tables, lfirst_oid(lc));
		px_scope->barred_reasons =
			lappend(px_scope->barred_reasons, unconstify(char *, reason));
	}
	px_scope->must_replan = true;
}

/* Returns NULL if the table is not barred. */
const char *
px_reason_for_bar(Oid table)
{
	ListCell *barred;
	ListCell *reason;

	forboth(barred, px_scope->barred_tables, reason, px_scope->barred_reasons)
	{
		if (lfirst_oid(barred) == table)
			return lfirst(reason);
	}
	return px_scope->obstacle;
}
