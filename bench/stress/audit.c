/* The audit: compares everything reachable with its shadow. It allocates nothing in the heap, so no
 * object moves, and two paths to one shadow must lead to one address. */
#include "mutator.h"

#include <stdlib.h>

void vector_push(shadow_vector *vector, shadow *item) {
    if (vector->count == vector->capacity) {
        vector->capacity = 2 * vector->capacity + 64;
        shadow **grown = realloc(vector->items, vector->capacity * sizeof *grown);
        EXPECT(grown);
        vector->items = grown;
    }
    vector->items[vector->count++] = item;
}

static bool is_visited(const mutator *m, const shadow *s) {
    return s->visit_epoch == m->visit_epoch;
}

static void visit_value(mutator *m, value v) {
    if (is_object(v.model) && is_visited(m, v.model)) {
        if (v.model->visited_as != v.real)
            report_mismatch("two references to one object now have different addresses");
        return;
    }
    compare_value(v, SIZE_MAX);
    if (!is_object(v.model)) return;
    v.model->visit_epoch = m->visit_epoch;
    v.model->visited_as = v.real;
    vector_push(&m->visited, v.model);
}

static void visit_values(mutator *m, const value *roots, size_t count) {
    for (size_t i = 0; i < count; i++) visit_value(m, roots[i]);
}

static void visit_roots(mutator *m) {
    visit_value(m, get_state_table(m));
    visit_values(m, m->range.plain, ROOTS_PER_KIND);
    visit_values(m, m->range.hot_objects, OBJECT_KIND_COUNT);
    visit_values(m, m->retained, ROOTS_PER_KIND);
    visit_values(m, m->pooled, ROOTS_PER_KIND);
    for (size_t i = 0; m->frame && i < ROOTS_PER_KIND; i++) {
        value inner = m->frame->interior[i];
        visit_value(m,
                    (value){(void *)((uintptr_t)inner.real - m->frame->offsets[i]), inner.model});
        visit_value(m, m->frame->locals[i]);
    }
}

static void visit_entries(mutator *m, value map) {
    size_t count = 0;
    void *key, *entry_value;
    for (uint64_t position = 0; cay_map_next(map.real, &position, &key, &entry_value); count++) {
        shadow **entry = find_entry_by_key(map, key);
        EXPECT(cay_map_get(map.real, key) == entry_value);
        if (entry[ENTRY_KEY]) visit_value(m, (value){key, entry[ENTRY_KEY]});
        visit_value(m, (value){entry_value, entry[ENTRY_VALUE]});
    }
    EXPECT(count * ENTRY_SLOTS == map.model->count);
}

static void visit_children(mutator *m, shadow *s) {
    value v = {s->visited_as, s};
    if (s->kind == MAP) visit_entries(m, v);
    if (s->kind == WEAK) visit_value(m, get_weak_target(v));
    if (s->kind == WEAK_MAP) vector_push(&m->weak, s);
    for (size_t i = 0; s->kind <= LIST && i < s->count; i++) visit_value(m, slot_get(v, i));
}

static void visit_weak_entries(mutator *m, const shadow *map) {
    for (shadow **entry = map->slots; entry < map->slots + map->count; entry += ENTRY_SLOTS) {
        if (!is_visited(m, entry[ENTRY_KEY])) continue;
        visit_value(m, (value){cay_weak_map_get(map->visited_as, entry[ENTRY_KEY]->visited_as),
                               entry[ENTRY_VALUE]});
    }
}

/* Weak references were followed, so a key that was not reached can never be named again. */
static void remove_unreachable_keys(const mutator *m, shadow *map) {
    size_t kept = 0;
    for (size_t at = 0; at < map->count; at += ENTRY_SLOTS) {
        if (!is_visited(m, map->slots[at + ENTRY_KEY])) continue;
        for (size_t i = 0; i < ENTRY_SLOTS; i++) map->slots[kept++] = map->slots[at + i];
    }
    shadow_resize(map, kept);
    EXPECT(cay_length(map->visited_as) >= kept / ENTRY_SLOTS);
}

static void sweep_shadows(mutator *m) {
    for (shadow **link = &m->shadows, *s; (s = *link);) {
        if (is_visited(m, s)) {
            if (s->dead)
                report_mismatch("a weak reference was cleared while its target was reachable");
            link = &s->next;
        } else {
            *link = s->next;
            shadow_free(s);
        }
    }
}

size_t audit_heap(mutator *m) {
    m->visit_epoch++;
    m->visited.count = m->weak.count = m->allocated_bytes = 0;
    visit_roots(m);
    size_t done = 0, bytes = 0;
    while (done < m->visited.count) {
        for (; done < m->visited.count; done++) {
            visit_children(m, m->visited.items[done]);
            bytes += shadow_estimate_bytes(m->visited.items[done]);
        }
        for (size_t i = 0; i < m->weak.count; i++) visit_weak_entries(m, m->weak.items[i]);
    }
    for (size_t i = 0; i < m->weak.count; i++) remove_unreachable_keys(m, m->weak.items[i]);
    sweep_shadows(m);
    counter_add(COUNTER_AUDITED, done);
    return bytes;
}
