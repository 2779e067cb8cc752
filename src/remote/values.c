/*
 * values.c
 *	  Prints parameter values, alone or in arrays, for a shard to read.
 *
 * Values travel as text.  Binary would silently misread a column that is declared
 * with another type.
 */
#include "postgres.h"

#include "access/transam.h"
#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "pgtime.h"
#include "utils/float.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "remote/connection.h"
#include "remote/values.h"

static void
set_for_transmission(const char *name, const char *value)
{
	set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0,
					  false);
}

/* The transmission modes but for search_path, so that the planner can still estimate. */
static int
set_transmission_styles(void)
{
	int level = NewGUCNestLevel();

	if (DateStyle != USE_ISO_DATES)
		set_for_transmission("datestyle", "ISO");
	if (IntervalStyle != INTSTYLE_POSTGRES)
		set_for_transmission("intervalstyle", "postgres");
	if (extra_float_digits < 3)
		set_for_transmission("extra_float_digits", "3");
	return level;
}

/*
 * Makes output functions print what postgres_fdw's remote session reads back.  No
 * user's expression may be computed until the modes are reset to the returned level.
 */
int
px_set_transmission_modes(void)
{
	int level = set_transmission_styles();

	set_for_transmission("search_path", "pg_catalog");
	return level;
}

/* Brings back the user's settings. */
void
px_reset_transmission_modes(int level)
{
	AtEOXact_GUC(true, level);
}

/*
 * The element type of the array that carries keys.  unnest() would take an
 * array or a row apart, and other people's types may have no array type on the
 * shard, so those travel as text for the deparsed cast to convert.  An enum has one,
 * and a label that the shard lacks must fail whether or not a row is compared with it.
 */
Oid
px_carrier_type(Oid key_type)
{
	if (key_type >= FirstGenbkiObjectId)
		return type_is_enum(key_type) ? key_type : TEXTOID;
	if (OidIsValid(get_array_type(key_type)) && !type_is_array(key_type) &&
		!type_is_rowtype(key_type))
		return key_type;
	return TEXTOID;
}

/* What separates the elements of the array that carries such keys. */
char
px_array_delimiter(Oid key_type)
{
	return px_carrier_type(key_type) == BOXOID ? ';' : ',';
}

/* Quotes a value, so that it is one element whatever it holds. */
void
px_append_array_element(StringInfo array, const char *value)
{
	appendStringInfoCharMacro(array, '"');
	for (const char *c = value; *c != '\0'; c++)
	{
		if (*c == '"' || *c == '\\')
			appendStringInfoCharMacro(array, '\\');
		appendStringInfoCharMacro(array, *c);
	}
	appendStringInfoCharMacro(array, '"');
}

/* The user's time zone, or NULL if it is the one that remote sessions have anyway. */
const char *
px_zone_to_set(void)
{
	const char *zone = pg_get_timezone_name(session_timezone);

	return strcmp(zone, PX_SESSION_ZONE) != 0 ? zone : NULL;
}
