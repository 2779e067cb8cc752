/*
 * locks.c
 *	  Says what locks a table's scan takes, and whether batches may take them.
 *
 * A batch that locks takes a part of what stock takes when it pulls the table for a join.
 * Wherever stock may lock less, keys are not sent.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"

#include "planner/paths/locks.h"
#include "planner/paths/varying.h"
#include "reasons.h"
#include "settings.h"

/* The INSERT that stands for a MERGE has the ctid of each row that it is to change. */
static bool
is_merged_into(const Query *query, const RelOptInfo *rel)
{
	ListCell *lc;

	foreach(lc, query->commandType == CMD_INSERT ? query->targetList : NIL)
	{
		const TargetEntry *column = lfirst(lc);
		const Var *ctid = (Var *) column->expr;

		if (column->resjunk && IsA(ctid, Var) &&
			ctid->varattno == SelfItemPointerAttributeNumber &&
			bms_is_member((int) ctid->varno, rel->top_parent_relids))
			return true;
	}
	return false;
}

/* Of a table's scan.  One that is locked late takes none. */
PxScanLocks
px_locks_of(PlannerInfo *root, const RelOptInfo *rel)
{
	const PlanRowMark *mark = get_plan_rowmark(root->rowMarks, rel->relid);
	CmdType command = root->parse->commandType;

	if (is_merged_into(root->parse, rel))
		return (PxScanLocks){PX_LOCK_TO_WRITE, LCS_FORNOKEYUPDATE};
	if ((command == CMD_UPDATE || command == CMD_DELETE) &&
		bms_is_member((int) rel->relid, root->all_result_relids))
		return (PxScanLocks){PX_LOCK_TO_WRITE,
							 command == CMD_UPDATE ? LCS_FORNOKEYUPDATE : LCS_FORUPDATE};
	if (mark == NULL || mark->strength == LCS_NONE || mark->markType != ROW_MARK_COPY)
		return (PxScanLocks){PX_NO_LOCK, LCS_NONE};
	return (PxScanLocks){PX_LOCK_AS_ASKED, mark->strength, mark->waitPolicy};
}

/* If so, stock may join the two there, and lock only the rows that match. */
static bool
shares_its_server(const PlannerInfo *root, const RelOptInfo *rel)
{
	for (int i = 1; i < root->simple_rel_array_size; i++)
	{
		const RelOptInfo *other = root->simple_rel_array[i];

		if (other != NULL && other != rel && other->serverid == rel->serverid &&
			!bms_overlap(other->top_parent_relids, rel->top_parent_relids))
			return true;
	}
	return false;
}

/* Why the locks keep the table from being sent keys, or NULL. */
const char *
px_obstacle_in_locks(PlannerInfo *root, const RelOptInfo *rel)
{
	const PxTableFacts *facts = px_rel(rel)->facts;
	PxLocking locking = px_locks_of(root, rel).locking;

	if (locking == PX_NO_LOCK)
		return NULL;
	if (!px_enable_batch_writes)
		return PX_WRITES_DISABLED;
	if (facts != NULL && !facts->is_plainly_lockable)
		return px_because(PX_NOT_LOCKABLE, px_rel(rel)->declared.name);
	if (locking != PX_LOCK_TO_WRITE &&
		(px_varies(root, rel,
				   (Node *) extract_actual_clauses(rel->baserestrictinfo, false)) ||
		 shares_its_server(root, rel)))
		return PX_LOCKED;
	return NULL;
}
