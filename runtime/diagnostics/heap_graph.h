/* A heap as a graph of indexed nodes and named edges, for tools. It is built and used within one
 * heap_traverse, so no object moves.
 *
 * Beside the objects there are nodes for the kinds of root, for the native memory of resources and
 * for each frozen area. A weak map's key has an edge to the value that it keeps alive. */
#ifndef RUNTIME_DIAGNOSTICS_HEAP_GRAPH_H
#define RUNTIME_DIAGNOSTICS_HEAP_GRAPH_H

#include "base/pointer_index.h"
#include "base/vector.h"
#include "heap/heap.h"
#include "heap/objects/edges.h"

typedef enum node_kind { NODE_TOP, NODE_ROOTS, NODE_OBJECT, NODE_STRING, NODE_NATIVE } node_kind;

typedef struct graph_node {
    node_kind kind;
    const void *name; /* a static C string or a cay_string */
    size_t bytes;
} graph_node;

typedef struct graph {
    heap *heap;
    pointer_index nodes; /* the top is first */
    size_t edge_count;
    pointer_index
        stack_roots;   /* recorded once, as the stack may differ from one scan to the next */
    vector ephemerons; /* of all weak maps, sorted by key */
} graph;

/* Returns false if memory ran out. Free it either way. */
bool graph_build(graph *, heap *);
void graph_free(graph *);

graph_node graph_describe(const graph *, size_t node);

/* Gives the same edges each time. Each target is an item of `nodes`. */
void graph_visit_edges(const graph *, size_t node, edge_visitor *, void *context);

#endif
