/* Converts socket addresses to and from text. */
#include "isolate/io/address.h"

#include "isolate/io/descriptor.h"
#include "isolate/io/io_error.h"
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <uv.h>

#define UNIX_PREFIX "unix:"
#define DIGITS "0123456789"

/* A malformed IPv4 address is not passed to the resolver as a name. */
static bool is_host_name(const char *host) {
    return host[strspn(host, DIGITS ".")] &&
           !host[strspn(host, DIGITS ".-_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ")];
}

static bool parse_host_and_port(const char *text, socket_endpoint *endpoint) {
    const char *colon = strrchr(text, ':');
    if (!colon || colon == text || !strspn(colon + 1, DIGITS)) return false;
    char *end, *host = endpoint->host;
    unsigned long port_number = strtoul(colon + 1, &end, 10);
    bool is_v6 = text[0] == '[' && colon[-1] == ']';
    size_t length = (size_t)(colon - text) - 2 * is_v6;
    if (*end || port_number > UINT16_MAX || length > MAX_HOST_NAME_BYTES) return false;
    memcpy(host, text + is_v6, length);
    endpoint->port = (uint16_t)port_number;
    socket_address *address = &endpoint->address;
    address->length = is_v6 ? sizeof address->v6 : sizeof address->v4;
    if (is_v6 ? uv_ip6_addr(host, (int)port_number, &address->v6)
              : uv_ip4_addr(host, (int)port_number, &address->v4))
        return !is_v6 && is_host_name(host);
    host[0] = '\0';
    return true;
}

cay_status address_parse(const char *call, const char *text, socket_endpoint *endpoint) {
    memset(endpoint, 0, sizeof *endpoint);
    if (!text) return error_set(CAY_INVALID, "%s: `address` is NULL", call);
    if (strncmp(text, UNIX_PREFIX, strlen(UNIX_PREFIX)) != 0) {
        if (parse_host_and_port(text, endpoint)) return CAY_OK;
        return error_set(CAY_INVALID,
                         "%s: `address` \"%.160s\" is not HOST:PORT, [IPV6]:PORT or unix:PATH",
                         call, text);
    }
    struct sockaddr_un *local = &endpoint->address.local;
    const char *path = text + strlen(UNIX_PREFIX);
    size_t length = strlen(path);
    if (!length || length >= sizeof local->sun_path)
        return error_set(CAY_INVALID, "%s: the path in `address` has %zu bytes, not 1 to %zu", call,
                         length, sizeof local->sun_path - 1);
    local->sun_family = AF_UNIX;
    memcpy(local->sun_path, path, length + 1);
    endpoint->address.length = sizeof *local;
    return CAY_OK;
}

const char *address_format(const socket_address *address, char text[static ADDRESS_TEXT_BYTES]) {
    char host[INET6_ADDRSTRLEN];
    if (address->any.sa_family == AF_UNIX)
        snprintf(text, ADDRESS_TEXT_BYTES, UNIX_PREFIX "%.*s", (int)sizeof address->local.sun_path,
                 address->local.sun_path);
    else if (uv_ip_name(&address->any, host, sizeof host))
        text[0] = '\0';
    else if (address->any.sa_family == AF_INET6)
        snprintf(text, ADDRESS_TEXT_BYTES, "[%s]:%u", host, ntohs(address->v6.sin6_port));
    else
        snprintf(text, ADDRESS_TEXT_BYTES, "%s:%u", host, ntohs(address->v4.sin_port));
    return text;
}

static cay_status get_address_text(const char *call, const cay_resource *socket, bool is_peer,
                                   cay_string **text) {
    descriptor *entry;
    int fd;
    cay_status status = descriptor_find(call, socket, &entry, &fd);
    if (status) return status;
    socket_address address = {.local = {}, .length = sizeof address.local};
    if (is_peer ? getpeername(fd, &address.any, &address.length)
                : getsockname(fd, &address.any, &address.length))
        return io_error(errno, "%s: `socket` (descriptor %d)", call, fd);
    cay_keep(socket);
    char buffer[ADDRESS_TEXT_BYTES];
    if (!*address_format(&address, buffer))
        return error_set(CAY_INVALID, "%s: `socket` has address family %d, not IP or Unix", call,
                         address.any.sa_family);
    *text = cay_string_new(buffer);
    return CAY_OK;
}

cay_status cay_socket_address(const cay_resource *socket, cay_string **text) {
    if (!text) return NULL_ARGUMENT(text);
    return get_address_text(__func__, socket, false, text);
}

cay_status cay_socket_peer(const cay_resource *socket, cay_string **text) {
    if (!text) return NULL_ARGUMENT(text);
    return get_address_text(__func__, socket, true, text);
}
