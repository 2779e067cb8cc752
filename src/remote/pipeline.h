/*
 * pipeline.h
 *	  A libpq pipeline on one connection.
 */
#ifndef PX_PIPELINE_H
#define PX_PIPELINE_H

#include "datatype/timestamp.h"

#include "remote/request.h"

#define PX_ROUND_TRIPS_OF_COPY 2

typedef struct PxPipeline PxPipeline;

typedef enum PxPipelineStatus
{
	PX_PIPELINE_BUSY,
	PX_PIPELINE_IDLE,
	PX_PIPELINE_LOST /* the connection is of no more use */
} PxPipelineStatus;

/* Told of a command's success, perhaps during abort.  It must not raise an error. */
typedef void (*PxCommandCallback)(void *owner, const PGresult *result);

/* The first step that failed. */
typedef struct PxFailure
{
	PGresult *error;
	const char *sql;
	PxRequest *request; /* NULL for a command */
	double elapsed_us;
} PxFailure;

extern PxPipeline *px_create_pipeline(PxConnection *connection, void *owner);
extern void px_queue_command(PxPipeline *pipeline, const char *sql,
							 PxCommandCallback on_success);
extern void px_queue_recurring_command(PxPipeline *pipeline, const char *sql,
									   PxCommandCallback on_success);
extern void px_queue_request(PxPipeline *pipeline, PxRequest *request);
extern void px_queue_flush(PxPipeline *pipeline);
extern void px_queue_sync(PxPipeline *pipeline);
extern void px_restart_wait_clock(PxPipeline *pipeline);
extern void px_start_copy(PxPipeline *pipeline, PxRequest *request, const char *sql);
extern PxPipelineStatus px_advance_pipeline(PxPipeline *pipeline);
extern uint32 px_pipeline_events(const PxPipeline *pipeline);
extern const PxFailure *px_pipeline_failure(const PxPipeline *pipeline);
extern void px_clear_failure(PxPipeline *pipeline);
extern PxRemoteError *px_describe_failure(const PxPipeline *pipeline);
extern void px_keep_failure(PxPipeline *pipeline);
extern void px_detach_requests(PxPipeline *pipeline);
extern void px_cancel_pipeline(PxPipeline *pipeline, TimestampTz deadline);
extern bool px_drain_pipeline(PxPipeline *pipeline, TimestampTz deadline,
							  const bool *only_while);

#endif /* PX_PIPELINE_H */
