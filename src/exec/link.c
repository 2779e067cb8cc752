/*
 * link.c
 *	  Puts together what serves one PxRescan, and lets other nodes find it.
 *
 * A read-ahead may be anywhere in the plan, or in another subplan.  The two meet in a
 * PARAM_EXEC slot that the planner has set aside, as a CTE and its scans do.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"

#include "exec/link.h"
#include "settings.h"

#define MIN_BUDGET ((Size) 64 * 1024)

typedef struct LeafSearch
{
	int nids;
	const PxLeafPlan **wanted; /* by scan_id, as is the next */
	PxLeaf **made;
	List *plans;
	List *nodes;
} LeafSearch;

/* A SubPlan can be reached by more than one way, so a leaf is wanted only once. */
static bool
collect_scans(PlanState *node, void *arg)
{
	LeafSearch *search = arg;
	int id = node->plan->plan_node_id;

	if (id < search->nids && search->wanted[id] != NULL)
	{
		search->plans =
			lappend(search->plans, unconstify(PxLeafPlan *, search->wanted[id]));
		search->nodes = lappend(search->nodes, castNode(ForeignScanState, node));
		search->wanted[id] = NULL;
	}
	return planstate_tree_walker(node, collect_scans, arg);
}

static void *
leaf_at(const PlanState *node, void *arg)
{
	const LeafSearch *search = arg;
	int id = node->plan->plan_node_id;

	return id < search->nids ? search->made[id] : NULL;
}

/* Leaves that were pruned at executor start-up are not there to be found. */
static void
find_leaves(PxLink *link)
{
	LeafSearch search = {0};
	ListCell *lc;

	foreach(lc, link->plan->leaves)
		search.nids = Max(search.nids, ((PxLeafPlan *) lfirst(lc))->scan_id + 1);
	search.wanted = palloc0(search.nids * sizeof(PxLeafPlan *));
	search.made = palloc0(search.nids * sizeof(PxLeaf *));
	foreach(lc, link->plan->leaves)
		search.wanted[((PxLeafPlan *) lfirst(lc))->scan_id] = lfirst(lc);
	collect_scans(outerPlanState(link->node), &search);

	link->leaves =
		px_create_leaves(link->plan, search.plans, search.nodes, &link->groups);
	foreach(lc, link->leaves)
		search.made[((PxLeaf *) lfirst(lc))->plan->scan_id] = lfirst(lc);
	link->route = px_build_route(outerPlanState(link->node), link->plan->selectors,
								 link->sandbox, leaf_at, &search);
	pfree(search.wanted);
	pfree(search.made);
}

/* To be called when the PxRescan's child has begun.  The link lasts for the query. */
PxLink *
px_create_link(PlanState *rescan)
{
	PxLink *link = palloc0(sizeof(PxLink));
	ListCell *lc;

	link->plan = px_private(PxRescanPlan, rescan->plan);
	link->node = rescan;
	link->sandbox = px_create_sandbox();
	find_leaves(link);
	foreach(lc, link->groups)
	{
		Size share = px_work_mem() / list_length(link->groups);

		px_start_group(lfirst(lc), Max(share, MIN_BUDGET), rescan->ps_ExprContext,
					   link->sandbox);
	}
	link->batch = px_create_batch(link->plan->mode, link->leaves, link->groups);
	rescan->state->es_param_exec_vals[link->plan->link_param].value =
		PointerGetDatum(link);
	return link;
}

/* Returns NULL if that PxRescan has not begun, or none of its leaves survived pruning. */
PxLink *
px_find_link(EState *estate, int link_param)
{
	PxLink *link =
		(PxLink *) DatumGetPointer(estate->es_param_exec_vals[link_param].value);

	/* EvalPlanQual copies the parameters of the plan that it checks for. */
	return link != NULL && link->node->state == estate && link->leaves != NIL ? link
																			  : NULL;
}

/* Says whose driving row is about to set the parameters. */
void
px_attach_predictor(PxLink *link, struct PxPredictor *predictor, bool is_relay)
{
	*(is_relay ? &link->relay : &link->predictor) = predictor;
}
