/*
 * reasons.c
 *	  Adds to a reason the object or the expression that is its cause.
 *
 * A reason is only ever shown, by EXPLAIN under pxrescan.explain_skipped.  With that
 * setting off no cause is added, so callers may test a reason for NULL, but must not
 * decide anything by its text.
 */
#include "postgres.h"

#include "foreign/foreign.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "exprs.h"
#include "reasons.h"
#include "remote/owner.h"
#include "settings.h"

/* Returns the reason, followed by its cause if that is not NULL and is to be shown. */
const char *
px_because(const char *reason, const char *cause)
{
	return px_explain_skipped && cause != NULL ? psprintf("%s: %s", reason, cause)
											   : reason;
}

/* Why a server is postgres_fdw's, given that px_handles_server() says so. */
const char *
px_reason_for_stock_server(Oid serverid, bool is_unsupported)
{
	const char *name = GetForeignServer(serverid)->servername;

	if (px_server_is_excluded(serverid))
		return px_because(PX_SERVER_EXCLUDED, name);
	if (!px_enabled)
		return PX_DISABLED;
	return px_because(is_unsupported ? PX_OLD_SHARD : PX_SERVER_NOT_HANDLED, name);
}

/* The setting by which a table is sent only what postgres_fdw would send, or NULL. */
const char *
px_exclusion_of(Oid table, Oid serverid)
{
	if (px_server_is_excluded(serverid))
		return px_because(PX_SERVER_EXCLUDED, GetForeignServer(serverid)->servername);
	if (px_table_is_excluded(table))
		return px_because(PX_TABLE_EXCLUDED, get_rel_name(table));
	return px_enabled ? NULL : PX_DISABLED;
}

/* Only a finished plan can print some nodes, so they are shown as $0. */
static Node *
make_printable(Node *node, void *arg)
{
	if (node == NULL)
		return NULL;
	if (IsA(node, Var))
		return (Node *) makeVar((int) ((Var *) node)->varno, ((Var *) node)->varattno,
								((Var *) node)->vartype, ((Var *) node)->vartypmod,
								((Var *) node)->varcollid, 0);
	if (!IsA(node, SubPlan) && !IsA(node, AlternativeSubPlan) &&
		!IsA(node, PlaceHolderVar) &&
		!(IsA(node, Param) && ((Param *) node)->paramkind != PARAM_EXTERN))
		return expression_tree_mutator(node, make_printable, arg);
	return (Node *) px_make_param(PARAM_EXTERN, 0, node);
}

/* Returns a condition of the query level as SQL, or NULL if EXPLAIN is not to say. */
const char *
px_print_condition(const PlannerInfo *root, Node *condition)
{
	PlannedStmt statement = {.type = T_PlannedStmt};
	List *names = NIL;
	ListCell *lc;

	if (!px_explain_skipped)
		return NULL;
	foreach(lc, root->parse->rtable)
	{
		RangeTblEntry *rte =
			memcpy(palloc(sizeof(RangeTblEntry)), lfirst(lc), sizeof(RangeTblEntry));

		/*
		 * As in a finished plan, a function's columns are then just those of the entry.
		 */
		rte->functions = NIL;
		statement.rtable = lappend(statement.rtable, rte);
		names = lappend(names, rte->eref->aliasname);
	}
	return deparse_expression(make_printable(condition, NULL),
							  deparse_context_for_plan_tree(&statement, names),
							  bms_membership(pull_varnos(unconstify(PlannerInfo *, root),
														 condition)) == BMS_MULTIPLE,
							  false);
}
