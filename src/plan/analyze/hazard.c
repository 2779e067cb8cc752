/*
 * hazard.c
 *	  Finds what could be noticed if a plan's rows were read ahead.
 *
 * Whatever is not known to be safe is taken not to be.  Work that a node does
 * before its first row does not count, since reading ahead does not move it.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "plan/analyze/hazard.h"
#include "plan/analyze/tree.h"
#include "plan/scope/scope.h"

#define ALL_HAZARDS (PX_HAZARD_FAILS | PX_HAZARD_VOLATILE | PX_HAZARD_MUTABLE)

typedef struct Search
{
	const PlannedStmt *statement; /* NULL before there is a plan */
	bool of_plain_join;
	bool aggregates_are_done;
	int conditionals; /* the CASEs, ORs and COALESCEs around the current node */
	int found;
} Search;

static void search_plan(Search *search, Plan *plan, bool runs_again);

/* Leakproof functions never raise an error about their arguments; nor do these. */
static bool
cannot_fail(Oid function)
{
	switch (function)
	{
		case F_INT8_INT4:
		case F_INT8_INT2:
		case F_INT4_INT2:
		case F_NUMERIC_INT2:
		case F_NUMERIC_INT4:
		case F_NUMERIC_INT8:
		case F_FLOAT8_INT4:
		case F_FLOAT8_INT8:
		case F_TEXT_BPCHAR:
		case F_NUMERIC_EQ:
		case F_NUMERIC_NE:
		case F_NUMERIC_LT:
		case F_NUMERIC_LE:
		case F_NUMERIC_GT:
		case F_NUMERIC_GE:
		case F_ENUM_EQ:
		case F_ENUM_NE:
		case F_ENUM_LT:
		case F_ENUM_LE:
		case F_ENUM_GT:
		case F_ENUM_GE:
		case F_LOWER_TEXT:
		case F_UPPER_TEXT:
		case F_LENGTH_TEXT:
		case F_TEXTCAT:
		case F_JSONB_OBJECT_FIELD:
		case F_JSONB_OBJECT_FIELD_TEXT:
		case F_JSONB_CONTAINS:
		case F_JSONB_EXISTS:
		case F_JSONB_EQ:
			return true;
		default:
			return get_func_leakproof(function);
	}
}

/* Some functions fail only on a bad second argument, which would show on any row. */
static bool
cannot_fail_with(Oid function, const List *args)
{
	const Const *second = list_length(args) == 2 ? lsecond(args) : NULL;

	if (second == NULL || !IsA(second, Const) || second->constisnull)
		return false;
	switch (function)
	{
		case F_INT4MOD:
		case F_INT4DIV:
			return DatumGetInt32(second->constvalue) > 0;
		case F_INT8MOD:
			return DatumGetInt64(second->constvalue) > 0;
		case F_TEXTLIKE:
		case F_TEXTNLIKE:
		case F_TEXTICLIKE:
		case F_TEXTICNLIKE:
			return strchr(TextDatumGetCString(second->constvalue), '\\') == NULL;
		default:
			return false;
	}
}

static bool
note_volatility(Oid function, void *arg)
{
	Search *search = arg;
	char volatility = func_volatile(function);

	if (volatility == PROVOLATILE_STABLE && function != F_NOW)
		search->found |= PX_HAZARD_MUTABLE;
	if (volatility == PROVOLATILE_VOLATILE)
		search->found |= PX_HAZARD_VOLATILE;
	if (volatility == PROVOLATILE_VOLATILE &&
		(function >= FirstGenbkiObjectId || function == F_SET_CONFIG))
		search->found |= PX_HAZARD_MEDDLES;
	return false;
}

static bool
may_fail(Oid function, void *node)
{
	return !cannot_fail(function) &&
		   !(IsA(node, OpExpr) && cannot_fail_with(function, ((OpExpr *) node)->args));
}

static bool
node_may_fail(Node *node)
{
	switch (nodeTag(node))
	{
		case T_List:
		case T_TargetEntry:
		case T_Var:
		case T_Const:
		case T_Param:
		case T_PlaceHolderVar:
		case T_BoolExpr:
		case T_NullTest:
		case T_BooleanTest:
		case T_RelabelType:
		case T_CaseExpr:
		case T_CaseWhen:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_RowExpr:
		case T_FieldSelect:
		case T_ConvertRowtypeExpr:
		case T_SQLValueFunction:
		case T_GroupingFunc:
			return false;
		case T_ArrayExpr:
			return ((ArrayExpr *) node)->multidims;
		case T_FuncExpr:
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
		case T_ScalarArrayOpExpr:
		case T_RowCompareExpr:
			return check_functions_in_node(node, may_fail, node);
		case T_SubPlan:
			return ((SubPlan *) node)->subLinkType != EXISTS_SUBLINK &&
				   ((SubPlan *) node)->subLinkType != ANY_SUBLINK;
		default:
			return true;
	}
}

/* now() - interval '1 day' is the same sum for every row. */
static bool
is_offset_from_now(const Node *node)
{
	const OpExpr *op = (const OpExpr *) node;

	return IsA(node, OpExpr) &&
		   (op->opfuncid == F_TIMESTAMPTZ_MI_INTERVAL ||
			op->opfuncid == F_TIMESTAMPTZ_PL_INTERVAL) &&
		   IsA(lsecond(op->args), Const) &&
		   (IsA(linitial(op->args), SQLValueFunction) ||
			(IsA(linitial(op->args), FuncExpr) &&
			 linitial_node(FuncExpr, op->args)->funcid == F_NOW));
}

static bool
search_expression(Node *node, void *arg)
{
	Search *search = arg;
	bool is_conditional;

	if (node == NULL || is_offset_from_now(node) ||
		(IsA(node, Aggref) && search->aggregates_are_done))
		return false;
	check_functions_in_node(node, note_volatility, search);
	if (node_may_fail(node))
		search->found |= PX_HAZARD_FAILS;
	if (IsA(node, NextValueExpr))
		search->found |= PX_HAZARD_VOLATILE;
	if (IsA(node, SQLValueFunction) &&
		((SQLValueFunction *) node)->op >= SVFOP_CURRENT_ROLE)
		search->found |= PX_HAZARD_MUTABLE;
	if (IsA(node, SubPlan) && search->statement != NULL)
	{
		Search inner = {.statement = search->statement};

		search_plan(&inner,
					*px_subplan_link(search->statement, ((SubPlan *) node)->plan_id),
					true);
		search->found |= inner.found;
	}

	/* It may be the result of an InitPlan that no earlier row has needed. */
	if (IsA(node, Param) && ((Param *) node)->paramkind == PARAM_EXEC &&
		search->conditionals > 0 && search->statement != NULL)
		search->found |= PX_HAZARD_FAILS;

	is_conditional =
		IsA(node, CaseExpr) || IsA(node, CoalesceExpr) || IsA(node, BoolExpr);
	search->conditionals += is_conditional;
	expression_tree_walker(node, search_expression, arg);
	search->conditionals -= is_conditional;
	return false;
}

int
px_expression_hazards(Node *expr)
{
	Search search = {0};

	search_expression(expr, &search);
	return search.found;
}

static bool
may_fire_triggers(const PlannedStmt *statement, const ModifyTable *plan)
{
	ListCell *lc;

	foreach(lc, plan->resultRelations)
	{
		Relation table =
			table_open(rt_fetch(lfirst_int(lc), statement->rtable)->relid, NoLock);
		const TriggerDesc *triggers = table->trigdesc;

		/* Rows are routed to partitions that the plan does not name. */
		bool fires = table->rd_rel->relkind != RELKIND_RELATION ||
					 (triggers != NULL && (triggers->trig_insert_before_row ||
										   triggers->trig_update_before_row ||
										   triggers->trig_delete_before_row));

		table_close(table, NoLock);
		if (fires)
			return true;
	}
	return false;
}

/* Stock is free to hash either table of a plain join, and so to read all of it. */
static int
foreign_scan_hazards(const Search *search, const Plan *plan, bool runs_again)
{
	const PxScan *scan = px_find_scan(plan);

	if (scan != NULL &&
		(scan->leaf ? scan->leaf->plain_join : !runs_again && search->of_plain_join))
		return 0;
	return PX_HAZARD_FAILS | (runs_again ? PX_HAZARD_MUTABLE : 0);
}

static int
node_hazards(Search *search, Plan *plan, bool runs_again)
{
	switch (nodeTag(plan))
	{
		case T_ModifyTable:
			return ALL_HAZARDS |
				   (may_fire_triggers(search->statement, (ModifyTable *) plan)
						? PX_HAZARD_MEDDLES
						: 0);
		case T_LockRows:
			return ALL_HAZARDS;
		case T_RecursiveUnion:
		case T_ProjectSet:
			return PX_HAZARD_FAILS;
		case T_ForeignScan:
			return foreign_scan_hazards(search, plan, runs_again);
		case T_CustomScan:
			return px_is_custom_scan(plan, PX_READ_AHEAD_NAME) ||
						   px_is_custom_scan(plan, PX_RESCAN_NAME)
					   ? 0
					   : PX_HAZARD_FAILS;
		case T_CteScan:
			search_plan(
				search,
				*px_subplan_link(search->statement, ((CteScan *) plan)->ctePlanId),
				runs_again);
			return 0;
		default:
			return 0;
	}
}

/* runs_again: it is rescanned for rows that are read ahead, so all its work counts. */
static void
search_plan(Search *search, Plan *plan, bool runs_again)
{
	bool shields = !runs_again && px_reads_all_input_first(plan);
	int own = node_hazards(search, plan, runs_again);
	ListCell *lc;

	check_stack_depth();
	search->found |= own;
	search->aggregates_are_done = shields;
	if (IsA(plan, FunctionScan) && !runs_again)
		search_expression((Node *) list_make2(plan->targetlist, plan->qual), search);
	else
		search_expression((Node *) px_node_expressions(plan), search);

	foreach(lc, plan->initPlan)
	{
		const SubPlan *init = lfirst(lc);

		if (runs_again && init->subLinkType != CTE_SUBLINK)
			search_expression((Node *) init, search);
	}
	foreach(lc, shields ? NIL : px_child_links(plan))
	{
		bool is_inner = (IsA(plan, NestLoop) || IsA(plan, RecursiveUnion)) &&
						lfirst(lc) == &plan->righttree;

		search_plan(search, *(Plan **) lfirst(lc),
					runs_again || (is_inner && !IsA(plan->righttree, Material)));
	}
}

int
px_driving_hazards(const PlannedStmt *statement, Plan *plan, bool of_plain_join)
{
	Search search = {.statement = statement, .of_plain_join = of_plain_join};

	search_plan(&search, plan, false);
	return search.found;
}

bool
px_statement_meddles(const PlannedStmt *statement)
{
	Search search = {.statement = statement};
	ListCell *lc;

	search_plan(&search, statement->planTree, true);
	foreach(lc, statement->subplans)
	{
		if (lfirst(lc) != NULL)
			search_plan(&search, lfirst(lc), true);
	}
	return (search.found & PX_HAZARD_MEDDLES) != 0;
}
