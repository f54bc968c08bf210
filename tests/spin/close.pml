/* Close against send, and backpressure: the port's lock, mailbox, grants and table in ports/.
 *
 * Two threads send to a port that holds one message, and wait for a grant when it is full. The owner
 * takes any number of their messages, closes the port, may purge its slot, and opens another port
 * there. The model checks that each send that succeeded was taken or drained, that nothing reaches
 * the new port, that the slot is off the ready stack when it is freed, and that the lock is
 * exclusive. A sender that waits forever for a grant is a deadlock. Not modelled: the sleep on the
 * lock, which has a timeout; parking, which is in wake.pml; and messages of other sizes. */

#define STATE 0
#define SEALED 1
#define SENT 2 /* stands for the queue too */
#define TAKEN 3
#define WORDS 4
#include "memory.inc"

/* In STATE. */
#define LOCKED 1
#define FIRST_PORT 0
#define NEXT_PORT 4
#define FREE 8
#define PURGED 16

#define HAS_WAITERS 1
#define MESSAGE_BYTES 2
#define MESSAGES 3 /* two from one thread, one from the other */

#define ME (1 << THREAD)

/* Under the lock. */
byte first_waiter, second_waiter;
bool armed, reserved;

bool port_ready, reused;
byte posted; /* the waiters that have been notified */
byte holders, accepted, abandoned, finished;

/* lock.h */

#ifdef FAULT_LOCK_IGNORES_GENERATION
#define IS_CURRENT (memory[STATE] == FIRST_PORT || memory[STATE] == NEXT_PORT)
#else
#define IS_CURRENT (memory[STATE] == FIRST_PORT)
#endif

inline port_lock_id() {
    atomic {
        FENCE && memory[STATE] != (FIRST_PORT | LOCKED) ->
        is_locked = IS_CURRENT;
        if
        :: is_locked -> memory[STATE] = memory[STATE] | LOCKED; holders++; assert(holders == 1)
        :: else
        fi
    }
}

inline port_unlock_as(new_state) {
    atomic { len(buffer[THREAD]) < 3 -> holders--; is_locked = false; store(STATE, new_state) }
}

inline port_unlock() { port_unlock_as(FIRST_PORT) }

/* backpressure.c */

#define IS_EMPTY(taken) (((taken) & ~HAS_WAITERS) == load(SENT))

inline grant_and_unlock() {
    if
    :: first_waiter ->
#ifdef FAULT_WAITER_FLAG_IS_PLAIN_STORE
        old = load(TAKEN);
        store(TAKEN, old | HAS_WAITERS);
#elif defined(FAULT_NO_CHECK_AFTER_FLAG)
        old = load(TAKEN);
        modify(TAKEN, notified, notified | HAS_WAITERS);
        notified = 0;
#else
        modify(TAKEN, old, old | HAS_WAITERS);
#endif
        atomic {
            if
            :: IS_EMPTY(old) && !reserved ->
                reserved = true;
                notified = first_waiter;
                first_waiter = second_waiter;
                second_waiter = 0
            :: else
            fi;
            old = 0
        }
    :: else
    fi;
    if
    :: !first_waiter && load(TAKEN) & HAS_WAITERS ->
        atomic { modify(TAKEN, old, old & ~HAS_WAITERS); old = 0 }
    :: else
    fi;
    port_unlock();
    atomic { posted = posted | notified; notified = 0 }
}

inline port_await() {
    port_lock_id();
    if
#ifdef FAULT_WAITS_AT_SEALED_PORT
    :: is_locked ->
#else
    :: is_locked && load(SEALED) -> port_unlock()
    :: is_locked && !load(SEALED) ->
#endif
        atomic {
            if
            :: first_waiter -> second_waiter = ME
            :: else -> first_waiter = ME
            fi
        }
        grant_and_unlock();
        atomic { posted & ME -> posted = posted & ~ME; has_grant = true }
    :: else
    fi
}

inline write_grant_release() {
    has_grant = false;
    port_lock_id();
    if
    :: is_locked ->
        reserved = false;
#ifdef FAULT_RELEASE_GRANTS_NOTHING
        port_unlock()
#else
        grant_and_unlock()
#endif
    :: else
    fi
}

/* mailbox.c */

inline unlock_and_wake() {
    if
#ifdef FAULT_READY_AFTER_UNLOCK
    :: armed -> armed = false; port_unlock(); atomic { FENCE -> port_ready = true }
#else
    :: armed -> atomic { FENCE -> armed = false; port_ready = true }; port_unlock()
#endif
    :: else -> port_unlock()
    fi
}

inline port_push() {
#ifdef FAULT_CHECK_BEFORE_LOCK
    closed = load(SEALED);
    port_lock_id();
    closed = closed || !is_locked;
#else
    port_lock_id();
    closed = !is_locked || load(SEALED);
#endif
    if
    :: closed && is_locked -> port_unlock()
    :: closed && !is_locked
    :: !closed && !has_grant && !IS_EMPTY(load(TAKEN)) -> port_unlock(); is_full = true
    :: else ->
        atomic { assert(!reused); increase(SENT, MESSAGE_BYTES); accepted++; left-- }
        unlock_and_wake()
    fi
}

#define HAS_MESSAGE (load(SENT) > taken_count * MESSAGE_BYTES)

inline port_take() {
    atomic { FENCE && HAS_MESSAGE -> taken_count++; modify(TAKEN, old, old + MESSAGE_BYTES) }
    if
    :: old & HAS_WAITERS -> old = 0; port_lock_id(); grant_and_unlock()
    :: else -> old = 0
    fi
}

inline port_seal() {
#ifndef FAULT_SEAL_WITHOUT_LOCK
    port_lock_id();
#endif
    store(SEALED, true);
    atomic { notified = first_waiter | second_waiter; first_waiter = 0; second_waiter = 0 }
#ifndef FAULT_SEAL_WITHOUT_LOCK
    port_unlock();
#endif
    atomic { posted = posted | notified; notified = 0 }
}

inline port_drain() {
    do
    :: atomic { HAS_MESSAGE -> taken_count++ }
    :: else -> break
    od
}

/* ports_finish_closing, purge_segment and port_open. A stop seals long before it closes, so no
 * sender may still wait by then. */
inline close_and_reuse() {
    port_ready = false;
#ifndef FAULT_DRAIN_BEFORE_SEAL
    port_drain();
#endif
    port_lock_id();
    assert(!first_waiter);
    port_unlock_as(FREE);
    if
    :: atomic { FENCE -> memory[STATE] = PURGED }
    :: skip
    fi;

    /* A plain store takes the lock of a free slot. */
    atomic { len(buffer[THREAD]) < 3 -> holders++; assert(holders == 1); reused = true }
    store(STATE, NEXT_PORT | LOCKED);
    store(SEALED, false);
    port_unlock_as(NEXT_PORT)
}

active proctype owner() {
    byte old, notified, taken_count;
    bool is_locked, closes_early;
    if
    :: port_lock_id(); armed = true; port_unlock()
    :: skip
    fi;
    /* An owner that waits for every message exposes a lost grant as a deadlock. */
    if
    :: closes_early = true
    :: skip
    fi;
    do
    :: port_take()
    :: closes_early || taken_count + abandoned == MESSAGES -> break
    od;
#ifdef FAULT_DRAIN_BEFORE_SEAL
    port_drain();
#endif
    port_seal();
    close_and_reuse();
    finished == 2;
    assert(taken_count == accepted && !port_ready)
}

active [2] proctype sender() {
    byte old, notified, left = THREAD;
    bool is_locked, closed, is_full, has_grant;
    do
    :: left > 0 && !closed ->
        /* A sender that has a grant may also give up, as when it is killed. */
        if
        :: port_push()
        :: has_grant -> left--; abandoned++
        fi;
        if
        :: has_grant -> write_grant_release()
        :: else
        fi;
        if
        :: is_full -> is_full = false; port_await()
        :: else
        fi
    :: else -> break
    od;
    finished++
}
