/*
 * sibling.c
 *	  Lets partitions that are alike share what was worked out for the first.
 *
 * Two scans are alike if their tables are partitions of the same table in the
 * query, have the same dialect, and have the same conditions in the same order.
 * The conditions are compared, rather than trusted to be translations of one
 * list, since core simplifies them for each partition and rewrites them for a
 * partitionwise join.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/restrictinfo.h"
#include "rewrite/rewriteManip.h"

#include "planner/paths/sibling.h"
#include "planner/scope/rel.h"

/* A table's partitions are planned one after another, so older results are dropped. */
#define MAX_SHARED 32

/* What, besides its clause, decides how a condition is treated. */
enum
{
	ROLE_RESTRICTS = 1, /* rather than joins */
	ROLE_PSEUDOCONSTANT = 2,
	ROLE_SECURE = 4
};

typedef struct Shared
{
	const RelOptInfo *top;
	uint64 dialect;
	List *roles;
	List *clauses; /* a private copy, renumbered for each partition that it is tried on */
	Index varno;
	void *result;
} Shared;

struct PxSiblings
{
	List *shared; /* newest first */
};

/* Makes an empty collection of results. */
PxSiblings *
px_create_siblings(void)
{
	return palloc0(sizeof(PxSiblings));
}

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

static int
role_of(const RelOptInfo *rel, RestrictInfo *condition)
{
	return (list_member_ptr(rel->baserestrictinfo, condition) ? ROLE_RESTRICTS : 0) |
		   (condition->pseudoconstant ? ROLE_PSEUDOCONSTANT : 0) |
		   (restriction_is_securely_promotable(condition, unconstify(RelOptInfo *, rel))
				? ROLE_SECURE
				: 0);
}

/* equal() does not look inside one, where each partition may have its own Vars. */
static bool
has_placeholder(Node *node, void *context)
{
	return node != NULL && (IsA(node, PlaceHolderVar) ||
							expression_tree_walker(node, has_placeholder, context));
}

/* Offers a result to the later partitions that have a scan like this one. */
void
px_share(PxSiblings *siblings, const PlannerInfo *root, const RelOptInfo *rel,
		 const List *conditions, void *result)
{
	const RelOptInfo *top = px_partitioned_top(root, rel);
	Shared *item;
	const ListCell *lc;

	if (top == NULL)
		return;
	item = palloc(sizeof(Shared));
	*item = (Shared){.top = top,
					 .dialect = px_rel(rel)->declared.dialect,
					 .varno = rel->relid,
					 .result = result};
	foreach(lc, conditions)
	{
		item->roles = lappend_int(item->roles, role_of(rel, lfirst(lc)));
		item->clauses =
			lappend(item->clauses, copyObject(lfirst_node(RestrictInfo, lc)->clause));
	}
	if (!has_placeholder((Node *) item->clauses, NULL))
		siblings->shared = list_truncate(lcons(item, siblings->shared), MAX_SHARED);
}

static bool
has_conditions(Shared *item, const RelOptInfo *rel, const List *conditions)
{
	const ListCell *condition;
	const ListCell *clause;
	const ListCell *role;

	if (list_length(conditions) != list_length(item->clauses))
		return false;
	ChangeVarNodes((Node *) item->clauses, (int) item->varno, (int) rel->relid, 0);
	item->varno = rel->relid;
	forthree(condition, conditions, clause, item->clauses, role, item->roles)
	{
		if (role_of(rel, lfirst(condition)) != lfirst_int(role) ||
			!equal(lfirst_node(RestrictInfo, condition)->clause, lfirst(clause)))
			return false;
	}
	return true;
}

/* Returns the newest result for a scan that is like this one, or NULL. */
void *
px_find_shared(const PxSiblings *siblings, const PlannerInfo *root, const RelOptInfo *rel,
			   const List *conditions)
{
	const RelOptInfo *top = px_partitioned_top(root, rel);
	const ListCell *lc;

	foreach(lc, top != NULL ? siblings->shared : NIL)
	{
		Shared *item = lfirst(lc);

		if (item->top == top && item->dialect == px_rel(rel)->declared.dialect &&
			has_conditions(item, rel, conditions))
			return item->result;
	}
	return NULL;
}
