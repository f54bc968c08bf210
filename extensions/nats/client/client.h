/* A NATS client on one isolate, its owner: it stays connected, reads operations, and buffers and
 * writes the client's own.
 *
 * Other threads may publish too. Without TLS they write to a duplicate of the socket, which saves
 * waking the owner. One thread writes at a time, with the lock released: `is_writing`. */
#ifndef NATS_CLIENT_CLIENT_H
#define NATS_CLIENT_CLIENT_H

#include "extensions/nats/client/dialer.h"
#include "extensions/nats/client/parser.h"
#include <pthread.h>

/* A peer or a server is lost after this many ticks of silence. Counting ticks, not time, keeps a
 * process that was itself suspended from timing others out. */
enum { TICKS_PER_TIMEOUT = 5 };

/* All run on the owner, without the lock. */
typedef struct client_callbacks {
    /* The first attempt has ended, or a later one has succeeded. */
    void (*connected)(cay_status status, void *context);
    void (*disconnected)(void *context);
    void (*message)(const operation *message, void *context);
    /* The server has processed all that preceded this PING. */
    void (*pong)(uint64_t ping_number, void *context);
    /* The server rejected the SUB that precedes `ping_number`, or revoked `subscription_id`. The
     * other is zero. The cause is in `last_error`. */
    void (*subscription_failed)(uint64_t ping_number, uint64_t subscription_id, cay_status status,
                                void *context);
    /* Input has been handled or the socket has drained, so it is time to write. */
    void (*idle)(void *context);
} client_callbacks;

typedef struct client {
    dialer dialer;
    const client_callbacks *callbacks;
    void *context;
    pthread_mutex_t *lock;

    /* Owner only. */
    cay_stream stream;
    bool is_dialing; /* or waiting to */
    bool has_connected;
    uint64_t reconnect_delay;
    unsigned silent_ticks;
    uint64_t ping_count, pong_count;
    char last_error[DETAIL_BYTES]; /* the latest -ERR, or why there is no connection */

    /* Under the lock. Only the owner changes the first five. */
    bool is_connected, is_finishing;
    bool is_backed_up; /* the stream has queued bytes, and will report when it drains */
    int direct_fd;     /* for other threads; -1 with TLS */
    size_t max_payload;
    bool is_pong_queued, is_writing;
    vector output;
    vector in_flight; /* belongs to the thread that is writing */
    pthread_cond_t write_finished;
} client;

/* Any thread. client_free must follow either way. */
[[nodiscard]] cay_status client_init(client *self, const char *url, const cay_nats_options *options,
                                     const char *inbox_subject, pthread_mutex_t *lock);
void client_free(client *self);

/* Owner only, without the lock. */

/* Starts the first attempt. Once that has succeeded, the client reconnects indefinitely. */
[[nodiscard]] cay_status client_start(client *self, const client_callbacks *callbacks,
                                      void *context);

/* Checks that the server is alive, and releases unused buffers. */
void client_tick(client *self);

/* The rest require the lock. Output is dropped while there is no connection, and the connection is
 * dropped if there is no memory for output. */

/* Owner only. */
void client_subscribe(client *self, const char *subject, const char *queue_group, uint64_t id);
void client_unsubscribe(client *self, uint64_t id);
uint64_t client_ping(client *self); /* returns the ping's number */

/* Appends a PUB, and returns where the caller must copy its `size` bytes; or nullptr. */
uint8_t *client_reserve_publish(client *self, const char *subject, size_t size);

static inline bool client_can_write(const client *self, bool is_owner) {
    return self->is_connected && !self->is_finishing && !self->is_writing && !self->is_backed_up &&
           (is_owner || self->direct_fd >= 0);
}

static inline bool client_has_output(const client *self) {
    return self->output.size || self->output.failed;
}

/* Writes the output without blocking, and releases the lock meanwhile. Requires client_can_write.
 * Returns whether the socket took all of it. */
bool client_write(client *self, bool is_owner);

/* Owner only. Writes the output and ends the connection for good. `disconnected` follows when the
 * server has read everything. May release the lock meanwhile. */
void client_finish(client *self);

#endif
