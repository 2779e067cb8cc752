/*
 * between.c
 *	  Finds what runs between the writes of two rows, and could see the first.
 *
 * On one machine a trigger or a volatile function sees the statement's earlier rows, so
 * those must have been sent.  A stable function of the user's may call a volatile one,
 * and counts too.  Work that is done before the first row does not.
 *
 * A subquery sees none of those rows on one machine, but a shard shows it all that have
 * been sent.  If it computes the input, it is enough to send nothing until that ends.
 *
 * A scan that is run just once does not count either: exec/fetch/snapshot.c declares its
 * cursor ahead of the first write.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "nodes.h"
#include "planner/analyze/between.h"
#include "planner/analyze/tree.h"
#include "side_effects.h"

/* When a node is started, relative to the first row that is written.  Each is worse. */
typedef enum Start
{
	STARTS_FIRST,  /* once, and before it */
	STARTS_ONCE,   /* perhaps after it */
	STARTS_JOINED, /* whenever a join needs it */
	STARTS_FOR_ROW,
	NSTARTS
} Start;

typedef struct Search
{
	const PlannedStmt *statement;
	const ModifyTable *writer;
	List *servers;		/* that the statement writes to */
	List *init_plans;	/* the SubPlan of each that has been passed */
	Bitmapset *visited; /* plan_id * NSTARTS + start */
	PxFindings *findings;
} Search;

static void visit_plan(Search *search, Plan *plan, Start start);

static void
note(const char **finding, const char *name)
{
	if (*finding == NULL)
		*finding = name != NULL ? name : "an expression";
}

/* A volatile one shows in its hazards.  Of stable built-ins, table_to_xml() can. */
static bool
can_run_query(Oid function, void *arg)
{
	return func_volatile(function) == PROVOLATILE_STABLE &&
		   (function >= FirstGenbkiObjectId ||
			strstr(get_func_name(function), "_to_xml") != NULL);
}

/* Counts the code that it runs without naming it: an aggregate's, and a domain's. */
static bool
node_can_run_query(Node *node)
{
	if (check_functions_in_node(node, can_run_query, NULL))
		return true;
	if ((IsA(node, Aggref) && ((Aggref *) node)->aggfnoid >= FirstGenbkiObjectId) ||
		(IsA(node, WindowFunc) && ((WindowFunc *) node)->winfnoid >= FirstGenbkiObjectId))
		return (px_expression_hazards(node) & PX_HAZARD_MUTABLE) != 0;
	return (px_domain_hazards(node) & ~PX_HAZARD_FAILS) != 0;
}

static bool
find_query(Node *node, void *findings)
{
	if (node != NULL && node_can_run_query(node))
		note(&((PxFindings *) findings)->watcher, px_name_node(node));
	return expression_tree_walker(node, find_query, findings);
}

/* Adds to the findings, but not for the expressions' subqueries. */
void
px_find_in_expressions(PxFindings *findings, List *expressions)
{
	PxHazards hazards = px_expression_hazards((Node *) expressions);
	PxCulprit culprit = {PX_HAZARD_WRITES | PX_HAZARD_SETS};

	if (hazards & culprit.hazard)
	{
		px_find_culprit((Node *) expressions, &culprit);
		note(&findings->watcher, culprit.name);
	}
	findings->calls_volatile |= (hazards & PX_HAZARD_VOLATILE) != 0;
	find_query((Node *) expressions, findings);
}

static void
find_in_conversions(PxFindings *findings, Node *columns)
{
	if (px_conversion_hazards(columns) != 0)
		note(&findings->watcher, "a domain's constraint");
}

/* The same for all that writing a row evaluates, and converting one that is returned. */
void
px_find_in_targets(PxFindings *findings, const PxTargets *targets, Oid root)
{
	if (targets->triggers & PX_BEFORE_ROW)
		note(&findings->watcher, "a BEFORE ROW trigger");
	find_in_conversions(findings,
						(Node *) makeVar(1, 1, get_rel_type_id(root), -1, InvalidOid, 0));
	px_find_in_expressions(findings, targets->expressions);
}

static void
visit_subplan(Search *search, int plan_id, Start start)
{
	int key = plan_id * NSTARTS + (int) start;

	if (bms_is_member(key, search->visited))
		return;
	search->visited = bms_add_member(search->visited, key);
	visit_plan(search, *px_subplan_link(search->statement, plan_id), start);
}

/* The InitPlans that set any of the parameters. */
static List *
init_plans_for(const Search *search, const Bitmapset *params)
{
	List *found = NIL;
	ListCell *lc;

	foreach(lc, search->init_plans)
	{
		if (bms_overlap_list(params, lfirst_node(SubPlan, lc)->setParam))
			found = lappend(found, lfirst(lc));
	}
	return found;
}

/* An InitPlan runs when its result is first read, which may be for any row. */
static void
visit_expressions(Search *search, List *expressions, Start start)
{
	ListCell *lc;

	px_find_in_expressions(search->findings, expressions);
	foreach(lc, init_plans_for(search, px_exec_params_of((Node *) expressions)))
		visit_subplan(search, lfirst_node(SubPlan, lc)->plan_id, Max(start, STARTS_ONCE));
	foreach(lc, px_subplans_in((Node *) expressions))
	{
		const SubPlan *subplan = lfirst(lc);

		visit_subplan(search, subplan->plan_id,
					  subplan->useHashTable ? Max(start, STARTS_ONCE) : STARTS_FOR_ROW);
	}
}

/* The statement's ModifyTable nodes: those of its CTEs, and its own. */
List *
px_writers_of(const PlannedStmt *statement)
{
	List *writers = NIL;
	ListCell *lc;

	foreach(lc, lappend(list_copy(statement->subplans), statement->planTree))
	{
		if (lfirst(lc) != NULL && IsA(lfirst(lc), ModifyTable))
			writers = lappend(writers, lfirst(lc));
	}
	return writers;
}

/* No cursor can be declared ahead for a scan whose parameters have yet to be set. */
static void
visit_foreign_scan(Search *search, const ForeignScan *scan, Start start)
{
	PxFindings *findings = search->findings;

	/* A leaf's keys are here, and in none of the expressions that the node itself has. */
	visit_expressions(search, scan->fdw_recheck_quals, start);
	find_in_conversions(findings, (Node *) px_node_expressions(&scan->scan.plan));
	if (start == STARTS_FIRST || !list_member_oid(search->servers, scan->fs_server))
		return;
	if (start == STARTS_FOR_ROW ||
		init_plans_for(search, px_exec_params_of((Node *) scan->fdw_exprs)) != NIL)
		note(&findings->reader,
			 psprintf("a subquery on server %s",
					  quote_identifier(GetForeignServer(scan->fs_server)->servername)));
	else if (start == STARTS_JOINED)
		findings->joins_written = true;
}

static void
visit_other_writer(Search *search, const ModifyTable *plan, Start start)
{
	PxTargets targets =
		px_describe_targets(px_tables_of_writer(search->statement, plan), PX_ANY_EVENT);

	px_find_in_targets(search->findings, &targets,
					   px_table_at(search->statement, plan->nominalRelation));
	if (start != STARTS_FIRST && (targets.triggers & PX_BEFORE_STATEMENT))
		note(&search->findings->watcher, "a BEFORE STATEMENT trigger");
}

/* A LATERAL subquery gives a join no choice of sides, and may leave no node. */
static bool
has_lateral_subquery(const PlannedStmt *statement)
{
	ListCell *lc;

	foreach(lc, statement->rtable)
	{
		const RangeTblEntry *rte = lfirst(lc);

		if (rte->lateral && rte->rtekind == RTE_SUBQUERY)
			return true;
	}
	return false;
}

/* When the child starts, if its parent starts first. */
static Start
start_of_child(const PlannedStmt *statement, const Plan *plan, int position)
{
	if (IsA(plan, Append))
		return position > 0 || ((const Append *) plan)->nasyncplans > 0 ? STARTS_ONCE
																		: STARTS_FIRST;
	if (position == 0)
		return STARTS_FIRST;
	switch (nodeTag(plan))
	{
		case T_NestLoop:
			return ((const NestLoop *) plan)->nestParams != NIL &&
						   has_lateral_subquery(statement)
					   ? STARTS_FOR_ROW
					   : STARTS_JOINED;
		case T_MergeJoin:
			return STARTS_ONCE;
		case T_RecursiveUnion:
			return STARTS_FOR_ROW;
		default:
			return STARTS_FIRST;
	}
}

static void
visit_plan(Search *search, Plan *plan, Start start)
{
	ListCell *lc;

	check_stack_depth();
	if (plan == &search->writer->plan)
		return;
	search->init_plans = list_concat_copy(search->init_plans, plan->initPlan);
	visit_expressions(search,
					  start == STARTS_FIRST ? px_later_expressions(plan)
											: px_node_expressions(plan),
					  start);
	if (IsA(plan, ForeignScan))
		visit_foreign_scan(search, (ForeignScan *) plan, start);
	else if (IsA(plan, ModifyTable))
		visit_other_writer(search, (ModifyTable *) plan, start);
	else if (IsA(plan, CteScan))
		visit_subplan(search, ((CteScan *) plan)->ctePlanId, start);
	else if (px_scans_sequence(search->statement, plan))
		search->findings->calls_volatile = true;
	else if (!px_is_known_node(plan))
		note(&search->findings->watcher, "another extension's plan node");
	if (start == STARTS_FIRST && px_reads_all_input_first(plan))
		return;
	foreach(lc, px_child_links(plan))
	{
		Start own = start_of_child(search->statement, plan, foreach_current_index(lc));

		visit_plan(search, *(Plan **) lfirst(lc), Max(start, own));
	}
}

/*
 * Adds to "before" what computing the writer's next row may do, and to "after" what may
 * be done with one that has been written.  If a CTE returns that, it is all the rest of
 * the statement.  "servers" are those that any part of the statement writes to.
 */
void
px_look_between_rows(const PlannedStmt *statement, const ModifyTable *writer,
					 List *servers, PxFindings *before, PxFindings *after)
{
	List *init_plans =
		list_concat_copy(statement->planTree->initPlan, writer->plan.initPlan);
	Search search = {statement, writer, servers, init_plans, NULL, before};
	ListCell *lc;

	visit_plan(&search, writer->plan.lefttree, STARTS_FIRST);
	search = (Search){statement, writer, servers, init_plans, NULL, after};
	visit_expressions(&search, px_node_expressions(&writer->plan), STARTS_ONCE);
	if (writer->returningLists == NIL || statement->planTree == &writer->plan)
		return;
	foreach(lc, list_append_unique_ptr(px_writers_of(statement), statement->planTree))
		visit_plan(&search, lfirst(lc), STARTS_ONCE);
}
