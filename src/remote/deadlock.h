/*
 * deadlock.h
 *	  Finds deadlocks that no one server can see.
 */
#ifndef PX_DEADLOCK_H
#define PX_DEADLOCK_H

#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

/* The state of the search during one wait for the servers.  It begins as zeros. */
typedef struct PxDeadlockWatch
{
	TimestampTz next_look; /* the waiter sets it to 0 whenever a server is heard from */
	List *cycle;		   /* of PxWait, if one has been seen and awaits confirming */
	TimestampTz seen_at;
} PxDeadlockWatch;

extern long px_time_until_look(PxDeadlockWatch *watch);
extern void px_look_for_deadlock(PxDeadlockWatch *watch, const List *awaited);

#endif /* PX_DEADLOCK_H */
