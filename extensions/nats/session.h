/* A session's state, and its queue of outgoing frames. */
#ifndef NATS_SESSION_H
#define NATS_SESSION_H

#include "base/list.h"
#include "extensions/nats/hash_table.h"
#include "extensions/nats/wire.h"

/* Iterates over a list, from which the body may remove the current entry. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments form a declaration. */
#define FOR_EACH_ENTRY(type, entry, head, member)                                                  \
    for (list_node *node_ = (head)->next, *next_ = node_->next; node_ != (head);                   \
         node_ = next_, next_ = node_->next)                                                       \
        for (type *entry = LIST_ITEM(node_, type, member); entry; entry = nullptr)
/* NOLINTEND(bugprone-macro-parentheses) */

typedef struct session {
    token node;
    char subject[NODE_SUBJECT_BYTES];
    uint64_t id, peer_id; /* `peer_id` is zero until the peer's first packet */
    hash_node by_node;
    list_node in_all, in_ready, in_failed;
    list_node outbound_channels, inbound_channels, replies;
    /* Why it must end at the gateway's next opportunity, or nullptr. The gateway polls it without
     * the lock. */
    const char *_Atomic error;

    /* Outgoing. acknowledged <= sent, and `chunks` holds the `queued` bytes that follow `sent`. */
    list_node chunks;
    uint64_t queued, sent, acknowledged;
    uint64_t drain_offset; /* what a closing connection needs to have acknowledged */
    bool is_packet_due, is_probe_due;
    uint64_t received, reported_received;

    /* Incoming. Only the gateway uses these, and needs no lock. */
    unsigned silent_ticks;
    bool is_peer_draining;
    vector partial_frame;
    size_t missing_bytes;   /* `partial_frame` needs at least this many more */
    uint64_t discard_bytes; /* still to come of a body that is above the size limit */
} session;

/* The key of something that a peer numbers. */
typedef struct session_key {
    session *session;
    uint64_t id;
} session_key;

typedef struct session_table {
    hash_table by_node;
    list_node all;
    list_node ready;         /* those that have a packet to publish */
    list_node failed;        /* those that have an error */
    list_node cached_chunks; /* kept until the next tick, because page faults are expensive */
    uint64_t last_id;
} session_table;

void sessions_init(cay_nats *nats);

/* Finds or creates the session with `node`. Returns nullptr if memory is exhausted. */
session *session_get(cay_nats *nats, const token *node);

/* Requires that it has no channels or replies. */
void session_free(cay_nats *nats, session *self);

/* Queues a frame. `body` may be nullptr, and a large one is moved from. Returns false if the
 * session has failed. */
bool session_put_frame(cay_nats *nats, session *self, frame header, vector *body);
void session_put_result(cay_nats *nats, session *self, frame header, const wire_result *result);

/* Makes the gateway end the session. `error` is static. */
void session_fail(cay_nats *nats, session *self, const char *error);

/* Call after any change that may give the session a packet to publish. */
void session_update_ready(cay_nats *nats, session *self);

/* The queued bytes that the window admits. */
size_t session_get_sendable(const session *self);

/* Removes `size` sendable bytes from the queue, and copies them unless `destination` is nullptr. */
void session_take_bytes(cay_nats *nats, session *self, uint8_t *destination, size_t size);

void sessions_free_cached_chunks(cay_nats *nats);

#endif
