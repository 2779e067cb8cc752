/*
 * paths.c
 *	  Makes the paths of foreign tables and of the members of subtrees, and finds their
 *	  keys.
 *
 * They are ordinary ForeignPaths, so core builds parameterized Appends and run-time
 * pruning from them.  One that depends on an outer row costs what a key costs in a batch,
 * and any other what it takes to pull the rows.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "common/hashfn.h"
#include "foreign/foreign.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "exprs.h"
#include "fdw_private.h"
#include "planner/cost.h"
#include "planner/filter.h"
#include "planner/paths.h"
#include "planner/siblings.h"
#include "planner/state.h"
#include "pushdown/assumption.h"
#include "pushdown/equalities.h"
#include "pushdown/sublink.h"
#include "reasons.h"
#include "remote/facts.h"
#include "settings.h"
#include "side_effects.h"

/*
 * ------------------------------------------------------------
 * Sorts a scan's conditions into those that hold a key and those that do not.
 *
 * "id = (settings ->> 'id')::uuid" is best sent as "id = $1".  So an operand that
 * mentions no column of the relation is "lifted": it is computed here, and its value is
 * the key.
 *
 * Stock would have applied such a condition, or any join condition, itself.  So each
 * keyed condition records its place, and filter.c says what it takes to move it.
 * ------------------------------------------------------------
 */

static bool
can_lift(PlannerInfo *root, const RelOptInfo *rel, Node *operand)
{
	return px_varies(root, rel, operand) &&
		   !bms_overlap(pull_varnos(root, operand), rel->relids) &&
		   get_typtype(exprType(operand)) != TYPTYPE_PSEUDO &&
		   px_can_compute_ahead(operand);
}

/* Returns the operand that could be lifted, or NULL. */
static Node *
find_operand(PlannerInfo *root, const RelOptInfo *rel, const Expr *clause)
{
	List *operands = IsA(clause, OpExpr) || IsA(clause, ScalarArrayOpExpr)
						 ? px_operands_of(clause)
						 : NIL;

	for (int side = 0; side < 2 && list_length(operands) == 2; side++)
	{
		if (can_lift(root, rel, list_nth(operands, side)) &&
			bms_overlap(pull_varnos(root, list_nth(operands, 1 - side)), rel->relids))
			return list_nth(operands, side);
	}
	return NULL;
}

/* Leaves constants out, so that facts learned for one query serve the next. */
static bool
hash_shape(Node *node, void *hash)
{
	uint32 word;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		word = (uint32) ((Var *) node)->varattno;
	else if (IsA(node, OpExpr))
		word = ((OpExpr *) node)->opno;
	else if (IsA(node, FuncExpr))
		word = ((FuncExpr *) node)->funcid;
	else
		word = nodeTag(node);
	*(uint32 *) hash = hash_combine(*(uint32 *) hash, murmurhash32(word));
	return expression_tree_walker(node, hash_shape, hash);
}

/* Types whose values are equal only if identical, so that a row names its key. */
static bool
identifies_key(Oid column_type, Oid key_type)
{
	switch (key_type)
	{
		case INT2OID:
		case INT4OID:
		case INT8OID:
			return column_type == INT2OID || column_type == INT4OID ||
				   column_type == INT8OID;
		case TEXTOID:
			return column_type == TEXTOID || column_type == VARCHAROID;
		case UUIDOID:
		case DATEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
			return column_type == key_type;
		default:
			return false;
	}
}

static AttrNumber
column_for_any(const Node *closed)
{
	const Var *column;
	const Param *param;

	return px_is_bare_equality(closed, &column, &param) &&
				   identifies_key(getBaseType(column->vartype), param->paramtype)
			   ? column->varattno
			   : InvalidAttrNumber;
}

static bool
is_same_on_any_server(const RelOptInfo *rel, Node *operand)
{
	PxNeeds needs = px_examine_closed(rel, operand, NIL, NULL).needs;

	return needs.cause == NULL && needs.extensions == NIL && !needs.uses_order &&
		   !needs.portability.needs_locale && !needs.portability.needs_version &&
		   needs.portability.zones == NIL;
}

/* "is_alone" says that no other condition of the scan depends on the outer row. */
static bool
is_worth_lifting(PlannerInfo *root, RelOptInfo *rel, const PxKeyed *keyed, Node *operand,
				 bool is_alone)
{
	/* What stock sends gains only from ANY.  The shard would have computed it. */
	if (keyed->place == PX_REMOTE)
		return is_alone && is_same_on_any_server(rel, operand);

	/* An InitPlan cannot be run on trial. */
	if (px_reads_init_plan(root, operand))
		return false;

	/* Another condition may be there to keep it from failing, unless it is hashed. */
	return restriction_is_securely_promotable(keyed->original, rel) &&
		   (is_alone || OidIsValid(keyed->original->hashjoinoperator) ||
			!(px_expression_effects(operand) & PX_EFFECT_FAILS));
}

/*
 * Could it fail on a row that stock rules out first?  A join's pull hashes its rows
 * before any local condition, and no fallback applies one that cannot be computed twice.
 */
static bool
may_lose_its_guard(RelOptInfo *rel, const PxKeyed *keyed)
{
	List *guards = extract_actual_clauses(px_filters_of(rel)->local, false);
	bool is_join = !list_member_ptr(rel->baserestrictinfo, keyed->original);

	if (!keyed->may_fail)
		return false;
	guards = list_delete_ptr(guards, keyed->original->clause);
	return px_rel(rel)->subtree != NULL ||
		   !restriction_is_securely_promotable(keyed->original, rel) ||
		   (guards != NIL && (is_join || !px_can_compute_ahead((Node *) guards)));
}

/* Only a plan that has assumptions can try a value before it is run. */
static bool
can_compute_args(const RelOptInfo *rel, const PxClosed *closed)
{
	ListCell *lc;

	foreach(lc, px_reason_against_assumptions(rel) != NULL ? closed->args : NIL)
	{
		if (!IsA(lfirst(lc), Param) && px_is_value(lfirst(lc)))
			return false;
	}
	return true;
}

/* For one that stock applies here.  A table's is checked when its keys are first sent. */
static bool
can_send(RelOptInfo *rel, const PxKeyed *keyed, const PxClosed *closed,
		 List **assumptions)
{
	const PxSubtree *subtree = px_rel(rel)->subtree;

	return keyed->described->needs != PX_AGREE_NEVER &&
		   !px_filters_of(rel)->has_volatile && !may_lose_its_guard(rel, keyed) &&
		   can_compute_args(rel, closed) &&
		   (subtree == NULL || (px_reason_against_assumptions(rel) == NULL &&
								px_outputs_reach_tables(subtree, closed->columns) &&
								px_assume(rel, closed, assumptions) == NULL));
}

/* What a condition that depends on the outer row would be in the keyed query. */
typedef struct Examined
{
	PxKeyed keyed; /* without its original */
	PxClosed closed;
	uint32 shape;
	AttrNumber any_column;
	bool key_may_fail;
} Examined;

static uint32
shape_of(Node *expr)
{
	uint32 shape = 0;

	hash_shape(expr, &shape);
	return shape;
}

static const Examined *
examine_key(PlannerInfo *root, RelOptInfo *rel, PxKeyed keyed, bool is_alone)
{
	Expr *clause = keyed.original->clause;
	PxQuestion question = {
		PX_ASK_ABOUT_KEY, list_make1(clause),
		list_make4_int(keyed.place, is_alone,
					   restriction_is_securely_promotable(keyed.original, rel),
					   OidIsValid(keyed.original->hashjoinoperator))};
	Examined *examined = px_recall_answer(rel, &question);
	Node *operand;
	PxClosed closed;

	if (examined != NULL)
		return examined;
	operand = find_operand(root, rel, clause);
	if (operand != NULL && is_worth_lifting(root, rel, &keyed, operand, is_alone))
		keyed.operands = list_make1(operand);
	closed = px_examine_closed(rel, (Node *) clause, keyed.operands, NULL);
	keyed.described = px_describe_condition(rel, &closed, keyed.place);
	keyed.may_fail = px_closed_may_fail(&closed);
	keyed.original = NULL;

	examined = palloc(sizeof(Examined));
	*examined = (Examined){
		keyed, closed, shape_of(closed.expr), column_for_any(closed.expr),
		(px_expression_effects((Node *) keyed.operands) & PX_EFFECT_FAILS) != 0};
	return px_keep_answer(rel, &question, examined);
}

/* Returns the shape of a condition that depends on the outer row, as it is sent. */
static uint32
classify(PlannerInfo *root, RelOptInfo *rel, RestrictInfo *condition, bool is_alone,
		 PxKeys *keys)
{
	bool is_join = !list_member_ptr(rel->baserestrictinfo, condition);
	int rewrite = px_rewrite_number(root, condition->clause);
	PxKeyed keyed = {condition, list_member_ptr(px_filters_of(rel)->as_stock, condition)
									? PX_REMOTE
									: PX_LOCAL};
	const Examined *examined;

	/* A member's own query has such a condition, and no other could do without it. */
	if (px_rel(rel)->subtree != NULL && keyed.place == PX_REMOTE)
	{
		keys->is_batched = true;
		return shape_of((Node *) condition->clause);
	}
	examined = examine_key(root, rel, keyed, is_alone);
	keyed = examined->keyed;
	keyed.original = condition;
	if (keyed.place == PX_LOCAL &&
		!can_send(rel, &keyed, &examined->closed, &keys->assumptions))
		return shape_of((Node *) condition->clause);

	keys->keyed =
		lappend(keys->keyed, memcpy(palloc(sizeof(PxKeyed)), &keyed, sizeof(PxKeyed)));
	keys->columns = list_concat_unique_int(keys->columns, examined->closed.columns);
	keys->rewrite = Max(keys->rewrite, rewrite);
	keys->njoined += is_join || rewrite > 0;
	keys->is_insecure |= is_join && !restriction_is_securely_promotable(condition, rel);
	keys->any_column =
		list_length(keys->keyed) == 1 ? examined->any_column : InvalidAttrNumber;

	/* Stock computes it only once a remote row has come that far. */
	if (keyed.place == PX_LOCAL && examined->key_may_fail)
		keys->key_demand = PX_POSSIBLE;
	return examined->shape;
}

static uint32
shape_of_query(Query *query, const List *tables)
{
	uint32 shape = shape_of((Node *) list_make2(query->jointree, query->targetList));
	const ListCell *lc;

	foreach(lc, tables)
		shape = hash_combine(shape, lfirst_oid(lc));
	return shape;
}

static PxKeys *
sort_conditions(PlannerInfo *root, RelOptInfo *rel, List *conditions)
{
	const PxRel *px = px_rel(rel);
	PxKeys *keys = palloc(sizeof(PxKeys));
	List *varying = NIL;
	ListCell *lc;

	*keys = (PxKeys){.of = conditions, .key_demand = PX_CERTAIN};
	foreach(lc, conditions)
	{
		RestrictInfo *condition = lfirst(lc);

		if (!condition->pseudoconstant &&
			px_varies(root, rel, (Node *) condition->clause))
			varying = lappend(varying, condition);
	}
	keys->is_batched = px_varies(root, rel, (Node *) px->args);
	if (varying == NIL && !keys->is_batched)
		return keys;
	if (px->subtree != NULL)
		keys->shape = shape_of_query(px->subtree->query, px->tables);

	/* Summed, as the order of the conditions depends on their costs. */
	foreach(lc, conditions)
	{
		RestrictInfo *condition = lfirst(lc);

		if (list_member_ptr(varying, condition))
			keys->shape +=
				classify(root, rel, condition, list_length(varying) == 1, keys);
		else if (!condition->pseudoconstant)
			keys->shape += shape_of((Node *) condition->clause);
	}
	keys->is_batched |= keys->keyed != NIL;
	return keys;
}

/*
 * Sorts the conditions, all RestrictInfos, that a scan of the relation is to apply.  The
 * result is remembered for the relation's plan, so the list must not change.
 */
const PxKeys *
px_find_keys(PlannerInfo *root, RelOptInfo *rel, List *conditions)
{
	static const PxKeys none = {.key_demand = PX_CERTAIN};
	PxRel *px = px_rel(rel);
	ListCell *lc;

	if (px->reason != NULL || (conditions == NIL && px->args == NIL))
		return &none;
	foreach(lc, px->keys)
	{
		const PxKeys *known = lfirst(lc);

		if (list_length(known->of) == list_length(conditions) &&
			(conditions == NIL ||
			 memcmp(known->of->elements, conditions->elements,
					list_length(conditions) * sizeof(ListCell)) == 0))
			return known;
	}
	px->keys = lappend(px->keys, sort_conditions(root, rel, conditions));
	return llast(px->keys);
}

/*
 * ------------------------------------------------------------
 * Makes the paths of foreign tables and of the members of subtrees.
 * ------------------------------------------------------------
 */

/* What it costs to check that a shard sorts as we do. */
#define COST_OF_CHECK 30

/*
 * An estimate of few rows is no reason to fetch them all, and sort them here for a LIMIT.
 */
#define LIMIT_FACTOR 0.45

/* The names of the table's columns, or NULL if EXPLAIN is not to say. */
static const char *
name_columns(const RelOptInfo *rel, const List *columns)
{
	const char *names = NULL;
	const ListCell *lc;

	foreach(lc, px_explain_skipped ? columns : NIL)
	{
		const char *name = quote_identifier(get_rte_attribute_name(
			linitial(px_rel(rel)->level->rtable), (AttrNumber) lfirst_int(lc)));

		names = names ? psprintf("%s, %s", names, name) : name;
	}
	return names;
}

static bool
is_probed_for_existence(const PlannerInfo *root, const RelOptInfo *rel)
{
	Relids table = rel->top_parent_relids ? rel->top_parent_relids : rel->relids;
	ListCell *lc;

	foreach(lc, root->join_info_list)
	{
		const SpecialJoinInfo *join = lfirst(lc);

		if ((join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI) &&
			bms_equal(join->syn_righthand, table))
			return true;
	}
	return false;
}

/* Why the join's conditions would give no keys, should that be so. */
static const char *
reason_against_join(PlannerInfo *root, const RelOptInfo *rel, const ParamPathInfo *params)
{
	if (px_volatile_filter(rel) != NULL)
		return px_because(PX_VOLATILE_FILTER,
						  px_print_condition(root, px_volatile_filter(rel)));
	return px_because(
		PX_NOT_SHIPPABLE,
		px_print_condition(root, (Node *) make_ands_explicit(extract_actual_clauses(
									 params->ppi_clauses, false))));
}

/* Returns why the keyed conditions of a table cannot be sent, or NULL. */
static const char *
reason_against_sending(const RelOptInfo *rel, const PxKeys *keys)
{
	const PxTableFacts *facts = px_rel(rel)->subtree == NULL ? px_rel(rel)->facts : NULL;
	ListCell *lc;

	foreach(lc, facts != NULL ? keys->keyed : NIL)
	{
		const PxConditionPlan *condition = ((PxKeyed *) lfirst(lc))->described;
		Oid missing;

		if (condition->place == PX_REMOTE || px_condition_holds(facts, condition))
			continue;
		missing = px_missing_builtin(facts->major, condition->functions);
		return OidIsValid(missing)
				   ? px_because(PX_NEWER_FUNCTION, get_func_name(missing))
				   : px_because(PX_MISDECLARED, name_columns(rel, condition->columns));
	}
	return NULL;
}

static const PxKeys *
keys_for(PlannerInfo *root, RelOptInfo *rel, const ParamPathInfo *params)
{
	return px_find_keys(
		root, rel,
		list_concat_copy(rel->baserestrictinfo, params ? params->ppi_clauses : NIL));
}

/* The same for the keys that the table's own conditions hold. */
const char *
px_reason_against_own_keys(PlannerInfo *root, RelOptInfo *rel)
{
	return px_rel(rel)->facts != NULL && px_filters_of(rel)->local != NIL
			   ? reason_against_sending(rel, keys_for(root, rel, NULL))
			   : NULL;
}

/* Why the relation can be sent no batch, whatever its keys; or NULL. */
const char *
px_reason_against_batches(const RelOptInfo *rel)
{
	const PxRel *px = px_rel(rel);

	if (px->facts != NULL && px->facts->kind == PX_VOLATILE_RELATION &&
		(!px->facts->is_foreign || px->subtree != NULL))
		return px_because(PX_VOLATILE_VIEW, px->declared.name);
	return px_reason_in_domains((Node *) rel->reltarget->exprs);
}

/* A path that costs nothing as yet.  A member has its share of the subtree's rows. */
Path *
px_make_bare_path(RelOptInfo *rel, ParamPathInfo *params)
{
	const PxSubtree *subtree = px_rel(rel)->subtree;
	Path *path = &makeNode(ForeignPath)->path;

	path->pathtype = T_ForeignScan;
	path->parent = rel;
	path->pathtarget = rel->reltarget;
	path->param_info = params;
	path->rows = params ? params->ppi_rows /
							  (subtree ? list_length(subtree->placement.members) : 1)
						: rel->rows;
	return path;
}

/* The rows that the relation returns for a key that reaches it. */
static double
rows_of_key(PlannerInfo *root, const Path *path, const PxKeys *keys)
{
	return path->rows * (px_rel(path->parent)->subtree
							 ? px_pruning_factor(root, path->parent, keys)
							 : 1);
}

static void
cost_as_correlated(PlannerInfo *root, Path *path, const PxKeys *keys)
{
	RelOptInfo *rel = path->parent;
	PxRel *px = px_rel(rel);
	double rows = rows_of_key(root, path, keys);
	int bound = px_filters_of(rel)->local == NIL ? px_row_bound(root, path->pathkeys) : 0;

	path->total_cost = px_cost_of_key(
		root, rel, keys, bound > 0 ? Min(rows, bound) : rows, PX_DEFAULT_BATCH_SIZE);
	path->startup_cost =
		bound > 0 ? path->total_cost
				  : px_cost_of_key(root, rel, keys, Min(rows, 1), PX_DEFAULT_BATCH_SIZE);
	if (keys->rewrite > 0)
		px->pull_cost = px_cost_of_pull(root, rel, keys);
	px_note_correlated(px->planning, linitial_oid(px->tables));
}

static void
note_pull(PxRel *px, PxPullCause cause, const char *reason)
{
	px->pull_cause = cause;
	px->pull_reason = reason;
}

/* An EXISTS is planned twice: correlated, and then to be pulled and hashed. */
static void
cost_as_pull(PlannerInfo *root, Path *path)
{
	PxRel *px = px_rel(path->parent);
	Oid table = linitial_oid(px->tables);
	Cost locks = px_cost_of_needless_locks(root, path->parent);

	path->startup_cost = px_cost_of_first_row(path->parent) + locks;
	path->total_cost = px_cost_of_pull(root, path->parent, NULL) + locks;
	if (root->parent_root == NULL || px->reason != NULL)
		return;
	if (px_was_correlated(px->planning, table))
	{
		note_pull(px, PX_PULL_COSTS_LESS, PX_PULL_IS_CHEAPER);
		px_note_hashed(px->planning, table);
	}
	else if (px_why_disabled(px->planning, table) != NULL)
		note_pull(px, PX_PULL_IS_FORCED, px_why_disabled(px->planning, table));
}

/* A batch's table is checked in any case. */
static void
add_cost_of_sort(const PlannerInfo *root, Path *path, const PxKeys *keys)
{
	Cost check =
		keys->is_batched || px_find_order(path->parent, path->pathkeys).is_as_stock
			? 0
			: COST_OF_CHECK;

	if (root->limit_tuples > 0 && bms_membership(root->all_baserels) == BMS_SINGLETON)
	{
		path->startup_cost *= LIMIT_FACTOR;
		path->total_cost *= LIMIT_FACTOR;
		return;
	}
	path->startup_cost += check;
	path->total_cost += check + path->rows * cpu_tuple_cost;
}

/*
 * The path that no join drives, where "params" are for the relation's lateral references.
 * Returns NULL if the shard cannot give that order.
 */
Path *
px_make_path(PlannerInfo *root, RelOptInfo *rel, ParamPathInfo *params, List *pathkeys)
{
	const PxKeys *keys;
	Path *path;

	if (pathkeys != NIL && px_find_order(rel, pathkeys).keys == NIL)
		return NULL;
	keys = keys_for(root, rel, params);
	path = px_make_bare_path(rel, params);
	path->pathkeys = pathkeys;
	if (keys->is_batched)
		cost_as_correlated(root, path, keys);
	else
		cost_as_pull(root, path);
	if (pathkeys != NIL)
		add_cost_of_sort(root, path, keys);
	return path;
}

/*
 * A path that a join sends keys to.  Returns NULL, with the reason noted, if it cannot.
 */
Path *
px_make_joined_path(PlannerInfo *root, RelOptInfo *rel, ParamPathInfo *params)
{
	PxRel *px = px_rel(rel);
	const PxKeys *keys = keys_for(root, rel, params);
	const char *reason = reason_against_sending(rel, keys);
	Path *path = px_make_bare_path(rel, params);
	double rows = rows_of_key(root, path, keys);

	if (keys->njoined == 0 || keys->is_insecure)
	{
		reason = px->pull_cause == PX_PULL_HAS_NO_KEYS
					 ? reason_against_join(root, rel, params)
					 : NULL;
		if (reason != NULL)
			note_pull(px, PX_PULL_IS_FORCED, reason);
		return NULL;
	}
	if (reason != NULL)
	{
		note_pull(px, PX_PULL_IS_FORCED, reason);
		return NULL;
	}
	note_pull(px, PX_PULL_COSTS_LESS,
			  px_lacks_index(rel, keys)
				  ? px_because(PX_NO_INDEX, name_columns(rel, keys->columns))
				  : PX_PULL_IS_CHEAPER);
	path->rows = rows / px_pruning_factor(root, rel, keys);
	path->startup_cost = path->total_cost =
		px_cost_of_key(root, rel, keys, is_probed_for_existence(root, rel) ? 1 : rows,
					   px_fewest_rows(root, params->ppi_req_outer, rel));
	return path;
}

/*
 * May a join send the table one key at a time, since it takes no batches?  postgres_fdw
 * does so only under use_remote_estimate, and it can change the rows that are locked, or
 * those of a misdeclared column.
 */
bool
px_looks_rows_up(const RelOptInfo *rel)
{
	const PxRel *px = px_rel(rel);

	return px->reason != NULL && px->declared.asks_for_estimates && px->subtree == NULL &&
		   px->root->qual_security_level == 0;
}

/* The path for that.  Returns NULL if postgres_fdw would send none of the conditions. */
Path *
px_make_lookup_path(RelOptInfo *rel, ParamPathInfo *params)
{
	Path *path = px_make_bare_path(rel, params);
	List *sent = NIL;
	ListCell *lc;

	foreach(lc, params->ppi_clauses)
	{
		if (px_is_sent_as_stock(rel, lfirst(lc)))
			sent = lappend(sent, lfirst_node(RestrictInfo, lc)->clause);
	}
	if (sent == NIL)
		return NULL;
	path->startup_cost = path->total_cost = px_cost_of_lookup(
		rel, px_columns_in((Node *) sent, px_rel(rel)->varno), path->rows);
	return path;
}
