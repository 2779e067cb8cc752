/*
 * routine.c
 *	  Gives each postgres_fdw table an FdwRoutine whose planner callbacks are ours.
 *
 * Joins and upper relations inherit the routine of their input.  The executor
 * looks the routine up afresh, so none of this outlives the planner.
 *
 * Core passes its hooks nothing of ours, so the scope is in a static variable.  From
 * here on it is reached through the relation.
 */
#include "postgres.h"

#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"

#include "fdw/handler.h"
#include "planner/paths/pushdown.h"
#include "planner/work/grouping.h"
#include "planner/paths/joins.h"
#include "planner/work/keyedjoin.h"
#include "planner/paths/paths.h"
#include "planner/routine.h"
#include "planner/paths/sibling.h"
#include "planner/work/part.h"

struct PxRelationSetting
{
	PxScope *scope;
	PxSharing sharing;
	PxColocations *colocations;
};

static PxRelationSetting *current; /* NULL while relations are left alone */
static get_relation_info_hook_type next_relation_info;
static set_join_pathlist_hook_type next_join_paths;
static create_upper_paths_hook_type next_upper_paths;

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
	routine.GetForeignPlan = px_plan_scan;
	px_adopt_table(root, rel, table, &routine, current->scope, &current->sharing);
}

static void
add_join_paths(PlannerInfo *root, RelOptInfo *join, RelOptInfo *outer, RelOptInfo *inner,
			   JoinType type, JoinPathExtraData *extra)
{
	PxJoin way = {join, outer, inner, type, extra->sjinfo, extra->restrictlist};

	if (next_join_paths != NULL)
		next_join_paths(root, join, outer, inner, type, extra);
	if (current == NULL)
		return;
	px_add_colocated_paths(root, current->colocations, &way);
	px_add_keyed_join_paths(root, current->colocations, &way);
}

static void
add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
				RelOptInfo *output, void *extra)
{
	if (next_upper_paths != NULL)
		next_upper_paths(root, stage, input, output, extra);
	if (current != NULL && stage == UPPERREL_GROUP_AGG)
		px_add_grouping_paths(root, current->colocations, input, output, extra);
	else if (current != NULL && stage == UPPERREL_DISTINCT)
		px_add_distinct_paths(root, current->colocations, input, output);
}

/* To be called once, when the library is loaded. */
void
px_hook_relations(void)
{
	next_relation_info = get_relation_info_hook;
	get_relation_info_hook = wrap_relation;
	next_join_paths = set_join_pathlist_hook;
	set_join_pathlist_hook = add_join_paths;
	next_upper_paths = create_upper_paths_hook;
	create_upper_paths_hook = add_upper_paths;
}

/* The tables that core comes to from now on belong to a new attempt in the scope. */
void
px_plan_relations_in(PxScope *scope)
{
	PxRelationSetting *setting = palloc(sizeof(PxRelationSetting));

	*setting = (PxRelationSetting){scope,
								   {px_create_family(), px_create_siblings(),
									px_create_siblings(), px_create_siblings()},
								   px_create_colocations()};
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
