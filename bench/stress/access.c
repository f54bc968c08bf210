/* Compares one object with its shadow, and picks locations in both graphs at once. */
#include "mutator.h"

static const cay_type *get_expected_type(const shadow *s) {
    switch (s->kind) {
    case ARRAY: return CAY_TYPE(cay_array);
    case LIST: return CAY_TYPE(cay_list);
    case MAP: return CAY_TYPE(cay_map);
    case STRING: return CAY_TYPE(cay_string);
    case BYTES: return CAY_TYPE(cay_bytes);
    case BUFFER: return CAY_TYPE(cay_buffer);
    case RESOURCE: return CAY_TYPE(cay_resource);
    case WEAK: return CAY_TYPE(cay_weak);
    case WEAK_MAP: return CAY_TYPE(cay_weak_map);
    default: return s->type;
    }
}

static void compare_bytes(value v, const void *data, size_t max_bytes) {
    EXPECT(cay_length(v.real) == v.model->length);
    EXPECT(pattern_matches(data, min_size(v.model->length, max_bytes), v.model->stamp));
}

static void compare_resource(value v, size_t max_bytes) {
    const shadow *s = v.model;
    EXPECT(cay_is_disposed(v.real) == s->disposed);
    if (s->disposed) return;
    if (s->native && LOAD_RELAXED(&s->native->destroyed))
        report_mismatch("a reachable resource was destroyed");
    if (s->kind == RESOURCE) {
        EXPECT(cay_native(v.real) == s->native);
        return;
    }
    EXPECT(cay_buffer_is_frozen(v.real) == s->frozen);
    EXPECT(!s->native || cay_data(v.real) == s->native->data);
    compare_bytes(v, cay_data(v.real), max_bytes);
}

void compare_value(value v, size_t max_bytes) {
    const shadow *s = v.model;
    if (!is_object(s)) {
        EXPECT(v.real == s);
        return;
    }
    if (s->dead) report_mismatch("a weak reference was cleared while its target was reachable");
    EXPECT(is_object(v.real) && cay_type_of(v.real) == get_expected_type(s));
    EXPECT(!s->hash || cay_identity_hash(v.real) == s->hash);
    switch (s->kind) {
    case RECORD:
        EXPECT(get_tail(v)->stamp == s->stamp && get_tail(v)->payload == s->payload);
        break;
    case ARRAY:
    case LIST: EXPECT(cay_length(v.real) == s->count); break;
    case MAP: EXPECT(cay_length(v.real) == s->count / ENTRY_SLOTS); break;
    case WEAK_MAP: EXPECT(cay_length(v.real) <= s->payload); break;
    case BYTES: compare_bytes(v, cay_data(v.real), max_bytes); break;
    case STRING:
        compare_bytes(v, cay_chars(v.real), max_bytes);
        EXPECT(cay_chars(v.real)[s->length] == '\0');
        break;
    case BUFFER:
    case RESOURCE: compare_resource(v, max_bytes); break;
    default: break;
    }
}

value slot_get(value container, size_t index) {
    const shadow *s = container.model;
    void *real = s->kind == ARRAY  ? cay_array_get(container.real, index)
                 : s->kind == LIST ? cay_list_get(container.real, index)
                                   : cay_get_field(container.real, &s->type->fields[index]);
    return check_value(real, s->slots[index]);
}

void slot_set(value container, size_t index, value v) {
    shadow *s = container.model;
    cell *pair = cay_as(cell, container.real);
    if (pair && index == 0)
        cay_set(pair, left, v.real);
    else if (pair)
        cay_set(pair, right, v.real);
    else if (s->kind == ARRAY)
        cay_array_set(container.real, index, v.real);
    else if (s->kind == LIST)
        cay_list_set(container.real, index, v.real);
    else
        cay_set_field(container.real, &s->type->fields[index], v.real);
    s->slots[index] = v.model;
}

/* The model cannot predict when a target dies. It records that Cay cleared the reference, and
 * compare_value reports a mismatch if the target is reached again. */
value get_weak_target(value weak) {
    void *real = cay_weak_get(weak.real);
    shadow **target = &weak.model->slots[0];
    if (!real && is_object(*target)) {
        (*target)->dead = true;
        *target = NULL;
        counter_add(COUNTER_WEAK_CLEARED, 1);
    }
    return check_value(real, *target);
}

static value pick_root(mutator *m) {
    size_t i = random_below(&m->rng, ROOTS_PER_KIND);
    const frame *f = m->frame;
    switch (random_below(&m->rng, f ? 12 : 10)) {
    case 0: return m->range.plain[i];
    case 1: return m->range.hot_objects[random_below(&m->rng, OBJECT_KIND_COUNT)];
    case 2: return m->retained[i];
    case 3: return m->pooled[i];
    case 10: return f->locals[i];
    case 11:
        return (value){(void *)((uintptr_t)f->interior[i].real - f->offsets[i]),
                       f->interior[i].model};
    default: return slot_get(get_state_table(m), random_below(&m->rng, m->table->count));
    }
}

static value pick_child(mutator *m, value v) {
    if (!is_object(v.model) || !v.model->count || v.model->kind == WEAK_MAP) return (value){0};
    if (v.model->kind == WEAK) return get_weak_target(v);
    if (v.model->kind == MAP) return map_pick_value(m, v);
    return slot_get(v, random_below(&m->rng, v.model->count));
}

value pick_value(mutator *m) {
    value v = pick_root(m);
    if (!v.real) v = pick_root(m);
    compare_value(v, 16);
    for (size_t depth = random_size(&m->rng, 24); depth--;) {
        value child = pick_child(m, v);
        if (is_object(child.real)) v = child;
    }
    return v;
}

value pick_object_of_kind(mutator *m, object_kind kind) {
    value *hot_object = &m->range.hot_objects[kind];
    if (hot_object->real && !one_in(&m->rng, 4))
        return check_value(hot_object->real, hot_object->model);
    value v = pick_value(m);
    for (int tries = 3; tries-- && !has_kind(v, kind);) v = pick_value(m);
    if (!has_kind(v, kind)) {
        while (!has_kind(v = create_object(m, kind), kind)) kind = BUFFER;
        store_randomly(m, v);
    }
    if (!m->options.is_packable && one_in(&m->rng, 16)) m->range.hot_objects[kind] = v;
    return v;
}

void insert_into(mutator *m, value container, value v) {
    if (!is_object(container.model)) return;
    shadow *s = container.model;
    if (s->kind == LIST && (!s->count || one_in(&m->rng, 2)) &&
        shadow_estimate_bytes(s) < 2 * get_max_object_bytes(m)) {
        cay_list_push(container.real, v.real);
        shadow_resize(s, s->count + 1);
        s->slots[s->count - 1] = v.model;
        m->allocated_bytes += 16;
    } else if (s->kind == MAP) {
        map_put(m, container, v);
    } else if (s->kind <= LIST && s->count) {
        slot_set(container, random_below(&m->rng, s->count), v);
    }
}

/* Up to one past the end. */
static size_t random_offset(mutator *m, const shadow *s) {
    if (!is_object(s)) return 0;
    size_t bytes = s->kind <= ARRAY                        ? s->count * sizeof(void *)
                   : s->kind == STRING || s->kind == BYTES ? s->length
                                                           : 0;
    return one_in(&m->rng, 4) ? bytes : random_below(&m->rng, bytes);
}

void store_randomly(mutator *m, value v) {
    size_t i = random_below(&m->rng, ROOTS_PER_KIND);
    frame *f = m->frame;
    switch (random_below(&m->rng, f ? 12 : 10)) {
    case 0:
        if (m->options.is_packable)
            insert_into(m, get_state_table(m), v);
        else
            m->range.plain[i] = v;
        break;
    case 1:
    case 2: slot_set(get_state_table(m), random_below(&m->rng, m->table->count), v); break;
    case 10: f->locals[i] = v; break;
    case 11:
        f->offsets[i] = random_offset(m, v.model);
        f->interior[i] = (value){(void *)((uintptr_t)v.real + f->offsets[i]), v.model};
        break;
    default: insert_into(m, pick_value(m), v);
    }
}
