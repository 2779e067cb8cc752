/*
 * distribution.c
 *	  Reads, merges and forms the statistics of a column.
 *
 * A column's statistics come from a shard as text, or from pg_statistic, and go to the
 * planner as a row like pg_statistic's.  All results are in the current memory context,
 * and share nothing with their inputs.
 *
 * The parts that are merged are the partitions or children of one table, so they have one
 * type, and each has some rows.  A shard's figures are not trusted: each is forced into
 * its range, and its histogram is sorted again by the local order.
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_statistic.h"
#include "catalog/pg_type.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/sortsupport.h"
#include "utils/typcache.h"

#include "distribution.h"

/* The most common values, and the most buckets, that a merge keeps. */
#define MERGED_SIZE 100

/*
 * Like ANALYZE, take a column with more distinct values than this to grow with its table.
 */
#define GROWING_SHARE 0.1

/* A value that some of the parts list. */
typedef struct Sighting
{
	Datum value;
	int part;			/* the last that lists it */
	int nparts;			/* that do */
	double common_rows; /* that have it, in the parts where it is common */
	double other_rows;	/* in the buckets that it bounds */
} Sighting;

/*
 * The elements of an array of any dimensions, as text.  A null becomes an empty string.
 */
char **
px_split_array(const char *array_text, int *count)
{
	Datum array =
		OidInputFunctionCall(F_ARRAY_IN, unconstify(char *, array_text), TEXTOID, -1);
	Datum *elements;
	bool *nulls;
	char **strings;

	deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT,
					  &elements, &nulls, count);
	strings = palloc(*count * sizeof(char *));
	for (int i = 0; i < *count; i++)
		strings[i] = nulls[i] ? pstrdup("") : TextDatumGetCString(elements[i]);
	return strings;
}

static PxDistribution
distribution_for(Oid table, AttrNumber attno)
{
	PxDistribution distribution = {0};
	int32 typmod;

	get_atttypetypmodcoll(table, attno, &distribution.type, &typmod,
						  &distribution.collation);
	distribution.type = getBaseType(distribution.type);
	return distribution;
}

/* Returns false if the type has no order. */
static bool
prepare_to_sort(const PxDistribution *distribution, SortSupport order)
{
	Oid less = lookup_type_cache(distribution->type, TYPECACHE_LT_OPR)->lt_opr;

	*order = (SortSupportData){.ssup_cxt = CurrentMemoryContext,
							   .ssup_collation = distribution->collation};
	if (OidIsValid(less))
		PrepareSortSupportFromOrderingOp(less, order);
	return OidIsValid(less);
}

/* Compares two Datums, or two Sightings, since those begin with their value. */
static int
compare_values(const void *a, const void *b, void *order)
{
	return ApplySortComparator(*(const Datum *) a, false, *(const Datum *) b, false,
							   order);
}

static double
parse_number(const char *text, double least, double most)
{
	double number = strtod(text, NULL);

	return isnan(number) ? 0 : Min(Max(number, least), most);
}

static Datum *
parse_values(const char *text, Oid type, int *count)
{
	char **strings = px_split_array(text, count);
	Datum *values = palloc(*count * sizeof(Datum));
	FmgrInfo input;
	Oid function;
	Oid parameter;

	getTypeInputInfo(type, &function, &parameter);
	fmgr_info(function, &input);
	for (int i = 0; i < *count; i++)
		values[i] = InputFunctionCall(&input, strings[i], parameter, -1);
	return values;
}

/*
 * Reads a shard's statistics as those of a local column.  If with_values is set this can
 * raise an error, whose message would show one of the values.
 */
PxDistribution
px_parse_distribution(const PxPrintedDistribution *printed, Oid table, AttrNumber attno,
					  bool with_values)
{
	PxDistribution result = distribution_for(table, attno);
	SortSupportData order;
	char **shares;
	int nshares;

	result.null_share = parse_number(printed->null_share, 0, 1);
	result.width = (int) parse_number(printed->width, 0, BLCKSZ);
	result.distinct = parse_number(printed->distinct, -1, 1e18);
	if (!with_values || !prepare_to_sort(&result, &order))
		return result;

	result.common = parse_values(printed->common, result.type, &result.ncommon);
	shares = px_split_array(printed->shares, &nshares);
	result.ncommon = Min(result.ncommon, nshares);
	result.shares = palloc(result.ncommon * sizeof(float4));
	for (int i = 0; i < result.ncommon; i++)
		result.shares[i] = (float4) parse_number(shares[i], 0, 1);
	result.bounds = parse_values(printed->bounds, result.type, &result.nbounds);
	qsort_arg(result.bounds, result.nbounds, sizeof(Datum), compare_values, &order);
	return result;
}

/* Reads a row of pg_statistic. */
PxDistribution
px_distribution_from_catalog(HeapTuple statistics)
{
	Form_pg_statistic row = (Form_pg_statistic) GETSTRUCT(statistics);
	PxDistribution result = distribution_for(row->starelid, row->staattnum);
	AttStatsSlot slot;

	result.null_share = row->stanullfrac;
	result.width = row->stawidth;
	result.distinct = row->stadistinct;
	if (get_attstatsslot(&slot, statistics, STATISTIC_KIND_MCV, InvalidOid,
						 ATTSTATSSLOT_VALUES | ATTSTATSSLOT_NUMBERS))
	{
		result.ncommon = slot.nvalues;
		result.common = slot.values;
		result.shares = slot.numbers;
	}
	if (get_attstatsslot(&slot, statistics, STATISTIC_KIND_HISTOGRAM, InvalidOid,
						 ATTSTATSSLOT_VALUES))
	{
		result.nbounds = slot.nvalues;
		result.bounds = slot.values;
	}
	return result;
}

/* Appends the part's values, and returns the new end. */
static Sighting *
list_sightings(const PxPart *part, int number, Sighting *next)
{
	const PxDistribution *column = &part->distribution;
	double rows = part->rows * part->copies;
	double other_share = 1 - column->null_share;

	for (int i = 0; i < column->ncommon; i++)
	{
		*next++ = (Sighting){column->common[i], number, 1, rows * column->shares[i]};
		other_share -= column->shares[i];
	}
	for (int i = 0; i < column->nbounds; i++)
		*next++ = (Sighting){column->bounds[i], number, 1, 0,
							 rows * Max(other_share, 0) / column->nbounds};
	return next;
}

/* Returns each value that any part lists, once and in order. */
static Sighting *
gather_sightings(const PxPart *parts, int nparts, int *count)
{
	SortSupportData order;
	Sighting *all;
	Sighting *end;
	int total = 0;

	*count = 0;
	if (!prepare_to_sort(&parts[0].distribution, &order))
		return NULL;
	for (int i = 0; i < nparts; i++)
		total += parts[i].distribution.ncommon + parts[i].distribution.nbounds;
	end = all = palloc(total * sizeof(Sighting));
	for (int i = 0; i < nparts; i++)
		end = list_sightings(&parts[i], i, end);
	qsort_arg(all, total, sizeof(Sighting), compare_values, &order);
	for (const Sighting *next = all; next < end; next++)
	{
		Sighting *last = *count > 0 ? &all[*count - 1] : NULL;

		if (last == NULL || compare_values(last, next, &order) != 0)
		{
			all[(*count)++] = *next;
			continue;
		}
		last->nparts += next->part != last->part;
		last->part = next->part;
		last->common_rows += next->common_rows;
		last->other_rows += next->other_rows;
	}
	return all;
}

/*
 * The number of distinct values lies between that of the richest part and the sum of all.
 * How often two parts list the same value tells where: lists of m and n values that are
 * drawn from the same D have m * n / D in common.  So the parts' keys, which never meet,
 * add up, and a status, which all of them list, does not.
 */
static double
count_distinct(const PxPart *parts, int nparts, const Sighting *sightings, int nsightings)
{
	double most = 0;
	double sum = 0;
	double listed = 0;
	double pairs = 0;
	double matches = 0;

	for (int i = 0; i < nparts; i++)
	{
		const PxDistribution *column = &parts[i].distribution;
		double own =
			column->distinct < 0 ? -column->distinct * parts[i].rows : column->distinct;

		most = Max(most, own);
		sum += own * parts[i].copies;
		pairs += listed * (column->ncommon + column->nbounds);
		listed += column->ncommon + column->nbounds;
	}
	for (int i = 0; i < nsightings; i++)
		matches += sightings[i].nparts * (sightings[i].nparts - 1) / 2.0;
	return matches > 0 ? Min(Max(pairs / matches, most), sum) : sum;
}

static Datum
copy_value(Datum value, Oid type)
{
	const TypeCacheEntry *entry = lookup_type_cache(type, 0);

	return datumCopy(value, entry->typbyval, entry->typlen);
}

static int
compare_common_rows(const void *a, const void *b)
{
	const Sighting *left = *(Sighting *const *) a;
	const Sighting *right = *(Sighting *const *) b;

	if (left->common_rows != right->common_rows)
		return left->common_rows > right->common_rows ? -1 : 1;
	return (left > right) - (left < right);
}

/* Takes the rows of the values that it keeps out of their sightings. */
static void
choose_common_values(PxDistribution *result, Sighting *sightings, int count, double rows)
{
	Sighting **ranked = palloc(count * sizeof(Sighting *));

	for (int i = 0; i < count; i++)
		ranked[i] = &sightings[i];
	qsort(ranked, count, sizeof(Sighting *), compare_common_rows);
	result->common = palloc(MERGED_SIZE * sizeof(Datum));
	result->shares = palloc(MERGED_SIZE * sizeof(float4));
	for (int i = 0; i < Min(count, MERGED_SIZE) && ranked[i]->common_rows > 0; i++)
	{
		result->common[i] = copy_value(ranked[i]->value, result->type);
		result->shares[i] = (float4) (ranked[i]->common_rows / rows);
		result->ncommon++;
		ranked[i]->common_rows = 0;
	}
}

static double
rows_of(const Sighting *sighting)
{
	return sighting->common_rows + sighting->other_rows;
}

static void
choose_bounds(PxDistribution *result, const Sighting *sightings, int count)
{
	double total = 0;
	double passed = 0;
	int nbuckets = -1;
	int last = 0;

	for (int i = 0; i < count; i++)
	{
		if (rows_of(&sightings[i]) == 0)
			continue;
		total += rows_of(&sightings[i]);
		nbuckets = Min(nbuckets + 1, MERGED_SIZE);
		last = i;
	}
	if (nbuckets < 1)
		return;
	result->bounds = palloc((nbuckets + 1) * sizeof(Datum));
	for (int i = 0; i <= last; i++)
	{
		passed += rows_of(&sightings[i]);
		while (result->nbounds <= nbuckets &&
			   (i == last || passed > total * result->nbounds / nbuckets))
			result->bounds[result->nbounds++] =
				copy_value(sightings[i].value, result->type);
	}
}

/* The distribution over all the parts' rows.  Each part must have some. */
PxDistribution
px_merge_distributions(const PxPart *parts, int nparts)
{
	PxDistribution result = {parts[0].distribution.type, parts[0].distribution.collation};
	int nsightings;
	Sighting *sightings = gather_sightings(parts, nparts, &nsightings);
	double rows = 0;
	double width = 0;

	for (int i = 0; i < nparts; i++)
	{
		double own = parts[i].rows * parts[i].copies;

		Assert(own > 0);
		Assert(parts[i].distribution.type == result.type);
		rows += own;
		width += own * parts[i].distribution.width;
		result.null_share += own * parts[i].distribution.null_share;
	}
	result.width = (int) rint(width / rows);
	result.null_share /= rows;
	result.distinct = rint(count_distinct(parts, nparts, sightings, nsightings));
	if (result.distinct > GROWING_SHARE * rows)
		result.distinct = -Min(result.distinct / rows, 1);
	choose_common_values(&result, sightings, nsightings, rows);
	choose_bounds(&result, sightings, nsightings);
	return result;
}

static Datum
make_array(Datum *values, int count, Oid type)
{
	const TypeCacheEntry *entry = lookup_type_cache(type, 0);

	return PointerGetDatum(construct_array(values, count, type, entry->typlen,
										   entry->typbyval, entry->typalign));
}

/* The fields of a row of pg_statistic, by attribute number. */
typedef struct StatisticsRow
{
	Datum values[1 + Natts_pg_statistic];
	bool nulls[1 + Natts_pg_statistic];
} StatisticsRow;

static void
fill_slot(StatisticsRow *row, int slot, int16 kind, Oid operator, Oid collation,
		  Datum values)
{
	row->values[Anum_pg_statistic_stakind1 + slot] = Int16GetDatum(kind);
	row->values[Anum_pg_statistic_staop1 + slot] = ObjectIdGetDatum(operator);
	row->values[Anum_pg_statistic_stacoll1 + slot] = ObjectIdGetDatum(collation);
	row->values[Anum_pg_statistic_stavalues1 + slot] = values;
	row->nulls[Anum_pg_statistic_stavalues1 + slot] = false;
}

static void
add_values(StatisticsRow *row, const PxDistribution *column)
{
	const TypeCacheEntry *type =
		lookup_type_cache(column->type, TYPECACHE_EQ_OPR | TYPECACHE_LT_OPR);
	Datum *shares = palloc(column->ncommon * sizeof(Datum));

	for (int i = 0; i < column->ncommon; i++)
		shares[i] = Float4GetDatum(column->shares[i]);
	if (column->ncommon > 0)
	{
		fill_slot(row, 0, STATISTIC_KIND_MCV, type->eq_opr, column->collation,
				  make_array(column->common, column->ncommon, column->type));
		row->values[Anum_pg_statistic_stanumbers1] =
			make_array(shares, column->ncommon, FLOAT4OID);
		row->nulls[Anum_pg_statistic_stanumbers1] = false;
	}
	if (column->nbounds > 1)
		fill_slot(row, 1, STATISTIC_KIND_HISTOGRAM, type->lt_opr, column->collation,
				  make_array(column->bounds, column->nbounds, column->type));
	pfree(shares);
}

/* Makes a row like those of pg_statistic.  Without values, it has only counts. */
HeapTuple
px_form_statistics(const PxDistribution *distribution, bool with_values)
{
	Relation catalog = table_open(StatisticRelationId, AccessShareLock);
	StatisticsRow row = {0};
	HeapTuple tuple;

	row.values[Anum_pg_statistic_stanullfrac] =
		Float4GetDatum((float4) distribution->null_share);
	row.values[Anum_pg_statistic_stawidth] = Int32GetDatum(distribution->width);
	row.values[Anum_pg_statistic_stadistinct] =
		Float4GetDatum((float4) distribution->distinct);
	for (int i = Anum_pg_statistic_stanumbers1; i <= Natts_pg_statistic; i++)
		row.nulls[i] = true;
	if (with_values)
		add_values(&row, distribution);
	tuple = heap_form_tuple(RelationGetDescr(catalog), row.values + 1, row.nulls + 1);
	table_close(catalog, AccessShareLock);

	/* The planner asks many times, and frees only the tuple. */
	for (int i = Anum_pg_statistic_stanumbers1; i <= Natts_pg_statistic; i++)
	{
		if (!row.nulls[i])
			pfree(DatumGetPointer(row.values[i]));
	}
	return tuple;
}
