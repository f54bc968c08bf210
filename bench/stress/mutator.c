/* Creates and frees a mutator, and chooses its steps. */
#include "mutator.h"

#include <stdlib.h>
#include <string.h>

static void choose_step_weights(mutator *m);

mutator *mutator_new(uint64_t seed, mutator_options options) {
    mutator *m = allocate_zeroed(sizeof *m);
    m->rng.state = seed;
    m->options = options;
    choose_step_weights(m);
    m->text = allocate_zeroed(get_max_object_bytes(m));
    m->stats_at_start = cay_stats();
    if (!options.is_packable)
        EXPECT_OK(cay_roots_add((void **)&m->range, sizeof m->range / sizeof(void *)));
    if (options.limit) cay_set_soft_limit(options.limit / 2, evict_ballast, m);
    return m;
}

void mutator_free(void *argument) {
    mutator *m = argument;
    cay_heap_stats now = cay_stats(), *start = &m->stats_at_start;
    counter_add(COUNTER_YOUNG_COLLECTIONS, now.young_collections - start->young_collections);
    counter_add(COUNTER_OLD_COLLECTIONS, now.old_collections - start->old_collections);
    counter_add(COUNTER_COMPACTIONS, now.compactions - start->compactions);
    counter_add(COUNTER_GC_WORKER_BYTES, now.helper_bytes - start->helper_bytes);
    release_retained(m);
    cay_set_soft_limit(0, NULL, NULL);
    cay_set_state(NULL);
    if (!m->options.is_packable) cay_roots_remove((void **)&m->range);
    shadows_free(&m->shadows);
    free(m->visited.items);
    free(m->weak.items);
    free(m->text);
    free(m);
}

/* Drops about half of the roots, or all. */
static void drop_roots(mutator *m, bool all) {
    value table = get_state_table(m);
    for (size_t i = 0; i < m->table->count; i++)
        if (all || one_in(&m->rng, 2)) slot_set(table, i, (value){0});
    if (!all) return;
    memset(&m->range, 0, offsetof(typeof(m->range), ballast));
    if (m->frame) *m->frame = (frame){0};
    memset(m->pooled, 0, sizeof m->pooled);
    release_retained(m);
}

void mutator_limit_live_bytes(mutator *m) {
    size_t target_live_bytes = m->options.target_live_bytes;
    if (!m->table) {
        value table = create_array(m, 8 + target_live_bytes / 2048);
        cay_set_state(table.real);
        m->table = table.model;
        /* Steps alone would take long to fill a large heap. */
        while (target_live_bytes > MIB && m->allocated_bytes < target_live_bytes / 2)
            store_randomly(m, create_graph(m, random_size(&m->rng, target_live_bytes / 4), false));
    }
    if (m->allocated_bytes < target_live_bytes / 2) return;
    for (int attempt = 0; attempt < 3 && audit_heap(m) > target_live_bytes; attempt++)
        drop_roots(m, attempt == 2);
}

static void step_allocate(mutator *m) { store_randomly(m, create_random_value(m, false)); }

static void step_link(mutator *m) { store_randomly(m, pick_value(m)); }

static void step_wrap(mutator *m) {
    value left = pick_value(m), right = create_random_value(m, true);
    store_randomly(m, create_cell(m, left, right));
}

static void step_weak(mutator *m) {
    store_randomly(
        m, create_weak(m, one_in(&m->rng, 4) ? create_random_value(m, false) : pick_value(m)));
}

static void step_read_weak(mutator *m) {
    store_randomly(m, get_weak_target(pick_object_of_kind(m, WEAK)));
}

static void step_clone(mutator *m) { store_randomly(m, create_clone(m, pick_value(m))); }

static void step_graph(mutator *m) {
    size_t max = m->options.target_live_bytes / (one_in(&m->rng, 8) ? 3 : 64);
    store_randomly(m, create_graph(m, random_size(&m->rng, max), one_in(&m->rng, 2)));
}

static void step_audit(mutator *m) {
    if (random_below(&m->rng, m->options.target_live_bytes) < 256 * KIB) audit_heap(m);
}

static const struct {
    void (*run)(mutator *);
    size_t weight;
} steps[] = {
    {step_allocate, 1200}, {step_link, 500}, {step_swap, 2000},    {step_wrap, 500},
    {step_list, 400},      {step_map, 600},  {step_weak_map, 300}, {step_weak, 150},
    {step_read_weak, 150}, {step_clone, 80}, {step_copy, 100},     {step_sort, 10},
    {step_overwrite, 150}, {step_hash, 200}, {step_retain, 100},   {step_pool, 30},
    {step_resource, 80},   {step_graph, 12}, {step_garbage, 100},  {step_collect, 12},
    {step_error, 8},       {step_audit, 3},  {step_reclaim, 1},    {step_fill, 1},
};

static_assert(COUNT_OF(steps) == STEP_KIND_COUNT, "STEP_KIND_COUNT must match the table");

/* Swarm testing: some steps undo what others build, so each mutator disables some and boosts
 * others. */
static void choose_step_weights(mutator *m) {
    static const size_t factors[] = {0, 1, 1, 8};
    size_t total = 0;
    for (size_t i = 0; i < STEP_KIND_COUNT; i++) {
        total += steps[i].weight * (i ? factors[random_below(&m->rng, COUNT_OF(factors))] : 1);
        m->cumulative_weights[i] = total;
    }
}

void mutator_run_step(mutator *m) {
    size_t sample = random_below(&m->rng, m->cumulative_weights[STEP_KIND_COUNT - 1]), chosen = 0;
    while (sample >= m->cumulative_weights[chosen]) chosen++;
    steps[chosen].run(m);
    mutator_limit_live_bytes(m);
}

/* Autoreleased objects stay in the caller's pool. */
void mutator_run_steps(mutator *m, size_t count) {
    frame roots = {0};
    if (one_in(&m->rng, 64)) choose_step_weights(m);
    mutator_limit_live_bytes(m);
    m->frame = &roots;
    for (size_t i = 0; i < count; i++) mutator_run_step(m);
    m->frame = NULL;
    memset(m->pooled, 0, sizeof m->pooled);
    counter_add(COUNTER_STEPS, count);
}
