/*
 * functions.h
 *	  Which built-in functions give the same result on another server.
 */
#ifndef PX_FUNCTIONS_H
#define PX_FUNCTIONS_H

#include "nodes/pg_list.h"

/* Each asks more than the one before, so an expression has the greatest of its parts'. */
typedef enum PxPortability
{
	PX_PORTABLE,
	PX_PORTABLE_IN_LOCALE, /* if the databases have the same locale and encoding */
	PX_NOT_PORTABLE
} PxPortability;

extern PxPortability px_function_portability(Oid function, const List *args);

#endif /* PX_FUNCTIONS_H */
