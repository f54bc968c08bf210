/* Opens the stream sockets that listeners and connectors use. */
#ifndef ISOLATE_IO_SOCKET_H
#define ISOLATE_IO_SOCKET_H

#include "isolate/io/address.h"
#include "isolate/io/descriptor_pressure.h"
#include <netinet/tcp.h>
#include <sys/socket.h>

constexpr int SOCKET_FLAGS = SOCK_NONBLOCK | SOCK_CLOEXEC;

static inline void socket_enable_option(int fd, int level, int option) {
    setsockopt(fd, level, option, &(int){1}, sizeof(int));
}

/* Returns -1, with errno set, on error. Connections inherit TCP_NODELAY from their listener. */
static inline int socket_open(const socket_address *address) {
    int family = address->any.sa_family;
    int fd = OPEN_DESCRIPTOR(socket(family, SOCK_STREAM | SOCKET_FLAGS, 0));
    if (fd >= 0 && family != AF_UNIX) socket_enable_option(fd, IPPROTO_TCP, TCP_NODELAY);
    return fd;
}

#endif
