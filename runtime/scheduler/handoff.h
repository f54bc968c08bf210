/* Hand-off: a thread that blocks or computes for long gives its processor to a spare thread, or the
 * monitor does that for it. */
#ifndef RUNTIME_SCHEDULER_HANDOFF_H
#define RUNTIME_SCHEDULER_HANDOFF_H

#include "runtime/scheduler/processor.h"

/* Starts a thread for each processor, and the monitor. After an error, call handoff_stop. */
CAY_MUST_USE cay_status handoff_start(void);

/* After idle_stop. Joins every thread. */
void handoff_stop(void);

/* For a processor that has just become active. The monitor sleeps while all are parked. */
void monitor_resume(void);

/* For a thread that finds that its processor has been handed off. */
void handoff_acknowledge(scheduler_thread *);

#endif
