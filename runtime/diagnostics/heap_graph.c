/* Builds a heap's graph by a breadth-first search, whose queue is the list of nodes. */
#include "runtime/diagnostics/heap_graph.h"

#include "heap/frozen/survey.h"
#include "heap/traverse.h"
#include <cay/builtins.h>

/* The first nodes. Their items are these names' addresses. STACK to CONTEXTS match root_kind. */
enum { TOP, STACK, STATE, RANGES, RETAINED, CONTEXTS, FROZEN, FIRST_OBJECT };
static const char *const root_names[FIRST_OBJECT] = {"",
                                                     "(stack)",
                                                     "(state)",
                                                     "(root ranges)",
                                                     "(retained)",
                                                     "(callback contexts)",
                                                     "(frozen graphs)"};

typedef struct ephemeron {
    const void *key, *value;
} ephemeron;

typedef struct edge_sink {
    edge_visitor *visit;
    void *context;
    size_t area_count;
} edge_sink;

/* An edge into a frozen area leads to the area's node, whose item is its root. */
static void emit_edge(void *context, const object_edge *edge) {
    const edge_sink *sink = context;
    object_edge redirected = *edge;
    if (is_frozen_pointer(edge->target))
        redirected.target = frozen_describe_area(edge->target).root;
    sink->visit(sink->context, &redirected);
}

static void emit_root(void *sink, size_t index, void *object) {
    emit_edge(sink, &(object_edge){EDGE_ELEMENT, nullptr, index, object});
}

static void emit_area(void *sink, const area_summary *area) {
    emit_root(sink, ((edge_sink *)sink)->area_count++, (void *)area->root);
}

static void emit_roots(const graph *g, size_t node, edge_sink *sink) {
    switch (node) {
    case TOP:
        for (size_t i = STACK; i < FIRST_OBJECT; i++) emit_root(sink, i, (void *)&root_names[i]);
        break;
    case STACK:
        for (size_t i = 0; i < g->stack_roots.count; i++)
            emit_root(sink, i, (void *)g->stack_roots.items[i]);
        break;
    case FROZEN: frozen_visit_held_areas(g->heap, emit_area, sink); break;
    default: heap_visit_roots(g->heap, (root_kind)(node - STACK), emit_root, sink);
    }
}

static void emit_ephemerons(const graph *g, const void *key, edge_sink *sink) {
    const ephemeron *sorted = VECTOR_ITEMS(&g->ephemerons, ephemeron);
    size_t low = 0, count = VECTOR_COUNT(&g->ephemerons, ephemeron);
    for (size_t high = count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if ((uintptr_t)sorted[middle].key < (uintptr_t)key)
            low = middle + 1;
        else
            high = middle;
    }
    for (; low < count && sorted[low].key == key; low++)
        emit_edge(sink,
                  &(object_edge){EDGE_INTERNAL, "its value in a weak map", 0, sorted[low].value});
}

void graph_visit_edges(const graph *g, size_t node, edge_visitor *visit, void *context) {
    edge_sink sink = {.visit = visit, .context = context};
    const void *item = g->nodes.items[node];
    if (node < FIRST_OBJECT) {
        emit_roots(g, node, &sink);
        return;
    }
    if (heap_contains(g->heap, item)) object_visit_edges(item, emit_edge, &sink);
    emit_ephemerons(g, item, &sink);
}

graph_node graph_describe(const graph *g, size_t node) {
    if (node < FIRST_OBJECT) return (graph_node){node ? NODE_ROOTS : NODE_TOP, root_names[node], 0};
    const void *item = g->nodes.items[node];
    if (is_frozen_pointer(item))
        return (graph_node){NODE_NATIVE, "frozen graph", frozen_describe_area(item).bytes};
    if (!heap_contains(g->heap, item))
        return (graph_node){NODE_NATIVE, "native memory", native_get_size(item)};
    if (cay_as(cay_string, item)) return (graph_node){NODE_STRING, item, object_get_size(item)};
    return (graph_node){NODE_OBJECT, cay_type_of(item)->name, object_get_size(item)};
}

static void add_stack_root(void *stack_roots, size_t, void *object) {
    pointer_index_add(stack_roots, object);
}

static void add_edge(void *context, const object_edge *edge) {
    graph *g = context;
    g->edge_count++;
    pointer_index_add(&g->nodes, edge->target);
}

static int compare_keys(const void *left, const void *right) {
    uintptr_t a = (uintptr_t)((const ephemeron *)left)->key,
              b = (uintptr_t)((const ephemeron *)right)->key;
    return (a > b) - (a < b);
}

/* Each adds one edge, between nodes that its weak edges have already found. */
static void index_ephemerons(graph *g) {
    for (size_t node = FIRST_OBJECT; node < g->nodes.count; node++) {
        const void *item = g->nodes.items[node];
        ephemeron pair;
        if (!heap_contains(g->heap, item) || !object_get_ephemeron(item, &pair.key, &pair.value))
            continue;
        if (is_frozen_pointer(pair.key)) pair.key = frozen_describe_area(pair.key).root;
        vector_append(&g->ephemerons, &pair, sizeof pair);
    }
    size_t count = VECTOR_COUNT(&g->ephemerons, ephemeron);
    if (count) qsort(g->ephemerons.data, count, sizeof(ephemeron), compare_keys);
    g->edge_count += count;
}

/* Weak edges are followed too: after the collection, their targets are alive. */
bool graph_build(graph *g, heap *h) {
    *g = (graph){.heap = h};
    heap_visit_roots(h, ROOT_STACK, add_stack_root, &g->stack_roots);
    for (size_t i = 0; i < FIRST_OBJECT; i++)
        pointer_index_add(&g->nodes, (const void *)&root_names[i]);
    for (size_t node = 0; node < g->nodes.count && !g->nodes.failed; node++)
        graph_visit_edges(g, node, add_edge, g);
    index_ephemerons(g);
    return !g->nodes.failed && !g->stack_roots.failed && !g->ephemerons.failed;
}

void graph_free(graph *g) {
    pointer_index_free(&g->nodes);
    pointer_index_free(&g->stack_roots);
    vector_free(&g->ephemerons);
}
