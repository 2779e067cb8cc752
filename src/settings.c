/*
 * settings.c
 *	  Defines the pxrescan.* settings, and says which servers and tables they exclude.
 *
 * PostgreSQL keeps a cached plan when a planner setting changes.  These settings are the
 * way to switch the extension off in a hurry, so a change to any switch or exclusion that
 * the planner reads discards this backend's cached plans.
 */
#include "postgres.h"

#include <limits.h>

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_inherits.h"
#include "foreign/fdwapi.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "parser/scansup.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"
#include "utils/varlena.h"

#include "compat.h"
#include "settings.h"

#define MAX_KEYS 10000000
#define LARGEST_BUDGET_KB 65536

bool px_enabled = true;
bool px_enable_batch_join = true;
bool px_enable_px_batch_rescan = true;
bool px_enable_bc2host = true;
bool px_enable_pull = true;
bool px_enable_shard_work = true;
bool px_enable_pipelining = true;
bool px_enable_batch_writes = true;
bool px_enable_filters = true;
bool px_enable_function_lookups = true;
bool px_enable_statistics = true;
bool px_explain_remote = false;
bool px_explain_skipped = false;
bool px_debug_force_broadcast = false;
int px_batch_size = PX_DEFAULT_BATCH_SIZE;
int px_broadcast_size = 100000;
int px_facts_lifetime = 300;
char *px_exclude_servers = NULL;
char *px_exclude_tables = NULL;

/* An assign hook is not told which variable it is for, so each has its own. */
#define REPLAN_ON_CHANGE(variable)                                                       \
	static void assign_##variable(bool value, void *extra)                               \
	{                                                                                    \
		if (value != (variable))                                                         \
			ResetPlanCache();                                                            \
	}

REPLAN_ON_CHANGE(px_enabled)
REPLAN_ON_CHANGE(px_enable_batch_join)
REPLAN_ON_CHANGE(px_enable_px_batch_rescan)
REPLAN_ON_CHANGE(px_enable_bc2host)
REPLAN_ON_CHANGE(px_enable_pipelining)
REPLAN_ON_CHANGE(px_enable_function_lookups)
REPLAN_ON_CHANGE(px_enable_filters)
REPLAN_ON_CHANGE(px_enable_batch_writes)
REPLAN_ON_CHANGE(px_enable_shard_work)
REPLAN_ON_CHANGE(px_enable_statistics)
REPLAN_ON_CHANGE(px_explain_skipped)
REPLAN_ON_CHANGE(px_debug_force_broadcast)

static void
assign_broadcast_size(int value, void *extra)
{
	if (value != px_broadcast_size)
		ResetPlanCache();
}

static void
assign_exclusions(const char *value, void *extra)
{
	ResetPlanCache();
}

/*
 * Splits a list of SQL names, each of up to max_parts dotted parts, into a list of lists
 * of strings.  Returns false if the text is no such list.
 */
bool
px_parse_names(const char *text, int max_parts, List **names)
{
	const char *start = text;
	bool quoted = false;

	*names = NIL;
	while (scanner_isspace(*start))
		start++;
	if (*start == '\0')
		return true;

	for (const char *c = start;; c++)
	{
		List *parts;

		if (*c == '"')
			quoted = !quoted;
		if (*c != '\0' && (quoted || *c != ','))
			continue;
		if (!SplitIdentifierString(pnstrdup(start, c - start), '.', &parts) ||
			parts == NIL || list_length(parts) > max_parts)
			return false;
		*names = lappend(*names, parts);
		if (*c == '\0')
			return true;
		start = c + 1;
	}
}

static bool
check_exclusions(char **value, int max_parts)
{
	List *names;

	if (px_parse_names(*value, max_parts, &names))
		return true;
	GUC_check_errdetail("The value must be a list of names, separated by commas.");
	return false;
}

static bool
check_servers(char **value, void **extra, GucSource source)
{
	return check_exclusions(value, 1);
}

static bool
check_tables(char **value, void **extra, GucSource source)
{
	return check_exclusions(value, 2);
}

static void
define_switch(const char *name, const char *description, bool *variable,
			  GucBoolAssignHook assign)
{
	DefineCustomBoolVariable(name, description, NULL, variable, *variable, PGC_USERSET,
							 GUC_EXPLAIN, NULL, assign, NULL);
}

void
px_define_settings(void)
{
	define_switch("pxrescan.enabled", "Enables batching of remote rescans.", &px_enabled,
				  assign_px_enabled);
	define_switch("pxrescan.enable_batch_join",
				  "Enables batching of keys for a single foreign table.",
				  &px_enable_batch_join, assign_px_enable_batch_join);
	define_switch("pxrescan.enable_px_batch_rescan",
				  "Enables batching of keys for foreign partitions.",
				  &px_enable_px_batch_rescan, assign_px_enable_px_batch_rescan);
	define_switch(
		"pxrescan.enable_bc2host",
		"Enables broadcasting of small tables, and of keys for semi and anti joins.",
		&px_enable_bc2host, assign_px_enable_bc2host);
	define_switch("pxrescan.enable_pull",
				  "Lets a running query change from sending keys to one pull.",
				  &px_enable_pull, NULL);
	define_switch(
		"pxrescan.enable_pipelining",
		"Enables pipelining of plain scans, and of remote transaction commands.",
		&px_enable_pipelining, assign_px_enable_pipelining);
	define_switch("pxrescan.enable_function_lookups",
				  "Enables batching of SQL functions that look up a foreign table.",
				  &px_enable_function_lookups, assign_px_enable_function_lookups);
	define_switch("pxrescan.enable_filters",
				  "Enables sending of filters that postgres_fdw keeps local.",
				  &px_enable_filters, assign_px_enable_filters);
	define_switch("pxrescan.enable_batch_writes",
				  "Enables batching of writes to foreign tables.",
				  &px_enable_batch_writes, assign_px_enable_batch_writes);
	define_switch("pxrescan.enable_shard_work",
				  "Enables running statements, or parts of them, on the shards.",
				  &px_enable_shard_work, assign_px_enable_shard_work);
	define_switch("pxrescan.enable_statistics",
				  "Enables planning with the statistics that the shards keep.",
				  &px_enable_statistics, assign_px_enable_statistics);
	define_switch("pxrescan.explain_remote",
				  "Makes EXPLAIN show the plans of the shards.", &px_explain_remote,
				  NULL);
	define_switch("pxrescan.explain_skipped",
				  "Makes EXPLAIN say what is not batched or sent, and why.",
				  &px_explain_skipped, assign_px_explain_skipped);
	define_switch("pxrescan.debug_force_broadcast",
				  "Broadcasts every table that can be, whatever it costs.",
				  &px_debug_force_broadcast, assign_px_debug_force_broadcast);

	DefineCustomIntVariable("pxrescan.batch_size",
							"Sets the most distinct keys in one batch.", NULL,
							&px_batch_size, px_batch_size, 1, MAX_KEYS, PGC_USERSET,
							GUC_EXPLAIN, NULL, NULL, NULL);
	DefineCustomIntVariable("pxrescan.broadcast_size",
							"Sets the most rows or distinct keys in one broadcast.", NULL,
							&px_broadcast_size, px_broadcast_size, 1, MAX_KEYS,
							PGC_USERSET, GUC_EXPLAIN, NULL, assign_broadcast_size, NULL);
	DefineCustomIntVariable("pxrescan.facts_lifetime",
							"Sets how long facts about a remote table are kept.", NULL,
							&px_facts_lifetime, px_facts_lifetime, 0, INT_MAX / 1000,
							PGC_USERSET, GUC_UNIT_S, NULL, NULL, NULL);

	DefineCustomStringVariable("pxrescan.exclude_servers",
							   "Lists foreign servers that are never batched.", NULL,
							   &px_exclude_servers, "", PGC_SUSET, GUC_LIST_INPUT,
							   check_servers, assign_exclusions, NULL);
	DefineCustomStringVariable("pxrescan.exclude_tables",
							   "Lists tables that are never batched.", NULL,
							   &px_exclude_tables, "", PGC_SUSET, GUC_LIST_INPUT,
							   check_tables, assign_exclusions, NULL);

	MarkGUCPrefixReserved("pxrescan");
}

/* The bytes for one buffer or cache.  Beyond the cap, more would save no time. */
Size
px_work_mem(void)
{
	return (Size) Min(work_mem, LARGEST_BUDGET_KB) * 1024;
}

/*
 * ------------------------------------------------------------
 * Matches servers and tables against pxrescan.exclude_servers and
 * pxrescan.exclude_tables.
 *
 * Names are compared and never looked up, so that an exclusion does not depend on the
 * search path or the privileges of whoever runs the query.
 * ------------------------------------------------------------
 */

/* A name without a schema matches in every schema. */
static bool
name_matches_table(const List *name, Oid relid)
{
	const char *table = get_rel_name(relid);
	const char *schema;

	if (table == NULL || strcmp(llast(name), table) != 0)
		return false;
	if (list_length(name) == 1)
		return true;
	schema = get_namespace_name(get_rel_namespace(relid));
	return schema != NULL && strcmp(linitial(name), schema) == 0;
}

bool
px_server_is_excluded(Oid serverid)
{
	List *names;
	ListCell *lc;

	px_parse_names(px_exclude_servers, 1, &names);
	foreach(lc, names)
	{
		if (strcmp(linitial(lfirst(lc)), GetForeignServer(serverid)->servername) == 0)
			return true;
	}
	return false;
}

static List *
append_parents(List *relids, Oid child)
{
	Relation catalog = table_open(InheritsRelationId, AccessShareLock);
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(child));
	scan = systable_beginscan(catalog, InheritsRelidSeqnoIndexId, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		relids = list_append_unique_oid(relids,
										((Form_pg_inherits) GETSTRUCT(tuple))->inhparent);
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return relids;
}

/* Is it the name of the table, or of any that it is a partition or child of? */
bool
px_name_covers_table(const List *name, Oid relid)
{
	List *family = list_make1_oid(relid);

	for (int i = 0; i < list_length(family); i++)
	{
		if (name_matches_table(name, list_nth_oid(family, i)))
			return true;
		family = append_parents(family, list_nth_oid(family, i));
	}
	return false;
}

bool
px_table_is_excluded(Oid relid)
{
	List *names;
	ListCell *lc;

	px_parse_names(px_exclude_tables, 2, &names);
	foreach(lc, names)
	{
		if (px_name_covers_table(lfirst(lc), relid))
			return true;
	}
	return false;
}

/* Is the foreign table to get exactly postgres_fdw's own statements, by any setting? */
bool
px_is_left_to_stock(Oid table)
{
	return !px_enabled || px_table_is_excluded(table) ||
		   px_server_is_excluded(GetForeignServerIdByRelId(table));
}
