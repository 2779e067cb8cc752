/*
 * locking.h
 *	  The locking clause in postgres_fdw's SQL.
 */
#ifndef PX_LOCKING_H
#define PX_LOCKING_H

#include "nodes.h"

extern const char *px_locking_clause(PxLocking locking);
extern char *px_cut_locking_clause(const char *sql, PxLocking locking);

#endif /* PX_LOCKING_H */
