/* The contended path of a port's lock. */
#include "ports/lock.h"

#include "base/cpu.h"
#include "base/futex.h"

/* A running holder unlocks well within this many pauses. A preempted one does not, and its waiters
 * sleep. */
enum { MIN_SPIN_PAUSES = 8, MAX_SPIN_PAUSES = 256 };

/* No fence separates the unlocking store from the load of `contended`. The holder can therefore
 * miss a waiter whose system call starts before that store is visible, and this bounds the cost. */
#define MAX_SLEEP_TIME CAY_MS(2)

/* The half of `state` that has the flags. */
static uint32_t *get_futex_word(port *self) {
    return (uint32_t *)(void *)&self->state + (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
}

void port_wake_lock_waiter(port *self) {
    store_relaxed(&self->contended, false);
    futex_wake(get_futex_word(self));
}

typedef enum lock_result { LOCK_ACQUIRED, LOCK_BUSY, LOCK_STALE } lock_result;

static lock_result try_lock(port *self, uint64_t unlocked_state) {
    /* Acquire, so that a stale id sees what preceded the port's end. */
    uint64_t state = load_acquire(&self->state);
    if (state == unlocked_state && compare_exchange(&self->state, &state, state | PORT_LOCKED))
        return LOCK_ACQUIRED;
    return state == (unlocked_state | PORT_LOCKED) ? LOCK_BUSY : LOCK_STALE;
}

bool port_lock_slow(port *self, uint64_t unlocked_state) {
    lock_result result = try_lock(self, unlocked_state);
    for (int pauses = MIN_SPIN_PAUSES;
         result == LOCK_BUSY && pauses <= MAX_SPIN_PAUSES && cpu_get_count() > 1; pauses *= 2) {
        for (int i = 0; i < pauses; i++) ck_pr_stall();
        result = try_lock(self, unlocked_state);
    }
    while (result == LOCK_BUSY) {
        /* Set again after each sleep, because other waiters may remain. */
        (void)exchange(&self->contended, true);
        result = try_lock(self, unlocked_state);
        if (result == LOCK_BUSY)
            futex_wait(get_futex_word(self), (uint32_t)unlocked_state | PORT_LOCKED,
                       deadline_after(MAX_SLEEP_TIME));
        else if (result == LOCK_STALE)
            futex_wake(get_futex_word(self)); /* no unlock will wake the next waiter */
    }
    return result == LOCK_ACQUIRED;
}

bool port_is_open(cay_port name) {
    port *self = port_find(name);
    if (!self) return false;
    bool is_open = !self->sealed;
    port_unlock(self);
    return is_open;
}

cay_status port_report_closed(void) { return error_set(CAY_CLOSED, "the port is closed"); }
