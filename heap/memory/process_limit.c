/* The process's memory counters, their thread-local batches, and admission against the limit. */
#include "heap/memory/process_limit.h"

#include "base/arithmetic.h"
#include "base/os.h"
#include "heap/memory/arena.h"
#include "heap/memory/pressure.h"
#include <malloc.h>
#include <pthread.h>
#include <stdlib.h>

enum { BATCH_BYTES = 16 << 10, MIN_LIMIT_BYTES = 1 << 20, MIN_TRIMMED_BYTES = 4 << 20 };

process_memory_signals process_signals;

static size_t configured_limit_bytes; /* 0 for the default */

/* Signed, since one thread may flush a release before another flushes the allocation. */
static struct {
    alignas(64) ptrdiff_t used_bytes;
    ptrdiff_t queued_bytes;
    size_t last_relief_bytes; /* the lowest total since relief was last due */
    size_t peak_malloc_bytes; /* since a trim was last due */
} totals;

static __thread struct {
    ptrdiff_t used_bytes, queued_bytes;
    bool has_destructor;
} batch;

static size_t load_total(const ptrdiff_t *total) {
    ptrdiff_t bytes = load_relaxed(total);
    return bytes > 0 ? (size_t)bytes : 0;
}

size_t process_memory_get_used(void) { return load_total(&totals.used_bytes); }

size_t process_memory_get_queued(void) { return load_total(&totals.queued_bytes); }

/* The remaining fifth is for side tables, stacks, code and the program's own allocations. */
size_t process_memory_get_limit(void) {
    size_t limit_bytes = load_relaxed(&configured_limit_bytes);
    return limit_bytes ? limit_bytes : os_usable_memory() / 5 * 4;
}

static size_t get_collection_threshold(void) { return process_memory_get_limit() / 4 * 3; }

/* Races here only repeat or delay a signal. */
static void update_signals(void) {
    size_t used_bytes = process_memory_get_used();
    size_t last_relief_bytes = load_relaxed(&totals.last_relief_bytes);
    bool is_relief_due = used_bytes > get_collection_threshold() &&
                         used_bytes > last_relief_bytes + process_memory_get_limit() / 32;
    if (is_relief_due || used_bytes < last_relief_bytes)
        store_relaxed(&totals.last_relief_bytes, used_bytes);
    if (is_relief_due) store_relaxed(&process_signals.is_relief_due, true);

    size_t malloc_bytes =
        saturating_sub(used_bytes, load_relaxed(&all_arenas.acquired_blocks) * BLOCK_BYTES);
    size_t peak_bytes = load_relaxed(&totals.peak_malloc_bytes);
    bool is_trim_due = peak_bytes > malloc_bytes + max_u64(malloc_bytes / 2, MIN_TRIMMED_BYTES);
    if (is_trim_due || malloc_bytes > peak_bytes)
        store_relaxed(&totals.peak_malloc_bytes, malloc_bytes);
    if (is_trim_due) store_relaxed(&process_signals.is_trim_due, true);
}

static void flush_batch(void) {
    if (batch.used_bytes) fetch_add(&totals.used_bytes, batch.used_bytes);
    if (batch.queued_bytes) fetch_add(&totals.queued_bytes, batch.queued_bytes);
    batch.used_bytes = batch.queued_bytes = 0;
    update_signals();
}

static pthread_key_t batch_key;
static bool has_batch_key;

static void flush_at_thread_exit(void *) {
    batch.has_destructor = false;
    flush_batch();
}

static void create_batch_key(void) {
    has_batch_key = !pthread_key_create(&batch_key, flush_at_thread_exit);
}

/* A thread whose exit would lose its batch flushes at every call. */
static bool install_destructor(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_batch_key);
    return batch.has_destructor = has_batch_key && !pthread_setspecific(batch_key, &batch);
}

static void add_to_batch(ptrdiff_t used_bytes, ptrdiff_t queued_bytes) {
    batch.used_bytes += used_bytes;
    batch.queued_bytes += queued_bytes;
    if (labs(batch.used_bytes) >= BATCH_BYTES || labs(batch.queued_bytes) >= BATCH_BYTES ||
        (unlikely(!batch.has_destructor) && !install_destructor()))
        flush_batch();
}

void process_memory_add(memory_kind kind, ptrdiff_t bytes) {
    add_to_batch(bytes, kind == MEMORY_QUEUED ? bytes : 0);
}

void process_memory_mark_queued(ptrdiff_t bytes) { add_to_batch(0, bytes); }

/* Queues that hold a quarter of the limit stop early, which leaves the heaps room to drain them. */
static size_t get_admission_bound(memory_kind kind, size_t bytes) {
    size_t limit_bytes = process_memory_get_limit();
    size_t largest_heap_bytes = load_relaxed(&process_signals.largest_heap_bytes);
    size_t consumer_bytes = bytes + (kind == MEMORY_QUEUED ? process_memory_get_queued() : 0);
    if (consumer_bytes < largest_heap_bytes && largest_heap_bytes > limit_bytes / 16)
        return limit_bytes;
    if (kind == MEMORY_LIGHTWEIGHT) return limit_bytes - limit_bytes / 8;
    bool is_backlog = kind == MEMORY_QUEUED && process_memory_get_queued() > limit_bytes / 4;
    return is_backlog ? get_collection_threshold() : process_memory_get_threshold();
}

bool process_memory_admit(memory_kind kind, size_t bytes) {
    if (likely(process_memory_fits(bytes, get_collection_threshold())) ||
        process_memory_fits(bytes, get_admission_bound(kind, bytes)))
        return true;
    error_set(CAY_NO_MEMORY,
              "%zu more bytes do not fit the process limit of %zu, with %zu in use and %zu of "
              "those queued",
              bytes, process_memory_get_limit(), process_memory_get_used(),
              process_memory_get_queued());
    return false;
}

/* Small allocations read the shared totals only when they fill the batch. A refusal leaves the
 * batch as full as it was, so the next is refused too. */
void *process_memory_malloc(memory_kind kind, size_t bytes) {
    bool fits_batch = bytes < BATCH_BYTES && batch.used_bytes + (ptrdiff_t)bytes + 64 < BATCH_BYTES;
    if (!fits_batch && !process_memory_admit(kind, bytes)) return nullptr;
    void *memory = malloc(bytes);
    if (memory)
        process_memory_add(kind, (ptrdiff_t)malloc_usable_size(memory));
    else
        error_set(CAY_NO_MEMORY, "the system refused memory for %zu bytes", bytes);
    return memory;
}

void process_memory_free(memory_kind kind, void *memory) {
    if (!memory) return;
    process_memory_add(kind, -(ptrdiff_t)malloc_usable_size(memory));
    free(memory);
}

cay_status cay_set_process_limit(size_t limit_bytes) {
    if (limit_bytes && limit_bytes < MIN_LIMIT_BYTES)
        return error_set(CAY_INVALID, "cay_set_process_limit: `limit_bytes` is %zu, below %d",
                         limit_bytes, MIN_LIMIT_BYTES);
    store_relaxed(&configured_limit_bytes, min_u64(limit_bytes, PTRDIFF_MAX));
    store_relaxed(&totals.last_relief_bytes, 0);
    flush_batch();
    pressure_poll_process();
    return CAY_OK;
}

cay_process_stats cay_get_process_stats(void) {
    flush_batch();
    return (cay_process_stats){.limit_bytes = process_memory_get_limit(),
                               .used_bytes = process_memory_get_used(),
                               .queued_bytes = process_memory_get_queued(),
                               .system_bytes = os_usable_memory()};
}
