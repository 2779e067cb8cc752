/*
 * routine.c
 *	  Hooks the planning of foreign tables and of subtrees.
 *
 * Core passes its hooks nothing of ours, so the scope is in a static variable.  From
 * here on it is reached through the relation.
 */
#include "postgres.h"

#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"

#include "exclude.h"
#include "fdw/handler.h"
#include "planner/paths/append.h"
#include "planner/paths/estimates.h"
#include "planner/paths/joins.h"
#include "planner/paths/members.h"
#include "planner/paths/paths.h"
#include "planner/paths/table.h"
#include "planner/routine.h"
#include "remote/owner.h"

struct PxRelationSetting
{
	PxScope *scope; /* NULL while rows are only estimated */
	PxSharing sharing;
};

static PxRelationSetting *current; /* NULL while relations are left alone */
static get_relation_info_hook_type next_relation_info;
static set_rel_pathlist_hook_type next_rel_paths;
static create_upper_paths_hook_type next_upper_paths;
static get_relation_stats_hook_type next_relation_stats;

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
	if (next_relation_info != NULL)
		next_relation_info(root, table, is_parent, rel);
	if (current == NULL || rel->fdwroutine == NULL || !uses_postgres_fdw(rel))
		return;
	if (current->scope == NULL || px_handles_server(rel->serverid))
	{
		px_adopt_table(rel, current->scope, &current->sharing);
		px_apply_shard_size(root, rel, table);
	}
	else
		px_note_stock_server(current->scope, root, rel->serverid);
}

/* Ours come last, since no other path could run a subtree. */
static void
add_rel_paths(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *rte)
{
	if (next_rel_paths != NULL)
		next_rel_paths(root, rel, index, rte);
	if (current != NULL && current->scope != NULL && px_subtree_at(rte) != NULL &&
		!IS_DUMMY_REL(rel))
		px_add_subtree_paths(root, rel, current->scope, &current->sharing);
}

static void
add_upper_paths(PlannerInfo *root, UpperRelationKind stage, RelOptInfo *input,
				RelOptInfo *output, void *extra)
{
	ListCell *lc;

	if (next_upper_paths != NULL)
		next_upper_paths(root, stage, input, output, extra);
	foreach(lc, current != NULL && stage == UPPERREL_FINAL ? output->pathlist : NIL)
		px_read_local_members_first(lfirst(lc));
}

static bool
find_statistics(PlannerInfo *root, RangeTblEntry *rte, AttrNumber attno,
				VariableStatData *statistics)
{
	return (current != NULL &&
			(px_find_statistics(rte, attno, statistics) ||
			 px_find_column_statistics(root, rte, attno, statistics))) ||
		   (next_relation_stats != NULL &&
			next_relation_stats(root, rte, attno, statistics));
}

/* To be called once, when the library is loaded. */
void
px_hook_relations(void)
{
	next_relation_info = get_relation_info_hook;
	get_relation_info_hook = wrap_relation;
	next_rel_paths = set_rel_pathlist_hook;
	set_rel_pathlist_hook = add_rel_paths;
	next_upper_paths = create_upper_paths_hook;
	create_upper_paths_hook = add_upper_paths;
	next_relation_stats = get_relation_stats_hook;
	get_relation_stats_hook = find_statistics;
}

/*
 * The tables that core comes to from now on belong to a new attempt in the scope.
 * Without one, their rows are only estimated.
 */
void
px_plan_relations_in(PxScope *scope)
{
	current = palloc(sizeof(PxRelationSetting));
	*current = (PxRelationSetting){scope, {px_create_family()}};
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
