/*
 * deferred.h
 *	  Checks a scan's premises only if the scan is reached.
 */
#ifndef PX_DEFERRED_H
#define PX_DEFERRED_H

#include "exec/fetch/plain.h"

extern bool px_can_defer_premises(const PxPlainScan *plain, Oid table);
extern void px_check_deferred_premises(const List *plain_scans);

#endif /* PX_DEFERRED_H */
