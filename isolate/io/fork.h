/* Separates a forked child's I/O from its parent's. */
#ifndef ISOLATE_IO_FORK_H
#define ISOLATE_IO_FORK_H

#include "isolate/isolate.h"

/* Runs in the child, on the forking thread. `self` is that thread's isolate, or nullptr. Its loop
 * gets new kernel objects, and the watches of all other isolates are removed. tasks_notify_fork
 * must follow: signal, path and descriptor watches then go on working, while streams, acceptors,
 * connects, file requests and processes stay with the parent, and end in the child. */
void io_reset_after_fork(isolate *self);

/* The `on_fork` of a task that completes with CAY_CLOSED in the child. */
struct task;
void io_task_fail_after_fork(isolate *, struct task *);

/* Sets the detail for an operation that stays with the parent, and returns CAY_CLOSED. */
cay_status io_report_fork(void);

#endif
