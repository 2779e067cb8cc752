/*
 * print.h
 *	  Prints a closed query as SQL for any of the shards.
 */
#ifndef PX_PRINT_H
#define PX_PRINT_H

#include "nodes/parsenodes.h"

/* The place of one table in the SQL. */
typedef struct PxGap
{
	const char *before; /* the text since the last gap */
	const Alias *entry; /* the eref of its range table entry */
	List *columns;		/* the names, as Strings, by which the SQL reads them */
	List *attnos;		/* of those */
} PxGap;

typedef struct PxTemplate
{
	List *gaps;
	const char *after; /* the last */
} PxTemplate;

extern PxTemplate *px_print_query(Query *query, const List *as_stock);
extern PxTemplate *px_print_scan(Query *query, const List *as_stock);
extern char *px_print_with_gaps(Node *expr, int nparams, List **gaps);
extern char *px_fill_template(const PxTemplate *template, const List *sources);
extern char *px_print_partitions(const PxGap *gap, Oid table, const List *partitions);

#endif /* PX_PRINT_H */
