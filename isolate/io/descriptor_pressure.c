/* Collects garbage when descriptors run short. Streams own their descriptors outside any resource,
 * so a server with many open connections causes no collection. */
#include "isolate/io/descriptor_pressure.h"

#include "base/shared_thread.h"
#include "heap/memory/pressure.h"
#include "isolate/isolate.h"
#include <sys/resource.h>
#include <time.h>

constexpr int64_t MIN_GROWTH = 4;
constexpr uint64_t OTHER_HEAPS_TIMEOUT = CAY_MS(200);
constexpr long POLL_INTERVAL_NS = 500'000;
/* After a futile attempt that took longer than MIN_BACKOFF_COST, attempts are limited to a tenth of
 * the time. */
constexpr uint64_t MIN_BACKOFF_COST = CAY_MS(10);
constexpr uint64_t BACKOFF_FACTOR = 9;

/* All atomic. */
static int64_t held_count;     /* descriptors in resources */
static int64_t baseline_count; /* the minimum of held_count since the last collection */
static uint64_t released_count;
static uint64_t next_collection_at, next_request_at;

void descriptor_pressure_count(int change) {
    int64_t count = fetch_add(&held_count, change) + change;
    if (change > 0) return;
    fetch_add(&released_count, 1);
    if (count < load_relaxed(&baseline_count)) store_relaxed(&baseline_count, count);
}

void descriptor_pressure_check(int fd) {
    int64_t count = load_relaxed(&held_count), growth = count - load_relaxed(&baseline_count);
    struct rlimit limit;
    if (growth < MIN_GROWTH || getrlimit(RLIMIT_NOFILE, &limit)) return;
    /* Each collection halves the headroom at worst, so reachable descriptors cause few. */
    if ((uint64_t)growth < saturating_sub(limit.rlim_cur, (uint64_t)fd)) return;
    cay_collect_young();
    if (count - load_relaxed(&held_count) < growth / 2) cay_collect();
    if (count - load_relaxed(&held_count) < growth / 2)
        heap_request_collection_of_resource_holders(current_isolate->heap);
    store_relaxed(&baseline_count, load_relaxed(&held_count));
}

static bool has_released_since(uint64_t count) { return load_relaxed(&released_count) != count; }

static void back_off(uint64_t *next_attempt_at, uint64_t started_at) {
    uint64_t now = cay_now(), cost = now - started_at;
    if (cost > MIN_BACKOFF_COST) store_relaxed(next_attempt_at, now + BACKOFF_FACTOR * cost);
}

static bool collect_own_heap(uint64_t count) {
    uint64_t started_at = cay_now();
    if (started_at < load_relaxed(&next_collection_at)) return false;
    cay_collect();
    if (has_released_since(count)) return true;
    back_off(&next_collection_at, started_at);
    return false;
}

static bool wait_for_other_heaps(uint64_t count) {
    uint64_t started_at = cay_now();
    if (started_at < load_relaxed(&next_request_at) ||
        !heap_request_collection_of_resource_holders(current_isolate->heap))
        return false;
    shared_thread_leave();
    /* Waits for one quiet interval after the first release, as the caller may need several. */
    for (uint64_t seen = count; cay_now() - started_at < OTHER_HEAPS_TIMEOUT;) {
        nanosleep(&(struct timespec){.tv_nsec = POLL_INTERVAL_NS}, nullptr);
        if (seen != count && !has_released_since(seen)) break;
        seen = load_relaxed(&released_count);
    }
    if (has_released_since(count)) return true;
    back_off(&next_request_at, started_at);
    return false;
}

bool descriptor_pressure_reclaim(int error) {
    if ((error != EMFILE && error != ENFILE) || !load_relaxed(&held_count)) return false;
    uint64_t count = load_relaxed(&released_count);
    bool is_relieved = collect_own_heap(count) || wait_for_other_heaps(count);
    errno = error;
    return is_relieved;
}
