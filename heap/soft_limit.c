/* Sets the soft limit and runs its callback. */
#include "heap/soft_limit.h"

#include "heap/state.h"

void cay_set_soft_limit(size_t bytes, cay_soft_limit_fn evict, void *context) {
    heap *h = heap_current();
    if (heap_pin(h, context)) heap_raise(CAY_NO_MEMORY, "%s", cay_error_detail());
    heap_unpin(h, h->soft_limit.context);
    h->soft_limit.bytes = bytes;
    h->soft_limit.evict = evict;
    h->soft_limit.context = context;
    h->soft_limit.due = false;
    policy_plan_next_cycle(h);
}

bool heap_soft_limit_due(const heap *h) {
    return h->soft_limit.due || pressure_has_requests(&h->quota.pressure);
}

static void call_evict(void *context) {
    heap *h = context;
    h->soft_limit.evict(heap_used_bytes(h), h->soft_limit.context);
}

bool soft_limit_run_now(heap *h) {
    if (!h->soft_limit.evict || h->soft_limit.running) return false;
    h->soft_limit.due = false;
    h->soft_limit.running = true;
    h->host->call(h->owner, call_evict, h);
    h->soft_limit.running = false;
    return true;
}

void heap_run_soft_limit(heap *h) {
    if (pressure_has_requests(&h->quota.pressure)) pressure_serve(h);
    if (h->soft_limit.due) soft_limit_run_now(h);
}
