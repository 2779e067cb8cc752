/*
 * shipment.h
 *	  Sends some of a backlog's rows to all of their servers at once.
 */
#ifndef PX_EXEC_WRITE_SHIPMENT_H
#define PX_EXEC_WRITE_SHIPMENT_H

#include "exec/write/backlog.h"

/* What the shipments of one statement share.  Only shipment.c writes the results. */
typedef struct PxSender
{
	const EState *estate;
	PxBacklog *backlog;
	bool names_lines; /* the rows are those of a COPY FROM */
	bool is_counted;  /* in pxrescan_stats */

	int64 round_trips;
	int64 nwritten;	   /* to targets that do not number their results */
	int64 failed_line; /* while an error is raised: its row's, or 0 if unknown */
	bool has_split;	   /* some target's rows have taken several statements */
} PxSender;

/* Either some rows of one block, or several whole blocks. */
typedef struct PxShipment
{
	List *rows; /* of PxQueuedRow */
	int first_block;
	int end_block;
} PxShipment;

extern bool px_try_shipment(PxSender *sender, PxShipment shipment, PxRemoteError **error);

#endif /* PX_EXEC_WRITE_SHIPMENT_H */
