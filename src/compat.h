/*
 * compat.h
 *	  Every difference between the PostgreSQL versions that pxrescan supports.
 */
#ifndef PX_COMPAT_H
#define PX_COMPAT_H

#include "access/htup_details.h"
#include "access/xact.h"
#include "catalog/pg_database.h"
#include "catalog/pg_proc.h"
#include "commands/explain.h"
#include "executor/execPartition.h"
#include "executor/executor.h"
#include "executor/functions.h"
#include "libpq-fe.h"
#include "miscadmin.h"
#include "nodes/pathnodes.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "storage/dsm.h"
#include "storage/ipc.h"
#include "storage/latch.h"
#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "tcop/tcopprot.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/guc_tables.h"
#include "utils/resowner.h"
#include "utils/syscache.h"
#include "utils/wait_event.h"

#if PG_VERSION_NUM < 140000 || PG_VERSION_NUM >= 190000
#error "pxrescan supports PostgreSQL 14 to 18"
#endif

#if PG_VERSION_NUM >= 170000
#include "libpq/libpq-be-fe-helpers.h"
#include "storage/dsm_registry.h"
#endif
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif

#if PG_VERSION_NUM < 150000
#define MarkGUCPrefixReserved(prefix) EmitWarningsOnPlaceholders(prefix)
#define boolVal(node) (intVal(node) != 0)
#define px_window_run_condition(plan) NIL
#define px_analyze(raw, sql) pg_analyze_and_rewrite(raw, sql, NULL, 0, NULL)
#else
#define px_window_run_condition(plan) (((WindowAgg *) (plan))->runCondition)
#define px_analyze(raw, sql) pg_analyze_and_rewrite_fixedparams(raw, sql, NULL, 0, NULL)
#endif

/* Arranges for "request" to be called when shared memory may be asked for. */
#if PG_VERSION_NUM < 150000
typedef void (*shmem_request_hook_type)(void);
#define px_request_shmem(request, previous) (request)()
#else
#define px_request_shmem(request, previous)                                              \
	((previous) = shmem_request_hook, shmem_request_hook = (request))
#endif

/*
 * Attaches for good to the dynamic segment of that name, creating it if need be.  Before
 * 17 there is no registry, so its handle takes a few of the bytes that the main segment
 * keeps spare, as pg_prewarm's state does when that is not preloaded.
 */
static inline void *
px_named_segment(const char *name, Size size, void (*initialize)(void *address))
{
	bool found;

#if PG_VERSION_NUM < 170000
	dsm_handle *handle;
	dsm_segment *segment;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	handle = ShmemInitStruct(name, sizeof(dsm_handle), &found);
	if (!found)
		*handle = DSM_HANDLE_INVALID;
	if (*handle == DSM_HANDLE_INVALID)
	{
		segment = dsm_create(size, 0);
		initialize(dsm_segment_address(segment));
		dsm_pin_segment(segment);
		*handle = dsm_segment_handle(segment);
	}
	else if ((segment = dsm_attach(*handle)) == NULL)
		elog(ERROR, "dynamic shared memory segment \"%s\" is gone", name);
	dsm_pin_mapping(segment);
	LWLockRelease(AddinShmemInitLock);
	return dsm_segment_address(segment);
#else
	return GetNamedDSMSegment(name, size, initialize, &found);
#endif
}

#if PG_VERSION_NUM < 180000
#define PX_EXECUTOR_RUN_PARAMS                                                           \
	QueryDesc *query, ScanDirection direction, uint64 count, bool execute_once
#define PX_EXECUTOR_RUN_ARGS query, direction, count, execute_once
#else
#define PX_EXECUTOR_RUN_PARAMS QueryDesc *query, ScanDirection direction, uint64 count
#define PX_EXECUTOR_RUN_ARGS query, direction, count
#endif

#if PG_VERSION_NUM < 150000
#define px_merge_expressions(plan) NIL
#elif PG_VERSION_NUM < 170000
#define px_merge_expressions(plan) ((plan)->mergeActionLists)
#else
#define px_merge_expressions(plan)                                                       \
	list_make2((plan)->mergeActionLists, (plan)->mergeJoinConditions)
#endif

#if PG_VERSION_NUM < 170000
#define px_is_sql_json(node) false
#else
#define px_is_sql_json(node) IsA(node, JsonExpr)
#endif

/* The PartitionPruneInfo of an Append or MergeAppend, or NULL. */
#if PG_VERSION_NUM < 180000
#define px_prune_info(statement, plan) ((plan)->part_prune_info)
#else
#define px_prune_info(statement, plan)                                                   \
	((plan)->part_prune_index < 0                                                        \
		 ? NULL                                                                          \
		 : list_nth((statement)->partPruneInfos, (plan)->part_prune_index))
#endif

/*
 * From 18, EvalPlanQual takes over the pruning states of the plan that it rechecks for.
 * Those read that plan's parameters, which a read-ahead or a Sort has moved on to another
 * row, and their members are renumbered a second time.  So once the plan has begun, it is
 * given new states to hand over, and a recheck has those read its own parameters.
 */
static inline void
px_set_pruning_aside(EState *estate)
{
#if PG_VERSION_NUM >= 180000
	List *results = estate->es_part_prune_results;
	Bitmapset *unpruned = bms_copy(estate->es_unpruned_relids);

	estate->es_part_prune_states = estate->es_part_prune_results = NIL;
	ExecDoInitialPruning(estate);
	estate->es_part_prune_results = results;
	estate->es_unpruned_relids = unpruned;
#endif
}

static inline void
px_prune_by_own_params(EState *recheck)
{
#if PG_VERSION_NUM >= 180000
	EState *parent = recheck->es_epq_active->parentestate;
	MemoryContext caller = MemoryContextSwitchTo(parent->es_query_cxt);
	ListCell *lc;

	foreach(lc, recheck->es_part_prune_states)
		((PartitionPruneState *) lfirst(lc))->econtext->ecxt_param_exec_vals =
			recheck->es_param_exec_vals;
	px_set_pruning_aside(parent);
	MemoryContextSwitchTo(caller);
#endif
}

/* Before this minor version, EvalPlanQual crashes on a remote join or aggregate. */
#define PX_OLDEST_SAFE_MINOR (((const int[]){20, 15, 11, 7, 1})[PG_MAJORVERSION_NUM - 14])

/* How many of parallel_commit and parallel_abort postgres_fdw has. */
#define PX_PARALLEL_OPTIONS ((PG_VERSION_NUM >= 150000) + (PG_VERSION_NUM >= 160000))

/* Does each statement parse afresh the SQL functions that it calls? */
#define PX_REPARSES_FUNCTIONS (PG_VERSION_NUM < 180000)

/* Can postgres_fdw push a semi join down? */
#define PX_REMOTE_SEMI_JOINS (PG_VERSION_NUM >= 170000)

static inline Bitmapset *
px_matching_subplans(PartitionPruneState *prune)
{
#if PG_VERSION_NUM < 150000
	return ExecFindMatchingSubPlans(prune);
#elif PG_VERSION_NUM < 180000
	return ExecFindMatchingSubPlans(prune, false);
#else
	return ExecFindMatchingSubPlans(prune, false, NULL);
#endif
}

#if PG_VERSION_NUM < 160000
#define px_translate_to_child(root, expr, child, top)                                    \
	adjust_appendrel_attrs_multilevel(root, expr, (child)->relids, (top)->relids)
#else
#define px_translate_to_child adjust_appendrel_attrs_multilevel
#endif

static inline WaitEventSet *
px_create_wait_set(int nevents)
{
#if PG_VERSION_NUM < 170000
	return CreateWaitEventSet(TopMemoryContext, nevents);
#else
	return CreateWaitEventSet(NULL, nevents);
#endif
}

/* Allocates shared memory on first use, so it must not be first called in abort. */
static inline uint32
px_named_wait_event(const char *name)
{
#if PG_VERSION_NUM < 170000
	return PG_WAIT_EXTENSION;
#else
	return WaitEventExtensionNew(name);
#endif
}

/* A built-in setting, whatever the caller's privileges. */
static inline struct config_generic *
px_find_setting(const char *name)
{
#if PG_VERSION_NUM < 160000
	struct config_generic **settings = get_guc_variables();

	while (strcmp((*settings)->name, name) != 0)
		settings++;
	return *settings;
#else
	return find_option(name, false, false, ERROR);
#endif
}

/* The provider, locale names and ICU rules of this database's default collation. */
static inline char *
px_database_locale(void)
{
	HeapTuple tuple = SearchSysCache1(DATABASEOID, ObjectIdGetDatum(MyDatabaseId));
	Form_pg_database database = (Form_pg_database) GETSTRUCT(tuple);
	char *locale;

#if PG_VERSION_NUM < 150000
	locale =
		psprintf("c %s %s", NameStr(database->datcollate), NameStr(database->datctype));
#else
#if PG_VERSION_NUM < 170000
#define Anum_pg_database_datlocale Anum_pg_database_daticulocale
#endif
	const AttrNumber columns[] = {
		Anum_pg_database_datcollate,
		Anum_pg_database_datctype,
		Anum_pg_database_datlocale,
#if PG_VERSION_NUM >= 160000
		Anum_pg_database_daticurules,
#endif
	};

	locale = psprintf("%c", database->datlocprovider);
	for (Size i = 0; i < lengthof(columns); i++)
	{
		bool isnull;
		Datum name = SysCacheGetAttr(DATABASEOID, tuple, columns[i], &isnull);

		if (!isnull)
			locale = psprintf("%s %s", locale, TextDatumGetCString(name));
	}
#endif
	ReleaseSysCache(tuple);
	return locale;
}

/* Having libpq deliver a result piece by piece. */
#if PG_VERSION_NUM < 170000
#define px_stream_rows(conn, most) PQsetSingleRowMode(conn)
#define px_is_partial_result(status) ((status) == PGRES_SINGLE_TUPLE)
#else
#define px_stream_rows(conn, most) PQsetChunkedRowsMode(conn, most)
#define px_is_partial_result(status) ((status) == PGRES_TUPLES_CHUNK)
#endif

/* Asks the server to stop its query.  Before 17, libpq cannot keep to a deadline. */
static inline void
px_cancel_query(PGconn *conn, TimestampTz deadline)
{
#if PG_VERSION_NUM < 170000
	PGcancel *cancel = PQgetCancel(conn);
	char ignored[256];

	if (cancel != NULL)
	{
		PQcancel(cancel, ignored, sizeof(ignored));
		PQfreeCancel(cancel);
	}
#else
	libpqsrv_cancel(conn, deadline);
#endif
}

#if PG_VERSION_NUM < 150000
#define pg_analyze_and_rewrite_withcb pg_analyze_and_rewrite_params
#endif

/* Coerces a function's last query to its result.  Do the columns make up a row? */
#if PG_VERSION_NUM < 170000
#define px_coerce_result(queries, type, row)                                             \
	check_sql_fn_retval(list_make1(queries), type, row, true, NULL)
#elif PG_VERSION_NUM < 180000
#define px_coerce_result(queries, type, row)                                             \
	check_sql_fn_retval(list_make1(queries), type, row, PROKIND_FUNCTION, true, NULL)
#else
#define px_coerce_result(queries, type, row)                                             \
	check_sql_fn_retval(list_make1(queries), type, row, PROKIND_FUNCTION, true)
#endif

#if PG_VERSION_NUM < 160000
#define px_may_execute(function)                                                         \
	(pg_proc_aclcheck(function, GetUserId(), ACL_EXECUTE) == ACLCHECK_OK)
#define px_may_access_tables(statement) ExecCheckRTPerms((statement)->rtable, false)
#else
#define px_may_execute(function)                                                         \
	(object_aclcheck(ProcedureRelationId, function, GetUserId(), ACL_EXECUTE) ==         \
	 ACLCHECK_OK)
#define px_may_access_tables(statement)                                                  \
	ExecCheckPermissions((statement)->rtable, (statement)->permInfos, false)
#endif

/* The owner of the view that a foreign scan is read through, if any. */
#if PG_VERSION_NUM < 160000
#define px_check_as_user(scan, rtable)                                                   \
	(rt_fetch(bms_next_member((scan)->fs_relids, -1), rtable)->checkAsUser)
#else
#define px_check_as_user(scan, rtable) ((scan)->checkAsUser)
#endif

/* Where a range table entry keeps GROUP BY's expressions, or NULL. */
#if PG_VERSION_NUM < 180000
#define px_group_expressions(rte) NULL
#else
#define px_group_expressions(rte) (&(rte)->groupexprs)
#endif

/* The user whose mapping a foreign table is written through. */
static inline Oid
px_writing_user(ResultRelInfo *table, EState *estate)
{
#if PG_VERSION_NUM < 160000
	Index index = table->ri_RangeTableIndex > 0
					  ? table->ri_RangeTableIndex
					  : table->ri_RootResultRelInfo->ri_RangeTableIndex;
	Oid view_owner = exec_rt_fetch(index, estate)->checkAsUser;

	return OidIsValid(view_owner) ? view_owner : GetUserId();
#else
	return ExecGetResultRelCheckAsUser(table, estate);
#endif
}

#if PG_VERSION_NUM < 160000
#define px_set_processed_groups(root, clauses) ((void) 0)
#define px_group_pathkeys(root) ((root)->group_pathkeys)
#define px_expect_unsorted_input(call) ((void) 0)
#define px_beneath_joins(expr, rel) (expr)
#define px_above_joins(expr, rel) (expr)
#else
#define px_set_processed_groups(root, clauses) ((root)->processed_groupClause = (clauses))

/*
 * From 16 on, core may sort the input for a DISTINCT aggregate as well as for the
 * groups.
 */
#define px_group_pathkeys(root)                                                          \
	list_copy_head((root)->group_pathkeys, (root)->num_groupby_pathkeys)
#define px_expect_unsorted_input(call) ((call)->aggpresorted = false)

/* From 16 on, a Var says which outer joins may have made it null. */
#define px_beneath_joins(expr, rel)                                                      \
	remove_nulling_relids(expr, (rel)->nulling_relids,                                   \
						  bms_difference(pull_varnos(NULL, expr), (rel)->relids))
#define px_above_joins(expr, rel)                                                        \
	add_nulling_relids(expr, (rel)->relids, (rel)->nulling_relids)
#endif

#endif /* PX_COMPAT_H */
