/* The common part of outbound channels, balancers and replies: a port whose messages are encoded.
 */
#ifndef NATS_PROXY_H
#define NATS_PROXY_H

#include "base/vector.h"
#include <cay/nats.h>
#include <cay/proxy.h>

/* An encoded message of up to this size needs no `malloc`. */
enum { INLINE_MESSAGE_BYTES = 1024 };

/* The first member of its owner. */
typedef struct proxy {
    cay_nats *nats;
    cay_port port;
    unsigned reference_count; /* atomic: the connection's and the port's */
    bool is_closed;
} proxy;

/* Allocates `size` zeroed bytes that start with a proxy. The hooks, of which this sets
 * `release`, get them as their context and run without the lock. Returns nullptr, with the error
 * detail set, if memory is exhausted. */
void *proxy_open(cay_nats *nats, size_t size, cay_proxy_hooks hooks);

/* The memory is freed once no send is using it. */
void proxy_close(proxy *self, cay_status reason, const char *detail);

/* Queues an encoded message, under the lock. `reply_port` is zero unless it is a call. */
typedef cay_status proxy_enqueue(proxy *self, vector *body, cay_port reply_port);

/* Without the lock. Encodes `message`, enqueues it and starts its transmission. */
cay_status proxy_send(proxy *self, const void *message, cay_port reply_port,
                      proxy_enqueue *enqueue);

#endif
