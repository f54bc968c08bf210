/* The JSON of the NATS handshake: the server's INFO and the client's CONNECT. */
#ifndef NATS_CLIENT_HANDSHAKE_H
#define NATS_CLIENT_HANDSHAKE_H

#include "base/vector.h"
#include "extensions/nats/client/url.h"
#include <cay/nats.h>

enum {
    MIN_MAX_PAYLOAD = 512, /* a packet header and a reason must fit */
    /* Bounds an incoming MSG unless max_payload is higher: the publisher's limit may differ. */
    MAX_INCOMING_PAYLOAD = 64 << 20,
    MAX_NONCE_BYTES = 255
};

typedef struct server_info {
    size_t max_payload;
    bool requires_tls, offers_tls;
    char nonce[MAX_NONCE_BYTES + 1];
} server_info;

/* Returns CAY_DISCONNECTED if the JSON is invalid or the server is unusable. */
[[nodiscard]] cay_status handshake_parse_info(cay_span json, server_info *info);

static inline size_t server_info_get_incoming_limit(const server_info *info) {
    return info->max_payload > MAX_INCOMING_PAYLOAD ? info->max_payload : MAX_INCOMING_PAYLOAD;
}

/* Appends the CONNECT line. A user or token in `url` overrides those of `options`. */
[[nodiscard]] cay_status handshake_put_connect(vector *output, const cay_nats_options *options,
                                               const server_url *url, const server_info *info,
                                               bool is_encrypted);

#endif
