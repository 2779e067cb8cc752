/*
 * late_lock.c
 *	  Decides whether the rows of a locking clause are locked early or late.
 *
 * A scan that locks "early" has the locking clause in its own query.  That takes one
 * round trip, and is right if every row that it fetches is one that a single machine
 * would lock.  An UPDATE or DELETE always locks its target early.
 *
 * Otherwise the rows are locked "late": the scan only reads, and exec/lock.c locks by
 * ctid those that reach LockRows.  A view, for one, has no ctid, so this has a premise.
 * Where that fails the scan locks early after all, and so locks more rows than it need.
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
#include "utils/lsyscache.h"

#include "compat.h"
#include "exprs.h"
#include "planner/paths/filter.h"
#include "planner/paths/late_lock.h"
#include "planner/paths/locks.h"
#include "planner/paths/order.h"
#include "pushdown/assumption.h"

/* Rows that a late lock reads beyond its LIMIT at first, in case some are skipped. */
#define SPARE_ROWS 2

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
