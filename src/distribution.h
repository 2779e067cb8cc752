/*
 * distribution.h
 *	  How the values of a column are distributed, as ANALYZE would say.
 */
#ifndef PX_DISTRIBUTION_H
#define PX_DISTRIBUTION_H

#include "access/attnum.h"
#include "access/htup.h"

/* The fields mean what those of pg_stats do.  Only distribution.c writes these. */
typedef struct PxDistribution
{
	Oid type; /* of the values: the column's own, or the base of its domain */
	Oid collation;
	double null_share;
	int width;
	double distinct;
	int ncommon;
	Datum *common;
	float4 *shares; /* of the common values, in falling order */
	int nbounds;
	Datum *bounds;
} PxDistribution;

/* The same as a shard prints it.  The last three are arrays. */
typedef struct PxPrintedDistribution
{
	char *null_share;
	char *width;
	char *distinct;
	char *common;
	char *shares;
	char *bounds;
} PxPrintedDistribution;

/* One of the tables whose rows make up another's. */
typedef struct PxPart
{
	PxDistribution distribution;
	double rows;
	double copies; /* how many parts like it it stands for, itself included */
} PxPart;

extern char **px_split_array(const char *array_text, int *count);
extern PxDistribution px_parse_distribution(const PxPrintedDistribution *printed,
											Oid table, AttrNumber attno,
											bool with_values);
extern PxDistribution px_distribution_from_catalog(HeapTuple statistics);
extern PxDistribution px_merge_distributions(const PxPart *parts, int nparts);
extern HeapTuple px_form_statistics(const PxDistribution *distribution, bool with_values);

#endif /* PX_DISTRIBUTION_H */
