/*
 * key.h
 *	  Parameter values, flattened so that they can be hashed and compared as bytes.
 */
#ifndef PX_KEY_H
#define PX_KEY_H

#include "lib/stringinfo.h"
#include "nodes/execnodes.h"

typedef struct PxParam
{
	int position; /* in the leaf's params */
	Oid type;
	int16 typlen;
	bool typbyval;
	bool is_array;
	FmgrInfo output;
} PxParam;

/* Only key.c writes these. */
typedef struct PxParamSet
{
	PxParam *params;
	int count;
	List *exprs;
	Bitmapset *reads; /* the PARAM_EXEC ids that the expressions read */
} PxParamSet;

extern void px_init_params(PxParamSet *set, const List *exprs, const List *positions);
extern void px_append_value(StringInfo image, const PxParam *param, Datum value,
							bool isnull);
extern void px_compute_image(StringInfo image, const PxParamSet *set, const List *states,
							 ExprContext *econtext);
extern const char *px_read_value(const char *image, const PxParam *param, Datum *value,
								 bool *isnull);
extern char *px_print_value(const PxParam *param, Datum value);
extern void px_print_image(const PxParamSet *set, const char *image, const char **values);
extern Datum px_sole_value(const char *image);
extern bool px_params_are_ready(const Bitmapset *ids, const EState *estate);
extern int px_lookups_in_image(const PxParamSet *set, const char *image);
extern Size px_payload_of_image(const PxParamSet *set, Size size);

#endif /* PX_KEY_H */
