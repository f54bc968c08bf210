/* Publishes what a blocked isolate waits for, and searches the wait-for graph for cycles.
 *
 * A blocked isolate has one outgoing edge. One that is still blocked after a short delay follows
 * the edges, without stopping anyone. If they lead back to it, it follows them again under a global
 * lock: an edge that is the same both times held in between, so all held at one instant. It then
 * removes its own edge under that lock, so each cycle fails exactly one wait. */
#include "isolate/task/blocking.h"

#include "base/lock.h"
#include "isolate/fork.h"
#include "ports/call_holders.h"
#include <stdio.h>

#define FIRST_CHECK_DELAY CAY_MS(20)

typedef struct wait_edge {
    cay_port awaited;    /* by the previous isolate */
    cay_port target;     /* the inbox of the isolate that this depends on */
    const waker *waker;  /* of the target; only compared */
    cay_port next;       /* what the target awaits, or zero if its wait can end by itself */
    bool is_next_a_send; /* for space in `next` */
} wait_edge;

static word_lock detection_lock;

/* Locks the mailbox that `awaited` depends on. Its owner cannot be freed meanwhile. */
static port *lock_target(cay_port awaited) {
    if (port_kind_of(awaited) == PORT_REPLY) awaited = call_get_holder(awaited);
    return port_kind_of(awaited) <= PORT_INBOX ? port_find(awaited) : nullptr;
}

cay_port wait_get_target(cay_port awaited) {
    port *locked = lock_target(awaited);
    if (!locked) return (cay_port){};
    cay_port inbox = isolate_of_port(locked)->inbox;
    port_unlock(locked);
    return inbox;
}

void wait_describe_target(cay_port awaited, char description[PORT_DESCRIPTION_BYTES]) {
    port *locked = lock_target(awaited);
    (void)snprintf(description, PORT_DESCRIPTION_BYTES, locked ? "isolate \"%s\"" : "%s",
                   locked ? isolate_of_port(locked)->name : "the port");
    if (locked) port_unlock(locked);
}

/* Advances `edge` by one isolate. Returns false if there is no next one. */
static bool follow_edge(wait_edge *edge) {
    port *locked = lock_target(edge->next);
    if (!locked) return false;
    bool is_waiting = !edge->is_next_a_send || backpressure_has_waiter(locked, edge->waker);
    const isolate *target = isolate_of_port(locked);
    cay_port next = {load_acquire(&target->awaited_port.id)};
    *edge = (wait_edge){.awaited = edge->next,
                        .target = target->inbox,
                        .waker = target->waker,
                        .next = load_relaxed(&target->wait_is_edge) ? next : (cay_port){},
                        .is_next_a_send = load_relaxed(&target->wait_is_send)};
    port_unlock(locked);
    return is_waiting;
}

/* Appends the edges from `self` to `path`, and returns whether they lead back to it. Brent's
 * algorithm ends the walk in a cycle that `self` is not part of. */
static bool find_cycle(const isolate *self, vector *path) {
    wait_edge edge = {
        .waker = self->waker, .next = self->awaited_port, .is_next_a_send = self->wait_is_send};
    cay_port checkpoint = {};
    for (size_t length = 1; follow_edge(&edge) && edge.target.id != checkpoint.id; length++) {
        const cay_port step[] = {edge.awaited, edge.target};
        if (!vector_append(path, step, sizeof step)) return false;
        if (edge.target.id == self->inbox.id) return true;
        if (!(length & (length - 1))) checkpoint = edge.target;
    }
    return false;
}

static cay_status report_cycle(const isolate *self, const vector *path) {
    char text[ERROR_DETAIL_BYTES], target[PORT_DESCRIPTION_BYTES];
    size_t count = VECTOR_COUNT(path, cay_port) / 2;
    size_t length = (size_t)snprintf(text, sizeof text, "deadlock: isolate \"%s\"", self->name);
    for (size_t i = 0; i < count && length < sizeof text; i++) {
        wait_describe_target(VECTOR_ITEMS(path, cay_port)[2 * i + 1], target);
        length += (size_t)snprintf(text + length, sizeof text - length, "%s waits for %s",
                                   i ? ", which" : "", target);
    }
    return error_set(CAY_DEADLOCK, "%s", text);
}

static cay_status detect_deadlock(isolate *self) {
    cay_port first_storage[16], second_storage[16];
    vector first = VECTOR_IN(first_storage), second = VECTOR_IN(second_storage);
    cay_status status = CAY_OK;
    if (find_cycle(self, &first)) {
        word_lock_acquire(&detection_lock);
        if (find_cycle(self, &second) && first.size == second.size &&
            !memcmp(first.data, second.data, first.size)) {
            store_relaxed(&self->awaited_port.id, 0);
            status = report_cycle(self, &first);
        }
        word_lock_release(&detection_lock);
    }
    vector_free(&first);
    vector_free(&second);
    return status;
}

cay_status isolate_block_on_port(isolate *self, const wait_condition *condition, cay_port awaited,
                                 wait_reason reason) {
    /* A join or a send with a timeout may be a poll, which the program expects to time out. */
    bool is_edge =
        reason == WAIT_FOR_REPLY || reason == WAIT_TO_CALL || condition->deadline == CAY_FOREVER;
    bool is_send = reason >= WAIT_TO_SEND;
    store_relaxed(&self->wait_is_edge, is_edge);
    store_relaxed(&self->wait_is_send, is_send);
    store_release(&self->awaited_port.id, awaited.id);

    wait_condition slice = *condition;
    slice.keeps_error_detail = true;
    uint64_t interval = is_edge || is_send ? FIRST_CHECK_DELAY : CAY_FOREVER;
    cay_status status;
    for (;;) {
        slice.deadline = min_u64(condition->deadline, deadline_after(interval));
        status = isolate_block(self, &slice);
        if (status != CAY_TIMED_OUT || slice.deadline == condition->deadline) break;
        if (is_edge && reason != WAIT_TO_SEND && (status = detect_deadlock(self))) break;
        /* A forwarded request or a plain send can close a cycle later, so it checks again. */
        interval = is_send ? backpressure_poll(awaited, interval) : 2 * interval;
    }
    store_relaxed(&self->awaited_port.id, 0);
    return status;
}

static bool is_settled(isolate *, void *context) { return ((task *)context)->settled; }

cay_status task_wait_for_port(isolate *self, task *pending, cay_port awaited, wait_reason reason,
                              uint64_t deadline, void **result) {
    pending->blocking = true;
    self->expects_reply = true;
    wait_condition settling = {.ready = is_settled,
                               .context = pending,
                               .deadline = deadline,
                               .for_exit = pending->kind->after_messages};
    cay_status status = isolate_block_on_port(self, &settling, awaited, reason);
    if (status == CAY_TIMED_OUT) {
        static const char *const events[] = {"a reply from", "the end of", "space in a port of",
                                             "space in a port of"};
        char target[PORT_DESCRIPTION_BYTES];
        wait_describe_target(awaited, target);
        error_set(status, "timed out waiting for %s %s", events[reason], target);
    }
    /* A result that has been posted must not be lost: its sender was told CAY_OK. */
    if (!status ||
        ((status == CAY_TIMED_OUT || status == CAY_DEADLOCK) && !task_remove_waiters(pending)))
        return task_wait(self, pending, CAY_FOREVER, result);
    task_free(self, pending);
    return status;
}

/* The lock protects no data. */
void deadlock_detection_handle_fork(fork_phase phase) {
    if (phase == FORK_CHILD) detection_lock = (word_lock){};
}
