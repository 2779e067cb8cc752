/*
 * handler.h
 *	  Recognises postgres_fdw's handler, and has a say in what it returns.
 */
#ifndef PX_HANDLER_H
#define PX_HANDLER_H

#include "foreign/fdwapi.h"

extern bool px_is_postgres_fdw(Oid serverid);
extern void px_wrap_handler(void (*edit)(FdwRoutine *routine));
extern const FdwRoutine *px_stock_routine(void);

#endif /* PX_HANDLER_H */
