/*
 * row_movement.h
 *	  What it takes to move a row from a foreign partition to another partition.
 */
#ifndef PX_ROW_MOVEMENT_H
#define PX_ROW_MOVEMENT_H

#include "executor/write_target.h"

extern HeapTuple px_convert_tuple(HeapTuple tuple, Relation from, Relation to);
extern ResultRelInfo *px_find_new_partition(ModifyTableState *state, Relation source,
											HeapTuple row);
extern void px_refuse_move(Relation source, const char *reason);
extern void px_require_no_move_triggers(const ModifyTableState *state, Relation source,
										Relation destination);
extern void px_insert_locally(ModifyTableState *state, ResultRelInfo *table,
							  HeapTuple row);
extern const char *px_fault_in_departure(const PxTarget *departure,
										 const PxTableFacts *facts);
extern PxRequest *px_request_move_guard(const PxTarget *departure);
extern void px_conclude_move_guard(const PxRequest *request);

#endif /* PX_ROW_MOVEMENT_H */
