/*
 * label.h
 *	  Tests of an enum column, in a form that postgres_fdw sends.
 */
#ifndef PX_LABEL_H
#define PX_LABEL_H

#include "nodes/primnodes.h"

extern void px_watch_labels(void);
extern const Var *px_tested_enum(const Expr *test);
extern Expr *px_mask_enum(Expr *expr, Expr **value);
extern Expr *px_rewrite_label_test(const Expr *test, bool labels_agree);
extern bool px_is_masked(Node *expr);

#endif /* PX_LABEL_H */
