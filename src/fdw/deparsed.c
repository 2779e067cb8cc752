/*
 * deparsed.c
 *	  Finds the parameters in a scan's SQL, whether ours or postgres_fdw's.
 *
 * Its text holds no comments and no dollar quotes.  It doubles any quote inside a
 * name or a literal, and in an E'' literal any backslash too, so that every quote
 * character opens or closes something.  Each parameter has a cast, unless it is assigned
 * to a column.  No
 * server encoding has ASCII bytes inside a character.
 */
#include "postgres.h"

#include "fdw/deparsed.h"

/*
 * Copies the query up to its next parameter, and returns that one's number with *sql left
 * after it.  Returns 0 at the end.
 */
static int
copy_to_param(StringInfo out, const char **sql)
{
	char quote = '\0';

	for (const char *c = *sql; *c != '\0'; c++)
	{
		/* A name that holds a dollar sign is always quoted. */
		if (quote == '\0' && c[0] == '$' && isdigit((unsigned char) c[1]))
			return (int) strtol(c + 1, (char **) sql, 10);
		if (*c == quote)
			quote = '\0';
		else if (quote == '\0' && (*c == '\'' || *c == '"'))
			quote = *c;
		appendStringInfoCharMacro(out, *c);
	}
	return 0;
}

/* Returns the SQL with each $n replaced by the nth of the strings. */
char *
px_replace_params(const char *sql, const List *replacements)
{
	StringInfoData out;
	int number;

	initStringInfo(&out);
	while ((number = copy_to_param(&out, &sql)) > 0)
		appendStringInfoString(&out, list_nth(replacements, number - 1));
	return out.data;
}

/*
 * Copies the query with each $n whose n - 1 is in "positions" replaced by the
 * column "px n" of the alias.  Given no alias, every parameter is replaced by a
 * value that the shard's planner cannot see.
 */
void
px_append_rebound(StringInfo out, const char *sql, const char *alias,
				  const List *positions)
{
	int number;

	while ((number = copy_to_param(out, &sql)) > 0)
	{
		if (alias == NULL)
			appendStringInfoString(out, strncmp(sql + (*sql == ')'), "::", 2) == 0
											? "(SELECT NULL)"
											: "NULL");
		else if (list_member_int(positions, number - 1))
			appendStringInfo(out, "%s.\"px %d\"", alias, number);
		else
			appendStringInfo(out, "$%d", number);
	}
}
