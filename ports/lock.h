/* A port's lock, which only a current id can acquire. Any thread.
 *
 * The lock bit shares a word with the port's generation, so one compare-and-swap both validates an
 * id and locks its port. Only the holder writes that word, so unlocking is a plain store. It is
 * held for at most one memcpy of FLAT_MESSAGE_MAX_BYTES, never while a graph is copied. */
#ifndef PORTS_LOCK_H
#define PORTS_LOCK_H

#include "ports/table.h"

[[nodiscard]] bool port_lock_slow(port *, uint64_t unlocked_state);
void port_wake_lock_waiter(port *);

/* Returns false if `name` is stale. The load keeps a stale id from dirtying a purged page. */
[[nodiscard]] static inline bool port_lock_id(port *self, cay_port name) {
    uint64_t unlocked_state = name.id & ~PORT_SLOT_MASK, expected = unlocked_state;
    return likely(load_relaxed(&self->state) == expected &&
                  compare_exchange(&self->state, &expected, unlocked_state | PORT_LOCKED)) ||
           port_lock_slow(self, unlocked_state);
}

/* For a port that cannot be freed meanwhile. */
static inline void port_lock(port *self) {
    [[maybe_unused]] bool is_locked = port_lock_id(self, (cay_port){load_relaxed(&self->state)});
}

static inline void port_unlock_as(port *self, uint64_t state) {
    store_release(&self->state, state);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    if (unlikely(load_relaxed(&self->contended))) port_wake_lock_waiter(self);
}

static inline void port_unlock(port *self) {
    port_unlock_as(self, load_relaxed(&self->state) & ~(uint64_t)PORT_LOCKED);
}

/* The port, locked, if it is open, sealed or ended. Otherwise nullptr. */
static inline port *port_find_any(cay_port name) {
    port *self = port_slot(name);
    return likely(self && port_lock_id(self, name)) ? self : nullptr;
}

/* The port, locked, if it is open or sealed. Otherwise nullptr. */
static inline port *port_find(cay_port name) {
    port *self = port_find_any(name);
    if (likely(!self || !self->ended)) return self;
    port_unlock(self);
    return nullptr;
}

/* Whether the port exists and accepts messages. */
bool port_is_open(cay_port name);

/* Sets the error for a port that is closed, and returns CAY_CLOSED. */
cay_status port_report_closed(void);

#endif
