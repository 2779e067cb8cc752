/*
 * star_cost.c
 *	  Chooses the dimensions that a query level is to broadcast.
 *
 * A dimension is sent so that fewer rows come back: its filter removes some, or the
 * shards can group by its few categories in place of its many keys.  It need not be sent
 * if its key is as good to group by, and joining it here then saves the shards work.
 *
 * So each choice of dimensions is costed by the bytes that would travel, both ways, and
 * other work is counted as the bytes that take as long.  Core estimates each set of
 * tables once, by itself, and the rest is arithmetic.  The best choice must clearly beat
 * the plans that send no table: to read the fact tables, grouped if they can be, or to
 * look them up by the keys of one dimension.
 *
 * A choice is a set of positions in the star.  It always has position 0, the fact tables,
 * and has a dimension only together with all those that its join conditions read.  A
 * wrong estimate costs time and never changes an answer, since the executor checks each
 * table's size and key.
 */
#include "postgres.h"

#include <float.h>
#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_statistic.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/tlist.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/lsyscache.h"
#include "utils/selfuncs.h"

#include "compat.h"
#include "exprs.h"
#include "pushdown/aggregate.h"
#include "pushdown/partial.h"
#include "pushdown/star.h"
#include "pushdown/star_cost.h"
#include "settings.h"

/* What a broadcast must save, in bytes and as a factor. */
#define MIN_BYTES_SAVED 32000
#define MIN_BYTES_SAVED_FREELY 2000
#define MIN_GAIN 2

/* What the protocol adds to a row that comes back, and to each of its values. */
#define ROW_BYTES 11
#define VALUE_BYTES 4
#define AGGREGATE_BYTES 12

/* Work, as the bytes that take as long to fetch. */
#define PROBE_BYTES 2	   /* a shard finds a row's partner in a hash table */
#define LOOKUP_BYTES 80	   /* we find it through an index */
#define BYTES_PER_COST 400 /* of a local plan */

/* Without an equality, a shard compares each of its rows with all of a dimension's. */
#define MOST_ROWS_WITHOUT_KEY 100

/* A guess at how much of its input a level returns, if it groups or has a LIMIT. */
#define SHARE_LEFT_ABOVE 0.05

/*
 * Core guesses that "extract(year FROM day) = 2024" leaves one row in 200.  To send keys
 * on the strength of that risks far more than a needless broadcast does.
 */
#define SHARE_IF_GUESSED 0.1

/*
 * A key is taken to be unique if it is estimated to have this many values for each row.
 */
#define NEARLY_UNIQUE 0.9

typedef struct Column
{
	Node *expr;
	int set;		 /* its position in the star */
	double distinct; /* values before any filter; 0 if unknown */
	double rows;	 /* of its table, likewise */
	double width;
} Column;

/* What is estimated of a PxTableSet. */
typedef struct SetSize
{
	double rows;
	double width;	   /* of a row in the arrays */
	double fanout;	   /* the rows that its join makes of one */
	double key_share;  /* of its rows, those whose key no earlier one has */
	double read_bytes; /* the cost of reading it whole */
	Bitmapset *needs;  /* the sets that its links read */
	bool is_unique;
	bool is_local; /* it is only tables of this server */
	bool is_guess; /* some filter has no statistics to go by */
} SetSize;

/* When must the shards return the columns that an expression reads? */
typedef enum Need
{
	IF_SPLIT,	  /* some of its sets stay here */
	UNLESS_WHOLE, /* any of the level's do */
	ALWAYS
} Need;

typedef struct Use
{
	Need need;
	List *columns;
	Bitmapset *sets;
} Use;

typedef struct Model
{
	const PxStarContext *context;
	PxStar star;
	int nsets;
	int nmembers;
	SetSize *sizes;
	List *columns; /* those of the star's own level */
	List *uses;
	int naggregates;
	bool is_grouped;	 /* shards can return groups in place of rows */
	bool has_local_work; /* some condition stays here */
} Model;

static PxTableSet *
set_at(const Model *model, int position)
{
	return list_nth(model->star.sets, position);
}

static Column *
find_column(const List *columns, const Node *expr)
{
	const Var *var = (const Var *) expr;
	const ListCell *lc;

	foreach(lc, columns)
	{
		const Var *known = (Var *) ((Column *) lfirst(lc))->expr;

		if (IsA(var, Var) && IsA(known, Var)
				? known->varno == var->varno && known->varattno == var->varattno
				: equal(known, expr))
			return lfirst(lc);
	}
	return NULL;
}

static Column *
estimate_column(PlannerInfo *root, Node *planned, Node *expr, int set)
{
	Column *column = palloc(sizeof(Column));
	VariableStatData statistics;
	bool is_default;

	examine_variable(root, planned, 0, &statistics);
	*column = (Column){expr, set, get_variable_numdistinct(&statistics, &is_default),
					   statistics.rel ? statistics.rel->tuples : 0,
					   get_typavgwidth(exprType(expr), exprTypmod(expr))};
	if (HeapTupleIsValid(statistics.statsTuple))
		column->width = ((Form_pg_statistic) GETSTRUCT(statistics.statsTuple))->stawidth;
	if (is_default)
		column->distinct = 0;
	ReleaseVariableStats(statistics);
	return column;
}

/*
 * "c.id = 7" leaves few orders, though it is the filter of a dimension or an outer level.
 */
static List *
with_implied_filters(const Model *model, const PxTableSet *facts)
{
	List *filters = list_copy(facts->filters);
	Relids entries = px_entries_of_set(facts);
	int index = -1;

	while ((index = bms_next_member(entries, index)) >= 0)
	{
		const RangeTblEntry *rte = rt_fetch(index, facts->level->rtable);
		ListCell *lc;

		foreach(lc, rte->rtekind == RTE_RELATION
						? px_restrictions_on(model->context->pushdown->equalities, rte)
						: NIL)
		{
			Expr *test = copyObject(px_as_key_test(lfirst(lc), NULL));

			if (test == NULL ||
				!(IsA(test, ScalarArrayOpExpr) || px_is_equality_test(test)))
				continue;
			ChangeVarNodes((Node *) test, 1, index, 0);
			filters = list_append_unique(filters, test);
		}
	}
	return filters;
}

/*
 * Each row of the others is taken to have a partner in the unfiltered dimension, unless
 * they have more keys than it does.  If theirs are not known, they have as many.
 */
static void
estimate_join(const Model *model, const PxTableSet *set, const List *columns,
			  SetSize *size)
{
	double keys = 1;
	double other_keys = 1;
	double rows = size->rows;
	ListCell *own;
	ListCell *other;

	forboth(own, set->keys, other, set->other_keys)
	{
		const Column *key = find_column(columns, lfirst(own));
		Column *partner = find_column(model->columns, lfirst(other));
		double distinct = key->distinct > 0 ? key->distinct : Max(key->rows, size->rows);

		keys *= distinct;
		rows = Max(rows, key->rows);
		if (partner != NULL && partner->distinct == 0)
			partner->distinct = distinct;
		other_keys = Max(other_keys, partner ? partner->distinct : 1);
	}
	size->fanout = set->keys != NIL ? size->rows / Max(Min(keys, rows), other_keys) : 1;
	size->key_share = Min(keys / size->rows, 1);
	size->is_unique =
		set->keys != NIL && set->sublink == NULL && keys >= NEARLY_UNIQUE * rows;
	foreach(own, set->keys)
		size->is_unique &= IsA(lfirst(own), Var);
	if (set->kind == PX_LEFT)
		size->fanout = Max(size->fanout, 1);
	else if (set->kind == PX_SEMI)
		size->fanout = Min(size->fanout, 1);
	else if (set->kind == PX_ANTI)
		size->fanout = 1 - Min(size->fanout, NEARLY_UNIQUE);
}

static bool
lacks_statistics(PlannerInfo *root, Expr *condition)
{
	VariableStatData statistics;
	Node *other;
	bool is_left;
	bool lacks;

	if ((!IsA(condition, OpExpr) && !IsA(condition, ScalarArrayOpExpr)) ||
		!get_restriction_variable(root, px_operands_of(condition), 0, &statistics, &other,
								  &is_left))
		return false;
	lacks = !HeapTupleIsValid(statistics.statsTuple) && !statistics.isunique;
	ReleaseVariableStats(statistics);
	return lacks;
}

static bool
has_guessed_filter(PlannerInfo *root)
{
	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		const RelOptInfo *rel = root->simple_rel_array[i];
		ListCell *lc;

		foreach(lc,
				rel && rel->reloptkind == RELOPT_BASEREL ? rel->baserestrictinfo : NIL)
		{
			if (lacks_statistics(root, lfirst_node(RestrictInfo, lc)->clause))
				return true;
		}
	}
	return false;
}

static bool
has_only_local_tables(const PlannerInfo *root)
{
	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		const RelOptInfo *rel = root->simple_rel_array[i];

		if (rel != NULL && (rel->rtekind != RTE_RELATION || rel->fdwroutine != NULL))
			return false;
	}
	return root->glob->subplans == NIL;
}

/* Returns false if core cannot estimate the set by itself. */
static bool
estimate_set(Model *model, int position)
{
	PxTableSet set = *set_at(model, position);
	SetSize *size = &model->sizes[position];
	List *sent = px_columns_of_set(&model->star, &set);
	List *exprs = list_concat_unique(list_copy(sent), set.keys);
	List *columns = NIL;
	PlannerInfo *root;
	const Path *path;
	Query *query;
	ListCell *expr;
	ListCell *planned;

	if (position == 0)
		set.filters = with_implied_filters(model, &set);
	query = px_select_from_set(&set, exprs);
	if (!px_is_self_contained(query))
		return false;
	root = px_plan_for_estimate(model->context->pushdown, query);
	path = fetch_upper_rel(root, UPPERREL_FINAL, NULL)->cheapest_total_path;
	*size = (SetSize){clamp_row_est(path->rows), .fanout = 1,
					  .read_bytes = path->total_cost * BYTES_PER_COST,
					  .is_local = has_only_local_tables(root),
					  .is_guess = has_guessed_filter(root)};
	forboth(expr, exprs, planned, root->processed_tlist)
	{
		columns = lappend(
			columns,
			estimate_column(root, (Node *) lfirst_node(TargetEntry, planned)->expr,
							lfirst(expr), position));
		if (foreach_current_index(expr) < list_length(sent))
			size->width += ((Column *) llast(columns))->width + 1;
	}
	if (position > 0)
		estimate_join(model, &set, columns, size);
	if (set.sublink == NULL)
		model->columns = list_concat(model->columns, columns);
	return true;
}

static Use *
add_use(Model *model, Node *expr, Need need)
{
	Use *use = palloc(sizeof(Use));
	ListCell *lc;

	*use = (Use){need};
	foreach(lc, px_columns_read_by(expr))
	{
		Column *column = find_column(model->columns, lfirst(lc));

		if (column == NULL)
			continue;
		use->columns = lappend(use->columns, column);
		use->sets = bms_add_member(use->sets, column->set);
	}
	model->uses = lappend(model->uses, use);
	return use;
}

static bool
is_shard_key(const Model *model, Node *expr)
{
	const PxPartitions *anchor = model->star.placement.anchor;
	const Var *var = px_as_column(expr);

	return var != NULL && anchor != NULL && list_length(anchor->key) == 1 &&
		   px_implies_equality(
			   model->context->pushdown->equalities,
			   (PxColumn){anchor->entry, (AttrNumber) linitial_int(anchor->key)},
			   px_column_of(model->star.level, var));
}

static bool
can_send(const Model *model, Node *expr)
{
	return !contain_subplans(expr) && px_can_send_expression(expr, model->star.level);
}

/* This foresees what partial.c will make of it. */
static void
add_aggregate(Model *model, Aggref *call)
{
	Need need = px_aggregate_may_precede_joins(call) ? IF_SPLIT : UNLESS_WHOLE;

	if (call->aggdistinct != NIL)
		need = is_shard_key(model, (Node *) linitial_node(TargetEntry, call->args)->expr)
				   ? UNLESS_WHOLE
				   : ALWAYS;
	else if (!px_aggregate_splits(call))
	{
		model->is_grouped = false;
		need = ALWAYS;
	}
	add_use(model, (Node *) call, can_send(model, (Node *) call) ? need : ALWAYS);
	model->naggregates++;
}

static bool
add_outputs(Node *node, void *arg)
{
	Model *model = arg;
	const Query *level = model->star.level;

	if (node == NULL)
		return false;
	if (IsA(node, Aggref))
		add_aggregate(model, (Aggref *) node);
	else if (IsA(node, Var) || IsA(node, SubLink))
		add_use(model, node, ALWAYS);
	else if (IsA(node, TargetEntry) && !IsA(((TargetEntry *) node)->expr, Var) &&
			 get_sortgroupref_clause_noerr(((TargetEntry *) node)->ressortgroupref,
										   level->groupClause) != NULL &&
			 can_send(model, (Node *) ((TargetEntry *) node)->expr))
		add_use(model, node, UNLESS_WHOLE);
	else
		return expression_tree_walker(node, add_outputs, arg);
	return false;
}

static void
add_select_list(Model *model)
{
	Query *level = model->star.level;
	bool groups_itself = px_is_grouped(level) || level->distinctClause != NIL;
	ListCell *lc;

	model->is_grouped = groups_itself || model->context->is_grouped;
	if (groups_itself || !model->is_grouped)
	{
		add_outputs(px_flatten_groups(
						level, (Node *) list_make2(level->targetList, level->havingQual)),
					model);
		return;
	}
	foreach(lc, level->targetList)
		add_use(model, lfirst(lc),
				bms_is_member(lfirst_node(TargetEntry, lc)->resno, model->context->keys)
					? ALWAYS
					: UNLESS_WHOLE);
}

static void
add_conditions(Model *model)
{
	List *conditions = list_copy(model->star.conditions);
	ListCell *lc;

	for (int i = 1; i < model->nsets; i++)
	{
		const PxTableSet *set = set_at(model, i);
		Use *use =
			add_use(model, set->sublink ? set->condition : (Node *) set->links, IF_SPLIT);

		use->sets = model->sizes[i].needs = bms_add_member(use->sets, i);
		conditions = list_delete_ptr(conditions, set->condition);
	}
	foreach(lc, conditions)
	{
		bool is_sent = can_send(model, lfirst(lc));

		add_use(model, lfirst(lc),
				!is_sent						   ? ALWAYS
				: px_may_fail_remotely(lfirst(lc)) ? UNLESS_WHOLE
												   : IF_SPLIT);
		model->has_local_work |= !is_sent;
	}
}

static bool
is_whole(const Model *model, const Bitmapset *sent)
{
	return bms_num_members(sent) == model->nsets && !model->has_local_work;
}

static List *
columns_returned(const Model *model, const Bitmapset *sent)
{
	List *columns = NIL;
	ListCell *outer;

	foreach(outer, model->uses)
	{
		const Use *use = lfirst(outer);
		ListCell *lc;

		if (use->need == IF_SPLIT ? bms_is_subset(use->sets, sent)
								  : use->need == UNLESS_WHOLE && is_whole(model, sent))
			continue;
		foreach(lc, use->columns)
		{
			if (bms_is_member(((Column *) lfirst(lc))->set, sent))
				columns = list_append_unique_ptr(columns, lfirst(lc));
		}
	}
	return columns;
}

static double
width_of_row(const Model *model, const List *columns)
{
	double width = ROW_BYTES + model->naggregates * AGGREGATE_BYTES;
	const ListCell *lc;

	foreach(lc, columns)
		width += VALUE_BYTES + ((Column *) lfirst(lc))->width;
	return width;
}

/* Are the rows that agree in these columns all on one shard? */
static bool
decide_shard(const Model *model, const List *columns)
{
	const ListCell *lc;

	foreach(lc, columns)
	{
		if (is_shard_key(model, ((Column *) lfirst(lc))->expr))
			return true;
	}
	return model->nmembers == 1;
}

/*
 * What a dimension is grouped by has mostly far fewer values than it has rows.  Core's
 * guess would make two small tables' groups as many as the rows of a large one.
 */
static double
count_values(const Column *column)
{
	if (column->distinct > 0)
		return column->distinct;
	return column->set > 0 && column->rows > 0
			   ? Min(sqrt(column->rows), DEFAULT_NUM_DISTINCT)
			   : DEFAULT_NUM_DISTINCT;
}

/* The groups of all the shards together, were there no end of rows. */
static double
count_groups(const Model *model, const List *columns)
{
	double groups = 1;

	for (int i = 0; i < model->nsets; i++)
	{
		double own = 1;
		const ListCell *lc;

		foreach(lc, columns)
		{
			const Column *column = lfirst(lc);

			if (column->set == i)
				own *= count_values(column);
		}
		groups *= Min(own, model->sizes[i].rows);
	}
	return decide_shard(model, columns) ? groups : groups * model->nmembers;
}

/* The rows that the LIMIT of an ungrouped level takes; 0 if it has none that is known. */
static double
rows_of_limit(const Model *model)
{
	const Query *level = model->star.level;
	const Const *count = (Const *) level->limitCount;

	if (count == NULL || px_is_grouped(level) || level->distinctClause != NIL ||
		level->hasWindowFuncs)
		return 0;
	return IsA(count, Const) && !count->constisnull
			   ? Max((double) DatumGetInt64(count->constvalue), 1)
			   : DEFAULT_NUM_DISTINCT;
}

static double
bytes_of_arrays(const Model *model, int set)
{
	return model->sizes[set].rows * model->sizes[set].width * model->nmembers;
}

/* The cost if the shards join these sets, and the rest are joined here. */
static double
cost_of_choice(const Model *model, const Bitmapset *sent)
{
	List *columns = columns_returned(model, sent);
	double fact_rows = model->sizes[0].rows;
	double rows = fact_rows;
	double bytes = 0;
	int nprobes = 0;
	int set = 0;

	Assert(bms_is_member(0, sent));
	while ((set = bms_next_member(sent, set)) >= 0)
	{
		const SetSize *size = &model->sizes[set];

		rows *= size->fanout;
		if (set_at(model, set)->is_on_shards)
			continue;
		bytes += bytes_of_arrays(model, set) +
				 Max(size->read_bytes - fact_rows * LOOKUP_BYTES, 0);

		/* A join that removes most rows saves as much work as it takes. */
		nprobes += size->fanout > 0.5;
	}
	bytes += rows * nprobes * PROBE_BYTES;
	if (model->context->is_reduced && is_whole(model, sent) &&
		decide_shard(model, columns))
		rows *= SHARE_LEFT_ABOVE;
	if (model->is_grouped)
		rows = Min(rows, count_groups(model, columns));
	else if (rows_of_limit(model) > 0 && is_whole(model, sent))
		rows = Min(rows, rows_of_limit(model) * model->nmembers);
	return bytes + rows * width_of_row(model, columns);
}

static bool
is_sorted_by_facts(const Model *model)
{
	const Query *level = model->star.level;

	return bms_is_subset(
		px_entries_read_by(
			(Node *) get_sortgrouplist_exprs(level->sortClause, level->targetList), 0),
		px_entries_of_set(set_at(model, 0)));
}

/*
 * The cost of the best plan that sends no table.  Keys that choose a shard are sent only
 * there, and are sure to have an index by which their rows can come back grouped.  A key
 * is sent once, however many rows have it.
 */
static double
cost_without_broadcast(const Model *model, const Bitmapset *on_shards)
{
	double width = width_of_row(model, columns_returned(model, on_shards));
	double whole = cost_of_choice(model, on_shards);
	double best = whole;
	double fanout = 1;

	for (int i = 1; i < model->nsets; i++)
	{
		const PxTableSet *set = set_at(model, i);
		const SetSize *size = &model->sizes[i];
		double keys = size->rows * size->key_share * (VALUE_BYTES + 1);
		double matched = size->fanout * (set->kind == PX_INNER ? size->key_share : 1);
		double share = Max(matched, size->is_guess ? SHARE_IF_GUESSED : 0);

		fanout *= size->fanout;
		if (set->keys == NIL || (set->kind != PX_INNER && set->kind != PX_SEMI))
			continue;
		if (is_shard_key(model, linitial(set->other_keys)))
			best = Min(best, keys + matched * whole);
		else
			best =
				Min(best, keys * model->nmembers + share * model->sizes[0].rows * width);
	}
	if (rows_of_limit(model) > 0 && is_sorted_by_facts(model))
		best = Min(best, rows_of_limit(model) / fanout * width);
	return best;
}

/* Leaves out the sets whose links read one that is not there. */
static Bitmapset *
without_orphans(const Model *model, Bitmapset *sent)
{
	for (int i = 1; i < model->nsets; i++)
	{
		if (!bms_is_subset(model->sizes[i].needs, sent))
			sent = bms_del_member(sent, i);
	}
	return sent;
}

static bool
fits(const Model *model, int set)
{
	double rows = model->sizes[set].rows;

	return set_at(model, set)->can_be_sent && rows <= px_broadcast_size &&
		   bytes_of_arrays(model, set) <= work_mem * 1024.0 &&
		   (set_at(model, set)->keys != NIL || rows <= MOST_ROWS_WITHOUT_KEY);
}

static Bitmapset *
all_that_fit(const Model *model, const Bitmapset *on_shards)
{
	Bitmapset *sent = bms_copy(on_shards);

	for (int i = 1; i < model->nsets; i++)
	{
		if (fits(model, i))
			sent = bms_add_member(sent, i);
	}
	return without_orphans(model, sent);
}

/* The search goes downward, since it may take several sets to make the groups few. */
static Bitmapset *
drop_needless_sets(const Model *model, Bitmapset *best, const Bitmapset *on_shards)
{
	double least = cost_of_choice(model, best);
	Bitmapset *last;

	do
	{
		int set = 0;

		last = best;
		while ((set = bms_next_member(last, set)) >= 0)
		{
			Bitmapset *fewer =
				without_orphans(model, bms_del_member(bms_copy(last), set));
			double cost =
				bms_is_member(set, on_shards) ? least : cost_of_choice(model, fewer);

			if (cost < least)
			{
				least = cost;
				best = fewer;
			}
		}
	} while (best != last);
	return best;
}

/*
 * A broadcast adds the wait for a remote dimension, or a second join to the plan.  It
 * adds neither if the shards then run all of a level with GROUP BY, and get its
 * dimensions from here.
 */
static double
bytes_to_save(const Model *model, const Bitmapset *sent)
{
	if (model->star.level->groupClause == NIL || !model->is_grouped ||
		!is_whole(model, sent))
		return MIN_BYTES_SAVED;
	for (int i = 1; i < model->nsets; i++)
	{
		if (!model->sizes[i].is_local && !set_at(model, i)->is_on_shards)
			return MIN_BYTES_SAVED;
	}
	return MIN_BYTES_SAVED_FREELY;
}

/* A table that proves larger than all that it could save is not to be sent after all. */
static void
rewrite_level(Model *model, const Bitmapset *chosen, double most_bytes, Query *level)
{
	PxPushdown *pushdown = model->context->pushdown;
	List *sets = NIL;
	List *broadcasts = NIL;
	int set = -1;

	if (bms_is_empty(chosen))
		return;
	while ((set = bms_next_member(chosen, set)) >= 0)
	{
		const SetSize *size = &model->sizes[set];
		PxBroadcast *broadcast = palloc0(sizeof(PxBroadcast));

		if (size->is_unique && model->context->may_assume_unique)
			broadcast->nkeys = list_length(set_at(model, set)->keys);
		broadcast->most_rows = most_bytes / (size->width * model->nmembers);
		sets = lappend(sets, set_at(model, set));
		broadcasts = lappend(broadcasts, broadcast);
	}
	*level = *px_broadcast_sets(&model->star, sets, broadcasts);
	pushdown->broadcasts = list_concat(pushdown->broadcasts, broadcasts);
	px_read_conditions(pushdown->equalities, (Node *) level);
}

/* Replaces those of the level's dimensions that are worth sending by placeholders. */
void
px_choose_dimensions(const PxStarContext *context, Query *level)
{
	Model model = {context};
	Bitmapset *on_shards = NULL;
	Bitmapset *sent;
	double cost;

	if (!px_find_star(context->pushdown, level, context->levels, context->early,
					  &model.star))
		return;
	model.nsets = list_length(model.star.sets);
	model.nmembers = model.star.placement.key_tests != NIL
						 ? 1
						 : list_length(model.star.placement.members);
	model.sizes = palloc(model.nsets * sizeof(SetSize));

	for (int i = 0; i < model.nsets; i++)
	{
		if (!estimate_set(&model, i) ||
			(model.sizes[0].rows * (model.sizes[0].width + LOOKUP_BYTES) <
				 MIN_BYTES_SAVED &&
			 !px_debug_force_broadcast))
			return;
		if (set_at(&model, i)->is_on_shards)
			on_shards = bms_add_member(on_shards, i);
	}
	add_select_list(&model);
	add_conditions(&model);
	sent = all_that_fit(&model, on_shards);
	if (px_debug_force_broadcast)
	{
		rewrite_level(&model, bms_difference(sent, on_shards), DBL_MAX, level);
		return;
	}
	sent = drop_needless_sets(&model, sent, on_shards);
	cost = cost_of_choice(&model, sent);
	if (Max(cost * MIN_GAIN, cost + bytes_to_save(&model, sent)) <=
		cost_without_broadcast(&model, on_shards))
		rewrite_level(&model, bms_difference(sent, on_shards),
					  cost_of_choice(&model, on_shards), level);
}
