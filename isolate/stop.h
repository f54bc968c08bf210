/* A graceful stop, as state in the run loop:
 *
 *   1. seal the ports      those with a handler still admit the isolate's descendants
 *   2. run cay_on_stop     once the handlers have had what was queued
 *   3. drain               until nothing keeps it alive, and no timer can still reply to a request
 *   4. stop the children   in reverse order of starting; see runtime/ordered_stop.h
 *   5. finish */
#ifndef ISOLATE_STOP_H
#define ISOLATE_STOP_H

#include "isolate/isolate.h"

/* Step 1. It runs no callback, so it is safe wherever interrupts are handled. */
void isolate_begin_stop(isolate *);

/* Step 2, if it is due, at the start of an iteration. */
void isolate_run_stop_callbacks(isolate *);

/* Step 4, which the runtime provides. It is called after each iteration that leaves a stopping
 * parent with nothing to keep it alive. */
extern void (*isolate_stop_children)(isolate *);

/* Whether the owner of `inbox` is above the isolate in the runtime's tree, in which the children of
 * an isolate that has ended belong to its parent. Set together with isolate_stop_children. */
extern bool (*isolate_has_ancestor)(const isolate *, cay_port inbox);

/* Whether the sender, which may be nullptr, descends from the owner of a mailbox. */
bool isolate_is_descendant(const isolate *sender, cay_port mailbox);

/* Whether the port exists, and is not sealed against the sender, which may be nullptr. */
bool isolate_can_send_to(const isolate *sender, cay_port name);

#endif
