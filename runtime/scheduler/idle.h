/* Processors without work: searching for some, parking, and being woken.
 *
 *   a processor that finds nothing            whoever injects an isolate
 *   1. stops searching                        1. pushes it
 *   2. sets its state to a parked one         2. wakes a parked processor, unless one is searching
 *   3. checks the injection stack once more
 *
 * Each step is a sequentially consistent read-modify-write or follows one, so either the last check
 * sees the isolate or the injector sees the parked processor. Work in a run queue needs no such
 * argument: its own processor is active, and the monitor covers a long callback. */
#ifndef RUNTIME_SCHEDULER_IDLE_H
#define RUNTIME_SCHEDULER_IDLE_H

#include "runtime/scheduler/processor.h"

/* Any thread. Queues an isolate for whichever processor looks first. */
void idle_inject(runnable *);

/* For the holder: moves the injected isolates to its run queue. Returns whether there were any. */
bool idle_take_injected(processor *);

/* Any thread, after queueing work that another processor could take. */
void idle_notify(void);

/* Any thread. Wakes a parked processor, however busy the cores are. */
void idle_wake_any(void);

/* Any thread. Returns whether it was parked. */
bool idle_wake_processor(processor *);

/* For the holder of an empty run queue. Returns when that queue may have work or a timer is due,
 * or false once idle_stop has been called. */
bool idle_wait_for_work(processor *);

bool idle_has_injected(void);
bool idle_is_all_parked(void);

/* Wakes every processor for good; idle_reset undoes that once they have stopped. */
void idle_stop(void);
void idle_reset(void);

void idle_reset_after_fork(void);

#endif
