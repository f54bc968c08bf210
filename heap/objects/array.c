/* Copies, slices and sorts arrays. */
#include "heap/objects/array.h"

#include "heap/allocate.h"
#include "heap/gc/barrier.h"
#include "heap/objects/contents.h"
#include "heap/type.h"

cay_array *cay_try_array_new(size_t length) {
    return allocate_sequence(CAY_SHAPE_ARRAY_, length, true, true);
}

void cay_array_copy(cay_array *to, size_t to_index, const cay_array *from, size_t from_index,
                    size_t count) {
    EXPECT_TYPE(cay_array, to);
    EXPECT_TYPE(cay_array, from);
    check_range(__func__, to, to_index, count);
    check_range(__func__, from, from_index, count);
    barrier_copy(object_slots(to) + to_index, object_slots(from) + from_index, count);
    cay_keep(to);
    cay_keep(from);
}

cay_array *array_slice(const cay_array *array, size_t start, size_t length) {
    cay_array *copy = cay_array_new(length);
    cay_array_copy(copy, 0, array, start, length);
    return copy;
}

/* The sort orders indexes, in a bytes object, since the values may move whenever `compare` runs.
 * So it needs no barrier, and leaves the array alone until it has finished. */
typedef struct sorter {
    void *const *values;
    cay_compare_fn compare;
    void *context;
} sorter;

enum { CACHED_RUN = 4096 }; /* sorted first, while their values are in the cache */

static inline bool precedes(const sorter *s, size_t a, size_t b) {
    return s->compare(s->values[a], s->values[b], s->context) < 0;
}

/* Two loads lie between an index and what `compare` reads, and each is fetched ahead. */
static inline void prefetch_ahead(const sorter *s, const size_t *next, const size_t *end) {
    enum { OBJECT_AHEAD = 6, SLOT_AHEAD = 12 };
    if (end - next <= SLOT_AHEAD) return;
    __builtin_prefetch(&s->values[next[SLOT_AHEAD]]);
    __builtin_prefetch(s->values[next[OBJECT_AHEAD]]);
}

static void merge_runs(const sorter *s, const size_t *left, const size_t *middle, const size_t *end,
                       size_t *out) {
    const size_t *const first = left, *right = middle;
    if (right < end && (end - left < 16 || precedes(s, *right, right[-1]))) {
        while (left < middle && right < end) {
            bool take_right = precedes(s, *right, *left);
            *out++ = take_right ? *right : *left;
            right += take_right;
            left += !take_right;
            if (end - first > CACHED_RUN) prefetch_ahead(s, take_right ? right : left, end);
        }
    }
    while (left < middle) *out++ = *left++;
    while (right < end) *out++ = *right++;
}

/* Merges runs of `width` and up, within [first, end), until they reach `last_width`. Returns which
 * of the two buffers then holds them. */
static size_t merge_passes(const sorter *s, size_t *const buffers[2], size_t from, size_t first,
                           size_t end, size_t width, size_t last_width) {
    for (; width < last_width; width *= 2, from = !from)
        for (size_t start = first; start < end; start += 2 * width)
            merge_runs(s, buffers[from] + start, buffers[from] + min_u64(start + width, end),
                       buffers[from] + min_u64(start + 2 * width, end), buffers[!from] + start);
    return from;
}

void cay_array_sort(cay_array *array, cay_compare_fn compare, void *context) {
    EXPECT_MUTABLE(cay_array, array);
    size_t length = cay_length(array);
    if (length < 2) return;
    size_t *indexes =
        allocate_sequence(CAY_SHAPE_BYTES_, 2 * length * sizeof(size_t), false, false);
    size_t *const buffers[2] = {indexes, indexes + length};
    for (size_t i = 0; i < length; i++) indexes[i] = i;
    sorter s = {object_slots(array), compare, context};
    size_t sorted = 0, run = min_u64(CACHED_RUN, length);
    for (size_t first = 0; first < length; first += run)
        sorted = merge_passes(&s, buffers, 0, first, min_u64(first + run, length), 1, run);
    size_t *order = buffers[merge_passes(&s, buffers, sorted, 0, length, run, length)];

    /* Nothing moves from here on, so the values can wait in the bytes. */
    void **values = (void **)(void *)order;
    for (size_t i = 0; i < length; i++) values[i] = s.values[order[i]];
    for (size_t i = 0; i < length; i++) store_reference(&object_slots(array)[i], values[i]);
    cay_keep(indexes);
    cay_keep(array);
}
