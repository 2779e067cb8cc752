/*
 * auth.h
 *	  Who may connect to a server, and with what.
 */
#ifndef PX_AUTH_H
#define PX_AUTH_H

#include "foreign/foreign.h"
#include "libpq-fe.h"

/* What libpq is given, to connect through one user mapping. */
typedef struct PxLogin
{
	const char **keywords;
	const char **values;
	int count;
	bool is_trusted;	 /* the user may get in by whatever means libpq finds */
	bool has_password;	 /* the options give one */
	bool has_scram_keys; /* the user's own, and the server must ask for them */
} PxLogin;

extern bool px_is_libpq_option(const char *name);
extern PxLogin *px_make_login(const ForeignServer *server, const UserMapping *mapping);
extern void px_check_login(const PxLogin *login, PGconn *conn);

#endif /* PX_AUTH_H */
