/* Checks the sequence of a session's packets, and dispatches the frames in them. Gateway only. */
#ifndef NATS_RECEIVE_H
#define NATS_RECEIVE_H

#include "extensions/nats/wire.h"

/* Handles DATA, PROBE and RESET. Releases the lock while it delivers messages. */
void receive_packet(cay_nats *nats, const packet *incoming);

/* Probes each peer, and ends the sessions of those that have been silent for too long. */
void receive_tick(cay_nats *nats);

#endif
