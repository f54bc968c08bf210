/* Supervision: one task that watches a group of children, and stops and restarts them.
 * cay_supervise is a group of one. Each child is in one of these states:
 *
 *   RUNNING ──it fails──────────────────────────────► WAITING ──its delay──► RUNNING
 *      ├─────a sibling fails──► MARKED ──► STOPPING ───┘
 *      └─────it finishes, or there is no restart──► FINISHED */
#include "base/list.h"
#include "isolate/task/task.h"
#include "runtime/spawn.h"
#include <limits.h>
#include <stdio.h>

typedef enum child_state {
    CHILD_FINISHED,
    CHILD_RUNNING,
    CHILD_MARKED, /* to be stopped after the later ones */
    CHILD_STOPPING,
    CHILD_WAITING,
    CHILD_STATE_COUNT
} child_state;

typedef struct supervised_child {
    struct supervisor *supervisor;
    cay_child_spec spec; /* its message is pinned */
    char name[ISOLATE_NAME_BYTES];

    child_state state;
    cay_port inbox;
    cay_task watch;
    uint64_t stop_order; /* of its first incarnation */
    uint64_t started_at, backoff;
    deadline_node waiting;
    unsigned restart_count;
} supervised_child;

typedef struct supervisor {
    task task;
    cay_group_options options;
    /* Those of cay_supervise, whose callbacks take no index. */
    bool is_single;
    void (*restarted)(cay_port, void *context);
    cay_done *failed;

    bool is_giving_up;
    task_result result;
    task *timer; /* for the next restart; nullptr if none is pending */

    /* With these, no step visits every child. */
    size_t state_counts[CHILD_STATE_COUNT]; /* that of CHILD_FINISHED is not kept */
    size_t running_end, marked_end;         /* no child from that index on is in that state */
    deadline_heap waiting; /* by restart time; by index if the children restart together */
    uint64_t restart_at;   /* of children that restart together */

    size_t child_count;
    supervised_child children[]; /* followed by the entries of `waiting` */
} supervisor;

typedef struct restart_timer {
    task task;
    supervisor *supervisor; /* nullptr once that has taken the timer back */
} restart_timer;

#define EACH_CHILD(child, self)                                                                    \
    supervised_child *child = (self)->children;                                                    \
    (child) < (self)->children + (self)->child_count;                                              \
    (child)++

static size_t get_index(const supervised_child *child) {
    return (size_t)(child - child->supervisor->children);
}

/* Use set_waiting for CHILD_WAITING. */
static void set_state(supervised_child *child, child_state state) {
    supervisor *self = child->supervisor;
    if (child->state == CHILD_WAITING)
        deadline_heap_set(&self->waiting, &child->waiting, CAY_FOREVER);
    if (child->state != CHILD_FINISHED) self->state_counts[child->state]--;
    if (state != CHILD_FINISHED) self->state_counts[state]++;
    child->state = state;
    if (state == CHILD_RUNNING)
        self->running_end = max_u64(self->running_end, get_index(child) + 1);
    if (state == CHILD_MARKED) self->marked_end = max_u64(self->marked_end, get_index(child) + 1);
}

static bool restarts_together(const supervisor *self) {
    return self->options.strategy != CAY_ONE_FOR_ONE;
}

/* Children that restart together share one time, so that they start in order. */
static void set_waiting(supervised_child *child, uint64_t restart_at) {
    supervisor *self = child->supervisor;
    set_state(child, CHILD_WAITING);
    self->restart_at = max_u64(self->restart_at, restart_at);
    deadline_heap_set(&self->waiting, &child->waiting,
                      restarts_together(self) ? get_index(child)
                                              : min_u64(restart_at, CAY_FOREVER - 1));
}

static supervised_child *get_first_waiting(const supervisor *self) {
    return self->waiting.count ? LIST_ITEM(self->waiting.entries[0].node, supervised_child, waiting)
                               : nullptr;
}

static void mark_running_from(supervisor *self, size_t first_index) {
    for (; self->running_end > first_index; self->running_end--) {
        supervised_child *child = &self->children[self->running_end - 1];
        if (child->state == CHILD_RUNNING) set_state(child, CHILD_MARKED);
    }
}

static void cancel_timer(supervisor *self) {
    if (!self->timer) return;
    ((restart_timer *)self->timer)->supervisor = nullptr;
    task_free(current_isolate, self->timer);
    self->timer = nullptr;
}

static void cancel_supervisor(isolate *own, task *pending) {
    supervisor *self = (supervisor *)pending;
    cancel_timer(self);
    for (EACH_CHILD(child, self)) {
        task *watch = task_find(own, child->watch.id);
        if (watch) task_free(own, watch);
        /* At the supervisor's own end, the child's bond decides. */
        if (child->inbox.id && !own->closed) cay_kill(child->inbox);
        heap_unpin(own->heap, (void *)child->spec.message);
    }
    task_result_clear(&self->result);
}

static const task_kind supervisor_kind = {.cancel = cancel_supervisor, .unref_on_stop = true};

static void on_child_exit(cay_status reason, void *result, void *context);

/* The inbox of an adjacent child that is running, or the zero port. */
static cay_port get_neighbor(const supervised_child *child) {
    size_t index = get_index(child);
    if (index && child[-1].inbox.id) return child[-1].inbox;
    return index + 1 < child->supervisor->child_count ? child[1].inbox : (cay_port){};
}

static cay_status start_child(supervised_child *child) {
    spawn_request request = {.entry = child->spec.entry,
                             .message = child->spec.message,
                             .options = &child->spec.isolate,
                             .bound_name = child->spec.isolate.name,
                             .stop_order = &child->stop_order,
                             .neighbor = get_neighbor(child)};
    set_state(child, CHILD_RUNNING);
    child->started_at = cay_now();
    cay_status status = spawn_isolate_member(current_isolate, &request, &child->inbox);
    if (status) return status;
    status = cay_watch(child->inbox, on_child_exit, child, &child->watch);
    if (!status) return cay_task_keep_alive(child->watch, false);
    cay_kill(child->inbox);
    child->inbox = (cay_port){};
    return status;
}

/* Spawns one child per call, so that each callback finds the supervisor in a consistent state. */
static void restart_next_child(void *context);

static void on_restart_due(isolate *own, task *timer) {
    supervisor *self = ((restart_timer *)timer)->supervisor;
    cancel_timer(self);
    isolate_call(own, restart_next_child, self);
}

static void advance_supervisor(supervisor *self);

/* A stop frees the timer, and the supervisor then has no restart to wait for. */
static void on_timer_freed(isolate *own, task *timer) {
    supervisor *self = ((restart_timer *)timer)->supervisor;
    if (!self) return;
    self->timer = nullptr;
    if (!own->closed) advance_supervisor(self);
}

static const task_kind restart_timer_kind = {
    .tick = on_restart_due, .finalize = on_timer_freed, .ends_on_stop = true};

static void record_failure(supervisor *self, cay_status reason, const char *detail) {
    if (!self->result.status) self->result = task_result_new(reason, detail);
}

static void give_up(supervisor *self) {
    self->is_giving_up = true;
    mark_running_from(self, 0);
}

static bool schedule_restart(supervisor *self, uint64_t restart_at) {
    isolate *own = current_isolate;
    cay_status status =
        task_new(own, &restart_timer_kind, sizeof(restart_timer), nullptr, nullptr, &self->timer);
    if (status) {
        record_failure(self, status, cay_error_detail());
        return false;
    }
    ((restart_timer *)self->timer)->supervisor = self;
    task_keep_alive(own, self->timer, false);
    task_set_deadline(own, self->timer, restart_at);
    return true;
}

/* Takes the next step: stops a child, sets the timer or settles the task. Runs no callback. */
static void advance_supervisor(supervisor *self) {
    cancel_timer(self);
    while (self->waiting.count && (self->is_giving_up || cay_stopping())) {
        record_failure(self, CAY_STOPPED, "the supervisor is stopping");
        set_state(get_first_waiting(self), CHILD_FINISHED);
    }
    if (self->state_counts[CHILD_STOPPING]) return;
    bool has_waiting = self->waiting.count;
    uint64_t restart_at =
        restarts_together(self) ? self->restart_at : deadline_heap_get_earliest(&self->waiting);
    if (self->state_counts[CHILD_MARKED]) {
        while (self->children[self->marked_end - 1].state != CHILD_MARKED) self->marked_end--;
        supervised_child *last_marked = &self->children[self->marked_end - 1];
        set_state(last_marked, CHILD_STOPPING);
        cay_stop(last_marked->inbox, self->options.stop_grace);
    } else if (!has_waiting && !self->state_counts[CHILD_RUNNING]) {
        task_settle(current_isolate, &self->task, task_result_take(&self->result));
        task_keep_alive(current_isolate, &self->task, true);
    } else if (has_waiting && !schedule_restart(self, restart_at)) {
        give_up(self);
        advance_supervisor(self);
    }
}

/* Returns false if the child has no restart left. */
static bool plan_restart(supervisor *self, supervised_child *failed) {
    const cay_group_options *options = &self->options;
    if (cay_now() - failed->started_at >= options->healthy_after) failed->restart_count = 0;
    if (failed->restart_count >= options->max_restarts && options->max_restarts != UINT_MAX)
        return false;
    uint64_t doubled = failed->backoff > CAY_FOREVER / 2 ? CAY_FOREVER : 2 * failed->backoff;
    failed->backoff =
        min_u64(failed->restart_count++ ? doubled : options->backoff, options->max_backoff);
    set_waiting(failed, deadline_after(failed->backoff));
    if (restarts_together(self))
        mark_running_from(self, options->strategy == CAY_ONE_FOR_ALL ? 0 : get_index(failed));
    return true;
}

/* The supervisor's watch keeps a failure from being printed, so it prints those that no callback
 * will report. A kill or a stop is not printed, unless it makes the supervisor give up. */
static void print_unreported(const supervised_child *child, const task_result *failure) {
    const supervisor *self = child->supervisor;
    const char *name = child->spec.isolate.name ? child->name : ISOLATE_DEFAULT_NAME;
    bool was_requested = failure->status == CAY_KILLED || failure->status == CAY_STOPPED;
    if (child->state == CHILD_WAITING) {
        if (!self->failed && !self->options.failed && !was_requested)
            fprintf(stderr, "cay: isolate \"%s\" failed, and will be restarted: %s\n", name,
                    task_result_get_text(failure));
    } else if (!self->task.done && !(was_requested && cay_stopping())) {
        fprintf(stderr, "cay: isolate \"%s\" failed, and its supervisor gives up: %s\n", name,
                task_result_get_text(failure));
    }
}

static void on_child_exit(cay_status reason, void *result, void *context) {
    supervised_child *child = context;
    supervisor *self = child->supervisor;
    child->inbox = (cay_port){};
    bool was_stopped = child->state == CHILD_STOPPING && (!reason || reason == CAY_KILLED);
    bool may_restart = !self->is_giving_up && !cay_stopping();
    bool awaits_restart = child->state != CHILD_RUNNING && may_restart;
    set_state(child, CHILD_FINISHED);
    if (!reason || was_stopped) {
        if (awaits_restart) set_waiting(child, 0);
        if (self->is_single)
            self->result.status =
                owned_message_pack(current_isolate->heap, result, &self->result.value);
        advance_supervisor(self);
        return;
    }

    task_result failure = task_result_new(reason, cay_error_detail());
    if (!may_restart || !plan_restart(self, child)) {
        record_failure(self, reason, failure.detail);
        if (may_restart) give_up(self);
    }
    print_unreported(child, &failure);
    advance_supervisor(self);
    task_result_report(&failure);
    task_result_clear(&failure);
    if (self->failed)
        self->failed(reason, nullptr, self->task.context);
    else if (self->options.failed)
        self->options.failed(get_index(child), reason, self->task.context);
}

static void restart_next_child(void *context) {
    supervisor *self = context;
    supervised_child *next = get_first_waiting(self);
    if (!next || cay_stopping()) {
        advance_supervisor(self);
        return;
    }
    cay_status status = start_child(next);
    if (status) {
        on_child_exit(status, nullptr, next);
        return;
    }
    cay_port inbox = next->inbox;
    advance_supervisor(self);
    if (self->restarted)
        self->restarted(inbox, self->task.context);
    else if (self->options.restarted)
        self->options.restarted(get_index(next), inbox, self->task.context);
}

static void set_defaults(cay_group_options *options) {
    if (!options->max_restarts) options->max_restarts = 5;
    if (!options->backoff) options->backoff = CAY_MS(10);
    if (!options->max_backoff) options->max_backoff = CAY_SECONDS(5);
    if (!options->healthy_after) options->healthy_after = CAY_SECONDS(10);
    if (!options->stop_grace) options->stop_grace = CAY_SECONDS(5);
}

static cay_status check_group(const char *function, const cay_child_spec *children, size_t count,
                              const cay_group_options *options) {
    if (!children || !count || count > INT32_MAX)
        return error_set(CAY_INVALID, "%s: `children` is %p and `count` is %zu", function,
                         (const void *)children, count);
    if (options && (unsigned)options->strategy > CAY_REST_FOR_ONE)
        return error_set(CAY_INVALID, "%s: `options->strategy` (%u) is not a cay_restart_strategy",
                         function, (unsigned)options->strategy);
    for (size_t i = 0; i < count; i++) {
        const char *name = children[i].isolate.name;
        if (!children[i].entry)
            return error_set(CAY_INVALID, "%s: the `entry` of child %zu is NULL", function, i);
        if (name && strlen(name) >= ISOLATE_NAME_BYTES)
            return error_set(CAY_INVALID, "%s: the `name` of child %zu has %zu bytes, more than %d",
                             function, i, strlen(name), ISOLATE_NAME_BYTES - 1);
    }
    return CAY_OK;
}

/* Returns nullptr, with *status set, on failure. */
static supervisor *start_group(isolate *own, const char *function, const cay_child_spec *children,
                               size_t count, const cay_group_options *options, cay_done *done,
                               void *context, cay_port *inboxes, cay_status *status) {
    task *pending = nullptr;
    *status = check_group(function, children, count, options);
    if (!*status)
        *status = task_new(own, &supervisor_kind,
                           sizeof(supervisor) +
                               count * (sizeof(supervised_child) + sizeof(deadline_entry)),
                           done, context, &pending);
    if (*status) return nullptr;
    supervisor *self = (supervisor *)pending;
    if (options) self->options = *options;
    set_defaults(&self->options);
    self->waiting.entries = (deadline_entry *)(void *)(self->children + count);
    for (size_t i = 0; i < count && !*status; i++) {
        *status = heap_pin(own->heap, (void *)children[i].message);
        if (*status) break;
        supervised_child *child = &self->children[self->child_count++];
        child->supervisor = self;
        child->spec = children[i];
        const char *name = child->spec.isolate.name;
        if (name) child->spec.isolate.name = memcpy(child->name, name, strlen(name) + 1);
        *status = start_child(child);
    }
    if (*status) {
        task_free(own, pending);
        return nullptr;
    }
    for (size_t i = 0; inboxes && i < count; i++) inboxes[i] = self->children[i].inbox;
    return self;
}

cay_status cay_supervise_group(const cay_child_spec *children, size_t count,
                               const cay_group_options *options, cay_done *done, void *context,
                               cay_port *isolates, cay_task *handle) {
    cay_status status;
    supervisor *self = start_group(ISOLATE_OR_ABORT(), __func__, children, count, options, done,
                                   context, isolates, &status);
    return self ? task_return_handle(&self->task, handle) : status;
}

cay_status cay_supervise(cay_entry *entry, const void *message,
                         const cay_supervise_options *options, cay_done *done, void *context,
                         cay_port *first, cay_task *handle) {
    static const cay_supervise_options defaults;
    if (!options) options = &defaults;
    cay_group_options group = {.max_restarts = options->max_restarts,
                               .backoff = options->backoff,
                               .max_backoff = options->max_backoff,
                               .healthy_after = options->healthy_after};
    cay_child_spec child = {entry, message, options->isolate};
    cay_status status;
    supervisor *self =
        start_group(ISOLATE_OR_ABORT(), __func__, &child, 1, &group, done, context, first, &status);
    if (!self) return status;
    self->is_single = true;
    self->restarted = options->restarted;
    self->failed = options->failed;
    return task_return_handle(&self->task, handle);
}
