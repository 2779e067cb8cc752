/*
 * body.h
 *	  Which SQL functions look up a foreign table, and the queries that they hold.
 */
#ifndef PX_BODY_H
#define PX_BODY_H

#include "nodes/parsenodes.h"

extern void px_watch_bodies(void);
extern bool px_may_be_lookup(const FuncExpr *call);
extern bool px_is_lookup(const FuncExpr *call);
extern int px_tables_of_lookup(const FuncExpr *call);
extern Query *px_read_body(const FuncExpr *call);

#endif /* PX_BODY_H */
