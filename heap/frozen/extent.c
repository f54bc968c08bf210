/* A first-fit bitmap of the frozen address range, with a short-lived cache of freed large extents.
 *
 * The range is one read-only mapping, so areas do not count toward vm.max_map_count. The last
 * reference to a replaced version is usually a reader's, and returning 100 MB to the system would
 * pause it. The cache avoids that, and lets the next version reuse resident pages. */
#include "heap/frozen/extent.h"

#include "base/arithmetic.h"
#include "base/bitmap.h"
#include "base/futex.h"
#include "base/lock.h"
#include "base/os.h"
#include "base/thread.h"
#include "heap/fork.h"
#include "heap/memory/process_limit.h"
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

constexpr size_t HUGE_PAGE_BYTES = 2 << 20;
constexpr size_t RANGE_UNIT_BYTES = 64 * GRANULE_BYTES; /* one word of the bitmap */
constexpr size_t MAX_RANGE_BYTES = (size_t)1 << 40;
constexpr size_t MIN_CACHED_BYTES = 1 << 20;
constexpr size_t CACHE_CAPACITY = 16;
constexpr uint64_t CACHE_TIME = CAY_MS(250);

granule *frozen_granules;

typedef struct cached_extent {
    extent memory;
    uint64_t expires_at;
} cached_extent;

static struct {
    word_lock lock;
    uint64_t *used; /* a bit for each granule */
    size_t granule_count, used_count, first_free;
    cached_extent cache[CACHE_CAPACITY]; /* oldest first */
    uint32_t cached_count;               /* the purge thread's futex */
    pthread_t thread;
    bool thread_joinable, thread_running;
} allocator;

static size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

static size_t get_range_size(void) {
    size_t bytes = min_u64(4 * os_usable_memory(), MAX_RANGE_BYTES);
    struct rlimit limit;
    if (!getrlimit(RLIMIT_AS, &limit)) bytes = min_u64(bytes, limit.rlim_cur / 4);
    return bytes;
}

/* Requires the lock. Granule 0 stays unused, so that no area's key is 0. */
static bool reserve_range(void) {
    for (size_t bytes = get_range_size(); bytes >= RANGE_UNIT_BYTES; bytes /= 2) {
        bytes -= bytes % RANGE_UNIT_BYTES;
        size_t count = bytes / GRANULE_BYTES;
        size_t table_bytes = round_up(count * sizeof(granule) + count / 8, HUGE_PAGE_BYTES);
        char *tables = os_reserve_sparingly(table_bytes + bytes, HUGE_PAGE_BYTES);
        if (!tables) continue;
        frozen_granules = (granule *)(void *)tables;
        allocator.used = (uint64_t *)(void *)(frozen_granules + count);
        allocator.granule_count = count;
        /* Writing before the mapping is split gives all its parts one anon_vma, so they merge. */
        store_relaxed(&allocator.used[0], 0);
        allocator.first_free = 1;
        madvise(tables + table_bytes, bytes, MADV_DONTDUMP);
        if (!extent_set_writable(tables + table_bytes, bytes, false)) {
            os_unreserve(tables, table_bytes + bytes);
            return false;
        }
        store_relaxed(&frozen_range.start, (uintptr_t)tables + table_bytes);
        store_release(&frozen_range.bytes, bytes);
        return true;
    }
    return false;
}

/* Requires the lock. */
static char *acquire_granules(size_t count, size_t alignment) {
    size_t end = allocator.granule_count;
    allocator.first_free = bitmap_find(allocator.used, allocator.first_free, end, false);
    for (size_t first = allocator.first_free;;) {
        first = round_up(first, alignment);
        if (first + count > end) return nullptr;
        size_t next_used = bitmap_find(allocator.used, first, round_up(first + count, 64), true);
        if (next_used >= first + count) {
            bitmap_set(allocator.used, first, count, false);
            allocator.used_count += count;
            return (char *)frozen_range.start + first * GRANULE_BYTES;
        }
        first = bitmap_find(allocator.used, next_used, end, false);
    }
}

static bool uses_huge_pages(size_t bytes) { return bytes >= 2 * HUGE_PAGE_BYTES; }

static void purge(extent memory) {
    madvise(memory.start, memory.bytes, MADV_DONTNEED);
    process_memory_add(MEMORY_OTHER, -(ptrdiff_t)memory.bytes);
    if (uses_huge_pages(memory.bytes)) os_use_huge_pages(memory.start, memory.bytes, false);
    size_t first = ((uintptr_t)memory.start - frozen_range.start) / GRANULE_BYTES;
    word_lock_acquire(&allocator.lock);
    for (size_t i = first; i < first + memory.bytes / GRANULE_BYTES; i++)
        allocator.used[i / 64] &= ~(UINT64_C(1) << i % 64);
    allocator.used_count -= memory.bytes / GRANULE_BYTES;
    allocator.first_free = min_u64(allocator.first_free, first);
    word_lock_release(&allocator.lock);
}

/* Requires the lock. */
static extent remove_cached(size_t index) {
    extent memory = allocator.cache[index].memory;
    store_relaxed(&allocator.cached_count, allocator.cached_count - 1);
    memmove(&allocator.cache[index], &allocator.cache[index + 1],
            (allocator.cached_count - index) * sizeof *allocator.cache);
    return memory;
}

/* Requires the lock, and releases it meanwhile. */
static void purge_expired(uint64_t now) {
    while (allocator.cached_count && allocator.cache[0].expires_at <= now) {
        extent memory = remove_cached(0);
        word_lock_release(&allocator.lock);
        purge(memory);
        word_lock_acquire(&allocator.lock);
    }
}

static void *run_purge_thread(void *) {
    word_lock_acquire(&allocator.lock);
    for (uint32_t count; (count = allocator.cached_count); purge_expired(cay_now())) {
        uint64_t deadline = allocator.cache[0].expires_at;
        word_lock_release(&allocator.lock);
        futex_wait(&allocator.cached_count, count, deadline);
        word_lock_acquire(&allocator.lock);
    }
    allocator.thread_running = false;
    word_lock_release(&allocator.lock);
    return nullptr;
}

/* Requires the lock, which a thread that is no longer running does not take again. */
static bool ensure_purge_thread(void) {
    if (allocator.thread_running) return true;
    if (allocator.thread_joinable) pthread_join(allocator.thread, nullptr);
    thread_options options = {.name = "cay purge", .stack_size = 64 << 10, .block_signals = true};
    allocator.thread_running = allocator.thread_joinable =
        !thread_create(&allocator.thread, &options, run_purge_thread, nullptr);
    return allocator.thread_running;
}

/* Sizes are rounded up by at most 1/16, so that similar versions fit each other's extents. */
static size_t round_to_size_class(size_t bytes) {
    size_t unit = (size_t)1 << (63 - __builtin_clzll(bytes)) >> 4;
    return round_up(bytes, max_u64(unit, GRANULE_BYTES));
}

extent extent_allocate(size_t bytes) {
    extent memory = {.bytes = round_to_size_class(bytes)};
    bool huge = uses_huge_pages(memory.bytes);
    word_lock_acquire(&allocator.lock);
    for (size_t i = allocator.cached_count; i--;) {
        if (allocator.cache[i].memory.bytes - memory.bytes > memory.bytes / 8) continue;
        memory = remove_cached(i);
        word_lock_release(&allocator.lock);
        return memory;
    }
    if (memory.bytes >= MIN_CACHED_BYTES) purge_expired(CAY_FOREVER);
    if (frozen_range.bytes || reserve_range())
        memory.start = acquire_granules(memory.bytes / GRANULE_BYTES,
                                        huge ? HUGE_PAGE_BYTES / GRANULE_BYTES : 1);
    word_lock_release(&allocator.lock);
    if (memory.start) process_memory_add(MEMORY_OTHER, (ptrdiff_t)memory.bytes);
    if (memory.start && huge) os_use_huge_pages(memory.start, memory.bytes, true);
    return memory;
}

void extent_free(extent memory) {
    bool cached = false;
    if (memory.bytes >= MIN_CACHED_BYTES &&
        process_memory_fits(0, process_memory_get_limit() / 2)) {
        word_lock_acquire(&allocator.lock);
        cached = allocator.cached_count < CACHE_CAPACITY && ensure_purge_thread();
        if (cached) {
            allocator.cache[allocator.cached_count] =
                (cached_extent){memory, deadline_after(CACHE_TIME)};
            store_relaxed(&allocator.cached_count, allocator.cached_count + 1);
        }
        word_lock_release(&allocator.lock);
    }
    if (!cached) purge(memory);
}

void extent_purge_cache(void) {
    word_lock_acquire(&allocator.lock);
    for (purge_expired(CAY_FOREVER); allocator.thread_running; purge_expired(CAY_FOREVER)) {
        word_lock_release(&allocator.lock);
        futex_wake(&allocator.cached_count);
        os_yield();
        word_lock_acquire(&allocator.lock);
    }
    if (allocator.thread_joinable) pthread_join(allocator.thread, nullptr);
    allocator.thread_joinable = false;
    if (frozen_granules && !allocator.used_count)
        os_purge(frozen_granules, frozen_range.start - (uintptr_t)frozen_granules);
    word_lock_release(&allocator.lock);
}

/* A core file gets only the start of the range, up to the highest extent that has been written. */
static void include_in_core_files(const char *end) {
    static size_t included_bytes;
    size_t bytes = (uintptr_t)end - frozen_range.start;
    if (bytes <= load_relaxed(&included_bytes)) return;
    bytes = min_u64(round_up(bytes, 2 * HUGE_PAGE_BYTES), frozen_range.bytes);
    madvise((void *)frozen_range.start, bytes, MADV_DODUMP);
    store_relaxed(&included_bytes, bytes);
}

bool extent_set_writable(char *start, size_t bytes, bool writable) {
    if (writable) include_in_core_files(start + bytes);
    size_t offset = (uintptr_t)start % (size_t)getpagesize();
    return !mprotect(start - offset, bytes + offset, PROT_READ | (writable ? PROT_WRITE : 0));
}

void extents_handle_fork(fork_phase phase) {
    if (phase == FORK_CHILD) allocator.thread_running = allocator.thread_joinable = false;
    fork_hold_lock(&allocator.lock, phase);
}
