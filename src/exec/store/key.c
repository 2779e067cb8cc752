/*
 * key.c
 *	  Builds and reads images of parameter values.
 *
 * Keys are compared by image, because 1.0 and 1.00 are equal but a remote query
 * can tell them apart, and because not every type has an equality operator.
 *
 * Each value is a word with its size, or NULL_SIZE, and then its bytes, padded
 * with zeros to a whole word.  Values are detoasted, so that storage does not
 * show in the image, and can be used in place as Datums.
 */
#include "postgres.h"

#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"

#include "exec/store/key.h"
#include "nodes.h"

#define WORD sizeof(int64)
#define NULL_SIZE (-1)

/* Describes the expressions at those positions. */
void
px_init_params(PxParamSet *set, const List *exprs, const List *positions)
{
	const ListCell *lc;

	*set = (PxParamSet){.params = palloc(list_length(positions) * sizeof(PxParam))};
	foreach(lc, positions)
	{
		PxParam *param = &set->params[set->count++];
		Node *expr = list_nth(exprs, lfirst_int(lc));
		Oid output;
		bool is_varlena;

		param->position = lfirst_int(lc);
		param->type = exprType(expr);
		get_typlenbyval(param->type, &param->typlen, &param->typbyval);
		param->is_array = OidIsValid(get_base_element_type(param->type));
		getTypeOutputInfo(param->type, &output, &is_varlena);
		fmgr_info(output, &param->output);
		set->exprs = lappend(set->exprs, expr);
		set->reads = bms_join(set->reads, px_exec_params_of(expr));
	}
}

/* Returns where the value's bytes go. */
static char *
append_room(StringInfo image, int64 size)
{
	int length = (int) (WORD + TYPEALIGN(WORD, Max(size, 0)));
	char *start;

	if (image->len + length >= image->maxlen)
		enlargeStringInfo(image, length);
	start = image->data + image->len;
	image->len += length;
	*(int64 *) (start + length - WORD) = 0;
	*(int64 *) start = size;
	return start + WORD;
}

/* Adds a value to an image.  Detoasting it may leave garbage. */
void
px_append_value(StringInfo image, const PxParam *param, Datum value, bool isnull)
{
	if (isnull)
		append_room(image, NULL_SIZE);
	else if (param->typbyval)
	{
		Datum stored;

		/* The bits beyond a narrow value's width are not always the same. */
		store_att_byval(&stored, value, param->typlen);
		*(Datum *) append_room(image, sizeof(Datum)) =
			fetch_att(&stored, true, param->typlen);
	}
	else if (param->typlen == -1)
	{
		struct varlena *flat = PG_DETOAST_DATUM_PACKED(value);
		Size size = VARSIZE_ANY_EXHDR(flat);
		char *to = append_room(image, (int64) (VARHDRSZ + size));

		SET_VARSIZE(to, VARHDRSZ + size);
		memcpy(VARDATA(to), VARDATA_ANY(flat), size);
	}
	else
	{
		Size size = datumGetSize(value, false, param->typlen);

		memcpy(append_room(image, (int64) size), DatumGetPointer(value), size);
	}
}

/*
 * Replaces the image with that of the set's values.  "states" has an ExprState for
 * each, which works in the context's per-tuple memory.
 */
void
px_compute_image(StringInfo image, const PxParamSet *set, const List *states,
				 ExprContext *econtext)
{
	MemoryContext caller = MemoryContextSwitchTo(econtext->ecxt_per_tuple_memory);

	image->len = 0;
	for (int i = 0; i < set->count; i++)
	{
		bool isnull;
		Datum value = ExecEvalExpr(list_nth(states, i), econtext, &isnull);

		px_append_value(image, &set->params[i], value, isnull);
	}
	MemoryContextSwitchTo(caller);
}

/* Reads one value, which points into the image.  Returns where the next starts. */
const char *
px_read_value(const char *image, const PxParam *param, Datum *value, bool *isnull)
{
	int64 size = *(const int64 *) image;

	image += WORD;
	*isnull = size == NULL_SIZE;
	if (*isnull)
		*value = (Datum) 0;
	else
		*value = param->typbyval ? *(const Datum *) image : PointerGetDatum(image);
	return image + TYPEALIGN(WORD, Max(size, 0));
}

/* Returns the text of a value that is not NULL. */
char *
px_print_value(const PxParam *param, Datum value)
{
	return OutputFunctionCall(unconstify(FmgrInfo *, &param->output), value);
}

/* Puts the text of each value at its position.  Needs the transmission modes. */
void
px_print_image(const PxParamSet *set, const char *image, const char **values)
{
	for (int i = 0; i < set->count; i++)
	{
		const PxParam *param = &set->params[i];
		Datum value;
		bool isnull;

		image = px_read_value(image, param, &value, &isnull);
		values[param->position] = isnull ? NULL : px_print_value(param, value);
	}
}

/* The look-ups that the values call for: one, or one for each element of their arrays. */
int
px_lookups_in_image(const PxParamSet *set, const char *image)
{
	int lookups = 0;

	for (int i = 0; i < set->count; i++)
	{
		Datum value;
		bool isnull;

		image = px_read_value(image, &set->params[i], &value, &isnull);
		if (set->params[i].is_array && !isnull)
		{
			const ArrayType *array = (ArrayType *) DatumGetPointer(value);

			lookups += ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
		}
	}
	return Max(lookups, 1);
}

/* The bytes of the values themselves, in an image of that size. */
Size
px_payload_of_image(const PxParamSet *set, Size size)
{
	return size - set->count * WORD;
}

/* Of an image that holds one value, which is passed by value.  NULL gives 0. */
Datum
px_sole_value(const char *image)
{
	return *(const int64 *) image == NULL_SIZE ? (Datum) 0
											   : *(const Datum *) (image + WORD);
}

/* Can these parameters be read without setting off an InitPlan? */
bool
px_params_are_ready(const Bitmapset *ids, const EState *estate)
{
	int id = -1;

	while ((id = bms_next_member(ids, id)) >= 0)
	{
		if (estate->es_param_exec_vals[id].execPlan != NULL)
			return false;
	}
	return true;
}
