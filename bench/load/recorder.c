/* Records an isolate's heap sizes and pauses, in constant space. */
#include "load.h"

#include <stdlib.h>
#include <string.h>

void causes_add(cause_total *causes, cause_total added) {
    cause_total *entry = causes, *last = causes + MAX_CAUSES - 1;
    while (entry < last && entry->cause && strcmp(entry->cause, added.cause) != 0) entry++;
    entry->cause = entry == last ? "other" : added.cause;
    entry->count += added.count;
    entry->total += added.total;
    if (added.longest > entry->longest) entry->longest = added.longest;
}

static size_t get_slice_index(const recorder *r, uint64_t time) {
    uint64_t slice = (time - r->result->start) * TIME_SLICES / r->duration;
    return slice < TIME_SLICES ? slice : TIME_SLICES - 1;
}

static void record_sizes(recorder *r, uint64_t time, cay_heap_sizes sizes) {
    size_t used = sizes_total(sizes);
    heap_slice *slice = &r->result->slices[get_slice_index(r, time)];
    if (used > slice->max_bytes) slice->max_bytes = used;
    if (used > r->result->peak_bytes) r->result->peak_bytes = used;
    slice->old = sizes.old_bytes;
}

static void on_pause(const cay_pause_info *pause, void *context) {
    recorder *r = context;
    load_result *result = r->result;
    uint64_t time = pause->end - pause->start;
    distribution_add(&result->pauses, time);
    causes_add(result->causes, (cause_total){pause->cause, 1, time, time});
    record_sizes(r, pause->start, pause->before);
    record_sizes(r, pause->end, pause->after);
    /* Marking slices do not change the sizes, and would displace the collections that do. */
    bool changed = memcmp(&pause->before, &pause->after, sizeof pause->after) != 0;
    if (changed && pause->start - result->start >= r->duration / 2 &&
        result->close_up_count < CLOSE_UP_PAUSES)
        result->close_up[result->close_up_count++] = *pause;
}

static uint64_t get_thread_cpu_time(void) {
    struct timespec used;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used);
    return CAY_SECONDS(used.tv_sec) + (uint64_t)used.tv_nsec;
}

static cay_heap_stats sample_heap(recorder *r, uint64_t now) {
    cay_heap_stats stats = cay_stats();
    record_sizes(r, now, (cay_heap_sizes){stats.young_bytes, stats.old_bytes, stats.native_bytes});
    r->sampled_slice = get_slice_index(r, now);
    return stats;
}

void recorder_start(recorder *r, load_result *result, uint64_t start, uint64_t duration) {
    *r = (recorder){.result = result, .duration = duration, .cpu_at_start = get_thread_cpu_time()};
    result->start = start;
    r->at_start = sample_heap(r, start);
    cay_observe_pauses(on_pause, r);
}

void recorder_sample(recorder *r, uint64_t now) {
    if (get_slice_index(r, now) != r->sampled_slice) sample_heap(r, now);
}

/* The first call sets the scale of both maps. */
static void build_block_map(block_map *map, size_t *blocks_per_cell) {
    size_t count = cay_blocks(NULL, 0);
    cay_block_info *blocks = check_allocation(calloc(count + 1, sizeof *blocks));
    map->blocks = cay_blocks(blocks, count);
    if (!*blocks_per_cell) *blocks_per_cell = count / MAP_CELLS + 1;
    for (size_t i = 0; i < count;) {
        size_t first = i, used = 0;
        do used += blocks[i++].used_bytes;
        while (i < count && i - first < *blocks_per_cell);
        map->used_bytes += used;
        if (map->cell_count < MAP_CELLS)
            map->cells[map->cell_count++] =
                (uint8_t)((100 * used / (i - first) + CAY_BLOCK_BYTES / 2) / CAY_BLOCK_BYTES);
    }
    free(blocks);
}

void recorder_finish(recorder *r) {
    load_result *result = r->result;
    uint64_t now = cay_now();
    cay_observe_pauses(NULL, NULL);
    cay_heap_stats stats = sample_heap(r, now);
    result->elapsed = now - result->start;
    result->cpu_time = get_thread_cpu_time() - r->cpu_at_start;
    result->young_collections = stats.young_collections - r->at_start.young_collections;
    result->old_collections = stats.old_collections - r->at_start.old_collections;

    cay_collect();
    build_block_map(&result->before, &result->blocks_per_cell);
    now = cay_now();
    cay_compact();
    result->compaction_time = cay_now() - now;
    build_block_map(&result->after, &result->blocks_per_cell);
}
