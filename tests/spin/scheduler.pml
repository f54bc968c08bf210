/* Lightweight isolates: parking and waking one (runtime/scheduler/lightweight.c), idle processors
 * (idle.c), stealing (run_queue.c) and hand-off (handoff.c).
 *
 * A foreign thread publishes two events to isolate 0, which forwards the first to isolate 1 and then
 * blocks until isolate 1 has run. Two processors are served by three threads, one of them a spare.
 * The model checks that no isolate runs on two threads or is queued twice, and that no processor
 * has two threads. A lost wake-up or a missing hand-off is a deadlock.
 *
 * Every step that the protocols depend on is a sequentially consistent read-modify-write, or a
 * load after one, so memory is sequentially consistent here. A run queue's lock is a d_step. */

#define AWAKE 0
#define PARKING 1
#define PARKED 2

#define NOWHERE 9
#define INJECTED 8 /* otherwise the index of the processor whose queue holds the isolate */
#define NONE 9

byte state[2] = PARKED;
byte queued_on[2] = NOWHERE;
byte pending[2], handled[2];
bool running[2];

byte thread_of[2];
bool idle[2], in_callback[2];
byte assigned[3] = NONE; /* the processor that a thread has been given */
byte searching;

inline notify() {
    if
    :: searching == 0 ->
        if
        :: atomic { idle[0] -> idle[0] = false; searching++ }
        :: atomic { !idle[0] && idle[1] -> idle[1] = false; searching++ }
        :: atomic { !idle[0] && !idle[1] -> skip }
        fi
    :: else
    fi
}

/* The LIFO slot of the caller's processor wakes nobody. A thread without one injects. */
inline enqueue(target, processor, thread) {
    d_step {
        assert(queued_on[target] == NOWHERE);
#ifdef FAULT_PUSH_AFTER_HANDOFF
        is_local = processor != NONE;
#else
        is_local = processor != NONE && thread_of[processor] == thread;
#endif
        queued_on[target] = (is_local -> processor : INJECTED)
    }
    if
    :: !is_local -> notify()
    :: else -> is_local = false
    fi
}

inline wake(target, processor, thread) {
    pending[target]++;
    d_step { previous = state[target]; state[target] = AWAKE }
    if
#ifdef FAULT_QUEUE_WHILE_PARKING
    :: previous != AWAKE -> previous = 0; enqueue(target, processor, thread)
#else
    :: previous == PARKED -> previous = 0; enqueue(target, processor, thread)
#endif
    :: else -> previous = 0
    fi
}

inline take(from) {
    if
    :: queued_on[0] == from -> current = 0
    :: queued_on[1] == from -> current = 1
    fi;
    queued_on[current] = NOWHERE;
    in_callback[own] = true
}

#define HOLDS(from) (queued_on[0] == from || queued_on[1] == from)

inline run_isolate() {
    d_step { assert(!running[current]); running[current] = true }
    do
    :: pending[current] > 0 ->
        pending[current]--;
        if
        :: current == 0 && handled[0] == 0 ->
            wake(1, own, self);
            handled[1] == 1 /* a long callback: only a hand-off or a thief ends it */
        :: else
        fi;
        handled[current]++
    :: else -> break
    od;
    state[current] = PARKING;
#ifdef FAULT_NO_LAST_CHECK
    has_events = false;
#else
    has_events = pending[current] > 0;
#endif
    d_step {
#ifdef FAULT_PARK_WITHOUT_CAS
        parked = !has_events;
#else
        parked = !has_events && state[current] == PARKING;
#endif
        state[current] = (parked -> PARKED : AWAKE);
        running[current] = false;
        has_events = false
    }
    if
    :: !parked -> enqueue(current, own, self)
    :: else -> parked = false
    fi;
    current = NONE
}

proctype worker(byte self) {
    byte own, current = NONE, previous;
    bool is_local, has_events, parked, is_searching;
end_spare:
    atomic { assigned[self] != NONE -> own = assigned[self]; assigned[self] = NONE }
    do
    :: atomic {
           if
           :: thread_of[own] != self -> own = NONE; goto end_spare
           :: else ->
               in_callback[own] = false;
               if
               :: HOLDS(own) -> take(own)
               :: else
               fi
           fi
       }
       if
       :: current == NONE ->
           if
           :: !is_searching -> d_step { is_searching = true; searching++ }
           :: else
           fi;
           atomic {
               if
               :: HOLDS(INJECTED) -> take(INJECTED)
               :: HOLDS(1 - own) -> take(1 - own)
               :: !HOLDS(INJECTED) /* a steal may fail */
               fi
           }
       :: else
       fi;
       if
       :: is_searching -> d_step { is_searching = false; searching-- }
       :: else
       fi;
       if
       :: current != NONE -> run_isolate()
       :: else ->
           assert(thread_of[own] == self);
           idle[own] = true;
#ifndef FAULT_NO_RECHECK_WHEN_IDLE
           if
           :: atomic { HOLDS(INJECTED) && idle[own] -> idle[own] = false; searching++ }
           :: atomic { !HOLDS(INJECTED) || !idle[own] -> skip }
           fi;
#endif
end_idle:  atomic { !idle[own] -> is_searching = true }
       fi
    od
}

/* It may hand off at any moment of a callback, and does so at the latest when all else waits. */
proctype monitor() {
    byte processor;
#ifndef FAULT_NO_HANDOFF
end_monitor:
    atomic {
        if
        :: in_callback[0] -> processor = 0
        :: in_callback[1] -> processor = 1
        fi;
        thread_of[processor] = 2;
        in_callback[processor] = false;
        assigned[2] = processor
    }
#endif
    skip
}

init {
    byte previous;
    bool is_local;
    atomic {
        thread_of[0] = 0;
        thread_of[1] = 1;
        assigned[0] = 0;
        assigned[1] = 1;
        run worker(0);
        run worker(1);
        run worker(2);
        run monitor()
    }
    wake(0, NONE, NONE);
    wake(0, NONE, NONE);
    handled[0] == 2 && handled[1] == 1
}
