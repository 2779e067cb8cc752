/*
 * partition_bound.c
 *	  The conditions by which a foreign partition is pruned.
 *
 * The CHECK constraints of an inheritance child are trusted just as a partition's bounds
 * are, and serve as its bound.  The executor tests each new row against it, and the
 * planner has an UPDATE return the columns for that.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "catalog/pg_inherits.h"
#include "optimizer/optimizer.h"
#include "utils/partcache.h"
#include "utils/rel.h"

#include "exclude.h"
#include "partition_bound.h"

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
