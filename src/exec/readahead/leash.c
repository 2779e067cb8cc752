/*
 * leash.c
 *	  Stops a plan that is being read ahead, if it has rejected too many rows.
 *
 * A scan returns only when it has found a row, and the row that would follow a LIMIT's
 * last may be nowhere in a large table. So while the leash is on, the scan's qual is
 * replaced by one that counts, and that in the end passes a row that the real one has
 * rejected. The buffer throws that row away. The scan must only forward columns, so that
 * nothing is computed from it.
 *
 * A nested loop rejects rows too.  Its outer side is replaced by a node that counts, and
 * that in the end returns nothing.  The loop then does so too, and goes on when next
 *called.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "exec/readahead/leash.h"

/* A loop takes as long over an outer row as a filter does over so many. */
#define COST_OF_LOOP 10

typedef struct Collar
{
	ExprState qual; /* first, so that the scan's qual leads here */
	ExprState *original;
	PlanState *scan;
	PxLeash *leash;
} Collar;

typedef struct Brake
{
	PlanState outer; /* first, so that the loop's outer side leads here */
	PlanState *original;
	PlanState *loop;
	PxLeash *leash;
} Brake;

struct PxLeash
{
	List *collars;
	List *brakes;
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

static TupleTableSlot *
next_outer_row(PlanState *outer)
{
	const Brake *brake = (Brake *) outer;
	PxLeash *leash = brake->leash;
	TupleTableSlot *row;

	leash->slack -= COST_OF_LOOP;
	leash->is_taut = leash->slack < 0;
	row = leash->is_taut ? NULL : ExecProcNode(brake->original);
	return leash->is_taut ? NULL : row;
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

	for (; IsA(child, NestLoopState); child = outerPlanState(child))
	{
		Brake *brake = palloc(sizeof(Brake));

		*brake = (Brake){
			{.ExecProcNode = next_outer_row}, outerPlanState(child), child, leash};
		leash->brakes = lappend(leash->brakes, brake);
	}
	add_collars(leash, child);
	return leash;
}

/* From now on, the plan may reject so many rows. */
void
px_put_leash_on(PxLeash *leash, int64 slack)
{
	ListCell *lc;

	leash->slack = slack;
	foreach(lc, leash->collars)
		((Collar *) lfirst(lc))->scan->qual = &((Collar *) lfirst(lc))->qual;
	foreach(lc, leash->brakes)
		outerPlanState(((Brake *) lfirst(lc))->loop) = &((Brake *) lfirst(lc))->outer;
}

/* Was the plan stopped?  Then what it has just returned means nothing. */
bool
px_leash_is_taut(const PxLeash *leash)
{
	return leash->is_taut;
}

/* Gives the nodes their own quals and outer sides back. */
void
px_take_leash_off(PxLeash *leash)
{
	ListCell *lc;

	leash->is_taut = false;
	foreach(lc, leash->collars)
		((Collar *) lfirst(lc))->scan->qual = ((Collar *) lfirst(lc))->original;
	foreach(lc, leash->brakes)
		outerPlanState(((Brake *) lfirst(lc))->loop) = ((Brake *) lfirst(lc))->original;
}
