/* The run loop. An iteration gives each source of callbacks a bounded share, so none starves. */
#ifndef ISOLATE_RUN_LOOP_H
#define ISOLATE_RUN_LOOP_H

#include "isolate/isolate.h"

/* Runs the loop on the calling thread until the isolate finishes or terminates. */
void isolate_run(isolate *);

/* Takes in what other threads have published. Runs no callback and does not unwind. */
void isolate_collect_events(isolate *);

/* Gives each source of callbacks one share. Starts none after `deadline`, except the first. */
void isolate_run_iteration(isolate *, uint64_t deadline);

/* Whether an iteration has something to do, timers and I/O aside. */
bool isolate_has_work(isolate *);
bool isolate_is_kept_alive(isolate *);

/* Whether nothing keeps it alive, and a stop has nothing left to deliver. */
bool isolate_is_finished(isolate *);

/* When the next iteration is due if nothing arrives. */
uint64_t isolate_get_next_deadline(isolate *);

#endif
