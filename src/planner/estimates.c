/*
 * estimates.c
 *	  Gives the planner the shards' statistics, as if ANALYZE had been run here.
 *
 * A foreign table has its shard's.  A parent has a merger of those of the partitions that
 * pruning has left, so that a plan depends on no table that it does not read.
 *
 * Common values and bounds are data.  They are given only if the current user could read
 * the column in every row, and so could the owner of any view through which it is read.
 * Anyone else gets the counts alone.  That is stricter than core, whose estimates tell a
 * user who may not read a value whether it is common.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_class.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "optimizer/pathnode.h"
#include "utils/acl.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "foreign_tables.h"
#include "planner/estimates.h"
#include "planner/remote_rel.h"
#include "remote/shard_stats.h"
#include "settings.h"

/* Of more partitions than this, only a sample is merged. */
#define MOST_PARTS 16

/* Then all are forgotten. */
#define MOST_MERGERS 256

/* A table that holds some of a parent's rows. */
typedef struct Member
{
	PxTableKey table;
	bool is_foreign;
	double rows;
	double copies;
} Member;

typedef struct MergerKey
{
	uint64 members; /* a hash of which they are, and of the state of their statistics */
	PxTableKey parent;
	int64 attno;
} MergerKey;

typedef struct Merger
{
	MergerKey key;
	HeapTuple counts; /* NULL if no member has statistics */
	HeapTuple with_values;
} Merger;

static MemoryContext merger_memory;
static HTAB *mergers;

/*
 * To be called for a foreign table once core has sized it by the local catalogs.  A plan
 * that rests on one role's statistics is not shown to another.
 */
void
px_apply_shard_size(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	const PxShardStats *stats =
		px_find_shard_stats(&(PxTableKey){table, px_user_of_rel(rel)});

	if (stats == NULL)
		return;
	root->glob->dependsOnRole = true;
	rel->tuples = stats->rows;
	rel->pages = (BlockNumber) Min(stats->pages, MaxBlockNumber);
	for (int attno = 1; attno <= rel->max_attr; attno++)
		rel->attr_widths[attno - rel->min_attr] = stats->widths[attno];
}

/*
 * Core mostly asks about one partition after another, so the search begins at the last.
 */
static RelOptInfo *
rel_of_entry(const PlannerInfo *root, const RangeTblEntry *rte)
{
	static int last;

	for (int i = 0; i < root->simple_rel_array_size; i++)
	{
		int index = (last + i) % root->simple_rel_array_size;

		if (root->simple_rte_array[index] == rte)
			return root->simple_rel_array[last = index];
	}
	return NULL;
}

/* The index of the entry's parent table, or 0. */
static Index
parent_of(const PlannerInfo *root, Index index)
{
	const AppendRelInfo *link =
		root->append_rel_array ? root->append_rel_array[index] : NULL;

	return link != NULL &&
				   root->simple_rte_array[link->parent_relid]->rtekind == RTE_RELATION
			   ? link->parent_relid
			   : 0;
}

static bool
can_read_all_of(Oid userid, Oid table, const char *column)
{
	return (pg_class_aclcheck(table, userid, ACL_SELECT) == ACLCHECK_OK ||
			(get_attnum(table, column) > 0 &&
			 pg_attribute_aclcheck(table, get_attnum(table, column), userid,
								   ACL_SELECT) == ACLCHECK_OK)) &&
		   check_enable_rls(table, userid, true) != RLS_ENABLED;
}

/* Privileges and policies are those of the table that the query names. */
static bool
may_see_values(const PlannerInfo *root, const RelOptInfo *rel, const char *column)
{
	Index top = rel->relid;
	const RangeTblEntry *named;

	while (parent_of(root, top) != 0)
		top = parent_of(root, top);
	named = root->simple_rte_array[top];
	return named->securityQuals == NIL &&
		   can_read_all_of(GetUserId(), named->relid, column) &&
		   (px_user_of_rel(rel) == GetUserId() ||
			can_read_all_of(px_user_of_rel(rel), named->relid, column));
}

static bool
is_beneath(const PlannerInfo *root, Index index, Index ancestor)
{
	while (index != 0 && index != ancestor)
		index = parent_of(root, index);
	return index != 0;
}

/*
 * Returns those of the parent's members that are known to have rows.  Sets
 * *is_from_shards if a shard's statistics are preferred for any member.
 */
static Member *
find_members(const PlannerInfo *root, const RelOptInfo *parent, int *count,
			 bool *is_from_shards)
{
	Member *members = palloc(list_length(root->append_rel_list) * sizeof(Member));
	ListCell *lc;

	foreach(lc, root->append_rel_list)
	{
		Index index = lfirst_node(AppendRelInfo, lc)->child_relid;
		const RangeTblEntry *rte = root->simple_rte_array[index];
		const RelOptInfo *rel = root->simple_rel_array[index];
		Member member = {{rte->relid, px_user_of_rel(parent)},
						 rte->relkind == RELKIND_FOREIGN_TABLE};
		const PxShardStats *stats;

		if (rel == NULL || rte->inh || !is_beneath(root, index, parent->relid))
			continue;
		stats = member.is_foreign ? px_find_shard_stats(&member.table) : NULL;
		*is_from_shards |= stats != NULL && stats->rows >= 0;
		member.rows = stats != NULL ? stats->rows : rel->tuples;
		member.copies = 1;
		if (member.rows > 0)
			members[(*count)++] = member;
	}
	return members;
}

/*
 * Keeps the members that hold rows which lie at even steps.  Returns how many those are.
 */
static int
sample_members(Member *members, int count)
{
	double step = 0;
	double ahead;
	int nkept = 0;

	if (count <= MOST_PARTS)
		return count;
	for (int i = 0; i < count; i++)
		step += members[i].rows / MOST_PARTS;
	ahead = step / 2;
	for (int i = 0; i < count; i++)
	{
		Member member = members[i];
		double steps;

		ahead -= member.rows;
		if (ahead >= 0)
			continue;
		steps = ceil(-ahead / step);
		ahead += steps * step;
		member.copies = steps * step / member.rows;
		members[nkept++] = member;
	}
	return nkept;
}

/* The caller must release it. */
static HeapTuple
analyzed_statistics(Oid table, AttrNumber attno, bool is_parent)
{
	return SearchSysCache3(STATRELATTINH, ObjectIdGetDatum(table), Int16GetDatum(attno),
						   BoolGetDatum(is_parent));
}

static uint64
hash_member(const Member *member, const char *column)
{
	Oid table = member->table.relid;
	HeapTuple analyzed = analyzed_statistics(table, get_attnum(table, column), false);
	const PxShardStats *stats =
		member->is_foreign ? px_find_shard_stats(&member->table) : NULL;
	uint64 state[] = {table, (uint64) (member->rows * member->copies),
					  stats != NULL ? stats->generation : 0,
					  analyzed != NULL ? HeapTupleHeaderGetRawXmin(analyzed->t_data) : 0,
					  get_atttype(table, get_attnum(table, column))};

	if (analyzed != NULL)
		ReleaseSysCache(analyzed);
	return hash_bytes_extended((unsigned char *) state, sizeof(state), 0);
}

/* Returns false if the member has no statistics for the column. */
static bool
describe_member(const Member *member, const char *column, PxPart *part)
{
	AttrNumber attno = get_attnum(member->table.relid, column);
	const PxDistribution *own =
		member->is_foreign ? px_find_distribution(&member->table, attno) : NULL;
	HeapTuple analyzed =
		own ? NULL : analyzed_statistics(member->table.relid, attno, false);

	if (own == NULL && analyzed == NULL)
		return false;
	*part = (PxPart){own ? *own : px_distribution_from_catalog(analyzed), member->rows,
					 member->copies};
	if (analyzed != NULL)
		ReleaseSysCache(analyzed);
	return true;
}

static Merger
make_merger(const MergerKey *key, const Member *members, int count, const char *column)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "pxrescan merge",
												  ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	PxPart *parts = palloc(count * sizeof(PxPart));
	Merger merger = {*key};
	int nparts = 0;

	for (int i = 0; i < count; i++)
		nparts += describe_member(&members[i], column, &parts[nparts]);
	if (nparts > 0)
	{
		PxDistribution merged =
			nparts > 1 ? px_merge_distributions(parts, nparts) : parts[0].distribution;

		MemoryContextSwitchTo(caller);
		merger.counts = px_form_statistics(&merged, false);
		merger.with_values = px_form_statistics(&merged, true);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return merger;
}

static void
remember_merger(Merger merger)
{
	MemoryContext caller;

	if (merger_memory == NULL)
		merger_memory = AllocSetContextCreate(
			TopMemoryContext, "pxrescan merged statistics", ALLOCSET_DEFAULT_SIZES);
	if (mergers == NULL || hash_get_num_entries(mergers) >= MOST_MERGERS)
	{
		HASHCTL control = {.keysize = sizeof(MergerKey),
						   .entrysize = sizeof(Merger),
						   .hcxt = merger_memory};

		mergers = NULL;
		MemoryContextReset(merger_memory);
		mergers = hash_create("pxrescan merged statistics", MOST_MERGERS, &control,
							  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	caller = MemoryContextSwitchTo(merger_memory);
	merger.counts = heap_copytuple(merger.counts);
	merger.with_values = heap_copytuple(merger.with_values);
	MemoryContextSwitchTo(caller);
	*(Merger *) hash_search(mergers, &merger.key, HASH_ENTER, NULL) = merger;
}

/* Returns NULL if nothing is known, or if what ANALYZE has found for the parent holds. */
static const Merger *
find_merger(const PlannerInfo *root, const RelOptInfo *rel, AttrNumber attno,
			const char *column)
{
	MergerKey key = {
		0, {root->simple_rte_array[rel->relid]->relid, px_user_of_rel(rel)}, attno};
	bool is_from_shards = false;
	int count = 0;
	Member *members = find_members(root, rel, &count, &is_from_shards);

	if (!is_from_shards &&
		SearchSysCacheExists3(STATRELATTINH, ObjectIdGetDatum(key.parent.relid),
							  Int16GetDatum(attno), BoolGetDatum(true)))
		count = 0;
	count = sample_members(members, count);
	for (int i = 0; i < count; i++)
		key.members = hash_combine64(key.members, hash_member(&members[i], column));
	if (count > 0 &&
		(mergers == NULL || hash_search(mergers, &key, HASH_FIND, NULL) == NULL))
		remember_merger(make_merger(&key, members, count, column));
	pfree(members);
	return count > 0 ? hash_search(mergers, &key, HASH_FIND, NULL) : NULL;
}

static HeapTuple
statistics_of_parent(const PlannerInfo *root, const RelOptInfo *rel, Oid table,
					 AttrNumber attno)
{
	const char *column = get_attname(table, attno, false);
	const Merger *merger = find_merger(root, rel, attno, column);

	if (merger == NULL || merger->counts == NULL)
		return NULL;
	return heap_copytuple(may_see_values(root, rel, column) ? merger->with_values
															: merger->counts);
}

static HeapTuple
statistics_of_table(const PlannerInfo *root, const RelOptInfo *rel, Oid table,
					AttrNumber attno)
{
	const PxDistribution *distribution =
		px_find_distribution(&(PxTableKey){table, px_user_of_rel(rel)}, attno);

	if (distribution == NULL)
		return NULL;
	return px_form_statistics(
		distribution, may_see_values(root, rel, get_attname(table, attno, false)));
}

/*
 * For get_relation_stats_hook.  Returns false if the local catalogs are to be consulted.
 */
bool
px_find_column_statistics(PlannerInfo *root, const RangeTblEntry *rte, AttrNumber attno,
						  VariableStatData *statistics)
{
	const RelOptInfo *rel;

	if (!px_enabled || !px_enable_statistics || attno <= 0 ||
		!px_reaches_foreign_table(rte))
		return false;
	rel = rel_of_entry(root, rte);
	if (rel == NULL)
		return false;
	statistics->statsTuple = rte->inh ? statistics_of_parent(root, rel, rte->relid, attno)
									  : statistics_of_table(root, rel, rte->relid, attno);
	statistics->freefunc = heap_freetuple;

	/* Any function may be shown what is left. */
	statistics->acl_ok = statistics->statsTuple != NULL;
	return statistics->statsTuple != NULL;
}
