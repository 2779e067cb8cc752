/*
 * explain.c
 *	  EXPLAIN's output for the PxRescan node.
 */
#include "postgres.h"

#include "compat.h"
#include "exec/state.h"

static void
explain_mode(PxMode mode, ExplainState *es)
{
	static const struct
	{
		const char *name;
		PxMode mode;
	} markers[] = {{"px_batch_rescan", PX_MODE_PX_BATCH_RESCAN},
				   {"batch_join", PX_MODE_BATCH_JOIN},
				   {"bc2host", PX_MODE_BC2HOST}};
	StringInfoData line;

	if (es->format != EXPLAIN_FORMAT_TEXT)
	{
		ExplainOpenGroup("Rescan", "Rescan", true, es);
		for (Size i = 0; i < lengthof(markers); i++)
			ExplainPropertyBool(markers[i].name, markers[i].mode == mode, es);
		ExplainCloseGroup("Rescan", "Rescan", true, es);
		return;
	}

	initStringInfo(&line);
	for (Size i = 0; i < lengthof(markers); i++)
		appendStringInfo(&line, "%s%s=%s", i > 0 ? ", " : "", markers[i].name,
						 markers[i].mode == mode ? "true" : "false");
	ExplainPropertyText("Rescan", line.data, es);
}

static void
explain_sql(const PxRescanState *state, ExplainState *es)
{
	List *queries = NIL;
	ListCell *lc;

	foreach(lc, state->leaves)
	{
		PxLeaf *leaf = lfirst(lc);

		if (leaf->tactic < PX_TACTIC_PULL)
			queries = lappend(
				queries,
				unconstify(char *,
						   px_batch_sql(leaf, (int) (leaf->counters.keys_sent /
													 Max(leaf->counters.batches, 1)))));
		else if (leaf->tactic == PX_TACTIC_PULL)
			queries = lappend(queries, strVal(leaf->plan->table_sql));
	}
	if (es->format != EXPLAIN_FORMAT_TEXT)
	{
		ExplainPropertyList("Batched SQL", queries, es);
		return;
	}
	foreach(lc, queries)
		ExplainPropertyText("Batched SQL", lfirst(lc), es);
}

static void
explain_counters(const PxRescanState *state, ExplainState *es)
{
	PxCounters total = {0};
	Size memory = state->peak_memory;
	int pulls = 0;
	ListCell *lc;

	foreach(lc, state->leaves)
	{
		const PxLeaf *leaf = lfirst(lc);

		px_add_counters(&total, &leaf->counters);
		pulls += leaf->pulls;
		memory += leaf->pull_memory;
	}
	ExplainPropertyInteger("Batches", NULL, state->batches, es);
	ExplainPropertyInteger("Round Trips", NULL, state->round_trips, es);
	ExplainPropertyInteger("Keys Sent", NULL, total.keys_sent, es);
	ExplainPropertyInteger("Cache Hits", NULL, total.cache_hits, es);
	ExplainPropertyInteger("Rows Received", NULL, total.rows_received, es);
	ExplainPropertyInteger("Fallbacks", NULL, total.fallbacks, es);
	if (pulls > 0 || es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyInteger("Switched to Pull", NULL, pulls, es);
	ExplainPropertyInteger("Peak Memory", "kB", (int64) (memory + 1023) / 1024, es);
}

void
px_explain_rescan(CustomScanState *node, List *ancestors, ExplainState *es)
{
	const PxRescanState *state = (PxRescanState *) node;

	explain_mode(state->plan->mode, es);
	if (es->verbose)
		explain_sql(state, es);
	if (es->analyze)
		explain_counters(state, es);
}
