/* Supervision: restarting isolates when they fail. Times are nanoseconds. */
#ifndef CAY_SUPERVISE_H
#define CAY_SUPERVISE_H

#include <cay/isolate.h>

CAY_BEGIN_DECLS

/* One isolate. */

typedef struct cay_supervise_options {
    /* For each incarnation. If it has a name, that is bound (cay_bind) to each new inbox before the
     * entry function runs. */
    cay_isolate_options isolate;
    /* The maximum number of consecutive restarts. Default: 5. UINT_MAX is no limit. */
    unsigned max_restarts;
    /* The delay before a restart starts at `backoff` (default 10 ms) and doubles up to
     * `max_backoff` (default 5 s). */
    uint64_t backoff, max_backoff;
    /* An incarnation that lives this long resets the count and the delay. Default: 10 s. */
    uint64_t healthy_after;
    /* Called after each restart, with the new inbox and the task's context. */
    void (*restarted)(cay_port isolate, void *context);
    /* Called when an incarnation has failed, with its reason. Without it, each failure that leads
     * to a restart is printed; without `done`, so is the last. */
    cay_done *failed;
} cay_supervise_options;

/* Spawns an isolate as cay_spawn does, and starts a task that spawns it again, from the same
 * `message` as it then is, whenever it ends with a reason other than CAY_OK. Each incarnation keeps
 * the first one's position in the order of a shutdown. The task completes with the last
 * incarnation's reason and result when that is CAY_OK, when the restarts are used up, or when the
 * supervisor is stopping. cay_cancel kills the isolate. `isolate` receives the first inbox.
 * `options`, `done` and `isolate` may be NULL. */
CAY_API CAY_MUST_USE cay_status cay_supervise(cay_entry *entry, const void *message,
                                              const cay_supervise_options *options, cay_done *done,
                                              void *context, cay_port *isolate, cay_task *task);

/* A group. */

/* Which children are restarted when one fails. */
typedef enum cay_restart_strategy CAY_ENUM_TYPE_ {
    CAY_ONE_FOR_ONE, /* that child */
    CAY_ONE_FOR_ALL, /* every child */
    CAY_REST_FOR_ONE /* that child, and those after it in the group */
} cay_restart_strategy;

typedef struct cay_child_spec {
    cay_entry *entry;
    const void *message;
    cay_isolate_options isolate; /* as in cay_supervise_options */
} cay_child_spec;

typedef struct cay_group_options {
    cay_restart_strategy strategy;
    /* As in cay_supervise_options. Each child has its own count, of its own failures. */
    unsigned max_restarts;
    uint64_t backoff, max_backoff, healthy_after;
    /* The grace of each child that is stopped because another has failed. Default: 5 s. */
    uint64_t stop_grace;
    /* As in cay_supervise_options, with the child's index. */
    void (*restarted)(size_t index, cay_port isolate, void *context);
    void (*failed)(size_t index, cay_status reason, void *context);
} cay_group_options;

/* Spawns `count` children in order, and supervises them with one task. When a child fails, the
 * others that the strategy names are stopped one at a time, the last first, and after the delay all
 * are spawned again in order. A child that has finished with CAY_OK is not restarted.
 *
 * The task completes when no child is left: with CAY_OK, or with the reason of the first child that
 * failed and was not restarted. If that is because its restarts were used up, the others are
 * stopped first. cay_cancel kills them all, and so does an error here. `children` is copied.
 * `isolates` receives the `count` first inboxes. `options`, `done` and `isolates` may be NULL. */
CAY_API CAY_MUST_USE cay_status cay_supervise_group(const cay_child_spec *children, size_t count,
                                                    const cay_group_options *options,
                                                    cay_done *done, void *context,
                                                    cay_port *isolates, cay_task *task);

CAY_END_DECLS

#endif
