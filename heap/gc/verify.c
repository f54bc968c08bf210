/* The heap verifier. */
#include "heap/gc/verify.h"

#include "heap/gc/ephemeron.h"
#include "heap/gc/sweep.h"
#include "heap/memory/space.h"
#include "heap/mistakes/globals.h"
#include "heap/mistakes/quarantine.h"
#include "heap/roots/retain.h"
#include "heap/type.h"
#include <string.h>

static CAY_NORETURN void fail_at_index(const void *object, size_t index, const char *problem) {
    const cay_field *field = type_reference_field(object, index);
    if (field) error_abort("%s.%s %s", type_name_of(object), field->name, problem);
    error_abort("%s[%zu] %s", type_name_of(object), index, problem);
}

void verify_fail_at(void **slot, const char *problem) {
    heap_close_cursors(current_heap);
    const void *object = block_find_object(block_at(slot), (char *)slot + 1);
    if (!object) error_abort("a field of a dead object %s", problem);
    fail_at_index(object, (size_t)(slot - object_slots(object)), problem);
}

void verify_fail_foreign(const void *object, size_t index) {
    const void *target = object_slots(object)[index];
    quarantine_check_pointer(target);
    fail_at_index(object, index,
                  tag_of(target) ? "points into another isolate's heap: send the object instead"
                                 : "is not a live managed object: it is a stale pointer, a C "
                                   "pointer, or an object of an isolate that has ended");
}

static void check_block_for_foreign(heap *h, block *b) {
    for (walk w = walk_begin(b, block_live(b)); walk_next(&w);)
        for (size_t i = 0, count = header_references(w.header); i < count; i++) {
            const void *target = object_slots(w.object)[i];
            if (is_object(target) && tag_of(target) && !heap_owns_tag(h, tag_of(target)))
                verify_fail_foreign(w.object, i);
        }
}

/* The `seen` bits are free outside a send. Here they stand for headers and remembered slots. */
static uint64_t *get_seen_bits(const void *address) { return side_table_of(address)->seen; }

static bool is_seen(const void *address) {
    return bitmap_test(get_seen_bits(address), word_in_side_table(address));
}

static void set_seen(const void *address) {
    bitmap_set(get_seen_bits(address), word_in_side_table(address), 1, false);
}

static void check_headers(heap *h, block *b) {
    size_t used = 0;
    for (walk w = walk_begin(b, block_live(b)); walk_next(&w);) {
        unsigned shape = header_shape(w.header);
        if (!shape || shape > CAY_SHAPE_STRING_ || w.header & HEADER_PINNED || !w.bytes ||
            w.word * WORD_BYTES > (size_t)b->run * BLOCK_BYTES)
            error_abort("the header at %p is damaged: was the object before it overrun?", w.object);
        set_seen(header_of(w.object));
        used += w.bytes;
    }
    if (!b->large && used != b->used) error_abort("the block at %p is miscounted", (void *)b->base);
}

static void check_reference(heap *h, const void *object, uint64_t header, void **slot) {
    const void *target = *slot;
    if (is_immediate(target)) return;
    if (is_frozen_pointer(target)) {
        /* While clearing, dead objects outlast the areas that they refer to. */
        if (h->cycle.phase != GC_CLEARING && !frozen_find_entry(h->frozen, target))
            verify_fail_at(slot, "points into a frozen graph that this isolate does not hold");
        return;
    }
    uintptr_t tag = tag_of(target);
    if (!heap_owns_tag(h, tag)) verify_fail_foreign(object, (size_t)(slot - object_slots(object)));
    if (!is_object(target) || !is_seen(header_of(target)))
        verify_fail_at(slot, "is not a live managed object");
    if (tag & TAG_YOUNG && !(tag_of(object) & TAG_YOUNG) && !is_seen(slot))
        verify_fail_at(slot, "was assigned without the barrier: use cay_set");
    bool is_weak = header_type(header) == TYPE_WEAK || header_type(header) == TYPE_WEAK_ENTRY;
    if (h->cycle.phase == GC_CLEARING && !is_weak && weak_is_dead(h, target) &&
        !weak_is_dead(h, object))
        verify_fail_at(slot, "refers to an object that marking missed: was a barrier skipped?");
}

static bool is_unretained_managed(const heap *h, const void *pointer) {
    if (!heap_owns_tag(h, tag_of(pointer))) return false;
    const void *object = block_find_object(block_of(pointer), pointer);
    return object && !retain_is_counted(object);
}

static void check_raw_fields(const heap *h, const char *record) {
    const cay_type *type = cay_type_of(record);
    for (const cay_field *field = type->fields; field < type->fields + type->field_count; field++) {
        if (field->kind != CAY_KIND_RAW) continue;
        size_t end = field->offset + field->size;
        for (size_t at = round_to_words(field->offset); at + WORD_BYTES <= end; at += WORD_BYTES)
            if (is_unretained_managed(h, *(void *const *)(const void *)(record + at)))
                error_abort("%s.%s is a raw field that holds a managed pointer: use CAY_REF, or "
                            "retain the object",
                            type->name, field->name);
    }
}

static void check_objects(heap *h, block *b) {
    for (walk w = walk_begin(b, block_live(b)); walk_next(&w);) {
        for (size_t i = 0, count = header_references(w.header); i < count; i++)
            check_reference(h, w.object, w.header, &object_slots(w.object)[i]);
        if (header_type(w.header) >= TYPE_FIRST_RECORD) check_raw_fields(h, w.object);
    }
}

static void clear_seen(heap *h, block *b) {
    for (const char *base = b->base; base < after_run(b); base += BLOCK_BYTES)
        memset(&get_seen_bits(base)[word_in_side_table(base) / 64], 0, BLOCK_BITMAP_BYTES);
}

static void visit_blocks(heap *h, void (*visit)(heap *, block *)) {
    for (list_node *link = h->young.blocks.next; link != &h->young.blocks; link = link->next)
        visit(h, block_in(link));
    for (list_node *link = h->old.blocks.next; link != &h->old.blocks; link = link->next)
        visit(h, block_in(link));
}

void verify_heap(heap *h) {
    while (h->cycle.phase == GC_SWEEPING && sweep_step(h) != STEP_DONE) continue;
    heap_close_cursors(h);
    visit_blocks(h, check_headers);
    for (const worklist_segment *p = h->remembered.slots; p; p = p->next)
        for (size_t i = 0; i < p->count; i++) set_seen(p->items[i]);
    visit_blocks(h, check_objects);
    visit_blocks(h, clear_seen);
    globals_report_unretained(h);
}

/* A marker may also have read a young pointer whose block has since gone to another heap. That
 * needs a scavenge during the cycle, and would hardly give the same address in the next one. */
void verify_foreign_suspect(heap *h) {
    const void *suspect = exchange(&h->shared.foreign_suspect, nullptr);
    bool is_likely = suspect == h->cycle.previous_foreign_suspect ||
                     h->stats.young_collections == h->cycle.scavenges_at_initial_mark;
    h->cycle.previous_foreign_suspect = suspect;
    if (suspect && is_likely) visit_blocks(h, check_block_for_foreign);
}
