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
	Oid serverid;
	int fetch_size;
	bool asks_for_estimates; /* use_remote_estimate */
	bool is_async_capable;
	bool renames_columns; /* some column has another name there */

	/* Tables that have the same can be sent the same SQL, but for their names. */
	char *form;
} PxDeclaration;

extern DefElem *px_find_option(const List *options, const char *name);
extern bool px_boolean_option(const List *options, const char *name, bool otherwise);
extern List *px_options_of_table(Oid table);
extern int px_batch_size_of(Oid table);
extern PxDeclaration px_declaration_of(Oid table);
extern bool px_server_has_extension(Oid serverid, Oid extension);
extern char *px_remote_name(Oid table);
extern const char *px_remote_column_name(Relation rel, AttrNumber attno);
extern List *px_columns_of(Relation rel);
extern char *px_remote_column_list(Relation rel, const List *attrs);

#endif /* PX_OPTIONS_H */
