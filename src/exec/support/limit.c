/*
 * limit.c
 *	  Computes, beneath a Limit node, what that node has computed already.
 */
#include "postgres.h"

#include "executor/executor.h"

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
