/*
 * routine.c
 *	  Gives each postgres_fdw table an FdwRoutine whose planner callbacks are ours.
 *
 * Joins and upper relations inherit the routine of their input.  The executor
 * looks the routine up afresh, so none of this outlives the planner.
 */
#include "postgres.h"

#include "optimizer/plancat.h"

#include "exclude.h"
#include "fdw/handler.h"
#include "plan/paths/paths.h"
#include "plan/paths/scan.h"
#include "plan/plan.h"
#include "plan/scope/reasons.h"

static get_relation_info_hook_type next_relation_info;

static const char *
obstacle_to(Oid table, Oid server)
{
	if (px_server_is_excluded(server))
		return PX_SERVER_EXCLUDED;
	if (px_table_is_excluded(table))
		return PX_TABLE_EXCLUDED;
	return px_reason_for_bar(table);
}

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
	PxRel *px;

	if (next_relation_info != NULL)
		next_relation_info(root, table, is_parent, rel);
	if (px_scope == NULL || rel->fdwroutine == NULL || !uses_postgres_fdw(rel))
		return;

	px = palloc(sizeof(PxRel));
	*px = (PxRel){
		.routine = *rel->fdwroutine,
		.stock = rel->fdwroutine,
		.tables = list_make1_oid(table),
		.declared = px_declaration_of(table),
		.analyzed_rows = rel->tuples,
		.obstacle = obstacle_to(table, rel->serverid),
		.pull_reason = PX_NO_KEYS,
	};
	px->routine.GetForeignPaths = px_add_table_paths;
	px->routine.GetForeignJoinPaths = px_add_join_paths;
	px->routine.GetForeignUpperPaths = px_add_upper_paths;
	px->routine.GetForeignPlan = px_make_foreign_scan;
	rel->fdwroutine = &px->routine;
	px_scope->glob = root->glob;
	px_scope->has_policies |= root->qual_security_level > 0;
}

void
px_hook_relations(void)
{
	next_relation_info = get_relation_info_hook;
	get_relation_info_hook = wrap_relation;
}
