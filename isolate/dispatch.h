/* Running the handlers of an isolate's ports. A port with a handler is polled, or armed, which
 * means that its next sender reports it ready; for a moment it can be both. */
#ifndef ISOLATE_DISPATCH_H
#define ISOLATE_DISPATCH_H

#include "isolate/isolate.h"

void ports_start_polling(isolate *, port *);
void ports_stop_polling(isolate *, port *);

/* Starts polling the armed ports that senders have reported ready. */
void ports_collect_ready(isolate *);
bool ports_have_work(isolate *);
bool ports_are_sealed_drained(isolate *);
void ports_arm_all(isolate *);

/* For an isolate that gives up its thread: also frees the memory of the empty queues. */
void ports_arm_and_trim_all(isolate *);
void ports_dispatch(isolate *, uint64_t deadline);

/* Records what has been sent so far, and says whether the handlers have received it. */
void ports_set_watermark(isolate *);
bool ports_reached_watermark(isolate *);

#endif
