/*
 * state.c
 *	  Carries facts from the planner's hooks to the pass over the finished plan.
 *
 * A subquery is planned before anything is known of what will drive it, so its scans are
 * costed as batched in hope.  If the finished plan then cannot batch one, that use of the
 * table is disabled and the statement is planned again.  So no plan ever rests on a cost
 * that it will not get.
 *
 * Uses are numbered in the order in which core comes to them.  That depends on the
 * query alone, so a number means the same in the next attempt.
 */
#include "postgres.h"

#include "utils/hsearch.h"

#include "planner/state.h"
#include "reasons.h"

struct PxPlannerState
{
	Query *query;
	bool is_replacement;   /* for a plan whose plan check has failed */
	int disabled_features; /* PxExtras */
	const char *reason;	   /* against any plan but stock's, or NULL */
	bool has_functions;
	List *disabled_uses;
	List *disabled_tables;
	List *disabled_reasons;
	Bitmapset *failing_uses; /* disabled lest a row that is read ahead raise an error */
	Bitmapset *waived_uses;

	struct Attempt
	{
		const char *reason; /* against batching anything in the statement */
		PlannerGlobal *glob;
		int nuses;
		HTAB *scans;
		List *correlated_tables;
		List *hashed_tables;
		List *stock_servers;
		const PxPushdown *pushdown;
		bool has_policies;
		bool has_disabled_any;
	} attempt;
};

/*
 * Lives in the current memory context, as all that is added to it does in its own.  The
 * query is the statement as the planner was given it, and must stay so.
 */
PxPlannerState *
px_create_planner_state(Query *query, int cursor_options)
{
	PxPlannerState *planning = palloc0(sizeof(PxPlannerState));

	planning->query = query;
	planning->is_replacement = (cursor_options & PX_CURSOR_OPT_NO_ASSUMPTIONS) != 0;
	planning->disabled_features = planning->is_replacement ? PX_ASSUMPTIONS : 0;
	return planning;
}

/* The statement, before any rewrite of ours. */
Query *
px_original_query(const PxPlannerState *planning)
{
	return planning->query;
}

/* Is the executor having it planned again? */
bool
px_is_replacement(const PxPlannerState *planning)
{
	return planning->is_replacement;
}

/*
 * Forgets all but what has been disabled, and the waivers.  A reason, if given,
 * applies to every table.
 */
void
px_begin_attempt(PxPlannerState *planning, const char *reason)
{
	planning->attempt = (struct Attempt){.reason = reason ? reason : planning->reason};
}

/* Notes what became of the search for subtrees in this attempt.  It may be NULL. */
void
px_note_pushdown(PxPlannerState *planning, const PxPushdown *pushdown)
{
	planning->attempt.pushdown = pushdown;
}

/* What px_note_pushdown() was given. */
const PxPushdown *
px_pushdown_of(const PxPlannerState *planning)
{
	return planning->attempt.pushdown;
}

/* To be called when the query changes, and so numbers its uses differently. */
void
px_enable_again(PxPlannerState *planning)
{
	planning->disabled_uses = planning->disabled_tables = planning->disabled_reasons =
		NIL;
	planning->failing_uses = planning->waived_uses = NULL;
}

/* Returns the number of a new use of a foreign table, at that query level. */
int
px_add_use(PxPlannerState *planning, const PlannerInfo *root)
{
	planning->attempt.glob = root->glob;
	planning->attempt.has_policies |= root->qual_security_level > 0;
	return planning->attempt.nuses++;
}

/* Notes that postgres_fdw is planning a table of that server. */
void
px_note_stock_server(PxPlannerState *planning, const PlannerInfo *root, Oid serverid)
{
	planning->attempt.glob = root->glob;
	planning->attempt.stock_servers =
		list_append_unique_oid(planning->attempt.stock_servers, serverid);
}

/* The servers that px_note_stock_server() has been given in this attempt. */
List *
px_stock_servers(const PxPlannerState *planning)
{
	return planning->attempt.stock_servers;
}

/* Why the use is not to be batched in this attempt, or NULL. */
const char *
px_reason_against_use(const PxPlannerState *planning, int use)
{
	ListCell *disabled;
	ListCell *reason;

	forboth(disabled, planning->disabled_uses, reason, planning->disabled_reasons)
	{
		if (lfirst_int(disabled) == use)
			return lfirst(reason);
	}
	return planning->attempt.reason;
}

/* Why some use of the table has been disabled, or NULL if none has. */
const char *
px_why_disabled(const PxPlannerState *planning, Oid table)
{
	ListCell *disabled;
	ListCell *reason;

	forboth(disabled, planning->disabled_tables, reason, planning->disabled_reasons)
	{
		if (lfirst_oid(disabled) == table)
			return lfirst(reason);
	}
	return NULL;
}

/* Notes that a correlated scan of the table has been costed as batched. */
void
px_note_correlated(PxPlannerState *planning, Oid table)
{
	planning->attempt.correlated_tables =
		lappend_oid(planning->attempt.correlated_tables, table);
}

/* Has px_note_correlated() been called for the table in this attempt? */
bool
px_was_correlated(const PxPlannerState *planning, Oid table)
{
	return list_member_oid(planning->attempt.correlated_tables, table);
}

/* Notes that core has planned a correlated EXISTS again, to hash the table instead. */
void
px_note_hashed(PxPlannerState *planning, Oid table)
{
	planning->attempt.hashed_tables = lappend_oid(planning->attempt.hashed_tables, table);
}

/* Has px_note_hashed() been called for the table in this attempt? */
bool
px_may_be_hashed(const PxPlannerState *planning, Oid table)
{
	return list_member_oid(planning->attempt.hashed_tables, table);
}

/* Notes that the query which is planned holds the bodies of SQL functions. */
void
px_note_functions(PxPlannerState *planning)
{
	planning->has_functions = true;
}

/* Has px_note_functions() been called? */
bool
px_has_functions(const PxPlannerState *planning)
{
	return planning->has_functions;
}

/* Keeps a copy.  Core changes a plan node in place, so its address identifies it. */
void
px_remember_scan(PxPlannerState *planning, const PxScan *scan)
{
	if (planning->attempt.scans == NULL)
	{
		HASHCTL control = {.keysize = sizeof(ForeignScan *),
						   .entrysize = sizeof(PxScan),
						   .hcxt = CurrentMemoryContext};

		planning->attempt.scans = hash_create("pxrescan scans", 8, &control,
											  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	*(PxScan *) hash_search(planning->attempt.scans, &scan->plan, HASH_ENTER, NULL) =
		*scan;
}

/* Returns NULL unless the node is a scan that we have planned. */
const PxScan *
px_find_scan(const PxPlannerState *planning, const Plan *plan)
{
	if (!IsA(plan, ForeignScan) || planning->attempt.scans == NULL)
		return NULL;
	return hash_search(planning->attempt.scans, &plan, HASH_FIND, NULL);
}

/* Every PxScan of this attempt, whether or not it is in the finished plan. */
List *
px_all_scans(const PxPlannerState *planning)
{
	List *scans = NIL;
	HASH_SEQ_STATUS position;
	PxScan *scan;

	hash_seq_init(&position, planning->attempt.scans);
	while ((scan = hash_seq_search(&position)) != NULL)
		scans = lappend(scans, scan);
	return scans;
}

/* Have we made any scan in this attempt? */
bool
px_has_scans(const PxPlannerState *planning)
{
	return planning->attempt.scans != NULL;
}

/* Is there row-level security at a query level that has a foreign table? */
bool
px_has_policies(const PxPlannerState *planning)
{
	return planning->attempt.has_policies;
}

/* The query level that a subplan was made for.  NULL if no foreign table was planned. */
const PlannerInfo *
px_level_of_subplan(const PxPlannerState *planning, int plan_id)
{
	const PlannerGlobal *glob = planning->attempt.glob;

	return glob != NULL && plan_id <= list_length(glob->subroots)
			   ? list_nth(glob->subroots, plan_id - 1)
			   : NULL;
}

/* A plan_node_id that no node of the finished plan has. */
int
px_next_plan_node_id(const PxPlannerState *planning)
{
	Assert(planning->attempt.glob != NULL);
	return planning->attempt.glob->lastPlanNodeId++;
}

/*
 * Disables batching of the scan's uses in later attempts.  This attempt's plan must not
 * be run.
 */
void
px_disable_batching(const PxScan *scan, const char *reason)
{
	PxPlannerState *planning = scan->rel->planning;
	ListCell *lc;

	foreach(lc, scan->rel->uses)
	{
		planning->disabled_uses = lappend_int(planning->disabled_uses, lfirst_int(lc));
		planning->disabled_reasons =
			lappend(planning->disabled_reasons, unconstify(char *, reason));
	}
	planning->disabled_tables = list_concat(planning->disabled_tables, scan->rel->tables);
	planning->attempt.has_disabled_any = true;
}

static void
enable_again(PxPlannerState *planning, int use)
{
	for (int i = list_length(planning->disabled_uses) - 1; i >= 0; i--)
	{
		if (list_nth_int(planning->disabled_uses, i) != use)
			continue;
		planning->disabled_uses = list_delete_nth_cell(planning->disabled_uses, i);
		planning->disabled_tables = list_delete_nth_cell(planning->disabled_tables, i);
		planning->disabled_reasons = list_delete_nth_cell(planning->disabled_reasons, i);
	}
}

/*
 * The scan was disabled lest reading ahead raise an error, but this attempt shows that
 * stock reads all those rows anyway.  So it gets another, and this plan must not be run.
 */
void
px_waive_errors(const PxScan *scan)
{
	PxPlannerState *planning = scan->rel->planning;
	ListCell *lc;

	Assert(!px_errors_are_waived(scan));
	foreach(lc, scan->rel->uses)
	{
		enable_again(planning, lfirst_int(lc));
		planning->failing_uses = bms_del_member(planning->failing_uses, lfirst_int(lc));
		planning->waived_uses = bms_add_member(planning->waived_uses, lfirst_int(lc));
	}
	planning->attempt.has_disabled_any = true;
}

/* Has px_waive_errors() been called for all that the scan reads? */
bool
px_errors_are_waived(const PxScan *scan)
{
	ListCell *lc;

	foreach(lc, scan->rel->uses)
	{
		if (!bms_is_member(lfirst_int(lc), scan->rel->planning->waived_uses))
			return false;
	}
	return true;
}

/*
 * Says that the scan is about to be disabled only lest a row that is read ahead raise an
 * error.  If it has been disabled already, that reason stands.
 */
void
px_blame_errors(const PxScan *scan)
{
	PxPlannerState *planning = scan->rel->planning;
	ListCell *lc;

	foreach(lc, scan->rel->uses)
	{
		if (!list_member_int(planning->disabled_uses, lfirst_int(lc)))
			planning->failing_uses =
				bms_add_member(planning->failing_uses, lfirst_int(lc));
	}
}

/* Was px_blame_errors() called for it, in an earlier attempt? */
bool
px_is_disabled_for_errors(const PxScan *scan)
{
	return bms_is_member(linitial_int(scan->rel->uses),
						 scan->rel->planning->failing_uses);
}

/* The same for any scan. */
bool
px_any_is_disabled_for_errors(const PxPlannerState *planning)
{
	return !bms_is_empty(planning->failing_uses);
}

/*
 * Has later attempts do without the extra.  This attempt's plan must not be run.  Without
 * assumptions or broadcasts there are fewer subtrees, and so the uses are others.
 */
void
px_disable_feature(PxPlannerState *planning, PxExtra extra)
{
	if (extra != PX_RELAYS && px_allows(planning, extra))
		px_enable_again(planning);
	planning->disabled_features |= extra;
	planning->attempt.has_disabled_any = true;
}

/* Has later attempts send only what stock would.  This attempt's plan must not be run. */
void
px_keep_stock_plan(PxPlannerState *planning, const char *reason)
{
	planning->reason = reason;
	px_disable_feature(planning, PX_ASSUMPTIONS);
}

/* Why px_keep_stock_plan() was called, or NULL if it was not. */
const char *
px_reason_for_stock_plan(const PxPlannerState *planning)
{
	return planning->reason;
}

/* May this attempt use the extra? */
bool
px_allows(const PxPlannerState *planning, PxExtra extra)
{
	return !(planning->disabled_features & extra);
}

/* Must this attempt's plan be thrown away? */
bool
px_has_disabled_any(const PxPlannerState *planning)
{
	return planning->attempt.has_disabled_any;
}

/* For EXPLAIN: the scan's local conditions, and work on its table that stays here. */
List *
px_unsent_of(const PxScan *scan)
{
	const PxRel *px = scan->rel;
	const PxPushdown *pushdown = px->planning->attempt.pushdown;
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
