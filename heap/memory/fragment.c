/* Builds and frees heap fragments, whose blocks count as queued memory. */
#include "heap/memory/fragment.h"

#include "base/arithmetic.h"
#include "heap/gc/finalizer.h"
#include "heap/memory/block_allocator.h"
#include "heap/memory/process_limit.h"
#include <stdlib.h>

enum { MIN_HUGE_FRAGMENT_BLOCKS = 32 };

heap_fragment *fragment_create(void) {
    heap_fragment *fragment = calloc(1, sizeof *fragment);
    if (!fragment) return NULL;
    list_init(&fragment->blocks);
    list_init(&fragment->resource_handles);
    return fragment;
}

void fragment_seal(heap_fragment *fragment, char *top) {
    if (top == fragment->start) return;
    block_commit(fragment->filling, fragment->start, top);
    fragment->object_bytes += (size_t)(top - fragment->start);
    fragment->start = top;
}

static void count_blocks(heap_fragment *fragment, size_t count) {
    fragment->block_count += count;
    process_memory_mark_queued((ptrdiff_t)(count * BLOCK_BYTES));
}

char *fragment_refill(heap_fragment *fragment, char **top, char **limit, size_t bytes) {
    block_request request = {.huge = fragment->block_count + blocks_for(bytes) >=
                                     MIN_HUGE_FRAGMENT_BLOCKS};
    if (bytes > SMALL_OBJECT_MAX) {
        if (!process_memory_admit(MEMORY_QUEUED, bytes)) return NULL;
        block *run = block_allocator_acquire_run(&request, blocks_for(bytes));
        if (!run) return NULL;
        list_append(&fragment->blocks, &run->all);
        count_blocks(fragment, run->run);
        fragment->object_bytes += block_used(run);
        return run->base;
    }
    fragment_seal(fragment, *top);
    if (!fragment->filling || bytes > (size_t)(after_run(fragment->filling) - *top)) {
        if (!process_memory_admit(MEMORY_QUEUED, BLOCK_BYTES) ||
            !block_allocator_acquire(&request, 1, &fragment->blocks))
            return NULL;
        count_blocks(fragment, 1);
        fragment->filling = block_in(fragment->blocks.previous);
        fragment->start = fragment->filling->base;
    }
    *top = fragment->start + bytes;
    *limit = fragment->start + min_u64(max_u64(bytes, CHUNK_BYTES),
                                       (size_t)(after_run(fragment->filling) - fragment->start));
    return fragment->start;
}

void fragment_discard(heap_fragment *fragment) {
    for (list_node *link = fragment->resource_handles.next, *next;
         link != &fragment->resource_handles; link = next) {
        next = link->next;
        resource_handle_free(LIST_ITEM(link, resource_handle, all));
    }
    while (!list_is_empty(&fragment->blocks)) {
        block *b = block_in(list_pop_first(&fragment->blocks));
        block_clear(b);
        block_allocator_release_unowned(b);
    }
    process_memory_mark_queued(-(ptrdiff_t)(fragment->block_count * BLOCK_BYTES));
    free(fragment);
}
