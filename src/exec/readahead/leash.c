/*
 * leash.c
 *	  Stops a scan that is being read ahead, if its filter has rejected too many rows.
 *
 * A scan returns only when it has found a row, and the row that would follow a LIMIT's
 * last may be nowhere in a large table. So while the leash is on, the scan's qual is
 * replaced by one that counts, and that in the end passes a row that the real one has
 * rejected. The buffer throws that row away. The scan must only forward columns, so that
 * nothing is computed from it.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "exec/readahead/leash.h"

typedef struct Collar
{
	ExprState qual; /* first, so that the scan's qual leads here */
	ExprState *original;
	PlanState *scan;
	PxLeash *leash;
} Collar;

struct PxLeash
{
	List *collars;
	int64 slack;
	bool is_taut;
};

static Datum
test_row(ExprState *qual, ExprContext *econtext, bool *isnull)
{
	const Collar *collar = (Collar *) qual;

	*isnull = false;
	if (ExecQual(collar->original, econtext))
		return BoolGetDatum(true);
	collar->leash->is_taut = --collar->leash->slack < 0;
	return BoolGetDatum(collar->leash->is_taut);
}

static bool
computes_nothing(const PlanState *node)
{
	ListCell *lc;

	foreach(lc, node->plan->targetlist)
	{
		if (!IsA(lfirst_node(TargetEntry, lc)->expr, Var))
			return false;
	}
	return true;
}

/* Finds the scans whose rows come straight through. */
static void
add_collars(PxLeash *leash, PlanState *node)
{
	Collar *collar;

	switch (nodeTag(node))
	{
		case T_AppendState:
			for (int i = 0; ((AppendState *) node)->as_nasyncplans == 0 &&
							i < ((AppendState *) node)->as_nplans;
				 i++)
				add_collars(leash, ((AppendState *) node)->appendplans[i]);
			return;
		case T_SubqueryScanState:
			if (node->qual == NULL && computes_nothing(node))
				add_collars(leash, ((SubqueryScanState *) node)->subplan);
			break;
		case T_SeqScanState:
		case T_IndexScanState:
		case T_IndexOnlyScanState:
		case T_BitmapHeapScanState:
		case T_ForeignScanState:
		case T_CteScanState:
			break;
		default:
			return;
	}
	if (node->qual == NULL || !computes_nothing(node))
		return;

	collar = palloc(sizeof(Collar));
	*collar = (Collar){*node->qual, node->qual, node, leash};
	collar->qual.evalfunc = test_row;
	leash->collars = lappend(leash->collars, collar);
}

/* Makes a leash for the plan, in the current memory context.  It is not on. */
PxLeash *
px_create_leash(PlanState *child)
{
	PxLeash *leash = palloc0(sizeof(PxLeash));

	add_collars(leash, child);
	return leash;
}

/* From now on, the plan's scans may reject so many rows. */
void
px_put_leash_on(PxLeash *leash, int64 slack)
{
	ListCell *lc;

	leash->slack = slack;
	foreach(lc, leash->collars)
		((Collar *) lfirst(lc))->scan->qual = &((Collar *) lfirst(lc))->qual;
}

/* Is the row that the plan has just returned one that it should have rejected? */
bool
px_leash_is_taut(const PxLeash *leash)
{
	return leash->is_taut;
}

/* Gives the scans their own quals back. */
void
px_take_leash_off(PxLeash *leash)
{
	ListCell *lc;

	leash->is_taut = false;
	foreach(lc, leash->collars)
		((Collar *) lfirst(lc))->scan->qual = ((Collar *) lfirst(lc))->original;
}
