/* Enforces the process limit: asks heaps to collect near it, and fails the largest at it.
 *
 * A heap collects and fails only on its owner's thread, so other threads set request bits and wake
 * the owner. The largest heap decides its own failure, after every heap has collected. */
#ifndef HEAP_MEMORY_PRESSURE_H
#define HEAP_MEMORY_PRESSURE_H

#include "base/list.h"
#include "heap/heap.h"
#include "heap/memory/process_limit.h"

typedef struct pressure_state {
    /* Under the registry's lock. Only heaps that are large or hold resources are registered. */
    list_node link;
    bool is_registered, is_ending; /* written by the owner alone */
    /* Atomic. */
    bool is_collecting, is_unresponsive, has_resources;
    uint32_t requests;
    size_t published_bytes;
    /* The owner's. */
    bool is_serving;
    size_t refused_bytes; /* by the latest pressure_admit, or 0 */
    uint64_t next_cycle_at, trim_at;
} pressure_state;

/* Publishes the heap's size, after it has changed. */
void pressure_publish_size(heap *);

/* Records that the heap holds a descriptor, or a resource in the old generation. */
void pressure_note_resource(heap *);

/* Ends the requests that other threads make through the heap's `owner`. The heap still counts as
 * large until pressure_unregister, so that no second isolate fails while its blocks are freed. */
void pressure_begin_exit(heap *);

/* Required before the heap is freed or changes its owner. Cheap if it is not registered. */
void pressure_unregister(heap *);

/* Whether the heap may take `bytes` more from the process. It neither collects nor waits. */
bool pressure_admit(heap *, size_t bytes);

/* What the process limit leaves for the heap to plan with. */
size_t pressure_get_available_bytes(const heap *);

/* Runs `attempt` for a heap that has just collected. While the process limit refuses it, this has
 * the other heaps collect and the largest fail, and waits for that. Returns NULL if another cause
 * fails the attempt, or if this heap is the largest. It never unwinds. */
void *pressure_attempt(heap *, void *(*attempt)(heap *, void *context), void *context);

/* If the process limit refused the latest attempt, sets cay_error_detail() and returns true. */
bool pressure_explain_refusal(heap *);

/* For memory outside the heap, such as a frozen area: collects and waits like an allocation until
 * `bytes` fit the process limit, or sets cay_error_detail(). It counts nothing. */
[[nodiscard]] bool heap_reserve_process_memory(heap *, size_t bytes);

/* Any thread. Asks every other heap that holds resources for a full collection. Returns whether
 * there was one. */
bool heap_request_collection_of_resource_holders(const heap *excluded);

/* Any thread that holds no lock. Sends the requests that growth near the limit has made due. */
void pressure_relieve(void);

static inline void pressure_poll_process(void) {
    if (unlikely(load_relaxed(&process_signals.is_relief_due))) pressure_relieve();
}

static inline bool pressure_has_requests(const pressure_state *state) {
    return (load_relaxed(&state->requests) || load_relaxed(&process_signals.is_relief_due)) &&
           !state->is_serving;
}

/* Serves the requests. It may collect, run the soft-limit callback and terminate the isolate, but
 * never unwinds. */
void pressure_serve(heap *);

/* For an idle heap: when to call pressure_run_idle_work, or CAY_FOREVER. */
uint64_t pressure_get_idle_work_time(heap *);
void pressure_run_idle_work(heap *);

#endif
