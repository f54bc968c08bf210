/* Pins and retains, on the owner's thread. */
#include "heap/roots/retain.h"

#include "heap/mistakes/quarantine.h"
#include "heap/state.h"
#include <stdlib.h>

bool retain_prepare(heap *h) {
    if (!h->retains.cached_table)
        h->retains.cached_table = retain_table_create(RETAIN_TABLE_FIRST_CAPACITY);
    return h->retains.cached_table != nullptr;
}

static void detach_table(heap *h, retain_table *table) {
    if (h->cycle.next_retain_table == &table->link) h->cycle.next_retain_table = table->link.next;
    list_remove(&table->link);
    table->block->retains = nullptr;
}

/* A new table goes in front, behind marking's cursor: an object that is retained after the initial
 * mark survives the cycle anyway. A grown table keeps its position. */
static retain_table *reserve_entry(heap *h, block *b) {
    retain_table *table = b->retains;
    if (!table) {
        if (!retain_prepare(h)) return nullptr;
        table = h->retains.cached_table;
        h->retains.cached_table = nullptr;
        table->block = b;
        table->marked_in_cycle = h->cycle.number;
        list_insert_after(&h->retains.tables, &table->link);
        return b->retains = table;
    }
    if (2 * table->count < table->capacity) return table;
    retain_table *grown = retain_table_grow(table);
    if (!grown) return nullptr;
    list_insert_after(&table->link, &grown->link);
    detach_table(h, table);
    free(table);
    return b->retains = grown;
}

static cay_status increment_count(heap *h, const void *pointer, count_kind kind) {
    retain_table *table = reserve_entry(h, retain_get_block(pointer));
    if (!table)
        return error_set(CAY_NO_MEMORY, "cannot allocate a table to retain the object at %p",
                         pointer);
    retain_table_increment(table, pointer, kind);
    h->retains.totals[kind]++;
    return CAY_OK;
}

static void mark_table(heap *h, retain_table *table) {
    cycle *c = &h->cycle;
    if (table->marked_in_cycle == c->number) return;
    table->marked_in_cycle = c->number;
    if (tag_is(tag_at(table->block->base), c->condemned))
        retain_each_in_block(table->block, mark_push, &c->marker);
}

/* Counts are roots of the SATB snapshot, so a table is marked before it loses one. */
static void decrement_count(heap *h, void *pointer, count_kind kind) {
    retain_table *table = retain_get_block(pointer)->retains;
    if (table && is_marking(h)) mark_table(h, table);
    if (!retain_table_decrement(table, pointer, kind) || !table) return;
    h->retains.totals[kind]--;
    h->policy.overwrites++;
    if (table->count) return;
    detach_table(h, table);
    if (!h->retains.cached_table && table->capacity == RETAIN_TABLE_FIRST_CAPACITY)
        h->retains.cached_table = table;
    else
        free(table);
}

void retain_drop_table(heap *h, block *b) {
    retain_table *table = b->retains;
    for (size_t i = 0; i < table->capacity; i++) {
        h->retains.totals[COUNT_RETAINS] -= table->entries[i].counts[COUNT_RETAINS];
        h->retains.totals[COUNT_PINS] -= table->entries[i].counts[COUNT_PINS];
    }
    detach_table(h, table);
    free(table);
}

void retain_each_of_kind(const heap *h, count_kind kind, object_visitor visit, void *context) {
    const retain_set *retains = &h->retains;
    for (const list_node *link = retains->tables.next; link != &retains->tables; link = link->next)
        retain_table_visit_kind(LIST_ITEM(link, retain_table, link), kind, visit, context);
    for (size_t i = 0; kind == COUNT_PINS && i < retains->inline_pin_count; i++) {
        const void *pin = retains->inline_pins[i];
        void *object = heap_contains(h, pin) ? block_find_object(block_of(pin), pin) : nullptr;
        if (object) visit(context, object);
    }
}

bool retain_mark_next_table(heap *h) {
    cycle *c = &h->cycle;
    if (c->next_retain_table == &h->retains.tables) return false;
    retain_table *table = LIST_ITEM(c->next_retain_table, retain_table, link);
    c->next_retain_table = table->link.next;
    mark_table(h, table);
    return true;
}

static inline bool is_own(const heap *h, const void *pointer) {
    return heap_owns_tag(h, tag_of(pointer));
}

bool heap_contains(const heap *h, const void *pointer) { return is_own(h, pointer); }

bool heap_accepts(const heap *h, const void *value) {
    return is_immediate(value) || (h && is_own(h, value)) || is_frozen_pointer(value);
}

size_t heap_get_pin_count(const heap *h) {
    return h->retains.totals[COUNT_PINS] + h->retains.inline_pin_count;
}

size_t heap_get_retain_count(const heap *h) {
    return h->retains.totals[COUNT_RETAINS] + (h->frozen ? h->frozen->retained_count : 0);
}

cay_status heap_pin(heap *h, void *context) {
    retain_set *retains = &h->retains;
    if (!context) return CAY_OK;
    retains->contexts_changed = true;
    if (!is_own(h, context)) {
        if (unlikely(is_frozen_pointer(context))) frozen_pin(h, context);
        return CAY_OK;
    }
    if (retains->inline_pin_count == INLINE_PINS_MAX)
        return increment_count(h, context, COUNT_PINS);
    retains->inline_pins[retains->inline_pin_count++] = context;
    return CAY_OK;
}

void heap_unpin(heap *h, void *context) {
    if (!context || unlikely(!h)) return; /* an isolate that could not be unpacked has no heap */
    retain_set *retains = &h->retains;
    retains->contexts_changed = true;
    for (size_t i = retains->inline_pin_count; i--;) {
        if (retains->inline_pins[i] != context) continue;
        retains->inline_pins[i] = retains->inline_pins[--retains->inline_pin_count];
        h->policy.overwrites++;
        return;
    }
    if (is_own(h, context))
        decrement_count(h, context, COUNT_PINS);
    else if (unlikely(is_frozen_pointer(context)))
        frozen_unpin(h, context);
}

heap *retain_get_counting_heap(const void *value, const char *call) {
    heap *h = current_heap;
    if (is_immediate(value))
        return h && (is_own(h, value) ||
                     (is_frozen_pointer(value) && frozen_find_entry(h->frozen, value)))
                   ? h
                   : nullptr;
    if (!is_own(heap_current(), value) && !is_frozen_pointer(value)) {
        quarantine_check_pointer(value);
        error_abort("%s: %p is not an object of this isolate's heap", call, value);
    }
    return h;
}

void *cay_retain(void *object) {
    heap *h = retain_get_counting_heap(object, "cay_retain");
    if (h && (is_frozen_pointer(object) ? frozen_retain(h, object)
                                        : increment_count(h, object, COUNT_RETAINS)))
        heap_raise(CAY_NO_MEMORY, "%s", cay_error_detail());
    return object;
}

void retain_release_own(heap *h, void *pointer) { decrement_count(h, pointer, COUNT_RETAINS); }
