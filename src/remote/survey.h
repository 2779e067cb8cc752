/*
 * survey.h
 *	  Asks shards for facts about their tables.
 */
#ifndef PX_SURVEY_H
#define PX_SURVEY_H

#include "fdw/scan.h"
#include "remote/facts.h"

typedef struct PxSurvey
{
	const PxFdwScan *scan; /* of a single foreign table */
	uint32 shape;

	/* results, in the caller's memory context */
	PxTableFacts table;
	PxShapeFacts key;
	List *columns; /* of PxRemoteColumn; NIL if the facts came from the cache */
} PxSurvey;

typedef struct PxRemoteColumn
{
	char *name;
	char *type;		 /* as SQL */
	Oid base_type;	 /* under a domain, if there is one */
	int32 typmod;	 /* of base_type */
	char *collation; /* in a form that only compares */
	bool deterministic;
} PxRemoteColumn;

extern int px_survey(List *surveys, bool refresh);
extern const PxRemoteColumn *px_remote_column(const PxSurvey *survey, AttrNumber attno);
extern void px_note_old_shard(const PxFdwScan *scan);

#endif /* PX_SURVEY_H */
