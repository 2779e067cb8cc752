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

/* Remembers the scans that were printed last, since a table's partitions are alike. */
typedef struct PxPrinter
{
	List *queries;
	List *templates;
} PxPrinter;

extern PxTemplate *px_print_query(Query *query, const List *as_stock);
extern char *px_print_scan(PxPrinter *printer, Query *query, const List *as_stock,
						   const char *source);
extern char *px_print_with_gaps(Node *expr, int nparams, List **gaps);
extern char *px_fill_template(const PxTemplate *template, const List *sources);
extern char *px_print_partitions(const PxGap *gap, Oid table, const List *partitions);

#endif /* PX_PRINT_H */
