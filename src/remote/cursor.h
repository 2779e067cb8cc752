/*
 * cursor.h
 *	  A remote cursor of pxrescan's own.
 */
#ifndef PX_CURSOR_H
#define PX_CURSOR_H

#include "fdw/scan.h"

typedef struct PxCursor PxCursor;

extern PxCursor *px_open_cursor(const PxFdwScan *scan, const char *sql, int nparams,
								const char **params, int ncolumns);
extern const char *px_next_cursor_row(PxCursor *cursor);
extern void px_close_cursor(PxCursor *cursor);

#endif /* PX_CURSOR_H */
