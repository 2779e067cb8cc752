/*
 * table_scan.c
 *	  Plans the scan or direct write of a foreign table, in postgres_fdw's place.
 *
 * Each table is given an FdwRoutine whose planner callbacks are ours.  The executor looks
 * the routine up afresh, so none of this outlives the planner.
 */
#include "postgres.h"

#include <math.h>

#include "access/hash.h"
#include "access/htup_details.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/appendinfo.h"
#include "optimizer/clauses.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/planmain.h"
#include "optimizer/prep.h"
#include "optimizer/restrictinfo.h"
#include "parser/parsetree.h"
#include "partitioning/partbounds.h"
#include "rewrite/rewriteManip.h"
#include "utils/array.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "compat.h"
#include "deparse/print.h"
#include "deparse/stock.h"
#include "exprs.h"
#include "fdw_private.h"
#include "foreign_tables.h"
#include "planner/cost.h"
#include "planner/filter.h"
#include "planner/paths.h"
#include "planner/scan_plan.h"
#include "planner/state.h"
#include "planner/table_scan.h"
#include "pushdown/assumption.h"
#include "reasons.h"
#include "remote/row.h"
#include "remote/shard_stats.h"
#include "settings.h"

/*
 * ------------------------------------------------------------
 * Decides whether the rows of a locking clause are locked early or late.
 *
 * A scan that locks "early" has the locking clause in its own query.  That takes one
 * round trip, and is right if every row that it fetches is one that a single machine
 * would lock.  An UPDATE or DELETE always locks its target early.
 *
 * Otherwise the rows are locked "late": the scan only reads, and executor/lock.c locks by
 * ctid those that reach LockRows.  A view, for one, has no ctid, so this has an
 * assumption.  Where that fails the scan locks early after all, and so locks more rows
 * than it need.
 * ------------------------------------------------------------
 */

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
static bool
lock_late(PlannerInfo *root, RelOptInfo *rel)
{
	static const RowMarkType types[] = {[LCS_FORKEYSHARE] = ROW_MARK_KEYSHARE,
										[LCS_FORSHARE] = ROW_MARK_SHARE,
										[LCS_FORNOKEYUPDATE] = ROW_MARK_NOKEYEXCLUSIVE,
										[LCS_FORUPDATE] = ROW_MARK_EXCLUSIVE};
	PxRel *px = px_rel(rel);
	PlanRowMark *mark = get_plan_rowmark(root->rowMarks, rel->relid);
	PxConditionPlan *condition;
	PxAssumptionPlan *assumption;

	if (px_locks_of(root, rel).locking != PX_LOCK_AS_ASKED ||
		px_reason_against_assumptions(rel) != NULL || !should_lock_late(root, rel, mark))
		return false;
	condition = px_make_condition(&(PxNeeds){0}, NIL);
	condition->needs_ctid = true;
	assumption = px_make_assumption(linitial_oid(px->tables), &(PxNeeds){0}, NIL);
	assumption->conditions = list_make1(condition);
	if (px_reason_against_assumption(assumption, px_user_of_rel(rel)) != NULL ||
		!carry_ctid(root, rel, mark))
		return false;

	px->late_lock = assumption;
	mark->markType = types[mark->strength];
	if (root->limit_tuples > 0 && is_final(root, rel))
		px->declared.fetch_size =
			(int) Min(px->declared.fetch_size, root->limit_tuples + SPARE_ROWS);
	return true;
}

/*
 * ------------------------------------------------------------
 * Turns the scan of an UPDATE's or a DELETE's target into the write itself.
 *
 * This is done for one table or partition at a time, if postgres_fdw would send all of
 * the scan's conditions and all of the new values.  The statement is printed in its form,
 * and so has no assumptions.  A value may also be the current time, as a parameter.  Core
 * does not ask if the table has row triggers, generated columns or a check option.  A
 * write that joins is a matter for pushdown/whole_write.c.
 *
 * An UPDATE that may move rows between partitions is not sent so.  Any other that sets a
 * column of its table's bound is made to return all of those columns, so that the
 * executor can test the new rows.
 * ------------------------------------------------------------
 */

/*
 * Returns the scan that feeds the node its nth target's rows, or NULL if any other node
 * has a say in them.  A Result above an Append only projects, or tests a constant.
 */
static ForeignScan *
scan_of_target(const ModifyTable *plan, Index relid, int index)
{
	Plan *input = outerPlan(plan);

	if (IsA(input, Result) && outerPlan(input) != NULL && IsA(outerPlan(input), Append))
		input = outerPlan(input);
	if (IsA(input, Append) && index < list_length(((Append *) input)->appendplans))
		input = list_nth(((Append *) input)->appendplans, index);
	return IsA(input, ForeignScan) && ((Scan *) input)->scanrelid == relid
			   ? (ForeignScan *) input
			   : NULL;
}

/* Gives the write its SET list.  Returns false if a value must be computed here. */
static bool
add_assignments(const RelOptInfo *rel, Query *write, const List *values,
				const List *attrs, PxParameters *parameters)
{
	const ListCell *entry;
	const ListCell *attno;

	forboth(entry, values, attno, attrs)
	{
		Node *value = (Node *) lfirst_node(TargetEntry, entry)->expr;

		if (px_stock_would_send(value, rel->relids, rel->serverid))
			value = px_close(rel, value, true, parameters);
		else if (px_reads_clock(value) && px_enable_batch_writes &&
				 px_rel(rel)->exclusion == NULL)
		{
			/* Each has its own parameter, whose type the shard takes from the column. */
			parameters->args = lappend(parameters->args, copyObject(value));
			value = (Node *) px_make_param(PARAM_EXTERN, list_length(parameters->args),
										   value);
		}
		else
			return false;
		write->targetList = lappend(
			write->targetList,
			makeTargetEntry((Expr *) value, (AttrNumber) lfirst_int(attno), NULL, false));
	}
	return true;
}

/* The table's bound, if setting those attributes could break it; otherwise NIL. */
static List *
bound_at_risk(const RelOptInfo *rel, const List *attrs)
{
	Relation table = table_open(linitial_oid(px_rel(rel)->tables), NoLock);
	List *bound = px_bound_of(table);

	table_close(table, NoLock);
	if (!px_bound_reads_any(bound, px_column_set(attrs)))
		return NIL;
	ChangeVarNodes((Node *) bound, 1, (int) rel->relid, 0);
	return bound;
}

/* "assignments" are numbered by the attributes that they set. */
static Node *
with_new_constants(Node *node, void *assignments)
{
	const TargetEntry *assignment =
		node != NULL && IsA(node, Var)
			? get_tle_by_resno(assignments, ((Var *) node)->varattno)
			: NULL;

	if (assignment != NULL && IsA(assignment->expr, Const))
		return (Node *) assignment->expr;
	return expression_tree_mutator(node, with_new_constants, assignments);
}

/*
 * Even a partition that no row leaves is ruled out if another may be left, since it would
 * update the rows that had arrived from there.
 */
static bool
may_move_rows(const ModifyTable *plan, const RelOptInfo *rel, List *bound,
			  List *assignments)
{
	const Const *holds;

	if (!plan->partColsUpdated || px_is_left_to_stock(linitial_oid(px_rel(rel)->tables)))
		return false;
	holds = (Const *) eval_const_expressions(
		NULL, with_new_constants((Node *) make_ands_explicit(bound), assignments));
	return list_length(plan->resultRelations) > 1 || !IsA(holds, Const) ||
		   holds->constisnull || !DatumGetBool(holds->constvalue);
}

/* All of its conditions go in stock's form, and so does any new value but a parameter. */
static char *
print_write(const RelOptInfo *rel, Query *write, const List *as_stock)
{
	PxQuestion question = {PX_ASK_FOR_WRITE, NIL,
						   list_make4(write->targetList, write->jointree,
									  write->returningList,
									  list_make1_int(list_length(as_stock)))};
	const PxTemplate *template = px_recall_answer(rel, &question);

	if (template == NULL)
		template = px_keep_answer(rel, &question, px_print_scan(write, as_stock));
	return px_fill_template(template, list_make1(px_rel(rel)->declared.name));
}

/* PlanDirectModify. */
static bool
plan_direct_write(PlannerInfo *root, ModifyTable *plan, Index relid, int index)
{
	ForeignScan *scan = plan->operation == CMD_UPDATE || plan->operation == CMD_DELETE
							? scan_of_target(plan, relid, index)
							: NULL;
	List *read = plan->returningLists ? list_nth(plan->returningLists, index) : NIL;
	const RelOptInfo *rel;
	const PxRel *px;
	PxParameters parameters = {0};
	Query write;
	List *conditions = NIL;
	List *returned;
	ListCell *lc;

	if (scan == NULL)
		return false;
	rel = root->simple_rel_array[relid];
	px = px_rel(rel);
	if (!px_sends_all_as_stock(rel) || px_find_scan(px->planning, (Plan *) scan)->access)
		return false;
	Assert(scan->scan.plan.qual == NIL);

	write = *px->level;
	write.commandType = plan->operation;
	if (plan->operation == CMD_UPDATE)
	{
		List *values;
		List *attrs;
		List *bound;

		get_translated_update_targetlist(root, relid, &values, &attrs);
		bound = bound_at_risk(rel, attrs);
		if (!add_assignments(rel, &write, values, attrs, &parameters) ||
			may_move_rows(plan, rel, bound, write.targetList))
			return false;
		read = list_concat_copy(read, bound);
	}
	foreach(lc, scan->fdw_recheck_quals)
		conditions = lappend(conditions, px_close(rel, lfirst(lc), true, &parameters));
	write.jointree = makeFromExpr(write.jointree->fromlist, px_make_quals(conditions));
	returned = px_attrs_read_by(px, read);
	foreach(lc, returned)
		write.returningList =
			lappend(write.returningList,
					px_make_table_var(1, linitial_oid(px->tables), lfirst_int(lc)));

	scan->operation = plan->operation;
	scan->resultRelation = relid;
	scan->fdw_exprs = parameters.args;
	scan->fdw_private = px_make_direct_private(
		print_write(rel, &write, parameters.as_stock), returned, plan->canSetTag);
	return true;
}

/*
 * ------------------------------------------------------------
 * Plans the scan of a foreign table, in postgres_fdw's place.
 * ------------------------------------------------------------
 */

/*
 * No server is asked, whatever use_remote_estimate says.  A table that has no statistics,
 * ours or its shard's, is sized as core sizes a new one.
 */
static void
estimate_size(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	if (rel->tuples < 0)
	{
		rel->pages = PX_UNANALYZED_PAGES;
		rel->tuples =
			floor((double) rel->pages * BLCKSZ /
				  (double) (rel->reltarget->width + MAXALIGN(SizeofHeapTupleHeader)));
	}
	set_baserel_size_estimates(root, rel);
}

static void
add_path_for_estimate(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	add_path(rel, px_make_bare_path(
					  rel, get_baserel_parampathinfo(root, rel, rel->lateral_relids)));
}

static ForeignScan *
plan_for_estimate(PlannerInfo *root, RelOptInfo *rel, Oid table, ForeignPath *path,
				  List *tlist, List *conditions, Plan *outer_plan)
{
	return make_foreignscan(tlist, extract_actual_clauses(conditions, false), rel->relid,
							NIL, NIL, NIL, NIL, NULL);
}

/* Does "tableoid = ANY (constant)" rule the table out? */
static bool
is_ruled_out(const RelOptInfo *rel, Oid table)
{
	ListCell *lc;

	foreach(lc, rel->baserestrictinfo)
	{
		const ScalarArrayOpExpr *test =
			(ScalarArrayOpExpr *) lfirst_node(RestrictInfo, lc)->clause;
		const Var *column = IsA(test, ScalarArrayOpExpr) ? linitial(test->args) : NULL;
		const Const *tables = column ? lsecond(test->args) : NULL;
		Datum *oids;
		bool *nulls;
		int count;

		if (column == NULL || !IsA(column, Var) || (Index) column->varno != rel->relid ||
			column->varattno != TableOidAttributeNumber || !test->useOr ||
			get_opcode(test->opno) != F_OIDEQ || !IsA(tables, Const) ||
			tables->constisnull)
			continue;
		deconstruct_array(DatumGetArrayTypeP(tables->constvalue), OIDOID, sizeof(Oid),
						  true, TYPALIGN_INT, &oids, &nulls, &count);
		while (count > 0 && DatumGetObjectId(oids[count - 1]) != table)
			count--;
		if (count == 0)
			return true;
	}
	return false;
}

/* Returns why the table cannot be sent any keys, or NULL. */
static const char *
reason_against_table(PlannerInfo *root, RelOptInfo *rel)
{
	const PxRel *px = px_rel(rel);
	const char *reason = px_reason_against_use(px->planning, px->use);

	if (reason == NULL)
		reason = px_reason_against_batches(rel);
	if (reason == NULL)
		reason = px_reason_in_locks(root, rel);
	return reason != NULL ? reason : px_reason_against_own_keys(root, rel);
}

static void
describe_table(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	PxRel *px = px_rel(rel);

	px->root = root;
	px->tables = list_make1_oid(table);
	px->use = px_add_use(px->planning, root);
	px->declared = px_declaration_of(table);
	px->facts = px_find_facts(table, px_user_of_rel(rel));
	px->analyzed_rows = rel->tuples;
	px->pull_reason = PX_NO_KEYS;
	px->varno = (int) rel->relid;
	px->level = px_make_level(root->simple_rte_array[rel->relid]);
	px->exclusion = px_exclusion_of(table, rel->serverid);
	px->reason = px->exclusion ? px->exclusion : reason_against_table(root, rel);
}

static void
size_table(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	PxRel *px = px_rel(rel);

	describe_table(root, rel, table);
	if (px_enabled && is_ruled_out(rel, table))
	{
		mark_dummy_rel(rel);
		return;
	}
	if (px_is_replacement(px->planning))
		px_guess_selectivities(rel);
	estimate_size(root, rel, table);
	if (lock_late(root, rel))
		px->reason = reason_against_table(root, rel);
}

/*
 * For min() and max(), core adds IS NOT NULL to a sorted scan.  Beside keys that are
 * known only at run time, that makes it prune away the default partition of a range.
 */
static bool
may_lose_default(PlannerInfo *root, const RelOptInfo *rel)
{
	const RelOptInfo *top = px_partitioned_top(root, rel);
	bool has_null_test = false;
	ListCell *lc;

	if (top == NULL || top->boundinfo == NULL ||
		top->part_scheme->strategy != PARTITION_STRATEGY_RANGE ||
		!partition_bound_has_default(top->boundinfo))
		return false;
	foreach(lc, top->baserestrictinfo)
		has_null_test |= IsA(lfirst_node(RestrictInfo, lc)->clause, NullTest);
	return has_null_test &&
		   px_varies(root, top,
					 (Node *) extract_actual_clauses(top->baserestrictinfo, false));
}

static void
add_paths(PlannerInfo *root, RelOptInfo *rel, Oid table)
{
	ParamPathInfo *lateral = get_baserel_parampathinfo(root, rel, rel->lateral_relids);
	List *paths;
	ListCell *lc;

	paths = list_make1(px_make_path(root, rel, lateral, NIL));
	if (root->query_pathkeys != NIL && !may_lose_default(root, rel))
		paths = lappend(paths, px_make_path(root, rel, lateral, root->query_pathkeys));
	foreach(lc, px_rel(rel)->reason == NULL ? px_parameterizations(root, rel) : NIL)
		paths = lappend(paths, px_make_joined_path(root, rel, lfirst(lc)));
	foreach(lc, px_looks_rows_up(rel) ? px_parameterizations(root, rel) : NIL)
		paths = lappend(paths, px_make_lookup_path(rel, lfirst(lc)));
	foreach(lc, paths)
	{
		if (lfirst(lc) != NULL)
			add_path(rel, lfirst(lc));
	}
}

/* Gives a postgres_fdw table its PxRel.  Without a state, its rows are only estimated. */
void
px_adopt_table(RelOptInfo *rel, PxPlannerState *planning, PxSiblings *siblings)
{
	PxRel *px = palloc(sizeof(PxRel));

	*px = (PxRel){*rel->fdwroutine, planning, siblings};
	px->routine.GetForeignRelSize = planning ? size_table : estimate_size;
	px->routine.GetForeignPaths = planning ? add_paths : add_path_for_estimate;
	px->routine.GetForeignPlan = planning ? px_make_foreign_scan : plan_for_estimate;
	px->routine.IsForeignPathAsyncCapable = NULL;
	px->routine.GetForeignJoinPaths = NULL;
	px->routine.GetForeignUpperPaths = NULL;
	px->routine.PlanDirectModify = planning ? plan_direct_write : NULL;
	rel->fdwroutine = &px->routine;
}

/* Is it a table that px_adopt_table() has given a px_rel()? */
static bool
is_adopted(const RelOptInfo *rel)
{
	return IS_SIMPLE_REL(rel) && rel->fdwroutine != NULL &&
		   rel->fdwroutine->GetForeignRelSize == size_table;
}

/*
 * ------------------------------------------------------------
 * Has a LIMIT over local and foreign partitions read the local ones first.
 *
 * Our scans are never asynchronous, since the members of an Append are asked side by side
 * anyway.  But under postgres_fdw's option async_capable, an Append can also fill a LIMIT
 * from its local members without waiting for any server.  Putting those first does the
 * same.  Without that option, rows keep the order that they have in stock.
 * ------------------------------------------------------------
 */

/* The input of a path that passes rows on one by one; or else the path itself. */
static Path *
source_of(Path *path)
{
	switch (nodeTag(path))
	{
		case T_LimitPath:
			return source_of(((LimitPath *) path)->subpath);
		case T_LockRowsPath:
			return source_of(((LockRowsPath *) path)->subpath);
		case T_ProjectionPath:
			return source_of(((ProjectionPath *) path)->subpath);
		default:
			return path;
	}
}

/* To be called for each final path of a query level.  It changes the path in place. */
void
px_read_local_members_first(Path *path)
{
	AppendPath *append = (AppendPath *) source_of(path);
	List *local = NIL;
	List *remote = NIL;
	bool is_wanted = false;
	ListCell *lc;

	if (!enable_async_append || !IsA(path, LimitPath) || !IsA(append, AppendPath) ||
		append->path.pathkeys != NIL ||
		append->first_partial_path < list_length(append->subpaths))
		return;
	foreach(lc, append->subpaths)
	{
		const RelOptInfo *member = source_of(lfirst(lc))->parent;

		if (OidIsValid(member->serverid))
			remote = lappend(remote, lfirst(lc));
		else
			local = lappend(local, lfirst(lc));
		is_wanted |= is_adopted(member) && px_rel(member)->declared.is_async_capable;
	}
	if (is_wanted)
		append->subpaths = list_concat(local, remote);
}
