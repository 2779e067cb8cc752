/*
 * connections.h
 *	  Has postgres_fdw's functions for connections cover pxrescan's.
 */
#ifndef PX_CONNECTIONS_H
#define PX_CONNECTIONS_H

extern void px_wrap_connection_functions(void);

#endif /* PX_CONNECTIONS_H */
