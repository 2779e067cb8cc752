/*
 * writes.c
 *	  Decides whether a statement's writes to foreign tables may be put off, and sent
 *	  together.
 */
#include "postgres.h"

#include "access/table.h"
#include "parser/parsetree.h"
#include "partitioning/partdesc.h"
#include "utils/rel.h"

#include "planner/analyze/between.h"
#include "planner/analyze/writes.h"
#include "foreign_tables.h"
#include "settings.h"

/* In planner units: for a row that is not pipelined, and for each partition. */
#define COST_OF_WAIT 100
#define COST_OF_EXAMINING 1

static bool
is_switched_on(void)
{
	return px_enabled && px_enable_batch_writes;
}

/* Not counting those beneath them.  The table must be locked. */
static int
count_partitions(const RangeTblEntry *rte)
{
	Relation table;
	int count;

	if (rte->relkind != RELKIND_PARTITIONED_TABLE)
		return 0;
	table = table_open(rte->relid, NoLock);
	count = RelationGetPartitionDesc(table, true)->nparts;
	table_close(table, NoLock);
	return count;
}

/* Stock plans no partitions for an INSERT, so a small one must not examine many. */
static bool
may_gain(const PlannedStmt *statement, const ModifyTable *writer)
{
	const RangeTblEntry *rte = rt_fetch(writer->nominalRelation, statement->rtable);
	const Plan *input = writer->plan.lefttree;

	if ((IsA(input, Result) && input->lefttree == NULL) ||
		!bms_is_empty(writer->fdwDirectModifyPlans) || !px_reaches_foreign_table(rte))
		return false;
	return writer->operation != CMD_INSERT ||
		   input->total_cost + input->plan_rows * COST_OF_WAIT >=
			   count_partitions(rte) * COST_OF_EXAMINING;
}

/* The event that fires its triggers; 0 if it is not one that postgres_fdw can write. */
static int
event_of(const ModifyTable *writer)
{
	switch (writer->operation)
	{
		case CMD_INSERT:
			return writer->onConflictAction == ONCONFLICT_UPDATE ? 0
																 : TRIGGER_TYPE_INSERT;
		case CMD_UPDATE:
			return TRIGGER_TYPE_UPDATE;
		case CMD_DELETE:
			return TRIGGER_TYPE_DELETE;
		default:
			return 0;
	}
}

static bool
suits_targets(const ModifyTable *writer, const PxTargets *targets)
{
	bool reads_results =
		writer->returningLists != NIL || writer->withCheckOptionLists != NIL;

	if (!px_takes_pipelines(targets) || (targets->triggers & PX_WITH_TRANSITION_TABLE))
		return false;

	/* A local row is written at once, so it would overtake the remote ones. */
	if (targets->has_local && (reads_results || writer->partColsUpdated ||
							   (targets->foreign_triggers & PX_AFTER_ROW)))
		return false;

	/* Statements of several rows are the user's choice, and a remote trigger can tell. */
	return !(writer->operation == CMD_INSERT && targets->has_batch_size &&
			 !reads_results);
}

static PxWriteReport
examine_writer(const PlannedStmt *statement, ModifyTable *writer, bool has_scans)
{
	PxWriteReport report = {writer};
	bool is_wanted =
		is_switched_on() && event_of(writer) != 0 && may_gain(statement, writer);
	PxTargets targets;
	bits8 before;
	bits8 after;

	if (!px_reaches_foreign_table(rt_fetch(writer->nominalRelation, statement->rtable)) ||
		!(is_wanted || has_scans))
		return report;
	targets =
		px_describe_targets(px_tables_of_writer(statement, writer), event_of(writer));
	report.tables = targets.tables;
	report.servers = targets.servers;
	report.has_statement_trigger = (targets.triggers & PX_BEFORE_STATEMENT) != 0;
	if (!is_wanted || !suits_targets(writer, &targets))
		return report;

	/* currval() could tell that the input's nextval() had run ahead. */
	px_look_between_rows(statement, writer, &targets, &before, &after);
	report.is_deferred = !((before | after) & PX_COULD_SEE_WRITES) &&
						 !(before & after & PX_CALLS_VOLATILE);
	report.reads_all_first = report.is_deferred && ((before | after) & PX_JOINS_WRITTEN);
	return report;
}

/*
 * Returns a PxWriteReport for each ModifyTable.  It takes no lock.  The servers of one
 * that is not deferred are sure to be listed only if the statement has foreign scans.
 */
List *
px_examine_writes(const PlannedStmt *statement, bool has_scans)
{
	List *reports = NIL;
	ListCell *lc;

	foreach(lc, px_writers_of(statement))
	{
		reports = lappend(reports, palloc(sizeof(PxWriteReport)));
		*(PxWriteReport *) llast(reports) =
			examine_writer(statement, lfirst(lc), has_scans);
	}
	return reports;
}

/* May a COPY FROM that evaluates these expressions be deferred? */
bool
px_can_defer_copy(Relation table, List *expressions)
{
	Oid root = RelationGetRelid(table);
	PxTargets targets =
		px_describe_targets(px_with_partitions(root), TRIGGER_TYPE_INSERT);
	bits8 findings =
		px_findings_in_expressions(expressions) | px_findings_in_targets(&targets, root);

	return is_switched_on() && px_takes_pipelines(&targets) &&
		   !(targets.triggers & ~PX_BEFORE_STATEMENT) &&
		   !(findings & PX_COULD_SEE_WRITES);
}
