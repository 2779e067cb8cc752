/*
 * compat_writes.h
 *	  The differences between PostgreSQL versions that bear on writes.
 */
#ifndef PX_COMPAT_WRITES_H
#define PX_COMPAT_WRITES_H

#include "compat.h"

/* The user whose mapping a foreign table is written through. */
static inline Oid
px_writing_user(ResultRelInfo *table, EState *estate)
{
#if PG_VERSION_NUM < 160000
	Index index = table->ri_RangeTableIndex > 0
					  ? table->ri_RangeTableIndex
					  : table->ri_RootResultRelInfo->ri_RangeTableIndex;
	Oid view_owner = exec_rt_fetch(index, estate)->checkAsUser;

	return OidIsValid(view_owner) ? view_owner : GetUserId();
#else
	return ExecGetResultRelCheckAsUser(table, estate);
#endif
}

#endif /* PX_COMPAT_WRITES_H */
