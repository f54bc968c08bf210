/* Heaps with GC workers. Most tests replace the runtime's pool and do a worker's steps themselves,
 * so that it can stall at any point while it holds work. */
#include "base/cpu.h"
#include "heap/gc/mark.h"
#include "heap/gc/shared_work.h"
#include "heap/state.h"
#include "tests/heap/support.h"

#include <dirent.h>
#include <pthread.h>
#include <unistd.h>

enum { CHAINS = 2000, CHAIN_LENGTH = 100, MIN_CYCLES = 30, MAX_CYCLES = 500 };

static bool accept_request(heap *h) { return load_relaxed(&h->shared.requested_worker_count) == 1; }

static heap *enter_new_heap(void) {
    static const heap_host host = {.request_gc_worker = accept_request};
    static const uint32_t interrupt_flags;
    heap *h = NULL;
    assert_ok(heap_create(NULL, &host, NULL, &interrupt_flags, &h));
    heap_enter(h, NULL);
    cay_set_state(cay_array_new(CHAINS));
    return h;
}

static void replace_chains(size_t count) {
    static size_t next;
    while (count--) cay_array_set(cay_state(), next++ % CHAINS, chain_new(CHAIN_LENGTH));
}

static void assert_chains(void) {
    for (size_t i = 0; i < CHAINS; i++) assert_chain(cay_array_get(cay_state(), i), CHAIN_LENGTH);
}

static segment_cache worker_segments;

static marker stall_worker_with_segment(heap *h) {
    replace_chains(CHAINS);
    for (size_t count = 0; !h->shared.segments; count++) {
        if (count == 100 * CHAINS) fail_msg("the heap shared no marking work in %zu chains", count);
        replace_chains(1);
    }
    shared_work_lock(&h->shared);
    h->shared.busy_worker_count++;
    marker m = {h, shared_work_pop(h), &worker_segments, h->shared.condemned, false};
    shared_work_unlock(&h->shared);
    return m;
}

static void resume_worker(marker *m) {
    heap *h = m->heap;
    mark_drain(m, CAY_FOREVER);
    shared_work_lock(&h->shared);
    shared_work_push(m, &m->stack);
    h->shared.busy_worker_count--;
    shared_work_unlock(&h->shared);
    segment_cache_clear(&worker_segments);
    heap_finish_gc_work(h);
}

static void *collect_in_another_isolate(void *collections) {
    if (cay_attach(NULL)) return NULL;
    cay_set_state(cay_array_new(CHAINS));
    for (size_t i = 0; i < 10 * (size_t)CHAINS; i++)
        cay_array_set(cay_state(), i % CHAINS, chain_new(CHAIN_LENGTH));
    cay_collect();
    *(uint64_t *)collections = cay_stats().old_collections;
    cay_detach();
    return NULL;
}

static void a_stalled_worker_blocks_no_isolate(void **state) {
    for (int holding_lock = 0; holding_lock < 2; holding_lock++) {
        heap *h = enter_new_heap();
        marker worker = stall_worker_with_segment(h);
        if (holding_lock) shared_work_lock(&h->shared);
        cay_heap_stats before = cay_stats();
        replace_chains(3 * (size_t)CHAINS);
        cay_collect_young();
        assert_true(cay_idle(CAY_FOREVER));
        assert_chains();
        assert_int_equal(cay_stats().old_collections, before.old_collections);

        pthread_t other;
        uint64_t collections = 0;
        assert_int_equal(pthread_create(&other, NULL, collect_in_another_isolate, &collections), 0);
        pthread_join(other, NULL);
        assert_true(collections > 1);

        if (holding_lock) shared_work_unlock(&h->shared);
        resume_worker(&worker);
        h->use_gc_workers = false;
        cay_collect();
        assert_chains();
        assert_true(cay_stats().used_bytes < sizeof(cell) * 2 * CHAINS * CHAIN_LENGTH);
        heap_destroy(h);
    }
}

static void *resume_worker_once_abandoned(void *worker) {
    marker *m = worker;
    while (!load_relaxed(&m->heap->shared.abandoned)) usleep(100);
    usleep(20000);
    resume_worker(m);
    return NULL;
}

static void a_heap_is_freed_before_its_destruction_returns(void **state) {
    heap *h = enter_new_heap();
    marker worker = stall_worker_with_segment(h);
    const void *object = cay_state();
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, resume_worker_once_abandoned, &worker), 0);
    heap_destroy(h);
    assert_int_equal(tag_of(object), 0);
    pthread_join(thread, NULL);
}

static void a_worker_that_never_starts_costs_no_memory(void **state) {
    heap *h = enter_new_heap();
    replace_chains(60 * (size_t)CHAINS);
    assert_true(cay_stats().old_collections > 1);
    assert_true(cay_stats().block_bytes < cay_stats().allocated_bytes / 2);
    assert_chains();
    heap_finish_gc_work(h);
    heap_destroy(h);
}

/* The real pool, with a core count that may exceed the real one. */
static void several_workers_mark_one_heap(void **state) {
    attach(state);
    cpu_set_count(5);
    cay_set_state(cay_array_new(CHAINS));
    for (int round = 0; round < MIN_CYCLES || !cay_stats().helper_bytes; round++) {
        if (round == MAX_CYCLES) fail_msg("no GC worker marked anything in %d cycles", round);
        replace_chains(CHAINS);
        cay_collect();
        assert_chains();
    }
    cpu_set_count(0);
    detach(state);
}

/* Exits as soon as a GC worker has marked something, which is usually in the middle of a cycle. */
static void exit_during_marking(void *worker_run_count) {
    cay_list *chains = cay_list_new();
    while (!cay_stats().helper_bytes && cay_stats().old_bytes < 24 * MIB)
        cay_list_push(chains, chain_new(CHAIN_LENGTH));
    *(int *)worker_run_count += cay_stats().helper_bytes != 0;
}

static int count_threads(void) {
    int count = 0;
    DIR *directory = opendir("/proc/self/task");
    if (!directory) abort();
    while (readdir(directory)) count++;
    closedir(directory);
    return count;
}

static void a_run_that_ends_during_marking_leaves_no_worker(void **state) {
    int thread_count = count_threads(), worker_run_count = 0;
    cpu_set_count(2);
    for (int run = 0; run < MIN_CYCLES || !worker_run_count; run++) {
        if (run == MAX_CYCLES) fail_msg("no GC worker started in %d runs", run);
        assert_ok(cay_run(exit_during_marking, &worker_run_count, NULL));
    }
    cpu_set_count(0);
    /* The kernel lists a thread for a moment after it has been joined. */
    for (int poll = 0; poll < 10000 && count_threads() > thread_count; poll++) usleep(1000);
    assert_true(count_threads() <= thread_count);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_stalled_worker_blocks_no_isolate),
        cmocka_unit_test(a_heap_is_freed_before_its_destruction_returns),
        cmocka_unit_test(a_worker_that_never_starts_costs_no_memory),
        cmocka_unit_test(several_workers_mark_one_heap),
        cmocka_unit_test(a_run_that_ends_during_marking_leaves_no_worker),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
