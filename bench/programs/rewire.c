/* A graph of N vertices whose edges are replaced at random. A replaced vertex lives on for as long
 * as an edge leads to it. */
#include "programs.h"

enum { MAX_EDGES = 4, STEPS_PER_VERTEX = 20 };

typedef struct vertex vertex;
RECORD(edge, REF(edge, next), REF(vertex, target), FIELD(int, weight));
RECORD(vertex, REF(edge, edges), FIELD(int, id), FIELD(int, reference_count));

static vertex *vertex_new(int id) {
    vertex *result = NEW(vertex);
    SET(result, edges, NULL);
    result->id = id;
    result->reference_count = 1;
    return result;
}

/* The table holds every vertex that has edges, so counting meets no cycles. */
static void release_vertex(vertex *target) {
    if (--target->reference_count == 0) free(target);
}

static void free_edges(edge *first) {
    while (first) {
        edge *next = first->next;
        release_vertex(first->target);
        free(first);
        first = next;
    }
}

static edge *edge_new(edge *next, vertex *target, int weight) {
    edge *result = NEW(edge);
    SET(result, next, next);
    SET(result, target, target);
    result->weight = weight;
    if (MANUAL_FREE) target->reference_count++;
    return result;
}

/* Edge lists are immutable, as a graph with readers would have them: a change copies the list. */
static edge *copy_edges(const edge *from, int max_count) {
    if (!from || max_count == 0) return NULL;
    return edge_new(copy_edges(from->next, max_count - 1), from->target, from->weight);
}

static void set_edges(vertex *source, edge *edges) {
    if (MANUAL_FREE) free_edges(source->edges);
    SET(source, edges, edges);
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): what is live at the end is left to the exit */
void rewire(int n) {
    uint32_t seed = WORKLOAD_SEED;
    array *table = ARRAY_NEW(n);
    lap_timer laps = {.last = now_ns()};
    for (int id = 0; id < n; id++) {
        ARRAY_SET(table, id, vertex_new(id));
        lap_step(&laps);
    }
    int64_t check = 0;
    for (int step = 0; step < STEPS_PER_VERTEX * n; step++) {
        uint32_t index = xorshift(&seed) % (uint32_t)n, choice = xorshift(&seed);
        vertex *source = ARRAY_GET(table, index);
        if (source->edges) check += source->edges->target->id + source->edges->weight;
        if (choice % 16 == 0) {
            set_edges(source, NULL);
            ARRAY_SET(table, index, vertex_new(n + step));
            if (MANUAL_FREE) release_vertex(source);
        } else {
            vertex *target = ARRAY_GET(table, xorshift(&seed) % (uint32_t)n);
            set_edges(source, edge_new(copy_edges(source->edges, MAX_EDGES - 1), target,
                                       (int)(choice >> 24)));
        }
        lap_step(&laps);
    }
    lap_report(&laps);
    workload_finish_with(check, table);
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */
