/* Counts the memory of the whole process against its limit: blocks, native bytes, queued messages,
 * frozen areas and packed heaps. Any thread; no call takes a lock. heap/memory/pressure.h acts on
 * the count.
 *
 *   0 ──────── 3/4: heaps collect ──────── 15/16: the largest consumer is refused ──── limit
 *
 * The last sixteenth keeps the other isolates running while the largest fails. Queued messages
 * compete as one consumer: when they are the largest, sends are refused. So do lightweight
 * isolates with their packed heaps, which stop at 7/8 so that they still get blocks to run in. */
#ifndef HEAP_MEMORY_PROCESS_LIMIT_H
#define HEAP_MEMORY_PROCESS_LIMIT_H

#include "base/atomics.h"
#include "base/error.h"

typedef enum memory_kind { MEMORY_OTHER, MEMORY_QUEUED, MEMORY_LIGHTWEIGHT } memory_kind;

/* Counts an allocation, or with a negative `bytes` a release. Small amounts accumulate in a
 * thread-local, so the totals lag by up to 16 KiB for each thread. */
void process_memory_add(memory_kind kind, ptrdiff_t bytes);

/* Reclassifies bytes that are already counted: as queued, or if negative as no longer queued. */
void process_memory_mark_queued(ptrdiff_t bytes);

/* Whether `bytes` more may be allocated outside a heap. If not, it sets cay_error_detail(). */
[[nodiscard]] bool process_memory_admit(memory_kind kind, size_t bytes);

/* `malloc` and `free` with admission and counting. NULL sets cay_error_detail(). */
void *process_memory_malloc(memory_kind kind, size_t bytes);
void process_memory_free(memory_kind kind, void *memory);

size_t process_memory_get_limit(void);
size_t process_memory_get_used(void);
size_t process_memory_get_queued(void);

/* The total at which the largest consumer is refused. */
static inline size_t process_memory_get_threshold(void) {
    size_t limit_bytes = process_memory_get_limit();
    return limit_bytes - limit_bytes / 16;
}

/* Whether the total plus `bytes` is at most `bound`. */
static inline bool process_memory_fits(size_t bytes, size_t bound) {
    return bytes <= bound && process_memory_get_used() <= bound - bytes;
}

/* Shared with pressure.c. Rarely written, and on a cache line of its own. */
typedef struct process_memory_signals {
    alignas(64) bool is_relief_due;        /* the total has grown near the limit */
    bool is_trim_due;                      /* much `malloc` memory has been freed */
    alignas(64) size_t largest_heap_bytes; /* may be stale */
} process_memory_signals;

extern process_memory_signals process_signals;

#endif
