/*
 * gid.c
 *	  Names the transactions that are prepared on the shards, and tells their fate.
 *
 * The local commit is the decision, and the commit log is its only record.  So a name
 * holds the local transaction's id, with all that is needed to be sure that the id means
 * here what it meant to the server that wrote the name.
 *
 * The system identifier is not enough for that.  A standby or a restored backup has the
 * same one, and gives the same ids to other transactions once it has gone its own way.
 */
#include "postgres.h"

#include "access/timeline.h"
#include "access/xloginsert.h"
#include "catalog/pg_control.h"
#include "utils/timestamp.h"
#include "utils/xid8.h"

#include "compat.h"
#include "remote/gid.h"

#define FIELDS_FORMAT "%llu_%x_%llx_%llx_%llx_%u_%u_%d"

/*
 * Makes the local transaction fit to decide for others, and returns the part of the name
 * that they share.
 *
 * Unless its id is in flushed WAL, a crash could give that to another transaction.  And
 * its commit must be flushed before any shard hears of it.
 */
PxGid
px_begin_two_phases(void)
{
	PxGid gid = {.xid = GetTopFullTransactionId(),
				 .timeline = px_current_timeline(),
				 .started = PgStartTime,
				 .written = GetCurrentTimestamp()};
	char filler = 0;

	XLogBeginInsert();
	XLogRegisterData(&filler, sizeof(filler));
	gid.lsn = XLogInsert(RM_XLOG_ID, XLOG_NOOP);
	XLogFlush(gid.lsn);
	ForceSyncCommit();
	return gid;
}

/* How every name begins that was made in this database, or in a copy of it. */
char *
px_gid_prefix(void)
{
	return psprintf(PX_GID_STEM UINT64_FORMAT "_%u_", GetSystemIdentifier(),
					MyDatabaseId);
}

/* The name has only letters, digits and underscores. */
char *
px_print_gid(const PxGid *gid)
{
	return psprintf("%s" FIELDS_FORMAT, px_gid_prefix(),
					(unsigned long long) U64FromFullTransactionId(gid->xid),
					gid->timeline, (unsigned long long) gid->lsn,
					(unsigned long long) gid->started, (unsigned long long) gid->written,
					gid->serverid, gid->userid, gid->number);
}

/* Returns false unless px_print_gid() could have made the text. */
bool
px_parse_gid(const char *text, PxGid *gid)
{
	const char *prefix = px_gid_prefix();
	unsigned long long xid;
	unsigned long long lsn;
	unsigned long long started;
	unsigned long long written;

	if (strncmp(text, prefix, strlen(prefix)) != 0 ||
		sscanf(text + strlen(prefix), FIELDS_FORMAT, &xid, &gid->timeline, &lsn, &started,
			   &written, &gid->serverid, &gid->userid, &gid->number) != 8)
		return false;
	gid->xid = FullTransactionIdFromU64(xid);
	gid->lsn = lsn;
	gid->started = (TimestampTz) started;
	gid->written = (TimestampTz) written;
	return strcmp(text, px_print_gid(gid)) == 0;
}

/*
 * Is the name's WAL record part of this server's past?  If another postmaster wrote it,
 * that must have been on an earlier timeline before ours branched off, or else on ours
 * before this postmaster started.
 */
static bool
is_in_our_history(const PxGid *gid)
{
	TimeLineID timeline = px_current_timeline();

	if (gid->lsn == InvalidXLogRecPtr || gid->lsn > GetXLogInsertRecPtr() ||
		!FullTransactionIdPrecedes(gid->xid, ReadNextFullTransactionId()))
		return false;
	if (gid->timeline == timeline)
		return gid->started == PgStartTime || gid->written < PgStartTime;
	return tliOfPointInHistory(gid->lsn - 1, readTimeLineHistory(timeline)) ==
		   gid->timeline;
}

/* What is to become of a prepared transaction.  A standby cannot tell. */
PxFate
px_fate_of(const PxGid *gid)
{
	LOCAL_FCINFO(call, 1);
	Datum status;

	if (RecoveryInProgress() || !is_in_our_history(gid))
		return PX_FATE_UNKNOWN;
	InitFunctionCallInfoData(*call, NULL, 1, InvalidOid, NULL, NULL);
	call->args[0] = (NullableDatum){FullTransactionIdGetDatum(gid->xid)};
	status = pg_xact_status(call);
	if (call->isnull)
		return PX_FATE_UNKNOWN;
	if (strcmp(TextDatumGetCString(status), "committed") == 0)
		return PX_FATE_COMMIT;
	return strcmp(TextDatumGetCString(status), "aborted") == 0 ? PX_FATE_ROLL_BACK
															   : PX_FATE_UNDECIDED;
}
