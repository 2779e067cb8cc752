/*
 * routine.c
 *	  Gives each postgres_fdw table an FdwRoutine whose planner callbacks are ours.
 *
 * Joins and upper relations inherit the routine of their input.  The executor
 * looks the routine up afresh, so none of this outlives the planner.
 *
 * Core passes its hook nothing of ours, so the scope is in a static variable.  From
 * here on it is reached through the relation.
 */
#include "postgres.h"

#include "optimizer/plancat.h"

#include "fdw/handler.h"
#include "plan/paths/joins.h"
#include "plan/paths/paths.h"
#include "plan/paths/routine.h"
#include "plan/paths/scan.h"
#include "plan/paths/sibling.h"

struct PxRelationSetting
{
	PxScope *scope;
	PxSharing sharing;
};

static PxRelationSetting *current; /* NULL while relations are left alone */
static get_relation_info_hook_type next_relation_info;

static bool
uses_postgres_fdw(const RelOptInfo *rel)
{
	/* Libraries are never unloaded, so a callback's address identifies its wrapper. */
	static GetForeignPlan_function recognised;

	if (rel->fdwroutine->GetForeignPlan != recognised &&
		px_is_postgres_fdw(rel->serverid))
		recognised = rel->fdwroutine->GetForeignPlan;
	return rel->fdwroutine->GetForeignPlan == recognised;
}

static void
wrap_relation(PlannerInfo *root, Oid table, bool is_parent, RelOptInfo *rel)
{
	FdwRoutine routine;

	if (next_relation_info != NULL)
		next_relation_info(root, table, is_parent, rel);
	if (current == NULL || rel->fdwroutine == NULL || !uses_postgres_fdw(rel))
		return;

	routine = *rel->fdwroutine;
	routine.GetForeignRelSize = px_size_table;
	routine.GetForeignPaths = px_add_table_paths;
	routine.GetForeignJoinPaths = px_add_join_paths;
	routine.GetForeignUpperPaths = px_add_upper_paths;
	routine.IsForeignPathAsyncCapable = px_is_async_capable;
	routine.GetForeignPlan = px_make_foreign_scan;
	px_adopt_table(root, rel, table, &routine, current->scope, &current->sharing);
}

/* To be called once, when the library is loaded. */
void
px_hook_relations(void)
{
	next_relation_info = get_relation_info_hook;
	get_relation_info_hook = wrap_relation;
}

/* The tables that core comes to from now on belong to a new attempt in the scope. */
void
px_plan_relations_in(PxScope *scope)
{
	PxRelationSetting *setting = palloc(sizeof(PxRelationSetting));

	*setting = (PxRelationSetting){scope,
								   {px_create_family(), px_create_siblings(),
									px_create_siblings(), px_create_siblings()}};
	current = setting;
}

/* Leaves tables alone from now on.  Returns what was in force, or NULL if nothing. */
PxRelationSetting *
px_suspend_relations(void)
{
	PxRelationSetting *suspended = current;

	current = NULL;
	return suspended;
}

/* Puts back what px_suspend_relations() returned. */
void
px_resume_relations(PxRelationSetting *suspended)
{
	current = suspended;
}
