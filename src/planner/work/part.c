/*
 * part.c
 *	  Has a shard group one member's rows.
 *
 * postgres_fdw is shown a query level that asks for just that, and deparses it as it
 * would any aggregate.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "utils/typcache.h"

#include "compat.h"
#include "fdw/private.h"
#include "planner/paths/premise.h"
#include "planner/paths/pushdown.h"
#include "planner/paths/scan.h"
#include "planner/rewrite/label.h"
#include "planner/rewrite/value.h"
#include "planner/work/part.h"
#include "planner/work/work.h"

/* The query level, as postgres_fdw is to see it. */
static PlannerInfo *
root_for_part(const PlannerInfo *root, const PxPart *part)
{
	PlannerInfo *shown = memcpy(palloc(sizeof(PlannerInfo)), root, sizeof(PlannerInfo));
	Query *query = memcpy(palloc(sizeof(Query)), root->parse, sizeof(Query));

	query->targetList = make_tlist_from_pathtarget(px_make_target(
		shown, part->keys, list_concat_copy(part->calls, part->top.exprs)));
	query->groupClause = part->clauses;
	query->hasAggs = part->calls != NIL;
	query->havingQual = (Node *) part->having;
	shown->parse = query;
	shown->processed_tlist = query->targetList;
	shown->hasHavingQual = part->having != NIL;
	px_set_processed_groups(shown, query->groupClause);
	return shown;
}

/* Returns the part as it can be sent.  *keys gives its own keys from those sent. */
static PxPart *
prepare_to_send(const PxPart *part, List **keys)
{
	PxScope *scope = px_rel(part->member)->scope;
	PxPart *sent = memcpy(palloc(sizeof(PxPart)), part, sizeof(PxPart));
	ListCell *lc;

	sent->calls = (List *) px_lift_values(scope, (Expr *) part->calls);
	sent->keys = NIL;
	foreach(lc, part->keys)
	{
		Expr *value;

		sent->keys =
			lappend(sent->keys, px_mask_enum(px_lift_values(scope, lfirst(lc)), &value));
		*keys = lappend(*keys, value);
	}

	/* These would look for the keys as the query has them. */
	if (!equal(sent->keys, part->keys))
	{
		sent->having = NIL;
		sent->top = (PxTop){0};
	}
	return sent;
}

static bool
find_premises(PlannerInfo *root, PxPart *part, List **premises)
{
	const RelOptInfo *member = part->member;
	List *work =
		list_make4(part->keys, part->calls, part->having, px_rel(member)->joined_on);
	List *compared = NIL;
	List *of_order = NIL;
	ListCell *lc;

	foreach(lc, part->top.exprs)
		compared =
			lappend(compared, px_as_compared(lfirst(lc), exprCollation(lfirst(lc))));
	if (px_find_premises(root, member, (Node *) compared, &of_order))
		*premises = of_order;
	else
		part->top = (PxTop){0};
	return px_find_premises(root, member, (Node *) work, premises);
}

/*
 * Returns a path with those rows and that cost, whose columns are the keys and then the
 * calls.  Returns NULL if the part cannot be sent.
 */
ProjectionPath *
px_make_part_path(PlannerInfo *root, const PxPart *part, double rows, Cost cost)
{
	RelOptInfo *member = part->member;
	List *keys = NIL;
	List *premises = NIL;
	PxPart *sent = prepare_to_send(part, &keys);
	GroupPathExtraData extra = {.havingQual = (Node *) sent->having};
	RelOptInfo *grouped;
	Path *path;

	if (!find_premises(root, sent, &premises))
		return NULL;

	/* Core takes the scan of a plain upper relation to read all the level's tables. */
	grouped = px_make_remote_rel(bms_is_subset(root->all_baserels, member->relids)
									 ? RELOPT_UPPER_REL
									 : RELOPT_OTHER_UPPER_REL,
								 member, premises);
	grouped->reltarget =
		px_make_target(root, sent->keys, list_concat_copy(sent->calls, sent->top.exprs));
	px_rel(grouped)->part = sent;
	px_add_stock_upper_paths(root_for_part(root, sent), UPPERREL_GROUP_AGG, member,
							 grouped, &extra);
	if (grouped->pathlist == NIL)
		return NULL;
	path = linitial(grouped->pathlist);
	path->rows = rows;
	path->startup_cost = path->total_cost = cost;

	/* Run-time pruning knows the members of an Append by their paths' relations. */
	return create_projection_path(root, member, path,
								  px_make_target(root, keys, sent->calls));
}

/* The query's own Sort and Limit stay above, so this may be left undone. */
static void
keep_first_groups(ForeignScan *scan, const PxTop *top)
{
	StringInfoData sql;
	ListCell *expr;
	ListCell *lc;

	initStringInfo(&sql);
	appendStringInfoString(&sql, px_scan_sql(scan));
	forboth(expr, top->exprs, lc, top->clauses)
	{
		const TargetEntry *column = tlist_member(lfirst(expr), scan->fdw_scan_tlist);
		const SortGroupClause *clause = lfirst(lc);
		const TypeCacheEntry *type = lookup_type_cache(
			exprType(lfirst(expr)), TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);

		if (column == NULL ||
			(clause->sortop != type->lt_opr && clause->sortop != type->gt_opr))
			return;
		appendStringInfo(&sql, "%s %d %s NULLS %s",
						 lc == list_head(top->clauses) ? " ORDER BY" : ",", column->resno,
						 clause->sortop == type->lt_opr ? "ASC" : "DESC",
						 clause->nulls_first ? "FIRST" : "LAST");
	}
	appendStringInfo(&sql, " LIMIT " INT64_FORMAT, top->count);
	scan->fdw_private =
		px_scan_private_like(scan->fdw_private, sql.data, px_scan_fetch_size(scan));
}

/* GetForeignPlan, for a part or any other relation. */
ForeignScan *
px_plan_scan(PlannerInfo *root, RelOptInfo *rel, Oid table, ForeignPath *path,
			 List *tlist, List *conditions, Plan *outer_plan)
{
	const PxPart *part = px_rel(rel)->part;
	ForeignScan *scan;

	/* A join has been given the conditions of its parameters already. */
	scan =
		px_make_foreign_scan(part ? root_for_part(root, part) : root, rel, table, path,
							 tlist, px_rel(rel)->is_moved ? NIL : conditions, outer_plan);

	if (part != NULL && part->top.count > 0 && scan->scan.plan.qual == NIL &&
		px_rel(rel)->discount == 0)
		keep_first_groups(scan, &part->top);
	return scan;
}
