/*
 * commit.h
 *	  Commits the remote transactions that have written.
 */
#ifndef PX_COMMIT_H
#define PX_COMMIT_H

#include "nodes/pg_list.h"

extern void px_commit_writers(const List *connections, const List *other_commands);
extern bool px_has_prepared(void);
extern void px_finish_prepared(bool commits);
extern void px_hand_over_prepared(void);

#endif /* PX_COMMIT_H */
