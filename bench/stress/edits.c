/* Steps that modify existing objects, and injected errors that must modify nothing. */
#include "mutator.h"

#include <stdlib.h>
#include <string.h>

static bool has_slots(value v) {
    return is_object(v.model) && v.model->kind <= LIST && v.model->count;
}

/* Moves references between objects, possibly from an unmarked object to one already scanned. */
void step_swap(mutator *m) {
    value a = one_in(&m->rng, 4) ? get_state_table(m) : pick_value(m), b = pick_value(m);
    if (!has_slots(a) || !has_slots(b)) return;
    size_t i = random_below(&m->rng, a.model->count), j = random_below(&m->rng, b.model->count);
    value from_a = slot_get(a, i), from_b = slot_get(b, j);
    slot_set(a, i, from_b);
    slot_set(b, j, from_a);
}

void step_list(mutator *m) {
    value list = pick_object_of_kind(m, LIST);
    shadow *s = list.model;
    size_t choice = random_below(&m->rng, 128);
    if (choice == 0) {
        cay_list_clear(list.real);
        shadow_resize(s, 0);
    } else if (choice < 3) {
        shadow *copy_shadow = shadow_copy(&m->shadows, s);
        copy_shadow->kind = ARRAY;
        m->allocated_bytes += shadow_estimate_bytes(copy_shadow);
        store_randomly(m, check_value(cay_list_to_array(list.real), copy_shadow));
    } else if (choice < 8) {
        value shared = pick_value(m);
        for (size_t i = random_size(&m->rng, get_max_object_bytes(m) / 8); i--;)
            insert_into(m, list, one_in(&m->rng, 32) ? create_random_value(m, true) : shared);
    } else if (choice < 50) {
        value last = {0};
        for (size_t i = random_size(&m->rng, one_in(&m->rng, 16) ? s->count : 2); i-- && s->count;)
            last = check_value(cay_list_pop(list.real), s->slots[--s->count]);
        store_randomly(m, last);
    } else {
        insert_into(m, list, pick_value(m));
    }
}

void step_copy(mutator *m) {
    value to = one_in(&m->rng, 16) ? get_state_table(m) : pick_object_of_kind(m, ARRAY);
    value from = one_in(&m->rng, 16) ? get_state_table(m) : pick_object_of_kind(m, ARRAY);
    size_t count = random_size(&m->rng, min_size(to.model->count, from.model->count));
    size_t to_index = random_below(&m->rng, to.model->count - count + 1),
           from_index = random_below(&m->rng, from.model->count - count + 1);
    cay_array_copy(to.real, to_index, from.real, from_index, count);
    memmove(to.model->slots + to_index, from.model->slots + from_index, count * sizeof(shadow *));
}

/* There are few ranks, so most of the order comes from the sort being stable. */
enum { RANKS = 5 };

static size_t get_object_rank(void *real) {
    const cell *pair = cay_as(cell, real);
    return pair ? 2 + pair->stamp % (RANKS - 2) : is_object(real);
}

static size_t get_shadow_rank(const shadow *s) {
    if (!is_object(s)) return 0;
    return s->type == CAY_TYPE(cell) ? 2 + s->stamp % (RANKS - 2) : 1;
}

static int compare_ranks(void *a, void *b, void *context) {
    mutator *m = context;
    if (one_in(&m->rng, 64)) cay_keep(cay_bytes_new(random_size(&m->rng, 2 * KIB)));
    return (int)get_object_rank(a) - (int)get_object_rank(b);
}

void step_sort(mutator *m) {
    value array = one_in(&m->rng, 16) ? get_state_table(m) : pick_object_of_kind(m, ARRAY);
    cay_array_sort(array.real, compare_ranks, m);
    const shadow *before = shadow_copy(&m->shadows, array.model);
    shadow **next = array.model->slots;
    for (size_t rank = 0; rank < RANKS; rank++)
        for (size_t i = 0; i < before->count; i++)
            if (get_shadow_rank(before->slots[i]) == rank) *next++ = before->slots[i];
    m->allocated_bytes += shadow_estimate_bytes(before);
}

void step_overwrite(mutator *m) {
    value v = pick_value(m);
    shadow *s = v.model;
    if (has_kind(v, RECORD)) get_tail(v)->payload = s->payload = random_u64(&m->rng);
    if (has_kind(v, BYTES) || (has_kind(v, BUFFER) && !s->frozen && !s->disposed)) {
        s->stamp = random_u64(&m->rng);
        pattern_fill(cay_data(v.real), s->length, s->stamp);
    }
}

void step_hash(mutator *m) {
    value v = pick_value(m);
    if (is_object(v.model)) v.model->hash = cay_identity_hash(v.real);
}

cay_status random_error(rng_state *rng) {
    static const cay_status statuses[] = {CAY_FAILED, CAY_OUT_OF_RANGE, CAY_DISPOSED, CAY_INVALID,
                                          CAY_NO_MEMORY};
    return statuses[random_below(rng, COUNT_OF(statuses))];
}

void raise_error(cay_status status) {
    if (status == CAY_FAILED) cay_fail("injected failure");
    if (status == CAY_OUT_OF_RANGE) cay_keep(cay_array_get(cay_array_new(3), 3));
    if (status == CAY_INVALID) cay_map_set(cay_map_new(), NULL, NULL);
    if (status == CAY_NO_MEMORY) cay_keep(cay_bytes_new(CAY_MAX_LENGTH + 1));
    if (status == CAY_DISPOSED) {
        cay_buffer *buffer = cay_buffer_new(8);
        cay_dispose(buffer);
        cay_keep(cay_data(buffer));
    }
    report_mismatch("the isolate did not fail with \"%s\"", cay_strerror(status));
}

typedef struct error_case {
    cay_status status;
    int cleanup_count;
} error_case;

static void count_cleanup(void *context) { ((error_case *)context)->cleanup_count++; }

static void raise_with_cleanups(void *context) {
    EXPECT_OK(cay_defer(count_cleanup, context));
    EXPECT_OK(cay_defer(count_cleanup, context));
    cay_undefer(false);
    raise_error(((error_case *)context)->status);
}

void step_error(mutator *m) {
    error_case injected = {random_error(&m->rng), 0};
    EXPECT_STATUS(cay_try(raise_with_cleanups, &injected), injected.status);
    EXPECT(injected.cleanup_count == 1);
}
