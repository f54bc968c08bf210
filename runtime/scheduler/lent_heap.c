/* Lending heaps to lightweight isolates, and deciding which of those stay resident. */
#include "runtime/scheduler/lent_heap.h"

#include "base/shared_thread.h"
#include "heap/debug.h"
#include "isolate/contexts.h"
#include "isolate/task/task.h"
#include "runtime/scheduler/scheduler.h"
#include <stdlib.h>

/* Packing takes about a nanosecond for each byte, so an isolate stays resident once packing would
 * take a thousandth of a core. */
#define FREQUENT_INTERVAL_PER_BYTE CAY_US(1)
#define RESIDENT_TIMEOUT CAY_MS(100)

enum {
    FIXED_PACK_COST_BYTES = 16,
    FREQUENT_RUNS_TO_STAY = 16,
    MAX_BUSY_RESIDENTS = 2048, /* bounds the memory that is spent on speed alone */
    SHORT_COLLECTION_BYTES = 512 << 10,
    SMALL_TASK_TABLE = 4,
    IDLE_HEAP_COUNT = 4
};

/* A thread's empty heaps, the latest first. A program has few kinds of options. */
typedef struct idle_heap {
    heap *heap;
    lent_options options;
} idle_heap;

static __thread idle_heap idle_heaps[IDLE_HEAP_COUNT];
static uint32_t busy_resident_count;

void lent_heap_init(lent_heap *self, const cay_heap_options *options) {
    *self = (lent_heap){.options = {options->limit_bytes, min_u64(options->pause_aim, UINT32_MAX),
                                    options->no_helpers}};
}

void lent_heap_free(void) {
    for (idle_heap *each = idle_heaps; each < idle_heaps + IDLE_HEAP_COUNT; each++) {
        if (each->heap) heap_destroy(each->heap);
        each->heap = nullptr;
    }
}

static inline cay_status borrow_heap(const lent_options *options, isolate *own) {
    for (idle_heap *each = idle_heaps; each < idle_heaps + IDLE_HEAP_COUNT; each++) {
        if (!each->heap || each->options.limit_bytes != options->limit_bytes ||
            each->options.pause_aim != options->pause_aim ||
            each->options.no_helpers != options->no_helpers)
            continue;
        own->heap = each->heap;
        each->heap = nullptr;
        return CAY_OK;
    }
    return heap_create(&(cay_heap_options){.limit_bytes = options->limit_bytes,
                                           .pause_aim = options->pause_aim,
                                           .no_helpers = options->no_helpers},
                       &member_heap_host, own, &own->waker->interrupt_flags, &own->heap);
}

/* Destructors run as on a plain thread, where a post does not touch the heap. */
static inline void return_heap(const lent_options *options, isolate *own) {
    idle_heap returned = {own->heap, *options};
    own->heap = nullptr;
    current_isolate = nullptr;
    if (!heap_clear(returned.heap)) return;
    for (size_t i = 0; i < IDLE_HEAP_COUNT && returned.heap; i++) {
        idle_heap displaced = idle_heaps[i];
        idle_heaps[i] = returned;
        returned = displaced;
    }
    if (unlikely(returned.heap)) heap_destroy(returned.heap);
}

static void set_residency(isolate_member *member, cay_residency residency) {
    int change = (residency == CAY_RESIDENT_BUSY) - (member->residency == CAY_RESIDENT_BUSY);
    if (change) fetch_add(&busy_resident_count, change);
    store_relaxed(&member->residency, residency);
}

/* cay_inspect does without the statistics if memory is short. */
static void publish_stats(isolate_member *member) {
    if (!member->published) store_release(&member->published, calloc(1, sizeof *member->published));
    if (member->published) heap_publish_stats_to(member->isolate.heap, member->published);
    store_relaxed(&member->packed_bytes, 0);
}

void lent_heap_begin_collection(void *owner, uint64_t predicted_duration) {
    isolate *self = owner;
    if (!self->lightweight || !self->heap) return;
    publish_stats(member_of(self));
    if (predicted_duration > TIME_SLICE && heap_get_used_bytes(self->heap) > SHORT_COLLECTION_BYTES)
        shared_thread_leave();
}

cay_status lent_heap_attach(lent_heap *self, isolate_member *member, void *stack_base) {
    isolate *own = &member->isolate;
    if (own->heap) {
        heap_resume(own->heap, &self->suspended, stack_base);
        self->packed = (packed_heap){};
        return CAY_OK;
    }
    cay_status status = borrow_heap(&self->options, own);
    if (unlikely(status)) return status;
    status = heap_unpack(own->heap, &self->packed, isolate_find_contexts, own,
                         &own->waker->interrupt_flags, stack_base);
    if (unlikely(status)) {
        heap_destroy(own->heap);
        own->heap = nullptr;
    }
    return status;
}

static void make_resident(isolate_member *member, cay_residency residency) {
    if (member->residency == CAY_PACKED) publish_stats(member);
    set_residency(member, residency);
}

void lent_heap_keep(lent_heap *self, isolate_member *member) {
    packed_heap_free(&self->packed);
    make_resident(member, CAY_OWN_THREAD);
}

static bool should_pack(lent_heap *self, isolate_member *member, bool is_idle) {
    if (is_idle || unlikely(debug_get_modes() & DEBUG_PACK)) return true;
    if (member->residency == CAY_RESIDENT_BUSY) return false;
    /* An attempt that fails costs as much as copying a block. */
    if (member->residency == CAY_RESIDENT_LARGE)
        return heap_get_used_bytes(member->isolate.heap) <= CAY_BLOCK_BYTES / 2;
    if (likely(member->frequent_run_count < FREQUENT_RUNS_TO_STAY) ||
        load_relaxed(&busy_resident_count) >= MAX_BUSY_RESIDENTS)
        return true;
    make_resident(member, CAY_RESIDENT_BUSY);
    return false;
}

static bool pack(lent_heap *self, isolate_member *member) {
    isolate *own = &member->isolate;
    pack_result result = heap_pack(own->heap, &self->packed, isolate_find_contexts);
    if (unlikely(result != PACK_DONE)) {
        if (result == PACK_REFUSED)
            isolate_request_termination(own, task_result_new(CAY_NO_MEMORY, cay_error_detail()));
        make_resident(member, result == PACK_PINNED ? CAY_RESIDENT_PINNED : CAY_RESIDENT_LARGE);
        return false;
    }
    return_heap(&self->options, own);
    if (unlikely(member->residency != CAY_PACKED)) set_residency(member, CAY_PACKED);
    store_relaxed(&member->packed_bytes, self->packed.size);
    if (unlikely(own->tasks->capacity > SMALL_TASK_TABLE)) tasks_trim(own);
    return true;
}

uint64_t lent_heap_detach(lent_heap *self, isolate_member *member, uint64_t now) {
    isolate *own = &member->isolate;
    bool was_active = own->active || member->residency == CAY_RESIDENT_BUSY;
    if (likely(own->active)) {
        uint64_t pack_cost_bytes = self->packed.size + FIXED_PACK_COST_BYTES;
        member->frequent_run_count =
            saturating_sub(now, self->ran_at) < pack_cost_bytes * FREQUENT_INTERVAL_PER_BYTE
                ? min_u64(member->frequent_run_count + 1, FREQUENT_RUNS_TO_STAY)
                : 0;
        own->active = false;
        own->active_at = self->ran_at = now;
    } else if (member->residency != CAY_PACKED && isolate_get_idle_work_time(own) <= cay_now()) {
        isolate_run_idle_work(own);
    }
    /* Idle work may have run the soft-limit callback, and that may have made work. */
    bool has_run_callback = own->active;
    bool is_idle = saturating_sub(now, self->ran_at) >= RESIDENT_TIMEOUT;
    if (!has_run_callback && should_pack(self, member, is_idle) && pack(self, member))
        return CAY_FOREVER;
    /* `now` precedes the run, so the policy would conclude that nothing has run since a cycle or a
     * freeze within it. A busy isolate skips the clock, as it is packed once it is idle. */
    bool is_busy = member->residency == CAY_RESIDENT_BUSY;
    if (was_active && !is_busy) own->active_at = cay_now();
    /* A cycle that ended in idle work may have made the soft-limit callback due. */
    bool has_work = has_run_callback || own->ending ||
                    (heap_soft_limit_due(own->heap) && !isolate_is_paused(own));
    uint64_t deadline = has_work ? 0 : is_busy ? CAY_FOREVER : isolate_get_idle_work_time(own);
    packed_heap_free(&self->packed);
    self->suspended = heap_suspend();
    return is_idle ? deadline : min_u64(deadline, self->ran_at + RESIDENT_TIMEOUT);
}

void lent_heap_release(lent_heap *self, isolate_member *member) {
    isolate *own = &member->isolate;
    if (unlikely(member->residency == CAY_RESIDENT_BUSY)) set_residency(member, CAY_RESIDENT_LARGE);
    if (own->heap && heap_get_used_bytes(own->heap) > SHORT_COLLECTION_BYTES) shared_thread_leave();
    if (own->heap) return_heap(&self->options, own);
    current_isolate = nullptr;
    packed_heap_free(&self->packed);
}
