/* Park and wake: ports/waker.c, the arming in ports/mailbox.c, and isolate/park.c and dispatch.c.
 *
 * Two threads give an isolate work in any of three ways: a message, a completion (interrupt flags
 * behave the same), and a plain store, as the pool uses to call a worker. The isolate parks on the
 * futex or on a descriptor, with or without a deadline. A lost wake-up is a deadlock. The model
 * also checks that a port is never on the ready stack twice, and that the count of busy cores is
 * balanced. Not modelled: contention at the port's lock, which is in close.pml. */

#define STATE 0
#define LOCK 1
#define QUEUED 2
#define CALLED 3 /* one word for each of the two */
#define WORDS 5
#include "memory.inc"

#define AWAKE 0
#define ON_FUTEX 1
#define IN_LOOP 2

#define LOCKED 1
#define ARMED 4

#define EVENT_COUNT 3 /* two from one thread, one from the other */

/* Changed only by read-modify-writes. */
bool port_ready;
byte completions;
byte cores_taken = 1;

bool futex_waiter, wake_fd_ready; /* the kernel's */
byte finished;

/* waker.c */

inline cancel_park() {
    d_step {
        FENCE;
        old = memory[STATE];
        memory[STATE] = AWAKE;
#ifdef FAULT_CORE_TAKEN_BY_BOTH
        cores_taken = cores_taken + (old != AWAKE || THREAD == 0)
#else
        cores_taken = cores_taken + (old != AWAKE)
#endif
    }
}

inline waker_wake() {
#ifdef FAULT_NO_FENCE_BEFORE_WAKE
    old = load(STATE);
    if
    :: old != AWAKE -> cancel_park()
    :: else
    fi;
#else
    cancel_park();
#endif
    atomic {
        if
        :: old == ON_FUTEX -> futex_waiter = false
        :: old == IN_LOOP -> wake_fd_ready = true
        :: else
        fi;
        old = 0
    }
}

inline waker_prepare_park() {
#ifdef FAULT_NO_FENCE_BEFORE_SLEEP
    atomic { cores_taken--; store(STATE, park_state) }
#else
    d_step { FENCE; cores_taken--; memory[STATE] = park_state }
#endif
}

inline waker_park() {
#ifdef FAULT_FUTEX_WORD_NOT_COMPARED
    atomic { FENCE -> futex_waiter = true }
#else
    atomic { FENCE -> futex_waiter = memory[STATE] == ON_FUTEX }
#endif
    !futex_waiter
}

inline event_loop_poll() {
#ifdef FAULT_WAKE_FD_DRAINED_AFTER_CHECK
    atomic { FENCE -> wake_fd_ready = false }
#endif
    FENCE && wake_fd_ready;
    wake_fd_ready = false
}

/* mailbox.c */

/* The armed flag shares the word only in this model. Unlocking is a plain store. */
inline port_lock() {
    atomic { FENCE && !(memory[LOCK] & LOCKED) -> old = memory[LOCK]; memory[LOCK] = old | LOCKED }
}

inline port_push() {
    port_lock();
    increase(QUEUED, 1);
    if
    :: old & ARMED ->
#ifdef FAULT_WAKE_BEFORE_PUSH
        waker_wake();
#endif
        atomic { FENCE -> assert(!port_ready); port_ready = true; old = 0 }
        store(LOCK, 0);
#ifndef FAULT_WAKE_BEFORE_PUSH
        waker_wake()
#endif
    :: else -> store(LOCK, 0)
    fi
}

inline port_arm() {
#ifdef FAULT_ARM_WITHOUT_LOCK
    modify(LOCK, old, old | ARMED);
#else
    port_lock();
    store(LOCK, ARMED);
#endif
    armed = true;
    old = 0
}

/* dispatch.c and park.c */

#define HAS_MESSAGE (load(QUEUED) > messages_seen)

inline stop_polling() {
#ifdef FAULT_NO_CHECK_AFTER_ARMING
    polled = HAS_MESSAGE;
#endif
    if
#ifndef FAULT_ARMED_WHILE_READY
    :: armed
    :: else ->
#else
    ::
#endif
        port_arm()
    fi;
#ifndef FAULT_NO_CHECK_AFTER_ARMING
    polled = HAS_MESSAGE
#endif
}

inline check_for_work() {
    has_work = polled && HAS_MESSAGE;
    has_work = has_work || port_ready;
    has_work = has_work || completions;
    has_work = has_work || load(CALLED) + load(CALLED + 1) > calls_seen
}

inline run_iteration() {
    if
    :: atomic { port_ready -> port_ready = false; armed = false; polled = true }
    :: else
    fi;
    atomic { completions_seen = completions_seen + completions; completions = 0 }
    calls_seen = load(CALLED) + load(CALLED + 1);
    if
    :: atomic { polled && HAS_MESSAGE -> messages_seen++ }
    :: else
    fi
}

inline park() {
    if
    :: polled -> stop_polling()
    :: else
    fi;
    if
    :: park_state = ON_FUTEX
    :: park_state = IN_LOOP
    fi;
#ifdef FAULT_CHECK_BEFORE_PREPARE_PARK
    check_for_work();
    waker_prepare_park();
#else
    waker_prepare_park();
    check_for_work();
#endif
    if
    :: atomic { !has_work && park_state == ON_FUTEX -> park_state = 0 }; waker_park()
    :: atomic { !has_work && park_state == IN_LOOP -> park_state = 0 }; event_loop_poll()
    :: atomic { has_work = false; park_state = 0 } /* there is work, or a deadline passes */
    fi;
    atomic { cancel_park(); old = 0 }
}

active proctype owner() {
    byte messages_seen, completions_seen, calls_seen, old, park_state;
    bool polled = true, armed, has_work;
    do
    :: run_iteration();
        if
        :: messages_seen + completions_seen + calls_seen == EVENT_COUNT -> break
        :: else -> park()
        fi
    od;
    finished == 2;
    assert(cores_taken == 1)
}

active [2] proctype sender() {
    byte old, remaining = THREAD;
    do
    :: atomic { remaining > 0 -> remaining-- }
        if
        :: port_push()
        :: atomic { FENCE -> completions++ }; waker_wake()
        :: increase(CALLED + THREAD - 1, 1); waker_wake()
        fi
    :: else -> break
    od;
    finished++
}
