/* Creates and frees sessions, and queues their frames as a stream of bytes. */
#include "extensions/nats/session.h"

#include "base/arithmetic.h"
#include "extensions/nats/state.h"

enum {
    /* The most unacknowledged bytes. It keeps the server from dropping a peer as a slow consumer.
     */
    SESSION_WINDOW_BYTES = 2 << 20,
    CHUNK_BYTES = 64 << 10
};

typedef struct chunk {
    list_node link;
    vector bytes;
    size_t taken_size;
    bool is_body; /* `bytes` was moved from a sender */
} chunk;

void sessions_init(cay_nats *nats) {
    session_table *table = &nats->sessions;
    table->by_node = HASH_TABLE_OF(session, by_node, node, nats->hash_seed);
    list_init(&table->all);
    list_init(&table->ready);
    list_init(&table->failed);
    list_init(&table->cached_chunks);
}

session *session_get(cay_nats *nats, const token *node) {
    session *self = hash_table_find(&nats->sessions.by_node, node);
    if (self || !(self = calloc(1, sizeof *self))) return self;
    self->node = *node;
    self->id = ++nats->sessions.last_id;
    wire_format_node_subject(self->subject, node);
    list_init(&self->chunks);
    list_init(&self->outbound_channels);
    list_init(&self->inbound_channels);
    list_init(&self->replies);
    hash_table_insert(&nats->sessions.by_node, self);
    list_append(&nats->sessions.all, &self->in_all);
    return self;
}

static void free_chunk(chunk *self) {
    vector_free(&self->bytes);
    free(self);
}

static void free_chunks(list_node *chunks) {
    while (!list_is_empty(chunks)) free_chunk(LIST_ITEM(list_pop_first(chunks), chunk, link));
}

void sessions_free_cached_chunks(cay_nats *nats) { free_chunks(&nats->sessions.cached_chunks); }

void session_free(cay_nats *nats, session *self) {
    if (self->in_ready.next) list_remove(&self->in_ready);
    if (self->in_failed.next) list_remove(&self->in_failed);
    list_remove(&self->in_all);
    hash_table_remove(&nats->sessions.by_node, self);
    free_chunks(&self->chunks);
    vector_free(&self->partial_frame);
    free(self);
}

size_t session_get_sendable(const session *self) {
    return min_u64(self->queued, SESSION_WINDOW_BYTES - (self->sent - self->acknowledged));
}

void session_update_ready(cay_nats *nats, session *self) {
    bool is_ready =
        !self->error && (self->is_packet_due || self->is_probe_due || session_get_sendable(self));
    if (is_ready && !self->in_ready.next) list_append(&nats->sessions.ready, &self->in_ready);
    if (!is_ready && self->in_ready.next) list_remove(&self->in_ready);
}

void session_fail(cay_nats *nats, session *self, const char *error) {
    if (self->error) return;
    self->error = error;
    list_append(&nats->sessions.failed, &self->in_failed);
    session_update_ready(nats, self);
}

/* `cache` may be nullptr. */
static chunk *add_chunk(session *self, list_node *cache) {
    chunk *added = cache && !list_is_empty(cache) ? LIST_ITEM(list_pop_last(cache), chunk, link)
                                                  : calloc(1, sizeof *added);
    if (added) list_append(&self->chunks, &added->link);
    return added;
}

static chunk *get_open_chunk(cay_nats *nats, session *self) {
    if (!list_is_empty(&self->chunks)) {
        chunk *last = LIST_ITEM(self->chunks.previous, chunk, link);
        if (last->bytes.size < CHUNK_BYTES) return last;
    }
    return add_chunk(self, &nats->sessions.cached_chunks);
}

static bool append_frame(cay_nats *nats, session *self, const frame *header, vector *body) {
    chunk *last = get_open_chunk(nats, self);
    /* Copying a large body would keep other senders waiting for the lock. */
    size_t copied_size = header->size < CHUNK_BYTES ? header->size : 0;
    if (!last || !vector_ensure(&last->bytes, MAX_FRAME_HEADER_BYTES + copied_size)) return false;
    uint8_t *start = last->bytes.data + last->bytes.size;
    size_t header_size = (size_t)(wire_store_frame_header(start, header) - start);
    if (copied_size) memcpy(start + header_size, body->data, copied_size);
    last->bytes.size += header_size + copied_size;
    self->queued += header_size + header->size;
    if (copied_size == header->size) return true;

    last = add_chunk(self, nullptr);
    if (!last) return false;
    last->bytes = *body;
    last->is_body = true;
    *body = (vector){};
    return true;
}

bool session_put_frame(cay_nats *nats, session *self, frame header, vector *body) {
    if (self->error) return false;
    header.size = body ? body->size : 0;
    if (!append_frame(nats, self, &header, body)) {
        session_fail(nats, self, "cannot allocate memory for a frame");
        return false;
    }
    if (!self->in_ready.next) session_update_ready(nats, self);
    return true;
}

void session_put_result(cay_nats *nats, session *self, frame header, const wire_result *result) {
    uint8_t storage[MAX_RESULT_BYTES];
    vector body = VECTOR_IN(storage);
    wire_put_result(&body, result);
    session_put_frame(nats, self, header, &body);
}

void session_take_bytes(cay_nats *nats, session *self, uint8_t *destination, size_t size) {
    self->queued -= size;
    self->sent += size;
    while (size) {
        chunk *first = LIST_ITEM(self->chunks.next, chunk, link);
        size_t part_size = min_u64(size, first->bytes.size - first->taken_size);
        if (destination)
            destination = mempcpy(destination, first->bytes.data + first->taken_size, part_size);
        size -= part_size;
        first->taken_size += part_size;
        if (first->taken_size < first->bytes.size) return;
        list_pop_first(&self->chunks);
        first->taken_size = first->bytes.size = 0;
        if (first->is_body)
            free_chunk(first);
        else
            list_append(&nats->sessions.cached_chunks, &first->link);
    }
}
