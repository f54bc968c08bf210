/* The commands of nats_peer, the remote process in the tests. */
#ifndef TESTS_NATS_PEER_H
#define TESTS_NATS_PEER_H

#include <cay/nats.h>

typedef enum opcode {
    ECHO,        /* replies with `value` */
    GET_PID,     /* replies with its process id */
    NEVER_REPLY, /* never replies */
    SEND_VALUE,  /* sends `value` to `port`, and replies with the status */
    FAIL,        /* fails the call with CAY_NOT_FOUND */
    FORWARD,     /* forwards the call to `port`, with `value` as its body */
    GET_SECRET,  /* replies with a `secret` */
    COUNT_CALLS, /* replies with how many calls its connection has open, this one included */
    /* Replies with a `command` whose port counts commands numbered from 0 up, and replies to a call
     * with the count, or -1 after one out of order. If `number` is not zero the port has that
     * bound, and takes nothing until it is the `port` of a START_COUNTER. */
    OPEN_COUNTER,
    START_COUNTER,
    CLOSE_PORT, /* closes `port` */
    /* Replies with a `command` whose port is a new isolate. On its first message, a `command`, that
     * sends `value` to `port`, and ends; it fails if `number` is not zero. */
    SPAWN_WORKER,
    /* Spawns `number` lightweight isolates. Each sends `port` a `command` with its index and inbox.
     * On its first message it sends that one's `port` whether `number` is its index, and ends. */
    SPAWN_LIGHTWEIGHT
} opcode;

CAY_RECORD(command, CAY_FIELD(opcode, opcode), CAY_FIELD(int64_t, number),
           CAY_FIELD(cay_port, port), CAY_REF(void, value));

/* No connection allows this type. */
CAY_RECORD(secret, CAY_FIELD(int, code));

static inline command *command_new(opcode code, int64_t number, cay_port port, void *value) {
    command *created = cay_new(command);
    created->opcode = code;
    created->number = number;
    created->port = port;
    cay_set(created, value, value);
    return created;
}

#define NO_PORT ((cay_port){0})

#endif
