/* Registering and firing the deadlines of parked isolates. */
#include "runtime/scheduler/timer_shard.h"

#include "base/vector.h"
#include "runtime/scheduler/idle.h"
#include "runtime/scheduler/lightweight.h"

enum { FIRED_AT_ONCE = 64, MIN_SHRUNK_CAPACITY = 1024 };

/* Requires the lock. The exchange orders `earliest` before the caller's look at the processor. */
static bool set_deadline(timer_shard *self, runnable *item, uint64_t deadline) {
    deadline_heap_set(&self->heap, &item->timer, deadline);
    store_relaxed(&item->deadline, deadline);
    uint64_t earliest = deadline_heap_get_earliest(&self->heap);
    return earliest != self->earliest && earliest < exchange(&self->earliest, earliest);
}

static void shrink(timer_shard *self) {
    if (self->capacity < MIN_SHRUNK_CAPACITY || self->heap.count > self->capacity / 4) return;
    deadline_entry *entries = reallocarray(self->heap.entries, self->capacity / 2, sizeof *entries);
    if (!entries) return;
    self->heap.entries = entries;
    self->capacity /= 2;
}

void timer_unregister(runnable *item) {
    timer_shard *self = item->shard;
    if (!self) return;
    word_lock_acquire(&self->lock);
    set_deadline(self, item, CAY_FOREVER);
    shrink(self);
    word_lock_release(&self->lock);
    item->shard = nullptr;
}

bool timer_register(runnable *item, uint64_t deadline) {
    processor *owner = current_thread->last_processor;
    timer_shard *self = &owner->timers;
    if (item->shard != self) timer_unregister(item);
    word_lock_acquire(&self->lock);
    bool has_capacity = vector_reserve(&self->heap.entries, &self->capacity, self->heap.count + 1,
                                       sizeof *self->heap.entries);
    bool is_earliest = has_capacity && set_deadline(self, item, deadline);
    word_lock_release(&self->lock);
    item->shard = self;
    /* After a hand-off the processor may be asleep until a later deadline. */
    if (is_earliest) idle_wake_processor(owner);
    return has_capacity;
}

void timer_shard_fire(timer_shard *self, uint64_t now) {
    word_lock_acquire(&self->lock);
    for (int i = 0; i < FIRED_AT_ONCE && self->earliest <= now; i++) {
        runnable *item = LIST_ITEM(self->heap.entries[0].node, runnable, timer);
        set_deadline(self, item, CAY_FOREVER);
        /* Under the lock, which keeps the isolate from being freed. */
        waker_wake(lightweight_get_waker(item));
    }
    shrink(self);
    word_lock_release(&self->lock);
}
