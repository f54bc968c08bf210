/* Makes a group of operations atomic across shards, by two-phase locking.
 *
 * The client's shard is the coordinator. It visits the shards that hold the keys in index order,
 * which rules out deadlock. Each applies its operations and stays locked until the last has applied
 * its own. A locked shard still runs its loop, but queues all other operations. No lock is held
 * while waiting for a client, and a shard unlocks itself if the coordinator fails. */
#include "shard.h"

enum { MIN_DEDUPLICATED_BYTES = 1024 };

CAY_RECORD(lock_waiter, CAY_REF(lock_waiter, next), CAY_REF(void, context),
           CAY_RAW(cay_callback *, callback));

CAY_RECORD(transaction_reply, CAY_REF(cay_list, results), CAY_FIELD(cay_port, locked_shard),
           CAY_FIELD(size_t, reply_quota));

CAY_RECORD(transaction, CAY_REF(client, owner),
           CAY_REF(cay_array, steps),  /* for each shard, a list or NULL */
           CAY_REF(cay_list, replies), /* from the other shards that are locked */
           CAY_FIELD(size_t, reply_quota), CAY_FIELD(unsigned, shard_index),
           CAY_FIELD(unsigned, remaining_shards), CAY_FIELD(bool, has_started),
           CAY_FIELD(bool, holds_home_lock));

/* The lock. */

void shard_wait_for_lock(shard *self, cay_callback *callback, void *context) {
    lock_waiter *waiter = cay_new(lock_waiter);
    waiter->callback = callback;
    cay_set(waiter, context, context);
    if (self->last_waiter)
        cay_set(self->last_waiter, next, waiter);
    else
        cay_set(self, first_waiter, waiter);
    cay_set(self, last_waiter, waiter);
}

static void wake_waiters(void *context) {
    shard *self = context;
    self->is_waking = true;
    while (self->first_waiter && !self->is_locked) {
        const lock_waiter *waiter = self->first_waiter;
        cay_set(self, first_waiter, waiter->next);
        if (!waiter->next) cay_set(self, last_waiter, NULL);
        waiter->callback(waiter->context);
    }
    self->is_waking = false;
}

/* Waiters run in a later callback, because the caller may be using the shard's writer. */
void shard_unlock(shard *self) {
    self->is_locked = false;
    cay_cancel(self->holder_watch);
    if (self->first_waiter) require_ok(cay_after(0, wake_waiters, self, NULL), "unlock a shard");
}

/* The participant. */

static void on_coordinator_exit(cay_status status, void *result, void *context) {
    if (status != CAY_CANCELLED) shard_unlock(context);
}

/* Returns the bytes that sending `result` adds to a message with the entries in `seen`. */
static size_t count_sent_bytes(const boxed_reply *result, cay_map *seen) {
    size_t bytes = result->owner ? cay_length(result->owner) : 0;
    bool is_tracked = result->length && bytes >= MIN_DEDUPLICATED_BYTES;
    return is_tracked && cay_map_has(seen, result->owner) ? 0 : bytes;
}

void transaction_serve_call(shard *self, const cay_request *message) {
    const transaction_call *call = message->body;
    transaction_reply *response = cay_new(transaction_reply);
    cay_set(response, results, cay_list_new());
    response->reply_quota = call->reply_quota;
    cay_map *seen = cay_map_new();
    for (size_t i = 0; i < cay_length(call->operations); i++) {
        prefetch_operations(self->keys, call->operations, i);
        reply applied = apply_boxed_operation(self->keys, cay_list_get(call->operations, i));
        boxed_reply *result = box_reply(applied, true);
        size_t bytes = applied.kind == REPLY_BULK ? count_sent_bytes(result, seen) : 0;
        if (bytes > response->reply_quota) {
            result = box_reply(reply_error("OOM the values from other shards exceed 64 MiB"), true);
        } else {
            response->reply_quota -= bytes;
            if (result->length && bytes >= MIN_DEDUPLICATED_BYTES)
                cay_map_set(seen, result->owner, NULL);
        }
        cay_list_push(response->results, result);
    }
    if (call->keeps_lock) response->locked_shard = cay_self();
    if (!send_reply(message->reply, response) || !call->keeps_lock) return;
    self->is_locked = true;
    require_ok(cay_watch(call->coordinator, on_coordinator_exit, self, &self->holder_watch),
               "watch a transaction's coordinator");
}

/* The coordinator. */

/* With one shard, operations are applied as they are added, and nothing can come between them. */
bool transaction_begin(client *c) {
    unsigned shard_count = c->home->settings->shard_count;
    if (c->transaction || shard_count == 1) return false;
    transaction *self = cay_new(transaction);
    cay_set(self, owner, c);
    cay_set(self, steps, cay_array_new(shard_count));
    cay_set(self, replies, cay_list_new());
    self->reply_quota = MAX_TRANSACTION_BYTES;
    cay_set(c, transaction, self);
    return true;
}

void transaction_end(client *c, bool is_outermost) {
    if (is_outermost && !c->transaction->remaining_shards) cay_set(c, transaction, NULL);
}

void transaction_add_step(transaction *self, unsigned shard_index, step *added) {
    if (!cay_array_get(self->steps, shard_index)) {
        cay_array_set(self->steps, shard_index, cay_list_new());
        self->remaining_shards++;
    }
    cay_list_push(cay_array_get(self->steps, shard_index), added);
    added->in_transaction = true;
}

/* Gives the current shard's steps their `results`, or an error if that is NULL, and moves on. */
static void complete_shard(transaction *self, const cay_list *results) {
    const cay_list *steps = cay_array_get(self->steps, self->shard_index);
    boxed_reply *error =
        results ? NULL : box_reply(reply_shard_unavailable(self->shard_index), false);
    for (size_t i = 0; i < cay_length(steps); i++) {
        step *pending = cay_list_get(steps, i);
        cay_set(pending, result, results ? (boxed_reply *)cay_list_get(results, i) : error);
        cay_set(pending, operation, NULL);
    }
    self->shard_index++;
    self->remaining_shards--;
}

static void apply_at_home(transaction *self, const cay_list *steps) {
    shard *home = self->owner->home;
    cay_list *results = cay_list_new();
    for (size_t i = 0; i < cay_length(steps); i++) {
        const step *pending = cay_list_get(steps, i);
        cay_list_push(results,
                      box_reply(apply_boxed_operation(home->keys, pending->operation), false));
    }
    complete_shard(self, results);
    home->is_locked = self->holds_home_lock = self->remaining_shards > 0;
}

static bool advance_transaction(transaction *self);

static void resume_transaction(void *context) {
    transaction *self = context;
    if (advance_transaction(self)) client_continue(self->owner);
}

static void on_participant_reply(cay_status status, void *result, void *context) {
    transaction *self = context;
    transaction_reply *response = result;
    complete_shard(self, response ? response->results : NULL);
    if (response) self->reply_quota = response->reply_quota;
    if (response && response->locked_shard.id) cay_list_push(self->replies, response);
    resume_transaction(self);
}

/* The call has no timeout: after one, the participant would take a lock that nobody releases. */
static cay_status call_participant(transaction *self, const cay_list *steps) {
    transaction_call *call = cay_new(transaction_call);
    cay_set(call, operations, cay_list_new());
    for (size_t i = 0; i < cay_length(steps); i++)
        cay_list_push(call->operations, ((step *)cay_list_get(steps, i))->operation);
    call->coordinator = cay_self();
    call->reply_quota = self->reply_quota;
    call->keeps_lock = self->remaining_shards > 1;
    return call_shard(self->owner->home, self->shard_index, call, CAY_FOREVER, on_participant_reply,
                      self);
}

/* Returns true when every shard has applied its operations, and false if it has to wait. */
static bool advance_transaction(transaction *self) {
    shard *home = self->owner->home;
    while (self->remaining_shards) {
        const cay_list *steps = cay_array_get(self->steps, self->shard_index);
        if (!steps) {
            self->shard_index++;
        } else if (self->shard_index != home->index) {
            if (call_participant(self, steps) == CAY_OK) return false;
            complete_shard(self, NULL);
        } else if (shard_is_available(home)) {
            apply_at_home(self, steps);
        } else {
            shard_wait_for_lock(home, resume_transaction, self);
            return false;
        }
    }
    for (size_t i = 0; i < cay_length(self->replies); i++) {
        const transaction_reply *response = cay_list_get(self->replies, i);
        cay_status status = cay_send(response->locked_shard, NULL);
        if (status != CAY_CLOSED) require_ok(status, "unlock a shard");
    }
    if (self->holds_home_lock) shard_unlock(home);
    cay_set(self->owner, transaction, NULL);
    return true;
}

bool transaction_run(client *c) {
    if (c->transaction->has_started) return false;
    c->transaction->has_started = true;
    return advance_transaction(c->transaction);
}
