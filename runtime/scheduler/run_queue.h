/* A processor's runnable isolates. The holder of the processor takes the lock for a few
 * instructions at a time; thieves only try it. */
#ifndef RUNTIME_SCHEDULER_RUN_QUEUE_H
#define RUNTIME_SCHEDULER_RUN_QUEUE_H

#include "runtime/scheduler/scheduler.h"

typedef struct run_queue {
    bool locked;
    /* The isolate woken last, whose message is still in the cache. It usually runs as soon as its
     * sender returns, so filling the slot wakes no other processor. */
    runnable *lifo_slot;
    list_node fifo;
    /* Run newest first, so that a tree of spawns unfolds depth first and stays small. */
    list_node spawned;
    uint32_t fifo_count, spawned_count; /* read without the lock as hints, as is lifo_slot */
    uint32_t lifo_streak;
    bool prefers_spawned;  /* alternates */
    bool oldest_spawn_due; /* so that a stream of new spawns starves no earlier one */
} run_queue;

void run_queue_init(run_queue *);

static inline bool run_queue_try_lock(run_queue *self) {
    return !__atomic_exchange_n(&self->locked, true, __ATOMIC_ACQUIRE);
}

void run_queue_lock_slow(run_queue *);

static inline void run_queue_lock(run_queue *self) {
    if (unlikely(!run_queue_try_lock(self))) run_queue_lock_slow(self);
}

static inline void run_queue_unlock(run_queue *self) { store_release(&self->locked, false); }

static inline bool run_queue_has_backlog(const run_queue *self) {
    return load_relaxed(&self->fifo_count) || load_relaxed(&self->spawned_count);
}

static inline bool run_queue_is_empty(const run_queue *self) {
    return !run_queue_has_backlog(self) && !load_relaxed(&self->lifo_slot);
}

/* The rest require the lock. */

static inline void run_queue_append(run_queue *self, runnable *item) {
    list_append(&self->fifo, &item->link);
    store_relaxed(&self->fifo_count, self->fifo_count + 1);
}

static inline void run_queue_push_spawned(run_queue *self, runnable *item) {
    list_append(&self->spawned, &item->link);
    store_relaxed(&self->spawned_count, self->spawned_count + 1);
}

/* Returns whether that displaced another isolate into the FIFO queue. */
static inline bool run_queue_push_lifo(run_queue *self, runnable *item) {
    runnable *displaced = self->lifo_slot;
    store_relaxed(&self->lifo_slot, item);
    if (displaced) run_queue_append(self, displaced);
    return displaced;
}

/* Appends a list of `count` isolates to the FIFO queue. */
void run_queue_append_all(run_queue *, list_node *items, uint32_t count);

runnable *run_queue_pop_backlog(run_queue *);

/* NULL if it is empty. */
static inline runnable *run_queue_pop(run_queue *self) {
    if (self->fifo_count | self->spawned_count) return run_queue_pop_backlog(self);
    runnable *item = self->lifo_slot;
    store_relaxed(&self->lifo_slot, nullptr);
    return item;
}

/* Moves part of the backlog, or else the LIFO slot if `take_lifo`, to `stolen`. Returns how many.
 */
uint32_t run_queue_steal(run_queue *, bool take_lifo, list_node *stolen);

#endif
