/*
 * deparsed.h
 *	  Edits to the SQL that postgres_fdw has deparsed.
 */
#ifndef PX_DEPARSED_H
#define PX_DEPARSED_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

extern char *px_replace_params(const char *sql, const List *replacements);
extern void px_append_rebound(StringInfo out, const char *sql, const char *alias,
							  const List *positions);

#endif /* PX_DEPARSED_H */
