/* Deep equality. Containers that have been paired are united in a union-find forest, so a cycle or
 * a shared subgraph is compared once (Hopcroft and Karp). Nothing here allocates in the heap, so no
 * object moves, and nothing raises until the `malloc` memory is freed. */
#include "base/pointer_index.h"
#include "base/vector.h"
#include "heap/current.h"
#include "heap/gc/finalizer.h"
#include "heap/objects/contents.h"
#include "heap/objects/map.h"
#include <cay/data.h>

/* Small values are compared without the forest. */
enum { UNRECORDED_SLOTS = 256 };

typedef struct value_pair {
    const void *a, *b;
} value_pair;

typedef struct comparison {
    vector pending; /* value_pairs of containers */
    size_t visited_slots;
    pointer_index nodes;
    vector parents; /* a uint32_t for each node */
} comparison;

static uint32_t find_root(comparison *self, const void *object) {
    size_t count = self->nodes.count;
    uint32_t node = pointer_index_add(&self->nodes, object);
    if (node == count) vector_append(&self->parents, &node, sizeof node);
    if (self->nodes.failed || self->parents.failed) return 0;
    uint32_t *parents = VECTOR_ITEMS(&self->parents, uint32_t);
    for (; parents[node] != node; node = parents[node]) parents[node] = parents[parents[node]];
    return node;
}

/* Returns false if the two are in one set already, or if memory is exhausted. */
static bool unite(comparison *self, value_pair pair) {
    if (self->visited_slots < UNRECORDED_SLOTS) return true;
    uint32_t a = find_root(self, pair.a), b = find_root(self, pair.b);
    if (a == b || self->nodes.failed || self->parents.failed) return false;
    VECTOR_ITEMS(&self->parents, uint32_t)[a > b ? a : b] = a > b ? b : a;
    return true;
}

static bool are_contents_equal(const void *a, const void *b) {
    cay_span a_span = object_get_contents(a), b_span = object_get_contents(b);
    return a_span.length == b_span.length && !memcmp(a_span.bytes, b_span.bytes, a_span.length);
}

static bool are_resources_equal(const resource_object *a, const resource_object *b,
                                bool is_buffer) {
    if (a->disposed || b->disposed) return false;
    if (a->handle && b->handle && a->handle->claim == b->handle->claim) return true;
    return is_buffer && are_contents_equal(a, b);
}

/* Compares two values, or queues two containers. Returns false if they are known to differ. */
static bool compare_or_queue(comparison *self, const void *a, const void *b) {
    self->visited_slots++;
    if (a == b) return true;
    if (!is_object(a) || !is_object(b) || cay_type_of(a) != cay_type_of(b)) return false;
    switch (cay_kind_of(a)) {
    case CAY_VALUE_DOUBLE: return !memcmp(a, b, sizeof(double));
    case CAY_VALUE_STRING:
    case CAY_VALUE_BYTES:
    case CAY_VALUE_BUILDER:
    case CAY_VALUE_NUMBER_ARRAY:
        if (cay_length(a) <= UNRECORDED_SLOTS) return are_contents_equal(a, b);
        break;
    case CAY_VALUE_WEAK:
    case CAY_VALUE_WEAK_MAP: return false;
    default: break;
    }
    vector_append(&self->pending, &(value_pair){a, b}, sizeof(value_pair));
    return true;
}

static bool compare_records(comparison *self, const char *a, const char *b) {
    const cay_type *type = cay_type_of(a);
    for (const cay_field *field = type->fields; field < type->fields + type->field_count; field++) {
        size_t index = field->offset / WORD_BYTES;
        if (field->kind == CAY_KIND_REF
                ? !compare_or_queue(self, object_slots(a)[index], object_slots(b)[index])
                : memcmp(a + field->offset, b + field->offset, field->size) != 0)
            return false;
    }
    return true;
}

static bool compare_maps(comparison *self, const cay_map *a, const cay_map *b) {
    void *key, *a_value, *b_value;
    for (uint64_t position = 0; cay_map_next(a, &position, &key, &a_value);)
        if (!map_find(b, key, &b_value) || !compare_or_queue(self, a_value, b_value)) return false;
    return true;
}

static bool compare_queued(comparison *self, const void *a, const void *b) {
    cay_value_kind kind = cay_kind_of(a);
    if (kind == CAY_VALUE_RECORD) return compare_records(self, a, b);
    if (kind == CAY_VALUE_RESOURCE || kind == CAY_VALUE_BUFFER)
        return are_resources_equal(a, b, kind == CAY_VALUE_BUFFER);
    if (cay_length(a) != cay_length(b)) return false;
    if (kind == CAY_VALUE_MAP) return compare_maps(self, a, b);
    if (kind != CAY_VALUE_ARRAY && kind != CAY_VALUE_LIST) return are_contents_equal(a, b);
    bool is_list = kind == CAY_VALUE_LIST;
    for (size_t i = 0, length = cay_length(a); i < length; i++)
        if (!compare_or_queue(self, is_list ? cay_list_get(a, i) : cay_array_get(a, i),
                              is_list ? cay_list_get(b, i) : cay_array_get(b, i)))
            return false;
    return true;
}

bool cay_equal(const void *a, const void *b) {
    value_pair inline_pairs[32];
    comparison self = {.pending = VECTOR_IN(inline_pairs)};
    bool is_equal = compare_or_queue(&self, a, b);
    while (is_equal && self.pending.size) {
        value_pair pair;
        vector_pop(&self.pending, &pair, sizeof pair);
        if (unite(&self, pair)) is_equal = compare_queued(&self, pair.a, pair.b);
    }
    bool has_failed = self.pending.failed || self.nodes.failed || self.parents.failed;
    vector_free(&self.pending);
    vector_free(&self.parents);
    pointer_index_free(&self.nodes);
    if (is_equal && has_failed) heap_raise(CAY_NO_MEMORY, "cay_equal: the system refused memory");
    return is_equal;
}
