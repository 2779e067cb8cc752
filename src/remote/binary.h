/*
 * binary.h
 *	  The types whose values may come from a server in binary.
 */
#ifndef PX_BINARY_H
#define PX_BINARY_H

#include "libpq-fe.h"

#include "access/tupdesc.h"

extern bool px_could_be_binary(const PGresult *result, TupleDesc tupdesc,
							   const List *attrs);
extern int px_text_offset(Oid type);
extern Datum px_receive_value(Form_pg_attribute column, const char *bytes, int length);

#endif /* PX_BINARY_H */
