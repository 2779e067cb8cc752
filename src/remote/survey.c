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

#include "access/table.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "fdw/options.h"
#include "remote/builtins.h"
#include "remote/connection.h"
#include "remote/sql.h"
#include "remote/survey.h"
#include "remote/trip.h"

/* to_jsonb() reads the columns that only some versions have. */
#define COLUMNS_SQL                                                                      \
	"SELECT a.attname, format_type(a.atttypid, a.atttypmod), b.type, "                   \
	"format_type(b.type, b.typmod), b.typmod, "                                          \
	"(SELECT string_agg(length(enumlabel::text) || ':' || enumlabel, '' "                \
	"ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = b.type), "                   \
	"l.collname, coalesce(to_jsonb(l) ->> 'collisdeterministic', 'true'), "              \
	"c.relkind, c.relrowsecurity, c.relkind IN ('r', 'p') AND NOT c.relrowsecurity "     \
	"AND has_any_column_privilege(c.oid, 'UPDATE') AND NOT pg_is_in_recovery(), "        \
	"(SELECT concat_ws(' ', "                                                            \
	"coalesce(j ->> 'datlocprovider', 'c'), j ->> 'datcollate', j ->> 'datctype', "      \
	"j ->> 'daticulocale', j ->> 'datlocale', j ->> 'daticurules') "                     \
	"FROM pg_database d, to_jsonb(d) j WHERE d.datname = current_database()) "           \
	"FROM pg_class c LEFT JOIN pg_attribute a "                                          \
	"ON a.attrelid = c.oid AND a.attnum > 0 AND NOT a.attisdropped "                     \
	"LEFT JOIN pg_type t ON t.oid = a.atttypid "                                         \
	"LEFT JOIN pg_collation l ON l.oid = a.attcollation, "                               \
	"LATERAL (SELECT CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.oid END, "        \
	"CASE t.typtype WHEN 'd' THEN t.typtypmod ELSE a.atttypmod END) b(type, typmod) "    \
	"WHERE c.oid = $1::text::regclass"

enum
{
	COLUMN_NAME,
	COLUMN_TYPE,
	COLUMN_BASE_TYPE,
	COLUMN_BASE_NAME,
	COLUMN_TYPMOD,
	COLUMN_LABELS,
	COLUMN_COLLATION,
	COLUMN_DETERMINISTIC,
	COLUMN_RELKIND,
	COLUMN_HAS_POLICIES,
	COLUMN_IS_LOCKABLE,
	COLUMN_LOCALE
};

/*
 * Does reading the relation call a volatile function, through any depth of views,
 * policies and domains?  pg_depend leaves built-in functions out, so this reads the
 * stored trees. A few are volatile only in their result or their time, and leave no
 * trace.
 */
#define VOLATILITY_SQL                                                                   \
	"WITH RECURSIVE used(kind, id) AS (SELECT 'relid' COLLATE \"C\", "                   \
	"$1::text::regclass::oid UNION SELECT m[1] COLLATE \"C\", m[2]::oid FROM used, "     \
	"LATERAL (SELECT ev_action::text FROM pg_rewrite JOIN pg_class c ON c.oid = id "     \
	"WHERE kind = 'relid' AND ev_class = id AND ev_type = '1' AND relkind = 'v' "        \
	"UNION ALL SELECT polqual::text FROM pg_policy "                                     \
	"WHERE kind = 'relid' AND polrelid = id "                                            \
	"UNION ALL SELECT concat_ws(' ', conbin, ':resulttype', typbasetype) "               \
	"FROM pg_type d LEFT JOIN pg_constraint ON contypid = d.oid "                        \
	"WHERE kind = 'resulttype' AND d.oid = id AND typtype = 'd') t(tree), "              \
	"regexp_matches(tree, "                                                              \
	"':(relid|resulttype|funcid|opfuncid|aggfnoid|winfnoid) ([0-9]+)', 'g') m) "         \
	"SELECT EXISTS (SELECT FROM used LEFT JOIN pg_aggregate ON aggfnoid = id, "          \
	"pg_proc p WHERE kind NOT IN ('relid', 'resulttype') "                               \
	"AND p.oid = ANY (ARRAY[id, aggtransfn::oid, aggfinalfn::oid]) "                     \
	"AND provolatile = 'v' AND (pronamespace <> 'pg_catalog'::regnamespace "             \
	"OR proname NOT IN ('random', 'gen_random_uuid', 'clock_timestamp', "                \
	"'timeofday', 'current_query', 'pg_sleep')))"

#define BUILTINS_SQL                                                                     \
	"SELECT oid, proname FROM pg_proc WHERE oid < " CppAsString2(FirstGenbkiObjectId)

typedef struct RemotePlan
{
	bool seen;
	double cost;
	double rows;
	double seq_scan_cost;
	bool is_opaque;
} RemotePlan;

/* A survey that is under way. */
typedef struct Inquiry
{
	PxSurvey *survey;
	const char *name;			 /* the remote table's, as a parameter */
	PxRequest *columns_request;	 /* NULL if only the shape is new */
	PxRequest *builtins_request; /* NULL unless this one asks for them */
	PxRelationKind kind;		 /* unless it proves volatile */
	bool runs_code;				 /* it is a view, or has policies */
	const char *locale;
	RemotePlan whole_table;
	RemotePlan one_key;
} Inquiry;

/*
 * Prepares to survey a table that the scan reads.  Given the scan's keyed SQL and its
 * shape, the survey also finds out how the shard would run that.
 */
PxSurvey *
px_make_survey(PxFdwScan *scan, Oid relid, const char *keyed_sql, uint32 shape)
{
	PxSurvey *survey = palloc(sizeof(PxSurvey));

	*survey = (PxSurvey){
		.scan = scan, .relid = relid, .keyed_sql = keyed_sql, .key = {.shape = shape}};
	return survey;
}

/* The remote column behind a local one, or NULL.  The survey must have been afresh. */
const PxRemoteColumn *
px_remote_column(const PxSurvey *survey, AttrNumber attno)
{
	Relation table = table_open(survey->relid, NoLock);
	const char *name = px_remote_column_name(table, attno);
	const PxRemoteColumn *found = NULL;
	ListCell *lc;

	foreach(lc, survey->columns)
	{
		if (strcmp(((PxRemoteColumn *) lfirst(lc))->name, name) == 0)
			found = lfirst(lc);
	}
	table_close(table, NoLock);
	return found;
}

static void
read_column(void *arg, const PGresult *result, int row)
{
	Inquiry *inquiry = arg;
	PxRemoteColumn *column = palloc(sizeof(PxRemoteColumn));
	char relkind;

	if (PQnfields(result) <= COLUMN_LOCALE)
		return;
	column->name = pstrdup(PQgetvalue(result, row, COLUMN_NAME));
	column->type = pstrdup(PQgetvalue(result, row, COLUMN_TYPE));
	column->base_type = atooid(PQgetvalue(result, row, COLUMN_BASE_TYPE));
	column->base_name = pstrdup(PQgetvalue(result, row, COLUMN_BASE_NAME));
	column->typmod = (int32) strtol(PQgetvalue(result, row, COLUMN_TYPMOD), NULL, 10);
	column->labels = pstrdup(PQgetvalue(result, row, COLUMN_LABELS));
	column->collation = pstrdup(PQgetvalue(result, row, COLUMN_COLLATION));
	column->deterministic = PQgetvalue(result, row, COLUMN_DETERMINISTIC)[0] == 't';
	inquiry->survey->columns = lappend(inquiry->survey->columns, column);

	relkind = PQgetvalue(result, row, COLUMN_RELKIND)[0];
	inquiry->kind = strchr("rpm", relkind) ? PX_STORED_RELATION : PX_DERIVED_RELATION;
	inquiry->runs_code =
		relkind == RELKIND_VIEW || PQgetvalue(result, row, COLUMN_HAS_POLICIES)[0] == 't';
	inquiry->survey->table.is_plainly_lockable =
		PQgetvalue(result, row, COLUMN_IS_LOCKABLE)[0] == 't';
	inquiry->locale = pstrdup(PQgetvalue(result, row, COLUMN_LOCALE));
}

static void
read_builtin(void *arg, const PGresult *result, int row)
{
	const Inquiry *inquiry = arg;

	if (PQnfields(result) == 2)
		px_store_builtin(inquiry->survey->table.major, atooid(PQgetvalue(result, row, 0)),
						 PQgetvalue(result, row, 1));
}

static void
read_volatility(void *arg, const PGresult *result, int row)
{
	Inquiry *inquiry = arg;

	inquiry->survey->table.kind =
		PQgetvalue(result, row, 0)[0] == 'f' ? inquiry->kind : PX_VOLATILE_RELATION;
}

/* Is it a node whose cost the shard's planner can only guess? */
static bool
hides_its_work(const char *line)
{
	static const char *const nodes[] = {"Function Scan", "Foreign Scan", "Custom Scan",
										"Recursive Union"};

	for (Size i = 0; i < lengthof(nodes); i++)
	{
		if (strstr(line, nodes[i]) != NULL)
			return true;
	}
	return false;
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
		*plan = (RemotePlan){
			.seen = true, .cost = cost, .rows = strtod(rows + strlen(" rows="), NULL)};
	if (strstr(line, "Seq Scan on ") != NULL)
		plan->seq_scan_cost += cost;
	plan->is_opaque |= hides_its_work(line);
}

static PxRequest *
make_request(const Inquiry *inquiry, const char *sql, PxRowCallback on_row, void *arg)
{
	PxRequest *request = palloc(sizeof(PxRequest));

	*request = (PxRequest){
		.scan = inquiry->survey->scan, .sql = sql, .on_row = on_row, .arg = arg};
	return request;
}

static PxRequest *
ask_catalog(Inquiry *inquiry, const char *sql, PxRowCallback on_row)
{
	PxRequest *request = make_request(inquiry, sql, on_row, inquiry);

	request->nparams = 1;
	request->params = &inquiry->name;
	return request;
}

/* Returns NULL if there is nothing to ask. */
static Inquiry *
begin_inquiry(PxSurvey *survey, bool refresh, List **requests)
{
	PxFdwScan *scan = survey->scan;
	const PxTableFacts *known =
		refresh ? NULL : px_find_facts(survey->relid, scan->userid);
	const PxShapeFacts *shape = px_find_shape(known, survey->key.shape);
	bool is_known = known != NULL;
	Inquiry *inquiry;

	survey->table = is_known ? px_copy_facts(known)
							 : (PxTableFacts){.key = {survey->relid, scan->userid},
											  .learned_at = GetCurrentTimestamp(),
											  .rows = -1};
	if (shape != NULL)
		survey->key = *shape;
	if (is_known && (shape != NULL || survey->keyed_sql == NULL))
		return NULL;
	if (!px_connect(scan)->takes_batches)
	{
		/* This tells later plans not to count on batches. */
		survey->table.too_old = true;
		px_store_facts(&survey->table);
		return NULL;
	}

	inquiry = palloc0(sizeof(Inquiry));
	inquiry->survey = survey;
	if (!is_known)
	{
		survey->table.major = px_known_connection(scan)->major;
		inquiry->name = px_declaration_of(survey->relid).name;
		inquiry->columns_request = ask_catalog(inquiry, COLUMNS_SQL, read_column);
		*requests = lappend(*requests, inquiry->columns_request);
		*requests = lappend(
			*requests,
			make_request(inquiry, psprintf("EXPLAIN SELECT FROM %s", inquiry->name),
						 read_plan_line, &inquiry->whole_table));
	}
	if (survey->keyed_sql != NULL)
		*requests =
			lappend(*requests, make_request(inquiry, px_sql_to_explain(survey->keyed_sql),
											read_plan_line, &inquiry->one_key));
	return inquiry;
}

/* One shard answers for all those of its version. */
static void
ask_for_builtins(const List *inquiries, List **requests)
{
	Bitmapset *asked = NULL;
	const ListCell *lc;

	foreach(lc, inquiries)
	{
		Inquiry *inquiry = lfirst(lc);
		int major = inquiry->survey->table.major;

		if (px_knows_builtins(major) || bms_is_member(major, asked))
			continue;
		asked = bms_add_member(asked, major);
		inquiry->builtins_request =
			make_request(inquiry, BUILTINS_SQL, read_builtin, inquiry);
		*requests = lappend(*requests, inquiry->builtins_request);
	}
}

static void
compare_columns(const Inquiry *inquiry)
{
	PxSurvey *survey = inquiry->survey;
	PxTableFacts *facts = &survey->table;
	Relation table = table_open(survey->relid, NoLock);
	bool same_encoding = px_known_connection(survey->scan)->has_our_encoding;

	facts->same_locale = same_encoding && inquiry->locale != NULL &&
						 strcmp(inquiry->locale, px_database_locale()) == 0;
	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute local = TupleDescAttr(RelationGetDescr(table), i);
		const PxRemoteColumn *remote =
			local->attisdropped ? NULL : px_remote_column(survey, local->attnum);

		facts->agreement = lappend_int(
			facts->agreement,
			remote ? px_compare_column(local, remote, same_encoding, facts->same_locale)
				   : PX_AGREE_IN_NOTHING);
		if (remote != NULL && px_may_not_fit(local, remote))
			facts->misfits = lappend_int(facts->misfits, local->attnum);
	}
	table_close(table, NoLock);
}

static void
conclude_shape(const Inquiry *inquiry)
{
	PxSurvey *survey = inquiry->survey;
	PxTableFacts *facts = &survey->table;
	const RemotePlan *one_key = &inquiry->one_key;

	survey->key =
		(PxShapeFacts){survey->key.shape, Min(one_key->seq_scan_cost, one_key->cost),
					   one_key->cost, one_key->rows, one_key->is_opaque};

	/* An index that must be read whole is no help.  A descent costs under 10. */
	if (facts->kind == PX_STORED_RELATION &&
		one_key->cost > Max(facts->scan_cost / 2, 100) &&
		one_key->rows < facts->rows / 1000)
		survey->key.unindexed_cost = one_key->cost;
	facts->shapes[facts->nshapes++ % PX_MAX_SHAPES] = survey->key;
}

static void
conclude(const Inquiry *inquiry)
{
	PxTableFacts *facts = &inquiry->survey->table;

	if (inquiry->columns_request != NULL)
	{
		compare_columns(inquiry);
		if (!inquiry->runs_code)
			facts->kind = inquiry->kind;
		facts->latency_us = inquiry->columns_request->reply.latency_us;
		facts->rows = inquiry->whole_table.seen ? inquiry->whole_table.rows : -1;
		facts->scan_cost = inquiry->whole_table.cost;
	}
	if (inquiry->builtins_request != NULL &&
		inquiry->builtins_request->reply.outcome == PX_SUCCEEDED)
		px_complete_builtins(facts->major);
	if (inquiry->survey->keyed_sql != NULL)
		conclude_shape(inquiry);
	px_store_facts(facts);
}

/* Those that a failure held up go again.  Returns the round trips taken. */
static int
run_all(List *requests)
{
	int round_trips = 0;
	ListCell *lc;

	while (requests != NIL)
	{
		round_trips += px_run_trip(PX_TRIP_SURVEY, requests);
		foreach(lc, requests)
		{
			if (((PxRequest *) lfirst(lc))->reply.outcome != PX_NOT_RUN)
				requests = foreach_delete_current(requests, lc);
		}
	}
	return round_trips;
}

/*
 * Fills in the surveys, from the cache unless "refresh", and caches what is learned.
 * Returns the round trips taken.
 */
int
px_run_surveys(const List *surveys, bool refresh)
{
	List *inquiries = NIL;
	List *requests = NIL;
	const ListCell *lc;
	int round_trips;

	foreach(lc, surveys)
	{
		Inquiry *inquiry = begin_inquiry(lfirst(lc), refresh, &requests);

		if (inquiry != NULL)
			inquiries = lappend(inquiries, inquiry);
	}
	ask_for_builtins(inquiries, &requests);
	round_trips = run_all(requests);

	requests = NIL;
	foreach(lc, inquiries)
	{
		if (((Inquiry *) lfirst(lc))->runs_code)
			requests = lappend(requests,
							   ask_catalog(lfirst(lc), VOLATILITY_SQL, read_volatility));
	}
	round_trips += run_all(requests);

	foreach(lc, inquiries)
		conclude(lfirst(lc));
	return round_trips;
}
