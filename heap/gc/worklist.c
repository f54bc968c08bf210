/* Allocates and caches worklist segments. */
#include "heap/gc/worklist.h"

#include <stdlib.h>

enum { MAX_CACHED_SEGMENTS = 4 };

worklist_segment *segment_cache_acquire(segment_cache *cache) {
    worklist_segment *segment = cache->cached;
    if (segment) {
        cache->cached = segment->next;
        cache->cached_count--;
    } else if (cache->fixed || !(segment = malloc(sizeof *segment))) {
        return NULL;
    }
    segment->next = NULL;
    segment->count = 0;
    return segment;
}

static void add_to_cache(segment_cache *cache, worklist_segment *segment) {
    segment->next = cache->cached;
    cache->cached = segment;
    cache->cached_count++;
}

void segment_cache_release(segment_cache *cache, worklist_segment *segment) {
    if (cache->fixed || cache->cached_count < MAX_CACHED_SEGMENTS)
        add_to_cache(cache, segment);
    else
        free(segment);
}

void segment_cache_release_all(segment_cache *cache, worklist_segment *stack) {
    for (worklist_segment *next; stack; stack = next) {
        next = stack->next;
        segment_cache_release(cache, stack);
    }
}

bool segment_cache_preallocate(segment_cache *cache, size_t count) {
    cache->fixed = true;
    while (cache->cached_count < count) {
        worklist_segment *segment = malloc(sizeof *segment);
        if (!segment) return false;
        add_to_cache(cache, segment);
    }
    return true;
}

void segment_cache_clear(segment_cache *cache) {
    while (cache->cached) free(segment_cache_acquire(cache));
}

bool worklist_grow(worklist_segment **stack, segment_cache *cache) {
    worklist_segment *top = segment_cache_acquire(cache);
    if (!top) return false;
    top->next = *stack;
    *stack = top;
    return true;
}
