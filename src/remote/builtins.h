/*
 * builtins.h
 *	  The built-in functions of PostgreSQL versions older than ours.
 */
#ifndef PX_BUILTINS_H
#define PX_BUILTINS_H

#include "nodes/pg_list.h"

extern bool px_knows_builtins(int major);
extern void px_store_builtin(int major, Oid function, const char *name);
extern void px_complete_builtins(int major);
extern Oid px_missing_builtin(int major, const List *functions);

#endif /* PX_BUILTINS_H */
