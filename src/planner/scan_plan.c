/*
 * scan_plan.c
 *	  Makes a ForeignScan, and describes it for batching.
 *
 * A batched scan has up to three queries: its own, which sends the keys that stock would
 * and is the fallback; the one that sends every keyed condition; and the one that sends
 * none.
 *
 * Only core can turn an outer column into a parameter, and it does so only in a
 * ForeignScan's own fields.  So the keyed query's parameters, and then the values that
 * prune a subtree's members, ride at the end of fdw_exprs until the plan is finished.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"

#include "deparse/print.h"
#include "exprs.h"
#include "fdw_private.h"
#include "planner/cost.h"
#include "planner/filter.h"
#include "planner/paths.h"
#include "planner/plan_tree.h"
#include "planner/scan_plan.h"
#include "planner/siblings.h"
#include "planner/state.h"
#include "pushdown/equalities.h"
#include "reasons.h"
#include "remote/batch_sql.h"
#include "side_effects.h"

typedef enum Sending
{
	SEND_AS_STOCK, /* and the filters that have assumptions */
	SEND_ONLY_AS_STOCK,
	SEND_ALL_KEYS,
	SEND_NO_KEYS
} Sending;

#define SENDINGS (SEND_NO_KEYS + 1)

typedef struct Printed
{
	bool is_done;
	PxTemplate *template; /* NULL if a member's own query serves */
	List *attrs;
	List *args;
	bool has_limit;
} Printed;

/* The arguments of GetForeignPlan, and what has been found of them. */
typedef struct ScanRequest
{
	PlannerInfo *root;
	RelOptInfo *rel;
	List *conditions; /* but for the pseudoconstant ones */
	const PxKeys *keys;
	PxOrder sort;
	List *as_stock;	  /* the conditions that go as postgres_fdw sends them */
	Printed *queries; /* by Sending; shared with the relation's siblings */
} ScanRequest;

static int
position_in(PxExprIndex **index, const List *list, const void *node)
{
	int position = px_find_expr(index, list, node);

	if (position < 0)
		elog(ERROR, "a remote query lacks a condition or a parameter");
	return position;
}

static const PxKeyed *
find_keyed(const PxKeys *keys, const RestrictInfo *condition)
{
	ListCell *lc;

	foreach(lc, keys->keyed)
	{
		if (((PxKeyed *) lfirst(lc))->original == condition)
			return lfirst(lc);
	}
	return NULL;
}

static bool
is_sent(const ScanRequest *request, const RestrictInfo *condition, Sending sending)
{
	if (sending == SEND_ONLY_AS_STOCK)
		return list_member_ptr(request->as_stock, condition);
	if (sending != SEND_AS_STOCK && find_keyed(request->keys, condition) != NULL)
		return sending == SEND_ALL_KEYS;
	return list_member_ptr(px_filters_of(request->rel)->sent, condition) ||
		   list_member_ptr(request->as_stock, condition);
}

static Var *
make_column(const PxRel *px, int varno, int attno)
{
	return px->subtree != NULL
			   ? px_make_var(varno, attno,
							 (Node *) get_tle_by_resno(px_outputs_of(px->subtree->query),
													   (AttrNumber) attno)
								 ->expr)
			   : px_make_table_var(varno, linitial_oid(px->tables), attno);
}

/*
 * The attributes to fetch for the expressions.  Of the system columns, only ctid comes
 * from the shard.  A dropped column has no name.
 */
List *
px_attrs_read_by(const PxRel *px, List *exprs)
{
	Bitmapset *read = NULL;
	List *attrs = NIL;
	ListCell *lc;

	pull_varattnos((Node *) exprs, px->varno, &read);
	foreach(lc, linitial_node(RangeTblEntry, px->level->rtable)->eref->colnames)
	{
		int attno = foreach_current_index(lc) + 1;

		if (bms_is_member(attno - FirstLowInvalidHeapAttributeNumber, read) ||
			(bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber,
						   read) &&
			 strVal(lfirst(lc))[0] != '\0'))
			attrs = lappend_int(attrs, attno);
	}
	if (bms_is_member(SelfItemPointerAttributeNumber - FirstLowInvalidHeapAttributeNumber,
					  read))
		attrs = lappend_int(attrs, SelfItemPointerAttributeNumber);
	return attrs;
}

static TargetEntry *
add_entry(Query *query, void *expr, bool is_junk)
{
	query->targetList =
		lappend(query->targetList,
				makeTargetEntry(expr, (AttrNumber) (list_length(query->targetList) + 1),
								NULL, is_junk));
	return llast(query->targetList);
}

static void
add_clauses(const ScanRequest *request, Query *query, const List *attrs,
			PxParameters *parameters)
{
	const ListCell *key;
	const ListCell *lc;

	foreach(lc, attrs)
		add_entry(query, make_column(px_rel(request->rel), 1, lfirst_int(lc)), false);
	if (attrs == NIL)
		add_entry(query, makeNullConst(BOOLOID, -1, InvalidOid), false);
	forboth(key, request->sort.keys, lc, request->sort.clauses)
	{
		TargetEntry *entry = add_entry(
			query,
			px_close(request->rel, lfirst(key), request->sort.is_as_stock, parameters),
			true);
		SortGroupClause *clause = copyObject(lfirst_node(SortGroupClause, lc));

		clause->tleSortGroupRef = entry->ressortgroupref = entry->resno;
		query->sortClause = lappend(query->sortClause, clause);
	}
}

/* The result fetches the columns of the conditions that it leaves out. */
static Printed
print_query(const ScanRequest *request, Sending sending)
{
	const PxRel *px = px_rel(request->rel);
	PxParameters parameters = {.args = list_copy(px->args)};
	List *read = list_copy(request->rel->reltarget->exprs);
	List *sent = NIL;
	Query query = *px->level;
	Printed printed;
	ListCell *lc;

	foreach(lc, request->conditions)
	{
		RestrictInfo *condition = lfirst(lc);
		const PxKeyed *keyed =
			sending == SEND_ALL_KEYS ? find_keyed(request->keys, condition) : NULL;

		parameters.operands = keyed ? keyed->operands : NIL;
		if (is_sent(request, condition, sending))
			sent = lappend(sent, px_close(request->rel, (Node *) condition->clause,
										  list_member_ptr(request->as_stock, condition),
										  &parameters));
		else
			read = lappend(read, condition->clause);
	}
	parameters.operands = NIL;
	printed =
		(Printed){.is_done = true, .attrs = px_attrs_read_by(px, read), .args = px->args};
	if (px->subtree != NULL)
	{
		const Query *inner = px->subtree->query;

		if (px->subtree->writes)
			printed.attrs =
				px_attrs_read_by(px, list_make1(makeVar(px->varno, InvalidAttrNumber,
														RECORDOID, -1, InvalidOid, 0)));
		if (sent == NIL && request->sort.keys == NIL &&
			list_length(printed.attrs) == list_length(px->subtree->origins))
		{
			printed.has_limit = inner->limitCount != NULL || inner->limitOffset != NULL;
			return printed;
		}
	}
	query.jointree = makeFromExpr(query.jointree->fromlist, px_make_quals(sent));
	add_clauses(request, &query, printed.attrs, &parameters);
	printed.template = px_print_scan(&query, parameters.as_stock);
	printed.args = parameters.args;
	return printed;
}

/*
 * Finds the queries of a sibling that has been asked for the same, or makes room for
 * them.
 */
static Printed *
shared_queries(const ScanRequest *request)
{
	PxQuestion question = {
		PX_ASK_FOR_SCAN, list_make2(request->rel->reltarget->exprs, request->sort.keys)};
	List *ways = list_make1_int(request->sort.is_as_stock);
	Printed *queries;
	ListCell *lc;

	foreach(lc, request->conditions)
	{
		RestrictInfo *condition = lfirst(lc);
		const PxKeyed *keyed = find_keyed(request->keys, condition);
		int sent_in = 0;

		for (Sending sending = 0; sending < SENDINGS; sending++)
			sent_in |= is_sent(request, condition, sending) << sending;
		ways = lappend_int(ways, sent_in);
		question.exprs = lappend(lappend(question.exprs, condition->clause),
								 keyed ? keyed->operands : NIL);
	}
	question.terms = list_make2(ways, request->sort.clauses);
	queries = px_recall_answer(request->rel, &question);
	return queries != NULL ? queries
						   : px_keep_answer(request->rel, &question,
											palloc0(SENDINGS * sizeof(Printed)));
}

static const Printed *
query_for(const ScanRequest *request, Sending sending)
{
	if (!request->queries[sending].is_done)
		request->queries[sending] = print_query(request, sending);
	return &request->queries[sending];
}

static char *
sql_of(PxRel *px, const Printed *query)
{
	if (px->subtree != NULL && px->member_sql == NULL)
		px->member_sql = px_sql_of_member(px->subtree, px->member);
	if (query->template == NULL)
		return px->member_sql;
	return px_fill_template(
		query->template,
		list_make1(px->subtree ? psprintf("(%s)", px->member_sql) : px->declared.name));
}

/* Stock applies a table's own conditions before those of a join, whatever they cost. */
static List *
in_stock_order(const ScanRequest *request)
{
	List *joins =
		list_difference_ptr(request->conditions, request->rel->baserestrictinfo);

	return list_concat(list_difference_ptr(request->conditions, joins), joins);
}

/*
 * Gives the scan the conditions that its own query does not send.
 *
 * Those that the keyed query sends are applied only by the fallback.  Whether they
 * get to raise an error depends on what stock applies before them, so the fallback
 * applies that too, if doing so twice cannot be noticed.
 */
static void
add_local_conditions(const ScanRequest *request, ForeignScan *plan)
{
	List *rechecked = NIL;
	bool has_moved = false;
	bool lacks_guard = false;
	ListCell *lc;

	foreach(lc, in_stock_order(request))
	{
		RestrictInfo *condition = lfirst(lc);
		Node *clause = (Node *) condition->clause;

		if (is_sent(request, condition, SEND_AS_STOCK))
			continue;
		if (find_keyed(request->keys, condition) != NULL)
		{
			has_moved = true;
			rechecked = lappend(rechecked, clause);
			continue;
		}
		plan->scan.plan.qual = lappend(plan->scan.plan.qual, clause);
		if (!px_can_compute_ahead(clause))
			lacks_guard = true;
		else if (!lacks_guard || !(px_expression_effects(clause) & PX_EFFECT_FAILS))
			rechecked = lappend(rechecked, clause);
	}
	if (has_moved)
		plan->fdw_recheck_quals = list_concat(plan->fdw_recheck_quals, rechecked);
}

/*
 * A subtree's arguments keep their numbers, though core may have made two of them equal.
 */
static PxQueryPlan *
describe_query(const ScanRequest *request, const Printed *query, const List *all_args)
{
	PxQueryPlan *described = px_make_node(PxQueryPlan);
	PxExprIndex *index = NULL;
	ListCell *lc;

	described->sql = (Node *) makeString(sql_of(px_rel(request->rel), query));
	described->attrs = query->attrs;
	foreach(lc, query->args)
		described->params = lappend_int(described->params,
										query->args == all_args
											? foreach_current_index(lc)
											: position_in(&index, all_args, lfirst(lc)));
	return described;
}

/* Something that the keyed query is sent must change with an outer row. */
static PxAccessPlan *
describe_access(const ScanRequest *request, ForeignScan *plan, const Printed *keyed)
{
	PxAccessPlan *access = px_make_node(PxAccessPlan);
	ListCell *lc;

	foreach(lc, keyed->args)
	{
		if (px_varies(request->root, request->rel, lfirst(lc)))
			access->key_params =
				lappend_int(access->key_params, foreach_current_index(lc));
	}
	Assert(access->key_params != NIL);
	access->tables = px_rel(request->rel)->tables;
	access->keyed = describe_query(request, keyed, keyed->args);
	access->shape = request->keys->shape;
	access->key_demand = request->keys->key_demand;
	access->has_limit = keyed->has_limit;
	plan->fdw_exprs = list_concat_copy(plan->fdw_exprs, copyObject(keyed->args));
	return access;
}

/* Leaves "whole" NULL if the keyed conditions cannot be applied afterwards. */
static void
describe_keys(const ScanRequest *request, const ForeignScan *plan, const Printed *keyed,
			  PxAccessPlan *access)
{
	const Printed *whole = query_for(request, SEND_NO_KEYS);
	PxExprIndex *index = NULL;
	ListCell *lc;

	foreach(lc, request->keys->keyed)
	{
		const PxKeyed *condition = lfirst(lc);
		PxConditionPlan *described = palloc(sizeof(PxConditionPlan));

		*described = *condition->described;
		described->position =
			position_in(&index, plan->fdw_recheck_quals, condition->original->clause);
		access->conditions = lappend(access->conditions, described);
		access->may_fail |= condition->may_fail;
	}
	access->whole_fraction = px_pull_fraction(request->root, request->rel, request->keys);
	if (px_varies(request->root, request->rel, (Node *) whole->args))
		return;
	access->whole = describe_query(request, whole, keyed->args);
	access->any_column = request->keys->any_column;
}

/*
 * Might the query stop before it comes to a partition that has never been described?
 * Only the assumptions of filters can be done without.
 */
static bool
may_defer_assumptions(const ScanRequest *request, const PxScan *scan)
{
	const PxRel *px = scan->rel;

	return request->root->tuple_fraction > 0 && scan->is_partition &&
		   px->subtree == NULL && px->facts == NULL && scan->access == NULL &&
		   request->keys->keyed == NIL &&
		   request->root->parse->commandType == CMD_SELECT &&
		   request->root->rowMarks == NIL && scan->assumptions != NIL &&
		   list_length(scan->assumptions) ==
			   list_length(px_filters_of(request->rel)->assumptions);
}

static void
describe_stock_query(const ScanRequest *request, const Printed *own, PxScan *scan)
{
	int position = 0;
	ListCell *lc;

	scan->stock_query =
		describe_query(request, query_for(request, SEND_ONLY_AS_STOCK), own->args);
	foreach(lc, request->conditions)
	{
		if (!is_sent(request, lfirst(lc), SEND_AS_STOCK))
			continue;
		if (!is_sent(request, lfirst(lc), SEND_ONLY_AS_STOCK))
			scan->own_filters = lappend_int(scan->own_filters, position);
		position++;
	}
}

static bool
has_one_row(const Query *query)
{
	return (query->hasAggs && query->groupClause == NIL && query->groupingSets == NIL &&
			!query->hasTargetSRFs) ||
		   px_limits_to_one_row(query->limitCount, query->limitOption);
}

/* The tests, on the anchor's columns, by which an Append of the members can be pruned. */
static List *
find_key_tests(const ScanRequest *request)
{
	const PxRel *px = px_rel(request->rel);
	const PxPlacement *placement = &px->subtree->placement;
	List *tests = list_copy(px->key_tests);
	ListCell *lc;

	if (placement->anchor == NULL || list_length(placement->members) == 1)
		return NIL;
	foreach(lc, request->conditions)
	{
		Expr *test =
			px_as_key_test(lfirst_node(RestrictInfo, lc)->clause, request->rel->relids);
		int attno =
			test
				? list_nth_int(px->subtree->key_columns,
							   px_as_column(linitial(px_operands_of(test)))->varattno - 1)
				: 0;

		if (attno > 0 && !contain_subplans((Node *) test) &&
			(test = px_restate_test(
				 test, px_make_table_var(1, placement->anchor->relid, attno))) != NULL)
			tests = lappend(tests, test);
	}
	return tests;
}

static void
describe_member(const ScanRequest *request, PxScan *scan)
{
	const PxRel *px = scan->rel;
	Query *query = px->subtree->query;
	ListCell *lc;

	for (int attno = 1; attno <= list_length(px->subtree->origins); attno++)
		scan->plan->fdw_scan_tlist =
			lappend(scan->plan->fdw_scan_tlist,
					makeTargetEntry((Expr *) make_column(px, px->varno, attno),
									(AttrNumber) attno, NULL, false));
	scan->assumptions = list_concat_copy(px->member->assumptions, scan->assumptions);
	scan->is_partition = px->member->partition != NULL;
	scan->locks = query->rowMarks != NIL;
	scan->has_one_row = has_one_row(query);
	scan->key_tests = find_key_tests(request);
	foreach(lc, scan->key_tests)
		scan->plan->fdw_exprs = lappend(scan->plan->fdw_exprs,
										copyObject(lsecond(px_operands_of(lfirst(lc)))));
	if (scan->access == NULL)
		return;
	scan->access->is_grouped = true;
	scan->access->is_ordered |= query->sortClause != NIL;
}

static List *
conditions_as_stock(const RelOptInfo *rel, const ForeignPath *path)
{
	const ParamPathInfo *params = path->path.param_info;
	List *conditions = list_copy(px_filters_of(rel)->as_stock);
	ListCell *lc;

	foreach(lc, params != NULL && px_looks_rows_up(rel) ? params->ppi_clauses : NIL)
	{
		if (px_is_sent_as_stock(rel, lfirst(lc)))
			conditions = lappend(conditions, lfirst(lc));
	}
	return conditions;
}

/* GetForeignPlan.  Every scan that it returns can be found in the planner state. */
ForeignScan *
px_make_foreign_scan(PlannerInfo *root, RelOptInfo *rel, Oid table, ForeignPath *path,
					 List *tlist, List *conditions, Plan *outer_plan)
{
	PxRel *px = px_rel(rel);
	PxScanLocks locks = px_locks_of(root, rel);
	ScanRequest request = {root,
						   rel,
						   NIL,
						   px_find_keys(root, rel, conditions),
						   px_find_order(rel, path->path.pathkeys),
						   conditions_as_stock(rel, path)};
	PxScan scan = {
		.rel = px, .is_partition = IS_OTHER_REL(rel), .rewrite = request.keys->rewrite};
	List *sent = NIL;
	const Printed *own;
	char *sql;
	ListCell *lc;

	if (list_length(request.sort.keys) != list_length(path->path.pathkeys))
		elog(ERROR, "a remote scan can no longer be sorted");
	foreach(lc, conditions)
	{
		if (!lfirst_node(RestrictInfo, lc)->pseudoconstant)
			request.conditions = lappend(request.conditions, lfirst(lc));
		if (is_sent(&request, lfirst(lc), SEND_AS_STOCK))
			sent = lappend(sent, lfirst_node(RestrictInfo, lc)->clause);
	}
	request.queries = shared_queries(&request);
	own = query_for(&request, SEND_AS_STOCK);
	sql = sql_of(px, own);
	if (locks.strength != LCS_NONE)
		sql = psprintf("%s%s", sql,
					   px_locking_clause(locks.strength, locks.wait_policy, NULL));
	scan.plan =
		make_foreignscan(tlist, NIL, rel->relid, copyObject(own->args),
						 px_make_scan_private(sql, own->attrs, px->declared.fetch_size),
						 NIL, list_copy(sent), NULL);
	add_local_conditions(&request, scan.plan);
	if (request.keys->is_batched)
	{
		const Printed *keyed =
			request.keys->keyed != NIL ? query_for(&request, SEND_ALL_KEYS) : own;

		scan.access = describe_access(&request, scan.plan, keyed);
		scan.access->locking = locks.locking;
		scan.access->strength = locks.strength;
		scan.access->wait_policy = locks.wait_policy;
		scan.access->nsent = list_length(sent);
		scan.access->is_ordered = request.sort.keys != NIL;
		scan.access->is_infallible =
			px->subtree == NULL &&
			!(px_expression_effects((Node *) list_make2(sent, request.sort.keys)) &
			  PX_EFFECT_FAILS);
		if (request.keys->keyed != NIL)
			describe_keys(&request, scan.plan, keyed, scan.access);
		if (scan.plan->scan.plan.qual == NIL && !keyed->has_limit)
			scan.access->bound = px_row_bound(root, path->path.pathkeys);
	}
	scan.assumptions = list_concat(
		list_concat_copy(px_filters_of(rel)->assumptions, request.sort.assumptions),
		request.keys->assumptions);
	if (px->late_lock != NULL)
		scan.assumptions = lappend(scan.assumptions, px->late_lock);
	scan.locks = locks.locking != PX_NO_LOCK;
	scan.is_sorted = request.sort.keys != NIL;
	scan.has_limit = own->has_limit;
	scan.rarity = px_rarity_of_matches(rel);
	scan.has_joined_key = request.keys->njoined > 0;
	scan.is_joined = scan.has_joined_key &&
					 request.keys->njoined == list_length(request.keys->keyed) &&
					 !px_varies(root, rel, (Node *) px->args);
	if (px->subtree != NULL)
		describe_member(&request, &scan);
	if (may_defer_assumptions(&request, &scan))
		describe_stock_query(&request, own, &scan);
	px_remember_scan(px->planning, &scan);
	return scan.plan;
}
