/* Measures how much of a trial nursery survives, without copying it. Copying a nursery that mostly
 * survives would fault in as many pages again, all within one pause. */
#ifndef HEAP_GC_TRIAL_H
#define HEAP_GC_TRIAL_H

#include "heap/gc/policy.h"

typedef enum trial_result {
    TRIAL_PASSED,
    TRIAL_FAILED,
    TRIAL_FAILED_THROUGH_REMEMBERED_SET /* it would have passed on the other roots */
} trial_result;

/* Fails as soon as more than `limit_bytes` of young objects prove reachable. It changes no object.
 * Only inside a pause, with the cursors closed. Sets outcome->root_time. */
trial_result trial_run(heap *, size_t limit_bytes, scavenge_outcome *outcome);

#endif
