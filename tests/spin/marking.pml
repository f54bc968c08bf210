/* Termination of concurrent marking: cycle.c, mark.c and shared_work.c in heap/gc.
 *
 * It checks that when clearing begins, every object that was reachable at the initial mark or has
 * been read through a weak reference is marked, that no GC worker holds work, and that the owner
 * never waits for something that will not happen. A worker may be unavailable, start late, or leave
 * between segments.
 *
 * Mark stacks and the shared list are sets, so a marker takes entries in any order, and a segment
 * is any one entry or the whole list. A deadline may pass wherever the code reads the clock. Not
 * modelled: memory ordering (steps here are sequentially consistent), weak maps, retain tables, new
 * objects, and starvation at the lock. */

/*   0 ──► 1 ──► 3      4 is the target of a weak reference.
 *   └───► 2 ◄── 4      Slots 0 and 1 are object 0's; slot 2 is object 1's; slot 3 is object 4's. */
#define NONE 5
#define WEAK_TARGET 4
#define BIT(object) ((1 << (object)) & 31) /* of NONE, nothing */
#define MUTATIONS 2

byte slot[4];
byte marks;       /* one word of the bitmap */
byte needed = 15; /* what must be marked */
byte rescan;      /* marked when the worklist overflowed, and not yet scanned */
bool overflowed;  /* the stacks overflow once at most */

/* shared_work */
bool locked, worker_requested;
byte shared_list, busy_workers;

bool request_posted, clearing;
byte owner_stack = 1; /* the initial mark's root */
byte worker_stack;

inline take_any(set, object) {
    if
    :: set & BIT(0) -> object = 0
    :: set & BIT(1) -> object = 1
    :: set & BIT(2) -> object = 2
    :: set & BIT(3) -> object = 3
    :: set & BIT(4) -> object = 4
    fi;
    set = set & ~BIT(object)
}

/* shared_work.c */

inline shared_work_try_lock(acquired) {
    atomic { acquired = !locked; locked = true }
}

inline shared_work_lock() {
    atomic { !locked -> locked = true }
}

inline shared_work_push(stack) {
    atomic { shared_list = shared_list | stack; stack = 0 }
}

inline shared_work_pop(stack) {
    atomic {
        if
        :: shared_list == 0
        :: shared_list != 0 -> stack = shared_list; shared_list = 0
        :: shared_list & (shared_list - 1) -> take_any(shared_list, object); stack = BIT(object); object = 0
        fi
    }
}

inline request_worker() {
    atomic {
        if
        :: !worker_requested -> worker_requested = true; request_posted = true
        :: skip /* one is on its way, or no core is free */
        fi
    }
}

/* mark.c */

inline push(stack, target) {
    if
    :: stack = stack | BIT(target)
    :: !overflowed && (BIT(target) & ~marks) ->
        overflowed = true;
        marks = marks | BIT(target);
        rescan = rescan | BIT(target)
    fi
}

inline scan(stack) {
    if
    :: object == 0 -> atomic { push(stack, slot[0]) }; atomic { push(stack, slot[1]) }
    :: atomic { object == 1 -> push(stack, slot[2]) }
    :: atomic { object == WEAK_TARGET -> push(stack, slot[3]) }
    :: else
    fi
}

/* The mark is tested first and written last, so two markers can both scan one object. */
inline mark_cluster(stack) {
    atomic { take_any(stack, object); known = marks }
    if
    :: known & BIT(object)
    :: else ->
        known = 0;
        scan(stack);
        if
        :: atomic { alone -> known = marks }; marks = known | BIT(object)
        :: atomic { !alone -> marks = marks | BIT(object) }
        fi
    fi;
    atomic { object = 0; known = 0; alone = false }
}

inline share_surplus(stack, is_owner) {
    if
    :: (stack & (stack - 1)) && shared_list == 0 ->
        if
        :: is_owner -> request_worker()
        :: else
        fi;
        if
        :: atomic {
            worker_requested && !locked ->
            locked = true;
            take_any(stack, object);
            shared_list = shared_list | BIT(object);
            object = 0
        }
            locked = false
        :: else
        fi
    :: else
    fi
}

inline mark_drain(stack, is_owner) {
    do
    ::
#ifdef FAULT_OWNER_ALWAYS_ALONE
        alone = is_owner;
#else
        alone = is_owner && !worker_requested;
#endif
        mark_cluster(stack);
        if
        :: stack != 0 -> share_surplus(stack, is_owner)
        :: break
        fi
    od
}

inline mark_publish_work() {
    if
    :: atomic { owner_stack != 0 && !locked -> locked = true }
        shared_work_push(owner_stack);
        locked = false
    :: else
    fi;
    if
    :: shared_list != 0 -> request_worker()
    :: else
    fi
}

inline mark_log(logged) {
    if
    :: owner_stack != 0 -> /* its segment is full */
        if
        :: mark_publish_work()
        :: skip /* the shared list has a backlog */
        fi;
        if
        :: owner_stack != 0 -> mark_drain(owner_stack, true)
        :: else
        fi
    :: skip
    fi;
    atomic { push(owner_stack, logged); logged = 0 }
}

/* The program, with barrier.c and weak.c. It can hold any object that is needed, since it may have
 * read it before the path to it was cut. */

inline store(index, value) {
    atomic { held = slot[index]; slot[index] = value }
}

inline mutate() {
    if
    :: if
       :: store(0, NONE)
       :: store(2, NONE)
       :: store(1, 3) /* hides an object behind one that may be scanned already */
       fi;
#ifndef FAULT_STORE_NOT_LOGGED
        mark_log(held)
#endif
    :: atomic { !(needed & BIT(WEAK_TARGET)) -> held = WEAK_TARGET; needed = needed | BIT(held) }
#ifndef FAULT_WEAK_READ_NOT_LOGGED
        mark_log(held)
#endif
    fi
}

/* cycle.c */

inline begin_clearing() {
    atomic {
        clearing = true;
        assert((marks & needed) == needed);
        assert(shared_list == 0 && worker_stack == 0 && busy_workers == 0)
    }
}

inline check_shared_list() {
#ifndef FAULT_SHARED_LIST_LEFT_TO_WORKERS
    shared_work_pop(owner_stack);
    blocked = busy_workers != 0;
#else
    blocked = busy_workers != 0 || shared_list != 0;
#endif
    locked = false;
#ifdef FAULT_BUSY_READ_AFTER_UNLOCK
    blocked = busy_workers != 0;
#endif
#ifdef FAULT_BUSY_IGNORED
    blocked = false
#endif
}

inline mark_step() {
    if
    :: owner_stack == 0 ->
        shared_work_try_lock(got_lock);
        if
        :: got_lock -> got_lock = false; check_shared_list()
        :: else -> blocked = true
        fi
    :: else
    fi;
    if
    :: owner_stack != 0 -> blocked = false; mark_drain(owner_stack, true)
    :: owner_stack == 0 && blocked
#ifndef FAULT_NO_RESCAN
    :: atomic { owner_stack == 0 && !blocked && rescan != 0 -> take_any(rescan, object) }
        scan(owner_stack);
        object = 0
#endif
    :: else -> begin_clearing()
    fi
}

/* Waiting is a guard here and a spin in the code, so that a wait with no end is a deadlock. */
#ifdef FAULT_SHARED_LIST_LEFT_TO_WORKERS
#define WORTH_RETRYING (!locked && shared_list == 0 && busy_workers == 0)
#else
#define WORTH_RETRYING (!locked && (shared_list != 0 || busy_workers == 0))
#endif

active proctype owner() {
    byte object, known, held, mutations;
    bool alone, blocked, got_lock;
    atomic { slot[0] = 1; slot[1] = 2; slot[2] = 3; slot[3] = 2 }
    do
    :: atomic { mutations < MUTATIONS -> mutations++ }; mutate()
    :: do /* a slice, or cycle_finish */
       :: mark_step();
          if
          :: clearing -> goto done
          :: !clearing && !blocked
          :: !clearing -> break
          fi
       od;
       mark_publish_work();
       if
       :: atomic { blocked && mutations == MUTATIONS -> blocked = false }; WORTH_RETRYING
       :: else -> blocked = false
       fi
    od;
done:
    skip
}

inline worker_mark() {
    shared_work_pop(worker_stack);
    locked = false;
    mark_drain(worker_stack, false);
#ifdef FAULT_IDLE_BEFORE_RETURNING_WORK
    shared_work_lock();
    busy_workers--;
    locked = false;
    shared_work_lock();
    busy_workers++;
#else
    shared_work_lock();
#endif
    shared_work_push(worker_stack);
    locked = false;
    shared_work_lock()
}

inline worker_run() {
    shared_work_lock();
    if
    :: shared_list != 0 ->
        busy_workers++;
        worker_mark();
#ifndef FAULT_WORKER_STAYS_BUSY
        busy_workers--
#endif
    :: else
    fi;
    locked = false
}

/* runtime/gc_workers.c. One worker stands for the pool. It polls an empty list at most once, so
 * that its polling cannot hide a deadlock. */
active proctype gc_worker() {
    byte object, known;
    bool alone, polled_empty;
end:
    do
    :: atomic { request_posted -> request_posted = false }
        do
        :: atomic { shared_list != 0 || !polled_empty -> polled_empty = polled_empty || shared_list == 0 }
            worker_run()
        :: break
        od;
        worker_requested = false
    od
}
