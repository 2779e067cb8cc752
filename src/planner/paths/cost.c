/*
 * cost.c
 *	  Puts the model of timing.c into the planner's units.
 */
#include "postgres.h"

#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"

#include "fdw/private.h"
#include "planner/paths/cost.h"
#include "planner/rewrite/label.h"
#include "remote/timing.h"
#include "settings.h"

/* By which cpu_tuple_cost is a tenth of a microsecond. */
#define US_PER_COST 10.0

/* Batching must be this much cheaper than stock's plan to displace it. */
#define MARGIN 1.25

#define REPLAY_US 0.3		 /* to run the inner plan from the cache */
#define TINY_TABLE_ROWS 1000 /* too few for an index to matter */
#define MAX_BOUND 1000000

#define HASH_ROW_US 0.1	 /* for a shard to group or join a row */
#define MOVED_ROW_US 1.2 /* to print, send and convert one */

/* The part of a scan's cost that does not come of sending its rows. */
#define SEARCH_SHARE 0.3

/* A key that selects this share of a table pays for reading all of it. */
#define WIDE_KEY_SHARE 0.02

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
	PxTiming timing = timing_of(rel, keys);
	const AppendRelInfo *link = parent_link(root, rel->relid);

	if (link != NULL)
		timing.latency_us /= Max(root->simple_rel_array[link->parent_relid]->nparts, 1);
	return timing;
}

static bool
is_partition_key(const RelOptInfo *parent, const List *columns)
{
	const Var *first = parent->part_scheme ? linitial(parent->partexprs[0]) : NULL;

	return first != NULL && IsA(first, Var) && list_member_int(columns, first->varattno);
}

/* One key in how many reaches this partition? */
double
px_pruning_factor(PlannerInfo *root, const RelOptInfo *rel, const PxKeys *keys)
{
	const List *columns = keys->columns;
	double factor = 1;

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
 * Core must never compare a masked enum column, as text, with its statistics.  It need
 * not while the selectivity is cached, but a partitionwise join's copy of a condition has
 * none.
 */
static bool
can_be_estimated(const RestrictInfo *condition)
{
	return condition->norm_selec >= 0 || !px_is_masked((Node *) condition->clause);
}

/* The share of the table that passes the conditions that are sent, but for the keyed. */
double
px_pull_fraction(PlannerInfo *root, RelOptInfo *rel, const List *keyed)
{
	List *sent = NIL;
	ListCell *lc;

	foreach(lc, rel->baserestrictinfo)
	{
		if (!list_member_ptr(keyed, lfirst(lc)) &&
			!list_member_ptr(px_local_conditions(rel), lfirst(lc)) &&
			can_be_estimated(lfirst(lc)))
			sent = lappend(sent, lfirst(lc));
	}
	return sent ? clauselist_selectivity(root, sent, (int) rel->relid, JOIN_INNER, NULL)
				: 1;
}

/*
 * The cost of reading the table through postgres_fdw, whose own figure leaves out
 * the round trip for every fetch.  The conditions of any keys given are not sent.
 */
Cost
px_cost_of_pull(PlannerInfo *root, RelOptInfo *rel, const PxKeys *keys)
{
	PxTiming timing = timing_of(rel, NULL);
	List *unsent = NIL;
	double rows;
	ListCell *lc;

	foreach(lc, keys ? keys->keyed : NIL)
		unsent = lappend(unsent, ((PxKeyed *) lfirst(lc))->original);
	rows = Max(timing.table_rows * px_pull_fraction(root, rel, unsent), 1);

	/* With use_remote_estimate the relation's rows come from the shard. */
	if (px_rel(rel)->analyzed_rows < 0 && rel->pages == 0 && keys == NULL)
		rows = rel->rows;
	return px_time_of_stock_pull(&timing, rows, px_rel(rel)->declared.fetch_size) /
		   US_PER_COST;
}

/* The cost of fetching rows that come from the same server as the table. */
Cost
px_cost_of_transfer(const RelOptInfo *table, double rows)
{
	PxTiming timing = timing_of(table, NULL);

	return px_time_of_transfer(&timing, rows, px_rel(table)->declared.fetch_size) /
		   US_PER_COST;
}

/* Has a survey found that the table can be searched quickly for the conditions' keys? */
bool
px_is_known_to_be_indexed(PlannerInfo *root, RelOptInfo *rel, List *conditions)
{
	const PxKeys *keys;

	if (px_rel(rel)->facts == NULL)
		return false;
	keys = px_find_keys(root, rel, conditions);
	return px_find_shape(px_rel(rel)->facts, keys->shape) != NULL &&
		   !px_lacks_index(rel, keys);
}

/*
 * May a correlated relation be searched once for each key?  Its rows can be fetched for
 * many keys in one scan, but its aggregates cannot.
 */
bool
px_can_search_for_each_key(PlannerInfo *root, RelOptInfo *rel)
{
	return IS_SIMPLE_REL(rel) &&
		   (rel->rows >= WIDE_KEY_SHARE * rel->tuples ||
			px_is_known_to_be_indexed(root, rel, rel->baserestrictinfo));
}

/* What it costs the shard to find the relation's rows. */
static Cost
cost_of_search(const RelOptInfo *rel)
{
	const PxRel *px = px_rel(rel);
	Cost by_share = SEARCH_SHARE * rel->cheapest_total_path->total_cost;
	PxTiming timing = shared_timing_of(px->root, rel, NULL);

	if (px->remote_cost > 0)
		return px->remote_cost;
	return IS_SIMPLE_REL(rel)
			   ? Min((timing.latency_us + timing.scan_us) / US_PER_COST, by_share)
			   : by_share;
}

/*
 * What it costs to fetch the relation's rows.  Its path's cost may be for stock's way of
 * fetching, which is dearer than that of work that we move.
 */
static Cost
cost_of_sending(const RelOptInfo *rel)
{
	return Min(Max(rel->cheapest_total_path->total_cost - cost_of_search(rel), 0),
			   rel->rows * MOVED_ROW_US / US_PER_COST);
}

/* The cost of having the shard group the rows, and fetching that share of them. */
Cost
px_cost_of_remote_groups(const RelOptInfo *rel, double share)
{
	Cost of_rows = cost_of_sending(rel);
	Cost of_grouping = Min(rel->rows * HASH_ROW_US / US_PER_COST, SEARCH_SHARE * of_rows);

	return PX_PUSHDOWN_BIAS * (cost_of_search(rel) + of_grouping + of_rows * share);
}

/*
 * The cost of having the shard run a join, and fetching its rows.  Notes the first in the
 * relation.  postgres_fdw's own figure is for comparing every row with every other.
 */
Cost
px_cost_of_remote_join(RelOptInfo *join, const RelOptInfo *outer, const RelOptInfo *inner)
{
	PxRel *px = px_rel(join);
	double inputs = outer->rows + inner->rows;

	px->remote_cost = cost_of_search(outer) + cost_of_search(inner) +
					  inputs * HASH_ROW_US / US_PER_COST;
	return px->remote_cost +
		   (cost_of_sending(outer) + cost_of_sending(inner)) * join->rows / inputs;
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
int
px_constant_limit(const Query *query)
{
	int64 count = limit_term(query->limitCount);
	int64 offset = limit_term(query->limitOffset);

	return count > 0 && offset >= 0 && query->limitOption != LIMIT_OPTION_WITH_TIES
			   ? (int) (count + offset)
			   : 0;
}

/*
 * The most rows that the query's LIMIT can take from this path, or 0.  The first
 * N of a union are among the first N of its parts, so partitions qualify too.
 * The caller must see to it that the scan has no local filter.
 */
int
px_row_bound(PlannerInfo *root, const RelOptInfo *rel, const Path *path)
{
	const Query *query = root->parse;

	/* limit_tuples is negative above grouping. */
	if (root->limit_tuples < 1 || query->rowMarks != NIL ||
		bms_membership(root->all_baserels) != BMS_SINGLETON || !IS_SIMPLE_REL(rel) ||
		!pathkeys_contained_in(root->sort_pathkeys, path->pathkeys))
		return 0;
	return px_constant_limit(query);
}

/* add_path() frees the paths that it rejects, so costs are set before it sees them. */
List *
px_take_paths(RelOptInfo *rel)
{
	List *paths = rel->pathlist;

	rel->pathlist = NIL;
	return paths;
}

/* Adds paths that have been taken, at other costs.  Only a pull bears the surcharge. */
void
px_add_adjusted(RelOptInfo *rel, List *paths, double factor, Cost surcharge)
{
	ListCell *lc;

	foreach(lc, paths)
	{
		Path *path = lfirst(lc);

		path->startup_cost *= factor;
		path->total_cost *= factor;
		if (bms_equal(PATH_REQ_OUTER(path), rel->lateral_relids))
			path->total_cost += surcharge;
		add_path(rel, path);
	}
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

		if (other != NULL && other != rel &&
			(rel == NULL || !bms_is_member(relid, rel->top_parent_relids)) &&
			(fewest == 0 || other->rows < fewest))
			fewest = other->rows;
	}
	return Max(fewest, 1);
}
