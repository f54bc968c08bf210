/* cay-cache: a cache server that speaks the Redis protocol.
 *
 * The main isolate (server.c) supervises the shards and assigns new connections to them. A shard
 * (shard.c) holds some of the keys (store.c) and serves some of the clients (client.c). It turns
 * each command into operations (commands.c), applies those on its own keys (operations.c), and
 * calls the other shards for the rest, keeping the replies in order (pipeline.c). Operations that
 * must be atomic across shards lock them (transaction.c). */
#ifndef CACHE_CACHE_H
#define CACHE_CACHE_H

#include "store.h"

/* For one transaction's queued commands, and for the values that it fetches from other shards. */
constexpr size_t MAX_TRANSACTION_BYTES = 64 << 20;

/* The command line. It is constant once the server runs, so every isolate may read it. */
typedef struct settings {
    char address[128];
    unsigned shard_count;
    size_t memory_bytes;      /* the sum of the shards' soft limits */
    size_t max_backlog_bytes; /* for each client */
    bool debug_command;
} settings;

CAY_RECORD(shard_arguments, CAY_RAW(const settings *, settings), CAY_FIELD(unsigned, index));

/* The part of a client's state that moves to another shard when its own fails. The server sends
 * one in a call to the shard that is to serve it, or NULL to make the shard close its clients. */
CAY_RECORD(connection, CAY_REF(cay_resource, descriptor), CAY_FIELD(int64_t, id),
           CAY_REF(cay_string, name), CAY_FIELD(bool, is_resp3),
           /* A byte queue of the requests that arrived while the client was not reading. */
           CAY_REF(cay_resource, backlog), CAY_FIELD(bool, backlog_overflowed),
           /* Between MULTI and EXEC: a byte queue of the requests so far. */
           CAY_FIELD(bool, in_multi), CAY_FIELD(bool, multi_failed),
           CAY_REF(cay_resource, multi_queue), CAY_FIELD(size_t, multi_count),
           CAY_FIELD(size_t, multi_bytes));

/* Releases this isolate's handles to the connection's resources. */
void connection_dispose(connection *);

typedef struct shard_name {
    char text[24];
} shard_name;
shard_name format_shard_name(unsigned index);

/* Entry functions. The server's argument is the settings, and a shard's is its shard_arguments. */
void server_start(void *argument);
void shard_start(void *message);

/* Fails the isolate unless `status` is CAY_OK. */
static inline void require_ok(cay_status status, const char *action) {
    if (status != CAY_OK) cay_fail("cannot %s: %s", action, cay_error_detail());
}

#endif
