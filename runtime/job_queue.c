/* The queues of offloaded jobs, and each submitter's account of their messages and results. */
#include "runtime/job_queue.h"

#include "base/arithmetic.h"
#include "ports/shared_charges.h"

/* A smaller result takes no more memory than its task, and is not worth locking for. */
constexpr size_t MIN_CHARGED_RESULT_BYTES = 256;

typedef struct job_account {
    size_t task_count; /* the submitter's own; the rest is under the lock */
    bool is_nested;
    size_t active_count; /* queued or running */
    size_t message_bytes;
    shared_charges shared;
    size_t result_bytes, result_count;
    job_list deferred;
    job *last_nested; /* where its next job goes in the nested queue */
} job_account;

void job_queue_init(job_queue *queue, size_t max_running, size_t bound) {
    *queue = (job_queue){.max_running = max_running, .bound = bound};
    TAILQ_INIT(&queue->outer);
    TAILQ_INIT(&queue->nested);
}

cay_status pool_client_open(pool_client *client, bool is_nested) {
    if (!client->account) {
        job_account *account = client->account = malloc(sizeof *account);
        if (!account)
            return error_set(CAY_NO_MEMORY, "cannot allocate a job account (%zu bytes)",
                             sizeof *account);
        *account = (job_account){.is_nested = is_nested};
        TAILQ_INIT(&account->deferred);
    }
    client->account->task_count++;
    return CAY_OK;
}

void pool_client_close(pool_client *client) {
    if (--client->account->task_count) return;
    shared_charges_free(&client->account->shared);
    free(client->account);
    client->account = nullptr;
}

/* A resumed job goes to the front, as it is older than its submitter's other queued jobs. */
static void link_job(job_queue *queue, job *linked, bool is_resumed) {
    job_account *account = linked->client->account;
    linked->list = account->is_nested ? &queue->nested : &queue->outer;
    ++*(account->is_nested ? &queue->nested_count : &queue->outer_count);
    if (is_resumed || (account->is_nested && !account->last_nested))
        TAILQ_INSERT_HEAD(linked->list, linked, link);
    else if (account->is_nested)
        TAILQ_INSERT_AFTER(&queue->nested, account->last_nested, linked, link);
    else
        TAILQ_INSERT_TAIL(&queue->outer, linked, link);
    if (account->is_nested && (!is_resumed || !account->last_nested)) account->last_nested = linked;
}

static void unlink_job(job_queue *queue, job *unlinked) {
    job_account *account = unlinked->client->account;
    if (account->last_nested == unlinked) {
        job *previous = TAILQ_PREV(unlinked, job_list, link);
        account->last_nested =
            previous && previous->client == unlinked->client ? previous : nullptr;
    }
    queue->nested_count -= unlinked->list == &queue->nested;
    queue->outer_count -= unlinked->list == &queue->outer;
    TAILQ_REMOVE(unlinked->list, unlinked, link);
    unlinked->list = nullptr;
}

static void change_active_count(job_queue *queue, job_account *account, size_t change) {
    queue->lending_count -= account->is_nested && account->active_count;
    account->active_count += change;
    queue->lending_count += account->is_nested && account->active_count;
}

static void uncharge_message(job_account *account, const job *charged, size_t shared_count) {
    account->message_bytes -= charged->message_bytes;
    for (size_t i = 0; i < shared_count; i++)
        shared_charges_remove(&account->shared, charged->shared[i].shared);
}

static bool charge_message(job_account *account, const job *charged) {
    account->message_bytes += charged->message_bytes;
    for (size_t i = 0; i < charged->shared_count; i++) {
        if (shared_charges_add(&account->shared, &charged->shared[i])) continue;
        uncharge_message(account, charged, i);
        return false;
    }
    return true;
}

/* A buffer that is already queued adds nothing, even if it alone exceeds the bound. */
static cay_status check_bound(const job_queue *queue, const pool_client *client,
                              size_t old_shared_bytes) {
    const job_account *account = client->account;
    size_t shared_bytes = account->shared.total_bytes;
    if (shared_bytes == old_shared_bytes && shared_bytes >= queue->bound) shared_bytes = 0;
    if (client->queued_count < queue->max_running ||
        account->message_bytes + shared_bytes <= queue->bound)
        return CAY_OK;
    return error_set(CAY_FULL,
                     "this isolate's %u queued jobs are at the offload_bound of %zu bytes",
                     client->queued_count, queue->bound);
}

cay_status job_queue_push(job_queue *queue, pool_client *client, job *const *jobs, size_t count) {
    job_account *account = client->account;
    size_t charged_count = 0, old_shared_bytes = account->shared.total_bytes;
    while (charged_count < count && charge_message(account, jobs[charged_count])) charged_count++;
    cay_status status =
        charged_count < count
            ? error_set(CAY_NO_MEMORY, "cannot allocate a job's table of shared buffers")
            : check_bound(queue, client, old_shared_bytes);
    for (size_t i = 0; i < charged_count; i++) {
        if (status) {
            uncharge_message(account, jobs[i], jobs[i]->shared_count);
            continue;
        }
        jobs[i]->client = client;
        link_job(queue, jobs[i], false);
        change_active_count(queue, account, 1);
        store_relaxed(&client->queued_count, client->queued_count + 1);
    }
    return status;
}

static void dequeue(job_queue *queue, job *removed) {
    pool_client *client = removed->client;
    unlink_job(queue, removed);
    uncharge_message(client->account, removed, removed->shared_count);
    store_relaxed(&client->queued_count, client->queued_count - 1);
}

static size_t count_startable_nested(const job_queue *queue) {
    return min_u64(queue->nested_count,
                   saturating_sub(queue->max_running + queue->lending_count, queue->running_count));
}

size_t job_queue_count_startable(const job_queue *queue) {
    size_t nested_count = count_startable_nested(queue);
    return nested_count +
           min_u64(queue->outer_count,
                   saturating_sub(queue->max_running, queue->running_count + nested_count));
}

const job *job_queue_peek(const job_queue *queue) {
    return TAILQ_FIRST(count_startable_nested(queue) ? &queue->nested : &queue->outer);
}

/* One result for each worker is allowed whatever its size, so that the workers stay busy. */
static bool has_result_backlog(const job_queue *queue, const job_account *account) {
    return account->result_bytes > queue->bound / 2 && account->result_count >= queue->max_running;
}

job *job_queue_pop(job_queue *queue) {
    while (job_queue_count_startable(queue)) {
        job *next = (job *)job_queue_peek(queue);
        job_account *account = next->client->account;
        if (next->is_blocking ||
            (TAILQ_EMPTY(&account->deferred) && !has_result_backlog(queue, account))) {
            dequeue(queue, next);
            queue->running_count++;
            return next;
        }
        unlink_job(queue, next);
        next->list = &account->deferred;
        TAILQ_INSERT_TAIL(next->list, next, link);
    }
    return nullptr;
}

void job_queue_finish(job_queue *queue, job *finished) {
    queue->running_count--;
    finished->runner = nullptr;
    if (!finished->client) return;
    job_account *account = finished->client->account;
    change_active_count(queue, account, -1);
    finished->is_result_charged = finished->result_bytes >= MIN_CHARGED_RESULT_BYTES;
    if (!finished->is_result_charged) return;
    account->result_bytes += finished->result_bytes;
    account->result_count++;
}

job *job_queue_pop_stranded(job_queue *queue, bool include_outer) {
    job *stranded = TAILQ_FIRST(&queue->nested);
    if (!stranded && include_outer) stranded = TAILQ_FIRST(&queue->outer);
    if (!stranded) return nullptr;
    dequeue(queue, stranded);
    change_active_count(queue, stranded->client->account, -1);
    return stranded;
}

bool job_queue_cancel(job_queue *queue, job *cancelled) {
    bool was_queued = cancelled->list;
    if (was_queued) dequeue(queue, cancelled);
    if (was_queued || cancelled->runner) change_active_count(queue, cancelled->client->account, -1);
    if (cancelled->is_result_charged)
        job_queue_release_result(queue, cancelled->client, cancelled->result_bytes);
    cancelled->client = nullptr;
    return was_queued;
}

/* Deferred jobs return at a low-water mark, so that they do not move at every result. */
void job_queue_release_result(job_queue *queue, pool_client *client, size_t bytes) {
    job_account *account = client->account;
    account->result_bytes -= bytes;
    account->result_count--;
    if (account->result_bytes > queue->bound / 4 && account->result_count >= queue->max_running)
        return;
    for (job *resumed; (resumed = TAILQ_LAST(&account->deferred, job_list));) {
        unlink_job(queue, resumed);
        link_job(queue, resumed, true);
    }
}

void job_queue_reset_after_fork(job_queue *queue, pool_client *survivor) {
    job_queue_init(queue, queue->max_running, queue->bound);
    survivor->queued_count = 0;
    job_account *account = survivor->account;
    if (!account) return;
    shared_charges_free(&account->shared);
    account->active_count = account->message_bytes = 0;
    account->shared = (shared_charges){};
    account->last_nested = nullptr;
    TAILQ_INIT(&account->deferred);
}
