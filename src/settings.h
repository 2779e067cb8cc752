/*
 * settings.h
 *	  Defines the pxrescan.* settings, and says which servers and tables they exclude.
 */
#ifndef PX_SETTINGS_H
#define PX_SETTINGS_H

#include "nodes/pg_list.h"

#define PX_DEFAULT_BATCH_SIZE 1000

extern bool px_enabled;
extern bool px_enable_batch_join;
extern bool px_enable_px_batch_rescan;
extern bool px_enable_bc2host;
extern bool px_enable_pull;
extern bool px_enable_shard_work;
extern bool px_enable_pipelining;
extern bool px_enable_batch_writes;
extern bool px_enable_filters;
extern bool px_enable_function_lookups;
extern bool px_enable_statistics;
extern bool px_explain_remote;
extern bool px_explain_skipped;
extern bool px_debug_force_broadcast;
extern int px_batch_size;
extern int px_broadcast_size;
extern int px_facts_lifetime;
extern char *px_exclude_servers;
extern char *px_exclude_tables;

extern void px_define_settings(void);
extern Size px_work_mem(void);
extern bool px_parse_names(const char *text, int max_parts, List **names);

extern bool px_name_covers_table(const List *name, Oid relid);
extern bool px_server_is_excluded(Oid serverid);
extern bool px_table_is_excluded(Oid relid);
extern bool px_is_left_to_stock(Oid table);

#endif /* PX_SETTINGS_H */
