/*
 * gid.h
 *	  The name of a transaction that is prepared on a shard, and what it says.
 */
#ifndef PX_REMOTE_GID_H
#define PX_REMOTE_GID_H

#include "access/transam.h"
#include "datatype/timestamp.h"

/* How the names of every coordinator begin. */
#define PX_GID_STEM "pxrescan_"

typedef struct PxGid
{
	FullTransactionId xid; /* the local transaction, whose outcome it is to share */
	TimeLineID timeline;   /* with the next, the end of a WAL record that has that id */
	XLogRecPtr lsn;
	TimestampTz started; /* when the postmaster was */
	TimestampTz written; /* when that record was */
	Oid serverid;		 /* with the next, gives the user mapping */
	Oid userid;
	int number; /* tells apart those of one local transaction */
} PxGid;

typedef enum PxFate
{
	PX_FATE_UNDECIDED, /* the local transaction is still running */
	PX_FATE_COMMIT,
	PX_FATE_ROLL_BACK,
	PX_FATE_UNKNOWN /* it is a copy of this server's, or too old to look up */
} PxFate;

extern PxGid px_begin_two_phases(void);
extern char *px_gid_prefix(void);
extern char *px_print_gid(const PxGid *gid);
extern bool px_parse_gid(const char *text, PxGid *gid);
extern PxFate px_fate_of(const PxGid *gid);

#endif /* PX_REMOTE_GID_H */
