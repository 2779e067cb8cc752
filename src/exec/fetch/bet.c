/*
 * bet.c
 *	  Keeps what a leaf spends on keys within a small multiple of what stock would
 *	  spend.
 *
 * Sending keys is a bet, made with a model of time that may be far out. Where the table
 * can be read once instead, the bet is lost when the keys have cost, or are expected to,
 * as much as that read. Until a key's cost is known to be low, a batch holds only as
 * many as would at worst cost a fraction of stock's way. Each reply corrects the model,
 * and the facts keep the correction for later runs.
 */
#include "postgres.h"

#include <math.h>

#include "exec/fetch/bet.h"
#include "settings.h"

/* Reading the table must promise to save at least this much. */
#define MARGIN_US 2000.0

/* The share of stock's cost that one batch may put at risk. */
#define STAKE 0.25

/* No index look-up takes this long. */
#define SLOW_KEY_US 200.0

/* A request may take this much longer than it should, and mean nothing. */
#define NOISE_US 500.0

#define KEY_BYTE_US 0.005 /* to print, send and parse */
#define TEST_ROW_US 0.05  /* to compare a row with a key here */
#define TEST_ELEMENT_US 0.005

/* Starts the account afresh, once the survey has given the timing. */
void
px_place_bet(PxBet *bet, const PxBetTerms *terms)
{
	*bet = (PxBet){.terms = *terms, .search = terms->timing.search, .rows_per_key = 1};
}

static PxTiming
shared_timing(const PxBet *bet)
{
	PxTiming timing = bet->terms.timing;

	timing.latency_us /= bet->terms.nsharers;
	return timing;
}

/* Trips that are due only to a low batch_size are the user's choice, not a cost. */
static double
time_of_keys(const PxBet *bet, PxSearchTimes search, double nkeys, double nrows,
			 bool one_scan)
{
	double limit = bet->terms.key_limit;
	double batches = nkeys < limit ? 1 : nkeys / Max(limit, PX_DEFAULT_BATCH_SIZE);
	PxTiming timing = shared_timing(bet);

	timing.search = search;
	return px_time_of_keys(&timing, nkeys, batches, nrows, one_scan) +
		   px_time_of_keys(&timing, nkeys * Max(bet->lookups - 1, 0), 0, 0, true) +
		   nkeys * bet->key_bytes * KEY_BYTE_US;
}

/* Of reading the table once, and finding in it the rows of so many keys. */
static double
time_of_table(const PxBet *bet, double nkeys)
{
	PxTiming timing = shared_timing(bet);
	double rows = bet->terms.table_rows;
	double per_test = TEST_ROW_US + bet->lookups * TEST_ELEMENT_US;

	return px_time_of_own_pull(&timing, rows) +
		   (bet->terms.locks ? PX_LOCKING_PULL_US : 0) +
		   (bet->terms.is_hashable ? 0 : nkeys * rows * per_test);
}

/* Later rows may well repeat keys, so only half of them count. */
static double
keys_ahead(const PxOffer *offer)
{
	return offer->nkeys * (1 + offer->rows_ahead / 2);
}

/* Takes in the size of the keys that are on offer. */
void
px_weigh_offer(PxBet *bet, const PxOffer *offer)
{
	bet->lookups = offer->lookups;
	bet->key_bytes = offer->bytes;
}

/* Is even one key at its worst dearer than the stake, and not for want of knowing? */
static bool
is_beyond_probing(const PxBet *bet, const PxOffer *offer, double price)
{
	return !isinf(bet->search.worst_us) && bet->search.worst_us > SLOW_KEY_US &&
		   bet->search.worst_us > STAKE * price && !bet->is_measured &&
		   keys_ahead(offer) * bet->search.worst_us > price + MARGIN_US;
}

/*
 * Would reading the table once now be cheaper than going on with keys?  The offer may be
 * empty.
 */
bool
px_bet_is_lost(const PxBet *bet, const PxOffer *offer, bool one_scan)
{
	double price = time_of_table(bet, (double) bet->uses + keys_ahead(offer));
	double ahead = offer->nkeys == 0
					   ? 0
					   : time_of_keys(bet, bet->search, offer->nkeys,
									  offer->nkeys * bet->rows_per_key, one_scan) *
							 keys_ahead(offer) / offer->nkeys;

	return bet->spent_us + ahead > price + MARGIN_US / bet->terms.nsharers ||
		   (!one_scan && is_beyond_probing(bet, offer, price));
}

/* Is a key known to cost the shard next to nothing? */
static bool
keys_are_cheap(const PxBet *bet)
{
	return bet->search.worst_us <= SLOW_KEY_US;
}

/*
 * How many of the keys on offer may be sent.  Stock reads the table once if reads_once,
 * and otherwise runs the query for each key as it comes to it.
 */
int
px_keys_to_stake(const PxBet *bet, const PxOffer *offer, bool one_scan, bool reads_once)
{
	double stock_us;
	double unused = 0;

	if (keys_are_cheap(bet))
		return offer->nkeys;
	if (offer->uses == 0)
		return 0;
	if (one_scan)
		return offer->nkeys;

	if (reads_once)
		stock_us = time_of_table(bet, (double) bet->uses + keys_ahead(offer));
	else
	{
		stock_us = (double) offer->uses *
				   (px_time_of_transfer(&bet->terms.timing, 0, 1) + bet->search.each_us);
		unused = (double) Max(bet->keys_sent - bet->uses, 0);
	}
	return (int) Min(
		Max(ceil(STAKE * stock_us / bet->search.worst_us) - unused, offer->is_needed),
		offer->nkeys);
}

/* Would running the query for each of so many keys be quicker than one scan for all? */
bool
px_each_is_quicker(const PxBet *bet, int nkeys)
{
	return bet->search.any_us > Max(bet->search.each_us, SLOW_KEY_US) * nkeys;
}

/* The leaf has begun to scan a key. */
void
px_count_use(PxBet *bet)
{
	bet->uses++;
}

/* An estimate stands unless the time measured rules it out. */
static void
correct_search(PxBet *bet, const PxBatchResult *result, double modelled_us)
{
	double latency_us = bet->terms.timing.latency_us;
	double searches = result->one_scan ? 1 : result->nkeys;
	double least =
		((result->elapsed_us - 1.5 * latency_us - NOISE_US) / 2 - modelled_us) / searches;
	double most = Max(result->elapsed_us - latency_us, result->elapsed_us / 4) / searches;
	double *estimate = result->one_scan ? &bet->search.any_us : &bet->search.each_us;

	*estimate = Min(Max(*estimate, least), most);
	if (!result->one_scan)
		bet->search.worst_us =
			keys_are_cheap(bet) ? Max(bet->search.worst_us, least) : most;
	bet->is_measured = true;
}

/* Counts a request that succeeded. */
void
px_count_batch(PxBet *bet, const PxBatchResult *result)
{
	double nrows = (double) result->nrows;

	correct_search(
		bet, result,
		time_of_keys(bet, (PxSearchTimes){0}, result->nkeys, nrows, result->one_scan));
	bet->spent_us +=
		time_of_keys(bet, bet->search, result->nkeys, nrows, result->one_scan);
	bet->keys_sent += result->nkeys;
	bet->rows_per_key = nrows / result->nkeys;

	/*
	 * Where the shard's plan shows a quick look-up, slow replies are put down to chance.
	 */
	if (bet->terms.timing.search.worst_us > SLOW_KEY_US)
		px_store_times(&bet->terms.table, bet->terms.shape, &bet->search);
}

/* Counts rows that were fetched for one key, and not cached. */
void
px_count_stream(PxBet *bet, int64 nrows, int fetch_size)
{
	bet->spent_us += px_time_of_transfer(&bet->terms.timing, (double) nrows, fetch_size);
}

/* Writes off what has been spent. */
void
px_renew_bet(PxBet *bet)
{
	bet->spent_us = 0;
	bet->uses = bet->keys_sent = 0;
}
