/* Starts, runs, parks and ends a lightweight isolate. ports/waker.h states the park protocol. */
#include "runtime/scheduler/lightweight.h"

#include "base/shared_thread.h"
#include "base/thread.h"
#include "heap/debug.h"
#include "heap/memory/process_limit.h"
#include "isolate/contexts.h"
#include "isolate/dispatch.h"
#include "isolate/io/poller.h"
#include "isolate/lifecycle.h"
#include "isolate/run_loop.h"
#include "runtime/scheduler/lent_heap.h"
#include "runtime/scheduler/timer_shard.h"
#include <stdlib.h>

/* A run this long is expected to repeat, so the next one leaves the shared thread before it starts.
 */
#define LONG_RUN CAY_MS(1)

typedef struct lightweight {
    isolate_member member;
    lent_heap heap;
    runnable runnable;
} lightweight;

/* What each counts against the process limit, apart from its objects and messages. */
constexpr ptrdiff_t CHARGED_BYTES = sizeof(lightweight) + sizeof(port);

static lightweight *lightweight_of(runnable *item) {
    return LIST_ITEM(item, lightweight, runnable);
}

waker *lightweight_get_waker(runnable *item) { return lightweight_of(item)->member.isolate.waker; }

/* Invalid heap options take the thread's path too, where heap_create reports them. */
bool lightweight_is_requested(const cay_isolate_options *options) {
    const cay_heap_options *limits = &options->heap;
    return (options->lightweight || unlikely(debug_get_modes() & DEBUG_LIGHTWEIGHT)) &&
           options->stack_size <= THREAD_DEFAULT_STACK_BYTES && !limits->region &&
           !limits->region_bytes && !limits->allowance_bytes &&
           (!limits->limit_bytes || limits->limit_bytes >= CAY_BLOCK_BYTES);
}

static void enqueue_woken(void *woken) {
    scheduler_enqueue(&((lightweight *)woken)->runnable, ENQUEUE_WOKEN);
}

cay_status lightweight_new(isolate_member *parent, const cay_isolate_options *options,
                           isolate_member **member) {
    *member = nullptr;
    if (!process_memory_admit(MEMORY_LIGHTWEIGHT, CHARGED_BYTES)) return CAY_NO_MEMORY;
    cay_status status = scheduler_start();
    if (!status) status = member_allocate(sizeof(lightweight), options, member);
    if (!*member) return status;
    lightweight *self = (lightweight *)*member;
    lent_heap_init(&self->heap, &options->heap);
    self->runnable = (runnable){.deadline = CAY_FOREVER};
    self->member.residency = CAY_PACKED;
    self->member.isolate.lightweight = true;
    self->member.isolate.waker->on_wake = enqueue_woken;
    member_join(*member, parent->group, parent);
    return CAY_OK;
}

void lightweight_start(isolate_member *member) {
    process_memory_add(MEMORY_LIGHTWEIGHT, CHARGED_BYTES);
    scheduler_enqueue(&((lightweight *)member)->runnable, ENQUEUE_SPAWNED);
}

static void finish(lightweight *self) {
    isolate_member *member = &self->member;
    isolate_close(&member->isolate);
    timer_unregister(&self->runnable);
    lent_heap_release(&self->heap, member);
    process_memory_add(MEMORY_LIGHTWEIGHT, -CHARGED_BYTES);
    member_publish_exit(member);
    published_stats *published = member->published; /* cay_inspect reads it until member_free */
    member_free(member);
    free(published);
}

/* With no heap, none of its code can run. */
[[gnu::cold]] static void finish_without_heap(lightweight *self, cay_status status) {
    isolate *own = &self->member.isolate;
    isolate_request_termination(own, task_result_new(status, cay_error_detail()));
    owned_message_discard(self->member.message);
    isolate_drop_contexts(own, &self->heap.packed);
    finish(self);
}

/* A libuv loop or a thread-bound resource keeps the isolate on this thread for life. */
[[gnu::cold]] static void run_on_own_thread(lightweight *self) {
    isolate *own = &self->member.isolate;
    cay_status status = shared_thread_leave();
    if (status) {
        isolate_request_termination(own, task_result_new(status, cay_error_detail()));
        return;
    }
    lent_heap_keep(&self->heap, &self->member);
    isolate_run(own);
}

/* Leaves the ports armed if there is nothing to do. */
static inline bool has_work(lightweight *self) {
    isolate *own = &self->member.isolate;
    if (isolate_has_work(own)) return true;
    ports_arm_and_trim_all(own);
    if (own->ports.polled_count && isolate_has_work(own)) return true;
    /* A deadline that is in a shard already needs no look at the clock. */
    uint64_t deadline = isolate_get_next_deadline(own);
    return deadline < load_relaxed(&self->runnable.deadline) && deadline <= cay_now();
}

typedef enum run_result { RUN_IDLE, RUN_PREEMPTED, RUN_ENDED } run_result;

static inline run_result run_slice(lightweight *self, uint64_t started_at) {
    isolate *own = &self->member.isolate;
    if (self->member.entry && !member_call_entry(&self->member)) return RUN_ENDED;
    /* A deadline that has passed admits one callback from each source. */
    bool packs_always = unlikely(debug_get_modes() & DEBUG_PACK);
    for (uint64_t slice_end = packs_always ? 0 : started_at + TIME_SLICE;;) {
        isolate_run_iteration(own, slice_end);
        if (own->ending || isolate_is_finished(own)) return RUN_ENDED;
        if (unlikely(own->loop || heap_is_thread_bound(own->heap))) {
            run_on_own_thread(self);
            return RUN_ENDED;
        }
        if (likely(!has_work(self))) return RUN_IDLE;
        uint64_t now = cay_now();
        if (now < slice_end) continue;
        /* After a hand-off it keeps the thread for as long as its iterations overrun. */
        if (packs_always || scheduler_is_thread_shared() || now < slice_end + TIME_SLICE)
            return RUN_PREEMPTED;
        slice_end = now + TIME_SLICE;
    }
}

/* Returns false if the isolate must run again. Otherwise another thread may be running it already.
 */
static inline bool park(lightweight *self, uint64_t deadline) {
    isolate *own = &self->member.isolate;
    (void)exchange(&own->waker->state, WAKER_PARKING);
    bool may_park =
        !isolate_is_signalled(own) && (!poller_has_ready(own) || isolate_is_paused(own));
    /* A shard clears `deadline` before it wakes the isolate, so this is part of the last check. */
    if (may_park && deadline < load_relaxed(&self->runnable.deadline))
        may_park = timer_register(&self->runnable, deadline);
    if (may_park && compare_exchange(&own->waker->state, &(uint32_t){WAKER_PARKING}, WAKER_PARKED))
        return true;
    (void)exchange(&own->waker->state, WAKER_AWAKE);
    return false;
}

void lightweight_run(runnable *item, uint64_t now) {
    lightweight *self = lightweight_of(item);
    isolate_member *member = &self->member;
    isolate *own = current_isolate = &member->isolate;
    if (unlikely(member->ran_long)) shared_thread_leave();
    uint64_t traced_at = trace_is_on() ? cay_now() : 0;
    cay_status status = lent_heap_attach(&self->heap, member, __builtin_frame_address(0));
    run_result result = status ? RUN_ENDED : run_slice(self, now);
    if (unlikely(traced_at)) trace_run(own->name, own->inbox.id, traced_at);
    if (unlikely(status)) {
        finish_without_heap(self, status);
        return;
    }
    if (result == RUN_ENDED) {
        finish(self);
        return;
    }

    uint64_t ended_at = likely(scheduler_is_thread_shared()) ? now : cay_now();
    member->ran_long = ended_at - now >= LONG_RUN;
    uint64_t deadline = lent_heap_detach(&self->heap, member, ended_at);
    current_isolate = nullptr;
    if (result == RUN_PREEMPTED || !park(self, min_u64(deadline, isolate_get_next_deadline(own))))
        scheduler_enqueue(item, ENQUEUE_YIELDED);
}

void lightweight_reset_after_fork(isolate_member *member) {
    ((lightweight *)member)->runnable = (runnable){.deadline = CAY_FOREVER};
}
