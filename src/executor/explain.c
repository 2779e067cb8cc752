/*
 * explain.c
 *	  EXPLAIN's output for the PxRescan node, and what it shares with other scans.
 *
 * Users' tools read these fields, so their names do not change between releases.  Nothing
 * here contacts a server, except under pxrescan.explain_remote, and even then the shard
 * only plans the query.  If it refuses to, the EXPLAIN goes on without its plan.
 */
#include "postgres.h"

#include "compat.h"
#include "executor/batch_request.h"
#include "executor/explain.h"
#include "remote/batch_sql.h"
#include "remote/owner.h"
#include "remote/round_trip.h"
#include "settings.h"

/* Shows which of the three modes a node is in. */
void
px_explain_mode(PxMode mode, ExplainState *es)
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
explain_strings(const char *name, const List *strings, ExplainState *es)
{
	const ListCell *lc;

	if (es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyList(name, unconstify(List *, strings), es);
	foreach(lc, es->format == EXPLAIN_FORMAT_TEXT ? strings : NIL)
		ExplainPropertyText(name, lfirst(lc), es);
}

/* Names the conditions that stay local, given as in PxBatchedScanPlan.unsent. */
void
px_explain_unsent(const List *unsent, ExplainState *es)
{
	List *strings = NIL;
	const ListCell *lc;

	foreach(lc, unsent)
		strings = lappend(strings, strVal(lfirst(lc)));
	if (strings != NIL)
		explain_strings("Not Sent", strings, es);
}

static void
add_line(void *lines, const PGresult *result, int row)
{
	*(List **) lines = lappend(*(List **) lines, pstrdup(PQgetvalue(result, row, 0)));
}

/*
 * Adds the shard's plan for a scan's query, if pxrescan.explain_remote is on.  The query
 * is not run, and its parameters are unknown to the shard's planner.
 */
void
px_explain_remote_plan(const PxFdwScan *scan, const char *sql, ExplainState *es)
{
	List *lines = NIL;
	PxRequest request = {.on_row = add_line, .arg = &lines};

	if (!px_explain_remote || !px_claim_server(scan->serverid))
		return;
	request.scan = memcpy(palloc(sizeof(PxFdwScan)), scan, sizeof(PxFdwScan));
	request.scan->connection = px_connection_for(scan->userid, scan->serverid);
	request.sql = px_sql_to_explain(sql, es->costs);
	if (px_connect(request.scan)->takes_batches)
		px_run_trip(PX_TRIP_SPECULATIVE, list_make1(&request));
	if (request.reply.outcome == PX_SUCCEEDED)
		explain_strings("Remote Plan", lines, es);
	else
		explain_strings("Remote Plan", list_make1("not available"), es);
}

static void
explain_sql(const PxLink *link, ExplainState *es)
{
	List *queries = NIL;
	ListCell *lc;

	foreach(lc, link->batched_scans)
	{
		PxBatchedScan *batched = lfirst(lc);

		if (px_method(batched->strategy) == PX_BY_KEYS)
			queries = lappend(
				queries,
				unconstify(char *, px_batch_sql(batched,
												(int) (batched->counters.keys_sent /
													   Max(batched->counters.batches, 1)),
												false)));
		else if (px_method(batched->strategy) != PX_BY_STOCK)
			queries = lappend(queries, strVal(batched->plan->access->whole->sql));
	}
	explain_strings("Batched SQL", queries, es);
}

static void
explain_counters(const PxLink *link, ExplainState *es)
{
	PxCounters total = {0};
	const PxBatchTotals *sent = px_batch_totals(link->batch);
	Size memory = sent->peak_memory;
	int64 round_trips = sent->round_trips;
	ListCell *lc;

	foreach(lc, link->batched_scans)
	{
		const PxBatchedScan *batched = lfirst(lc);

		px_add_counters(&total, &batched->counters);
		round_trips += batched->pull_trips;
		memory += batched->pull_memory;
	}
	ExplainPropertyInteger("Batches", NULL, sent->batches, es);
	ExplainPropertyInteger("Round Trips", NULL, round_trips, es);
	ExplainPropertyInteger("Keys Sent", NULL, total.keys_sent, es);
	ExplainPropertyInteger("Cache Hits", NULL, total.cache_hits, es);
	ExplainPropertyInteger("Rows Received", NULL, total.rows_received, es);
	ExplainPropertyInteger("Fallbacks", NULL, total.fallbacks, es);
	if (total.switched_pulls > 0 || es->format != EXPLAIN_FORMAT_TEXT)
		ExplainPropertyInteger("Switched to Pull", NULL, total.switched_pulls, es);
	ExplainPropertyInteger("Peak Memory", "kB", (int64) (memory + 1023) / 1024, es);
}

/* Adds the node's own lines, as many as the EXPLAIN's options call for. */
void
px_explain_link(const PxLink *link, ExplainState *es)
{
	List *unsent = NIL;
	ListCell *lc;

	foreach(lc, link->batched_scans)
		unsent = list_concat_unique(unsent, ((PxBatchedScan *) lfirst(lc))->plan->unsent);

	px_explain_mode(link->plan->mode, es);
	px_explain_unsent(unsent, es);
	if (es->verbose)
		explain_sql(link, es);
	if (es->analyze)
		explain_counters(link, es);
}
