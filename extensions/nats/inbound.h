/* The receiving ends of channels, which deliver to local ports. Gateway only.
 *
 * While the port is full, messages wait here, still encoded, and earn no credit. That bounds them
 * by the window, carries the backpressure to the sender, and delays no other port. */
#ifndef NATS_INBOUND_H
#define NATS_INBOUND_H

#include "extensions/nats/session.h"

typedef struct inbound_table {
    hash_table by_key;
    list_node with_credit; /* channels that have earned credit and not sent it */
    struct inbound_channel *last_used;
} inbound_table;

void inbound_init(cay_nats *nats);

/* Handles an OPEN frame. */
void inbound_open(cay_nats *nats, session *source, const frame *request);

/* Without the lock, so that delivery does not contend with senders. Handles SEND and CALL. */
void inbound_receive(cay_nats *nats, session *source, const frame *message);

void inbound_send_all_credit(cay_nats *nats);
void inbound_free_channels(cay_nats *nats, session *source);

/* Arranges for newly exported ports to close their channels when they close. */
void inbound_observe_ports(cay_nats *nats);

#endif
