/*
 * expr_index.c
 *	  Finds an expression in a long list, without comparing it with every member.
 *
 * A generated query may have a thousand outputs or parameters, and each must be looked
 * for among those before it.  Core has no hash function for trees, so here is a rough
 * one: it need only be the same for trees that are equal().
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"

#include "expr_index.h"

/* A list of no more than this is searched from end to end. */
#define SHORT_LIST 16

#define BUCKETS 1024

struct PxExprIndex
{
	int length;				/* of the list, when it was last seen */
	List *buckets[BUCKETS]; /* of positions */
};

static uint32
hash_constant(const Const *constant)
{
	if (constant->constisnull)
		return 0;
	if (constant->constbyval)
		return hash_bytes((const unsigned char *) &constant->constvalue, sizeof(Datum));
	return hash_bytes(
		(const unsigned char *) DatumGetPointer(constant->constvalue),
		(int) datumGetSize(constant->constvalue, false, constant->constlen));
}

static bool
hash_tree(Node *node, void *hash)
{
	uint32 word;

	if (node == NULL)
		return false;
	if (IsA(node, Const))
		word = hash_constant((Const *) node);
	else if (IsA(node, Var))
		word = hash_combine(((Var *) node)->varno, (uint32) ((Var *) node)->varattno);
	else if (IsA(node, Param))
		word = (uint32) ((Param *) node)->paramid;
	else
		word = nodeTag(node);
	*(uint32 *) hash = hash_combine(*(uint32 *) hash, murmurhash32(word));
	return expression_tree_walker(node, hash_tree, hash);
}

static List **
bucket_for(PxExprIndex *index, const Node *expr)
{
	uint32 hash = 0;

	hash_tree(unconstify(Node *, expr), &hash);
	return &index->buckets[murmurhash32(hash) % BUCKETS];
}

static const Node *
expr_at(const List *list, int position)
{
	const Node *member = list_nth(list, position);

	return IsA(member, TargetEntry) ? (Node *) ((const TargetEntry *) member)->expr
									: member;
}

/*
 * Returns the position of the first member that equals the expression, or -1.  A
 * TargetEntry stands for its own expression.
 *
 * *index is NULL to begin with, and is made in the current memory context.  Between two
 * calls with it, the list may only be added to.
 */
int
px_find_expr(PxExprIndex **index, const List *list, const Node *expr)
{
	ListCell *lc;

	if (list_length(list) <= SHORT_LIST)
	{
		for (int position = 0; position < list_length(list); position++)
		{
			if (equal(expr_at(list, position), expr))
				return position;
		}
		return -1;
	}
	if (*index == NULL)
		*index = palloc0(sizeof(PxExprIndex));
	Assert((*index)->length <= list_length(list));
	while ((*index)->length < list_length(list))
	{
		List **bucket = bucket_for(*index, expr_at(list, (*index)->length));

		*bucket = lappend_int(*bucket, (*index)->length++);
	}
	foreach(lc, *bucket_for(*index, expr))
	{
		if (equal(expr_at(list, lfirst_int(lc)), expr))
			return lfirst_int(lc);
	}
	return -1;
}
