/* The mutator: random changes to one isolate's heap, each applied to the shadow graph too.
 *
 * Objects move, so one is found by walking both graphs from a root in lockstep, comparing on the
 * way. An audit compares all reachable objects and frees the unreachable shadows. It runs only
 * between steps, when every value is in a root. A kill may unwind any step, so a step owns no
 * memory. */
#ifndef BENCH_STRESS_MUTATOR_H
#define BENCH_STRESS_MUTATOR_H

#include "shadow.h"

/* Every record type, including those defined at run time, has references, then a stamp and a
 * payload. */
CAY_RECORD(cell, CAY_REF(void, left), CAY_REF(void, right), CAY_FIELD(uint64_t, stamp),
           CAY_FIELD(uint64_t, payload));

typedef struct record_tail {
    uint64_t stamp, payload;
} record_tail;

static inline record_tail *get_tail(value record) {
    return (record_tail *)((void **)record.real + record.model->count);
}

typedef struct mutator_options {
    size_t target_live_bytes;
    size_t limit; /* the heap's limit, or 0 if it is too large to fill */
    bool in_region;
    bool no_thread_bound; /* such a resource would give a lightweight isolate a thread for life */
    bool is_packable;     /* between callbacks its only root is cay_state, so nothing is pinned */
} mutator_options;

enum { ROOTS_PER_KIND = 8, STEP_KIND_COUNT = 24 };

/* Stack roots that last for one mutator_run_steps call. */
typedef struct frame {
    value locals[ROOTS_PER_KIND];
    value interior[ROOTS_PER_KIND]; /* `real` points `offsets` bytes into the object */
    size_t offsets[ROOTS_PER_KIND];
} frame;

typedef struct shadow_vector {
    shadow **items;
    size_t count, capacity;
} shadow_vector;

typedef struct mutator {
    rng_state rng;
    mutator_options options;
    size_t cumulative_weights[STEP_KIND_COUNT];
    shadow *shadows;
    size_t allocated_bytes; /* since the last audit */
    uint32_t visit_epoch;   /* identifies the current traversal of the shadow graph */
    shadow_vector visited, weak;
    uint8_t *text; /* a buffer for the longest string */

    /* Roots. Only `range` is registered; the collector must ignore the shadow pointers in it. */
    frame *frame;  /* NULL outside mutator_run_steps */
    shadow *table; /* of the array in cay_state */
    struct {
        value plain[ROOTS_PER_KIND];
        value hot_objects[OBJECT_KIND_COUNT]; /* reused often, one of each kind */
        cell *ballast;                        /* has no shadow */
    } range;
    value retained[ROOTS_PER_KIND];
    value pooled[ROOTS_PER_KIND];

    bool is_filling;  /* step_fill is running, so nothing is evicted */
    bool is_at_limit; /* ballast fills the heap */
    cay_heap_stats stats_at_start;
} mutator;

/* mutator.c */
mutator *mutator_new(uint64_t seed, mutator_options options);
void mutator_free(void *argument); /* a cay_callback */
void mutator_run_steps(mutator *m, size_t count);
void mutator_run_step(mutator *m);
void mutator_limit_live_bytes(mutator *m);

/* allocate.c. A `sendable` value can be sent until it is modified. */
size_t get_max_object_bytes(const mutator *m);
value create_object(mutator *m, object_kind kind);
value create_random_value(mutator *m, bool sendable);
value create_array(mutator *m, size_t length);
value create_cell(mutator *m, value left, value right);
value create_weak(mutator *m, value target);
value create_graph(mutator *m, size_t bytes, bool sendable);
value create_clone(mutator *m, value original);

/* access.c */
void compare_value(value v, size_t max_bytes);
value slot_get(value container, size_t index); /* of a record, array or list */
void slot_set(value container, size_t index, value v);
value get_weak_target(value weak);
value pick_value(mutator *m);
value pick_object_of_kind(mutator *m, object_kind kind);
void insert_into(mutator *m, value container, value v); /* does nothing if it has no slots */
void store_randomly(mutator *m, value v);

static inline value check_value(void *real, shadow *model) {
    value v = {real, model};
    compare_value(v, 16);
    return v;
}

static inline value get_state_table(const mutator *m) { return check_value(cay_state(), m->table); }

/* maps.c */
shadow **find_entry_by_key(value map, const void *key);
value map_pick_value(mutator *m, value map);
void map_put(mutator *m, value map, value v);
void map_fill(mutator *m, value map, size_t count);
void weak_map_put(value map, value key, value v);

/* audit.c */
void vector_push(shadow_vector *vector, shadow *item);
size_t audit_heap(mutator *m); /* returns the live bytes */

/* Steps, by file. */
void step_map(mutator *m);
void step_weak_map(mutator *m);

void step_swap(mutator *m); /* edits.c */
void step_list(mutator *m);
void step_copy(mutator *m);
void step_sort(mutator *m);
void step_overwrite(mutator *m);
void step_hash(mutator *m);
void step_error(mutator *m);
CAY_NORETURN void raise_error(cay_status status);
cay_status random_error(rng_state *rng);

void step_retain(mutator *m); /* lifetimes.c */
void step_pool(mutator *m);
void step_resource(mutator *m);
void step_reclaim(mutator *m);
void release_retained(mutator *m);

void step_garbage(mutator *m); /* pressure.c */
void step_collect(mutator *m);
void step_fill(mutator *m);
void evict_ballast(size_t used_bytes, void *context);

#endif
