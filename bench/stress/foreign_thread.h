/* The foreign thread: a thread without an isolate. It releases objects for isolates, posts messages
 * to them, and is the watchdog for hangs. */
#ifndef BENCH_STRESS_FOREIGN_THREAD_H
#define BENCH_STRESS_FOREIGN_THREAD_H

#include "shadow.h"

/* It posts to the first `slots` worker slots until `posts_until`. */
void foreign_thread_start(uint64_t seed, size_t slots, uint64_t posts_until);
void foreign_thread_join(void);

/* While enabled, no isolate uses a timeout, so if all threads sleep a wake-up was lost. That would
 * rarely show as a hang, because an idle isolate soon wakes itself to release memory. */
void foreign_thread_detect_lost_wakeups(bool enabled);

/* Each takes ownership of one reference and releases it soon, possibly after the isolate has
 * exited. */
void foreign_thread_release(void *object);
void foreign_thread_release_claim(cay_claim *claim, native *resource);

#endif
