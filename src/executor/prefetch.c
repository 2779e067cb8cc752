/*
 * prefetch.c
 *	  Lets the other members of an Append ride along when one needs rows.
 *
 * If the Append is read to its end, they would all be asked anyway.  If it may not be,
 * asking them is a bet.  That is made only on partitions, which leave no trace, and only
 * once the first member has run out or is expected to.  Their errors are held.
 *
 * Members that write or lock are never asked on a bet, and go together only if all can,
 * each in one request.  If that trip has to be undone, they go in turn from then on.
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

struct PxGang
{
	const PxGangPlan *plan;
	PlanState *node;
	int size;
	bool goes_in_turn;
	PlanState **members;
	PxPlainScan **scans; /* NULL where a member has none that can ride along */
};

/* Makes a gang that no scan has joined yet, in the current memory context. */
PxGang *
px_create_gang(PlanState *append, const PxGangPlan *plan)
{
	PxGang *gang = palloc(sizeof(PxGang));

	*gang = (PxGang){.plan = plan, .node = append};
	if (IsA(append, AppendState))
	{
		gang->size = ((AppendState *) append)->as_nplans;
		gang->members = ((AppendState *) append)->appendplans;
	}
	else
	{
		gang->size = castNode(MergeAppendState, append)->ms_nplans;
		gang->members = ((MergeAppendState *) append)->mergeplans;
	}
	gang->scans = palloc0(gang->size * sizeof(PxPlainScan *));
	return gang;
}

/* The members that survived start-up pruning. */
int
px_gang_size(const PxGang *gang)
{
	return gang->size;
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
px_gang_member_scan(const PxGang *gang, int member)
{
	PlanState *node = gang->members[member];

	while (sure_child(node) != NULL)
		node = sure_child(node);
	return node;
}

/* Makes the scan, which is what px_gang_member_scan() returned, one of the gang. */
void
px_enlist(PxGang *gang, int member, PxPlainScan *plain)
{
	gang->scans[member] = plain;
}

static bool
is_merge(const PxGang *gang)
{
	return IsA(gang->node, MergeAppendState);
}

/* Those that pruning has left for this rescan.  One is running, so that is known. */
static const Bitmapset *
valid_members(const PxGang *gang)
{
	return IsA(gang->node, AppendState)
			   ? ((AppendState *) gang->node)->as_valid_subplans
			   : ((MergeAppendState *) gang->node)->ms_valid_subplans;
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
demand_for_members(const PxGang *gang)
{
	return gang->plan->is_paced && px_rows_still_wanted(gang->node->state) >= 0
			   ? PX_POSSIBLE
			   : gang->plan->demand;
}

static bool
has_room_for_another(const List *riders)
{
	return list_length(riders) < work_mem / 2 / PX_SMALLEST_SHARE_KB;
}

static bool
can_ride(PxPlainScan *plain)
{
	/* Stock might declare its cursor after this savepoint has been rolled back. */
	if (plain->stream == NULL && px_is_in_later_savepoint(plain->scan))
		return false;
	return px_enable_pipelining && px_can_fetch_early(plain);
}

/* May the scan be asked now, though its turn has not come? */
static bool
may_ride(const PxGang *gang, PxPlainScan *plain, PxDemand demand)
{
	/*
	 * The bet is on a partition's first rows, or on its next in a merge.  A shared cursor
	 * could not hold its error, and others would notice its locks.
	 */
	if (demand == PX_POSSIBLE &&
		(!plain->plan->is_partition || plain->scan->shared != NULL || plain->locks ||
		 (plain->stream != NULL && !is_merge(gang))))
		return false;
	return can_ride(plain);
}

static bool
is_alike(const PxPlainScan *a, const PxPlainScan *b)
{
	return a->locks == b->locks && px_plain_scan_writes(a) == px_plain_scan_writes(b);
}

static List *
find_riders(const PxGang *gang, const PxPlainScan *dry, PxDemand demand, bool on_trial)
{
	const Bitmapset *valid = valid_members(gang);
	int member = bms_next_member(valid, -1);
	bool is_later = is_merge(gang);
	List *riders = NIL;

	if (demand == PX_POSSIBLE && !is_later && !gang->plan->expects_all && member >= 0 &&
		gang->scans[member] == dry)
		return NIL;
	for (; member >= 0 && has_room_for_another(riders);
		 member = bms_next_member(valid, member))
	{
		PxPlainScan *plain = gang->scans[member];

		is_later |= plain == dry;
		if (plain == dry || !is_later)
			continue;
		if (plain != NULL && (!on_trial || plain->is_repeatable) && is_alike(plain, dry))
		{
			catch_up_on_rescans(gang->members[member]);
			if (may_ride(gang, plain, demand))
			{
				riders = lappend(riders, plain);
				continue;
			}
		}
		/* No lock is to be held on a later member while this one is waited for. */
		if (px_plain_scan_contends(dry))
			break;
	}
	return riders;
}

/* Adds those of the scans that have yet to start. */
static List *
add_company(List *riders, const PxPlainScan *dry, const List *company, bool on_trial)
{
	const ListCell *lc;

	foreach(lc,
			dry->stream == NULL && px_rows_still_wanted(dry->scan->node->ss.ps.state) < 0
				? company
				: NIL)
	{
		PxPlainScan *plain = lfirst(lc);

		if (plain != dry && plain->stream == NULL && !px_plain_scan_contends(plain) &&
			!list_member_ptr(riders, plain) && has_room_for_another(riders) &&
			(!on_trial || plain->is_repeatable) && can_ride(plain))
			riders = lappend(riders, plain);
	}
	return riders;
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
note_writes(const PxPlainScan *dry, const List *riders)
{
	const EState *estate = dry->scan->node->ss.ps.state;
	const ListCell *lc;

	px_before_write(dry->scan->serverid, estate);
	foreach(lc, riders)
		px_before_write(((PxPlainScan *) lfirst(lc))->scan->serverid, estate);
	px_note_remote_write();
}

/*
 * Refills a dry scan, and as many as may be of its gang, which may be NULL, and of its
 * company.  A merge divides work_mem equally.  Otherwise the scan that is being read has
 * half of it.  If there are checks to go ahead, the plan may yet be replaced, so only
 * repeatable scans ride along.
 */
void
px_refill_with_others(PxPlainScan *dry, PxGang *gang, const List *company,
					  const List *checks)
{
	bool merges = gang != NULL && is_merge(gang);

	/* A merge begins by taking a row from every member. */
	PxDemand demand = gang == NULL || (merges && dry->stream == NULL)
						  ? PX_CERTAIN
						  : demand_for_members(gang);
	bool contends = px_plain_scan_contends(dry);
	List *members =
		gang && !gang->goes_in_turn ? find_riders(gang, dry, demand, checks != NIL) : NIL;
	List *riders =
		add_company(list_copy(members), dry, contends ? NIL : company, checks != NIL);
	int count = list_length(riders) + 1;
	PxRefill *refills = palloc(count * sizeof(PxRefill));
	Size memory =
		(Size) work_mem * 1024 / (merges || (gang == NULL && riders == NIL) ? 1 : 2);
	int nsharers =
		Max(gang ? bms_num_members(valid_members(gang)) : 1, list_length(riders));
	Size share = Max(memory / Max(nsharers, 1), PX_SMALLEST_SHARE_KB * 1024);
	ListCell *lc;

	px_check_deferred_premises(lcons(dry, list_copy(riders)));
	refills[0] = px_plan_refill(dry, PX_CERTAIN, merges ? share : memory);
	foreach(lc, riders)
		refills[foreach_current_index(lc) + 1] = px_plan_refill(
			lfirst(lc),
			foreach_current_index(lc) < list_length(members) ? demand : PX_CERTAIN,
			share);
	if (px_plain_scan_writes(dry))
		note_writes(dry, riders);
	px_refill_plain_scan(dry, refills,
						 contends ? count_contenders(refills, count) : count, checks);
	if (checks != NIL || !px_plain_scan_is_dry(dry))
		return;
	Assert(gang != NULL && !gang->goes_in_turn);
	gang->goes_in_turn = true;
	px_refill_with_others(dry, gang, NIL, NIL);
}
