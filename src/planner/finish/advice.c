/*
 * advice.c
 *	  Answers the question of demand for plain scans, and for the Appends above them.
 */
#include "postgres.h"

#include <math.h>

#include "optimizer/prep.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "exprs.h"
#include "planner/finish/advice.h"
#include "pushdown/payoff.h"

/* A member that is expected to have no more rows than this is soon read to its end. */
#define FEW_ROWS 100

/* To ask more members than this takes longer than the wait that it may save. */
#define FEW_MEMBERS 16

/*
 * An estimate of still rarer matches, if it were wrong, would cost too many small
 * fetches.
 */
#define GREATEST_RARITY 100000

static PxDemand
demand_of(PxConsumer consumer)
{
	return consumer.may_stop || consumer.join_may_stop ? PX_POSSIBLE : PX_CERTAIN;
}

static List *
bound_of(const Plan *plan, PxConsumer consumer)
{
	if (plan->qual != NIL)
		return NIL;
	if (consumer.first_row_only)
		return list_make1(px_make_bigint(1));
	return consumer.limit_is_bound ? consumer.limit : NIL;
}

static bool
takes_some_rows(const List *bound)
{
	const Const *count = bound != NIL ? linitial(bound) : NULL;

	return count != NULL && IsA(count, Const) && !count->constisnull &&
		   DatumGetInt64(count->constvalue) > 0;
}

static bool
is_write(const PxScan *scan)
{
	return scan->plan->operation != CMD_SELECT ||
		   (scan->rel->subtree != NULL && scan->rel->subtree->writes);
}

static bool
is_large(const PxRel *rel)
{
	return Max(rel->analyzed_rows, rel->facts != NULL ? rel->facts->rows : 0) >=
		   PX_LARGE_TABLE_ROWS;
}

/* "reason" is why the scan is not batched, or NULL if EXPLAIN is not to say. */
PxScanPlan *
px_advice_for_scan(const PxScan *scan, PxConsumer consumer, PxVisibility visibility,
				   const char *reason)
{
	const Plan *plan = &scan->plan->scan.plan;
	PxScanPlan *advice = px_make_node(PxScanPlan);

	advice->reason = reason ? (Node *) makeString(pstrdup(reason)) : NULL;

	/* Such a relation would notice being asked for fewer rows than stock asks for. */
	if (scan->rel->facts == NULL || scan->rel->facts->kind != PX_VOLATILE_RELATION)
		advice->most_rows = bound_of(plan, consumer);
	advice->unsent = px_unsent_of(scan);
	advice->stock_query = scan->stock_query;
	advice->own_filters = scan->own_filters;
	advice->scan_id = plan->plan_node_id;
	advice->visibility = visibility;
	advice->demand = demand_of(consumer);
	advice->is_paced = consumer.client_paced && !scan->has_one_row;
	advice->has_limit = scan->has_limit;
	advice->is_partition = get_rel_relispartition(linitial_oid(scan->rel->tables));

	if (advice->most_rows == NIL && (consumer.may_stop || !consumer.join_may_stop))
	{
		advice->rarity = (int) Min(scan->rarity, GREATEST_RARITY);
		advice->expected_rows =
			(int) Min(ceil(consumer.fraction * plan->plan_rows), INT_MAX);
	}
	advice->writes = is_write(scan);
	advice->locks = scan->locks;

	/*
	 * A shard plans a cursor to start fast, and without workers.  That is stock's way for
	 * stock's queries, but a subtree should finish fast, unless it has no need to finish.
	 */
	if (scan->rel->subtree != NULL && !consumer.may_stop)
	{
		advice->demand = PX_CERTAIN;
		advice->is_one_piece = advice->writes || !is_large(scan->rel) ||
							   !px_may_stop_early(scan->rel->subtree, scan->rel->facts);
	}
	advice->starts_surely = !advice->writes && (advice->demand == PX_CERTAIN ||
												takes_some_rows(advice->most_rows));
	return advice;
}

/* Is the first member likely to have all the rows that are wanted of an Append? */
static bool
first_is_enough(const Plan *append, const List *members, PxConsumer consumer)
{
	double rows = ((Plan *) linitial(members))->plan_rows;
	double wanted = consumer.first_row_only ? 1 : consumer.fraction * append->plan_rows;

	if (rows > FEW_ROWS)
		return rows > 2 * wanted;
	return list_length(members) > FEW_MEMBERS && wanted > 0 && rows > 4 * wanted;
}

/*
 * Returns NULL unless the node's members may be asked side by side.  A read that is
 * opened early would miss what the statement writes meanwhile.  Writes are all run.
 */
PxGangPlan *
px_advice_for_append(const PxAnalysis *analysis, const Plan *plan, PxConsumer consumer)
{
	const List *members;
	const PxScan *first;
	PxGangPlan *advice;

	if (IsA(plan, Append))
		members = ((const Append *) plan)->appendplans;
	else if (IsA(plan, MergeAppend))
		members = ((const MergeAppend *) plan)->mergeplans;
	else
		return NULL;
	if (plan->parallel_aware || members == NIL)
		return NULL;
	first = px_find_scan(analysis->scope, linitial(members));
	if (first != NULL && is_write(first))
		consumer = (PxConsumer){0};
	else if (analysis->effects == PX_EFFECTS_WRITES)
		return NULL;

	advice = px_make_node(PxGangPlan);
	advice->append_id = plan->plan_node_id;
	advice->demand = demand_of(consumer);
	advice->is_paced = consumer.client_paced;
	advice->expects_all = !first_is_enough(plan, members, consumer);

	/* If the first has a match early on, searching the others would take far longer. */
	advice->expects_all &= first == NULL || first->rarity == 0 || !consumer.may_stop;
	advice->expects_all |=
		first != NULL && first->rel->subtree != NULL && !consumer.may_stop;
	return advice;
}

/* Returns NULL unless the node is to lock the rows of some of these PxScans. */
PxLockPlan *
px_advice_for_locks(const PxAnalysis *analysis, const LockRows *plan, const List *scans,
					PxConsumer consumer)
{
	PxLockPlan *advice = px_make_node(PxLockPlan);
	const ListCell *lc;

	foreach(lc, scans)
	{
		ForeignScan *scan = ((PxScan *) lfirst(lc))->plan;
		PlanRowMark *mark = get_plan_rowmark(plan->rowMarks, scan->scan.scanrelid);

		if (mark == NULL)
			continue;
		advice->marks = lappend(advice->marks, mark);
		advice->users = lappend_oid(advice->users,
									px_check_as_user(scan, analysis->statement->rtable));
	}
	advice->is_limited = consumer.only_limit_stops;
	advice->demand = consumer.may_stop && !advice->is_limited ? PX_POSSIBLE : PX_CERTAIN;
	advice->is_paced = consumer.client_paced;
	return advice->marks != NIL ? advice : NULL;
}
