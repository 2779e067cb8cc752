/*
 * read_ahead.h
 *	  The PxReadAhead node.
 */
#ifndef PX_READ_AHEAD_H
#define PX_READ_AHEAD_H

extern void px_register_read_ahead(void);

#endif /* PX_READ_AHEAD_H */
