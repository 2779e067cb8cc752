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
#include "planner/paths/cost.h"
#include "planner/paths/sibling.h"
#include "planner/paths/template.h"

typedef struct Template
{
	const Bitmapset *fetched;
	List *pathkeys;
	PxScan scan;
	List *params;
	PxNamelessSql stock_sql;
	PxNamelessSql keyed_sql;
	PxNamelessSql whole_sql; /* if there is such a query */
	List *quals;			 /* positions among the conditions */
	List *recheck_quals;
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

/*
 * Offers a batched scan to the table's later partitions.  Call this before core has
 * the scan, and replaces its outer Vars with Params.
 */
void
px_keep_template(PlannerInfo *root, RelOptInfo *rel, const ForeignPath *path,
				 const List *conditions, const PxScan *scan)
{
	const char *name = px_rel(rel)->declared.name;
	const ForeignScan *plan = scan->plan;
	const PxAccessPlan *access = scan->access;
	Template *template;

	if (px_partitioned_top(root, rel) == NULL || path->fdw_private != NIL)
		return;
	template = palloc(sizeof(Template));
	*template = (Template){
		.fetched = *px_fetched_columns(rel),
		.pathkeys = path->path.pathkeys,
		.scan = *scan,
		.params = plan->fdw_exprs,
		.quals = positions_of(plan->scan.plan.qual, conditions),
		.recheck_quals = positions_of(plan->fdw_recheck_quals, conditions),
	};
	if (px_cut_table_name(px_scan_sql(plan), name, &template->stock_sql) &&
		px_cut_table_name(strVal(access->keyed->sql), name, &template->keyed_sql) &&
		(access->whole == NULL ||
		 px_cut_table_name(strVal(access->whole->sql), name, &template->whole_sql)))
		px_share(px_rel(rel)->sharing->templates, root, rel, conditions, template);
}

static PxQueryPlan *
query_like(const PxQueryPlan *other, const PxNamelessSql *sql, const char *name)
{
	PxQueryPlan *query = palloc(sizeof(PxQueryPlan));

	*query = *other;
	query->sql = (Node *) makeString(px_put_table_name(sql, name));
	return query;
}

static PxAccessPlan *
make_access(PlannerInfo *root, RelOptInfo *rel, const Template *template,
			const List *conditions)
{
	const PxRel *px = px_rel(rel);
	PxAccessPlan *access = palloc(sizeof(PxAccessPlan));
	List *keyed = NIL;
	ListCell *lc;

	*access = *template->scan.access;
	access->tables = px->tables;
	access->keyed = query_like(access->keyed, &template->keyed_sql, px->declared.name);
	if (access->whole == NULL)
		return access;
	access->whole = query_like(access->whole, &template->whole_sql, px->declared.name);
	foreach(lc, access->conditions)
	{
		int position = ((PxConditionPlan *) lfirst(lc))->position;

		keyed = lappend(
			keyed, list_nth(conditions, list_nth_int(template->recheck_quals, position)));
	}
	access->whole_fraction = px_pull_fraction(root, rel, keyed);
	return access;
}

/* Fills in the scan, or returns false if no sibling's will do. */
bool
px_scan_from_template(PlannerInfo *root, RelOptInfo *rel, const ForeignPath *path,
					  List *tlist, const List *conditions, PxScan *scan)
{
	const PxRel *px = px_rel(rel);
	const Template *template =
		px_find_shared(px->sharing->templates, root, rel, conditions);

	if (template == NULL || path->fdw_private != NIL ||
		!bms_equal(*px_fetched_columns(rel), template->fetched) ||
		compare_pathkeys(path->path.pathkeys, template->pathkeys) != PATHKEYS_EQUAL)
		return false;

	*scan = template->scan;
	scan->rel = px;
	scan->access = make_access(root, rel, template, conditions);
	scan->plan = make_foreignscan(
		tlist, clauses_at(template->quals, conditions), rel->relid, template->params,
		px_scan_private_like(template->scan.plan->fdw_private,
							 px_put_table_name(&template->stock_sql, px->declared.name),
							 px->declared.fetch_size),
		NIL, clauses_at(template->recheck_quals, conditions), NULL);
	return true;
}
