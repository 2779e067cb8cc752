/*
 * loops.c
 *	  Pairs each keyed foreign scan with what drives it, and makes it a leaf.
 *
 * This is where a leaf's visibility and demand are answered.
 */
#include "postgres.h"

#include "planner/loops.h"
#include "planner/plan_tree.h"
#include "planner/write_effects.h"
#include "reasons.h"
#include "settings.h"

/* "outer" is the driver around it, or NULL.  "params" are the ids that it sets. */
PxDriver *
px_create_driver(PxDriver *outer, const List *params, bool is_exists)
{
	PxDriver *driver = palloc(sizeof(PxDriver));
	const ListCell *lc;

	*driver = (PxDriver){.outer = outer, .is_exists = is_exists};
	foreach(lc, params)
		driver->params = bms_add_member(driver->params, lfirst_int(lc));
	return driver;
}

static bool
depends_on(const PxDriver *driver, const Bitmapset *params)
{
	return bms_overlap(params, driver->params) || bms_overlap(params, driver->derived);
}

/* Tells the drivers that an InitPlan reads which parameters they thereby change. */
void
px_note_init_plan(PxDriver *innermost, const SubPlan *init, const Bitmapset *reads)
{
	for (PxDriver *driver = innermost; driver != NULL; driver = driver->outer)
	{
		ListCell *lc;

		foreach(lc, depends_on(driver, reads) ? init->setParam : NIL)
			driver->derived = bms_add_member(driver->derived, lfirst_int(lc));
	}
}

/* If the node selects among its children in a way that can be predicted, says so. */
void
px_note_selector(const PxAnalysis *analysis, PxDriver *innermost, const Plan *plan)
{
	Node *exprs =
		innermost ? (Node *) px_selecting_expressions(analysis->statement, plan) : NULL;

	if (exprs == NULL || !px_can_compute_ahead(exprs))
		return;
	for (PxDriver *driver = innermost; driver != NULL; driver = driver->outer)
	{
		driver->selectors = lappend_int(driver->selectors, plan->plan_node_id);
		driver->may_fail |= (px_expression_hazards(exprs) & PX_HAZARD_FAILS) != 0;
	}
}

/* Does a parameter of the scan come from a subquery that depends on a driving row? */
bool
px_reads_derived(const PxDriver *innermost, const PxScan *scan)
{
	Bitmapset *params = px_exec_params_of((Node *) scan->plan->fdw_exprs);

	for (const PxDriver *driver = innermost; driver != NULL; driver = driver->outer)
	{
		if (bms_overlap(params, driver->derived))
			return true;
	}
	return false;
}

static bool
only_returns_columns(const Plan *plan)
{
	return !(px_expression_hazards((Node *) plan->targetlist) &
			 (PX_HAZARD_FAILS | PX_HAZARD_VOLATILE));
}

/* The visibility of a plain scan beneath the driver, which may be NULL. */
PxVisibility
px_visibility_within(const PxDriver *innermost)
{
	for (const PxDriver *driver = innermost; driver != NULL; driver = driver->outer)
	{
		if (!bms_is_empty(driver->params))
			return PX_READ_AT_RESCAN;
	}
	return PX_READ_ONCE;
}

/*
 * Is it a leaf that must see no later write, and yet has no whole table to fall back
 * on?
 */
bool
px_cannot_outlast_write(const PxScan *scan)
{
	return scan->access != NULL && scan->is_joined && scan->access->whole == NULL;
}

/*
 * Stock may hash the table of a join or an EXISTS, and one machine sees no write in
 * either.
 */
static PxVisibility
visibility_of_leaf(const PxDriver *driver, const PxScan *scan)
{
	return scan->is_joined ||
				   (driver->is_exists && scan->access->whole != NULL &&
					px_may_be_hashed(scan->rel->scope, linitial_oid(scan->rel->tables)))
			   ? PX_READ_ONCE
			   : PX_READ_AT_RESCAN;
}

static PxLeafPlan *
make_leaf(const PxDriver *driver, const PxScan *scan, PxConsumer consumer)
{
	ForeignScan *plan = scan->plan;
	PxLeafPlan *leaf = px_make_node(PxLeafPlan);
	int nstock = list_length(plan->fdw_exprs) - list_length(scan->access->keyed->params);

	leaf->access = scan->access;
	leaf->unsent = px_unsent_of(scan);
	leaf->scan_id = plan->scan.plan.plan_node_id;

	/* The keyed query's parameters were there only for core to process. */
	leaf->params = list_copy_tail(plan->fdw_exprs, nstock);
	plan->fdw_exprs = list_truncate(list_copy(plan->fdw_exprs), nstock);
	plan->scan.plan.async_capable = false;

	leaf->visibility = visibility_of_leaf(driver, scan);
	leaf->scan_demand = consumer.may_skip ? PX_POSSIBLE : PX_CERTAIN;
	leaf->row_demand =
		consumer.read_in_part || consumer.may_stop ? PX_POSSIBLE : PX_CERTAIN;
	leaf->table_demand = scan->is_joined ? PX_CERTAIN : PX_POSSIBLE;

	leaf->bound = scan->access->bound;
	if (consumer.first_row_only && plan->scan.plan.qual == NIL)
	{
		leaf->bound = 1;
		leaf->exists_only = consumer.no_columns && only_returns_columns(&plan->scan.plan);
	}
	return leaf;
}

static List *
keys_of_leaf(const PxLeafPlan *leaf)
{
	List *keys = NIL;
	ListCell *lc;

	foreach(lc, leaf->access->key_params)
		keys = lappend(keys, list_nth(leaf->params, lfirst_int(lc)));
	return keys;
}

/* Why the scan's one read must not become many, or NULL. */
static const char *
obstacle_to_rereading(const PxAnalysis *analysis, const PxScan *scan)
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
obstacle_to_locking(const PxAnalysis *analysis, const PxScan *scan, PxConsumer consumer)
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
 * Makes the scan a leaf, or declines it.  It goes to the innermost driver that any of
 * its parameters comes from, so none can change without that driver's inner plan
 * being rescanned.
 */
void
px_claim_scan(const PxAnalysis *analysis, PxDriver *innermost, const PxScan *scan,
			  PxConsumer consumer)
{
	PlannedStmt *statement = analysis->statement;
	Bitmapset *params = px_exec_params_of((Node *) scan->plan->fdw_exprs);
	PxDriver *driver = innermost;

	Assert(scan->access != NULL);
	while (driver != NULL && !depends_on(driver, params))
		driver = driver->outer;
	if (driver == NULL || bms_overlap(params, driver->derived))
	{
		px_decline(scan, driver ? PX_KEY_FROM_SUBQUERY : PX_NO_DRIVER);
		return;
	}

	if (obstacle_to_rereading(analysis, scan) != NULL)
	{
		px_decline(scan, obstacle_to_rereading(analysis, scan));
		return;
	}

	if (obstacle_to_locking(analysis, scan, consumer) != NULL)
	{
		px_decline(scan, obstacle_to_locking(analysis, scan, consumer));
		return;
	}

	if (driver->scans == NIL)
	{
		/* A slot of no type is one that parallel query does not try to copy. */
		driver->link_param = list_length(statement->paramExecTypes);
		statement->paramExecTypes = lappend_oid(statement->paramExecTypes, InvalidOid);
	}
	consumer.may_skip |= driver != innermost;
	driver->scans = lappend(driver->scans, unconstify(PxScan *, scan));
	driver->leaves = lappend(driver->leaves, make_leaf(driver, scan, consumer));
	driver->may_fail |=
		(px_expression_hazards((Node *) keys_of_leaf(llast(driver->leaves))) &
		 PX_HAZARD_FAILS) != 0;
}

/* Records that a read-ahead has been given this feed for the driver. */
void
px_note_fed(PxDriver *driver, const PxFeedPlan *feed)
{
	driver->is_fed = true;
	driver->feed_may_fail |= feed->may_fail;
}

/*
 * "is_certain" says that the subquery is run for every row of a read-ahead that feeds it.
 */
void
px_note_call(PxDriver *driver, const SubPlan *subplan, bool is_certain)
{
	driver->is_scalar = subplan->subLinkType == EXPR_SUBLINK;
	driver->may_be_spared |= !is_certain;
}

/*
 * To be called once the driver has been fed.  "is_alone" says that the statement has no
 * other foreign scan.
 *
 * A shard's own foreign table may hide a volatile function on a further server.  It can
 * still be sent a batch that holds just the reads that stock would make: those of a
 * scalar subquery which every row runs, with nothing between two of them that could
 * notice.
 */
void
px_settle_certainty(const PxAnalysis *analysis, const PxDriver *driver, bool is_alone)
{
	bool is_certain = is_alone && driver->is_scalar && driver->is_one_scan &&
					  !driver->may_be_spared && driver->outer == NULL &&
					  analysis->effects < PX_EFFECTS_SETTINGS &&
					  !px_may_pause(analysis->cursor_options);
	ListCell *scan;
	ListCell *leaf;

	forboth(scan, driver->scans, leaf, driver->leaves)
	{
		const PxRel *rel = ((PxScan *) lfirst(scan))->rel;

		((PxLeafPlan *) lfirst(leaf))->keys_are_certain =
			is_certain && rel->subtree == NULL;
		if (!is_certain && rel->facts != NULL && rel->facts->is_foreign)
			px_decline(lfirst(scan), px_because(PX_VOLATILE_VIEW, rel->declared.name));
	}
}

/* Has whatever feeds the driver also feed one within it, as the relay says. */
void
px_add_relay(PxDriver *driver, PxFeedPlan *relay)
{
	driver->relays = lappend(driver->relays, relay);
}

/* Is there any use in reading its driving rows ahead? */
bool
px_needs_feed(const PxDriver *driver)
{
	return driver->scans != NIL || driver->relays != NIL;
}

/* Declines all of the driver's scans, and its relays. */
void
px_decline_driver(const PxAnalysis *analysis, const PxDriver *driver, const char *reason)
{
	ListCell *lc;

	foreach(lc, driver->scans)
		px_decline(lfirst(lc), reason);
	if (driver->relays != NIL)
		px_forgo(analysis->scope, PX_RELAYS);
}

/* Could stock have hashed every table that the driver sends keys to? */
bool
px_drives_join(const PxDriver *driver)
{
	ListCell *lc;

	foreach(lc, driver->scans)
	{
		if (!((PxScan *) lfirst(lc))->is_joined)
			return false;
	}
	return driver->scans != NIL;
}

/* Does stock compute all the driving rows, however early the query stops? */
bool
px_may_fail_early(const PxDriver *driver)
{
	ListCell *lc;

	foreach(lc, driver->scans)
	{
		if (!px_errors_are_waived(lfirst(lc)))
			return false;
	}
	return driver->scans != NIL;
}

/* The expressions that make up the keys of all its leaves. */
List *
px_keys_of(const PxDriver *driver)
{
	List *keys = NIL;
	ListCell *lc;

	foreach(lc, driver->leaves)
		keys = list_concat(keys, keys_of_leaf(lfirst(lc)));
	return keys;
}

/* The same for one scan; NIL if it is not one of its leaves. */
List *
px_keys_of_scan(const PxDriver *driver, const PxScan *scan)
{
	ListCell *own;
	ListCell *leaf;

	forboth(own, driver->scans, leaf, driver->leaves)
	{
		if (lfirst(own) == scan)
			return keys_of_leaf(lfirst(leaf));
	}
	return NIL;
}

/* Returns the driver's inner plan with a PxRescan on top. */
Plan *
px_serve(const PxAnalysis *analysis, PxDriver *driver, Plan *inner, bool is_semi_join)
{
	PxRescanPlan *rescan = px_make_node(PxRescanPlan);
	bool broadcast = is_semi_join && px_enable_bc2host;
	bool partitioned = false;
	ListCell *scan;
	ListCell *leaf;

	Assert(driver->scans != NIL);
	forboth(scan, driver->scans, leaf, driver->leaves)
	{
		broadcast &= ((PxLeafPlan *) lfirst(leaf))->exists_only;
		partitioned |= ((PxScan *) lfirst(scan))->is_partition;
	}
	driver->is_one_scan =
		px_find_scan(analysis->scope, inner) != NULL && inner->qual == NIL;
	rescan->leaves = driver->leaves;
	rescan->selectors = driver->selectors;
	rescan->effects = analysis->effects;
	rescan->link_param = driver->link_param;
	rescan->may_fail = driver->may_fail;
	if (broadcast)
		rescan->mode = PX_MODE_BC2HOST;
	else
		rescan->mode = partitioned ? PX_MODE_PX_BATCH_RESCAN : PX_MODE_BATCH_JOIN;
	if (!broadcast && !(partitioned ? px_enable_px_batch_rescan : px_enable_batch_join))
		px_decline_driver(analysis, driver, PX_MODE_DISABLED);

	/* It would only cache what is cached already. */
	if (IsA(inner, Memoize) && px_find_scan(analysis->scope, inner->lefttree) != NULL)
		inner = inner->lefttree;
	return px_put_rescan_above(analysis->scope, inner, rescan);
}
