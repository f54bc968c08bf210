/* Parking and waking. waker.h states the protocol. */
#include "ports/waker.h"

#include "base/cpu.h"
#include "base/exception.h"
#include "base/fork.h"
#include "ports/completion.h"
#include <sched.h>
#include <stdlib.h>
#include <sys/eventfd.h>

void waker_init(waker *self) {
    *self = (waker){.references = 1,
                    .stop_deadline = CAY_FOREVER,
                    .fork_generation = fork_generation,
                    .wake_fd = -1};
}

waker *waker_new(void) {
    waker *self = malloc(sizeof *self);
    if (self)
        waker_init(self);
    else
        error_set(CAY_NO_MEMORY, "cannot allocate a waker (%zu bytes)", sizeof *self);
    return self;
}

void waker_release(waker *self) {
    if (fetch_add(&self->references, -1) != 1) return;
    for (ck_stack_entry_t *entry = waker_drain(&self->completions), *next; entry; entry = next) {
        next = entry->next;
        completion_free((completion *)entry);
    }
    free(self);
}

static bool releases_cpu(uint32_t state) {
    return state == WAKER_ON_FUTEX || state == WAKER_IN_LOOP;
}

/* Whoever ends a sleep counts the core as busy, so that nobody spins on it while the sleeper waits
 * to be scheduled. */
static uint32_t set_awake(waker *self) {
    uint32_t previous = exchange(&self->state, WAKER_AWAKE);
    if (releases_cpu(previous)) cpu_mark_busy();
    return previous;
}

void waker_wake(waker *self) {
    if (unlikely(fork_generation && self->fork_generation != fork_generation)) return;
    uint32_t previous = set_awake(self);
    if (previous == WAKER_AWAKE || previous == WAKER_PARKING) return;
    if (previous == WAKER_PARKED) {
        self->on_wake(self);
        return;
    }
    store_relaxed(&self->woken_from_cpu, (int16_t)sched_getcpu());
    store_relaxed(&self->woken_at, cay_now());
    if (previous == WAKER_ON_FUTEX) {
        futex_wake(&self->state);
        return;
    }
    word_lock_acquire(&self->wake_lock);
    if (self->wake_fd >= 0) eventfd_write(self->wake_fd, 1);
    if (previous == WAKER_IN_HOST && self->on_wake &&
        !exception_try(self->on_wake, self->wake_context))
        exception_print("cay_attach_options.wake");
    word_lock_release(&self->wake_lock);
}

void waker_prepare_park(waker *self, waker_state how) {
    if (releases_cpu(how)) cpu_mark_idle();
    if (releases_cpu(exchange(&self->state, how))) cpu_mark_busy();
}

void waker_park(waker *self, uint64_t deadline) {
    futex_wait(&self->state, WAKER_ON_FUTEX, deadline);
}

void waker_cancel_park(waker *self) {
    cpu_mark_unparked();
    set_awake(self);
}

void waker_set_wake_fd(waker *self, int wake_fd) {
    word_lock_acquire(&self->wake_lock);
    self->wake_fd = wake_fd;
    word_lock_release(&self->wake_lock);
}

void waker_set_host(waker *self, void (*on_wake)(void *context), void *context) {
    word_lock_acquire(&self->wake_lock);
    self->on_wake = on_wake;
    self->wake_context = context;
    word_lock_release(&self->wake_lock);
}

ck_stack_entry_t *waker_drain(event_stack *stack) {
    if (!load_relaxed(&stack->head)) return NULL;
    ck_stack_entry_t *oldest = NULL;
    for (ck_stack_entry_t *entry = exchange(&stack->head, nullptr), *next; entry; entry = next) {
        next = entry->next;
        entry->next = oldest;
        oldest = entry;
    }
    return oldest;
}
