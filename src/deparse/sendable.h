/*
 * sendable.h
 *	  The one test of what may be sent to a shard.
 */
#ifndef PX_SENDABLE_H
#define PX_SENDABLE_H

#include "nodes/parsenodes.h"

#include "deparse/functions.h"

/* A range table entry's column.  The entry is known by its eref, which copies share. */
typedef struct PxColumn
{
	const Alias *entry;
	AttrNumber attno;
} PxColumn;

/* A table that a query reads or writes. */
typedef struct PxTableUse
{
	RangeTblEntry *rte;
	Node *privileges; /* see px_privileges_of() */
	Oid owner;		  /* of the view that it is read through, if any */
	CmdType command;  /* of which it is the target, or CMD_SELECT */
	List *computed;	  /* the attributes that the shard computes with */
	List *returned;	  /* those that it only returns */
	List *filtered;	  /* those in conditions that go as postgres_fdw sends them */
} PxTableUse;

/* What it takes to send something.  Only sendable.c writes these. */
typedef struct PxNeeds
{
	const char *cause; /* names a part that cannot be sent at all; NULL if none */

	List *tables;	  /* of PxTableUse */
	List *functions;  /* the built-in ones that the shard must have */
	List *extensions; /* that the server's "extensions" option must name */
	PxPortability portability;
	int oldest_major;  /* that has its syntax; 0 if any server that stock can use has */
	bool uses_order;   /* of strings or of an enum */
	bool sends_text;   /* which the shard's encoding might lack */
	bool hides_rows;   /* by a policy or a security barrier */
	bool may_fail;	   /* in a part that the shard could apply to a hidden row */
	bool makes_nulls;  /* by an outer join or grouping sets */
	bool reads_domain; /* computes with a column of one */
} PxNeeds;

extern bool px_has_own_privileges(Oid function);
extern bool px_is_assigned_untyped(const Query *write, const Node *value);
extern bool px_needs_check(const PxNeeds *needs);
extern bool px_assigns_proposed_value(const OnConflictExpr *clause,
									  const TargetEntry *assignment);
extern PxNeeds px_examine_query(Query *query, const List *as_stock);
extern PxNeeds px_examine_stock_query(Query *query);
extern PxNeeds px_examine_for_level(Node *expr, Query *level);
extern PxNeeds px_examine_conflict_clause(const OnConflictExpr *clause, Query *insert);
extern PxNeeds px_examine_order(Node *key, const SortGroupClause *clause, Query *level);

#endif /* PX_SENDABLE_H */
