/*
 * readahead.c
 *	  The PxReadAhead node: buffers driving rows, so that later keys are known.
 *
 * It returns its child's rows in their order.  When it has taken a SubPlan over
 * from the child, it also applies the qual or the projection that holds it.
 *
 * The buffer is bounded by work_mem.  If the consumer may stop early the buffer
 * starts small and grows, and if reading a needless row could be noticed it
 * holds only rows that are certain to be asked for.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "utils/memutils.h"

#include "exec/exec.h"
#include "exec/state.h"
#include "exec/support/activity.h"

/* Enough that a batch is rarely cut short by the buffer's end, though keys repeat. */
#define ROWS_PER_KEY 32
#define MIN_BUFFER_ROWS 4096
#define FIRST_STRIDE 16
#define STRIDE_GROWTH 4

/* At most this many driving rows are expected for each that has been read. */
#define MOST_GROWTH 8

static PxFeed *
create_feed(PxReadAheadState *state, const PxFeedPlan *plan)
{
	PxFeed *feed = palloc0(sizeof(PxFeed));
	ListCell *lc;

	feed->plan = plan;
	feed->driver = state;
	feed->args = ExecInitExprList(plan->args, NULL);
	feed->arg_reads = px_exec_params_of((Node *) plan->args);
	feed->guard = plan->guard ? ExecInitQual(list_make1(plan->guard), NULL) : NULL;
	feed->guard_reads = px_exec_params_of((Node *) plan->guard);
	foreach(lc, plan->sources)
	{
		PxSource *source = palloc0(sizeof(PxSource));

		source->plan = lfirst(lc);
		feed->sources = lappend(feed->sources, source);
	}
	return feed;
}

static bool
passes_columns_through(const List *tlist, int ncolumns)
{
	const ListCell *lc;

	foreach(lc, tlist)
	{
		const Expr *expr = lfirst_node(TargetEntry, lc)->expr;

		if (!IsA(expr, Var) ||
			((const Var *) expr)->varattno != foreach_current_index(lc) + 1)
			return false;
	}
	return list_length(tlist) == ncolumns;
}

static void
forget_rows(PxReadAheadState *state)
{
	ListCell *lc;

	ExecClearTuple(state->row_slot);
	ExecClearTuple(state->peek_slot);
	ExecClearTuple(state->css.ss.ss_ScanTupleSlot);
	MemoryContextReset(state->buffer_memory);
	state->nrows = state->position = 0;
	foreach(lc, state->feeds)
		((PxFeed *) lfirst(lc))->next_row = 0;
}

static void
start_over(PxReadAheadState *state)
{
	forget_rows(state);
	state->rows_read = state->rows_returned = 0;

	/* A consumer that took every row last time will probably do so again. */
	if (!state->consumed)
		state->stride =
			state->plan->expected_need > 0 ? state->plan->expected_need : FIRST_STRIDE;
	state->exhausted = state->consumed = false;
}

static void
begin_read_ahead(CustomScanState *node, EState *estate, int eflags)
{
	PxReadAheadState *state = (PxReadAheadState *) node;
	PlanState *ps = &node->ss.ps;
	TupleDesc tupdesc;
	ListCell *lc;

	Assert(!(eflags & EXEC_FLAG_MARK));
	outerPlanState(ps) = ExecInitNode(outerPlan(ps->plan), estate, eflags);
	tupdesc = ExecGetResultType(outerPlanState(ps));

	state->plan = px_private(PxReadAheadPlan, ps->plan);
	state->row_slot = ExecInitExtraTupleSlot(estate, tupdesc, &TTSOpsMinimalTuple);
	state->peek_slot = ExecInitExtraTupleSlot(estate, tupdesc, &TTSOpsMinimalTuple);
	state->peek_context = CreateExprContext(estate);
	state->buffer_memory = AllocSetContextCreate(
		estate->es_query_cxt, "pxrescan driving rows", ALLOCSET_DEFAULT_SIZES);
	state->limit = ExecInitExprList(state->plan->limit, NULL);
	state->capacity = FIRST_STRIDE;
	state->rows = palloc(state->capacity * sizeof(PxDrivingRow));
	foreach(lc, state->plan->feeds)
		state->feeds = lappend(state->feeds, create_feed(state, lfirst(lc)));

	/* An empty target list matches the empty scan tuple, so it got no projection. */
	state->is_projection = !passes_columns_through(ps->plan->targetlist, tupdesc->natts);
	if (state->is_projection && ps->ps_ProjInfo == NULL)
		ExecAssignProjectionInfo(ps, NULL);
	ps->resultopsset = ps->resultopsfixed = true;
	ps->resultops = state->is_projection ? &TTSOpsVirtual : &TTSOpsMinimalTuple;
	if (state->plan->poses_as_scan)
		px_pose_as_scan(state);
	start_over(state);
}

/* The inner side of a join is begun after this node, so this waits for a row. */
static void
link_feeds(PxReadAheadState *state)
{
	ListCell *lc;

	foreach(lc, state->feeds)
	{
		PxFeed *feed = lfirst(lc);

		feed->rescan = px_linked_rescan(state->css.ss.ps.state, feed->plan->link_param);
	}
	state->linked = true;
}

/* The Limit node has computed the same, so this cannot fail.  -1 is no limit. */
static int64
compute_limit(PxReadAheadState *state)
{
	int64 total = 0;
	ListCell *lc;

	foreach(lc, state->limit)
	{
		bool isnull;
		Datum term = ExecEvalExprSwitchContext(lfirst(lc), state->peek_context, &isnull);

		if (isnull ? foreach_current_index(lc) == 0 : DatumGetInt64(term) > INT_MAX)
			return -1;
		total += isnull ? 0 : DatumGetInt64(term);
	}
	return total;
}

static int64
most_useful_rows(const PxReadAheadState *state)
{
	int64 rows = 1;
	ListCell *lc;

	foreach(lc, state->css.ss.ps.state->es_epq_active == NULL ? state->feeds : NIL)
	{
		const PxRescanState *rescan = ((PxFeed *) lfirst(lc))->rescan;

		if (rescan != NULL)
			rows = Max(rows, Max((int64) px_key_limit(rescan->plan->mode) * ROWS_PER_KEY,
								 MIN_BUFFER_ROWS));
	}
	return rows;
}

/* -1 if it wants them all. */
static int64
rows_wanted_by_client(const PxReadAheadState *state)
{
	return state->plan->client_paced ? px_rows_still_wanted(state->css.ss.ps.state) : -1;
}

static int64
rows_to_buffer(PxReadAheadState *state)
{
	const PxReadAheadPlan *plan = state->plan;
	int64 wanted = rows_wanted_by_client(state);
	int64 limit = state->limit != NIL ? compute_limit(state) : -1;
	int64 left = limit >= 0 ? limit - state->rows_returned : PG_INT64_MAX;
	int64 most = most_useful_rows(state);
	int64 rows = most;

	/* A Limit would have told a Sort beneath, but cannot reach it through this node. */
	if (plan->limit_is_bound && limit >= 0)
	{
		most = Min(most, left);
		if (state->rows_returned == 0)
			ExecSetTupleBound(limit, outerPlanState(state));
	}

	if (plan->may_stop)
		rows = plan->limit_is_certain ? left : 1;
	if (wanted >= 0)
		rows = plan->row_for_row ? Min(rows, wanted) : 1;
	if (rows < most && plan->harmless && (wanted < 0 || plan->steady))
	{
		rows = Min(Max(Max(rows, wanted), state->stride), most);
		state->stride = rows * STRIDE_GROWTH;
	}
	return Max(1, Min(rows, most));
}

static void
refill(PxReadAheadState *state, int64 limit)
{
	PlanState *child = outerPlanState(state);
	Size bytes = 0;

	forget_rows(state);

	while (state->nrows < limit && bytes < (Size) work_mem * 1024)
	{
		TupleTableSlot *slot = ExecProcNode(child);
		MemoryContext caller;

		if (TupIsNull(slot))
		{
			state->exhausted = true;
			break;
		}
		if (state->nrows == state->capacity)
		{
			state->capacity *= 2;
			state->rows =
				repalloc_huge(state->rows, state->capacity * sizeof(PxDrivingRow));
		}
		caller = MemoryContextSwitchTo(state->buffer_memory);
		state->rows[state->nrows].tuple = ExecCopySlotMinimalTuple(slot);
		MemoryContextSwitchTo(caller);
		if (state->plan->poses_as_scan)
			state->rows[state->nrows].tid = px_child_tid(state);

		/* Allow for the allocator's header and rounding, and for the array. */
		bytes += state->rows[state->nrows++].tuple->t_len * 3 / 2 + 32;
	}
	state->rows_read += state->nrows;
}

/*
 * The driving rows that will be wanted, from this one in the buffer on.  The
 * planner's estimate is believed only as far as the rows so far bear it out.
 */
double
px_rows_to_come(const PxReadAheadState *state, int next_row)
{
	double read = (double) state->rows_read;
	double expected =
		Min(outerPlan(state->css.ss.ps.plan)->plan_rows, read * MOST_GROWTH);

	if (state->plan->may_stop)
		return 0;
	if (state->exhausted || rows_wanted_by_client(state) >= 0)
		expected = read;
	return state->nrows - next_row + Max(expected - read, 0);
}

static TupleTableSlot *
next_driving_row(PxReadAheadState *state)
{
	ListCell *lc;

	if (!state->linked)
		link_feeds(state);
	if (ScanDirectionIsBackward(state->css.ss.ps.state->es_direction))
	{
		px_step_child_back(state);
		refill(state, 1);
		state->exhausted = false;
	}
	else if (state->position + 1 < state->nrows)
		state->position++;
	else if (state->exhausted)
		return NULL;
	else
		refill(state, rows_to_buffer(state));
	if (state->nrows == 0)
		return NULL;

	if (state->plan->poses_as_scan)
		px_show_current_row(state);

	/* Each partition of a driving table feeds the same SubPlan in its turn. */
	foreach(lc, state->feeds)
	{
		PxFeed *feed = lfirst(lc);

		if (feed->rescan != NULL)
			feed->rescan->feed = feed;
	}
	return ExecStoreMinimalTuple(state->rows[state->position].tuple, state->row_slot,
								 false);
}

static TupleTableSlot *
exec_read_ahead(CustomScanState *node)
{
	PxReadAheadState *state = (PxReadAheadState *) node;
	PlanState *ps = &node->ss.ps;
	ExprContext *econtext = ps->ps_ExprContext;
	bool forward = !ScanDirectionIsBackward(ps->state->es_direction);
	TupleTableSlot *slot;

	while ((slot = next_driving_row(state)) != NULL)
	{
		ResetExprContext(econtext);
		econtext->ecxt_outertuple = slot;
		if (ExecQual(ps->qual, econtext))
		{
			state->rows_returned += forward ? 1 : state->consumed - 1;
			state->consumed = false;
			return state->is_projection ? ExecProject(ps->ps_ProjInfo) : slot;
		}
		InstrCountFiltered1(node, 1);
		CHECK_FOR_INTERRUPTS();
	}
	forget_rows(state);
	state->consumed = forward;
	if (!forward)
		state->rows_returned = 0;
	return NULL;
}

static void
rescan_read_ahead(CustomScanState *node)
{
	start_over((PxReadAheadState *) node);
	if (outerPlanState(node)->chgParam == NULL)
		ExecReScan(outerPlanState(node));
}

static void
end_read_ahead(CustomScanState *node)
{
	ExecEndNode(outerPlanState(node));
}

static const CustomExecMethods exec_methods = {
	.CustomName = PX_READ_AHEAD_NAME,
	.BeginCustomScan = begin_read_ahead,
	.ExecCustomScan = exec_read_ahead,
	.EndCustomScan = end_read_ahead,
	.ReScanCustomScan = rescan_read_ahead,
};

static Node *
create_state(CustomScan *plan)
{
	CustomScanState *state = palloc0(sizeof(PxReadAheadState));

	NodeSetTag(state, T_CustomScanState);
	state->methods = &exec_methods;
	return (Node *) state;
}

void
px_register_read_ahead(void)
{
	static const CustomScanMethods methods = {PX_READ_AHEAD_NAME, create_state};

	RegisterCustomScanMethods(&methods);
}
