/*
 * hazard.c
 *	  Finds what could be noticed if a plan's rows were read ahead.
 *
 * Whatever is not known to be safe is taken not to be.  The only work that is
 * exempt is work that is certain to precede the plan's first row, since reading
 * ahead does not move it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "planner/analyze/hazard.h"
#include "planner/analyze/tree.h"

/* Marks the hazards of a subplan as found. */
#define IS_KNOWN (PX_EVERY_HAZARD + 1)

/* When a node is started, relative to the first driving row. */
typedef enum Start
{
	STARTS_FIRST, /* once, and before it */
	STARTS_LATER, /* once, but perhaps only for a later row */
	STARTS_AGAIN  /* for each of many rows */
} Start;

typedef struct Search
{
	const PxAnalysis *analysis;
	bool of_join;
	PxCulprit *culprit; /* may be NULL */
} Search;

static PxHazards plan_hazards(Search search, Plan *plan, Start start);

/* Each partition of a table holds the same SubPlan, and so may each of that one's. */
static PxHazards
subplan_hazards(Search search, const SubPlan *subplan)
{
	int *known = &search.analysis->subplan_hazards[subplan->plan_id];
	bool seeks_culprit = search.culprit != NULL && search.culprit->name == NULL &&
						 (*known & search.culprit->hazard);

	if (*known == 0 || seeks_culprit)
		*known = IS_KNOWN | plan_hazards((Search){search.analysis, false, search.culprit},
										 *px_subplan_link(search.analysis->statement,
														  subplan->plan_id),
										 STARTS_AGAIN);
	return *known & PX_EVERY_HAZARD;
}

static PxHazards
init_plan_hazards(Search search, SubPlan *init)
{
	return px_expression_hazards((Node *) init) | subplan_hazards(search, init);
}

/* An InitPlan runs when its result is first read, which may be for a later row. */
static PxHazards
param_hazards(Search search, const Bitmapset *params)
{
	PxHazards hazards = 0;
	ListCell *lc;

	foreach(lc, bms_is_empty(params) ? NIL : search.analysis->init_plans)
	{
		SubPlan *init = lfirst(lc);

		if (bms_overlap_list(params, init->setParam))
			hazards |= init_plan_hazards(search, init);
	}
	return hazards;
}

static PxHazards
expression_hazards(Search search, const Plan *plan, Start start)
{
	bool is_done = start == STARTS_FIRST;
	Node *exprs =
		(Node *) (is_done ? px_later_expressions(plan) : px_node_expressions(plan));
	PxExprReport report =
		px_examine_expression(exprs, is_done && px_reads_all_input_first(plan));
	PxHazards hazards = report.hazards;
	ListCell *lc;

	if (search.culprit != NULL && (hazards & search.culprit->hazard))
		px_find_culprit(exprs, search.culprit);
	foreach(lc, report.subplans)
		hazards |= subplan_hazards(search, lfirst(lc));
	foreach(lc, start == STARTS_AGAIN ? plan->initPlan : NIL)
	{
		if (lfirst_node(SubPlan, lc)->subLinkType != CTE_SUBLINK)
			hazards |= init_plan_hazards(search, lfirst(lc));
	}
	return hazards | param_hazards(search, is_done && px_evaluates_all_for_first_row(plan)
											   ? report.conditional_params
											   : px_exec_params_of(exprs));
}

static PxHazards
foreign_scan_hazards(Search search, const Plan *plan, Start start)
{
	const PxScan *scan = px_find_scan(search.analysis->scope, plan);
	PxHazards hazards = px_conversion_hazards((Node *) px_node_expressions(plan));

	/*
	 * Stock is free to hash either table of a join, or to sort a table here, and so to
	 * read all of it first.
	 */
	if (scan == NULL ||
		!(scan->access ? scan->is_joined
					   : start != STARTS_AGAIN && (search.of_join || scan->is_sorted)))
		return hazards | PX_HAZARD_FAILS |
			   (start != STARTS_FIRST ? PX_HAZARD_MUTABLE : 0);

	/* But it sees all of the statement's earlier writes or none, and never some. */
	if (start != STARTS_FIRST && search.analysis->effects == PX_EFFECTS_WRITES)
		hazards |= PX_HAZARD_MUTABLE;
	return hazards;
}

static bool
may_be_negative(const Node *count)
{
	const Const *value = (const Const *) count;

	return count != NULL &&
		   (!IsA(count, Const) ||
			(!value->constisnull && DatumGetInt64(value->constvalue) < 0));
}

/*
 * A join could have hashed the rows, and so locked them all first.  Those that are
 * certain may therefore be locked early, but for a cursor's WHERE CURRENT OF, which looks
 * for the row that was locked last.  A statement that writes is no cursor.
 */
static PxHazards
lock_hazards(Search search, Start start)
{
	return search.of_join && start == STARTS_FIRST && search.analysis->writes != NIL
			   ? PX_HAZARD_FAILS
			   : PX_EVERY_HAZARD;
}

static PxHazards
node_hazards(Search search, Plan *plan, Start start)
{
	switch (nodeTag(plan))
	{
		case T_ModifyTable:
			return PX_EVERY_HAZARD;
		case T_LockRows:
			return lock_hazards(search, start);
		case T_RecursiveUnion:
		case T_ProjectSet:
			return PX_HAZARD_FAILS;
		case T_SeqScan:
			return px_scans_sequence(search.analysis->statement, plan)
					   ? PX_HAZARD_VOLATILE
					   : 0;
		case T_Limit:
			return start != STARTS_FIRST &&
						   (may_be_negative(((Limit *) plan)->limitCount) ||
							may_be_negative(((Limit *) plan)->limitOffset))
					   ? PX_HAZARD_FAILS
					   : 0;
		case T_ForeignScan:
			return foreign_scan_hazards(search, plan, start);
		case T_CteScan:
			return plan_hazards(search,
								*px_subplan_link(search.analysis->statement,
												 ((CteScan *) plan)->ctePlanId),
								start);
		default:
			return px_is_known_node(plan) ? 0 : PX_EVERY_HAZARD;
	}
}

/* When the child starts, if its parent starts first. */
static Start
start_of_child(const Plan *plan, Plan *const *link, int position)
{
	bool is_inner = link == &plan->righttree;

	switch (nodeTag(plan))
	{
		case T_NestLoop:
			return is_inner && !IsA(*link, Material) ? STARTS_AGAIN : STARTS_FIRST;
		case T_RecursiveUnion:
			return is_inner ? STARTS_AGAIN : STARTS_FIRST;
		case T_MergeJoin:
			/* Outer rows with NULL keys can come out before the inner side is read. */
			return is_inner && ((const Join *) plan)->jointype != JOIN_INNER
					   ? STARTS_LATER
					   : STARTS_FIRST;
		case T_Append:
			return position > 0 || plan->parallel_aware ||
						   ((const Append *) plan)->nasyncplans > 0
					   ? STARTS_LATER
					   : STARTS_FIRST;
		default:
			return STARTS_FIRST;
	}
}

static PxHazards
plan_hazards(Search search, Plan *plan, Start start)
{
	PxHazards hazards;
	ListCell *lc;

	check_stack_depth();
	hazards = node_hazards(search, plan, start) | expression_hazards(search, plan, start);
	if (start == STARTS_FIRST && px_reads_all_input_first(plan))
		return hazards;
	foreach(lc, px_child_links(plan))
	{
		Start own = start_of_child(plan, lfirst(lc), foreach_current_index(lc));

		hazards |= plan_hazards(search, *(Plan **) lfirst(lc), Max(start, own));
	}
	return hazards;
}

/*
 * The hazards of computing the plan's rows, after its first, before they are asked
 * for.  of_join says that they drive a plain join, which stock could have hashed.
 */
PxHazards
px_driving_hazards(const PxAnalysis *analysis, Plan *plan, bool of_join)
{
	return plan_hazards((Search){analysis, of_join}, plan, STARTS_FIRST);
}

/* Names a function or the like that gives those rows the hazard; NULL if none does. */
const char *
px_driving_culprit(const PxAnalysis *analysis, Plan *plan, PxHazards hazard)
{
	PxCulprit culprit = {hazard};

	plan_hazards((Search){analysis, true, &culprit}, plan, STARTS_FIRST);
	return culprit.name;
}
