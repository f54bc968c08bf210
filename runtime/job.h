/* A job: one call of a cay_work on an offload worker. */
#ifndef RUNTIME_JOB_H
#define RUNTIME_JOB_H

#include "ports/completion.h"
#include <cay/offload.h>
#include <sys/queue.h>

/* The job embeds its completion event, so it stays valid for the submitter until that has collected
 * the event and freed it. */
typedef struct job {
    completion completion;
    cay_work *work;
    owned_message *message;
    bool is_message_read; /* a small one is left for the submitter, whose allocator it came from */
    bool is_awaited;      /* the submitter is blocked on it, or has no other task */
    bool is_blocking;     /* its result is taken before any other, so it is never deferred */
    bool is_urgent;       /* it is long enough to be worth waking any worker */
    bool is_cooperative;
    uint16_t fork_generation; /* in a later one, the job is the parent process's */
    cay_port submitter;
    size_t message_bytes; /* not counting `shared` */
    size_t result_bytes;  /* set by the worker */
    /* Implements cay_progress. */
    cay_status (*report_progress)(struct job *, const void *value);
    bool *failed; /* set if the job ends its worker; may be null */
    message_attachment *shared;
    size_t shared_count;

    /* Under the pool's lock. */
    struct pool_client *client;    /* null once it is cancelled */
    struct job_list *list;         /* while it is queued */
    struct isolate_member *runner; /* while it runs */
    bool is_result_charged;
    TAILQ_ENTRY(job) link;
} job;

typedef TAILQ_HEAD(job_list, job) job_list;

/* Allocates `size` zeroed bytes that start with a job for the current isolate's task, and packs
 * `value` into it. The caller then commits `message`, or calls job_abandon. */
[[nodiscard]] cay_status job_prepare(size_t size, uint64_t task_id, cay_work *work,
                                     const void *value, pending_message *message, job **prepared);
void job_abandon(job *, pending_message *message);

/* The `finalize` of its completion, for those that replace it. */
void job_finalize(completion *);

/* On a worker, under a guard: runs the job, and then the callbacks of the jobs that it offloaded.
 */
void job_run(void *job);

/* The job that the current isolate is running, or nullptr. */
job *job_get_current(void);

/* On a worker: posts an interim completion to the job's task. Returns false if memory is short. */
[[nodiscard]] bool job_notify_submitter(const job *);

/* The `on_fork` of a task that submits jobs. */
struct isolate;
struct task;
void job_task_fail_after_fork(struct isolate *, struct task *);

#endif
