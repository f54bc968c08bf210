/* Offloading: running a function on a pool of worker isolates. */
#ifndef CAY_OFFLOAD_H
#define CAY_OFFLOAD_H

#include <cay/task.h>

CAY_BEGIN_DECLS

/* Runs in a worker, on a copy of the message; a copy of its return value goes back. It may block
 * and use the whole API. If it offloads jobs or starts a parallel map, it completes once their
 * callbacks have run. Any other port, task or child that it leaves behind ends with it, and the
 * next job sees none of its state, slots, roots, soft limit or pause observer. Jobs share threads,
 * so they share C thread-local variables: keep managed objects in a cay_slot. */
typedef void *cay_work(void *message);

typedef struct cay_offload_options {
    /* Called with the job's context and the latest value given to cay_progress. Superseded values
     * are dropped; the last one precedes a completion that is not a cancellation. */
    cay_handler *progress;
    /* No cancellation or memory limit unwinds the job, which suits code that holds locks or calls a
     * foreign library. It tests cay_is_cancelled and returns; its result is then dropped. Its
     * blocking calls return CAY_KILLED. cay_fail, an exception or a bad index still unwinds. */
    bool cooperative;
    /* Called with the job's context, on the submitting isolate, if the job is cancelled before it
     * has finished, also by the end of that isolate: for a library that has its own way to abort.
     * It may read managed objects, but must not otherwise call Cay. */
    cay_callback *on_cancel;
} cay_offload_options;

/* Starts a task that runs `work` on a worker. One isolate's jobs start in submission order. The
 * task completes with the result, or with the reason the job failed, which affects neither the
 * caller nor the next job. Fails as cay_send does, with CAY_FULL at cay_run_options.offload_bound.
 * `done` may be NULL, and then a failure is printed. */
CAY_API cay_status cay_offload(cay_work *work, const void *message, cay_done *done, void *context);

/* As cay_offload, with options (or NULL) and a handle. cay_cancel drops a queued job, and ends a
 * running one as a kill would; so does the end of the isolate that started it. */
CAY_API CAY_MUST_USE cay_status cay_offload_with(cay_work *work, const void *message,
                                                 cay_done *done, void *context,
                                                 const cay_offload_options *options, cay_task *job);

/* As cay_offload, but blocks and returns the result. After `timeout` nanoseconds it cancels the
 * job and returns CAY_TIMED_OUT. A job may call it: a waiting worker does not count toward
 * cay_run_options.workers. `result` may be NULL. */
CAY_API CAY_MUST_USE cay_status cay_offload_wait(cay_work *work, const void *message,
                                                 uint64_t timeout, void **result);

/* From a job: reports a copy of `value`, and polls as cay_poll does. It never waits. Returns
 * CAY_INVALID outside a job. */
CAY_API cay_status cay_progress(const void *value);

CAY_END_DECLS

#endif
