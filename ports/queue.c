/* Allocates and recycles the chunks of message queues. */
#include "ports/queue.h"

#include "base/thread_exit.h"
#include "heap/memory/process_limit.h"
#include <stdlib.h>

/* Chunks double from the minimum size to the maximum, which holds the largest image, so a quiet
 * port stays small. A queue recycles its chunks of the maximum size, and a thread those of the
 * minimum size, which a lightweight isolate gives up each time it parks. */
enum {
    MIN_CHUNK_BYTES = 256,
    MAX_CHUNK_BYTES = 2 * FLAT_MESSAGE_MAX_BYTES,
    MAX_CHUNKS_CACHED_BY_QUEUE = 32,
    MAX_CHUNKS_CACHED_BY_THREAD = 32
};

typedef struct queue_chunk {
    struct queue_chunk *next;
    size_t bytes;
    uint64_t words[];
} queue_chunk;

typedef struct chunk_cache {
    queue_chunk *chunks;
    size_t chunk_count;
    thread_exit_hook exit_hook;
} chunk_cache;

static thread_local chunk_cache cache;

static void free_chunks(queue_chunk **chunks) {
    for (queue_chunk *chunk; (chunk = *chunks); process_memory_free(MEMORY_QUEUED, chunk))
        *chunks = chunk->next;
}

void queue_flush_cache(void) {
    free_chunks(&cache.chunks);
    cache.chunk_count = 0;
}

static void release_chunk(queue_chunk *chunk) {
    if (chunk->bytes == MIN_CHUNK_BYTES && cache.chunk_count < MAX_CHUNKS_CACHED_BY_THREAD &&
        thread_exit_register(&cache.exit_hook, queue_flush_cache)) {
        chunk->next = cache.chunks;
        cache.chunks = chunk;
        cache.chunk_count++;
    } else {
        process_memory_free(MEMORY_QUEUED, chunk);
    }
}

void queue_init(queue_writer *writer, queue_reader *reader, queue_store *store) {
    *store = (queue_store){.next_bytes = MIN_CHUNK_BYTES};
    *writer = (queue_writer){.tail = &store->stub, .end = &store->stub + 1};
    *reader = (queue_reader){.head = &store->stub};
}

void queue_reset(queue_writer *writer, queue_reader *reader, queue_store *store) {
    if (!reader->chunk) return;
    release_chunk(reader->chunk);
    free_chunks(&store->cached);
    queue_init(writer, reader, store);
}

static queue_chunk *acquire_chunk(queue_store *store, size_t word_count) {
    /* There is one popper at a time, so the stack cannot suffer from ABA. */
    queue_chunk *chunk = load_acquire(&store->cached);
    while (chunk && !compare_exchange(&store->cached, &chunk, chunk->next)) continue;
    if (chunk) {
        fetch_add(&store->cached_count, -1);
        return chunk;
    }
    size_t bytes = store->next_bytes;
    while (bytes < sizeof *chunk + word_count * sizeof(uint64_t)) bytes *= 2;
    if (bytes == MIN_CHUNK_BYTES && cache.chunk_count) {
        chunk = cache.chunks;
        cache.chunks = chunk->next;
        cache.chunk_count--;
    } else {
        chunk = process_memory_malloc(MEMORY_QUEUED, bytes);
    }
    if (!chunk) return nullptr;
    chunk->bytes = bytes;
    store->next_bytes = bytes < MAX_CHUNK_BYTES ? 2 * bytes : bytes;
    return chunk;
}

bool queue_grow(queue_writer *writer, queue_store *store, size_t word_count) {
    queue_chunk *chunk = acquire_chunk(store, word_count);
    if (!chunk) return false;
    chunk->words[0] = 0;
    /* Pairs with the acquire in queue_peek. The old chunk is the reader's from here on. */
    store_release(writer->tail, (uintptr_t)chunk | QUEUE_JUMP);
    writer->tail = chunk->words;
    writer->end = (uint64_t *)chunk + chunk->bytes / sizeof(uint64_t);
    return true;
}

void queue_jump(queue_reader *reader, queue_store *store, uint64_t header) {
    queue_chunk *finished = reader->chunk;
    reader->chunk = (queue_chunk *)(uintptr_t)(header - QUEUE_JUMP);
    reader->head = reader->chunk->words;
    if (!finished) return;
    if (finished->bytes == MAX_CHUNK_BYTES &&
        load_relaxed(&store->cached_count) < MAX_CHUNKS_CACHED_BY_QUEUE) {
        fetch_add(&store->cached_count, 1);
        finished->next = load_relaxed(&store->cached);
        while (!compare_exchange(&store->cached, &finished->next, finished)) continue;
    } else {
        release_chunk(finished);
    }
}
