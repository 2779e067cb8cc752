/*
 * write_batch.c
 *	  Holds the rows that a statement has yet to write, and sends them to all servers at
 *	  once.
 *
 * Each target's rows go as one COPY or one statement, if what is known of its remote
 * table allows.  That is checked in the same trip.
 *
 * Rows for several targets overtake one another, and so must not wait for a lock: they
 * would hold later rows while they waited for an earlier one, and deadlock with writers
 * that one machine would only make wait.  They go in a tentative trip.
 *
 * A write batch is either some rows of one block, or several whole blocks.  It is written
 * whole or not at all, so the caller can try again with smaller ones.  A row that moves
 * lies in the same block as the DELETE that takes it from its old partition, just after
 * that.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "executor/row_movement.h"
#include "executor/snapshot.h"
#include "executor/spool.h"
#include "executor/write_batch.h"
#include "executor/write_target.h"
#include "remote/describe.h"
#include "remote/error.h"
#include "remote/round_trip.h"
#include "remote/stamp.h"
#include "remote/values.h"
#include "stats.h"

/*
 * ------------------------------------------------------------
 * The rows that a statement has yet to send.
 *
 * They are kept in blocks, each of which fits in memory.  The last block is there, and
 * the others are in a temporary file.  Within a block each target's rows lie together, so
 * that a COPY can read its own from block after block, at its own server's pace.
 * ------------------------------------------------------------
 */

#define NO_ROWS (-1)

/* One target's rows. */
typedef struct PxLane
{
	PxTarget *target;
	StringInfo last; /* those in the last block; NULL if there are none */
	int64 *starts;	 /* in the file, for each other block; or NO_ROWS */
} PxLane;

struct PxBacklog
{
	MemoryContext memory; /* of all that follows; reset when it is emptied */
	List *lanes;
	PxSpool file; /* unset until a block has been ended */
	int nended;
	int nrows; /* in the last block */
	Size size; /* of that */
};

/* Makes an empty one, in the current memory context. */
PxBacklog *
px_create_backlog(void)
{
	PxBacklog *backlog = palloc0(sizeof(PxBacklog));

	backlog->memory = AllocSetContextCreate(CurrentMemoryContext, "pxrescan backlog",
											ALLOCSET_DEFAULT_SIZES);
	return backlog;
}

static Size
size_of_row(const PxQueuedRow *row)
{
	return MAXALIGN(sizeof(PxQueuedRow)) +
		   MAXALIGN(HeapTupleHeaderGetDatumLength(px_params_of_row(row)));
}

static void
add_lane(PxBacklog *backlog, PxTarget *target)
{
	PxLane *lane = palloc(sizeof(PxLane));

	*lane = (PxLane){target, .starts = palloc(backlog->nended * sizeof(int64))};
	for (int block = 0; block < backlog->nended; block++)
		lane->starts[block] = NO_ROWS;
	backlog->lanes = lappend(backlog->lanes, lane);
	target->lane = lane;
}

/* Adds a row to the last block, with a copy of its parameters. */
void
px_add_to_backlog(PxBacklog *backlog, PxQueuedRow row, HeapTuple params)
{
	MemoryContext caller = MemoryContextSwitchTo(backlog->memory);
	Size size = MAXALIGN(sizeof(PxQueuedRow)) + MAXALIGN(params->t_len);
	StringInfo rows;
	PxQueuedRow *added;

	Assert(!row.is_arrival || backlog->nrows > 0);
	if (row.target->lane == NULL)
		add_lane(backlog, row.target);
	if (row.target->lane->last == NULL)
		row.target->lane->last = makeStringInfo();
	MemoryContextSwitchTo(caller);

	rows = row.target->lane->last;
	enlargeStringInfo(rows, (int) size);
	added = memset(rows->data + rows->len, 0, size);
	added->target = row.target;
	added->line = row.line;
	added->position = backlog->nrows++;
	added->is_arrival = row.is_arrival;
	memcpy(px_params_of_row(added), params->t_data, params->t_len);
	Assert(size_of_row(added) == size);
	rows->len += (int) size;
	backlog->size += size;
}

/* The bytes that the last block's rows take. */
Size
px_size_of_last_block(const PxBacklog *backlog)
{
	return backlog->size;
}

/* How many blocks have any rows. */
int
px_count_blocks(const PxBacklog *backlog)
{
	return backlog->nended + (backlog->nrows > 0);
}

/* Moves the last block to the file, and begins another. */
void
px_end_block(PxBacklog *backlog)
{
	MemoryContext caller = MemoryContextSwitchTo(backlog->memory);
	int block = backlog->nended++;
	ListCell *lc;

	Assert(backlog->nrows > 0);
	if (block == 0)
		px_spool_init(&backlog->file, BLCKSZ, 0);
	foreach(lc, backlog->lanes)
	{
		PxLane *lane = lfirst(lc);

		lane->starts = repalloc(lane->starts, backlog->nended * sizeof(int64));
		lane->starts[block] = lane->last != NULL ? backlog->file.size : NO_ROWS;
		if (lane->last == NULL)
			continue;
		memcpy(px_spool_add(&backlog->file, 0, lane->last->len), lane->last->data,
			   lane->last->len);
		pfree(lane->last->data);
		pfree(lane->last);
		lane->last = NULL;
	}
	backlog->nrows = 0;
	backlog->size = 0;
	MemoryContextSwitchTo(caller);
}

static bool
has_rows_in(const PxBacklog *backlog, const PxLane *lane, int block)
{
	return block < backlog->nended ? lane->starts[block] != NO_ROWS : lane->last != NULL;
}

/* The targets that have rows in the blocks from "first" up to "end". */
static List *
targets_in_blocks(const PxBacklog *backlog, int first, int end)
{
	List *targets = NIL;
	ListCell *lc;

	foreach(lc, backlog->lanes)
	{
		const PxLane *lane = lfirst(lc);
		int block = first;

		while (block < end && !has_rows_in(backlog, lane, block))
			block++;
		if (block < end)
			targets = lappend(targets, lane->target);
	}
	return targets;
}

/*
 * A target's PxQueuedRows in one block.  Any that must be read from the file are put in
 * the current memory context.
 */
static List *
read_rows_of(PxBacklog *backlog, const PxTarget *target, int block)
{
	const PxLane *lane = target->lane;
	List *rows = NIL;
	char *data;
	uint32 size;

	if (!has_rows_in(backlog, lane, block))
		return NIL;
	if (block == backlog->nended)
	{
		data = lane->last->data;
		size = lane->last->len;
	}
	else
	{
		int64 position = lane->starts[block];
		MemoryContext caller = MemoryContextSwitchTo(backlog->memory);
		const char *read =
			px_spool_read(&backlog->file, &position, position, &(uint32){0}, &size);

		MemoryContextSwitchTo(caller);
		data = memcpy(palloc(size), read, size);
	}
	for (char *row = data; row < data + size; row += size_of_row((PxQueuedRow *) row))
		rows = lappend(rows, row);
	return rows;
}

/* The same for all the targets, in the order in which the rows came. */
List *
px_read_block(PxBacklog *backlog, int block)
{
	List *by_target = NIL;
	List *in_order;
	ListCell *lc;

	foreach(lc, backlog->lanes)
		by_target = list_concat(
			by_target, read_rows_of(backlog, ((PxLane *) lfirst(lc))->target, block));
	in_order = list_copy(by_target);
	foreach(lc, by_target)
		lfirst(list_nth_cell(in_order, ((PxQueuedRow *) lfirst(lc))->position)) =
			lfirst(lc);
	list_free(by_target);
	return in_order;
}

/* Frees its rows and its file.  It can then be filled again. */
void
px_empty_backlog(PxBacklog *backlog)
{
	ListCell *lc;

	foreach(lc, backlog->lanes)
		((PxLane *) lfirst(lc))->target->lane = NULL;
	if (backlog->nended > 0)
		px_spool_free(&backlog->file);
	MemoryContextReset(backlog->memory);
	*backlog = (PxBacklog){backlog->memory};
}

/*
 * ------------------------------------------------------------
 * Sends some of a backlog's rows to all of their servers at once.
 * ------------------------------------------------------------
 */

/* A server is sent so many bytes of a COPY before the next has its turn. */
#define COPY_PORTION 65536

/* One target's part in a write batch. */
typedef struct Part
{
	PxTarget *target;
	List *rows;					/* NIL if they are in whole blocks */
	PxDescription *description; /* NULL if nothing depends on the remote table */
} Part;

/* One remote statement. */
typedef struct Statement
{
	PxRequest request; /* first, so that a list of these is a list of requests */
	PxSender *sender;
	const PxWriteBatch *batch;
	const Part *part;
	List *rows; /* for a COPY of whole blocks, those of one block at a time */

	/* of a COPY */
	int next_row;
	int next_block;
	MemoryContext block_memory; /* NULL until it reads one */
} Statement;

/* A row that is deleted may make way for one that is updated, and that for a new one. */
static int
rank_of(CmdType operation)
{
	return operation == CMD_DELETE ? 0 : operation == CMD_UPDATE ? 1 : 2;
}

static int
compare_rows(const ListCell *a, const ListCell *b)
{
	const PxQueuedRow *left = lfirst(a);
	const PxQueuedRow *right = lfirst(b);

	if (left->target == right->target)
		return left->position - right->position;
	if (left->target->operation != right->target->operation)
		return rank_of(left->target->operation) - rank_of(right->target->operation);
	return left->target->statement < right->target->statement ? -1 : 1;
}

static List *
add_part(List *parts, PxTarget *target)
{
	Part *part = palloc(sizeof(Part));

	*part = (Part){target};
	return lappend(parts, part);
}

static List *
divide_by_target(const PxSender *sender, const PxWriteBatch *batch)
{
	List *rows = list_copy(batch->rows);
	List *parts = NIL;
	ListCell *lc;

	foreach(lc, targets_in_blocks(sender->backlog, batch->first_block, batch->end_block))
		parts = add_part(parts, lfirst(lc));
	list_sort(rows, compare_rows);
	foreach(lc, rows)
	{
		PxQueuedRow *row = lfirst(lc);

		if (parts == NIL || ((Part *) llast(parts))->target != row->target)
			parts = add_part(parts, row->target);
		((Part *) llast(parts))->rows = lappend(((Part *) llast(parts))->rows, row);
		row->is_written = false;
	}
	return parts;
}

static const char *
fault_in(const Part *part)
{
	const PxTarget *target = part->target;

	if (target->is_departure)
		return px_fault_in_departure(target, &part->description->table);
	return target->assumption ? px_fault_in_conflict(target, &part->description->table)
							  : NULL;
}

/*
 * What was learned earlier may have been mended since, so the table is looked at again.
 */
static void
require_fit_table(const Part *part)
{
	const char *fault;

	if (fault_in(part) == NULL)
		return;
	px_run_descriptions(list_make1(part->description), true);
	fault = fault_in(part);
	if (fault != NULL && part->target->is_departure)
		px_refuse_move(part->target->table, fault);
	if (fault != NULL)
		ereport(ERROR, (errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot send ON CONFLICT to foreign table \"%s\"",
							   RelationGetRelationName(part->target->table)),
						errdetail_internal("%s", fault)));
}

/* Returns the requests that check the facts, in the trip that relies on them. */
static List *
describe_remote_tables(PxSender *sender, const List *parts)
{
	List *descriptions = NIL;
	List *scans = NIL;
	const ListCell *lc;

	foreach(lc, parts)
	{
		Part *part = lfirst(lc);
		const PxTarget *target = part->target;

		px_before_write(target->scan->serverid, sender->estate);
		scans = lappend(scans, target->scan);
		if (list_length(part->rows) == 1 && target->assumption == NULL &&
			!target->is_departure)
			continue;
		part->description =
			px_make_description(target->scan, RelationGetRelid(target->table), NULL, 0);
		descriptions = lappend(descriptions, part->description);
	}
	px_connect_all(scans);
	px_run_descriptions(descriptions, false);
	foreach(lc, parts)
		require_fit_table(lfirst(lc));
	return px_request_checks(px_checks_of(descriptions));
}

static bool
takes_copy(const Part *part)
{
	return part->description != NULL && px_could_copy(part->target) &&
		   part->description->table.takes_copy &&
		   part->description->table.kind == PX_STORED_RELATION;
}

static bool
can_be_shipped(const List *parts)
{
	const ListCell *lc;

	foreach(lc, parts)
	{
		const Part *part = lfirst(lc);

		if ((part->rows == NIL && !takes_copy(part)) ||
			(list_length(parts) > 1 &&
			 !part->target->scan->connection->session.takes_batches))
			return false;
	}
	return true;
}

/* A remote rule may return several rows for one, and then the first counts. */
static void
receive_row(void *arg, const PGresult *result, int number)
{
	const Statement *statement = arg;
	bool is_numbered = list_length(statement->rows) > 1;
	long position = is_numbered ? strtol(PQgetvalue(result, number, 0), NULL, 10) : 1;
	PxQueuedRow *row;
	MemoryContext caller;

	if (position < 1 || position > list_length(statement->rows))
		elog(ERROR, "remote server returned a row that was not sent");
	row = list_nth(statement->rows, (int) position - 1);
	if (row->is_written)
		return;
	caller = MemoryContextSwitchTo(GetMemoryChunkContext(statement->batch->rows));
	row->is_written = true;
	row->returned = px_pack_result(row->target, result, number, is_numbered);
	MemoryContextSwitchTo(caller);
}

static void
rewind_copy(Statement *statement)
{
	statement->rows = statement->part->rows;
	statement->next_row = 0;
	statement->next_block = statement->batch->first_block;
}

/* Returns NULL after the last. */
static const PxQueuedRow *
next_row_of_copy(Statement *statement)
{
	while (statement->next_row == list_length(statement->rows))
	{
		MemoryContext caller;

		if (statement->block_memory == NULL)
			statement->block_memory =
				AllocSetContextCreate(GetMemoryChunkContext(statement),
									  "pxrescan copied block", ALLOCSET_SMALL_SIZES);
		MemoryContextReset(statement->block_memory);
		statement->rows = NIL;
		statement->next_row = 0;
		if (statement->next_block == statement->batch->end_block)
			return NULL;
		caller = MemoryContextSwitchTo(statement->block_memory);
		statement->rows = read_rows_of(statement->sender->backlog,
									   statement->part->target, statement->next_block++);
		MemoryContextSwitchTo(caller);
	}
	return list_nth(statement->rows, statement->next_row++);
}

static bool
supply_lines(void *arg, StringInfo data)
{
	int modes = px_set_transmission_modes();
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "pxrescan copied lines", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	const PxQueuedRow *row;

	while (data->len < COPY_PORTION && (row = next_row_of_copy(arg)) != NULL)
		px_append_copy_line(row->target, px_params_of_row(row), data);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	px_reset_transmission_modes(modes);
	return data->len > 0;
}

static Statement *
make_statement(Statement model, PxRequest request, List *rows)
{
	Statement *statement = memcpy(palloc(sizeof(Statement)), &model, sizeof(Statement));

	statement->request = request;
	statement->request.arg = statement;
	statement->rows = rows;
	if (px_numbers_results(model.part->target))
		statement->request.on_row = receive_row;
	return statement;
}

/*
 * A COPY takes more round trips than a statement.  So it is for rows that outgrow a
 * block, and for those of a COPY FROM, since only its errors say which row has failed.
 */
static List *
statements_for(PxSender *sender, const PxWriteBatch *batch, const Part *part)
{
	const PxTarget *target = part->target;
	Statement model = {.sender = sender, .batch = batch, .part = part};
	List *statements = NIL;
	List *params = NIL;
	ListCell *lc;

	if (takes_copy(part) && (part->rows == NIL || sender->names_lines))
	{
		Statement *copy = make_statement(model, px_request_for_copy(target), NIL);

		copy->request.on_copy = supply_lines;
		rewind_copy(copy);
		return list_make1(copy);
	}
	if (list_length(part->rows) > 1 && !sender->names_lines &&
		px_takes_arrays(target, &part->description->table))
	{
		foreach(lc, part->rows)
			params = lappend(params, px_params_of_row(lfirst(lc)));
		return list_make1(
			make_statement(model, px_request_for_arrays(target, params), part->rows));
	}
	foreach(lc, part->rows)
		statements =
			lappend(statements,
					make_statement(
						model, px_request_for_row(target, px_params_of_row(lfirst(lc))),
						list_make1(lfirst(lc))));
	return statements;
}

static int64
line_that_failed(Statement *statement)
{
	const PxQueuedRow *row = NULL;

	if (statement->request.on_copy == NULL)
		return ((PxQueuedRow *) linitial(statement->rows))->line;
	rewind_copy(statement);
	for (int64 n = px_take_copy_line(statement->request.reply.error); n > 0; n--)
		row = next_row_of_copy(statement);
	return row != NULL ? row->line : 0;
}

static void
explain_shared_ctid(void *arg)
{
	if (((PxTarget *) arg)->ctid_position > 0 &&
		geterrcode() == ERRCODE_CARDINALITY_VIOLATION)
		errhint(
			"If the remote table has partitions or children, a ctid does not identify a row of it. Write through a foreign table for each of those.");
}

static void
raise_error_of(Statement *statement)
{
	ErrorContextCallback context = {error_context_stack, explain_shared_ctid,
									statement->part->target};

	statement->sender->failed_line = line_that_failed(statement);
	error_context_stack = &context;
	px_raise_error(statement->request.reply.error);
}

/*
 * Raises the error of a statement that has failed, unless the trip has been undone and
 * another error may be that of an earlier row.  That one is then returned.  Failing to
 * get a lock does not count there.
 */
static PxRemoteError *
sift_errors(const List *statements, bool is_undone)
{
	List *failed = NIL;
	const ListCell *lc;

	foreach(lc, statements)
	{
		const PxRemoteError *error = ((PxRequest *) lfirst(lc))->reply.error;

		if (error != NULL &&
			!(is_undone && px_error_code(error) == ERRCODE_LOCK_NOT_AVAILABLE))
			failed = lappend(failed, lfirst(lc));
	}
	if (failed == NIL)
		return NULL;
	if (!is_undone || list_length(failed) == 1)
		raise_error_of(linitial(failed));
	return ((PxRequest *) linitial(failed))->reply.error;
}

static void
count_written(PxSender *sender, const List *statements)
{
	List *servers = NIL;
	const ListCell *lc;

	foreach(lc, statements)
	{
		const Statement *statement = lfirst(lc);
		PxTarget *target = statement->part->target;
		int64 nwritten = statement->request.reply.ncounted;

		if (statement->request.reply.outcome != PX_SUCCEEDED)
			elog(ERROR, "a write was neither made nor refused");
		if (statement->request.on_copy == NULL && list_length(statement->rows) == 1)
		{
			PxQueuedRow *row = linitial(statement->rows);

			row->is_written |= target->input == NULL && nwritten > 0;
			nwritten = row->is_written;
		}
		sender->nwritten += px_numbers_results(target) ? 0 : nwritten;
		sender->has_split |= ++target->nstatements > 1;
		if (!sender->is_counted)
			continue;
		px_counters_for(target->scan->serverid)->rows_written += nwritten;
		servers = list_append_unique_oid(servers, target->scan->serverid);
	}
	foreach(lc, servers)
		px_counters_for(lfirst_oid(lc))->write_batches++;
}

/* Returns false if the trip has been undone. */
static bool
make_trip(PxSender *sender, const List *parts, const List *requests)
{
	int round_trips = list_length(parts) > 1 ? px_try_tentatively(requests)
											 : px_run_trip(PX_TRIP_PLAIN, requests);

	sender->round_trips += round_trips > 0 ? round_trips : 2;
	return round_trips > 0;
}

static bool
ship(PxSender *sender, const PxWriteBatch *batch, PxRemoteError **error)
{
	List *parts = divide_by_target(sender, batch);
	List *checks = describe_remote_tables(sender, parts);
	List *statements = NIL;
	List *guards = NIL;
	int modes;
	bool is_done;
	ListCell *lc;

	if (!can_be_shipped(parts))
		return false;
	modes = px_set_transmission_modes();
	foreach(lc, parts)
	{
		const Part *part = lfirst(lc);

		statements = list_concat(statements, statements_for(sender, batch, part));
		if (part->target->is_departure && part->target->nstatements == 0)
			guards = lappend(guards, px_request_move_guard(part->target));
	}
	px_reset_transmission_modes(modes);

	is_done = make_trip(sender, parts,
						list_concat(list_concat_copy(checks, statements), guards));

	/* The facts are then learned afresh, and need no check. */
	if (!px_conclude_checks(checks))
		return ship(sender, batch, error);
	*error = sift_errors(statements, !is_done);
	if (!is_done)
		return false;
	foreach(lc, guards)
		px_conclude_move_guard(lfirst(lc));
	count_written(sender, statements);
	return true;
}

/*
 * Writes the rows, or raises an error.  Results go to the memory context of the list of
 * rows.
 *
 * Returns false, with nothing written, if they must go in smaller write batches.  One row
 * never must.  If *error is then set, it is to be raised unless those raise another.
 */
bool
px_try_write_batch(PxSender *sender, PxWriteBatch batch, PxRemoteError **error)
{
	MemoryContext memory = AllocSetContextCreate(
		CurrentMemoryContext, "pxrescan shipment", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(memory);
	bool is_done;

	Assert((batch.rows != NIL) != (batch.first_block < batch.end_block));
	CHECK_FOR_INTERRUPTS();
	*error = NULL;
	is_done = ship(sender, &batch, error);
	Assert(is_done || list_length(batch.rows) != 1);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(memory);
	return is_done;
}
