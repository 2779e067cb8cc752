/*
 * sendable.c
 *	  The one test of what may be sent to a shard.
 *
 * Filters, keys and whole queries all come here, closed by parameters.c.  A tree may be
 * sent if ruleutils prints every node of it so that a shard reads it back the same, and
 * if the shard then computes what we would.  The first is a matter of the node's type and
 * fields: ruleutils prints what the parser makes, and says nothing when it leaves out
 * what the rewriter or the planner has added.  The second depends on the shard, so the
 * result is a list of needs, which the executor checks against the shard's catalogs.
 *
 * Whatever is not named here is not sent.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/transam.h"
#include "catalog/pg_class.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/regproc.h"
#include "utils/syscache.h"

#include "compat.h"
#include "deparse/sendable.h"
#include "deparse/stock.h"
#include "exprs.h"
#include "remote/column_match.h"
#include "side_effects.h"

/* Any shard that is sent more than stock's SQL is of this version at least. */
#define OLDEST_MAJOR 11

typedef struct Examination
{
	PxNeeds needs;
	const List *as_stock;
	PxNeeds of_stock;	  /* what those conditions would need, but for their columns */
	List *levels;		  /* the enclosing queries, innermost first */
	List *column_types;	  /* of the columns that the shard computes with */
	List *other_types;	  /* that are not built in */
	bool loses_collation; /* a parameter has one of its own, which is not printed */
	bool follows_filters; /* the node at hand is computed only for rows that pass them */
} Examination;

/* Like a walker, each function here returns true to give up. */
static bool examine(Node *node, void *arg);

static bool
refuse(Examination *search, const char *cause)
{
	search->needs.cause = cause != NULL ? cause : "an expression of this kind";
	return true;
}

static void
need_major(Examination *search, int major)
{
	search->needs.oldest_major = Max(search->needs.oldest_major, major);
}

static bool
need_extension(Examination *search, Oid catalog, Oid object)
{
	Oid extension = px_extension_of(catalog, object);

	search->needs.extensions =
		list_append_unique_oid(search->needs.extensions, extension);
	return !OidIsValid(extension);
}

static PxTableUse *
use_of(Examination *search, const Query *level, RangeTblEntry *rte)
{
	PxTableUse *use;
	ListCell *lc;

	foreach(lc, search->needs.tables)
	{
		if (((PxTableUse *) lfirst(lc))->rte == rte)
			return lfirst(lc);
	}
	use = palloc(sizeof(PxTableUse));
	*use = (PxTableUse){rte, px_privileges_of(level, rte), px_owner_of_entry(level, rte),
						CMD_SELECT};
	search->needs.tables = lappend(search->needs.tables, use);
	return use;
}

static bool
examine_var(Examination *search, const Var *var, bool is_only_returned)
{
	const Query *level;
	RangeTblEntry *rte;
	PxTableUse *use;

	if (search->levels == NIL || (int) var->varlevelsup >= list_length(search->levels))
		return refuse(search, "a whole row of an outer query");
	level = list_nth(search->levels, (int) var->varlevelsup);
	rte =
		rt_fetch(level->onConflict && (int) var->varno == level->onConflict->exclRelIndex
					 ? level->resultRelation
					 : (int) var->varno,
				 level->rtable);
	if (var->varattno == InvalidAttrNumber || rte->rtekind == RTE_JOIN)
		return refuse(search, psprintf("the whole row of %s", rte->eref->aliasname));
	if (var->varattno < 0 || px_names_old_or_new(var))
		return refuse(search,
					  psprintf("column %s", get_rte_attribute_name(rte, var->varattno)));

	use = use_of(search, level, rte);
	if (is_only_returned)
	{
		use->returned = list_append_unique_int(use->returned, var->varattno);
		return false;
	}
	use->computed = list_append_unique_int(use->computed, var->varattno);
	search->column_types =
		list_append_unique_oid(search->column_types, getBaseType(var->vartype));
	search->needs.reads_domain |= getBaseType(var->vartype) != var->vartype;
	return false;
}

/* Any other collation may be missing on a shard, or be another of the same name. */
static bool
examine_collation(Examination *search, Oid collation)
{
	if (!OidIsValid(collation) || collation == DEFAULT_COLLATION_OID ||
		collation == C_COLLATION_OID || collation == PX_POSIX_COLLATION_OID)
		return false;
	return refuse(search, psprintf("collation %s", get_collation_name(collation)));
}

/* jsonb is ordered by the database's locale, though it has no collation. */
static void
note_comparison(Examination *search, const Node *operand, Oid collation)
{
	Oid type = getBaseType(exprType(operand));
	bool may_hold_jsonb = type == JSONBOID || type == JSONBARRAYOID || type == RECORDOID;

	search->needs.uses_order |=
		OidIsValid(collation) || may_hold_jsonb || type >= FirstGenbkiObjectId;
	search->needs.portability.needs_locale |=
		collation == DEFAULT_COLLATION_OID || may_hold_jsonb;
}

/* Would the shard's parser give the call this collation again? */
static bool
derives_collation(const List *args, Oid collation)
{
	Oid derived = DEFAULT_COLLATION_OID;
	const ListCell *lc;

	foreach(lc, args)
	{
		Oid own = exprCollation(lfirst(lc));

		if (!OidIsValid(own) || own == DEFAULT_COLLATION_OID)
			continue;
		if (derived != DEFAULT_COLLATION_OID && derived != own)
			return false;
		derived = own;
	}
	return derived == collation;
}

/* Has EXECUTE been granted or revoked?  Nothing checks that for what a shard runs. */
bool
px_has_own_privileges(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	bool has_privileges;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	has_privileges = !heap_attisnull(tuple, Anum_pg_proc_proacl, NULL);
	ReleaseSysCache(tuple);
	return has_privileges;
}

/* One that is not built in is vouched for by the server's "extensions" option. */
static bool
is_unsendable_function(Examination *search, Oid function, const List *args)
{
	if (px_has_own_privileges(function))
		return true;
	search->needs.functions = list_append_unique_oid(search->needs.functions, function);
	if (function >= FirstGenbkiObjectId)
		return func_volatile(function) != PROVOLATILE_IMMUTABLE ||
			   need_extension(search, ProcedureRelationId, function);
	return !px_call_is_portable(function, args, &search->needs.portability);
}

/* "ignores_order" says that any deterministic collation gives the same result. */
static bool
examine_call(Examination *search, const Node *node, Oid function, const List *args,
			 Oid collation, bool ignores_order)
{
	const ListCell *lc;

	if (is_unsendable_function(search, function, args))
		return refuse(search, px_name_node(node)
								  ? px_name_node(node)
								  : psprintf("%s()", get_func_name(function)));
	if (ignores_order &&
		(!OidIsValid(collation) || get_collation_isdeterministic(collation)))
		return false;
	foreach(lc, args)
		note_comparison(search, lfirst(lc), collation);
	if (OidIsValid(collation) && !derives_collation(args, collation))
		return refuse(search, psprintf("collation %s", get_collation_name(collation)));
	return false;
}

/* Some syntax cannot say in which schema its operator is. */
static bool
examine_operator(Examination *search, const Node *node, Oid op, const List *args,
				 Oid collation)
{
	Oid type = exprType(linitial(args));

	if (op >= FirstGenbkiObjectId &&
		(!(IsA(node, OpExpr) || IsA(node, ScalarArrayOpExpr)) ||
		 need_extension(search, OperatorRelationId, op)))
		return refuse(search, psprintf("operator %s", format_operator(op)));
	return examine_call(
		search, node, get_opcode(op), args, collation,
		op_hashjoinable(op, type) ||
			(OidIsValid(get_negator(op)) && op_hashjoinable(get_negator(op), type)));
}

static bool
examine_row_comparison(Examination *search, const RowCompareExpr *comparison)
{
	ListCell *op;
	ListCell *collation;
	ListCell *left;
	ListCell *right;

	forfour(op, comparison->opnos, collation, comparison->inputcollids, left,
			comparison->largs, right, comparison->rargs)
	{
		if (examine_operator(search, (const Node *) comparison, lfirst_oid(op),
							 list_make2(lfirst(left), lfirst(right)),
							 lfirst_oid(collation)))
			return true;
	}
	return false;
}

/* Keys that are only grouped by need no order. */
static bool
examine_key(Examination *search, const Node *key, const SortGroupClause *clause,
			bool is_sorted)
{
	Oid op = is_sorted ? clause->sortop : clause->eqop;

	need_major(search, OLDEST_MAJOR);
	if (is_sorted)
		note_comparison(search, key, exprCollation(key));
	return op >= FirstGenbkiObjectId && need_extension(search, OperatorRelationId, op) &&
		   refuse(search, psprintf("operator %s", format_operator(op)));
}

static bool
examine_keys(Examination *search, const List *clauses, List *tlist, bool are_sorted)
{
	const ListCell *lc;

	foreach(lc, clauses)
	{
		if (examine_key(search, get_sortgroupclause_expr(lfirst(lc), tlist), lfirst(lc),
						are_sorted))
			return true;
	}
	return false;
}

static bool
examine_with(Examination *search, Node *node, bool follows_filters)
{
	bool outer = search->follows_filters;
	bool gives_up;

	search->follows_filters = follows_filters;
	gives_up = examine(node, search);
	search->follows_filters = outer;
	return gives_up;
}

/*
 * An aggregate belongs to the innermost query whose columns it reads.  Folding constants
 * may have left it none of its own query's.
 */
static bool
would_move_outward(const Examination *search, Aggref *call)
{
	if (contain_vars_of_level((Node *) call, (int) call->agglevelsup))
		return false;
	for (int up = (int) call->agglevelsup + 1; up < list_length(search->levels); up++)
	{
		if (contain_vars_of_level((Node *) call, up))
			return true;
	}
	return false;
}

static bool
examine_aggregate(Examination *search, Aggref *call)
{
	List *args =
		list_concat_copy(call->aggdirectargs, get_tlist_exprs(call->args, false));

	if ((int) call->agglevelsup >= list_length(search->levels) ||
		would_move_outward(search, call))
		return refuse(search, "an aggregate of an outer query");

	/* Every server has count(*), so a query that only counts needs no check. */
	if (call->aggfnoid == F_COUNT_ && !px_has_own_privileges(F_COUNT_))
		return examine_with(search, (Node *) call->aggfilter, true);
	return examine_call(search, (Node *) call, call->aggfnoid, args, call->inputcollid,
						call->aggfnoid == F_COUNT_ANY) ||
		   examine_keys(search, call->aggorder, call->args, true) ||
		   examine_keys(search, call->aggdistinct, call->args,
						call->aggfnoid != F_COUNT_ANY) ||
		   examine_with(
			   search,
			   (Node *) list_make3(call->aggdirectargs, call->args, call->aggfilter),
			   true);
}

/* ruleutils prints only the left operands, and takes the others to be the subquery's. */
static bool
test_is_printable(const SubLink *link)
{
	const Query *subquery = castNode(Query, link->subselect);
	List *tests = IsA(link->testexpr, BoolExpr) ? ((BoolExpr *) link->testexpr)->args
												: list_make1(link->testexpr);
	ListCell *lc;

	if (IsA(link->testexpr, RowCompareExpr))
		return true;
	foreach(lc, tests)
	{
		const Param *column = NULL;

		if (is_opclause(lfirst(lc)))
			column = (Param *) strip_implicit_coercions(get_rightop(lfirst(lc)));
		if (column == NULL || !IsA(column, Param) || column->paramkind != PARAM_SUBLINK ||
			column->paramid != foreach_current_index(lc) + 1)
			return false;
	}
	return list_length(tests) == count_nonjunk_tlist_entries(subquery->targetList);
}

/* As an explicit cast it would cut the value short, where it is to raise an error. */
static bool
is_assignment_cast(const FuncExpr *call)
{
	const Const *is_explicit = list_length(call->args) == 3 ? lthird(call->args) : NULL;

	return call->funcformat == COERCE_IMPLICIT_CAST && is_explicit != NULL &&
		   IsA(is_explicit, Const) && !DatumGetBool(is_explicit->constvalue);
}

/* Looks at the node itself, and not at those beneath it. */
static bool
examine_expression(Examination *search, Node *node)
{
	switch (nodeTag(node))
	{
		case T_Var:
			return examine_var(search, (Var *) node, false);
		case T_Const:
			search->needs.sends_text |= px_may_hold_text(exprType(node));
			return exprType(node) != NAMEOID &&
				   examine_collation(search, exprCollation(node));
		case T_Param:
			if (((Param *) node)->paramkind == PARAM_SUBLINK)
				return false;
			search->needs.sends_text |= px_may_hold_text(exprType(node));
			search->loses_collation |=
				exprCollation(node) != get_typcollation(exprType(node));
			return ((Param *) node)->paramkind != PARAM_EXTERN && refuse(search, NULL);
		case T_FuncExpr:
			return (is_assignment_cast((FuncExpr *) node) &&
					refuse(search, px_name_node(node))) ||
				   examine_call(search, node, ((FuncExpr *) node)->funcid,
								((FuncExpr *) node)->args, exprInputCollation(node),
								false);
		case T_WindowFunc:
			return examine_call(search, node, ((WindowFunc *) node)->winfnoid,
								((WindowFunc *) node)->args, exprInputCollation(node),
								false);
		case T_OpExpr:
		case T_DistinctExpr:
		case T_NullIfExpr:
			return examine_operator(search, node, ((OpExpr *) node)->opno,
									((OpExpr *) node)->args, exprInputCollation(node));
		case T_ScalarArrayOpExpr:
			return examine_operator(search, node, ((ScalarArrayOpExpr *) node)->opno,
									((ScalarArrayOpExpr *) node)->args,
									exprInputCollation(node));
		case T_RowCompareExpr:
			return examine_row_comparison(search, (RowCompareExpr *) node);
		case T_MinMaxExpr:
			note_comparison(search, node, exprInputCollation(node));
			return false;
		case T_RelabelType:
			return exprCollation(node) !=
					   exprCollation((Node *) ((RelabelType *) node)->arg) &&
				   examine_collation(search, exprCollation(node));
		case T_CollateExpr:
			return examine_collation(search, exprCollation(node));
		case T_CoerceViaIO:
			return !px_conversion_is_portable(
					   exprType((Node *) ((CoerceViaIO *) node)->arg), exprType(node),
					   &search->needs.portability) &&
				   refuse(search, px_name_node(node));
		case T_CaseExpr:
			return !px_case_is_printable((CaseExpr *) node) && refuse(search, "a CASE");
		case T_SubscriptingRef:
			if (((SubscriptingRef *) node)->refcontainertype == JSONBOID)
				need_major(search, 14);
			return ((SubscriptingRef *) node)->refassgnexpr != NULL &&
				   refuse(search, "an assignment to part of a column");
		case T_RowExpr:
			return exprType(node) != RECORDOID &&
				   refuse(search, psprintf("type %s", format_type_be(exprType(node))));
		case T_SubLink:
			return (((SubLink *) node)->subLinkType == MULTIEXPR_SUBLINK ||
					(((SubLink *) node)->testexpr != NULL &&
					 !test_is_printable((SubLink *) node))) &&
				   refuse(search, "a subquery");
		case T_GroupingFunc:
			return (int) ((GroupingFunc *) node)->agglevelsup >=
					   list_length(search->levels) &&
				   refuse(search, "an aggregate of an outer query");
		case T_ArrayCoerceExpr:
		case T_ArrayExpr:
		case T_BoolExpr:
		case T_BooleanTest:
		case T_CaseTestExpr:
		case T_CoalesceExpr:
		case T_NullTest:
			return false;
		default:
			return refuse(search, px_name_node(node));
	}
}

/* Only a function that has vouched for it can have been given a regconfig. */
static bool
examine_type(Examination *search, const Node *node)
{
	Oid type = IsA(node, Var) ? getBaseType(exprType(node)) : exprType(node);

	if (type >= FirstGenbkiObjectId)
		search->other_types = list_append_unique_oid(search->other_types, type);
	else if (!px_is_portable_type(type) && !(IsA(node, Const) && type == REGCONFIGOID &&
											 search->needs.portability.needs_version))
		return refuse(search, psprintf("type %s", format_type_be(type)));
	return false;
}

static bool
may_fail(Node *node)
{
	Oid function = IsA(node, FuncExpr) ? ((FuncExpr *) node)->funcid : InvalidOid;

	if (IsA(node, SubLink))
		return ((SubLink *) node)->subLinkType == EXPR_SUBLINK ||
			   ((SubLink *) node)->subLinkType == ROWCOMPARE_SUBLINK;
	if (function == F_UNNEST_ANYARRAY || function == F_CARDINALITY ||
		function == F_GENERATE_SERIES_INT4_INT4)
		return false;
	return !IsA(node, CollateExpr) && !IsA(node, WindowFunc) && px_node_may_fail(node);
}

static bool
note_stock_function(Oid function, void *search)
{
	List **functions = &((Examination *) search)->of_stock.functions;

	*functions = list_append_unique_oid(*functions, function);
	return false;
}

/* Notes what a shard must have, merely to parse a condition that goes as stock's does. */
static bool
note_stock_condition(Node *node, void *arg)
{
	Examination *search = arg;

	if (node == NULL)
		return false;
	if (IsA(node, Var) && ((Var *) node)->varattno > 0)
	{
		const Query *level = linitial(search->levels);
		PxTableUse *use =
			use_of(search, level, rt_fetch(((Var *) node)->varno, level->rtable));

		use->filtered = list_append_unique_int(use->filtered, ((Var *) node)->varattno);
	}
	if (IsA(node, Const) || IsA(node, Param))
		search->of_stock.sends_text |= px_may_hold_text(exprType(node));
	check_functions_in_node(node, note_stock_function, search);
	return expression_tree_walker(node, note_stock_condition, search);
}

static bool
examine_where(Examination *search, Node *quals)
{
	ListCell *lc;

	foreach(lc, make_ands_implicit((Expr *) quals))
	{
		if (list_member_ptr(search->as_stock, lfirst(lc)))
		{
			search->needs.may_fail |=
				(px_expression_effects(lfirst(lc)) & PX_EFFECT_FAILS) != 0;
			note_stock_condition(lfirst(lc), search);
		}
		else if (examine(lfirst(lc), search))
			return true;
	}
	return false;
}

/* The first policy is applied to every row, wherever that is done. */
static bool
examine_table(Examination *search, Query *query, int index)
{
	RangeTblEntry *rte = rt_fetch(index, query->rtable);

	use_of(search, query, rte)->command =
		index == query->resultRelation ? query->commandType : CMD_SELECT;
	if (rte->tablesample != NULL)
		return refuse(search, "TABLESAMPLE");
	if (rte->securityQuals == NIL)
		return false;
	search->needs.hides_rows = true;
	return examine_with(search, linitial(rte->securityQuals), true) ||
		   examine((Node *) list_copy_tail(rte->securityQuals, 1), search);
}

static bool
examine_entry(Examination *search, Query *query, int index, Relids in_from)
{
	RangeTblEntry *rte = rt_fetch(index, query->rtable);

	switch (rte->rtekind)
	{
		case RTE_RELATION:
			/* Any other is there for its privileges alone. */
			return (bms_is_member(index, in_from) || index == query->resultRelation) &&
				   examine_table(search, query, index);
		case RTE_SUBQUERY:
			search->needs.hides_rows |= rte->security_barrier;
			return examine((Node *) rte->subquery, search) ||
				   (rte->securityQuals != NIL &&
					refuse(search, "a view that is written to"));
		case RTE_FUNCTION:
			return examine((Node *) rte->functions, search);
		case RTE_VALUES:
			return examine((Node *) rte->values_lists, search);
		case RTE_CTE:
			return ((int) rte->ctelevelsup >= list_length(search->levels) ||
					list_nth_node(Query, search->levels, (int) rte->ctelevelsup)
							->cteList == NIL) &&
				   refuse(search, psprintf("WITH query %s", rte->ctename));
		case RTE_JOIN:
			search->needs.makes_nulls |= IS_OUTER_JOIN(rte->jointype);
			return false;
		case RTE_RESULT:
			return false;
		default:
			return px_is_group_entry(rte)
					   ? examine_with(search, (Node *) px_group_keys_of(rte), true)
					   : refuse(search, rte->eref->aliasname);
	}
}

static bool
examine_window(Examination *search, const WindowClause *window, List *tlist)
{
	Oid in_range = OidIsValid(window->startInRangeFunc) ? window->startInRangeFunc
														: window->endInRangeFunc;

	need_major(search, OLDEST_MAJOR);
	search->needs.portability.needs_time_zone |=
		OidIsValid(in_range) && func_volatile(in_range) != PROVOLATILE_IMMUTABLE;
	return examine_keys(search, window->partitionClause, tlist, false) ||
		   examine_keys(search, window->orderClause, tlist, true) ||
		   examine((Node *) list_make2(window->startOffset, window->endOffset), search);
}

/*
 * A column that the top level returns as it is arrives as text, like one of stock's, so
 * its remote type does not matter.
 */
static bool
examine_outputs(Examination *search, const Query *query, const List *outputs)
{
	bool is_top = list_length(search->levels) == 1;
	const ListCell *lc;

	foreach(lc, outputs)
	{
		const TargetEntry *output = lfirst(lc);
		const Var *var = (Var *) output->expr;

		if (is_top && IsA(var, Var) && output->ressortgroupref == 0 &&
					var->varlevelsup == 0 &&
					rt_fetch(var->varno, query->rtable)->rtekind == RTE_RELATION
				? examine_var(search, var, true)
				: examine_with(search, (Node *) var,
							   is_top || query->hasAggs || query->groupClause != NIL))
			return true;
	}
	return false;
}

/*
 * Does a value that the write assigns go without a type, as stock's do?  The column's
 * remote type then does not matter.  A parameter in a select list must have one.
 */
bool
px_is_assigned_untyped(const Query *write, const Node *value)
{
	return IsA(value, Const) ||
		   (IsA(value, Param) && ((const Param *) value)->paramkind == PARAM_EXTERN &&
			(write->commandType == CMD_UPDATE || write->jointree->fromlist == NIL));
}

/* Is it "column = excluded.column", which is right whatever the remote column is? */
bool
px_assigns_proposed_value(const OnConflictExpr *clause, const TargetEntry *assignment)
{
	const Var *value = (Var *) assignment->expr;

	return IsA(value, Var) && (int) value->varno == clause->exclRelIndex &&
		   value->varattno == assignment->resno;
}

/* The shard makes the casts of an assignment again. */
static bool
examine_assignments(Examination *search, Query *query, const List *assignments)
{
	PxTableUse *target =
		use_of(search, query, rt_fetch(query->resultRelation, query->rtable));
	const ListCell *lc;

	foreach(lc, assignments)
	{
		const TargetEntry *assignment = lfirst(lc);
		Node *value = strip_implicit_coercions((Node *) assignment->expr);

		if (assignment->resjunk)
			return refuse(search, "an assignment to several columns");
		if (px_is_assigned_untyped(query, (Node *) assignment->expr) ||
			(query->onConflict != NULL &&
			 px_assigns_proposed_value(query->onConflict, assignment)))
			continue;
		target->computed = list_append_unique_int(target->computed, assignment->resno);
		search->needs.reads_domain |= getBaseType(exprType((Node *) assignment->expr)) !=
									  exprType((Node *) assignment->expr);

		/* Those casts are not printed, but they are still made there. */
		for (Node *cast = (Node *) assignment->expr; cast != value;)
		{
			if (IsA(cast, FuncExpr) &&
				is_unsendable_function(search, ((FuncExpr *) cast)->funcid,
									   ((FuncExpr *) cast)->args))
				return refuse(search, px_name_node(cast));
			if (IsA(cast, FuncExpr))
				cast = linitial(((FuncExpr *) cast)->args);
			else if (IsA(cast, RelabelType))
				cast = (Node *) ((RelabelType *) cast)->arg;
			else
				return refuse(search, px_name_node(cast));
		}
		if (examine_with(search, value, true))
			return true;
	}
	return false;
}

/* A column of the conflict target only tells the shard which index to use. */
static bool
examine_conflict(Examination *search, Query *insert, const OnConflictExpr *clause)
{
	ListCell *lc;

	if (OidIsValid(clause->constraint))
		return refuse(search, "ON CONSTRAINT");
	foreach(lc, clause->arbiterElems)
	{
		const InferenceElem *key = lfirst(lc);

		if (OidIsValid(key->infercollid) || OidIsValid(key->inferopclass))
			return refuse(search, "a collation or an operator class in its target");
		if (!IsA(key->expr, Var) && examine(key->expr, search))
			return true;
	}
	return examine((Node *) list_make2(clause->arbiterWhere, clause->onConflictWhere),
				   search) ||
		   examine_assignments(search, insert, clause->onConflictSet);
}

static const char *
unsendable_clause(const Query *query)
{
	if (query->rowMarks != NIL)
		return "a locking clause";
	if (query->constraintDeps != NIL)
		return "a column that depends on a primary key in GROUP BY";
	if (query->withCheckOptions != NIL)
		return "a check of new rows";
	if (query->commandType != CMD_SELECT && query->commandType != CMD_INSERT &&
		query->commandType != CMD_UPDATE && query->commandType != CMD_DELETE)
		return "MERGE";
	return NULL;
}

static bool
examine_clauses(Examination *search, Query *query)
{
	Relids in_from = px_entries_in((Node *) query->jointree);
	List *tlist = query->targetList;
	ListCell *lc;

	if (unsendable_clause(query) != NULL)
		return refuse(search, unsendable_clause(query));
	if (query->groupDistinct)
		need_major(search, 14);
	if (query->limitOption == LIMIT_OPTION_WITH_TIES)
		need_major(search, 13);
	if (list_length(search->levels) > 1 || bms_num_members(in_from) > 1)
		need_major(search, OLDEST_MAJOR);
	search->needs.makes_nulls |= query->groupingSets != NIL;

	for (int index = 1; index <= list_length(query->rtable); index++)
	{
		if (examine_entry(search, query, index, in_from))
			return true;
	}
	foreach(lc, query->windowClause)
	{
		if (examine_window(search, lfirst(lc), tlist))
			return true;
	}
	return examine((Node *) list_make5(query->cteList, query->jointree,
									   query->setOperations, query->limitOffset,
									   query->limitCount),
				   search) ||
		   (query->commandType == CMD_SELECT
				? examine_outputs(search, query, tlist)
				: examine_assignments(search, query, tlist) ||
					  (query->onConflict &&
					   examine_conflict(search, query, query->onConflict)) ||
					  examine_outputs(search, query, query->returningList)) ||
		   examine_with(search, query->havingQual, false) ||
		   examine_keys(search,
						list_concat_copy(query->groupClause, query->distinctClause),
						tlist, false) ||
		   examine_keys(search, query->sortClause, tlist, true);
}

static bool
examine_query(Examination *search, Query *query)
{
	bool outer = search->follows_filters;
	bool gives_up;

	search->levels = lcons(query, search->levels);
	search->follows_filters = false;
	gives_up = examine_clauses(search, query);
	search->follows_filters = outer;
	search->levels = list_delete_first(search->levels);
	return gives_up;
}

/* The rewriter has put the columns of SEARCH and CYCLE into the query already. */
static bool
examine_cte(Examination *search, const CommonTableExpr *cte)
{
	if (cte->search_clause != NULL || cte->cycle_clause != NULL)
		return refuse(search, "SEARCH or CYCLE");
	if (cte->ctematerialized != CTEMaterializeDefault)
		need_major(search, 12);
	return examine(cte->ctequery, search);
}

static bool
examine(Node *node, void *arg)
{
	Examination *search = arg;

	if (node == NULL)
		return false;
	switch (nodeTag(node))
	{
		case T_Query:
			return examine_query(search, (Query *) node);
		case T_CommonTableExpr:
			return examine_cte(search, (CommonTableExpr *) node);
		case T_FromExpr:
			return examine((Node *) ((FromExpr *) node)->fromlist, search) ||
				   examine_where(search, ((FromExpr *) node)->quals);
		case T_Aggref:
			return examine_aggregate(search, (Aggref *) node) ||
				   examine_type(search, node);
		case T_RangeTblFunction:
			if (((RangeTblFunction *) node)->funccolnames != NIL ||
				!IsA(((RangeTblFunction *) node)->funcexpr, FuncExpr))
				return refuse(search,
							  px_name_node(((RangeTblFunction *) node)->funcexpr));
			break;
		case T_List:
		case T_TargetEntry:
		case T_CaseWhen:
		case T_JoinExpr:
		case T_RangeTblRef:
		case T_SetOperationStmt:
			break;
		default:
			if (examine_expression(search, node) || examine_type(search, node))
				return true;
			search->needs.may_fail |= !search->follows_filters && may_fail(node);
			break;
	}
	return expression_tree_walker(node, examine, search);
}

/*
 * An enum is known to be the same on the shard only if a column has it.  Of other types
 * that are not built in, only an extension's base type can be.
 */
static bool
is_unknown_type(Examination *search, Oid type)
{
	Oid element = OidIsValid(get_element_type(type)) ? get_element_type(type) : type;

	if (type_is_enum(element))
		return !list_member_oid(search->column_types, element);
	return get_typtype(element) != TYPTYPE_BASE ||
		   need_extension(search, TypeRelationId, element);
}

/* Must a shard be asked whether it meets these needs, whatever the columns? */
bool
px_needs_check(const PxNeeds *needs)
{
	return needs->functions != NIL || needs->oldest_major > 0 || needs->sends_text;
}

static PxNeeds
conclude(Examination *search)
{
	PxNeeds *needs = &search->needs;
	ListCell *lc;

	foreach(lc, search->other_types)
	{
		if (needs->cause == NULL && is_unknown_type(search, lfirst_oid(lc)))
			refuse(search, psprintf("type %s", format_type_be(lfirst_oid(lc))));
	}
	if (needs->cause == NULL && search->loses_collation && needs->uses_order)
		refuse(search, "the collation of a parameter");
	return *needs;
}

/*
 * Examines a closed query.  The result's tables include any other entries whose columns
 * it reads.
 *
 * Its conditions that are among "as_stock" need nothing, so long as the query is one scan
 * that stock would run too.  In any other query stock might never reach them, whereas a
 * shard rejects the whole statement if it cannot parse one.
 */
PxNeeds
px_examine_query(Query *query, const List *as_stock)
{
	Examination search = {.as_stock = as_stock};

	examine((Node *) query, &search);
	if (px_needs_check(&search.needs))
	{
		search.needs.functions =
			list_concat_unique_oid(search.needs.functions, search.of_stock.functions);
		search.needs.sends_text |= search.of_stock.sends_text;
	}
	return conclude(&search);
}

/* Looks only at the tables and the columns. */
static bool
examine_columns(Node *node, void *arg)
{
	Examination *search = arg;
	Query *query = (Query *) node;
	Relids entries;
	int index = -1;
	ListCell *lc;

	if (node != NULL && IsA(node, Var))
		return ((Var *) node)->varattno != SelfItemPointerAttributeNumber &&
			   examine_var(search, (Var *) node, false);
	if (node == NULL || !IsA(node, Query))
		return expression_tree_walker(node, examine_columns, arg);
	if (query->onConflict != NULL && (query->onConflict->arbiterElems != NIL ||
									  OidIsValid(query->onConflict->constraint)))
		return refuse(search, "ON CONFLICT");
	if (query->withCheckOptions != NIL ||
		(query->commandType != CMD_SELECT && unsendable_clause(query) != NULL))
		return refuse(search, unsendable_clause(query));

	search->levels = lcons(query, search->levels);
	entries = px_entries_in((Node *) query->jointree);
	while ((index = bms_next_member(entries, index)) >= 0)
	{
		RangeTblEntry *rte = rt_fetch(index, query->rtable);

		if (rte->rtekind == RTE_SUBQUERY ? examine_columns((Node *) rte->subquery, search)
										 : examine_entry(search, query, index, entries))
			return true;
	}
	foreach(lc, list_concat_copy(query->targetList, query->returningList))
	{
		const TargetEntry *output = lfirst(lc);

		if (IsA(output->expr, Var) && ((Var *) output->expr)->varattno > 0 &&
					list_length(search->levels) == 1
				? examine_var(search, (Var *) output->expr, output->ressortgroupref == 0)
				: examine_columns((Node *) output->expr, search))
			return true;
	}
	if (examine_columns((Node *) list_make2(query->jointree, query->havingQual), search))
		return true;
	search->levels = list_delete_first(search->levels);
	return false;
}

/*
 * The same for one that is sent as postgres_fdw would send it.  That needs nothing of a
 * shard, but whatever is then computed with its outputs depends on its columns.
 */
PxNeeds
px_examine_stock_query(Query *query)
{
	Examination search = {0};

	examine_columns((Node *) query, &search);
	return search.needs;
}

/* The same for a closed expression whose columns are those of the query level. */
PxNeeds
px_examine_for_level(Node *expr, Query *level)
{
	Examination search = {.levels = list_make1(level)};

	examine(expr, &search);
	return conclude(&search);
}

/* The same for a closed form of the INSERT's ON CONFLICT clause. */
PxNeeds
px_examine_conflict_clause(const OnConflictExpr *clause, Query *insert)
{
	Examination search = {.levels = list_make1(insert)};

	examine_conflict(&search, insert, clause);
	return conclude(&search);
}

/* The same for an expression that rows are to be sorted by. */
PxNeeds
px_examine_order(Node *key, const SortGroupClause *clause, Query *level)
{
	Examination search = {.levels = list_make1(level)};

	if (!examine(key, &search))
		examine_key(&search, key, clause, true);
	return conclude(&search);
}
