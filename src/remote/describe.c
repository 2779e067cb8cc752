/*
 * describe.c
 *	  Learns the real columns, size and indexes of remote tables, and their time zones.
 *
 * The executor does this, just before it first sends keys to a table: a look-up
 * while planning could hang on a shard that the query would never contact.
 *
 * One statement describes all of a server's tables, and takes their stamps.  Nothing is
 * learned of a table that has changed since the snapshot.  How a key would be looked up
 * comes from the shard's own EXPLAIN, which knows which index of any kind fits a
 * condition.  So does the size of a relation that is more than one plain table.  A
 * look-up that fails leaves its facts unknown.
 */
#include "postgres.h"

#include "access/table.h"
#include "optimizer/optimizer.h"
#include "pgtime.h"
#include "utils/memutils.h"
#include "utils/rel.h"
#include "utils/timestamp.h"

#include "compat.h"
#include "options.h"
#include "remote/batch_sql.h"
#include "remote/connection.h"
#include "remote/describe.h"
#include "remote/facts.h"
#include "remote/round_trip.h"
#include "remote/shard_stats.h"
#include "remote/stamp.h"
#include "remote/values.h"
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
	"c.relkind IN ('r', 'p') AND NOT c.relrowsecurity AND NOT c.relhasrules "            \
	"AND every(a.attidentity <> 'a') OVER (), "                                          \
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
	"WHERE c.oid = s.oid"

/*
 * A row for each table, and one for each column.  Partitions mostly have the same
 * columns, so a column's row lists all the tables that it describes.
 */
/* clang-format off */
#define DESCRIBE_SQL \
	"SELECT * FROM (SELECT n, stamp, is_extended, is_outdated, " PX_SIZE_SQL ", " \
	"current_setting('seq_page_cost'), current_setting('cpu_tuple_cost') " \
	"FROM stamps c) t FULL JOIN " \
	"(SELECT DISTINCT ON (d) string_agg(n::text, ' ') OVER (PARTITION BY d), d.* " \
	"FROM stamps s, LATERAL (" COLUMNS_SQL " OFFSET 0) d) g ON false ORDER BY n"
/* clang-format on */

enum
{
	TABLE_POSITION,
	TABLE_STAMP,
	TABLE_IS_EXTENDED,
	TABLE_IS_OUTDATED,
	TABLE_PAGES,
	TABLE_DENSITY,
	TABLE_PAGE_COST,
	TABLE_ROW_COST,
	COLUMN_TABLES,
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
	COLUMN_TAKES_COPY,
	COLUMN_LOCALE
};

#define BUILTINS_SQL                                                                     \
	"SELECT oid, proname FROM pg_proc WHERE oid < " CppAsString2(FirstGenbkiObjectId)

/* In one statement, since parsing a FROM list takes time in its length squared. */
#define MOST_TABLES 1000

typedef struct RemotePlan
{
	bool seen;
	double cost;
	double rows;
	double seq_scan_cost;
	bool is_opaque;
} RemotePlan;

/* How the shard would run a scan for one key. */
typedef struct ShapeJob
{
	uint32 shape;
	RemotePlan one_key;
} ShapeJob;

/* What is being asked about one table, for however many descriptions. */
typedef struct TableJob
{
	PxDescription
		*description; /* the first of them, which is filled in as the answers come */
	List *others;
	List *shapes; /* of ShapeJob */
	bool is_table_known;
	PxRequest
		*catalog_query; /* which other tables may share; NULL if the table is known */
	List *requests;		/* the rest of its own */
	bool is_stamped;
	PxRequest *builtins_request; /* NULL unless this one asks for them */
	PxRelationKind kind;		 /* unless it proves volatile */
	bool may_be_volatile;
	const char *locale;
	double pages;
	double density;
	double page_cost;
	double row_cost;
	RemotePlan whole_table;
} TableJob;

/*
 * Prepares to describe a table that the scan reads.  Given the scan's keyed SQL and its
 * shape, the description also finds out how the shard would run that.
 */
PxDescription *
px_make_description(PxFdwScan *scan, Oid relid, const char *keyed_sql, uint32 shape)
{
	PxDescription *description = palloc(sizeof(PxDescription));

	*description = (PxDescription){
		.scan = scan, .relid = relid, .keyed_sql = keyed_sql, .key = {.shape = shape}};
	return description;
}

/*
 * The remote column behind a local one, or NULL.  The table must have been described
 * afresh.
 */
const PxRemoteColumn *
px_remote_column(const PxDescription *description, AttrNumber attno)
{
	Relation table = table_open(description->relid, NoLock);
	const char *name = px_remote_column_name(table, attno);
	const PxRemoteColumn *found = NULL;
	ListCell *lc;

	foreach(lc, description->columns)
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

static double
number_at(const PGresult *result, int row, int column)
{
	return strtod(PQgetvalue(result, row, column), NULL);
}

static void
read_table(TableJob *job, const PGresult *result, int row)
{
	PxStamp *stamp = &job->description->table.stamp;

	stamp->value = strtoll(PQgetvalue(result, row, TABLE_STAMP), NULL, 10);
	stamp->is_extended = is_true(result, row, TABLE_IS_EXTENDED);
	job->is_stamped = !is_true(result, row, TABLE_IS_OUTDATED);
	job->pages = number_at(result, row, TABLE_PAGES);
	job->density = number_at(result, row, TABLE_DENSITY);
	job->page_cost = number_at(result, row, TABLE_PAGE_COST);
	job->row_cost = number_at(result, row, TABLE_ROW_COST);
}

static void
read_column(TableJob *job, const PGresult *result, int row)
{
	PxTableFacts *facts = &job->description->table;
	PxRemoteColumn *column = palloc(sizeof(PxRemoteColumn));
	char relkind;

	if (!job->is_stamped)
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
	job->description->columns = lappend(job->description->columns, column);

	relkind = PQgetvalue(result, row, COLUMN_RELKIND)[0];
	if (relkind == RELKIND_VIEW)
		job->kind = PX_DERIVED_RELATION;
	else
		job->kind = strchr("rpm", relkind) ? PX_STORED_RELATION : PX_VOLATILE_RELATION;
	facts->has_children = is_true(result, row, COLUMN_HAS_CHILDREN);
	facts->is_foreign = relkind == RELKIND_FOREIGN_TABLE;
	facts->stamp.runs_code =
		relkind == RELKIND_VIEW || is_true(result, row, COLUMN_HAS_POLICIES);
	job->may_be_volatile =
		facts->stamp.runs_code || is_true(result, row, COLUMN_HAS_CHILDREN);
	facts->is_plainly_lockable = is_true(result, row, COLUMN_IS_LOCKABLE);
	facts->has_ctids = facts->is_plainly_lockable && relkind == RELKIND_RELATION &&
					   !is_true(result, row, COLUMN_HAS_CHILDREN) &&
					   is_true(result, row, COLUMN_IS_READABLE);
	facts->takes_copy = is_true(result, row, COLUMN_TAKES_COPY);
	job->locale = pstrdup(PQgetvalue(result, row, COLUMN_LOCALE));
}

/* "arg" lists the TableJobs that the request is for.  The tables' rows come first. */
static void
read_description(void *arg, const PGresult *result, int row)
{
	const List *jobs = arg;
	bool is_column;
	char *positions;
	long position;

	if (PQnfields(result) <= COLUMN_LOCALE)
		return;
	is_column = PQgetisnull(result, row, TABLE_POSITION);
	positions = PQgetvalue(result, row, is_column ? COLUMN_TABLES : TABLE_POSITION);
	while ((position = strtol(positions, &positions, 10)) > 0 &&
		   position <= list_length(jobs))
		(is_column ? read_column : read_table)(list_nth(jobs, (int) position - 1), result,
											   row);
}

static void
read_builtin(void *arg, const PGresult *result, int row)
{
	const TableJob *job = arg;

	if (PQnfields(result) == 2)
		px_store_builtin(job->description->table.major,
						 atooid(PQgetvalue(result, row, 0)), PQgetvalue(result, row, 1));
}

static void
read_volatility(void *arg, const PGresult *result, int row)
{
	TableJob *job = arg;

	job->description->table.kind =
		PQgetvalue(result, row, 0)[0] == 'f' ? job->kind : PX_VOLATILE_RELATION;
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
ask(TableJob *job, const char *sql, PxRowCallback on_row, void *arg)
{
	PxRequest *request = palloc(sizeof(PxRequest));

	*request = (PxRequest){
		.scan = job->description->scan, .sql = sql, .on_row = on_row, .arg = arg};
	job->requests = lappend(job->requests, request);
	return request;
}

/* Makes one request for all the tables, which are on one connection. */
static void
make_catalog_query(List *jobs)
{
	PxRequest *request = palloc(sizeof(PxRequest));
	List *relids = NIL;
	ListCell *lc;

	*request = (PxRequest){.scan = ((TableJob *) linitial(jobs))->description->scan,
						   .on_row = read_description,
						   .arg = jobs};
	foreach(lc, jobs)
	{
		TableJob *job = lfirst(lc);

		Assert(job->description->scan->connection == request->scan->connection);
		job->catalog_query = request;
		job->description->table.major = request->scan->connection->session.major;
		job->description->table.declaration =
			px_hash_declaration(&job->description->table.key);
		relids = lappend_oid(relids, job->description->relid);
	}
	px_ask_with_stamps(request, relids, DESCRIBE_SQL);
}

static bool
lacks_catalog_query(const TableJob *job)
{
	return !job->is_table_known && job->catalog_query == NULL;
}

static void
make_catalog_queries(const List *jobs)
{
	const ListCell *outer;

	foreach(outer, jobs)
	{
		const TableJob *first = lfirst(outer);
		List *together = NIL;
		const ListCell *lc;

		if (!lacks_catalog_query(first))
			continue;
		for_each_from(lc, jobs, foreach_current_index(outer))
		{
			TableJob *job = lfirst(lc);

			if (lacks_catalog_query(job) &&
				job->description->scan->connection ==
					first->description->scan->connection &&
				list_length(together) < MOST_TABLES)
				together = lappend(together, job);
		}
		make_catalog_query(together);
	}
}

/* Returns false unless the cache has all that is wanted. */
static bool
consult_cache(PxDescription *description, const PxTableFacts *known)
{
	const PxShapeFacts *shape = px_find_shape(known, description->key.shape);

	description->columns = NIL;
	description->table =
		known != NULL
			? px_copy_facts(known)
			: (PxTableFacts){.key = {description->relid, description->scan->userid},
							 .learned_at = GetCurrentTimestamp(),
							 .rows = -1};
	if (shape != NULL)
		description->key = *shape;
	return known != NULL && (shape != NULL || description->keyed_sql == NULL);
}

/* Returns the job for the description's table, adding one if there is none. */
static TableJob *
join_job(List **jobs, PxDescription *description, bool is_table_known)
{
	TableJob *job;
	ListCell *lc;

	foreach(lc, *jobs)
	{
		job = lfirst(lc);
		if (job->description->relid == description->relid &&
			job->description->scan->userid == description->scan->userid)
		{
			job->others = lappend(job->others, description);
			return job;
		}
	}
	job = palloc(sizeof(TableJob));
	*job = (TableJob){.description = description, .is_table_known = is_table_known};
	*jobs = lappend(*jobs, job);
	return job;
}

/*
 * The request is the description's own scan's, since the keyed SQL may need its time
 * zone.
 */
static void
ask_about_shape(TableJob *job, const PxDescription *description)
{
	ShapeJob *shape;
	ListCell *lc;

	foreach(lc, job->shapes)
	{
		if (((ShapeJob *) lfirst(lc))->shape == description->key.shape)
			return;
	}
	shape = palloc(sizeof(ShapeJob));
	*shape = (ShapeJob){description->key.shape};
	job->shapes = lappend(job->shapes, shape);
	ask(job, px_sql_to_explain(description->keyed_sql, true), read_plan_line,
		&shape->one_key)
		->scan = description->scan;
}

/* One shard answers for all those of its version. */
static void
ask_for_builtins(const List *jobs)
{
	Bitmapset *asked = NULL;
	const ListCell *lc;

	foreach(lc, jobs)
	{
		TableJob *job = lfirst(lc);
		int major = job->description->table.major;

		if (px_knows_builtins(major) || bms_is_member(major, asked))
			continue;
		asked = bms_add_member(asked, major);
		job->builtins_request = ask(job, BUILTINS_SQL, read_builtin, job);
	}
}

static void
compare_columns(const TableJob *job)
{
	PxDescription *description = job->description;
	PxTableFacts *facts = &description->table;
	Relation table = table_open(description->relid, NoLock);

	facts->same_encoding = description->scan->connection->session.has_our_encoding;
	facts->same_locale = facts->same_encoding && job->locale != NULL &&
						 strcmp(job->locale, px_database_locale()) == 0;
	for (int i = 0; i < RelationGetNumberOfAttributes(table); i++)
	{
		Form_pg_attribute local = TupleDescAttr(RelationGetDescr(table), i);
		const PxRemoteColumn *remote =
			local->attisdropped ? NULL : px_remote_column(description, local->attnum);

		facts->matches =
			lappend_int(facts->matches,
						remote ? px_compare_column(local, remote, facts->same_encoding,
												   facts->same_locale)
							   : PX_AGREE_IN_NOTHING);
		if (remote != NULL && remote->leads_index)
			facts->indexed = lappend_int(facts->indexed, local->attnum);
		if (remote != NULL && px_may_not_fit(local, remote))
			facts->mismatches = lappend_int(facts->mismatches, local->attnum);
	}
	table_close(table, NoLock);
}

static void
conclude_shape(PxTableFacts *facts, const ShapeJob *job)
{
	const RemotePlan *one_key = &job->one_key;
	PxShapeFacts shape = {job->shape, Min(one_key->seq_scan_cost, one_key->cost),
						  one_key->cost, one_key->rows, one_key->is_opaque};

	/* An index that must be read whole is no help.  A descent costs under 10. */
	if (facts->kind == PX_STORED_RELATION &&
		one_key->cost > Max(facts->scan_cost / 2, 100) &&
		one_key->rows < facts->rows / 1000)
		shape.unindexed_cost = one_key->cost;
	facts->shapes[facts->nshapes++ % PX_MAX_SHAPES] = shape;
}

/* A plain table is sized as the shard's planner would size it. */
static void
conclude_size(const TableJob *job)
{
	PxTableFacts *facts = &job->description->table;

	if (job->whole_table.seen)
	{
		facts->rows = job->whole_table.rows;
		facts->scan_cost = job->whole_table.cost;
	}
	else if (job->kind == PX_STORED_RELATION && !job->may_be_volatile)
	{
		double pages =
			job->density < 0 ? Max(job->pages, PX_UNANALYZED_PAGES) : job->pages;

		facts->rows =
			clamp_row_est(px_rows_in_pages(facts->key.relid, pages, job->density));
		facts->scan_cost = pages * job->page_cost + facts->rows * job->row_cost;
	}
}

static void
conclude_table(const TableJob *job)
{
	PxTableFacts *facts = &job->description->table;
	const PxReply *reply = &job->catalog_query->reply;

	compare_columns(job);
	conclude_size(job);
	if (!job->may_be_volatile)
		facts->kind = job->kind;
	facts->stamp.checked_in = px_lock_epoch();
	facts->is_provisional = reply->outcome == PX_SUCCEEDED
								? !job->is_stamped
								: reply->sqlstate == ERRCODE_LOCK_NOT_AVAILABLE;
	facts->pages = job->pages;
	facts->latency_us = reply->latency_us;
	if (job->is_stamped)
		px_note_remote_pages(&facts->key, facts->pages);
}

static void
take_shape(PxDescription *description, const PxTableFacts *facts, uint32 shape)
{
	if (description->keyed_sql != NULL && description->key.shape == shape)
		description->key = *px_find_shape(facts, shape);
}

static void
conclude(const TableJob *job)
{
	PxTableFacts *facts = &job->description->table;
	ListCell *outer;
	ListCell *lc;

	if (job->catalog_query != NULL)
		conclude_table(job);
	if (job->builtins_request != NULL &&
		job->builtins_request->reply.outcome == PX_SUCCEEDED)
		px_complete_builtins(facts->major);

	/* The facts have room for only so many shapes, so each is handed out at once. */
	foreach(outer, job->shapes)
	{
		const ShapeJob *shape = lfirst(outer);

		conclude_shape(facts, shape);
		take_shape(job->description, facts, shape->shape);
		foreach(lc, job->others)
			take_shape(lfirst(lc), facts, shape->shape);
	}
	foreach(lc, job->others)
		((PxDescription *) lfirst(lc))->table = *facts;
	px_store_facts(facts);
}

/*
 * One table that is gone fails the catalog query for all, so each is then asked about
 * alone.  But a lock is not waited for again.
 */
static void
split_failed_query(TableJob *job)
{
	const PxRequest *request = job->catalog_query;

	if (request != NULL && request->reply.outcome == PX_FAILED &&
		request->reply.sqlstate != ERRCODE_LOCK_NOT_AVAILABLE &&
		list_length(request->arg) > 1)
	{
		job->is_stamped = false;
		job->description->columns = NIL;
		make_catalog_query(list_make1(job));
	}
}

/*
 * If the catalog query fails the other requests are of no use, and might wait for the
 * same lock.
 */
static List *
unsent_requests(const List *jobs)
{
	List *catalog_queries = NIL;
	List *unsent = NIL;
	const ListCell *outer;

	foreach(outer, jobs)
	{
		TableJob *job = lfirst(outer);
		PxRequest *catalog_query;
		ListCell *lc;

		split_failed_query(job);
		catalog_query = job->catalog_query;
		if (catalog_query != NULL && catalog_query->reply.outcome == PX_FAILED)
			continue;
		if (catalog_query != NULL && catalog_query->reply.outcome == PX_NOT_RUN)
			catalog_queries = list_append_unique_ptr(catalog_queries, catalog_query);
		foreach(lc, job->requests)
		{
			if (((PxRequest *) lfirst(lc))->reply.outcome == PX_NOT_RUN)
				unsent = lappend(unsent, lfirst(lc));
		}
	}
	return list_concat(catalog_queries, unsent);
}

/*
 * Runs the jobs' requests, and sends again any that another's failure kept from being
 * run.  Returns the round trips taken.
 */
static int
run_all(const List *jobs)
{
	int round_trips = 0;
	List *requests;

	while ((requests = unsent_requests(jobs)) != NIL)
		round_trips += px_run_trip(PX_TRIP_DESCRIBE, requests);
	return round_trips;
}

/* Returns a job for each table of which the cache knows too little. */
static List *
begin_jobs(const List *descriptions, bool refresh)
{
	List *jobs = NIL;
	List *scans = NIL;
	ListCell *lc;

	foreach(lc, descriptions)
	{
		PxDescription *description = lfirst(lc);
		const PxTableFacts *known =
			refresh ? NULL : px_find_facts(description->relid, description->scan->userid);
		TableJob *job;

		if (consult_cache(description, known))
			continue;
		job = join_job(&jobs, description, known != NULL);
		if (description->keyed_sql != NULL)
			ask_about_shape(job, description);
		scans = lappend(scans, description->scan);
	}
	px_connect_all(scans);
	foreach(lc, jobs)
	{
		if (!((TableJob *) lfirst(lc))
				 ->description->scan->connection->session.takes_batches)
			jobs = foreach_delete_current(jobs, lc);
	}
	return jobs;
}

/*
 * Fills in the descriptions, from the cache unless "refresh", and caches what is learned.
 * Facts from the cache have yet to be checked.  Returns the round trips taken.
 */
int
px_run_descriptions(const List *descriptions, bool refresh)
{
	List *jobs = begin_jobs(descriptions, refresh);
	ListCell *lc;
	int round_trips;

	make_catalog_queries(jobs);
	ask_for_builtins(jobs);
	round_trips = run_all(jobs);

	foreach(lc, jobs)
	{
		TableJob *job = lfirst(lc);
		Oid relid = job->description->relid;

		if (!job->may_be_volatile)
			continue;
		px_ask_for_volatility(ask(job, NULL, read_volatility, job), relid);
		ask(job, psprintf("EXPLAIN SELECT FROM %s", px_declaration_of(relid).name),
			read_plan_line, &job->whole_table);
	}
	round_trips += run_all(jobs);

	foreach(lc, jobs)
		conclude(lfirst(lc));
	return round_trips;
}

/*
 * The checks that must pass before anything relies on the descriptions, which have been
 * run.
 */
List *
px_checks_of(const List *descriptions)
{
	List *checks = NIL;
	const ListCell *lc;

	foreach(lc, descriptions)
	{
		const PxDescription *description = lfirst(lc);

		checks = px_add_check(checks, description->scan, &description->table);
	}
	return checks;
}

/*
 * Fills in the descriptions with facts that hold in this transaction, in trips of their
 * own.
 */
void
px_run_checked_descriptions(const List *descriptions)
{
	px_run_descriptions(descriptions, false);
	if (!px_run_checks(px_checks_of(descriptions)))
		px_run_descriptions(descriptions, false);
}

/*
 * ------------------------------------------------------------
 * Finds out whether a shard knows a time zone.
 *
 * Its zone database may lack a name that ours has, so each is tried once in a remote
 * session, before a plan relies on it.
 * ------------------------------------------------------------
 */

/* This name means each machine's own zone, so no shard counts as knowing it. */
#define MACHINE_ZONE "localtime"

static List *
ask_for_zone(List *requests, PxFdwScan *scan, const char *zone)
{
	PxRequest *request;
	ListCell *lc;

	foreach(lc, scan->connection->session.known_zones)
	{
		if (strcmp(lfirst(lc), zone) == 0)
			return requests;
	}
	foreach(lc, requests)
	{
		request = lfirst(lc);
		if (request->scan->connection == scan->connection &&
			strcmp(request->params[0], zone) == 0)
			return requests;
	}
	request = palloc(sizeof(PxRequest));
	*request = (PxRequest){scan, "SELECT now() AT TIME ZONE $1::text", .nparams = 1,
						   .params = palloc(sizeof(char *))};
	request->params[0] = zone;
	return lappend(requests, request);
}

/*
 * Adds requests for the zones of an assumption that the scan's server has yet to show it
 * knows.
 */
List *
px_ask_for_zones(List *requests, PxFdwScan *scan, const PxAssumptionPlan *assumption)
{
	const ListCell *lc;

	Assert(!scan->uses_time_zone);
	foreach(lc, assumption->zones)
		requests = ask_for_zone(requests, scan, strVal(lfirst(lc)));
	if (assumption->uses_time_zone && px_zone_to_set() != NULL)
		requests = ask_for_zone(requests, scan, px_zone_to_set());
	return requests;
}

static void
note_known_zone(PxSession *session, const char *zone)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	session->known_zones = lappend(session->known_zones, pstrdup(zone));
	MemoryContextSwitchTo(caller);
}

/* Runs the requests of px_ask_for_zones(), and returns false if any fails. */
bool
px_zones_are_known(const List *requests)
{
	const ListCell *lc;

	px_run_trip(PX_TRIP_SPECULATIVE, requests);
	foreach(lc, requests)
	{
		const PxRequest *request = lfirst(lc);

		if (request->reply.outcome != PX_SUCCEEDED ||
			pg_strcasecmp(request->params[0], MACHINE_ZONE) == 0)
			return false;
		note_known_zone(&request->scan->connection->session, request->params[0]);
	}
	return true;
}
