/* Implements the byte queue as a growing array whose consumed prefix is reclaimed lazily. */
#include "byte_queue.h"

#include <stdlib.h>
#include <string.h>

typedef struct byte_queue {
    char *bytes;
    size_t start, end, capacity;
} byte_queue;

static void free_queue(void *native) {
    free(((byte_queue *)native)->bytes);
    free(native);
}

slice byte_queue_peek(const cay_resource *queue) {
    if (!queue) return SLICE("");
    const byte_queue *self = cay_native(queue);
    return (slice){self->bytes + self->start, self->end - self->start};
}

static bool reserve_bytes(byte_queue *self, size_t length) {
    size_t queued = self->end - self->start;
    if (self->start >= queued && self->start) { /* the move costs less than what was consumed */
        memmove(self->bytes, self->bytes + self->start, queued);
        self->start = 0;
        self->end = queued;
    }
    if (self->bytes && self->end + length <= self->capacity) return true;
    size_t capacity = (self->end + length) / 2 * 3 + 256;
    char *bytes = realloc(self->bytes, capacity);
    if (!bytes) return false;
    self->bytes = bytes;
    self->capacity = capacity;
    return true;
}

cay_resource *byte_queue_append(cay_resource *queue, slice bytes) {
    byte_queue *self = queue ? cay_native(queue) : calloc(1, sizeof *self);
    if (!self || !reserve_bytes(self, bytes.length)) {
        if (!queue) free(self);
        return NULL;
    }
    memcpy(self->bytes + self->end, bytes.bytes, bytes.length);
    self->end += bytes.length;
    return queue ? queue : cay_resource_new(self, free_queue, NULL);
}

cay_resource *byte_queue_consume(cay_resource *queue, size_t length) {
    if (length < byte_queue_peek(queue).length) {
        ((byte_queue *)cay_native(queue))->start += length;
        return queue;
    }
    if (queue) cay_dispose(queue);
    return NULL;
}
