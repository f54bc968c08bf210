/* Decides when a heap runs a cycle to release frozen areas. They count toward no heap's size, so
 * allocation alone would never make a reader drop a replaced version. A cycle is due when the heap
 * has acquired enough new areas to pay for one, or has run for a while with any. */
#include "heap/frozen/references.h"
#include "heap/state.h"

constexpr size_t LARGE_AREA_BYTES = 1 << 20;
constexpr size_t ENTRY_COST_BYTES = 256; /* what one more area weighs, however small */
constexpr uint64_t LARGE_AREA_INTERVAL = CAY_MS(100);
constexpr uint64_t SMALL_AREA_INTERVAL = CAY_SECONDS(1);
constexpr uint64_t INTERVAL_PER_MARKING_TIME = 64;
constexpr uint32_t CHECKS_PER_CLOCK_READ = 16;

/* Whether the areas acquired since the initial mark outweigh `percentage` of a cycle's work. */
static bool has_acquired(const heap *h, size_t percentage) {
    const frozen_references *references = h->frozen;
    size_t work = heap_used_bytes(h) + references->count * ENTRY_COST_BYTES;
    return references->new_bytes + references->new_count * ENTRY_COST_BYTES >
           max_u64(work / 100 * percentage, LARGE_AREA_BYTES);
}

static uint64_t get_periodic_cycle_time(const heap *h) {
    const frozen_references *references = h->frozen;
    uint64_t interval =
        references->held_bytes >= LARGE_AREA_BYTES ? LARGE_AREA_INTERVAL : SMALL_AREA_INTERVAL;
    return references->marked_at +
           max_u64(interval, INTERVAL_PER_MARKING_TIME * h->policy.cycle.marking_time);
}

bool frozen_is_cycle_due(heap *h) {
    frozen_references *references = h->frozen;
    if (!references || !references->count) return false;
    if (references->cycle_due || has_acquired(h, 50)) return true;
    if (++references->check_count % CHECKS_PER_CLOCK_READ || cay_now() < get_periodic_cycle_time(h))
        return false;
    references->cycle_due = true;
    return true;
}

uint64_t frozen_get_cycle_time(const heap *h, uint64_t active_at) {
    const frozen_references *references = h->frozen;
    if (!references || !references->count) return CAY_FOREVER;
    if (references->cycle_due || has_acquired(h, 50)) return 0;
    bool has_changed =
        active_at >= references->marked_at || load_relaxed(&references->has_released);
    return has_changed ? get_periodic_cycle_time(h) : CAY_FOREVER;
}

/* Slices fall behind in a heap that neither allocates, idles nor gets a GC worker. */
static void keep_pace(heap *h, size_t max_new_count) {
    if (!h->frozen) return;
    if (h->frozen->new_count >= max_new_count && has_acquired(h, 100 * max_new_count))
        collect_fully(h, "frozen areas");
    else
        heap_keep_pace(h);
}

void frozen_keep_pace(heap *h) { keep_pace(h, 4); }

void frozen_collect_if_overdue(heap *h) { keep_pace(h, 2); }
