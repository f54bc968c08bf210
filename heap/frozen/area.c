/* Places areas in segments. A large area has a segment to itself. Small ones share a slab of equal
 * slots, each with a reference count of its own, so that no value keeps its neighbours alive. */
#include "heap/frozen/area.h"

#include "base/arithmetic.h"
#include "base/lock.h"
#include "heap/fork.h"
#include "heap/gc/finalizer.h"
#include <stdlib.h>

constexpr unsigned MIN_SLOT_SHIFT = 5;
constexpr unsigned MAX_SLOT_SHIFT = 15;

typedef struct segment {
    list_node link;    /* among all segments */
    list_node partial; /* among the slabs of its size with a free slot and no writer */
    extent memory;
    unsigned slot_shift; /* 0 for a large area */
    size_t capacity, initialised_count, used_count;
    frozen_area *first_free;
    bool has_writer; /* one thread at a time changes a slab's protection */
    frozen_area areas[];
} segment;

static word_lock lock;
static list_node segments = {&segments, &segments};
static list_node partial_slabs[MAX_SLOT_SHIFT + 1];

static granule *get_granule(size_t offset) { return &frozen_granules[offset / GRANULE_BYTES]; }

static segment *get_segment(const frozen_area *area) {
    return get_granule((uintptr_t)area->start - frozen_range.start)->segment;
}

frozen_area *area_find(const void *pointer) {
    size_t key = area_get_key(pointer);
    segment *owner = get_granule(key)->segment;
    return &owner->areas[key % GRANULE_BYTES >> owner->slot_shift];
}

bool area_is_retained(const void *value) {
    bool is_retained = false;
    word_lock_acquire(&lock);
    for (const list_node *link = segments.next; link != &segments; link = link->next) {
        const segment *candidate = LIST_ITEM(link, segment, link);
        size_t offset = (uintptr_t)value - 1 - (uintptr_t)candidate->memory.start;
        if (offset >= candidate->memory.bytes) continue;
        size_t index = candidate->slot_shift ? offset >> candidate->slot_shift : 0;
        is_retained = index < candidate->initialised_count &&
                      load_acquire(&candidate->areas[index].retain_count);
    }
    word_lock_release(&lock);
    return is_retained;
}

static list_node *get_partial_slabs(unsigned shift) {
    if (!partial_slabs[shift].next) list_init(&partial_slabs[shift]);
    return &partial_slabs[shift];
}

static segment *create_segment(size_t bytes, unsigned shift) {
    size_t capacity = shift ? GRANULE_BYTES >> shift : 1;
    segment *created = malloc(sizeof *created + capacity * sizeof(frozen_area));
    if (!created) return nullptr;
    *created =
        (segment){.memory = extent_allocate(bytes), .slot_shift = shift, .capacity = capacity};
    if (!created->memory.start) {
        free(created);
        return nullptr;
    }
    granule *first = get_granule((uintptr_t)created->memory.start - frozen_range.start);
    first->segment = created;
    uint32_t layout = shift ? shift : GRANULE_SHIFTS + (uint32_t)(first - frozen_granules);
    for (size_t i = 0; i < created->memory.bytes / GRANULE_BYTES; i++)
        store_relaxed(&first[i].layout, layout);
    return created;
}

static void destroy_segment(segment *unused) {
    extent_free(unused->memory);
    free(unused);
}

/* Requires the lock, and releases it. Lists a segment as partial, or destroys it if it is empty.
 * The only partial slab of a size is kept, as the next small value would need another. */
static void update_segment_and_unlock(segment *changed) {
    if (changed->partial.next) list_remove(&changed->partial);
    list_node *partial = get_partial_slabs(changed->slot_shift);
    bool unused = !changed->used_count && (!changed->slot_shift || !list_is_empty(partial));
    if (unused)
        list_remove(&changed->link);
    else if (changed->used_count < changed->capacity && !changed->has_writer)
        list_append(partial, &changed->partial);
    word_lock_release(&lock);
    if (unused) destroy_segment(changed);
}

static void free_area(frozen_area *area, bool is_writer) {
    for (size_t i = 0; area->buffers && area->buffers[i]; i++)
        resource_handle_free(area->buffers[i]);
    free((void *)area->buffers);
    segment *owner = get_segment(area);
    word_lock_acquire(&lock);
    area->next_free = owner->first_free;
    owner->first_free = area;
    owner->used_count--;
    if (is_writer) owner->has_writer = false;
    update_segment_and_unlock(owner);
}

/* A large area's whole extent changes protection, so that no huge page is split. */
static bool set_writable(const frozen_area *area, bool writable) {
    const segment *owner = get_segment(area);
    return extent_set_writable(area->start, owner->slot_shift ? area->bytes : owner->memory.bytes,
                               writable);
}

/* Requires the lock. */
static frozen_area *acquire_slot(segment *owner, size_t bytes) {
    frozen_area *area = owner->first_free;
    if (area)
        owner->first_free = area->next_free;
    else
        area = &owner->areas[owner->initialised_count++];
    owner->used_count++;
    owner->has_writer = true;
    size_t offset = (size_t)(area - owner->areas) << owner->slot_shift;
    *area = (frozen_area){.start = owner->memory.start + offset, .bytes = bytes};
    return area;
}

frozen_area *area_create(size_t bytes) {
    unsigned shift = (unsigned)max_u64(64 - (unsigned)__builtin_clzll(bytes - 1), MIN_SLOT_SHIFT);
    if (shift > MAX_SLOT_SHIFT) shift = 0;
    word_lock_acquire(&lock);
    list_node *partial = get_partial_slabs(shift);
    segment *owner;
    if (list_is_empty(partial)) {
        word_lock_release(&lock);
        if (!(owner = create_segment(bytes, shift))) return nullptr;
        word_lock_acquire(&lock);
        list_append(&segments, &owner->link);
    } else {
        owner = LIST_ITEM(list_pop_last(partial), segment, partial);
    }
    frozen_area *area = acquire_slot(owner, bytes);
    word_lock_release(&lock);
    if (set_writable(area, true)) return area;
    free_area(area, true);
    return nullptr;
}

bool area_seal(frozen_area *area, const void *root) {
    if (!set_writable(area, false) || !root) {
        free_area(area, true);
        return false;
    }
    segment *owner = get_segment(area);
    word_lock_acquire(&lock);
    area->root = root;
    store_relaxed(&area->reference_count, 1);
    owner->has_writer = false;
    update_segment_and_unlock(owner);
    return true;
}

void area_release(frozen_area *area, uint64_t count) {
    if (fetch_add(&area->reference_count, -count) == count) free_area(area, false);
}

void areas_visit(void (*visit)(const frozen_area *, void *context), void *context) {
    word_lock_acquire(&lock);
    for (const list_node *link = segments.next; link != &segments; link = link->next) {
        const segment *each = LIST_ITEM(link, segment, link);
        for (size_t i = 0; i < each->initialised_count; i++)
            if (load_relaxed(&each->areas[i].reference_count)) visit(&each->areas[i], context);
    }
    word_lock_release(&lock);
}

void areas_purge(void) {
    list_node unused;
    list_init(&unused);
    word_lock_acquire(&lock);
    for (list_node *link = segments.next, *next; link != &segments; link = next) {
        next = link->next;
        segment *each = LIST_ITEM(link, segment, link);
        if (each->used_count) continue;
        list_remove(&each->partial);
        list_remove(link);
        list_append(&unused, link);
    }
    word_lock_release(&lock);
    while (!list_is_empty(&unused))
        destroy_segment(LIST_ITEM(list_pop_first(&unused), segment, link));
    extent_purge_cache();
}

void areas_handle_fork(fork_phase phase) { fork_hold_lock(&lock, phase); }
