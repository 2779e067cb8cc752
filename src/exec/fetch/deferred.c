/*
 * deferred.c
 *	  Checks a scan's premises only if the scan is reached.
 *
 * A query that stops early may need one partition of hundreds, and to survey them all as
 * it starts would take far longer than the query.  So a partition that is not known yet
 * is surveyed just before it is first read.  By then the plan cannot be replaced.  If a
 * premise fails, the scan runs stock's query instead, and applies its other filters here.
 */
#include "postgres.h"

#include "utils/plancache.h"

#include "exec/fetch/deferred.h"
#include "remote/stamp.h"
#include "remote/survey.h"
#include "remote/zone.h"

/*
 * May the premises of a scan of that table wait?  The scan may be NULL.  A table that is
 * known is better checked at once, in the plan's first trip.  A shared cursor must be
 * told all its queries beforehand.
 */
bool
px_can_defer_premises(const PxPlainScan *plain, Oid table)
{
	return plain != NULL && plain->plan != NULL && plain->plan->stock_query != NULL &&
		   plain->scan->shared == NULL &&
		   px_find_facts(table, plain->scan->userid) == NULL;
}

static bool
all_hold(const List *plain_scans, const List *surveys)
{
	const ListCell *plain;
	const ListCell *survey;
	List *zones = NIL;

	forboth(plain, plain_scans, survey, surveys)
	{
		const PxSurvey *found = lfirst(survey);
		ListCell *lc;

		foreach(lc, ((PxPlainScan *) lfirst(plain))->unchecked)
		{
			if (!px_premise_holds(&found->table, lfirst(lc)))
			{
				/* A plan that is made now will know better. */
				ResetPlanCache();
				return false;
			}
			zones = px_ask_for_zones(zones, found->scan, lfirst(lc));
		}
	}
	return px_zones_are_known(zones);
}

/* To be called for PxPlainScans that are about to be fetched from, in one trip. */
void
px_check_deferred_premises(const List *plain_scans)
{
	List *waiting = NIL;
	List *surveys = NIL;
	const ListCell *lc;
	bool do_hold;

	foreach(lc, plain_scans)
	{
		PxPlainScan *plain = lfirst(lc);

		if (plain->unchecked == NIL)
			continue;
		waiting = lappend(waiting, plain);
		surveys = lappend(
			surveys, px_make_survey(plain->scan,
									((PxPremisePlan *) linitial(plain->unchecked))->table,
									NULL, 0));
	}
	if (waiting == NIL)
		return;
	px_run_checked_surveys(surveys);
	do_hold = all_hold(waiting, surveys);
	foreach(lc, waiting)
		px_settle_premises(lfirst(lc), do_hold);
}
