/*
 * handler.h
 *	  Tells postgres_fdw from other foreign-data wrappers.
 */
#ifndef PX_HANDLER_H
#define PX_HANDLER_H

extern bool px_is_postgres_fdw(Oid serverid);

#endif /* PX_HANDLER_H */
