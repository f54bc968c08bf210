/* The sending ends of channels: proxies for peers' ports, and their credit.
 *
 * A channel may send while less than the window is uncredited, so one message of any size passes.
 * The peer credits a message when it has entered the port. */
#ifndef NATS_OUTBOUND_H
#define NATS_OUTBOUND_H

#include "extensions/nats/proxy.h"
#include "extensions/nats/session.h"

typedef struct outbound_channel {
    proxy proxy;
    session *session;
    uint64_t id;
    /* Running totals of messages' costs. Those below `credited` have entered the remote port. */
    uint64_t spent, credited, spent_at_last_send;
    uint64_t last_used_tick;
    bool has_blocked_sender;
    bool is_named;    /* a lookup has returned it */
    bool is_balanced; /* it is or was a member of a balancer */
    port_address address;
    hash_node by_address, by_port, by_id;
    list_node in_session, in_recency;
    list_node calls;
} outbound_channel;

typedef struct outbound_table {
    hash_table by_address, by_port, by_id;
    list_node by_recency[2]; /* indexed by `is_named`; least recently used first */
} outbound_table;

void outbound_init(cay_nats *nats);

/* For the gateway. Finds or opens the channel to `address`. At max_ports it evicts an idle channel,
 * or else returns CAY_NO_MEMORY. */
[[nodiscard]] cay_status outbound_get(cay_nats *nats, const port_address *address, bool is_named,
                                      outbound_channel **channel);

/* Records a use, which protects the channel from eviction for one `timeout`. */
void outbound_mark_used(cay_nats *nats, outbound_channel *self);

/* Returns nullptr unless `id` is a channel of `owner`. */
outbound_channel *outbound_find(cay_nats *nats, const session *owner, uint64_t id);

proxy_enqueue outbound_enqueue;

/* Returns whether this made a full channel writable. */
bool outbound_add_credit(cay_nats *nats, outbound_channel *self, uint64_t credit);

/* Fails its calls and closes its port. It must be in no balancer. */
void outbound_close(cay_nats *nats, outbound_channel *self, const wire_result *result);

/* Whether a plain message may not have entered the remote port yet. */
static inline bool outbound_has_undelivered(const outbound_channel *self) {
    return self->credited < self->spent_at_last_send;
}

#endif
