/*
 * survey.c
 *	  Learns the real columns, size and indexes of remote tables.
 *
 * The executor does this, just before it first sends keys to a table: a look-up
 * while planning could hang on a shard that the query would never contact.
 *
 * Size and indexes come from the shard's own EXPLAIN, which sees through views and
 * partitions and knows which index of any kind fits a condition.  A look-up that fails
 * leaves its facts unknown.  The table's stamp is taken first, since that locks it, and
 * nothing is learned of a table that has changed since the snapshot.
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
#include "remote/stamp.h"
#include "remote/survey.h"
#include "remote/trip.h"
#include "remote/xact.h"

/* to_jsonb() reads the columns that only some versions have. */
#define COLUMNS_SQL                                                                      \
	"SELECT a.attname, format_type(a.atttypid, a.atttypmod), b.type, "                   \
	"format_type(b.type, b.typmod), b.typmod, "                                          \
	"(SELECT string_agg(length(enumlabel::text) || ':' || enumlabel, '' "                \
	"ORDER BY enumsortorder) FROM pg_enum WHERE enumtypid = b.type), "                   \
	"l.collname, coalesce(to_jsonb(l) ->> 'collisdeterministic', 'true'), "              \
	"EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indkey[0] = a.attnum), "    \
	"c.relkind, c.relrowsecurity, c.relhassubclass, "                                    \
	"c.relkind IN ('r', 'p') AND NOT c.relrowsecurity "                                  \
	"AND has_any_column_privilege(c.oid, 'UPDATE') AND NOT pg_is_in_recovery(), "        \
	"has_table_privilege(c.oid, 'SELECT'), "                                             \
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
	COLUMN_LEADS_INDEX,
	COLUMN_RELKIND,
	COLUMN_HAS_POLICIES,
	COLUMN_HAS_CHILDREN,
	COLUMN_IS_LOCKABLE,
	COLUMN_IS_READABLE,
	COLUMN_LOCALE
};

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
	const char *name;		  /* the remote table's, as a parameter */
	List *requests;			  /* all of its own */
	PxRequest *stamp_request; /* NULL if only the shape is new */
	bool is_table_known;
	bool is_stamped;
	PxRequest *builtins_request; /* NULL unless this one asks for them */
	PxRelationKind kind;		 /* unless it proves volatile */
	bool may_be_volatile;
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

static bool
is_true(const PGresult *result, int row, int column)
{
	return PQgetvalue(result, row, column)[0] == 't';
}

static void
read_stamp(void *arg, const PGresult *result, int row)
{
	Inquiry *inquiry = arg;
	PxStamp *stamp = &inquiry->survey->table.stamp;

	if (PQnfields(result) <= PX_STAMP_IS_OUTDATED)
		return;
	stamp->value = strtoll(PQgetvalue(result, row, PX_STAMP_VALUE), NULL, 10);
	stamp->is_extended = is_true(result, row, PX_STAMP_IS_EXTENDED);
	inquiry->is_stamped = !is_true(result, row, PX_STAMP_IS_OUTDATED);
}

static void
read_column(void *arg, const PGresult *result, int row)
{
	Inquiry *inquiry = arg;
	PxTableFacts *facts = &inquiry->survey->table;
	PxRemoteColumn *column = palloc(sizeof(PxRemoteColumn));
	char relkind;

	if (PQnfields(result) <= COLUMN_LOCALE || !inquiry->is_stamped)
		return;
	column->name = pstrdup(PQgetvalue(result, row, COLUMN_NAME));
	column->type = pstrdup(PQgetvalue(result, row, COLUMN_TYPE));
	column->base_type = atooid(PQgetvalue(result, row, COLUMN_BASE_TYPE));
	column->base_name = pstrdup(PQgetvalue(result, row, COLUMN_BASE_NAME));
	column->typmod = (int32) strtol(PQgetvalue(result, row, COLUMN_TYPMOD), NULL, 10);
	column->labels = pstrdup(PQgetvalue(result, row, COLUMN_LABELS));
	column->collation = pstrdup(PQgetvalue(result, row, COLUMN_COLLATION));
	column->deterministic = is_true(result, row, COLUMN_DETERMINISTIC);
	column->leads_index = is_true(result, row, COLUMN_LEADS_INDEX);
	inquiry->survey->columns = lappend(inquiry->survey->columns, column);

	relkind = PQgetvalue(result, row, COLUMN_RELKIND)[0];
	if (relkind == RELKIND_VIEW)
		inquiry->kind = PX_DERIVED_RELATION;
	else
		inquiry->kind =
			strchr("rpm", relkind) ? PX_STORED_RELATION : PX_VOLATILE_RELATION;
	facts->is_foreign = relkind == RELKIND_FOREIGN_TABLE;
	facts->stamp.runs_code =
		relkind == RELKIND_VIEW || is_true(result, row, COLUMN_HAS_POLICIES);
	inquiry->may_be_volatile =
		facts->stamp.runs_code || is_true(result, row, COLUMN_HAS_CHILDREN);
	facts->is_plainly_lockable = is_true(result, row, COLUMN_IS_LOCKABLE);
	facts->has_ctids = facts->is_plainly_lockable && relkind == RELKIND_RELATION &&
					   !is_true(result, row, COLUMN_HAS_CHILDREN) &&
					   is_true(result, row, COLUMN_IS_READABLE);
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
ask(Inquiry *inquiry, const char *sql, PxRowCallback on_row, void *arg)
{
	PxRequest *request = palloc(sizeof(PxRequest));

	*request = (PxRequest){
		.scan = inquiry->survey->scan, .sql = sql, .on_row = on_row, .arg = arg};
	inquiry->requests = lappend(inquiry->requests, request);
	return request;
}

static void
ask_about_table(Inquiry *inquiry)
{
	PxSurvey *survey = inquiry->survey;
	PxRequest *columns;

	survey->table.major = survey->scan->connection->session.major;
	inquiry->name = px_declaration_of(survey->relid).name;
	inquiry->stamp_request = ask(inquiry, NULL, read_stamp, inquiry);
	px_ask_for_stamp(inquiry->stamp_request, survey->relid);
	columns = ask(inquiry, COLUMNS_SQL, read_column, inquiry);
	columns->nparams = 1;
	columns->params = &inquiry->name;
	ask(inquiry, psprintf("EXPLAIN SELECT FROM %s", inquiry->name), read_plan_line,
		&inquiry->whole_table);
}

/* Returns NULL if the cache has all that is wanted. */
static Inquiry *
consult_cache(PxSurvey *survey, bool refresh)
{
	const PxFdwScan *scan = survey->scan;
	const PxTableFacts *known =
		refresh ? NULL : px_find_facts(survey->relid, scan->userid);
	const PxShapeFacts *shape = px_find_shape(known, survey->key.shape);
	bool is_known = known != NULL;
	Inquiry *inquiry;

	survey->columns = NIL;
	survey->table = is_known ? px_copy_facts(known)
							 : (PxTableFacts){.key = {survey->relid, scan->userid},
											  .learned_at = GetCurrentTimestamp(),
											  .rows = -1};
	if (shape != NULL)
		survey->key = *shape;
	if (is_known && (shape != NULL || survey->keyed_sql == NULL))
		return NULL;
	inquiry = palloc(sizeof(Inquiry));
	*inquiry = (Inquiry){.survey = survey, .is_table_known = is_known};
	return inquiry;
}

/* Returns false if the server cannot be asked. */
static bool
begin_inquiry(Inquiry *inquiry)
{
	PxSurvey *survey = inquiry->survey;

	if (!survey->scan->connection->session.takes_batches)
		return false;
	if (!inquiry->is_table_known)
		ask_about_table(inquiry);
	if (survey->keyed_sql != NULL)
		ask(inquiry, px_sql_to_explain(survey->keyed_sql), read_plan_line,
			&inquiry->one_key);
	return true;
}

/* One shard answers for all those of its version. */
static void
ask_for_builtins(const List *inquiries)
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
		inquiry->builtins_request = ask(inquiry, BUILTINS_SQL, read_builtin, inquiry);
	}
}

static void
compare_columns(const Inquiry *inquiry)
{
	PxSurvey *survey = inquiry->survey;
	PxTableFacts *facts = &survey->table;
	Relation table = table_open(survey->relid, NoLock);

	facts->same_encoding = survey->scan->connection->session.has_our_encoding;
	facts->same_locale = facts->same_encoding && inquiry->locale != NULL &&
						 strcmp(inquiry->locale, px_database_locale()) == 0;
	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute local = TupleDescAttr(RelationGetDescr(table), i);
		const PxRemoteColumn *remote =
			local->attisdropped ? NULL : px_remote_column(survey, local->attnum);

		facts->agreement =
			lappend_int(facts->agreement,
						remote ? px_compare_column(local, remote, facts->same_encoding,
												   facts->same_locale)
							   : PX_AGREE_IN_NOTHING);
		if (remote != NULL && remote->leads_index)
			facts->indexed = lappend_int(facts->indexed, local->attnum);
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

	if (inquiry->stamp_request != NULL)
	{
		const PxReply *reply = &inquiry->stamp_request->reply;

		compare_columns(inquiry);
		if (!inquiry->may_be_volatile)
			facts->kind = inquiry->kind;
		facts->stamp.checked_in = px_lock_epoch();
		facts->is_provisional = reply->outcome == PX_SUCCEEDED
									? !inquiry->is_stamped
									: reply->sqlstate == ERRCODE_LOCK_NOT_AVAILABLE;
		facts->latency_us = reply->latency_us;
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

/* Without a stamp nothing else is of use, and it might wait for the same lock again. */
static List *
unsent_requests(const List *inquiries)
{
	List *unsent = NIL;
	const ListCell *outer;

	foreach(outer, inquiries)
	{
		const Inquiry *inquiry = lfirst(outer);
		ListCell *lc;

		if (inquiry->stamp_request != NULL &&
			inquiry->stamp_request->reply.outcome == PX_FAILED)
			continue;
		foreach(lc, inquiry->requests)
		{
			if (((PxRequest *) lfirst(lc))->reply.outcome == PX_NOT_RUN)
				unsent = lappend(unsent, lfirst(lc));
		}
	}
	return unsent;
}

/* Those that a failure held up go again.  Returns the round trips taken. */
static int
run_all(const List *inquiries)
{
	int round_trips = 0;
	List *requests;

	while ((requests = unsent_requests(inquiries)) != NIL)
		round_trips += px_run_trip(PX_TRIP_SURVEY, requests);
	return round_trips;
}

/*
 * Fills in the surveys, from the cache unless "refresh", and caches what is learned.
 * Facts from the cache have yet to be checked.  Returns the round trips taken.
 */
int
px_run_surveys(const List *surveys, bool refresh)
{
	List *inquiries = NIL;
	List *wanted = NIL;
	List *scans = NIL;
	const ListCell *lc;
	int round_trips;

	foreach(lc, surveys)
	{
		Inquiry *inquiry = consult_cache(lfirst(lc), refresh);

		if (inquiry == NULL)
			continue;
		wanted = lappend(wanted, inquiry);
		scans = lappend(scans, inquiry->survey->scan);
	}
	px_connect_all(scans);
	foreach(lc, wanted)
	{
		if (begin_inquiry(lfirst(lc)))
			inquiries = lappend(inquiries, lfirst(lc));
	}
	ask_for_builtins(inquiries);
	round_trips = run_all(inquiries);

	foreach(lc, inquiries)
	{
		Inquiry *inquiry = lfirst(lc);

		if (inquiry->may_be_volatile)
			px_ask_for_volatility(ask(inquiry, NULL, read_volatility, inquiry),
								  inquiry->survey->relid);
	}
	round_trips += run_all(inquiries);

	foreach(lc, inquiries)
		conclude(lfirst(lc));
	return round_trips;
}

/*
 * The checks that must pass before anything relies on the surveys, which have been run.
 */
List *
px_checks_of(const List *surveys)
{
	List *checks = NIL;
	const ListCell *lc;

	foreach(lc, surveys)
	{
		const PxSurvey *survey = lfirst(lc);

		checks = px_add_check(checks, survey->scan, &survey->table);
	}
	return checks;
}

/*
 * Fills in the surveys with facts that hold in this transaction, in trips of their own.
 */
void
px_run_checked_surveys(const List *surveys)
{
	px_run_surveys(surveys, false);
	if (!px_run_checks(px_checks_of(surveys)))
		px_run_surveys(surveys, false);
}
