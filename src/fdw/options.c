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

#include "access/table.h"
#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/hsearch.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "fdw/options.h"

#define DEFAULT_FETCH_SIZE 100

/* Partitions are read one after another, so an older dialect is not looked for. */
#define RECENT_DIALECTS 16

typedef struct Entry
{
	Oid table;
	PxDeclaration declaration;
} Entry;

static MemoryContext cache_memory;
static HTAB *entries;
static bool is_stale = true;
static bool quotes_all; /* quote_all_identifiers, when the cache was begun */
static List *dialects;	/* as text, the last being number ndialects */
static uint64 ndialects;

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
	dialects = NIL;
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
	return option_or(GetForeignColumnOptions(RelationGetRelid(rel), attno), "column_name",
					 NameStr(TupleDescAttr(RelationGetDescr(rel), attno - 1)->attname));
}

static char *
describe_dialect(Relation rel, const ForeignServer *server)
{
	StringInfoData text;

	initStringInfo(&text);
	appendStringInfoString(
		&text, quote_identifier(option_or(server->options, "extensions", "")));
	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), i);

		if (!column->attisdropped)
			appendStringInfo(
				&text, " %d %s %s", column->attnum,
				quote_identifier(NameStr(column->attname)),
				quote_identifier(px_remote_column_name(rel, column->attnum)));
	}
	return text.data;
}

/* A number is never given to two dialects, even after the cache has been emptied. */
static uint64
number_dialect(const char *text)
{
	MemoryContext caller;
	ListCell *lc;

	foreach(lc, dialects)
	{
		if (strcmp(lfirst(lc), text) == 0)
			return ndialects - (list_length(dialects) - 1 - foreach_current_index(lc));
	}
	caller = MemoryContextSwitchTo(cache_memory);
	dialects = lappend(dialects, pstrdup(text));
	ndialects++;
	if (list_length(dialects) > RECENT_DIALECTS)
		dialects = list_delete_first(dialects);
	MemoryContextSwitchTo(caller);
	return ndialects;
}

static PxDeclaration
read_declaration(Oid table)
{
	Relation rel = table_open(table, NoLock);
	const ForeignTable *foreign = GetForeignTable(table);
	const ForeignServer *server = GetForeignServer(foreign->serverid);
	const char *fetch_size = option_or(foreign->options, "fetch_size",
									   option_or(server->options, "fetch_size", NULL));
	PxDeclaration declaration = {
		.name = MemoryContextStrdup(cache_memory, px_remote_name(table)),
		.fetch_size = DEFAULT_FETCH_SIZE};

	if (fetch_size != NULL)
		parse_int(fetch_size, &declaration.fetch_size, 0, NULL);
	parse_bool(option_or(foreign->options, "use_remote_estimate",
						 option_or(server->options, "use_remote_estimate", "false")),
			   &declaration.asks_for_estimates);
	declaration.dialect = number_dialect(describe_dialect(rel, server));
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
	return declaration;
}
