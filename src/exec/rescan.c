/*
 * rescan.c
 *	  The PxRescan node: owns the leaves beneath it, and their caches.
 *
 * It returns its child's rows untouched.  The planner has made sure that no
 * parameter of a leaf can change without this node being rescanned, so each
 * leaf has one key from one rescan to the next.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"

#include "exec/exec.h"
#include "exec/pull.h"
#include "exec/state.h"
#include "exec/support/activity.h"
#include "settings.h"

PxRescanState *
px_linked_rescan(EState *estate, int link_param)
{
	PxRescanState *rescan =
		(PxRescanState *) DatumGetPointer(estate->es_param_exec_vals[link_param].value);

	/* EvalPlanQual copies the parameters of the plan that it checks for. */
	return rescan != NULL && rescan->css.ss.ps.state == estate ? rescan : NULL;
}

int
px_key_limit(PxMode mode)
{
	return mode == PX_MODE_BC2HOST ? px_broadcast_size : px_batch_size;
}

typedef struct LeafSearch
{
	PxRescanState *state;
	const PxLeafPlan **wanted; /* by scan_id */
	int nwanted;
} LeafSearch;

/* A SubPlan can be reached by more than one way, so a leaf is wanted only once. */
static bool
collect_leaves(PlanState *node, void *arg)
{
	LeafSearch *search = arg;
	PxRescanState *state = search->state;
	int id = node->plan->plan_node_id;

	if (id < search->nwanted && search->wanted[id] != NULL)
	{
		state->leaves =
			lappend(state->leaves, px_create_leaf(state, search->wanted[id],
												  castNode(ForeignScanState, node)));
		search->wanted[id] = NULL;
	}
	return planstate_tree_walker(node, collect_leaves, arg);
}

/* Leaves that were pruned at executor start-up are not there to be found. */
static void
find_leaves(PxRescanState *state)
{
	LeafSearch search = {.state = state};
	ListCell *lc;

	foreach(lc, state->plan->leaves)
		search.nwanted = Max(search.nwanted, ((PxLeafPlan *) lfirst(lc))->scan_id + 1);
	search.wanted = palloc0(search.nwanted * sizeof(PxLeafPlan *));
	foreach(lc, state->plan->leaves)
		search.wanted[((PxLeafPlan *) lfirst(lc))->scan_id] = lfirst(lc);
	collect_leaves(outerPlanState(state), &search);
	pfree(search.wanted);
}

static bool
borrow_scans(const PxRescanState *state)
{
	ListCell *lc;

	foreach(lc, state->leaves)
	{
		PxLeaf *leaf = lfirst(lc);

		leaf->remote = px_borrow_scan(leaf->node);
		if (!leaf->remote->is_recognised)
			return false;
	}
	return state->leaves != NIL;
}

static void
begin_rescan(CustomScanState *node, EState *estate, int eflags)
{
	PxRescanState *state = (PxRescanState *) node;
	PlanState *ps = &node->ss.ps;
	ListCell *lc;

	outerPlanState(ps) = ExecInitNode(outerPlan(ps->plan), estate, eflags);
	ps->resultops = ExecGetResultSlotOps(outerPlanState(ps), &ps->resultopsfixed);
	ps->resultopsset = true;

	state->plan = px_private(PxRescanPlan, ps->plan);
	find_leaves(state);
	px_group_leaves(state);
	state->is_stock = (eflags & EXEC_FLAG_EXPLAIN_ONLY) || !borrow_scans(state);
	if (state->is_stock)
		return;

	foreach(lc, state->leaves)
		px_take_over_leaf(lfirst(lc));
	state->route = px_build_route(state);
	state->write_epoch = px_write_epoch;
	state->window = INT_MAX;
	estate->es_param_exec_vals[state->plan->link_param].value = PointerGetDatum(state);
}

static TupleTableSlot *
exec_rescan(CustomScanState *node)
{
	return ExecProcNode(outerPlanState(node));
}

static void
rescan_rescan(CustomScanState *node)
{
	PxRescanState *state = (PxRescanState *) node;
	ListCell *lc;

	if (outerPlanState(node)->chgParam == NULL)
		ExecReScan(outerPlanState(node));
	foreach(lc, state->groups)
	{
		PxGroup *group = lfirst(lc);

		group->current = NULL;

		/* With new parameters, no leaf will go on from where it was. */
		if (node->ss.ps.chgParam == NULL || !group->being_read ||
			!bms_overlap(node->ss.ps.chgParam, group->key.reads))
			continue;
		group->being_read = false;
		if (group->cache.retired != NIL)
			px_cache_free_retired(&group->cache);
	}
}

static void
end_rescan(CustomScanState *node)
{
	PxRescanState *state = (PxRescanState *) node;
	ListCell *lc;

	foreach(lc, state->leaves)
	{
		PxLeaf *leaf = lfirst(lc);

		px_discard_pull(leaf);
		if (!state->is_stock)
			px_add_to_stats(leaf->remote->serverid, &leaf->counters);
	}
	ExecEndNode(outerPlanState(node));
}

static const CustomExecMethods exec_methods = {
	.CustomName = PX_RESCAN_NAME,
	.BeginCustomScan = begin_rescan,
	.ExecCustomScan = exec_rescan,
	.EndCustomScan = end_rescan,
	.ReScanCustomScan = rescan_rescan,
	.ExplainCustomScan = px_explain_rescan,
};

static Node *
create_state(CustomScan *plan)
{
	CustomScanState *state = palloc0(sizeof(PxRescanState));

	NodeSetTag(state, T_CustomScanState);
	state->methods = &exec_methods;
	return (Node *) state;
}

void
px_register_rescan(void)
{
	static const CustomScanMethods methods = {PX_RESCAN_NAME, create_state};

	RegisterCustomScanMethods(&methods);
}
