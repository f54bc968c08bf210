/* Process-wide threads for system calls that block. */
#include "isolate/io/io_pool.h"

#include "base/fork.h"
#include "base/thread.h"
#include <errno.h>
#include <time.h>

constexpr time_t IDLE_TIMEOUT_SECONDS = 1;

typedef struct io_pool {
    pthread_cond_t has_work;
    STAILQ_HEAD(, io_work) queue;
    size_t queue_length, thread_count, idle_count, max_thread_count;
    bool is_trimmed; /* until the next submission */
} io_pool;

static pthread_mutex_t pools_lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t pools_once = PTHREAD_ONCE_INIT;
static io_pool pools[IO_POOL_COUNT];

static void reset_pools(void) {
    for (io_pool_id id = 0; id < IO_POOL_COUNT; id++) {
        pools[id] = (io_pool){.has_work = PTHREAD_COND_INITIALIZER,
                              .max_thread_count = id == IO_POOL_FILES ? 16 : 64};
        STAILQ_INIT(&pools[id].queue);
    }
}

static void acquire_lock(void) { pthread_mutex_lock(&pools_lock); }

static void release_lock(void) { pthread_mutex_unlock(&pools_lock); }

/* The queued work is the parent's, and must not run twice. */
static void reset_in_child(void) {
    reset_pools();
    release_lock();
}

static void init_pools(void) {
    reset_pools();
    pthread_atfork(acquire_lock, release_lock, reset_in_child);
    fork_postpone_resume_hook();
}

/* Requires pools_lock. Returns nullptr after the idle timeout. */
static io_work *wait_for_work(io_pool *pool) {
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec += IDLE_TIMEOUT_SECONDS;
    pool->idle_count++;
    for (int error = 0; !pool->queue_length && !pool->is_trimmed && error != ETIMEDOUT;)
        error = pthread_cond_clockwait(&pool->has_work, &pools_lock, CLOCK_MONOTONIC, &deadline);
    pool->idle_count--;
    io_work *work = STAILQ_FIRST(&pool->queue);
    if (!work) return nullptr;
    STAILQ_REMOVE_HEAD(&pool->queue, link);
    pool->queue_length--;
    return work;
}

static void *run_thread(void *context) {
    io_pool *pool = context;
    acquire_lock();
    for (io_work *work; (work = wait_for_work(pool));) {
        release_lock();
        work->run(work);
        acquire_lock();
    }
    pool->thread_count--;
    release_lock();
    return nullptr;
}

void io_pool_trim(void) {
    pthread_once(&pools_once, init_pools);
    acquire_lock();
    for (io_pool_id id = 0; id < IO_POOL_COUNT; id++) {
        pools[id].is_trimmed = true;
        pthread_cond_broadcast(&pools[id].has_work);
    }
    release_lock();
}

cay_status io_pool_submit(io_pool_id id, io_work *work) {
    pthread_once(&pools_once, init_pools);
    io_pool *pool = &pools[id];
    cay_status status = CAY_OK;
    acquire_lock();
    if (pool->queue_length >= pool->idle_count && pool->thread_count < pool->max_thread_count) {
        pthread_t thread;
        status = thread_start(&thread, &(thread_options){.name = "cay-io", .block_signals = true},
                              run_thread, pool);
        if (!status) {
            pthread_detach(thread);
            pool->thread_count++;
        }
    }
    if (pool->thread_count) {
        status = CAY_OK;
        STAILQ_INSERT_TAIL(&pool->queue, work, link);
        pool->queue_length++;
        pool->is_trimmed = false;
        pthread_cond_signal(&pool->has_work);
    }
    release_lock();
    return status;
}
