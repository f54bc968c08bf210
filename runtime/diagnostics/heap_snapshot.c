/* A heap's graph as V8's .heapsnapshot: flat arrays of numbers for the nodes, and for the edges in
 * their nodes' order, and then the strings that those numbers name. */
#include "base/arithmetic.h"
#include "heap/current.h"
#include "heap/frozen/range.h"
#include "heap/traverse.h"
#include "runtime/diagnostics/heap_graph.h"
#include "runtime/diagnostics/json_writer.h"
#include <cay/builtins.h>
#include <errno.h>

enum { NODE_FIELDS = 6, MAX_NAME_BYTES = 256 };

/* DevTools knows some of these types by their indexes, so all of V8's are listed. */
static const char meta[] =
    "{\"snapshot\":{\"meta\":{"
    "\"node_fields\":[\"type\",\"name\",\"id\",\"self_size\",\"edge_count\",\"trace_node_id\"],"
    "\"node_types\":[[\"hidden\",\"array\",\"string\",\"object\",\"code\",\"closure\",\"regexp\","
    "\"number\",\"native\",\"synthetic\",\"concatenated string\",\"sliced string\",\"symbol\","
    "\"bigint\"],\"string\",\"number\",\"number\",\"number\",\"number\"],"
    "\"edge_fields\":[\"type\",\"name_or_index\",\"to_node\"],"
    "\"edge_types\":[[\"context\",\"element\",\"property\",\"internal\",\"hidden\",\"shortcut\","
    "\"weak\"],\"string_or_number\",\"node\"],"
    "\"trace_function_info_fields\":[],\"trace_node_fields\":[],\"sample_fields\":[],"
    "\"location_fields\":[]}";

/* Kinds of root are objects: DevTools takes what only synthetic nodes lead to for its own. */
static const unsigned node_types[] = {
    [NODE_TOP] = 9, [NODE_ROOTS] = 3, [NODE_OBJECT] = 3, [NODE_STRING] = 2, [NODE_NATIVE] = 8};
static const unsigned edge_types[] = {
    [EDGE_ELEMENT] = 1, [EDGE_FIELD] = 2, [EDGE_INTERNAL] = 3, [EDGE_WEAK] = 6};

typedef struct snapshot {
    FILE *file;
    graph graph;
    pointer_index names;
    const char *separator;
    bool complete;
} snapshot;

static void begin_row(snapshot *s, uint64_t first) {
    json_number(s->file, s->separator, first);
    s->separator = ",\n";
}

static void count_edge(void *count, const object_edge *edge) { ++*(size_t *)count; }

/* Objects move, so none can keep its id from one snapshot to the next. Giving each snapshot ids of
 * its own stops DevTools from pairing unrelated objects, and keeps the differences that it shows
 * right. */
static void write_nodes(snapshot *s) {
    static uint32_t ids_used;
    size_t count = s->graph.nodes.count;
    uint32_t first_id = fetch_add(&ids_used, (uint32_t)count);
    s->separator = "";
    for (size_t i = 0; i < count; i++) {
        graph_node node = graph_describe(&s->graph, i);
        size_t edges = 0;
        graph_visit_edges(&s->graph, i, count_edge, &edges);
        begin_row(s, node_types[node.kind]);
        json_number(s->file, ",", pointer_index_add(&s->names, node.name));
        json_number(s->file, ",", i ? (uint32_t)(2 * (first_id + i) + 1) : 1);
        json_number(s->file, ",", min_u64(node.bytes, UINT32_MAX));
        json_number(s->file, ",", edges);
        json_number(s->file, ",", 0);
    }
}

static void write_edge(void *context, const object_edge *edge) {
    snapshot *s = context;
    begin_row(s, edge_types[edge->kind]);
    json_number(s->file, ",", edge->name ? pointer_index_add(&s->names, edge->name) : edge->index);
    json_number(s->file, ",",
                (size_t)pointer_index_add(&s->graph.nodes, edge->target) * NODE_FIELDS);
}

/* A long string is cut between characters. */
static void write_name(const snapshot *s, const char *name) {
    size_t length = heap_contains(s->graph.heap, name) || is_frozen_pointer(name) ? cay_length(name)
                                                                                  : strlen(name);
    if (length > MAX_NAME_BYTES)
        for (length = MAX_NAME_BYTES; length > MAX_NAME_BYTES - 3 && (name[length] & 0xC0) == 0x80;)
            length--;
    cay_write_json_string(s->file, name, length);
}

static void write_graph(snapshot *s) {
    json_put(s->file, meta);
    json_number(s->file, ",\"node_count\":", s->graph.nodes.count);
    json_number(s->file, ",\"edge_count\":", s->graph.edge_count);
    json_put(s->file, ",\"trace_function_count\":0},\n\"nodes\":[");
    write_nodes(s);
    json_put(s->file, "],\n\"edges\":[");
    s->separator = "";
    for (size_t i = 0; i < s->graph.nodes.count; i++)
        graph_visit_edges(&s->graph, i, write_edge, s);
    json_put(s->file, "],\n\"trace_function_infos\":[],\n\"trace_tree\":[],\n\"samples\":[],\n"
                      "\"locations\":[],\n\"strings\":[");
    for (size_t i = 0; i < s->names.count; i++) {
        if (i) json_put(s->file, ",\n");
        write_name(s, s->names.items[i]);
    }
    json_put(s->file, "]}\n");
}

static void write_snapshot(void *context) {
    snapshot *s = context;
    if (graph_build(&s->graph, heap_current())) {
        write_graph(s);
        s->complete = !s->names.failed && !s->graph.nodes.failed;
    }
    graph_free(&s->graph);
    pointer_index_free(&s->names);
}

static cay_status report_write_error(const char *path) {
    return error_set(CAY_IO_ERROR, "cannot write %s: %s", path, strerror(errno));
}

cay_status cay_write_snapshot(const char *path) {
    heap *h = heap_current();
    if (!path) return error_set(CAY_INVALID, "cay_write_snapshot: `path` is NULL");
    snapshot s = {.file = fopen(path, "we")};
    if (!s.file) return report_write_error(path);
    heap_traverse(h, "heap snapshot", "write snapshot", write_snapshot, &s);
    bool failed = ferror(s.file);
    if (fclose(s.file) || failed) return report_write_error(path);
    return s.complete ? CAY_OK
                      : error_set(CAY_NO_MEMORY,
                                  "cay_write_snapshot: cannot allocate the graph for %s", path);
}
