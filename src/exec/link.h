/*
 * link.h
 *	  What a running PxRescan shows to the read-aheads that feed it.
 */
#ifndef PX_LINK_H
#define PX_LINK_H

#include "exec/fetch/batch.h"
#include "exec/readahead/route.h"

/* Only link.c writes these. */
typedef struct PxLink
{
	const PxRescanPlan *plan;
	PlanState *node;
	List *leaves;
	List *groups;
	PxSandbox *sandbox;
	PxBatch *batch;
	PxRoute *route;
	struct PxPredictor *predictor; /* whose row set the parameters last, or NULL */
	struct PxPredictor *relay;	   /* the same for an enclosing driver's row */
} PxLink;

extern PxLink *px_create_link(PlanState *rescan);
extern PxLink *px_find_link(EState *estate, int link_param);
extern void px_attach_predictor(PxLink *link, struct PxPredictor *predictor,
								bool is_relay);

#endif /* PX_LINK_H */
