/*
 * locks.c
 *	  Decides when a table's rows are locked, and whether batches may lock them.
 *
 * A scan that locks "early" has the locking clause in its own query.  That takes one
 * round trip, and is right if every row that it fetches is one that a single machine
 * would lock.  An UPDATE or DELETE always locks its target early.
 *
 * Otherwise the rows are locked "late": the scan only reads, and exec/lock.c locks by
 * ctid those that reach LockRows.  A view, for one, has no ctid, so this has a premise.
 * Where that fails the scan locks early after all, and so locks more rows than it need.
 *
 * A batch that locks early takes a part of what stock takes when it pulls the table for a
 * join.  Wherever stock may lock less, keys are not sent.
 */
#include "postgres.h"

#include "access/hash.h"
#include "access/sysattr.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/clauses.h"
#include "optimizer/optimizer.h"
#include "optimizer/planmain.h"
#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "exprs.h"
#include "planner/paths/filter.h"
#include "planner/paths/locks.h"
#include "planner/paths/order.h"
#include "planner/paths/varying.h"
#include "pushdown/assumption.h"
#include "reasons.h"
#include "settings.h"

/* Rows that a late lock reads beyond its LIMIT at first, in case some are skipped. */
#define SPARE_ROWS 2

/* Of a table's scan.  One that is locked late takes none. */
PxScanLocks
px_locks_of(PlannerInfo *root, const RelOptInfo *rel)
{
	const PlanRowMark *mark = get_plan_rowmark(root->rowMarks, rel->relid);
	CmdType command = root->parse->commandType;

	/* Core refuses a MERGE into a foreign partition, but only after planning it. */
	if ((command == CMD_UPDATE || command == CMD_DELETE) &&
		bms_is_member((int) rel->relid, root->all_result_relids))
		return (PxScanLocks){PX_LOCK_TO_WRITE,
							 command == CMD_UPDATE ? LCS_FORNOKEYUPDATE : LCS_FORUPDATE};
	if (mark == NULL || mark->strength == LCS_NONE || mark->markType != ROW_MARK_COPY)
		return (PxScanLocks){PX_NO_LOCK, LCS_NONE};
	return (PxScanLocks){PX_LOCK_AS_ASKED, mark->strength, mark->waitPolicy};
}

/* Is that column of the partition key equal to one value for the whole scan? */
static bool
is_pinned(const RelOptInfo *parent, int column)
{
	const PartitionScheme scheme = parent->part_scheme;
	int equality = scheme->strategy == PARTITION_STRATEGY_HASH ? HTEqualStrategyNumber
															   : BTEqualStrategyNumber;
	ListCell *lc;

	foreach(lc, parent->baserestrictinfo)
	{
		const OpExpr *test = (OpExpr *) lfirst_node(RestrictInfo, lc)->clause;

		if (!is_opclause(test) ||
			get_op_opfamily_strategy(test->opno, scheme->partopfamily[column]) !=
				equality)
			continue;
		for (int side = 0; side < 2; side++)
		{
			if (list_member(parent->partexprs[column],
							px_without_relabel(list_nth(test->args, side))) &&
				is_pseudo_constant_clause(list_nth(test->args, 1 - side)))
				return true;
		}
	}
	return false;
}

/* Does pruning, now or at run time, leave the parent with one child at most? */
static bool
has_one_child(const RelOptInfo *parent)
{
	int nchildren = 0;

	if (parent->part_scheme == NULL || parent->part_rels == NULL)
		return false;
	for (int i = 0; i < parent->nparts; i++)
		nchildren += parent->part_rels[i] != NULL;
	for (int i = 0; nchildren > 1 && i < parent->part_scheme->partnatts; i++)
	{
		if (!is_pinned(parent, i))
			return false;
	}
	return true;
}

static bool
has_siblings(PlannerInfo *root, const RelOptInfo *rel)
{
	while (IS_OTHER_REL(rel))
	{
		rel = root->simple_rel_array[root->append_rel_array[rel->relid]->parent_relid];
		if (!has_one_child(rel))
			return true;
	}
	return false;
}

/* Do the scan's rows go straight to LockRows, with no filter, join or sort between? */
static bool
is_final(PlannerInfo *root, const RelOptInfo *rel)
{
	return bms_membership(root->all_baserels) == BMS_SINGLETON &&
		   px_filters_of(rel)->local == NIL &&
		   root->parse->limitOption != LIMIT_OPTION_WITH_TIES &&
		   (root->query_pathkeys == NIL ||
			px_find_order(rel, root->query_pathkeys).keys != NIL);
}

/*
 * Partitions that are merged must be locked in the order of the merge.  Others can be
 * asked in turn for the rows that a LIMIT still wants, which is slower only if the first
 * is unlikely to have enough.
 *
 * A filter or join that is run to its end, and waits for its locks, is left to lock rows
 * that it then discards.  Locking late would cost it a round trip, and fetch each row
 * twice.
 */
static bool
should_lock_late(PlannerInfo *root, const RelOptInfo *rel, const PlanRowMark *mark)
{
	bool is_limited = root->parse->limitCount != NULL;

	if (has_siblings(root, rel) &&
		(root->query_pathkeys != NIL ||
		 (is_limited && rel->rows <= Max(root->limit_tuples, 1))))
		return true;
	return (is_limited || root->tuple_fraction > 0 ||
			mark->waitPolicy != LockWaitBlock) &&
		   !is_final(root, rel);
}

/*
 * Has the plan carry the table's ctid up to LockRows, under the name that core looks for.
 * Core has seen to that for the children of any parent but a foreign table, and it is too
 * late to change those.
 */
static bool
carry_ctid(PlannerInfo *root, const RelOptInfo *rel, const PlanRowMark *mark)
{
	Var *ctid = makeVar((int) rel->relid, SelfItemPointerAttributeNumber, TIDOID, -1,
						InvalidOid, 0);

	if (IS_OTHER_REL(rel))
		return mark->prti != mark->rti &&
			   get_plan_rowmark(root->rowMarks, mark->prti)->markType != ROW_MARK_COPY;
	root->processed_tlist =
		lappend(root->processed_tlist,
				makeTargetEntry((Expr *) ctid,
								(AttrNumber) (list_length(root->processed_tlist) + 1),
								psprintf("ctid%u", mark->rowmarkId), true));
	px_add_vars_to_targetlist(root, list_make1(ctid), bms_make_singleton(0));
	return true;
}

/*
 * Has the table's rows locked late and returns true, if they should and can be.  To be
 * called once its size is estimated.  GetForeignRowMarkType would be too soon to tell.
 */
bool
px_lock_late(PlannerInfo *root, RelOptInfo *rel)
{
	static const RowMarkType types[] = {[LCS_FORKEYSHARE] = ROW_MARK_KEYSHARE,
										[LCS_FORSHARE] = ROW_MARK_SHARE,
										[LCS_FORNOKEYUPDATE] = ROW_MARK_NOKEYEXCLUSIVE,
										[LCS_FORUPDATE] = ROW_MARK_EXCLUSIVE};
	PxRel *px = px_rel(rel);
	PlanRowMark *mark = get_plan_rowmark(root->rowMarks, rel->relid);
	PxConditionPlan *condition;
	PxPremisePlan *premise;

	if (px_locks_of(root, rel).locking != PX_LOCK_AS_ASKED ||
		px_obstacle_to_premises(rel) != NULL || !should_lock_late(root, rel, mark))
		return false;
	condition = px_make_condition(&(PxNeeds){0}, NIL);
	condition->needs_ctid = true;
	premise = px_make_premise(linitial_oid(px->tables), &(PxNeeds){0}, NIL);
	premise->conditions = list_make1(condition);
	if (px_obstacle_to_premise(premise, px_user_of_rel(rel)) != NULL ||
		!carry_ctid(root, rel, mark))
		return false;

	px->late_lock = premise;
	mark->markType = types[mark->strength];
	if (root->limit_tuples > 0 && is_final(root, rel))
		px->declared.fetch_size =
			(int) Min(px->declared.fetch_size, root->limit_tuples + SPARE_ROWS);
	return true;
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
