/*
 * between.c
 *	  Finds what runs between the writes of two rows, and could see the first.
 *
 * Stock writes each row before it computes the next, and a shard shows a transaction all
 * its earlier writes. So whatever runs between two rows and can read a written server
 * must keep the statement as it is: a trigger, a function that may run a query, or a
 * foreign scan that starts then. Work that is done before the first row does not count.
 *
 * A scan that a join starts late or again is the exception. Stock could have hashed that
 * side, and then it sees none of the writes. It sees none here either, since the input
 * is then read to its end before anything is sent.  The same goes for the later
 * partitions of a subquery that locks the rows to be written.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/prep.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "fdw/options.h"
#include "planner/analyze/between.h"
#include "side_effects.h"
#include "planner/analyze/tree.h"

/* When a node is started, relative to the first row that is written.  Each is worse. */
typedef enum Start
{
	STARTS_FIRST,	/* once, and before it */
	STARTS_IN_TURN, /* once, after the partitions before it */
	STARTS_JOINED,	/* whenever a join needs it */
	STARTS_LATER,
	NSTARTS
} Start;

/* Besides those of between.h. */
#define READS_RESULTS 0x08		 /* the writer's own, one by one */
#define READS_RESULTS_LATER 0x10 /* and not only for a join */

typedef struct Search
{
	const PlannedStmt *statement;
	const ModifyTable *writer;
	const PxTargets *targets;
	List *init_plans;	/* the SubPlan of each that has been passed */
	Bitmapset *visited; /* plan_id * NSTARTS + start */
	bool is_first;		/* the expression at hand is sure to precede the first row */
	bits8 findings;
} Search;

static void visit_plan(Search *search, Plan *plan, Start start);

/* A volatile one shows in its hazards.  Of stable built-ins, table_to_xml() can. */
static bool
can_run_query(Oid function, void *arg)
{
	return func_volatile(function) == PROVOLATILE_STABLE &&
		   (function >= FirstGenbkiObjectId ||
			strstr(get_func_name(function), "_to_xml") != NULL);
}

static bool
has_mutable_check(Oid type)
{
	return type >= FirstGenbkiObjectId &&
		   px_conversion_hazards((Node *) makeVar(1, 1, type, -1, InvalidOid, 0)) != 0;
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
find_query(Node *node, void *arg)
{
	return node != NULL &&
		   (node_can_run_query(node) || expression_tree_walker(node, find_query, arg));
}

/* Without those of their subqueries. */
bits8
px_findings_in_expressions(List *expressions)
{
	PxHazards hazards = px_expression_hazards((Node *) expressions);

	if ((hazards & (PX_HAZARD_WRITES | PX_HAZARD_SETS)) ||
		find_query((Node *) expressions, NULL))
		return PX_COULD_SEE_WRITES;
	return (hazards & PX_HAZARD_VOLATILE) ? PX_CALLS_VOLATILE : 0;
}

/* In all that writing a row evaluates, and converting one that is returned. */
bits8
px_findings_in_targets(const PxTargets *targets, Oid root)
{
	if ((targets->triggers & PX_BEFORE_ROW) || has_mutable_check(get_rel_type_id(root)))
		return PX_COULD_SEE_WRITES;
	return px_findings_in_expressions(targets->expressions);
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

/* An InitPlan runs when its result is first read. */
static void
visit_param(Search *search, const Param *param)
{
	ListCell *lc;

	foreach(lc, param->paramkind == PARAM_EXEC ? search->init_plans : NIL)
	{
		const SubPlan *init = lfirst(lc);

		if (list_member_int(init->setParam, param->paramid))
			visit_subplan(search, init->plan_id, STARTS_LATER);
	}
}

static bool
visit_subqueries(Node *node, void *arg)
{
	Search *search = arg;
	bool is_first = search->is_first;

	if (node == NULL)
		return false;
	if (IsA(node, Param) && !is_first)
		visit_param(search, (Param *) node);
	if (IsA(node, SubPlan) && !(is_first && ((SubPlan *) node)->useHashTable))
		visit_subplan(search, ((SubPlan *) node)->plan_id, STARTS_LATER);

	if (IsA(node, CoalesceExpr))
	{
		visit_subqueries(linitial(((CoalesceExpr *) node)->args), search);
		node = (Node *) list_copy_tail(((CoalesceExpr *) node)->args, 1);
		search->is_first = false;
	}
	else
		search->is_first = is_first && px_evaluates_all_arguments(node);
	expression_tree_walker(node, visit_subqueries, search);
	search->is_first = is_first;
	return false;
}

/* is_first says that they are evaluated for the first row, as well as for later ones. */
static void
visit_expressions(Search *search, List *expressions, bool is_first)
{
	search->findings |= px_findings_in_expressions(expressions);
	search->is_first = is_first;
	visit_subqueries((Node *) expressions, search);
}

static const ModifyTable *
writer_at(const Plan *plan)
{
	return plan != NULL && IsA(plan, ModifyTable) ? (const ModifyTable *) plan : NULL;
}

/* The statement's ModifyTable nodes: those of its CTEs, and its own. */
List *
px_writers_of(const PlannedStmt *statement)
{
	List *writers = NIL;
	ListCell *lc;

	foreach(lc, lappend(list_copy(statement->subplans), statement->planTree))
	{
		if (writer_at(lfirst(lc)) != NULL)
			writers = lappend(writers, unconstify(ModifyTable *, writer_at(lfirst(lc))));
	}
	return writers;
}

/* Two foreign tables may stand for the same remote one. */
static bool
scans_written_table(const Search *search, const ForeignScan *scan)
{
	int index = -1;

	while ((index = bms_next_member(scan->fs_relids, index)) >= 0)
	{
		Oid table = px_table_at(search->statement, index);

		if (OidIsValid(table) &&
			list_member(search->targets->remote_names, makeString(px_remote_name(table))))
			return true;
	}
	return false;
}

static bool
is_locked(const Search *search, const ForeignScan *scan)
{
	const PlanRowMark *mark =
		get_plan_rowmark(search->statement->rowMarks, scan->scan.scanrelid);

	return mark != NULL && mark->strength != LCS_NONE;
}

/* A remote cursor sees no write that is made after it has been opened. */
static void
visit_foreign_scan(Search *search, const ForeignScan *scan, Start start)
{
	bool finds_rows_to_write =
		bms_overlap_list(scan->fs_relids, search->writer->resultRelations);

	/* A leaf's keys are here, and in none of the expressions that the node itself has. */
	visit_expressions(search, scan->fdw_recheck_quals, start == STARTS_FIRST);
	if (px_conversion_hazards((Node *) px_node_expressions(&scan->scan.plan)) != 0)
		search->findings |= PX_COULD_SEE_WRITES;
	if (start == STARTS_FIRST ||
		!list_member_oid(search->targets->servers, scan->fs_server))
		return;
	if (start == STARTS_IN_TURN)
	{
		if (!finds_rows_to_write && scans_written_table(search, scan))
			search->findings |=
				is_locked(search, scan) ? PX_JOINS_WRITTEN : PX_COULD_SEE_WRITES;
	}
	else
		search->findings |= start == STARTS_JOINED || finds_rows_to_write
								? PX_JOINS_WRITTEN
								: PX_COULD_SEE_WRITES;
}

static void
visit_other_writer(Search *search, const ModifyTable *plan, Start start)
{
	PxTargets targets =
		px_describe_targets(px_tables_of_writer(search->statement, plan), PX_ANY_EVENT);

	search->findings |= px_findings_in_targets(
		&targets, px_table_at(search->statement, plan->nominalRelation));
	if (start != STARTS_FIRST && (targets.triggers & PX_BEFORE_STATEMENT))
		search->findings |= PX_COULD_SEE_WRITES;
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

static bool
appends_partitions(const PlannedStmt *statement, const Append *append)
{
	int index = bms_next_member(append->apprelids, -1);

	return index > 0 && rt_fetch(index, statement->rtable)->rtekind == RTE_RELATION;
}

/* When the child starts, if its parent starts first. */
static Start
start_of_child(const PlannedStmt *statement, const Plan *plan, int position)
{
	if (IsA(plan, Append) && (position > 0 || ((const Append *) plan)->nasyncplans > 0))
		return appends_partitions(statement, (const Append *) plan) ? STARTS_IN_TURN
																	: STARTS_LATER;
	if (position == 0)
		return STARTS_FIRST;
	switch (nodeTag(plan))
	{
		case T_NestLoop:
			return ((const NestLoop *) plan)->nestParams != NIL &&
						   has_lateral_subquery(statement)
					   ? STARTS_LATER
					   : STARTS_JOINED;
		case T_MergeJoin:
			return STARTS_JOINED;
		case T_RecursiveUnion:
			return STARTS_LATER;
		default:
			return STARTS_FIRST;
	}
}

static void
visit_node(Search *search, Plan *plan, Start start)
{
	bool is_first = start == STARTS_FIRST;

	search->init_plans = list_concat_copy(search->init_plans, plan->initPlan);
	visit_expressions(search,
					  is_first ? px_later_expressions(plan) : px_node_expressions(plan),
					  is_first && px_evaluates_all_for_first_row(plan));
	if (IsA(plan, ForeignScan))
		visit_foreign_scan(search, (ForeignScan *) plan, start);
	else if (IsA(plan, ModifyTable))
		visit_other_writer(search, (ModifyTable *) plan, start);
	else if (px_scans_sequence(search->statement, plan))
		search->findings |= PX_CALLS_VOLATILE;
	else if (!px_is_known_node(plan))
		search->findings |= PX_COULD_SEE_WRITES;
}

/* Does the node take all the writer's results at once, doing nothing of note? */
static bool
drains_results(const Search *search, Plan *plan)
{
	Search within = *search;
	Plan *scan = plan->lefttree;

	if (!px_reads_all_input_first(plan) || plan->righttree != NULL)
		return false;
	if (!IsA(scan, CteScan) ||
		writer_at(*px_subplan_link(search->statement, ((CteScan *) scan)->ctePlanId)) !=
			search->writer)
		return false;
	within.visited = NULL;
	within.findings = 0;
	for (; plan != NULL; plan = plan->lefttree)
		visit_node(&within, plan, STARTS_LATER);
	return within.findings == 0;
}

static void
visit_plan(Search *search, Plan *plan, Start start)
{
	ListCell *lc;

	check_stack_depth();
	if (plan == &search->writer->plan)
	{
		search->findings |=
			READS_RESULTS | (start == STARTS_LATER ? READS_RESULTS_LATER : 0);
		return;
	}
	visit_node(search, plan, start);
	if (IsA(plan, CteScan))
		visit_subplan(search, ((CteScan *) plan)->ctePlanId, start);
	if ((start == STARTS_FIRST && px_reads_all_input_first(plan)) ||
		drains_results(search, plan))
		return;
	foreach(lc, px_child_links(plan))
	{
		Start own = start_of_child(search->statement, plan, foreach_current_index(lc));

		visit_plan(search, *(Plan **) lfirst(lc), Max(start, own));
	}
}

/*
 * What computing the writer's next row may do.  If its rows feed other writers, putting
 * it off delays their writes too.
 */
static bits8
findings_in_input(Search search)
{
	const PlannedStmt *statement = search.statement;
	List *tables = NIL;
	PxTargets delayed;
	ListCell *lc;

	if (search.writer->returningLists != NIL &&
		writer_at(statement->planTree) != search.writer)
	{
		foreach(lc, px_writers_of(statement))
			tables = list_concat(tables, px_tables_of_writer(statement, lfirst(lc)));
		delayed = px_describe_targets(tables, 0);
		search.targets = &delayed;
	}
	visit_plan(&search, search.writer->plan.lefttree, STARTS_FIRST);
	return search.findings;
}

/* What the writer itself may do with a row. */
static bits8
findings_in_writer(Search search)
{
	visit_expressions(&search, px_node_expressions(&search.writer->plan), false);
	return search.findings |
		   px_findings_in_targets(
			   search.targets,
			   px_table_at(search.statement, search.writer->nominalRelation));
}

/*
 * What the rest of the statement may do while a CTE has returned only some of its rows. A
 * CTE that writes and is not read runs at the end, perhaps before this one has finished.
 */
static bits8
findings_in_readers(Search search)
{
	const PlannedStmt *statement = search.statement;

	if (search.writer->returningLists == NIL ||
		writer_at(statement->planTree) == search.writer)
		return 0;
	visit_plan(&search, statement->planTree, STARTS_JOINED);
	for (int id = 1; id <= list_length(statement->subplans); id++)
	{
		const ModifyTable *other = writer_at(*px_subplan_link(statement, id));

		if (other != NULL && other != search.writer &&
			!bms_is_member(id * NSTARTS + STARTS_JOINED, search.visited))
			visit_subplan(&search, id, STARTS_LATER);
	}
	if ((search.findings & PX_JOINS_WRITTEN) && (search.findings & READS_RESULTS_LATER))
		search.findings |= PX_COULD_SEE_WRITES;
	return (search.findings & READS_RESULTS) ? search.findings : 0;
}

/* Finds what may happen before a row's write, and what may follow it. */
void
px_look_between_rows(const PlannedStmt *statement, const ModifyTable *writer,
					 const PxTargets *targets, bits8 *before, bits8 *after)
{
	Search search = {statement, writer, targets, writer->plan.initPlan};

	*before = findings_in_input(search);
	*after = findings_in_writer(search) | findings_in_readers(search);
}
