/*
 * prefetch.c
 *	  Lets the other members of an Append ride along when one needs rows.
 *
 * If the Append is read to its end, they would all be asked anyway.  If it may not be,
 * asking them may be for nothing.  That is risked only for partitions, which leave no
 * trace, and only once the first member has run out or is expected to.  Their errors are
 * held.
 *
 * Members that write or lock are never asked unless they are needed, and go together only
 * if all can, each in one request.  If that trip has to be undone, they go in turn from
 * then on.
 *
 * Scans that are sure to start ride along too, wherever they stand in the plan.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "miscadmin.h"

#include "executor/activity.h"
#include "executor/prefetch.h"
#include "executor/snapshot.h"
#include "executor/spool.h"
#include "executor/unbatched_scan.h"
#include "remote/xact.h"
#include "settings.h"

struct PxPrefetch
{
	const PxPrefetchPlan *plan;
	PlanState *node;
	int size;
	bool goes_in_turn;
	PlanState **members;
	PxUnbatchedScan **scans; /* NULL where a member has none that can ride along */
};

/* Makes a prefetch group that no scan has joined yet, in the current memory context. */
PxPrefetch *
px_create_prefetch(PlanState *append, const PxPrefetchPlan *plan)
{
	PxPrefetch *prefetch = palloc(sizeof(PxPrefetch));

	*prefetch = (PxPrefetch){.plan = plan, .node = append};
	if (IsA(append, AppendState))
	{
		prefetch->size = ((AppendState *) append)->as_nplans;
		prefetch->members = ((AppendState *) append)->appendplans;
	}
	else
	{
		prefetch->size = castNode(MergeAppendState, append)->ms_nplans;
		prefetch->members = ((MergeAppendState *) append)->mergeplans;
	}
	prefetch->scans = palloc0(prefetch->size * sizeof(PxUnbatchedScan *));
	return prefetch;
}

/* The members that survived start-up pruning. */
int
px_prefetch_size(const PxPrefetch *prefetch)
{
	return prefetch->size;
}

/* The child that the node runs as soon as it is run itself, or NULL. */
static PlanState *
sure_child(PlanState *node)
{
	switch (nodeTag(node))
	{
		case T_SubqueryScanState:
			return ((SubqueryScanState *) node)->subplan;
		case T_ResultState:
			return ((ResultState *) node)->resconstantqual ? NULL : outerPlanState(node);
		case T_SortState:
		case T_IncrementalSortState:
		case T_AggState:
		case T_UniqueState:
			return outerPlanState(node);
		default:
			return NULL;
	}
}

/* The node that is sure to run when that member does; of use if it is a foreign scan. */
PlanState *
px_prefetch_member_scan(const PxPrefetch *prefetch, int member)
{
	PlanState *node = prefetch->members[member];

	while (sure_child(node) != NULL)
		node = sure_child(node);
	return node;
}

/*
 * Makes the scan, which is what px_prefetch_member_scan() returned, one of the prefetch
 * group.
 */
void
px_enlist(PxPrefetch *prefetch, int member, PxUnbatchedScan *unbatched)
{
	prefetch->scans[member] = unbatched;
}

static bool
is_merge(const PxPrefetch *prefetch)
{
	return IsA(prefetch->node, MergeAppendState);
}

/* Those that pruning has left for this rescan.  One is running, so that is known. */
static const Bitmapset *
valid_members(const PxPrefetch *prefetch)
{
	return IsA(prefetch->node, AppendState)
			   ? ((AppendState *) prefetch->node)->as_valid_subplans
			   : ((MergeAppendState *) prefetch->node)->ms_valid_subplans;
}

/*
 * Core would do this when it next ran the member, and so close what we had opened.  What
 * a rescan allocates must outlast the row that is being fetched.
 */
static void
catch_up_on_rescans(PlanState *node)
{
	MemoryContext caller = MemoryContextSwitchTo(node->state->es_query_cxt);

	for (; node != NULL; node = sure_child(node))
	{
		if (node->chgParam != NULL)
			ExecReScan(node);
	}
	MemoryContextSwitchTo(caller);
}

static PxDemand
demand_for_members(const PxPrefetch *prefetch)
{
	return prefetch->plan->is_paced && px_rows_still_wanted(prefetch->node->state) >= 0
			   ? PX_POSSIBLE
			   : prefetch->plan->demand;
}

static bool
has_room_for_another(const List *siblings)
{
	return list_length(siblings) < work_mem / 2 / PX_SMALLEST_SHARE_KB;
}

static bool
can_ride(PxUnbatchedScan *unbatched)
{
	/* Stock might declare its cursor after this savepoint has been rolled back. */
	if (unbatched->cursor == NULL && px_is_in_later_savepoint(unbatched->scan))
		return false;
	return px_enable_pipelining && px_can_fetch_early(unbatched);
}

/* May the scan be asked now, though its turn has not come? */
static bool
may_ride(const PxPrefetch *prefetch, PxUnbatchedScan *unbatched, PxDemand demand)
{
	/*
	 * What is risked is a partition's first rows, or its next in a merge.  A shared
	 * cursor could not hold its error, and others would notice its locks.
	 */
	if (demand == PX_POSSIBLE &&
		(!unbatched->plan->is_partition || unbatched->scan->shared != NULL ||
		 unbatched->locks || (unbatched->cursor != NULL && !is_merge(prefetch))))
		return false;
	return can_ride(unbatched);
}

static bool
is_alike(const PxUnbatchedScan *a, const PxUnbatchedScan *b)
{
	return a->locks == b->locks && a->writes == b->writes;
}

static List *
find_siblings(const PxPrefetch *prefetch, const PxUnbatchedScan *empty, PxDemand demand,
			  bool may_be_replaced)
{
	const Bitmapset *valid = valid_members(prefetch);
	int member = bms_next_member(valid, -1);
	bool is_later = is_merge(prefetch);
	List *siblings = NIL;

	if (demand == PX_POSSIBLE && !is_later && !prefetch->plan->expects_all &&
		member >= 0 && prefetch->scans[member] == empty)
		return NIL;
	for (; member >= 0 && has_room_for_another(siblings);
		 member = bms_next_member(valid, member))
	{
		PxUnbatchedScan *unbatched = prefetch->scans[member];

		is_later |= unbatched == empty;
		if (unbatched == empty || !is_later)
			continue;
		if (unbatched != NULL && (!may_be_replaced || unbatched->is_repeatable) &&
			is_alike(unbatched, empty))
		{
			catch_up_on_rescans(prefetch->members[member]);
			if (may_ride(prefetch, unbatched, demand))
			{
				siblings = lappend(siblings, unbatched);
				continue;
			}
		}
		/* No lock is to be held on a later member while this one is waited for. */
		if (px_unbatched_scan_contends(empty))
			break;
	}
	return siblings;
}

/* Adds those of the scans that have yet to start. */
static List *
add_independents(List *siblings, const PxUnbatchedScan *empty, const List *independents,
				 bool may_be_replaced)
{
	const ListCell *lc;

	foreach(lc, empty->cursor == NULL &&
						px_rows_still_wanted(empty->scan->node->ss.ps.state) < 0
					? independents
					: NIL)
	{
		PxUnbatchedScan *unbatched = lfirst(lc);

		if (unbatched != empty && unbatched->cursor == NULL &&
			!px_unbatched_scan_contends(unbatched) &&
			!list_member_ptr(siblings, unbatched) && has_room_for_another(siblings) &&
			(!may_be_replaced || unbatched->is_repeatable) && can_ride(unbatched))
			siblings = lappend(siblings, unbatched);
	}
	return siblings;
}

/* How many of the refills may go together, if they write or lock. */
static int
count_contenders(const PxRefill *refills, int count)
{
	int nwhole = 0;

	while (nwhole < count && px_is_taken_whole(&refills[nwhole]))
		nwhole++;
	return Max(nwhole, 1);
}

static void
note_writes(const PxUnbatchedScan *empty, const List *siblings)
{
	const EState *estate = empty->scan->node->ss.ps.state;
	const ListCell *lc;

	px_before_write(empty->scan->serverid, estate);
	foreach(lc, siblings)
		px_before_write(((PxUnbatchedScan *) lfirst(lc))->scan->serverid, estate);
	px_note_remote_write();
}

/*
 * Refills an empty scan.  As many others as possible ride along: members of its prefetch
 * group, which may be NULL, and "independents", the statement's scans that are sure to
 * start.  A merge divides work_mem equally.  Otherwise the scan that is being read has
 * half of it.  If there are checks to go ahead, the plan may yet be replaced, so only
 * repeatable scans ride along.
 */
void
px_refill_with_others(PxUnbatchedScan *empty, PxPrefetch *prefetch,
					  const List *independents, const List *checks)
{
	bool merges = prefetch != NULL && is_merge(prefetch);

	/* A merge begins by taking a row from every member. */
	PxDemand demand = prefetch == NULL || (merges && empty->cursor == NULL)
						  ? PX_CERTAIN
						  : demand_for_members(prefetch);
	bool contends = px_unbatched_scan_contends(empty);
	List *members = prefetch && !prefetch->goes_in_turn
						? find_siblings(prefetch, empty, demand, checks != NIL)
						: NIL;
	List *siblings = add_independents(list_copy(members), empty,
									  contends ? NIL : independents, checks != NIL);
	int count = list_length(siblings) + 1;
	PxRefill *refills = palloc(count * sizeof(PxRefill));
	Size memory = (Size) work_mem * 1024 /
				  (merges || (prefetch == NULL && siblings == NIL) ? 1 : 2);
	int nsharers = Max(prefetch ? bms_num_members(valid_members(prefetch)) : 1,
					   list_length(siblings));
	Size share = Max(memory / Max(nsharers, 1), PX_SMALLEST_SHARE_KB * 1024);
	ListCell *lc;

	px_check_deferred_assumptions(lcons(empty, list_copy(siblings)));
	refills[0] = px_plan_refill(empty, PX_CERTAIN, merges ? share : memory);
	foreach(lc, siblings)
		refills[foreach_current_index(lc) + 1] = px_plan_refill(
			lfirst(lc),
			foreach_current_index(lc) < list_length(members) ? demand : PX_CERTAIN,
			share);
	if (empty->writes)
		note_writes(empty, siblings);
	px_refill_unbatched_scan(empty, refills,
							 contends ? count_contenders(refills, count) : count, checks);
	if (checks != NIL || !px_unbatched_scan_is_empty(empty))
		return;
	Assert(prefetch != NULL && !prefetch->goes_in_turn);
	prefetch->goes_in_turn = true;
	px_refill_with_others(empty, prefetch, NIL, NIL);
}
