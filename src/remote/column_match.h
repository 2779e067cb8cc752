/*
 * column_match.h
 *	  Compares a remote column with its local declaration.
 */
#ifndef PX_COLUMN_MATCH_H
#define PX_COLUMN_MATCH_H

#include "catalog/pg_attribute.h"

#include "nodes.h"

typedef struct PxRemoteColumn
{
	char *name;
	char *type;		 /* as SQL */
	Oid base_type;	 /* under a domain, if there is one */
	char *base_name; /* of that, as SQL */
	int32 typmod;	 /* of base_type */
	char *labels;	 /* of an enum, in order, each after its length */
	char *collation; /* a name, or "default" */
	bool deterministic;
	bool leads_index;
} PxRemoteColumn;

extern bool px_is_portable_type(Oid type);
extern bool px_may_hold_text(Oid type);
extern PxColumnMatch px_compare_column(Form_pg_attribute local,
									   const PxRemoteColumn *remote, bool same_encoding,
									   bool same_locale);
extern bool px_may_not_fit(Form_pg_attribute local, const PxRemoteColumn *remote);

#endif /* PX_COLUMN_MATCH_H */
