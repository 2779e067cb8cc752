/*
 * side_effects.h
 *	  The ways in which computing an expression too early could be noticed.
 */
#ifndef PX_SIDE_EFFECTS_H
#define PX_SIDE_EFFECTS_H

#include "nodes/plannodes.h"
#include "nodes/primnodes.h"

#define PX_EFFECT_FAILS 0x01	/* it may raise an error, or never come */
#define PX_EFFECT_MUTABLE 0x02	/* it depends on settings or on remote data */
#define PX_EFFECT_VOLATILE 0x04 /* it has side effects, or may give another result */
#define PX_EFFECT_SETS 0x08		/* one of them may be to change a setting */
#define PX_EFFECT_WRITES 0x10	/* or to write to a foreign table */
#define PX_EVERY_EFFECT 0x1f

typedef bits8 PxSideEffects;

/* What an expression does itself, and what it leaves to other plans. */
typedef struct PxExprReport
{
	PxSideEffects effects;
	List *subplans;
	Bitmapset *conditional_params; /* PARAM_EXEC ids that only some rows may read */
} PxExprReport;

/* The search for a side effect's cause, for EXPLAIN. */
typedef struct PxCause
{
	PxSideEffects effect;
	const char *name; /* NULL until one is found */
} PxCause;

extern bool px_node_may_fail(Node *node);
extern const char *px_name_node(const Node *node);
extern PxExprReport px_examine_expression(Node *expr, bool aggregates_are_done);
extern PxSideEffects px_expression_effects(Node *expr);
extern void px_find_cause(Node *expr, PxCause *cause);
extern PxSideEffects px_conversion_effects(Node *expr);
extern PxSideEffects px_domain_effects(const Node *node);
extern bool px_needs_at_once(const Plan *plan, const SubPlan *init);
extern bool px_is_value(Node *expr);
extern bool px_can_compute_ahead(Node *expr);

#endif /* PX_SIDE_EFFECTS_H */
