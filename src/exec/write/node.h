/*
 * node.h
 *	  The PxWrite node.
 */
#ifndef PX_WRITE_NODE_H
#define PX_WRITE_NODE_H

#include "nodes/execnodes.h"

extern void px_register_write(void);
extern void px_offer_to_write_node(ModifyTableState *parent, ResultRelInfo *table);

#endif /* PX_WRITE_NODE_H */
