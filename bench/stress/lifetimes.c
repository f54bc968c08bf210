/* Steps for object lifetimes: retain counts, pools, resources, and the check that garbage is
 * reclaimed. */
#include "foreign_thread.h"
#include "mutator.h"

#include <string.h>

/* A region is reused as soon as its isolate has ended, so nothing in one may be released late. */
static void release_value(mutator *m, value *slot_value) {
    if (is_object(slot_value->real) && !m->options.in_region && one_in(&m->rng, 2))
        foreign_thread_release(slot_value->real);
    else
        cay_release(slot_value->real);
    *slot_value = (value){0};
}

void release_retained(mutator *m) {
    for (size_t i = 0; i < ROOTS_PER_KIND; i++) release_value(m, &m->retained[i]);
}

void step_retain(mutator *m) {
    if (m->options.is_packable) return;
    value v = one_in(&m->rng, 2) ? pick_value(m) : create_random_value(m, false);
    value *root = &m->retained[random_below(&m->rng, ROOTS_PER_KIND)], before = *root;
    EXPECT(cay_retain(v.real) == v.real);
    *root = v;
    if (one_in(&m->rng, 3)) {
        m->pooled[random_below(&m->rng, ROOTS_PER_KIND)] = before;
        EXPECT(cay_autorelease(before.real) == before.real);
        m->allocated_bytes +=
            m->options.target_live_bytes / 64; /* the pool may retain objects that no root shows */
    } else {
        value kept = before;
        release_value(m, &before);
        if (one_in(&m->rng, 2)) store_randomly(m, kept);
    }
}

/* The pool is the only root of these objects: Cay does not scan m->pooled. */
void step_pool(mutator *m) {
    cay_pool pool = cay_pool_push();
    for (size_t i = 0; i < ROOTS_PER_KIND; i++) {
        m->pooled[i] = create_random_value(m, false);
        cay_autorelease(cay_retain(m->pooled[i].real));
        if (one_in(&m->rng, 4)) cay_pool_push();
    }
    step_garbage(m);
    for (size_t i = 0; i < ROOTS_PER_KIND; i++) compare_value(m->pooled[i], SIZE_MAX);
    store_randomly(m, m->pooled[0]);
    cay_pool_pop(pool);
    memset(m->pooled, 0, sizeof m->pooled);
}

static void dispose_value(value v) {
    native *resource = v.model->native;
    cay_dispose(v.real);
    if (resource && !LOAD_RELAXED(&resource->shared) && !LOAD_RELAXED(&resource->destroyed))
        report_mismatch("the only handle was disposed, but the destructor did not run");
    shadow_release_native(v.model);
    v.model->disposed = true;
}

void step_resource(mutator *m) {
    value v = pick_object_of_kind(m, one_in(&m->rng, 2) ? RESOURCE : BUFFER);
    shadow *s = v.model;
    if (s->disposed || one_in(&m->rng, 6)) {
        dispose_value(v);
        m->range.hot_objects[s->kind] = (value){0};
    } else if (s->kind == BUFFER && !s->frozen && one_in(&m->rng, 8)) {
        cay_buffer_clear(v.real);
        shadow_release_native(s);
    } else if (s->kind == BUFFER && one_in(&m->rng, 3)) {
        cay_buffer_freeze(v.real);
        s->frozen = true;
    } else if (s->native && !s->native->thread_bound && one_in(&m->rng, 2)) {
        foreign_thread_release_claim(cay_claim_new(v.real), native_retain(s->native));
    } else {
        store_randomly(m, create_clone(m, v));
    }
}

enum { GARBAGE_COUNT = 32 };

/* Each object is in a cycle, is the key of a weak map entry that refers to it, and holds a
 * resource. */
static __attribute__((noinline)) void create_garbage(mutator *m, value weak_refs, value map,
                                                     shadow **resources) {
    value alive = create_array(m, GARBAGE_COUNT);
    for (size_t i = 0; i < GARBAGE_COUNT; i++) {
        value resource = create_object(m, RESOURCE), object = create_cell(m, resource, (value){0});
        resources[i] = resource.model;
        slot_set(object, 1, object);
        slot_set(alive, i, object);
        slot_set(weak_refs, i, create_weak(m, object));
        weak_map_put(map, object, create_cell(m, object, (value){0}));
        cay_release(cay_retain(object.real));
    }
    for (size_t collections = random_below(&m->rng, 3); collections--;) cay_collect_young();
    for (size_t i = 0; i < GARBAGE_COUNT; i++) slot_set(alive, i, (value){0});
}

/* A stale word on the stack may keep any one object, but few words are stale. */
void step_reclaim(mutator *m) {
    if (m->is_at_limit || random_below(&m->rng, m->options.target_live_bytes) > MIB) return;
    value weak_refs = create_array(m, GARBAGE_COUNT), map = create_object(m, WEAK_MAP);
    shadow *resources[GARBAGE_COUNT];
    create_garbage(m, weak_refs, map, resources);
    cay_collect();
    size_t targets = 0, natives = 0;
    for (size_t i = 0; i < GARBAGE_COUNT; i++) {
        targets += get_weak_target(slot_get(weak_refs, i)).real != NULL;
        natives += !LOAD_RELAXED(&resources[i]->native->destroyed);
    }
    if (targets > GARBAGE_COUNT / 2 || natives > GARBAGE_COUNT / 2 ||
        cay_length(map.real) > GARBAGE_COUNT / 2)
        report_mismatch(
            "of %d dead objects, cay_collect left %zu weak targets, %zu resources, %zu entries",
            GARBAGE_COUNT, targets, natives, cay_length(map.real));
}
