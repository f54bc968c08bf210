/* Creating an isolate and tearing it down.
 *
 *   isolate_init ──► isolate_enter ──► run loop or pumps ──► isolate_close ──► isolate_leave
 *   (any thread)                                                   └─► isolate_publish_exit, last
 */
#ifndef ISOLATE_LIFECYCLE_H
#define ISOLATE_LIFECYCLE_H

#include "isolate/isolate.h"

/* The isolate is zeroed, at the start of a block from malloc, which isolate_destroy takes over.
 * After an error the block is still the caller's. The caller gives it a heap. */
CAY_MUST_USE cay_status isolate_init(isolate *, const cay_isolate_options *options);

/* Destroys an isolate that was never entered. */
void isolate_abandon(isolate *);

/* See heap_enter. */
void isolate_enter(isolate *, void *stack_base);

/* Runs the clean-ups, and closes all that it has open. `end` is final afterwards. */
void isolate_close(isolate *);

/* Frees the heap. The thread is no isolate afterwards. */
void isolate_leave(isolate *);

/* Frees the rest, and the isolate itself once no other thread refers to its waker. */
void isolate_destroy(isolate *);

#endif
