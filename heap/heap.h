/* The heap's interface to the layers above: lifecycle, pins, idle work and GC workers. Every call
 * is the owner's unless it says otherwise. Code that reads or builds objects also uses current.h,
 * allocate.h, object.h and memory/tag.h; heap tools use traverse.h. */
#ifndef HEAP_HEAP_H
#define HEAP_HEAP_H

#include "base/error.h"
#include <cay/inspect.h>

typedef struct heap heap;

typedef struct heap_event {
    const char *phase; /* a literal, such as "scavenge", "mark" or "compact" */
    const char *cause; /* a literal, such as "nursery full" or "idle" */
    uint64_t start, end;
    cay_heap_sizes before, after;
} heap_event;

/* Where a heap publishes its statistics for other threads. */
typedef union published_stats {
    cay_heap_stats stats;
    uint64_t words[sizeof(cay_heap_stats) / sizeof(uint64_t)];
} published_stats;

/* What a heap needs from above. `owner` is the pointer given to heap_create. */
typedef struct heap_host {
    /* Called when an allocation refills (at least every 4 KiB) if the `interrupt_flags` word given
     * to heap_create is not zero. It may unwind. */
    void (*poll)(void *owner);
    /* The isolate must fail, for the cause in cay_error_detail(). Unwinds if it can. Otherwise it
     * notes the failure for later and returns, and allocation overdraws the limit. */
    void (*fail)(void *owner, cay_status status);
    /* As `fail`, for a caller that cannot continue. It returns only if the process must abort. */
    void (*raise)(void *owner, cay_status status);
    /* Whether `fail` would unwind now. */
    bool (*can_unwind)(void *owner);
    /* Runs a callback of the program's as the loop would. It returns even if that fails. */
    void (*call)(void *owner, void (*callback)(void *), void *context);
    /* Any thread: heap_get_idle_work_time may have come nearer. */
    void (*wake)(void *owner);
    /* Any thread. Asks for a thread to call heap_run_gc_work; returns false if none will. May be
     * NULL. */
    bool (*request_gc_worker)(heap *);
    /* Told of each piece of collection that the owner did. May be NULL. */
    void (*observe)(void *owner, const heap_event *event);
    /* Called before each collection, with its predicted duration in nanoseconds, or CAY_FOREVER
     * if that grows with the heap. It must not use the heap. May be NULL. */
    void (*begin_collection)(void *owner, uint64_t predicted_duration);
} heap_host;

/* Any thread. `options` may be NULL; `host` and `interrupt_flags` must outlive the heap. Other
 * threads may write `interrupt_flags` atomically. Takes no blocks yet. */
cay_status heap_create(const cay_heap_options *options, const heap_host *host, void *owner,
                       const uint32_t *interrupt_flags, heap **created);

/* Has the heap keep `published` up to date until heap_destroy. Any thread may read it, also later.
 */
void heap_publish_stats_to(heap *, published_stats *published);
cay_heap_stats published_stats_read(const published_stats *published);

/* Makes it the calling thread's heap. Frames below `stack_base` are scanned for roots; NULL means
 * the thread's whole stack. */
void heap_enter(heap *, void *stack_base);

/* Drains the pools, releases resources (newest first), and frees the heap. It is the calling
 * thread's heap or was never entered. If a GC worker is reading the heap, this first waits for
 * the end of its step, a fraction of a millisecond. */
void heap_destroy(heap *);

/* Any thread. Gives the memory that no heap is using back to the system. */
void heap_purge_free_blocks(void);

/* A callback's context. If it points at or into an object of this heap, heap_pin keeps that object
 * alive and in place until heap_unpin; it ignores anything else. It never collects, and fails
 * only with CAY_NO_MEMORY. heap_destroy removes the pins that are left. */
CAY_MUST_USE cay_status heap_pin(heap *, void *context);
void heap_unpin(heap *, void *context);

/* Constant time. The heap_pin calls that pinned an object and are not yet undone, and likewise for
 * cay_retain. The second includes releases from other threads that the owner has not yet applied.
 */
size_t heap_get_pin_count(const heap *);
size_t heap_get_retain_count(const heap *);

/* Whether `pointer` is in one of this heap's blocks, as it is for each context that heap_pin pins.
 */
bool heap_contains(const heap *, const void *pointer);

/* Clears the state slot, isolate-local slots, root ranges, soft limit and pause observer. */
void heap_reset_settings(heap *);

size_t heap_get_limit(const heap *);

/* 32 pseudo-random bits. */
uint64_t heap_random(heap *);

/* A malloc'd buffer for the message copier, which the heap frees when it shrinks or ends. */
typedef struct heap_scratch {
    void *memory;
    size_t bytes;
} heap_scratch;
heap_scratch *heap_get_scratch(heap *);

/* Returns a block that the caller took from the block allocator for temporary use. The heap purges
 * it when idle. */
struct block;
void heap_release_scratch_block(heap *, struct block *);

/* Whether `value` is an immediate, a frozen pointer or a pointer into this heap. */
bool heap_accepts(const heap *, const void *value);

/* Zeroes the dead frames just below the caller's. The object pointers left there would become roots
 * when a later frame leaves a slot unwritten. */
void heap_scrub_stack(void);

/* Runs the soft-limit callback if it is due: between callbacks, and from cay_poll. It never
 * unwinds. The test is cheap. */
bool heap_soft_limit_due(const heap *);
void heap_run_soft_limit(heap *);

/* For an isolate that polls: a slice of collection if the heap is behind, as it can be after a
 * large message with no allocation since. It is cheap otherwise, and never unwinds. */
void heap_keep_pace(heap *);

/* For a loop about to sleep, whose last callback ran at `active_at`: when it should call
 * heap_run_idle_work, or CAY_FOREVER. It is cheap. */
uint64_t heap_get_idle_work_time(heap *, uint64_t active_at);

/* About a quarter of the pause target of idle work. Look for messages, then ask
 * heap_get_idle_work_time again. It never unwinds. */
void heap_run_idle_work(heap *, uint64_t active_at);

/* GC worker threads. Each request_gc_worker that returned true is followed by any number of
 * heap_run_gc_work calls and one heap_finish_gc_work, even if the heap has been destroyed
 * meanwhile. */

/* Does a fraction of a millisecond of work. Returns whether there was any, and `phase` what. */
bool heap_run_gc_work(heap *, const char **phase);
void heap_finish_gc_work(heap *);

#endif
