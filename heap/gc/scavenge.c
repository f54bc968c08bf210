/* A Cheney-style copy from one set of blocks to another, with no recursion and no memory of its
 * own. Promoted copies land in scattered holes, where no scan pointer could follow them, so the
 * copies still to be scanned are listed through the first slots of their dead originals. */
#include "heap/gc/scavenge.h"

#include "heap/gc/ephemeron.h"
#include "heap/gc/trial.h"
#include "heap/gc/verify.h"
#include "heap/mistakes/tombstone.h"

typedef struct scavenger {
    heap *heap;
    uintptr_t from_tag;
    list_node from;
    cursor survivors;
    void *unscanned; /* originals */
    cay_weak *weaks; /* found alive, with young targets */
    scavenge_outcome outcome;
    bool pins_unscanned, remembered_overflowed;
} scavenger;

/* Ends the list of weak references, so that one on it never has a NULL link. */
#define LAST_WEAK ((cay_weak *)cay_from_int(0))

static void pin(void *context, void *object) {
    scavenger *s = context;
    uint64_t header = *header_of(object);
    if (header & HEADER_PINNED) return;
    *header_of(object) = header | HEADER_PINNED;
    block *b = block_of(object);
    bitmap_set(block_marks(b), word_in_block(inside(object)), bits_for(header_bytes(header)),
               false);
    b->flags |= BLOCK_KEPT | BLOCK_RESCAN;
    s->pins_unscanned = true;
    if (!(header & HEADER_AGED)) s->outcome.survived_bytes += header_bytes(header);
}

/* Where a from-space object will be. It is young there if its header is aged or pinned. */
static inline __attribute__((always_inline)) void *evacuate(scavenger *s, void *object) {
    uint64_t header = *header_of(object);
    if (header_shape(header) == SHAPE_FORWARDED) return (void *)(uintptr_t)header;
    if (unlikely(header & HEADER_PINNED)) return object;
    size_t bytes = header_bytes(header);
    cursor *to = header & HEADER_AGED ? &s->heap->promotion : &s->survivors;
    char *memory = likely(bytes <= SMALL_OBJECT_MAX) ? cursor_allocate(s->heap, to, bytes) : NULL;
    if (unlikely(!memory)) {
        pin(s, object);
        return object;
    }
    copy_words(memory, header_of(object), bytes);
    void *copy = memory + WORD_BYTES;
    *header_of(copy) = header ^ HEADER_AGED;
    *header_of(object) = (uintptr_t)copy;
    if (!(header & HEADER_AGED)) s->outcome.survived_bytes += bytes;
    if (header_references(header)) {
        object_slots(object)[0] = s->unscanned;
        s->unscanned = object;
    }
    return copy;
}

static bool stays_young(const void *survivor) {
    return *header_of(survivor) & (HEADER_AGED | HEADER_PINNED);
}

static bool in_from_space(const scavenger *s, const void *value) {
    return is_object(value) && tag_of(value) == s->from_tag;
}

static void remember(scavenger *s, void *slot) {
    if (!remembered_set_add(s->heap, slot)) s->remembered_overflowed = true;
}

static inline __attribute__((always_inline)) void update_from_space_slot(scavenger *s, void **slot,
                                                                         bool is_old) {
    void *survivor = evacuate(s, *slot);
    store_release(slot, survivor);
    if (is_old && stays_young(survivor)) remember(s, slot);
}

static inline void update(scavenger *s, void **slot, bool is_old) {
    if (in_from_space(s, *slot)) update_from_space_slot(s, slot, is_old);
}

static void discover_weak(scavenger *s, cay_weak *weak) {
    if (weak->next_discovered || !in_from_space(s, weak->target)) return;
    weak->next_discovered = s->weaks;
    s->weaks = weak;
}

static inline __attribute__((always_inline)) void scan(scavenger *s, void *object) {
    uint64_t header = *header_of(object);
    if (unlikely(header_shape(header) == CAY_SHAPE_SPECIAL_) && header_type(header) == TYPE_WEAK) {
        discover_weak(s, object);
        return;
    }
    bool is_old = !(header & (HEADER_AGED | HEADER_PINNED));
    for (size_t i = 0, count = header_references(header); i < count; i++) {
        void **slot = &object_slots(object)[i];
        if (!is_object(*slot)) continue;
        uintptr_t tag = tag_of(*slot);
        /* A store into a new object has no barrier that could have checked the value. */
        if (tag == s->from_tag)
            update_from_space_slot(s, slot, is_old);
        else if (unlikely(!heap_owns_tag(s->heap, tag)) && !is_frozen_pointer(*slot))
            verify_fail_foreign(object, i);
    }
}

static void scan_copies(scavenger *s) {
    while (s->unscanned) {
        void *original = s->unscanned;
        s->unscanned = object_slots(original)[0];
        scan(s, (void *)(uintptr_t)*header_of(original));
    }
}

/* Objects are also pinned when there is no block to copy them to, so this can take more rounds.
 * Scanning an object twice is harmless. */
static void scan_pinned(scavenger *s) {
    while (s->pins_unscanned) {
        s->pins_unscanned = false;
        for (list_node *link = s->from.next; link != &s->from; link = link->next) {
            block *b = block_in(link);
            if (!(b->flags & BLOCK_RESCAN)) continue;
            b->flags &= ~(uint32_t)BLOCK_RESCAN;
            for (walk w = walk_begin(b, block_marks(b)); walk_next(&w);) scan(s, w.object);
            scan_copies(s);
        }
    }
}

static void update_root(void *context, void **slot) { update(context, slot, false); }

/* Draining after each slot keeps what hangs from it together in memory. */
static void scan_remembered(scavenger *s, worklist_segment *slots) {
    enum { AHEAD = 8 };
    for (const worklist_segment *p = slots; p; p = p->next) {
        for (size_t i = 0; i < p->count; i++) {
            if (i + AHEAD < p->count) __builtin_prefetch(p->items[i + AHEAD], 1);
            if ((uintptr_t)p->items[i] & REMEMBERED_WEAK)
                discover_weak(s, (cay_weak *)(void *)((char *)p->items[i] - REMEMBERED_WEAK));
            else
                update(s, p->items[i], true);
            scan_copies(s);
        }
    }
    segment_cache_release_all(&s->heap->segments, slots);
}

/* NULL if the from-space object is dead. */
static void *survivor_of(void *object) {
    uint64_t header = *header_of(object);
    if (header_shape(header) == SHAPE_FORWARDED) return (void *)(uintptr_t)header;
    return header & HEADER_PINNED ? object : NULL;
}

static void update_weaks(scavenger *s) {
    for (cay_weak *weak = s->weaks, *next; weak != LAST_WEAK; weak = next) {
        next = weak->next_discovered;
        weak->next_discovered = NULL;
        store_release(&weak->target, survivor_of(weak->target));
        if (weak->target && tag_of(weak->target) & TAG_YOUNG && !(tag_of(weak) & TAG_YOUNG))
            remember(s, (char *)&weak->target + REMEMBERED_WEAK);
    }
}

/* Retags the blocks whose pinned objects are to be promoted in place, so that weak references and
 * resource handles see those as old. */
static void choose_promoted_blocks(scavenger *s) {
    for (list_node *link = s->from.next; link != &s->from; link = link->next) {
        block *b = block_in(link);
        if (!(b->flags & BLOCK_KEPT)) continue;
        size_t aged_bytes = 0;
        for (walk w = walk_begin(b, block_marks(b)); walk_next(&w);)
            if (w.header & HEADER_AGED) aged_bytes += w.bytes;
        if (policy_promotes_pinned_block(aged_bytes, !(b->flags & BLOCK_UNUSED)))
            block_set_tag(b, s->heap->old_tag);
    }
}

static void remember_young_references(scavenger *s, void *object, uint64_t header) {
    size_t kind = header_type(header) == TYPE_WEAK ? REMEMBERED_WEAK : 0;
    for (size_t i = 0, count = header_references(header); i < count; i++) {
        void **slot = &object_slots(object)[i];
        if (is_object(*slot) && tag_of(*slot) & TAG_YOUNG) remember(s, (char *)slot + kind);
    }
}

static void keep_block(scavenger *s, block *b) {
    heap *h = s->heap;
    bool young = tag_at(b->base) & TAG_YOUNG;
    block_keep_marked(b);
    for (walk w = walk_begin(b, block_live(b)); walk_next(&w);) {
        *header_of(w.object) = (w.header & ~(uint64_t)HEADER_PINNED) | HEADER_AGED;
        if (!young) remember_young_references(s, w.object, w.header);
    }
    space *to = young ? &h->young : &h->old;
    b->flags = young ? BLOCK_UNUSED : 0;
    free_list_insert(to, b, b->large ? (hole_summary){} : holes_measure(b, to->hole_min));
    space_add(h, b, young);
    if (!young && !b->large) compact_note_new_objects(&h->plan, b);
}

static void release_from_space(scavenger *s) {
    heap *h = s->heap;
    while (!list_is_empty(&s->from)) {
        /* In reverse, so that the next nursery has the same order. */
        block *b = block_in(list_pop_last(&s->from));
        if (unlikely(h->debug & DEBUG_DETECTS_STALE))
            tombstone_fill_unmarked(b, h->debug, FATE_COLLECTED);
        if (b->flags & BLOCK_KEPT) {
            keep_block(s, b);
            continue;
        }
        if (unlikely(b->retains)) retain_drop_table(h, b);
        if (b->large && b->run == 1) { /* so that it is cached */
            block_clear(b);
            block_make_small(b);
        }
        quota_release_block(h, b);
    }
}

static void trace(scavenger *s, worklist_segment *remembered) {
    heap *h = s->heap;
    roots_each_on_stack(h, ~(uintptr_t)0, s->from_tag, pin, s);
    uint64_t stack_scanned_at = cay_now();
    for (list_node *link = s->from.next; link != &s->from; link = link->next)
        retain_each_in_block(block_in(link), pin, s);
    uint64_t pinning_time = cay_now() - stack_scanned_at;
    roots_each_slot(h, ~(uintptr_t)0, s->from_tag, pin, update_root, s);
    s->outcome.root_time = cay_now() - s->outcome.start - pinning_time;
    scan_copies(s);
    scan_remembered(s, remembered);
    scan_pinned(s);
    choose_promoted_blocks(s);
    update_weaks(s);
    resource_handles_scavenge(h, survivor_of);
}

static scavenge_outcome begin_outcome(const heap *h) {
    return (scavenge_outcome){.new_bytes =
                                  saturating_sub(h->young.bytes, h->policy.nursery.survivor_bytes),
                              .root_bytes = roots_get_stack_bytes(h) + roots_get_slot_bytes(h),
                              .start = cay_now()};
}

void scavenge(heap *h) {
    heap_close_cursors(h);
    if (!h->young.block_count) return;
    verify_if_asked(h);
    remote_release_drain(h);

    scavenger s = {.heap = h,
                   .from_tag = h->young_tag,
                   .survivors.young = true,
                   .weaks = LAST_WEAK,
                   .outcome = begin_outcome(h)};
    list_init(&s.from);
    list_splice(&s.from, &h->young.blocks);
    space_init(&h->young);
    h->young_tag ^= TAG_PARITY;
    worklist_segment *remembered = h->remembered.slots;
    h->remembered.slots = NULL;
    h->remembered.count = 0;

    h->quota.may_overdraw = !h->quota.region; /* from-space is about to be released */
    trace(&s, remembered);
    h->quota.may_overdraw = false;
    cursor_close(h, &s.survivors);
    cursor_close(h, &h->promotion);
    release_from_space(&s);

    h->stats.young_collections++;
    s.outcome.end = report_phase(h, "scavenge", s.outcome.start);
    bool keep_young = policy_record_scavenge(h, &s.outcome);
    if (!keep_young || s.remembered_overflowed) promote_in_place(h);
    verify_if_asked(h);
}

void scavenge_or_promote(heap *h) {
    heap_close_cursors(h);
    size_t limit_bytes = policy_get_trial_limit(h);
    if (limit_bytes < h->young.bytes) {
        remote_release_drain(h);
        scavenge_outcome outcome = begin_outcome(h);
        trial_result result = trial_run(h, limit_bytes, &outcome);
        outcome.end = report_phase(h, "trial", outcome.start);
        if (result != TRIAL_PASSED) {
            policy_record_failed_trial(h, &outcome, result == TRIAL_FAILED_THROUGH_REMEMBERED_SET);
            promote_in_place(h);
            return;
        }
    }
    scavenge(h);
}

void scavenge_apply_pretenuring(heap *h) {
    heap_close_cursors(h);
    if (is_pretenuring(h) && h->young.block_count) promote_in_place(h);
}

void promote_in_place(heap *h) {
    heap_close_cursors(h);
    while (!list_is_empty(&h->young.blocks)) {
        block *b = block_in(list_pop_first(&h->young.blocks));
        space_add(h, b, false);
        if (!b->large) compact_note_new_objects(&h->plan, b);
    }
    space_splice(&h->old, &h->young);
    space_init(&h->young);
    segment_cache_release_all(&h->segments, h->remembered.slots);
    h->remembered.slots = NULL;
    h->remembered.count = h->policy.nursery.survivor_bytes = 0;
    resource_handles_promote_all(h);
}

void empty_young(heap *h) {
    scavenge_or_promote(h);
    promote_in_place(h);
}
