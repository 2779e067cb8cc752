/*
 * session.c
 *	  Learns which remote backend serves a connection, and tells those who need to know.
 *
 * The question goes with a connection's first request.  A pooler may choose another
 * backend for each transaction, so behind one it goes with the first of each.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "remote/recovery.h"
#include "remote/session.h"
#include "remote/waits.h"

/* Is PX_SESSION_SQL to go with the connection's next request? */
bool
px_must_ask_about_session(const PxConnection *connection)
{
	return connection->session.timeout_ms == PX_TIMEOUT_UNKNOWN ||
		   (!connection->session.is_direct && connection->xact.depth == 0);
}

/* Takes the answer, perhaps during abort.  It raises no error. */
void
px_note_session(PxConnection *connection, const PGresult *result)
{
	PxSession *session = &connection->session;
	PxProcess backend;

	if (PQntuples(result) != 1 || PQnfields(result) != 4)
		return;
	backend = (PxProcess){.instance = strtoll(PQgetvalue(result, 0, 3), NULL, 10),
						  .pid = (int) strtol(PQgetvalue(result, 0, 0), NULL, 10)};
	px_publish_backend(&connection->wait_slot, backend);

	/* A pooler makes up the process id that it gives at start-up. */
	session->is_direct = backend.pid == session->pid;
	if (!parse_int(PQgetvalue(result, 0, 1), &session->timeout_ms, GUC_UNIT_MS, NULL))
		session->timeout_ms = PX_TIMEOUT_UNKNOWN;
	session->allows_prepare = strcmp(PQgetvalue(result, 0, 2), "0") != 0;
	if (session->allows_prepare && session->instance != backend.instance)
		px_keep_watch_on(connection);
	session->instance = backend.instance;
}
