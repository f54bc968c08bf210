/* Starts, wakes and retires offload workers, and runs their loop. */
#include "base/cpu.h"
#include "runtime/isolate_group.h"
#include "runtime/spawn.h"

constexpr size_t DEFAULT_BOUND = 256 << 20;
constexpr uint64_t POLL_INTERVAL = CAY_US(250);
constexpr uint64_t SURPLUS_IDLE_TIME = CAY_SECONDS(1); /* of a worker started for nested jobs */

static void dispatch_jobs_and_unlock(isolate_group *group);

void worker_pool_init(worker_pool *pool, const cay_run_options *options) {
    *pool =
        (worker_pool){.lock = PTHREAD_ADAPTIVE_MUTEX_INITIALIZER_NP, .heap = options->worker_heap};
    job_queue_init(&pool->queue, options->workers ? options->workers : cpu_get_count(),
                   options->offload_bound ? options->offload_bound : DEFAULT_BOUND);
}

void worker_pool_close(worker_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    pool->closed = true;
    pthread_mutex_unlock(&pool->lock);
}

/* Requires the lock; increments `waking_count`. */
static void leave_idle_list(worker_pool *pool, isolate_member *member) {
    LIST_REMOVE(member, worker->idle_link);
    store_relaxed(&member->worker->idle, false);
    pool->idle_count--;
    pool->polling_count -= member->worker->polling;
    member->worker->polling = false;
    pool->waking_count++;
}

/* Requires the lock. Returns how long the worker waits. */
static uint64_t enter_idle_list(worker_pool *pool, isolate_member *member) {
    pool_worker *worker = member->worker;
    store_relaxed(&worker->idle, true);
    LIST_INSERT_HEAD(&pool->idle, member, worker->idle_link);
    pool->idle_count++;
    worker->polling =
        pool->idle_count < pool->worker_count && worker->seen_submit_count != pool->submit_count;
    worker->seen_submit_count = pool->submit_count;
    pool->polling_count += worker->polling;
    if (worker->polling) return POLL_INTERVAL;
    return pool->worker_count > pool->queue.max_running ? SURPLUS_IDLE_TIME : CAY_FOREVER;
}

static bool is_woken(isolate *self, void *) {
    return !load_relaxed(&member_of(self)->worker->idle);
}

static bool must_retire(isolate *self) {
    return load_relaxed(&self->waker->interrupt_flags) & ~INTERRUPT_PING || self->inbox_known ||
           self->tasks->count || self->loop || self->failure.at_exit || self->on_stop ||
           !TAILQ_EMPTY(&self->ports.closing) ||
           TAILQ_NEXT(TAILQ_FIRST(&self->ports.owned), service.owned_link);
}

/* Completes the finished job, if there is one, and takes the next. With none to take, the worker
 * goes on the idle list for `*timeout`. Returns false if it must retire instead. */
static bool take_next_job(isolate_member *self, uint64_t *timeout) {
    worker_pool *pool = &self->group->pool;
    pool_worker *worker = self->worker;
    job *finished = worker->job;
    pthread_mutex_lock(&pool->lock);
    /* A cancellation kills under this lock, so none can reach the next job. */
    if (must_retire(&self->isolate) || (worker->idle && *timeout == SURPLUS_IDLE_TIME &&
                                        pool->worker_count > pool->queue.max_running)) {
        pthread_mutex_unlock(&pool->lock);
        return false;
    }
    if (worker->idle) leave_idle_list(pool, self);
    if (finished)
        job_queue_finish(&pool->queue, finished);
    else
        pool->waking_count--;
    if ((worker->job = job_queue_pop(&pool->queue)))
        worker->job->runner = self;
    else
        *timeout = enter_idle_list(pool, self);
    /* Others may have been left asleep because this one was polling. */
    if (finished)
        pthread_mutex_unlock(&pool->lock);
    else
        dispatch_jobs_and_unlock(self->group);
    if (finished) completion_post(&finished->completion);
    return true;
}

static void run_worker(void *) {
    isolate *self = current_isolate;
    pool_worker *worker = member_of(self)->worker;
    for (uint64_t timeout = CAY_FOREVER; take_next_job(member_of(self), &timeout);) {
        if (worker->job) {
            if (*cay_error_detail()) error_set(CAY_OK, "%s", "");
            auto call = worker->job->is_cooperative ? isolate_call_cooperative : isolate_call;
            if (!call(self, job_run, worker->job)) break;
            /* After the guard: the job's deferred cleanups may use its state and root ranges. */
            heap_reset_settings(self->heap);
            self->had_traffic = true;
            self->expects_reply = worker->job->is_awaited;
        } else {
            wait_condition wake = {.ready = is_woken, .deadline = deadline_after(timeout)};
            if (isolate_block(self, &wake) == CAY_KILLED) break;
        }
    }
    isolate_request_termination(self, (task_result){});
}

static void retire_worker(isolate_member *self) {
    worker_pool *pool = &self->group->pool;
    job *last = self->worker->job;
    task_result *end = &self->isolate.end;
    if (last && (end->status || end->value)) {
        if (last->failed) store_relaxed(last->failed, true);
        task_result_clear(&last->completion.result);
        last->completion.result = task_result_take(end);
    }
    /* A worker's exit status must not evict those of other isolates. */
    task_result_clear(end);
    pthread_mutex_lock(&pool->lock);
    if (self->worker->idle) leave_idle_list(pool, self);
    if (last) {
        job_queue_finish(&pool->queue, last);
        completion_post(&last->completion);
    } else {
        pool->waking_count--;
    }
    pool->worker_count--;
    dispatch_jobs_and_unlock(self->group);
}

/* Requires the lock, which it releases meanwhile. */
static cay_status add_worker(isolate_group *group) {
    worker_pool *pool = &group->pool;
    if (pool->closed) return error_set(CAY_CLOSED, "cannot start a worker: the run is ending");
    pool->worker_count++;
    pool->waking_count++;
    pthread_mutex_unlock(&pool->lock);
    isolate_member *worker;
    cay_isolate_options options = {.name = "worker", .heap = pool->heap};
    cay_status status = member_new(group, nullptr, &options, retire_worker, &worker);
    if (!status) {
        worker->entry = run_worker;
        status = member_start(worker, 0);
    }
    pthread_mutex_lock(&pool->lock);
    if (status) {
        pool->worker_count--;
        pool->waking_count--;
    }
    return status;
}

/* Requires the lock. Jobs that no existing worker will ever take must still complete. */
static void fail_stranded_jobs(worker_pool *pool, cay_status status) {
    for (job *stranded; pool->worker_count <= pool->queue.lending_count &&
                        (stranded = job_queue_pop_stranded(&pool->queue, !pool->worker_count));) {
        stranded->completion.result = task_result_new(status, cay_error_detail());
        completion_post(&stranded->completion);
    }
}

/* Requires the lock. When jobs are short and every CPU is busy, waking another worker costs more
 * than the jobs do. It can be left asleep if one is running and another is polling. */
static bool is_worth_waking(const worker_pool *pool, const isolate_member *idle) {
    return load_relaxed(&idle->isolate.waker->state) == WAKER_AWAKE || !pool->polling_count ||
           pool->idle_count + pool->queue.lending_count >= pool->worker_count ||
           job_queue_peek(&pool->queue)->is_urgent || cpu_get_idle_count() > 0;
}

/* Requires the lock, and releases it. Wakes or starts one worker if a job needs it; that one
 * dispatches in turn. */
static void dispatch_jobs_and_unlock(isolate_group *group) {
    worker_pool *pool = &group->pool;
    waker *woken = nullptr;
    if (job_queue_count_startable(&pool->queue) > pool->waking_count) {
        isolate_member *worker = LIST_FIRST(&pool->idle);
        if (worker && is_worth_waking(pool, worker)) {
            leave_idle_list(pool, worker);
            woken = waker_retain(worker->isolate.waker);
        } else if (!worker &&
                   pool->worker_count < pool->queue.max_running + pool->queue.lending_count) {
            cay_status status = add_worker(group);
            if (status) fail_stranded_jobs(pool, status);
        }
    }
    pthread_mutex_unlock(&pool->lock);
    if (!woken) return;
    waker_wake(woken);
    waker_release(woken);
}

cay_status worker_pool_submit(isolate_member *submitter, job *const *jobs, size_t count) {
    worker_pool *pool = &submitter->group->pool;
    pthread_mutex_lock(&pool->lock);
    cay_status status = job_queue_push(&pool->queue, &submitter->client, jobs, count);
    if (status) {
        pthread_mutex_unlock(&pool->lock);
        return status;
    }
    pool->submit_count++;
    for (dispatch_jobs_and_unlock(submitter->group); --count;
         dispatch_jobs_and_unlock(submitter->group))
        pthread_mutex_lock(&pool->lock);
    return CAY_OK;
}

void worker_pool_cancel(isolate_member *submitter, job *cancelled, bool kill) {
    worker_pool *pool = &submitter->group->pool;
    pthread_mutex_lock(&pool->lock);
    if (unlikely(cancelled->fork_generation != fork_generation)) {
        cancelled->runner = nullptr;
        cancelled->list = nullptr;
    }
    if (kill && cancelled->runner) cay_kill(cancelled->runner->isolate.inbox);
    bool may_resume_jobs = cancelled->is_result_charged;
    bool was_queued = job_queue_cancel(&pool->queue, cancelled);
    if (may_resume_jobs)
        dispatch_jobs_and_unlock(submitter->group);
    else
        pthread_mutex_unlock(&pool->lock);
    if (was_queued) completion_free(&cancelled->completion);
}

void worker_pool_release_result(isolate_member *submitter, size_t bytes) {
    worker_pool *pool = &submitter->group->pool;
    pthread_mutex_lock(&pool->lock);
    job_queue_release_result(&pool->queue, &submitter->client, bytes);
    dispatch_jobs_and_unlock(submitter->group);
}

void worker_pool_handle_fork(isolate_member *forking, fork_phase phase) {
    worker_pool *pool = &forking->group->pool;
    fork_hold_mutex(&pool->lock, phase);
    if (phase != FORK_CHILD) return;
    job_queue_reset_after_fork(&pool->queue, &forking->client);
    LIST_INIT(&pool->idle);
    pool->idle_count = pool->polling_count = pool->waking_count = 0;
    job *running = forking->worker ? forking->worker->job : nullptr;
    pool->worker_count = pool->queue.running_count = running != nullptr;
    if (!running) return;
    running->client = nullptr;
    forking->isolate.inbox_known = true; /* so that it retires, which ends the child */
}
