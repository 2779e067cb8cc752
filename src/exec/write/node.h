/*
 * node.h
 *	  The PxWrite node.
 */
#ifndef PX_WRITE_NODE_H
#define PX_WRITE_NODE_H

#include "exec/write/writer.h"

extern void px_register_write(void);
extern PxWriter *px_writer_of_node(ModifyTableState *parent, const ResultRelInfo *table);

#endif /* PX_WRITE_NODE_H */
