/* Message records: the model's log entry for each message. The message's envelope carries the
 * record's address. The record holds copies of the shadows of all sent objects, which the receiver
 * adopts. */
#ifndef BENCH_STRESS_MESSAGE_RECORD_H
#define BENCH_STRESS_MESSAGE_RECORD_H

#include "mutator.h"

typedef struct message_record {
    struct message_record *next;
    shadow *shadows, *contents;
    size_t bytes;
    cay_status send_status; /* CAY_UNSENDABLE if the send must fail */

    cay_port to;   /* an inbox, or zero if the message may be dropped */
    size_t sender; /* `serial` increases for each sender */
    uint64_t serial;
    const struct message_record *reply_to;
    cay_status expected_status; /* for a job: how it must end */
    uint64_t seed;              /* for a job: seeds its mutator */

    bool accepted, rejected; /* set by the sender; neither if killed while blocked */
    bool has_no_reply;       /* set by the caller on CAY_CLOSED */
    unsigned delivery_count; /* set by the receiver */
} message_record;

CAY_RECORD(envelope, CAY_REF(void, contents), CAY_RAW(message_record *, record));

/* Returns a record with no contents. Any thread. */
message_record *message_record_new(void);

/* Wraps an existing or new graph of up to about `max` bytes. The graph must not change until
 * record_send_status has been called. */
envelope *create_message(mutator *m, size_t max, bool sendable);
void record_send_status(mutator *m, message_record *record, cay_status status);
void record_post_status(message_record *record, cay_status status);

/* Counts a delivery. check_message also compares the contents and stores them in the heap. */
void record_delivery(message_record *record);
message_record *check_message(mutator *m, void *message);

/* Records that the isolate exited normally, so it must have received and replied to every
 * message. */
void expect_all_delivered_to(cay_port inbox);

/* After a round: checks and frees all its records. */
void check_message_records(void);

#endif
