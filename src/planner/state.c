/*
 * state.c
 *	  Carries what the planner's hooks find to the pass over the finished plan.
 *
 * A subquery is planned before anything is known of what will drive it, so its scans are
 * costed as batched in hope.  If the finished plan then cannot batch one, that use of the
 * table is disabled and the statement is planned again.  So no plan ever rests on a cost
 * that it will not get.
 *
 * A "use" is one mention of a foreign table, or one subtree.  Uses are numbered in the
 * order in which core comes to them.  That depends only on the query that core is given,
 * so a number means the same in the next attempt, unless the rewrites or the subtrees
 * change. Then all numbers are forgotten.
 */
#include "postgres.h"

#include "utils/hsearch.h"

#include "planner/state.h"
#include "reasons.h"

/* A use that is not to be batched. */
typedef struct Disabled
{
	int use;
	List *tables;
	const char *reason;
} Disabled;

struct PxPlannerState
{
	Query *query;
	bool is_replacement;   /* for a plan whose plan check has failed */
	int disabled_features; /* PxFeatures */
	const char *reason;	   /* against any plan but stock's, or NULL */
	bool has_functions;
	List *disabled;			 /* of Disabled */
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
		bool renumbers; /* the next attempt will have other uses */
	} attempt;
};

/*
 * The state is made in the current memory context.  What is added later goes in whichever
 * context is current then.  The query is the statement as the planner was given it, and
 * must stay so.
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

/* Is the executor having it planned again without assumptions? */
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
	if (planning->attempt.renumbers)
		px_forget_uses(planning);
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
px_forget_uses(PxPlannerState *planning)
{
	planning->disabled = NIL;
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

static Disabled *
find_disabled(const PxPlannerState *planning, int use)
{
	ListCell *lc;

	foreach(lc, planning->disabled)
	{
		if (((Disabled *) lfirst(lc))->use == use)
			return lfirst(lc);
	}
	return NULL;
}

/* Why the use is not to be batched in this attempt, or NULL. */
const char *
px_reason_against_use(const PxPlannerState *planning, int use)
{
	const Disabled *disabled = find_disabled(planning, use);

	return disabled != NULL ? disabled->reason : planning->attempt.reason;
}

/* Why some use of the table has been disabled, or NULL if none has. */
const char *
px_why_disabled(const PxPlannerState *planning, Oid table)
{
	ListCell *lc;

	foreach(lc, planning->disabled)
	{
		const Disabled *disabled = lfirst(lc);

		if (list_member_oid(disabled->tables, table))
			return disabled->reason;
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
 * Disables batching of the scan's use in later attempts.  This attempt's plan must not
 * be run.
 */
void
px_disable_batching(const PxScan *scan, const char *reason)
{
	PxPlannerState *planning = scan->rel->planning;

	if (find_disabled(planning, scan->rel->use) == NULL)
	{
		Disabled *disabled = palloc(sizeof(Disabled));

		*disabled = (Disabled){scan->rel->use, scan->rel->tables, reason};
		planning->disabled = lappend(planning->disabled, disabled);
	}
	planning->attempt.has_disabled_any = true;
}

/*
 * The scan was disabled lest reading ahead raise an error, but this attempt shows that
 * stock reads all those rows anyway.  So it gets another, and this plan must not be run.
 */
void
px_waive_errors(const PxScan *scan)
{
	PxPlannerState *planning = scan->rel->planning;
	int use = scan->rel->use;

	Assert(!px_errors_are_waived(scan));
	planning->disabled =
		list_delete_ptr(planning->disabled, find_disabled(planning, use));
	planning->failing_uses = bms_del_member(planning->failing_uses, use);
	planning->waived_uses = bms_add_member(planning->waived_uses, use);
	planning->attempt.has_disabled_any = true;
}

/* Has px_waive_errors() been called for the scan? */
bool
px_errors_are_waived(const PxScan *scan)
{
	return bms_is_member(scan->rel->use, scan->rel->planning->waived_uses);
}

/*
 * Says that the scan is about to be disabled only lest a row that is read ahead raise an
 * error.  If it has been disabled already, that reason stands.
 */
void
px_blame_errors(const PxScan *scan)
{
	PxPlannerState *planning = scan->rel->planning;

	if (find_disabled(planning, scan->rel->use) == NULL)
		planning->failing_uses = bms_add_member(planning->failing_uses, scan->rel->use);
}

/* Was px_blame_errors() called for it, in an earlier attempt? */
bool
px_is_disabled_for_errors(const PxScan *scan)
{
	return bms_is_member(scan->rel->use, scan->rel->planning->failing_uses);
}

/* The same for any scan. */
bool
px_any_is_disabled_for_errors(const PxPlannerState *planning)
{
	return !bms_is_empty(planning->failing_uses);
}

/*
 * Has later attempts do without the feature.  This attempt's plan must not be run.
 * Without assumptions or broadcasts there are fewer subtrees, and so the uses are others.
 */
void
px_disable_feature(PxPlannerState *planning, PxFeature feature)
{
	planning->attempt.renumbers |= feature != PX_RELAYS && px_allows(planning, feature);
	planning->disabled_features |= feature;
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

/* May this attempt use the feature? */
bool
px_allows(const PxPlannerState *planning, PxFeature feature)
{
	return !(planning->disabled_features & feature);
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
