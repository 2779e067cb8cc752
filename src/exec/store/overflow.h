/*
 * overflow.h
 *	  Keeps on disk the wide records that a cache has no room for.
 */
#ifndef PX_OVERFLOW_H
#define PX_OVERFLOW_H

typedef struct PxOverflow PxOverflow;

extern bool px_may_overflow(Size size);
extern char *px_overflow_add(PxOverflow **overflow, MemoryContext memory, Size size,
							 int64 *position);
extern const char *px_overflow_read(PxOverflow *overflow, int64 position, int count,
									uint32 *size);
extern void px_free_overflow(PxOverflow *overflow);

#endif /* PX_OVERFLOW_H */
