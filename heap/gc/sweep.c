/* Sweeps old blocks in batches, on the owner or a GC worker. */
#include "heap/gc/sweep.h"

#include "heap/gc/shared_work.h"
#include "heap/memory/quota.h"
#include "heap/memory/space.h"
#include "heap/mistakes/tombstone.h"
#include "heap/state.h"

enum { OWNER_BATCH = 16, RELEASED_BLOCKS_PER_STEP = 128 };

void sweep_result_init(sweep_result *s) {
    space_init(&s->kept);
    list_init(&s->empty);
    list_init(&s->dead_large);
    s->empty_count = s->sparse_bytes = 0;
}

void sweep_begin(heap *h) {
    free_list_clear(&h->old);
    h->cycle.sparse_bytes = 0;
    h->old.hole_min = h->shared.hole_min = policy_get_hole_min(h);
    list_splice(&h->shared.unswept, &h->old.blocks);
    h->shared.condemned = h->cycle.condemned;
}

void sweep_take_batch(heap *h, list_node *batch, size_t max_count) {
    list_init(batch);
    for (list_node *unswept = &h->shared.unswept; max_count && !list_is_empty(unswept); max_count--)
        list_append(batch, list_pop_first(unswept));
}

static void sweep_block(const heap *h, block *b, uintptr_t condemned, sweep_result *result) {
    size_t used_before = block_used(b);
    if (tag_is(tag_at(b->base), condemned)) {
        if (unlikely(h->debug & DEBUG_DETECTS_STALE))
            tombstone_fill_unmarked(b, h->debug, FATE_COLLECTED);
        block_keep_marked(b);
        block_set_tag(b, condemned ^ TAG_PARITY);
    }
    b->flags = 0;
    b->waiting = NULL;
    hole_summary holes = b->large ? (hole_summary){} : holes_measure(b, result->kept.hole_min);
    if (b->large ? block_live(b)[0] : b->used) {
        result->kept.bytes += used_before - block_used(b);
        if (block_used(b) < BLOCK_BYTES / 2) result->sparse_bytes += BLOCK_BYTES - b->used;
        list_append(&result->kept.blocks, &b->all);
        free_list_insert(&result->kept, b, holes);
        return;
    }
    result->kept.bytes += used_before;
    result->kept.block_count += b->run;
    block_clear(b);
    list_append(b->large ? &result->dead_large : &result->empty, &b->all);
    result->empty_count += !b->large;
}

void sweep_batch(const heap *h, list_node *batch, uintptr_t condemned, sweep_result *result) {
    sweep_result_init(result);
    result->kept.hole_min = h->shared.hole_min;
    while (!list_is_empty(batch)) {
        block *b = block_in(list_pop_first(batch));
        sweep_block(h, b, condemned, result);
    }
}

void sweep_merge(sweep_result *to, sweep_result *from) {
    space_splice(&to->kept, &from->kept);
    list_splice(&to->empty, &from->empty);
    list_splice(&to->dead_large, &from->dead_large);
    to->kept.bytes += from->kept.bytes;
    to->kept.block_count += from->kept.block_count;
    to->sparse_bytes += from->sparse_bytes;
    to->empty_count += from->empty_count;
}

static void drop_retain_tables(heap *h, const list_node *freed) {
    if (list_is_empty(&h->retains.tables)) return;
    for (const list_node *link = freed->next; link != freed; link = link->next)
        if (unlikely(block_in(link)->retains)) retain_drop_table(h, block_in(link));
}

static void absorb_result(heap *h, sweep_result *result) {
    drop_retain_tables(h, &result->empty);
    drop_retain_tables(h, &result->dead_large);
    space_splice(&h->old, &result->kept);
    h->cycle.sparse_bytes += result->sparse_bytes;
    h->old.bytes -= result->kept.bytes;
    h->old.block_count -= result->kept.block_count;
    for (; unlikely(h->debug & DEBUG_DETECTS_STALE) && result->empty_count; result->empty_count--)
        quota_release_block(h, block_in(list_pop_first(&result->empty)));
    list_splice(&h->quota.cached, &result->empty);
    h->quota.cached_count += result->empty_count;
    list_splice(&h->cycle.dead_large, &result->dead_large);
    sweep_result_init(result);
}

static step_result sweep_owner_batch(heap *h) {
    if (!shared_work_try_lock(&h->shared)) return STEP_BLOCKED;
    list_node batch;
    sweep_take_batch(h, &batch, h->debug & DEBUG_INTERLEAVE ? 1 : OWNER_BATCH);
    absorb_result(h, &h->shared.swept);
    uintptr_t condemned = h->shared.condemned;
    bool worker_busy = h->shared.busy_worker_count;
    shared_work_unlock(&h->shared);
    if (list_is_empty(&batch)) return worker_busy ? STEP_BLOCKED : STEP_DONE;
    sweep_result result;
    sweep_batch(h, &batch, condemned, &result);
    absorb_result(h, &result);
    return STEP_MORE;
}

void sweep_on_demand(heap *h) { sweep_owner_batch(h); }

step_result sweep_step(heap *h) {
    step_result result = sweep_owner_batch(h);
    list_node *dead = &h->cycle.dead_large;
    for (size_t released_count = 0;
         released_count < RELEASED_BLOCKS_PER_STEP && !list_is_empty(dead);) {
        block *run = block_in(list_pop_first(dead));
        released_count += run->run;
        quota_release_block(h, run);
    }
    bool more = quota_trim_cache(h, quota_get_cache_target(h), RELEASED_BLOCKS_PER_STEP) ||
                !list_is_empty(dead);
    return more ? STEP_MORE : result;
}
