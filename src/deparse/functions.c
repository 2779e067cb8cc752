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
 * Read a function's source before adding it.  sql/portable.sql takes the lists from this
 * file, and runs all that they admit under other settings and another locale.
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
#include "nodes/primnodes.h"
#include "utils/fmgroids.h"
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
};
/* clang-format on */

/* The lists above admit these, but they are not portable. */
static const Oid exceptions[] = {
	/* It counts on the calendar of the session's zone. */
	F_AGE_TIMESTAMPTZ_TIMESTAMPTZ,

	/*
	 * A zone is first looked up in timezone_abbreviations, and from 18 on among the
	 * abbreviations of the session's zone.  So 'IST' may be India's or Israel's.
	 */
	F_TIMEZONE_TEXT_TIMESTAMP,
	F_TIMEZONE_TEXT_TIMESTAMPTZ,
	F_DATE_TRUNC_TEXT_TIMESTAMPTZ_TEXT,

	/* How many digits they keep differs between versions. */
	F_NUMERIC_POWER,
	F_POW_NUMERIC_NUMERIC,
	F_POWER_NUMERIC_NUMERIC,
};

/* What is known of a built-in function.  It never goes out of date. */
typedef struct Builtin
{
	bool implements_operator;
	bool is_looked_up;
	uint8 portability; /* a PxPortability, by the lists alone */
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
has_portable_name(Form_pg_proc proc)
{
	for (Size i = 0; i < lengthof(portable_names); i++)
	{
		if (strcmp(NameStr(proc->proname), portable_names[i]) == 0)
			return true;
	}
	return false;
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

static PxPortability
portability_of_argument(Oid type)
{
	if (is_among(type, types_with_text, lengthof(types_with_text)))
		return PX_PORTABLE_IN_LOCALE;
	return is_among(type, portable_types, lengthof(portable_types)) ? PX_PORTABLE
																	: PX_NOT_PORTABLE;
}

static PxPortability
look_up(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	PxPortability result = PX_PORTABLE;
	Form_pg_proc proc;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	proc = (Form_pg_proc) GETSTRUCT(tuple);
	if (proc->provolatile != PROVOLATILE_IMMUTABLE ||
		is_among(function, exceptions, lengthof(exceptions)) ||
		!(has_portable_name(proc) || implements_operator(function)))
		result = PX_NOT_PORTABLE;
	for (int i = 0; i < proc->pronargs; i++)
	{
		PxPortability of_argument = portability_of_argument(proc->proargtypes.values[i]);

		result = Max(result, of_argument);
	}
	ReleaseSysCache(tuple);
	return result;
}

/*
 * Methods such as .time_tz() and .datetime() read the session's zone or abbreviations, so
 * the jsonpath must be a constant that has none.  A key is printed in quotes, and is not
 * mistaken for one.
 */
static bool
has_path_without_times(const List *args)
{
	const Const *path = list_length(args) >= 2 ? lsecond(args) : NULL;
	const char *printed;

	if (path == NULL || !IsA(path, Const) || path->constisnull)
		return false;
	printed = OidOutputFunctionCall(F_JSONPATH_OUT, path->constvalue);
	return strstr(printed, ".date") == NULL && strstr(printed, ".time") == NULL;
}

/*
 * Says where a call of a built-in function gives the result that it gives here, provided
 * that the server has the function.  "args" are the call's argument expressions, or NIL
 * to ask about any call.
 */
PxPortability
px_function_portability(Oid function, const List *args)
{
	Builtin *builtin;

	Assert(function < FirstGenbkiObjectId);
	builtin = &builtins[function];
	if (!builtin->is_looked_up)
	{
		builtin->portability = (uint8) look_up(function);
		builtin->is_looked_up = true;
	}

	switch (function)
	{
		case F_CHR:
			/* It makes text from no text, so no collation stands for the encoding. */
			return PX_PORTABLE_IN_LOCALE;
		case F_JSONB_PATH_EXISTS:
		case F_JSONB_PATH_EXISTS_OPR:
		case F_JSONB_PATH_MATCH:
		case F_JSONB_PATH_MATCH_OPR:
		case F_JSONB_PATH_QUERY_ARRAY:
		case F_JSONB_PATH_QUERY_FIRST:
			return has_path_without_times(args) ? PX_PORTABLE_IN_LOCALE : PX_NOT_PORTABLE;
		default:
			return (PxPortability) builtin->portability;
	}
}
