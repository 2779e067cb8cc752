/*
 * copy.h
 *	  Queues the rows that COPY FROM writes to foreign tables.
 */
#ifndef PX_COPY_H
#define PX_COPY_H

#include "exec/write/writer.h"

/* May a COPY that evaluates these expressions for each row put off its remote writes? */
typedef bool (*PxCopyJudge)(Relation table, List *expressions);

extern void px_hook_copy(PxCopyJudge judge);
extern PxWriter *px_writer_of_copy(ModifyTableState *state);
extern void px_finish_copy(const EState *estate);

#endif /* PX_COPY_H */
