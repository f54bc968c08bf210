/* Lookups of names. A FIND is repeated, since the exporter or the server may be down. Gateway only.
 */
#ifndef NATS_LOOKUP_H
#define NATS_LOOKUP_H

#include "extensions/nats/session.h"

typedef struct lookup_table {
    hash_table by_request;
    list_node all;
} lookup_table;

void lookups_init(cay_nats *nats);

/* Unless it returns an error, this completes the call of `reply_port` with a cay_nats_found. With
 * `is_balanced`, a shared name gives a balancer in place of one exporter's port. */
[[nodiscard]] cay_status lookup_start(cay_nats *nats, const char *name, uint64_t timeout,
                                      bool is_balanced, cay_port reply_port);
void lookups_handle_found(cay_nats *nats, const packet *response);
void lookups_fail_all(cay_nats *nats);

#endif
