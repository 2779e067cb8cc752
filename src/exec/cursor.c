/*
 * cursor.c
 *	  Hides from a cursor that the scan beneath a read-ahead has gone further.
 *
 * WHERE CURRENT OF looks for a scan node of its table, and takes the TID from
 * that node's scan slot.  It does not look beneath a CustomScan, so the
 * read-ahead poses as the scan.  To move backward, the child is first brought
 * back to the current row.
 */
#include "postgres.h"

#include "access/relscan.h"
#include "executor/executor.h"
#include "utils/rel.h"

#include "exec/state.h"

void
px_pose_as_scan(PxReadAheadState *state)
{
	state->css.ss.ss_currentRelation =
		((ScanState *) outerPlanState(state))->ss_currentRelation;
}

/* Of the row that the child has just returned. */
ItemPointerData
px_child_tid(const PxReadAheadState *state)
{
	const ScanState *child = (ScanState *) outerPlanState(state);

	if (IsA(child, IndexOnlyScanState))
		return ((const IndexOnlyScanState *) child)->ioss_ScanDesc->xs_heaptid;
	return child->ss_ScanTupleSlot->tts_tid;
}

void
px_show_current_row(PxReadAheadState *state)
{
	TupleTableSlot *slot = state->css.ss.ss_ScanTupleSlot;

	ExecClearTuple(slot);
	ExecStoreVirtualTuple(slot);
	slot->tts_tid = state->rows[state->position].tid;
	slot->tts_tableOid = RelationGetRelid(state->css.ss.ss_currentRelation);
}

/* The executor's direction must be backward. */
void
px_step_child_back(PxReadAheadState *state)
{
	int ahead =
		state->nrows > 0 ? state->nrows - 1 - state->position + state->exhausted : 0;

	while (ahead-- > 0)
		ExecProcNode(outerPlanState(state));
}
