/*
 * truncate.c
 *	  Truncates the tables of one server.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/rel.h"

#include "fdw/options.h"
#include "remote/trip.h"
#include "remote/truncate.h"

/* ExecForeignTruncate, which core calls with the Relations of one server at a time. */
void
px_truncate_tables(const List *tables, DropBehavior behavior, bool restart_sequences)
{
	PxRequest request = {.is_stocks = true, .writes = true};
	StringInfoData sql;
	const ListCell *lc;

	initStringInfo(&sql);
	foreach(lc, tables)
	{
		Relation table = lfirst(lc);
		Oid relid = RelationGetRelid(table);

		if (!px_boolean_option(px_options_of_table(relid), "truncatable", true))
			ereport(ERROR, (errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
							errmsg("foreign table \"%s\" does not allow truncates",
								   RelationGetRelationName(table))));
		appendStringInfo(&sql, "%s%s", sql.len == 0 ? "TRUNCATE " : ", ",
						 px_declaration_of(relid).name);
	}
	appendStringInfo(&sql, " %s IDENTITY %s", restart_sequences ? "RESTART" : "CONTINUE",
					 behavior == DROP_CASCADE ? "CASCADE" : "RESTRICT");
	request.scan = px_scan_of_table(linitial(tables), GetUserId());
	request.sql = sql.data;
	px_run_trip(PX_TRIP_PLAIN, list_make1(&request));
}
