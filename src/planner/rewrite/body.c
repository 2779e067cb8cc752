/*
 * body.c
 *	  Reads the bodies of SQL functions, and remembers which are look-ups.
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
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/builtins.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "compat.h"
#include "planner/rewrite/body.h"
#include "foreign_tables.h"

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
