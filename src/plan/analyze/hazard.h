/*
 * hazard.h
 *	  The ways in which computing a row too early could be noticed.
 */
#ifndef PX_HAZARD_H
#define PX_HAZARD_H

#include "nodes/plannodes.h"

#define PX_HAZARD_FAILS 0x01	/* it may raise an error, or never come */
#define PX_HAZARD_VOLATILE 0x02 /* it has side effects */
#define PX_HAZARD_MUTABLE 0x04	/* it depends on settings or on remote data */
#define PX_HAZARD_MEDDLES 0x08	/* it may change settings or remote data */

extern int px_expression_hazards(Node *expr);
extern int px_driving_hazards(const PlannedStmt *statement, Plan *plan,
							  bool of_plain_join);
extern bool px_statement_meddles(const PlannedStmt *statement);

#endif /* PX_HAZARD_H */
