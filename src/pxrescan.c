/*
 * pxrescan.c
 *	  Loads the extension.
 *
 * The library may be loaded at server start, as a connection begins, or by LOAD in the
 * middle of a transaction.  So nothing that is called from here may need a transaction,
 * or assume that there is none.  The extension's SQL objects need not exist.
 *
 * docs/architecture.md is the map to the rest.
 */
#include "postgres.h"

#include "fmgr.h"
#include "utils/plancache.h"

#include "admin/connections.h"
#include "admin/preload.h"
#include "executor/activity.h"
#include "executor/broadcast_node.h"
#include "executor/foreign_scan.h"
#include "executor/lock.h"
#include "executor/read_ahead.h"
#include "executor/rescan.h"
#include "executor/snapshot.h"
#include "executor/startup.h"
#include "executor/write.h"
#include "nodes.h"
#include "planner/planner.h"
#include "planner/write_effects.h"
#include "remote/lock_waits.h"
#include "remote/owner.h"
#include "remote/recovery.h"
#include "remote/shared_cache.h"
#include "remote/transaction.h"
#include "remote/xact.h"
#include "settings.h"
#include "stats.h"

PG_MODULE_MAGIC;

PGDLLEXPORT void _PG_init(void);

/* Installs every hook.  It contacts no server. */
void
_PG_init(void)
{
	static const PxSharedBlock *const blocks[] = {&px_stats_block, &px_waits_block,
												  &px_recovery_block, &px_cache_block,
												  &px_statements_block};

	/* First, since a load that fails here may be tried again. */
	px_share_blocks(blocks, lengthof(blocks));
	px_init_stats();
	px_watch_statements();
	px_define_settings();
	px_register_nodes();

	px_register_read_ahead();
	px_register_rescan();
	px_register_notes();
	px_register_write();
	px_register_lock();
	px_register_broadcast();
	px_hook_scans();
	px_wrap_connection_functions();
	px_hook_copy(px_can_defer_copy);
	px_watch_activity();
	px_watch_snapshots();
	px_watch_owners();
	px_watch_transactions();
	px_watch_endings();

	px_hook_planner();
	px_watch_for_drop();

	/* Statements that were prepared before now are to be batched too. */
	ResetPlanCache();
}
