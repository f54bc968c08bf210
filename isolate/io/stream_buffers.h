/* A stream's unconsumed input and unwritten output. The functions that return a bool return false
 * when memory is short, and then change nothing. */
#ifndef ISOLATE_IO_STREAM_BUFFERS_H
#define ISOLATE_IO_STREAM_BUFFERS_H

#include "isolate/isolate.h"
#include <sys/uio.h>

/* Reads go into a scratch buffer that each thread caches, so an idle stream has no buffer. */
constexpr size_t INPUT_SCRATCH_BYTES = 64 << 10;
char *input_scratch_acquire(void); /* nullptr if memory is short */
void input_scratch_release(char *scratch);
void input_scratch_free(void);

/* The input is memory[start] up to memory[start + length]. The zero value is empty. */
typedef struct read_buffer {
    char *memory;
    size_t start, length, capacity;
} read_buffer;

static inline cay_span read_buffer_get_span(const read_buffer *buffer) {
    return (cay_span){buffer->length ? buffer->memory + buffer->start : "", buffer->length};
}

[[nodiscard]] bool read_buffer_append(read_buffer *, const char *bytes, size_t length);
void read_buffer_consume(read_buffer *, size_t length);
void read_buffer_clear(read_buffer *);

typedef enum chunk_kind : uint8_t { CHUNK_COPY, CHUNK_OBJECT, CHUNK_BUFFER, CHUNK_FILE } chunk_kind;

typedef struct write_chunk {
    struct write_chunk *next;
    const char *bytes; /* nullptr for a file */
    size_t length;
    chunk_kind kind;
    int fd; /* CHUNK_FILE: owned, or -1 while an I/O job has it */
    union {
        size_t available; /* CHUNK_COPY: the capacity of `copy` after the bytes */
        void *object;     /* CHUNK_OBJECT: pinned */
        cay_claim *claim; /* CHUNK_BUFFER */
        uint64_t offset;  /* CHUNK_FILE */
    };
    char copy[];
} write_chunk;

/* An empty CHUNK_COPY, to be released with free unless it is queued; or nullptr. Any thread. */
write_chunk *write_chunk_new(size_t capacity);

/* The zero value is empty. */
typedef struct write_queue {
    write_chunk *first, *last;
    size_t length;      /* of all chunks */
    size_t file_length; /* of the CHUNK_FILE chunks */
} write_queue;

/* If the bytes belong to `object`, which may be nullptr, it holds that instead of copying them. */
[[nodiscard]] bool write_queue_append(write_queue *, const char *bytes, size_t length,
                                      const void *object);

/* Takes ownership of `fd` if it succeeds. */
[[nodiscard]] bool write_queue_append_file(write_queue *, int fd, uint64_t offset, size_t length);

/* The first chunk is a file: replaces its first bytes with `segment`, which holds them. */
void write_queue_insert_segment(write_queue *, write_chunk *segment);

/* Describes the chunks before the first file, and returns how many. */
int write_queue_peek(const write_queue *, struct iovec *segments, int max_count);

/* Removes bytes that write_queue_peek has described. */
void write_queue_consume(write_queue *, size_t length);

/* Copies the pinned objects, so that any thread can take the queue over or clear it. */
[[nodiscard]] bool write_queue_copy_objects(write_queue *);

void write_queue_clear(write_queue *);

#endif
