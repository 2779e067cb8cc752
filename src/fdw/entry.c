/*
 * entry.c
 *	  Reads and writes postgres_fdw's ConnCacheEntry.
 *
 * To begin or end a remote transaction in its place, pxrescan must leave the entry as
 * postgres_fdw would have.  A scan points to the entry's last field.  Later versions
 * put new flags into padding, so the distance from there proves nothing about them:
 * every field whose value is known is checked before any is written.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "foreign/foreign.h"

#include "compat.h"
#include "fdw/entry.h"
#include "fdw/options.h"
#include "settings.h"

/* The options that become flags after changing_xact_state, where a version has them. */
static const char *const parallel_options[] = {"parallel_commit", "parallel_abort"};

struct PxEntryOfFdw
{
	Oid umid;
	PGconn *conn;
	int xact_depth;
	bool have_prep_stmt;
	bool have_error;
	bool changing_xact_state;
	bool flags[PX_PARALLEL_OPTIONS + 2];
	Oid serverid;
	uint32 server_hash;
	uint32 mapping_hash;
	void *pending_request; /* all of PgFdwConnState */
};

#define INVALIDATED PX_PARALLEL_OPTIONS
#define KEEP_CONNECTIONS (PX_PARALLEL_OPTIONS + 1)

static bool
is_option(const ForeignServer *server, const char *name, bool otherwise)
{
	DefElem *option = px_find_option(server->options, name);

	return option != NULL ? defGetBoolean(option) : otherwise;
}

static bool
flags_follow_options(const PxFdwEntry *entry, const ForeignServer *server)
{
	for (int i = 0; i != PX_PARALLEL_OPTIONS; i++)
	{
		if (entry->flags[i] != is_option(server, parallel_options[i], false))
			return false;
	}
	return entry->flags[KEEP_CONNECTIONS] == is_option(server, "keep_connections", true);
}

/*
 * Finds the entry from the PgFdwConnState and the connection of a scan that postgres_fdw
 * has just begun.  Returns false on a mismatch.  Otherwise sets *entry, for the life of
 * the backend, unless the server's options may just have changed.
 */
bool
px_verify_entry(void *conn_state, PGconn *conn, Oid serverid, Oid umid,
				PxFdwEntry **entry)
{
	PxFdwEntry *found =
		(PxFdwEntry *) ((char *) conn_state - offsetof(PxFdwEntry, pending_request) -
						(px_debug_misread_entry ? sizeof(void *) : 0));
	const ForeignServer *server = GetForeignServer(serverid);

	if (found->umid != umid || found->conn != conn || found->serverid != serverid ||
		found->server_hash !=
			GetSysCacheHashValue1(FOREIGNSERVEROID, ObjectIdGetDatum(serverid)) ||
		found->mapping_hash !=
			GetSysCacheHashValue1(USERMAPPINGOID, ObjectIdGetDatum(umid)) ||
		found->xact_depth != GetCurrentTransactionNestLevel() ||
		found->changing_xact_state || found->pending_request != NULL)
		return false;
	if (found->flags[INVALIDATED])
		return true;
	if (!flags_follow_options(found, server))
		return false;
	*entry = found;
	return true;
}

/* Any catalog access can close an idle connection, and so outdate the result. */
PxEntryState
px_read_entry(const PxFdwEntry *entry)
{
	/* Without a connection, the other fields are left over from the last. */
	if (entry->conn == NULL)
		return (PxEntryState){0};
	return (PxEntryState){
		.conn = entry->conn,
		.depth = entry->xact_depth,
		.is_changing = entry->changing_xact_state,
		.is_outdated = entry->flags[INVALIDATED],
		.is_fetching = entry->pending_request != NULL,
		.has_prepared = entry->have_prep_stmt,
	};
}

/*
 * Says how deep the remote transaction is.  postgres_fdw sends nothing more on a
 * connection that is left changing, and discards it.
 */
void
px_set_entry_depth(PxFdwEntry *entry, int depth, bool is_changing)
{
	Assert(depth >= 0);
	entry->xact_depth = depth;
	entry->changing_xact_state = is_changing;
	if (depth == 0)
		entry->have_error = false;
}

/* Records that a remote savepoint has been rolled back. */
void
px_note_rollback(PxFdwEntry *entry)
{
	entry->have_error = true;
}

/* Has postgres_fdw reconnect when it is next asked.  No transaction may be open. */
void
px_outdate_entry(PxFdwEntry *entry)
{
	px_set_entry_depth(entry, 0, false);
	entry->flags[INVALIDATED] = true;
}
