/* A worker: an isolate that mutates its heap on a timer, and handles its inbox in between. */
#include "round_state.h"

#include <stdlib.h>
#include <string.h>

envelope *create_message_for_worker(worker *self, bool sendable) {
    worker_slot *slot = self->slot;
    cay_port inbox;
    if (!look_up_worker(random_below(&slot->rng, slot->round->slot_count), &inbox)) return NULL;
    envelope *outgoing = create_message(self->mutator, slot->round->max_message_bytes, sendable);
    outgoing->record->to = inbox;
    outgoing->record->sender = slot->index;
    outgoing->record->serial = ++slot->serial;
    return outgoing;
}

static void check_order(worker *self, const message_record *record) {
    EXPECT(cay_port_equal(record->to, cay_self()));
    if (record->serial <= self->last_serials[record->sender])
        report_mismatch("messages came out of order");
    self->last_serials[record->sender] = record->serial;
}

static message_record *check_posted_message(void *message) {
    message_record *record = (message_record *)(intptr_t)cay_to_int(message);
    if (!cay_is_int(message)) {
        const uint8_t *data = cay_data(message);
        memcpy(&record, data, sizeof record);
        EXPECT(pattern_matches(data + sizeof record, cay_length(message) - sizeof record,
                               record->seed));
    }
    record_delivery(record);
    return record;
}

static void reply_to_request(worker *self, const cay_request *request) {
    const message_record *request_record = check_message(self->mutator, request->body);
    check_order(self, request_record);
    envelope *reply = create_message(self->mutator, self->slot->round->max_message_bytes, true);
    reply->record->reply_to = request_record;
    cay_status status = cay_send(request->reply, reply);
    if (status) EXPECT_STATUS(status, CAY_CLOSED);
    record_send_status(self->mutator, reply->record, status);
    EXPECT_STATUS(cay_send(request->reply, NULL), CAY_CLOSED);
}

static void on_message(void *message, void *context) {
    worker *self = context;
    if (cay_as(cay_request, message))
        reply_to_request(self, message);
    else if (cay_as(envelope, message))
        check_order(self, check_message(self->mutator, message));
    else
        check_order(self, check_posted_message(message));
}

static void send_random_message(worker *self) {
    rng_state *rng = &self->slot->rng;
    envelope *outgoing = create_message_for_worker(self, !one_in(rng, 8));
    if (!outgoing) return;
    message_record *record = outgoing->record;
    cay_status status = one_in(rng, 4)
                            ? cay_send_wait(record->to, outgoing, random_size(rng, CAY_US(300)))
                            : cay_send(record->to, outgoing);
    record_send_status(self->mutator, record, status);
}

static void on_tick(void *context) {
    worker *self = context;
    worker_slot *slot = self->slot;
    rng_state *rng = &slot->rng;
    size_t scale = slot->mutator.target_live_bytes / (16 * KIB);
    mutator_run_steps(self->mutator, random_size(rng, 200 + min_size(scale, 4000)));
    if (slot->round->kind == ROUND_LARGE_HEAP && !one_in(rng, 8)) return;
    for (size_t i = random_below(rng, 3); i--;) send_random_message(self);
    cancel_random_tasks(self);
    if (one_in(rng, 2)) start_random_task(self);
    if (one_in(rng, 64)) check_bounded_port(self->mutator, slot->round->max_message_bytes);
    if (one_in(rng, 64)) check_proxy(self->mutator);
    if (slot->round->kind == ROUND_FAILURES && one_in(rng, 200)) {
        slot->planned_failure = random_error(rng);
        raise_error(slot->planned_failure);
    }
    /* A heap that has outgrown a block is packed again only once it has shrunk. */
    if (slot->mutator.is_packable && one_in(rng, 2)) cay_collect();
}

static void on_stop(void *context) {
    worker *self = context;
    EXPECT(cay_stopping());
    EXPECT_OK(cay_cancel(self->tick));
    cancel_random_tasks(self);
    mutator_limit_live_bytes(self->mutator);
    audit_heap(self->mutator);
}

static void on_exit_worker(void *context) {
    worker *self = context;
    for (const pending_task *each = self->tasks; each < self->tasks + MAX_PENDING_TASKS; each++)
        self->slot->unfinished += each->kind == TASK_CALL || each->kind == TASK_JOB;
    mutator_free(self->mutator);
    free(self);
}

void run_worker(void *arguments) {
    worker_slot *slot = ((worker_arguments *)arguments)->slot;
    worker *self = allocate_zeroed(sizeof *self);
    self->slot = slot;
    self->mutator = mutator_new(random_u64(&slot->rng), slot->mutator);
    EXPECT_OK(cay_at_exit(on_exit_worker, self));
    EXPECT(strcmp(cay_isolate_name(), slot->name) == 0);
    struct uv_loop_s *loop;
    if (!slot->mutator.no_thread_bound && one_in(&slot->rng, 2)) EXPECT_OK(cay_loop(&loop));
    /* Some workers are idle between ticks, so that idle-time collection runs. */
    bool has_idle_time = one_in(&slot->rng, slot->mutator.is_packable ? 2 : 3);
    EXPECT_OK(cay_every(has_idle_time ? CAY_MS(3) : 0, on_tick, self, &self->tick));
    EXPECT_OK(cay_listen(cay_self(), on_message, self));
    EXPECT_OK(cay_on_stop(on_stop, self));
}
