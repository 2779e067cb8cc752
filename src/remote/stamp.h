/*
 * stamp.h
 *	  Checks that a remote table's facts still hold, in the trip that relies on them.
 */
#ifndef PX_STAMP_H
#define PX_STAMP_H

#include "remote/facts.h"
#include "remote/request.h"

/* A scan's reliance on the facts about one table.  Only stamp.c writes these. */
typedef struct PxCheck
{
	PxFdwScan *scan;
	Oid relid;
	PxStamp stamp;
	bool has_failed; /* the facts have been dropped, and must be learned again */
} PxCheck;

extern void px_ask_with_stamps(PxRequest *request, const List *relids, const char *query);
extern void px_ask_for_volatility(PxRequest *request, Oid relid);
extern List *px_add_check(List *checks, PxFdwScan *scan, const PxTableFacts *facts);
extern bool px_any_check_is_due(const List *checks);
extern bool px_any_check_has_failed(const List *checks);
extern List *px_request_checks(const List *checks);
extern bool px_conclude_checks(const List *requests);
extern bool px_run_checks(const List *checks);

#endif /* PX_STAMP_H */
