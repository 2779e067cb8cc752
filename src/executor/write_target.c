/*
 * write_target.c
 *	  One kind of write to one foreign table, and its SQL.
 *
 * Rows go in one of three forms:
 *
 * - A statement for one row, whose parameters have no types, as postgres_fdw's have none.
 *   It is right whatever the remote table is.
 * - A statement over unnest() of an array for each column.  Those have the declared
 *   types, so the remote columns must be known to agree.
 * - A COPY, which is the fastest, but only inserts and returns nothing.
 *
 * An INSERT gives a value for every column, so no remote default applies.  An UPDATE or
 * DELETE names its rows by ctid.  If the remote table has partitions or children, each
 * may have a row with that ctid, so it gets a statement for each row, which is made to
 * fail rather than write to several.
 *
 * Values are printed only under the transmission modes, which the caller sets.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/htup_details.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "executor/write_target.h"
#include "fdw_private.h"
#include "options.h"
#include "remote/describe.h"
#include "remote/row.h"
#include "remote/values.h"

/*
 * An INSERT's RETURNING cannot read its source, and a trigger or ON CONFLICT may skip any
 * row.  But each is returned before the next is read, so a setting can carry its number.
 */
#define ROW_NUMBER_SETTING "'pxrescan_write.row'"

/* The first version that can join by ctid without reading the table. */
#define OLDEST_TO_JOIN_BY_CTID 12

static bool
is_generated(Relation table, int attno)
{
	return TupleDescAttr(RelationGetDescr(table), attno - 1)->attgenerated != '\0';
}

static const char *
name_of(const PxTarget *target)
{
	return px_declaration_of(RelationGetRelid(target->table)).name;
}

static const char *
column_name(const PxTarget *target, int attno)
{
	return px_remote_column_list(target->table, list_make1_int(attno));
}

/* The parameters that are not arguments. */
static int
count_values(const PxTarget *target)
{
	return target->params->natts - list_length(target->arguments);
}

/* "values" has the SQL for each parameter. */
static void
append_values(StringInfo sql, const PxTarget *target, const List *values)
{
	int next = target->ctid_position > 0;
	ListCell *lc;

	foreach(lc, target->columns)
	{
		if (foreach_current_index(lc) > 0)
			appendStringInfoString(sql, ", ");
		if (target->operation == CMD_UPDATE)
			appendStringInfo(sql, "%s = ", column_name(target, lfirst_int(lc)));
		appendStringInfoString(sql, is_generated(target->table, lfirst_int(lc))
										? "DEFAULT"
										: (char *) list_nth(values, next++));
	}
}

static List *
parameters_from(int first, int count)
{
	List *parameters = NIL;

	for (int i = 0; i < count; i++)
		parameters = lappend(parameters, psprintf("$%d", first + i));
	return parameters;
}

/* "number" is the SQL for a row's number, or NULL. */
static void
append_ending(StringInfo sql, const PxTarget *target, const char *number,
			  const char *qualifier)
{
	List *returned = number != NULL ? list_make1(unconstify(char *, number)) : NIL;
	ListCell *lc;

	if (target->on_conflict != NULL)
		appendStringInfo(
			sql, " %s",
			px_replace_params(target->on_conflict,
							  parameters_from(count_values(target) + 1,
											  list_length(target->arguments))));
	if (target->returns_xmax)
		returned = lappend(returned, "xmax");
	foreach(lc, target->returned_columns)
		returned = lappend(
			returned, psprintf("%s%s", qualifier, column_name(target, lfirst_int(lc))));
	foreach(lc, returned)
		appendStringInfo(sql, "%s %s", lc == list_head(returned) ? " RETURNING" : ",",
						 (char *) lfirst(lc));
}

static void
append_insert(StringInfo sql, const PxTarget *target, const List *columns)
{
	appendStringInfo(sql, "INSERT INTO %s%s", name_of(target),
					 target->on_conflict != NULL ? " AS " PX_TARGET_ALIAS " " : "");
	if (columns != NIL)
		appendStringInfo(sql, "(%s)", px_remote_column_list(target->table, columns));
}

static const char *
print_for_row(const PxTarget *target)
{
	List *values = parameters_from(1, count_values(target));
	StringInfoData sql;

	initStringInfo(&sql);
	if (target->operation != CMD_INSERT)
	{
		appendStringInfo(
			&sql, target->operation == CMD_UPDATE ? "UPDATE %s SET " : "DELETE FROM %s",
			name_of(target));
		append_values(&sql, target, values);
		appendStringInfo(&sql, " WHERE ctid = (SELECT ctid FROM %s WHERE ctid = $1)",
						 name_of(target));
	}
	else
	{
		append_insert(&sql, target, target->columns);
		appendStringInfoString(&sql, target->columns ? " VALUES (" : " DEFAULT VALUES");
		append_values(&sql, target, values);
		appendStringInfoString(&sql, target->columns ? ")" : "");
	}
	append_ending(&sql, target, NULL, "");
	return sql.data;
}

static Oid
type_of_value(const PxTarget *target, int position)
{
	return getBaseType(TupleDescAttr(target->params, position)->atttypid);
}

static const char *
type_name(Oid type)
{
	return format_type_extended(type, -1, FORMAT_TYPE_TYPEMOD_GIVEN);
}

/*
 * Returns the FROM item for the arrays, and the SQL for each value.  Arrays of ctids are
 * hidden from the shard's planner, which then expects few rows and fetches each.  Seeing
 * them, it would price their pages as random reads, and scan the table.
 */
static const char *
print_unnest(const PxTarget *target, List **values)
{
	StringInfoData arrays;
	StringInfoData names;

	initStringInfo(&arrays);
	initStringInfo(&names);
	for (int i = 0; i < count_values(target); i++)
	{
		Oid type = type_of_value(target, i);

		appendStringInfo(
			&arrays, target->ctid_position > 0 ? "%s(SELECT $%d::%s[])" : "%s$%d::%s[]",
			i > 0 ? ", " : "", i + 1, type_name(px_carrier_type(type)));
		appendStringInfo(&names, "c%d, ", i + 1);
		*values = lappend(*values, px_carrier_type(type) == type
									   ? psprintf("u.c%d", i + 1)
									   : psprintf("u.c%d::%s", i + 1, type_name(type)));
	}
	return psprintf("unnest(%s) WITH ORDINALITY u(%sn)", arrays.data, names.data);
}

static const char *
print_for_arrays(const PxTarget *target)
{
	List *values = NIL;
	const char *unnest = print_unnest(target, &values);
	const char *number = "u.n";
	StringInfoData sql;
	ListCell *lc;

	initStringInfo(&sql);
	if (target->operation == CMD_INSERT)
	{
		append_insert(&sql, target, target->sent_columns);
		foreach(lc, values)
			appendStringInfo(&sql, "%s %s", lc == list_head(values) ? " SELECT" : ",",
							 (char *) lfirst(lc));
		appendStringInfo(&sql, " FROM %s", unnest);
		if (px_numbers_results(target))
			appendStringInfoString(&sql, " WHERE set_config(" ROW_NUMBER_SETTING
										 ", u.n::text, true) IS NOT NULL");
		number = "current_setting(" ROW_NUMBER_SETTING ")";
	}
	else
	{
		bool updates = target->operation == CMD_UPDATE;

		appendStringInfo(&sql, updates ? "UPDATE %s r SET " : "DELETE FROM %s r",
						 name_of(target));
		append_values(&sql, target, values);
		appendStringInfo(&sql, " %s %s WHERE r.ctid = u.c1", updates ? "FROM" : "USING",
						 unnest);
	}
	append_ending(&sql, target, px_numbers_results(target) ? number : NULL,
				  target->operation == CMD_INSERT ? "" : "r.");
	return sql.data;
}

static void
describe_params(PxTarget *target, const List *plan_columns)
{
	AttrNumber attno = 1;
	ListCell *lc;

	target->params = CreateTemplateTupleDesc((target->ctid_position > 0) +
											 list_length(target->sent_columns) +
											 list_length(target->arguments));
	if (target->ctid_position > 0)
		TupleDescInitEntry(target->params, attno++, NULL, TIDOID, -1, 0);
	foreach(lc, target->sent_columns)
		TupleDescCopyEntry(target->params, attno++, RelationGetDescr(target->table),
						   (AttrNumber) lfirst_int(lc));
	foreach(lc, target->arguments)
		TupleDescInitEntry(
			target->params, attno++, NULL,
			exprType((Node *) list_nth_node(TargetEntry, plan_columns, lfirst_int(lc) - 1)
						 ->expr),
			-1, 0);
	target->output = palloc(target->params->natts * sizeof(FmgrInfo));
	for (int i = 0; i < target->params->natts; i++)
	{
		Oid function;
		bool is_varlena;

		getTypeOutputInfo(TupleDescAttr(target->params, i)->atttypid, &function,
						  &is_varlena);
		fmgr_info(function, &target->output[i]);
	}
}

/* Completes a copy of the model, in the query's memory, which must be current. */
PxTarget *
px_create_target(PxTarget model, const ModifyTableState *state)
{
	static uint64 last_statement;
	PxTarget *target = memcpy(palloc(sizeof(PxTarget)), &model, sizeof(PxTarget));
	TupleDesc tupdesc = RelationGetDescr(target->table);
	List *plan_columns = state->ps.plan ? outerPlan(state->ps.plan)->targetlist : NIL;
	ListCell *lc;

	Assert(CurrentMemoryContext == state->ps.state->es_query_cxt);
	foreach(lc, target->columns)
	{
		if (!is_generated(target->table, lfirst_int(lc)))
			target->sent_columns = lappend_int(target->sent_columns, lfirst_int(lc));
	}
	if (target->operation != CMD_INSERT)
		target->ctid_position = ExecFindJunkAttributeInTlist(plan_columns, "ctid");
	describe_params(target, plan_columns);
	target->sql = print_for_row(target);
	target->statement = ++last_statement;
	if (target->returned_columns != NIL || target->returns_xmax)
		target->input = TupleDescGetAttInMetadata(tupdesc);
	target->slot = ExecInitExtraTupleSlot(state->ps.state, tupdesc, &TTSOpsVirtual);
	return target;
}

/*
 * The parameters of one row's write, in the current memory context.  "row" has the
 * table's columns.  Either slot may be NULL if nothing is taken from it.
 */
HeapTuple
px_pack_write(const PxTarget *target, TupleTableSlot *row, TupleTableSlot *plan_row)
{
	Datum *values = palloc(target->params->natts * sizeof(Datum));
	bool *nulls = palloc(target->params->natts * sizeof(bool));
	int i = 0;
	ListCell *lc;

	Assert(target->operation == CMD_INSERT || target->ctid_position > 0);
	Assert(row != NULL || target->sent_columns == NIL);
	if (target->ctid_position > 0)
	{
		values[i] = slot_getattr(plan_row, target->ctid_position, &nulls[i]);
		if (nulls[i++])
			elog(ERROR, "ctid is NULL");
	}
	foreach(lc, target->sent_columns)
	{
		values[i] = slot_getattr(row, lfirst_int(lc), &nulls[i]);
		i++;
	}
	foreach(lc, target->arguments)
	{
		values[i] = slot_getattr(plan_row, lfirst_int(lc), &nulls[i]);
		i++;
	}

	/* The queue goes by the tuple's size, to keep a statement within its memory. */
	while (--i >= 0)
	{
		if (!nulls[i] && TupleDescAttr(target->params, i)->attlen == -1 &&
			(VARATT_IS_EXTERNAL(DatumGetPointer(values[i])) ||
			 VARATT_IS_COMPRESSED(DatumGetPointer(values[i]))))
			values[i] = PointerGetDatum(PG_DETOAST_DATUM(values[i]));
	}
	return heap_form_tuple(target->params, values, nulls);
}

/* Returns the text of each parameter, or NULL for a null. */
static const char **
print_params(const PxTarget *target, HeapTupleHeader row)
{
	int nparams = target->params->natts;
	Datum *values = palloc(nparams * sizeof(Datum));
	bool *nulls = palloc(nparams * sizeof(bool));
	const char **texts = palloc(nparams * sizeof(char *));

	Assert(DateStyle == USE_ISO_DATES && IntervalStyle == INTSTYLE_POSTGRES);
	heap_deform_tuple(&(HeapTupleData){HeapTupleHeaderGetDatumLength(row), .t_data = row},
					  target->params, values, nulls);
	for (int i = 0; i < nparams; i++)
		texts[i] = nulls[i] ? NULL : OutputFunctionCall(&target->output[i], values[i]);
	pfree(values);
	pfree(nulls);
	return texts;
}

/* Could its rows go as a COPY, if the remote table takes one? */
bool
px_could_copy(const PxTarget *target)
{
	return target->operation == CMD_INSERT && target->on_conflict == NULL &&
		   !target->needs_results && target->sent_columns != NIL;
}

/* Would a statement over arrays write what the statements for each row would? */
bool
px_takes_arrays(const PxTarget *target, const PxTableFacts *facts)
{
	ListCell *lc;

	if (facts->kind < PX_DERIVED_RELATION || target->arguments_vary ||
		count_values(target) == 0 ||
		(target->ctid_position > 0 &&
		 (!facts->has_ctids || facts->major < OLDEST_TO_JOIN_BY_CTID)))
		return false;
	foreach(lc, target->sent_columns)
	{
		Oid type =
			TupleDescAttr(RelationGetDescr(target->table), lfirst_int(lc) - 1)->atttypid;

		/* A domain goes as its base type, of which the domain's name says nothing. */
		if (px_column_match(facts, (AttrNumber) lfirst_int(lc)) <
			(getBaseType(type) != type ? PX_AGREE_IN_EQUALITY : PX_AGREE_IN_NAME))
			return false;
	}
	return true;
}

static PxRequest
make_request(const PxTarget *target, const char *sql)
{
	return (PxRequest){target->scan, sql, .is_stocks = true, .writes = true,
					   .keeps_error = true};
}

/*
 * The request that writes one row of px_pack_write()'s.  Here and in the functions that
 * follow, the caller must have set the transmission modes.
 */
PxRequest
px_request_for_row(const PxTarget *target, HeapTupleHeader row)
{
	PxRequest request = make_request(target, target->sql);

	request.statement = target->statement;
	request.nparams = target->params->natts;
	request.params = print_params(target, row);
	return request;
}

/* The same for a list of them, given that px_takes_arrays(). */
PxRequest
px_request_for_arrays(const PxTarget *target, const List *rows)
{
	PxRequest request = make_request(target, print_for_arrays(target));
	int nvalues = count_values(target);
	StringInfo arrays = palloc(nvalues * sizeof(StringInfoData));
	char *delimiters = palloc(nvalues);
	MemoryContext row_memory = AllocSetContextCreate(
		CurrentMemoryContext, "pxrescan written row", ALLOCSET_DEFAULT_SIZES);
	const ListCell *lc;

	Assert(!target->arguments_vary);
	request.nparams = target->params->natts;
	request.params = print_params(target, linitial(rows));
	for (int i = 0; i < nvalues; i++)
	{
		initStringInfo(&arrays[i]);
		delimiters[i] = px_array_delimiter(type_of_value(target, i));
	}
	foreach(lc, rows)
	{
		MemoryContext caller = MemoryContextSwitchTo(row_memory);
		const char **texts = print_params(target, lfirst(lc));

		for (int i = 0; i < nvalues; i++)
		{
			appendStringInfoCharMacro(&arrays[i],
									  arrays[i].len > 0 ? delimiters[i] : '{');
			if (texts[i] != NULL)
				px_append_array_element(&arrays[i], texts[i]);
			else
				appendStringInfoString(&arrays[i], "NULL");
			request.has_null_elements |= texts[i] == NULL;
		}
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_memory);
	}
	MemoryContextDelete(row_memory);
	for (int i = 0; i < nvalues; i++)
	{
		appendStringInfoChar(&arrays[i], '}');
		request.params[i] = arrays[i].data;
	}
	return request;
}

/* The same for a COPY, whose lines the caller is to supply. */
PxRequest
px_request_for_copy(const PxTarget *target)
{
	Assert(px_could_copy(target));
	return make_request(
		target, psprintf("COPY %s(%s) FROM STDIN", name_of(target),
						 px_remote_column_list(target->table, target->sent_columns)));
}

/* No server encoding has any of these bytes inside a character. */
static void
append_copy_value(StringInfo data, const char *text)
{
	static const char special[] = "\\\t\n\r";
	static const char letters[] = "\\tnr";

	for (;;)
	{
		int length = (int) strcspn(text, special);

		appendBinaryStringInfo(data, text, length);
		if (text[length] == '\0')
			return;
		appendStringInfoCharMacro(data, '\\');
		appendStringInfoCharMacro(data, letters[strchr(special, text[length]) - special]);
		text += length + 1;
	}
}

/* Appends a row as a line of that COPY.  It leaves garbage in the current context. */
void
px_append_copy_line(const PxTarget *target, HeapTupleHeader row, StringInfo data)
{
	const char **texts = print_params(target, row);
	int count = target->params->natts;

	for (int i = 0; i < count; i++)
	{
		if (texts[i] != NULL)
			append_copy_value(data, texts[i]);
		else
			appendStringInfoString(data, "\\N");
		appendStringInfoCharMacro(data, i + 1 < count ? '\t' : '\n');
	}
}

/*
 * A returned row, from that column on, or NULL if nothing is returned.  It is still text,
 * since an input function must not run in mid-trip.
 */
bytea *
px_pack_result(const PxTarget *target, const PGresult *result, int row, int first_column)
{
	int ncolumns = list_length(target->returned_columns);
	TransactionId xmax = InvalidTransactionId;
	Size size;
	bytea *packed;

	if (target->input == NULL)
		return NULL;
	size = VARHDRSZ + sizeof(xmax) +
		   px_packed_size(result, row, first_column + target->returns_xmax, ncolumns);
	if (target->returns_xmax)
		xmax = (TransactionId) strtoul(PQgetvalue(result, row, first_column++), NULL, 10);
	packed = palloc(size);
	SET_VARSIZE(packed, size);
	memcpy(VARDATA(packed), &xmax, sizeof(xmax));
	px_pack_row(result, row, first_column, ncolumns, VARDATA(packed) + sizeof(xmax));
	return packed;
}

/* Converts the contents of such a result.  Columns that were not returned are null. */
HeapTuple
px_unpack_result(const PxTarget *target, const char *packed)
{
	TransactionId xmax;
	HeapTuple tuple;

	memcpy(&xmax, packed, sizeof(xmax));
	px_decode_table_row(target->table, target->input, target->returned_columns,
						packed + sizeof(xmax), target->slot);
	tuple = px_form_tuple(target->slot);
	HeapTupleHeaderSetXmax(tuple->t_data, xmax);
	return tuple;
}

/*
 * ------------------------------------------------------------
 * Gives a target the ON CONFLICT clause of an upsert.
 *
 * The planner has printed the clause once, for the table that the statement names.  A
 * shard computes it, so its columns must be as declared.  There is no other way to run an
 * upsert, and so one that does not qualify is refused.
 * ------------------------------------------------------------
 */

/* The attributes of one partition, or of its ancestor, for those of another. */
List *
px_columns_by_name(const List *attnos, Relation from, Relation to)
{
	List *columns = NIL;
	const ListCell *lc;

	foreach(lc, attnos)
	{
		int attno = lfirst_int(lc);

		if (attno > 0 && from != to)
			attno = get_attnum(
				RelationGetRelid(to),
				NameStr(TupleDescAttr(RelationGetDescr(from), attno - 1)->attname));
		columns = lappend_int(columns, attno);
	}
	return columns;
}

/* Fills in the model's fields for the clause.  "named" is the statement's table. */
void
px_add_conflict_clause(PxTarget *model, const PxConflictPlan *conflict, Relation named)
{
	List *replacements = NIL;
	ListCell *lc;

	for (int i = 1; i <= list_length(conflict->arguments); i++)
		replacements = lappend(replacements, psprintf("$%d", i));
	foreach(lc, px_columns_by_name(conflict->columns, named, model->table))
		replacements =
			lappend(replacements,
					px_remote_column_list(model->table, list_make1_int(lfirst_int(lc))));
	model->on_conflict = px_replace_params(strVal(conflict->sql), replacements);
	model->arguments = conflict->arguments;
	model->arguments_vary = conflict->arguments_vary;
	model->assumption = copyObject(conflict->assumption);
	foreach(lc, model->assumption ? model->assumption->conditions : NIL)
	{
		PxConditionPlan *condition = lfirst(lc);

		condition->columns = px_columns_by_name(condition->columns, named, model->table);
	}
}

/* Says in a sentence why the shard would not compute the clause as we would; or NULL. */
const char *
px_fault_in_conflict(const PxTarget *target, const PxTableFacts *facts)
{
	const PxAssumptionPlan *assumption = target->assumption;
	ListCell *outer;

	if (facts->kind <
		(assumption->uses_time_zone ? PX_STORED_RELATION : PX_DERIVED_RELATION))
		return "The remote relation is not known to be an ordinary table.";
	foreach(outer, assumption->conditions)
	{
		const PxConditionPlan *condition = lfirst(outer);
		ListCell *lc;

		foreach(lc, condition->columns)
		{
			if (px_column_match(facts, (AttrNumber) lfirst_int(lc)) < PX_AGREE_IN_TYPE)
				return psprintf(
					"Column \"%s\" is declared differently from the remote one.",
					get_attname(RelationGetRelid(target->table),
								(AttrNumber) lfirst_int(lc), false));
		}
		if (!px_condition_holds(facts, condition))
			return "The remote database has another collation, encoding or version.";
	}
	if (!target->scan->uses_time_zone &&
		!px_zones_are_known(px_ask_for_zones(NIL, target->scan, assumption)))
		return "The remote server does not know the time zone.";
	target->scan->uses_time_zone = assumption->uses_time_zone;
	return NULL;
}
