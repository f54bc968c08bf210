/* Registers and visits root slots. */
#include "heap/roots/slots.h"

#include "base/vector.h"
#include "heap/roots/object_finder.h"
#include "heap/state.h"
#include <string.h>

enum { COMPARED_SLOTS = 64 };

typedef struct slot_scan {
    heap *heap;
    uintptr_t mask, tag;
    object_visitor pin;
    void *context;
    object_finder finder;
} slot_scan;

static inline bool has_scanned_tag(const slot_scan *scan, const void *value) {
    if (unlikely(is_frozen_pointer(value))) frozen_mark(scan->heap, value);
    return (tag_of(value) & scan->mask) == scan->tag;
}

/* Returns whether `value` is the start of an object. An interior pointer may have the bits of an
 * integer or a double, which must not be changed, so its object is pinned. */
static bool pin_if_interior(slot_scan *scan, const void *value) {
    void *object = finder_find_object(&scan->finder, value);
    if (object && object != value) scan->pin(scan->context, object);
    return object == value;
}

/* Links the slots that await their update through `verified`, as an index plus one. */
static void classify_range(slot_scan *scan, root_range *range) {
    uintptr_t *last_link = &range->first_pending;
    for (size_t i = 0; i < range->count; i++) {
        if (scan->tag & TAG_YOUNG && i % COMPARED_SLOTS == 0 &&
            i + COMPARED_SLOTS <= range->count &&
            memcmp((void *)&range->slots[i], &range->verified[i],
                   COMPARED_SLOTS * sizeof(void *)) == 0) {
            i += COMPARED_SLOTS - 1;
            continue;
        }
        const void *value = range->slots[i];
        bool is_verified = (uintptr_t)value == range->verified[i];
        if (!has_scanned_tag(scan, value)) {
            if (!is_verified)
                range->verified[i] = is_immediate(value) && !tag_of(value) ? (uintptr_t)value : 0;
        } else if (is_verified ? is_object(value) : pin_if_interior(scan, value)) {
            *last_link = i + 1;
            last_link = &range->verified[i];
        } else {
            range->verified[i] = 0;
        }
    }
    *last_link = 0;
}

static void update_range(const root_range *range, slot_visitor update, void *context) {
    for (size_t link = range->first_pending; link;) {
        size_t i = link - 1;
        link = range->verified[i];
        update(context, &range->slots[i]);
        void *value = range->slots[i];
        range->verified[i] =
            is_object(value) && !(tag_of(value) & TAG_YOUNG) ? (uintptr_t)value : 0;
    }
}

void roots_each_slot(heap *h, uintptr_t mask, uintptr_t tag, object_visitor pin,
                     slot_visitor update, void *context) {
    root_slots *roots = &h->roots;
    slot_scan scan = {h, mask, tag, pin, context, {}};
    bool updates_state =
        has_scanned_tag(&scan, roots->state) && pin_if_interior(&scan, roots->state);
    for (size_t i = 0; i < roots->locals.count; i++) {
        void *value = roots->locals.slots[i];
        if (has_scanned_tag(&scan, value) && pin_if_interior(&scan, value)) pin(context, value);
    }
    for (size_t i = 0; i < roots->range_count; i++) classify_range(&scan, &roots->ranges[i]);
    if (updates_state) update(context, &roots->state);
    for (size_t i = 0; i < roots->range_count; i++)
        update_range(&roots->ranges[i], update, context);
}

size_t roots_get_slot_bytes(const heap *h) {
    size_t count = 0;
    for (size_t i = 0; i < h->roots.range_count; i++) count += h->roots.ranges[i].count;
    return count * sizeof(void *);
}

static void remove_ranges(root_slots *roots) {
    while (roots->range_count) free(roots->ranges[--roots->range_count].verified);
}

void roots_free_slots(root_slots *roots) {
    remove_ranges(roots);
    free(roots->ranges);
    free((void *)roots->locals.slots);
}

void *cay_state(void) { return heap_current()->roots.state; }

void cay_set_state(void *value) { heap_current()->roots.state = value; }

void *cay_slot_get(const cay_slot *slot) {
    const root_range *locals = &heap_current()->roots.locals;
    if (!slot) heap_raise(CAY_INVALID, "cay_slot_get: `slot` is NULL");
    size_t index = load_relaxed(&slot->number_) - 1;
    return index < locals->count ? locals->slots[index] : nullptr;
}

/* Numbers start at 1. Two threads may race to number one slot, which only skips a number. */
static size_t get_slot_number(cay_slot *slot) {
    static size_t numbered_count;
    size_t number = load_relaxed(&slot->number_);
    if (number) return number;
    size_t unused = fetch_add(&numbered_count, 1) + 1;
    return compare_exchange(&slot->number_, &number, unused) ? unused : number;
}

void cay_slot_set(cay_slot *slot, void *value) {
    root_range *locals = &heap_current()->roots.locals;
    if (!slot) heap_raise(CAY_INVALID, "cay_slot_set: `slot` is NULL");
    size_t number = get_slot_number(slot), old_count = locals->count;
    if (number > old_count) {
        if (!value) return;
        if (!vector_reserve((void *)&locals->slots, &locals->count, number, sizeof(void *)))
            heap_raise(CAY_NO_MEMORY, "cay_slot_set: cannot allocate %zu slots", number);
        for (size_t i = old_count; i < locals->count; i++) locals->slots[i] = nullptr;
    }
    locals->slots[number - 1] = value;
}

void heap_reset_settings(heap *h) {
    h->roots.state = nullptr;
    remove_ranges(&h->roots);
    for (size_t i = 0; i < h->roots.locals.count; i++) h->roots.locals.slots[i] = nullptr;
    h->report.pause_observer = nullptr;
    if (h->soft_limit.evict || h->soft_limit.context) cay_set_soft_limit(0, nullptr, nullptr);
}

cay_status cay_roots_add(void **slots, size_t count) {
    root_slots *roots = &heap_current()->roots;
    if (!slots || tag_at(slots) || is_frozen_pointer(slots))
        return error_set(CAY_INVALID,
                         "cay_roots_add: `slots` (%p) must be memory outside the managed heaps",
                         (void *)slots);
    uintptr_t *verified = calloc(max_u64(count, 1), sizeof *verified);
    if (!verified || !vector_reserve(&roots->ranges, &roots->range_capacity, roots->range_count + 1,
                                     sizeof *roots->ranges)) {
        free(verified);
        return error_set(CAY_NO_MEMORY, "cay_roots_add: cannot allocate a table for %zu slots",
                         count);
    }
    roots->ranges[roots->range_count++] = (root_range){slots, count, .verified = verified};
    return CAY_OK;
}

void cay_roots_remove(void **slots) {
    root_slots *roots = &heap_current()->roots;
    for (size_t i = roots->range_count; i--;) {
        if (roots->ranges[i].slots != slots) continue;
        free(roots->ranges[i].verified);
        roots->ranges[i] = roots->ranges[--roots->range_count];
        return;
    }
    error_abort("cay_roots_remove: `slots` (%p) were not added", (void *)slots);
}
