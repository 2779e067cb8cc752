/*
 * assumption.c
 *	  What a plan takes to be true of a remote table.
 *
 * A shard gives our answer only if its columns are as declared, and it has the functions.
 * The planner contacts no server: it goes by what earlier queries have learned, and in
 * hope where they have not.  The executor checks each assumption before the plan is run.
 */
#include "postgres.h"

#include "access/transam.h"
#include "commands/extension.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "options.h"
#include "pushdown/assumption.h"
#include "reasons.h"
#include "remote/facts.h"

/*
 * Returns what must be true of a table, for an expression with these needs to be sent.
 * "columns" are the attributes that the expression computes with.
 */
PxConditionPlan *
px_make_condition(const PxNeeds *needs, List *columns)
{
	PxConditionPlan *condition = px_make_node(PxConditionPlan);
	ListCell *lc;

	condition->columns = columns;
	foreach(lc, needs->functions)
	{
		if (lfirst_oid(lc) < FirstGenbkiObjectId)
			condition->functions = lappend_oid(condition->functions, lfirst_oid(lc));
	}
	condition->place = PX_LOCAL;
	condition->needs = needs->uses_order ? PX_AGREE_IN_ALL : PX_AGREE_IN_TYPE;
	condition->needs_encoding = needs->sends_text;
	condition->needs_locale = needs->portability.needs_locale;
	condition->needs_version = needs->portability.needs_version;
	condition->oldest_major = needs->oldest_major;
	condition->position = -1;
	return condition;
}

/* The same as an assumption, which has no conditions if there is nothing to check. */
PxAssumptionPlan *
px_make_assumption(Oid table, const PxNeeds *needs, List *columns)
{
	PxAssumptionPlan *assumption = px_make_node(PxAssumptionPlan);

	assumption->table = table;
	assumption->zones = needs->portability.zones;
	assumption->uses_time_zone = needs->portability.needs_time_zone;
	if (columns != NIL || px_needs_check(needs))
		assumption->conditions = list_make1(px_make_condition(needs, columns));
	return assumption;
}

/*
 * Why something with those needs cannot be sent to the server, whatever its tables; or
 * NULL.
 */
const char *
px_reason_in_needs(const PxNeeds *needs, Oid serverid)
{
	ListCell *lc;

	if (needs->cause != NULL)
		return px_because(PX_NOT_PORTABLE, needs->cause);
	foreach(lc, needs->extensions)
	{
		if (!px_server_has_extension(serverid, lfirst_oid(lc)))
			return px_because(PX_EXTENSION_NOT_LISTED,
							  get_extension_name(lfirst_oid(lc)));
	}
	return NULL;
}

/* Why the condition is known not to hold, or NULL.  The facts may be NULL. */
static const char *
reason_in_facts(const PxTableFacts *facts, const PxConditionPlan *condition)
{
	Oid missing;
	ListCell *lc;

	if (facts == NULL || px_condition_holds(facts, condition))
		return NULL;
	foreach(lc, condition->columns)
	{
		AttrNumber attno = (AttrNumber) lfirst_int(lc);

		if (px_column_match(facts, attno) < Min(condition->needs, PX_AGREE_IN_TYPE) ||
			(px_column_match(facts, attno) < condition->needs && facts->same_locale))
			return px_because(PX_COLUMN_DIFFERS, quote_identifier(get_attname(
													 facts->key.relid, attno, false)));
	}
	missing = px_missing_builtin(facts->major, condition->functions);
	if (OidIsValid(missing))
		return px_because(PX_NEWER_FUNCTION, get_func_name(missing));
	return PX_SERVER_DIFFERS;
}

/* The same for an assumption, by what has been learned under that user's mapping. */
const char *
px_reason_against_assumption(const PxAssumptionPlan *assumption, Oid userid)
{
	const PxTableFacts *facts = px_find_facts(assumption->table, userid);

	if (facts == NULL || assumption->conditions == NIL)
		return NULL;
	if (facts->kind < PX_DERIVED_RELATION)
		return px_because(facts->kind == PX_UNVERIFIED ? PX_NOT_DESCRIBED
													   : PX_VOLATILE_VIEW,
						  px_remote_name(assumption->table));
	if (assumption->uses_time_zone && facts->kind != PX_STORED_RELATION)
		return PX_NO_TIME_ZONE;
	return reason_in_facts(facts, linitial(assumption->conditions));
}

/*
 * A plan is made again if EXECUTE is granted or revoked on a function that it sends, or
 * does without.  Core sees none of them, and would pass over the built-in ones.
 */
void
px_depend_on_functions(PlannerGlobal *glob, const List *functions)
{
	const ListCell *outer;

	foreach(outer, functions)
	{
		PlanInvalItem *item = makeNode(PlanInvalItem);
		bool is_known = false;
		ListCell *lc;

		item->cacheId = PROCOID;
		item->hashValue =
			GetSysCacheHashValue1(PROCOID, ObjectIdGetDatum(lfirst_oid(outer)));
		foreach(lc, glob->invalItems)
			is_known |= lfirst_node(PlanInvalItem, lc)->cacheId == PROCOID &&
						lfirst_node(PlanInvalItem, lc)->hashValue == item->hashValue;
		if (!is_known)
			glob->invalItems = lappend(glob->invalItems, item);
	}
}
