/* Which offloaded jobs may start, and backpressure on each submitter. Every call requires the
 * pool's lock.
 *
 * A job that a job offloads is nested. Its submitter lends it its own share of `max_running`, so a
 * job can wait for it without deadlock. Nested jobs start first, the newest submitter's foremost,
 * which bounds the threads by the depth of nesting.
 *
 * A submitter's jobs are deferred while its undelivered results exceed half of the bound. */
#ifndef RUNTIME_JOB_QUEUE_H
#define RUNTIME_JOB_QUEUE_H

#include "runtime/job.h"

/* An isolate as a submitter of jobs. */
typedef struct pool_client {
    struct job_account *account; /* while it has job tasks; only it sets this */
    uint32_t queued_count;       /* cay_inspect reads it without the lock */
} pool_client;

typedef struct job_queue {
    job_list outer, nested;
    size_t outer_count, nested_count;
    size_t running_count;
    size_t lending_count; /* running jobs that have nested jobs queued or running */
    size_t max_running, bound;
} job_queue;

void job_queue_init(job_queue *, size_t max_running, size_t bound);

/* These bracket each task that submits jobs, and need no lock. */
[[nodiscard]] cay_status pool_client_open(pool_client *, bool is_nested);
void pool_client_close(pool_client *);

/* Queues all of the jobs or none. Fails with CAY_FULL or CAY_NO_MEMORY. */
[[nodiscard]] cay_status job_queue_push(job_queue *, pool_client *, job *const *jobs, size_t count);

size_t job_queue_count_startable(const job_queue *);

/* The job that would start next, unless it is deferred. Requires a startable one. */
const job *job_queue_peek(const job_queue *);

/* Counts the next job as running, or returns nullptr if none may start. */
job *job_queue_pop(job_queue *);

/* For a running job that has ended: charges its result. */
void job_queue_finish(job_queue *, job *);

/* Removes a queued job that can never start, or returns nullptr. */
job *job_queue_pop_stranded(job_queue *, bool include_outer);

/* Detaches a job in any state from its submitter. Returns whether it was queued. */
bool job_queue_cancel(job_queue *, job *);

/* The submitter has taken a result of `bytes`, for which `is_result_charged` was set. */
void job_queue_release_result(job_queue *, pool_client *, size_t bytes);

/* In a forked child: forgets every job. Only `survivor`'s undelivered results stay charged. */
void job_queue_reset_after_fork(job_queue *, pool_client *survivor);

#endif
