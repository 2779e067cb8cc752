/*
 * repeats.h
 *	  Finds a row that an upsert or a MERGE has come to a second time.
 */
#ifndef PX_EXEC_WRITE_REPEATS_H
#define PX_EXEC_WRITE_REPEATS_H

#include "nodes/execnodes.h"

typedef struct PxRepeats PxRepeats;

extern PxRepeats *px_create_repeats(const List *identity);
extern void px_note_identity(PxRepeats *repeats, const List *identity,
							 ExprContext *econtext, bool is_written);
extern bool px_has_repeat(PxRepeats *repeats);
extern void px_end_repeats(PxRepeats *repeats);

#endif /* PX_EXEC_WRITE_REPEATS_H */
