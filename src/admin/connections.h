/*
 * connections.h
 *	  Has postgres_fdw's functions for connections cover pxrescan's.
 */
#ifndef PX_ADMIN_CONNECTIONS_H
#define PX_ADMIN_CONNECTIONS_H

extern void px_wrap_connection_functions(void);

#endif /* PX_ADMIN_CONNECTIONS_H */
