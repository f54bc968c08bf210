/* The port of a shared name, which spreads messages over its exporters. Gateway only.
 *
 * A message is not itself published to the queue group: its packets would reach different members,
 * and nobody could tell which member had lost it. Instead the queue group chooses a member for each
 * of a ring of slots, and messages go round the ring on ordinary channels. While the port is in
 * use the slots are refreshed at each tick, so members can join and leave. */
#ifndef NATS_BALANCER_H
#define NATS_BALANCER_H

#include "extensions/nats/outbound.h"

typedef struct balancer_table {
    hash_table by_name, by_request;
    list_node all;
} balancer_table;

void balancers_init(cay_nats *nats);

/* Finds or opens the balancer of `name`, adds `member`, and requests members for all its slots. */
[[nodiscard]] cay_status balancer_join(cay_nats *nats, const char *name, const port_address *member,
                                       cay_port *port);

/* Handles a FOUND. Returns the balancer's port if this was the last response that balancer_join
 * requested, and otherwise the zero port. */
cay_port balancer_add_member(cay_nats *nats, uint64_t request_id, const port_address *member);

bool balancer_is_open(const cay_nats *nats, const char *name, cay_port port);
void balancers_notify_writable(cay_nats *nats);

/* Closes with `result` each balancer that loses its last member, or may have lost a message. */
void balancers_remove_member(cay_nats *nats, const outbound_channel *member,
                             const wire_result *result);
void balancers_tick(cay_nats *nats);

#endif
