/* I/O jobs: blocking system calls that run on an I/O thread on behalf of a task, their owner.
 *
 * A job belongs to its I/O thread until it is posted back as a completion. It cannot be
 * interrupted: if its owner ends first, it is destroyed when it returns. */
#ifndef ISOLATE_IO_IO_JOB_H
#define ISOLATE_IO_IO_JOB_H

#include "isolate/io/io_error.h"
#include "isolate/io/io_pool.h"
#include "isolate/task/task.h"

typedef struct io_job io_job;

typedef struct io_job_kind {
    io_pool_id pool;
    /* On an I/O thread. After CAY_NO_DESCRIPTORS it may be called once more. */
    cay_status (*run)(io_job *);
    /* On the isolate, under a guard, if the owner is still pending. The detail is that of `run`. */
    void (*finish)(isolate *, task *owner, io_job *, cay_status status);
    /* For io_request_start: does the work on the isolate if that cannot block, and returns whether
     * it succeeded. May be nullptr. */
    bool (*try_inline)(io_job *);
    /* For io_request_start: creates the result of a job that succeeded. May be nullptr. */
    cay_status (*create_value)(void *job, void **value);
    /* Any thread. Releases what the job holds, but not the job. May be nullptr. */
    void (*destroy)(io_job *);
} io_job_kind;

struct io_job {
    io_work work;
    const io_job_kind *kind;
    completion *completion;
    task_result result;
    bool is_cancelled; /* atomic; `run` is skipped unless it has started */
    bool is_retry;
};

/* A zeroed block of `size` bytes that starts with a job, or nullptr with the detail set. */
void *io_job_new(const io_job_kind *kind, size_t size);
void io_job_free(io_job *);

/* Takes ownership of the job, also after an error. It does not keep the isolate alive. `job_id`,
 * which may be nullptr, receives the argument for io_job_cancel. */
[[nodiscard]] cay_status io_job_start(isolate *, io_job *, task *owner, uint64_t *job_id);

/* Ignores a stale or zero id. */
void io_job_cancel(isolate *, uint64_t job_id);

/* Runs the job and waits as task_wait does. After an error the job has been freed. */
[[nodiscard]] cay_status io_job_wait(isolate *, io_job *);

/* Starts a user's task that completes with the job's status and value. Takes ownership of the job,
 * whose kind has io_request_finish as its `finish`. */
[[nodiscard]] cay_status io_request_start(isolate *, io_job *, uint64_t timeout, cay_done *done,
                                          void *context, cay_task *handle);
void io_request_finish(isolate *, task *owner, io_job *, cay_status status);

/* Settles a pending task with an error and the current detail. */
void io_task_fail(isolate *, task *, cay_status status);

/* Settles a pending task with the value that `create_value` allocates, or with the reason why it
 * could not. Requires a guard. */
void io_task_complete(isolate *, task *, cay_status (*create_value)(void *context, void **value),
                      void *context);

#endif
