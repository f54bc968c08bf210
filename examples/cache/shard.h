/* The state and the interfaces that the modules of one shard share. */
#ifndef CACHE_SHARD_H
#define CACHE_SHARD_H

#include "cache.h"
#include "operations.h"

typedef struct client client;
typedef struct step step;
typedef struct transaction transaction;
typedef struct lock_waiter lock_waiter;

CAY_RECORD(shard, CAY_RAW(const settings *, settings), CAY_FIELD(unsigned, index),
           CAY_REF(store, keys), CAY_REF(cay_map, clients), /* a set */
           CAY_REF(client, current_client),                 /* the one that has the writer */
           CAY_RAW(request *, parsed), CAY_RAW(writer *, out),
           CAY_RAW(cay_port *, shard_ports), /* a cache of cay_lookup */
           CAY_FIELD(cay_port, shutdown_reply),
           /* The transaction lock. */
           CAY_FIELD(bool, is_locked), CAY_FIELD(bool, is_waking), CAY_RAW(cay_task, holder_watch),
           CAY_REF(lock_waiter, first_waiter), CAY_REF(lock_waiter, last_waiter));

/* The replies of a command with several operations, combined so far. */
CAY_RECORD(aggregate, CAY_FIELD(int64_t, sum), CAY_REF(cay_string, text),
           CAY_REF(cay_string, error));

CAY_RECORD(client, CAY_REF(shard, home), CAY_REF(connection, connection),
           CAY_RAW(cay_stream, stream), CAY_RAW(parse_progress, progress),
           CAY_RAW(cay_task, stall_timer), CAY_FIELD(size_t, queued_at_stall),
           CAY_FIELD(bool, is_paused), CAY_FIELD(bool, is_scheduled), CAY_FIELD(bool, input_ended),
           CAY_FIELD(bool, is_closing), /* no more requests are run */
           CAY_FIELD(bool, is_closed),  /* nothing more is written */
           /* The pipeline: the steps whose replies are not written yet. */
           CAY_REF(step, first), CAY_REF(step, last), CAY_FIELD(size_t, step_count),
           CAY_REF(cay_array, lanes), CAY_REF(aggregate, aggregate),
           CAY_REF(transaction, transaction), /* its steps are the pipeline's last */
           CAY_FIELD(bool, waits_for_lock));

/* shard.c */

/* The caller may have timed out or failed, which is no error here. Returns whether it was sent. */
bool send_reply(cay_port caller, const void *result);

/* As cay_call, to the shard with this index. */
cay_status call_shard(shard *home, unsigned index, const void *body, uint64_t timeout,
                      cay_done *done, void *context);

/* The error reply for an operation whose shard has failed. */
reply reply_shard_unavailable(unsigned index);

/* client.c */

void client_open(shard *home, connection *);

/* Writes the replies that are ready, then runs more requests, reads, or closes. A cay_callback. */
void client_continue(void *context);

/* Runs no more requests, and closes when those that have started are answered. */
void client_shut_down(client *);

/* For a failing shard: answers the pending steps with errors, and returns the connection to the
 * server. */
void client_evacuate(client *);

/* pipeline.c. Except for pipeline_clear, the client must be the shard's current_client. */

typedef enum step_role : uint8_t {
    ROLE_SINGLE, /* its reply is written */
    ROLE_PART,   /* its number and text join the aggregate */
    ROLE_TOTAL   /* the aggregate is written, as a reply of this one's kind */
} step_role;

typedef struct lane lane;

/* One reply in the pipeline. It has an operation until it has its result. */
CAY_RECORD(step, CAY_REF(step, next), CAY_REF(step, next_in_lane), CAY_REF(lane, lane),
           CAY_REF(boxed_operation, operation), CAY_REF(boxed_reply, result),
           CAY_FIELD(uint8_t, role), CAY_FIELD(bool, is_resp3), CAY_FIELD(bool, in_transaction));

/* Add a step: a reply that is already known, or an operation for the shard `shard_index`. */
void pipeline_add_reply(client *, step_role, reply);
void pipeline_add_operation(client *, step_role, unsigned shard_index, const operation *);

/* Runs and writes the steps that are ready, and calls other shards for theirs. */
void pipeline_advance(client *);

/* Writes every step, as an error unless its result is known. */
void pipeline_abort(client *);

/* Drops every step, for a client that has disconnected. */
void pipeline_clear(client *);

/* Serves another shard's call: applies a prefix of `operations`, and returns its boxed replies. */
cay_list *pipeline_serve_call(store *, const cay_list *operations);

/* transaction.c */

/* The operations that a client adds between these calls take effect atomically. The pairs nest:
 * pass what the first call returned to the second. */
bool transaction_begin(client *);
void transaction_end(client *, bool is_outermost);
void transaction_add_step(transaction *, unsigned shard_index, step *);

/* Starts the client's transaction unless it has started. Returns true if it has completed;
 * otherwise client_continue is called when it has. */
bool transaction_run(client *);

/* A call from a transaction's coordinator, and the message that ends the lock which it took. */
CAY_RECORD(transaction_call, CAY_REF(cay_list, operations), CAY_FIELD(cay_port, coordinator),
           CAY_FIELD(size_t, reply_quota), CAY_FIELD(bool, keeps_lock));
void transaction_serve_call(shard *, const cay_request *);
void shard_unlock(shard *);

/* Whether an operation may run now. Waiters go first, so that none starves. */
static inline bool shard_is_available(const shard *self) {
    return !self->is_locked && (!self->first_waiter || self->is_waking);
}

/* Calls `callback(context)` when the shard is available, in the order of these calls. */
void shard_wait_for_lock(shard *, cay_callback *callback, void *context);

#endif
