/*
 * compat.h
 *	  Every difference between the PostgreSQL versions that pxrescan supports.
 */
#ifndef PX_COMPAT_H
#define PX_COMPAT_H

#include "access/htup_details.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "catalog/pg_database.h"
#include "catalog/pg_proc.h"
#include "commands/explain.h"
#include "executor/execPartition.h"
#include "executor/executor.h"
#include "executor/functions.h"
#include "funcapi.h"
#include "libpq-fe.h"
#include "libpq/libpq-be.h"
#include "miscadmin.h"
#include "nodes/pathnodes.h"
#include "optimizer/optimizer.h"
#include "parser/parse_relation.h"
#include "parser/parsetree.h"
#include "partitioning/partprune.h"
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
#include "common/base64.h"
#endif

#if PG_VERSION_NUM < 150000
#define MarkGUCPrefixReserved(prefix) EmitWarningsOnPlaceholders(prefix)
#define makeBoolean(value) makeInteger(value)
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

#if PG_VERSION_NUM < 150000
#define PX_HAS_MERGE 0
#define px_is_merge(query) false
#else
#define PX_HAS_MERGE 1
#define px_is_merge(query) ((query)->commandType == CMD_MERGE)
#endif

/* The rows that a WHEN clause of a MERGE is for, as 17 numbers them. */
typedef enum PxMatchKind
{
	PX_MATCHED,
	PX_NOT_MATCHED_BY_SOURCE,
	PX_NOT_MATCHED_BY_TARGET
} PxMatchKind;

/* Once the join has been made, its condition is kept only if a row may have no source. */
#if PG_VERSION_NUM < 170000
#define px_match_kind_of(action)                                                         \
	((action)->matched ? PX_MATCHED : PX_NOT_MATCHED_BY_TARGET)
#define px_merge_join_condition(query) NULL
#define px_is_merge_action_call(node) false
#define px_forget_merge(query) ((query)->mergeActionList = NIL)
#else
#define px_match_kind_of(action) ((PxMatchKind) (action)->matchKind)
#define px_merge_join_condition(query) ((query)->mergeJoinCondition)
#define px_is_merge_action_call(node) IsA(node, MergeSupportFunc)
#define px_forget_merge(query)                                                           \
	((query)->mergeActionList = NIL, (query)->mergeJoinCondition = NULL,                 \
	 (query)->mergeTargetRelation = 0)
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

/*
 * Before 18.6, a ModifyTable whose partitions are pruned at executor start gives the rest
 * one another's remote SQL.  So it is made to keep them all, as earlier versions do.
 */
static inline void
px_keep_targets(PlannedStmt *statement, const ModifyTable *writer, int minor)
{
#if PG_VERSION_NUM >= 180000
	ListCell *lc;

	foreach(lc, minor < 6 ? writer->resultRelations : NIL)
		statement->unprunableRelids =
			bms_add_member(statement->unprunableRelids, lfirst_int(lc));
#endif
}

/* Of the server that is running, which need not be the one that we were built for. */
static inline int
px_minor_version(void)
{
	return pg_strtoint32(GetConfigOption("server_version_num", false, false)) % 10000;
}

/* Before 16 it could also make placeholders, which no caller of ours wants. */
#if PG_VERSION_NUM < 160000
#define px_add_vars_to_targetlist(root, vars, where)                                     \
	add_vars_to_targetlist(root, vars, where, false)
#else
#define px_add_vars_to_targetlist add_vars_to_targetlist
#endif

/* Before this minor version, EvalPlanQual crashes on a remote join or aggregate. */
#define PX_OLDEST_SAFE_MINOR (((const int[]){20, 15, 11, 7, 1})[PG_MAJORVERSION_NUM - 14])

/* The timeline that WAL is being written on. */
#if PG_VERSION_NUM < 150000
#define px_current_timeline() (RecoveryInProgress() ? 0 : ThisTimeLineID)
#else
#define px_current_timeline() GetWALInsertionTimeLine()
#endif

/* Has postgres_fdw a setting for application_name, and escapes in it? */
#define PX_EXPANDS_APPLICATION_NAME (PG_VERSION_NUM >= 150000)

/* Worded as postgres_fdw words it, for those who match on the message. */
#if PG_VERSION_NUM < 160000
#define PX_PASSWORD_IS_REQUIRED "password is required"
#else
#define PX_PASSWORD_IS_REQUIRED "password or GSSAPI delegated credentials required"
#endif

/* The GSSAPI credentials that our own client may have delegated. */
#if PG_VERSION_NUM >= 160000 && defined(ENABLE_GSS)
#define px_has_delegated_credentials() be_gssapi_get_delegation(MyProcPort)
#define px_used_delegated_credentials(conn)                                              \
	(PQconnectionUsedGSSAPI(conn) && px_has_delegated_credentials())
#else
#define px_has_delegated_credentials() false
#define px_used_delegated_credentials(conn) false
#endif

/* Gets the keys with which our own client logged in, in base64, if it used SCRAM. */
static inline bool
px_get_scram_keys(char **client_key, char **server_key)
{
#if PG_VERSION_NUM < 180000
	*client_key = *server_key = NULL;
	return false;
#else
	int room = pg_b64_enc_len(SCRAM_MAX_KEY_LEN);

	*client_key = palloc0(room + 1);
	*server_key = palloc0(room + 1);
	return MyProcPort != NULL && MyProcPort->has_scram_keys &&
		   pg_b64_encode(MyProcPort->scram_ClientKey, SCRAM_MAX_KEY_LEN, *client_key,
						 room) > 0 &&
		   pg_b64_encode(MyProcPort->scram_ServerKey, SCRAM_MAX_KEY_LEN, *server_key,
						 room) > 0;
#endif
}

/* Does each statement parse afresh the SQL functions that it calls? */
#define PX_REPARSES_FUNCTIONS (PG_VERSION_NUM < 180000)

/* The btree strategy by which a path key is sorted. */
#if PG_VERSION_NUM < 180000
#define px_strategy_of(pathkey) ((pathkey)->pk_strategy)
#else
#define px_strategy_of(pathkey)                                                          \
	((pathkey)->pk_cmptype == COMPARE_LT ? BTLessStrategyNumber : BTGreaterStrategyNumber)
#endif

/* Does postgres_fdw send a CASE? */
#define PX_STOCK_SENDS_CASE (PG_VERSION_NUM >= 150000)

/* Only some versions have a name for it. */
#define PX_POSIX_COLLATION_OID 951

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

/* A set that has our latch and the postmaster in it, and room for the sockets. */
static inline WaitEventSet *
px_create_wait_set(int nsockets)
{
#if PG_VERSION_NUM < 170000
	WaitEventSet *set = CreateWaitEventSet(TopMemoryContext, nsockets + 2);
#else
	WaitEventSet *set = CreateWaitEventSet(NULL, nsockets + 2);
#endif

	AddWaitEventToSet(set, WL_LATCH_SET, PGINVALID_SOCKET, MyLatch, NULL);
	if (IsUnderPostmaster)
		AddWaitEventToSet(set, WL_EXIT_ON_PM_DEATH, PGINVALID_SOCKET, NULL, NULL);
	return set;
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
#define px_owns_table(table) pg_class_ownercheck(table, GetUserId())
#define px_may_access_tables(statement) ExecCheckRTPerms((statement)->rtable, false)
#else
#define px_may_execute(function)                                                         \
	(object_aclcheck(ProcedureRelationId, function, GetUserId(), ACL_EXECUTE) ==         \
	 ACLCHECK_OK)
#define px_owns_table(table) object_ownercheck(RelationRelationId, table, GetUserId())
#define px_may_access_tables(statement)                                                  \
	ExecCheckPermissions((statement)->rtable, (statement)->permInfos, false)
#endif

/* Readies a function to return its rows in a tuplestore. */
static inline ReturnSetInfo *
px_begin_result_set(FunctionCallInfo fcinfo)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;

#if PG_VERSION_NUM < 150000
	MemoryContext caller = MemoryContextSwitchTo(result->econtext->ecxt_per_query_memory);

	get_call_result_type(fcinfo, NULL, &result->setDesc);
	result->returnMode = SFRM_Materialize;
	result->setResult = tuplestore_begin_heap(true, false, work_mem);
	MemoryContextSwitchTo(caller);
#else
	InitMaterializedSRF(fcinfo, 0);
#endif
	return result;
}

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

/* From 16 on, a Var says which outer joins may have made it null. */
#if PG_VERSION_NUM < 160000
#define px_beneath_joins(expr, joins) (expr)
#define px_above_join(expr, entries, join) ((void) (entries), (Node *) (expr))
#define px_nulling_joins(var) NULL
#define px_set_nulling_joins(var, joins) ((void) (joins))
#define px_flatten_join_aliases(query, expr) flatten_join_alias_vars(query, expr)
#else
#define px_beneath_joins(expr, joins) remove_nulling_relids(expr, joins, NULL)
#define px_above_join(expr, entries, join)                                               \
	((entries) != NULL ? add_nulling_relids(expr, entries, bms_make_singleton(join))     \
					   : (Node *) (expr))
#define px_nulling_joins(var) ((var)->varnullingrels)
#define px_set_nulling_joins(var, joins) ((var)->varnullingrels = (joins))
#define px_flatten_join_aliases(query, expr) flatten_join_alias_vars(NULL, query, expr)
#endif

/* From 16 on, what an entry needs of privileges is kept beside the range table. */
#if PG_VERSION_NUM < 160000
#define px_privileges_of(query, rte) ((void) (query), (Node *) NULL)
#define px_owner_of_entry(query, rte) ((rte)->checkAsUser)
#define px_set_privileges(query, rte, privileges) ((void) 0)
#define px_copy_privileges(query, to, from) ((void) 0)
#define px_append_range_table(query, other)                                              \
	((query)->rtable = list_concat((query)->rtable, (other)->rtable))
#else
#define px_privileges_of(query, rte)                                                     \
	((rte)->perminfoindex > 0                                                            \
		 ? (Node *) getRTEPermissionInfo((query)->rteperminfos, rte)                     \
		 : NULL)
#define px_owner_of_entry(query, rte)                                                    \
	((rte)->perminfoindex > 0                                                            \
		 ? getRTEPermissionInfo((query)->rteperminfos, rte)->checkAsUser                 \
		 : InvalidOid)
#define px_set_privileges(query, rte, privileges)                                        \
	((query)->rteperminfos = list_make1(privileges), (rte)->perminfoindex = 1)
#define px_copy_privileges(query, to, from)                                              \
	((query)->rteperminfos =                                                             \
		 lappend((query)->rteperminfos, copyObject(px_privileges_of(query, from))),      \
	 (to)->perminfoindex = list_length((query)->rteperminfos))
#define px_append_range_table(query, other)                                              \
	((query)->rteperminfos = list_copy((query)->rteperminfos),                           \
	 CombineRangeTables(&(query)->rtable, &(query)->rteperminfos, (other)->rtable,       \
						(other)->rteperminfos))
#endif

/*
 * Adds an entry to a finished plan, and returns its index.  "privileges" is what
 * px_privileges_of() gave for it, or NULL.
 */
static inline int
px_add_to_range_table(PlannedStmt *statement, const RangeTblEntry *model,
					  Node *privileges)
{
	RangeTblEntry *rte =
		memcpy(palloc(sizeof(RangeTblEntry)), model, sizeof(RangeTblEntry));

	rte->subquery = NULL;
	rte->securityQuals = NIL;
	statement->rtable = lappend(statement->rtable, rte);
	statement->relationOids = lappend_oid(statement->relationOids, rte->relid);
#if PG_VERSION_NUM >= 160000
	if (privileges != NULL)
		statement->permInfos = lappend(statement->permInfos, copyObject(privileges));
	rte->perminfoindex = privileges != NULL ? list_length(statement->permInfos) : 0;
#endif
#if PG_VERSION_NUM >= 180000
	statement->unprunableRelids =
		bms_add_member(statement->unprunableRelids, list_length(statement->rtable));
#endif
	return list_length(statement->rtable);
}

/* Says which range table entries a scan reads, though core does not know of them. */
static inline void
px_set_tables_of_scan(ForeignScan *scan, Bitmapset *relids)
{
	scan->fs_relids = relids;
#if PG_VERSION_NUM >= 160000
	scan->fs_base_relids = relids;
#endif
}

/* Makes the least that core needs, to look at the query's expressions or tables. */
static inline PlannerInfo *
px_make_root(PlannerGlobal *glob, Query *query)
{
	PlannerInfo *root = makeNode(PlannerInfo);

	root->parse = query;
	root->glob = glob;
	root->query_level = 1;
	root->planner_cxt = CurrentMemoryContext;
	root->wt_param_id = -1;
#if PG_VERSION_NUM >= 160000
	root->join_domains = list_make1(makeNode(JoinDomain));
#endif
	return root;
}

#if PG_VERSION_NUM < 170000
#define px_plan_level(glob, query) subquery_planner(glob, query, NULL, false, 0)
#else
#define px_plan_level(glob, query) subquery_planner(glob, query, NULL, false, 0, NULL)
#endif

/* How an Append of these paths could prune at run time, or NULL. */
static inline PartitionPruneInfo *
px_make_prune_info(PlannerInfo *root, RelOptInfo *table, List *paths, List *clauses)
{
#if PG_VERSION_NUM < 180000
	return make_partition_pruneinfo(root, table, paths, clauses);
#else
	int index = make_partition_pruneinfo(root, table, paths, clauses);

	return index < 0 ? NULL : list_nth(root->partPruneInfos, index);
#endif
}

/* Gives that to an Append or a MergeAppend of a finished plan. */
#if PG_VERSION_NUM < 180000
#define px_set_prune_info(statement, plan, info) ((plan)->part_prune_info = (info))
#define px_keep_all_entries(table_info) ((void) 0)
#else
#define px_set_prune_info(statement, plan, info)                                         \
	((info)->relids = (plan)->apprelids,                                                 \
	 (plan)->part_prune_index = list_length((statement)->partPruneInfos),                \
	 (statement)->partPruneInfos = lappend((statement)->partPruneInfos, info))
#define px_keep_all_entries(table_info)                                                  \
	memset((table_info)->leafpart_rti_map, 0, (table_info)->nparts * sizeof(int))
#endif

/* From 18 on, a select list refers to GROUP BY's expressions through an entry. */
#if PG_VERSION_NUM < 180000
#define px_is_group_entry(rte) false
#define px_group_keys_of(rte) NIL
#define px_flatten_groups(query, expr) (expr)
#define px_forget_group_entry(query) ((void) 0)
#define px_names_old_or_new(var) false
#define px_forget_old_and_new(query) ((void) 0)
#else
#define px_is_group_entry(rte) ((rte)->rtekind == RTE_GROUP)
#define px_group_keys_of(rte) ((rte)->groupexprs)
#define px_flatten_groups(query, expr) flatten_group_exprs(NULL, query, expr)
#define px_forget_group_entry(query) ((query)->hasGroupRTE = false)
#define px_names_old_or_new(var) ((var)->varreturningtype != VAR_RETURNING_DEFAULT)
#define px_forget_old_and_new(query)                                                     \
	((query)->returningOldAlias = (query)->returningNewAlias = NULL)
#endif

#endif /* PX_COMPAT_H */
