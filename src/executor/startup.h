/*
 * startup.h
 *	  Delivers the planner's advice on the scans that are not batched.
 */
#ifndef PX_STARTUP_H
#define PX_STARTUP_H

extern void px_register_notes(void);

#endif /* PX_STARTUP_H */
