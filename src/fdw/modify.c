/*
 * modify.c
 *	  Reaches into the executor state of a postgres_fdw write.
 *
 * The struct below mirrors the leading fields of PgFdwModifyState, which are the same in
 * versions 14 to 18.  No pointer in it is followed until the fields that can be known
 * independently have been found in place.
 */
#include "postgres.h"

#include "commands/defrem.h"
#include "foreign/foreign.h"
#include "utils/rel.h"

#include "compat.h"
#include "fdw/deparsed.h"
#include "fdw/handler.h"
#include "fdw/modify.h"
#include "fdw/options.h"
#include "fdw/scan.h"

typedef struct ModifyHead
{
	Relation rel;
	AttInMetadata *input;
	PGconn *conn;
	AsyncRequest **pending_request; /* the first field of PgFdwConnState */
	char *prepared_name;
	char *sql;
	char *one_row_sql;
	List *columns;
	int end_of_values;
	int batch_size;
	bool returns_columns;
	List *returned_columns;
	AttrNumber ctid_position;
	int nparams;
	FmgrInfo *output;
	int nrows;
} ModifyHead;

static bool
is_newly_begun(const ModifyHead *head, const ModifyTableState *state, Relation rel)
{
	bool is_insert = state->operation == CMD_INSERT;
	AttrNumber ctid_position = InvalidAttrNumber;

	if (!is_insert)
		ctid_position =
			ExecFindJunkAttributeInTlist(outerPlan(state->ps.plan)->targetlist, "ctid");
	return head->rel == rel && head->conn != NULL && head->pending_request != NULL &&
		   head->prepared_name == NULL && head->sql != NULL &&
		   (head->one_row_sql != NULL) == is_insert &&
		   head->returns_columns == (head->returned_columns != NIL) &&
		   head->returns_columns == (head->input != NULL) &&
		   head->ctid_position == ctid_position && head->output != NULL &&
		   head->nrows == 1;
}

/* The statement sets a generated column to DEFAULT. */
static List *
without_generated(const List *columns, TupleDesc tupdesc)
{
	List *result = NIL;
	const ListCell *lc;

	foreach(lc, columns)
	{
		if (!TupleDescAttr(tupdesc, lfirst_int(lc) - 1)->attgenerated)
			result = lappend_int(result, lfirst_int(lc));
	}
	return result;
}

/* Returns NULL if anything is not as expected. */
static PxFdwModify *
describe_modify(ModifyTableState *state, ResultRelInfo *table)
{
	const ModifyHead *head = table->ri_FdwState;
	Relation rel = table->ri_RelationDesc;
	EState *estate = state->ps.state;
	Oid serverid = GetForeignServerIdByRelId(RelationGetRelid(rel));
	Oid umid = GetUserMapping(px_writing_user(table, estate), serverid)->umid;
	PxFdwModify *modify;
	PxFdwEntry *entry;

	if (!is_newly_begun(head, state, rel) ||
		!px_verify_entry(head->pending_request, head->conn, serverid, umid, &entry))
		return NULL;
	modify = palloc(sizeof(PxFdwModify));
	*modify = (PxFdwModify){
		.table = table,
		.estate = estate,
		.serverid = serverid,
		.umid = umid,
		.conn = head->conn,
		.sql = head->sql,
		.ctid_position = head->ctid_position,
		.sent_columns = without_generated(head->columns, RelationGetDescr(rel)),
		.nparams = head->nparams,
		.output = head->output,
		.returned_columns = head->returned_columns,
		.input = head->input,
	};
	return head->nparams == (head->ctid_position > 0) + list_length(modify->sent_columns)
			   ? modify
			   : NULL;
}

/*
 * Describes, in the current memory context, a write that postgres_fdw has just begun.
 * Returns NULL if postgres_fdw is not recognised.
 */
PxFdwModify *
px_modify_at(ModifyTableState *state, ResultRelInfo *table)
{
	PxFdwModify *modify = px_fdw_is_recognised() ? describe_modify(state, table) : NULL;

	if (modify == NULL)
		px_note_mismatch();
	return modify;
}

/*
 * Leaves no asynchronous fetch in flight on the connection.  postgres_fdw finishes one
 * whenever it begins an INSERT, so we begin and end one that writes nothing.
 */
void
px_finish_pending_fetch(const PxFdwModify *modify)
{
	const ModifyHead *head = modify->table->ri_FdwState;
	ModifyTableState state = {.ps.state = modify->estate};
	ResultRelInfo table = *modify->table;

	if (*head->pending_request == NULL)
		return;
	table.ri_FdwState = NULL;
	table.ri_WithCheckOptions = table.ri_returningList = NIL;
	px_stock_routine()->BeginForeignInsert(&state, &table);
	px_stock_routine()->EndForeignInsert(modify->estate, &table);
}

/*
 * Returns the fdw_private of an UPDATE or DELETE, with a statement that fails rather than
 * write to several rows.  postgres_fdw names a row by its ctid, and if the remote table
 * has partitions or children, each of them may have a row with that ctid.
 */
List *
px_require_sole_row(const List *fdw_private, Oid table)
{
	const char *subquery =
		psprintf("(SELECT ctid FROM %s WHERE ctid = $1)", px_declaration_of(table).name);

	return lcons(
		makeString(px_replace_first_param(strVal(linitial(fdw_private)), subquery)),
		list_copy_tail(fdw_private, 1));
}

/* An error context callback for such a write. */
void
px_explain_shared_ctid(void *arg)
{
	if (geterrcode() == ERRCODE_CARDINALITY_VIOLATION)
		errhint(
			"If the remote table has partitions or children, a ctid does not identify a row of it. Write through a foreign table for each of those.");
}

/* Has postgres_fdw been told to insert several rows into the table in one statement? */
bool
px_has_batch_size(Oid table)
{
	const ForeignTable *foreign = GetForeignTable(table);
	DefElem *option = px_find_option(
		list_concat(foreign->options, GetForeignServer(foreign->serverid)->options),
		"batch_size");
	int size;

	return option != NULL && parse_int(defGetString(option), &size, 0, NULL) && size > 1;
}
