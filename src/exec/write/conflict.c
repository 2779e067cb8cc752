/*
 * conflict.c
 *	  Gives a target the ON CONFLICT clause of an upsert.
 *
 * The planner has printed the clause once, for the table that the statement names.  A
 * shard computes it, so its columns must be as declared.  There is no other way to run an
 * upsert, and so one that does not qualify is refused.
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "exec/write/conflict.h"
#include "fdw/deparsed.h"
#include "fdw/options.h"
#include "remote/zone.h"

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
	model->premise = copyObject(conflict->premise);
	foreach(lc, model->premise ? model->premise->conditions : NIL)
	{
		PxConditionPlan *condition = lfirst(lc);

		condition->columns = px_columns_by_name(condition->columns, named, model->table);
	}
}

/* Says in a sentence why the shard would not compute the clause as we would; or NULL. */
const char *
px_fault_in_conflict(const PxTarget *target, const PxTableFacts *facts)
{
	const PxPremisePlan *premise = target->premise;
	ListCell *outer;

	if (facts->kind <
		(premise->uses_time_zone ? PX_STORED_RELATION : PX_DERIVED_RELATION))
		return "The remote relation is not known to be an ordinary table.";
	foreach(outer, premise->conditions)
	{
		const PxConditionPlan *condition = lfirst(outer);
		ListCell *lc;

		foreach(lc, condition->columns)
		{
			if (px_agreement_of(facts, (AttrNumber) lfirst_int(lc)) < PX_AGREE_IN_TYPE)
				return psprintf(
					"Column \"%s\" is declared differently from the remote one.",
					get_attname(RelationGetRelid(target->table),
								(AttrNumber) lfirst_int(lc), false));
		}
		if (!px_condition_holds(facts, condition))
			return "The remote database has another collation, encoding or version.";
	}
	if (!target->scan->uses_time_zone &&
		!px_zones_are_known(px_ask_for_zones(NIL, target->scan, premise)))
		return "The remote server does not know the time zone.";
	target->scan->uses_time_zone = premise->uses_time_zone;
	return NULL;
}
