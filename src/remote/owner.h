/*
 * owner.h
 *	  Whether a server is pxrescan's or postgres_fdw's in this transaction.
 */
#ifndef PX_OWNER_H
#define PX_OWNER_H

extern void px_watch_owners(void);
extern bool px_handles_server(Oid serverid);
extern bool px_claim_server(Oid serverid);
extern bool px_may_handle_servers(void);
extern bool px_knows_options_of(Oid serverid);
extern bool px_is_unsupported_server(Oid serverid);
extern void px_note_unsupported_server(Oid serverid);
extern void px_refuse_outdated_plan(Oid serverid);

#endif /* PX_OWNER_H */
