/*
 * template.c
 *	  Makes a partition's batched scan from that of a sibling.
 *
 * postgres_fdw qualifies no column in the scan of one table.  So two scans that
 * are alike, and fetch the same columns in the same order of rows, have the same
 * SQL but for the name after FROM.  Nor do their parameters differ, since none
 * mentions the table.
 */
#include "postgres.h"

#include "optimizer/paths.h"
#include "optimizer/planmain.h"

#include "fdw/deparsed.h"
#include "fdw/private.h"
#include "plan/paths/cost.h"
#include "plan/paths/sibling.h"
#include "plan/paths/template.h"

typedef struct Template
{
	const Bitmapset *fetched;
	List *pathkeys;
	const PxLeafPlan *leaf;
	int rewrite;
	List *params;
	const List *fdw_private;
	PxNamelessSql scan_sql;
	PxNamelessSql table_sql; /* if the leaf has any */
	List *local;			 /* positions among the conditions */
	List *sent;
} Template;

static List *
positions_of(const List *clauses, const List *conditions)
{
	List *positions = NIL;
	const ListCell *lc;

	foreach(lc, clauses)
	{
		int position = 0;

		while (list_nth_node(RestrictInfo, conditions, position)->clause != lfirst(lc))
			position++;
		positions = lappend_int(positions, position);
	}
	return positions;
}

static List *
clauses_at(const List *positions, const List *conditions)
{
	List *clauses = NIL;
	const ListCell *lc;

	foreach(lc, positions)
		clauses = lappend(
			clauses, list_nth_node(RestrictInfo, conditions, lfirst_int(lc))->clause);
	return clauses;
}

/* Call this before core has the scan, and replaces its outer Vars with Params. */
void
px_keep_template(PlannerInfo *root, RelOptInfo *rel, const ForeignPath *path,
				 const List *conditions, const PxScan *scan)
{
	const char *name = px_rel(rel)->declared.name;
	const ForeignScan *plan = scan->plan;
	Template *template;

	if (px_partitioned_top(root, rel) == NULL || path->fdw_private != NIL)
		return;
	template = palloc(sizeof(Template));
	*template = (Template){
		.fetched = *px_fetched_columns(rel),
		.pathkeys = path->path.pathkeys,
		.leaf = scan->leaf,
		.rewrite = scan->rewrite,
		.params = plan->fdw_exprs,
		.fdw_private = plan->fdw_private,
		.local = positions_of(plan->scan.plan.qual, conditions),
		.sent = positions_of(plan->fdw_recheck_quals, conditions),
	};
	if (px_cut_table_name(px_scan_sql(plan), name, &template->scan_sql) &&
		(scan->leaf->table_sql == NULL ||
		 px_cut_table_name(strVal(scan->leaf->table_sql), name, &template->table_sql)))
		px_share(&px_scope->templates, root, rel, conditions, template);
}

static PxLeafPlan *
make_leaf(PlannerInfo *root, RelOptInfo *rel, const Template *template,
		  const List *conditions)
{
	const PxRel *px = px_rel(rel);
	PxLeafPlan *leaf = palloc(sizeof(PxLeafPlan));
	List *keyed = NIL;
	ListCell *lc;

	*leaf = *template->leaf;
	leaf->relid = linitial_oid(px->tables);
	if (leaf->table_sql == NULL)
		return leaf;
	leaf->table_sql =
		(Node *) makeString(px_put_table_name(&template->table_sql, px->declared.name));
	foreach(lc, leaf->keyed_quals)
		keyed = lappend(
			keyed, list_nth(conditions, list_nth_int(template->sent, lfirst_int(lc))));
	leaf->pull_fraction = px_pull_fraction(root, rel, keyed);
	return leaf;
}

/* Returns NULL if no sibling's scan will do. */
ForeignScan *
px_scan_from_template(PlannerInfo *root, RelOptInfo *rel, const ForeignPath *path,
					  List *tlist, const List *conditions)
{
	const PxRel *px = px_rel(rel);
	const Template *template = px_find_shared(px_scope->templates, root, rel, conditions);
	ForeignScan *plan;
	PxScan *scan;

	if (template == NULL || path->fdw_private != NIL ||
		!bms_equal(*px_fetched_columns(rel), template->fetched) ||
		compare_pathkeys(path->path.pathkeys, template->pathkeys) != PATHKEYS_EQUAL)
		return NULL;

	plan = make_foreignscan(
		tlist, clauses_at(template->local, conditions), rel->relid, template->params,
		px_scan_private_like(template->fdw_private,
							 px_put_table_name(&template->scan_sql, px->declared.name),
							 px->declared.fetch_size),
		NIL, clauses_at(template->sent, conditions), NULL);
	scan = px_remember_scan(plan, px);
	scan->leaf = make_leaf(root, rel, template, conditions);
	scan->is_partition = true;
	scan->rewrite = template->rewrite;
	return plan;
}
