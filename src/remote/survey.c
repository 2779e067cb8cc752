/*
 * survey.c
 *	  Learns the real columns, size and indexes of remote tables.
 *
 * The executor does this, just before it first sends keys to a table: a look-up
 * while planning could hang on a shard that the query would never contact.
 *
 * Size and indexes come from the shard's own EXPLAIN, which sees through views
 * and partitions and knows which index of any kind fits a condition.  A look-up
 * that fails leaves its facts unknown.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_collation.h"
#include "catalog/pg_type.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "fdw/options.h"
#include "fdw/private.h"
#include "remote/connection.h"
#include "remote/sql.h"
#include "remote/survey.h"
#include "remote/trip.h"

/* to_jsonb() reads the columns that only some versions have. */
#define COLUMNS_SQL                                                                      \
	"SELECT a.attname, format_type(a.atttypid, a.atttypmod), "                           \
	"CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.oid END, "                        \
	"CASE t.typtype WHEN 'd' THEN t.typtypmod ELSE a.atttypmod END, "                    \
	"CASE WHEN l.collname = 'default' THEN (SELECT concat_ws(' ', "                      \
	"coalesce(j ->> 'datlocprovider', 'c'), j ->> 'datcollate', j ->> 'datctype', "      \
	"j ->> 'daticulocale', j ->> 'datlocale') FROM pg_database d, to_jsonb(d) j "        \
	"WHERE d.datname = current_database()) ELSE l.collname::text END, "                  \
	"coalesce(to_jsonb(l) ->> 'collisdeterministic', 'true'), c.relkind "                \
	"FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid "                         \
	"JOIN pg_type t ON t.oid = a.atttypid "                                              \
	"LEFT JOIN pg_collation l ON l.oid = a.attcollation "                                \
	"WHERE c.oid = $1::text::regclass AND a.attnum > 0 AND NOT a.attisdropped"

enum
{
	COLUMN_NAME,
	COLUMN_TYPE,
	COLUMN_BASE_TYPE,
	COLUMN_TYPMOD,
	COLUMN_COLLATION,
	COLUMN_DETERMINISTIC,
	COLUMN_RELKIND
};

typedef struct RemotePlan
{
	bool seen;
	double cost;
	double rows;
	double seq_scan_cost;
} RemotePlan;

/* A survey that is under way. */
typedef struct Inquiry
{
	PxSurvey *survey;
	PxRequest *columns_request; /* NULL if only the shape is new */
	RemotePlan whole_table;
	RemotePlan one_key;
} Inquiry;

static Relation
relation_of(const PxFdwScan *scan)
{
	return scan->node->ss.ss_currentRelation;
}

/* The remote column behind a local one, or NULL. */
const PxRemoteColumn *
px_remote_column(const PxSurvey *survey, AttrNumber attno)
{
	const char *name = px_remote_column_name(relation_of(survey->scan), attno);
	ListCell *lc;

	foreach(lc, survey->columns)
	{
		if (strcmp(((PxRemoteColumn *) lfirst(lc))->name, name) == 0)
			return lfirst(lc);
	}
	return NULL;
}

static void
read_column(void *arg, const PGresult *result, int row)
{
	PxSurvey *survey = arg;
	PxRemoteColumn *column = palloc(sizeof(PxRemoteColumn));

	if (PQnfields(result) <= COLUMN_RELKIND)
		return;
	column->name = pstrdup(PQgetvalue(result, row, COLUMN_NAME));
	column->type = pstrdup(PQgetvalue(result, row, COLUMN_TYPE));
	column->base_type = atooid(PQgetvalue(result, row, COLUMN_BASE_TYPE));
	column->typmod = (int32) strtol(PQgetvalue(result, row, COLUMN_TYPMOD), NULL, 10);
	column->collation = pstrdup(PQgetvalue(result, row, COLUMN_COLLATION));
	column->deterministic = PQgetvalue(result, row, COLUMN_DETERMINISTIC)[0] == 't';
	survey->columns = lappend(survey->columns, column);
	survey->table.is_stored =
		strchr("rpm", PQgetvalue(result, row, COLUMN_RELKIND)[0]) != NULL;
}

/* Reads "Seq Scan on t  (cost=0.00..35.50 rows=2550 width=4)". */
static void
read_plan_line(void *arg, const PGresult *result, int row)
{
	RemotePlan *plan = arg;
	const char *line = PQgetvalue(result, row, 0);
	const char *figures = line ? strstr(line, "  (cost=") : NULL;
	const char *total = figures ? strstr(figures, "..") : NULL;
	const char *rows = total ? strstr(total, " rows=") : NULL;
	double cost;

	if (rows == NULL)
		return;
	cost = strtod(total + strlen(".."), NULL);
	if (!plan->seen)
		*plan = (RemotePlan){true, cost, strtod(rows + strlen(" rows="), NULL), 0};
	if (strstr(line, "Seq Scan on ") != NULL)
		plan->seq_scan_cost += cost;
}

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

static bool
is_unpadded_string(Oid type)
{
	return type == TEXTOID || type == VARCHAROID;
}

/* Does reading the remote column as the local one keep every value as it is? */
static bool
same_type(Form_pg_attribute local, const PxRemoteColumn *remote)
{
	int32 typmod = local->atttypmod;
	Oid type = getBaseTypeAndTypmod(local->atttypid, &typmod);

	/* The OIDs of types that are not built in differ between servers. */
	if (type >= FirstGenbkiObjectId)
		return strcmp(remote->type,
					  format_type_extended(local->atttypid, local->atttypmod,
										   FORMAT_TYPE_TYPEMOD_GIVEN |
											   FORMAT_TYPE_FORCE_QUALIFY)) == 0;
	if (is_integer(type))
		return is_integer(remote->base_type);
	if (is_unpadded_string(type))
		return is_unpadded_string(remote->base_type) &&
			   (typmod < 0 || (remote->typmod >= 0 && remote->typmod <= typmod));
	return type == remote->base_type && (typmod < 0 || typmod == remote->typmod);
}

static bool
same_collation(Oid collation, const PxRemoteColumn *remote, PGconn *conn)
{
	const char *encoding = PQparameterStatus(conn, "server_encoding");

	if (!OidIsValid(collation))
		return true;
	return encoding != NULL && strcmp(encoding, GetDatabaseEncodingName()) == 0 &&
		   strcmp(remote->collation, collation == DEFAULT_COLLATION_OID
										 ? px_database_locale()
										 : get_collation_name(collation)) == 0;
}

static void
compare_columns(PxSurvey *survey)
{
	TupleDesc tupdesc = RelationGetDescr(relation_of(survey->scan));
	PxTableFacts *facts = &survey->table;

	for (int i = 0; i < tupdesc->natts; i++)
	{
		Form_pg_attribute local = TupleDescAttr(tupdesc, i);
		const PxRemoteColumn *remote =
			local->attisdropped ? NULL : px_remote_column(survey, local->attnum);
		Oid collation = local->attcollation;

		if (remote == NULL || !same_type(local, remote) || !remote->deterministic ||
			(OidIsValid(collation) && !get_collation_isdeterministic(collation)))
			continue;
		facts->may_not_fit |= get_typtype(local->atttypid) == TYPTYPE_DOMAIN ||
							  (is_integer(remote->base_type) &&
							   local->attlen < get_typlen(remote->base_type));
		facts->same_type = bms_add_member(facts->same_type, local->attnum);
		if (same_collation(collation, remote, px_pgconn(px_connection_of(survey->scan))))
			facts->same_order = bms_add_member(facts->same_order, local->attnum);
	}
}

static PxRequest *
add_request(List **requests, const PxSurvey *survey, const char *sql,
			PxRowCallback on_row, void *arg)
{
	PxRequest *request = palloc(sizeof(PxRequest));

	*request =
		(PxRequest){.scan = survey->scan, .sql = sql, .on_row = on_row, .arg = arg};
	*requests = lappend(*requests, request);
	return request;
}

static PxTableFacts
no_facts(const PxFdwScan *scan)
{
	return (PxTableFacts){.key = {RelationGetRelid(relation_of(scan)), scan->userid},
						  .learned_at = GetCurrentTimestamp(),
						  .rows = -1};
}

/* Returns NULL if the cache had the answers. */
static Inquiry *
begin_inquiry(PxSurvey *survey, bool refresh, List **requests)
{
	const PxFdwScan *scan = survey->scan;
	const PxTableFacts *known =
		refresh ? NULL : px_find_facts(RelationGetRelid(relation_of(scan)), scan->userid);
	const PxShapeFacts *shape = px_find_shape(known, survey->shape);
	Inquiry *inquiry;

	survey->table = known ? *known : no_facts(scan);
	survey->table.same_type = bms_copy(survey->table.same_type);
	survey->table.same_order = bms_copy(survey->table.same_order);
	if (shape != NULL)
	{
		survey->key = *shape;
		return NULL;
	}

	inquiry = palloc0(sizeof(Inquiry));
	inquiry->survey = survey;
	if (known == NULL)
	{
		const char **name = palloc(sizeof(char *));

		*name = px_declaration_of(RelationGetRelid(relation_of(scan))).name;
		inquiry->columns_request =
			add_request(requests, survey, COLUMNS_SQL, read_column, survey);
		inquiry->columns_request->nparams = 1;
		inquiry->columns_request->params = name;
		add_request(requests, survey, psprintf("EXPLAIN SELECT FROM %s", *name),
					read_plan_line, &inquiry->whole_table);
	}
	add_request(requests, survey,
				px_sql_to_explain(px_scan_sql((ForeignScan *) scan->node->ss.ps.plan)),
				read_plan_line, &inquiry->one_key);
	return inquiry;
}

static void
conclude(const Inquiry *inquiry)
{
	PxSurvey *survey = inquiry->survey;
	PxTableFacts *facts = &survey->table;
	const RemotePlan *one_key = &inquiry->one_key;

	if (inquiry->columns_request != NULL)
	{
		compare_columns(survey);
		facts->latency_us = inquiry->columns_request->reply.latency_us;
		facts->rows = inquiry->whole_table.seen ? inquiry->whole_table.rows : -1;
		facts->scan_cost = inquiry->whole_table.cost;
	}

	survey->key =
		(PxShapeFacts){survey->shape, Min(one_key->seq_scan_cost, one_key->cost),
					   one_key->cost, one_key->rows};

	/* An index that must be read whole is no help.  A descent costs under 10. */
	if (facts->is_stored && one_key->cost > Max(facts->scan_cost / 2, 100) &&
		one_key->rows < facts->rows / 1000)
		survey->key.unindexed_cost = one_key->cost;

	facts->shapes[facts->nshapes++ % PX_MAX_SHAPES] = survey->key;
	px_store_facts(facts);
}

/* Fills in the surveys, from the cache unless refresh.  Returns the trips taken. */
int
px_survey(List *surveys, bool refresh)
{
	List *inquiries = NIL;
	List *requests = NIL;
	ListCell *lc;
	int trips = 0;

	foreach(lc, surveys)
	{
		Inquiry *inquiry = begin_inquiry(lfirst(lc), refresh, &requests);

		if (inquiry != NULL)
			inquiries = lappend(inquiries, inquiry);
	}
	while (requests != NIL)
	{
		trips += px_run_trip(PX_TRIP_SURVEY, requests);
		foreach(lc, requests)
		{
			if (((PxRequest *) lfirst(lc))->reply.outcome != PX_NOT_RUN)
				requests = foreach_delete_current(requests, lc);
		}
	}
	foreach(lc, inquiries)
		conclude(lfirst(lc));
	return trips;
}

/* Tells later plans not to count on batches. */
void
px_note_old_shard(const PxFdwScan *scan)
{
	PxTableFacts facts;

	if (relation_of(scan) == NULL)
		return;
	facts = no_facts(scan);
	facts.too_old = true;
	px_store_facts(&facts);
}
