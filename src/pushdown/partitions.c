/*
 * partitions.c
 *	  The foreign tables that hold the rows of a table in a query.
 *
 * Core finds them, and takes their locks, for a query of our making that reads only that
 * table.  What it leaves behind also serves to have it prune at run time.
 */
#include "postgres.h"

#include "catalog/pg_class.h"
#include "catalog/pg_inherits.h"
#include "commands/defrem.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/inherit.h"
#include "optimizer/pathnode.h"
#include "optimizer/plancat.h"
#include "optimizer/restrictinfo.h"
#include "partitioning/partbounds.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "compat.h"
#include "exclude.h"
#include "exprs.h"
#include "fdw/handler.h"
#include "pushdown/partitions.h"
#include "remote/owner.h"
#include "settings.h"

static PlannerInfo *
make_root(const PxTableUse *use, PlannerGlobal *glob)
{
	RangeTblEntry *rte =
		memcpy(palloc(sizeof(RangeTblEntry)), use->rte, sizeof(RangeTblEntry));
	Query *query = px_make_select();
	PlannerInfo *root = px_make_root(glob, query);

	/* An INSERT reaches a table's partitions, but not its other children. */
	if (use->command == CMD_INSERT)
		rte->inh = rte->relkind == RELKIND_PARTITIONED_TABLE;
	else if (rte->relkind != RELKIND_PARTITIONED_TABLE)
		rte->inh = rte->inh && has_subclass(rte->relid);
	rte->securityQuals = NIL;
	query->rtable = list_make1(rte);
	px_set_privileges(query, rte, use->privileges);
	setup_simple_rel_arrays(root);
	return root;
}

static void
add_leaf(PxPartitions *partitions, RelOptInfo *rel, int slot)
{
	RangeTblEntry *rte = partitions->root->simple_rte_array[rel->relid];
	PxLeafTable *leaf;

	if (IS_DUMMY_REL(rel) || rte->relkind == RELKIND_PARTITIONED_TABLE ||
		(IS_OTHER_REL(rel) &&
		 relation_excluded_by_constraints(partitions->root, rel, rte)))
		return;
	if (rte->relkind != RELKIND_FOREIGN_TABLE || !px_is_postgres_fdw(rel->serverid) ||
		!px_handles_server(rel->serverid) ||
		(!partitions->is_excluded && px_is_left_to_stock(rte->relid)))
	{
		partitions->others = lappend_oid(partitions->others, rte->relid);
		return;
	}
	leaf = palloc(sizeof(PxLeafTable));
	*leaf = (PxLeafTable){rel, rte, slot};
	partitions->remote = lappend(partitions->remote, leaf);
}

static void
add_partition(PxPartitions *partitions, RelOptInfo *rel, int slot)
{
	if (rel == NULL)
		return;
	add_leaf(partitions, rel, slot);
	for (int i = 0; rel->part_rels != NULL && i < rel->nparts; i++)
		add_partition(partitions, rel->part_rels[i], IS_OTHER_REL(rel) ? slot : i);
}

/* Equal values must be in one partition, so the key must go by the usual equality. */
static List *
find_key(const RelOptInfo *rel)
{
	PartitionScheme scheme = rel->part_scheme;
	List *key = NIL;

	for (int i = 0; scheme != NULL && i < scheme->partnatts; i++)
	{
		const Var *column = linitial(rel->partexprs[i]);
		const TypeCacheEntry *type;

		if (!IsA(column, Var) ||
			(OidIsValid(scheme->partcollation[i]) &&
			 !get_collation_isdeterministic(scheme->partcollation[i])))
			return NIL;
		type = lookup_type_cache(column->vartype,
								 TYPECACHE_BTREE_OPFAMILY | TYPECACHE_HASH_OPFAMILY);
		if (scheme->partopfamily[i] != type->btree_opf &&
			scheme->partopfamily[i] != type->hash_opf)
			return NIL;
		key = lappend_int(key, column->varattno);
	}
	return key;
}

/* Could any PxPartitions be excluded? */
bool
px_may_exclude_tables(void)
{
	return !px_enabled || px_exclude_tables[0] != '\0';
}

/* The result is good for as long as the partition directory in "glob" is. */
PxPartitions *
px_find_partitions(const PxTableUse *use, PxEqualities *equalities, PlannerGlobal *glob)
{
	PxPartitions *partitions = palloc(sizeof(PxPartitions));
	PlannerInfo *root = make_root(use, glob);
	RangeTblEntry *rte = root->simple_rte_array[1];
	RelOptInfo *rel = build_simple_rel(root, 1, NULL);
	ListCell *lc;

	*partitions = (PxPartitions){use->rte->eref, rte->relid, root, rel};
	partitions->is_excluded = rte->relkind == RELKIND_FOREIGN_TABLE && !rte->inh
								  ? px_is_left_to_stock(rte->relid)
								  : !px_enabled || px_table_is_excluded(rte->relid);
	if (!rte->inh)
	{
		add_leaf(partitions, rel, 0);
		return partitions;
	}
	partitions->restrictions = px_restrictions_on(equalities, use->rte);
	partitions->key = find_key(rel);
	foreach(lc, partitions->restrictions)
		rel->baserestrictinfo =
			lappend(rel->baserestrictinfo, make_simple_restrictinfo(root, lfirst(lc)));
	expand_inherited_rtentry(root, rel, rte, 1);
	if (rte->relkind == RELKIND_PARTITIONED_TABLE)
		add_partition(partitions, rel, 0);
	else
	{
		foreach(lc, root->append_rel_list)
			add_leaf(partitions,
					 root->simple_rel_array[lfirst_node(AppendRelInfo, lc)->child_relid],
					 0);
	}
	return partitions;
}

/*
 * Would rows with equal keys have the same slot in both tables?  One may be of int, and
 * one of bigint.
 */
bool
px_have_same_bounds(const PxPartitions *a, const PxPartitions *b)
{
	PartitionScheme left = a->rel->part_scheme;
	PartitionScheme right = b->rel->part_scheme;

	if (a->key == NIL || list_length(a->key) != list_length(b->key) ||
		left->strategy != right->strategy || a->rel->nparts != b->rel->nparts ||
		a->rel->nparts <= 0)
		return false;
	for (int i = 0; i < left->partnatts; i++)
	{
		if (left->partopfamily[i] != right->partopfamily[i] ||
			left->partcollation[i] != right->partcollation[i] ||
			(left->partopcintype[i] != right->partopcintype[i] &&
			 !(px_is_integer(left->partopcintype[i]) &&
			   px_is_integer(right->partopcintype[i]) && left->parttypbyval[i] &&
			   right->parttypbyval[i])))
			return false;
	}
	return partition_bounds_equal(left->partnatts, left->parttyplen, left->parttypbyval,
								  a->rel->boundinfo, b->rel->boundinfo);
}

/*
 * Core adds a partition's own constraint to what prunes its members.  If that holds a
 * nested IS NOT NULL, a key beyond the last range misses the default member, and loses
 * its rows.  The relation may be NULL.
 */
bool
px_may_be_pruned_wrongly(const RelOptInfo *rel)
{
	ListCell *lc;

	if (rel == NULL || rel->boundinfo == NULL)
		return false;
	foreach(lc, rel->partition_qual)
	{
		if (IsA(lfirst(lc), BoolExpr) &&
			rel->part_scheme->strategy == PARTITION_STRATEGY_RANGE &&
			partition_bound_has_default(rel->boundinfo))
			return true;
	}
	for (int i = 0; rel->part_rels != NULL && i < rel->nparts; i++)
	{
		if (px_may_be_pruned_wrongly(rel->part_rels[i]))
			return true;
	}
	return false;
}
