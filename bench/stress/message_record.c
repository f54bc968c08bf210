/* Creates messages with their records, and checks that each is delivered at most once and never
 * lost. */
#include "message_record.h"

#include <stdlib.h>

enum { LARGE_MESSAGE_BYTES = 2 * CAY_BLOCK_BYTES };

/* Read only once the round's threads have ended. */
static message_record *all_records;

message_record *message_record_new(void) {
    message_record *record = allocate_zeroed(sizeof *record);
    record->next = __atomic_exchange_n(&all_records, record, __ATOMIC_RELAXED);
    return record;
}

static void visit_shadow(mutator *m, shadow *s) {
    if (!is_object(s) || s->visit_epoch == m->visit_epoch) return;
    s->visit_epoch = m->visit_epoch;
    vector_push(&m->visited, s);
}

static bool is_sendable(const shadow *s) {
    return s->kind < WEAK && !s->disposed && !(s->native && s->native->thread_bound);
}

/* Lists the shadows reachable from `root` in m->visited and sums their sizes. Stops at the first
 * reason not to send them. */
static cay_status measure_graph(mutator *m, shadow *root, size_t max, size_t *bytes) {
    m->visit_epoch++;
    m->visited.count = *bytes = 0;
    visit_shadow(m, root);
    for (size_t done = 0; done < m->visited.count; done++) {
        const shadow *s = m->visited.items[done];
        if (!is_sendable(s)) return CAY_UNSENDABLE;
        if ((*bytes += shadow_estimate_bytes(s)) > max) return CAY_FULL;
        for (size_t i = 0; i < s->count; i++) visit_shadow(m, s->slots[i]);
    }
    return CAY_OK;
}

static shadow *get_copy(shadow *s) { return is_object(s) ? s->visited_as : s; }

static void copy_visited(mutator *m, message_record *record, shadow *root) {
    for (size_t i = 0; i < m->visited.count; i++)
        m->visited.items[i]->visited_as = shadow_copy(&record->shadows, m->visited.items[i]);
    for (shadow *s = record->shadows; s; s = s->next)
        for (size_t i = 0; i < s->count; i++) s->slots[i] = get_copy(s->slots[i]);
    record->contents = get_copy(root);
}

envelope *create_message(mutator *m, size_t max, bool sendable) {
    value contents;
    size_t bytes;
    cay_status send_status;
    do {
        mutator_limit_live_bytes(m);
        if (one_in(&m->rng, 3)) {
            size_t requested_bytes =
                one_in(&m->rng, 8) ? random_below(&m->rng, max) : random_size(&m->rng, max / 4);
            contents =
                create_graph(m, min_size(requested_bytes, m->options.target_live_bytes), true);
            store_randomly(m, contents);
        } else {
            contents = pick_value(m);
        }
        send_status = measure_graph(m, contents.model, max, &bytes);
    } while (send_status == CAY_FULL || (send_status && sendable));

    envelope *outgoing = cay_new(envelope);
    cay_set(outgoing, contents, contents.real);
    message_record *record = outgoing->record = message_record_new();
    record->bytes = bytes;
    record->send_status = send_status;
    record->seed = random_u64(&m->rng);
    if (!send_status) copy_visited(m, record, contents.model);
    return outgoing;
}

void record_post_status(message_record *record, cay_status status) {
    *(status ? &record->rejected : &record->accepted) = true;
    if (status) shadows_free(&record->shadows);
    if (status && status != CAY_FULL && status != CAY_CLOSED && status != CAY_TIMED_OUT)
        EXPECT_STATUS(status, record->send_status);
}

void record_send_status(mutator *m, message_record *record, cay_status status) {
    record_post_status(record, status);
    if (status) return;
    EXPECT_OK(record->send_status);
    for (size_t i = 0; i < m->visited.count; i++) {
        shadow *s = m->visited.items[i];
        if (s->kind != BUFFER || s->frozen) continue;
        shadow_release_native(s);
        counter_add(COUNTER_TRANSFERS, 1);
    }
}

void record_delivery(message_record *record) {
    if (record->delivery_count++) report_mismatch("a message was delivered twice");
    counter_add(COUNTER_DELIVERED, 1);
    counter_add(COUNTER_LARGE_DELIVERED, record->bytes > LARGE_MESSAGE_BYTES);
}

message_record *check_message(mutator *m, void *message) {
    const envelope *outgoing = cay_as(envelope, message);
    EXPECT(outgoing);
    message_record *record = outgoing->record;
    record_delivery(record);
    mutator_limit_live_bytes(m);
    for (shadow *s; (s = record->shadows); m->shadows = s) {
        record->shadows = s->next;
        s->next = m->shadows;
    }
    m->allocated_bytes += record->bytes;
    /* The state table is a long-lived root, so an audit is likely to see the whole message. */
    value contents = check_value(outgoing->contents, record->contents);
    slot_set(get_state_table(m), random_below(&m->rng, m->table->count), contents);
    store_randomly(m, contents);
    return record;
}

void expect_all_delivered_to(cay_port inbox) {
    message_record *marker = message_record_new();
    marker->to = inbox;
    marker->reply_to = marker;
}

static bool is_marker(const message_record *record) { return record->reply_to == record; }

static int compare_ids(const void *a, const void *b) {
    uint64_t x = *(const uint64_t *)a, y = *(const uint64_t *)b;
    return (x > y) - (x < y);
}

void check_message_records(void) {
    size_t count = 0;
    for (const message_record *record = all_records; record; record = record->next)
        count += is_marker(record);
    uint64_t *finished_ids = allocate_zeroed((count + 1) * sizeof *finished_ids),
             *next = finished_ids;
    for (const message_record *record = all_records; record; record = record->next)
        if (is_marker(record)) *next++ = record->to.id;
    qsort(finished_ids, count, sizeof *finished_ids, compare_ids);

    for (message_record *record; (record = all_records); free(record)) {
        all_records = record->next;
        bool dropped = record->accepted && !record->delivery_count;
        if (record->rejected && record->delivery_count)
            report_mismatch("a rejected message was delivered");
        if ((dropped || record->has_no_reply) &&
            bsearch(&record->to.id, finished_ids, count, sizeof *finished_ids, compare_ids))
            report_mismatch("%s an isolate that exited normally was lost",
                            dropped ? "a message to" : "the reply from");
        counter_add(COUNTER_REJECTED, record->rejected);
        counter_add(COUNTER_DROPPED, dropped);
        shadows_free(&record->shadows);
    }
    free(finished_ids);
}
