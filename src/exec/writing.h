/*
 * writing.h
 *	  pxrescan's callbacks for writes in postgres_fdw's FdwRoutine.
 */
#ifndef PX_WRITING_H
#define PX_WRITING_H

#include "foreign/fdwapi.h"

extern void px_wrap_writes(FdwRoutine *routine);

#endif /* PX_WRITING_H */
