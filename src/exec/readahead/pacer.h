/*
 * pacer.h
 *	  How many driving rows to read ahead.
 */
#ifndef PX_PACER_H
#define PX_PACER_H

#include "exec/readahead/buffer.h"

typedef struct PxPacer PxPacer;

extern PxPacer *px_create_pacer(const PxBuffer *buffer);
extern void px_rescan_pacer(PxPacer *pacer);
extern void px_note_returned_row(PxPacer *pacer, bool forward);
extern void px_note_end_of_rows(PxPacer *pacer, bool forward);
extern double px_rows_to_come(const PxBuffer *buffer, int next_row);
extern int64 px_next_stride(PxPacer *pacer, int most_keys);

#endif /* PX_PACER_H */
