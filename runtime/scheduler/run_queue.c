/* The order in which a processor runs its isolates, and what a thief takes. */
#include "runtime/scheduler/run_queue.h"

#include <sched.h>

enum {
    MAX_LIFO_STREAK = 8, /* two isolates that wake each other must not starve the backlog */
    MAX_STOLEN = 32,     /* bounds the thief's hold of the lock */
    SPINS_BEFORE_YIELD = 256
};

void run_queue_init(run_queue *self) {
    *self = (run_queue){};
    list_init(&self->fifo);
    list_init(&self->spawned);
}

void run_queue_lock_slow(run_queue *self) {
    for (int spins = 0; load_relaxed(&self->locked) || !run_queue_try_lock(self); spins++) {
        if (spins < SPINS_BEFORE_YIELD)
            ck_pr_stall();
        else
            sched_yield();
    }
}

void run_queue_append_all(run_queue *self, list_node *items, uint32_t count) {
    list_splice(&self->fifo, items);
    store_relaxed(&self->fifo_count, self->fifo_count + count);
}

static list_node *pop_fifo(run_queue *self) {
    store_relaxed(&self->fifo_count, self->fifo_count - 1);
    return list_pop_first(&self->fifo);
}

static list_node *pop_spawned(run_queue *self, bool oldest) {
    store_relaxed(&self->spawned_count, self->spawned_count - 1);
    return oldest ? list_pop_first(&self->spawned) : list_pop_last(&self->spawned);
}

static runnable *pop_lifo(run_queue *self) {
    runnable *item = self->lifo_slot;
    store_relaxed(&self->lifo_slot, nullptr);
    return item;
}

runnable *run_queue_pop_backlog(run_queue *self) {
    if (self->lifo_slot && self->lifo_streak++ < MAX_LIFO_STREAK) return pop_lifo(self);
    self->lifo_streak = 0;
    self->prefers_spawned = !self->prefers_spawned;
    if (self->fifo_count && !(self->spawned_count && self->prefers_spawned))
        return LIST_ITEM(pop_fifo(self), runnable, link);
    bool oldest = self->oldest_spawn_due;
    self->oldest_spawn_due = false;
    return LIST_ITEM(pop_spawned(self, oldest), runnable, link);
}

/* The oldest spawns are the roots of the largest subtrees. */
uint32_t run_queue_steal(run_queue *self, bool take_lifo, list_node *stolen) {
    bool from_fifo = self->fifo_count;
    uint32_t available = from_fifo ? self->fifo_count : self->spawned_count;
    uint32_t count = min_u64((available + 1) / 2, MAX_STOLEN);
    for (uint32_t i = 0; i < count; i++)
        list_append(stolen, from_fifo ? pop_fifo(self) : pop_spawned(self, true));
    if (count || !take_lifo || !self->lifo_slot) return count;
    list_append(stolen, &pop_lifo(self)->link);
    return 1;
}
