/* Keeps a client's replies in the order of its requests, whichever shards they come from.
 *
 * While nothing is pending, an operation on the shard's own keys is applied and written at once.
 * Anything else becomes a step in the client's pipeline. A step for another shard also joins the
 * lane to that shard. A lane has one call in flight, and makes the next only when the last one's
 * replies are written. That bounds the memory that a slow client holds. */
#include "shard.h"

enum { CALL_BYTES = 64 << 10 }; /* a call or its reply ends with the item that passes this */

#define CALL_TIMEOUT CAY_SECONDS(10)

CAY_RECORD(lane, CAY_REF(client, owner), CAY_FIELD(unsigned, shard_index), CAY_REF(step, first),
           CAY_REF(step, last),                 /* the steps with no result yet */
           CAY_FIELD(size_t, sent_count),       /* steps in the call in flight */
           CAY_FIELD(size_t, unwritten_count)); /* steps that have their result */

cay_list *pipeline_serve_call(store *keys, const cay_list *operations) {
    cay_list *results = cay_list_new();
    for (size_t i = 0, bytes = 0; i < cay_length(operations) && bytes < CALL_BYTES; i++) {
        prefetch_operations(keys, operations, i);
        reply result = apply_boxed_operation(keys, cay_list_get(operations, i));
        bytes += result.text.length;
        cay_list_push(results, box_reply(result, true));
    }
    return results;
}

/* Writing. */

static void add_to_aggregate(client *c, const reply *part) {
    if (!c->aggregate) cay_set(c, aggregate, cay_new(aggregate));
    aggregate *total = c->aggregate;
    total->sum += part->number;
    if (part->kind == REPLY_ERROR)
        cay_set(total, error, cay_string_from(part->text.bytes, part->text.length));
    else if (part->kind == REPLY_BULK)
        cay_set(total, text,
                cay_string_format("%s%.*s", to_slice(total->text).bytes, (int)part->text.length,
                                  part->text.bytes));
    cay_keep(part->owner);
}

/* Only INFO aggregates text. It describes the shards that are up, and ends with their key count. */
static void write_aggregate(client *c, reply result, bool is_resp3) {
    const aggregate *total = c->aggregate;
    result.number = total->sum;
    if (result.kind == REPLY_VERBATIM)
        result = reply_string(
            REPLY_VERBATIM, cay_string_format("%s\r\n# Keyspace\r\ndb0:keys=%lld\r\n",
                                              to_slice(total->text).bytes, (long long)total->sum));
    else if (total->error)
        result = reply_string(REPLY_ERROR, total->error);
    writer_add(c->home->out, &result, is_resp3);
    cay_set(c, aggregate, NULL);
}

static inline void emit_reply(client *c, step_role role, const reply *result, bool is_resp3) {
    switch (role) {
    case ROLE_SINGLE: writer_add(c->home->out, result, is_resp3); break;
    case ROLE_PART: add_to_aggregate(c, result); break;
    case ROLE_TOTAL: write_aggregate(c, *result, is_resp3); break;
    }
}

static void finish_first_step(client *c, reply result) {
    step *finished = c->first;
    if (finished->lane && finished->result) finished->lane->unwritten_count--;
    cay_set(c, first, finished->next);
    if (!--c->step_count) cay_set(c, last, NULL);
    emit_reply(c, finished->role, &result, finished->is_resp3);
}

/* Lanes. */

static void complete_lane_step(lane *self, boxed_reply *result) {
    cay_set(self->first, result, result);
    cay_set(self->first, operation, NULL);
    cay_set(self, first, self->first->next_in_lane);
    if (!self->first) cay_set(self, last, NULL);
    self->unwritten_count++;
}

static void fail_sent_steps(lane *self) {
    boxed_reply *error = box_reply(reply_shard_unavailable(self->shard_index), false);
    for (; self->sent_count; self->sent_count--) complete_lane_step(self, error);
}

static void on_lane_reply(cay_status status, void *results, void *context) {
    lane *self = context;
    if (status != CAY_OK) fail_sent_steps(self);
    for (size_t i = 0; results && i < cay_length(results); i++)
        complete_lane_step(self, cay_list_get(results, i));
    self->sent_count = 0;
    client_continue(self->owner);
}

static void send_lane_call(lane *self) {
    cay_list *operations = cay_list_new();
    size_t bytes = 0;
    for (const step *each = self->first; each && bytes < CALL_BYTES; each = each->next_in_lane) {
        const boxed_operation *op = each->operation;
        cay_list_push(operations, each->operation);
        bytes += sizeof *op + to_slice(op->key).length + to_slice(op->value).length;
    }
    self->sent_count = cay_length(operations);
    if (call_shard(self->owner->home, self->shard_index, operations, CALL_TIMEOUT, on_lane_reply,
                   self) != CAY_OK)
        fail_sent_steps(self);
}

/* Returns whether any call failed at once, which gives its steps their results. */
static bool send_on_idle_lanes(client *c) {
    bool has_failed = false;
    for (size_t i = 0; c->lanes && i < cay_length(c->lanes); i++) {
        lane *each = cay_array_get(c->lanes, i);
        if (!each || !each->first || each->sent_count || each->unwritten_count) continue;
        send_lane_call(each);
        has_failed |= !each->sent_count;
    }
    return has_failed;
}

static void add_to_lane(client *c, unsigned shard_index, step *added) {
    if (!c->lanes) cay_set(c, lanes, cay_array_new(c->home->settings->shard_count));
    lane *self = cay_array_get(c->lanes, shard_index);
    if (!self) {
        self = cay_new(lane);
        self->shard_index = shard_index;
        cay_set(self, owner, c);
        cay_array_set(c->lanes, shard_index, self);
    }
    if (self->last)
        cay_set(self->last, next_in_lane, added);
    else
        cay_set(self, first, added);
    cay_set(self, last, added);
    cay_set(added, lane, self);
}

/* The pipeline. */

static step *add_step(client *c, step_role role) {
    step *added = cay_new(step);
    added->role = role;
    added->is_resp3 = c->connection->is_resp3;
    if (c->last)
        cay_set(c->last, next, added);
    else
        cay_set(c, first, added);
    cay_set(c, last, added);
    c->step_count++;
    return added;
}

static inline void add_result(client *c, step_role role, const reply *result) {
    if (!c->first && !c->home->out->is_congested) {
        emit_reply(c, role, result, c->connection->is_resp3);
        return;
    }
    boxed_reply *box = box_reply(*result, false);
    step *added = add_step(c, role);
    cay_set(added, result, box);
}

void pipeline_add_reply(client *c, step_role role, reply result) { add_result(c, role, &result); }

void pipeline_add_operation(client *c, step_role role, unsigned shard_index, const operation *op) {
    shard *home = c->home;
    bool is_local = shard_index == home->index;
    if (home->settings->shard_count == 1 ||
        (is_local && !c->first && !c->transaction && shard_is_available(home))) {
        reply result = operation_apply(home->keys, op);
        add_result(c, role, &result);
        return;
    }
    boxed_operation *box = box_operation(op);
    if (!box) {
        pipeline_add_reply(c, role, reply_error(OUT_OF_MEMORY));
        return;
    }
    step *added = add_step(c, role);
    cay_set(added, operation, box);
    if (c->transaction)
        transaction_add_step(c->transaction, shard_index, added);
    else if (!is_local)
        add_to_lane(c, shard_index, added);
}

static void on_lock_available(void *context) {
    ((client *)context)->waits_for_lock = false;
    client_continue(context);
}

void pipeline_advance(client *c) {
    shard *home = c->home;
    while (c->first && !home->out->is_congested) {
        const step *next = c->first;
        if (next->result) {
            finish_first_step(c, unbox_reply(next->result));
        } else if (next->in_transaction) {
            if (!transaction_run(c)) return;
        } else if (next->lane) {
            if (!send_on_idle_lanes(c)) return;
        } else if (shard_is_available(home)) {
            finish_first_step(c, apply_boxed_operation(home->keys, next->operation));
        } else {
            if (!c->waits_for_lock) shard_wait_for_lock(home, on_lock_available, c);
            c->waits_for_lock = true;
            return;
        }
    }
}

void pipeline_abort(client *c) {
    reply error = reply_shard_unavailable(c->home->index);
    while (c->first) finish_first_step(c, c->first->result ? unbox_reply(c->first->result) : error);
}

/* A transaction that has started still runs to its end, through its own references. */
void pipeline_clear(client *c) {
    cay_set(c, first, NULL);
    cay_set(c, last, NULL);
    cay_set(c, lanes, NULL);
    cay_set(c, transaction, NULL);
    c->step_count = 0;
}
