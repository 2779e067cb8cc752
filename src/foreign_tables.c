/*
 * foreign_tables.c
 *	  Says which tables have foreign descendants, and what bounds those have.
 *
 * Every statement asks, so one that reads only local tables must get its answer
 * without listing their partitions.
 *
 * A new child invalidates the relcache entry of its own parent, and not of those
 * above.  So every descendant has an entry, and a change to any empties the cache.
 * Invalidation can come at any catalog access, so it only sets a flag.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/pg_class.h"
#include "catalog/pg_foreign_table.h"
#include "catalog/pg_inherits.h"
#include "optimizer/optimizer.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/partcache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "foreign_tables.h"
#include "settings.h"

typedef enum Answer
{
	UNKNOWN,
	NO,
	YES
} Answer;

typedef struct Entry
{
	Oid table;
	Answer has_foreign_descendant;
} Entry;

static Answer has_foreign_tables = UNKNOWN;
static HTAB *entries;
static bool is_stale = true;

static void
forget_foreign_tables(Datum arg, int cache, uint32 hash)
{
	has_foreign_tables = UNKNOWN;
	is_stale = true;
}

static void
forget_table(Datum arg, Oid table)
{
	is_stale = is_stale || !OidIsValid(table) ||
			   hash_search(entries, &table, HASH_FIND, NULL) != NULL;
}

/* Registers for invalidations.  To be called once, when the library is loaded. */
void
px_watch_tables(void)
{
	CacheRegisterSyscacheCallback(FOREIGNTABLEREL, forget_foreign_tables, (Datum) 0);
	CacheRegisterRelcacheCallback(forget_table, (Datum) 0);
}

/* Is there any foreign table at all, of any wrapper? */
bool
px_database_has_foreign_tables(void)
{
	if (has_foreign_tables == UNKNOWN)
	{
		Relation catalog = table_open(ForeignTableRelationId, AccessShareLock);
		SysScanDesc scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);

		has_foreign_tables = HeapTupleIsValid(systable_getnext(scan)) ? YES : NO;
		systable_endscan(scan);
		table_close(catalog, AccessShareLock);
	}
	return has_foreign_tables == YES;
}

static Entry *
entry_for(Oid table)
{
	bool found;
	Entry *entry = hash_search(entries, &table, HASH_ENTER, &found);

	if (!found)
		entry->has_foreign_descendant = UNKNOWN;
	return entry;
}

static bool
has_foreign_descendant(Oid parent)
{
	Answer answer;
	ListCell *lc;

	if (is_stale)
	{
		HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Entry)};
		HTAB *old = entries;

		entries = hash_create("pxrescan parents", 16, &control, HASH_ELEM | HASH_BLOBS);
		hash_destroy(old);
		is_stale = false;
	}
	answer = entry_for(parent)->has_foreign_descendant;
	if (answer != UNKNOWN)
		return answer == YES;

	answer = NO;
	foreach(lc, find_all_inheritors(parent, NoLock, NULL))
	{
		entry_for(lfirst_oid(lc));
		if (get_rel_relkind(lfirst_oid(lc)) == RELKIND_FOREIGN_TABLE)
			answer = YES;
	}
	entry_for(parent)->has_foreign_descendant = answer;
	return answer == YES;
}

/* Could a scan of the entry, or a write to it, come to a foreign table? */
bool
px_reaches_foreign_table(const RangeTblEntry *rte)
{
	if (rte->rtekind != RTE_RELATION)
		return false;
	if (rte->relkind == RELKIND_PARTITIONED_TABLE ||
		(rte->relkind == RELKIND_RELATION && rte->inh && has_subclass(rte->relid)))
		return has_foreign_descendant(rte->relid);
	return rte->relkind == RELKIND_FOREIGN_TABLE;
}

/*
 * ------------------------------------------------------------
 * The conditions by which a foreign partition is pruned.
 *
 * The CHECK constraints of an inheritance child are trusted just as a partition's bounds
 * are, and serve as its bound.  The executor tests each new row against it, and the
 * planner has an UPDATE return the columns for that.
 * ------------------------------------------------------------
 */

/*
 * The conditions that the table's rows must not fail, with 1 for its varno; NIL if
 * none.
 */
List *
px_bound_of(Relation table)
{
	const TupleConstr *constraints = RelationGetDescr(table)->constr;
	List *bound = NIL;

	if (px_is_left_to_stock(RelationGetRelid(table)))
		return NIL;
	if (table->rd_rel->relispartition)
		return RelationGetPartitionQual(table);
	if (constraints == NULL || constraints->num_check == 0 ||
		!has_superclass(RelationGetRelid(table)))
		return NIL;
	for (int i = 0; i < constraints->num_check; i++)
	{
		Node *check = stringToNode(constraints->check[i].ccbin);

		if (constraints->check[i].ccvalid && !contain_mutable_functions(check))
			bound = lappend(bound, check);
	}
	return bound;
}

/* Does it read any of the columns?  They are in the form that pull_varattnos() gives. */
bool
px_bound_reads_any(const List *bound, const Bitmapset *columns)
{
	Bitmapset *read = NULL;

	pull_varattnos((Node *) bound, 1, &read);
	return bms_overlap(read, columns) ||
		   bms_is_member(InvalidAttrNumber - FirstLowInvalidHeapAttributeNumber, read);
}
