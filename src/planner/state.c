/*
 * state.c
 *	  Carries facts from the planner's hooks to the pass over the finished plan.
 *
 * A subquery is planned before anything is known of what will drive it, so its
 * scans are costed as batched in hope.  If the finished plan then cannot batch
 * one, that use of the table is barred and the statement is planned again.  So no
 * plan ever rests on a cost that it will not get.
 *
 * Uses are numbered in the order in which core comes to them.  That depends on the
 * query alone, so a number means the same in the next attempt.
 */
#include "postgres.h"

#include "utils/hsearch.h"

#include "planner/state.h"
#include "reasons.h"

struct PxScope
{
	Query *query;
	bool is_replacement;  /* for a plan whose proviso has failed */
	int forgone;		  /* PxExtras */
	const char *obstacle; /* to any plan but stock's, or NULL */
	bool has_functions;
	List *barred_uses;
	List *barred_tables;
	List *barred_reasons;
	Bitmapset *waived_uses;

	struct Attempt
	{
		const char *obstacle; /* to batching anything in the statement */
		PlannerGlobal *glob;
		int nuses;
		HTAB *scans;
		List *correlated_tables;
		List *hashed_tables;
		List *stock_servers;
		const PxPushdown *pushdown;
		bool has_policies;
		bool has_declined;
	} attempt;
};

/*
 * Lives in the current memory context, as all that is added to it does in its own.  The
 * query is the statement as the planner was given it, and must stay so.
 */
PxScope *
px_create_scope(Query *query, int cursor_options)
{
	PxScope *scope = palloc0(sizeof(PxScope));

	scope->query = query;
	scope->is_replacement = (cursor_options & PX_CURSOR_OPT_NO_PREMISES) != 0;
	scope->forgone = scope->is_replacement ? PX_PREMISES : 0;
	return scope;
}

/* The statement, before any rewrite of ours. */
Query *
px_original_query(const PxScope *scope)
{
	return scope->query;
}

/* Is the executor having it planned again? */
bool
px_is_replacement(const PxScope *scope)
{
	return scope->is_replacement;
}

/*
 * Forgets all but the bars, the waivers and what was forgone.  An obstacle, if given,
 * applies to every table.
 */
void
px_begin_attempt(PxScope *scope, const char *obstacle)
{
	scope->attempt = (struct Attempt){.obstacle = obstacle ? obstacle : scope->obstacle};
}

/* Notes what became of the search for subtrees in this attempt.  It may be NULL. */
void
px_note_pushdown(PxScope *scope, const PxPushdown *pushdown)
{
	scope->attempt.pushdown = pushdown;
}

/* What px_note_pushdown() was given. */
const PxPushdown *
px_pushdown_of(const PxScope *scope)
{
	return scope->attempt.pushdown;
}

/* To be called when the query changes, and so numbers its uses differently. */
void
px_lift_bars(PxScope *scope)
{
	scope->barred_uses = scope->barred_tables = scope->barred_reasons = NIL;
	scope->waived_uses = NULL;
}

/* Returns the number of a new use of a foreign table, at that query level. */
int
px_add_use(PxScope *scope, const PlannerInfo *root)
{
	scope->attempt.glob = root->glob;
	scope->attempt.has_policies |= root->qual_security_level > 0;
	return scope->attempt.nuses++;
}

/* Notes that postgres_fdw is planning a table of that server. */
void
px_note_stock_server(PxScope *scope, const PlannerInfo *root, Oid serverid)
{
	scope->attempt.glob = root->glob;
	scope->attempt.stock_servers =
		list_append_unique_oid(scope->attempt.stock_servers, serverid);
}

/* The servers that px_note_stock_server() has been given in this attempt. */
List *
px_stock_servers(const PxScope *scope)
{
	return scope->attempt.stock_servers;
}

/* Why the use is not to be batched in this attempt, or NULL. */
const char *
px_obstacle_to_use(const PxScope *scope, int use)
{
	ListCell *barred;
	ListCell *reason;

	forboth(barred, scope->barred_uses, reason, scope->barred_reasons)
	{
		if (lfirst_int(barred) == use)
			return lfirst(reason);
	}
	return scope->attempt.obstacle;
}

/* Why some use of the table has been barred, or NULL if none has. */
const char *
px_reason_for_any_bar(const PxScope *scope, Oid table)
{
	ListCell *barred;
	ListCell *reason;

	forboth(barred, scope->barred_tables, reason, scope->barred_reasons)
	{
		if (lfirst_oid(barred) == table)
			return lfirst(reason);
	}
	return NULL;
}

/* Notes that a correlated scan of the table has been costed as batched. */
void
px_note_correlated(PxScope *scope, Oid table)
{
	scope->attempt.correlated_tables =
		lappend_oid(scope->attempt.correlated_tables, table);
}

/* Has px_note_correlated() been called for the table in this attempt? */
bool
px_was_correlated(const PxScope *scope, Oid table)
{
	return list_member_oid(scope->attempt.correlated_tables, table);
}

/* Notes that core has planned a correlated EXISTS again, to hash the table instead. */
void
px_note_hashed(PxScope *scope, Oid table)
{
	scope->attempt.hashed_tables = lappend_oid(scope->attempt.hashed_tables, table);
}

/* Has px_note_hashed() been called for the table in this attempt? */
bool
px_may_be_hashed(const PxScope *scope, Oid table)
{
	return list_member_oid(scope->attempt.hashed_tables, table);
}

/* Notes that the query which is planned holds the bodies of SQL functions. */
void
px_note_functions(PxScope *scope)
{
	scope->has_functions = true;
}

/* Has px_note_functions() been called? */
bool
px_has_functions(const PxScope *scope)
{
	return scope->has_functions;
}

/* Keeps a copy.  Core changes a plan node in place, so its address identifies it. */
void
px_remember_scan(PxScope *scope, const PxScan *scan)
{
	if (scope->attempt.scans == NULL)
	{
		HASHCTL control = {.keysize = sizeof(ForeignScan *),
						   .entrysize = sizeof(PxScan),
						   .hcxt = CurrentMemoryContext};

		scope->attempt.scans = hash_create("pxrescan scans", 8, &control,
										   HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	*(PxScan *) hash_search(scope->attempt.scans, &scan->plan, HASH_ENTER, NULL) = *scan;
}

/* Returns NULL unless the node is a scan that we have planned. */
const PxScan *
px_find_scan(const PxScope *scope, const Plan *plan)
{
	if (!IsA(plan, ForeignScan) || scope->attempt.scans == NULL)
		return NULL;
	return hash_search(scope->attempt.scans, &plan, HASH_FIND, NULL);
}

/* Every PxScan of this attempt, whether or not it is in the finished plan. */
List *
px_all_scans(const PxScope *scope)
{
	List *scans = NIL;
	HASH_SEQ_STATUS position;
	PxScan *scan;

	hash_seq_init(&position, scope->attempt.scans);
	while ((scan = hash_seq_search(&position)) != NULL)
		scans = lappend(scans, scan);
	return scans;
}

/* Have we made any scan in this attempt? */
bool
px_has_scans(const PxScope *scope)
{
	return scope->attempt.scans != NULL;
}

/* Is there row-level security at a query level that has a foreign table? */
bool
px_has_policies(const PxScope *scope)
{
	return scope->attempt.has_policies;
}

/* A plan_node_id that no node of the finished plan has. */
int
px_next_plan_node_id(const PxScope *scope)
{
	Assert(scope->attempt.glob != NULL);
	return scope->attempt.glob->lastPlanNodeId++;
}

/*
 * Bars the scan's uses from later attempts.  This attempt's plan must not be run.
 */
void
px_decline(const PxScan *scan, const char *reason)
{
	PxScope *scope = scan->rel->scope;
	ListCell *lc;

	foreach(lc, scan->rel->uses)
	{
		scope->barred_uses = lappend_int(scope->barred_uses, lfirst_int(lc));
		scope->barred_reasons =
			lappend(scope->barred_reasons, unconstify(char *, reason));
	}
	scope->barred_tables = list_concat(scope->barred_tables, scan->rel->tables);
	scope->attempt.has_declined = true;
}

static void
lift_bar(PxScope *scope, int use)
{
	for (int i = list_length(scope->barred_uses) - 1; i >= 0; i--)
	{
		if (list_nth_int(scope->barred_uses, i) != use)
			continue;
		scope->barred_uses = list_delete_nth_cell(scope->barred_uses, i);
		scope->barred_tables = list_delete_nth_cell(scope->barred_tables, i);
		scope->barred_reasons = list_delete_nth_cell(scope->barred_reasons, i);
	}
}

/*
 * The scan was barred lest reading ahead raise an error, but this attempt shows that
 * stock reads all those rows anyway.  So it gets another, and this plan must not be run.
 */
void
px_waive_errors(const PxScan *scan)
{
	PxScope *scope = scan->rel->scope;
	ListCell *lc;

	Assert(!px_errors_are_waived(scan));
	foreach(lc, scan->rel->uses)
	{
		lift_bar(scope, lfirst_int(lc));
		scope->waived_uses = bms_add_member(scope->waived_uses, lfirst_int(lc));
	}
	scope->attempt.has_declined = true;
}

/* Has px_waive_errors() been called for all that the scan reads? */
bool
px_errors_are_waived(const PxScan *scan)
{
	ListCell *lc;

	foreach(lc, scan->rel->uses)
	{
		if (!bms_is_member(lfirst_int(lc), scan->rel->scope->waived_uses))
			return false;
	}
	return true;
}

/* Is any use barred for that reason? */
bool
px_has_bar(const PxScope *scope, const char *reason)
{
	ListCell *lc;

	foreach(lc, scope->barred_reasons)
	{
		if (px_reason_is(lfirst(lc), reason))
			return true;
	}
	return false;
}

/*
 * Has later attempts do without the extra.  This attempt's plan must not be run.  Without
 * premises or broadcasts there are fewer subtrees, and so the uses are others.
 */
void
px_forgo(PxScope *scope, PxExtra extra)
{
	if (extra != PX_RELAYS && px_allows(scope, extra))
		px_lift_bars(scope);
	scope->forgone |= extra;
	scope->attempt.has_declined = true;
}

/* Has later attempts send only what stock would.  This attempt's plan must not be run. */
void
px_keep_stock_plan(PxScope *scope, const char *reason)
{
	scope->obstacle = reason;
	px_forgo(scope, PX_PREMISES);
}

/* Why px_keep_stock_plan() was called, or NULL if it was not. */
const char *
px_reason_for_stock_plan(const PxScope *scope)
{
	return scope->obstacle;
}

/* May this attempt use the extra? */
bool
px_allows(const PxScope *scope, PxExtra extra)
{
	return !(scope->forgone & extra);
}

/* Must this attempt's plan be thrown away? */
bool
px_has_declined(const PxScope *scope)
{
	return scope->attempt.has_declined;
}

/* For EXPLAIN: the scan's local conditions, and work on its table that stays here. */
List *
px_unsent_of(const PxScan *scan)
{
	const PxRel *px = scan->rel;
	const PxPushdown *pushdown = px->scope->attempt.pushdown;
	Relids top;
	ListCell *table;
	ListCell *note;

	if (pushdown == NULL || px->subtree != NULL)
		return px->filters.unsent;
	top = px->root->simple_rel_array[px->varno]->top_parent_relids;
	forboth(table, pushdown->unsent_tables, note, pushdown->unsent)
	{
		if (lfirst_oid(table) ==
			px->root->simple_rte_array[top ? bms_singleton_member(top) : px->varno]
				->relid)
			return lappend(list_copy(px->filters.unsent), lfirst(note));
	}
	return px->filters.unsent;
}
