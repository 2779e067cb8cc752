/*
 * explain.h
 *	  EXPLAIN's output for the PxRescan node.
 */
#ifndef PX_EXPLAIN_H
#define PX_EXPLAIN_H

#include "executor/predict.h"

extern void px_explain_mode(PxMode mode, ExplainState *es);
extern void px_explain_link(const PxLink *link, ExplainState *es);
extern void px_explain_remote_plan(const PxFdwScan *scan, const char *sql,
								   struct ExplainState *es);
extern void px_explain_unsent(const List *unsent, ExplainState *es);

#endif /* PX_EXPLAIN_H */
