/*
 * isolation.h
 *	  Chooses the isolation level of a remote transaction.
 */
#ifndef PX_REMOTE_ISOLATION_H
#define PX_REMOTE_ISOLATION_H

#include "remote/connection.h"

extern bool px_join_connection(PxConnection *connection, uint64 snapshot);
extern void px_leave_connection(PxConnection *connection, bool may_have_left_trace);
extern bool px_must_restart(const PxConnection *connection);
extern const char *px_start_command_for(const PxConnection *connection);

#endif /* PX_REMOTE_ISOLATION_H */
