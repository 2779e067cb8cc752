/*
 * functions.c
 *	  Lists the built-in functions that give the same result on another server.
 *
 * IMMUTABLE does not promise that.  postgres_fdw's sessions run in UTC with the shard's
 * own settings, and the shard may have another locale or version.  Yet age() reads the
 * time zone, quote_ident() and the output functions read settings, to_tsvector() reads
 * the catalog, and normalize() follows the version's Unicode tables.
 *
 * A function is portable if its result depends only on its arguments and its input
 * collation.  A string counts with its encoding, which is compared along with the
 * collation.  To be taken as portable, a function must
 *
 * - be immutable, which rules out such namesakes as date_part(text, timestamptz);
 * - take only the types that are listed here;
 * - implement an operator, or have a name that is listed here; and
 * - not be among the exceptions.
 *
 * A few families of stable functions are portable too, under conditions that each list
 * below states.
 *
 * Read a function's source before adding it.  sql/portable.sql takes the first lists from
 * this file, and runs all that they admit under other settings and another locale.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_operator.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type.h"
#include "fmgr.h"
#include "nodes/nodeFuncs.h"
#include "nodes/primnodes.h"
#include "nodes/value.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/formatting.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "deparse/functions.h"

/* clang-format off */
static const Oid portable_types[] = {
	BOOLOID, INT2OID, INT4OID, INT8OID, FLOAT4OID, FLOAT8OID, NUMERICOID, MONEYOID,
	TEXTOID, VARCHAROID, BPCHAROID, NAMEOID, CHAROID, BYTEAOID, BITOID, VARBITOID,
	DATEOID, TIMEOID, TIMETZOID, TIMESTAMPOID, TIMESTAMPTZOID, INTERVALOID,
	UUIDOID, INETOID, CIDROID, MACADDROID, MACADDR8OID, OIDOID, PG_LSNOID, XID8OID,
	POINTOID, BOXOID, CIRCLEOID, INT4ARRAYOID, FLOAT8ARRAYOID, TEXTARRAYOID,
	ANYOID, ANYELEMENTOID, ANYNONARRAYOID, ANYARRAYOID, ANYENUMOID, ANYRANGEOID,
	ANYMULTIRANGEOID, ANYCOMPATIBLEOID, ANYCOMPATIBLEARRAYOID,
};

/*
 * These hold text, but have no collation.  For instance, jsonb's strings are ordered and
 * matched by the database's locale.
 */
static const Oid types_with_text[] = {
	JSONOID, JSONBOID, JSONPATHOID, TSVECTOROID, TSQUERYOID,
};

/* A name that this version lacks does no harm. */
static const char *const portable_names[] = {
	/* casts and constructors */
	"bit", "bool", "box", "bpchar", "bytea", "cidr", "circle", "date", "float4", "float8",
	"int2", "int4", "int8", "interval", "macaddr", "macaddr8", "name", "numeric", "oid",
	"point", "text", "time", "timestamp", "timestamptz", "timetz", "varbit", "varchar",

	/* numbers */
	"abs", "acos", "acosd", "acosh", "asin", "asind", "asinh", "atan", "atan2", "atan2d",
	"atand", "atanh", "cbrt", "ceil", "ceiling", "cos", "cosd", "cosh", "cot", "cotd",
	"degrees", "div", "exp", "factorial", "floor", "gcd", "lcm", "ln", "log", "log10",
	"min_scale", "mod", "pi", "pow", "power", "radians", "round", "scale", "sign", "sin",
	"sind", "sinh", "sqrt", "tan", "tand", "tanh", "trim_scale", "trunc", "width_bucket",

	/* strings of characters, bytes and bits */
	"ascii", "bit_count", "bit_length", "btrim", "casefold", "char_length",
	"character_length", "chr", "crc32", "crc32c", "decode", "encode", "get_bit",
	"get_byte", "initcap", "left", "length", "lower", "lpad", "ltrim", "md5",
	"octet_length", "overlay", "position", "quote_literal", "quote_nullable", "repeat",
	"replace", "reverse", "right", "rpad", "rtrim", "set_bit", "set_byte", "sha224",
	"sha256", "sha384", "sha512", "split_part", "string_to_array", "strpos", "substr",
	"substring", "to_bin", "to_hex", "to_oct", "translate", "upper",

	/* patterns */
	"like", "like_escape", "notlike", "regexp_count", "regexp_instr", "regexp_like",
	"regexp_match", "regexp_replace", "regexp_split_to_array", "regexp_substr",
	"similar_to_escape",

	/* dates and times */
	"age", "date_bin", "date_part", "date_trunc", "extract", "isfinite", "justify_days",
	"justify_hours", "justify_interval", "make_date", "make_interval", "make_time",
	"make_timestamp", "overlaps", "timezone", "to_timestamp",

	/* arrays and ranges */
	"array_dims", "array_fill", "array_length", "array_lower", "array_ndims",
	"array_position", "array_positions", "array_remove", "array_replace", "array_reverse",
	"array_sort", "array_upper", "cardinality", "trim_array",
	"daterange", "int4range", "int8range", "isempty", "lower_inc", "lower_inf",
	"multirange", "numrange", "range_merge", "tsrange", "tstzrange", "upper_inc",
	"upper_inf",

	/* JSON and text search */
	"json_array_length", "json_strip_nulls", "json_typeof", "jsonb_array_length",
	"jsonb_insert", "jsonb_path_exists", "jsonb_path_match", "jsonb_path_query_array",
	"jsonb_path_query_first", "jsonb_pretty", "jsonb_set", "jsonb_strip_nulls",
	"jsonb_typeof", "numnode", "strip", "ts_rank", "ts_rank_cd",

	/* network addresses, and the rest */
	"abbrev", "broadcast", "family", "host", "hostmask", "inet_merge", "inet_same_family",
	"masklen", "netmask", "network", "set_masklen",
	"area", "num_nonnulls", "num_nulls", "uuid_extract_version",

	/* aggregates */
	"any_value", "array_agg", "avg", "bit_and", "bit_or", "bit_xor", "bool_and",
	"bool_or", "corr", "count", "covar_pop", "covar_samp", "every", "max", "min", "mode",
	"percentile_cont", "percentile_disc", "range_agg", "range_intersect_agg", "regr_avgx",
	"regr_avgy", "regr_count", "regr_intercept", "regr_r2", "regr_slope", "regr_sxx",
	"regr_sxy", "regr_syy", "stddev", "stddev_pop", "stddev_samp", "string_agg", "sum",
	"var_pop", "var_samp", "variance",
	NULL
};
/* clang-format on */

/* clang-format off */
/* These count as listed too, and can be called only in a FROM list or over a window. */
static const char *const names_of_set_functions[] = {
	"generate_series", "generate_subscripts", "json_array_elements",
	"json_array_elements_text", "json_each", "json_each_text", "jsonb_array_elements",
	"jsonb_array_elements_text", "jsonb_each", "jsonb_each_text", "jsonb_object_keys",
	"regexp_matches", "regexp_split_to_table", "string_to_table", "unnest",
	"cume_dist", "dense_rank", "first_value", "lag", "last_value", "lead", "nth_value",
	"ntile", "percent_rank", "rank", "row_number",
	NULL
};

/* Where they take or give an instant, these read the time zone and no other setting. */
static const char *const names_in_time_zone[] = {
	"date", "date_part", "date_trunc", "extract", "generate_series", "in_range",
	"overlaps", "time", "timestamp", "timestamptz",
	NULL
};

/* These read settings only through the output functions of their arguments. */
static const char *const names_that_print[] = {
	"array_to_string", "concat", "concat_ws",
	NULL
};

/* So do these, which print a date or a time in one style whatever the settings. */
static const char *const names_that_print_json[] = {
	"json_agg", "json_build_array", "json_build_object", "json_object_agg", "jsonb_agg",
	"jsonb_build_array", "jsonb_build_object", "jsonb_object_agg", "to_json", "to_jsonb",
	NULL
};

/* These are given a text search configuration, whose stemmers change between versions. */
static const char *const names_of_text_search[] = {
	"phraseto_tsquery", "plainto_tsquery", "to_tsquery", "to_tsvector",
	"websearch_to_tsquery",
	NULL
};
/* clang-format on */

/* No setting changes their text. */
static const Oid types_printed_alike[] = {
	BOOLOID,   INT2OID, INT4OID, INT8OID, NUMERICOID, TEXTOID, VARCHAROID,
	BPCHAROID, NAMEOID, UUIDOID, JSONOID, JSONBOID,	  INETOID, UNKNOWNOID,
};

/* No setting changes how text is read as one of these. */
static const Oid types_read_alike[] = {
	BOOLOID, INT2OID,	 INT4OID, INT8OID, NUMERICOID, FLOAT4OID, FLOAT8OID,
	TEXTOID, VARCHAROID, UUIDOID, JSONOID, JSONBOID,   INETOID,
};

static const Oid types_of_time[] = {DATEOID, TIMESTAMPOID, TIMESTAMPTZOID, INTERVALOID};

/* The lists above admit these, but they are not portable. */
static const Oid exceptions[] = {
	/* How many digits they keep differs between versions. */
	F_NUMERIC_POWER,
	F_POW_NUMERIC_NUMERIC,
	F_POWER_NUMERIC_NUMERIC,
};

/* What a function's portability depends on, besides the shard. */
typedef enum Family
{
	NOT_LOOKED_UP,
	NEVER_PORTABLE,
	PORTABLE,
	PORTABLE_IN_LOCALE,
	READS_TIME_ZONE,
	PRINTS,
	PRINTS_JSON,
	SEARCHES_TEXT
} Family;

/* What is known of a built-in function.  It never goes out of date. */
typedef struct Builtin
{
	bool implements_operator;
	uint8 family;
} Builtin;

static Builtin builtins[FirstGenbkiObjectId];

/* pg_operator has no index by function, so it is read whole, once in a session. */
static bool
implements_operator(Oid function)
{
	Relation catalog;
	SysScanDesc scan;
	HeapTuple tuple;
	static bool has_read_operators = false;

	if (has_read_operators)
		return builtins[function].implements_operator;

	catalog = table_open(OperatorRelationId, AccessShareLock);
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Form_pg_operator op = (Form_pg_operator) GETSTRUCT(tuple);

		if (op->oid < FirstGenbkiObjectId && op->oprcode < FirstGenbkiObjectId)
			builtins[op->oprcode].implements_operator = true;
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	has_read_operators = true;
	return builtins[function].implements_operator;
}

static bool
is_named(Form_pg_proc proc, const char *const *names)
{
	while (*names != NULL && strcmp(NameStr(proc->proname), *names) != 0)
		names++;
	return *names != NULL;
}

static bool
is_among(Oid oid, const Oid *oids, Size count)
{
	for (Size i = 0; i < count; i++)
	{
		if (oid == oids[i])
			return true;
	}
	return false;
}

#define IS_AMONG(oid, oids) is_among(oid, oids, lengthof(oids))

static Family
family_by_arguments(Form_pg_proc proc)
{
	Family family = PORTABLE;

	for (int i = 0; i < proc->pronargs; i++)
	{
		if (IS_AMONG(proc->proargtypes.values[i], types_with_text))
			family = PORTABLE_IN_LOCALE;
		else if (!IS_AMONG(proc->proargtypes.values[i], portable_types))
			return NEVER_PORTABLE;
	}
	return family;
}

/* Text may come first, as a unit.  Anywhere else it names a zone. */
static bool
computes_with_instants(Form_pg_proc proc)
{
	bool has_instant = proc->prorettype == TIMESTAMPTZOID;

	for (int i = 0; i < proc->pronargs; i++)
	{
		Oid type = proc->proargtypes.values[i];

		if (!IS_AMONG(type, types_of_time) && type != BOOLOID &&
			!(type == TEXTOID && i == 0 && proc->pronargs == 2))
			return false;
		has_instant |= type == TIMESTAMPTZOID;
	}
	return has_instant;
}

static Family
family_of(Oid function, Form_pg_proc proc)
{
	if (IS_AMONG(function, exceptions) || proc->provolatile == PROVOLATILE_VOLATILE)
		return NEVER_PORTABLE;
	if (is_named(proc, names_that_print))
		return PRINTS;
	if (is_named(proc, names_that_print_json))
		return PRINTS_JSON;
	if (proc->provolatile == PROVOLATILE_STABLE)
		return computes_with_instants(proc) && (is_named(proc, names_in_time_zone) ||
												implements_operator(function))
				   ? READS_TIME_ZONE
				   : NEVER_PORTABLE;

	/* An immutable series of instants is given the name of a zone. */
	if (proc->proretset && proc->prorettype == TIMESTAMPTZOID)
		return NEVER_PORTABLE;
	if (is_named(proc, names_of_text_search))
		return SEARCHES_TEXT;
	return is_named(proc, portable_names) || is_named(proc, names_of_set_functions) ||
				   implements_operator(function)
			   ? family_by_arguments(proc)
			   : NEVER_PORTABLE;
}

static Family
look_up(Oid function)
{
	HeapTuple tuple;

	if (builtins[function].family != NOT_LOOKED_UP)
		return builtins[function].family;
	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	builtins[function].family = family_of(function, (Form_pg_proc) GETSTRUCT(tuple));
	ReleaseSysCache(tuple);
	return builtins[function].family;
}

/* Returns NULL unless that argument is a constant with a value. */
static const Const *
constant_at(const List *args, int position)
{
	const Const *arg = position < list_length(args) ? list_nth(args, position) : NULL;

	return arg != NULL && IsA(arg, Const) && !arg->constisnull ? arg : NULL;
}

/*
 * Methods such as .time_tz() and .datetime() read the session's zone or abbreviations, so
 * the jsonpath must be a constant that has none.  A key is printed in quotes, and is not
 * mistaken for one.
 */
static bool
has_path_without_times(const List *args)
{
	const Const *path = constant_at(args, 1);
	const char *printed;

	if (path == NULL)
		return false;
	printed = OidOutputFunctionCall(F_JSONPATH_OUT, path->constvalue);
	return strstr(printed, ".date") == NULL && strstr(printed, ".time") == NULL;
}

/* A template with TM reads lc_time, and one with TZ prints what the zone is called. */
static bool
has_plain_template(const List *args)
{
	const Const *template = constant_at(args, 1);
	const char *format = template ? TextDatumGetCString(template->constvalue) : NULL;

	if (format != NULL)
		format = asc_tolower(format, strlen(format));
	return format != NULL && strstr(format, "tm") == NULL && strstr(format, "tz") == NULL;
}

/*
 * A zone is first looked up among the abbreviations, which are a setting, so 'IST' may be
 * India's or Israel's.  No abbreviation has a slash.
 */
static bool
names_a_zone(const List *args, int position, PxPortability *portability)
{
	const Const *zone = constant_at(args, position);
	char *name = zone ? TextDatumGetCString(zone->constvalue) : NULL;

	if (name != NULL && strchr(name, '/') != NULL)
		portability->zones = list_append_unique(portability->zones, makeString(name));
	return name != NULL && (strchr(name, '/') != NULL || pg_strcasecmp(name, "UTC") == 0);
}

static bool
is_printed_alike(Oid type)
{
	return IS_AMONG(type, types_printed_alike) || type_is_enum(type);
}

static bool
prints_alike(const List *args, bool as_json, PxPortability *portability)
{
	const ListCell *lc;

	foreach(lc, args)
	{
		Oid type = exprType(lfirst(lc));

		if (OidIsValid(get_element_type(type)))
			type = get_element_type(type);
		if (as_json && type == TIMESTAMPTZOID)
			portability->needs_time_zone = true;
		else if (!is_printed_alike(type) &&
				 !(as_json && (type == DATEOID || type == TIMESTAMPOID)))
			return false;
	}
	portability->needs_locale = true;
	return true;
}

static bool
family_is_portable(Family family, const List *args, PxPortability *portability)
{
	const Const *configuration = constant_at(args, 0);

	switch (family)
	{
		case NOT_LOOKED_UP:
		case NEVER_PORTABLE:
			return false;
		case PORTABLE:
			break;
		case PORTABLE_IN_LOCALE:
			portability->needs_locale = true;
			break;
		case READS_TIME_ZONE:
			portability->needs_time_zone = true;
			break;
		case PRINTS:
		case PRINTS_JSON:
			return prints_alike(args, family == PRINTS_JSON, portability);
		case SEARCHES_TEXT:
			portability->needs_locale = portability->needs_version = true;
			return configuration != NULL &&
				   DatumGetObjectId(configuration->constvalue) < FirstNormalObjectId;
	}
	return true;
}

/*
 * Can a call of the built-in function, with these argument expressions, give on a server
 * that has the function the result that it gives here?  Adds what that takes to
 * *portability.
 */
bool
px_call_is_portable(Oid function, const List *args, PxPortability *portability)
{
	Assert(function < FirstGenbkiObjectId);
	switch (function)
	{
		case F_CHR:
			/* It makes text from no text, so no collation stands for the encoding. */
			return family_is_portable(PORTABLE_IN_LOCALE, args, portability);
		case F_AGE_TIMESTAMPTZ_TIMESTAMPTZ:
			/* Though immutable, it counts on the calendar of the session's zone. */
			return family_is_portable(READS_TIME_ZONE, args, portability);
		case F_TIMEZONE_TEXT_TIMESTAMP:
		case F_TIMEZONE_TEXT_TIMESTAMPTZ:
			return names_a_zone(args, 0, portability);
		case F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT:
			return names_a_zone(args, 2, portability);
		case F_TO_CHAR_TIMESTAMP_TEXT:
			return has_plain_template(args);
		case F_TO_CHAR_TIMESTAMPTZ_TEXT:
			return has_plain_template(args) &&
				   family_is_portable(READS_TIME_ZONE, args, portability);
		case F_JSONB_PATH_EXISTS:
		case F_JSONB_PATH_EXISTS_OPR:
		case F_JSONB_PATH_MATCH:
		case F_JSONB_PATH_MATCH_OPR:
		case F_JSONB_PATH_QUERY_ARRAY:
		case F_JSONB_PATH_QUERY_FIRST:
			return has_path_without_times(args) &&
				   family_is_portable(PORTABLE_IN_LOCALE, args, portability);
		default:
			return family_is_portable(look_up(function), args, portability);
	}
}

/* The same for a cast by way of text.  Later versions read more, such as 1_000. */
bool
px_conversion_is_portable(Oid from, Oid to, PxPortability *portability)
{
	portability->needs_version |= to != TEXTOID && to != VARCHAROID;
	return is_printed_alike(from) && IS_AMONG(to, types_read_alike);
}
