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
#include "reasons.h"
#include "settings.h"

/* In planner units: for a row that is sent by itself, and for each partition. */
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

/* Returns why the writes to such tables cannot be put off, or NULL. */
static const char *
obstacle_in_targets(const PxTargets *targets, bool needs_order)
{
	if (!is_switched_on())
		return px_enabled ? PX_WRITES_DISABLED : PX_DISABLED;
	if (targets->has_excluded)
		return PX_TABLE_EXCLUDED;
	if (targets->triggers & PX_WITH_TRANSITION_TABLE)
		return px_because(PX_SEES_EARLIER_ROWS, "a trigger with a transition table");

	/* Their rows are written at once, so they would overtake ours. */
	if (!targets->has_ours || targets->has_other_wrapper ||
		(targets->has_others && needs_order))
		return PX_OTHER_PARTITIONS;
	return NULL;
}

static const char *
obstacle_in_findings(const PxFindings *before, const PxFindings *after)
{
	const char *culprit = before->watcher ? before->watcher : after->watcher;

	if (culprit != NULL || after->reader != NULL)
		return px_because(PX_SEES_EARLIER_ROWS, culprit ? culprit : after->reader);

	/* currval() could tell that the input's nextval() had run ahead. */
	return before->calls_volatile && after->calls_volatile ? PX_VOLATILE_AROUND_WRITE
														   : NULL;
}

/* Deferring one CTE's writes may delay those of another, which it feeds. */
static List *
servers_written_by(const PlannedStmt *statement, const PxTargets *targets)
{
	List *writers = px_writers_of(statement);
	List *tables = NIL;
	ListCell *lc;

	if (list_length(writers) == 1)
		return targets->servers;
	foreach(lc, writers)
		tables = list_concat(tables, px_tables_of_writer(statement, lfirst(lc)));
	return px_describe_targets(tables, 0).servers;
}

static PxWriteReport
examine_writer(const PlannedStmt *statement, ModifyTable *writer, bool has_scans)
{
	PxWriteReport report = {writer};
	bool is_wanted = event_of(writer) != 0 && may_gain(statement, writer);
	PxFindings before = {0};
	PxFindings after = {0};
	PxTargets targets;

	if (!px_reaches_foreign_table(rt_fetch(writer->nominalRelation, statement->rtable)) ||
		!(is_wanted || has_scans))
		return report;
	targets =
		px_describe_targets(px_tables_of_writer(statement, writer), event_of(writer));
	report.tables = targets.tables;
	report.servers = targets.servers;
	report.has_statement_trigger = (targets.triggers & PX_BEFORE_STATEMENT) != 0;
	if (!is_wanted || targets.servers == NIL)
		return report;
	report.reason = obstacle_in_targets(
		&targets, writer->returningLists != NIL || writer->withCheckOptionLists != NIL ||
					  writer->partColsUpdated ||
					  (targets.foreign_triggers & PX_AFTER_ROW));
	if (report.reason != NULL)
		return report;

	px_find_in_targets(&after, &targets, px_table_at(statement, writer->nominalRelation));
	px_look_between_rows(statement, writer, servers_written_by(statement, &targets),
						 &before, &after);
	report.reason = obstacle_in_findings(&before, &after);
	report.is_deferred = report.reason == NULL;
	report.reads_all_first =
		report.is_deferred && (before.reader != NULL || before.joins_written);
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
	PxFindings findings = {0};

	px_find_in_expressions(&findings, expressions);
	px_find_in_targets(&findings, &targets, root);
	return obstacle_in_targets(&targets, false) == NULL &&
		   !(targets.triggers & ~PX_BEFORE_STATEMENT) && findings.watcher == NULL;
}
