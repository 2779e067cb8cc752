/*
 * append.c
 *	  Has a LIMIT over local and foreign partitions read the local ones first.
 *
 * Our scans are never asynchronous, since the members of an Append are asked side by side
 * anyway.  But under postgres_fdw's option async_capable, an Append can also fill a LIMIT
 * from its local members without waiting for any server.  Putting those first does the
 * same.  Without that option, rows keep the order that they have in stock.
 */
#include "postgres.h"

#include "optimizer/cost.h"

#include "planner/paths/append.h"
#include "planner/paths/table.h"

/* The input of a path that passes rows on one by one; or else the path itself. */
static Path *
source_of(Path *path)
{
	switch (nodeTag(path))
	{
		case T_LimitPath:
			return source_of(((LimitPath *) path)->subpath);
		case T_LockRowsPath:
			return source_of(((LockRowsPath *) path)->subpath);
		case T_ProjectionPath:
			return source_of(((ProjectionPath *) path)->subpath);
		default:
			return path;
	}
}

/* To be called for each final path of a query level.  It changes the path in place. */
void
px_read_local_members_first(Path *path)
{
	AppendPath *append = (AppendPath *) source_of(path);
	List *local = NIL;
	List *remote = NIL;
	bool is_wanted = false;
	ListCell *lc;

	if (!enable_async_append || !IsA(path, LimitPath) || !IsA(append, AppendPath) ||
		append->path.pathkeys != NIL ||
		append->first_partial_path < list_length(append->subpaths))
		return;
	foreach(lc, append->subpaths)
	{
		const RelOptInfo *member = source_of(lfirst(lc))->parent;

		if (OidIsValid(member->serverid))
			remote = lappend(remote, lfirst(lc));
		else
			local = lappend(local, lfirst(lc));
		is_wanted |= px_is_adopted(member) && px_rel(member)->declared.is_async_capable;
	}
	if (is_wanted)
		append->subpaths = list_concat(local, remote);
}
