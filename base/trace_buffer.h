/* Recording what threads do, for CAY_TRACE. runtime/diagnostics/trace_writer.c reads it.
 *
 * Each thread appends to a track of its own: a chain of pages with one writer and one reader. It
 * takes no lock and never waits. If the reader falls too far behind, events are dropped and
 * counted, messages first. While tracing is off, a hook is one load and an untaken branch. */
#ifndef BASE_TRACE_BUFFER_H
#define BASE_TRACE_BUFFER_H

#include "base/atomics.h"
#include "base/error.h"
#include "base/hash.h"
#include <cay/inspect.h>
#include <semaphore.h>

typedef enum trace_kind {
    TRACE_PHASE,
    TRACE_GC_WORK,
    TRACE_SIZES,
    TRACE_SEND,
    TRACE_RECEIVE,
    TRACE_RUN,
    TRACE_CALLBACK,
    TRACE_DROPPED
} trace_kind;

typedef struct trace_event {
    trace_kind kind;
    uint64_t start, end;
    union {
        struct {
            const char *phase, *cause;
            uint32_t owner_track; /* the track of the isolate that a GC worker worked for */
        };
        cay_heap_sizes sizes;
        struct {
            uint64_t flow; /* the same at both ends of a message */
            size_t bytes;
        };
        struct {
            uint64_t inbox;
            char name[16]; /* truncated, with a NUL */
        };
        const void *callback;
        uint64_t dropped_count;
    };
} trace_event;

typedef struct trace_label {
    uint32_t id;
    char name[64];
} trace_label;

extern bool trace_enabled;

static inline bool trace_is_on(void) { return unlikely(load_relaxed(&trace_enabled)); }

/* Recording. All but the first two may be called only if trace_is_on(). */

/* Bracket the calling thread's time as one isolate or GC worker. Any other thread gets a track with
 * its first event, until it exits. */
void trace_begin_track(const char *name);
void trace_end_track(void);

/* The calling thread's track, or 0 if memory is short. */
uint32_t trace_get_track_id(void);

/* One phase of collection by a heap's owner. `phase` and `cause` are literals. */
void trace_collection(const char *phase, const char *cause, uint64_t start, uint64_t end,
                      cay_heap_sizes before, cay_heap_sizes after);

void trace_gc_work(const char *phase, uint32_t owner_track, uint64_t start, uint64_t end);

/* A time slice of a lightweight isolate, which has no track of its own. */
void trace_run(const char *name, uint64_t inbox, uint64_t start);

/* A callback of the program's that has just returned. Short ones are not recorded. */
void trace_callback(const void *callback, uint64_t start);

/* Each pair brackets the work on one message. A send must begin before the message can be seen. */
void trace_sending(void);
void trace_sent(uint64_t flow, size_t bytes);
void trace_received(uint64_t flow, size_t bytes, uint64_t start);

/* The flow of a port's nth message, and of a message that goes by no port. */
static inline uint64_t trace_port_flow(uint64_t port_id, uint64_t nth) {
    return hash_word(port_id, 0) + nth;
}
uint64_t trace_new_flow(void);

/* Reading. One thread at a time. */

/* Posted whenever a page fills. */
extern sem_t trace_page_filled;

/* Before the first trace_enabled is set, and after the last use. */
bool trace_prepare(void);
void trace_shut_down(void);

/* Hands over what was recorded before the call, and frees it. Each track is first visited with a
 * NULL event. */
typedef void trace_visitor(void *context, const trace_label *, const trace_event *);
void trace_drain(trace_visitor *, void *context);

#endif
