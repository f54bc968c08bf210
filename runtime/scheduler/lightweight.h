/* Lightweight isolates: members that have a thread only while they run. */
#ifndef RUNTIME_SCHEDULER_LIGHTWEIGHT_H
#define RUNTIME_SCHEDULER_LIGHTWEIGHT_H

#include "runtime/member.h"
#include "runtime/scheduler/scheduler.h"

/* Whether these options ask for a lightweight isolate, and for nothing that needs a thread. */
bool lightweight_is_requested(const cay_isolate_options *);

/* As member_new. lightweight_start or member_abandon follows. */
CAY_MUST_USE cay_status lightweight_new(isolate_member *parent, const cay_isolate_options *,
                                        isolate_member **member);
void lightweight_start(isolate_member *);

/* For the scheduler. Runs it for a time slice from about `now`, then parks, requeues or frees it.
 */
void lightweight_run(runnable *, uint64_t now);
waker *lightweight_get_waker(runnable *);

/* For the running isolate in a forked child, whose timer shards are gone. */
void lightweight_reset_after_fork(isolate_member *);

#endif
