/*
 * predict.h
 *	  Fills a batch with the keys that later driving rows will have.
 */
#ifndef PX_PREDICT_H
#define PX_PREDICT_H

#include "exec/link.h"
#include "exec/readahead/buffer.h"

typedef struct PxPredictor PxPredictor;

extern List *px_create_predictors(const PxBuffer *buffer);
extern void px_attach_predictors(const List *predictors);
extern int px_largest_batch(const List *predictors);
extern List *px_links_fed_by(const List *predictors);
extern List *px_sibling_links(const PxLink *link);
extern void px_predict_keys(PxLink *link, bool has_current_row);

#endif /* PX_PREDICT_H */
