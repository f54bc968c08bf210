/* Lists: ring buffers over one chunk that doubles, or over a spine of full-sized chunks.
 *
 * Any allocation can run the soft-limit callback, which may change the list. So each step of growth
 * allocates first, is abandoned if the list has changed, and is followed by a new check. */
#include "heap/objects/list.h"

#include "heap/allocate.h"
#include "heap/gc/barrier.h"
#include "heap/objects/clone.h"
#include "heap/type.h"

enum { MIN_CAPACITY = 4, MIN_SPINE_LENGTH = 4, MAX_EMPTY_CAPACITY = 64 * CAY_LIST_CHUNK_ };

static bool has_spine(const cay_list *list) { return list->mask_ >= CAY_LIST_CHUNK_; }

static size_t get_capacity(const cay_list *list) { return list->storage_ ? list->mask_ + 1 : 0; }

/* `position` counts from the start of the ring, and may be outside it. */
static void **get_chunk_slot(const cay_list *list, size_t position) {
    return &object_slots(list->storage_)[(position & list->mask_) / CAY_LIST_CHUNK_];
}

static void *allocate_chunk(size_t capacity) {
    return allocate_builtin(type_identity(CAY_SHAPE_RECORD_, TYPE_LIST_CHUNK),
                            capacity * WORD_BYTES, capacity);
}

/* The number of values from `index` that are adjacent in memory. */
static size_t get_run_length(const cay_list *list, size_t index) {
    size_t chunk_mask = list->mask_ % CAY_LIST_CHUNK_;
    return min_u64(chunk_mask + 1 - ((list->head_ + index) & chunk_mask), list->length_ - index);
}

/* A new chunk of `capacity` with the values of a list that has no spine, or NULL if it changed. */
static void *copy_into_chunk(const cay_list *list, size_t capacity) {
    const void *storage = list->storage_;
    void *chunk = allocate_chunk(capacity);
    if (list->storage_ != storage) return nullptr;
    for (size_t i = 0; i < list->length_; i++) object_slots(chunk)[i] = cay_list_get(list, i);
    return chunk;
}

static void replace_storage(cay_list *list, void *storage, size_t capacity, size_t head) {
    storage_discard(&list->storage_);
    store_reference(&list->storage_, storage);
    list->mask_ = capacity - 1;
    list->head_ = head;
}

static void grow_chunk(cay_list *list) {
    size_t capacity = get_capacity(list), new_capacity = max_u64(2 * capacity, MIN_CAPACITY);
    cay_array *spine = capacity == CAY_LIST_CHUNK_ ? cay_array_new(MIN_SPINE_LENGTH) : nullptr;
    if (get_capacity(list) != capacity) return;
    void *chunk = copy_into_chunk(list, min_u64(new_capacity, CAY_LIST_CHUNK_));
    if (!chunk) return;
    if (spine) {
        cay_array_set(spine, 0, chunk);
        replace_storage(list, spine, (size_t)MIN_SPINE_LENGTH * CAY_LIST_CHUNK_, 0);
    } else {
        replace_storage(list, chunk, new_capacity, 0);
    }
}

static void grow_spine(cay_list *list) {
    size_t capacity = get_capacity(list), spine_length = capacity / CAY_LIST_CHUNK_;
    cay_array *spine = cay_array_new(2 * spine_length);
    if (get_capacity(list) != capacity) return;
    for (size_t i = 0; i < spine_length; i++)
        store_unwatched(&object_slots(spine)[i],
                        *get_chunk_slot(list, list->head_ + i * CAY_LIST_CHUNK_));
    replace_storage(list, spine, 2 * capacity, list->head_ % CAY_LIST_CHUNK_);
}

static void add_chunk(cay_list *list, size_t index) {
    void *chunk = allocate_chunk(CAY_LIST_CHUNK_);
    if (!has_spine(list)) return;
    void **slot = get_chunk_slot(list, list->head_ + index);
    if (!*slot) store_reference(slot, chunk);
}

/* One step toward storage for a new value at `index`, which is the length or SIZE_MAX for the
 * front. Returns false if none was needed. A chunk's worth of a spine's ring stays free, so that
 * the two ends never share a chunk. */
static bool grow_for(cay_list *list, size_t index) {
    if (!has_spine(list)) {
        if (list->length_ < get_capacity(list)) return false;
        grow_chunk(list);
    } else if (list->length_ + CAY_LIST_CHUNK_ > list->mask_) {
        grow_spine(list);
    } else {
        if (*get_chunk_slot(list, list->head_ + index)) return false;
        add_chunk(list, index);
    }
    return true;
}

cay_list *cay_list_new(void) {
    return allocate_builtin(cay_list_cay_header_(), sizeof(cay_list), 1);
}

void cay_list_push(cay_list *list, void *value) {
    EXPECT_MUTABLE(cay_list, list);
    while (unlikely(grow_for(list, list->length_))) continue;
    cay_store_(cay_list_address_(list, list->length_++), value);
}

void cay_list_push_front(cay_list *list, void *value) {
    EXPECT_MUTABLE(cay_list, list);
    while (unlikely(grow_for(list, SIZE_MAX))) continue;
    list->head_ = (list->head_ - 1) & list->mask_;
    list->length_++;
    cay_store_(cay_list_address_(list, 0), value);
}

static void *take_value(cay_list *list, bool is_front, const char *call) {
    if (unlikely(!list->length_)) heap_raise(CAY_OUT_OF_RANGE, "%s: the list is empty", call);
    void *const *slot = cay_list_address_(list, is_front ? 0 : list->length_ - 1), *value = *slot;
    store_reference(slot, nullptr);
    list->length_--;
    list->head_ = (list->head_ + is_front) & list->mask_;
    return value;
}

/* Each end keeps the chunk that it has just left, so that pushing and popping at a boundary
 * allocates nothing, and drops the one beyond it: at `position`, unless the other end uses that. */
static void drop_chunk(cay_list *list, size_t position) {
    if (list->length_ + (size_t)2 * CAY_LIST_CHUNK_ <= get_capacity(list))
        store_reference(get_chunk_slot(list, position), nullptr);
}

static void release_if_empty(cay_list *list) {
    if (unlikely(!list->length_) && list->mask_ >= MAX_EMPTY_CAPACITY) cay_list_clear(list);
}

void *cay_list_pop(cay_list *list) {
    EXPECT_MUTABLE(cay_list, list);
    void *value = take_value(list, false, __func__);
    size_t end = list->head_ + list->length_;
    if (unlikely(end % CAY_LIST_CHUNK_ == 0) && has_spine(list))
        drop_chunk(list, end + CAY_LIST_CHUNK_);
    release_if_empty(list);
    return value;
}

void *cay_list_pop_front(cay_list *list) {
    EXPECT_MUTABLE(cay_list, list);
    void *value = take_value(list, true, __func__);
    if (unlikely(list->head_ % CAY_LIST_CHUNK_ == 0) && has_spine(list))
        drop_chunk(list, list->head_ - (size_t)2 * CAY_LIST_CHUNK_);
    release_if_empty(list);
    return value;
}

void cay_list_clear(cay_list *list) {
    EXPECT_MUTABLE(cay_list, list);
    storage_discard(&list->storage_);
    list->length_ = list->head_ = list->mask_ = 0;
}

cay_array *cay_list_to_array(const cay_list *list) {
    EXPECT_TYPE(cay_list, list);
    cay_array *array = nullptr;
    do array = cay_array_new(list->length_);
    while (cay_length(array) != list->length_);
    for (size_t i = 0, count; i < list->length_; i += count) {
        count = get_run_length(list, i);
        barrier_copy(object_slots(array) + i, cay_list_address_(list, i), count);
    }
    return array;
}

cay_list *list_slice(const cay_list *list, size_t start, size_t length) {
    cay_list *copy = cay_list_new();
    for (size_t i = start; i - start < length && i < list->length_; i++)
        cay_list_push(copy, cay_list_get(list, i));
    return copy;
}
