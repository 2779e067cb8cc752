/*
 * broadcast_node.h
 *	  The PxBroadcast node, which gathers a small table into arrays.
 */
#ifndef PX_BROADCAST_NODE_H
#define PX_BROADCAST_NODE_H

#include "nodes/execnodes.h"

#include "nodes.h"

extern void px_register_broadcast(void);
extern PlanState *px_first_remote_broadcast(const PxCheckPlan *plan_check,
											const EState *estate);
extern int px_gather_broadcasts(const PxCheckPlan *plan_check, EState *estate);

#endif /* PX_BROADCAST_NODE_H */
