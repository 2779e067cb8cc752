/*
 * column_match.c
 *	  Judges how far a remote column means what its local declaration says.
 *
 * The answer is a PxColumnMatch, in which each level includes those before it, so the
 * weaker of the answers for the type and for the collation stands.  Whatever is not shown
 * to agree is taken not to.  Only built-in types have the same OID on every server, so
 * others are compared by name.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_enum.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "parser/parse_coerce.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "exprs.h"
#include "remote/column_match.h"

/*
 * Do the type's values mean the same on any server that has a type of its name?
 *
 * An OID alias is looked up in each server's own catalog, and an enum, a row or a
 * range is whatever each defines it to be.  Another base type is an extension's, and
 * postgres_fdw sends nothing of that unless it is told that the shard has the same.
 */
bool
px_is_portable_type(Oid type)
{
	Oid element = get_element_type(type);

	if (OidIsValid(element))
		return px_is_portable_type(element);
	switch (type)
	{
		case REGPROCOID:
		case REGPROCEDUREOID:
		case REGOPEROID:
		case REGOPERATOROID:
		case REGCLASSOID:
		case REGCOLLATIONOID:
		case REGTYPEOID:
		case REGROLEOID:
		case REGNAMESPACEOID:
		case REGCONFIGOID:
		case REGDICTIONARYOID:
		case ACLITEMOID:
			return false;
		default:
			return type < FirstGenbkiObjectId || get_typtype(type) == TYPTYPE_BASE;
	}
}

/* Could a value of the type have a character that some encoding lacks? */
bool
px_may_hold_text(Oid type)
{
	Oid element = get_base_element_type(type);

	if (OidIsValid(element))
		return px_may_hold_text(element);
	type = getBaseType(type);
	if (type >= FirstGenbkiObjectId)
		return true;
	switch (TypeCategory(type))
	{
		case TYPCATEGORY_BITSTRING:
		case TYPCATEGORY_BOOLEAN:
		case TYPCATEGORY_DATETIME:
		case TYPCATEGORY_GEOMETRIC:
		case TYPCATEGORY_NETWORK:
		case TYPCATEGORY_NUMERIC:
		case TYPCATEGORY_RANGE:
		case TYPCATEGORY_TIMESPAN:
			return false;
		default:
			return type != UUIDOID && type != BYTEAOID;
	}
}

static bool
is_unpadded_string(Oid type)
{
	return type == TEXTOID || type == VARCHAROID;
}

static int
compare_sort_order(const ListCell *a, const ListCell *b)
{
	float4 left = ((Form_pg_enum) lfirst(a))->enumsortorder;
	float4 right = ((Form_pg_enum) lfirst(b))->enumsortorder;

	return (left > right) - (left < right);
}

/* The labels of a local enum, in the form of PxRemoteColumn.labels. */
static char *
labels_of(Oid type)
{
	CatCList *rows = SearchSysCacheList1(ENUMTYPOIDNAME, ObjectIdGetDatum(type));
	List *members = NIL;
	StringInfoData labels;
	ListCell *lc;

	for (int i = 0; i < rows->n_members; i++)
		members = lappend(members, GETSTRUCT(&rows->members[i]->tuple));
	list_sort(members, compare_sort_order);
	initStringInfo(&labels);
	foreach(lc, members)
	{
		const char *label = NameStr(((Form_pg_enum) lfirst(lc))->enumlabel);

		appendStringInfo(&labels, "%d:%s", pg_mbstrlen(label), label);
	}
	ReleaseSysCacheList(rows);
	return labels.data;
}

static int
compare_strings(const ListCell *a, const ListCell *b)
{
	return strcmp(strVal(lfirst(a)), strVal(lfirst(b)));
}

/* Returns the labels, which are in the form of PxRemoteColumn.labels, in byte order. */
static List *
sort_labels(const char *labels)
{
	List *sorted = NIL;

	while (*labels != '\0')
	{
		char *label;
		int nchars = (int) strtol(labels, &label, 10);
		int size;

		label += *label == ':';
		size = pg_mbcharcliplen(label, (int) strlen(label), nchars);
		sorted = lappend(sorted, makeString(pnstrdup(label, size)));
		labels = label + Max(size, label == labels);
	}
	list_sort(sorted, compare_strings);
	return sorted;
}

static PxColumnMatch
compare_labels(const char *local, const char *remote)
{
	if (strcmp(local, remote) == 0)
		return PX_AGREE_IN_ALL;
	return equal(sort_labels(local), sort_labels(remote)) ? PX_AGREE_IN_TYPE
														  : PX_AGREE_IN_EQUALITY;
}

static bool
is_named(Oid type, int32 typmod, const char *name)
{
	return strcmp(name, format_type_extended(type, typmod,
											 FORMAT_TYPE_TYPEMOD_GIVEN |
												 FORMAT_TYPE_FORCE_QUALIFY)) == 0;
}

/* The OIDs of types that are not built in differ between servers. */
static PxColumnMatch
compare_by_name(Form_pg_attribute local, Oid type, int32 typmod,
				const PxRemoteColumn *remote)
{
	if (!is_named(type, typmod, remote->base_name))
		return is_named(local->atttypid, local->atttypmod, remote->type)
				   ? PX_AGREE_IN_NAME
				   : PX_AGREE_IN_NOTHING;

	/* A domain over an enum has no operators for a bare label, and no stamp covers its
	 * labels. */
	if (type_is_enum(type) && strcmp(remote->type, remote->base_name) != 0)
		return PX_AGREE_IN_EQUALITY;
	if (type_is_enum(type) && remote->labels[0] != '\0')
		return compare_labels(labels_of(type), remote->labels);
	return px_is_portable_type(type) ? PX_AGREE_IN_ALL : PX_AGREE_IN_NAME;
}

static PxColumnMatch
compare_types(Form_pg_attribute local, const PxRemoteColumn *remote)
{
	int32 typmod = local->atttypmod;
	Oid type = getBaseTypeAndTypmod(local->atttypid, &typmod);

	if (type >= FirstGenbkiObjectId)
		return compare_by_name(local, type, typmod, remote);
	if (px_is_integer(type) && px_is_integer(remote->base_type))
		return type == remote->base_type ? PX_AGREE_IN_ALL : PX_AGREE_IN_VALUES;

	/* Reading a value as the declared type must not cut or round it. */
	if (is_unpadded_string(type) && is_unpadded_string(remote->base_type))
		return typmod < 0 || (remote->typmod >= 0 && remote->typmod <= typmod)
				   ? PX_AGREE_IN_ALL
				   : PX_AGREE_IN_NOTHING;
	if (type != remote->base_type || (typmod >= 0 && typmod != remote->typmod))
		return PX_AGREE_IN_NOTHING;
	return px_is_portable_type(type) ? PX_AGREE_IN_ALL : PX_AGREE_IN_NAME;
}

static PxColumnMatch
compare_collations(Oid collation, const PxRemoteColumn *remote, bool same_locale)
{
	if (!OidIsValid(collation))
		return PX_AGREE_IN_ALL;
	if (!remote->deterministic || !get_collation_isdeterministic(collation))
		return PX_AGREE_IN_NOTHING;

	/* The name of one that a user made says nothing of its order. */
	if (collation >= FirstNormalObjectId ||
		strcmp(remote->collation, get_collation_name(collation)) != 0)
		return PX_AGREE_IN_VALUES;
	return collation == DEFAULT_COLLATION_OID && !same_locale ? PX_AGREE_IN_TYPE
															  : PX_AGREE_IN_ALL;
}

/*
 * Says how alike the two columns are.  The flags say whether the remote database has our
 * encoding, and our locale.
 */
PxColumnMatch
px_compare_column(Form_pg_attribute local, const PxRemoteColumn *remote,
				  bool same_encoding, bool same_locale)
{
	PxColumnMatch of_types = compare_types(local, remote);
	PxColumnMatch of_collations =
		compare_collations(local->attcollation, remote, same_locale);

	if (!same_encoding && px_may_hold_text(local->atttypid))
		of_types = Min(of_types, PX_AGREE_IN_EQUALITY);
	return Min(of_types, of_collations);
}

/* Might a remote value raise an error when it is read as the declared type? */
bool
px_may_not_fit(Form_pg_attribute local, const PxRemoteColumn *remote)
{
	if (get_typtype(local->atttypid) == TYPTYPE_DOMAIN)
		return true;
	if (px_is_integer(local->atttypid) && px_is_integer(remote->base_type))
		return local->attlen < get_typlen(remote->base_type);
	return compare_types(local, remote) != PX_AGREE_IN_ALL;
}
