/* The registry of large heaps, and the protocol by which they share the process limit. */
#include "heap/memory/pressure.h"

#include "base/os.h"
#include "base/shared_thread.h"
#include "heap/state.h"
#include <pthread.h>

enum {
    REQUEST_CYCLE = 1,           /* start a concurrent cycle, and release cached blocks */
    REQUEST_FULL_COLLECTION = 2, /* collect now */
    REQUEST_COMPACTION = 4,      /* collect and compact now */
    REQUEST_RESOLUTION = 8       /* to the largest: free memory in every heap, or else fail */
};

enum { MIN_REGISTERED_BYTES = 256 << 10, MIN_PLANNED_BYTES = 1 << 20, MAX_ATTEMPTS = 16 };

#define POLL_INTERVAL CAY_US(500)
#define RESPONSE_TIMEOUT CAY_MS(500)      /* for a heap to begin a requested collection */
#define RECLAIM_TIMEOUT CAY_SECONDS(5)    /* for the largest heap to shrink or end */
#define MIN_CYCLE_INTERVAL CAY_SECONDS(1) /* between the requested cycles of one heap */
#define TRIM_DELAY CAY_SECONDS(1)

static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static list_node registry = {&registry, &registry};
static size_t awaited_bytes; /* atomic: the sum over the threads waiting in reclaim */

/* Requires the lock. The heap after `link`, or NULL after the last. */
static heap *get_next_heap(const list_node *link) {
    return link->next == &registry ? nullptr : LIST_ITEM(link->next, heap, quota.pressure.link);
}

#define EACH_HEAP(h)                                                                               \
    for (heap * (h) = get_next_heap(&registry); (h); (h) = get_next_heap(&(h)->quota.pressure.link))

static pressure_state *get_state(const heap *h) { return (pressure_state *)&h->quota.pressure; }

static size_t get_size(const heap *h) { return load_relaxed(&get_state(h)->published_bytes); }

/* Neighbours rewrite `link` under the lock, so the owner tests `is_registered` instead. */
static void register_heap(heap *h) {
    pressure_state *state = get_state(h);
    if (state->is_registered || state->is_ending) return;
    pthread_mutex_lock(&registry_lock);
    list_append(&registry, &state->link);
    state->is_registered = true;
    pthread_mutex_unlock(&registry_lock);
}

/* Only the forking thread's heap has an owner in the child. */
static void reset_registry_in_child(void) {
    registry_lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    list_init(&registry);
    awaited_bytes = process_signals.largest_heap_bytes = 0;
    if (current_heap && get_state(current_heap)->is_registered)
        list_append(&registry, &get_state(current_heap)->link);
}

[[gnu::constructor]] static void install_fork_handler(void) {
    pthread_atfork(nullptr, nullptr, reset_registry_in_child);
}

void pressure_publish_size(heap *h) {
    size_t bytes =
        (h->quota.held_blocks - h->quota.region_held) * BLOCK_BYTES + h->finalizers.native_bytes;
    store_relaxed(&get_state(h)->published_bytes, bytes);
    if (bytes < MIN_REGISTERED_BYTES) return;
    register_heap(h);
    if (bytes > load_relaxed(&process_signals.largest_heap_bytes))
        store_relaxed(&process_signals.largest_heap_bytes, bytes);
}

void pressure_note_resource(heap *h) {
    store_relaxed(&get_state(h)->has_resources, true);
    register_heap(h);
}

/* Requires the lock. The largest heap other than `excluded` that may still respond, or NULL. */
static heap *find_largest(const heap *excluded) {
    heap *largest = nullptr;
    size_t max_bytes = 0;
    EACH_HEAP(h) {
        max_bytes = max_u64(max_bytes, get_size(h));
        if (h == excluded || load_relaxed(&get_state(h)->is_unresponsive)) continue;
        if (!largest || get_size(h) > get_size(largest)) largest = h;
    }
    store_relaxed(&process_signals.largest_heap_bytes, max_bytes);
    return largest;
}

/* Requires the lock. The largest heap, if it is larger than `h` would be with `bytes` more. */
static heap *find_larger(const heap *h, size_t bytes) {
    heap *largest = find_largest(h);
    return largest && get_size(largest) > get_size(h) + bytes ? largest : nullptr;
}

void pressure_begin_exit(heap *h) {
    pressure_state *state = get_state(h);
    if (state->is_registered) pthread_mutex_lock(&registry_lock);
    state->is_ending = true;
    if (state->is_registered) pthread_mutex_unlock(&registry_lock);
}

void pressure_unregister(heap *h) {
    pressure_state *state = get_state(h);
    if (state->trim_at) store_relaxed(&process_signals.is_trim_due, true);
    if (state->is_registered) {
        pthread_mutex_lock(&registry_lock);
        list_remove(&state->link);
        if (get_size(h) >= load_relaxed(&process_signals.largest_heap_bytes) / 2 &&
            get_size(h) >= MIN_PLANNED_BYTES)
            find_largest(nullptr);
        pthread_mutex_unlock(&registry_lock);
    }
    *state = (pressure_state){.published_bytes = get_size(h)};
}

/* Requires the lock, which keeps `owner` valid. */
static void send_request(heap *h, uint32_t request) {
    if (!get_state(h)->is_ending &&
        (fetch_or(&get_state(h)->requests, request) & request) != request)
        h->host->wake(h->owner);
}

static void broadcast_request(const heap *excluded, uint32_t request) {
    pthread_mutex_lock(&registry_lock);
    EACH_HEAP(h) {
        if (h != excluded && get_size(h) >= MIN_REGISTERED_BYTES) send_request(h, request);
    }
    pthread_mutex_unlock(&registry_lock);
}

bool heap_request_collection_of_resource_holders(const heap *excluded) {
    bool has_requested = false;
    pthread_mutex_lock(&registry_lock);
    EACH_HEAP(h) {
        if (h == excluded || !load_relaxed(&get_state(h)->has_resources)) continue;
        send_request(h, REQUEST_FULL_COLLECTION);
        has_requested = true;
    }
    pthread_mutex_unlock(&registry_lock);
    return has_requested;
}

/* Free blocks are not counted, so they are purged as the counted memory needs their room. */
static void purge_to_fit(size_t bytes) {
    size_t used_bytes = process_memory_get_used() + bytes;
    block_allocator_purge_excess(
        saturating_sub(process_memory_get_limit(), used_bytes) / BLOCK_BYTES, SIZE_MAX);
}

/* Queues that are larger than any heap are refused first, so no heap fails for them early. */
static size_t get_threshold_for(size_t heap_bytes) {
    return process_memory_get_queued() > heap_bytes ? process_memory_get_limit()
                                                    : process_memory_get_threshold();
}

void pressure_relieve(void) {
    if (!exchange(&process_signals.is_relief_due, false)) return;
    broadcast_request(nullptr, REQUEST_CYCLE);
    pthread_mutex_lock(&registry_lock);
    heap *largest = find_largest(nullptr);
    if (largest && !process_memory_fits(0, get_threshold_for(get_size(largest))))
        send_request(largest, REQUEST_RESOLUTION);
    pthread_mutex_unlock(&registry_lock);
    purge_to_fit(process_memory_get_limit() / 16);
}

static bool admit_above_threshold(heap *h, size_t bytes) {
    if (!process_memory_fits(bytes, process_memory_get_limit())) return false;
    pthread_mutex_lock(&registry_lock);
    heap *larger = find_larger(h, bytes);
    size_t largest_bytes = larger ? get_size(larger) : get_size(h) + bytes;
    bool fits = process_memory_fits(bytes, get_threshold_for(largest_bytes));
    if (larger && !fits) send_request(larger, REQUEST_RESOLUTION);
    pthread_mutex_unlock(&registry_lock);
    return fits || larger;
}

bool pressure_admit(heap *h, size_t bytes) {
    bool is_admitted = likely(process_memory_fits(bytes, process_memory_get_threshold())) ||
                       admit_above_threshold(h, bytes);
    get_state(h)->refused_bytes = is_admitted ? 0 : bytes;
    if (is_admitted) purge_to_fit(bytes);
    return is_admitted;
}

/* A smaller consumer may grow at the expense of the largest. */
size_t pressure_get_available_bytes(const heap *h) {
    size_t largest_bytes =
        max_u64(load_relaxed(&process_signals.largest_heap_bytes), process_memory_get_queued());
    size_t share_bytes =
        min_u64(get_size(h) / 2 + MIN_PLANNED_BYTES, saturating_sub(largest_bytes, get_size(h)));
    return max_u64(share_bytes,
                   saturating_sub(process_memory_get_threshold(), process_memory_get_used()));
}

bool pressure_explain_refusal(heap *h) {
    size_t bytes = get_state(h)->refused_bytes;
    if (!bytes) return false;
    error_set(CAY_NO_MEMORY,
              "%zu more bytes do not fit the process limit of %zu, with %zu in use and %zu of "
              "those in this heap",
              bytes, process_memory_get_limit(), process_memory_get_used(), get_size(h));
    return true;
}

/* A waiting heap has just collected, so it discards requests: two could else wait for each other.
 */
static void sleep_briefly(heap *h) {
    store_relaxed(&get_state(h)->requests, 0);
    os_sleep(POLL_INTERVAL);
}

static bool is_collection_pending(const heap *excluded, uint64_t elapsed) {
    bool is_pending = false;
    pthread_mutex_lock(&registry_lock);
    EACH_HEAP(h) {
        const pressure_state *state = get_state(h);
        bool is_requested = load_acquire(&state->requests) & REQUEST_COMPACTION;
        is_pending |= h != excluded && (state->is_ending || load_acquire(&state->is_collecting) ||
                                        (is_requested && elapsed < RESPONSE_TIMEOUT));
    }
    pthread_mutex_unlock(&registry_lock);
    return is_pending && elapsed < RECLAIM_TIMEOUT;
}

/* The margin keeps a process whose live data is at the threshold from collecting without end. */
static bool has_margin(const heap *h, size_t bytes) {
    return process_memory_fits(bytes + process_memory_get_limit() / 32,
                               get_threshold_for(get_size(h) + bytes));
}

/* Returns whether `bytes` then fit. */
static bool collect_other_heaps(heap *h, size_t bytes) {
    if (has_margin(h, bytes)) return true;
    broadcast_request(h, REQUEST_COMPACTION);
    for (uint64_t start = cay_now();
         !has_margin(h, bytes) && is_collection_pending(h, cay_now() - start);)
        sleep_briefly(h);
    return has_margin(h, bytes);
}

/* Returns false if no heap is larger than `h`. The larger one is passed over from now on if
 * `has_timed_out`: it is blocked outside Cay, and serves the request when it returns. */
static bool request_resolution(const heap *h, size_t bytes, bool has_timed_out) {
    pthread_mutex_lock(&registry_lock);
    heap *larger = find_larger(h, bytes);
    if (larger) send_request(larger, REQUEST_RESOLUTION);
    if (larger && has_timed_out) store_relaxed(&get_state(larger)->is_unresponsive, true);
    pthread_mutex_unlock(&registry_lock);
    return larger;
}

/* Returns whether another attempt may succeed. */
static bool reclaim(heap *h, size_t bytes) {
    if (bytes > process_memory_get_limit()) return false;
    shared_thread_leave();
    quota_trim_cache(h, 0, SIZE_MAX);
    bool fits;
    fetch_add(&awaited_bytes, bytes);
    for (uint64_t start = cay_now(); !(fits = pressure_admit(h, bytes)); sleep_briefly(h)) {
        bool has_timed_out = cay_now() - start > RECLAIM_TIMEOUT;
        if (!request_resolution(h, bytes, has_timed_out)) break;
        if (has_timed_out) start = cay_now();
    }
    fetch_add(&awaited_bytes, -bytes);
    return fits || collect_other_heaps(h, bytes);
}

/* Other heaps may take the reclaimed memory first. */
void *pressure_attempt(heap *h, void *(*attempt)(heap *, void *context), void *context) {
    pressure_state *state = get_state(h);
    for (unsigned attempt_count = 1;; attempt_count++) {
        state->refused_bytes = 0;
        void *result = attempt(h, context);
        if (result || !state->refused_bytes || attempt_count == MAX_ATTEMPTS ||
            !reclaim(h, state->refused_bytes))
            return result;
    }
}

static void collect_now(heap *h, bool compacts) {
    (compacts ? collect_and_compact : collect_fully)(h, compacts ? "process limit" : "requested");
    quota_trim_cache(h, 0, SIZE_MAX);
}

static void start_cycle(heap *h) {
    pressure_state *state = get_state(h);
    quota_trim_cache(h, 0, SIZE_MAX);
    if (h->cycle.phase != GC_IDLE || cay_now() < state->next_cycle_at) return;
    state->next_cycle_at = cay_now() + MIN_CYCLE_INTERVAL;
    collect_pause(h, cycle_start, "process limit");
}

static void fail_as_largest(void *context) {
    heap *h = context;
    error_set(CAY_NO_MEMORY,
              "the process limit of %zu bytes was reached, and this isolate was the largest, "
              "with %zu",
              process_memory_get_limit(), get_size(h));
    h->host->fail(h->owner, CAY_NO_MEMORY);
}

/* Through host->call, so that the failure ends the isolate even inside cay_try. */
static void resolve_shortage(heap *h) {
    if (collect_other_heaps(h, load_relaxed(&awaited_bytes))) return;
    if (request_resolution(h, 0, false)) return;
    if (soft_limit_run_now(h)) collect_now(h, true);
    if (!has_margin(h, load_relaxed(&awaited_bytes)) && !request_resolution(h, 0, false))
        h->host->call(h->owner, fail_as_largest, h);
}

void pressure_serve(heap *h) {
    pressure_state *state = get_state(h);
    if (state->is_serving) return;
    pressure_poll_process();
    state->is_serving = true;
    store_relaxed(&state->is_collecting, true);
    uint32_t requests = exchange(&state->requests, 0);
    store_relaxed(&state->is_unresponsive, false);
    /* The shortage may have ended since the request. */
    if (process_memory_fits(load_relaxed(&awaited_bytes), get_threshold_for(get_size(h))))
        requests &= ~(uint32_t)REQUEST_RESOLUTION;
    if (requests & ~(uint32_t)REQUEST_CYCLE)
        collect_now(h, requests & (REQUEST_COMPACTION | REQUEST_RESOLUTION));
    else if (requests)
        start_cycle(h);
    store_release(&state->is_collecting, false);
    if (requests & REQUEST_RESOLUTION) resolve_shortage(h);
    state->is_serving = false;
}

/* The first heap to go idle takes on the trim, so that the others need no timer for it. */
uint64_t pressure_get_idle_work_time(heap *h) {
    pressure_state *state = get_state(h);
    if (pressure_has_requests(state)) return 0;
    if (unlikely(load_relaxed(&process_signals.is_trim_due)) && !state->trim_at &&
        exchange(&process_signals.is_trim_due, false))
        state->trim_at = cay_now() + TRIM_DELAY;
    return state->trim_at ? state->trim_at : CAY_FOREVER;
}

void pressure_run_idle_work(heap *h) {
    pressure_state *state = get_state(h);
    if (pressure_has_requests(state)) pressure_serve(h);
    if (!state->trim_at || cay_now() < state->trim_at) return;
    state->trim_at = 0;
    shared_thread_leave();
    os_trim_malloc();
}

static void *attempt_admission(heap *h, void *bytes) {
    return pressure_admit(h, *(const size_t *)bytes) ? h : nullptr;
}

bool heap_reserve_process_memory(heap *h, size_t bytes) {
    if (pressure_admit(h, bytes)) return true;
    collect_now(h, true);
    return pressure_attempt(h, attempt_admission, &bytes) || !pressure_explain_refusal(h);
}
