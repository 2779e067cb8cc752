/*
 * write.h
 *	  Where writes enter: the PxWrite node, COPY FROM, TRUNCATE and ANALYZE.
 */
#ifndef PX_WRITE_H
#define PX_WRITE_H

#include "foreign/fdwapi.h"

#include "executor/write_queue.h"

/* May a COPY that evaluates these expressions for each row put off its remote writes? */
typedef bool (*PxCopyJudge)(Relation table, List *expressions);

extern void px_hook_copy(PxCopyJudge judge);

extern void px_register_write(void);

extern void px_wrap_writes(FdwRoutine *routine);

#endif /* PX_WRITE_H */
