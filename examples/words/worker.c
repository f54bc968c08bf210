/* A worker reads ranges of files and counts their words. */
#include "words.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

enum {
    READ_BYTES = 64 << 10,
    STRIDE = 64,       /* bytes classified at once; the buffer has as many to spare */
    MAP_WORDS = 30000, /* a map is sent at this size, while it still fits the cache */
    MAX_WORDS = MAP_WORDS + READ_BYTES / 2 + 1, /* since its size is checked after each read */
};

/* Until it is sent, the map gives each word's index in `counts`, so counting needs no store to it.
 */
CAY_RECORD(counter, CAY_REF(cay_map, words), CAY_REF(cay_buffer, counts),
           CAY_REF(cay_bytes, buffer), CAY_FIELD(uint64_t, bytes_read));

#define get_counts(self) ((uint64_t *)(void *)cay_data((self)->counts))

/* Without branches, so that a loop over it is vectorised. */
static inline bool is_word_byte(uint8_t byte) {
    return ((uint8_t)((byte | 0x20) - 'a') < 26) | ((uint8_t)(byte - '0') < 10) | (byte == '_') |
           (byte >= 0x80);
}

/* Bit i says whether text[i] is part of a word. */
static inline uint64_t classify_bytes(const uint8_t *text) {
    uint8_t flags[STRIDE];
    for (int i = 0; i < STRIDE; i++) flags[i] = is_word_byte(text[i]);
    uint64_t bits = 0;
    for (int i = 0; i < STRIDE; i += 8) {
        uint64_t eight;
        memcpy(&eight, flags + i, 8);
        /* The product gathers the low bit of each byte in its top byte. */
        bits |= (le64toh(eight) * UINT64_C(0x0102040810204080)) >> 56 << i;
    }
    return bits;
}

static void *add_word(cay_map *words, const uint8_t *word, size_t length) {
    void *index = cay_from_int((int64_t)cay_length(words));
    cay_map_set(words, cay_string_from(word, length), index);
    return index;
}

static void send_counts(counter *self) {
    uint64_t *counts = get_counts(self), position = 0;
    for (void *word, *index; cay_map_next(self->words, &position, &word, &index);)
        cay_map_set(self->words, word, cay_from_int((int64_t)counts[cay_to_int(index)]));
    memset(counts, 0, cay_length(self->words) * sizeof *counts);
    send_to_main(self->words);
    cay_set(self, words, cay_map_new());
}

/* Counts the first `length` bytes of `text`, the buffer's data. They end with a whole word. */
static void count_words(counter *self, uint8_t *text, size_t length) {
    uint8_t after[STRIDE];
    memcpy(after, text + length, STRIDE);
    memset(text + length, 0, STRIDE);
    cay_map *words = self->words;
    uint64_t *counts = get_counts(self), carry = 0;
    size_t start = 0;
    for (size_t offset = 0; offset <= length; offset += STRIDE) {
        uint64_t inside = classify_bytes(text + offset), before = inside << 1 | carry;
        uint64_t starts = inside & ~before, ends = before & ~inside;
        /* A word that began in an earlier stride has the first end. */
        for (bool open = carry; ends; ends &= ends - 1, open = false) {
            if (!open) {
                start = offset + __builtin_ctzll(starts);
                starts &= starts - 1;
            }
            size_t size = offset + __builtin_ctzll(ends) - start;
            void *index = cay_map_get_chars(words, text + start, size);
            counts[cay_to_int(index ? index : add_word(words, text + start, size))]++;
        }
        if (starts) start = offset + __builtin_ctzll(starts);
        carry = inside >> 63;
    }
    memcpy(text + length, after, STRIDE);
    if (cay_length(words) >= MAP_WORDS) send_counts(self);
}

static size_t get_leading_word_length(const uint8_t *text, size_t length) {
    size_t size = 0;
    while (size < length && is_word_byte(text[size])) size++;
    return size;
}

static size_t get_trailing_word_length(const uint8_t *text, size_t length) {
    size_t size = 0;
    while (size < length && is_word_byte(text[length - 1 - size])) size++;
    return size;
}

/* Makes space for one more read after the first `carried_bytes` bytes. */
static void grow_buffer(counter *self, size_t carried_bytes) {
    if (carried_bytes + READ_BYTES + STRIDE <= cay_length(self->buffer)) return;
    cay_bytes *larger = cay_bytes_new(2 * cay_length(self->buffer));
    memcpy(cay_data(larger), cay_data(self->buffer), carried_bytes);
    cay_set(self, buffer, larger);
}

/* Returns 0 or an errno. */
static int count_range(counter *self, int file, const file_range *range) {
    uint8_t previous = 0;
    if (range->start > 0 && pread(file, &previous, 1, range->start - 1) < 0) return errno;
    bool skipping = is_word_byte(previous); /* over the end of a word that is an earlier range's */
    size_t carried_bytes = 0;               /* bytes of an unfinished word, at the buffer's start */
    int error = 0;
    for (int64_t offset = range->start; offset < range->end || carried_bytes;) {
        grow_buffer(self, carried_bytes);
        uint8_t *buffer = cay_data(self->buffer), *input = buffer + carried_bytes;
        int64_t remaining = range->end - offset;
        ssize_t read_length = pread(
            file, input, remaining > 0 && remaining < READ_BYTES ? remaining : READ_BYTES, offset);
        if (read_length < 0) error = errno;
        if (read_length <= 0) break;
        size_t size = read_length;
        offset += read_length;
        if (remaining <= 0) { /* past the end, only to finish the word */
            size_t more = get_leading_word_length(input, size);
            carried_bytes += more;
            if (more < size) break;
            continue;
        }
        self->bytes_read += size;
        if (skipping) {
            size_t skipped = get_leading_word_length(input, size);
            memset(input, 0, skipped);
            skipping = skipped == size;
        }
        size_t unfinished = get_trailing_word_length(input, size);
        if (unfinished == size) {
            carried_bytes += size;
            continue;
        }
        count_words(self, buffer, carried_bytes + size - unfinished);
        memmove(buffer, input + size - unfinished, unfinished);
        carried_bytes = unfinished;
    }
    if (carried_bytes) count_words(self, cay_data(self->buffer), carried_bytes);
    return error;
}

static void count_batch(counter *self, const file_range *batch) {
    for (const file_range *range = batch; range; range = range->next) {
        /* If the file has just become a FIFO, opening it must not wait. */
        int file = open_path(range->path, O_RDONLY | O_NONBLOCK | O_NOCTTY);
        int error = file < 0 ? errno : count_range(self, file, range);
        if (file >= 0) close(file);
        if (error) report_path_error(range->path, strerror(error));
    }
    progress *done = cay_new(progress);
    done->bytes_read = self->bytes_read;
    self->bytes_read = 0;
    send_to_main(done);
}

void worker_start(void *arguments) {
    cay_port walker = ((worker_arguments *)arguments)->walker;
    counter *self = cay_new(counter);
    cay_set(self, words, cay_map_new());
    cay_set(self, counts, cay_buffer_new(MAX_WORDS * sizeof(uint64_t)));
    cay_set(self, buffer, cay_bytes_new(2 * READ_BYTES));
    void *batch;
    cay_status status;
    while ((status = cay_call_wait(walker, NULL, CAY_FOREVER, &batch)) == CAY_OK)
        count_batch(self, batch);
    if (status != CAY_CLOSED) require_ok(status);
    send_counts(self);
    send_to_main(isolate_stats_new());
}
