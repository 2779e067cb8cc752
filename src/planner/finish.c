/*
 * finish.c
 *	  Completes core's finished plan: adds what its subtrees need, collects what the
 *	  executor must check, and wraps each loop that drives a batched scan.
 *
 * Every scan that has a PxAccessPlan must end up beneath a PxRescan that has a key
 * source: by itself it would not apply the conditions that were moved to the shard.  For
 * one that does not, batching is disabled, which has the whole plan thrown away, so
 * nothing here need be undone.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "jit/jit.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/planmain.h"
#include "utils/rls.h"

#include "compat.h"
#include "exprs.h"
#include "fdw_private.h"
#include "planner/demand.h"
#include "planner/finish.h"
#include "planner/plan_tree.h"
#include "planner/read_ahead_plan.h"
#include "planner/subplans.h"
#include "planner/write_effects.h"
#include "planner/write_plan.h"
#include "pushdown/assumption.h"
#include "pushdown/equalities.h"
#include "reasons.h"
#include "remote/owner.h"
#include "settings.h"
#include "side_effects.h"

/*
 * ------------------------------------------------------------
 * Collects what a finished plan takes on trust, for the executor to check.
 *
 * Each value that a scan sends is given a PARAM_EXEC slot, which no plan node sets.
 * ------------------------------------------------------------
 */

static int
slot_for(PlannedStmt *statement, PxCheckPlan *plan_check, PxExprIndex **index,
		 Node *value)
{
	int position = px_find_expr(index, plan_check->values, value);

	if (position >= 0)
		return list_nth_int(plan_check->params, position);
	plan_check->values = lappend(plan_check->values, value);
	plan_check->params =
		lappend_int(plan_check->params, list_length(statement->paramExecTypes));
	statement->paramExecTypes = lappend_oid(statement->paramExecTypes, exprType(value));
	return llast_int(plan_check->params);
}

/* Those of a direct write cannot fail, and are computed when it is sent. */
static void
give_slots(PlannedStmt *statement, PxCheckPlan *plan_check, PxExprIndex **index,
		   ForeignScan *scan)
{
	ListCell *lc;

	foreach(lc, scan->operation == CMD_SELECT ? scan->fdw_exprs : NIL)
	{
		Node *value = lfirst(lc);

		if (!IsA(value, Param) && !IsA(value, Const) && px_is_value(value))
			lfirst(lc) = px_make_param(
				PARAM_EXEC, slot_for(statement, plan_check, index, value), value);
	}
}

/*
 * To be called before any scan becomes a batched scan.  Returns a plan check without
 * assumptions as yet. If the statement could change a setting that one of the values
 * reads, it is planned again without assumptions.
 */
static PxCheckPlan *
begin_plan_check(const PxAnalysis *analysis)
{
	PxCheckPlan *plan_check = px_make_node(PxCheckPlan);
	PxExprIndex *index = NULL;
	PxSideEffects effects;
	ListCell *lc;

	foreach(lc, px_allows(analysis->planning, PX_ASSUMPTIONS)
					? px_all_scans(analysis->planning)
					: NIL)
		give_slots(analysis->statement, plan_check, &index,
				   ((PxScan *) lfirst(lc))->plan);
	effects = px_expression_effects((Node *) plan_check->values);
	if ((effects & PX_EFFECT_MUTABLE) && analysis->effects >= PX_EFFECTS_SETTINGS)
		px_disable_feature(analysis->planning, PX_ASSUMPTIONS);
	plan_check->may_fail = (effects & PX_EFFECT_FAILS) != 0;
	plan_check->query = px_original_query(analysis->planning);
	plan_check->cursor_options = analysis->cursor_options;
	plan_check->has_functions = plan_check->must_not_pause =
		px_has_functions(analysis->planning);
	plan_check->row_security = row_security;
	plan_check->is_repeatable = !analysis->is_volatile && analysis->writes == NIL &&
								analysis->statement->rowMarks == NIL &&
								!analysis->statement->parallelModeNeeded;
	return plan_check;
}

/* Adds the assumptions of a scan that is in the finished plan. */
static void
add_assumptions(PxCheckPlan *plan_check, const PxScan *scan)
{
	const ListCell *lc;

	foreach(lc, scan->assumptions)
	{
		PxAssumptionPlan *assumption = copyObject((PxAssumptionPlan *) lfirst(lc));

		assumption->scan_id = scan->plan->scan.plan.plan_node_id;
		plan_check->assumptions = lappend(plan_check->assumptions, assumption);
	}
}

/* Returns NULL unless the InitPlan reads a table that some scan is to send. */
static PxBroadcastPlan *
describe_broadcast(const PxPlannerState *planning, const SubPlan *init)
{
	const PxPushdown *pushdown = px_pushdown_of(planning);
	ListCell *outer;

	foreach(outer, pushdown && pushdown->broadcasts ? px_all_scans(planning) : NIL)
	{
		const PxRel *px = ((PxScan *) lfirst(outer))->rel;
		ListCell *lc;

		foreach(lc, px->init_plans)
		{
			const PxBroadcast *table =
				list_nth(px->subtree->broadcasts, foreach_current_index(lc));
			PxBroadcastPlan *plan;

			if (lfirst_node(SubPlan, lc)->plan_id != init->plan_id)
				continue;
			plan = px_make_node(PxBroadcastPlan);
			plan->types = px_broadcast_types(table);
			plan->nkeys = table->nkeys;
			plan->most_rows = table->most_rows;
			plan->nscans = px->subtree->placement.needs_choice
							   ? 1
							   : list_length(px->subtree->placement.members);
			plan->param = linitial_int(init->setParam);
			return plan;
		}
	}
	return NULL;
}

/*
 * The scan is part of a broadcast, and so is run while the plan may yet be replaced.
 * That takes an assumption for each table: that reading it leaves no trace.
 */
static void
add_early_scan(PxCheckPlan *plan_check, const PxScan *scan)
{
	const PxRel *px = scan->rel;
	Oid owner =
		px->subtree ? px->subtree->owner : px->root->simple_rel_array[px->varno]->userid;
	ListCell *lc;

	foreach(lc, scan->rel->tables)
	{
		PxAssumptionPlan *assumption = px_make_node(PxAssumptionPlan);

		assumption->table = lfirst_oid(lc);
		assumption->conditions = list_make1(px_make_condition(&(PxNeeds){0}, NIL));
		assumption->scan_id = scan->plan->scan.plan.plan_node_id;
		plan_check->assumptions = lappend(plan_check->assumptions, assumption);
		if (scan->rel->exclusion != NULL ||
			px_reason_against_assumption(assumption,
										 OidIsValid(owner) ? owner : GetUserId()) != NULL)
			px_disable_feature(scan->rel->planning, PX_BROADCASTS);
	}
}

/*
 * ------------------------------------------------------------
 * Completes a finished plan with what core could not know of its subtrees.
 *
 * Their tables go into the range table, so that they are locked, their privileges are
 * checked, and a change to them discards the plan.  An Append of members is given the
 * means to prune them at run time, as if they were the anchor's partitions.
 * ------------------------------------------------------------
 */

typedef struct Completion
{
	const PxPlannerState *planning;
	PlannedStmt *statement;
	List *choices;
} Completion;

static bool add_entries(Node *node, void *statement);

static bool
add_entries_of(Query *query, PlannedStmt *statement)
{
	ListCell *lc;

	foreach(lc, query->rtable)
	{
		RangeTblEntry *rte = lfirst(lc);

		if (OidIsValid(rte->relid))
			px_add_to_range_table(statement, rte, px_privileges_of(query, rte));
	}
	return query_tree_walker(query, add_entries, statement, QTW_IGNORE_JOINALIASES);
}

static bool
add_entries(Node *node, void *statement)
{
	return node != NULL && IsA(node, Query)
			   ? add_entries_of((Query *) node, statement)
			   : expression_tree_walker(node, add_entries, statement);
}

/* A partition that was left out counts too, as does one that has partitions. */
static void
add_dependencies(PlannedStmt *statement, const PxPushdown *pushdown)
{
	ListCell *outer;

	foreach(outer, pushdown->partitions)
	{
		ListCell *lc;

		foreach(lc, ((PxPartitions *) lfirst(outer))->root->parse->rtable)
			statement->relationOids = lappend_oid(statement->relationOids,
												  lfirst_node(RangeTblEntry, lc)->relid);
	}
	statement->relationOids =
		list_concat(statement->relationOids, pushdown->glob->relationOids);
	statement->invalItems =
		list_concat(statement->invalItems, pushdown->glob->invalItems);
	statement->dependsOnRole |= pushdown->glob->dependsOnRole;
}

/* A member's scan may be beneath a one-time filter. */
static const PxScan *
scan_of_member(const Completion *completion, const Plan *member)
{
	return px_find_scan(completion->planning, IsA(member, Result) && member->lefttree
												  ? member->lefttree
												  : member);
}

static int
position_of_values(const PxScan *scan)
{
	return list_length(scan->plan->fdw_exprs) - list_length(scan->key_tests);
}

static PartitionPruneInfo *
make_pruning(const Completion *completion, const PxScan *first, const List *members)
{
	const PxPartitions *anchor = first->rel->subtree->placement.anchor;
	List *tests = copyObject(first->key_tests);
	List *paths = NIL;
	PartitionPruneInfo *pruning;
	const ListCell *outer;
	ListCell *lc;

	foreach(lc, tests)
		lsecond(px_operands_of(lfirst(lc))) =
			list_nth(first->plan->fdw_exprs,
					 position_of_values(first) + foreach_current_index(lc));
	foreach(outer, members)
	{
		paths = lappend(paths, makeNode(Path));
		((Path *) llast(paths))->parent =
			scan_of_member(completion, lfirst(outer))->rel->member->partition;
	}
	pruning = px_make_prune_info(anchor->root, anchor->rel, paths, tests);
	foreach(outer, pruning ? pruning->prune_infos : NIL)
	{
		foreach(lc, (List *) lfirst(outer))
		{
			PartitionedRelPruneInfo *table = lfirst(lc);

			table->rtindex = px_add_to_range_table(
				completion->statement, anchor->root->simple_rte_array[table->rtindex],
				NULL);
			px_keep_all_entries(table);
		}
	}
	return pruning;
}

/* Only members that have an Append to themselves are given key tests. */
static void
complete_append(Completion *completion, Plan *plan, const List *members)
{
	const PxScan *first =
		members != NIL ? scan_of_member(completion, linitial(members)) : NULL;
	PartitionPruneInfo *pruning;

	if (first == NULL || first->key_tests == NIL)
		return;
	if (first->rel->subtree->placement.needs_choice)
		completion->choices = lappend_int(completion->choices, plan->plan_node_id);
	pruning = make_pruning(completion, first, members);
	if (pruning != NULL && IsA(plan, Append))
		px_set_prune_info(completion->statement, (Append *) plan, pruning);
	else if (pruning != NULL)
		px_set_prune_info(completion->statement, (MergeAppend *) plan, pruning);
}

static void
complete_scan(const Completion *completion, const PxScan *scan)
{
	Bitmapset *relids = NULL;
	ListCell *outer;

	foreach(outer, scan->rel->member->leaves)
	{
		ListCell *lc;

		foreach(lc, (List *) lfirst(outer))
			relids = bms_add_member(
				relids, px_add_to_range_table(completion->statement,
											  ((PxLeafTable *) lfirst(lc))->rte, NULL));
	}
	scan->plan->fdw_exprs =
		list_truncate(list_copy(scan->plan->fdw_exprs), position_of_values(scan));
	px_set_tables_of_scan(scan->plan, relids);
	px_name_relations(scan->plan, relids);
}

static void
complete(Completion *completion, Plan *plan)
{
	const PxScan *scan = plan ? px_find_scan(completion->planning, plan) : NULL;
	ListCell *lc;

	if (plan == NULL)
		return;
	check_stack_depth();
	if (IsA(plan, Append))
		complete_append(completion, plan, ((Append *) plan)->appendplans);
	else if (IsA(plan, MergeAppend))
		complete_append(completion, plan, ((MergeAppend *) plan)->mergeplans);
	else if (scan != NULL && scan->rel->subtree != NULL)
		complete_scan(completion, scan);
	foreach(lc, px_child_links(plan))
		complete(completion, *(Plan **) lfirst(lc));
}

/* Returns the ids of the Appends that pruning must leave with just one member. */
static List *
finish_subtrees(PxPlannerState *planning, PlannedStmt *statement)
{
	const PxPushdown *pushdown = px_pushdown_of(planning);
	Completion completion = {planning, statement};
	ListCell *lc;

	if (pushdown == NULL || pushdown->subtrees == NIL)
		return NIL;
	foreach(lc, pushdown->subtrees)
		add_entries_of(((PxSubtree *) lfirst(lc))->query, statement);
	add_dependencies(statement, pushdown);
	foreach(lc, lcons(statement->planTree, list_copy(statement->subplans)))
		complete(&completion, lfirst(lc));
	return completion.choices;
}

/*
 * ------------------------------------------------------------
 * Walks a finished plan, and wraps each nested loop and SubPlan that drives a batched
 * scan.
 * ------------------------------------------------------------
 */

/* What the nodes above say of the one that is being visited. */
typedef struct Position
{
	bool may_waive; /* none could spare the query an error by stopping */
	bool may_repeat;
	bool may_skip;	/* it may not be run, though the statement is run to its end */
	bool is_sealed; /* see write_plan.c */
	PxBroadcastPlan *broadcast; /* that it is part of, or NULL */
	bool drives_loop; /* its rows, with no other join between, set a loop's parameters */
} Position;

typedef struct Walk
{
	const PxAnalysis *analysis;
	PlannedStmt *statement;
	PxLoop *loop;			   /* the innermost around the node being visited */
	List *loops;			   /* all that have scans */
	PxLoop **subplan_loops;	   /* by plan_id; NULL until the subplan is visited */
	PxConsumer *cte_consumers; /* by plan_id */
	List **lifted; /* the InitPlans that have become its arguments, by plan_id */
	Position position;
	Bitmapset *batched_rewrites;
	bool may_stand_for_in; /* the subplan being visited sends only keys, so it can replace
							  a hashed IN */
	Cost remote_cost;	   /* the part of the plan's cost that JIT could not lower */
	List *unbatched_scans; /* advice on each */
	List *prefetches;
	List *late_scans;		 /* the PxScans so far whose rows are locked late */
	List *lock_nodes;		 /* the LockRows above them */
	List *locks;			 /* a PxLockPlan for each */
	bool differs_from_stock; /* in more than its costs */
	PxCheckPlan *plan_check;
} Walk;

static void visit(Walk *walk, Plan **link, PxConsumer consumer);

static void
visit_inner(Walk *walk, PxLoop *loop, Plan **link, PxConsumer consumer)
{
	walk->loop = loop;
	walk->position.drives_loop = false;
	consumer.may_skip = false;
	visit(walk, link, consumer);
	walk->loop = loop->outer;
	if (loop->scans != NIL)
		walk->loops = lappend(walk->loops, loop);
}

static bool
only_sends_keys(const PxPlannerState *planning, Plan *plan)
{
	const PxScan *scan = px_find_scan(planning, plan);
	List *children = px_child_links(plan);
	ListCell *lc;

	check_stack_depth();
	if (children == NIL)
		return scan != NULL && scan->access != NULL;
	foreach(lc, children)
	{
		if (!only_sends_keys(planning, *(Plan **) lfirst(lc)))
			return false;
	}
	return true;
}

/* Several nodes can hold the same SubPlan, such as the partitions of a table. */
static void
visit_subplan(Walk *walk, int plan_id, const List *params, PxConsumer consumer)
{
	Plan **link = px_subplan_link(walk->statement, plan_id);
	bool outer_may_stand = walk->may_stand_for_in;
	PxLoop *loop;

	if (walk->subplan_loops[plan_id] != NULL || *link == NULL)
		return;
	loop = px_create_loop(walk->loop, params, consumer.first_row_only);
	walk->subplan_loops[plan_id] = loop;

	/*
	 * Stock reads an IN's table once, when it first gets there.  A scan without keys
	 * would be run for each row, and an InitPlan's scans are served from further out,
	 * where it is not known when that is.
	 */
	walk->may_stand_for_in =
		params != NIL && only_sends_keys(walk->analysis->planning, *link);
	visit_inner(walk, loop, link, consumer);
	walk->may_stand_for_in = outer_may_stand;
	if (loop->scans != NIL)
		*link = px_serve_loop(walk->analysis, loop, *link, false);
}

/* Wherever it stands, it is run once, to its end, as the executor starts. */
static void
visit_broadcast(Walk *walk, const SubPlan *init, PxBroadcastPlan *broadcast)
{
	Plan **link = px_subplan_link(walk->statement, init->plan_id);
	Position above = walk->position;
	PxLoop *loop = walk->loop;

	if (list_member_int(walk->plan_check->broadcasts, init->plan_id))
		return;
	walk->position = (Position){.broadcast = broadcast};
	walk->loop = NULL;
	visit_subplan(walk, init->plan_id, NIL, px_consumer_of_subplan(init, 1));
	walk->loop = loop;
	walk->position = above;
	*link = px_put_broadcast_above(walk->analysis->planning, *link, broadcast);
	walk->plan_check->broadcasts =
		lappend_int(walk->plan_check->broadcasts, init->plan_id);
}

static void
visit_init_plan(Walk *walk, const SubPlan *init, double loops)
{
	PxBroadcastPlan *broadcast = describe_broadcast(walk->analysis->planning, init);

	if (broadcast != NULL)
	{
		visit_broadcast(walk, init, broadcast);
		return;
	}
	px_note_init_plan(walk->loop, init,
					  (*px_subplan_link(walk->statement, init->plan_id))->extParam);
	if (init->subLinkType != CTE_SUBLINK)
		visit_subplan(walk, init->plan_id, NIL, px_consumer_of_subplan(init, loops));
}

/* A CTE can scan the ones before it. */
static void
visit_ctes(Walk *walk, const List *init_plans, double loops)
{
	for (int i = list_length(init_plans) - 1; i >= 0; i--)
	{
		const SubPlan *init = list_nth(init_plans, i);

		if (init->subLinkType == CTE_SUBLINK)
			visit_subplan(walk, init->plan_id, NIL,
						  px_consumer_of_cte(walk->cte_consumers[init->plan_id],
											 (PxConsumer){.loops = loops}));
	}
}

static void
visit_loop(Walk *walk, NestLoop *join, PxConsumer consumer)
{
	const PxAnalysis *analysis = walk->analysis;
	Plan *plan = &join->join.plan;
	PxConsumer of_outer =
		px_consumer_of_child(analysis->planning, plan, plan->lefttree, consumer);
	List *params = NIL;
	List *args = NIL;
	PxLoop *loop;
	Cost before_inner;
	ListCell *lc;

	foreach(lc, join->nestParams)
	{
		params = lappend_int(params, lfirst_node(NestLoopParam, lc)->paramno);
		args = lappend(args, lfirst_node(NestLoopParam, lc)->paramval);
	}
	loop = px_create_loop(walk->loop, params, false);

	walk->position.drives_loop = params != NIL;
	visit(walk, &plan->lefttree, of_outer);
	before_inner = walk->remote_cost;
	walk->position.may_repeat = true;
	visit_inner(
		walk, loop, &plan->righttree,
		px_consumer_of_child(analysis->planning, plan, plan->righttree, consumer));
	if (!px_needs_key_source(loop))
		return;

	/* The loop's own cost counts rows from every partition, pruned or not. */
	if (loop->scans != NIL && IsA(plan->righttree, Append))
		walk->remote_cost =
			before_inner +
			(plan->total_cost - plan->lefttree->total_cost) * consumer.loops;
	if (loop->scans != NIL)
		plan->righttree = px_serve_loop(analysis, loop, plan->righttree,
										join->join.jointype == JOIN_SEMI ||
											join->join.jointype == JOIN_ANTI);
	plan->lefttree = px_put_read_ahead_above(analysis->planning, plan->lefttree);
	px_add_key_source(analysis, plan->lefttree, loop, params, args, NULL, of_outer);
}

static const char *
reason_for_skipping(const Walk *walk, const PxScan *scan)
{
	PxPullCause cause = scan->rel->pull_cause;

	if (!px_explain_skipped)
		return NULL;
	if (scan->rel->reason != NULL)
		return scan->rel->reason;
	if (px_reads_derived(walk->loop, scan))
		return PX_KEY_FROM_SUBQUERY;
	if (scan->plan->scan.scanrelid == 0 && cause == PX_PULL_HAS_NO_KEYS)
		return PX_PUSHED_DOWN;
	if (walk->position.drives_loop && cause != PX_PULL_IS_FORCED)
		return PX_DRIVES_JOIN;
	return scan->rel->pull_reason;
}

static void
visit_scan(Walk *walk, const PxScan *scan, PxConsumer consumer)
{
	add_assumptions(walk->plan_check, scan);
	if (walk->position.broadcast != NULL)
	{
		walk->position.broadcast->is_remote = true;
		add_early_scan(walk->plan_check, scan);
	}
	if (scan->rel->late_lock != NULL)
		walk->late_scans = lappend(walk->late_scans, unconstify(PxScan *, scan));
	walk->differs_from_stock |=
		scan->access != NULL || scan->rel->subtree != NULL || scan->assumptions != NIL;
	if (scan->access == NULL)
	{
		PxScanPlan *advice;

		if (walk->position.may_waive && px_is_disabled_for_errors(scan) &&
			!px_errors_are_waived(scan))
			px_waive_errors(scan);
		walk->remote_cost += scan->plan->scan.plan.total_cost;
		advice = px_advice_for_scan(scan, consumer, px_visibility_within(walk->loop),
									reason_for_skipping(walk, scan));
		advice->may_repeat = walk->position.may_repeat;
		advice->starts_surely &= !walk->position.may_skip && !walk->position.may_repeat &&
								 walk->analysis->effects < PX_EFFECTS_SETTINGS;
		walk->unbatched_scans = lappend(walk->unbatched_scans, advice);
		return;
	}
	if (!walk->position.is_sealed && px_is_written(walk->analysis, scan))
		px_disable_batching(
			scan, px_because(PX_SEES_WRITES,
							 GetForeignServer(scan->plan->fs_server)->servername));
	else
		px_claim_scan(walk->analysis, walk->loop, scan, consumer);
	walk->plan_check->must_not_pause |=
		px_cannot_outlast_write(scan) && walk->analysis->effects != PX_EFFECTS_NONE;
	walk->remote_cost += scan->plan->scan.plan.total_cost * consumer.loops;

	/* Core's own choice counts the rows of an aggregate, not those of its input. */
	if (scan->rewrite > 0 && walk->may_stand_for_in &&
		scan->plan->scan.plan.total_cost * consumer.loops < scan->rel->pull_cost)
		walk->batched_rewrites = bms_add_member(walk->batched_rewrites, scan->rewrite);
}

/* The PxLock goes in when the walk is over, so that nothing else need know the node. */
static void
note_locks(Walk *walk, LockRows *plan, PxConsumer consumer)
{
	PxLockPlan *lock =
		px_advice_for_locks(walk->analysis, plan, walk->late_scans, consumer);

	if (lock == NULL)
		return;
	walk->lock_nodes = lappend(walk->lock_nodes, plan);
	walk->locks = lappend(walk->locks, lock);
}

static void
put_locks_in(const Walk *walk)
{
	ListCell *node;
	ListCell *lock;

	forboth(node, walk->lock_nodes, lock, walk->locks)
		outerPlan(lfirst(node)) = px_put_lock_above(
			walk->analysis->planning, outerPlan(lfirst(node)), lfirst(lock));
}

static void
visit_children(Walk *walk, Plan *plan, PxConsumer consumer)
{
	const PxPlannerState *planning = walk->analysis->planning;
	const PxScan *scan = px_find_scan(planning, plan);
	ListCell *lc;

	if (scan != NULL)
		visit_scan(walk, scan, consumer);
	else if (IsA(plan, CteScan))
	{
		PxConsumer *total = &walk->cte_consumers[((CteScan *) plan)->ctePlanId];

		*total = px_consumer_of_cte(consumer, *total);
	}
	else if (IsA(plan, NestLoop))
		visit_loop(walk, (NestLoop *) plan, consumer);
	else
	{
		PxPrefetchPlan *prefetch = px_advice_for_append(walk->analysis, plan, consumer);

		if (prefetch != NULL)
			walk->prefetches = lappend(walk->prefetches, prefetch);
		px_note_pruning_node(walk->analysis, walk->loop, plan);
		foreach(lc, px_child_links(plan))
			visit(walk, lfirst(lc),
				  px_consumer_of_child(planning, plan, *(Plan **) lfirst(lc), consumer));
		if (IsA(plan, LockRows))
			note_locks(walk, (LockRows *) plan, consumer);
	}
}

static void
visit(Walk *walk, Plan **link, PxConsumer consumer)
{
	Plan *plan = *link;
	List *init_plans = plan->initPlan;
	List *subplans;
	Position above = walk->position;
	bool owns_batches = false;
	ListCell *lc;

	check_stack_depth();
	subplans = px_lift_init_plans(walk->analysis, walk->lifted, plan);
	walk->position.may_waive =
		above.may_waive && !px_may_spare_errors(walk->analysis, plan, consumer);
	foreach(lc, init_plans)
	{
		walk->position.may_skip =
			above.may_skip || consumer.may_skip || !px_needs_at_once(plan, lfirst(lc));
		visit_init_plan(walk, lfirst(lc), consumer.loops);
	}
	walk->position.may_skip = above.may_skip || consumer.may_skip ||
							  px_selecting_expressions(walk->statement, plan) != NIL;

	walk->position.is_sealed |= !above.may_repeat && px_seals(walk->analysis, plan);
	walk->position.may_repeat |= IsA(plan, RecursiveUnion);
	walk->position.drives_loop = above.drives_loop && !px_is_join(plan);
	visit_children(walk, plan, consumer);

	walk->position.is_sealed = above.is_sealed;
	walk->position.may_repeat = true;

	foreach(lc, subplans)
	{
		const SubPlan *subplan = lfirst(lc);
		double calls = (IsA(plan, Agg) ? plan->lefttree : plan)->plan_rows;

		visit_subplan(walk, subplan->plan_id, subplan->parParam,
					  px_consumer_of_subplan(subplan, consumer.loops * calls));
		owns_batches |= px_needs_key_source(walk->subplan_loops[subplan->plan_id]);
	}
	if (owns_batches)
		*link = px_add_subplan_key_sources(walk->analysis, walk->subplan_loops, plan,
										   consumer);
	walk->position.may_repeat = above.may_repeat;
	walk->position.may_skip = true;
	visit_ctes(walk, init_plans, consumer.loops);
	walk->position = above;
}

/*
 * Time spent on the shards is no reason to compile expressions here, and where
 * it is most of the time, compiling has little to gain.
 */
static void
reconsider_jit(PlannedStmt *statement, Cost remote_cost)
{
	Cost local_cost = Max(statement->planTree->total_cost - remote_cost, 0.01);

	if (local_cost <= Max(jit_above_cost, remote_cost) && jit_above_cost > 0)
		statement->jitFlags = PGJIT_NONE;
	if (local_cost <= jit_optimize_above_cost)
		statement->jitFlags &= ~PGJIT_OPT3;
	if (local_cost <= jit_inline_above_cost)
		statement->jitFlags &= ~PGJIT_INLINE;
}

/*
 * If a remote write is expected, marks the unbatched scans that must not see it, even
 * when rescanned.
 */
static void
guard_against_writes(const Walk *walk)
{
	ListCell *lc;

	foreach(lc, px_may_be_overtaken(walk->analysis) ? walk->unbatched_scans : NIL)
	{
		PxScanPlan *scan = lfirst(lc);

		scan->expects_write = scan->visibility == PX_READ_ONCE;
	}
}

static bool
may_recheck(const PlannedStmt *statement)
{
	return statement->rowMarks != NIL || statement->hasModifyingCTE ||
		   (statement->commandType != CMD_SELECT && statement->commandType != CMD_INSERT);
}

/*
 * Must any scan be run in the user's time zone?  EvalPlanQual's copies of the scans would
 * not be.
 */
static bool
needs_time_zone(const PxCheckPlan *plan_check)
{
	ListCell *lc;

	foreach(lc, plan_check->assumptions)
	{
		if (((PxAssumptionPlan *) lfirst(lc))->uses_time_zone)
			return true;
	}
	return false;
}

/* Adds to the list a note for each scan that postgres_fdw has planned, to say why. */
static List *
explain_stock_scans(List *notes, const PxPlannerState *planning, Plan *plan)
{
	ListCell *lc;

	if (plan == NULL)
		return notes;
	check_stack_depth();
	if (IsA(plan, ForeignScan) &&
		list_member_oid(px_stock_servers(planning), ((ForeignScan *) plan)->fs_server))
	{
		Oid serverid = ((ForeignScan *) plan)->fs_server;
		PxScanPlan *note = px_make_node(PxScanPlan);

		note->scan_id = plan->plan_node_id;
		note->reason = (Node *) makeString(pstrdup(
			px_reason_for_stock_server(serverid, px_is_unsupported_server(serverid))));
		notes = lappend(notes, note);
	}
	foreach(lc, px_child_links(plan))
		notes = explain_stock_scans(notes, planning, *(Plan **) lfirst(lc));
	return notes;
}

/*
 * Returns notes that have nothing yet but what EXPLAIN is to say of postgres_fdw's scans.
 */
static PxNotesPlan *
begin_notes(const PxPlannerState *planning, const PlannedStmt *statement)
{
	PxNotesPlan *notes = px_make_node(PxNotesPlan);
	ListCell *lc;

	if (!px_explain_skipped || px_stock_servers(planning) == NIL)
		return notes;
	foreach(lc, lcons(statement->planTree, list_copy(statement->subplans)))
		notes->scans = explain_stock_scans(notes->scans, planning, lfirst(lc));
	return notes;
}

static PxFinishReport
finish_scans(PxPlannerState *planning, PlannedStmt *statement, int cursor_options,
			 List *writes, List *choices, PxNotesPlan *notes)
{
	int nsubplans = list_length(statement->subplans);
	PxFinishReport report = {0};
	Walk walk = {.statement = statement};
	ListCell *lc;

	walk.analysis = px_analyze_statement(planning, statement, cursor_options, writes);
	walk.plan_check = begin_plan_check(walk.analysis);
	walk.plan_check->choices = choices;
	walk.subplan_loops = palloc0((nsubplans + 1) * sizeof(PxLoop *));
	walk.lifted = palloc0((nsubplans + 1) * sizeof(List *));
	walk.position.may_waive = px_any_is_disabled_for_errors(planning);
	walk.cte_consumers = palloc0((nsubplans + 1) * sizeof(PxConsumer));
	visit(&walk, &statement->planTree, px_client_of(statement, cursor_options));

	/* A subplan that was not met stands where nothing could feed it. */
	walk.position.may_skip = true;
	for (int id = nsubplans; id >= 1; id--)
		visit_subplan(&walk, id, NIL, (PxConsumer){.may_stop = true, .loops = 1});
	foreach(lc, walk.loops)
	{
		const PxLoop *loop = lfirst(lc);

		if (!loop->is_fed)
			px_disable_loop(walk.analysis, loop, PX_NO_LOOP);
		px_settle_certainty(walk.analysis, loop,
							list_length(walk.loops) == 1 && walk.unbatched_scans == NIL);
		report.needs_subtransactions |= loop->may_fail || loop->key_source_may_fail;
	}
	report.batched_rewrites = bms_num_members(walk.batched_rewrites);

	if (walk.remote_cost > 0)
		reconsider_jit(statement, walk.remote_cost);
	guard_against_writes(&walk);
	put_locks_in(&walk);

	notes->scans = list_concat(notes->scans, walk.unbatched_scans);
	notes->prefetches = walk.prefetches;
	notes->locks_late = walk.locks != NIL;
	notes->may_recheck = may_recheck(statement);
	notes->may_write = walk.analysis->effects == PX_EFFECTS_WRITES;
	foreach(lc, writes)
		notes->may_write |= ((PxWriteReport *) lfirst(lc))->servers != NIL;
	if (notes->may_recheck && walk.differs_from_stock &&
		px_minor_version() < PX_OLDEST_SAFE_MINOR)
		px_keep_stock_plan(planning, PX_OLD_MINOR);
	if (notes->may_recheck && needs_time_zone(walk.plan_check))
		px_disable_feature(planning, PX_ASSUMPTIONS);
	if (walk.plan_check->assumptions != NIL || choices != NIL ||
		walk.plan_check->values != NIL || walk.plan_check->broadcasts != NIL ||
		walk.plan_check->must_not_pause || walk.plan_check->has_functions)
		notes->plan_check = walk.plan_check;
	if (notes->scans != NIL || walk.differs_from_stock)
		statement->subplans =
			lappend(statement->subplans, px_make_notes(planning, notes));
	return report;
}

/*
 * Changes the plan in place.  If it disables batching for any scan, the plan is left half
 * changed and must not be run.
 */
PxFinishReport
px_finish_plan(PxPlannerState *planning, PlannedStmt *statement, int cursor_options,
			   const PxRoutedWrites *routed)
{
	List *choices = finish_subtrees(planning, statement);
	List *writes = px_examine_writes(statement, px_has_scans(planning));
	PxNotesPlan *notes = begin_notes(planning, statement);
	PxFinishReport report = {0};

	if (px_has_scans(planning))
		report =
			finish_scans(planning, statement, cursor_options, writes, choices, notes);
	else if (notes->scans != NIL)
		statement->subplans =
			lappend(statement->subplans, px_make_notes(planning, notes));
	px_finish_writes(planning, statement, writes, routed);
	return report;
}
