/*
 * index.h
 *	  Records that are added once and then found by their hash.
 */
#ifndef PX_INDEX_H
#define PX_INDEX_H

typedef struct PxIndex PxIndex;

extern PxIndex *px_create_index(MemoryContext parent, Size budget, int sort_kilobytes);
extern void px_index_add(PxIndex *index, uint32 hash, const char *data, uint32 size);
extern void px_finish_index(PxIndex *index);
extern void px_index_seek(PxIndex *index, uint32 hash);
extern const char *px_index_next(PxIndex *index, uint32 *size);
extern Size px_index_memory(const PxIndex *index);
extern void px_free_index(PxIndex *index);

#endif /* PX_INDEX_H */
