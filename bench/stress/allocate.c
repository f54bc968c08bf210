/* Allocates objects, each with its shadow. */
#include "mutator.h"

enum { MAX_REFERENCES = 300, MAX_CHAINS = 12 };

static const size_t reference_counts[] = {0, 1, 3, 9, 40, MAX_REFERENCES};
static const cay_type *record_types[COUNT_OF(reference_counts)];

static void define_record_types(void) {
    static char names[MAX_REFERENCES][8];
    static cay_field fields[MAX_REFERENCES + 2];
    for (size_t t = 0; t < COUNT_OF(reference_counts); t++) {
        size_t count = reference_counts[t];
        for (size_t i = 0; i < count; i++) {
            snprintf(names[i], sizeof names[i], "r%u", (unsigned)(i % MAX_REFERENCES));
            fields[i] = (cay_field){.name = names[i], .kind = CAY_KIND_REF};
        }
        fields[count] = (cay_field){.name = "stamp", .kind = CAY_KIND_UINT};
        fields[count + 1] = (cay_field){.name = "payload", .kind = CAY_KIND_INT};
        EXPECT_OK(cay_type_new("wide", fields, count + 2, &record_types[t]));
    }
}

/* Even the smallest heap gets objects that take whole blocks. */
size_t get_max_object_bytes(const mutator *m) {
    return CAY_BLOCK_BYTES * 5 / 4 + m->options.target_live_bytes / 32;
}

static size_t random_length(mutator *m, size_t unit) {
    if (one_in(&m->rng, 512)) return random_below(&m->rng, get_max_object_bytes(m) / unit);
    return random_size(&m->rng, (one_in(&m->rng, 32) ? 20 * KIB : 160) / unit);
}

static shadow *add_shadow(mutator *m, object_kind kind, size_t slots, size_t length) {
    shadow *s = shadow_new(&m->shadows, kind, slots);
    s->stamp = random_u64(&m->rng);
    s->length = length;
    m->allocated_bytes += shadow_estimate_bytes(s);
    return s;
}

static value shadow_record(mutator *m, void *record) {
    const cay_type *type = cay_type_of(record);
    value v = {record, add_shadow(m, RECORD, type->field_count - 2, 0)};
    v.model->type = type;
    EXPECT(!get_tail(v)->stamp && !get_tail(v)->payload);
    get_tail(v)->stamp = v.model->stamp;
    return v;
}

value create_cell(mutator *m, value left, value right) {
    value v = shadow_record(m, cay_new(cell));
    slot_set(v, 0, left);
    slot_set(v, 1, right);
    return v;
}

static value create_record(mutator *m) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (!one_in(&m->rng, 4)) return shadow_record(m, cay_new(cell));
    pthread_once(&once, define_record_types);
    return shadow_record(
        m, cay_new_of(record_types[random_size(&m->rng, COUNT_OF(record_types) - 1)]));
}

value create_array(mutator *m, size_t length) {
    return (value){cay_array_new(length), add_shadow(m, ARRAY, length, 0)};
}

value create_weak(mutator *m, value target) {
    value v = {cay_weak_new(target.real), add_shadow(m, WEAK, 1, 0)};
    v.model->slots[0] = target.model;
    return v;
}

static value create_data(mutator *m, object_kind kind) {
    shadow *s = add_shadow(m, kind, 0, random_length(m, 1));
    if (kind == STRING) {
        pattern_fill(m->text, s->length, s->stamp);
        return (value){cay_string_from(m->text, s->length), s};
    }
    void *real;
    if (kind == BYTES) {
        real = cay_bytes_new(s->length);
    } else if (m->is_at_limit || one_in(&m->rng, 2)) {
        real = cay_buffer_new(s->length);
    } else {
        s->native = native_new(s->length, false);
        real = cay_buffer_wrap(s->native->data, s->length, native_destroy, s->native);
    }
    EXPECT(pattern_matches(cay_data(real), s->length, 0));
    pattern_fill(cay_data(real), s->length, s->stamp);
    return (value){real, s};
}

static value create_resource(mutator *m, bool thread_bound) {
    if (m->is_at_limit) return create_data(m, BUFFER);
    shadow *s = add_shadow(m, RESOURCE, 0, random_length(m, 1));
    s->native = native_new(0, thread_bound);
    cay_resource_options options = {.bytes = s->length, .thread_bound = thread_bound};
    return (value){cay_resource_new(s->native, native_destroy, &options), s};
}

value create_object(mutator *m, object_kind kind) {
    switch (kind) {
    case RECORD: return create_record(m);
    case ARRAY: return create_array(m, random_length(m, sizeof(void *)));
    case LIST: return (value){cay_list_new(), add_shadow(m, LIST, 0, 0)};
    case MAP: return (value){cay_map_new(), add_shadow(m, MAP, 0, 0)};
    case WEAK_MAP: return (value){cay_weak_map_new(), add_shadow(m, WEAK_MAP, 0, 0)};
    case WEAK: return create_weak(m, create_record(m));
    case RESOURCE: return create_resource(m, !m->options.no_thread_bound && one_in(&m->rng, 4));
    default: return create_data(m, kind);
    }
}

value create_random_value(mutator *m, bool sendable) {
    static const object_kind common[] = {RECORD, RECORD, RECORD, RECORD, ARRAY, ARRAY,
                                         STRING, STRING, BYTES,  LIST,   MAP};
    if (one_in(&m->rng, 8)) {
        void *number =
            cay_from_int((int64_t)random_u64(&m->rng) >> (1 + random_below(&m->rng, 63)));
        return (value){number, number};
    }
    if (!one_in(&m->rng, 16))
        return create_object(m, common[random_below(&m->rng, COUNT_OF(common))]);
    object_kind kind = (object_kind)random_below(&m->rng, sendable ? WEAK : OBJECT_KIND_COUNT);
    return kind == RESOURCE && sendable ? create_resource(m, false) : create_object(m, kind);
}

/* Several chains grow at once. Cells cross-link them, and forward links create cycles. */
value create_graph(mutator *m, size_t bytes, bool sendable) {
    rng_state *rng = &m->rng;
    value chains[MAX_CHAINS] = {0};
    size_t chain_count = 1 + random_below(rng, MAX_CHAINS), variety = 1 + random_size(rng, 64);
    for (size_t target_bytes = m->allocated_bytes + bytes; m->allocated_bytes < target_bytes;) {
        value *chain = &chains[random_below(rng, chain_count)],
              other = chains[random_below(rng, chain_count)];
        if (one_in(rng, variety)) {
            value extra = create_random_value(m, sendable);
            for (size_t i = random_below(rng, 4); i--;)
                insert_into(m, extra, chains[random_below(rng, chain_count)]);
            if (has_kind(extra, MAP) && one_in(rng, 8))
                map_fill(m, extra, random_size(rng, min_size(bytes / 256, 4000)));
            if (has_kind(extra, BUFFER) && one_in(rng, 2)) {
                cay_buffer_freeze(extra.real);
                extra.model->frozen = true;
            }
            other = extra;
        }
        value before = *chain;
        *chain = create_cell(m, before, one_in(rng, 4) ? (value){0} : other);
        if (before.real && !before.model->slots[1]) slot_set(before, 1, *chain);
    }
    if (chains[0].real && cay_generation_of(cay_new(cell)) == CAY_OLD)
        counter_add(COUNTER_PRETENURED, 1);
    value all = create_array(m, chain_count);
    for (size_t i = 0; i < chain_count; i++) slot_set(all, i, chains[i]);
    return all;
}

value create_clone(mutator *m, value original) {
    shadow *s = original.model;
    if (!is_object(s) || s->kind == STRING || s->kind == WEAK) {
        EXPECT(cay_clone(original.real) == original.real);
        return original;
    }
    if (s->kind == WEAK_MAP || s->disposed) return original;
    shadow *copy_shadow = shadow_copy(&m->shadows, s);
    if (s->kind == BUFFER && !s->frozen) {
        shadow_release_native(copy_shadow);
        copy_shadow->length = s->length;
    }
    m->allocated_bytes += shadow_estimate_bytes(copy_shadow);
    value copy = check_value(cay_clone(original.real), copy_shadow);
    EXPECT(copy.real != original.real);
    return copy;
}
