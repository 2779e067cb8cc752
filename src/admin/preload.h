/*
 * preload.h
 *	  Whether new connections load the library, and how to change that.
 */
#ifndef PX_PRELOAD_H
#define PX_PRELOAD_H

extern const char *px_preloading_setting(void);
extern char *px_command_to_preload(void);
extern void px_watch_for_drop(void);

#endif /* PX_PRELOAD_H */
