/*
 * stamp.c
 *	  Checks that a remote table's facts still hold, in the trip that relies on them.
 *
 * A table's "stamp" is a hash of the versions of its catalog rows.  The description takes
 * it with the facts.  In a later transaction, the first trip that relies on those facts
 * opens with a query that locks the tables and fails unless their stamps are the same.
 * The shard then skips the rest of the pipeline, so no row is read, locked or written on
 * the strength of old facts.  If it passes, the locks keep the facts true.
 *
 * A remote transaction reads the catalogs under its snapshot, and so sees the old rows
 * after a migration that has committed since.  But that has set their xmax, which is why
 * the stamp includes it.  A harmless change, such as a GRANT, only costs a new
 * description.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/memutils.h"

#include "options.h"
#include "remote/round_trip.h"
#include "remote/shard_stats.h"
#include "remote/stamp.h"
#include "remote/values.h"
#include "remote/xact.h"

/* clang-format off */

/* The parser locks these tables.  As nothing refers to the CTE, it is never planned. */
#define LOCK_TABLES "WITH held AS (SELECT FROM %s) "

#define LABEL_ROWS \
	"FROM pg_enum e WHERE enumtypid = " \
	"ANY (ARRAY(SELECT atttypid FROM pg_attribute WHERE attrelid = c.oid))"

/*
 * What only a table with enums or children needs, and takes longest to plan.  It is null
 * for any other, whose stamp is therefore the same with it or without.
 */
#define EXTENSION \
	"nullif(concat((SELECT sum(hashtext(concat(e.xmin, ' ', e.xmax))) " LABEL_ROWS "), " \
	"CASE WHEN relhassubclass THEN (SELECT count(*) FROM pg_inherits " \
	"JOIN pg_foreign_table ON ftrelid = inhrelid) END), '')"

#define STAMP(extension) \
	"hashtextextended(concat_ws(' ', oid, xmin, xmax, pg_is_in_recovery(), " \
	"has_any_column_privilege(oid, 'UPDATE'), ARRAY(SELECT (xmin, xmax) " \
	"FROM pg_attribute WHERE attrelid = c.oid AND attnum > 0 ORDER BY attnum)" \
	extension "), 0)"

/* Might a transaction of that age have committed after the snapshot was taken? */
#define IS_RECENT(age) \
	age " <= age((txid_snapshot_xmin(txid_current_snapshot()) & 4294967295)::text::xid)"

#define TAKE_STAMPS_SQL \
	LOCK_TABLES ", stamps AS (SELECT n, c.oid, relpages, reltuples, " \
	STAMP(", x") " AS stamp, x IS NOT NULL AS is_extended, " \
	IS_RECENT("least(age(xmax), (SELECT min(age(e.xmax)) " LABEL_ROWS "), " \
			  "(SELECT min(age(xmax)) FROM pg_attribute WHERE attrelid = c.oid))") \
	" AS is_outdated FROM unnest($1::regclass[]) WITH ORDINALITY u(id, n), " \
	"pg_class c, LATERAL (SELECT " EXTENSION " OFFSET 0) e(x) WHERE c.oid = id) %s"

/* The shard's log shows the statement that failed, and so this comment. */
#define FAIL_UNLESS(condition) \
	"SELECT 1 / (" condition ")::int /* fails if a table has changed */"

/*
 * The tables' names are literals.  With a parameter the shard would plan this at each
 * run, which takes longer than running it.  A regclass[] literal does not make the plan
 * depend on its tables, but LOCK_TABLES does, so the names are looked up again whenever
 * one of those has changed.
 */
#define CHECK_STAMPS_SQL(extension) \
	LOCK_TABLES \
	FAIL_UNLESS("ARRAY(SELECT " STAMP(extension) " FROM pg_class c " \
				"WHERE oid = ANY (%s::regclass[])) @> $1::int8[]") \
	", ARRAY(SELECT " PX_PAGES_SQL("unnest(%s::regclass[])") ")"

/*
 * Does reading the relations call a volatile function, through any depth of views,
 * policies and domains?  pg_depend leaves built-in functions out, so this reads the
 * stored trees.  pg_sleep() and current_query() leave no trace, and tell nothing of the
 * data.  There is no telling what a sequence or a foreign table will return, or a view
 * that has just been replaced.
 */
#define IS_VOLATILE \
	"EXISTS (WITH RECURSIVE used(kind, id) AS (SELECT 'relid' COLLATE \"C\", " \
	"unnest($1::regclass[])::oid UNION SELECT m[1] COLLATE \"C\", m[2]::oid FROM used, " \
	"LATERAL (SELECT ev_action::text FROM pg_rewrite JOIN pg_class c ON c.oid = id " \
	"WHERE kind = 'relid' AND ev_class = id AND ev_type = '1' AND relkind = 'v' " \
	"UNION ALL SELECT polqual::text FROM pg_policy " \
	"WHERE kind = 'relid' AND polrelid = id " \
	"UNION ALL SELECT concat_ws(' ', conbin, ':resulttype', typbasetype) " \
	"FROM pg_type d LEFT JOIN pg_constraint ON contypid = d.oid " \
	"WHERE kind = 'resulttype' AND d.oid = id AND typtype = 'd') t(tree), " \
	"regexp_matches(tree, " \
	"':(relid|resulttype|funcid|opfuncid|aggfnoid|winfnoid|tsmhandler) ([0-9]+)', " \
	"'g') m), distant(id) AS (SELECT ftrelid FROM pg_foreign_table " \
	"UNION SELECT inhparent FROM distant JOIN pg_inherits ON inhrelid = id) " \
	"SELECT FROM used WHERE CASE kind WHEN 'resulttype' THEN false " \
	"WHEN 'relid' THEN id IN (TABLE distant) OR (SELECT relkind = 'S' " \
	"OR relkind = 'v' AND " IS_RECENT("age(xmax)") " FROM pg_class WHERE oid = id) " \
	"ELSE (SELECT bool_or(provolatile = 'v' AND (oid >= 16384 " \
	"OR proname NOT IN ('pg_sleep', 'current_query'))) FROM pg_proc " \
	"WHERE oid = ANY (id || (SELECT ARRAY[aggtransfn, aggfinalfn]::oid[] " \
	"FROM pg_aggregate WHERE aggfnoid = id))) END)"

/* clang-format on */

/* The checks that go down one connection. */
typedef struct CheckRequest
{
	PxRequest request; /* first, so that a list of these is a list of requests */
	List *checks;	   /* NIL unless it is the last of that connection's requests */
	List *relids;	   /* NIL unless it is the one that checks their stamps */
	char *sizes;	   /* of those, as an array; NULL until it has passed */
} CheckRequest;

/* The remote names of these foreign tables, as an array. */
static const char *
name_array(const List *relids)
{
	StringInfoData array;
	const ListCell *lc;

	initStringInfo(&array);
	foreach(lc, relids)
	{
		appendStringInfoChar(&array, array.len == 0 ? '{' : ',');
		px_append_array_element(&array, px_declaration_of(lfirst_oid(lc)).name);
	}
	appendStringInfoChar(&array, '}');
	return array.data;
}

/* The remote names of these foreign tables, as a FROM list. */
static const char *
from_list(const List *relids)
{
	StringInfoData list;
	const ListCell *lc;

	initStringInfo(&list);
	foreach(lc, relids)
		appendStringInfo(&list, "%s%s t%d", list.len > 0 ? ", " : "",
						 px_declaration_of(lfirst_oid(lc)).name,
						 foreach_current_index(lc));
	return list.data;
}

static void
set_parameter(PxRequest *request, const char *value)
{
	request->nparams = 1;
	request->params = palloc(sizeof(char *));
	request->params[0] = value;
}

/* Gives the request its SQL, and the tables' names as $1. */
static void
ask_about(PxRequest *request, const char *sql, const List *relids)
{
	request->sql = sql;
	set_parameter(request, name_array(relids));
}

/*
 * Has the request lock the tables and run the query, which can read the relation
 *
 *	  stamps (n, oid, relpages, reltuples, stamp, is_extended, is_outdated)
 *
 * "n" is a table's position in the list, from 1.  A table that is newer than the snapshot
 * has no row, and one that has changed since is outdated.
 */
void
px_ask_with_stamps(PxRequest *request, const List *relids, const char *query)
{
	ask_about(request, psprintf(TAKE_STAMPS_SQL, from_list(relids), query), relids);
}

/*
 * Has the request get one boolean: may two reads of the table differ, or leave a trace?
 */
void
px_ask_for_volatility(PxRequest *request, Oid relid)
{
	ask_about(request, "SELECT " IS_VOLATILE, list_make1_oid(relid));
}

/*
 * Adds a check of the facts to the list, unless they are such that nothing relies on
 * them.
 */
List *
px_add_check(List *checks, PxFdwScan *scan, const PxTableFacts *facts)
{
	PxCheck *check;

	if (facts->kind < PX_DERIVED_RELATION && !facts->is_foreign)
		return checks;
	check = palloc(sizeof(PxCheck));
	*check = (PxCheck){scan, facts->key.relid, facts->stamp};
	return lappend(checks, check);
}

static PxTableKey
table_of(const PxCheck *check)
{
	return (PxTableKey){check->relid, check->scan->userid};
}

static bool
is_due(const PxCheck *check)
{
	PxTableKey table = table_of(check);

	return !check->has_failed && check->stamp.checked_in != px_lock_epoch() &&
		   !px_stamp_is_checked(&table, &check->stamp);
}

/* Has this transaction yet to make any of the checks? */
bool
px_any_check_is_due(const List *checks)
{
	const ListCell *lc;

	foreach(lc, checks)
	{
		if (is_due(lfirst(lc)))
			return true;
	}
	return false;
}

/* Has any of them been made, and failed? */
bool
px_any_check_has_failed(const List *checks)
{
	const ListCell *lc;

	foreach(lc, checks)
	{
		if (((const PxCheck *) lfirst(lc))->has_failed)
			return true;
	}
	return false;
}

static PxRequest *
add_request(List **requests, PxFdwScan *scan, const char *sql)
{
	CheckRequest *request = palloc(sizeof(CheckRequest));

	*request = (CheckRequest){
		{.scan = scan, .sql = sql, .is_check = true, .is_recurring = true}};
	*requests = lappend(*requests, request);
	return &request->request;
}

static void
read_sizes(void *request, const PGresult *result, int row)
{
	if (PQnfields(result) == 2)
		((CheckRequest *) request)->sizes = MemoryContextStrdup(
			GetMemoryChunkContext(request), PQgetvalue(result, row, 1));
}

static void
request_stamps(List **requests, PxFdwScan *scan, const List *checks)
{
	List *relids = NIL;
	bool is_extended = false;
	StringInfoData stamps;
	const char *names;
	PxRequest *request;
	const ListCell *lc;

	initStringInfo(&stamps);
	foreach(lc, checks)
	{
		const PxCheck *check = lfirst(lc);

		relids = list_append_unique_oid(relids, check->relid);
		is_extended |= check->stamp.is_extended;
		appendStringInfo(&stamps, "%c" INT64_FORMAT, stamps.len == 0 ? '{' : ',',
						 check->stamp.value);
	}
	appendStringInfoChar(&stamps, '}');

	names = quote_literal_cstr(name_array(relids));
	request = add_request(
		requests, scan,
		psprintf(is_extended ? CHECK_STAMPS_SQL(", " EXTENSION) : CHECK_STAMPS_SQL(""),
				 from_list(relids), names, names));
	set_parameter(request, stamps.data);
	request->on_row = read_sizes;
	request->arg = request;
	((CheckRequest *) request)->relids = relids;
}

/* A view or a policy can turn volatile with no change to the relation's own rows. */
static void
request_volatility(List **requests, PxFdwScan *scan, const List *checks)
{
	List *relids = NIL;
	const ListCell *lc;

	foreach(lc, checks)
	{
		if (((PxCheck *) lfirst(lc))->stamp.runs_code)
			relids = list_append_unique_oid(relids, ((PxCheck *) lfirst(lc))->relid);
	}
	if (relids == NIL)
		return;

	/* The shard overestimates the recursion enough to compile it. */
	add_request(requests, scan, "SET LOCAL jit = off");
	ask_about(add_request(requests, scan, NULL), FAIL_UNLESS("NOT " IS_VOLATILE), relids);
	add_request(requests, scan, "SET LOCAL jit TO DEFAULT");
}

/*
 * Returns the requests for those of the checks that this transaction has yet to make.
 * They are to be run in a trip of any kind, and then given to px_conclude_checks().
 */
List *
px_request_checks(const List *checks)
{
	List *requests = NIL;
	List *due = NIL;
	const ListCell *lc;

	foreach(lc, checks)
	{
		if (is_due(lfirst(lc)))
			due = lappend(due, lfirst(lc));
	}
	while (due != NIL)
	{
		PxFdwScan *scan = ((PxCheck *) linitial(due))->scan;
		List *own = NIL;
		List *others = NIL;

		foreach(lc, due)
		{
			List **list = ((PxCheck *) lfirst(lc))->scan->connection == scan->connection
							  ? &own
							  : &others;

			*list = lappend(*list, lfirst(lc));
		}
		request_stamps(&requests, scan, own);
		request_volatility(&requests, scan, own);
		((CheckRequest *) llast(requests))->checks = own;
		list_free(due);
		due = others;
	}
	return requests;
}

/* A check that passes also shows how large its tables are now, and how far away. */
static void
note_measures(const CheckRequest *request)
{
	char *next = request->sizes;
	ListCell *lc;

	foreach(lc, request->relids)
	{
		PxTableKey table = {lfirst_oid(lc), request->request.scan->userid};

		if (next == NULL || *next == '\0')
			return;
		px_note_latency(&table, request->request.reply.latency_us);
		px_note_remote_pages(&table, strtod(next + 1, &next));
	}
}

/*
 * Returns false if any check has failed.  The other requests on its connection have then
 * not been run, and the facts of all the tables checked there are dropped.
 */
bool
px_conclude_checks(const List *requests)
{
	bool all_passed = true;
	const ListCell *outer;

	foreach(outer, requests)
	{
		const CheckRequest *request = lfirst(outer);
		bool has_passed = request->request.reply.outcome == PX_SUCCEEDED;
		ListCell *lc;

		foreach(lc, request->checks)
		{
			PxCheck *check = lfirst(lc);
			PxTableKey table = table_of(check);

			check->has_failed = !has_passed;
			check->stamp.checked_in = has_passed ? px_lock_epoch() : 0;
			px_note_check(&table, &check->stamp, has_passed);
		}
		note_measures(request);
		all_passed &= has_passed;
	}
	return all_passed;
}

/*
 * Makes the checks that are due in a trip of their own.  Returns false if any has
 * failed.
 */
bool
px_run_checks(const List *checks)
{
	List *requests = px_request_checks(checks);

	px_run_trip(PX_TRIP_PLAIN, requests);
	px_conclude_checks(requests);
	return !px_any_check_has_failed(checks);
}
