/*
 * cost.c
 *	  Finds the ways to parameterize a foreign scan, and what each costs.
 */
#include "postgres.h"

#include "optimizer/appendinfo.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "partitioning/partbounds.h"

#include "compat.h"
#include "fdw_private.h"
#include "planner/cost.h"
#include "planner/filter.h"
#include "planner/remote_rel.h"
#include "pushdown/placement.h"
#include "remote/timing.h"
#include "settings.h"

/*
 * ------------------------------------------------------------
 * Puts the model of remote/timing.c into the planner's units.
 * ------------------------------------------------------------
 */

/* By which cpu_tuple_cost is a tenth of a microsecond. */
#define US_PER_COST 10.0

/* Batching must be this much cheaper than stock's plan to displace it. */
#define MARGIN 1.25

#define REPLAY_US 0.3		 /* to run the inner plan from the cache */
#define TINY_TABLE_ROWS 1000 /* too few for an index to matter */
#define MAX_BOUND 1000000

static PxTiming
timing_of(const RelOptInfo *rel, const PxKeys *keys)
{
	const PxTableFacts *facts = px_rel(rel)->facts;

	return px_timing(facts, keys ? px_find_shape(facts, keys->shape) : NULL,
					 px_rel(rel)->analyzed_rows);
}

/* Is the table known to be large, and to have no index for these keys? */
bool
px_lacks_index(const RelOptInfo *rel, const PxKeys *keys)
{
	PxTiming timing = timing_of(rel, keys);

	return timing.unindexed_us > 0 && timing.table_rows > TINY_TABLE_ROWS;
}

static const AppendRelInfo *
parent_link(const PlannerInfo *root, Index relid)
{
	return root->append_rel_array ? root->append_rel_array[relid] : NULL;
}

/* A table's partitions are asked side by side, so they share the wait. */
static PxTiming
shared_timing_of(const PlannerInfo *root, const RelOptInfo *rel, const PxKeys *keys)
{
	const PxSubtree *subtree = px_rel(rel)->subtree;
	const AppendRelInfo *link = parent_link(root, rel->relid);
	PxTiming timing = timing_of(rel, keys);

	if (subtree != NULL)
		timing.latency_us /= list_length(subtree->placement.members);
	else if (link != NULL)
		timing.latency_us /= Max(root->simple_rel_array[link->parent_relid]->nparts, 1);
	return timing;
}

static bool
is_partition_key(const RelOptInfo *parent, const List *columns)
{
	const Var *first = parent->part_scheme ? linitial(parent->partexprs[0]) : NULL;

	return first != NULL && IsA(first, Var) && list_member_int(columns, first->varattno);
}

static bool
prunes_members(const PxSubtree *subtree, const List *outputs)
{
	List *columns = NIL;
	const ListCell *lc;

	foreach(lc, outputs)
		columns =
			lappend_int(columns, list_nth_int(subtree->key_columns, lfirst_int(lc) - 1));
	return subtree->placement.anchor != NULL &&
		   (subtree->placement.key_tests != NIL ||
			is_partition_key(subtree->placement.anchor->rel, columns));
}

/* One key in how many reaches this partition? */
double
px_pruning_factor(PlannerInfo *root, const RelOptInfo *rel, const PxKeys *keys)
{
	const List *columns = keys->columns;
	const PxSubtree *subtree = px_rel(rel)->subtree;
	double factor = 1;

	if (subtree != NULL)
		return prunes_members(subtree, columns) ? list_length(subtree->placement.members)
												: 1;
	for (const AppendRelInfo *link = parent_link(root, rel->relid); link != NULL;
		 link = parent_link(root, link->parent_relid))
	{
		const RelOptInfo *parent = find_base_rel(root, (int) link->parent_relid);
		List *parent_columns = NIL;
		const ListCell *lc;

		foreach(lc, columns)
		{
			if (lfirst_int(lc) > 0 && lfirst_int(lc) <= link->num_child_cols)
				parent_columns =
					lappend_int(parent_columns, link->parent_colnos[lfirst_int(lc) - 1]);
		}
		columns = parent_columns;
		if (is_partition_key(parent, columns))
			factor *= parent->nparts;
	}
	return factor;
}

/*
 * The share of a batch that one rescan bears, if there are "loops" of them and
 * this one returns "rows".  The planner adds up all of an Append's children,
 * though a key may reach only one and their trips are taken together.
 *
 * A batch_size below the default is the user's choice, and is not held against
 * batching.
 */
Cost
px_cost_of_key(PlannerInfo *root, const RelOptInfo *rel, const PxKeys *keys, double rows,
			   double loops)
{
	PxTiming timing = shared_timing_of(root, rel, keys);
	double share = 1 / px_pruning_factor(root, rel, keys);
	double batches = 1 / Min(Max(loops, 1), Max(px_batch_size, PX_DEFAULT_BATCH_SIZE));
	bool one_scan = keys->any_column != InvalidAttrNumber;

	return (px_time_of_keys(&timing, share, batches, rows * share, one_scan) +
			REPLAY_US * share) *
		   MARGIN / US_PER_COST;
}

/*
 * The share of the table that the relation returns, if the keyed conditions are not sent.
 */
double
px_pull_fraction(PlannerInfo *root, RelOptInfo *rel, const PxKeys *keys)
{
	const PxRel *px = px_rel(rel);
	List *sent = list_copy(px_filters_of(rel)->sent);
	double fraction;
	ListCell *lc;

	foreach(lc, keys ? keys->keyed : NIL)
		sent = list_delete_ptr(sent, ((PxKeyed *) lfirst(lc))->original);
	fraction = clauselist_selectivity(root, sent, px->varno, JOIN_INNER, NULL);
	return px->subtree != NULL
			   ? fraction * rel->tuples / Max(timing_of(rel, NULL).table_rows, 1)
			   : fraction;
}

/* The cost of reading the relation.  The conditions of any keys given are not sent. */
Cost
px_cost_of_pull(PlannerInfo *root, RelOptInfo *rel, const PxKeys *keys)
{
	const PxRel *px = px_rel(rel);
	PxTiming timing = timing_of(rel, NULL);
	double rows = Max(timing.table_rows * px_pull_fraction(root, rel, keys), 1);

	return px_time_of_stock_pull(&timing, rows, px->declared.fetch_size) / US_PER_COST;
}

/* What a pull that feeds a join costs besides, if it locks rows that keys would spare. */
Cost
px_cost_of_needless_locks(PlannerInfo *root, const RelOptInfo *rel)
{
	return px_rel(rel)->reason == NULL && px_locks_of(root, rel).locking != PX_NO_LOCK &&
				   bms_membership(root->all_baserels) == BMS_MULTIPLE
			   ? PX_LOCKING_PULL_US / US_PER_COST
			   : 0;
}

/* The part of a pull's cost which comes before the first row. */
Cost
px_cost_of_first_row(const RelOptInfo *rel)
{
	PxTiming timing = timing_of(rel, NULL);

	return px_time_of_transfer(&timing, 0, px_rel(rel)->declared.fetch_size) /
		   US_PER_COST;
}

/* The cost of asking for one key's rows alone.  No index is counted on unless it is
 * known. */
Cost
px_cost_of_lookup(const RelOptInfo *rel, const List *columns, double rows)
{
	const PxRel *px = px_rel(rel);
	PxTiming timing = timing_of(rel, NULL);
	bool has_index =
		px->facts != NULL && list_intersection_int(px->facts->indexed, columns) != NIL;

	return (px_time_of_transfer(&timing, rows, px->declared.fetch_size) +
			(has_index ? 0 : timing.scan_us)) /
		   US_PER_COST;
}

/* Returns 0 if it is absent, and -1 if it is not known to be at most MAX_BOUND. */
static int64
limit_term(const Node *expr)
{
	const Const *term = (const Const *) expr;

	if (expr == NULL || (IsA(expr, Const) && term->constisnull))
		return 0;
	return IsA(expr, Const) && DatumGetUInt64(term->constvalue) <= MAX_BOUND
			   ? DatumGetInt64(term->constvalue)
			   : -1;
}

/* The most rows that the query's LIMIT and OFFSET take; 0 if unknown or large. */
static int
constant_limit(const Query *query)
{
	int64 count = limit_term(query->limitCount);
	int64 offset = limit_term(query->limitOffset);

	return count > 0 && offset >= 0 && query->limitOption != LIMIT_OPTION_WITH_TIES
			   ? (int) (count + offset)
			   : 0;
}

/*
 * The most rows that the query's LIMIT can take from a scan in that order, or 0.  The
 * first N of a union are among the first N of its parts, so partitions qualify too.  The
 * caller must see to it that the scan has no local filter.
 */
int
px_row_bound(PlannerInfo *root, List *pathkeys)
{
	const Query *query = root->parse;

	/* limit_tuples is negative above grouping. */
	if (root->limit_tuples < 1 || query->rowMarks != NIL ||
		bms_membership(root->all_baserels) != BMS_SINGLETON ||
		!pathkeys_contained_in(root->sort_pathkeys, pathkeys))
		return 0;
	return constant_limit(query);
}

/* The rows of the set's smallest base relation other than "rel", which may be NULL. */
double
px_fewest_rows(const PlannerInfo *root, Relids set, const RelOptInfo *rel)
{
	double fewest = 0;
	int relid = -1;

	while ((relid = bms_next_member(set, relid)) >= 0)
	{
		const RelOptInfo *other = root->simple_rel_array[relid];

		if (other != NULL && (rel == NULL || !bms_is_member(relid, rel->relids)) &&
			(rel == NULL || !bms_is_member(relid, rel->top_parent_relids)) &&
			(fewest == 0 || other->rows < fewest))
			fewest = other->rows;
	}
	return Max(fewest, 1);
}

/*
 * ------------------------------------------------------------
 * Finds the ways in which a foreign table's scan could be parameterized.
 *
 * Deriving a condition from an equivalence class takes time in proportion to its
 * members, and each partition is one.  So a partition's conditions are derived
 * once, for the table at the top, and translated.
 * ------------------------------------------------------------
 */

#define MAX_PARAMETERIZATIONS 16

/* Of many tables that are joined on one key, only the smallest drive others. */
#define SUPPLIES_OF_A_KEY 2

/* Among more partitions than this, one estimate may stand for several. */
#define FEW_PARTITIONS 32

/* The partitioned table whose partitions are being given paths. */
struct PxFamily
{
	const RelOptInfo *top;
	List *params;	 /* its ParamPathInfos */
	int npartitions; /* so far */
	RelOptInfo *last_estimated;
};

/* Makes the place where one partition's work is kept for the next. */
PxFamily *
px_create_family(void)
{
	return palloc0(sizeof(PxFamily));
}

/* Returns NULL unless the relation is a partition of a table that the query names. */
RelOptInfo *
px_partitioned_top(const PlannerInfo *root, const RelOptInfo *rel)
{
	RelOptInfo *top;

	if (rel->reloptkind != RELOPT_OTHER_MEMBER_REL)
		return NULL;
	top = root->simple_rel_array[bms_singleton_member(rel->top_parent_relids)];
	return top->part_scheme != NULL ? top : NULL;
}

static bool
is_in_class(PlannerInfo *root, RelOptInfo *rel, EquivalenceClass *class,
			EquivalenceMember *member, void *wanted)
{
	return class == wanted;
}

/* The relation's join conditions, with those that equivalence classes imply. */
static List *
join_conditions(PlannerInfo *root, RelOptInfo *rel)
{
	List *conditions = list_copy(rel->joininfo);
	int index = -1;

	while (rel->has_eclass_joins &&
		   (index = bms_next_member(rel->eclass_indexes, index)) >= 0)
		conditions = list_concat(conditions, generate_implied_equalities_for_column(
												 root, rel, is_in_class,
												 list_nth(root->eq_classes, index),
												 rel->lateral_referencers));
	return conditions;
}

/* A condition, and the relations that would supply its keys. */
typedef struct Supply
{
	const RestrictInfo *condition;
	Relids set;
	double rows;
	int position;
} Supply;

static int
fewest_rows_first(const ListCell *a, const ListCell *b)
{
	const Supply *left = lfirst(a);
	const Supply *right = lfirst(b);

	if (left->rows != right->rows)
		return left->rows < right->rows ? -1 : 1;
	return left->position - right->position;
}

static List *
find_supplies(PlannerInfo *root, RelOptInfo *rel)
{
	List *supplies = NIL;
	ListCell *lc;

	foreach(lc, join_conditions(root, rel))
	{
		RestrictInfo *condition = lfirst(lc);
		Relids set = bms_difference(condition->clause_relids, rel->relids);

		if (bms_is_empty(set) || !join_clause_is_movable_to(condition, rel))
			continue;
		set = bms_add_members(set, rel->lateral_relids);
		supplies = lappend(supplies, palloc(sizeof(Supply)));
		*(Supply *) llast(supplies) = (Supply){
			condition, set, px_fewest_rows(root, set, rel), list_length(supplies)};
	}
	list_sort(supplies, fewest_rows_first);
	return supplies;
}

/* How many of those before it supply the same key? */
static int
count_rivals(const List *supplies, int position)
{
	const EquivalenceClass *class =
		((Supply *) list_nth(supplies, position))->condition->parent_ec;
	int count = 0;

	for (int i = 0; class != NULL && i < position; i++)
		count += ((Supply *) list_nth(supplies, i))->condition->parent_ec == class;
	return count;
}

/* The sets of relations that could supply keys: each condition's, and one for all. */
static List *
outer_sets(PlannerInfo *root, RelOptInfo *rel)
{
	List *supplies = find_supplies(root, rel);
	List *sets = NIL;
	Relids all = NULL;
	ListCell *lc;

	foreach(lc, supplies)
	{
		Relids set = ((Supply *) lfirst(lc))->set;
		int rivals = count_rivals(supplies, foreach_current_index(lc));

		if (rivals == 0)
			all = bms_add_members(all, set);
		if (rivals < SUPPLIES_OF_A_KEY && list_length(sets) < MAX_PARAMETERIZATIONS)
			sets = lappend(sets, set);
	}
	return list_length(sets) > 1 ? lappend(sets, all) : sets;
}

static List *
derive_parameterizations(PlannerInfo *root, RelOptInfo *rel)
{
	List *result = NIL;
	ListCell *lc;

	foreach(lc, outer_sets(root, rel))
		result = list_append_unique_ptr(result,
										get_baserel_parampathinfo(root, rel, lfirst(lc)));
	return result;
}

static bool
are_close(double a, double b)
{
	return Max(a, b) <= 1.25 * Min(a, b);
}

/* Returns a sibling whose rows for a key can be taken for this partition's, or NULL. */
static RelOptInfo *
sibling_to_estimate_by(PxFamily *family, RelOptInfo *rel)
{
	RelOptInfo *last = family->last_estimated;

	if (++family->npartitions > FEW_PARTITIONS && are_close(rel->rows, last->rows) &&
		are_close(rel->tuples, last->tuples))
		return last;
	family->last_estimated = rel;
	return NULL;
}

static ParamPathInfo *
translate_params(PlannerInfo *root, RelOptInfo *partition, RelOptInfo *top,
				 const ParamPathInfo *of_top, RelOptInfo *sibling)
{
	ParamPathInfo *params = find_param_path_info(partition, of_top->ppi_req_outer);

	if (params != NULL)
		return params;
	params = makeNode(ParamPathInfo);
	*params = *of_top;
	params->ppi_clauses = (List *) px_translate_to_child(
		root, (Node *) of_top->ppi_clauses, partition, top);
	params->ppi_rows =
		sibling != NULL
			? find_param_path_info(sibling, of_top->ppi_req_outer)->ppi_rows
			: get_parameterized_baserel_size(root, partition, params->ppi_clauses);
	partition->ppilist = lappend(partition->ppilist, params);
	return params;
}

/*
 * In a partitionwise join, core cannot pass a placeholder to a nested loop's
 * inner side.  It passes the Vars within it, which the outer side may not emit.
 */
static bool
may_supply_child_placeholder(const PlannerInfo *root, Relids outer)
{
	const ListCell *lc;

	foreach(lc, root->placeholder_list)
	{
		const PlaceHolderInfo *info = lfirst(lc);
		int relid = -1;

		/* Member 0 stands for the select list, which is above every join. */
		if (bms_next_member(info->ph_needed, 0) < 0)
			continue;
		while ((relid = bms_next_member(info->ph_eval_at, relid)) >= 0)
		{
			const RelOptInfo *source = root->simple_rel_array[relid];

			if (source != NULL && source->consider_partitionwise_join &&
				bms_is_member(relid, outer))
				return true;
		}
	}
	return false;
}

static List *
derive_for_partitions(PlannerInfo *root, RelOptInfo *top)
{
	List *result =
		px_may_be_pruned_wrongly(top) ? NIL : derive_parameterizations(root, top);
	ListCell *lc;

	foreach(lc, top->consider_partitionwise_join ? result : NIL)
	{
		if (may_supply_child_placeholder(root,
										 lfirst_node(ParamPathInfo, lc)->ppi_req_outer))
			result = foreach_delete_current(result, lc);
	}
	return result;
}

/* Returns a ParamPathInfo for each set of relations that could supply keys. */
List *
px_parameterizations(PlannerInfo *root, RelOptInfo *rel)
{
	RelOptInfo *top = px_partitioned_top(root, rel);
	PxFamily *family;
	RelOptInfo *sibling;
	List *result = NIL;
	ListCell *lc;

	if (top == NULL)
		return derive_parameterizations(root, rel);
	family = px_rel(rel)->sharing->family;
	if (family->top != top)
		*family = (PxFamily){.top = top, .params = derive_for_partitions(root, top)};
	sibling = sibling_to_estimate_by(family, rel);
	foreach(lc, family->params)
		result = lappend(result, translate_params(root, rel, top, lfirst(lc), sibling));
	return result;
}
