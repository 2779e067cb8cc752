/*
 * function_body.c
 *	  Says which SQL functions are look-ups, and makes the subquery that stands for a
 *	  call.
 *
 * A look-up is a stable function whose body is one SELECT that comes to a foreign
 * table, and that would mean the same in its caller's statement.  Every call of one is
 * planned with the statement, and so is every call in its body.  So a function whose own
 * calls come to many tables is not a look-up.
 *
 * Only parsing can tell, and a statement that calls other functions must not pay for
 * that each time.  What is remembered only saves work: a body that goes into a plan is
 * read afresh.  Invalidation can come at any catalog access, so it only sets a flag.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/namespace.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_language.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/paramassign.h"
#include "optimizer/planner.h"
#include "parser/parse_relation.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "exprs.h"
#include "foreign_tables.h"
#include "pushdown/function_body.h"

/*
 * ------------------------------------------------------------
 * Reads the bodies of SQL functions, and remembers which are look-ups.
 * ------------------------------------------------------------
 */

/* The most tables and partitions that the look-ups within a look-up may read in all. */
#define MOST_NESTED_TABLES 64

/* The names in a body that is kept as text depend on who calls it, and how. */
typedef struct Key
{
	Oid function;
	Oid user;
	uint32 search_path; /* hashed */
} Key;

/* For a look-up, the tables that planning a call comes to.  0 for any other function. */
typedef int Verdict;

#define UNREAD (-1)
#define TOO_NESTED (-2) /* and so is every function that calls it */

typedef struct Entry
{
	Key key;
	Verdict verdict;
} Entry;

/* The tables that a body comes to. */
typedef struct Tally
{
	List *callers; /* the functions whose bodies led here, so that recursion ends */
	int own;
	int nested;
} Tally;

static HTAB *entries;
static bool is_stale = true;

static Verdict judge(const FuncExpr *call, List *callers);

static void
forget_for_catalog(Datum arg, int cache, uint32 hash)
{
	is_stale = true;
}

static void
forget_for_table(Datum arg, Oid table)
{
	is_stale = true;
}

/* Registers for invalidations.  To be called once, when the library is loaded. */
void
px_watch_bodies(void)
{
	CacheRegisterSyscacheCallback(PROCOID, forget_for_catalog, (Datum) 0);
	CacheRegisterSyscacheCallback(NAMESPACEOID, forget_for_catalog, (Datum) 0);
	CacheRegisterRelcacheCallback(forget_for_table, (Datum) 0);
}

/* The result is good until the next call. */
static Verdict *
verdict_on(Oid function)
{
	Key key = {function, GetUserId(),
			   string_hash(namespace_search_path, strlen(namespace_search_path) + 1)};
	Entry *entry;
	bool found;

	if (is_stale)
	{
		HASHCTL control = {.keysize = sizeof(Key), .entrysize = sizeof(Entry)};
		HTAB *old = entries;

		entries = hash_create("pxrescan functions", 16, &control, HASH_ELEM | HASH_BLOBS);
		hash_destroy(old);
		is_stale = false;
	}
	entry = hash_search(entries, &key, HASH_ENTER, &found);
	if (!found)
		entry->verdict = UNREAD;
	return &entry->verdict;
}

static HeapTuple
find_function(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	return tuple;
}

/*
 * Does the function run with its caller's snapshot, role and settings?  An immutable one
 * does too, but a call of that may match an index.
 */
static bool
runs_as_its_caller(Oid function)
{
	HeapTuple tuple = find_function(function);
	const FormData_pg_proc *form = (Form_pg_proc) GETSTRUCT(tuple);
	bool result = form->prolang == SQLlanguageId &&
				  form->provolatile == PROVOLATILE_STABLE && !form->prosecdef &&
				  heap_attisnull(tuple, Anum_pg_proc_proconfig, NULL);

	ReleaseSysCache(tuple);
	return result && !FmgrHookIsNeeded(function);
}

static Verdict
known_verdict(const FuncExpr *call)
{
	return call->funcid >= FirstNormalObjectId && runs_as_its_caller(call->funcid)
			   ? *verdict_on(call->funcid)
			   : 0;
}

/* Returns false for most calls that px_is_lookup() would, and never parses. */
bool
px_may_be_lookup(const FuncExpr *call)
{
	Verdict verdict = known_verdict(call);

	return verdict == UNREAD || verdict > 0;
}

static List *
analyze_text(const char *text, HeapTuple function, const FuncExpr *call)
{
	List *statements = pg_parse_query(text);
	FuncExpr positional = *call;

	if (list_length(statements) != 1)
		return NIL;

	/* The types of polymorphic parameters are found by position. */
	positional.args =
		expand_function_arguments(call->args, false, call->funcresulttype, function);
	return pg_analyze_and_rewrite_withcb(
		linitial(statements), text, (ParserSetupHook) sql_fn_parser_setup,
		prepare_sql_fn_parse_info(function, (Node *) &positional, call->inputcollid),
		NULL);
}

/* RETURN is stored as a Query, and BEGIN ATOMIC as a list that holds a list of them. */
static List *
rewrite_stored(Node *body)
{
	List *statements = IsA(body, List) ? linitial((List *) body) : list_make1(body);

	if (list_length(statements) != 1)
		return NIL;
	AcquireRewriteLocks(linitial(statements), true, false);
	return QueryRewrite(linitial(statements));
}

static List *
queries_of(const FuncExpr *call)
{
	HeapTuple tuple = find_function(call->funcid);
	bool is_text;
	bool isnull;
	Datum body = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosqlbody, &is_text);
	List *queries;

	if (is_text)
	{
		body = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &isnull);
		queries = analyze_text(TextDatumGetCString(body), tuple, call);
	}
	else
		queries = rewrite_stored(stringToNode(TextDatumGetCString(body)));
	ReleaseSysCache(tuple);
	return queries;
}

static bool
holds_times(Oid type)
{
	if (!OidIsValid(type))
		return false;
	type = getBaseType(type);
	return type == DATEOID || type == TIMEOID || type == TIMETZOID ||
		   type == TIMESTAMPOID || type == TIMESTAMPTZOID ||
		   holds_times(get_element_type(type)) || holds_times(get_range_subtype(type)) ||
		   holds_times(get_multirange_range(type));
}

/*
 * A stable function may neither write nor lock rows.  And a literal such as 'today'
 * means what it does when the text is parsed, which a cached plan would not repeat; only
 * one that has just been parsed has a location.
 */
static bool
must_stay_in_function(Node *node, void *arg)
{
	if (node == NULL)
		return false;
	if (IsA(node, Const))
		return ((Const *) node)->location >= 0 && !((Const *) node)->constisnull &&
			   holds_times(((Const *) node)->consttype);
	if (IsA(node, Query))
		return ((Query *) node)->commandType != CMD_SELECT ||
			   ((Query *) node)->rowMarks != NIL ||
			   query_tree_walker((Query *) node, must_stay_in_function, arg, 0);
	return expression_tree_walker(node, must_stay_in_function, arg);
}

/*
 * Returns the function's query, with its views and policies applied and its tables
 * locked, or NULL if it could not stand in the caller's statement.  This raises the
 * errors that calling the function would raise in parsing it.
 */
Query *
px_read_body(const FuncExpr *call)
{
	List *queries = runs_as_its_caller(call->funcid) ? queries_of(call) : NIL;

	if (list_length(queries) != 1 || must_stay_in_function(linitial(queries), NULL) ||
		contain_volatile_functions(linitial(queries)))
		return NULL;
	return linitial(queries);
}

static bool
count_tables(Node *node, void *arg)
{
	Tally *tally = arg;

	if (node == NULL)
		return false;
	if (IsA(node, RangeTblEntry))
	{
		const RangeTblEntry *rte = (RangeTblEntry *) node;

		if (px_reaches_foreign_table(rte))
			tally->own += list_length(find_all_inheritors(rte->relid, NoLock, NULL));
		return false;
	}
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, count_tables, arg,
								 QTW_EXAMINE_RTES_BEFORE);
	if (IsA(node, FuncExpr))
	{
		Verdict verdict = judge((FuncExpr *) node, tally->callers);

		tally->nested += verdict == TOO_NESTED ? MOST_NESTED_TABLES + 1 : verdict;
	}
	return expression_tree_walker(node, count_tables, arg);
}

static Verdict
judge(const FuncExpr *call, List *callers)
{
	Tally tally = {0};
	Verdict verdict = list_member_oid(callers, call->funcid) ? 0 : known_verdict(call);

	if (verdict != UNREAD)
		return verdict;

	/* This stands if the body cannot be parsed. */
	*verdict_on(call->funcid) = 0;
	tally.callers = lappend_oid(list_copy(callers), call->funcid);
	count_tables((Node *) px_read_body(call), &tally);
	verdict = tally.nested <= MOST_NESTED_TABLES ? tally.own + tally.nested : TOO_NESTED;
	*verdict_on(call->funcid) = verdict;
	return verdict;
}

/* Is the function a look-up?  This may raise the errors of px_read_body(). */
bool
px_is_lookup(const FuncExpr *call)
{
	return judge(call, NIL) > 0;
}

/* How many tables and partitions it takes to plan a call of a look-up. */
int
px_tables_of_lookup(const FuncExpr *call)
{
	return judge(call, NIL);
}

/*
 * ------------------------------------------------------------
 * Makes the subquery that stands for one call of a look-up.
 *
 *	  (SELECT result FROM (body LIMIT 1) WHERE $1 IS NOT NULL AND ...)
 *
 * The WHERE clause is there if the function is strict, and several columns make a row.
 *
 * A call computes each argument once, beforehand and on this server, and the body sees
 * only values.  Written into the body, an argument could be computed twice or never, be
 * folded into a constant that fails, or be sent to the shard.  So the arguments become
 * those of the SubPlan, and the body keeps its parameters.
 *
 * That can be arranged only while core plans the subquery, since it may first copy it
 * or move it to another query level.  Until then the call rides in a range table entry
 * that is not in FROM, where core keeps its columns up to date.  Core has no hook for
 * the start of a subquery, but its first step is to plan the CTEs.  So there is an
 * empty one, whose last hook binds the parameters.
 * ------------------------------------------------------------
 */

/* The subquery's range table. */
#define BODY 1
#define CALL 2

/* A parameter's id until it is bound.  No real one is negative. */
#define UNBOUND_ID(number, position) (-(number) *FUNC_MAX_ARGS - (position))

typedef struct Renumbering
{
	ParamKind kind;
	int from;
	int to;
} Renumbering;

static create_upper_paths_hook_type next_upper_paths;

static bool
renumber_in(Node *node, void *arg)
{
	const Renumbering *change = arg;
	Param *param = (Param *) node;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, renumber_in, arg, 0);
	if (IsA(node, Param) && param->paramkind == change->kind &&
		param->paramid == change->from)
	{
		param->paramkind = PARAM_EXEC;
		param->paramid = change->to;
	}
	return expression_tree_walker(node, renumber_in, arg);
}

/* Turns a parameter into the PARAM_EXEC "to", throughout the query. */
static void
renumber(Query *query, ParamKind kind, int from, int to)
{
	renumber_in((Node *) query, &(Renumbering){kind, from, to});
}

/* Tests each value itself, and not a row's fields. */
static Node *
make_strictness_test(const FuncExpr *call, int number)
{
	List *tests = NIL;
	ListCell *lc;

	foreach(lc, call->args)
	{
		Expr *param = px_make_param(
			PARAM_EXEC, UNBOUND_ID(number, foreach_current_index(lc)), lfirst(lc));

		tests = lappend(tests, px_make_null_test(param, IS_NOT_NULL));
	}
	return (Node *) make_ands_explicit(tests);
}

static void
keep_first_row(Query *query)
{
	query->limitCount = (Node *) px_make_bigint(1);
	query->limitOption = LIMIT_OPTION_COUNT;
}

/* "row" is NULL unless the body's columns are the fields of the result. */
static Expr *
make_result(const FuncExpr *call, const Query *body, TupleDesc row)
{
	RowExpr *result;
	ListCell *lc;

	if (row == NULL)
		return (Expr *) applyRelabelType(
			(Node *) makeVarFromTargetEntry(BODY, linitial(body->targetList)),
			call->funcresulttype, -1, call->funccollid, COERCE_IMPLICIT_CAST, -1, false);

	result = makeNode(RowExpr);
	foreach(lc, body->targetList)
	{
		if (!lfirst_node(TargetEntry, lc)->resjunk)
			result->args =
				lappend(result->args, makeVarFromTargetEntry(BODY, lfirst(lc)));
	}
	result->row_typeid = call->funcresulttype;
	result->row_format = COERCE_EXPLICIT_CAST;
	result->location = -1;
	return (Expr *) result;
}

/* RETURN leaves its column without a name, which one in FROM must have. */
static void
name_columns(const Query *body)
{
	ListCell *lc;

	foreach(lc, body->targetList)
	{
		TargetEntry *column = lfirst(lc);

		if (column->resname == NULL)
			column->resname = pstrdup("result");
	}
}

static RangeTblEntry *
make_call_entry(const FuncExpr *call)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	RangeTblFunction *function = makeNode(RangeTblFunction);

	function->funcexpr = copyObject((Node *) unconstify(FuncExpr *, call));
	IncrementVarSublevelsUp(function->funcexpr, 1, 0);
	rte->rtekind = RTE_FUNCTION;
	rte->functions = list_make1(function);
	rte->eref = makeAlias("call", NIL);
	return rte;
}

/* WITH "" AS (SELECT number).  SQL cannot give a CTE that name, so it must be ours. */
static CommonTableExpr *
make_numbering_cte(int number)
{
	CommonTableExpr *cte = makeNode(CommonTableExpr);
	Query *query = px_make_select();

	query->targetList =
		list_make1(makeTargetEntry((Expr *) px_make_bigint(number), 1, NULL, false));
	cte->ctename = pstrdup("");
	cte->ctequery = (Node *) query;
	cte->ctematerialized = CTEMaterializeAlways;
	cte->cterefcount = 1;
	cte->location = -1;
	return cte;
}

static Query *
select_from(Query *body, Expr *result, const FuncExpr *call, int number)
{
	Query *query = px_make_select();
	char *name = get_func_name(call->funcid);
	TargetEntry *column = makeTargetEntry(result, 1, name, false);

	name_columns(body);
	query->cteList = list_make1(make_numbering_cte(number));
	query->rtable = list_make2(px_make_subquery_entry(body, name), make_call_entry(call));
	query->jointree->fromlist = list_make1(px_make_from_item(BODY));
	if (func_strict(call->funcid))
		query->jointree->quals = make_strictness_test(call, number);
	query->targetList = list_make1(column);

	/* A LIMIT is sent only from the level that has the table. */
	keep_first_row(body->limitCount == NULL ? body : query);
	return query;
}

/*
 * Returns NULL if the type of the result rules the subquery out.  The call's arguments
 * must be all there and in order.  "number" tells it from the statement's other look-ups.
 */
SubLink *
px_make_lookup(const FuncExpr *call, Query *body, int number)
{
	List *queries = list_make1(body);
	SubLink *link = makeNode(SubLink);
	TupleDesc row;
	TypeFuncClass class = get_expr_result_type((Node *) call, NULL, &row);

	Assert(call->args != NIL && number > 0);

	/* EXPLAIN fails on a field of a subquery's record. */
	if ((class != TYPEFUNC_SCALAR && class != TYPEFUNC_COMPOSITE) ||
		call->funcresulttype == VOIDOID || call->funcresulttype == RECORDOID)
		return NULL;
	if (!px_coerce_result(queries, call->funcresulttype, row))
		row = NULL;
	body = linitial(queries);
	for (int i = 0; i < list_length(call->args); i++)
		renumber(body, PARAM_EXTERN, i + 1, UNBOUND_ID(number, i));

	link->subLinkType = EXPR_SUBLINK;
	link->subselect =
		(Node *) select_from(body, make_result(call, body, row), call, number);
	link->location = -1;
	return link;
}

/* The function's query, within what px_make_lookup() returned. */
Query *
px_body_of_lookup(const SubLink *link)
{
	return rt_fetch(BODY, castNode(Query, link->subselect)->rtable)->subquery;
}

/* The constant of make_numbering_cte(), or NULL if the query level is not a look-up. */
static Const *
number_of(const PlannerInfo *root)
{
	const List *ctes = root != NULL ? root->parse->cteList : NIL;
	const CommonTableExpr *cte = ctes != NIL ? linitial(ctes) : NULL;

	if (cte == NULL || cte->ctename[0] != '\0')
		return NULL;
	return castNode(
		Const,
		linitial_node(TargetEntry, castNode(Query, cte->ctequery)->targetList)->expr);
}

/*
 * Returns the number of the look-up that the query level stands for, or 0.  It is negated
 * if the plan must not be run.
 */
int
px_lookup_number(const PlannerInfo *root)
{
	const Const *number = number_of(root);

	return number != NULL ? (int) DatumGetInt64(number->constvalue) : 0;
}

static RangeTblFunction *
call_in(const Query *query)
{
	return linitial(rt_fetch(CALL, query->rtable)->functions);
}

/*
 * By now core has put views' columns into the arguments.  It is too late to plan a
 * subquery there.  And for a constant NULL, stock drops a strict call with its other
 * arguments.
 */
static bool
can_be_passed(const FuncExpr *call, Node *argument)
{
	return !contain_subplans(argument) &&
		   !(IsA(argument, Const) && ((Const *) argument)->constisnull &&
			 func_strict(call->funcid));
}

/* The caller's plan_params become the arguments of the SubPlan. */
static void
bind_parameters(PlannerInfo *root)
{
	PlannerInfo *caller = root->parent_root;
	FuncExpr *call = castNode(FuncExpr, call_in(root->parse)->funcexpr);
	int number = px_lookup_number(root);
	ListCell *lc;

	Assert(caller->plan_params == NIL);
	IncrementVarSublevelsUp((Node *) call->args, -1, 1);
	foreach(lc, call->args)
	{
		PlannerParamItem *item = makeNode(PlannerParamItem);
		Node *argument = eval_const_expressions(caller, lfirst(lc));
		Param *param =
			generate_new_exec_param(caller, exprType(argument), -1, InvalidOid);

		if (!can_be_passed(call, argument))
		{
			argument = (Node *) makeNullConst(param->paramtype, -1, InvalidOid);
			number_of(root)->constvalue = Int64GetDatum(-number);
		}
		item->item = argument;
		item->paramId = param->paramid;
		caller->plan_params = lappend(caller->plan_params, item);
		lfirst(lc) = param;
	}
	foreach(lc, call->args)
		renumber(root->parse, PARAM_EXEC, UNBOUND_ID(number, foreach_current_index(lc)),
				 lfirst_node(Param, lc)->paramid);
}

/*
 * Core applies a scan's conditions in order of cost, and one may be there to keep the
 * next from failing.  So to its caller the subquery costs what the call did.
 */
static void
cost_as_call(PlannerInfo *root, RelOptInfo *output)
{
	List *parts = list_make1(call_in(root->parse)->funcexpr);
	Path *cheapest = linitial(output->pathlist);
	QualCost cost;
	ListCell *lc;

	foreach(lc, root->parent_root->plan_params)
		parts = lappend(parts, lfirst_node(PlannerParamItem, lc)->item);
	cost_qual_eval(&cost, parts, root->parent_root);
	cheapest->startup_cost = 0;
	cheapest->total_cost = cost.per_tuple;
	output->pathlist = list_make1(cheapest);
}

static bool
is_lookup(const PlannerInfo *root)
{
	return number_of(root) != NULL;
}

static void
watch_query_levels(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
				   RelOptInfo *output, void *extra)
{
	if (next_upper_paths != NULL)
		next_upper_paths(root, stage, input, output, extra);
	if (stage != UPPERREL_FINAL)
		return;

	if (is_lookup(root))
	{
		/* The only one is our CTE. */
		root->init_plans = NIL;
		cost_as_call(root, output);
	}
	else if (is_lookup(root->parent_root) && root->parent_root->cte_plan_ids == NIL)
		bind_parameters(root->parent_root);
}

/* To be called once, when the library is loaded. */
void
px_hook_lookups(void)
{
	next_upper_paths = create_upper_paths_hook;
	create_upper_paths_hook = watch_query_levels;
}
