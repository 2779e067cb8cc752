/*
 * finish.c
 *	  Walks a finished plan, and wraps each loop and SubPlan that drives a leaf.
 *
 * Every scan that has a PxAccessPlan must end up served and fed: by itself it would
 * not apply the conditions that were moved to the shard.  One that does not is
 * declined, which has the whole plan thrown away, so nothing here need be undone.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "jit/jit.h"
#include "miscadmin.h"
#include "compat.h"
#include "planner/analyze/writes.h"
#include "planner/finish/proviso.h"
#include "planner/finish/stage.h"

#include "planner/analyze/effects.h"
#include "planner/analyze/tree.h"
#include "planner/finish/advice.h"
#include "planner/finish/feed.h"
#include "planner/finish/finish.h"
#include "planner/finish/owner.h"
#include "planner/finish/pace.h"
#include "planner/finish/splice.h"
#include "planner/finish/subtrees.h"
#include "planner/finish/write.h"
#include "reasons.h"
#include "remote/owner.h"
#include "settings.h"

/* What the nodes above say of the one that is being visited. */
typedef struct Position
{
	bool may_waive; /* none could spare the query an error by stopping */
	bool may_repeat;
	bool may_skip;	/* it may not be run, though the statement is run to its end */
	bool is_sealed; /* see write.c */
	PxBroadcastPlan *broadcast; /* that it is part of, or NULL */
	bool drives_loop; /* its rows, with no other join between, set a loop's parameters */
} Position;

typedef struct Walk
{
	const PxAnalysis *analysis;
	PlannedStmt *statement;
	PxDriver *driver;			/* the innermost around the node being visited */
	List *drivers;				/* all that have scans */
	PxDriver **subplan_drivers; /* by plan_id; NULL until the subplan is visited */
	PxConsumer *cte_consumers;	/* by plan_id */
	List **lifted; /* the InitPlans that have become its arguments, by plan_id */
	Position position;
	Bitmapset *batched_rewrites;
	bool may_stand_for_in; /* the subplan being visited */
	Cost remote_cost;	   /* the part of the plan's cost that JIT could not lower */
	List *plain_scans;	   /* advice on each */
	List *gangs;
	List *late_scans;		 /* the PxScans so far whose rows are locked late */
	List *lock_nodes;		 /* the LockRows above them */
	List *locks;			 /* a PxLockPlan for each */
	bool differs_from_stock; /* in more than its costs */
	PxProvisoPlan *proviso;
} Walk;

static void visit(Walk *walk, Plan **link, PxConsumer consumer);

static void
visit_inner(Walk *walk, PxDriver *driver, Plan **link, PxConsumer consumer)
{
	walk->driver = driver;
	walk->position.drives_loop = false;
	consumer.may_skip = false;
	visit(walk, link, consumer);
	walk->driver = driver->outer;
	if (driver->scans != NIL)
		walk->drivers = lappend(walk->drivers, driver);
}

static bool
only_sends_keys(const PxScope *scope, Plan *plan)
{
	const PxScan *scan = px_find_scan(scope, plan);
	List *children = px_child_links(plan);
	ListCell *lc;

	check_stack_depth();
	if (children == NIL)
		return scan != NULL && scan->access != NULL;
	foreach(lc, children)
	{
		if (!only_sends_keys(scope, *(Plan **) lfirst(lc)))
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
	PxDriver *driver;

	if (walk->subplan_drivers[plan_id] != NULL || *link == NULL)
		return;
	driver = px_create_driver(walk->driver, params, consumer.first_row_only);
	walk->subplan_drivers[plan_id] = driver;

	/*
	 * Stock reads an IN's table once, when it first gets there.  A scan without keys
	 * would be run for each row, and an InitPlan's scans are served from further out,
	 * where it is not known when that is.
	 */
	walk->may_stand_for_in =
		params != NIL && only_sends_keys(walk->analysis->scope, *link);
	visit_inner(walk, driver, link, consumer);
	walk->may_stand_for_in = outer_may_stand;
	if (driver->scans != NIL)
		*link = px_serve(walk->analysis, driver, *link, false);
}

/* Wherever it stands, it is run once, to its end, as the executor starts. */
static void
visit_broadcast(Walk *walk, const SubPlan *init, PxBroadcastPlan *broadcast)
{
	Plan **link = px_subplan_link(walk->statement, init->plan_id);
	Position above = walk->position;
	PxDriver *driver = walk->driver;

	if (list_member_int(walk->proviso->broadcasts, init->plan_id))
		return;
	walk->position = (Position){.broadcast = broadcast};
	walk->driver = NULL;
	visit_subplan(walk, init->plan_id, NIL, px_consumer_of_subplan(init, 1));
	walk->driver = driver;
	walk->position = above;
	*link = px_put_broadcast_above(walk->analysis->scope, *link, broadcast);
	walk->proviso->broadcasts = lappend_int(walk->proviso->broadcasts, init->plan_id);
}

static void
visit_init_plan(Walk *walk, const SubPlan *init, double loops)
{
	PxBroadcastPlan *broadcast = px_describe_broadcast(walk->analysis->scope, init);

	if (broadcast != NULL)
	{
		visit_broadcast(walk, init, broadcast);
		return;
	}
	px_note_init_plan(walk->driver, init,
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
visit_loop(Walk *walk, NestLoop *loop, PxConsumer consumer)
{
	const PxAnalysis *analysis = walk->analysis;
	Plan *plan = &loop->join.plan;
	PxConsumer of_outer =
		px_consumer_of_child(analysis->scope, plan, plan->lefttree, consumer);
	List *params = NIL;
	List *args = NIL;
	PxDriver *driver;
	Cost before_inner;
	ListCell *lc;

	foreach(lc, loop->nestParams)
	{
		params = lappend_int(params, lfirst_node(NestLoopParam, lc)->paramno);
		args = lappend(args, lfirst_node(NestLoopParam, lc)->paramval);
	}
	driver = px_create_driver(walk->driver, params, false);

	walk->position.drives_loop = params != NIL;
	visit(walk, &plan->lefttree, of_outer);
	before_inner = walk->remote_cost;
	walk->position.may_repeat = true;
	visit_inner(walk, driver, &plan->righttree,
				px_consumer_of_child(analysis->scope, plan, plan->righttree, consumer));
	if (!px_needs_feed(driver))
		return;

	/* The loop's own cost counts rows from every partition, pruned or not. */
	if (driver->scans != NIL && IsA(plan->righttree, Append))
		walk->remote_cost =
			before_inner +
			(plan->total_cost - plan->lefttree->total_cost) * consumer.loops;
	if (driver->scans != NIL)
		plan->righttree = px_serve(analysis, driver, plan->righttree,
								   loop->join.jointype == JOIN_SEMI ||
									   loop->join.jointype == JOIN_ANTI);
	plan->lefttree = px_put_read_ahead_above(analysis->scope, plan->lefttree);
	px_feed(analysis, plan->lefttree, driver, params, args, NULL, of_outer);
}

static const char *
reason_for_skipping(const Walk *walk, const PxScan *scan)
{
	const char *reason = scan->rel->pull_reason;

	if (!px_explain_skipped)
		return NULL;
	if (scan->rel->obstacle != NULL)
		return scan->rel->obstacle;
	if (px_reads_derived(walk->driver, scan))
		return PX_KEY_FROM_SUBQUERY;
	if (scan->plan->scan.scanrelid == 0 && px_reason_is(reason, PX_NO_KEYS))
		return PX_PUSHED_DOWN;
	if (walk->position.drives_loop &&
		(px_reason_is(reason, PX_PULL_IS_CHEAPER) || px_reason_is(reason, PX_NO_INDEX) ||
		 px_reason_is(reason, PX_NO_KEYS)))
		return PX_DRIVES_JOIN;
	return reason;
}

static void
visit_scan(Walk *walk, const PxScan *scan, PxConsumer consumer)
{
	px_add_premises(walk->proviso, scan);
	if (walk->position.broadcast != NULL)
	{
		walk->position.broadcast->is_remote = true;
		px_add_early_scan(walk->proviso, scan);
	}
	if (scan->rel->late_lock != NULL)
		walk->late_scans = lappend(walk->late_scans, unconstify(PxScan *, scan));
	walk->differs_from_stock |=
		scan->access != NULL || scan->rel->subtree != NULL || scan->premises != NIL;
	if (scan->access == NULL)
	{
		PxScanPlan *advice;

		if (walk->position.may_waive && px_reason_is(scan->rel->obstacle, PX_MAY_STOP) &&
			!px_errors_are_waived(scan))
			px_waive_errors(scan);
		walk->remote_cost += scan->plan->scan.plan.total_cost;
		advice = px_advice_for_scan(scan, consumer, px_visibility_within(walk->driver),
									reason_for_skipping(walk, scan));
		advice->may_repeat = walk->position.may_repeat;
		advice->starts_surely &= !walk->position.may_skip && !walk->position.may_repeat &&
								 walk->analysis->effects < PX_EFFECTS_SETTINGS;
		walk->plain_scans = lappend(walk->plain_scans, advice);
		return;
	}
	if (!walk->position.is_sealed && px_is_written(walk->analysis, scan))
		px_decline(scan, px_because(PX_SEES_WRITES,
									GetForeignServer(scan->plan->fs_server)->servername));
	else
		px_claim_scan(walk->analysis, walk->driver, scan, consumer);
	walk->proviso->must_not_pause |=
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
			walk->analysis->scope, outerPlan(lfirst(node)), lfirst(lock));
}

static void
visit_children(Walk *walk, Plan *plan, PxConsumer consumer)
{
	const PxScope *scope = walk->analysis->scope;
	const PxScan *scan = px_find_scan(scope, plan);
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
		PxGangPlan *gang = px_advice_for_append(walk->analysis, plan, consumer);

		if (gang != NULL)
			walk->gangs = lappend(walk->gangs, gang);
		px_note_selector(walk->analysis, walk->driver, plan);
		foreach(lc, px_child_links(plan))
			visit(walk, lfirst(lc),
				  px_consumer_of_child(scope, plan, *(Plan **) lfirst(lc), consumer));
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
		owns_batches |= px_needs_feed(walk->subplan_drivers[subplan->plan_id]);
	}
	if (owns_batches)
		*link = px_feed_subplans(walk->analysis, walk->subplan_drivers, plan, consumer);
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

/* Only a scan that is pipelined can declare its cursor ahead of a write. */
static void
guard_against_writes(const Walk *walk)
{
	ListCell *lc;

	foreach(lc, px_may_be_overtaken(walk->analysis) ? walk->plain_scans : NIL)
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

/* EvalPlanQual runs copies of the scans, which would not be told of it. */
static bool
needs_time_zone(const PxProvisoPlan *proviso)
{
	ListCell *lc;

	foreach(lc, proviso->premises)
	{
		if (((PxPremisePlan *) lfirst(lc))->uses_time_zone)
			return true;
	}
	return false;
}

/* Adds to the list a note for each scan that postgres_fdw has planned, to say why. */
static List *
explain_stock_scans(List *notes, const PxScope *scope, Plan *plan)
{
	ListCell *lc;

	if (plan == NULL)
		return notes;
	check_stack_depth();
	if (IsA(plan, ForeignScan) &&
		list_member_oid(px_stock_servers(scope), ((ForeignScan *) plan)->fs_server))
	{
		Oid serverid = ((ForeignScan *) plan)->fs_server;
		PxScanPlan *note = px_make_node(PxScanPlan);

		note->scan_id = plan->plan_node_id;
		note->reason = (Node *) makeString(pstrdup(
			px_reason_for_stock_server(serverid, px_is_unsupported_server(serverid))));
		notes = lappend(notes, note);
	}
	foreach(lc, px_child_links(plan))
		notes = explain_stock_scans(notes, scope, *(Plan **) lfirst(lc));
	return notes;
}

/* Returns notes that have nothing yet but what EXPLAIN is to say of postgres_fdw's scans.
 */
static PxNotesPlan *
begin_notes(const PxScope *scope, const PlannedStmt *statement)
{
	PxNotesPlan *notes = px_make_node(PxNotesPlan);
	ListCell *lc;

	if (!px_explain_skipped || px_stock_servers(scope) == NIL)
		return notes;
	foreach(lc, lcons(statement->planTree, list_copy(statement->subplans)))
		notes->scans = explain_stock_scans(notes->scans, scope, lfirst(lc));
	return notes;
}

static PxFinishReport
finish_scans(PxScope *scope, PlannedStmt *statement, int cursor_options, List *writes,
			 List *choices, PxNotesPlan *notes)
{
	int nsubplans = list_length(statement->subplans);
	PxFinishReport report = {0};
	Walk walk = {.statement = statement};
	ListCell *lc;

	walk.analysis = px_analyze_statement(scope, statement, cursor_options, writes);
	walk.proviso = px_begin_proviso(walk.analysis);
	walk.proviso->choices = choices;
	walk.subplan_drivers = palloc0((nsubplans + 1) * sizeof(PxDriver *));
	walk.lifted = palloc0((nsubplans + 1) * sizeof(List *));
	walk.position.may_waive = px_has_bar(scope, PX_MAY_STOP);
	walk.cte_consumers = palloc0((nsubplans + 1) * sizeof(PxConsumer));
	visit(&walk, &statement->planTree, px_client_of(statement, cursor_options));

	/* A subplan that was not met stands where nothing could feed it. */
	walk.position.may_skip = true;
	for (int id = nsubplans; id >= 1; id--)
		visit_subplan(&walk, id, NIL, (PxConsumer){.may_stop = true, .loops = 1});
	foreach(lc, walk.drivers)
	{
		const PxDriver *driver = lfirst(lc);

		if (!driver->is_fed)
			px_decline_driver(walk.analysis, driver, PX_NO_DRIVER);
		px_settle_certainty(walk.analysis, driver,
							list_length(walk.drivers) == 1 && walk.plain_scans == NIL);
		report.needs_subtransactions |= driver->may_fail || driver->feed_may_fail;
	}
	report.batched_rewrites = bms_num_members(walk.batched_rewrites);

	if (walk.remote_cost > 0)
		reconsider_jit(statement, walk.remote_cost);
	guard_against_writes(&walk);
	put_locks_in(&walk);

	notes->scans = list_concat(notes->scans, walk.plain_scans);
	notes->gangs = walk.gangs;
	notes->locks_late = walk.locks != NIL;
	notes->may_recheck = may_recheck(statement);
	notes->may_write = walk.analysis->effects == PX_EFFECTS_WRITES;
	foreach(lc, writes)
		notes->may_write |= ((PxWriteReport *) lfirst(lc))->servers != NIL;
	if (notes->may_recheck && walk.differs_from_stock &&
		px_minor_version() < PX_OLDEST_SAFE_MINOR)
		px_keep_stock_plan(scope, PX_OLD_MINOR);
	if (notes->may_recheck && needs_time_zone(walk.proviso))
		px_forgo(scope, PX_PREMISES);
	if (walk.proviso->premises != NIL || choices != NIL || walk.proviso->values != NIL ||
		walk.proviso->broadcasts != NIL || walk.proviso->must_not_pause ||
		walk.proviso->has_functions)
		notes->proviso = walk.proviso;
	if (notes->scans != NIL || walk.differs_from_stock)
		statement->subplans = lappend(statement->subplans, px_make_notes(scope, notes));
	return report;
}

/*
 * Changes the plan in place.  If it declines any scan, the plan is left half changed
 * and must not be run.
 */
PxFinishReport
px_finish_plan(PxScope *scope, PlannedStmt *statement, int cursor_options,
			   const PxRoutedWrites *routed)
{
	List *choices = px_finish_subtrees(scope, statement);
	List *writes = px_examine_writes(statement, px_has_scans(scope));
	PxNotesPlan *notes = begin_notes(scope, statement);
	PxFinishReport report = {0};

	if (px_has_scans(scope))
		report = finish_scans(scope, statement, cursor_options, writes, choices, notes);
	else if (notes->scans != NIL)
		statement->subplans = lappend(statement->subplans, px_make_notes(scope, notes));
	px_finish_writes(scope, statement, writes, routed);
	return report;
}
