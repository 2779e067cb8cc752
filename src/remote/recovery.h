/*
 * recovery.h
 *	  Names prepared transactions, and finishes those that a failure has left on the
 *	  shards.
 */
#ifndef PX_RECOVERY_H
#define PX_RECOVERY_H

#include "access/transam.h"
#include "datatype/timestamp.h"

#include "remote/side_connection.h"
#include "shmem.h"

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

extern const PxSharedBlock px_recovery_block;

extern bool px_is_left_behind(PxSide *side, const PxGid *gid);
extern void px_keep_watch_on(const PxConnection *connection);
extern void px_request_recovery(const PxConnection *connection);
extern void px_recover_without_worker(void);
extern void px_recover_beside(const PxConnection *connection, const List *awaited);

#endif /* PX_RECOVERY_H */
