/*
 * error.h
 *	  A remote error, which may be kept and raised later.
 */
#ifndef PX_ERROR_H
#define PX_ERROR_H

#include "remote/request.h"

extern int px_sqlstate_of(const PGresult *error);
extern PxRemoteError *px_make_error(const PGresult *result,
									const PxConnection *connection,
									const PxRequest *request, const char *sql);
extern bool px_is_connection_failure(const PxRemoteError *error);
extern int px_error_code(const PxRemoteError *error);
extern const char *px_error_message(const PxRemoteError *error);
extern void px_raise_error(const PxRemoteError *error);
extern int64 px_take_copy_line(PxRemoteError *error);
extern void px_name_server_in_error(void *name);

#endif /* PX_ERROR_H */
