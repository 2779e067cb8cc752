/*
 * strategy.c
 *	  Decides, as a query runs, how a leaf gets its rows.
 *
 * First comes what is allowed.  Keys may be sent only to a relation whose reading
 * has no side effects, and only if the conditions that stock applies locally mean the
 * same on the shard.  A pull is allowed if stock might pull too, or if it cannot be
 * noticed.  Stock's own scan is always right.
 *
 * Then comes cost.  The planner knew neither the real number of driving rows nor, at
 * first, anything about the remote table.  The damage is bounded as in renting skis:
 * keys are sent until what they have cost, and are expected to, reaches the price of
 * one pull.
 *
 * Other files report what happens.  The method follows from that in px_method() alone.
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/rel.h"

#include "exec/fetch/pull.h"
#include "exec/fetch/strategy.h"
#include "fdw/private.h"
#include "remote/survey.h"
#include "remote/timing.h"
#include "remote/xact.h"
#include "settings.h"

/* A pull must promise to save at least this much. */
#define PULL_MARGIN_US 20000.0

/* Up to this many rows a key, finding them all is as quick as stopping at one. */
#define FEW_ROWS 16

/* So many keys are quickly planned, and may prune a remote table's partitions. */
#define FEW_KEYS 32

/* No index look-up takes this long, so the other form is worth a try. */
#define SLOW_KEY_US 200.0

#define MAX_BACKOFF_SHIFT 10

struct PxStrategy
{
	const PxLeafPlan *plan;
	PxFdwScan *scan;
	PxMode mode;
	int nsharers; /* the leaves that share its trips, itself included */

	bool keys_allowed;
	bool pull_allowed;
	bool pull_is_cheaper;
	PxForm form;

	/* from the survey */
	bool is_surveyed;
	bool is_stored;
	bool any_allowed;
	double rows_per_key;
	double most_hidden_keys; /* for which the index surely beats a scan */
	PxTiming timing;

	/* from the run so far */
	bool is_reached;
	double spent_us;
	double us_per_key[2]; /* measured, for each form */
	int failures;		  /* of single keys, in a row */
	int misses_to_skip;	  /* that go straight to stock's scan */
};

/* The most keys in one batch. */
int
px_key_limit(PxMode mode)
{
	return mode == PX_MODE_BC2HOST ? px_broadcast_size : px_batch_size;
}

/* Starts out hopeful.  No key may be sent until any surveys needed have been noted. */
PxStrategy *
px_create_strategy(const PxLeafPlan *plan, PxFdwScan *scan, PxMode mode, int nsharers)
{
	PxStrategy *strategy = palloc(sizeof(PxStrategy));

	*strategy = (PxStrategy){
		.plan = plan,
		.scan = scan,
		.mode = mode,
		.nsharers = nsharers,
		.keys_allowed = true,
		.pull_allowed = plan->access->whole != NULL,
		.form = plan->access->any_column != InvalidAttrNumber &&
						(plan->bound == 0 || plan->exists_only)
					? PX_FORM_ANY
					: PX_FORM_EACH,
	};
	return strategy;
}

/* How keys get their rows, unless they are heavy or fail.  Never PX_BY_CURSOR. */
PxMethod
px_method(const PxStrategy *strategy)
{
	if (strategy->pull_allowed && (strategy->pull_is_cheaper || !strategy->keys_allowed))
		return PX_BY_PULL;
	return strategy->keys_allowed ? PX_BY_KEYS : PX_BY_STOCK;
}

/* The form of the next batch. */
PxForm
px_form(const PxStrategy *strategy)
{
	return strategy->form;
}

/*
 * The LIMIT for each key, or 0.  A consumer that may stop early gets what
 * postgres_fdw would fetch first, and one row more to show that there are more.
 */
int
px_rows_to_ask_for(const PxStrategy *strategy)
{
	const PxLeafPlan *plan = strategy->plan;

	if (plan->access->has_limit)
		return 0;
	if (plan->bound == 0 && plan->row_demand == PX_POSSIBLE)
		return Min(px_scan_fetch_size(px_scan_plan(strategy->scan)), INT_MAX - 1) + 1;
	return plan->bound;
}

/* Should an array of so many keys be hidden from the shard's planner? */
bool
px_hides_keys(const PxStrategy *strategy, int nkeys)
{
	return nkeys > FEW_KEYS && nkeys < strategy->most_hidden_keys;
}

/*
 * May the leaf be sent keys that it has not asked for?  Reading a stored table leaves
 * no trace but its lock, while there is no telling what a view may take.
 */
bool
px_takes_predictions(const PxStrategy *strategy)
{
	return px_method(strategy) == PX_BY_KEYS && strategy->misses_to_skip == 0 &&
		   (strategy->is_reached || strategy->plan->scan_demand == PX_CERTAIN ||
			strategy->is_stored || !strategy->is_surveyed);
}

/* Is the pull the one read that stock makes, with its errors and side effects? */
bool
px_pull_is_stocks(const PxStrategy *strategy)
{
	return !strategy->keys_allowed && strategy->pull_allowed &&
		   strategy->plan->table_demand == PX_CERTAIN;
}

/* Returns a PxSurvey for each table that must be known before keys are sent. */
List *
px_surveys_needed(const PxStrategy *strategy)
{
	const PxAccessPlan *access = strategy->plan->access;
	bool is_table = px_scan_plan(strategy->scan)->scan.scanrelid > 0;
	List *surveys = NIL;
	ListCell *lc;

	foreach(lc, strategy->is_surveyed ? NIL : access->tables)
		surveys =
			lappend(surveys, px_make_survey(strategy->scan, lfirst_oid(lc),
											is_table ? strVal(access->keyed->sql) : NULL,
											access->shape));
	return surveys;
}

/* Could a pull fail, or never end, on account of rows that stock does not look at? */
static bool
pull_could_be_noticed(const PxAccessPlan *access, const PxTableFacts *facts)
{
	ListCell *lc;

	foreach(lc, access->conditions)
	{
		if (list_intersection_int(((PxConditionPlan *) lfirst(lc))->columns,
								  facts->misfits))
			return true;
	}
	return facts->kind != PX_STORED_RELATION || access->may_fail ||
		   access->key_demand == PX_POSSIBLE;
}

static void
learn_table(PxStrategy *strategy, const PxSurvey *survey)
{
	const PxAccessPlan *access = strategy->plan->access;
	const PxTableFacts *facts = &survey->table;

	strategy->keys_allowed &= px_can_move(facts, access->conditions, PX_LOCAL);
	strategy->pull_allowed &= px_can_move(facts, access->conditions, PX_REMOTE) &&
							  (strategy->plan->table_demand == PX_CERTAIN ||
							   !pull_could_be_noticed(access, facts));

	/* A row then names its key by a value that is parsed here. */
	strategy->any_allowed =
		access->any_column != InvalidAttrNumber &&
		px_agreement_of(facts, access->any_column) >= PX_AGREE_IN_EQUALITY;

	strategy->rows_per_key = survey->key.rows;
	strategy->timing =
		px_timing(facts, &survey->key,
				  strategy->scan->node->ss.ss_currentRelation->rd_rel->reltuples);
	if (strategy->is_stored && survey->key.unindexed_cost == 0 &&
		FEW_KEYS * survey->key.cost < facts->scan_cost)
		strategy->most_hidden_keys =
			strategy->timing.scan_us /
			px_time_of_keys(&strategy->timing, 1, 0, survey->key.rows, true);
}

/* Takes in what px_surveys_needed() returned, once those have been run. */
void
px_note_surveys(PxStrategy *strategy, const List *surveys)
{
	const ListCell *lc;

	if (surveys == NIL)
		return;
	strategy->is_surveyed = strategy->is_stored = true;
	foreach(lc, surveys)
	{
		PxRelationKind kind = ((PxSurvey *) lfirst(lc))->table.kind;

		strategy->keys_allowed &= kind >= PX_DERIVED_RELATION;
		strategy->is_stored &= kind == PX_STORED_RELATION;
	}
	if (px_scan_plan(strategy->scan)->scan.scanrelid > 0)
		learn_table(strategy, linitial(surveys));
}

static PxForm
choose_form(const PxStrategy *strategy)
{
	const PxLeafPlan *plan = strategy->plan;
	const double *measured = strategy->us_per_key;

	if (!strategy->any_allowed)
		return PX_FORM_EACH;

	/* ANY fetches all of a key's rows, and a view may have no end of them. */
	if (px_rows_to_ask_for(strategy) > 0)
	{
		if (!strategy->is_stored)
			return PX_FORM_EACH;
		if (strategy->timing.unindexed_us > SLOW_KEY_US)
			return PX_FORM_ANY;
		if (plan->bound > 0 && !plan->exists_only)
			return PX_FORM_EACH;
		return strategy->rows_per_key <= FEW_ROWS ? PX_FORM_ANY : PX_FORM_EACH;
	}

	/* A view may pass on "= key" to its tables, and yet not "= ANY". */
	if (!strategy->is_stored && strategy->timing.unindexed_us < SLOW_KEY_US &&
		measured[PX_FORM_ANY] > Max(SLOW_KEY_US, measured[PX_FORM_EACH]))
		return PX_FORM_EACH;
	return PX_FORM_ANY;
}

/* Trips that are due only to a low batch_size are the user's choice, not a cost. */
static double
time_of_batch(const PxStrategy *strategy, double nkeys, double nrows)
{
	double limit = px_key_limit(strategy->mode);
	double batches = nkeys < limit ? 1 : nkeys / Max(limit, PX_DEFAULT_BATCH_SIZE);
	PxTiming timing = strategy->timing;

	timing.latency_us /= strategy->nsharers;
	return px_time_of_keys(&timing, nkeys, batches, nrows, strategy->form == PX_FORM_ANY);
}

/* ahead_us is what the keys that are expected would cost. */
static void
consider_pull(PxStrategy *strategy, double ahead_us)
{
	const PxAccessPlan *access = strategy->plan->access;
	double rows = strategy->timing.table_rows * access->whole_fraction;
	double margin = PULL_MARGIN_US / strategy->nsharers;

	strategy->pull_is_cheaper =
		px_enable_pull && strategy->pull_allowed &&
		strategy->spent_us + ahead_us >
			px_time_of_own_pull(&strategy->timing, rows) + margin &&
		px_pull_is_hashable(access, px_scan_plan(strategy->scan));
}

/* The leaf's own key is not in the cache.  Is it to be sent? */
bool
px_decide_on_miss(PxStrategy *strategy)
{
	Assert(px_method(strategy) == PX_BY_KEYS);
	strategy->is_reached = true;
	if (strategy->misses_to_skip == 0)
		return true;
	strategy->misses_to_skip--;
	return false;
}

/*
 * So many keys are ready to be sent, with rows_ahead driving rows to come for each row
 * that they cover.  Afterwards the leaf may no longer take them.
 */
void
px_decide_on_batch(PxStrategy *strategy, int nkeys, double rows_ahead)
{
	Assert(strategy->is_surveyed);
	strategy->form = choose_form(strategy);

	/* Later rows may well repeat keys, so count only half of them. */
	consider_pull(strategy, time_of_batch(strategy, nkeys, nkeys) * (1 + rows_ahead / 2));
}

/* Could a ROLLBACK TO drop a cursor declared now, where stock's join has none to lose? */
static bool
cursor_could_be_lost(const PxStrategy *strategy)
{
	return strategy->plan->table_demand == PX_CERTAIN && strategy->pull_allowed &&
		   px_level_of_scan(strategy->scan) < GetCurrentTransactionNestLevel();
}

/* How the current key gets its rows, now that any batch for it has been tried. */
PxMethod
px_decide_on_key(PxStrategy *strategy, PxKeyState state)
{
	const PxAccessPlan *access = strategy->plan->access;

	if (state == PX_KEY_ANSWERED)
		return PX_BY_KEYS;
	if (px_method(strategy) != PX_BY_KEYS)
		return px_method(strategy);

	/* Stock's scan is the keyed query, unless that sends more conditions. */
	if (state == PX_KEY_HEAVY && !cursor_could_be_lost(strategy))
		return list_length(px_scan_plan(strategy->scan)->fdw_recheck_quals) >
					   access->nsent
				   ? PX_BY_CURSOR
				   : PX_BY_STOCK;

	/* For a join, stock's scan reads the whole table, and stock runs it just once. */
	if (strategy->plan->table_demand == PX_CERTAIN && strategy->pull_allowed)
	{
		px_forbid_keys(strategy);
		return px_method(strategy);
	}
	return PX_BY_STOCK;
}

/* Counts a request that succeeded.  Times count only where the model is far out. */
void
px_note_batch(PxStrategy *strategy, const PxBatchResult *result)
{
	double working_us = Max(result->elapsed_us - 2 * strategy->timing.latency_us, 0);
	double *measured = &strategy->us_per_key[result->form];

	strategy->failures = 0;
	strategy->spent_us += Max(
		time_of_batch(strategy, result->nkeys, (double) result->nrows), working_us / 4);
	if (working_us > PULL_MARGIN_US || *measured > 0)
		*measured = working_us / (result->nkeys + (double) result->nrows / FEW_ROWS);
}

/* A key failed alone.  A leaf whose every key does should not cost two trips for each. */
void
px_note_failed_key(PxStrategy *strategy)
{
	strategy->misses_to_skip = (1 << strategy->failures) - 1;
	strategy->failures = Min(strategy->failures + 1, MAX_BACKOFF_SHIFT);
}

/* Rows that are not cached are paid for at each driving row that has their key. */
void
px_note_streamed_rows(PxStrategy *strategy, int64 nrows)
{
	strategy->spent_us +=
		px_time_of_transfer(&strategy->timing, (double) nrows,
							px_scan_fetch_size(px_scan_plan(strategy->scan)));
	if (strategy->is_surveyed && px_method(strategy) == PX_BY_KEYS)
		consider_pull(strategy, 0);
}

/* There has been a remote write, and may be one for every row.  No copy would last. */
void
px_note_write(PxStrategy *strategy)
{
	if (strategy->plan->visibility == PX_READ_AT_RESCAN && !px_pull_is_stocks(strategy))
		strategy->pull_allowed = false;
}

/* The pulled rows were for other fixed parameters, so keys get a new chance. */
void
px_note_stale_pull(PxStrategy *strategy)
{
	strategy->spent_us = 0;
	strategy->pull_is_cheaper = false;
}

/* The pull raised an error, or was too large. */
void
px_note_failed_pull(PxStrategy *strategy)
{
	Assert(!px_pull_is_stocks(strategy));
	strategy->pull_allowed = false;
}

/* postgres_fdw is not recognised, so only its own scan can be run. */
void
px_note_unrecognised(PxStrategy *strategy)
{
	strategy->keys_allowed = strategy->pull_allowed = false;
}

/* Rules keys out for the rest of the query. */
void
px_forbid_keys(PxStrategy *strategy)
{
	strategy->keys_allowed = false;
}
