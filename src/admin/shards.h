/*
 * shards.h
 *	  The SQL functions that create a table's shards, run commands on them and check
 *	  their rows.
 */
#ifndef PX_SHARDS_H
#define PX_SHARDS_H

#include "remote/remote_scan.h"

#endif /* PX_SHARDS_H */
