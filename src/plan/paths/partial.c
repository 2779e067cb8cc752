/*
 * partial.c
 *	  Groups each member of a relation where its rows are.
 *
 * A member is a partition, a join of matching partitions, or the relation itself.
 * postgres_fdw is shown a query level that asks for just that member's part, and
 * deparses it as it would any aggregate.  A member that is local, or whose part cannot or
 * should not be sent, is grouped here.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "parser/parse_oper.h"
#include "utils/fmgroids.h"
#include "utils/selfuncs.h"

#include "compat.h"
#include "plan/paths/cost.h"
#include "plan/paths/partial.h"
#include "plan/paths/work.h"

/* What a shard must save, in rows and as a factor, to be asked to group. */
#define MIN_ROWS_SAVED 10
#define MIN_SHRINKAGE 2

/* A guess at the size of an aggregate's state. */
#define STATE_BYTES 64

/* One member's part. */
typedef struct Part
{
	RelOptInfo *member;
	List *clauses; /* a SortGroupClause for each key */
	List *keys;
	List *calls;
	List *having;
	PathTarget *target; /* the keys, and then the calls */
	double groups;
} Part;

/* The tables that hold the rows of a base relation and have not been pruned. */
List *
px_members_of(const PlannerInfo *root, RelOptInfo *rel)
{
	List *members = NIL;

	if (!IS_SIMPLE_REL(rel) || !root->simple_rte_array[rel->relid]->inh)
		return list_make1(rel);
	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		RelOptInfo *other = root->simple_rel_array[i];

		if (other != NULL && bms_equal(other->top_parent_relids, rel->relids) &&
			!root->simple_rte_array[i]->inh && other->pathlist != NIL &&
			!IS_DUMMY_REL(other))
			members = lappend(members, other);
	}
	return members;
}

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

static PathTarget *
make_target(PlannerInfo *root, const List *keys, List *others)
{
	PathTarget *target = create_empty_pathtarget();
	const ListCell *lc;

	foreach(lc, keys)
		add_column_to_pathtarget(target, lfirst(lc), foreach_current_index(lc) + 1);
	add_new_columns_to_pathtarget(target, others);
	return set_pathtarget_cost_width(root, target);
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

static Part
describe_part(PlannerInfo *root, RelOptInfo *member, const PxPartial *partial,
			  List *clauses)
{
	List *all = (List *) px_in_terms_of(
		root, (Node *) list_make3(partial->keys, partial->split->parts, partial->having),
		member);
	Part part = {member, clauses, linitial(all), lsecond(all), lthird(all)};

	part.target = make_target(root, part.keys, part.calls);
	part.groups = estimate_groups(root, part.keys, member->rows);
	return part;
}

static bool
is_worth_sending(PlannerInfo *root, const Part *part, double groups, bool may_guess)
{
	RelOptInfo *member = part->member;
	const PxRel *px = px_rel(member);
	bool is_guess = px->analyzed_rows < 0 && !px->declared.asks_for_estimates;

	if (groups * MIN_SHRINKAGE > member->rows)
		return false;
	if (is_guess)
		return may_guess && px->discount == 0;
	return member->rows - groups >= MIN_ROWS_SAVED &&
		   (px->discount == 0 || px_can_search_for_each_key(root, member));
}

/* The query level, as postgres_fdw is to see it when it plans a scan of the relation. */
PlannerInfo *
px_root_for_scan(PlannerInfo *root, const RelOptInfo *rel)
{
	Query *query = px_rel(rel)->grouping;
	PlannerInfo *shown;

	if (query == NULL)
		return root;
	shown = palloc(sizeof(PlannerInfo));
	*shown = *root;
	shown->parse = query;
	shown->processed_tlist = query->targetList;
	shown->hasHavingQual = query->havingQual != NULL;
	px_set_processed_groups(shown, query->groupClause);
	return shown;
}

static Query *
query_for_part(const PlannerInfo *root, const Part *part)
{
	Query *query = palloc(sizeof(Query));

	*query = *root->parse;
	query->targetList = make_tlist_from_pathtarget(part->target);
	query->groupClause = part->clauses;
	query->hasAggs = part->calls != NIL;
	query->havingQual = (Node *) part->having;
	return query;
}

/* Returns NULL if postgres_fdw will not send the part. */
static Path *
ask_postgres_fdw(PlannerInfo *root, const Part *part, List *premises)
{
	RelOptInfo *member = part->member;
	GroupPathExtraData extra = {.havingQual = (Node *) part->having};

	/* Core takes the scan of a plain upper relation to read all the level's tables. */
	RelOptInfo *grouped = px_make_remote_rel(
		bms_is_subset(root->all_baserels, member->relids) ? RELOPT_UPPER_REL
														  : RELOPT_OTHER_UPPER_REL,
		member, premises);

	grouped->reltarget = part->target;
	px_rel(grouped)->grouping = query_for_part(root, part);
	px_rel(grouped)->stock->GetForeignUpperPaths(
		px_root_for_scan(root, grouped), UPPERREL_GROUP_AGG, member, grouped, &extra);
	return grouped->pathlist != NIL ? linitial(grouped->pathlist) : NULL;
}

/* Returns NULL if the part cannot be sent, or is not worth it. */
static Path *
make_remote_path(PlannerInfo *root, const Part *part, bool may_guess)
{
	RelOptInfo *member = part->member;
	double groups = clamp_row_est(
		part->groups * clauselist_selectivity(root, part->having, 0, JOIN_INNER, NULL));
	Node *work = (Node *) list_make2(part->target->exprs, part->having);
	List *premises = NIL;
	Path *path;

	if (!px_can_take_work(member) || !is_worth_sending(root, part, groups, may_guess) ||
		!px_find_premises(root, member,
						  (Node *) list_make2(work, px_rel(member)->joined_on),
						  &premises))
		return NULL;
	path = ask_postgres_fdw(root, part, premises);
	if (path == NULL)
		return NULL;
	path->rows = groups;
	path->startup_cost = path->total_cost = px_cost_of_remote_groups(member, groups);

	/* Run-time pruning knows the members of an Append by their paths' relations. */
	return (Path *) create_projection_path(root, member, path, part->target);
}

static Path *
make_local_path(PlannerInfo *root, const Part *part)
{
	AggClauseCosts costs = px_costs_of_aggregates(root, part->calls);
	PathTarget *input = make_target(
		root, part->keys, pull_var_clause((Node *) part->calls, PVC_RECURSE_AGGREGATES));

	return (Path *) create_agg_path(
		root, part->member,
		(Path *) create_projection_path(root, part->member,
										part->member->cheapest_total_path, input),
		part->target, part->keys != NIL ? AGG_HASHED : AGG_PLAIN, AGGSPLIT_SIMPLE,
		part->clauses, NIL, &costs, part->groups);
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
		Part part = describe_part(root, lfirst(lc), partial, clauses);
		Path *path = make_remote_path(root, &part, partial->may_guess);

		sends_any |= path != NULL;
		paths = lappend(paths, path != NULL ? path : make_local_path(root, &part));
	}
	if (!sends_any)
		return NULL;
	return px_append_as(
		root, rel, paths,
		make_target(root, NIL, list_concat_copy(partial->keys, partial->split->labels)));
}
