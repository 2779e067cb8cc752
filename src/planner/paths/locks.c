/*
 * locks.c
 *	  Finds which row locks stock's scan of a table takes, and whether batches may.
 *
 * An UPDATE or DELETE locks every row that it fetches. Its look-ups need not: the shard
 * is at REPEATABLE READ, so writing a row that has changed fails just as locking it
 * would.
 *
 * FOR UPDATE locks the whole table when stock pulls it for a join, and a batch locks a
 * part of that. Wherever stock may lock less, keys are not sent.
 */
#include "postgres.h"

#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"

#include "planner/paths/locks.h"
#include "planner/paths/varying.h"
#include "reasons.h"
#include "settings.h"

/* Of a table's scan. */
PxLocking
px_locking_of(PlannerInfo *root, const RelOptInfo *rel)
{
	const PlanRowMark *mark = get_plan_rowmark(root->rowMarks, rel->relid);
	CmdType command = root->parse->commandType;

	/* Core refuses a MERGE into a foreign partition, but only after planning it. */
	if ((command == CMD_UPDATE || command == CMD_DELETE) &&
		bms_is_member((int) rel->relid, root->all_result_relids))
		return PX_LOCK_TO_WRITE;
	if (mark == NULL || mark->strength == LCS_NONE)
		return PX_NO_LOCK;
	return mark->strength <= LCS_FORSHARE ? PX_LOCK_FOR_SHARE : PX_LOCK_FOR_UPDATE;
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
	PxLocking locking = px_locking_of(root, rel);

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
