/*
 * print.c
 *	  Prints a closed query as SQL for any of the shards.
 *
 * ruleutils does the printing, and is given a copy of the query that it prints as a shard
 * needs it.  It takes a table's name from our catalog, but that of a CTE from the range
 * table.  So each table becomes a CTE with a marker for its name, and the text is cut at
 * the markers into a template, whose gaps are filled for one shard after another.  A
 * marker is longer than any name can be.  The target of a write must stay a table, and is
 * found by its name and alias.
 *
 * A parameter prints as a bare $n, so it is given a cast.  Joins lose their USING, and
 * all entries get aliases of our own, so that nothing depends on the columns that a
 * remote table has besides, or on their order.
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "access/table.h"
#include "access/transam.h"
#include "catalog/pg_type.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "optimizer/tlist.h"
#include "parser/parser.h"
#include "parser/parsetree.h"
#include "rewrite/rewriteManip.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/plancache.h"
#include "utils/rel.h"
#include "utils/ruleutils.h"
#include "utils/syscache.h"

#include "compat.h"
#include "deparse/print.h"
#include "deparse/sendable.h"
#include "deparse/stock.h"
#include "exprs.h"
#include "options.h"
#include "remote/values.h"

#define MARKER "px_gap_0123456789_0123456789_0123456789_0123456789_0123456789_at_"

typedef struct Table
{
	PxGap gap;
	Oid relid;
	const char *target_alias; /* NULL unless it is written to */
} Table;

typedef struct Copy
{
	const List *as_stock;
	bool is_scan; /* of one table, whose columns go by their remote names */
	List *levels; /* the enclosing queries, innermost first */
	List *tables; /* a marker ends in its table's position here */
	int naliases;
	List **gaps; /* see px_print_with_gaps(); otherwise NULL */
	int nparams;
} Copy;

static Node *copy_for_printing(Node *node, void *arg);

/* Returns the table's position, adding it if it is new. */
static int
number_table(Copy *copy, const RangeTblEntry *rte)
{
	ListCell *lc;

	foreach(lc, copy->tables)
	{
		if (((Table *) lfirst(lc))->gap.entry == rte->eref)
			return foreach_current_index(lc);
	}
	copy->tables = lappend(copy->tables, palloc(sizeof(Table)));
	*(Table *) llast(copy->tables) = (Table){{.entry = rte->eref}, rte->relid};
	return list_length(copy->tables) - 1;
}

static Table *
table_of(Copy *copy, const RangeTblEntry *rte)
{
	int number = number_table(copy, rte);

	return list_nth(copy->tables, number);
}

static char *
remote_column_name(Oid table, const char *local_name)
{
	AttrNumber attno = get_attnum(table, local_name);
	DefElem *option =
		attno > 0 ? px_find_option(GetForeignColumnOptions(table, attno), "column_name")
				  : NULL;

	return option != NULL ? strVal(option->arg) : pstrdup(local_name);
}

/* A marker has only the columns that are read.  Two of ours may be one remote column. */
static AttrNumber
number_column(Copy *copy, const RangeTblEntry *rte, AttrNumber attno)
{
	PxGap *gap = &table_of(copy, rte)->gap;
	char *name = get_attname(rte->relid, attno, false);
	ListCell *lc;

	if (copy->is_scan && px_declaration_of(rte->relid).renames_columns)
		name = remote_column_name(rte->relid, name);
	foreach(lc, gap->columns)
	{
		if (strcmp(strVal(lfirst(lc)), name) == 0)
			return (AttrNumber) (foreach_current_index(lc) + 1);
	}
	gap->columns = lappend(gap->columns, makeString(name));
	gap->attnos = lappend_int(gap->attnos, attno);
	return (AttrNumber) list_length(gap->columns);
}

static bool
is_proposed_row(const Query *query, int index)
{
	return query->onConflict != NULL && index == query->onConflict->exclRelIndex;
}

static Node *
copy_var(Copy *copy, const Var *var)
{
	const Query *level = list_nth(copy->levels, (int) var->varlevelsup);
	const RangeTblEntry *rte = rt_fetch(var->varno, level->rtable);
	AttrNumber attno = var->varattno;

	if (rte->rtekind == RTE_RELATION && (int) var->varno != level->resultRelation &&
		!is_proposed_row(level, (int) var->varno))
		attno = number_column(copy, rte, attno);
	return (Node *) makeVar((int) var->varno, attno, var->vartype, var->vartypmod,
							var->varcollid, var->varlevelsup);
}

/* The planner has made a RelabelType of each COLLATE. */
static Node *
copy_relabel(Copy *copy, RelabelType *relabel)
{
	Node *arg = (Node *) relabel->arg;
	CollateExpr *collate;

	if (!OidIsValid(relabel->resultcollid) || relabel->resultcollid == exprCollation(arg))
		return expression_tree_mutator((Node *) relabel, copy_for_printing, copy);
	collate = makeNode(CollateExpr);
	collate->arg =
		(Expr *) expression_tree_mutator((Node *) relabel, copy_for_printing, copy);
	collate->collOid = relabel->resultcollid;
	collate->location = -1;
	return (Node *) collate;
}

static List *
numbered_names(int count)
{
	List *names = NIL;

	for (int i = 1; i <= count; i++)
		names = lappend(names, makeString(psprintf("c%d", i)));
	return names;
}

static List *
numbers_up_to(int count)
{
	List *numbers = NIL;

	for (int i = 1; i <= count; i++)
		numbers = lappend_int(numbers, i);
	return numbers;
}

static char *
new_alias(Copy *copy)
{
	return psprintf("r%d", ++copy->naliases);
}

static RangeTblEntry *
make_marker(Copy *copy, const RangeTblEntry *table, List *columns)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);

	rte->rtekind = RTE_CTE;
	rte->ctename = psprintf(MARKER "%d", number_table(copy, table));
	rte->eref = makeAlias(copy->is_scan ? rte->ctename : new_alias(copy), columns);
	rte->inFromCl = true;
	return rte;
}

static void
name_by_position(Copy *copy, RangeTblEntry *rte)
{
	rte->alias = rte->eref =
		makeAlias(new_alias(copy), numbered_names(list_length(rte->eref->colnames)));
}

/* ruleutils leaves policies out.  They become the WHERE clause of a subquery. */
static RangeTblEntry *
apply_policies(Copy *copy, RangeTblEntry *marker, List *policies, int index)
{
	Query *query = px_make_select();
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	ListCell *lc;

	query->rtable = list_make1(marker);
	query->jointree =
		makeFromExpr(list_make1(px_make_from_item(1)), px_make_quals(policies));
	ChangeVarNodes(query->jointree->quals, index, 1, 0);
	IncrementVarSublevelsUp(query->jointree->quals, 1, 1);
	foreach(lc, marker->eref->colnames)
	{
		AttrNumber attno = (AttrNumber) (foreach_current_index(lc) + 1);

		query->targetList = lappend(
			query->targetList,
			makeTargetEntry((Expr *) makeVar(1, attno, UNKNOWNOID, -1, InvalidOid, 0),
							attno, strVal(lfirst(lc)), false));
	}
	rte->rtekind = RTE_SUBQUERY;
	rte->subquery = query;
	rte->alias = makeAlias(new_alias(copy), NIL);
	rte->eref = makeAlias(rte->alias->aliasname, marker->eref->colnames);
	rte->inFromCl = true;
	return rte;
}

/* To be called when all of the level's columns have been numbered. */
static RangeTblEntry *
finish_entry(Copy *copy, Query *query, int index, Relids in_from)
{
	RangeTblEntry *rte = rt_fetch(index, query->rtable);
	RangeTblEntry *marker;

	if (index == query->resultRelation)
	{
		table_of(copy, rte)->target_alias = new_alias(copy);
		rte->alias = makeAlias(table_of(copy, rte)->target_alias, NIL);
		rte->inh = true; /* ONLY speaks of its children here */
		query->jointree->quals = px_make_quals(list_concat(
			rte->securityQuals, make_ands_implicit((Expr *) query->jointree->quals)));
		return rte;
	}
	if (px_is_group_entry(rte) || is_proposed_row(query, index))
		return rte;
	if (!bms_is_member(index, in_from) && query->setOperations == NULL)
		return px_make_unused_entry();
	rte->inFromCl = bms_is_member(index, in_from);
	if (rte->rtekind != RTE_RELATION)
	{
		name_by_position(copy, rte);
		return rte;
	}
	if (!rte->inFromCl)
		return px_make_unused_entry();
	marker = make_marker(copy, rte, table_of(copy, rte)->gap.columns);
	return rte->securityQuals != NIL
			   ? apply_policies(copy, marker, rte->securityQuals, index)
			   : marker;
}

/*
 * Gives each join all the columns of its two sides, and returns how many the item has.
 * ruleutils needs a join's entry to come after theirs, so it is moved to the end.
 */
static int
finish_joins(Query *query, Node *item)
{
	JoinExpr *join = (JoinExpr *) item;
	RangeTblEntry *rte;

	if (IsA(item, RangeTblRef))
		return list_length(
			rt_fetch(((RangeTblRef *) item)->rtindex, query->rtable)->eref->colnames);
	rte = rt_fetch(castNode(JoinExpr, item)->rtindex, query->rtable);
	rte->joinleftcols = numbers_up_to(finish_joins(query, join->larg));
	rte->joinrightcols = numbers_up_to(finish_joins(query, join->rarg));
	lfirst(list_nth_cell(query->rtable, join->rtindex - 1)) = px_make_unused_entry();
	query->rtable = lappend(query->rtable, rte);
	join->rtindex = list_length(query->rtable);
	rte->joinmergedcols = 0;
	rte->joinaliasvars = join->usingClause = NIL;
	rte->alias = rte->join_using_alias = join->alias = join->join_using_alias = NULL;
	rte->eref =
		makeAlias("unnamed_join", numbered_names(list_length(rte->joinleftcols) +
												 list_length(rte->joinrightcols)));
	while (list_length(rte->joinaliasvars) < list_length(rte->eref->colnames))
		rte->joinaliasvars = lappend(rte->joinaliasvars, NULL);
	join->isNatural = false;
	return list_length(rte->eref->colnames);
}

/*
 * The shard makes the casts of an assignment itself.  Printed, they would be explicit,
 * and cut a long string short.
 */
static void
copy_assignments(const Copy *copy, const Query *original, const List *originals,
				 const List *copies)
{
	const ListCell *from;
	const ListCell *to;

	forboth(from, originals, to, copies)
	{
		Node *value = (Node *) lfirst_node(TargetEntry, from)->expr;
		Expr **printed = &lfirst_node(TargetEntry, to)->expr;

		if (list_member_ptr(copy->as_stock, value))
			continue;
		if (!px_is_assigned_untyped(original, value))
			*printed = (Expr *) strip_implicit_coercions((Node *) *printed);
		else
			*printed =
				(Expr *) (IsA(value, Const) ? px_without_type((Const *) value) : value);
	}
}

/*
 * ruleutils prints an INSERT's subquery in place of its values, though the rewriter has
 * sorted those and added defaults.  So they are made the select list of a new one.
 */
static void
select_inserted_values(Copy *copy, Query *query)
{
	RangeTblEntry *rte = makeNode(RangeTblEntry);
	Query *select = px_make_select();
	ListCell *lc;

	select->jointree = query->jointree;
	select->targetList = copyObject(query->targetList);
	foreach(lc, query->rtable)
	{
		int index = foreach_current_index(lc) + 1;
		bool stays = index == query->resultRelation || is_proposed_row(query, index);

		select->rtable =
			lappend(select->rtable, stays ? px_make_unused_entry() : lfirst(lc));
		if (!stays)
			lfirst(lc) = px_make_unused_entry();
	}
	rte->rtekind = RTE_SUBQUERY;
	rte->subquery = select;
	rte->eref = makeAlias(new_alias(copy), NIL);
	query->rtable = lappend(query->rtable, rte);
	query->jointree = makeFromExpr(NIL, NULL);
}

/* A lock on a subquery covers its tables, so only those of the top level are printed. */
static void
copy_row_marks(Query *query)
{
	ListCell *lc;

	query->rowMarks = copyObject(query->rowMarks);
	query->hasForUpdate = query->rowMarks != NIL;
	foreach(lc, query->rowMarks)
		lfirst_node(RowMarkClause, lc)->pushedDown = false;
}

static bool
has_own_aggregate(const Query *query)
{
	return contain_aggs_of_level((Node *) query->targetList, 0);
}

static Node *
copy_query(Copy *copy, Query *original)
{
	Relids in_from = px_entries_in((Node *) original->jointree);
	Query *query;
	ListCell *lc;

	copy->levels = lcons(original, copy->levels);
	query = query_tree_mutator(original, copy_for_printing, copy, QTW_IGNORE_JOINALIASES);
	copy->levels = list_delete_first(copy->levels);

	foreach(lc, query->rtable)
		lfirst(lc) = finish_entry(copy, query, foreach_current_index(lc) + 1, in_from);
	foreach(lc, query->jointree->fromlist)
		finish_joins(query, lfirst(lc));
	foreach(lc, query->cteList)
		lfirst_node(CommonTableExpr, lc)->aliascolnames =
			numbered_names(list_length(lfirst_node(CommonTableExpr, lc)->ctecolnames));

	/*
	 * Without a sign that it aggregates, it would return a row for each of its input's.
	 */
	if (query->hasAggs && query->groupClause == NIL && query->havingQual == NULL &&
		!has_own_aggregate(query))
		query->havingQual = makeBoolConst(true, false);
	if (copy->levels == NIL)
		copy_row_marks(query);
	px_forget_old_and_new(query);
	query->override = OVERRIDING_NOT_SET;
	query->isReturn = false;
	if (query->commandType != CMD_SELECT)
		copy_assignments(copy, original, original->targetList, query->targetList);
	if (query->onConflict != NULL)
		copy_assignments(copy, original, original->onConflict->onConflictSet,
						 query->onConflict->onConflictSet);
	if (query->commandType == CMD_INSERT && query->jointree->fromlist != NIL)
		select_inserted_values(copy, query);
	return (Node *) query;
}

static void
forget_plans(Datum arg, int cache, uint32 hash)
{
	ResetPlanCache();
}

/* A plan's SQL holds an enum's labels, and core keeps the plan if one is renamed. */
static void
watch_labels(void)
{
	static bool is_watching;

	if (!is_watching)
		CacheRegisterSyscacheCallback(ENUMOID, forget_plans, (Datum) 0);
	is_watching = true;
}

static Node *
copy_for_printing(Node *node, void *arg)
{
	Copy *copy = arg;

	if (node == NULL)
		return NULL;
	if (list_member_ptr(copy->as_stock, node))
		node = px_in_stock_form(node);
	switch (nodeTag(node))
	{
		case T_Query:
			return copy_query(copy, (Query *) node);
		case T_Var:
			if (copy->gaps == NULL)
				return copy_var(copy, (Var *) node);
			*copy->gaps = lappend(*copy->gaps, node);
			return (Node *) px_make_param(PARAM_EXTERN,
										  copy->nparams + list_length(*copy->gaps), node);
		case T_Const:
			if (((Const *) node)->consttype >= FirstGenbkiObjectId)
				watch_labels();
			break;
		case T_RelabelType:
			return copy_relabel(copy, (RelabelType *) node);
		case T_Param:
			if (((Param *) node)->paramkind != PARAM_EXTERN)
				break;
			return (Node *) makeRelabelType((Expr *) node, exprType(node),
											exprTypmod(node), exprCollation(node),
											COERCE_EXPLICIT_CAST);
		default:
			break;
	}
	return expression_tree_mutator(node, copy_for_printing, copy);
}

/* Returns the text after a quoted name or literal, having appended it. */
static const char *
append_quoted(StringInfo out, const char *start)
{
	const char *end = strchr(start + 1, *start);
	bool is_escaped;

	while (end[1] == *start)
		end = strchr(end + 2, *start);

	/* With an E, a backslash means the same whatever the shard's settings. */
	is_escaped = *start == '\'' && memchr(start, '\\', end - start) != NULL;
	if (is_escaped)
		appendStringInfoChar(out, ESCAPE_STRING_SYNTAX);
	for (const char *c = start; c <= end; c++)
	{
		if (is_escaped && *c == '\\' && standard_conforming_strings)
			appendStringInfoCharMacro(out, '\\');
		appendStringInfoCharMacro(out, *c);
	}
	return end + 1;
}

static const char *
skip(const char *text, const char *prefix)
{
	return text != NULL && strncmp(text, prefix, strlen(prefix)) == 0
			   ? text + strlen(prefix)
			   : NULL;
}

/* Versions differ in whether AS comes before a target's alias. */
static const char *
skip_target(const char *text, const Table *table)
{
	const char *after = skip(text, DatumGetCString(DirectFunctionCall1(
									   regclassout, ObjectIdGetDatum(table->relid))));
	const char *alias = skip(after, " AS ") ? skip(after, " AS ") : skip(after, " ");
	const char *end = skip(alias, table->target_alias);

	return end != NULL && !isdigit((unsigned char) *end) ? after : NULL;
}

/* If a table's name begins at *text, moves past it and returns the table. */
static Table *
read_table(const Copy *copy, const char **text, bool may_be_target)
{
	ListCell *lc;

	if (skip(*text, MARKER) != NULL)
		return list_nth(copy->tables,
						(int) strtol(skip(*text, MARKER), (char **) text, 10));
	foreach(lc, may_be_target ? copy->tables : NIL)
	{
		Table *table = lfirst(lc);
		const char *after = table->target_alias ? skip_target(*text, table) : NULL;

		if (after != NULL)
		{
			*text = after;
			return table;
		}
	}
	return NULL;
}

static bool
ends_in(const StringInfoData *text, const char *word)
{
	int length = (int) strlen(word);

	return text->len >= length && strcmp(text->data + text->len - length, word) == 0;
}

/* No server encoding has a quote inside a character, and the text has no comments. */
static PxTemplate *
cut_at_tables(const Copy *copy, const char *text)
{
	PxTemplate *template = palloc0(sizeof(PxTemplate));
	StringInfoData piece;

	initStringInfo(&piece);
	while (*text != '\0')
	{
		Table *table =
			read_table(copy, &text,
					   ends_in(&piece, "UPDATE ") || ends_in(&piece, "DELETE FROM ") ||
						   ends_in(&piece, "INSERT INTO "));

		if (table != NULL)
		{
			PxGap *gap = memcpy(palloc(sizeof(PxGap)), &table->gap, sizeof(PxGap));

			gap->before = piece.data;
			template->gaps = lappend(template->gaps, gap);
			initStringInfo(&piece);
		}
		else if (*text == '\'' || *text == '"')
			text = append_quoted(&piece, text);
		else
			appendStringInfoCharMacro(&piece, *text++);
	}
	template->after = piece.data;
	return template;
}

/* With search_path at pg_catalog, all that is not built in is printed with its schema. */
static int
set_printing_modes(void)
{
	int level = px_set_transmission_modes();

	if (quote_all_identifiers)
		set_config_option("quote_all_identifiers", "off", PGC_USERSET, PGC_S_SESSION,
						  GUC_ACTION_SAVE, true, 0, false);
	return level;
}

/*
 * ruleutils exports no way to print a query before 15, but it prints one that is a
 * subquery.  Given an outer query, even an empty one, it qualifies every column.
 */
static PxTemplate *
print_copy(const Copy *copy, Query *query)
{
	SubLink link = {
		.xpr.type = T_SubLink, .subLinkType = EXPR_SUBLINK, .subselect = (Node *) query};
	PlannedStmt outer = {.type = T_PlannedStmt};
	char *text = deparse_expression(
		(Node *) &link, copy->is_scan ? NIL : deparse_context_for_plan_tree(&outer, NIL),
		false, false);

	Assert(text[0] == '(');
	text[strlen(text) - 1] = '\0';
	return cut_at_tables(copy, text + 1);
}

/*
 * Prints a query that sendable.c has passed, with the expressions among "as_stock" in
 * stock's form.  A table has a gap wherever it is printed, which in a key of GROUP BY
 * is twice.
 */
PxTemplate *
px_print_query(Query *query, const List *as_stock)
{
	int level = set_printing_modes();
	Copy copy = {as_stock};
	PxTemplate *template = print_copy(&copy, (Query *) copy_query(&copy, query));

	px_reset_transmission_modes(level);
	return template;
}

/*
 * Prints a closed expression that has no subquery, for tables whose columns' names are
 * not yet known.  Each column is added to *gaps, and printed as a parameter that follows
 * the expression's own "nparams" by its position there.
 */
char *
px_print_with_gaps(Node *expr, int nparams, List **gaps)
{
	int level = set_printing_modes();
	List *columns = *gaps;
	Copy copy = {.gaps = &columns, .nparams = nparams};
	const char *text =
		deparse_expression(copy_for_printing(expr, &copy), NIL, false, false);

	*gaps = columns;
	px_reset_transmission_modes(level);
	return px_fill_template(cut_at_tables(&copy, text), NIL);
}

/* "sources" has the text for each gap. */
char *
px_fill_template(const PxTemplate *template, const List *sources)
{
	Size size = strlen(template->after) + 1;
	char *sql;
	char *end;
	const ListCell *gap;
	const ListCell *source;

	forboth(gap, template->gaps, source, sources)
		size += strlen(((const PxGap *) lfirst(gap))->before) + strlen(lfirst(source));
	sql = end = palloc(size);
	forboth(gap, template->gaps, source, sources)
		end = stpcpy(stpcpy(end, ((const PxGap *) lfirst(gap))->before), lfirst(source));
	stpcpy(end, template->after);
	return sql;
}

static PxTemplate *
print_scan(Query *query, const List *as_stock)
{
	RangeTblEntry *rte = linitial(query->rtable);
	int level = set_printing_modes();
	Copy copy = {as_stock, .is_scan = true};
	Query *printed = (Query *) copy_query(&copy, query);
	PxTemplate *template;

	if (rte->rtekind != RTE_RELATION)
	{
		RangeTblEntry *marker = make_marker(&copy, rte, NIL);

		marker->alias = marker->eref =
			linitial_node(RangeTblEntry, printed->rtable)->eref;
		printed->rtable = list_make1(marker);
	}
	template = print_copy(&copy, printed);
	px_reset_transmission_modes(level);
	return template;
}

/* Each element of the result is a column and its new value. */
static List *
copy_set_list(Copy *copy, const Query *write)
{
	const RangeTblEntry *rte = linitial(write->rtable);
	List *assignments = NIL;
	ListCell *lc;

	foreach(lc, write->targetList)
	{
		const TargetEntry *assignment = lfirst(lc);
		Node *value = (Node *) assignment->expr;

		/* Any other value is a parameter, which goes untyped as that of one row does. */
		if (list_member_ptr(copy->as_stock, value))
			value = copy_for_printing(value, copy);
		assignments = lappend(
			assignments, list_make2(copy_var(copy, px_make_table_var(1, rte->relid,
																	 assignment->resno)),
									value));
	}
	return assignments;
}

/*
 * ruleutils would call a target's columns by their local names.  So only the expressions
 * are left to it.
 */
static PxTemplate *
print_write(Query *write, const List *as_stock)
{
	const RangeTblEntry *rte = linitial(write->rtable);
	int level = set_printing_modes();
	Copy copy = {as_stock, .is_scan = true, .levels = list_make1(write)};
	List *assignments = copy_set_list(&copy, write);
	Node *quals = copy_for_printing(write->jointree->quals, &copy);
	Node *returned = copy_for_printing((Node *) write->returningList, &copy);
	RangeTblEntry *marker = make_marker(&copy, rte, table_of(&copy, rte)->gap.columns);
	PlannedStmt statement = {.type = T_PlannedStmt, .rtable = list_make1(marker)};
	List *context = deparse_context_for_plan_tree(&statement, list_make1(NULL));
	StringInfoData sql;
	ListCell *lc;

	initStringInfo(&sql);
	appendStringInfo(&sql, "%s %s",
					 write->commandType == CMD_UPDATE ? "UPDATE" : "DELETE FROM",
					 marker->ctename);
	foreach(lc, assignments)
		appendStringInfo(&sql, "%s %s = %s",
						 foreach_current_index(lc) == 0 ? " SET" : ",",
						 deparse_expression(linitial(lfirst(lc)), context, false, false),
						 deparse_expression(lsecond(lfirst(lc)), context, false, false));
	if (quals != NULL)
		appendStringInfo(&sql, " WHERE %s",
						 deparse_expression(quals, context, false, false));
	if (returned != NULL)
		appendStringInfo(&sql, " RETURNING %s",
						 deparse_expression(returned, context, false, false));
	px_reset_transmission_modes(level);
	return cut_at_tables(&copy, sql.data);
}

/*
 * Prints a closed query whose only entry is a foreign table, or stands for a subquery.
 * The one gap is for that table's remote name, or for the subquery in parentheses.
 *
 * An UPDATE or DELETE of the table has no resultRelation, and bare columns for its
 * returningList.
 */
PxTemplate *
px_print_scan(Query *query, const List *as_stock)
{
	return query->commandType == CMD_SELECT ? print_scan(query, as_stock)
											: print_write(query, as_stock);
}

/* Without a partition, the columns are NULLs of their types. */
static void
append_select(StringInfo sql, const PxGap *gap, Oid table, Oid partition)
{
	ListCell *name;
	ListCell *attno;

	appendStringInfoString(sql, "SELECT");
	forboth(name, gap->columns, attno, gap->attnos)
	{
		Oid type = getBaseType(get_atttype(table, (AttrNumber) lfirst_int(attno)));

		appendStringInfoString(sql, name == list_head(gap->columns) ? " " : ", ");
		if (OidIsValid(partition))
			appendStringInfoString(sql, quote_identifier(remote_column_name(
											partition, strVal(lfirst(name)))));
		else
			appendStringInfo(sql, "NULL::%s",
							 format_type_extended(type, -1,
												  FORMAT_TYPE_TYPEMOD_GIVEN |
													  FORMAT_TYPE_FORCE_QUALIFY));
		appendStringInfo(sql, " AS %s", quote_identifier(strVal(lfirst(name))));
	}
	if (OidIsValid(partition))
		appendStringInfo(sql, " FROM %s", px_declaration_of(partition).name);
	else
		appendStringInfoString(sql, " WHERE false");
}

/*
 * The text for a gap of px_print_query(), where these foreign tables hold all the rows of
 * "table" that matter.  They are given as OIDs, and there may be none.
 */
char *
px_print_partitions(const PxGap *gap, Oid table, const List *partitions)
{
	StringInfoData sql;
	const ListCell *lc;

	if (list_length(partitions) == 1 &&
		!px_declaration_of(linitial_oid(partitions)).renames_columns)
		return px_declaration_of(linitial_oid(partitions)).name;
	initStringInfo(&sql);
	appendStringInfoChar(&sql, '(');
	if (partitions == NIL)
		append_select(&sql, gap, table, InvalidOid);
	foreach(lc, partitions)
	{
		if (lc != list_head(partitions))
			appendStringInfoString(&sql, " UNION ALL ");
		append_select(&sql, gap, table, lfirst_oid(lc));
	}
	appendStringInfoChar(&sql, ')');
	return sql.data;
}
