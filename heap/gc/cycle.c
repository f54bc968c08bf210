/* The state machine of an old-generation cycle, as its owner drives it. */
#include "heap/gc/cycle.h"

#include "base/os.h"
#include "heap/gc/ephemeron.h"
#include "heap/gc/scavenge.h"
#include "heap/gc/verify.h"

enum { SPINS_BEFORE_YIELD = 2000 };

static void mark_root(void *context, void **slot) { mark_push(context, *slot); }

/* Every reference counts as strong. */
static void mark_from_young_objects(heap *h) {
    for (list_node *link = h->young.blocks.next; link != &h->young.blocks; link = link->next) {
        for (walk w = walk_begin(block_in(link), block_live(block_in(link))); walk_next(&w);) {
            for (size_t i = 0, count = header_references(w.header); i < count; i++) {
                void *value = object_slots(w.object)[i];
                if (is_object(value) && !(tag_of(value) & TAG_YOUNG))
                    mark_push(&h->cycle.marker, value);
            }
        }
    }
}

void cycle_start(heap *h) {
    empty_young(h);
    cycle_run_initial_mark(h, TASK_COLLECT_FULLY);
}

void cycle_run_initial_mark(heap *h, gc_task started_by) {
    cycle *c = &h->cycle;
    compact_abandon(h);
    heap_close_cursors(h);
    verify_if_asked(h);
    uint64_t start = cay_now();
    remote_release_drain(h);
    c->condemned = h->old_tag;
    h->old_tag ^= TAG_PARITY;
    c->phase = GC_MARKING;
    c->scavenges_at_initial_mark = h->stats.young_collections;
    if (!++c->number) c->number++; /* 0 is a new weak entry's */
    c->marker = (marker){h, NULL, &h->segments, c->condemned, true};
    c->next_retain_table = h->retains.tables.next;
    store_relaxed(&h->shared.entries_deferred, false);
    store_relaxed(&h->shared.traced_bytes, 0);
    store_relaxed(&h->shared.tracing_time, 0);
    policy_record_initial_mark(h, started_by, start);
    frozen_begin_marking(h);
    roots_each_on_stack(h, ~(uintptr_t)TAG_SLIDING, c->condemned, mark_push, &c->marker);
    roots_each_slot(h, ~(uintptr_t)TAG_SLIDING, c->condemned, mark_push, mark_root, &c->marker);
    mark_from_young_objects(h);
    report_phase(h, "snapshot", start);
}

static void begin_clearing(heap *h) {
    cycle *c = &h->cycle;
    segment_cache_release_all(&h->segments, c->marker.stack);
    c->marker.stack = NULL;
    c->phase = GC_CLEARING;
    c->next_weak_block = exchange(&h->shared.weak_blocks, NULL);
    c->next_resource_handle = h->finalizers.handles.next;
    verify_if_asked(h);
}

/* Marking has ended when, under the lock, the shared worklist is empty and no GC worker is busy,
 * and the owner has nothing either. Only the owner makes new work from then on. */
static step_result mark_step(heap *h, uint64_t deadline) {
    cycle *c = &h->cycle;
    if (!worklist_is_empty(c->marker.stack)) {
        mark_drain(&c->marker, deadline);
        return STEP_MORE;
    }
    if (retain_mark_next_table(h)) return STEP_MORE;
    if (c->phase == GC_MARKING) {
        if (!shared_work_try_lock(&h->shared)) return STEP_BLOCKED;
        worklist_segment *segment = shared_work_pop(h);
        bool worker_busy = h->shared.busy_worker_count;
        shared_work_unlock(&h->shared);
        if (segment) {
            segment_cache_release_all(&h->segments, c->marker.stack);
            c->marker.stack = segment;
            mark_drain(&c->marker, deadline);
            return STEP_MORE;
        }
        if (worker_busy) return STEP_BLOCKED;
    }
    if (mark_rescan_block(h)) return STEP_MORE;
    if (c->phase == GC_MARKING && load_relaxed(&h->shared.entries_deferred)) {
        c->phase = GC_EPHEMERONS;
        c->next_weak_block = load_relaxed(&h->shared.weak_blocks);
    } else if (c->phase == GC_EPHEMERONS && c->next_weak_block) {
        weak_resolve_block(h, c->next_weak_block);
        c->next_weak_block = c->next_weak_block->next_weak;
    } else {
        begin_clearing(h);
    }
    return STEP_MORE;
}

static step_result clear_step(heap *h) {
    cycle *c = &h->cycle;
    if (c->next_weak_block) {
        weak_clear_block(h, c->next_weak_block);
        c->next_weak_block = c->next_weak_block->next_weak;
        return STEP_MORE;
    }
    if (frozen_sweep_step(h)) return STEP_MORE;
    if (resource_handles_clear_step(h) || compact_free_group(h)) return STEP_MORE;
    heap_close_cursors(h);
    verify_foreign_suspect(h);
    remembered_set_drop_dead(h);
    if (!shared_work_try_lock(&h->shared)) return STEP_BLOCKED;
    sweep_begin(h);
    shared_work_unlock(&h->shared);
    c->phase = GC_SWEEPING;
    c->condemned = 0;
    policy_record_marking_end(h);
    if (policy_wants_sweep_worker(h)) shared_work_request_worker(h);
    return STEP_MORE;
}

static void end_cycle(heap *h) {
    h->cycle.phase = GC_IDLE;
    h->plan.considered = false;
    h->stats.old_collections++;
    if (h->quota.overdrawn && quota_get_available_bytes(h)) h->quota.overdrawn = false;
    if (h->soft_limit.evict && heap_used_bytes(h) - h->young.bytes > h->soft_limit.bytes)
        h->soft_limit.due = true;
    policy_record_cycle_end(h);
    verify_if_asked(h);
}

static step_result run_step(heap *h, uint64_t deadline) {
    if (is_marking(h)) return mark_step(h, deadline);
    if (h->cycle.phase == GC_CLEARING) return clear_step(h);
    step_result result = sweep_step(h);
    if (result == STEP_DONE) end_cycle(h);
    return result;
}

static const char *get_phase_name(const heap *h) {
    return is_marking(h) ? "mark" : h->cycle.phase == GC_CLEARING ? "clear" : "sweep";
}

step_result cycle_run(heap *h, uint64_t deadline, bool waits_for_workers) {
    step_result result = STEP_DONE;
    for (uint64_t now = cay_now(); h->cycle.phase != GC_IDLE;) {
        const char *name = get_phase_name(h);
        uint64_t start = now;
        unsigned spin_count = 0;
        do {
            result = run_step(h, deadline);
            if (result != STEP_BLOCKED) spin_count = 0;
            if (result == STEP_BLOCKED && waits_for_workers && ++spin_count > SPINS_BEFORE_YIELD)
                os_yield();
            if (result == STEP_BLOCKED && waits_for_workers) result = STEP_MORE;
        } while (result == STEP_MORE && get_phase_name(h) == name && cay_now() < deadline);
        now = report_phase(h, name, start);
        if (result != STEP_MORE || now >= deadline) break;
    }
    mark_hand_over(h);
    return result;
}

void cycle_finish(heap *h) { cycle_run(h, CAY_FOREVER, true); }
