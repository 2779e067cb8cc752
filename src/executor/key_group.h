/*
 * key_group.h
 *	  The parameters and the cache that a table's partitions share.
 */
#ifndef PX_KEY_GROUP_H
#define PX_KEY_GROUP_H

#include "executor/cache.h"
#include "nodes.h"
#include "subxact.h"

/* Batched scans that have the same parameters.  Only key_group.c writes these. */
typedef struct PxGroup
{
	const PxBatchedScanPlan *plan; /* of the first */
	int number;					   /* among the groups of its PxRescan */
	int nbatched;
	PxParamSet key;
	PxParamSet fixed;
	PxCache *cache;
	int64 uses;			  /* how often a real key has been computed */
	uint64 fixed_version; /* counts changes to the fixed parameters' values */

	ExprContext *econtext;
	PxSubxactState *subxact;
	List *key_states;
	List *fixed_states;
	PxSubxactSlot subxact_key_states;
	StringInfoData fixed_key_bytes; /* the values that the cache holds rows for */
	StringInfoData scratch;
	uint64 write_mark;

	/* until the next outer row, or flush */
	uint64 key_version; /* changes whenever the key may have */
	bool has_current;
	PxEntry *current; /* NULL if the key cannot be computed */
} PxGroup;

extern PxGroup *px_join_group(List **groups, const PxBatchedScanPlan *plan, int *index);
extern void px_start_group(PxGroup *group, Size budget, ExprContext *econtext,
						   PxSubxactState *subxact);
extern void px_rescan_group(PxGroup *group, const Bitmapset *changed);
extern void px_forget_current_key(PxGroup *group);
extern void px_flush_group(PxGroup *group);
extern void px_check_writes(PxGroup *group);
extern void px_check_fixed_params(PxGroup *group);
extern PxEntry *px_current_entry(PxGroup *group);
extern PxEntry *px_predicted_entry(PxGroup *group, ExprContext *econtext);
extern const char **px_print_params(const PxGroup *group, const PxEntry *key);
extern const char **px_params_for(const PxQueryPlan *query, const char **all, int extra);
extern void px_end_group(PxGroup *group);

#endif /* PX_KEY_GROUP_H */
