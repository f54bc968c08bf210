/* Publishes statistics and reports phases and pauses. Published statistics are written and read a
 * word at a time with no ordering: each value is valid by itself, and none is a pointer. */
#include "heap/report.h"

#include "base/exception.h"
#include "heap/state.h"

enum { PUBLISHED_WORDS = sizeof(published_stats) / sizeof(uint64_t) };

static void add_up(cay_heap_stats *stats) {
    stats->used_bytes = stats->young_bytes + stats->old_bytes + stats->native_bytes;
    stats->free_bytes = saturating_sub(stats->limit_bytes, stats->used_bytes);
}

cay_heap_sizes stats_get_sizes(const heap *h) {
    return (cay_heap_sizes){h->young.bytes, h->old.bytes, h->finalizers.native_bytes};
}

cay_heap_stats stats_measure(const heap *h) {
    cay_heap_stats stats = h->stats;
    stats.limit_bytes = h->quota.limit_bytes;
    stats.young_bytes = h->young.bytes;
    stats.old_bytes = h->old.bytes;
    stats.native_bytes = h->finalizers.native_bytes;
    add_up(&stats);
    stats.block_bytes = h->quota.held_blocks * BLOCK_BYTES;
    if (h->old.block_count)
        stats.fragmentation = 1 - (double)h->old.bytes / (double)(h->old.block_count * BLOCK_BYTES);
    stats.helper_bytes = load_relaxed(&h->shared.worker_traced_bytes);
    return stats;
}

void stats_publish_sizes(const heap *h) {
    if (!h->report.published) return;
    cay_heap_stats *posted = &h->report.published->stats;
    store_relaxed(&posted->young_bytes, h->young.bytes);
    store_relaxed(&posted->old_bytes, h->old.bytes);
    store_relaxed(&posted->native_bytes, h->finalizers.native_bytes);
    store_relaxed(&posted->block_bytes, h->quota.held_blocks * BLOCK_BYTES);
    store_relaxed(&posted->allocated_bytes, h->stats.allocated_bytes);
}

void stats_publish(const heap *h) {
    if (!h->report.published) return;
    published_stats now = {.stats = stats_measure(h)};
    for (size_t i = 0; i < PUBLISHED_WORDS; i++)
        store_relaxed(&h->report.published->words[i], now.words[i]);
}

void heap_publish_stats_to(heap *h, published_stats *published) {
    h->report.published = published;
    stats_publish(h);
}

cay_heap_stats published_stats_read(const published_stats *published) {
    published_stats seen;
    for (size_t i = 0; i < PUBLISHED_WORDS; i++) seen.words[i] = load_relaxed(&published->words[i]);
    add_up(&seen.stats);
    return seen.stats;
}

uint64_t report_phase(heap *h, const char *phase, uint64_t start) {
    uint64_t end = cay_now();
    heap_event event = {phase, h->report.cause,       start,
                        end,   h->report.phase_sizes, stats_get_sizes(h)};
    h->report.phase_sizes = event.after;
    if (h->host->observe) h->host->observe(h->owner, &event);
    return end;
}

static void count_pause(cay_heap_stats *stats, uint64_t time) {
    uint64_t microseconds = time / CAY_US(1);
    size_t bucket = microseconds ? (size_t)(64 - __builtin_clzll(microseconds)) : 0;
    stats->pauses++;
    stats->pause_total += time;
    stats->pause_longest = max_u64(stats->pause_longest, time);
    stats->pause_histogram[min_u64(bucket, CAY_PAUSE_BUCKETS - 1)]++;
}

static void call_pause_observer(void *pause) {
    current_heap->report.pause_observer(pause, current_heap->report.pause_context);
}

void report_pause(heap *h, uint64_t start, uint64_t end, cay_heap_sizes before) {
    count_pause(&h->stats, end - start);
    stats_publish(h);
    if (!h->report.pause_observer) return;
    char *free_limit = cay_current_.limit;
    cay_current_.limit = NULL; /* so that an allocation takes the slow path, which refuses it */
    cay_pause_info pause = {h->report.cause, start, end, before, stats_get_sizes(h)};
    exception_call("the pause observer", call_pause_observer, &pause);
    cay_current_.limit = free_limit;
}

void cay_observe_pauses(cay_pause_observer *observer, void *context) {
    heap *h = heap_current();
    if (heap_owns_tag(h, tag_of(context)))
        error_abort("cay_observe_pauses: the context must not be a managed object");
    h->report.pause_observer = observer;
    h->report.pause_context = context;
}
