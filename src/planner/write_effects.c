/*
 * write_effects.c
 *	  Finds what a statement may write, and what could notice if its writes were put off.
 *
 * Both questions are asked of the finished plan.  The first says whether a scan's one
 * read may become many, and whether rows may be read ahead.  The second says whether rows
 * may be queued and sent together, which is allowed only if nothing that runs between two
 * rows could see that the first has not been written.
 *
 * Both answers err on the safe side: a plan node that is not known is taken to write, and
 * to look at the earlier rows.  They rest on the triggers and constraints of every table
 * that may be written, so the plan is made to depend on all those tables.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "parser/parsetree.h"
#include "partitioning/partdesc.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "compat.h"
#include "foreign_tables.h"
#include "handler.h"
#include "nodes.h"
#include "planner/plan_tree.h"
#include "planner/write_effects.h"
#include "reasons.h"
#include "remote/owner.h"
#include "settings.h"
#include "side_effects.h"

/*
 * ------------------------------------------------------------
 * Describes the tables that a statement may write to.
 *
 * Their catalog rows are read without a lock, since stock locks a partition only when a
 * row comes to it.
 * ------------------------------------------------------------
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
add_expression(PxTargets *targets, Relation catalog, HeapTuple row, AttrNumber column)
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
		return PX_WITH_TRANSITION_TABLE;
	if (TRIGGER_FOR_AFTER(type))
		return TRIGGER_FOR_ROW(type) ? PX_AFTER_ROW : PX_AFTER_STATEMENT;
	return TRIGGER_FOR_ROW(type) ? PX_BEFORE_ROW : PX_BEFORE_STATEMENT;
}

/* Returns the kinds that the table has for those events. */
static bits8
add_triggers(PxTargets *targets, Oid table, int events)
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
add_checks(PxTargets *targets, Oid table)
{
	Relation catalog = table_open(ConstraintRelationId, AccessShareLock);
	ListCell *lc;

	foreach(lc, catalog_rows(catalog, ConstraintRelidTypidNameIndexId,
							 Anum_pg_constraint_conrelid, table))
		add_expression(targets, catalog, lfirst(lc), Anum_pg_constraint_conbin);
	table_close(catalog, AccessShareLock);
}

static void
add_foreign_table(PxTargets *targets, Oid table, bits8 triggers)
{
	Oid server = GetForeignServerIdByRelId(table);

	if (!list_member_oid(targets->servers, server))
	{
		bool is_postgres = px_is_postgres_fdw(server);
		bool is_ours = is_postgres && px_handles_server(server);

		targets->servers = lappend_oid(targets->servers, server);
		targets->has_other_wrapper |= !is_postgres;
		targets->has_ours |= is_ours;
		targets->has_others |= !is_ours;
	}
	targets->foreign_triggers |= triggers;
	targets->has_excluded |= px_table_is_excluded(table);
}

static void
add_table(PxTargets *targets, Oid table, int events)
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
		targets->has_others = true;
		if (form->relchecks > 0)
			add_checks(targets, table);
	}
	heap_freetuple(tuple);
}

/* Only the triggers for those events count. */
static PxTargets
describe_targets(List *tables, int events)
{
	PxTargets targets = {.tables = tables};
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

/* The OID of a range table entry's table. */
static Oid
table_at(const PlannedStmt *statement, Index index)
{
	return rt_fetch(index, statement->rtable)->relid;
}

/* The OIDs of all that the node may write to. */
static List *
tables_of_writer(const PlannedStmt *statement, const ModifyTable *plan)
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

/*
 * ------------------------------------------------------------
 * Answers the question of effects: can the statement write remotely, or change its own
 * input, between two rows?
 *
 * Everything that any node runs counts, wherever it stands, and a node that is not
 * known is taken to write.  An AFTER trigger waits for the end, but its WHEN does not.
 * ------------------------------------------------------------
 */

/* Index and generation expressions are immutable, but a CHECK need not be. */
static PxSideEffects
effects_of_target(PlannedStmt *statement, Index target)
{
	const RangeTblEntry *rte = rt_fetch(target, statement->rtable);
	PxTargets targets;

	if (px_reaches_foreign_table(rte))
		return PX_EVERY_EFFECT;
	targets = describe_targets(with_partitions(rte->relid), PX_ANY_EVENT);

	/* A trigger or constraint that is added later must discard the plan. */
	statement->relationOids = list_concat(statement->relationOids, targets.tables);
	if (targets.triggers & (PX_BEFORE_ROW | PX_BEFORE_STATEMENT))
		return PX_EVERY_EFFECT;
	return px_expression_effects((Node *) targets.expressions);
}

static PxSideEffects
effects_of_targets(PlannedStmt *statement, const ModifyTable *plan)
{
	PxSideEffects effects = 0;
	ListCell *lc;

	if (plan->rootRelation > 0)
		effects = effects_of_target(statement, plan->rootRelation);
	foreach(lc, plan->resultRelations)
		effects |= effects_of_target(statement, lfirst_int(lc));
	return effects;
}

/* Is it the only writer, and one that nothing in the statement can see at work? */
static bool
is_unseen(const PxAnalysis *analysis, const Plan *plan)
{
	const PxWriteReport *report = linitial(analysis->writes);

	return plan == analysis->statement->planTree && list_length(analysis->writes) == 1 &&
		   report->is_deferred && !report->has_statement_trigger;
}

/* The side effects of a plan and its children.  It also collects their InitPlans. */
static PxSideEffects
effects_within(PxAnalysis *analysis, Plan *plan)
{
	PxSideEffects effects;
	ListCell *lc;

	if (plan == NULL)
		return 0;
	check_stack_depth();
	analysis->init_plans = list_concat(analysis->init_plans, plan->initPlan);
	effects = px_is_known_node(plan)
				  ? px_expression_effects((Node *) px_node_expressions(plan))
				  : PX_EVERY_EFFECT;
	if (IsA(plan, ForeignScan))
		effects |= px_conversion_effects((Node *) px_node_expressions(plan));
	if (IsA(plan, ModifyTable) && !is_unseen(analysis, plan))
		effects |= effects_of_targets(analysis->statement, (ModifyTable *) plan);
	foreach(lc, px_child_links(plan))
		effects |= effects_within(analysis, *(Plan **) lfirst(lc));
	return effects;
}

/* Is all of the statement's work done by the time that it returns a row? */
static bool
works_before_first_row(const Plan *plan)
{
	if (IsA(plan, Limit))
		return works_before_first_row(plan->lefttree);
	return px_reads_all_input_first(plan) &&
		   px_subplans_in((Node *) px_node_expressions(plan)) == NIL;
}

/* Returns what the pass over the finished plan needs to know of it as a whole. */
PxAnalysis *
px_analyze_statement(PxPlannerState *planning, PlannedStmt *statement, int cursor_options,
					 List *writes)
{
	PxAnalysis *analysis = palloc(sizeof(PxAnalysis));
	PxSideEffects effects;
	ListCell *lc;

	*analysis = (PxAnalysis){.planning = planning,
							 .statement = statement,
							 .cursor_options = cursor_options,
							 .writes = writes};
	analysis->subplan_effects =
		palloc0((list_length(statement->subplans) + 1) * sizeof(int));
	effects = effects_within(analysis, statement->planTree);
	foreach(lc, statement->subplans)
		effects |= effects_within(analysis, lfirst(lc));

	analysis->is_volatile = (effects & PX_EFFECT_VOLATILE) != 0;
	if (effects & PX_EFFECT_WRITES)
		analysis->effects = PX_EFFECTS_WRITES;
	else if (effects & PX_EFFECT_SETS)
		analysis->effects = PX_EFFECTS_SETTINGS;
	else if (!works_before_first_row(statement->planTree))
		analysis->effects = PX_EFFECTS_OF_CLIENT;
	else
		analysis->effects = PX_EFFECTS_NONE;
	return analysis;
}

/* Is a remote write to be expected before the statement has read all that it reads? */
bool
px_may_be_overtaken(const PxAnalysis *analysis)
{
	return analysis->effects == PX_EFFECTS_WRITES ||
		   (analysis->effects != PX_EFFECTS_NONE &&
			px_may_pause(analysis->cursor_options));
}

/*
 * ------------------------------------------------------------
 * Finds what runs between the writes of two rows, and could see the first.
 *
 * On one machine a trigger or a volatile function sees the statement's earlier rows, so
 * those must have been sent.  A stable function of the user's may call a volatile one,
 * and counts too.  Work that is done before the first row does not.
 *
 * A subquery sees none of those rows on one machine, but a shard shows it all that have
 * been sent.  If it computes the input, it is enough to send nothing until that ends.
 *
 * A scan that is run just once does not count either: executor/snapshot.c declares its
 * cursor ahead of the first write.
 * ------------------------------------------------------------
 */

/* When a node is started, relative to the first row that is written.  Each is worse. */
typedef enum Start
{
	STARTS_FIRST,  /* once, and before it */
	STARTS_ONCE,   /* perhaps after it */
	STARTS_JOINED, /* whenever a join needs it */
	STARTS_FOR_ROW,
	NSTARTS
} Start;

typedef struct ObserverSearch
{
	const PlannedStmt *statement;
	const ModifyTable *writer;
	List *servers;		/* that the statement writes to */
	List *init_plans;	/* the SubPlan of each that has been passed */
	Bitmapset *visited; /* plan_id * NSTARTS + start */
	PxFindings *findings;
} ObserverSearch;

static void visit_plan(ObserverSearch *search, Plan *plan, Start start);

static void
note(const char **finding, const char *name)
{
	if (*finding == NULL)
		*finding = name != NULL ? name : "an expression";
}

/*
 * Might a stable function run a query?  Of the built-in ones, only table_to_xml() and its
 * like can.  A volatile function is found by its side effects instead.
 */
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
		return (px_expression_effects(node) & PX_EFFECT_MUTABLE) != 0;
	return (px_domain_effects(node) & ~PX_EFFECT_FAILS) != 0;
}

static bool
find_query(Node *node, void *findings)
{
	if (node != NULL && node_can_run_query(node))
		note(&((PxFindings *) findings)->watcher, px_name_node(node));
	return expression_tree_walker(node, find_query, findings);
}

/* Adds to the findings, but not for the expressions' subqueries. */
static void
find_in_expressions(PxFindings *findings, List *expressions)
{
	PxSideEffects effects = px_expression_effects((Node *) expressions);
	PxCause cause = {PX_EFFECT_WRITES | PX_EFFECT_SETS};

	if (effects & cause.effect)
	{
		px_find_cause((Node *) expressions, &cause);
		note(&findings->watcher, cause.name);
	}
	findings->calls_volatile |= (effects & PX_EFFECT_VOLATILE) != 0;
	find_query((Node *) expressions, findings);
}

static void
find_in_conversions(PxFindings *findings, Node *columns)
{
	if (px_conversion_effects(columns) != 0)
		note(&findings->watcher, "a domain's constraint");
}

/*
 * Adds to the findings for all that is evaluated in writing a row, and in converting one
 * that is returned.
 */
static void
find_in_targets(PxFindings *findings, const PxTargets *targets, Oid root)
{
	if (targets->triggers & PX_BEFORE_ROW)
		note(&findings->watcher, "a BEFORE ROW trigger");
	find_in_conversions(findings,
						(Node *) makeVar(1, 1, get_rel_type_id(root), -1, InvalidOid, 0));
	find_in_expressions(findings, targets->expressions);
}

static void
visit_subplan(ObserverSearch *search, int plan_id, Start start)
{
	int key = plan_id * NSTARTS + (int) start;

	if (bms_is_member(key, search->visited))
		return;
	search->visited = bms_add_member(search->visited, key);
	visit_plan(search, *px_subplan_link(search->statement, plan_id), start);
}

/* The InitPlans that set any of the parameters. */
static List *
init_plans_for(const ObserverSearch *search, const Bitmapset *params)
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
visit_expressions(ObserverSearch *search, List *expressions, Start start)
{
	ListCell *lc;

	find_in_expressions(search->findings, expressions);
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
static List *
writers_of(const PlannedStmt *statement)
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
visit_foreign_scan(ObserverSearch *search, const ForeignScan *scan, Start start)
{
	PxFindings *findings = search->findings;

	/*
	 * A batched scan's keys are here, and in none of the expressions that the node itself
	 * has.
	 */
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
visit_other_writer(ObserverSearch *search, const ModifyTable *plan, Start start)
{
	PxTargets targets =
		describe_targets(tables_of_writer(search->statement, plan), PX_ANY_EVENT);

	find_in_targets(search->findings, &targets,
					table_at(search->statement, plan->nominalRelation));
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
visit_plan(ObserverSearch *search, Plan *plan, Start start)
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
static void
look_between_rows(const PlannedStmt *statement, const ModifyTable *writer, List *servers,
				  PxFindings *before, PxFindings *after)
{
	List *init_plans =
		list_concat_copy(statement->planTree->initPlan, writer->plan.initPlan);
	ObserverSearch search = {statement, writer, servers, init_plans, NULL, before};
	ListCell *lc;

	visit_plan(&search, writer->plan.lefttree, STARTS_FIRST);
	search = (ObserverSearch){statement, writer, servers, init_plans, NULL, after};
	visit_expressions(&search, px_node_expressions(&writer->plan), STARTS_ONCE);
	if (writer->returningLists == NIL || statement->planTree == &writer->plan)
		return;
	foreach(lc, list_append_unique_ptr(writers_of(statement), statement->planTree))
		visit_plan(&search, lfirst(lc), STARTS_ONCE);
}

/*
 * ------------------------------------------------------------
 * Decides whether a statement's writes to foreign tables may be put off, and sent
 * together.
 * ------------------------------------------------------------
 */

/* In planner units: for a row that is sent by itself, and for each partition. */
#define COST_OF_WAIT 100
#define COST_OF_EXAMINING 1

static bool
is_switched_on(void)
{
	return px_enabled && px_enable_batch_writes;
}

/* How many partitions the table has directly beneath it.  It must be locked. */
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

/* Stock plans no partitions for an INSERT, so a small one must not examine many. */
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

/* Returns why the writes to such tables cannot be put off, or NULL. */
static const char *
reason_in_targets(const PxTargets *targets, bool needs_order)
{
	if (!is_switched_on())
		return px_enabled ? PX_WRITES_DISABLED : PX_DISABLED;
	if (targets->has_excluded)
		return PX_TABLE_EXCLUDED;
	if (targets->triggers & PX_WITH_TRANSITION_TABLE)
		return px_because(PX_SEES_EARLIER_ROWS, "a trigger with a transition table");

	/* Their rows are written at once, so they would overtake ours. */
	if (!targets->has_ours || targets->has_other_wrapper ||
		(targets->has_others && needs_order))
		return PX_OTHER_PARTITIONS;
	return NULL;
}

static const char *
reason_in_findings(const PxFindings *before, const PxFindings *after)
{
	const char *cause = before->watcher ? before->watcher : after->watcher;

	if (cause != NULL || after->reader != NULL)
		return px_because(PX_SEES_EARLIER_ROWS, cause ? cause : after->reader);

	/* currval() could tell that the input's nextval() had run ahead. */
	return before->calls_volatile && after->calls_volatile ? PX_VOLATILE_AROUND_WRITE
														   : NULL;
}

/* Deferring one CTE's writes may delay those of another, which it feeds. */
static List *
servers_written_by(const PlannedStmt *statement, const PxTargets *targets)
{
	List *writers = writers_of(statement);
	List *tables = NIL;
	ListCell *lc;

	if (list_length(writers) == 1)
		return targets->servers;
	foreach(lc, writers)
		tables = list_concat(tables, tables_of_writer(statement, lfirst(lc)));
	return describe_targets(tables, 0).servers;
}

static PxWriteReport
examine_writer(const PlannedStmt *statement, ModifyTable *writer, bool has_scans)
{
	PxWriteReport report = {writer};
	bool is_wanted = event_of(writer) != 0 && may_gain(statement, writer);
	PxFindings before = {0};
	PxFindings after = {0};
	PxTargets targets;

	if (!px_reaches_foreign_table(rt_fetch(writer->nominalRelation, statement->rtable)) ||
		!(is_wanted || has_scans))
		return report;
	targets = describe_targets(tables_of_writer(statement, writer), event_of(writer));
	report.tables = targets.tables;
	report.servers = targets.servers;
	report.has_statement_trigger = (targets.triggers & PX_BEFORE_STATEMENT) != 0;
	if (!is_wanted || targets.servers == NIL)
		return report;
	report.reason = reason_in_targets(
		&targets, writer->returningLists != NIL || writer->withCheckOptionLists != NIL ||
					  writer->partColsUpdated ||
					  (targets.foreign_triggers & PX_AFTER_ROW));
	if (report.reason != NULL)
		return report;

	find_in_targets(&after, &targets, table_at(statement, writer->nominalRelation));
	look_between_rows(statement, writer, servers_written_by(statement, &targets), &before,
					  &after);
	report.reason = reason_in_findings(&before, &after);
	report.is_deferred = report.reason == NULL;
	report.reads_all_first =
		report.is_deferred && (before.reader != NULL || before.joins_written);
	return report;
}

/*
 * Returns a PxWriteReport for each ModifyTable.  It takes no lock.  The servers of one
 * that is not deferred are sure to be listed only if the statement has foreign scans.
 */
List *
px_examine_writes(const PlannedStmt *statement, bool has_scans)
{
	List *reports = NIL;
	ListCell *lc;

	foreach(lc, writers_of(statement))
	{
		reports = lappend(reports, palloc(sizeof(PxWriteReport)));
		*(PxWriteReport *) llast(reports) =
			examine_writer(statement, lfirst(lc), has_scans);
	}
	return reports;
}

/* May a COPY FROM that evaluates these expressions be deferred? */
bool
px_can_defer_copy(Relation table, List *expressions)
{
	Oid root = RelationGetRelid(table);
	PxTargets targets = describe_targets(with_partitions(root), TRIGGER_TYPE_INSERT);
	PxFindings findings = {0};

	find_in_expressions(&findings, expressions);
	find_in_targets(&findings, &targets, root);
	return reason_in_targets(&targets, false) == NULL &&
		   !(targets.triggers & ~PX_BEFORE_STATEMENT) && findings.watcher == NULL;
}
