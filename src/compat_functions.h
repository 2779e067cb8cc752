/*
 * compat_functions.h
 *	  The differences between PostgreSQL versions that concern SQL functions.
 */
#ifndef PX_COMPAT_FUNCTIONS_H
#define PX_COMPAT_FUNCTIONS_H

#include "catalog/pg_proc.h"
#include "executor/executor.h"
#include "executor/functions.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "tcop/tcopprot.h"
#include "utils/acl.h"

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
#define px_planned_check_as_user(scan, statement)                                        \
	(rt_fetch(bms_next_member((scan)->fs_relids, -1), (statement)->rtable)->checkAsUser)
#else
#define px_may_execute(function)                                                         \
	(object_aclcheck(ProcedureRelationId, function, GetUserId(), ACL_EXECUTE) ==         \
	 ACLCHECK_OK)
#define px_may_access_tables(statement)                                                  \
	ExecCheckPermissions((statement)->rtable, (statement)->permInfos, false)
#define px_planned_check_as_user(scan, statement) ((scan)->checkAsUser)
#endif

/* Where a range table entry keeps GROUP BY's expressions, or NULL. */
#if PG_VERSION_NUM < 180000
#define px_group_expressions(rte) NULL
#else
#define px_group_expressions(rte) (&(rte)->groupexprs)
#endif

#endif /* PX_COMPAT_FUNCTIONS_H */
