/*
 * shard_stats.c
 *	  Gets the sizes and column statistics of remote tables from the shards' own
 *	  catalogs.
 *
 * Autovacuum keeps those up to date, and never analyzes a foreign table.  So the first
 * trip that reads a table also asks for them, in one statement for each server, and later
 * plans of all backends use them.  What ANALYZE has found here is preferred for as long
 * as the remote table keeps about the size that it had then.
 *
 * They are asked for again after pxrescan.facts_lifetime, or sooner if the table is seen
 * to have another size.  The old ones serve until then, so that a plan changes only when
 * the data has.
 *
 * They are kept for each role apart, and hold only what pg_stats shows to the remote
 * user.  A table whose policies hide rows from that user has none.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "optimizer/plancat.h"
#include "utils/float.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "options.h"
#include "remote/column_match.h"
#include "remote/facts.h"
#include "remote/shard_stats.h"
#include "remote/values.h"
#include "settings.h"
#include "subxact.h"

/* A table has another size once it has grown or shrunk by this factor. */
#define CHANGE 1.5

/* clang-format off */

/* A remote parent has no pages of its own.  It counts as one that holds all the rows. */
#define ROWS_OF_TREE \
	"WITH RECURSIVE tree(id) AS (SELECT c.oid UNION " \
	"SELECT inhrelid FROM pg_inherits JOIN tree ON inhparent = id) " \
	"SELECT sum((SELECT reltuples FROM pg_class " \
	"WHERE oid = id AND relkind = 'r' AND reltuples > 0)) FROM tree"

/*
 * A list has at most k values, so that a table's come to some tens of kB however many or
 * wide its columns are.  A small table needs few buckets.
 */
#define COLUMNS \
	"ARRAY(SELECT ARRAY[attname::text, null_frac::text, avg_width::text, " \
	"n_distinct::text, coalesce((most_common_vals::text::text[])[:k], '{}')::text, " \
	"coalesce(most_common_freqs[:k], '{}')::text, " \
	"ARRAY(SELECT h[1 + i * (cardinality(h) - 1) / b] " \
	"FROM least(k, cardinality(h) - 1, 10 + least(rows, 1e4)::int / 50) b, " \
	"generate_series(0, b) i WHERE h IS NOT NULL)::text] " \
	"FROM pg_stats, LATERAL (SELECT histogram_bounds::text::text[] AS h, " \
	"least(100, 1 + 16000 / relnatts / (avg_width + 4)) AS k OFFSET 0) l " \
	"WHERE schemaname = (SELECT nspname FROM pg_namespace WHERE oid = relnamespace) " \
	"AND tablename = relname AND inherited = relhassubclass ORDER BY attname)::text"

/*
 * $2 has the pages that ANALYZE found here, or -1.  $3 has the hashes of the columns'
 * statistics that we have, which are not sent again.
 */
#define STATISTICS_SQL \
	"SELECT n, pages, rows, hashtext(x), CASE WHEN hashtext(x) <> known THEN x END " \
	"FROM unnest($1::regclass[], $2::int8[], $3::int[]) " \
	"WITH ORDINALITY u(id, analyzed, known, n) JOIN pg_class c ON c.oid = id, " \
	"LATERAL (SELECT pages, CASE WHEN relhassubclass THEN (" ROWS_OF_TREE ") " \
	"WHEN density >= 0 THEN pages * density END AS rows " \
	"FROM (SELECT " PX_SIZE_SQL ") z OFFSET 0) z, " \
	"LATERAL (SELECT CASE WHEN analyzed < 0 OR greatest(pages, analyzed) > " \
	CppAsString2(CHANGE) " * least(pages, analyzed) + 1 THEN " COLUMNS " END " \
	"OFFSET 0) v(x) WHERE relkind IN ('r', 'm', 'p') " \
	"AND NOT row_security_active(c.oid) AND has_any_column_privilege(c.oid, 'SELECT')"

/* clang-format on */

enum
{
	REPLY_POSITION,
	REPLY_PAGES,
	REPLY_ROWS,
	REPLY_HASH, /* null if ANALYZE still holds */
	REPLY_COLUMNS,
	REPLY_FIELDS
};

/* For each column: its name, and then a PxPrintedDistribution. */
#define COLUMN_FIELDS 7

/* What a shard has said of a table, as backends share it. */
typedef struct Record
{
	TimestampTz learned_at;
	double analyzed_rows; /* what the local catalog said then */
	double pages;		  /* negative if the shard would say nothing */
	double rows;		  /* negative if the shard has never counted them */
	bool replaces_analyze;
	int32 hash;							 /* of the columns */
	char columns[FLEXIBLE_ARRAY_MEMBER]; /* an array */
} Record;

typedef struct Column
{
	PxPrintedDistribution printed; /* all NULL if the shard has no statistics for it */
	PxDistribution *parsed;		   /* NULL until it is needed */
} Column;

typedef struct Entry
{
	PxTableKey key;
	bool is_valid;		   /* no invalidation has come since it was looked at */
	uint64 declaration;	   /* as px_hash_declaration() gave it */
	uint64 version;		   /* of the shared record that was last seen */
	uint64 latest_version; /* of any, at that time */
	bool was_planned_with; /* so a cached plan may rest on it */
	bool is_outdated;	   /* the table has been seen to have another size */
	double most_rows;	   /* that a scan can bring without showing that */
	uint64 asked_in;	   /* the call of px_ask_for_statistics() that last took it */

	MemoryContext memory; /* of the rest; NULL if there is no record */
	Record *record;
	Column *columns; /* by attribute number */
	bool has_stats;
	PxShardStats stats;
} Entry;

/* A table in a request. */
typedef struct Question
{
	Entry *entry;
	uint64 declaration;
	double analyzed_pages;
	Record record;
	char *columns; /* NULL if they are those that the entry had */
} Question;

static HTAB *entries;

static void
invalidate_table(Oid relid)
{
	HASH_SEQ_STATUS scan;
	Entry *entry;

	hash_seq_init(&scan, entries);
	while ((entry = hash_seq_search(&scan)) != NULL)
	{
		if (!OidIsValid(relid) || entry->key.relid == relid)
			entry->is_valid = false;
	}
}

static void
create_cache(void)
{
	HASHCTL control = {.keysize = sizeof(PxTableKey), .entrysize = sizeof(Entry)};

	entries =
		hash_create("pxrescan shard statistics", 64, &control, HASH_ELEM | HASH_BLOBS);
	px_watch_declarations(invalidate_table);
}

static bool
differ(double a, double b, double slack)
{
	return Max(a, b) > CHANGE * Min(a, b) + slack;
}

/* Goes by the widths of the local table's columns if the density is negative. */
double
px_rows_in_pages(Oid table, double pages, double density)
{
	if (density < 0)
		density = (double) BLCKSZ /
				  (double) (get_relation_data_width(table, NULL) +
							MAXALIGN(SizeofHeapTupleHeader) + sizeof(ItemIdData));
	return rint(pages * density);
}

/* Returns false if the shard has statistics for none of the table's columns. */
static bool
match_columns(Entry *entry, Relation table)
{
	int natts = RelationGetNumberOfAttributes(table);
	int nfields;
	char **fields = px_split_array(entry->record->columns, &nfields);
	bool has_any = false;

	entry->columns = MemoryContextAllocZero(entry->memory, (natts + 1) * sizeof(Column));
	entry->stats.widths =
		MemoryContextAllocZero(entry->memory, (natts + 1) * sizeof(int32));
	for (int attno = 1; attno <= natts; attno++)
	{
		const char *name = TupleDescAttr(RelationGetDescr(table), attno - 1)->attisdropped
							   ? NULL
							   : px_remote_column_name(table, (AttrNumber) attno);

		for (int i = 0; name != NULL && i + COLUMN_FIELDS <= nfields; i += COLUMN_FIELDS)
		{
			char **own = &fields[i + 1];

			if (strcmp(fields[i], name) != 0)
				continue;
			for (int j = 0; j < COLUMN_FIELDS - 1; j++)
				own[j] = MemoryContextStrdup(entry->memory, own[j]);
			entry->columns[attno].printed =
				(PxPrintedDistribution){own[0], own[1], own[2], own[3], own[4], own[5]};
			entry->stats.widths[attno] = (int32) Min(strtoul(own[1], NULL, 10), BLCKSZ);
			has_any = true;
		}
	}
	return has_any;
}

/*
 * A size is of no use without column statistics, whether the shard's or old ones of ours:
 * core would take each key of a large table to have very many rows.
 */
static void
interpret_record(Entry *entry)
{
	const Record *record = entry->record;
	Relation table = table_open(entry->key.relid, NoLock);
	double analyzed_rows = table->rd_rel->reltuples;
	double analyzed_density = analyzed_rows > 0 && table->rd_rel->relpages > 0
								  ? analyzed_rows / table->rd_rel->relpages
								  : -1;
	double rows = record->rows >= 0 ? record->rows
									: px_rows_in_pages(entry->key.relid, record->pages,
													   analyzed_density);
	bool has_columns = match_columns(entry, table);

	entry->has_stats = record->replaces_analyze;
	entry->stats.pages = record->pages;
	entry->stats.rows = has_columns || analyzed_rows > 0 || record->rows == 0 ? rows : -1;
	entry->most_rows = record->pages < 0
						   ? get_float8_infinity()
						   : Max(entry->has_stats ? rows : analyzed_rows, 0);
	table_close(table, NoLock);
}

static void
drop_record(Entry *entry)
{
	if (entry->memory != NULL)
		MemoryContextDelete(entry->memory);
	entry->memory = NULL;
	entry->record = NULL;
	entry->has_stats = entry->is_outdated = false;
}

static Size
size_of_record(const Record *record)
{
	return offsetof(Record, columns) + strlen(record->columns) + 1;
}

/* Is the difference between the two worth making cached plans again? */
static bool
changes_plans(const Record *old, const Record *new)
{
	if (old == NULL)
		return new->replaces_analyze;
	return old->replaces_analyze != new->replaces_analyze ||
		   (new->replaces_analyze &&
			(old->hash != new->hash || differ(old->rows, new->rows, 1) ||
			 differ(old->pages, new->pages, 1)));
}

/* If this fails, the entry is left with no statistics. */
static void
install_record(Entry *entry, const Record *record, uint64 declaration)
{
	static uint64 generation;
	MemoryContext scratch = AllocSetContextCreate(
		CurrentMemoryContext, "pxrescan parsed statistics", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);

	if (entry->was_planned_with && changes_plans(entry->record, record))
	{
		entry->was_planned_with = false;
		ResetPlanCache();
	}
	drop_record(entry);
	entry->memory = AllocSetContextCreate(TopMemoryContext, "pxrescan table statistics",
										  ALLOCSET_SMALL_SIZES);
	entry->record = memcpy(MemoryContextAlloc(entry->memory, size_of_record(record)),
						   record, size_of_record(record));
	entry->declaration = declaration;
	entry->stats.generation = ++generation;
	interpret_record(entry);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

/* Has the table not been analyzed here since the shard was asked? */
static bool
is_since_analyze(const Record *record, Oid relid)
{
	Relation table = table_open(relid, NoLock);
	bool is_since = record->analyzed_rows == table->rd_rel->reltuples;

	table_close(table, NoLock);
	return is_since;
}

/*
 * Returns the table's entry, having brought it up to date with the local catalogs and
 * with other backends.  Entries are never removed.  The table must be locked.
 */
static Entry *
entry_for(const PxTableKey *table)
{
	uint64 latest_version = px_latest_version();
	Entry *entry;
	Record *shared;
	bool found;

	if (entries == NULL)
		create_cache();
	entry = hash_search(entries, table, HASH_ENTER, &found);
	if (!found)
		*entry = (Entry){*table};
	if (entry->is_valid && entry->latest_version == latest_version)
		return entry;
	if (!entry->is_valid)
	{
		entry->is_valid = true;
		if (entry->record == NULL || entry->declaration != px_hash_declaration(table) ||
			!is_since_analyze(entry->record, table->relid) ||
			px_was_emptied_since(entry->version))
		{
			drop_record(entry);
			entry->version = 0;
		}
	}
	shared =
		(Record *) px_read_newer_record(PX_RECORD_OF_STATISTICS, table, &entry->version);
	if (shared != NULL && is_since_analyze(shared, table->relid))
		install_record(entry, shared, px_hash_declaration(table));
	entry->latest_version = latest_version;
	return entry;
}

/*
 * Returns NULL if the planner is to go by the local catalogs.  The result is good until
 * this file is next called.  The table must be locked.
 */
const PxShardStats *
px_find_shard_stats(const PxTableKey *table)
{
	Entry *entry;

	if (!px_enabled || !px_enable_statistics)
		return NULL;
	entry = entry_for(table);
	entry->was_planned_with = true;
	return entry->has_stats ? &entry->stats : NULL;
}

typedef struct Parsing
{
	const PxPrintedDistribution *printed;
	Oid table;
	AttrNumber attno;
	PxDistribution result;
} Parsing;

static void
parse_with_values(void *arg)
{
	Parsing *parsing = arg;

	parsing->result =
		px_parse_distribution(parsing->printed, parsing->table, parsing->attno, true);
}

/*
 * A value that does not fit its declared type must neither fail the query nor show in an
 * error.  Those of a type whose input could run a user's code are not read at all.
 */
static PxDistribution
parse_column(Parsing parsing)
{
	Oid type = getBaseType(get_atttype(parsing.table, parsing.attno));

	if ((px_is_portable_type(type) || type_is_enum(type)) && px_can_catch_errors())
	{
		ErrorData *error = px_catch_error(parse_with_values, &parsing, NULL);

		if (error == NULL)
			return parsing.result;
		if (error->sqlerrcode == ERRCODE_QUERY_CANCELED)
			ReThrowError(error);
		FreeErrorData(error);
	}
	return px_parse_distribution(parsing.printed, parsing.table, parsing.attno, false);
}

/* The shard's statistics for one column, on the terms of px_find_shard_stats(). */
const PxDistribution *
px_find_distribution(const PxTableKey *table, AttrNumber attno)
{
	Entry *entry =
		px_find_shard_stats(table) ? hash_search(entries, table, HASH_FIND, NULL) : NULL;
	Column *column = entry != NULL ? &entry->columns[attno] : NULL;

	Assert(attno > 0);
	if (column == NULL || column->printed.width == NULL)
		return NULL;
	if (column->parsed == NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(entry->memory);
		PxDistribution parsed =
			parse_column((Parsing){&column->printed, table->relid, attno});

		column->parsed = memcpy(palloc(sizeof(parsed)), &parsed, sizeof(parsed));
		MemoryContextSwitchTo(caller);
	}
	return column->parsed;
}

/* Takes in the size that some other request has found the remote table to have. */
void
px_note_remote_pages(const PxTableKey *table, double pages)
{
	Entry *entry = entries ? hash_search(entries, table, HASH_FIND, NULL) : NULL;

	if (entry != NULL && entry->record != NULL && entry->record->pages >= 0 &&
		differ(entry->record->pages, pages, 1))
		entry->is_outdated = true;
	px_expire_facts_unless_of_size(table, pages);
}

/* A statement asks only once, however short the lifetime. */
static bool
is_due(const Entry *entry)
{
	return entry->record == NULL || entry->is_outdated ||
		   GetCurrentStatementStartTimestamp() >
			   TimestampTzPlusMilliseconds(entry->record->learned_at,
										   (int64) px_facts_lifetime * 1000);
}

static Question *
make_question(Entry *entry)
{
	Question *question = palloc(sizeof(Question));
	Relation table = table_open(entry->key.relid, NoLock);

	*question = (Question){
		.entry = entry,
		.declaration = px_hash_declaration(&entry->key),
		.analyzed_pages = table->rd_rel->reltuples < 0 ? -1 : table->rd_rel->relpages,
		.record = {.analyzed_rows = table->rd_rel->reltuples, .pages = -1, .rows = -1},
		.columns = entry->record != NULL ? pstrdup(entry->record->columns) : "{}",
	};
	question->record.hash = entry->record != NULL ? entry->record->hash : 0;
	table_close(table, NoLock);
	return question;
}

static void
read_answer(void *arg, const PGresult *result, int row)
{
	const List *questions = arg;
	long position = strtol(PQgetvalue(result, row, REPLY_POSITION), NULL, 10);
	Question *question;

	if (PQnfields(result) != REPLY_FIELDS || position < 1 ||
		position > list_length(questions))
		return;
	question = list_nth(questions, (int) position - 1);
	question->record.pages = strtod(PQgetvalue(result, row, REPLY_PAGES), NULL);
	if (!PQgetisnull(result, row, REPLY_ROWS))
		question->record.rows = rint(strtod(PQgetvalue(result, row, REPLY_ROWS), NULL));
	question->record.replaces_analyze = !PQgetisnull(result, row, REPLY_HASH);
	question->record.hash = (int32) strtol(PQgetvalue(result, row, REPLY_HASH), NULL, 10);
	if (!PQgetisnull(result, row, REPLY_COLUMNS))
		question->columns = pstrdup(PQgetvalue(result, row, REPLY_COLUMNS));
}

static void
print_questions(PxRequest *request)
{
	StringInfoData arrays[3];
	ListCell *lc;

	request->nparams = lengthof(arrays);
	request->params = palloc(lengthof(arrays) * sizeof(char *));
	for (Size i = 0; i < lengthof(arrays); i++)
		initStringInfo(&arrays[i]);
	foreach(lc, (List *) request->arg)
	{
		const Question *question = lfirst(lc);
		char separator = foreach_current_index(lc) == 0 ? '{' : ',';

		appendStringInfoChar(&arrays[0], separator);
		px_append_array_element(&arrays[0],
								px_declaration_of(question->entry->key.relid).name);
		appendStringInfo(&arrays[1], "%c%.0f", separator, question->analyzed_pages);
		appendStringInfo(&arrays[2], "%c%d", separator, question->record.hash);
	}
	for (Size i = 0; i < lengthof(arrays); i++)
	{
		appendStringInfoChar(&arrays[i], '}');
		request->params[i] = arrays[i].data;
	}
}

static PxRequest *
request_for(List **requests, PxFdwScan *scan)
{
	PxRequest *request;
	ListCell *lc;

	foreach(lc, *requests)
	{
		if (((PxRequest *) lfirst(lc))->scan->connection == scan->connection)
			return lfirst(lc);
	}
	request = palloc(sizeof(PxRequest));
	*request = (PxRequest){scan, STATISTICS_SQL, .is_extra = true, .is_recurring = true,
						   .on_row = read_answer};
	*requests = lappend(*requests, request);
	return request;
}

static void
ask_for_scan(List **requests, PxFdwScan *scan, uint64 call)
{
	ListCell *lc;

	scan->has_asked_for_statistics = true;
	scan->most_rows = 0;
	foreach(lc, px_tables_of_scan(scan->node))
	{
		Entry *entry = entry_for(&(PxTableKey){lfirst_oid(lc), scan->userid});
		PxRequest *request;

		scan->most_rows += is_due(entry) ? get_float8_infinity() : entry->most_rows;
		if (!is_due(entry) || entry->asked_in == call)
			continue;
		entry->asked_in = call;
		request = request_for(requests, scan);
		request->arg = lappend(request->arg, make_question(entry));
	}
}

/*
 * Returns the requests that are to go in the same trip as these, and then to
 * px_take_statistics().  Mostly there are none.  The connections must be open.
 */
List *
px_ask_for_statistics(const List *reads)
{
	static uint64 calls;
	List *requests = NIL;
	const ListCell *lc;

	calls++;
	foreach(lc, px_enabled && px_enable_statistics ? reads : NIL)
	{
		const PxRequest *read = lfirst(lc);

		if (!read->scan->has_asked_for_statistics && !read->is_check && !read->writes &&
			read->scan->connection->session.takes_batches)
			ask_for_scan(&requests, read->scan, calls);
	}
	foreach(lc, requests)
		print_questions(lfirst(lc));
	return requests;
}

/* A shard that would not answer is left alone for as long as one that did. */
static void
take_answer(Question *question, bool has_failed)
{
	Entry *entry = question->entry;
	double most_rows = entry->record != NULL && entry->is_outdated ? entry->most_rows : 0;
	StringInfoData record;

	if (has_failed && entry->record != NULL &&
		entry->declaration == question->declaration)
		memcpy(&question->record, entry->record, offsetof(Record, columns));
	else if (has_failed)
		question->record.replaces_analyze = false;
	if (!question->record.replaces_analyze)
	{
		question->record.hash = 0;
		question->columns = "{}";
	}
	question->record.learned_at = GetCurrentTimestamp();
	initStringInfo(&record);
	appendBinaryStringInfo(&record, (char *) &question->record,
						   offsetof(Record, columns));
	appendBinaryStringInfo(&record, question->columns,
						   (int) strlen(question->columns) + 1);
	install_record(entry, (Record *) record.data, question->declaration);
	px_share_record(PX_RECORD_OF_STATISTICS, &entry->key, question->declaration, &record,
					&entry->version);
	entry->most_rows = Max(entry->most_rows, most_rows);
	if (!has_failed && question->record.pages >= 0)
		px_expire_facts_unless_of_size(&entry->key, question->record.pages);
}

/*
 * A scan that brings more rows than its tables have may show that they have grown.  It
 * may also just be run many times, so that many rows are not remarked on again.
 */
static void
count_rows(PxFdwScan *scan, int64 nrows)
{
	ListCell *lc;

	scan->nrows += (double) nrows;
	if (!scan->has_asked_for_statistics || scan->nrows <= CHANGE * scan->most_rows + 10)
		return;
	foreach(lc, px_tables_of_scan(scan->node))
	{
		Entry *entry = entry_for(&(PxTableKey){lfirst_oid(lc), scan->userid});

		entry->is_outdated = true;
		entry->most_rows = Max(entry->most_rows, scan->nrows);
	}
	scan->has_asked_for_statistics = false;
}

/* To be called once the trip has been run. */
void
px_take_statistics(const List *requests, const List *reads)
{
	const ListCell *outer;

	foreach(outer, requests)
	{
		const PxRequest *request = lfirst(outer);
		ListCell *lc;

		foreach(lc, request->reply.outcome != PX_NOT_RUN ? (List *) request->arg : NIL)
			take_answer(lfirst(lc), request->reply.outcome == PX_FAILED);
	}
	foreach(outer, reads)
		count_rows(((PxRequest *) lfirst(outer))->scan,
				   ((PxRequest *) lfirst(outer))->reply.nrows);
}
