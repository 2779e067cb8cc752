/*
 * partial.c
 *	  Groups each member of a relation where its rows are.
 *
 * A member is a partition, a join of matching partitions, or the relation itself.  One
 * that is local, or whose part cannot or should not be sent, is grouped here.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "parser/parse_oper.h"
#include "utils/fmgroids.h"
#include "utils/selfuncs.h"

#include "planner/paths/cost.h"
#include "planner/paths/premise.h"
#include "planner/work/partial.h"
#include "planner/work/work.h"

/* What a shard must save, in rows and as a factor, to be asked to group. */
#define MIN_ROWS_SAVED 10
#define MIN_SHRINKAGE 2

/* A guess at the size of an aggregate's state. */
#define STATE_BYTES 64

/* What an Agg node costs for these calls. */
AggClauseCosts
px_costs_of_aggregates(PlannerInfo *root, List *calls)
{
	AggClauseCosts costs = {.transitionSpace = (Size) STATE_BYTES * list_length(calls)};
	ListCell *lc;

	foreach(lc, calls)
	{
		QualCost of_args;

		cost_qual_eval(&of_args, lfirst_node(Aggref, lc)->args, root);
		costs.transCost.per_tuple += of_args.per_tuple + cpu_operator_cost;
	}
	return costs;
}

/* Returns false unless all the keys can be hashed. */
static bool
make_clauses(const List *keys, List **clauses)
{
	const ListCell *lc;

	foreach(lc, keys)
	{
		SortGroupClause *clause = makeNode(SortGroupClause);

		clause->tleSortGroupRef = foreach_current_index(lc) + 1;
		get_sort_group_operators(exprType(lfirst(lc)), false, false, false,
								 &clause->sortop, &clause->eqop, NULL, &clause->hashable);
		*clauses = lappend(*clauses, clause);
	}
	return grouping_is_hashable(*clauses);
}

/* Does it map whole ranges of its argument to one value? */
static bool
is_coarse(const Node *key)
{
	switch (IsA(key, FuncExpr) ? ((const FuncExpr *) key)->funcid
			: IsA(key, OpExpr) ? ((const OpExpr *) key)->opfuncid
							   : InvalidOid)
	{
		case F_DATE_TIMESTAMP:
		case F_DATE_TRUNC_TEXT_TIMESTAMP:
		case F_DATE_PART_TEXT_TIMESTAMP:
		case F_EXTRACT_TEXT_TIMESTAMP:
		case F_INT4MOD:
		case F_INT8MOD:
			return true;
		default:
			return IsA(key, CaseExpr);
	}
}

/* Core takes an expression to have as many values as its columns. */
static double
estimate_groups(PlannerInfo *root, const List *keys, double rows)
{
	List *others = NIL;
	double groups = 1;
	const ListCell *lc;

	foreach(lc, keys)
	{
		if (is_coarse(lfirst(lc)))
			groups *=
				Min(estimate_num_groups(root, list_make1(lfirst(lc)), rows, NULL, NULL),
					DEFAULT_NUM_DISTINCT);
		else
			others = lappend(others, lfirst(lc));
	}
	return Min(groups * estimate_num_groups(root, others, rows, NULL, NULL),
			   clamp_row_est(rows));
}

/*
 * The rows that are to be grouped.  Core underestimates a join on several columns, so one
 * is taken to have as many as its smallest table.
 */
static double
rows_to_group(const PlannerInfo *root, const RelOptInfo *member)
{
	return Max(member->rows, px_fewest_rows(root, member->relids, NULL));
}

static PxPart
describe_part(PlannerInfo *root, RelOptInfo *member, const PxPartial *partial,
			  List *clauses)
{
	List *all =
		(List *) px_in_terms_of(root,
								(Node *) list_make4(partial->keys, partial->split->parts,
													partial->having, partial->top.exprs),
								member);

	return (PxPart){
		member,		 linitial(all),
		clauses,	 lsecond(all),
		lthird(all), {partial->top.count, lfourth(all), partial->top.clauses}};
}

static bool
is_worth_sending(PlannerInfo *root, RelOptInfo *member, double rows, double groups,
				 bool may_guess)
{
	const PxRel *px = px_rel(member);

	if (groups * MIN_SHRINKAGE > rows)
		return false;
	if (px->analyzed_rows < 0)
		return may_guess && px->discount == 0;
	return rows - groups >= MIN_ROWS_SAVED &&
		   (px->discount == 0 || px_can_search_for_each_key(root, member));
}

/* Returns NULL if the part cannot be sent, or is not worth it. */
static Path *
make_remote_path(PlannerInfo *root, const PxPart *part, bool may_guess)
{
	RelOptInfo *member = part->member;
	double rows = rows_to_group(root, member);
	double groups =
		clamp_row_est(estimate_groups(root, part->keys, rows) *
					  clauselist_selectivity(root, part->having, 0, JOIN_INNER, NULL));

	if (part->top.count > 0)
		groups = Min(groups, (double) part->top.count);
	if (!px_can_take_work(member) ||
		!is_worth_sending(root, member, rows, groups, may_guess))
		return NULL;
	return (Path *) px_make_part_path(root, part, Min(groups, member->rows),
									  px_cost_of_remote_groups(member, groups / rows));
}

static Path *
make_local_path(PlannerInfo *root, const PxPart *part)
{
	RelOptInfo *member = part->member;
	AggClauseCosts costs = px_costs_of_aggregates(root, part->calls);
	PathTarget *input = px_make_target(
		root, part->keys, pull_var_clause((Node *) part->calls, PVC_RECURSE_AGGREGATES));

	return (Path *) create_agg_path(
		root, member,
		(Path *) create_projection_path(root, member, member->cheapest_total_path, input),
		px_make_target(root, part->keys, part->calls),
		part->keys != NIL ? AGG_HASHED : AGG_PLAIN, AGGSPLIT_SIMPLE, part->clauses, NIL,
		&costs, estimate_groups(root, part->keys, member->rows));
}

/*
 * Returns a path for the groups of all the relation's members, whose columns are the keys
 * and then the labels.  Returns NULL if no shard would do any of the work.
 */
Path *
px_make_partial_path(PlannerInfo *root, RelOptInfo *rel, List *members,
					 const PxPartial *partial)
{
	List *clauses = NIL;
	List *paths = NIL;
	bool sends_any = false;
	ListCell *lc;

	if (!make_clauses(partial->keys, &clauses))
		return NULL;
	foreach(lc, members)
	{
		PxPart part = describe_part(root, lfirst(lc), partial, clauses);
		Path *path = make_remote_path(root, &part, partial->may_guess);

		/* A hashed Agg cannot compute that. */
		if (path == NULL && partial->split->has_distinct_part)
			return NULL;
		sends_any |= path != NULL;
		paths = lappend(paths, path != NULL ? path : make_local_path(root, &part));
	}
	if (!sends_any)
		return NULL;
	return px_append_as(
		root, rel, paths,
		px_make_target(root, NIL,
					   list_concat_copy(partial->keys, partial->split->labels)));
}
