/*
 * pace.c
 *	  Fills in a PxReadAheadPlan, from its consumer's demand and its rows' hazards.
 */
#include "postgres.h"

#include <math.h>

#include "planner/analyze/tree.h"
#include "planner/finish/pace.h"
#include "reasons.h"

/* Allows for a LIMIT's need being underestimated, at the price of a few keys. */
#define NEED_MARGIN 1.5

/* A plan of this cost takes about as long as a few round trips. */
#define CHEAP_PLAN_COST 2000

static bool
scans_a_table(const Plan *plan)
{
	switch (nodeTag(plan))
	{
		case T_SeqScan:
		case T_SampleScan:
		case T_IndexScan:
		case T_IndexOnlyScan:
		case T_BitmapHeapScan:
		case T_TidScan:
		case T_TidRangeScan:
			return true;
		default:
			return px_is_custom_scan(plan, PX_READ_AHEAD_NAME) &&
				   px_private(PxReadAheadPlan, plan)->poses_as_scan;
	}
}

/* Would WHERE CURRENT OF find a table's scan by looking through the node? */
static bool
leads_to_scan(Plan *plan)
{
	ListCell *lc;

	if (!IsA(plan, Append) && !IsA(plan, SubqueryScan) && !IsA(plan, Result) &&
		!IsA(plan, Limit))
		return false;
	foreach(lc, px_child_links(plan))
	{
		if (scans_a_table(*(Plan **) lfirst(lc)) || leads_to_scan(*(Plan **) lfirst(lc)))
			return true;
	}
	return false;
}

/* Why the read-ahead cannot do what is asked of its child besides giving rows. */
static const char *
obstacle_to_standing_in(const PxAnalysis *analysis, Plan *child, PxConsumer consumer)
{
	if (consumer.needs_mark)
		return PX_NO_DRIVER;
	if (consumer.current_of && leads_to_scan(child))
		return PX_CURSOR;

	/* Stepping back must find the same rows again. */
	if (consumer.moves_backward &&
		(px_driving_hazards(analysis, child, false) & PX_HAZARD_MUTABLE))
		return PX_CURSOR;
	return NULL;
}

/* Would too few rows be certain to make a batch of? */
static bool
has_uncertain_rows(const PxAnalysis *analysis, const Plan *read_ahead,
				   const PxDriver *driver, PxConsumer consumer)
{
	bool is_cursor = (analysis->cursor_options & CURSOR_OPT_FAST_PLAN) != 0;

	/* A filter's last rows would go one a trip, where stock may hash an EXISTS. */
	if (consumer.may_stop &&
		(!consumer.limit_is_certain || (read_ahead->qual != NIL && driver->is_exists)))
		return true;
	return consumer.client_paced && is_cursor && !consumer.row_for_row;
}

static const char *
blame(const char *reason, const PxAnalysis *analysis, const Plan *read_ahead,
	  PxHazards hazard)
{
	return px_because(reason, px_driving_culprit(analysis, read_ahead->lefttree, hazard));
}

/* Why the rows must not be read ahead, or too few could be to make a batch. */
static const char *
obstacle_to_reading(const PxAnalysis *analysis, const Plan *read_ahead,
					const PxDriver *driver, PxConsumer consumer, PxHazards hazards)
{
	if (hazards & PX_HAZARD_VOLATILE)
		return blame(PX_VOLATILE, analysis, read_ahead, PX_HAZARD_VOLATILE);
	if ((hazards & PX_HAZARD_MUTABLE) && analysis->effects >= PX_EFFECTS_SETTINGS)
		return blame(PX_CHANGES_INPUT, analysis, read_ahead, PX_HAZARD_MUTABLE);
	if ((hazards & PX_HAZARD_FAILS) &&
		has_uncertain_rows(analysis, read_ahead, driver, consumer))
		return blame(PX_MAY_STOP, analysis, read_ahead, PX_HAZARD_FAILS);
	return NULL;
}

static bool
rejects_rows(Plan *plan)
{
	ListCell *lc;

	if (px_reads_all_input_first(plan))
		return false;
	foreach(lc, px_child_links(plan))
	{
		if (rejects_rows(*(Plan **) lfirst(lc)))
			return true;
	}
	return plan->qual != NIL || px_is_join(plan);
}

/*
 * The row that follows the last one needed may be nowhere in a large table.  So a dear
 * plan that rejects rows is read no further than is certain, if that makes a batch.
 */
static PxLookahead
lookahead_for(Plan *child, PxConsumer consumer, PxHazards hazards)
{
	bool has_certain_rows =
		consumer.may_stop ? consumer.limit_is_certain : consumer.row_for_row;

	if ((hazards & PX_HAZARD_FAILS) ||
		(has_certain_rows && child->total_cost > CHEAP_PLAN_COST && rejects_rows(child)))
		return PX_LOOK_AT_CERTAIN_ROWS;
	return (hazards & PX_HAZARD_MUTABLE) ? PX_LOOK_UNLESS_PACED : PX_LOOK_FREELY;
}

static PxPacing
pacing_of(PxConsumer consumer)
{
	if (!consumer.client_paced)
		return PX_NOT_PACED;
	return consumer.row_for_row ? PX_PACED_ROW_FOR_ROW : PX_PACED_LOOSELY;
}

/* Says how far the read-ahead may go for the driver, or declines the driver's scans. */
void
px_set_pace(const PxAnalysis *analysis, Plan *read_ahead, const PxDriver *driver,
			PxConsumer consumer)
{
	PxReadAheadPlan *plan = px_private(PxReadAheadPlan, read_ahead);
	Plan *child = read_ahead->lefttree;
	PxHazards hazards = px_driving_hazards(analysis, child, px_drives_join(driver));
	const char *obstacle = obstacle_to_standing_in(analysis, child, consumer);

	if (px_may_fail_early(driver))
		hazards &= ~PX_HAZARD_FAILS;
	if (obstacle == NULL)
		obstacle = obstacle_to_reading(analysis, read_ahead, driver, consumer, hazards);
	if (obstacle != NULL)
		px_decline_driver(analysis, driver, obstacle);

	/* With several drivers, the strictest decides. */
	plan->lookahead = Max(plan->lookahead, lookahead_for(child, consumer, hazards));
	plan->demand = consumer.may_stop ? PX_POSSIBLE : PX_CERTAIN;
	plan->pacing = pacing_of(consumer);
	plan->least_rows = consumer.limit_is_certain ? consumer.limit : NIL;
	plan->most_rows =
		consumer.limit_is_bound && read_ahead->qual == NIL ? consumer.limit : NIL;
	plan->expected_rows =
		(int) Min(ceil(consumer.fraction * child->plan_rows * NEED_MARGIN), INT_MAX);
	plan->poses_as_scan = consumer.current_of && scans_a_table(child);
	if (consumer.moves_backward)
		((CustomScan *) read_ahead)->flags |= CUSTOMPATH_SUPPORT_BACKWARD_SCAN;
}

/* Might the consumer be spared an error, in a row that it does not ask for? */
bool
px_may_spare_errors(const PxAnalysis *analysis, Plan *plan, PxConsumer consumer)
{
	bool is_cursor = (analysis->cursor_options & CURSOR_OPT_FAST_PLAN) != 0;

	return (consumer.may_stop || (consumer.client_paced && is_cursor)) &&
		   (px_driving_hazards(analysis, plan, true) & PX_HAZARD_FAILS) != 0;
}

/* Has the read-ahead serve one more PxRescan. */
void
px_add_feed(Plan *read_ahead, PxFeedPlan *feed)
{
	PxReadAheadPlan *plan = px_private(PxReadAheadPlan, read_ahead);

	plan->feeds = lappend(plan->feeds, feed);
}
