/*
 * scan.c
 *	  Has postgres_fdw make a ForeignScan, and describes it for batching.
 *
 * All remote SQL starts as postgres_fdw's own: the scan's, and that of the same
 * scan without its keyed conditions.
 */
#include "postgres.h"

#include "access/sysattr.h"

#include "fdw/private.h"
#include "plan/analyze/hazard.h"
#include "plan/analyze/tree.h"
#include "plan/paths/cost.h"
#include "plan/paths/scan.h"
#include "plan/paths/template.h"

static int
position_in(const List *list, const void *node)
{
	const ListCell *lc;

	foreach(lc, list)
	{
		if (equal(lfirst(lc), node))
			return foreach_current_index(lc);
	}
	return -1;
}

static ForeignScan *
plan_whole_table(PlannerInfo *root, RelOptInfo *rel, ForeignPath *path,
				 const PxKeys *keys)
{
	const PxRel *px = px_rel(rel);
	Bitmapset **fetched = px_fetched_columns(rel);
	Bitmapset *usual = *fetched;
	ForeignScan *scan;
	ListCell *lc;

	*fetched = bms_copy(usual);
	foreach(lc, keys->columns)
		*fetched =
			bms_add_member(*fetched, lfirst_int(lc) - FirstLowInvalidHeapAttributeNumber);
	scan = px->stock->GetForeignPlan(root, rel, linitial_oid(px->tables), path, NIL,
									 list_difference_ptr(keys->conditions, keys->keyed),
									 NULL);
	*fetched = usual;
	return scan;
}

/* Leaves table_sql NULL if the keyed conditions cannot be applied locally. */
static void
describe_table(PlannerInfo *root, RelOptInfo *rel, ForeignPath *path, const PxKeys *keys,
			   const ForeignScan *scan, PxLeafPlan *leaf)
{
	const ForeignScan *whole;
	ListCell *lc;

	if (keys->keyed == NIL || keys->has_odd_column || leaf->has_limit)
		return;
	whole = plan_whole_table(root, rel, path, keys);
	foreach(lc, whole->fdw_exprs)
	{
		if (px_varies(root, rel, lfirst(lc)))
			return;
		leaf->table_params =
			lappend_int(leaf->table_params, position_in(scan->fdw_exprs, lfirst(lc)));
	}

	leaf->table_sql = (Node *) makeString(pstrdup(px_scan_sql(whole)));
	leaf->table_attrs = px_scan_attrs(whole);
	leaf->same_type_columns = keys->columns;
	leaf->same_order_columns = keys->ordered_columns;
	leaf->pull_fraction = px_pull_fraction(root, rel, keys->originals);
	leaf->any_column = keys->any_column;
	foreach(lc, keys->keyed)
		leaf->quals_may_fail |=
			(px_expression_hazards((Node *) lfirst_node(RestrictInfo, lc)->clause) &
			 PX_HAZARD_FAILS) != 0;
	foreach(lc, leaf->table_attrs)
	{
		if (lfirst_int(lc) == keys->any_column)
			leaf->any_position = foreach_current_index(lc);
	}
}

/* Puts back what the placeholders stood for. */
static void
restore_originals(const PxKeys *keys, ForeignScan *scan, PxLeafPlan *leaf)
{
	ListCell *sent;
	ListCell *original;
	ListCell *lc;

	foreach(lc, scan->fdw_exprs)
		lfirst(lc) = px_unlift(keys, lfirst(lc));
	forboth(sent, keys->keyed, original, keys->originals)
	{
		foreach(lc, scan->fdw_recheck_quals)
		{
			if (lfirst(lc) != lfirst_node(RestrictInfo, sent)->clause)
				continue;
			lfirst(lc) = lfirst_node(RestrictInfo, original)->clause;
			leaf->keyed_quals = lappend_int(leaf->keyed_quals, foreach_current_index(lc));
		}
	}
	if (list_length(leaf->keyed_quals) != list_length(keys->keyed))
		elog(ERROR, "postgres_fdw did not send a condition that it can send");
}

ForeignScan *
px_make_foreign_scan(PlannerInfo *root, RelOptInfo *rel, Oid table, ForeignPath *path,
					 List *tlist, List *conditions, Plan *outer_plan)
{
	const PxRel *px = px_rel(rel);
	const Query *query = root->parse;
	PxKeys no_keys = {.conditions = conditions};
	const PxKeys *keys = &no_keys;
	PxLeafPlan *leaf;
	ForeignScan *plan;
	PxScan *scan;
	ListCell *lc;

	if (px->obstacle == NULL && IS_SIMPLE_REL(rel))
	{
		plan = px_scan_from_template(root, rel, path, tlist, conditions);
		if (plan != NULL)
			return plan;
		keys = px_find_keys(root, rel, conditions);
	}
	leaf = px_make_node(PxLeafPlan);
	plan = px->stock->GetForeignPlan(root, rel, table, path, tlist, keys->conditions,
									 outer_plan);
	foreach(lc, plan->fdw_exprs)
	{
		if (px_varies(root, rel, lfirst(lc)))
			leaf->key_params = lappend_int(leaf->key_params, foreach_current_index(lc));
	}

	scan = px_remember_scan(plan, px);
	scan->has_one_row =
		(IS_UPPER_REL(rel) && query->groupClause == NIL && query->groupingSets == NIL) ||
		(px_path_has_limit(path) &&
		 px_limits_to_one_row(query->limitCount, query->limitOption));
	if (leaf->key_params == NIL || px->obstacle != NULL)
		return plan;

	leaf->relid = IS_SIMPLE_REL(rel) ? table : InvalidOid;
	leaf->shape = keys->shape;
	leaf->has_limit = px_path_has_limit(path);
	leaf->compared_locally = keys->compared_locally;
	leaf->plain_join = keys->keyed != NIL && keys->plain_join;
	if (plan->scan.plan.qual == NIL && !leaf->has_limit)
		leaf->bound = px_row_bound(root, rel, &path->path);
	describe_table(root, rel, path, keys, plan, leaf);
	restore_originals(keys, plan, leaf);

	scan->leaf = leaf;
	scan->is_partition = IS_OTHER_REL(rel);
	scan->rewrite = keys->rewrite;
	px_keep_template(root, rel, path, conditions, scan);
	return plan;
}
