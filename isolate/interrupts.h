/* The receiving end of kills, stops, pauses and pings. */
#ifndef ISOLATE_INTERRUPTS_H
#define ISOLATE_INTERRUPTS_H

#include <cay/task.h>

typedef struct isolate isolate;

/* Acts on kills, stops and pings. Runs no callback and does not unwind. */
void isolate_handle_interrupts(isolate *);

/* The hooks of a heap_host, whose `owner` is the isolate. */
bool isolate_heap_can_unwind(void *owner);
void isolate_heap_call(void *owner, cay_callback *callback, void *context);
void isolate_heap_wake(void *owner);
void isolate_heap_poll(void *owner);
void isolate_heap_fail(void *owner, cay_status status);

#endif
