/*
 * exclude.h
 *	  The servers and tables that an administrator has told pxrescan to leave alone.
 */
#ifndef PX_EXCLUDE_H
#define PX_EXCLUDE_H

#include "nodes/pg_list.h"

extern bool px_name_covers_table(const List *name, Oid relid);
extern bool px_server_is_excluded(Oid serverid);
extern bool px_handles_server(Oid serverid);
extern bool px_may_handle_servers(void);
extern bool px_table_is_excluded(Oid relid);
extern bool px_is_left_to_stock(Oid table);

#endif /* PX_EXCLUDE_H */
