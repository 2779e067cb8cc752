/*
 * premise.c
 *	  Finds what must be true of a table, for its shard to do what stock does here.
 *
 * The answer is stock's only if the columns are as declared.  The planner goes by the
 * facts if it has them, and in hope if not.  The executor checks.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/appendinfo.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "planner/paths/place.h"
#include "planner/paths/premise.h"
#include "planner/scope/rel.h"
#include "remote/stamp.h"

/* With no conditions, it only has the table's facts learned. */
PxPremisePlan *
px_make_premise(const RelOptInfo *table, List *conditions)
{
	PxPremisePlan *premise = px_make_node(PxPremisePlan);

	premise->table = linitial_oid(px_rel(table)->tables);
	premise->conditions = conditions;
	return premise;
}

static Node *
in_terms_of_table(PlannerInfo *root, Node *expr, Index relid)
{
	AppendRelInfo *link = root->append_rel_array ? root->append_rel_array[relid] : NULL;

	if (link == NULL)
		return expr;
	return adjust_appendrel_attrs(root, in_terms_of_table(root, expr, link->parent_relid),
								  1, &link);
}

/* Translates an expression over the tables that the query names to their partitions. */
Node *
px_in_terms_of(PlannerInfo *root, Node *expr, const RelOptInfo *member)
{
	int relid = -1;

	while ((relid = bms_next_member(member->relids, relid)) >= 0)
		expr = in_terms_of_table(root, expr, (Index) relid);
	return expr;
}

/* Makes a test of the value that needs the collation, as comparing it would. */
Expr *
px_as_compared(Expr *value, Oid collation)
{
	return (Expr *) makeFuncExpr(F_NUM_NULLS, INT4OID, list_make1(value), InvalidOid,
								 collation, COERCE_EXPLICIT_CALL);
}

/* Does any of the premises do more than have facts learned? */
bool
px_assumes_anything(const List *premises)
{
	const ListCell *lc;

	foreach(lc, premises)
	{
		if (((const PxPremisePlan *) lfirst(lc))->conditions != NIL)
			return true;
	}
	return false;
}

/* Is the table not known to be otherwise than the condition needs? */
bool
px_may_hold(const RelOptInfo *table, PxConditionPlan *condition)
{
	const PxTableFacts *facts = px_rel(table)->facts;

	if (facts == NULL)
		return condition->needs != PX_AGREE_NEVER;
	return facts->kind >= PX_DERIVED_RELATION &&
		   px_can_move(facts, list_make1(condition), PX_LOCAL);
}

/* Stock checks a domain's constraints on every value that it fetches. */
static bool
reads_domain(Node *node, void *arg)
{
	if (node != NULL && IsA(node, Var))
		return get_typtype(((Var *) node)->vartype) == TYPTYPE_DOMAIN;
	return expression_tree_walker(node, reads_domain, arg);
}

/* The planner is asking the table's server for estimates anyway. */
static bool
check_facts_now(PxRel *px)
{
	Relation table = table_open(px->facts->key.relid, NoLock);
	bool have_held = px_run_checks(
		px_add_check(NIL, px_scan_of_table(table, px->facts->key.userid), px->facts));

	table_close(table, NoLock);
	if (!have_held)
		px->facts = NULL;
	return have_held;
}

/*
 * Under use_remote_estimate work is sent while planning, before the executor can check a
 * premise.  So the table's facts are checked now.  Without any that hold this returns
 * false, and has the table's own scan learn them for the next plan.
 */
bool
px_can_check_in_time(const RelOptInfo *table)
{
	PxRel *px = px_rel(table);
	MemoryContext caller;

	if (!px->declared.asks_for_estimates || (px->facts != NULL && check_facts_now(px)))
		return true;

	/* A join's own memory may not last. */
	caller = MemoryContextSwitchTo(px->root->planner_cxt);
	if (px->premises == NIL)
		px->premises = list_make1(px_make_premise(table, NIL));
	MemoryContextSwitchTo(caller);
	return false;
}

/* Core records a plan's dependency only on functions that are not built in. */
static bool
has_own_privileges(Oid function, void *arg)
{
	PlannerGlobal *glob = ((PlannerInfo *) arg)->glob;
	uint32 hash = GetSysCacheHashValue1(PROCOID, ObjectIdGetDatum(function));
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	bool has_privileges = !heap_attisnull(tuple, Anum_pg_proc_proacl, NULL);
	MemoryContext caller = MemoryContextSwitchTo(((PlannerInfo *) arg)->planner_cxt);
	PlanInvalItem item = {.type = T_PlanInvalItem, .cacheId = PROCOID, .hashValue = hash};
	ListCell *lc;

	ReleaseSysCache(tuple);
	foreach(lc, glob->invalItems)
	{
		if (lfirst_node(PlanInvalItem, lc)->hashValue == hash)
			break;
	}
	if (lc == NULL)
		glob->invalItems = lappend(glob->invalItems, copyObject(&item));
	MemoryContextSwitchTo(caller);
	return has_privileges;
}

static bool
calls_restricted_function(Node *node, void *root)
{
	return node != NULL &&
		   (check_functions_in_node(node, has_own_privileges, root) ||
			expression_tree_walker(node, calls_restricted_function, root));
}

/*
 * Has no function in the expression had EXECUTE granted or revoked?  Nothing checks that
 * for one which is run on a shard.  The plan is made again if it changes.
 */
bool
px_anyone_may_call(PlannerInfo *root, Node *expr)
{
	return !calls_restricted_function(expr, root);
}

static bool
add_premise(const RelOptInfo *table, Node *work, List **premises)
{
	PxConditionPlan *condition =
		px_describe_condition(table, (Expr *) list_make1(work), PX_LOCAL);

	if (condition->columns == NIL && condition->functions == NIL &&
		!condition->needs_locale && !condition->needs_encoding)
		return condition->needs != PX_AGREE_NEVER;
	if (!px_may_hold(table, condition) || !px_can_check_in_time(table))
		return false;
	*premises = lappend(*premises, px_make_premise(table, list_make1(condition)));
	return true;
}

/*
 * Adds to the list what must be true of the relation's tables, for their shard to compute
 * the expression.  Returns false if that is known not to be, or cannot be checked in
 * time.
 */
bool
px_find_premises(PlannerInfo *root, const RelOptInfo *rel, Node *work, List **premises)
{
	bool may_hold = !reads_domain(work, NULL) && px_anyone_may_call(root, work);
	int relid = -1;

	/* Outer joins are among the relids too. */
	while ((relid = bms_next_member(rel->relids, relid)) >= 0)
	{
		if (root->simple_rel_array[relid] != NULL)
			may_hold &= add_premise(root->simple_rel_array[relid], work, premises);
	}
	return may_hold;
}
