/* Opens proxy ports, and runs the part of a send that they all share. */
#include "extensions/nats/proxy.h"

#include "extensions/cbor/encoder.h"
#include "extensions/nats/state.h"

/* Any thread, with or without the lock. The orderings pair with each other. */
static void release_proxy(void *context) {
    proxy *self = context;
    if (__atomic_sub_fetch(&self->reference_count, 1, __ATOMIC_ACQ_REL)) return;
    connection_release(self->nats);
    free(self);
}

void *proxy_open(cay_nats *nats, size_t size, cay_proxy_hooks hooks) {
    proxy *self = calloc(1, size);
    if (self) *self = (proxy){.nats = nats, .reference_count = 2};
    hooks.release = release_proxy;
    if (!self || cay_proxy_open(&hooks, self, &self->port)) {
        free(self);
        report_no_memory("a remote port");
        return nullptr;
    }
    __atomic_add_fetch(&nats->reference_count, 1, __ATOMIC_RELAXED);
    return self;
}

void proxy_close(proxy *self, cay_status reason, const char *detail) {
    self->is_closed = true;
    cay_proxy_close(self->port, reason, detail);
    release_proxy(self);
}

cay_status proxy_send(proxy *self, const void *message, cay_port reply_port,
                      proxy_enqueue *enqueue) {
    cay_nats *nats = self->nats;
    uint8_t storage[INLINE_MESSAGE_BYTES];
    vector body = VECTOR_IN(storage), buffers = {};
    cay_status status = codec_encode(&nats->codec, message, &body, &buffers);
    if (!status) {
        connection_lock(nats);
        status = self->is_closed ? cay_proxy_error(CAY_CLOSED, "the remote port is closed")
                                 : enqueue(self, &body, reply_port);
        transmit_and_unlock(nats);
    }
    for (size_t i = 0; !status && i < VECTOR_COUNT(&buffers, cay_buffer *); i++)
        cay_buffer_clear(VECTOR_ITEMS(&buffers, cay_buffer *)[i]);
    vector_free(&buffers);
    vector_free(&body);
    return status;
}
