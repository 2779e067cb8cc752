/*
 * limit.c
 *	  Computes, beneath a Limit node, what that node has computed already.
 */
#include "postgres.h"

#include "executor/executor.h"

#include "exec/support/activity.h"
#include "exec/support/limit.h"

/*
 * Given the ExprStates of a count and of any offset, returns their sum, or -1 if there is
 * no limit to speak of.  The Limit node has computed the same, so this cannot fail.
 */
int64
px_compute_limit(const List *terms, ExprContext *econtext)
{
	int64 total = terms != NIL ? 0 : -1;
	const ListCell *lc;

	foreach(lc, terms)
	{
		bool isnull;
		Datum term = ExecEvalExprSwitchContext(lfirst(lc), econtext, &isnull);

		if (isnull ? foreach_current_index(lc) == 0 : DatumGetInt64(term) > INT_MAX)
			return -1;
		total += isnull ? 0 : DatumGetInt64(term);
	}
	return total;
}

/*
 * How many more rows will be asked for at most: by the Limit node, and by the client of
 * the executor in its running FETCH.  Either may be NULL.  It is PG_INT64_MAX if neither
 * says.
 */
int64
px_rows_wanted(const LimitState *limit, const EState *estate)
{
	int64 nrows = estate != NULL ? px_rows_still_wanted(estate) : -1;

	if (nrows < 0)
		nrows = PG_INT64_MAX;
	if (limit != NULL && limit->lstate != LIMIT_INITIAL && !limit->noCount &&
		limit->count <= INT_MAX && limit->offset <= INT_MAX)
		nrows = Min(nrows, limit->offset + limit->count - limit->position);

	/* WITH TIES goes on past its count. */
	return Max(nrows, 1);
}
