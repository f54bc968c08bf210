/* The isolate's own steps of a stop, and the idle timeout that starts one. */
#include "isolate/stop.h"

#include "isolate/dispatch.h"
#include "isolate/io/event_loop.h"
#include "isolate/task/task.h"
#include "ports/call_holders.h"

#define MIN_DRAIN_INTERVAL CAY_MS(5)

void (*isolate_stop_children)(isolate *);
bool (*isolate_has_ancestor)(const isolate *, cay_port inbox);

static bool owes_reply(isolate *self) {
    for (port *own = TAILQ_FIRST(&self->ports.owned); own;
         own = TAILQ_NEXT(own, service.owned_link))
        if (port_holds_pending_call(own)) return true;
    return false;
}

/* Keeps a stopping isolate alive while it owes a reply that one of its timers may send. */
typedef struct drain_task {
    task task;
    uint64_t started_at;
    uint64_t last_timer_at; /* the latest first deadline, within the grace, of those timers */
} drain_task;

/* A caller that gives up does not wake the isolate, so this also polls. */
static void check_drained(isolate *self, task *pending) {
    const drain_task *drain = (drain_task *)pending;
    task_set_deadline(self, pending, CAY_FOREVER);
    if (timers_next(self) > drain->last_timer_at || !owes_reply(self)) {
        task_free(self, pending);
        return;
    }
    uint64_t now = cay_now();
    uint64_t poll_at = now + max_u64(MIN_DRAIN_INTERVAL, (now - drain->started_at) / 8);
    task_set_deadline(self, pending, min_u64(poll_at, timers_next(self) + 1));
}

static const task_kind drain_kind = {.tick = check_drained};

/* The latest deadline before `limit` among the program's timers, or 0. */
static uint64_t find_last_timer(const isolate *self, uint64_t limit) {
    uint64_t last_at = 0;
    for (uint32_t i = 0; i < self->tasks->timers.count; i++) {
        const deadline_entry *entry = &self->tasks->timers.entries[i];
        if (entry->deadline < limit &&
            LIST_ITEM(entry->node, task, timer)->kind->category == TASK_TIMER)
            last_at = max_u64(last_at, entry->deadline);
    }
    return last_at;
}

static void start_drain(isolate *self) {
    if (!self->tasks->timers.count || !owes_reply(self)) return;
    uint64_t last_timer_at = find_last_timer(self, load_relaxed(&self->waker->stop_deadline));
    task *pending;
    if (!last_timer_at ||
        task_new(self, &drain_kind, sizeof(drain_task), nullptr, nullptr, &pending))
        return;
    ((drain_task *)pending)->started_at = cay_now();
    ((drain_task *)pending)->last_timer_at = last_timer_at;
    check_drained(self, pending);
}

void isolate_begin_stop(isolate *self) {
    self->stopping = true;
    self->stop_pending = !self->defers_stop;
    ports_seal_all(self);
    /* Descendants can go on sending, so step 2 waits only for what is queued now. */
    if (self->has_children) ports_set_watermark(self);
    tasks_unref_for_stop(self);
}

void isolate_run_stop_callbacks(isolate *self) {
    if (!ports_are_sealed_drained(self)) return;
    self->stop_pending = false;
    tasks_end_on_stop(self);
    if (self->on_stop) isolate_call(self, self->on_stop, self->on_stop_context);
    start_drain(self);
}

/* Returns the zero port if the isolate has ended. */
static cay_port get_parent(cay_port inbox) {
    port *locked = port_find(inbox);
    if (!locked) return (cay_port){};
    cay_port parent = isolate_of_port(locked)->parent;
    port_unlock(locked);
    return parent;
}

bool isolate_is_descendant(const isolate *sender, cay_port mailbox) {
    port *locked = sender ? port_find(mailbox) : nullptr;
    if (!locked) return false;
    cay_port owner = isolate_of_port(locked)->inbox, ancestor = sender->parent;
    port_unlock(locked);
    while (ancestor.id && ancestor.id != owner.id) ancestor = get_parent(ancestor);
    /* The chain of spawners includes independent isolates, but breaks at one that has ended. */
    auto has_ancestor = load_relaxed(&isolate_has_ancestor);
    return ancestor.id || (has_ancestor && has_ancestor(sender, owner));
}

bool isolate_can_send_to(const isolate *sender, cay_port name) {
    port *locked = port_find(name);
    if (!locked) return false;
    port_seal_state sealed = locked->sealed;
    port_unlock(locked);
    return !sealed || (sealed == PORT_SEALED_TO_OTHERS && isolate_is_descendant(sender, name));
}

/* The idle timeout. */

typedef struct idle_task {
    task task;
    uint64_t timeout;
    uint64_t last_message_at; /* isolate_ports.last_message_at points here */
} idle_task;

static bool is_busy(isolate *self) {
    const uint32_t *counts = self->tasks->alive_by_category;
    ports_collect_ready(self);
    return self->tasks->keeping_alive > counts[TASK_TIMER] + counts[TASK_WATCH] ||
           (self->loop && event_loop_alive(self)) || ports_have_work(self) || owes_reply(self);
}

static void schedule_idle_check(isolate *self, idle_task *idle) {
    uint64_t max_timeout = CAY_FOREVER - idle->last_message_at;
    task_set_deadline(self, &idle->task,
                      idle->last_message_at + min_u64(idle->timeout, max_timeout));
}

static void check_idle(isolate *self, task *pending) {
    idle_task *idle = (idle_task *)pending;
    uint64_t now = cay_now();
    if (now - idle->last_message_at < idle->timeout) {
        schedule_idle_check(self, idle);
    } else if (is_busy(self)) {
        idle->last_message_at = now;
        /* A very short timeout must not make a busy isolate spin. */
        task_set_deadline(self, pending, deadline_after(max_u64(idle->timeout, CAY_MS(1))));
    } else {
        task_free(self, pending);
        cay_stop(self->inbox, CAY_FOREVER);
    }
}

static void detach_idle_task(isolate *self, task *) { self->ports.last_message_at = nullptr; }

static const task_kind idle_kind = {
    .tick = check_idle, .finalize = detach_idle_task, .ends_on_stop = true};

cay_status cay_set_idle_timeout(uint64_t timeout) {
    isolate *self = ISOLATE_OR_ABORT();
    uint64_t *last_message_at = self->ports.last_message_at;
    task *pending =
        last_message_at ? &LIST_ITEM(last_message_at, idle_task, last_message_at)->task : nullptr;
    if (timeout == CAY_FOREVER) {
        if (pending) task_free(self, pending);
        return CAY_OK;
    }
    if (!pending) {
        cay_status status =
            task_new(self, &idle_kind, sizeof(idle_task), nullptr, nullptr, &pending);
        if (status) return status;
        task_keep_alive(self, pending, false);
    }
    idle_task *idle = (idle_task *)pending;
    idle->timeout = timeout;
    idle->last_message_at = cay_now();
    self->ports.last_message_at = &idle->last_message_at;
    schedule_idle_check(self, idle);
    return CAY_OK;
}
