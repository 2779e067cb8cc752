/*
 * copy.h
 *	  Pipelining of COPY FROM.
 */
#ifndef PX_COPY_H
#define PX_COPY_H

#include "nodes/execnodes.h"

/* May a COPY that evaluates these expressions for each row put off its remote writes? */
typedef bool (*PxCopyJudge)(Relation table, List *expressions);

extern void px_hook_copy(PxCopyJudge judge);
extern void px_offer_to_copy(ModifyTableState *state, ResultRelInfo *table);
extern void px_finish_copy(const EState *estate);

#endif /* PX_COPY_H */
