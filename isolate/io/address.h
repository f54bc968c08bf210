/* Converts socket addresses to and from text. Any thread. */
#ifndef ISOLATE_IO_ADDRESS_H
#define ISOLATE_IO_ADDRESS_H

#include <cay/status.h>
#include <netinet/in.h>
#include <sys/un.h>

constexpr size_t MAX_HOST_NAME_BYTES = 254;
constexpr size_t ADDRESS_TEXT_BYTES = 128;

typedef struct socket_address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
        struct sockaddr_un local;
    };
    socklen_t length;
} socket_address;

/* A parsed address: a host name to resolve or, if `host` is empty, a socket address. */
typedef struct socket_endpoint {
    socket_address address;
    uint16_t port;
    char host[MAX_HOST_NAME_BYTES + 1];
} socket_endpoint;

[[nodiscard]] cay_status address_parse(const char *call, const char *text, socket_endpoint *);

/* Returns `text`, which is empty for a family other than IP or Unix. */
const char *address_format(const socket_address *, char text[static ADDRESS_TEXT_BYTES]);

#endif
