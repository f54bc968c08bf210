/* Finds a server that accepts this client, on the current isolate and without blocking.
 *
 *   resolve ─► connect ─► [TLS] ─► INFO ─► [TLS] ─► CONNECT, SUB, PING ─► PONG
 *
 * A failure moves on to the host's next address, and then to the next URL. */
#ifndef NATS_CLIENT_DIALER_H
#define NATS_CLIENT_DIALER_H

#include "extensions/nats/client/handshake.h"

/* The id of the subscription that is part of the handshake. */
enum { INBOX_SUBSCRIPTION_ID = 0 };

enum { DETAIL_BYTES = 256 };

/* `connection` is a descriptor with any TLS session and unread input; nullptr after an error. */
typedef void dial_done(cay_status status, cay_resource *connection, void *context);

typedef struct dial_attempt {
    cay_stream stream;
    cay_task probe_timer;
    bool is_encrypted, has_info;
    bool is_probing;   /* it started TLS only because the server sent no INFO */
    bool probe_failed; /* so this one repeats the address, and waits for INFO */
} dial_attempt;

typedef struct dialer {
    server_list servers;
    cay_nats_options options; /* its strings are in `strings` */
    char *strings;
    const char *inbox_subject;
    bool requires_tls;
    dial_done *done;
    void *context;

    struct {
        cay_resource *tls_context;
        cay_array *addresses; /* of the current server */
    } roots;
    size_t first_index, tried_count, next_address;
    dial_attempt attempt;
    server_info info; /* of the latest server */
    /* The most informative failure so far: a server that responded outranks one that did not. */
    char error[DETAIL_BYTES];
    bool is_error_from_server;
} dialer;

/* Any thread. Validates and copies `url` and `options`. dialer_free must follow either way. */
[[nodiscard]] cay_status dialer_init(dialer *self, const char *url, const cay_nats_options *options,
                                     const char *inbox_subject);
void dialer_free(dialer *self);

/* Binds the dialer to the current isolate, and reads the TLS files. */
[[nodiscard]] cay_status dialer_attach(dialer *self, dial_done *done, void *context);

/* Tries each server once, from a random one on, and then calls `done`, possibly inline. */
void dialer_start(dialer *self);

#endif
