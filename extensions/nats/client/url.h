/* Parses the list of server URLs. */
#ifndef NATS_CLIENT_URL_H
#define NATS_CLIENT_URL_H

#include <cay/status.h>

enum { MAX_SERVER_COUNT = 64, MAX_HOST_BYTES = 253, DEFAULT_PORT = 4222 };

typedef struct server_url {
    const char *host;            /* an IPv6 address has no brackets */
    const char *user, *password; /* nullptr if absent; a user alone is a token */
    uint16_t port;
    /* It may be the part of a password before a comma, so error messages must not quote it. */
    bool may_be_secret;
} server_url;

typedef struct server_list {
    char *text; /* holds the strings of `urls` */
    size_t count;
    bool requires_tls; /* some URL starts with tls:// */
    server_url urls[MAX_SERVER_COUNT];
} server_list;

/* Returns CAY_INVALID or CAY_NO_MEMORY. server_list_free must follow either way. */
[[nodiscard]] cay_status server_list_parse(server_list *list, const char *text);
void server_list_free(server_list *list);

#endif
