/*
 * recheck.c
 *	  Has EvalPlanQual read a foreign partition's row in that partition's layout.
 *
 * A recheck does not read a foreign table again, but uses a copy of the row that the
 * plan has carried along.  That of a partition has been converted to the row type of
 * its parent, and core takes it apart as the partition's.  If their columns are in
 * another order, or one has dropped some, the recheck loses the write or crashes.  So
 * the copy is converted back first.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "utils/builtins.h"
#include "utils/rel.h"
#include "utils/typcache.h"

#include "exec/recheck.h"

static ExecProcNodeMtd exec_foreign_scan; /* core's own */

/* Columns are matched by name.  One that only an inheritance child has is left null. */
static Datum
convert_row(Datum row, TupleDesc to)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(row);
	TupleDesc from = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header),
											HeapTupleHeaderGetTypMod(header));
	Datum *values = palloc0(to->natts * sizeof(Datum));
	bool *nulls =
		memset(palloc(to->natts * sizeof(bool)), true, to->natts * sizeof(bool));

	for (int i = 0; i < to->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(to, i);

		for (int j = 0; j < from->natts && !column->attisdropped; j++)
		{
			if (namestrcmp(&column->attname, NameStr(TupleDescAttr(from, j)->attname)) !=
				0)
				continue;
			values[i] = GetAttributeByNum(header, (AttrNumber) (j + 1), &nulls[i]);
			break;
		}
	}
	ReleaseTupleDesc(from);
	return HeapTupleGetDatum(heap_form_tuple(to, values, nulls));
}

/*
 * The converted row lasts until the next is rechecked, as the scan's slot points into
 * it.
 */
static TupleTableSlot *
exec_recheck(PlanState *node)
{
	const EPQState *recheck = node->state->es_epq_active;
	Index relid = ((Scan *) node->plan)->scanrelid;
	const ExecAuxRowMark *mark = recheck->relsubs_rowmark[relid - 1];
	MemoryContext caller;
	TupleTableSlot *slot;
	Datum *copy;
	Datum original;

	if (mark == NULL || mark->rowmark->markType != ROW_MARK_COPY ||
		mark->rowmark->rti == mark->rowmark->prti || recheck->relsubs_done[relid - 1] ||
		slot_attisnull(recheck->origslot, mark->wholeAttNo))
		return exec_foreign_scan(node);

	copy = &recheck->origslot->tts_values[mark->wholeAttNo - 1];
	original = *copy;
	caller = MemoryContextSwitchTo(GetPerTupleMemoryContext(recheck->parentestate));
	*copy =
		convert_row(original, RelationGetDescr(((ScanState *) node)->ss_currentRelation));
	MemoryContextSwitchTo(caller);
	slot = exec_foreign_scan(node);
	*copy = original;
	return slot;
}

/* To be called as any foreign scan begins. */
void
px_begin_recheck(ForeignScanState *node)
{
	if (node->ss.ps.state->es_epq_active == NULL || node->ss.ss_currentRelation == NULL)
		return;
	exec_foreign_scan = node->ss.ps.ExecProcNode;
	node->ss.ps.ExecProcNode = exec_recheck;
}
