/*
 * colocated.c
 *	  Joins tables that are sharded alike on their shards.
 *
 * If two tables have the same partition bounds and are joined on the partition key, rows
 * match only within a pair of partitions.  If each pair is on one server, the join is an
 * Append of remote joins.  Like partition pruning, this trusts every row to be in the
 * partition that its key belongs to.  Two tables on one server are a single such pair.
 *
 * enable_partitionwise_join would do this for local tables too, plan a local join for
 * each pair, and discard the paths that join the tables whole.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "partitioning/partbounds.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "exprs.h"
#include "planner/paths/premise.h"
#include "planner/work/colocated.h"
#include "planner/work/work.h"

/* A join that remote servers can run. */
typedef struct Sharded
{
	const RelOptInfo *rel; /* the hash key */
	List *tables; /* those whose partition key tells which member a row is from, if any */
	List *members; /* one for each partition; NULL if it has no rows */
} Sharded;

struct PxColocations
{
	HTAB *joins; /* of Sharded; NULL until there is one */
};

/* Makes the place where one attempt at a plan keeps its joins on the shards. */
PxColocations *
px_create_colocations(void)
{
	return palloc0(sizeof(PxColocations));
}

static void
remember_join(PxColocations *colocations, const Sharded *join)
{
	HASHCTL control = {.keysize = sizeof(RelOptInfo *),
					   .entrysize = sizeof(Sharded),
					   .hcxt = GetMemoryChunkContext(colocations)};

	if (colocations->joins == NULL)
		colocations->joins = hash_create("pxrescan joins on shards", 16, &control,
										 HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	*(Sharded *) hash_search(colocations->joins, &join->rel, HASH_ENTER, NULL) = *join;
}

static const Sharded *
find_join(const PxColocations *colocations, const RelOptInfo *join)
{
	if (colocations->joins == NULL)
		return NULL;
	return hash_search(colocations->joins, &join, HASH_FIND, NULL);
}

/* The remote joins that make up the join, or NIL if there are none. */
List *
px_colocated_members(const PxColocations *colocations, const RelOptInfo *join)
{
	const Sharded *sharded = find_join(colocations, join);
	List *members = NIL;
	ListCell *lc;

	foreach(lc, sharded != NULL ? sharded->members : NIL)
	{
		if (lfirst(lc) != NULL)
			members = lappend(members, lfirst(lc));
	}
	return members;
}

/* The tables whose partition keys describe the relation. */
static List *
tables_of(const PxColocations *colocations, RelOptInfo *rel)
{
	const Sharded *join = find_join(colocations, rel);

	if (rel->reloptkind == RELOPT_BASEREL && rel->part_scheme != NULL)
		return list_make1(rel);
	return join != NULL ? join->tables : NIL;
}

/* Is it that column of the partition key, in one of the tables? */
static bool
is_key(const List *tables, int column, Node *expr)
{
	const ListCell *lc;

	expr = px_without_relabel(expr);
	foreach(lc, tables)
	{
		if (list_member(((const RelOptInfo *) lfirst(lc))->partexprs[column], expr))
			return true;
	}
	return false;
}

static PartitionScheme
scheme_of(const List *tables)
{
	return ((const RelOptInfo *) linitial(tables))->part_scheme;
}

static bool
groups_by_column(const List *tables, int column, const List *keys)
{
	PartitionScheme scheme = scheme_of(tables);
	const ListCell *lc;

	foreach(lc, keys)
	{
		if (is_key(tables, column, lfirst(lc)) &&
			exprCollation(lfirst(lc)) == scheme->partcollation[column] &&
			op_in_opfamily(
				lookup_type_cache(exprType(lfirst(lc)), TYPECACHE_EQ_OPR)->eq_opr,
				scheme->partopfamily[column]))
			return true;
	}
	return false;
}

/* Are the rows that agree in these expressions all in one member of the relation? */
bool
px_keys_decide_member(PlannerInfo *root, const PxColocations *colocations,
					  RelOptInfo *rel, const List *keys)
{
	List *tables = IS_OTHER_REL(rel) ? list_make1(rel) : tables_of(colocations, rel);

	if (tables == NIL)
		return false;
	for (int column = 0; column < scheme_of(tables)->partnatts; column++)
	{
		if (!groups_by_column(tables, column, keys))
			return false;
	}
	for (int i = 0; IS_SIMPLE_REL(rel) && i < rel->nparts; i++)
	{
		RelOptInfo *part = rel->part_rels[i];

		if (part != NULL && part->part_scheme != NULL &&
			!px_keys_decide_member(root, colocations, part,
								   (List *) px_in_terms_of(root, (Node *) keys, part)))
			return false;
	}
	return true;
}

static bool
has_parameter(Node *node, void *arg)
{
	return node != NULL &&
		   (IsA(node, Param) || expression_tree_walker(node, has_parameter, arg));
}

/* Core prunes at run time only in the Append of a table. */
static bool
may_prune_later(const RelOptInfo *table)
{
	List *key = NIL;
	ListCell *lc;

	for (int column = 0; column < table->part_scheme->partnatts; column++)
		key = list_concat(key, pull_var_clause((Node *) table->partexprs[column], 0));
	foreach(lc, table->baserestrictinfo)
	{
		Node *clause = (Node *) lfirst_node(RestrictInfo, lc)->clause;

		if ((has_parameter(clause, NULL) || contain_mutable_functions(clause)) &&
			list_intersection(pull_var_clause(clause, PVC_RECURSE_PLACEHOLDERS), key) !=
				NIL)
			return true;
	}
	return false;
}

/* A correlated relation is better read for many keys at once. */
static bool
is_whole_on_a_server(const RelOptInfo *rel)
{
	return px_can_take_work(rel) && px_rel(rel)->discount == 0;
}

/* Returns NIL unless the shards can produce all the rows of the relation. */
static List *
members_of(const PxColocations *colocations, const RelOptInfo *rel)
{
	List *members = NIL;

	if (!IS_SIMPLE_REL(rel))
		return find_join(colocations, rel)->members;
	if (may_prune_later(rel))
		return NIL;
	for (int i = 0; i < rel->nparts; i++)
	{
		RelOptInfo *part = rel->part_rels[i];

		if (part != NULL && IS_DUMMY_REL(part))
			part = NULL;
		if (part != NULL && !is_whole_on_a_server(part))
			return NIL;
		members = lappend(members, part);
	}
	return members;
}

static bool
have_same_bounds(const RelOptInfo *left, const RelOptInfo *right)
{
	PartitionScheme scheme = left->part_scheme;

	return scheme == right->part_scheme && left->nparts == right->nparts &&
		   left->nparts > 0 &&
		   partition_bounds_equal(scheme->partnatts, scheme->parttyplen,
								  scheme->parttypbyval, left->boundinfo,
								  right->boundinfo);
}

static bool
equates_column(const RestrictInfo *condition, const List *left, const List *right,
			   int column)
{
	PartitionScheme scheme = scheme_of(left);
	const OpExpr *op = (const OpExpr *) condition->clause;

	if (condition->mergeopfamilies == NIL || !op_strict(op->opno) ||
		op->inputcollid != scheme->partcollation[column] ||
		!op_in_opfamily(op->opno, scheme->partopfamily[column]))
		return false;
	return (is_key(left, column, linitial(op->args)) &&
			is_key(right, column, lsecond(op->args))) ||
		   (is_key(right, column, linitial(op->args)) &&
			is_key(left, column, lsecond(op->args)));
}

static bool
joins_on_key(const PxJoin *join, const List *left, const List *right)
{
	for (int column = 0; column < scheme_of(left)->partnatts; column++)
	{
		bool is_equated = false;
		ListCell *lc;

		foreach(lc, join->conditions)
		{
			const RestrictInfo *condition = lfirst(lc);

			if (join->type == JOIN_INNER ||
				!RINFO_IS_PUSHED_DOWN(condition, join->rel->relids))
				is_equated |= equates_column(condition, left, right, column);
		}
		if (!is_equated)
			return false;
	}
	return true;
}

/* Asks of every member, so that one run learns what is missing of them all. */
static bool
can_check_in_time(const List *members)
{
	bool can_check = true;
	const ListCell *lc;

	foreach(lc, members)
	{
		const RelOptInfo *member = lfirst(lc);

		if (member != NULL && IS_SIMPLE_REL(member))
			can_check &= px_can_check_in_time(member);
	}
	return can_check;
}

/* Returns a remote join for each pair, or NIL if some pair has none. */
static List *
join_members(PlannerInfo *root, const PxJoin *join, const List *left, const List *right)
{
	List *members = NIL;
	const ListCell *outer;
	const ListCell *inner;

	forboth(outer, left, inner, right)
	{
		RelOptInfo *member = NULL;

		if (lfirst(outer) != NULL && (lfirst(inner) != NULL || join->type != JOIN_INNER))
		{
			if (lfirst(inner) != NULL)
				member = px_make_remote_join(root, join, lfirst(outer), lfirst(inner));
			if (member == NULL)
				return NIL;
		}
		members = lappend(members, member);
	}
	return members;
}

static void
add_append_path(PlannerInfo *root, RelOptInfo *join, const List *members)
{
	List *paths = NIL;
	const ListCell *lc;

	foreach(lc, members)
		paths = lappend(paths, ((RelOptInfo *) lfirst(lc))->cheapest_total_path);
	if (paths != NIL)
		add_path(join, px_append_as(root, join, paths, join->reltarget));
}

/* Returns NULL unless one server can produce all the rows of the relation. */
static RelOptInfo *
sole_member(const PxColocations *colocations, RelOptInfo *rel)
{
	const Sharded *join = find_join(colocations, rel);

	if (join != NULL && join->tables == NIL)
		return linitial(join->members);
	return is_whole_on_a_server(rel) ? rel : NULL;
}

/*
 * Finds the members of the join's two sides, such that rows match only between those in
 * the same position.  A member is NULL if it has no rows.  Returns false if there are
 * none.
 */
bool
px_pair_members(const PxColocations *colocations, const PxJoin *join, List **outer,
				List **inner)
{
	List *left = tables_of(colocations, join->outer);
	List *right = tables_of(colocations, join->inner);
	RelOptInfo *sole_outer = sole_member(colocations, join->outer);
	RelOptInfo *sole_inner = sole_member(colocations, join->inner);

	*outer = *inner = NIL;
	if (sole_outer != NULL && sole_inner != NULL)
	{
		*outer = list_make1(sole_outer);
		*inner = list_make1(sole_inner);
	}
	else if (left != NIL && right != NIL &&
			 have_same_bounds(linitial(left), linitial(right)) &&
			 joins_on_key(join, left, right))
	{
		*outer = members_of(colocations, join->outer);
		*inner = members_of(colocations, join->inner);
	}
	return *outer != NIL && *inner != NIL;
}

/* To be called for each way in which core makes a join. */
void
px_add_colocated_paths(PlannerInfo *root, PxColocations *colocations, const PxJoin *join)
{
	Sharded sharded = {join->rel, tables_of(colocations, join->outer)};
	List *outer;
	List *inner;

	/* Where postgres_fdw's own path is the cheapest, that stays. */
	if (join->rel->pathlist == NIL || IsA(linitial(join->rel->pathlist), ForeignPath) ||
		find_join(colocations, join->rel) != NULL ||
		!px_pair_members(colocations, join, &outer, &inner) ||
		!px_may_send_join(root, join) ||
		!can_check_in_time(list_concat_copy(outer, inner)))
		return;
	sharded.members = join_members(root, join, outer, inner);
	if (sharded.members == NIL)
		return;
	if (join->type == JOIN_INNER)
		sharded.tables =
			list_concat_copy(sharded.tables, tables_of(colocations, join->inner));
	remember_join(colocations, &sharded);
	add_append_path(root, join->rel, px_colocated_members(colocations, join->rel));
}
