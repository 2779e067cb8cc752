/*
 * append.h
 *	  Has a LIMIT over local and foreign partitions read the local ones first.
 */
#ifndef PX_PATHS_APPEND_H
#define PX_PATHS_APPEND_H

#include "nodes/pathnodes.h"

extern void px_read_local_members_first(Path *path);

#endif /* PX_PATHS_APPEND_H */
