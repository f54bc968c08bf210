/* Turns the sessions' queued bytes into packets, and decides which thread writes them. */
#ifndef NATS_TRANSMIT_H
#define NATS_TRANSMIT_H

#include "extensions/nats/wire.h"

typedef struct transmitter {
    bool is_wake_pending; /* the gateway is certain to transmit soon */
    bool has_received;    /* a message has arrived since the last write */
    uint64_t last_write_time, byte_count;
} transmitter;

/* Queues a packet that is outside any stream. It is dropped if the output is far behind. */
void transmit_packet(cay_nats *nats, const char *subject, packet header, const void *payload,
                     size_t size);

/* Asks the queue group of `name` for one of its exporters. */
void transmit_find(cay_nats *nats, const char *name, uint64_t request_id);

/* Any thread. Writes what is ready or has the gateway do so, and unlocks. */
void transmit_and_unlock(cay_nats *nats);

/* For the gateway. Writes what is ready until the socket is full, and may release the lock. */
void transmit_as_gateway(cay_nats *nats);

/* Moves all that the windows admit to the client's output. */
void transmit_queue_all(cay_nats *nats);

#endif
