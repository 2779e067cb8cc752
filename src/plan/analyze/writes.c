/*
 * writes.c
 *	  Finds whether anything could tell that a statement's remote writes were put off.
 *
 * Stock writes each row before it computes the next, and a shard shows a transaction all
 * its earlier writes.  So whatever runs between two rows and can read a written server
 *must keep the statement as it is: a trigger, a function that may run a query, or a
 *foreign scan that starts then.  Work that is done before the first row does not count.
 *
 * A scan that a join starts late or again is the exception.  Stock could have hashed that
 * side, and then it sees none of the writes.  It sees none here either, since the input
 *is then read to its end before anything is sent.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "foreign/fdwapi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "partitioning/partdesc.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "exclude.h"
#include "fdw/handler.h"
#include "fdw/modify.h"
#include "fdw/scan.h"
#include "nodes.h"
#include "plan/analyze/expr.h"
#include "plan/analyze/tree.h"
#include "plan/analyze/writes.h"
#include "plan/scope/tables.h"
#include "settings.h"

/* In planner units: for a row that is not pipelined, and for each partition. */
#define COST_OF_WAIT 100
#define COST_OF_EXAMINING 1

/* Kinds of trigger. */
#define BEFORE_ROW 0x01 /* or instead of it */
#define BEFORE_STATEMENT 0x02
#define AFTER_ROW 0x04
#define AFTER_STATEMENT 0x08
#define WITH_TRANSITION_TABLE 0x10

#define ANY_EVENT (TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE)

/* What is known of the tables that a statement may write to. */
typedef struct Targets
{
	List *tables;
	List *servers;
	List *expressions; /* that storing a row evaluates */
	bits8 triggers;
	bits8 foreign_triggers;
	bool has_local;
	bool has_batch_size; /* some foreign table without an AFTER ROW trigger has */
	bool has_excluded;
} Targets;

/* When a node is started, relative to the first row that is written.  Each is worse. */
typedef enum Start
{
	STARTS_FIRST,	/* once, and before it */
	STARTS_IN_TURN, /* once, after the partitions before it */
	STARTS_JOINED,	/* whenever a join needs it */
	STARTS_LATER,
	NSTARTS
} Start;

/* What may happen between two rows. */
#define SEES_WRITES 0x01
#define JOINS_WRITTEN 0x02 /* a join may start a scan of a written server */
#define CALLS_VOLATILE 0x04
#define READS_RESULTS 0x08		 /* the writer's own, one by one */
#define READS_RESULTS_LATER 0x10 /* and not only for a join */

typedef struct Search
{
	const PlannedStmt *statement;
	const ModifyTable *writer;
	const Targets *targets;
	List *init_plans;	/* the SubPlan of each that has been passed */
	Bitmapset *visited; /* plan_id * NSTARTS + start */
	bool is_first;		/* the expression at hand is sure to precede the first row */
	bits8 findings;
} Search;

static void visit_plan(Search *search, Plan *plan, Start start);

/*
 * The tables
 *
 * Their catalog rows are read without a lock, since stock locks a partition only when a
 * row comes to it.
 */

static List *
catalog_rows(Relation catalog, Oid index, AttrNumber column, Oid table)
{
	List *rows = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, column, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(table));
	scan = systable_beginscan(catalog, index, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		rows = lappend(rows, heap_copytuple(tuple));
	systable_endscan(scan);
	return rows;
}

static void
add_expression(Targets *targets, Relation catalog, HeapTuple row, AttrNumber column)
{
	bool isnull;
	Datum tree = heap_getattr(row, column, RelationGetDescr(catalog), &isnull);

	if (!isnull)
		targets->expressions =
			lappend(targets->expressions, stringToNode(TextDatumGetCString(tree)));
}

static bits8
kind_of_trigger(HeapTuple row)
{
	int type = ((Form_pg_trigger) GETSTRUCT(row))->tgtype;

	if (!heap_attisnull(row, Anum_pg_trigger_tgoldtable, NULL) ||
		!heap_attisnull(row, Anum_pg_trigger_tgnewtable, NULL))
		return WITH_TRANSITION_TABLE;
	if (TRIGGER_FOR_AFTER(type))
		return TRIGGER_FOR_ROW(type) ? AFTER_ROW : AFTER_STATEMENT;
	return TRIGGER_FOR_ROW(type) ? BEFORE_ROW : BEFORE_STATEMENT;
}

/* Returns the kinds that the table has for those events. */
static bits8
add_triggers(Targets *targets, Oid table, int events)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	bits8 kinds = 0;
	ListCell *lc;

	foreach(lc, catalog_rows(catalog, TriggerRelidNameIndexId, Anum_pg_trigger_tgrelid,
							 table))
	{
		HeapTuple row = lfirst(lc);

		if (!(((Form_pg_trigger) GETSTRUCT(row))->tgtype & events))
			continue;
		kinds |= kind_of_trigger(row);
		add_expression(targets, catalog, row, Anum_pg_trigger_tgqual);
	}
	table_close(catalog, AccessShareLock);
	targets->triggers |= kinds;
	return kinds;
}

static void
add_checks(Targets *targets, Oid table)
{
	Relation catalog = table_open(ConstraintRelationId, AccessShareLock);
	ListCell *lc;

	foreach(lc, catalog_rows(catalog, ConstraintRelidTypidNameIndexId,
							 Anum_pg_constraint_conrelid, table))
		add_expression(targets, catalog, lfirst(lc), Anum_pg_constraint_conbin);
	table_close(catalog, AccessShareLock);
}

static void
add_foreign_table(Targets *targets, Oid table, bits8 triggers)
{
	targets->servers =
		list_append_unique_oid(targets->servers, GetForeignServerIdByRelId(table));
	targets->foreign_triggers |= triggers;
	targets->has_batch_size |= !(triggers & AFTER_ROW) && px_has_batch_size(table);
	targets->has_excluded |= px_table_is_excluded(table);
}

static void
add_table(Targets *targets, Oid table, int events)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(table));
	const FormData_pg_class *form;
	bits8 triggers;

	if (!HeapTupleIsValid(tuple))
		return;
	form = (Form_pg_class) GETSTRUCT(tuple);
	triggers = form->relhastriggers ? add_triggers(targets, table, events) : 0;
	if (form->relkind == RELKIND_FOREIGN_TABLE)
		add_foreign_table(targets, table, triggers);
	else if (form->relkind != RELKIND_PARTITIONED_TABLE)
	{
		targets->has_local = true;
		if (form->relchecks > 0)
			add_checks(targets, table);
	}
	heap_freetuple(tuple);
}

static Targets
describe_tables(List *tables, int events)
{
	Targets targets = {.tables = tables};
	ListCell *lc;

	foreach(lc, tables)
		add_table(&targets, lfirst_oid(lc), events);
	return targets;
}

/* The table, and any partitions that a row may be routed to. */
static List *
with_partitions(Oid table)
{
	return get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE
			   ? find_all_inheritors(table, NoLock, NULL)
			   : list_make1_oid(table);
}

static Oid
table_at(const PlannedStmt *statement, Index index)
{
	return rt_fetch(index, statement->rtable)->relid;
}

static List *
tables_of(const PlannedStmt *statement, const ModifyTable *plan)
{
	Oid root = table_at(statement, plan->rootRelation > 0 ? plan->rootRelation
														  : plan->nominalRelation);
	List *tables = NIL;
	ListCell *lc;

	if (get_rel_relkind(root) == RELKIND_PARTITIONED_TABLE &&
		plan->operation != CMD_DELETE &&
		(plan->operation != CMD_UPDATE || plan->partColsUpdated))
		return with_partitions(root);
	foreach(lc, plan->resultRelations)
		tables = lappend_oid(tables, table_at(statement, lfirst_int(lc)));

	/* An inheritance parent that is scanned is among them already. */
	return list_append_unique_oid(tables, root);
}

/* Are they all postgres_fdw's, and may any be sent pipelines? */
static bool
takes_pipelines(const Targets *targets)
{
	bool has_server = false;
	ListCell *lc;

	foreach(lc, targets->servers)
	{
		if (!px_is_postgres_fdw(lfirst_oid(lc)))
			return false;
		has_server |= !px_server_is_excluded(lfirst_oid(lc));
	}
	return has_server && !targets->has_excluded;
}

/*
 * Expressions
 */

/* A volatile one is found by its hazards.  Of the stable built-ins, table_to_xml() can.
 */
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
	return (IsA(node, CoerceToDomain) || IsA(node, CoerceViaIO) || IsA(node, FuncExpr) ||
			px_is_sql_json(node)) &&
		   has_mutable_check(exprType(node));
}

static bool
find_query(Node *node, void *arg)
{
	return node != NULL &&
		   (node_can_run_query(node) || expression_tree_walker(node, find_query, arg));
}

/* Without those of their subqueries. */
static bits8
findings_in_expressions(List *expressions)
{
	PxHazards hazards = px_expression_hazards((Node *) expressions);

	if ((hazards & (PX_HAZARD_WRITES | PX_HAZARD_SETS)) ||
		find_query((Node *) expressions, NULL))
		return SEES_WRITES;
	return (hazards & PX_HAZARD_VOLATILE) ? CALLS_VOLATILE : 0;
}

/* In all that writing a row evaluates, including the conversion of one that is returned.
 */
static bits8
findings_in_targets(const Targets *targets, Oid root)
{
	if ((targets->triggers & BEFORE_ROW) || has_mutable_check(get_rel_type_id(root)))
		return SEES_WRITES;
	return findings_in_expressions(targets->expressions);
}

static bool
evaluates_all_arguments(const Node *node)
{
	switch (nodeTag(node))
	{
		case T_List:
		case T_TargetEntry:
		case T_FuncExpr:
		case T_OpExpr:
		case T_ScalarArrayOpExpr:
		case T_RelabelType:
		case T_CoerceViaIO:
		case T_NullTest:
			return true;
		default:
			return is_notclause(node);
	}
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
		search->is_first = is_first && evaluates_all_arguments(node);
	expression_tree_walker(node, visit_subqueries, search);
	search->is_first = is_first;
	return false;
}

/* is_first says that they are evaluated for the first row, as well as for later ones. */
static void
visit_expressions(Search *search, List *expressions, bool is_first)
{
	search->findings |= findings_in_expressions(expressions);
	search->is_first = is_first;
	visit_subqueries((Node *) expressions, search);
}

/*
 * Plans
 */

static bool
is_spliced_in(const Plan *plan)
{
	return px_is_custom_scan(plan, PX_READ_AHEAD_NAME) ||
		   px_is_custom_scan(plan, PX_RESCAN_NAME);
}

static const ModifyTable *
writer_at(const Plan *plan)
{
	while (is_spliced_in(plan))
		plan = plan->lefttree;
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

static bool
scans_written_table(const Search *search, const ForeignScan *scan)
{
	int index = -1;

	while ((index = bms_next_member(scan->fs_relids, index)) >= 0)
	{
		if (list_member_oid(search->targets->tables, table_at(search->statement, index)))
			return true;
	}
	return false;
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
		search->findings |= SEES_WRITES;
	if (start == STARTS_FIRST ||
		!list_member_oid(search->targets->servers, scan->fs_server))
		return;
	if (start == STARTS_IN_TURN)
	{
		if (!finds_rows_to_write && scans_written_table(search, scan))
			search->findings |= SEES_WRITES;
	}
	else
		search->findings |=
			start == STARTS_JOINED || finds_rows_to_write ? JOINS_WRITTEN : SEES_WRITES;
}

static void
visit_other_writer(Search *search, const ModifyTable *plan, Start start)
{
	Targets targets = describe_tables(tables_of(search->statement, plan), ANY_EVENT);

	search->findings |=
		findings_in_targets(&targets, table_at(search->statement, plan->nominalRelation));
	if (start != STARTS_FIRST && (targets.triggers & BEFORE_STATEMENT))
		search->findings |= SEES_WRITES;
}

/* A join has no choice of sides for a LATERAL subquery, which may leave no node of its
 * own. */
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

/* Does the node evaluate each of its expressions before it returns a row? */
static bool
evaluates_all_for_first_row(const Plan *plan)
{
	if (px_is_join(plan))
		return ((const Join *) plan)->jointype == JOIN_INNER ||
			   ((const Join *) plan)->jointype == JOIN_SEMI;
	return !IsA(plan, ValuesScan) && !IsA(plan, ModifyTable);
}

static void
visit_node(Search *search, Plan *plan, Start start)
{
	bool is_first = start == STARTS_FIRST;

	search->init_plans = list_concat_copy(search->init_plans, plan->initPlan);
	visit_expressions(search,
					  is_first && IsA(plan, FunctionScan)
						  ? list_make2(plan->targetlist, plan->qual)
						  : px_node_expressions(plan),
					  is_first && evaluates_all_for_first_row(plan));
	if (IsA(plan, ForeignScan))
		visit_foreign_scan(search, (ForeignScan *) plan, start);
	else if (IsA(plan, ModifyTable))
		visit_other_writer(search, (ModifyTable *) plan, start);
	else if (!px_is_known_node(plan) && !px_is_custom_scan(plan, PX_WRITE_NAME))
		search->findings |= SEES_WRITES;
}

/* Does the node take all the writer's results at once, and do nothing of note meanwhile?
 */
static bool
drains_results(const Search *search, Plan *plan)
{
	Search within = *search;
	Plan *scan = plan->lefttree;

	if (!px_reads_all_input_first(plan) || plan->righttree != NULL)
		return false;
	while (is_spliced_in(scan))
		scan = scan->lefttree;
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

/* What computing the writer's next row may do. */
static bits8
findings_in_input(Search search)
{
	visit_plan(&search, search.writer->plan.lefttree, STARTS_FIRST);
	return search.findings;
}

/* What the writer itself may do with a row. */
static bits8
findings_in_writer(Search search)
{
	visit_expressions(&search, px_node_expressions(&search.writer->plan), false);
	return search.findings |
		   findings_in_targets(search.targets, table_at(search.statement,
														search.writer->nominalRelation));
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
	if ((search.findings & JOINS_WRITTEN) && (search.findings & READS_RESULTS_LATER))
		search.findings |= SEES_WRITES;
	return (search.findings & READS_RESULTS) ? search.findings : 0;
}

/*
 * Statements
 */

static bool
is_switched_on(void)
{
	return px_enabled && px_enable_batch_writes && px_fdw_is_recognised();
}

/* Not counting those beneath them.  The table must be locked. */
static int
count_partitions(const RangeTblEntry *rte)
{
	Relation table;
	int count;

	if (rte->relkind != RELKIND_PARTITIONED_TABLE)
		return 0;
	table = table_open(rte->relid, NoLock);
	count = RelationGetPartitionDesc(table, true)->nparts;
	table_close(table, NoLock);
	return count;
}

/* Stock does not plan an INSERT's partitions, so a small one must not pay to examine
 * many. */
static bool
may_gain(const PlannedStmt *statement, const ModifyTable *writer)
{
	const RangeTblEntry *rte = rt_fetch(writer->nominalRelation, statement->rtable);
	const Plan *input = writer->plan.lefttree;

	if ((IsA(input, Result) && input->lefttree == NULL) ||
		!bms_is_empty(writer->fdwDirectModifyPlans) || !px_reaches_foreign_table(rte))
		return false;
	return writer->operation != CMD_INSERT ||
		   input->total_cost + input->plan_rows * COST_OF_WAIT >=
			   count_partitions(rte) * COST_OF_EXAMINING;
}

/* The event that fires its triggers; 0 if it is not one that postgres_fdw can write. */
static int
event_of(const ModifyTable *writer)
{
	switch (writer->operation)
	{
		case CMD_INSERT:
			return writer->onConflictAction == ONCONFLICT_UPDATE ? 0
																 : TRIGGER_TYPE_INSERT;
		case CMD_UPDATE:
			return TRIGGER_TYPE_UPDATE;
		case CMD_DELETE:
			return TRIGGER_TYPE_DELETE;
		default:
			return 0;
	}
}

static bool
suits_targets(const ModifyTable *writer, const Targets *targets)
{
	bool reads_results =
		writer->returningLists != NIL || writer->withCheckOptionLists != NIL;

	if (!takes_pipelines(targets) || (targets->triggers & WITH_TRANSITION_TABLE))
		return false;

	/* A local row is written at once, so it would overtake the remote ones. */
	if (targets->has_local && (reads_results || writer->partColsUpdated ||
							   (targets->foreign_triggers & AFTER_ROW)))
		return false;

	/* Statements of several rows are the user's choice, and a remote trigger can tell. */
	return !(writer->operation == CMD_INSERT && targets->has_batch_size &&
			 !reads_results);
}

/*
 * Examines one of px_writers_of(), with or without pxrescan's other nodes in the plan. It
 * changes nothing, and takes no lock.
 */
PxWriteReport
px_examine_writes(const PlannedStmt *statement, const ModifyTable *writer)
{
	PxWriteReport report = {0};
	Targets targets;
	Search search = {statement, writer, &targets, writer->plan.initPlan};
	bits8 before;
	bits8 after;

	if (!is_switched_on() || event_of(writer) == 0 || !may_gain(statement, writer))
		return report;
	targets = describe_tables(tables_of(statement, writer), event_of(writer));
	report.tables = targets.tables;
	if (!suits_targets(writer, &targets))
		return report;
	before = findings_in_input(search);
	after = findings_in_writer(search) | findings_in_readers(search);

	/* currval() could tell that the input's nextval() had run ahead. */
	report.is_deferred =
		!((before | after) & SEES_WRITES) && !(before & after & CALLS_VOLATILE);
	report.reads_all_first = report.is_deferred && ((before | after) & JOINS_WRITTEN);
	return report;
}

/* Will the writer get a PxWrite?  Then no scan of its input sees any of its writes. */
bool
px_defers_writes(const PlannedStmt *statement, const ModifyTable *writer)
{
	return px_examine_writes(statement, writer).is_deferred;
}

/* The same for a COPY FROM that evaluates these expressions, and must have no results. */
bool
px_can_defer_copy(Relation table, List *expressions)
{
	Oid root = RelationGetRelid(table);
	Targets targets = describe_tables(with_partitions(root), TRIGGER_TYPE_INSERT);
	bits8 findings =
		findings_in_expressions(expressions) | findings_in_targets(&targets, root);

	return is_switched_on() && takes_pipelines(&targets) &&
		   !(targets.triggers & ~BEFORE_STATEMENT) && !(findings & SEES_WRITES);
}
