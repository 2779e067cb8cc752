/*
 * functions.h
 *	  Which built-in functions give the same result on another server.
 */
#ifndef PX_FUNCTIONS_H
#define PX_FUNCTIONS_H

#include "nodes/pg_list.h"

/* What must hold on the other server.  It starts as zeros, which ask for nothing. */
typedef struct PxPortability
{
	bool needs_locale;	  /* its database has our locale and encoding */
	bool needs_version;	  /* it has our major version */
	bool needs_time_zone; /* the query runs in the user's */
	List *zones;		  /* it knows those of these names, which are Strings */
} PxPortability;

extern bool px_call_is_portable(Oid function, const List *args,
								PxPortability *portability);
extern bool px_conversion_is_portable(Oid from, Oid to, PxPortability *portability);

#endif /* PX_FUNCTIONS_H */
