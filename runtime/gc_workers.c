/* The GC worker pool. Heap owners push requests without a lock and post a semaphore; only the
 * workers take the mutex. */
#include "runtime/gc_workers.h"

#include "base/atomics.h"
#include "base/cpu.h"
#include "base/thread.h"
#include "base/trace_buffer.h"
#include <sched.h>
#include <semaphore.h>
#include <stdlib.h>

constexpr int MAX_WORKER_COUNT = 8;
constexpr size_t STACK_BYTES = 256 << 10;
/* An owner that is marking shares more work sooner than a worker could sleep and wake. */
constexpr uint64_t SPIN_TIME = CAY_US(30);

typedef struct work_request {
    ck_stack_entry_t link;
    heap *heap;
    uint32_t track; /* its owner's, if traced */
} work_request;

/* A worker sets `heap` and then reads `fork_count`; a fork does the reverse. So one sees the other.
 */
typedef struct gc_worker {
    alignas(64) const heap *heap;
} gc_worker;

static struct {
    gc_worker workers[MAX_WORKER_COUNT];
    int fork_count; /* in progress; workers take no new work meanwhile */
    ck_stack_t requests;
    sem_t posted;             /* once for each request, and for each thread at the stop */
    pthread_mutex_t pop_lock; /* a ck stack has one consumer */
    pthread_t threads[MAX_WORKER_COUNT];
    int thread_count, request_count;
    bool is_resizing;
} pool = {.pop_lock = PTHREAD_MUTEX_INITIALIZER};

__attribute__((constructor(101))) static void init_pool(void) { sem_init(&pool.posted, 0, 0); }

static void run_gc_work(heap *h, uint32_t track) {
    const char *phase = nullptr;
    for (uint64_t worked_at = cay_now(), now = worked_at;
         cpu_get_idle_count() >= load_relaxed(&pool.request_count) &&
         !__atomic_load_n(&pool.fork_count, __ATOMIC_SEQ_CST);) {
        uint64_t start = now;
        bool had_work = heap_run_gc_work(h, &phase);
        now = cay_now();
        if (had_work && trace_is_on()) trace_gc_work(phase, track, start, now);
        if (had_work)
            worked_at = now;
        else if (now - worked_at > SPIN_TIME)
            return;
        for (int i = 0; !had_work && i < 16; i++) ck_pr_stall();
    }
}

static void *run_worker(void *context) {
    gc_worker *self = context;
    trace_begin_track("helper");
    for (;;) {
        while (sem_wait(&pool.posted)) continue;
        pthread_mutex_lock(&pool.pop_lock);
        work_request *request = (work_request *)(void *)ck_stack_pop_upmc(&pool.requests);
        pthread_mutex_unlock(&pool.pop_lock);
        if (!request) return nullptr;
        heap *h = request->heap;
        uint32_t track = request->track;
        free(request);
        (void)exchange(&self->heap, h);
        run_gc_work(h, track);
        store_release(&self->heap, nullptr);
        heap_finish_gc_work(h);
        fetch_add(&pool.request_count, -1);
    }
}

static void add_worker(void) {
    if (exchange(&pool.is_resizing, true)) return;
    thread_options options = {
        .name = "cay helper", .stack_size = STACK_BYTES, .block_signals = true};
    int index = pool.thread_count;
    if (index < MAX_WORKER_COUNT &&
        !thread_create(&pool.threads[index], &options, run_worker, &pool.workers[index]))
        store_relaxed(&pool.thread_count, index + 1);
    store_release(&pool.is_resizing, false);
}

bool gc_workers_request(heap *h) {
    if (cpu_get_idle_count() <= load_relaxed(&pool.request_count)) return false;
    int count = fetch_add(&pool.request_count, 1) + 1;
    if (count > load_relaxed(&pool.thread_count)) add_worker();
    work_request *request =
        count <= load_relaxed(&pool.thread_count) ? malloc(sizeof *request) : nullptr;
    if (!request) {
        fetch_add(&pool.request_count, -1);
        return false;
    }
    request->heap = h;
    request->track = trace_is_on() ? trace_get_track_id() : 0;
    ck_stack_push_upmc(&pool.requests, &request->link);
    sem_post(&pool.posted);
    return true;
}

void gc_workers_stop(void) {
    /* A worker that is finishing with an abandoned heap may still request another. A thread that it
     * started now would never be joined, and could take a later stop's post from one that is. */
    while (exchange(&pool.is_resizing, true)) sched_yield();
    int count = pool.thread_count;
    for (int i = 0; i < count; i++) sem_post(&pool.posted);
    for (int i = 0; i < count; i++) pthread_join(pool.threads[i], nullptr);
    store_relaxed(&pool.thread_count, 0);
    store_release(&pool.is_resizing, false);
}

void gc_workers_handle_fork(const heap *h, fork_phase phase) {
    if (phase == FORK_CHILD) {
        pool = (typeof(pool)){.pop_lock = PTHREAD_MUTEX_INITIALIZER};
        init_pool();
        return;
    }
    fetch_add(&pool.fork_count, phase == FORK_PREPARE ? 1 : -1);
    for (int i = 0; h && phase == FORK_PREPARE && i < MAX_WORKER_COUNT; i++)
        while (__atomic_load_n(&pool.workers[i].heap, __ATOMIC_SEQ_CST) == h) sched_yield();
}
