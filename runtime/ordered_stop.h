/* Stopping a parent's children in reverse order of starting.
 *
 * The parent signals its newest child. Each child, as it leaves the tree, signals the next, so the
 * sequence needs no round trip through the parent, which is woken after the last. A child that has
 * been signalled moves to the end of the list, so the next one is always at its start.
 *
 * Many slow children would outlast the grace one by one. So they get half of it, in equal shares.
 * Once they are behind that schedule, a child is signalled without waiting if one with the same
 * entry function has been already: peers stop together, and an older service still stops after
 * them. With a tenth of the grace left, all are signalled. */
#ifndef RUNTIME_ORDERED_STOP_H
#define RUNTIME_ORDERED_STOP_H

#include "runtime/member.h"

/* In isolate_member.stop_state. */
enum {
    STOP_NOT_SIGNALLED,
    STOP_AWAITED, /* signalled, and counted by its parent */
    STOP_SKIPPED  /* CAY_DEPENDENT: it is killed when its parent ends */
};

/* The implementation of isolate_stop_children. */
void ordered_stop_start(isolate *);

/* Requires the lock of `parent`, from which `child` has just been removed. Returns a completion
 * that the caller posts after unlocking, or nullptr. */
[[nodiscard]] completion *ordered_stop_remove_child(isolate_member *parent, isolate_member *child);

#endif
