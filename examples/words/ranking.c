/* A run is a buffer of sorted ranks, then a rank of zero, then the ranks' words. A buffer never
 * moves, so plain pointers into it are good for as long as the ranking lists it. Merging then reads
 * each run from start to end, where the map's strings lie all over the heap. */
#include "ranking.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

enum { RUN_LENGTH = 2048, CHUNK_LINES = 2048 };

/* `prefix` is the word's first eight bytes, big-endian, which settle most comparisons. */
typedef struct rank {
    uint64_t count, prefix;
    cay_span word;
} rank;

CAY_RECORD(ranking, CAY_REF(cay_map, counts), CAY_FIELD(uint64_t, position),
           CAY_REF(cay_list, runs),
           CAY_REF(cay_bytes, heads), /* a binary heap of pointers to each run's next rank */
           CAY_FIELD(size_t, head_count),
           CAY_RAW(const rank *, cutoff), /* no rank after this one is printed */
           CAY_FIELD(uint64_t, remaining_count));

#define get_heads(self) ((const rank **)(void *)cay_data((self)->heads))

/* No word holds a zero byte, so one that is padded with zeros sorts before its extensions. */
static rank make_rank(uint64_t count, cay_span word) {
    uint64_t prefix = 0;
    memcpy(&prefix, word.bytes, word.length < sizeof prefix ? word.length : sizeof prefix);
    return (rank){count, be64toh(prefix), word};
}

static inline bool ranks_before(const rank *a, const rank *b) {
    if (a->count != b->count) return a->count > b->count;
    if (a->prefix != b->prefix) return a->prefix < b->prefix;
    bool shorter = a->word.length < b->word.length;
    int order = memcmp(a->word.bytes, b->word.bytes, (shorter ? a : b)->word.length);
    return order ? order < 0 : shorter;
}

/* No two words are equal. */
static int compare_ranks(const void *a, const void *b) { return ranks_before(a, b) ? -1 : a != b; }

/* Inserts `head` at the empty slot `index` of the binary heap, or above it. */
static void sift_up(const rank **heads, size_t index, const rank *head) {
    for (; index && ranks_before(head, heads[(index - 1) / 2]); index = (index - 1) / 2)
        heads[index] = heads[(index - 1) / 2];
    heads[index] = head;
}

/* A run's next rank usually belongs near the bottom, so the empty slot sinks all the way first. */
static const rank *pop_first(ranking *self) {
    const rank **heads = get_heads(self), *first = heads[0];
    const rank *next = first[1].count ? first + 1 : heads[--self->head_count];
    size_t index = 0;
    for (size_t child = 1; child < self->head_count; index = child, child = 2 * index + 1) {
        if (child + 1 < self->head_count) child += ranks_before(heads[child + 1], heads[child]);
        heads[index] = heads[child];
    }
    sift_up(heads, index, next);
    __builtin_prefetch(first + 2);
    __builtin_prefetch(first->word.bytes);
    return first;
}

static void add_run(ranking *self, const rank *sorted, size_t length) {
    size_t bytes = (length + 1) * sizeof(rank);
    for (size_t i = 0; i < length; i++) bytes += sorted[i].word.length;
    cay_buffer *buffer = cay_buffer_new(bytes);
    cay_list_push(self->runs, buffer);
    rank *run = (void *)cay_data(buffer);
    char *text = (char *)(run + length + 1);
    for (size_t i = 0; i < length; text += sorted[i++].word.length) {
        run[i] = sorted[i];
        run[i].word.bytes = memcpy(text, sorted[i].word.bytes, sorted[i].word.length);
    }
    if (length == self->remaining_count) self->cutoff = &run[length - 1];
    sift_up(get_heads(self), self->head_count++, run);
}

ranking *ranking_new(cay_map *counts, uint64_t top) {
    ranking *self = cay_new(ranking);
    cay_set(self, counts, counts);
    cay_set(self, runs, cay_list_new());
    cay_set(self, heads, cay_bytes_new((cay_length(counts) / RUN_LENGTH + 1) * sizeof(void *)));
    self->remaining_count = top;
    return self;
}

/* These arrays on the stack pin the words. */
bool ranking_sort(ranking *self) {
    void *words[RUN_LENGTH], *counts[RUN_LENGTH];
    rank ranks[RUN_LENGTH];
    size_t word_count = 0, length = 0;
    while (word_count < RUN_LENGTH &&
           cay_map_next(self->counts, &self->position, &words[word_count], &counts[word_count]))
        __builtin_prefetch(words[word_count++]);
    for (size_t i = 0; i < word_count; i++) {
        ranks[length] = make_rank(cay_to_int(counts[i]), to_span(words[i]));
        length += !self->cutoff || ranks_before(&ranks[length], self->cutoff);
    }
    qsort(ranks, length, sizeof *ranks, compare_ranks);
    if (length)
        add_run(self, ranks, length < self->remaining_count ? length : self->remaining_count);
    return word_count == RUN_LENGTH;
}

static size_t get_line_length(const rank *line) {
    size_t digits = 1;
    for (uint64_t rest = line->count; rest >= 10; rest /= 10) digits++;
    return digits + line->word.length + 2;
}

/* Writes backwards from `end`, and returns where the line starts. */
static uint8_t *write_line(uint8_t *end, const rank *line) {
    *--end = '\n';
    end -= line->word.length;
    memcpy(end, line->word.bytes, line->word.length);
    *--end = ' ';
    for (uint64_t rest = line->count; rest; rest /= 10) *--end = '0' + rest % 10;
    return end;
}

cay_buffer *ranking_next(ranking *self) {
    const rank *lines[CHUNK_LINES];
    size_t count = 0, bytes = 0;
    for (; count < CHUNK_LINES && self->remaining_count && self->head_count;
         count++, self->remaining_count--) {
        lines[count] = pop_first(self);
        bytes += get_line_length(lines[count]);
    }
    if (!count) return NULL;
    cay_buffer *chunk = cay_buffer_new(bytes);
    for (uint8_t *end = cay_data(chunk) + bytes; count;) end = write_line(end, lines[--count]);
    cay_keep(self);
    return chunk;
}
