/* A stream's unconsumed input and unwritten output. */
#include "isolate/io/stream_buffers.h"

#include "isolate/io/stdio_guard.h"
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

constexpr size_t MIN_READ_BUFFER_BYTES = 256;
constexpr size_t MIN_CHUNK_BYTES = 1 << 10;
constexpr size_t MAX_CHUNK_SLACK_BYTES = 16 << 10;
constexpr size_t MIN_HELD_BYTES = 1024; /* copying fewer is cheaper than holding them */

/* The scratch buffer. A nested pump finds the cache empty, and allocates another. */

static thread_local char *cached_scratch;
static pthread_key_t scratch_key; /* only for its destructor */
static bool has_scratch_key;

void input_scratch_free(void) {
    free(cached_scratch);
    cached_scratch = nullptr;
}

static void on_thread_exit(void *) { input_scratch_free(); }

static void create_scratch_key(void) {
    has_scratch_key = !pthread_key_create(&scratch_key, on_thread_exit);
}

char *input_scratch_acquire(void) {
    char *scratch = cached_scratch;
    cached_scratch = nullptr;
    if (likely(scratch)) return scratch;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_scratch_key);
    if (has_scratch_key) pthread_setspecific(scratch_key, &cached_scratch);
    return malloc(INPUT_SCRATCH_BYTES);
}

void input_scratch_release(char *scratch) {
    if (unlikely(cached_scratch)) input_scratch_free();
    cached_scratch = scratch;
}

/* Input. */

bool read_buffer_append(read_buffer *buffer, const char *bytes, size_t length) {
    if (!length) return true;
    size_t required = buffer->length + length;
    if (buffer->start + required > buffer->capacity) {
        /* Moving is amortized over the consumed bytes, and growing by doubling. */
        if (required > buffer->capacity || buffer->start < buffer->length) {
            size_t capacity = max_u64(2 * buffer->length + length,
                                      max_u64(buffer->capacity, MIN_READ_BUFFER_BYTES));
            char *memory = realloc(buffer->memory, capacity);
            if (!memory) return false;
            buffer->memory = memory;
            buffer->capacity = capacity;
        }
        if (buffer->start) memmove(buffer->memory, buffer->memory + buffer->start, buffer->length);
        buffer->start = 0;
    }
    memcpy(buffer->memory + buffer->start + buffer->length, bytes, length);
    buffer->length = required;
    return true;
}

void read_buffer_consume(read_buffer *buffer, size_t length) {
    buffer->length -= length;
    buffer->start += length;
    if (!buffer->length) read_buffer_clear(buffer);
}

void read_buffer_clear(read_buffer *buffer) {
    free(buffer->memory);
    *buffer = (read_buffer){};
}

/* Output. */

write_chunk *write_chunk_new(size_t capacity) {
    write_chunk *chunk = malloc(sizeof *chunk + capacity);
    if (chunk) *chunk = (write_chunk){.bytes = chunk->copy, .available = capacity};
    return chunk;
}

static void fill_chunk(write_chunk *chunk, const char *bytes, size_t length) {
    memcpy((char *)chunk->bytes + chunk->length, bytes, length);
    chunk->length += length;
    chunk->available -= length;
}

static write_chunk *copy_bytes(const char *bytes, size_t length, size_t min_capacity) {
    write_chunk *chunk = write_chunk_new(max_u64(length, min_capacity));
    if (chunk) fill_chunk(chunk, bytes, length);
    return chunk;
}

static write_chunk *hold_object(const char *bytes, size_t length, const void *object) {
    write_chunk *chunk = malloc(sizeof *chunk);
    if (!chunk) return nullptr;
    *chunk = (write_chunk){.bytes = bytes, .length = length};
    if (cay_as(cay_buffer, object)) {
        chunk->kind = CHUNK_BUFFER;
        chunk->claim = cay_claim_new(object);
        return chunk;
    }
    chunk->kind = CHUNK_OBJECT;
    chunk->object = (void *)object;
    if (!heap_pin(current_isolate->heap, chunk->object)) return chunk;
    free(chunk);
    return nullptr;
}

static void free_chunk(write_chunk *chunk) {
    switch (chunk->kind) {
    case CHUNK_COPY: break;
    case CHUNK_OBJECT: heap_unpin(current_isolate->heap, chunk->object); break;
    case CHUNK_BUFFER: cay_claim_release(chunk->claim); break;
    case CHUNK_FILE: fd_close(chunk->fd); break;
    }
    free(chunk);
}

static void push_chunk(write_queue *queue, write_chunk *chunk) {
    *(queue->last ? &queue->last->next : &queue->first) = chunk;
    queue->last = chunk;
    queue->length += chunk->length;
}

static void pop_chunk(write_queue *queue) {
    write_chunk *chunk = queue->first;
    queue->first = chunk->next;
    if (!queue->first) queue->last = nullptr;
    free_chunk(chunk);
}

bool write_queue_append(write_queue *queue, const char *bytes, size_t length, const void *object) {
    if (!length) return true;
    write_chunk *last = queue->last;
    if (last && last->kind == CHUNK_COPY && length <= last->available) {
        fill_chunk(last, bytes, length);
        queue->length += length;
        return true;
    }
    /* Chunks grow with the queue, so that a short queue takes little memory. */
    size_t capacity =
        min_u64(MIN_CHUNK_BYTES + queue->length - queue->file_length, MAX_CHUNK_SLACK_BYTES);
    write_chunk *chunk = object && length >= MIN_HELD_BYTES ? hold_object(bytes, length, object)
                                                            : copy_bytes(bytes, length, capacity);
    if (chunk) push_chunk(queue, chunk);
    return chunk;
}

bool write_queue_append_file(write_queue *queue, int fd, uint64_t offset, size_t length) {
    write_chunk *chunk = malloc(sizeof *chunk);
    if (!chunk) return false;
    *chunk = (write_chunk){.length = length, .kind = CHUNK_FILE, .fd = fd, .offset = offset};
    push_chunk(queue, chunk);
    queue->file_length += length;
    return true;
}

void write_queue_insert_segment(write_queue *queue, write_chunk *segment) {
    write_chunk *file = queue->first;
    file->offset += segment->length;
    file->length -= segment->length;
    queue->file_length -= segment->length;
    if (!file->length) pop_chunk(queue);
    segment->available = 0;
    segment->next = queue->first;
    queue->first = segment;
    if (!queue->last) queue->last = segment;
}

int write_queue_peek(const write_queue *queue, struct iovec *segments, int max_count) {
    int count = 0;
    for (const write_chunk *chunk = queue->first;
         chunk && chunk->kind != CHUNK_FILE && count < max_count; chunk = chunk->next)
        segments[count++] = (struct iovec){(void *)chunk->bytes, chunk->length};
    return count;
}

void write_queue_consume(write_queue *queue, size_t length) {
    queue->length -= length;
    while (length && length >= queue->first->length) {
        length -= queue->first->length;
        pop_chunk(queue);
    }
    if (!length) return;
    queue->first->bytes += length;
    queue->first->length -= length;
}

bool write_queue_copy_objects(write_queue *queue) {
    for (write_chunk **link = &queue->first; *link; link = &(*link)->next) {
        write_chunk *held = *link;
        if (held->kind != CHUNK_OBJECT) continue;
        write_chunk *copy = copy_bytes(held->bytes, held->length, 0);
        if (!copy) return false;
        copy->next = held->next;
        *link = copy;
        if (queue->last == held) queue->last = copy;
        free_chunk(held);
    }
    return true;
}

void write_queue_clear(write_queue *queue) {
    while (queue->first) pop_chunk(queue);
    *queue = (write_queue){};
}
