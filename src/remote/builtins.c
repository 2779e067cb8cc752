/*
 * builtins.c
 *	  The built-in functions of PostgreSQL versions older than ours.
 *
 * postgres_fdw takes every shard to have all of ours.  Work that stock does here must not
 * fail on one that does not.  A function keeps its OID from one version to the next, but
 * the OID of one that is removed may be used again, so the names must match too.
 */
#include "postgres.h"

#include "access/transam.h"
#include "common/hashfn.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "remote/builtins.h"

typedef struct Catalog
{
	bool is_complete;
	uint32 *names; /* a hash of each function's, by OID */
} Catalog;

/* By major version.  They never go out of date. */
static Catalog catalogs[PG_MAJORVERSION_NUM];

static uint32
hash_of_name(const char *name)
{
	return string_hash(name, NAMEDATALEN);
}

/* Is there no need to ask a shard of that version? */
bool
px_knows_builtins(int major)
{
	return major >= PG_MAJORVERSION_NUM || catalogs[major].is_complete;
}

/* Notes a function of an older version. */
void
px_store_builtin(int major, Oid function, const char *name)
{
	Catalog *catalog = &catalogs[major];

	if (catalog->names == NULL)
		catalog->names = MemoryContextAllocZero(TopMemoryContext,
												FirstGenbkiObjectId * sizeof(uint32));
	if (function < FirstGenbkiObjectId)
		catalog->names[function] = hash_of_name(name);
}

/* To be called once all that version's functions have been stored. */
void
px_complete_builtins(int major)
{
	catalogs[major].is_complete = catalogs[major].names != NULL;
}

/* The first of these built-in functions that the version is not known to have, if any. */
Oid
px_missing_builtin(int major, const List *functions)
{
	const ListCell *lc;

	foreach(lc, major < PG_MAJORVERSION_NUM ? functions : NIL)
	{
		Oid function = lfirst_oid(lc);

		if (!catalogs[major].is_complete ||
			catalogs[major].names[function] != hash_of_name(get_func_name(function)))
			return function;
	}
	return InvalidOid;
}
