/*
 * exec.h
 *	  Installs the executor's side of pxrescan.
 */
#ifndef PX_EXEC_H
#define PX_EXEC_H

extern void px_register_read_ahead(void);
extern void px_register_rescan(void);
extern void px_register_notes(void);
extern void px_watch_activity(void);

#endif /* PX_EXEC_H */
