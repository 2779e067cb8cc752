/*
 * cost.c
 *	  Says what it costs to send a foreign scan keys, and to pull its rows.
 *
 * The model is that of remote/timing.c, in the planner's units, so the planner and the
 * executor weigh the two alike.  No server is asked.  Core adds up the costs of an
 * Append's members, so each bears only its share of what they do side by side.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"

#include "fdw_private.h"
#include "planner/cost.h"
#include "planner/filter.h"
#include "planner/remote_rel.h"
#include "pushdown/placement.h"
#include "remote/timing.h"
#include "settings.h"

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
