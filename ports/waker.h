/* A waker is all that other threads see of an isolate or thread that waits: three ways to publish
 * an event to it, and the means to wake it. It is reference-counted, so it outlives its owner while
 * anyone is waking it.
 *
 * The park protocol:
 *
 *   owner                                    any other thread
 *   1. exchange `state` for a parked one     1. publish a ready port, a completion or an interrupt
 *   2. check for events once more            2. exchange `state` for AWAKE
 *   3. sleep, if there were none             3. make the system call, if it was parked
 *
 * Both exchanges are on one word, so one comes first and the other acquires what preceded it.
 * Either the last check sees the event, or the publisher sees the parked state. A publisher that
 * finds AWAKE makes no system call.
 *
 * A lightweight isolate must not be queued until its thread has let go of it, so it parks in two
 * steps: PARKING in step 1, and a compare-and-swap to PARKED in place of step 3. A publisher that
 * finds PARKED queues the isolate. One that finds PARKING only makes that compare-and-swap fail. */
#ifndef PORTS_WAKER_H
#define PORTS_WAKER_H

#include "base/lock.h"

typedef enum waker_state {
    WAKER_AWAKE,
    WAKER_ON_FUTEX,
    WAKER_IN_LOOP, /* libuv polls `wake_fd` */
    WAKER_IN_HOST, /* a host's loop has the thread, and may be busy, so it keeps its core */
    WAKER_PARKING,
    WAKER_PARKED
} waker_state;

enum {
    INTERRUPT_KILL = 1,
    INTERRUPT_STOP = 2,     /* a request that the owner has not handled yet */
    INTERRUPT_STOPPING = 4, /* stays set, so that allocation checks stop_deadline */
    INTERRUPT_PAUSE = 8,
    INTERRUPT_PING = 16,
    INTERRUPT_TERMINATING = 32 /* set by the owner: it must unwind as soon as it may */
};

/* Any thread pushes, and the owner takes everything. It is half the size of a ck_stack_t. */
typedef struct event_stack {
    ck_stack_entry_t *head;
} event_stack;

static inline void event_stack_push(event_stack *self, ck_stack_entry_t *entry) {
    ck_stack_entry_t *head = load_relaxed(&self->head);
    do entry->next = head;
    while (!compare_exchange(&self->head, &head, entry));
}

typedef struct waker {
    uint32_t state;
    uint32_t interrupt_flags;
    event_stack ready_ports; /* armed ports that have since been sent to */
    event_stack completions;
    uint64_t stop_deadline;
    uint32_t references;

    /* Of the last wake-up that ended a sleep. Hints, from which the owner learns when to spin. */
    int16_t woken_from_cpu;
    uint16_t fork_generation; /* not a hint: in a later one, its owner does not exist */
    uint64_t woken_at;

    /* Held while the three below are used or changed, so the owner can take them away. The waker
     * of a lightweight isolate has a constant `on_wake` that queues it, called without the lock. */
    word_lock wake_lock;
    int wake_fd; /* an eventfd, or -1 */
    void (*on_wake)(void *context);
    void *wake_context;
} waker;

/* The waker is at the start of a block from malloc, which its last release frees. */
void waker_init(waker *);

/* Returns NULL, with the error set, if memory is short. */
waker *waker_new(void);

static inline waker *waker_retain(waker *self) {
    fetch_add(&self->references, 1);
    return self;
}
void waker_release(waker *);

/* Any thread, after publishing. */
void waker_wake(waker *);

/* Owner only. Steps 1 and 3 of parking; waker_cancel_park undoes the first, slept or not. */
void waker_prepare_park(waker *, waker_state how);
void waker_park(waker *, uint64_t deadline);
void waker_cancel_park(waker *);

/* Owner only. Once either returns, what it replaced is no longer in use. */
void waker_set_wake_fd(waker *, int wake_fd);
void waker_set_host(waker *, void (*on_wake)(void *context), void *context);

/* Owner only. Empties one of the two stacks, and returns its entries oldest first. */
ck_stack_entry_t *waker_drain(event_stack *stack);

static inline bool waker_has_events(waker *self) {
    return load_relaxed(&self->ready_ports.head) || load_relaxed(&self->completions.head);
}

#endif
