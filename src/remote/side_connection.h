/*
 * side_connection.h
 *	  A brief connection that is no part of any transaction.
 */
#ifndef PX_SIDE_CONNECTION_H
#define PX_SIDE_CONNECTION_H

#include "remote/connection.h"

typedef struct PxSide PxSide;

/* Returns false if it has failed. */
typedef bool (*PxSideWork)(PxSide *side, void *arg);

extern const char *px_work_as_user(Oid userid, Oid serverid, PxSideWork work, void *arg);
extern const char *px_work_beside(const PxConnection *connection, const List *awaited,
								  PxSideWork work, void *arg);
extern const PGresult *px_side_query(PxSide *side, const char *sql);
extern bool px_side_command(PxSide *side, const char *sql, int harmless_code);

#endif /* PX_SIDE_CONNECTION_H */
