/* An isolate group's offload workers.
 *
 * A worker is an isolate whose entry runs one job after another. A job that fails, is cancelled or
 * leaves a port, task or clean-up behind ends its worker, and a new one replaces it. */
#ifndef RUNTIME_WORKER_POOL_H
#define RUNTIME_WORKER_POOL_H

#include "base/fork.h"
#include "runtime/job_queue.h"
#include <cay/isolate.h>
#include <pthread.h>

struct isolate_member;

typedef struct pool_worker {
    job *job;
    /* Changed under the pool's lock. */
    bool idle;    /* on the idle list */
    bool polling; /* idle while jobs flow, in a timed wait after which it checks the queue */
    uint64_t seen_submit_count;
    LIST_ENTRY(isolate_member) idle_link;
} pool_worker;

typedef struct worker_pool {
    pthread_mutex_t lock;
    job_queue queue;
    LIST_HEAD(, isolate_member) idle;
    uint64_t submit_count;
    unsigned worker_count, idle_count, polling_count;
    unsigned waking_count; /* workers that were started or woken and have not checked the queue */
    bool closed;
    cay_heap_options heap;
} worker_pool;

void worker_pool_init(worker_pool *, const cay_run_options *options);

/* Starts no more workers. */
void worker_pool_close(worker_pool *);

/* Requires pool_client_open. After an error the jobs are still the caller's. */
[[nodiscard]] cay_status worker_pool_submit(struct isolate_member *submitter, job *const *jobs,
                                            size_t count);

/* For a job whose completion has not been collected. Frees it if it is queued. Otherwise its result
 * will be dropped, and with `kill` a running one ends its worker. */
void worker_pool_cancel(struct isolate_member *submitter, job *, bool kill);

/* See job_queue_release_result. */
void worker_pool_release_result(struct isolate_member *submitter, size_t bytes);

/* In the child the pool has no job and no worker, unless `forking` is a worker. */
void worker_pool_handle_fork(struct isolate_member *forking, fork_phase);

#endif
