/* Roots, limits, collection and statistics of the current isolate's heap. */
#ifndef CAY_MEMORY_H
#define CAY_MEMORY_H

#include <cay/status.h>

CAY_BEGIN_DECLS

/* A heap takes memory in blocks. An object of more than half a block takes whole blocks. */
#define CAY_BLOCK_BYTES 32768

typedef struct cay_heap_options {
    /* The most that blocks and native bytes may add up to. The default is half of the memory that
     * the process may use. */
    size_t limit_bytes;
    /* The pause target, in nanoseconds: write CAY_MS(2). The default is 1 ms, and a value below
     * 100 microseconds is raised to that. */
    uint64_t pause_aim;
    /* A fixed budget, in place of limit_bytes: the heap fills the caller's region first, then takes
     * up to allowance_bytes from the system. Align the region to CAY_BLOCK_BYTES, or lose its ends;
     * it is the heap's until the isolate has ended and its retained objects are released.
     * Such a heap uses no GC worker threads. */
    void *region;
    size_t region_bytes;
    size_t allowance_bytes;
    /* Uses no GC worker threads: the isolate marks and sweeps by itself. */
    bool no_helpers;
} cay_heap_options;

/* Roots. A pointer in a local variable needs none of these. */

/* Keeps the object alive and in place until it is released as often. Returns it. `object` may point
 * at any byte of it. NULL and numbers pass through all three calls. */
CAY_API void *cay_retain(void *object);

/* Any thread, also after the object's isolate has ended. Releasing too often stops the process. */
CAY_API void cay_release(void *object);

/* Releases it when the innermost pool is popped. Each callback has a pool. Returns it. */
CAY_API void *cay_autorelease(void *object);

/* Popping a pool also pops those pushed after it. */
typedef struct cay_pool {
    size_t depth_;
} cay_pool;
CAY_API cay_pool cay_pool_push(void);
CAY_API void cay_pool_pop(cay_pool pool);

/* The isolate's one rooted slot, NULL at first. A pointer from outside the heap passes through. */
CAY_API void *cay_state(void);
CAY_API void cay_set_state(void *value);

/* An isolate-local variable, for libraries: declare `static cay_slot name;`. Every isolate and
 * offloaded job has its own value, which is NULL at first and is a root, as the state slot is. It
 * follows a lightweight isolate from thread to thread, unlike a C thread-local variable. To free
 * native memory with the isolate, store a cay_resource. */
typedef struct cay_slot {
    size_t number_;
} cay_slot;
CAY_API void *cay_slot_get(const cay_slot *slot);
CAY_API void cay_slot_set(cay_slot *slot, void *value);

/* Makes `count` slots outside the heap roots, such as an interpreter's stack. Assign to them
 * directly. The collector updates them when objects move and ignores foreign pointers. A pointer
 * into the middle of an object keeps it in place, here as in the state slot. Each collection reads
 * all the slots, so keep long tables in arrays. Takes as much memory again as the slots. */
CAY_API CAY_MUST_USE cay_status cay_roots_add(void **slots, size_t count);
CAY_API void cay_roots_remove(void **slots);

/* Collection. A program needs none of these to be correct. */

/* Collects the young generation. */
CAY_API void cay_collect_young(void);

/* Collects everything, and runs the destructors that this makes due. */
CAY_API void cay_collect(void);

/* cay_collect, then slides objects together wherever that frees memory. */
CAY_API void cay_compact(void);

/* For when memory is low: cay_compact, then returns all unused memory to the system. */
CAY_API void cay_trim(void);

/* Does as much pending collection, compaction and purging as fits before `deadline`, a time in
 * nanoseconds on cay_now's clock. Returns whether more remains. An isolate's own loop does this
 * when it is idle; call it from a frame loop or a long computation. */
CAY_API bool cay_idle(uint64_t deadline);

/* Calls `evict` after each collection of the old generation that leaves more than `bytes` in use:
 * between callbacks, in cay_poll, or, as the last step before the isolate would fail, inside the
 * call that allocates. It is not called while a message arrives, so leave headroom for one.
 * A failure in it ends the isolate. A NULL `evict` turns it off. */
typedef void (*cay_soft_limit_fn)(size_t used_bytes, void *context);
CAY_API void cay_set_soft_limit(size_t bytes, cay_soft_limit_fn evict, void *context);

/* The process limit covers all heaps, buffers, resources' native bytes, queued messages, frozen
 * graphs and lightweight isolates. Above 3/4 of it every heap collects. Above 15/16 the largest
 * isolate runs its soft-limit callback and, if that frees too little, fails with CAY_NO_MEMORY; the
 * others go on. If queued messages are larger than any heap, sends fail with CAY_NO_MEMORY instead.
 * Above 7/8 a lightweight isolate cannot be spawned or grow, unless a large heap is the cause.
 *
 * The default, which 0 restores, is 4/5 of cay_process_stats.system_bytes. A limit below 1 MiB is
 * CAY_INVALID. It takes effect at once. Any thread. */
CAY_API CAY_MUST_USE cay_status cay_set_process_limit(size_t limit_bytes);

typedef struct cay_process_stats {
    size_t limit_bytes;
    size_t used_bytes;   /* garbage included; it lags by up to 16 KiB for each other thread */
    size_t queued_bytes; /* of those, in messages and in buffers that no heap holds */
    /* The least of physical memory, the cgroup's limit (version 1 or 2, ancestors included) and
     * RLIMIT_AS, as they were at Cay's first use. */
    size_t system_bytes;
} cay_process_stats;

/* Any thread. */
CAY_API cay_process_stats cay_get_process_stats(void);

/* Statistics. */

typedef enum cay_generation { CAY_NEW, CAY_SURVIVOR, CAY_OLD } cay_generation;

/* Large arrays are pretenured, and so is everything while nearly all new objects survive. */
CAY_API cay_generation cay_generation_of(const void *object);

#define CAY_PAUSE_BUCKETS 24

typedef struct cay_heap_stats {
    size_t limit_bytes;
    size_t used_bytes;    /* young_bytes + old_bytes + native_bytes, garbage included */
    size_t free_bytes;    /* limit_bytes - used_bytes */
    size_t young_bytes;   /* large objects count as whole blocks, here and in old_bytes */
    size_t old_bytes;     /* exact after cay_collect */
    size_t native_bytes;  /* of resources and buffers */
    size_t block_bytes;   /* in all the blocks that the heap holds */
    size_t largest_bytes; /* the longest cay_bytes that fits without a collection */
    double fragmentation; /* the share of old blocks that is holes, 0 to 1 */

    uint64_t allocated_bytes; /* since the isolate began, as are all below */
    uint64_t young_collections;
    uint64_t old_collections;
    uint64_t compactions;   /* groups of blocks slid together */
    uint64_t helper_bytes;  /* marked by GC worker threads */
    uint64_t pauses;        /* every stop to collect, other than in cay_idle or an idle loop */
    uint64_t pause_total;   /* nanoseconds */
    uint64_t pause_longest; /* nanoseconds */
    /* Bucket i counts the pauses under 2^i microseconds that no lower bucket counts. The last one
     * has no upper bound. */
    uint64_t pause_histogram[CAY_PAUSE_BUCKETS];
} cay_heap_stats;

CAY_API cay_heap_stats cay_stats(void);

typedef struct cay_block_info {
    uintptr_t address;
    uint32_t used_bytes; /* of CAY_BLOCK_BYTES */
    bool young;
    bool large; /* part of one large object */
} cay_block_info;

/* Describes up to `capacity` of the blocks that hold objects, and returns how many there are. */
CAY_API size_t cay_blocks(cay_block_info *blocks, size_t capacity);

CAY_END_DECLS

#endif
