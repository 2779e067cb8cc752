/*
 * siblings.c
 *	  Does work once for all the partitions of a table, or the members of a subtree.
 *
 * A table may have thousands, whose scans differ in little but their names.  Core plans
 * them one after another, so only the latest work is kept.  It is used again only if all
 * that it was derived from is equal, and so never changes what a scan sends.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/appendinfo.h"
#include "optimizer/cost.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/restrictinfo.h"
#include "rewrite/rewriteManip.h"

#include "compat.h"
#include "planner/cost.h"
#include "planner/remote_rel.h"
#include "planner/siblings.h"
#include "pushdown/placement.h"

/* Enough for a few conditions, on partitions whose columns are laid out in a few ways. */
#define MOST_ANSWERS 16

typedef struct Answer
{
	PxQuestion question; /* our own copy */
	const void *family;
	const char *form;
	int varno; /* that the question's expressions now have */
	void *value;
} Answer;

/* The partitioned table whose partitions are being given paths. */
typedef struct Family
{
	const RelOptInfo *top;
	List *params;	 /* its ParamPathInfos */
	int npartitions; /* so far */
	RelOptInfo *last_estimated;
} Family;

struct PxSiblings
{
	List *answers; /* the latest first */
	Family family;
};

/* Makes the place where one relation's work is kept for the next. */
PxSiblings *
px_create_siblings(void)
{
	return palloc0(sizeof(PxSiblings));
}

/*
 * Returns the same pointer for all siblings.  No condition of one mentions another, so a
 * question can be renumbered from one to the next.
 */
static const void *
family_of(const PxRel *px)
{
	const RelOptInfo *rel = px->root->simple_rel_array[px->varno];

	if (px->subtree != NULL || !IS_OTHER_REL(rel))
		return rel;
	return px->root->simple_rel_array[bms_singleton_member(rel->top_parent_relids)];
}

static bool
add_placeholder_contents(Node *node, void *exprs)
{
	if (node == NULL)
		return false;
	if (IsA(node, PlaceHolderVar))
		*(List **) exprs = lappend(*(List **) exprs, ((PlaceHolderVar *) node)->phexpr);
	return expression_tree_walker(node, add_placeholder_contents, exprs);
}

/*
 * equal() does not look inside a placeholder, which may read another column in each
 * branch of a UNION ALL.  So what each one holds is compared too.
 */
static List *
exprs_to_compare(const PxRel *px, const PxQuestion *question)
{
	List *contents = NIL;

	if (px->root->glob->lastPHId == 0)
		return question->exprs;
	add_placeholder_contents((Node *) question->exprs, &contents);
	return list_concat_copy(question->exprs, contents);
}

/* Returns what px_keep_answer() was given for the relation or a sibling, or NULL. */
void *
px_recall_answer(const RelOptInfo *rel, const PxQuestion *question)
{
	const PxRel *px = px_rel(rel);
	const void *family = family_of(px);
	const List *exprs = exprs_to_compare(px, question);
	ListCell *lc;

	foreach(lc, px->siblings->answers)
	{
		Answer *answer = lfirst(lc);

		if (answer->family != family || answer->question.kind != question->kind ||
			!equal(answer->question.terms, question->terms) ||
			strcmp(answer->form, px->declared.form) != 0)
			continue;
		ChangeVarNodes((Node *) answer->question.exprs, answer->varno, px->varno, 0);
		answer->varno = px->varno;
		if (equal(answer->question.exprs, exprs))
			return answer->value;
	}
	return NULL;
}

/* Keeps the value, which must not mention the relation's number, and returns it. */
void *
px_keep_answer(const RelOptInfo *rel, const PxQuestion *question, void *value)
{
	const PxRel *px = px_rel(rel);
	List *exprs = exprs_to_compare(px, question);
	Answer *answer = palloc(sizeof(Answer));

	*answer = (Answer){{question->kind, copyObject(exprs), question->terms},
					   family_of(px),
					   px->declared.form,
					   px->varno,
					   value};
	px->siblings->answers =
		list_truncate(lcons(answer, px->siblings->answers), MOST_ANSWERS);
	return value;
}

/*
 * ------------------------------------------------------------
 * Finds the ways in which a foreign table's scan could be parameterized.
 *
 * Deriving a condition from an equivalence class takes time in proportion to its
 * members, and each partition is one.  So a partition's conditions are derived
 * once, for the table at the top, and translated.
 * ------------------------------------------------------------
 */

#define MAX_PARAMETERIZATIONS 16

/* Of many tables that are joined on one key, only the smallest drive others. */
#define SUPPLIES_OF_A_KEY 2

/* Among more partitions than this, one estimate may stand for several. */
#define FEW_PARTITIONS 32

/* Returns NULL unless the relation is a partition of a table that the query names. */
RelOptInfo *
px_partitioned_top(const PlannerInfo *root, const RelOptInfo *rel)
{
	RelOptInfo *top;

	if (rel->reloptkind != RELOPT_OTHER_MEMBER_REL)
		return NULL;
	top = root->simple_rel_array[bms_singleton_member(rel->top_parent_relids)];
	return top->part_scheme != NULL ? top : NULL;
}

static bool
is_in_class(PlannerInfo *root, RelOptInfo *rel, EquivalenceClass *class,
			EquivalenceMember *member, void *wanted)
{
	return class == wanted;
}

/* The relation's join conditions, with those that equivalence classes imply. */
static List *
join_conditions(PlannerInfo *root, RelOptInfo *rel)
{
	List *conditions = list_copy(rel->joininfo);
	int index = -1;

	while (rel->has_eclass_joins &&
		   (index = bms_next_member(rel->eclass_indexes, index)) >= 0)
		conditions = list_concat(conditions, generate_implied_equalities_for_column(
												 root, rel, is_in_class,
												 list_nth(root->eq_classes, index),
												 rel->lateral_referencers));
	return conditions;
}

/* A condition, and the relations that would supply its keys. */
typedef struct Supply
{
	const RestrictInfo *condition;
	Relids set;
	double rows;
	int position;
} Supply;

static int
fewest_rows_first(const ListCell *a, const ListCell *b)
{
	const Supply *left = lfirst(a);
	const Supply *right = lfirst(b);

	if (left->rows != right->rows)
		return left->rows < right->rows ? -1 : 1;
	return left->position - right->position;
}

static List *
find_supplies(PlannerInfo *root, RelOptInfo *rel)
{
	List *supplies = NIL;
	ListCell *lc;

	foreach(lc, join_conditions(root, rel))
	{
		RestrictInfo *condition = lfirst(lc);
		Relids set = bms_difference(condition->clause_relids, rel->relids);

		if (bms_is_empty(set) || !join_clause_is_movable_to(condition, rel))
			continue;
		set = bms_add_members(set, rel->lateral_relids);
		supplies = lappend(supplies, palloc(sizeof(Supply)));
		*(Supply *) llast(supplies) = (Supply){
			condition, set, px_fewest_rows(root, set, rel), list_length(supplies)};
	}
	list_sort(supplies, fewest_rows_first);
	return supplies;
}

/* How many of those before it supply the same key? */
static int
count_rivals(const List *supplies, int position)
{
	const EquivalenceClass *class =
		((Supply *) list_nth(supplies, position))->condition->parent_ec;
	int count = 0;

	for (int i = 0; class != NULL && i < position; i++)
		count += ((Supply *) list_nth(supplies, i))->condition->parent_ec == class;
	return count;
}

/* The sets of relations that could supply keys: each condition's, and one for all. */
static List *
outer_sets(PlannerInfo *root, RelOptInfo *rel)
{
	List *supplies = find_supplies(root, rel);
	List *sets = NIL;
	Relids all = NULL;
	ListCell *lc;

	foreach(lc, supplies)
	{
		Relids set = ((Supply *) lfirst(lc))->set;
		int rivals = count_rivals(supplies, foreach_current_index(lc));

		if (rivals == 0)
			all = bms_add_members(all, set);
		if (rivals < SUPPLIES_OF_A_KEY && list_length(sets) < MAX_PARAMETERIZATIONS)
			sets = lappend(sets, set);
	}
	return list_length(sets) > 1 ? lappend(sets, all) : sets;
}

static List *
derive_parameterizations(PlannerInfo *root, RelOptInfo *rel)
{
	List *result = NIL;
	ListCell *lc;

	foreach(lc, outer_sets(root, rel))
		result = list_append_unique_ptr(result,
										get_baserel_parampathinfo(root, rel, lfirst(lc)));
	return result;
}

static bool
are_close(double a, double b)
{
	return Max(a, b) <= 1.25 * Min(a, b);
}

/* Returns a sibling whose rows for a key can be taken for this partition's, or NULL. */
static RelOptInfo *
sibling_to_estimate_by(Family *family, RelOptInfo *rel)
{
	RelOptInfo *last = family->last_estimated;

	if (++family->npartitions > FEW_PARTITIONS && are_close(rel->rows, last->rows) &&
		are_close(rel->tuples, last->tuples))
		return last;
	family->last_estimated = rel;
	return NULL;
}

static ParamPathInfo *
translate_params(PlannerInfo *root, RelOptInfo *partition, RelOptInfo *top,
				 const ParamPathInfo *of_top, RelOptInfo *sibling)
{
	ParamPathInfo *params = find_param_path_info(partition, of_top->ppi_req_outer);

	if (params != NULL)
		return params;
	params = makeNode(ParamPathInfo);
	*params = *of_top;
	params->ppi_clauses = (List *) px_translate_to_child(
		root, (Node *) of_top->ppi_clauses, partition, top);
	params->ppi_rows =
		sibling != NULL
			? find_param_path_info(sibling, of_top->ppi_req_outer)->ppi_rows
			: get_parameterized_baserel_size(root, partition, params->ppi_clauses);
	partition->ppilist = lappend(partition->ppilist, params);
	return params;
}

/*
 * In a partitionwise join, core cannot pass a placeholder to a nested loop's
 * inner side.  It passes the Vars within it, which the outer side may not emit.
 */
static bool
may_supply_child_placeholder(const PlannerInfo *root, Relids outer)
{
	const ListCell *lc;

	foreach(lc, root->placeholder_list)
	{
		const PlaceHolderInfo *info = lfirst(lc);
		int relid = -1;

		/* Member 0 stands for the select list, which is above every join. */
		if (bms_next_member(info->ph_needed, 0) < 0)
			continue;
		while ((relid = bms_next_member(info->ph_eval_at, relid)) >= 0)
		{
			const RelOptInfo *source = root->simple_rel_array[relid];

			if (source != NULL && source->consider_partitionwise_join &&
				bms_is_member(relid, outer))
				return true;
		}
	}
	return false;
}

static List *
derive_for_partitions(PlannerInfo *root, RelOptInfo *top)
{
	List *result =
		px_may_be_pruned_wrongly(top) ? NIL : derive_parameterizations(root, top);
	ListCell *lc;

	foreach(lc, top->consider_partitionwise_join ? result : NIL)
	{
		if (may_supply_child_placeholder(root,
										 lfirst_node(ParamPathInfo, lc)->ppi_req_outer))
			result = foreach_delete_current(result, lc);
	}
	return result;
}

/* Returns a ParamPathInfo for each set of relations that could supply keys. */
List *
px_parameterizations(PlannerInfo *root, RelOptInfo *rel)
{
	RelOptInfo *top = px_partitioned_top(root, rel);
	Family *family;
	RelOptInfo *sibling;
	List *result = NIL;
	ListCell *lc;

	if (top == NULL)
		return derive_parameterizations(root, rel);
	family = &px_rel(rel)->siblings->family;
	if (family->top != top)
		*family = (Family){.top = top, .params = derive_for_partitions(root, top)};
	sibling = sibling_to_estimate_by(family, rel);
	foreach(lc, family->params)
		result = lappend(result, translate_params(root, rel, top, lfirst(lc), sibling));
	return result;
}
