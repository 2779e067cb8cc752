/*
 * stock.h
 *	  What postgres_fdw sends, and the form in which it does.
 */
#ifndef PX_STOCK_H
#define PX_STOCK_H

#include "nodes/pathnodes.h"

extern bool px_stock_would_send(Node *expr, Relids own, Oid serverid);
extern bool px_reads_clock(const Node *expr);
extern bool px_has_stock_clauses(const Query *query);
extern bool px_stock_would_run(Query *query, Oid serverid, List **computed);
extern bool px_stock_sorts_for_limit(const Query *query, double rows);
extern bool px_case_is_printable(const CaseExpr *choice);
extern Node *px_without_type(const Const *literal);
extern Node *px_in_stock_form(Node *expr);
extern Oid px_extension_of(Oid catalog, Oid object);

#endif /* PX_STOCK_H */
