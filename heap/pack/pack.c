/* Packs a heap: finds its precise roots, evacuates what they reach, and stores the result. */
#include "heap/pack/pack.h"

#include "heap/frozen/frozen.h"
#include "heap/pack/evacuate.h"
#include "heap/pack/extras.h"
#include <stdlib.h>

/* A root may point anywhere into its object. */
typedef struct root {
    void **slot;
    void *object;
    size_t offset;
} root;

typedef struct root_list {
    size_t count;
    root items[2 * MAX_PACKED_CONTEXTS];
} root_list;

/* Objects that are not yet committed are in no bitmap, but lie one after another. */
static inline void *find_object(const heap *h, const char *pointer) {
    uintptr_t start = (uintptr_t)h->mutator.start;
    if ((uintptr_t)pointer - 1 - start >= (uintptr_t)cay_current_.top - start)
        return heap_owns_tag(h, tag_of(pointer)) ? block_find_object(block_of(pointer), pointer)
                                                 : nullptr;
    char *header = h->mutator.start;
    for (char *next; (next = header + header_bytes(*header_of(header + WORD_BYTES))) < pointer;)
        header = next;
    return header + WORD_BYTES;
}

static inline void add_root(heap *h, root_list *roots, void **slot) {
    void *object = find_object(h, *slot);
    if (object)
        roots->items[roots->count++] = (root){slot, object, (char *)*slot - (char *)object};
    else if (unlikely(is_frozen_pointer(*slot)))
        frozen_mark(h, *slot);
}

/* The pinned roots come first. Returns how many those are. */
static inline size_t find_roots(heap *h, const context_slots *contexts, root_list *roots) {
    /* find_object walks only the current hole. */
    if (unlikely(h->mutator.filled_bytes || h->medium.block)) heap_commit_allocated(h);
    roots->count = 0;
    for (size_t i = 0; i < contexts->count; i++) add_root(h, roots, contexts->slots[i]);
    if (unlikely(h->soft_limit.context)) add_root(h, roots, &h->soft_limit.context);
    size_t pinned_count = roots->count;
    if (h->roots.state) add_root(h, roots, &h->roots.state);
    for (size_t i = 0; i < h->roots.locals.count; i++)
        add_root(h, roots, &h->roots.locals.slots[i]);
    return pinned_count;
}

static inline pack_result resize(packed_heap *packed, size_t size) {
    if (likely(size <= packed->capacity && size >= packed->capacity / 2)) return PACK_DONE;
    /* A resident heap, whose `base` is NULL, only frees memory by being packed. */
    if (size > packed->capacity && packed->base &&
        !process_memory_admit(MEMORY_LIGHTWEIGHT, size - packed->capacity))
        return PACK_REFUSED;
    /* A block from malloc has 8 more than a multiple of 16 usable bytes. */
    size_t capacity = size ? size | 8 : 0;
    char *objects = capacity ? malloc(capacity) : nullptr;
    if (capacity && !objects) return size <= packed->capacity ? PACK_DONE : PACK_POSTPONED;
    free(packed->objects);
    process_memory_add(MEMORY_LIGHTWEIGHT, (ptrdiff_t)capacity - packed->capacity);
    packed->objects = objects;
    packed->capacity = (uint16_t)capacity;
    return PACK_DONE;
}

static inline pack_result check_packable(heap *h) {
    if (unlikely(heap_get_retain_count(h))) remote_release_drain(h);
    if (heap_get_retain_count(h) || h->roots.range_count) return PACK_PINNED;
    if (h->roots.locals.count >= MAX_PACKED_CONTEXTS - 1) return PACK_TOO_LARGE;
    /* Only a cycle calls `evict`, and a packed heap has none. */
    if (unlikely(h->soft_limit.evict) && h->finalizers.native_bytes > h->soft_limit.bytes)
        return PACK_TOO_LARGE;
    /* A GC worker may be reading the headers that evacuation overwrites. */
    return h->cycle.phase != GC_IDLE || h->soft_limit.due ? PACK_POSTPONED : PACK_DONE;
}

/* Most callbacks change only plain fields of their state. The objects then lie as they were
 * unpacked, and nothing that is newer can be reachable. */
static inline bool has_same_references(const packed_heap *packed) {
    for (size_t offset = WORD_BYTES; offset <= packed->size;) {
        void *const *before = object_slots(packed->objects + offset);
        void *const *after = object_slots(packed->base + offset);
        uint64_t header = *header_of(before);
        for (size_t i = 0, count = header_references(header); i < count; i++)
            if (before[i] != after[i] && (is_object(before[i]) || is_object(after[i])))
                return false;
        offset += header_bytes(header);
    }
    return true;
}

static inline bool has_same_roots(const heap *h, const packed_heap *packed) {
    const retain_set *retains = &h->retains;
    return h->roots.state == packed->state &&
           !(retains->contexts_changed | retains->totals[COUNT_PINS] |
             retains->totals[COUNT_RETAINS] | h->roots.range_count);
}

static inline void save_allocated_bytes(const heap *h, packed_heap *packed) {
    packed->allocated_bytes =
        h->stats.allocated_bytes + ((uintptr_t)cay_current_.top - (uintptr_t)h->mutator.start);
}

[[gnu::noinline]] static pack_result evacuate(heap *h, packed_heap *packed,
                                              context_finder *find_contexts) {
    pack_result result = check_packable(h);
    if (unlikely(result != PACK_DONE)) return result;
    context_slots contexts;
    if (unlikely(!find_contexts(h->owner, &contexts))) return PACK_TOO_LARGE;
    bool has_extras = heap_has_extras(h) || packed->extras;
    if (unlikely(has_extras)) {
        if (!extras_reserve(h, packed)) return PACK_POSTPONED;
        frozen_begin_packing(h);
    }
    root_list roots;
    size_t pinned_count = find_roots(h, &contexts, &roots);
    if (unlikely(pinned_count != heap_get_pin_count(h))) return PACK_PINNED;

    evacuation copy;
    evacuation_init(&copy, h);
    for (size_t i = 0; i < roots.count; i++)
        roots.items[i].object = evacuation_copy(&copy, roots.items[i].object);
    if (roots.count && unlikely(!evacuation_finish(&copy))) return PACK_TOO_LARGE;
    result = resize(packed, copy.size);
    if (unlikely(result != PACK_DONE)) {
        evacuation_undo(&copy);
        return result;
    }

    for (size_t i = 0; i < roots.count; i++) {
        const root *each = &roots.items[i];
        if (i < pinned_count) heap_unpin(h, *each->slot);
        *each->slot = (char *)each->object + each->offset;
        if (i < MAX_RECORDED_PINS) packed->pin_offsets[i] = (char *)*each->slot - copy.base;
    }
    if (copy.size) copy_words(packed->objects, copy.buffer, copy.size);
    packed->base = copy.base;
    packed->size = (uint16_t)copy.size;
    packed->state = h->roots.state;
    packed->pin_count = pinned_count;
    save_allocated_bytes(h, packed);
    if (unlikely(has_extras)) extras_save(h, packed->extras);
    /* Writing tombstones reads the headers, and no object is at a forwarding address yet. */
    if (unlikely(h->debug & DEBUG_DETECTS_STALE)) evacuation_undo(&copy);
    return PACK_DONE;
}

pack_result heap_pack(heap *h, packed_heap *packed, context_finder *find_contexts) {
    /* `base` is NULL for a resident heap, and `cause` is set once objects may have moved. */
    if (!packed->base || h->report.cause || packed->extras || !has_same_roots(h, packed) ||
        heap_has_extras(h) || !has_same_references(packed))
        return evacuate(h, packed, find_contexts);
    if (packed->size) copy_words(packed->objects, packed->base, packed->size);
    h->retains.inline_pin_count = 0;
    save_allocated_bytes(h, packed);
    return PACK_DONE;
}

void packed_heap_free(packed_heap *packed) {
    if (unlikely(packed->extras)) extras_free(packed->extras);
    if (packed->objects) process_memory_add(MEMORY_LIGHTWEIGHT, -(ptrdiff_t)packed->capacity);
    free(packed->objects);
    *packed = (packed_heap){};
}
