/*
 * loops.c
 *	  Pairs each keyed foreign scan with the loop that sets its parameters, and makes it a
 *	  batched scan.
 *
 * A scan belongs to the innermost loop that any of its parameters comes from, so its key
 * cannot change unless that loop's PxRescan is rescanned.  Its visibility and demand are
 * answered here.
 *
 * A keyed scan gives the right rows only beneath its PxRescan, and changes to the plan
 * are never undone.  So wherever a scan proves unfit, its batching is disabled, which has
 * the whole plan thrown away and made again.
 */
#include "postgres.h"

#include "planner/loops.h"
#include "planner/plan_tree.h"
#include "planner/write_effects.h"
#include "reasons.h"
#include "settings.h"

/*
 * Makes a loop.  "outer" is the one around it, or NULL.  "params" are the ids that it
 * sets.
 */
PxLoop *
px_create_loop(PxLoop *outer, const List *params, bool is_exists)
{
	PxLoop *loop = palloc(sizeof(PxLoop));
	const ListCell *lc;

	*loop = (PxLoop){.outer = outer, .is_exists = is_exists};
	foreach(lc, params)
		loop->params = bms_add_member(loop->params, lfirst_int(lc));
	return loop;
}

static bool
depends_on(const PxLoop *loop, const Bitmapset *params)
{
	return bms_overlap(params, loop->params) || bms_overlap(params, loop->derived);
}

/*
 * For each loop whose parameters the InitPlan reads, records the InitPlan's results as
 * derived from that loop.
 */
void
px_note_init_plan(PxLoop *innermost, const SubPlan *init, const Bitmapset *reads)
{
	for (PxLoop *loop = innermost; loop != NULL; loop = loop->outer)
	{
		ListCell *lc;

		foreach(lc, depends_on(loop, reads) ? init->setParam : NIL)
			loop->derived = bms_add_member(loop->derived, lfirst_int(lc));
	}
}

/* If the node selects among its children in a way that can be predicted, says so. */
void
px_note_pruning_node(const PxAnalysis *analysis, PxLoop *innermost, const Plan *plan)
{
	Node *exprs =
		innermost ? (Node *) px_selecting_expressions(analysis->statement, plan) : NULL;

	if (exprs == NULL || !px_can_compute_ahead(exprs))
		return;
	for (PxLoop *loop = innermost; loop != NULL; loop = loop->outer)
	{
		loop->pruning_nodes = lappend_int(loop->pruning_nodes, plan->plan_node_id);
		loop->may_fail |= (px_expression_effects(exprs) & PX_EFFECT_FAILS) != 0;
	}
}

/* Does a parameter of the scan come from a subquery that depends on an outer row? */
bool
px_reads_derived(const PxLoop *innermost, const PxScan *scan)
{
	Bitmapset *params = px_exec_params_of((Node *) scan->plan->fdw_exprs);

	for (const PxLoop *loop = innermost; loop != NULL; loop = loop->outer)
	{
		if (bms_overlap(params, loop->derived))
			return true;
	}
	return false;
}

static bool
only_returns_columns(const Plan *plan)
{
	return !(px_expression_effects((Node *) plan->targetlist) &
			 (PX_EFFECT_FAILS | PX_EFFECT_VOLATILE));
}

/* The visibility of an unbatched scan beneath the loop, which may be NULL. */
PxVisibility
px_visibility_within(const PxLoop *innermost)
{
	for (const PxLoop *loop = innermost; loop != NULL; loop = loop->outer)
	{
		if (!bms_is_empty(loop->params))
			return PX_READ_AT_RESCAN;
	}
	return PX_READ_ONCE;
}

/*
 * Is it a batched scan that must see no write between two keys of a join, and yet cannot
 * go on from one read of its table?  So it is if it has no query without keys, or if its
 * other keys would have it read afresh.
 */
bool
px_cannot_outlast_write(const PxScan *scan)
{
	return scan->access != NULL && scan->has_joined_key &&
		   (!scan->is_joined || scan->access->whole == NULL);
}

/*
 * Stock may hash the table of a join or an EXISTS, and one machine sees no write in
 * either.
 */
static PxVisibility
visibility_of_batched_scan(const PxLoop *loop, const PxScan *scan)
{
	return scan->is_joined || (loop->is_exists && scan->access->whole != NULL &&
							   px_may_be_hashed(scan->rel->planning,
												linitial_oid(scan->rel->tables)))
			   ? PX_READ_ONCE
			   : PX_READ_AT_RESCAN;
}

static PxBatchedScanPlan *
make_batched_scan(const PxLoop *loop, const PxScan *scan, PxConsumer consumer)
{
	ForeignScan *plan = scan->plan;
	PxBatchedScanPlan *batched = px_make_node(PxBatchedScanPlan);
	int nstock = list_length(plan->fdw_exprs) - list_length(scan->access->keyed->params);

	Assert(nstock >= 0);
	batched->access = scan->access;
	batched->unsent = px_unsent_of(scan);
	batched->scan_id = plan->scan.plan.plan_node_id;

	/* The keyed query's parameters were there only for core to process. */
	batched->params = list_copy_tail(plan->fdw_exprs, nstock);
	plan->fdw_exprs = list_truncate(list_copy(plan->fdw_exprs), nstock);
	plan->scan.plan.async_capable = false;

	batched->visibility = visibility_of_batched_scan(loop, scan);
	batched->scan_demand = consumer.may_skip ? PX_POSSIBLE : PX_CERTAIN;
	batched->row_demand =
		consumer.read_in_part || consumer.may_stop ? PX_POSSIBLE : PX_CERTAIN;
	batched->table_demand = scan->is_joined ? PX_CERTAIN : PX_POSSIBLE;

	batched->bound = scan->access->bound;
	if (consumer.first_row_only && plan->scan.plan.qual == NIL)
	{
		batched->bound = 1;
		batched->exists_only =
			consumer.no_columns && only_returns_columns(&plan->scan.plan);
	}
	return batched;
}

static List *
keys_of_batched_scan(const PxBatchedScanPlan *batched)
{
	List *keys = NIL;
	ListCell *lc;

	foreach(lc, batched->access->key_params)
		keys = lappend(keys, list_nth(batched->params, lfirst_int(lc)));
	return keys;
}

/* Why the scan's one read must not become many, or NULL. */
static const char *
reason_against_rereading(const PxAnalysis *analysis, const PxScan *scan)
{
	if (px_cannot_outlast_write(scan) && px_may_be_overtaken(analysis))
		return PX_MAY_BE_OVERTAKEN;
	if (scan->rewrite == 0)
		return NULL;
	if (analysis->effects >= PX_EFFECTS_SETTINGS)
		return PX_CHANGES_INPUT;
	return px_may_be_overtaken(analysis) ? PX_CURSOR : NULL;
}

/* A batch that locks has no savepoint, so its errors are final and its locks stay. */
static const char *
reason_against_locking(const PxAnalysis *analysis, const PxScan *scan,
					   PxConsumer consumer)
{
	const PxAccessPlan *access = scan->access;
	bool is_cursor = (analysis->cursor_options & CURSOR_OPT_FAST_PLAN) != 0;

	if (access->locking == PX_NO_LOCK)
		return NULL;
	if (!scan->is_joined || access->whole == NULL)
		return PX_LOCKED;
	if (access->locking != PX_LOCK_TO_WRITE &&
		(consumer.may_stop || consumer.may_skip || (consumer.client_paced && is_cursor) ||
		 access->may_fail || access->key_demand == PX_POSSIBLE))
		return PX_LOCKED;
	return NULL;
}

/*
 * Makes the scan a batched scan, or disables that.  It goes to the innermost loop that
 * any of its parameters comes from, so none can change without that loop's inner plan
 * being rescanned.
 */
void
px_claim_scan(const PxAnalysis *analysis, PxLoop *innermost, const PxScan *scan,
			  PxConsumer consumer)
{
	PlannedStmt *statement = analysis->statement;
	Bitmapset *params = px_exec_params_of((Node *) scan->plan->fdw_exprs);
	PxLoop *loop = innermost;

	Assert(scan->access != NULL);
	while (loop != NULL && !depends_on(loop, params))
		loop = loop->outer;
	if (loop == NULL || bms_overlap(params, loop->derived))
	{
		px_disable_batching(scan, loop ? PX_KEY_FROM_SUBQUERY : PX_NO_LOOP);
		return;
	}

	if (reason_against_rereading(analysis, scan) != NULL)
	{
		px_disable_batching(scan, reason_against_rereading(analysis, scan));
		return;
	}

	if (reason_against_locking(analysis, scan, consumer) != NULL)
	{
		px_disable_batching(scan, reason_against_locking(analysis, scan, consumer));
		return;
	}

	if (loop->scans == NIL)
	{
		/* A slot of no type is one that parallel query does not try to copy. */
		loop->link_param = list_length(statement->paramExecTypes);
		statement->paramExecTypes = lappend_oid(statement->paramExecTypes, InvalidOid);
	}
	consumer.may_skip |= loop != innermost;
	loop->scans = lappend(loop->scans, unconstify(PxScan *, scan));
	loop->batched_scans =
		lappend(loop->batched_scans, make_batched_scan(loop, scan, consumer));
	loop->may_fail |= (px_expression_effects(
						   (Node *) keys_of_batched_scan(llast(loop->batched_scans))) &
					   PX_EFFECT_FAILS) != 0;
}

/* Records that a read-ahead has been given this key source for the loop. */
void
px_note_fed(PxLoop *loop, const PxKeySourcePlan *key_source)
{
	loop->is_fed = true;
	loop->key_source_may_fail |= key_source->may_fail;
}

/*
 * Records a use of the loop's subquery.  "is_certain" says that it is run for every row
 * of a read-ahead that feeds it.
 */
void
px_note_call(PxLoop *loop, const SubPlan *subplan, bool is_certain)
{
	loop->is_scalar = subplan->subLinkType == EXPR_SUBLINK;
	loop->may_be_spared |= !is_certain;
}

/*
 * To be called once the loop has its key sources.  "is_alone" says that the statement has
 * no other foreign scan.
 *
 * A shard's own foreign table may hide a volatile function on a further server.  It can
 * still be sent a batch that holds just the reads that stock would make: those of a
 * scalar subquery which every row runs, with nothing between two of them that could
 * notice.
 */
void
px_settle_certainty(const PxAnalysis *analysis, const PxLoop *loop, bool is_alone)
{
	bool is_certain = is_alone && loop->is_scalar && loop->is_one_scan &&
					  !loop->may_be_spared && loop->outer == NULL &&
					  analysis->effects < PX_EFFECTS_SETTINGS &&
					  !px_may_pause(analysis->cursor_options);
	ListCell *scan;
	ListCell *batched;

	forboth(scan, loop->scans, batched, loop->batched_scans)
	{
		const PxRel *rel = ((PxScan *) lfirst(scan))->rel;

		((PxBatchedScanPlan *) lfirst(batched))->keys_are_certain =
			is_certain && rel->subtree == NULL;
		if (!is_certain && rel->facts != NULL && rel->facts->is_foreign)
			px_disable_batching(lfirst(scan),
								px_because(PX_VOLATILE_VIEW, rel->declared.name));
	}
}

/* Has whatever feeds the loop also feed one within it, as the relay says. */
void
px_add_relay(PxLoop *loop, PxKeySourcePlan *relay)
{
	loop->relays = lappend(loop->relays, relay);
}

/* Is there any use in reading its outer rows ahead? */
bool
px_needs_key_source(const PxLoop *loop)
{
	return loop->scans != NIL || loop->relays != NIL;
}

/* Disables batching for all of the loop's scans, and its relays. */
void
px_disable_loop(const PxAnalysis *analysis, const PxLoop *loop, const char *reason)
{
	ListCell *lc;

	foreach(lc, loop->scans)
		px_disable_batching(lfirst(lc), reason);
	if (loop->relays != NIL)
		px_disable_feature(analysis->planning, PX_RELAYS);
}

/* Could stock have hashed every table that the loop sends keys to? */
bool
px_drives_join(const PxLoop *loop)
{
	ListCell *lc;

	foreach(lc, loop->scans)
	{
		if (!((PxScan *) lfirst(lc))->is_joined)
			return false;
	}
	return loop->scans != NIL;
}

/* Does stock compute all the outer rows, however early the query stops? */
bool
px_loop_errors_are_waived(const PxLoop *loop)
{
	ListCell *lc;

	foreach(lc, loop->scans)
	{
		if (!px_errors_are_waived(lfirst(lc)))
			return false;
	}
	return loop->scans != NIL;
}

/* The expressions that make up the keys of all its batched scans. */
List *
px_keys_of(const PxLoop *loop)
{
	List *keys = NIL;
	ListCell *lc;

	foreach(lc, loop->batched_scans)
		keys = list_concat(keys, keys_of_batched_scan(lfirst(lc)));
	return keys;
}

/* The same for one scan; NIL if it is not one of its batched scans. */
List *
px_keys_of_scan(const PxLoop *loop, const PxScan *scan)
{
	ListCell *own;
	ListCell *batched;

	forboth(own, loop->scans, batched, loop->batched_scans)
	{
		if (lfirst(own) == scan)
			return keys_of_batched_scan(lfirst(batched));
	}
	return NIL;
}

/* Returns the loop's inner plan with a PxRescan on top. */
Plan *
px_serve_loop(const PxAnalysis *analysis, PxLoop *loop, Plan *inner, bool is_semi_join)
{
	PxRescanPlan *rescan = px_make_node(PxRescanPlan);
	bool broadcast = is_semi_join && px_enable_bc2host;
	bool partitioned = false;
	ListCell *scan;
	ListCell *batched;

	Assert(loop->scans != NIL);
	Assert(list_length(loop->scans) == list_length(loop->batched_scans));
	forboth(scan, loop->scans, batched, loop->batched_scans)
	{
		broadcast &= ((PxBatchedScanPlan *) lfirst(batched))->exists_only;
		partitioned |= ((PxScan *) lfirst(scan))->is_partition;
	}
	loop->is_one_scan =
		px_find_scan(analysis->planning, inner) != NULL && inner->qual == NIL;
	rescan->batched_scans = loop->batched_scans;
	rescan->pruning_nodes = loop->pruning_nodes;
	rescan->effects = analysis->effects;
	rescan->link_param = loop->link_param;
	rescan->may_fail = loop->may_fail;
	if (broadcast)
		rescan->mode = PX_MODE_BC2HOST;
	else
		rescan->mode = partitioned ? PX_MODE_PX_BATCH_RESCAN : PX_MODE_BATCH_JOIN;
	if (!broadcast && !(partitioned ? px_enable_px_batch_rescan : px_enable_batch_join))
		px_disable_loop(analysis, loop, PX_MODE_DISABLED);

	/* It would only cache what is cached already. */
	if (IsA(inner, Memoize) && px_find_scan(analysis->planning, inner->lefttree) != NULL)
		inner = inner->lefttree;
	return px_put_rescan_above(analysis->planning, inner, rescan);
}
