/* A connection: the state of each module, and the lock around it.
 *
 *   sender's thread                                 the peer's gateway
 *   cay_send ─► outbound ─► session ─► transmit ─► NATS ─► receive ─► inbound ─► port
 *                  ▲                                                     │
 *                  └───────────────────── credit, closed ◄───────────────┘
 *
 * A session is one ordered stream of frames in each direction between two connections. A channel
 * leads through a session to one port: its outbound end is a proxy port, and its inbound end sends
 * to the real one. When a session ends, all that belongs to it ends and is reported.
 *
 * The gateway is an isolate on the connection's own thread. It reads the socket, decodes into its
 * heap and sends on. Senders encode on their own threads.
 *
 * Locking. A module's functions require `lock` unless they say otherwise. Nothing that can fail the
 * isolate, decode, or send to a proxy runs under it. The gateway's pointers stay valid while it is
 * unlocked, because senders only add (frames, calls, exported ports); the exception is a reply,
 * which its sender removes. */
#ifndef NATS_STATE_H
#define NATS_STATE_H

#include "extensions/nats/balancer.h"
#include "extensions/nats/call.h"
#include "extensions/nats/client/client.h"
#include "extensions/nats/exported_port.h"
#include "extensions/nats/inbound.h"
#include "extensions/nats/lookup.h"
#include "extensions/nats/names.h"
#include "extensions/nats/outbound.h"
#include "extensions/nats/plain_call.h"
#include "extensions/nats/reply.h"
#include "extensions/nats/session.h"
#include "extensions/nats/transmit.h"
#include <semaphore.h>

/* Integers that are posted to the gateway's control port. */
typedef enum gateway_signal { SIGNAL_WAKE, SIGNAL_CLOSE } gateway_signal;

struct cay_nats {
    /* Constant once cay_nats_connect has returned. */
    codec codec; /* but for its allowed types, which only the gateway uses */
    token node;
    char subject[NODE_SUBJECT_BYTES];
    uint64_t hash_seed, tick_interval;
    size_t max_ports;
    cay_port control, inbox; /* the gateway's */
    pthread_t thread;
    sem_t started;

    unsigned reference_count; /* atomic: the user's, and one for each proxy */
    uint64_t close_timeout;   /* published by SIGNAL_CLOSE */

    pthread_mutex_t lock;
    bool is_closing, has_exited;
    wire_result final_result; /* why it did not start; later, what cay_nats_close returns */
    uint64_t last_id, connect_count, tick_count;
    client client;
    transmitter transmitter;
    session_table sessions;
    outbound_table outbound;
    inbound_table inbound;
    call_table calls;
    reply_table replies;
    exported_port_table exported_ports;
    balancer_table balancers;
    name_table names;
    lookup_table lookups;
    plain_call_state plain_calls;
};

static inline void connection_lock(cay_nats *nats) { pthread_mutex_lock(&nats->lock); }
static inline void connection_unlock(cay_nats *nats) { pthread_mutex_unlock(&nats->lock); }

/* For a callback on the gateway: locks and returns the connection. */
static inline cay_nats *connection_lock_current(void) {
    cay_nats *nats = cay_state();
    connection_lock(nats);
    return nats;
}

/* A nonzero id for a channel, call, subscription or request. */
static inline uint64_t connection_allocate_id(cay_nats *nats) { return ++nats->last_id; }

/* A task whose subject may be freed first has its id as context, in place of a pointer. */
static inline void *context_from_id(uint64_t id) { return cay_from_int((int64_t)id); }
static inline void *find_by_context(const hash_table *table, void *context) {
    return hash_table_find(table, &(uint64_t){(uint64_t)cay_to_int(context)});
}

/* Neither needs the lock. */
void connection_release(cay_nats *nats);
[[nodiscard]] cay_status fill_random(void *destination, size_t size);

#endif
