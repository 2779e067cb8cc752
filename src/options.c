/*
 * options.c
 *	  This backend's cache of the options that shape a foreign table's remote SQL.
 *
 * They are spread over five catalogs, and reading them for each of a thousand
 * partitions takes a quarter of the time that it takes to plan their scans.
 *
 * Any change empties the whole cache.  Invalidation can come at any catalog
 * access, so it only sets a flag for the next look-up to act on.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "commands/defrem.h"
#include "commands/extension.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"
#include "utils/varlena.h"

#include "options.h"

#define DEFAULT_FETCH_SIZE 100

typedef struct Entry
{
	Oid table;
	PxDeclaration declaration;
} Entry;

static MemoryContext cache_memory;
static HTAB *entries;
static bool is_stale = true;
static bool quotes_all; /* quote_all_identifiers, when the cache was begun */

static void
invalidate_table(Datum arg, Oid table)
{
	is_stale = is_stale || !OidIsValid(table) ||
			   hash_search(entries, &table, HASH_FIND, NULL) != NULL;
}

static void
invalidate_all(Datum arg, int cache, uint32 hash)
{
	is_stale = true;
}

static void
begin_cache(void)
{
	HASHCTL control = {.keysize = sizeof(Oid), .entrysize = sizeof(Entry)};

	is_stale = true;
	if (cache_memory == NULL)
	{
		cache_memory = AllocSetContextCreate(TopMemoryContext, "pxrescan declarations",
											 ALLOCSET_DEFAULT_SIZES);
		CacheRegisterRelcacheCallback(invalidate_table, (Datum) 0);
		CacheRegisterSyscacheCallback(FOREIGNSERVEROID, invalidate_all, (Datum) 0);
		CacheRegisterSyscacheCallback(NAMESPACEOID, invalidate_all, (Datum) 0);
	}
	MemoryContextReset(cache_memory);
	control.hcxt = cache_memory;
	entries = hash_create("pxrescan declarations", 16, &control,
						  HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	quotes_all = quote_all_identifiers;
	is_stale = false;
}

/* The first DefElem of that name, or NULL. */
DefElem *
px_find_option(const List *options, const char *name)
{
	const ListCell *lc;

	foreach(lc, options)
	{
		if (strcmp(lfirst_node(DefElem, lc)->defname, name) == 0)
			return lfirst(lc);
	}
	return NULL;
}

/* The value of the first such option. */
bool
px_boolean_option(const List *options, const char *name, bool otherwise)
{
	DefElem *option = px_find_option(options, name);

	return option != NULL ? defGetBoolean(option) : otherwise;
}

/* The table's options and then its server's, which they override. */
List *
px_options_of_table(Oid table)
{
	const ForeignTable *foreign = GetForeignTable(table);

	return list_concat(foreign->options, GetForeignServer(foreign->serverid)->options);
}

/* How many rows the user wants to have inserted into the table by one statement. */
int
px_batch_size_of(Oid table)
{
	DefElem *option = px_find_option(px_options_of_table(table), "batch_size");
	int size = 1;

	if (option != NULL)
		parse_int(defGetString(option), &size, 0, NULL);
	return size;
}

static const char *
option_or(const List *options, const char *name, const char *otherwise)
{
	DefElem *option = px_find_option(options, name);

	return option != NULL ? defGetString(option) : otherwise;
}

/* The table's name on the shard, qualified and quoted.  It need not be locked. */
char *
px_remote_name(Oid table)
{
	char *schema = get_namespace_name(get_rel_namespace(table));
	char *name = get_rel_name(table);
	const List *options = GetForeignTable(table)->options;

	if (schema == NULL || name == NULL)
		elog(ERROR, "cache lookup failed for relation %u", table);
	return quote_qualified_identifier(option_or(options, "schema_name", schema),
									  option_or(options, "table_name", name));
}

/* The column's name on the shard, unquoted. */
const char *
px_remote_column_name(Relation rel, AttrNumber attno)
{
	Assert(attno > 0 && attno <= RelationGetNumberOfAttributes(rel));
	return option_or(GetForeignColumnOptions(RelationGetRelid(rel), attno), "column_name",
					 NameStr(TupleDescAttr(RelationGetDescr(rel), attno - 1)->attname));
}

/* The attribute numbers of the columns that have not been dropped. */
List *
px_columns_of(Relation rel)
{
	List *attrs = NIL;

	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		if (!TupleDescAttr(RelationGetDescr(rel), i)->attisdropped)
			attrs = lappend_int(attrs, i + 1);
	}
	return attrs;
}

/* These columns' names on the shard, quoted and with commas between.  One may be ctid. */
char *
px_remote_column_list(Relation rel, const List *attrs)
{
	StringInfoData list;
	const ListCell *lc;

	initStringInfo(&list);
	foreach(lc, attrs)
		appendStringInfo(&list, "%s%s", list.len > 0 ? ", " : "",
						 lfirst_int(lc) == SelfItemPointerAttributeNumber
							 ? "ctid"
							 : quote_identifier(px_remote_column_name(
								   rel, (AttrNumber) lfirst_int(lc))));
	return list.data;
}

static bool
renames_columns(Relation rel)
{
	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), i);

		if (!column->attisdropped &&
			namestrcmp(&column->attname, px_remote_column_name(rel, column->attnum)) != 0)
			return true;
	}
	return false;
}

/* Is the extension among those that the server is said to have too? */
bool
px_server_has_extension(Oid serverid, Oid extension)
{
	char *option =
		pstrdup(option_or(GetForeignServer(serverid)->options, "extensions", ""));
	List *names = NIL;
	ListCell *lc;

	SplitIdentifierString(option, ',', &names);
	foreach(lc, names)
	{
		if (OidIsValid(extension) && get_extension_oid(lfirst(lc), true) == extension)
			return true;
	}
	return false;
}

/* Each column's number and remote name, and then the server's extensions. */
static char *
form_of(Relation rel, const ForeignServer *server)
{
	StringInfoData form;
	ListCell *lc;

	initStringInfo(&form);
	foreach(lc, px_columns_of(rel))
		appendStringInfo(
			&form, "%d %s,", lfirst_int(lc),
			quote_identifier(px_remote_column_name(rel, (AttrNumber) lfirst_int(lc))));
	appendStringInfo(&form, ";%s", option_or(server->options, "extensions", ""));
	return form.data;
}

static PxDeclaration
read_declaration(Oid table)
{
	Relation rel = table_open(table, NoLock);
	const ForeignTable *foreign = GetForeignTable(table);
	const ForeignServer *server = GetForeignServer(foreign->serverid);
	List *options = list_concat_copy(foreign->options, server->options);
	const char *fetch_size = option_or(options, "fetch_size", NULL);
	PxDeclaration declaration = {
		.name = MemoryContextStrdup(cache_memory, px_remote_name(table)),
		.serverid = server->serverid,
		.fetch_size = DEFAULT_FETCH_SIZE,
		.renames_columns = renames_columns(rel),
		.form = MemoryContextStrdup(cache_memory, form_of(rel, server))};

	if (fetch_size != NULL)
		parse_int(fetch_size, &declaration.fetch_size, 0, NULL);
	parse_bool(option_or(options, "use_remote_estimate", "false"),
			   &declaration.asks_for_estimates);
	parse_bool(option_or(options, "async_capable", "false"),
			   &declaration.is_async_capable);
	table_close(rel, NoLock);
	return declaration;
}

/* The caller must have locked the table.  The result is the caller's own copy. */
PxDeclaration
px_declaration_of(Oid table)
{
	PxDeclaration declaration;
	Entry *entry;

	if (is_stale || quotes_all != quote_all_identifiers)
		begin_cache();
	entry = hash_search(entries, &table, HASH_FIND, NULL);
	if (entry == NULL)
	{
		declaration = read_declaration(table);
		entry = hash_search(entries, &table, HASH_ENTER, NULL);
		entry->declaration = declaration;
	}
	declaration = entry->declaration;
	declaration.name = pstrdup(declaration.name);
	declaration.form = pstrdup(declaration.form);
	return declaration;
}
