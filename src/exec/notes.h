/*
 * notes.h
 *	  Delivers the planner's advice on the scans that are not leaves.
 */
#ifndef PX_NOTES_H
#define PX_NOTES_H

extern void px_register_notes(void);

#endif /* PX_NOTES_H */
