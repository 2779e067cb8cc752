/*
 * notes.h
 *	  The reasons that EXPLAIN gives for scans that are not batched.
 */
#ifndef PX_NOTES_H
#define PX_NOTES_H

extern void px_register_notes(void);

#endif /* PX_NOTES_H */
