/*
 * reasons.h
 *	  Why a foreign scan is not batched, as pxrescan.explain_skipped words it.
 *
 * These are only shown: nothing is decided by them.  docs/reasons.md explains each, and
 * t/reasons.pl keeps the two in step.
 */
#ifndef PX_REASONS_H
#define PX_REASONS_H

#include "nodes/pathnodes.h"

/* the statement */
#define PX_DISABLED "pxrescan.enabled is off"
#define PX_WRITES_DISABLED "pxrescan.enable_batch_writes is off"
#define PX_OLD_MINOR "this minor version of PostgreSQL could crash in rechecking a row"
#define PX_GAVE_UP "no plan was found in which it can be batched"

/* the table */
#define PX_SERVER_EXCLUDED "the server is in pxrescan.exclude_servers"
#define PX_SERVER_NOT_HANDLED "postgres_fdw has the server for this transaction"
#define PX_TABLE_EXCLUDED "the table is in pxrescan.exclude_tables"
#define PX_LOCKED "a batch could lock rows that stock does not"
#define PX_NOT_LOCKABLE                                                                  \
	"its rows are written or locked, and it is a view, has policies or may not be updated"
#define PX_OLD_SHARD "the remote server is not PostgreSQL 11 or later"
#define PX_NEWER_FUNCTION "the remote server is too old for a function"
#define PX_NOT_DESCRIBED "the remote server would not describe the table"
#define PX_VOLATILE_VIEW "the remote relation calls a volatile function"
#define PX_VOLATILE_FILTER "a filter calls a volatile function"
#define PX_VOLATILE_DOMAIN "a column's domain calls a volatile function"

/* a condition, or the rest of a query, that stays local */
#define PX_FILTERS_DISABLED "pxrescan.enable_filters is off"
#define PX_NOT_PORTABLE "it might mean something else on the remote server"
#define PX_EXTENSION_NOT_LISTED                                                          \
	"the server's extensions option does not name an extension"
#define PX_COLUMN_DIFFERS "a column is declared differently from the remote one"
#define PX_SERVER_DIFFERS "the remote database has another locale, encoding or version"
#define PX_NO_TIME_ZONE "it depends on the time zone, which cannot be set for this scan"
#define PX_MAY_LEAK "it could raise an error on a row that a policy or a barrier hides"
#define PX_FILTER_HAS_SUBQUERY "it holds a subquery"
#define PX_TOO_MANY_FILTERS "the table is too small for so many filters"
#define PX_FILTER_MAY_FAIL                                                               \
	"it could raise an error on a row that a local condition rules out"
#define PX_FILTER_REPLACED                                                               \
	"a value raised an error, or a column or function proved to differ remotely"
#define PX_FILTER_CHANGES "the statement could change its value"

/* a pull */
#define PX_NO_KEYS "no join or subquery supplies keys"
#define PX_NOT_SHIPPABLE "no join condition can be sent to the remote server"
#define PX_MISDECLARED "a key column is declared differently from the remote one"
#define PX_NO_INDEX "there is no remote index on the key, so a pull is cheaper"
#define PX_PULL_IS_CHEAPER "a pull is cheaper"
#define PX_DRIVES_JOIN "its own rows are the keys of a join"
#define PX_PUSHED_DOWN "the remote server runs the join or the aggregate itself"
#define PX_IS_SENT_TABLES "small tables are broadcast to it"

/* a rescan */
#define PX_MODE_DISABLED "its mode is switched off by a pxrescan.enable setting"
#define PX_VOLATILE "the driving rows come through a volatile function or a row lock"
#define PX_CHANGES_INPUT                                                                 \
	"a volatile function or a trigger could change later driving rows"
#define PX_MAY_STOP                                                                      \
	"the query may stop early, and a later driving row could raise an error"
#define PX_CURSOR "the cursor may move backward or be named in WHERE CURRENT OF"
#define PX_SEES_WRITES "the statement writes to its server between two of its rows"
#define PX_MAY_BE_OVERTAKEN "a write could come between two of its batches"
#define PX_KEY_FROM_SUBQUERY "its key is the result of another subquery"
#define PX_NO_LOOP "rows cannot be read ahead where the subquery stands"

/* a write that goes row by row */
#define PX_SEES_EARLIER_ROWS "something could look at the shard between two rows"
#define PX_VOLATILE_AROUND_WRITE "volatile functions run both before and after each row"
#define PX_OTHER_PARTITIONS "some partitions are local, or are not handled by pxrescan"

extern const char *px_because(const char *reason, const char *cause);
extern const char *px_reason_for_stock_server(Oid serverid, bool is_unsupported);
extern const char *px_exclusion_of(Oid table, Oid serverid);
extern const char *px_print_condition(const PlannerInfo *root, Node *condition);

#endif /* PX_REASONS_H */
