/*
 * strategy.c
 *	  Decides, as a query runs, how a batched scan gets its rows.
 *
 * First comes what is allowed.  Keys may be sent only to a relation whose reading has no
 * side effects (or to a shard's foreign table, if stock would send just those keys), and
 * only if the conditions that stock applies locally mean the same on the shard.  A pull
 * is allowed if stock might pull too, or if it cannot be noticed.  Stock's own scan is
 * always right.
 *
 * Then comes cost.  The planner knew neither the real number of outer rows nor, at first,
 * anything about the remote table.  So the time spent on keys has a budget.  If a key's
 * consumer may stop early, only a few rows are asked for, until more prove to be needed.
 *
 * Other files report what happens.  px_method() derives the scan's method from that, and
 * px_decide_on_key() makes the exceptions for a key that is oversized or has failed.
 */
#include "postgres.h"

#include <math.h>

#include "nodes/nodeFuncs.h"
#include "utils/float.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "executor/activity.h"
#include "executor/full_scan.h"
#include "executor/strategy.h"
#include "fdw_private.h"
#include "remote/describe.h"
#include "remote/shared_cursor.h"
#include "remote/stamp.h"
#include "remote/xact.h"
#include "settings.h"

/*
 * ------------------------------------------------------------
 * Keeps what a batched scan spends on keys within a small multiple of what stock would
 * spend.
 *
 * Keys are chosen by a model of time that may be far out.  Where the table can be read
 * once instead, their budget is spent when the keys have cost, or are expected to, as
 * much as that read. Until a key's cost is known to be low, a batch holds only as many as
 * would at worst cost a fraction of stock's way. Each reply corrects the model, and the
 * facts keep the correction for later runs.
 * ------------------------------------------------------------
 */

/* Reading the table must promise to save at least this much. */
#define MARGIN_US 2000.0

/* The share of stock's cost that one batch may put at risk. */
#define RISKED_FRACTION 0.25

/* No index look-up takes this long. */
#define SLOW_KEY_US 200.0

/* A request may take this much longer than it should, and mean nothing. */
#define NOISE_US 500.0

#define KEY_BYTE_US 0.005 /* to print, send and parse */
#define TEST_ROW_US 0.05  /* to compare a row with a key here */
#define TEST_ELEMENT_US 0.005

/* Starts the account afresh, once the description has given the timing. */
static void
init_budget(PxKeyBudget *budget, const PxBudgetTerms *terms)
{
	*budget =
		(PxKeyBudget){.terms = *terms, .search = terms->timing.search, .rows_per_key = 1};
}

static PxTiming
shared_timing(const PxKeyBudget *budget)
{
	PxTiming timing = budget->terms.timing;

	timing.latency_us /= budget->terms.nsharers;
	return timing;
}

/* Trips that are due only to a low batch_size are the user's choice, not a cost. */
static double
time_of_keys(const PxKeyBudget *budget, PxSearchTimes search, double nkeys, double nrows,
			 bool one_scan)
{
	double limit = budget->terms.key_limit;
	double batches = nkeys < limit ? 1 : nkeys / Max(limit, PX_DEFAULT_BATCH_SIZE);
	PxTiming timing = shared_timing(budget);

	timing.search = search;
	return px_time_of_keys(&timing, nkeys, batches, nrows, one_scan) +
		   px_time_of_keys(&timing, nkeys * Max(budget->lookups - 1, 0), 0, 0, true) +
		   nkeys * budget->key_bytes * KEY_BYTE_US;
}

/* Of reading the table once, and finding in it the rows of so many keys. */
static double
time_of_table(const PxKeyBudget *budget, double nkeys)
{
	PxTiming timing = shared_timing(budget);
	double rows = budget->terms.table_rows;
	double per_test = TEST_ROW_US + budget->lookups * TEST_ELEMENT_US;

	return px_time_of_own_pull(&timing, rows) +
		   (budget->terms.locks ? PX_LOCKING_PULL_US : 0) +
		   (budget->terms.is_hashable ? 0 : nkeys * rows * per_test);
}

/* Later rows may well repeat keys, so only half of them count. */
static double
keys_ahead(const PxPendingKeys *pending)
{
	return pending->nkeys * (1 + pending->rows_ahead / 2);
}

/* Records the average size of the pending keys. */
static void
weigh_pending_keys(PxKeyBudget *budget, const PxPendingKeys *pending)
{
	budget->lookups = pending->lookups;
	budget->key_bytes = pending->bytes;
}

/*
 * Is it too risky even to try a key?  So it is if the worst case is finite, has not been
 * measured, and for one key exceeds the share of "price" that a batch may risk.
 */
static bool
is_beyond_probing(const PxKeyBudget *budget, const PxPendingKeys *pending, double price)
{
	return !isinf(budget->search.worst_us) && budget->search.worst_us > SLOW_KEY_US &&
		   budget->search.worst_us > RISKED_FRACTION * price && !budget->is_measured &&
		   keys_ahead(pending) * budget->search.worst_us > price + MARGIN_US;
}

/*
 * Would reading the table once now be cheaper than going on with keys?  There may be no
 * pending keys.
 */
static bool
budget_is_spent(const PxKeyBudget *budget, const PxPendingKeys *pending, bool one_scan)
{
	double price = time_of_table(budget, (double) budget->uses + keys_ahead(pending));
	double ahead = pending->nkeys == 0
					   ? 0
					   : time_of_keys(budget, budget->search, pending->nkeys,
									  pending->nkeys * budget->rows_per_key, one_scan) *
							 keys_ahead(pending) / pending->nkeys;

	return budget->spent_us + ahead > price + MARGIN_US / budget->terms.nsharers ||
		   (!one_scan && is_beyond_probing(budget, pending, price));
}

/* Is a key known to cost the shard next to nothing? */
static bool
keys_are_cheap(const PxKeyBudget *budget)
{
	return budget->search.worst_us <= SLOW_KEY_US;
}

/*
 * How many of the pending keys may be sent.  Stock reads the table once if reads_once,
 * and otherwise runs the query for each key as it comes to it.
 */
static int
batch_limit(const PxKeyBudget *budget, const PxPendingKeys *pending, bool one_scan,
			bool reads_once)
{
	double stock_us;
	double unused = 0;

	if (keys_are_cheap(budget))
		return pending->nkeys;
	if (pending->uses == 0)
		return 0;
	if (one_scan)
		return pending->nkeys;

	if (reads_once)
		stock_us = time_of_table(budget, (double) budget->uses + keys_ahead(pending));
	else
	{
		stock_us =
			(double) pending->uses *
			(px_time_of_transfer(&budget->terms.timing, 0, 1) + budget->search.each_us);
		unused = (double) Max(budget->keys_sent - budget->uses, 0);
	}
	return (int) Min(
		Max(ceil(RISKED_FRACTION * stock_us / budget->search.worst_us) - unused,
			pending->is_needed),
		pending->nkeys);
}

/* Would running the query for each of so many keys be quicker than one scan for all? */
static bool
each_is_quicker(const PxKeyBudget *budget, int nkeys)
{
	return budget->search.any_us > Max(budget->search.each_us, SLOW_KEY_US) * nkeys;
}

/* The batched scan has begun to scan a key. */
static void
count_use(PxKeyBudget *budget)
{
	budget->uses++;
}

/* An estimate stands unless the time measured rules it out. */
static void
correct_search(PxKeyBudget *budget, const PxBatchResult *result, double modelled_us)
{
	double latency_us = budget->terms.timing.latency_us;
	double searches = result->one_scan ? 1 : result->nkeys;
	double least =
		((result->elapsed_us - 1.5 * latency_us - NOISE_US) / 2 - modelled_us) / searches;
	double most = Max(result->elapsed_us - latency_us, result->elapsed_us / 4) / searches;
	double *estimate =
		result->one_scan ? &budget->search.any_us : &budget->search.each_us;

	*estimate = Min(Max(*estimate, least), most);
	if (!result->one_scan)
		budget->search.worst_us =
			keys_are_cheap(budget) ? Max(budget->search.worst_us, least) : most;
	budget->is_measured = true;
}

/* Counts a request that succeeded. */
static void
count_batch(PxKeyBudget *budget, const PxBatchResult *result)
{
	double nrows = (double) result->nrows;

	correct_search(
		budget, result,
		time_of_keys(budget, (PxSearchTimes){0}, result->nkeys, nrows, result->one_scan));
	budget->spent_us +=
		time_of_keys(budget, budget->search, result->nkeys, nrows, result->one_scan);
	budget->keys_sent += result->nkeys;
	budget->rows_per_key = nrows / result->nkeys;

	/*
	 * Where the shard's plan shows a quick look-up, slow replies are put down to chance.
	 */
	if (budget->terms.timing.search.worst_us > SLOW_KEY_US)
		px_store_times(&budget->terms.table, budget->terms.shape, &budget->search);
}

/* Counts rows that were fetched for one key, and not cached. */
static void
count_cursor(PxKeyBudget *budget, int64 nrows, int fetch_size)
{
	budget->spent_us +=
		px_time_of_transfer(&budget->terms.timing, (double) nrows, fetch_size);
}

/* Writes off what has been spent. */
static void
renew_budget(PxKeyBudget *budget)
{
	budget->spent_us = 0;
	budget->uses = budget->keys_sent = 0;
}

/*
 * ------------------------------------------------------------
 * Works out what is allowed from the facts, and chooses the method and the form.
 * ------------------------------------------------------------
 */

/* Up to this many rows a key, finding them all is as quick as stopping at one. */
#define FEW_ROWS 16

/* So many keys are quickly planned, and may prune a remote table's partitions. */
#define FEW_KEYS 32

/* A scan that looks for its rows among the keys takes so many times a bare one. */
#define MATCHING_FACTOR 3

/* A table that takes this long to search is best searched once for all keys. */
#define SLOW_SCAN_US 200.0

/* Of rows that may not be needed: for a batch, and the fewest and most for a key. */
#define ROWS_AT_RISK 2048
#define FEWEST_FIRST_ROWS 4
#define MOST_FIRST_ROWS 100
#define ROW_LIMIT_GROWTH 8
#define LARGEST_ROW_LIMIT 10000

#define MAX_BACKOFF_SHIFT 10

struct PxStrategy
{
	const PxBatchedScanPlan *plan;
	const PxRescanPlan *rescan;
	PxFdwScan *scan;
	int nsharers; /* the batched scans that share its trips, itself included */
	bool is_hashable;

	bool keys_allowed;
	bool pull_allowed;
	bool pull_is_cheaper;
	PxForm form;
	int batch_keys; /* in the last batch */

	/* from the description */
	bool is_described;
	List *checks; /* of PxCheck, which the rest of this relies on */
	bool is_stored;
	bool is_volatile;	/* so that an answer is good for one use only */
	bool all_fit;		/* no column that is pulled can fail to be converted */
	bool takes_any_key; /* no value of a key can be refused by its column */
	bool any_allowed;
	bool is_cross_type; /* ANY's column may not have the type of its key */
	double rows_per_key;
	double most_hidden_keys; /* for which the index surely beats a scan */

	/* from the run so far */
	PxKeyBudget budget;
	bool is_reached;
	bool is_overtaken;	/* by a write that it must not see, so no more keys may be sent */
	int rows_needed;	/* by a key, as far as is known */
	int overruns;		/* keys that have needed more than that */
	int failures;		/* of single keys, in a row */
	int misses_to_skip; /* that go straight to stock's scan */
};

/* The most keys in one batch. */
int
px_key_limit(PxMode mode)
{
	return mode == PX_MODE_BC2HOST ? px_broadcast_size : px_batch_size;
}

/* Does the scan's own query hold no key? */
static bool
reads_whole_table(const PxAccessPlan *access)
{
	ListCell *lc;

	foreach(lc, access->conditions)
	{
		if (((PxConditionPlan *) lfirst(lc))->place != PX_LOCAL)
			return false;
	}
	return true;
}

/*
 * Starts out hopeful.  No key may be sent until any descriptions needed have been noted.
 */
PxStrategy *
px_create_strategy(const PxBatchedScanPlan *plan, PxFdwScan *scan,
				   const PxRescanPlan *rescan, int nsharers)
{
	const PxAccessPlan *access = plan->access;
	PxStrategy *strategy = palloc(sizeof(PxStrategy));
	bool is_hashable = px_pull_is_hashable(access, px_scan_plan(scan));

	*strategy = (PxStrategy){
		.plan = plan,
		.rescan = rescan,
		.scan = scan,
		.nsharers = nsharers,
		.is_hashable = is_hashable,
		.keys_allowed = true,
		.pull_allowed =
			access->whole != NULL && (is_hashable || reads_whole_table(access)),
		.form = access->any_column != InvalidAttrNumber &&
						(plan->bound == 0 || plan->exists_only)
					? PX_FORM_ANY
					: PX_FORM_EACH,
		.batch_keys = 1,
	};
	return strategy;
}

/* How keys get their rows, unless they are oversized or fail.  Never PX_BY_CURSOR. */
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

static bool
may_need_few_rows(const PxBatchedScanPlan *plan)
{
	return plan->bound == 0 && plan->row_demand == PX_POSSIBLE &&
		   !plan->access->has_limit;
}

/*
 * May a key be given its first rows from a batch, and any others from a cursor?  The two
 * must see the same rows, so nothing may come between that could change them.  Nor may
 * they be aggregates, whose text can depend on the shard's plan.
 */
bool
px_takes_first_rows(const PxStrategy *strategy)
{
	return strategy->is_stored && !strategy->plan->access->is_grouped &&
		   strategy->rescan->effects < PX_EFFECTS_SETTINGS &&
		   px_rows_still_wanted(strategy->scan->node->ss.ps.state) < 0;
}

static int
row_limit(const PxStrategy *strategy)
{
	int rows = Min(px_scan_fetch_size(px_scan_plan(strategy->scan)), MOST_FIRST_ROWS);

	if (px_takes_first_rows(strategy))
		rows = Min(rows, Max(ROWS_AT_RISK / strategy->batch_keys, FEWEST_FIRST_ROWS));
	return Max(rows, strategy->rows_needed);
}

/*
 * The LIMIT for each key, or 0.  A consumer that may stop early gets a few rows, and one
 * more to show that there are more.
 */
int
px_rows_to_ask_for(const PxStrategy *strategy)
{
	if (may_need_few_rows(strategy->plan))
		return row_limit(strategy) + 1;
	return strategy->plan->access->has_limit ? 0 : strategy->plan->bound;
}

/* The most rows worth getting for so many keys.  ANY cannot limit each key's. */
double
px_row_cap(const PxStrategy *strategy, int nkeys)
{
	if (strategy->form == PX_FORM_EACH || strategy->plan->exists_only ||
		px_rows_to_ask_for(strategy) == 0)
		return get_float8_infinity();
	return Max(ROWS_AT_RISK, nkeys * Max(2 * strategy->rows_per_key, FEW_ROWS));
}

/* Should an array of so many keys be hidden from the shard's planner? */
bool
px_hides_keys(const PxStrategy *strategy, int nkeys)
{
	return nkeys > FEW_KEYS && nkeys < strategy->most_hidden_keys;
}

/* Would a scan of the table compare each row with each of so many keys in an array? */
bool
px_joins_keys(const PxStrategy *strategy, int nkeys)
{
	return nkeys > FEW_KEYS && strategy->is_cross_type && px_lacks_remote_index(strategy);
}

/* Must the shard scan the table to find a key's rows? */
bool
px_lacks_remote_index(const PxStrategy *strategy)
{
	return strategy->budget.terms.timing.unindexed_us > 0;
}

/* How many rows so many keys are likely to bring, erring on the high side. */
double
px_rows_to_expect(const PxStrategy *strategy, int nkeys)
{
	int limit = strategy->form == PX_FORM_EACH ? px_rows_to_ask_for(strategy) : 0;
	double rows = 1.25 * Min(strategy->rows_per_key, FEW_ROWS);

	if (strategy->plan->exists_only)
		return nkeys;
	return nkeys * (limit > 0 ? Min(rows, limit) : rows);
}

/* Could a batch fail on the shard, on account of one of its keys or their rows? */
bool
px_batch_may_fail(const PxStrategy *strategy)
{
	const PxAccessPlan *access = strategy->plan->access;

	return !access->is_infallible || access->may_fail || !strategy->is_stored ||
		   !strategy->takes_any_key;
}

/*
 * May the batched scan be sent keys that it has not asked for?  Reading a stored table
 * leaves no trace but its lock, while there is no telling what a view may take.
 */
bool
px_takes_predictions(const PxStrategy *strategy)
{
	return px_method(strategy) == PX_BY_KEYS && strategy->misses_to_skip == 0 &&
		   !strategy->is_overtaken &&
		   (strategy->is_reached || strategy->plan->scan_demand == PX_CERTAIN ||
			strategy->is_stored || !strategy->is_described);
}

/* May a key that comes again be given the same rows? */
bool
px_reuses_answers(const PxStrategy *strategy)
{
	return !strategy->is_volatile;
}

/* Is the pull the one read that stock makes, with its errors and side effects? */
bool
px_pull_is_stocks(const PxStrategy *strategy)
{
	return !strategy->keys_allowed && strategy->pull_allowed &&
		   strategy->plan->table_demand == PX_CERTAIN;
}

/*
 * Must the table be read by the fallback: for its locks or its cursor, or to convert once
 * the rows that every key will look at?
 */
bool
px_pulls_through_stock(const PxStrategy *strategy)
{
	const PxAccessPlan *access = strategy->plan->access;

	return strategy->is_overtaken || !strategy->is_hashable || px_batch_locks(access) ||
		   (access->locking != PX_NO_LOCK && !strategy->keys_allowed);
}

/*
 * Is the table to be pulled because its keys proved dear, and not for want of another
 * way?
 */
bool
px_pull_is_a_choice(const PxStrategy *strategy)
{
	return !px_pulls_through_stock(strategy) && strategy->keys_allowed &&
		   px_method(strategy) == PX_BY_PULL;
}

/* Is a pull to convert every row at once, as stock's join does?  None may fail. */
bool
px_pull_converts(const PxStrategy *strategy)
{
	return strategy->plan->table_demand == PX_CERTAIN && strategy->all_fit;
}

/* Returns a PxDescription for each table that must be known before keys are sent. */
List *
px_descriptions_needed(const PxStrategy *strategy)
{
	const PxAccessPlan *access = strategy->plan->access;
	List *descriptions = NIL;
	ListCell *lc;

	if (strategy->is_described && !px_any_check_has_failed(strategy->checks))
		return NIL;

	/* The plan of a join is kept with the facts of its first table. */
	foreach(lc, access->tables)
		descriptions = lappend(
			descriptions,
			px_make_description(strategy->scan, lfirst_oid(lc),
								descriptions == NIL ? strVal(access->keyed->sql) : NULL,
								access->shape));
	return descriptions;
}

/* Could a pull fail, or never end, on account of rows that stock does not look at? */
static bool
pull_could_be_noticed(const PxAccessPlan *access, const PxTableFacts *facts)
{
	ListCell *lc;

	foreach(lc, access->conditions)
	{
		if (list_intersection_int(((PxConditionPlan *) lfirst(lc))->columns,
								  facts->mismatches))
			return true;
	}
	return facts->kind != PX_STORED_RELATION || access->may_fail ||
		   access->key_demand == PX_POSSIBLE;
}

static void
set_budget(PxStrategy *strategy, const PxDescription *description)
{
	Relation table = strategy->scan->node->ss.ss_currentRelation;
	PxBudgetTerms terms = {
		.table = description->table.key,
		.shape = description->key.shape,
		.timing = px_measured_timing(&description->table, &description->key,
									 table ? table->rd_rel->reltuples : -1),
		.is_hashable = strategy->is_hashable,
		.locks = px_batch_locks(strategy->plan->access),
		.key_limit = px_key_limit(strategy->rescan->mode),
		.nsharers = strategy->nsharers,
	};

	terms.table_rows = terms.timing.table_rows * strategy->plan->access->whole_fraction;
	init_budget(&strategy->budget, &terms);
}

static bool
takes_any_key(const PxAccessPlan *access, const PxTableFacts *facts)
{
	ListCell *outer;
	ListCell *lc;

	foreach(outer, access->conditions)
	{
		foreach(lc, ((PxConditionPlan *) lfirst(outer))->columns)
		{
			if (px_column_match(facts, (AttrNumber) lfirst_int(lc)) < PX_AGREE_IN_VALUES)
				return false;
		}
	}
	return true;
}

/*
 * FOR UPDATE also checks a privilege, applies policies and acts through a view.  A batch
 * that takes the locks cannot be allowed to fail on a key.
 */
static bool
can_lock_by_keys(const PxStrategy *strategy, const PxTableFacts *facts)
{
	return facts->is_plainly_lockable &&
		   (strategy->takes_any_key || !px_batch_locks(strategy->plan->access));
}

static bool
is_cross_type(const PxStrategy *strategy, const PxTableFacts *facts)
{
	const PxAccessPlan *access = strategy->plan->access;
	Node *key = list_nth(strategy->plan->params, linitial_int(access->key_params));

	return px_column_match(facts, access->any_column) < PX_AGREE_IN_ALL ||
		   get_atttype(linitial_oid(access->tables), access->any_column) != exprType(key);
}

static void
learn_table(PxStrategy *strategy, const PxDescription *description)
{
	const PxAccessPlan *access = strategy->plan->access;
	const PxTableFacts *facts = &description->table;
	const PxTiming *timing = &strategy->budget.terms.timing;

	strategy->takes_any_key = takes_any_key(access, facts);
	strategy->keys_allowed &= px_can_move(facts, access->conditions, PX_LOCAL);
	strategy->keys_allowed &=
		access->locking == PX_NO_LOCK || can_lock_by_keys(strategy, facts);
	strategy->pull_allowed &= px_can_move(facts, access->conditions, PX_REMOTE) &&
							  (strategy->plan->table_demand == PX_CERTAIN ||
							   !pull_could_be_noticed(access, facts));

	/* A row then names its key by a value that is parsed here. */
	strategy->any_allowed =
		access->any_column != InvalidAttrNumber &&
		px_column_match(facts, access->any_column) >= PX_AGREE_IN_EQUALITY;

	strategy->is_cross_type = strategy->any_allowed && is_cross_type(strategy, facts);
	strategy->rows_per_key = description->key.rows;
	strategy->all_fit =
		access->whole != NULL &&
		list_intersection_int(access->whole->attrs, facts->mismatches) == NIL &&
		facts->kind != PX_UNVERIFIED;
	if (strategy->is_stored && description->key.unindexed_cost == 0 &&
		FEW_KEYS * description->key.cost < facts->scan_cost)
		strategy->most_hidden_keys =
			MATCHING_FACTOR * timing->scan_us /
			px_time_of_keys(timing, 1, 0, description->key.rows, true);
}

/*
 * What its keyed conditions need of the tables was an assumption of the plan.  A shard
 * passes "= key" on to all the tables of a join, but "= ANY" to just one.
 */
static void
learn_subtree(PxStrategy *strategy, const PxDescription *description)
{
	const PxAccessPlan *access = strategy->plan->access;

	strategy->pull_allowed &= strategy->plan->table_demand == PX_CERTAIN ||
							  (strategy->is_stored && access->key_demand == PX_CERTAIN);
	strategy->any_allowed =
		access->any_column != InvalidAttrNumber &&
		(list_length(access->tables) == 1 || description->key.unindexed_cost > 0);
	strategy->rows_per_key = description->key.rows;
}

/* Would a batch read nothing that stock does not?  A shared cursor would run it twice. */
static bool
reads_each_key_once(const PxStrategy *strategy)
{
	return strategy->plan->keys_are_certain && !px_reads_through_cursor(strategy->scan) &&
		   px_rows_still_wanted(strategy->scan->node->ss.ps.state) < 0;
}

/* Takes in what px_descriptions_needed() returned, once those have been run. */
void
px_note_descriptions(PxStrategy *strategy, const List *descriptions)
{
	MemoryContext caller;
	const ListCell *lc;

	if (descriptions == NIL)
		return;
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(strategy));
	strategy->checks = px_checks_of(descriptions);
	MemoryContextSwitchTo(caller);
	strategy->is_described = strategy->is_stored = true;
	foreach(lc, descriptions)
	{
		const PxTableFacts *facts = &((PxDescription *) lfirst(lc))->table;

		strategy->keys_allowed &= facts->kind >= PX_DERIVED_RELATION ||
								  (facts->is_foreign && reads_each_key_once(strategy));
		strategy->is_stored &= facts->kind == PX_STORED_RELATION;
		strategy->is_volatile |= facts->kind == PX_VOLATILE_RELATION;
	}
	set_budget(strategy, linitial(descriptions));
	if (px_scan_plan(strategy->scan)->scan.scanrelid > 0)
		learn_table(strategy, linitial(descriptions));
	else
		learn_subtree(strategy, linitial(descriptions));
}

/*
 * The PxChecks that must go ahead of any batch.  A pull comes only after a batch's
 * trip.
 */
List *
px_checks_needed(const PxStrategy *strategy)
{
	return strategy->checks;
}

static PxForm
choose_form(const PxStrategy *strategy, int nkeys)
{
	const PxBatchedScanPlan *plan = strategy->plan;

	if (!strategy->any_allowed)
		return PX_FORM_EACH;

	/* ANY fetches all of a key's rows, and a view may have no end of them. */
	if (px_rows_to_ask_for(strategy) > 0)
	{
		if (!strategy->is_stored)
			return PX_FORM_EACH;
		if (strategy->budget.terms.timing.unindexed_us > SLOW_SCAN_US)
			return PX_FORM_ANY;
		if (plan->bound > 0 && !plan->exists_only)
			return PX_FORM_EACH;
		return strategy->rows_per_key <= FEW_ROWS ? PX_FORM_ANY : PX_FORM_EACH;
	}

	/* A view may pass on "= key" to its tables, and yet not "= ANY". */
	if (!strategy->is_stored && each_is_quicker(&strategy->budget, nkeys))
		return PX_FORM_EACH;
	return PX_FORM_ANY;
}

static void
consider_pull(PxStrategy *strategy, const PxPendingKeys *pending)
{
	strategy->pull_is_cheaper =
		px_enable_pull && strategy->pull_allowed &&
		budget_is_spent(&strategy->budget, pending, strategy->form == PX_FORM_ANY);
}

/* The batched scan's own key is not in the cache.  Is it to be sent? */
bool
px_decide_on_miss(PxStrategy *strategy)
{
	Assert(px_method(strategy) == PX_BY_KEYS);
	strategy->is_reached = true;
	if (strategy->is_overtaken)
		return false;
	if (strategy->misses_to_skip == 0)
		return true;
	strategy->misses_to_skip--;
	return false;
}

/* Returns how many of the keys the batched scan takes, from the first on. */
int
px_decide_on_batch(PxStrategy *strategy, const PxPendingKeys *pending)
{
	Assert(strategy->is_described);
	strategy->batch_keys = pending->nkeys;
	strategy->form =
		choose_form(strategy, Min(pending->nkeys, strategy->budget.terms.key_limit));
	weigh_pending_keys(&strategy->budget, pending);
	consider_pull(strategy, pending);

	if (pending->is_needed ? px_method(strategy) != PX_BY_KEYS
						   : !px_takes_predictions(strategy))
		return 0;
	if (!px_enable_pull)
		return pending->nkeys;
	return batch_limit(&strategy->budget, pending, strategy->form == PX_FORM_ANY,
					   strategy->plan->table_demand == PX_CERTAIN);
}

/* Could a ROLLBACK TO drop a cursor declared now, where stock's join has none to lose? */
static bool
cursor_could_be_lost(const PxStrategy *strategy)
{
	return strategy->plan->table_demand == PX_CERTAIN && strategy->pull_allowed &&
		   px_is_in_later_savepoint(strategy->scan);
}

/* How the current key gets its rows, now that any batch for it has been tried. */
PxMethod
px_decide_on_key(PxStrategy *strategy, PxKeyState state)
{
	const PxAccessPlan *access = strategy->plan->access;

	count_use(&strategy->budget);
	if (state == PX_KEY_ANSWERED)
		return PX_BY_KEYS;
	if (strategy->is_overtaken && access->whole == NULL)
		ereport(
			ERROR,
			(errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			 errmsg("cannot continue a join on a remote server after writing to it"),
			 errhint(
				 "Read the query's rows through a cursor, or set pxrescan.enable_shard_work to off.")));
	strategy->keys_allowed &= !strategy->is_overtaken;
	if (px_method(strategy) != PX_BY_KEYS)
		return px_method(strategy);

	/* Stock's scan is the keyed query, unless that sends more conditions. */
	if (state == PX_KEY_OVERSIZED && !px_batch_locks(access) &&
		!cursor_could_be_lost(strategy))
		return list_length(px_scan_plan(strategy->scan)->fdw_recheck_quals) >
					   access->nsent
				   ? PX_BY_CURSOR
				   : PX_BY_STOCK;

	/* For a join, stock's scan reads the whole table, and stock runs it just once. */
	if (strategy->plan->table_demand == PX_CERTAIN && strategy->pull_allowed)
	{
		strategy->keys_allowed = false;
		return px_method(strategy);
	}
	return PX_BY_STOCK;
}

/* Counts a request that succeeded. */
void
px_note_batch(PxStrategy *strategy, const PxBatchResult *result)
{
	strategy->failures = 0;
	count_batch(&strategy->budget, result);

	/* Some key has far more rows than the shard expected. */
	if (result->is_cut_short)
		strategy->rows_per_key = Max(strategy->rows_per_key, FEW_ROWS) * ROW_LIMIT_GROWTH;
}

/*
 * A key failed alone.  A batched scan whose every key does should not cost two trips for
 * each.
 */
void
px_note_failed_key(PxStrategy *strategy)
{
	strategy->misses_to_skip = (1 << strategy->failures) - 1;
	strategy->failures = Min(strategy->failures + 1, MAX_BACKOFF_SHIFT);
}

/* Have the keys' own cursors cost as much as a batch with a higher limit would? */
static bool
raise_row_limit(PxStrategy *strategy, int64 nrows)
{
	int limit = row_limit(strategy);

	if (!may_need_few_rows(strategy->plan) || nrows <= limit ||
		limit >= LARGEST_ROW_LIMIT ||
		(double) ++strategy->overruns * ROWS_AT_RISK <
			(double) strategy->batch_keys * limit * ROW_LIMIT_GROWTH)
		return false;
	strategy->rows_needed = limit * ROW_LIMIT_GROWTH;
	strategy->overruns = 0;
	return true;
}

/*
 * Rows that are not cached are paid for at each outer row that has their key.  Returns
 * true if the keys in the cache are to be asked for again, with more rows for each.
 */
bool
px_note_cursor_rows(PxStrategy *strategy, int64 nrows)
{
	if (!strategy->is_described || px_method(strategy) != PX_BY_KEYS)
		return false;
	count_cursor(&strategy->budget, nrows,
				 px_scan_fetch_size(px_scan_plan(strategy->scan)));
	consider_pull(strategy, &(PxPendingKeys){0});
	return raise_row_limit(strategy, nrows);
}

/* There has been a remote write, and may be one for every row.  No copy would last. */
void
px_note_write(PxStrategy *strategy)
{
	if (strategy->plan->visibility == PX_READ_AT_RESCAN && !px_pull_is_stocks(strategy))
		strategy->pull_allowed = false;
}

/*
 * A write is coming that the batched scan must not see.  The keys in the cache keep their
 * answers, and any other has the table pulled.  A pull applies whatever conditions it
 * cannot hash.
 */
void
px_note_later_write(PxStrategy *strategy)
{
	strategy->is_overtaken = true;
	strategy->pull_allowed = strategy->plan->access->whole != NULL;
}

/* Has px_note_later_write() been called?  That lasts to the end of the statement. */
bool
px_is_overtaken(const PxStrategy *strategy)
{
	return strategy->is_overtaken;
}

/* The pulled rows were for other fixed parameters, so keys get a new budget. */
void
px_note_stale_pull(PxStrategy *strategy)
{
	renew_budget(&strategy->budget);
	strategy->pull_is_cheaper = false;
}

/* The pull raised an error, or was too large. */
void
px_note_failed_pull(PxStrategy *strategy)
{
	Assert(!px_pull_is_stocks(strategy));
	strategy->pull_allowed = false;
}
