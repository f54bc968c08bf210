/* Exported names. Each export is a subscription in its name's queue group, so the server gives each
 * FIND and each plain call to one exporter. Gateway only. */
#ifndef NATS_NAMES_H
#define NATS_NAMES_H

#include "extensions/nats/client/parser.h"
#include "extensions/nats/session.h"

typedef struct name_table {
    hash_table by_text, exports_by_id;
    /* Each export is in one of these. */
    list_node unconfirmed; /* in the order of their PINGs */
    list_node subscribed;
    list_node
        unsubscribed; /* there is no server, or it has rejected them since they were exported */
} name_table;

void names_init(cay_nats *nats);

/* Unless it returns an error, this completes the call of `reply_port`: when the server has accepted
 * or rejected the subscription, or there is no server. */
[[nodiscard]] cay_status name_export(cay_nats *nats, const char *text, cay_port port,
                                     bool is_shared, cay_port reply_port);
[[nodiscard]] cay_status name_unexport(cay_nats *nats, const char *text);
void names_unexport_all(cay_nats *nats);

/* Events of the client. */
void names_handle_connect(cay_nats *nats);
void names_handle_disconnect(cay_nats *nats);
void names_handle_pong(cay_nats *nats, uint64_t ping_number);
void names_handle_rejection(cay_nats *nats, uint64_t ping_number, uint64_t subscription_id,
                            cay_status status);

/* Without the lock. */
void names_handle_message(cay_nats *nats, const operation *message);

/* Retries some of the rejected subscriptions. */
void names_tick(cay_nats *nats);

#endif
