/* The forking isolate's part in a fork. */
#ifndef ISOLATE_FORK_H
#define ISOLATE_FORK_H

#include "base/fork.h"
#include "isolate/isolate.h"

/* Holds the locks of its ports, and in the child closes all others. `self` may be null. */
void isolate_handle_fork(isolate *self, fork_phase);

/* In the child, once every module has been reset: replaces the kernel objects that it shares with
 * the parent, and ends the tasks that depend on other threads. `self` may be null. */
void isolate_resume_after_fork(isolate *self);

/* The parts of isolate_handle_fork that other modules own. */
void terminate_hook_handle_fork(fork_phase);
void deadlock_detection_handle_fork(fork_phase);

#endif
