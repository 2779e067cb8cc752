/*
 * handler.h
 *	  Recognises postgres_fdw's functions, and stands in front of them.
 */
#ifndef PX_HANDLER_H
#define PX_HANDLER_H

#include "fmgr.h"
#include "foreign/fdwapi.h"

extern bool px_is_postgres_fdw(Oid serverid);
extern void px_wrap_fdw_function(const char *symbol, PGFunction wrapper,
								 PGFunction *stock);
extern void px_wrap_handler(void (*edit)(FdwRoutine *routine));
extern const FdwRoutine *px_stock_routine(void);

#endif /* PX_HANDLER_H */
