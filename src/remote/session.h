/*
 * session.h
 *	  What a remote backend is asked about itself.
 */
#ifndef PX_REMOTE_SESSION_H
#define PX_REMOTE_SESSION_H

#include "remote/connection.h"

#define PX_SESSION_SQL                                                                   \
	"SELECT pg_backend_pid(), current_setting('statement_timeout'), "                    \
	"current_setting('max_prepared_transactions'), " PX_INSTANCE_SQL

extern bool px_must_ask_about_session(const PxConnection *connection);
extern void px_note_session(PxConnection *connection, const PGresult *result);

#endif /* PX_REMOTE_SESSION_H */
