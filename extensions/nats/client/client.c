/* An established NATS connection: input, output, liveness and reconnection. */
#include "extensions/nats/client/client.h"

#include "base/arithmetic.h"
#include "extensions/cbor/codec.h"
#include "extensions/cbor/item.h"
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

static constexpr uint64_t MIN_RECONNECT_DELAY = CAY_MS(20);
static constexpr uint64_t MAX_RECONNECT_DELAY = CAY_MS(500);

enum { MAX_DECIMAL_BYTES = 20 };

cay_status client_init(client *self, const char *url, const cay_nats_options *options,
                       const char *inbox_subject, pthread_mutex_t *lock) {
    *self = (client){.lock = lock,
                     .direct_fd = -1,
                     .reconnect_delay = MIN_RECONNECT_DELAY,
                     .write_finished = PTHREAD_COND_INITIALIZER};
    return dialer_init(&self->dialer, url, options, inbox_subject);
}

void client_free(client *self) {
    dialer_free(&self->dialer);
    vector_free(&self->output);
    vector_free(&self->in_flight);
    pthread_cond_destroy(&self->write_finished);
}

/* Output. */

static void put_text(client *self, const char *text) {
    if (self->is_connected) vector_append(&self->output, text, strlen(text));
}

static void put_id_and_newline(client *self, uint64_t id) {
    char text[MAX_DECIMAL_BYTES + sizeof " \r\n"];
    (void)snprintf(text, sizeof text, " %" PRIu64 "\r\n", id);
    put_text(self, text);
}

void client_subscribe(client *self, const char *subject, const char *queue_group, uint64_t id) {
    put_text(self, "SUB ");
    put_text(self, subject);
    put_text(self, " ");
    put_text(self, queue_group);
    put_id_and_newline(self, id);
}

void client_unsubscribe(client *self, uint64_t id) {
    put_text(self, "UNSUB");
    put_id_and_newline(self, id);
}

uint64_t client_ping(client *self) {
    put_text(self, "PING\r\n");
    return ++self->ping_count;
}

uint8_t *client_reserve_publish(client *self, const char *subject, size_t size) {
    size_t subject_length = strlen(subject);
    if (!self->is_connected ||
        !vector_ensure(&self->output,
                       sizeof "PUB  \r\n\r\n" + subject_length + MAX_DECIMAL_BYTES + size))
        return nullptr;
    char digits[MAX_DECIMAL_BYTES + 1], *first_digit = digits + sizeof digits;
    for (size_t rest = size; rest || first_digit == digits + sizeof digits; rest /= 10)
        *--first_digit = (char)('0' + rest % 10);
    *--first_digit = ' ';
    uint8_t *cursor = mempcpy(self->output.data + self->output.size, "PUB ", 4);
    cursor = mempcpy(cursor, subject, subject_length);
    cursor = mempcpy(cursor, first_digit, (size_t)(digits + sizeof digits - first_digit));
    uint8_t *payload = mempcpy(cursor, "\r\n", 2);
    cursor = mempcpy(payload + size, "\r\n", 2);
    self->output.size = (size_t)(cursor - self->output.data);
    return payload;
}

static void swap_buffers(client *self) {
    vector empty = self->in_flight;
    self->in_flight = self->output;
    self->output = empty;
}

/* Puts the bytes that the socket did not take before those that were added meanwhile. */
static void restore_output(client *self, size_t written_size) {
    vector *unwritten = &self->in_flight;
    unwritten->size -= written_size;
    memmove(unwritten->data, unwritten->data + written_size, unwritten->size);
    vector_append(unwritten, self->output.data, self->output.size);
    unwritten->failed |= self->output.failed;
    swap_buffers(self);
}

bool client_write(client *self, bool is_owner) {
    if (self->output.failed) {
        /* The stream then closes, from the owner's loop. */
        if (is_owner) cay_stream_set_timeout(self->stream, 1);
        self->is_backed_up |= is_owner;
        return false;
    }
    swap_buffers(self);
    self->is_writing = true;
    self->is_pong_queued = false;
    int fd = self->direct_fd;
    size_t size = self->in_flight.size;
    pthread_mutex_unlock(self->lock);

    /* An error reaches the owner through the stream's `closed` callback. */
    ssize_t written_size = (ssize_t)size;
    bool is_backed_up = false;
    if (is_owner)
        is_backed_up = cay_stream_write(self->stream, self->in_flight.data, size) ||
                       cay_stream_queued(self->stream);
    else
        written_size = send(fd, self->in_flight.data, size, MSG_DONTWAIT | MSG_NOSIGNAL);

    pthread_mutex_lock(self->lock);
    if (written_size != (ssize_t)size)
        restore_output(self, written_size < 0 ? 0 : (size_t)written_size);
    self->in_flight.size = 0;
    self->is_backed_up = is_backed_up;
    self->is_writing = false;
    pthread_cond_signal(&self->write_finished);
    return written_size == (ssize_t)size && !is_backed_up;
}

/* Requires the lock, and that client_can_write is false for other threads. */
static void close_direct_fd(client *self) {
    while (self->is_writing) pthread_cond_wait(&self->write_finished, self->lock);
    if (self->direct_fd >= 0) close(self->direct_fd);
    self->direct_fd = -1;
}

void client_finish(client *self) {
    if (self->is_finishing) return;
    self->is_finishing = true;
    close_direct_fd(self);
    if (!self->is_connected) return;
    client_write(self, true);
    cay_stream_finish(self->stream, CAY_FOREVER);
}

/* Connecting. */

static void record_error(client *self, const char *text, size_t length) {
    text_sanitize(self->last_error, sizeof self->last_error, text, length);
}

static void on_reconnect_timer(void *context) { dialer_start(&((client *)context)->dialer); }

/* The jitter keeps the clients of a restarted server from all arriving at once. If there is no
 * memory for the timer, the next tick tries again. */
static void schedule_reconnect(client *self) {
    uint64_t half = self->reconnect_delay / 2;
    self->reconnect_delay = min_u64(2 * self->reconnect_delay, MAX_RECONNECT_DELAY);
    self->is_dialing = !self->is_finishing && !cay_after(half + cay_now() * 7919 % half,
                                                         on_reconnect_timer, self, nullptr);
}

/* `cause` is nullptr to keep the current error. */
static void disconnect(client *self, const char *cause) {
    if (cause) record_error(self, cause, strlen(cause));
    pthread_mutex_lock(self->lock);
    self->is_connected = false;
    close_direct_fd(self);
    self->is_backed_up = self->is_pong_queued = false;
    vector_free(&self->output);
    vector_free(&self->in_flight);
    pthread_mutex_unlock(self->lock);
    cay_stream_close(self->stream);
    schedule_reconnect(self);
    self->callbacks->disconnected(self->context);
}

void client_tick(client *self) {
    if (!self->is_connected) {
        if (self->has_connected && !self->is_dialing) schedule_reconnect(self);
        return;
    }
    if (++self->silent_ticks >= TICKS_PER_TIMEOUT) {
        disconnect(self, "the server sent nothing within `timeout`");
        return;
    }
    /* Only a connection that lasts resets the backoff. */
    self->reconnect_delay = MIN_RECONNECT_DELAY;
    pthread_mutex_lock(self->lock);
    if (!client_has_output(self)) vector_free(&self->output);
    if (!self->is_writing) vector_free(&self->in_flight);
    client_ping(self);
    pthread_mutex_unlock(self->lock);
}

/* Input. */

/* A fatal error needs no action: the server closes the connection after it. */
static void handle_error(client *self, cay_span text) {
    record_error(self, text.bytes, text.length);
    bool is_over_limit = strcasestr(self->last_error, "maximum subscriptions");
    bool is_denied = strcasestr(self->last_error, "permissions violation for subscription");
    if (!is_over_limit && !is_denied) return;

    /* After a change of permissions the text ends with (sid "N"). */
    static const char id_prefix[] = "(sid \"";
    const char *id_text = memmem(text.bytes, text.length, id_prefix, strlen(id_prefix));
    uint64_t id = 0;
    if (id_text)
        for (id_text += strlen(id_prefix); *id_text >= '0' && *id_text <= '9'; id_text++)
            id = 10 * id + (uint64_t)(*id_text - '0'); /* the line's newline ends this loop */
    if (id_text && id == INBOX_SUBSCRIPTION_ID)
        disconnect(self, nullptr);
    else
        self->callbacks->subscription_failed(id_text ? 0 : self->pong_count + 1, id,
                                             is_over_limit ? CAY_FULL : CAY_INVALID, self->context);
}

static void handle_info(client *self, cay_span json) {
    if (handshake_parse_info(json, &self->dialer.info)) {
        disconnect(self, cay_error_detail());
        return;
    }
    pthread_mutex_lock(self->lock);
    self->max_payload = self->dialer.info.max_payload;
    pthread_mutex_unlock(self->lock);
}

/* One PONG answers any number of PINGs, so a server that does not read cannot grow the output. */
static void handle_ping(client *self) {
    pthread_mutex_lock(self->lock);
    if (!self->is_pong_queued) put_text(self, "PONG\r\n");
    self->is_pong_queued = true;
    pthread_mutex_unlock(self->lock);
}

static void dispatch_operation(client *self, const operation *next) {
    switch (next->kind) {
    case OP_MSG: self->callbacks->message(next, self->context); break;
    case OP_PING: handle_ping(self); break;
    case OP_PONG:
        if (self->pong_count < self->ping_count)
            self->callbacks->pong(++self->pong_count, self->context);
        break;
    case OP_ERR: handle_error(self, next->payload); break;
    case OP_INFO: handle_info(self, next->payload); break;
    case OP_OK: break;
    }
}

static size_t on_received(cay_stream stream, const char *bytes, size_t length, void *context) {
    client *self = context;
    self->silent_ticks = 0;
    for (size_t used = 0; self->is_connected;) {
        operation next;
        parse_result result = parser_read(
            bytes + used, length - used, server_info_get_incoming_limit(&self->dialer.info), &next);
        if (result == PARSE_INCOMPLETE) {
            self->callbacks->idle(self->context);
            return used;
        }
        if (result == PARSE_ERROR) {
            disconnect(self, cay_error_detail());
        } else {
            used += next.size;
            dispatch_operation(self, &next);
        }
    }
    return 0;
}

static void on_ended(cay_stream stream, void *context) {
    client *self = context;
    disconnect(self, *self->last_error ? nullptr : "the server closed the connection");
}

static void on_closed(cay_status status, void *self) {
    disconnect(self, status ? cay_error_detail() : "the connection was closed");
}

static void on_drained(cay_stream stream, void *context) {
    client *self = context;
    pthread_mutex_lock(self->lock);
    self->is_backed_up = false;
    pthread_mutex_unlock(self->lock);
    self->callbacks->idle(self->context);
}

static cay_status open_stream(client *self, cay_resource *connection) {
    /* The parser bounds the input, and the callers bound the output. */
    cay_stream_options options = {.received = on_received,
                                  .ended = on_ended,
                                  .drained = on_drained,
                                  .closed = on_closed,
                                  .read_bound = SIZE_MAX / 2,
                                  .write_bound = SIZE_MAX / 2};
    int fd = cay_descriptor_number(connection);
    cay_status status = cay_stream_open(connection, &options, self, &self->stream);
    cay_dispose(connection);
    if (status) return status;
    self->silent_ticks = 0;
    self->pong_count = self->ping_count;
    self->last_error[0] = '\0';
    pthread_mutex_lock(self->lock);
    /* A duplicate, because the stream closes its own before it says so. Without one, as when
     * descriptors are exhausted, the owner does all the writing. */
    if (!self->dialer.attempt.is_encrypted)
        self->direct_fd = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    self->max_payload = self->dialer.info.max_payload;
    self->is_backed_up = cay_stream_queued(self->stream);
    self->is_connected = true;
    pthread_mutex_unlock(self->lock);
    return CAY_OK;
}

static void on_dialed(cay_status status, cay_resource *connection, void *context) {
    client *self = context;
    self->is_dialing = false;
    if (!status) status = open_stream(self, connection);
    if (status && self->has_connected) {
        record_error(self, cay_error_detail(), strlen(cay_error_detail()));
        schedule_reconnect(self);
        return;
    }
    self->has_connected = !status;
    self->callbacks->connected(status, self->context);
}

cay_status client_start(client *self, const client_callbacks *callbacks, void *context) {
    self->callbacks = callbacks;
    self->context = context;
    cay_status status = dialer_attach(&self->dialer, on_dialed, self);
    if (!status) dialer_start(&self->dialer);
    return status;
}
