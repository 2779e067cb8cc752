/*
 * tactics.c
 *	  Chooses, batch by batch, how a leaf gets its rows.
 *
 * The planner knew neither the real number of driving rows nor, at first,
 * anything about the remote table.  Here the damage is bounded as in renting
 * skis: keys are sent until what they have cost, and are expected to,
 * reaches the price of one pull.
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "utils/rel.h"

#include "exec/pull.h"
#include "exec/state.h"
#include "remote/sql.h"
#include "remote/survey.h"
#include "settings.h"

/* A pull must promise to save at least this much. */
#define PULL_MARGIN_US 20000.0

/* Up to this many rows a key, finding them all is as quick as stopping at one. */
#define FEW_ROWS 16

/* So many keys are quickly planned, and may prune a remote table's partitions. */
#define FEW_KEYS 32

/* No index look-up takes this long, so the other form is worth a try. */
#define SLOW_KEY_US 200.0

static void
learn(PxLeaf *leaf, const PxSurvey *survey)
{
	const PxLeafPlan *plan = leaf->plan;

	leaf->columns_agree = plan->table_sql != NULL &&
						  px_columns_agree(&survey->table, plan->same_type_columns,
										   plan->same_order_columns);
	leaf->is_stored = survey->table.is_stored;

	/* Unless stock might pull the table too, a row that no key selects must not fail. */
	if (!plan->plain_join &&
		(!leaf->is_stored || plan->quals_may_fail || survey->table.may_not_fit))
		leaf->may_pull = false;
	leaf->rows_per_key = survey->key.rows;
	leaf->timing = px_timing(&survey->table, &survey->key,
							 leaf->node->ss.ss_currentRelation->rd_rel->reltuples);
	if (leaf->is_stored && survey->key.unindexed_cost == 0 &&
		FEW_KEYS * survey->key.cost < survey->table.scan_cost)
		leaf->most_opaque_keys =
			leaf->timing.scan_us /
			px_time_of_keys(&leaf->timing, 1, 0, survey->key.rows, true);
}

/* Gets the facts that these leaves lack.  Returns the trips taken. */
int
px_survey_leaves(List *leaves)
{
	List *surveyed = NIL;
	List *surveys = NIL;
	ListCell *lc;
	ListCell *survey;
	int trips;

	foreach(lc, leaves)
	{
		PxLeaf *leaf = lfirst(lc);

		if (leaf->surveyed)
			continue;
		leaf->surveyed = true;
		leaf->too_old = !px_takes_batches(px_connection_of(leaf->remote));
		if (leaf->too_old)
			px_note_old_shard(leaf->remote);
		else if (OidIsValid(leaf->plan->relid))
		{
			PxSurvey *one = palloc(sizeof(PxSurvey));

			*one = (PxSurvey){.scan = leaf->remote, .shape = leaf->plan->shape};
			surveys = lappend(surveys, one);
			surveyed = lappend(surveyed, leaf);
		}
	}
	trips = px_survey(surveys, false);
	forboth(lc, surveyed, survey, surveys)
		learn(lfirst(lc), lfirst(survey));
	return trips;
}

/*
 * The LIMIT for each key, or 0.  A consumer that may stop early gets what
 * postgres_fdw would fetch first, and one row more to show that there are more.
 */
int
px_rows_to_ask_for(const PxLeaf *leaf)
{
	if (leaf->plan->has_limit)
		return 0;
	if (leaf->plan->bound == 0 && leaf->plan->read_in_part)
		return Min(px_scan_fetch_size(px_leaf_scan(leaf)), INT_MAX - 1) + 1;
	return leaf->plan->bound;
}

static PxTactic
choose_form(const PxLeaf *leaf)
{
	const PxLeafPlan *plan = leaf->plan;
	const double *measured = leaf->us_per_key;

	if (plan->any_column == InvalidAttrNumber || !leaf->columns_agree)
		return PX_TACTIC_EACH;

	/* ANY fetches all of a key's rows, and a view may have no end of them. */
	if (px_rows_to_ask_for(leaf) > 0)
	{
		if (!leaf->is_stored)
			return PX_TACTIC_EACH;
		if (leaf->timing.unindexed_us > SLOW_KEY_US)
			return PX_TACTIC_ANY;
		if (plan->bound > 0 && !plan->exists_only)
			return PX_TACTIC_EACH;
		return leaf->rows_per_key <= FEW_ROWS ? PX_TACTIC_ANY : PX_TACTIC_EACH;
	}

	/* A view may pass on "= key" to its tables, and yet not "= ANY". */
	if (!leaf->is_stored && leaf->timing.unindexed_us < SLOW_KEY_US &&
		measured[PX_TACTIC_ANY] > Max(SLOW_KEY_US, measured[PX_TACTIC_EACH]))
		return PX_TACTIC_EACH;
	return PX_TACTIC_ANY;
}

/* Trips that are due only to a low batch_size are the user's choice, not a cost. */
static double
time_of_batch(const PxLeaf *leaf, double nkeys, double nrows)
{
	double limit = px_key_limit(leaf->rescan->plan->mode);
	double batches = nkeys < limit ? 1 : nkeys / Max(limit, PX_DEFAULT_BATCH_SIZE);
	PxTiming timing = leaf->timing;

	/* The leaves of a group share their trips. */
	timing.latency_us /= list_length(leaf->group->leaves);
	return px_time_of_keys(&timing, nkeys, batches, nrows, leaf->tactic == PX_TACTIC_ANY);
}

/* ahead_us is what the keys that are expected would cost. */
static void
consider_pull(PxLeaf *leaf, double ahead_us)
{
	double rows = leaf->timing.table_rows * leaf->plan->pull_fraction;
	double margin = PULL_MARGIN_US / list_length(leaf->group->leaves);

	if (px_enable_pull && leaf->may_pull && leaf->columns_agree &&
		leaf->spent_us + ahead_us > px_time_of_own_pull(&leaf->timing, rows) + margin &&
		px_pull_is_hashable(leaf))
		leaf->tactic = PX_TACTIC_PULL;
}

void
px_choose_tactic(PxLeaf *leaf, int nkeys)
{
	/* Stock would compare the values as declared here, so the shard must not. */
	if (leaf->plan->compared_locally && !leaf->columns_agree)
		leaf->tactic = PX_TACTIC_PULL;
	else if (leaf->too_old)
		leaf->tactic = PX_TACTIC_STOCK;
	else
	{
		leaf->tactic = choose_form(leaf);

		/* Later rows may well repeat keys, so count only half of them. */
		consider_pull(leaf, time_of_batch(leaf, nkeys, nkeys) *
								(1 + leaf->rescan->rows_ahead / 2));
	}
}

/* A heavy key is not cached, so it is paid for at each driving row that has it. */
void
px_note_stock_time(PxLeaf *leaf)
{
	leaf->spent_us += px_time_of_transfer(&leaf->timing, (double) leaf->stock_rows,
										  px_scan_fetch_size(px_leaf_scan(leaf)));
	leaf->stock_rows = 0;
	if (leaf->tactic < PX_TACTIC_PULL)
		consider_pull(leaf, 0);
}

/* Measurements are noisy, so they count only where the model is far out. */
void
px_note_batch_time(PxLeaf *leaf, int nkeys, int64 nrows, double elapsed_us)
{
	double working_us = Max(elapsed_us - 2 * leaf->timing.latency_us, 0);

	leaf->spent_us += Max(time_of_batch(leaf, nkeys, (double) nrows), working_us / 4);
	if (working_us > PULL_MARGIN_US || leaf->us_per_key[leaf->tactic] > 0)
		leaf->us_per_key[leaf->tactic] = working_us / (nkeys + (double) nrows / FEW_ROWS);
}

/* The query for the leaf's tactic, which must be ANY or EACH. */
const char *
px_batch_sql(const PxLeaf *leaf, int nkeys)
{
	const PxLeafPlan *plan = leaf->plan;
	const PxParamSet *key = &leaf->group->key;
	List *types = NIL;

	if (leaf->tactic == PX_TACTIC_ANY)
		return px_sql_for_any_key(strVal(plan->table_sql), list_length(plan->table_attrs),
								  plan->any_position, list_length(plan->table_params),
								  key->params[0].type, plan->exists_only,
								  nkeys > FEW_KEYS && nkeys < leaf->most_opaque_keys);
	for (int i = 0; i < key->count; i++)
		types = lappend_oid(types, key->params[i].type);
	return px_sql_for_each_key(px_scan_sql(px_leaf_scan(leaf)), plan->key_params, types,
							   plan->has_limit, px_rows_to_ask_for(leaf),
							   plan->exists_only);
}
