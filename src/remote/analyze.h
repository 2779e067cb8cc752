/*
 * analyze.h
 *	  ANALYZE of a foreign table.
 */
#ifndef PX_REMOTE_ANALYZE_H
#define PX_REMOTE_ANALYZE_H

#include "foreign/fdwapi.h"

extern bool px_analyze_table(Relation table, AcquireSampleRowsFunc *sample,
							 BlockNumber *npages);

#endif /* PX_REMOTE_ANALYZE_H */
