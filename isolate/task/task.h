/* Tasks: everything that an isolate has started and awaits, by callback or by blocking.
 *
 *   pending ──► settled ──► called back, or waited for ──► freed
 *
 * A completion, a deadline or cay_cancel settles a task; the first one wins, and the others find a
 * settled task or a stale id. Only the owner touches a task, so "exactly once" needs no atomics. */
#ifndef ISOLATE_TASK_TASK_H
#define ISOLATE_TASK_TASK_H

#include "isolate/isolate.h"

typedef struct task task;

/* Any hook may be NULL. */
typedef struct task_kind {
    /* Undoes what the task set up elsewhere. Runs once, as it settles or is freed unsettled. */
    void (*cancel)(isolate *, task *);
    /* Sees each completion of a pending task first. */
    void (*on_completion)(isolate *, task *, completion *);
    /* Makes it a timer: runs at the deadline, in place of a completion with CAY_TIMED_OUT. */
    void (*tick)(isolate *, task *);
    /* Runs at the deadline of a task that is no timer. It must set or remove the deadline. */
    void (*on_deadline)(isolate *, task *);
    /* Runs in place of task_call_back, which it must call. */
    void (*call_back)(isolate *, task *);
    /* Required of a task that is an `origin`: `dependent` has started (+1) or is freed (-1). */
    void (*count_dependent)(isolate *, task *origin, const task *dependent, int change);
    /* After a success: may set `*result` to one built in the heap. Fails as unpacking does. */
    cay_status (*build_result)(isolate *, task *, void **result);
    /* Runs as the task is freed, after `cancel`. */
    void (*finalize)(isolate *, task *);
    /* Runs in a forked child, if the task is pending. It may settle or free the task. */
    void (*on_fork)(isolate *, task *);
    task_category category;
    bool unref_on_stop;   /* a stop ends its keeping the isolate alive */
    bool ends_on_stop;    /* a stop frees it */
    bool after_messages;  /* it is called back after the messages that were sent before it */
    bool reports_failure; /* with no callback, a failure is printed */
} task_kind;

struct task {
    const task_kind *kind;
    uint64_t id;
    cay_done *done;
    void *context;
    /* The id of the stream whose callback started it, directly or through other tasks; or 0. */
    uint64_t origin;
    bool keep_alive;
    bool settled;
    bool blocking; /* task_wait takes its result, and there is no callback */
    bool has_progress;
    task_result result;

    cay_handler *on_progress;
    owned_message *progress;

    completion *waiter; /* that it has left on a port, and that has not arrived */
    deadline_node timer;
    task_list *list;
    TAILQ_ENTRY(task) link;
};

/* task.c */

/* A pending task at the start of a zeroed block of `size` bytes. */
CAY_MUST_USE cay_status task_new(isolate *, const task_kind *kind, size_t size, cay_done *done,
                                 void *context, task **result);

/* Calls nothing back. */
void task_free(isolate *, task *);

/* Makes it a dependent of no stream. */
void task_clear_origin(isolate *, task *);

/* As isolate_call. The tasks that `body` starts have `origin`. */
static inline void task_call_with_origin(isolate *self, uint64_t origin, cay_callback *body,
                                         void *context) {
    uint64_t outer_origin = self->tasks->origin;
    self->tasks->origin = origin;
    isolate_call(self, body, context);
    self->tasks->origin = outer_origin;
}

/* The task, or NULL for a stale id. */
task *task_find(const isolate *, uint64_t id);

/* Fills in a handle, which may be NULL, and returns CAY_OK. */
cay_status task_return_handle(const task *, cay_task *handle);

void task_keep_alive(isolate *, task *, bool keep_alive);

/* Leaves a completion on a port, to settle the task when `event` happens. */
CAY_MUST_USE cay_status task_await(isolate *, task *, cay_port name, port_event event);

/* Takes back the task's waiter. Returns false if that is already on its way. */
bool task_remove_waiters(task *);

/* Of a pending task; takes over `end`. */
void task_settle(isolate *, task *, task_result end);

/* Moves it to one of the isolate's lists, or with NULL to none. */
void task_move(task *, task_list *list);

/* The first is safe wherever a stop is handled; the second frees tasks, so it waits for the loop.
 */
void tasks_unref_for_stop(isolate *);
void tasks_end_on_stop(isolate *);

#define TASK_FORK_DETAIL "the port stayed with the parent process at fork"

/* Runs the `on_fork` hooks, and fails the other tasks that wait on a port of the parent process. */
void tasks_notify_fork(isolate *);

void tasks_free_all(isolate *);

/* Adds each task's context slot. Returns false if the table is too large to scan at each park. */
struct context_slots;
bool tasks_find_contexts(isolate *, struct context_slots *);

/* Frees the table if it is empty. */
void tasks_trim(isolate *);

/* completion.c */

void tasks_collect_completions(isolate *);
void tasks_call_back(isolate *, uint64_t deadline);

/* Runs the callback of a task that is due. Frees the task, unless that was for its progress. */
void task_call_back(isolate *, task *);

/* Has the progress handler called with `value`, in place of any value that still waits. */
void task_offer_progress(isolate *, task *, owned_message *value);

/* Blocks until the task settles, frees it, and returns its result. `result` may be NULL. Like
 * isolate_block, it leaves unwinding to the caller. */
CAY_MUST_USE cay_status task_wait(isolate *, task *, uint64_t deadline, void **result);

/* timers.c */

static inline uint64_t task_deadline(const isolate *self, const task *pending) {
    return deadline_heap_get(&self->tasks->timers, &pending->timer);
}

/* CAY_FOREVER removes the deadline. */
void task_set_deadline(isolate *, task *, uint64_t deadline);
void timers_run(isolate *, uint64_t deadline);

static inline uint64_t timers_next(const isolate *self) {
    return deadline_heap_get_earliest(&self->tasks->timers);
}

#endif
