/*
 * maintenance.c
 *	  ANALYZE and TRUNCATE of foreign tables.
 *
 * A table that is much larger than the sample is thinned on its server first, as the
 * option analyze_sampling says.  The rows that arrive go through a reservoir as text, and
 * only those that stay in it are converted.
 *
 * Both commands use the transaction's own connection, and only for a server that pxrescan
 * has claimed.  ANALYZE uses the user mapping of the table's owner, and TRUNCATE that of
 * the current user.
 */
#include "postgres.h"

#include <math.h>

#include "commands/defrem.h"
#include "commands/vacuum.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/sampling.h"

#include "options.h"
#include "remote/maintenance.h"
#include "remote/round_trip.h"
#include "remote/row.h"

/*
 * ------------------------------------------------------------
 * Takes a sample of a foreign table's rows, for ANALYZE.
 * ------------------------------------------------------------
 */

#define SIZE_SQL "SELECT pg_relation_size($1::regclass) / " CppAsString2(BLCKSZ)
#define ROWS_SQL                                                                         \
	"SELECT CASE WHEN relkind IN ('r', 'm', 'p') THEN reltuples END FROM pg_class "      \
	"WHERE oid = $1::regclass"

typedef struct Reservoir
{
	char **rows; /* packed */
	int size;
	int ncolumns;
	double nseen;
} Reservoir;

static void
read_number(void *number, const PGresult *result, int row)
{
	*(double *) number = strtod(PQgetvalue(result, row, 0), NULL);
}

/* The owner's user mapping is used, whoever runs ANALYZE. */
static PxFdwScan *
scan_as_owner(Relation table)
{
	return px_scan_of_table(table, table->rd_rel->relowner);
}

/* Returns 0 for a null. */
static double
ask_for_number(Relation table, const char *sql)
{
	const char *name = px_declaration_of(RelationGetRelid(table)).name;
	double number = 0;
	PxRequest request = {scan_as_owner(table),	sql,
						 .nparams = 1,			.params = &name,
						 .on_row = read_number, .arg = &number};

	px_run_trip(PX_TRIP_PLAIN, list_make1(&request));
	return number;
}

static void
offer_row(void *arg, const PGresult *result, int row)
{
	Reservoir *reservoir = arg;
	double position = reservoir->nseen++;
	char **place;

	if (position >= reservoir->size)
		position = floor(anl_random_fract() * reservoir->nseen);
	if (position >= reservoir->size)
		return;
	place = &reservoir->rows[(int) position];
	if (*place != NULL)
		pfree(*place);
	*place = palloc(px_packed_size(result, row, 0, reservoir->ncolumns));
	px_pack_row(result, row, 0, reservoir->ncolumns, *place);
}

/* Appends what thins the rows, if anything, and returns the share that it leaves. */
static double
append_sampling(StringInfo sql, Relation table, int nwanted)
{
	DefElem *option =
		px_find_option(px_options_of_table(RelationGetRelid(table)), "analyze_sampling");
	const char *method = option != NULL ? defGetString(option) : "auto";
	double share;

	if (strcmp(method, "off") == 0 || !px_connect(scan_as_owner(table))->takes_batches)
		return 1;
	share = nwanted / Max(ask_for_number(table, ROWS_SQL), nwanted);
	if (share < 1 && strcmp(method, "random") == 0)
		appendStringInfo(sql, " WHERE random() < %g", share);
	else if (share < 1)
		appendStringInfo(sql, " TABLESAMPLE %s (%g)",
						 strcmp(method, "system") == 0 ? "SYSTEM" : "BERNOULLI",
						 100 * share);
	return share;
}

static void
convert_rows(Relation table, List *attrs, char **packed, int count, HeapTuple *rows)
{
	AttInMetadata *input = TupleDescGetAttInMetadata(RelationGetDescr(table));
	TupleTableSlot *slot =
		MakeSingleTupleTableSlot(RelationGetDescr(table), &TTSOpsVirtual);
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "pxrescan sampled row", ALLOCSET_DEFAULT_SIZES);

	for (int i = 0; i < count; i++)
	{
		MemoryContext caller = MemoryContextSwitchTo(memory);

		px_decode_table_row(table, input, attrs, packed[i], slot);
		MemoryContextSwitchTo(caller);
		rows[i] = px_form_tuple(slot);
		pfree(packed[i]);
		MemoryContextReset(memory);
		CHECK_FOR_INTERRUPTS();
	}
	ExecDropSingleTupleTableSlot(slot);
	MemoryContextDelete(memory);
}

static int
take_sample(Relation table, int elevel, HeapTuple *rows, int nwanted, double *nlive,
			double *ndead)
{
	List *attrs = px_columns_of(table);
	Reservoir reservoir = {palloc0(nwanted * sizeof(char *)), nwanted,
						   list_length(attrs)};
	PxRequest request = {scan_as_owner(table), .is_stocks = true, .on_row = offer_row,
						 .arg = &reservoir};
	StringInfoData sql;
	double share;
	int count;

	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT %s FROM %s",
					 attrs != NIL ? px_remote_column_list(table, attrs) : "NULL",
					 px_declaration_of(RelationGetRelid(table)).name);
	share = append_sampling(&sql, table, nwanted);
	request.sql = sql.data;
	px_run_trip(PX_TRIP_PLAIN, list_make1(&request));

	count = (int) Min(reservoir.nseen, nwanted);
	convert_rows(table, attrs, reservoir.rows, count, rows);
	*nlive = rint(reservoir.nseen / share);
	*ndead = 0;
	ereport(elevel, (errmsg("\"%s\": sampled %d of %.0f remote rows",
							RelationGetRelationName(table), count, *nlive)));
	return count;
}

/* The callback AnalyzeForeignTable: gets the table's size, and says how to sample it. */
bool
px_analyze_table(Relation table, AcquireSampleRowsFunc *sample, BlockNumber *npages)
{
	*sample = take_sample;
	*npages = (BlockNumber) ask_for_number(table, SIZE_SQL);
	return true;
}

/*
 * ------------------------------------------------------------
 * Truncates the tables of one server.
 * ------------------------------------------------------------
 */

/* ExecForeignTruncate, which core calls with the Relations of one server at a time. */
void
px_truncate_tables(const List *tables, DropBehavior behavior, bool restart_sequences)
{
	PxRequest request = {.is_stocks = true, .writes = true};
	StringInfoData sql;
	const ListCell *lc;

	initStringInfo(&sql);
	foreach(lc, tables)
	{
		Relation table = lfirst(lc);
		Oid relid = RelationGetRelid(table);

		Assert(GetForeignServerIdByRelId(relid) ==
			   GetForeignServerIdByRelId(RelationGetRelid((Relation) linitial(tables))));
		if (!px_boolean_option(px_options_of_table(relid), "truncatable", true))
			ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
							errmsg("foreign table \"%s\" does not allow truncates",
								   RelationGetRelationName(table))));
		appendStringInfo(&sql, "%s%s", sql.len == 0 ? "TRUNCATE " : ", ",
						 px_declaration_of(relid).name);
	}
	appendStringInfo(&sql, " %s IDENTITY %s", restart_sequences ? "RESTART" : "CONTINUE",
					 behavior == DROP_CASCADE ? "CASCADE" : "RESTRICT");
	request.scan = px_scan_of_table(linitial(tables), GetUserId());
	request.sql = sql.data;
	px_run_trip(PX_TRIP_PLAIN, list_make1(&request));
}
