/* A queue of message images, carried inline in a chain of chunks. It has one writer at a time and
 * one reader, and they share no word but the entries themselves, so a message costs the cache lines
 * that it fills and no others.
 *
 * An entry is a header word and then the image. The word after the last entry is always zero: that
 * is what the reader polls. A header is one of
 *
 *   0                      nothing yet
 *   charge << 16 | size    a message; size is a multiple of 8
 *   chunk | 1              continue in that chunk */
#ifndef PORTS_QUEUE_H
#define PORTS_QUEUE_H

#include "base/arithmetic.h"
#include "heap/object.h"
#include "ports/message/message.h"
#include <string.h>

typedef struct queue_writer {
    uint64_t *tail; /* the zero word */
    uint64_t *end;  /* of tail's chunk */
} queue_writer;

typedef struct queue_reader {
    uint64_t *head;
    struct queue_chunk *chunk; /* that head is in; NULL while it is at the stub */
} queue_reader;

/* What both ends use, once for each chunk. */
typedef struct queue_store {
    uint64_t stub;              /* the zero word of a queue that has no chunk */
    struct queue_chunk *cached; /* a stack: the reader pushes, the writer pops */
    uint32_t cached_count;
    uint32_t next_bytes; /* the writer's */
} queue_store;

enum { QUEUE_JUMP = 1, QUEUE_CHARGE_SHIFT = 16, QUEUE_PREFETCH_BYTES = 768, CACHE_LINE_BYTES = 64 };

void queue_init(queue_writer *, queue_reader *, queue_store *);

/* With the writer locked out and nothing left to read: frees every chunk. The queue stays usable.
 */
void queue_reset(queue_writer *, queue_reader *, queue_store *);

/* Frees the chunks that the calling thread has cached. */
void queue_flush_cache(void);

bool queue_grow(queue_writer *, queue_store *, size_t word_count);
void queue_jump(queue_reader *, queue_store *, uint64_t header);

static inline size_t queue_entry_size(uint64_t header) { return (uint16_t)header; }
static inline size_t queue_get_charged_bytes(uint64_t header) {
    return header >> QUEUE_CHARGE_SHIFT;
}

/* Returns false if memory is short. */
static inline bool queue_write(queue_writer *writer, queue_store *store, const void *image,
                               size_t size, size_t charged_bytes) {
    size_t word_count = 1 + size / sizeof(uint64_t);
    if (unlikely((size_t)(writer->end - writer->tail) <= word_count) &&
        !queue_grow(writer, store, word_count + 1))
        return false;
    uint64_t *entry = writer->tail;
    writer->tail = entry + word_count;
    entry[word_count] = 0;
    /* The reader's cache holds the lines ahead, so prefetch them for the later entries. */
    size_t prefetch_end = min_u64((size_t)(writer->end - entry) * sizeof(uint64_t),
                                  QUEUE_PREFETCH_BYTES + min_u64(size + 1, QUEUE_PREFETCH_BYTES));
    for (size_t offset = QUEUE_PREFETCH_BYTES; offset < prefetch_end; offset += CACHE_LINE_BYTES)
        ck_pr_rfo((const char *)entry + offset);
    copy_words(entry + 1, image, size);
    /* Pairs with the acquire in queue_peek. */
    store_release(entry, (uint64_t)charged_bytes << QUEUE_CHARGE_SHIFT | size);
    return true;
}

/* The header of the next message, whose image is at head + 1, or 0. */
static inline uint64_t queue_peek(queue_reader *reader, queue_store *store) {
    uint64_t header = load_acquire(reader->head);
    while (unlikely(header & QUEUE_JUMP)) {
        queue_jump(reader, store, header);
        header = load_acquire(reader->head);
    }
    return header;
}

static inline void queue_advance(queue_reader *reader, uint64_t header) {
    reader->head += 1 + queue_entry_size(header) / sizeof(uint64_t);
}

#endif
