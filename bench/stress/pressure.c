/* Steps that load the collector: garbage, explicit collections, and a heap filled to its limit. */
#include "mutator.h"

void step_garbage(mutator *m) {
    size_t bytes = random_size(&m->rng, min_size(m->options.target_live_bytes / 4, MIB));
    size_t object_bytes = 1 + bytes / 64 + random_size(&m->rng, 64);
    for (size_t allocated = 0; allocated < bytes; allocated += object_bytes)
        pattern_fill(cay_data(cay_bytes_new(object_bytes)), min_size(object_bytes, 256),
                     UINT64_MAX / 3);
}

static void check_statistics(const mutator *m) {
    cay_heap_stats stats = cay_stats();
    EXPECT(stats.used_bytes == stats.young_bytes + stats.old_bytes + stats.native_bytes);
    EXPECT(stats.used_bytes + stats.free_bytes == stats.limit_bytes);
    EXPECT(stats.young_bytes + stats.old_bytes <= stats.block_bytes);
    EXPECT(stats.fragmentation >= 0 && stats.fragmentation <= 1);
    EXPECT(!m->options.limit || stats.limit_bytes == m->options.limit);
    EXPECT(cay_blocks(NULL, 0) * CAY_BLOCK_BYTES <= stats.block_bytes);
}

/* A large heap rarely gets a full collection, which would pre-empt its concurrent cycles. */
void step_collect(mutator *m) {
    size_t choice = random_below(&m->rng, 64);
    if (choice < 5 && random_below(&m->rng, m->options.target_live_bytes) > MIB) return;
    if (choice == 0)
        cay_trim();
    else if (choice < 3)
        cay_compact();
    else if (choice < 5)
        cay_collect();
    else if (choice < 20)
        cay_collect_young();
    else if (choice < 56)
        cay_idle(cay_now() + random_size(&m->rng, CAY_US(500)));
    else
        check_statistics(m);
    cay_poll();
}

/* Link by link, so that a stale pointer to one keeps no other. */
static void drop_ballast(mutator *m, size_t links) {
    for (cell *link; links-- && (link = m->range.ballast);) {
        m->range.ballast = link->left;
        cay_set(link, left, NULL);
        cay_set(link, right, NULL);
    }
}

void evict_ballast(size_t used_bytes, void *context) {
    mutator *m = context;
    if (m->is_filling || !m->range.ballast) return;
    drop_ballast(m, SIZE_MAX);
    counter_add(COUNTER_EVICTIONS, 1);
}

static void fill_heap(void *context) {
    mutator *m = context;
    bool uses_try = one_in(&m->rng, 2);
    size_t min_bytes = m->options.limit / 1024, kinds = 1 + random_below(&m->rng, 3);
    for (size_t total = 0; total <= m->options.limit;) {
        size_t bytes = min_bytes + random_size(&m->rng, 2 * (size_t)CAY_BLOCK_BYTES);
        cell *link = uses_try ? cay_try_new_of(CAY_TYPE(cell)) : cay_new(cell);
        if (!link) return;
        cay_set(link, left, m->range.ballast);
        m->range.ballast = link;
        void *payload;
        switch (random_below(&m->rng, kinds)) {
        case 0: payload = uses_try ? cay_try_bytes_new(bytes) : cay_bytes_new(bytes); break;
        case 1: payload = uses_try ? cay_try_array_new(bytes / 8) : cay_array_new(bytes / 8); break;
        default: payload = uses_try ? cay_try_buffer_new(bytes) : cay_buffer_new(bytes);
        }
        if (!payload) return;
        cay_set(link, right, payload);
        total += bytes;
    }
    report_mismatch("a heap holds more than its limit");
}

/* No object may be lost at the limit. The mutator then runs in the remaining space until the soft
 * limit's callback evicts the ballast. */
void step_fill(mutator *m) {
    if (!m->options.limit || m->is_at_limit) return;
    m->is_filling = true;
    cay_status status = cay_try(fill_heap, m);
    m->is_filling = false;
    if (status) EXPECT_STATUS(status, CAY_NO_MEMORY);
    counter_add(COUNTER_LIMITS_REACHED, 1);
    drop_ballast(m, random_size(&m->rng, 32));
    m->is_at_limit = true;
    for (size_t i = 0; i < 64 && m->range.ballast; i++) mutator_run_step(m);
    m->is_at_limit = false;
    drop_ballast(m, SIZE_MAX);
    audit_heap(m);
}
