/*
 * choice.c
 *	  Splits a test of COALESCE, NULLIF, LEAST or GREATEST into tests of their
 *	  arguments.
 *
 * Each of these chooses one of two expressions. So a filter on it passes just the rows
 * for which the first is chosen and passes, or the second is and does. postgres_fdw can
 * send that, and each arm can use a remote index.
 */
#include "postgres.h"

#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/typcache.h"

#include "exprs.h"
#include "planner/rewrite/choice.h"
#include "planner/rewrite/value.h"

/* One of the two outcomes. */
typedef struct Arm
{
	Expr *when;
	Expr *result;
} Arm;

typedef struct Substitution
{
	const Node *choice;
	Expr *result;
} Substitution;

static bool
find_choice(Node *node, void *found)
{
	if (node == NULL || px_is_value(node) || IsA(node, PlaceHolderVar) ||
		(IsA(node, CaseExpr) && ((CaseExpr *) node)->arg != NULL))
		return false;
	if (!IsA(node, CoalesceExpr) && !IsA(node, NullIfExpr) && !IsA(node, MinMaxExpr))
		return expression_tree_walker(node, find_choice, found);
	*(Node **) found = node;
	return true;
}

static Expr *
either(Expr *a, Expr *b)
{
	return make_orclause(list_make2(a, b));
}

static void
split_coalesce(const CoalesceExpr *choice, Arm arms[2])
{
	CoalesceExpr *rest = copyObject(unconstify(CoalesceExpr *, choice));
	Expr *first = linitial(choice->args);

	rest->args = list_delete_first(rest->args);
	arms[0] = (Arm){px_make_null_test(first, IS_NOT_NULL), first};
	arms[1] = (Arm){px_make_null_test(first, IS_NULL),
					list_length(rest->args) == 1 ? linitial(rest->args) : (Expr *) rest};
}

static void
split_nullif(const NullIfExpr *choice, Arm arms[2])
{
	Expr *first = linitial(choice->args);
	Expr *same =
		px_make_test(choice->opno, first, lsecond(choice->args), choice->inputcollid);

	arms[0] =
		(Arm){either(make_notclause(same), px_make_null_test(same, IS_NULL)), first};
	arms[1] =
		(Arm){same, (Expr *) makeNullConst(choice->opresulttype, -1, choice->opcollid)};
}

/* They pass over NULLs, and take the earlier of two equal arguments. */
static bool
split_extreme(const MinMaxExpr *choice, Arm arms[2])
{
	const TypeCacheEntry *type =
		lookup_type_cache(choice->minmaxtype, TYPECACHE_LT_OPR | TYPECACHE_GT_OPR);
	Oid beats = choice->op == IS_GREATEST ? type->gt_opr : type->lt_opr;
	MinMaxExpr *rest = copyObject(unconstify(MinMaxExpr *, choice));
	Expr *first = linitial(choice->args);
	Expr *second;
	Expr *loses;

	if (!OidIsValid(beats))
		return false;
	rest->args = list_delete_first(rest->args);
	second = list_length(rest->args) == 1 ? linitial(rest->args) : (Expr *) rest;
	loses = px_make_test(beats, second, first, choice->inputcollid);

	arms[0] = (Arm){either(px_make_null_test(second, IS_NULL),
						   (Expr *) negate_clause((Node *) loses)),
					first};
	arms[1] = (Arm){either(px_make_null_test(first, IS_NULL), loses), second};
	return true;
}

static Node *
substitute(Node *node, void *arg)
{
	const Substitution *substitution = arg;

	if (node == substitution->choice)
		return (Node *) substitution->result;
	return expression_tree_mutator(node, substitute, arg);
}

static bool
split(const Node *choice, Arm arms[2])
{
	if (IsA(choice, MinMaxExpr))
		return list_length(((const MinMaxExpr *) choice)->args) > 1 &&
			   split_extreme((const MinMaxExpr *) choice, arms);
	if (IsA(choice, NullIfExpr))
		split_nullif((const NullIfExpr *) choice, arms);
	else if (list_length(((const CoalesceExpr *) choice)->args) > 1)
		split_coalesce((const CoalesceExpr *) choice, arms);
	else
		return false;
	return true;
}

/*
 * Returns a filter that passes the same rows and lacks the test's first such choice, or
 * NULL if there is none.  Where the test gives NULL, the result may give false.
 */
Expr *
px_split_choice(Expr *test)
{
	Node *choice = NULL;
	List *cases = NIL;
	Arm arms[2];

	if (!find_choice((Node *) test, &choice) || !split(choice, arms))
		return NULL;
	for (int i = 0; i < 2; i++)
	{
		Substitution substitution = {choice, arms[i].result};

		cases =
			lappend(cases, make_andclause(list_make2(
							   arms[i].when, substitute((Node *) test, &substitution))));
	}
	return make_orclause(cases);
}
