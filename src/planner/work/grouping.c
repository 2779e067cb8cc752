/*
 * grouping.c
 *	  Decides what the shards are to aggregate.
 *
 *   Aggregate                    the query's grouping, over the parts
 *     ->  joins, if only one of their tables is grouped first
 *           ->  Append
 *                 ->  Foreign Scan   a member's groups
 *
 * The members' groups may be finer than the query's, since they are grouped again.  So
 * where an expression cannot be sent, its columns serve as keys in its place.  DISTINCT
 * is a grouping without aggregates.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/paths.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "side_effects.h"
#include "planner/paths/cost.h"
#include "planner/paths/premise.h"
#include "planner/paths/pushdown.h"
#include "planner/work/eager.h"
#include "planner/work/final.h"
#include "planner/work/grouping.h"
#include "planner/work/partial.h"
#include "planner/work/work.h"

/* The relation whose members are grouped: the grouping's input, or a table of it. */
typedef struct Source
{
	const PxGrouping *grouping;
	const PxColocations *colocations;
	RelOptInfo *rel;
	List *members;
	const RelOptInfo *model; /* a member that can take work */
	bool may_split_distinct;
} Source;

/* Are equal values of the column the same in every way, as 1.0 and 1.00 are not? */
static bool
equal_means_identical(const Var *column)
{
	if (OidIsValid(column->varcollid) &&
		!get_collation_isdeterministic(column->varcollid))
		return false;
	switch (column->vartype)
	{
		case BOOLOID:
		case BYTEAOID:
		case DATEOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case TEXTOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case UUIDOID:
		case VARCHAROID:
			return true;
		case BPCHAROID:
		case NUMERICOID:
			return column->vartypmod >= 0;
		default:
			return type_is_enum(column->vartype);
	}
}

static bool
is_beneath_joins(const Source *source)
{
	return source->rel != source->grouping->input;
}

static bool
can_send(const Source *source, Expr *expr)
{
	PlannerInfo *root = source->grouping->root;

	return bms_is_subset(pull_varnos(root, (Node *) expr), source->rel->relids) &&
		   px_can_send(root, source->model, expr);
}

static bool
has_usual_equality(Node *expr, const SortGroupClause *clause)
{
	return clause->eqop == lookup_type_cache(exprType(expr), TYPECACHE_EQ_OPR)->eq_opr;
}

/* Are the rows that agree in these expressions all in one member? */
static bool
keys_decide_member(const Source *source, const List *keys)
{
	return !is_beneath_joins(source) &&
		   px_keys_decide_member(source->grouping->root, source->colocations, source->rel,
								 keys);
}

static List *
inputs_of(const Aggref *call)
{
	List *args = get_tlist_exprs(call->args, true);

	return call->aggfilter != NULL ? lappend(args, call->aggfilter) : args;
}

/* Core may call "NULL = ANY (array)" strict, though it is false for an empty one. */
static bool
has_array_test(Node *node, void *arg)
{
	return node != NULL && (IsA(node, ScalarArrayOpExpr) ||
							expression_tree_walker(node, has_array_test, arg));
}

/* A part covers the rows that the joins remove, and not those that they make up. */
static bool
may_precede_joins(const Source *source, const Aggref *call)
{
	Node *args = (Node *) get_tlist_exprs(call->args, true);

	if (px_aggregate_may_overflow(call) ||
		(px_expression_hazards((Node *) inputs_of(call)) & PX_HAZARD_FAILS))
		return false;
	return !px_may_be_absent(source->grouping->root, source->rel) ||
		   (contain_var_clause(args) && !contain_nonstrict_functions(args) &&
			!has_array_test(args, NULL));
}

/* Distinct values add up if no two members have the same in one group. */
static bool
may_be_part(const Aggref *call, const void *arg)
{
	const Source *source = arg;
	ListCell *lc;

	if (is_beneath_joins(source) && !may_precede_joins(source, call))
		return false;
	if (call->aggdistinct != NIL &&
		!(source->may_split_distinct && call->aggorder == NIL &&
		  keys_decide_member(source,
							 list_concat_copy(source->grouping->keys,
											  get_tlist_exprs(call->args, true)))))
		return false;
	foreach(lc, inputs_of(call))
	{
		if (!can_send(source, lfirst(lc)))
			return false;
	}
	return true;
}

/* The query's keys that a shard would group by as the query does. */
static List *
keys_to_send(const Source *source)
{
	List *keys = NIL;
	ListCell *key;
	ListCell *clause;

	forboth(key, source->grouping->keys, clause, source->grouping->clauses)
	{
		if (contain_var_clause(lfirst(key)) &&
			has_usual_equality(lfirst(key), lfirst(clause)) &&
			can_send(source, lfirst(key)))
			keys = list_append_unique(keys, lfirst(key));
	}
	return keys;
}

/* Adds the source's columns among these.  Returns false if one cannot be a key. */
static bool
add_keys(PxPartial *partial, const Source *source, List *columns)
{
	ListCell *lc;

	foreach(lc, list_difference((List *) px_beneath_joins((Node *) columns, source->rel),
								partial->split->labels))
	{
		Var *column = lfirst(lc);

		if (!bms_is_member((int) column->varno, source->rel->relids))
			continue;
		if (!equal_means_identical(column))
			return false;
		partial->keys = list_append_unique(partial->keys, column);
	}
	return true;
}

/* A shard may compute it for a group that a condition which stays here rules out. */
static bool
is_self_contained(Node *expr)
{
	return px_can_compute_ahead(expr) && !px_may_fail_after_grouping(expr) &&
		   !contain_mutable_functions(expr) && bms_is_empty(px_exec_params_of(expr));
}

/* The first N of all the groups are among the first N of each member's. */
static PxTop
top_of(const PxGrouping *grouping)
{
	const PlannerInfo *root = grouping->root;
	const Query *query = root->parse;
	PxTop top = {px_constant_limit(query),
				 get_sortgrouplist_exprs(query->sortClause, root->processed_tlist),
				 query->sortClause};

	if (top.count == 0 || query->hasWindowFuncs ||
		(query->distinctClause != NIL && grouping->clauses != query->distinctClause) ||
		!is_self_contained((Node *) top.exprs))
		return (PxTop){0};
	return top;
}

/* Returns false if there is no such grouping of the members. */
static bool
describe_partial(const Source *source, PxPartial *partial)
{
	const PxGrouping *grouping = source->grouping;
	PxSplitRules rules = {source->rel, px_first_table(grouping->root, source->rel),
						  may_be_part, source};
	PxSplit *split = px_split_aggregates(
		(Node *) list_make2(grouping->target->exprs, grouping->having), &rules);
	List *given = is_beneath_joins(source) ? NIL : keys_to_send(source);
	bool has_same_groups;

	*partial =
		(PxPartial){list_copy(given), split, .may_guess = !is_beneath_joins(source)};
	if (split == NULL ||
		(is_beneath_joins(source) &&
		 !add_keys(partial, source, px_joined_columns(source->rel))) ||
		!add_keys(partial, source, px_columns_besides(grouping, split->combined, given)))
		return false;

	/* A key that is computed here may tell apart values that another takes for equal. */
	if (!add_keys(partial, source,
				  pull_var_clause((Node *) list_difference(grouping->keys, given),
								  PVC_RECURSE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS)))
		return false;

	/* Without keys even an empty member has a group, as only its parts can tell. */
	if (partial->keys == NIL && (grouping->clauses != NIL || is_beneath_joins(source) ||
								 split->parts == NIL || split->reads_rows))
		return false;

	has_same_groups = list_difference(partial->keys, grouping->keys) == NIL;
	if (has_same_groups && keys_decide_member(source, partial->keys) &&
		list_difference(grouping->keys, partial->keys) == NIL &&
		is_self_contained((Node *) grouping->having))
	{
		partial->having = grouping->having;
		partial->top = top_of(grouping);
	}
	return has_same_groups || !split->has_distinct_part;
}

/* The executor checks the right to call the aggregates that it runs, and no others. */
static bool
can_stand_in(const Source *source, const PxPartial *partial)
{
	const PxGrouping *grouping = source->grouping;
	const PxSplit *split = partial->split;
	List *columns = list_concat_copy(partial->keys, split->labels);

	if (is_beneath_joins(source))
		columns = list_concat(columns, grouping->input->reltarget->exprs);
	return !px_has_too_many_columns(columns) &&
		   px_anyone_may_call(grouping->root,
							  (Node *) list_make4(grouping->target->exprs,
												  grouping->having, split->parts,
												  split->combined));
}

static bool
try_grouping(const Source *source)
{
	PlannerInfo *root = source->grouping->root;
	PxPartial partial;
	Path *parts = describe_partial(source, &partial) && can_stand_in(source, &partial)
					  ? px_make_partial_path(root, source->rel, source->members, &partial)
					  : NULL;

	if (parts != NULL && is_beneath_joins(source))
		parts = px_join_groups(root, source->rel, parts);
	if (parts != NULL)
		px_add_final_paths(source->grouping, partial.split, parts);
	return parts != NULL;
}

/* Returns false if no shard would group the relation's rows. */
static bool
group_members(const PxGrouping *grouping, const PxColocations *colocations,
			  RelOptInfo *rel)
{
	Source source = {grouping, colocations, rel, px_colocated_members(colocations, rel),
					 .may_split_distinct = true};
	ListCell *lc;

	if (source.members == NIL)
		source.members = px_members_of(grouping->root, rel);
	foreach(lc, source.members)
	{
		if (source.model == NULL && px_can_take_work(lfirst(lc)))
			source.model = lfirst(lc);
	}
	if (source.model == NULL)
		return false;
	if (try_grouping(&source))
		return true;
	source.may_split_distinct = false;
	return !is_beneath_joins(&source) && try_grouping(&source);
}

static bool
has_input_that_may_fail(Node *node, void *arg)
{
	if (node != NULL && IsA(node, Aggref))
		return (px_expression_hazards((Node *) inputs_of((Aggref *) node)) &
				PX_HAZARD_FAILS) != 0;
	return expression_tree_walker(node, has_input_that_may_fail, arg);
}

/* Stock may compute the groups in order, and stop before one that would fail. */
static bool
may_be_spared_error(const PxGrouping *grouping)
{
	const PlannerInfo *root = grouping->root;

	return grouping->clauses != NIL && root->tuple_fraction > 0 &&
		   pathkeys_contained_in(root->sort_pathkeys, grouping->pathkeys) &&
		   has_input_that_may_fail(
			   (Node *) list_make2(grouping->target->exprs, grouping->having), NULL);
}

static void
add_paths(PxGrouping *grouping, const PxColocations *colocations)
{
	PlannerInfo *root = grouping->root;
	ListCell *lc;

	/* Nothing is gained if postgres_fdw sends the whole of it. */
	if (!px_level_may_move_work(root) || root->parse->hasTargetSRFs ||
		IS_DUMMY_REL(grouping->input) ||
		IsA(linitial(grouping->output->pathlist), ForeignPath) ||
		may_be_spared_error(grouping))
		return;
	grouping->keys = get_sortgrouplist_exprs(grouping->clauses, root->processed_tlist);
	if (!px_can_compute_ahead((Node *) grouping->keys))
		return;
	foreach(lc, lcons(grouping->input, px_tables_to_group_first(root)))
	{
		if (group_members(grouping, colocations, lfirst(lc)))
			break;
	}
}

/* To be called when core has made its own paths for GROUP BY and the aggregates. */
void
px_add_grouping_paths(PlannerInfo *root, const PxColocations *colocations,
					  RelOptInfo *input, RelOptInfo *output,
					  const GroupPathExtraData *extra)
{
	PxGrouping grouping = {root,
						   input,
						   output,
						   output->reltarget,
						   root->parse->groupClause,
						   .having = (List *) extra->havingQual,
						   .pathkeys = px_group_pathkeys(root)};

	if (!IS_OTHER_REL(input) && root->parse->groupingSets == NIL)
		add_paths(&grouping, colocations);
}

/* The same for DISTINCT. */
void
px_add_distinct_paths(PlannerInfo *root, const PxColocations *colocations,
					  RelOptInfo *input, RelOptInfo *output)
{
	PxGrouping grouping = {root,
						   input,
						   output,
						   input->cheapest_total_path->pathtarget,
						   root->parse->distinctClause,
						   .pathkeys = root->distinct_pathkeys};

	/* If WHERE makes every key a constant, core stops at the first row. */
	if (!IS_UPPER_REL(input) && !root->parse->hasDistinctOn && grouping.pathkeys != NIL)
		add_paths(&grouping, colocations);
}
