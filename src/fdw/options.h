/*
 * options.h
 *	  What the local catalogs say about a foreign table's remote side.
 */
#ifndef PX_OPTIONS_H
#define PX_OPTIONS_H

#include "access/attnum.h"
#include "nodes/parsenodes.h"
#include "utils/relcache.h"

typedef struct PxDeclaration
{
	char *name; /* qualified and quoted, as in postgres_fdw's SQL */
	int fetch_size;
	bool asks_for_estimates; /* use_remote_estimate */

	/*
	 * Tables with the same dialect have the same columns, under the same numbers
	 * and remote names, and their servers take the same operators and functions.
	 */
	uint64 dialect;
} PxDeclaration;

extern DefElem *px_find_option(const List *options, const char *name);
extern PxDeclaration px_declaration_of(Oid table);
extern char *px_remote_name(Oid table);
extern const char *px_remote_column_name(Relation rel, AttrNumber attno);

#endif /* PX_OPTIONS_H */
