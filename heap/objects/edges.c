/* Enumerates the named edges of each kind of object. */
#include "heap/objects/edges.h"

#include "heap/gc/ephemeron.h"
#include "heap/gc/finalizer.h"
#include <cay/builtins.h>

typedef struct edge_sink {
    edge_visitor *visit;
    void *context;
} edge_sink;

static void emit_named(edge_sink sink, edge_kind kind, const void *name, const void *value) {
    if (is_object(value)) sink.visit(sink.context, &(object_edge){kind, name, 0, value});
}

static void emit_element(edge_sink sink, size_t index, const void *value) {
    if (is_object(value))
        sink.visit(sink.context, &(object_edge){EDGE_ELEMENT, nullptr, index, value});
}

static void emit_map_entries(edge_sink sink, const cay_map *map) {
    void *key, *value;
    for (uint64_t position = 0; cay_map_next(map, &position, &key, &value);) {
        emit_named(sink, EDGE_INTERNAL, "key", key);
        if (cay_as(cay_string, key))
            emit_named(sink, EDGE_FIELD, key, value);
        else if (cay_is_int(key) && (uint64_t)cay_to_int(key) <= INT32_MAX)
            emit_element(sink, (size_t)cay_to_int(key), value);
        else
            emit_named(sink, EDGE_INTERNAL, "value", value);
    }
}

static void emit_fields(edge_sink sink, const void *record) {
    const cay_type *type = cay_type_of(record);
    for (const cay_field *field = type->fields; field < type->fields + type->field_count; field++)
        if (field->kind == CAY_KIND_REF)
            emit_named(sink, EDGE_FIELD, field->name,
                       object_slots(record)[field->offset / WORD_BYTES]);
}

void object_visit_edges(const void *object, edge_visitor *visit, void *context) {
    edge_sink sink = {visit, context};
    uint64_t header = cay_header_(object);
    void **slots = object_slots(object);
    unsigned type = header_type(header);
    if (type >= TYPE_FIRST_RECORD) {
        emit_fields(sink, object);
    } else if (header_is_resource(header)) {
        const resource_handle *handle = ((const resource_object *)object)->handle;
        if (handle) emit_named(sink, EDGE_INTERNAL, "native", handle->claim);
    } else if (type == TYPE_WEAK) {
        emit_named(sink, EDGE_WEAK, "target", slots[0]);
    } else if (type == TYPE_WEAK_ENTRY) {
        const weak_entry *entry = object;
        emit_named(sink, EDGE_WEAK, "key", entry->key);
        emit_named(sink, EDGE_WEAK, "value", entry->value);
        emit_named(sink, EDGE_INTERNAL, "next", entry->next);
    } else if (type == TYPE_LIST || type == TYPE_MAP || type == TYPE_WEAK_MAP) {
        size_t length = type == TYPE_LIST ? cay_length(object) : 0;
        for (size_t i = 0; i < length; i++) emit_element(sink, i, cay_list_get(object, i));
        if (type == TYPE_MAP) emit_map_entries(sink, object);
        for (size_t i = 0; i < header_references(header); i++)
            emit_named(sink, EDGE_INTERNAL, "storage", slots[i]);
    } else {
        for (size_t i = 0; i < header_references(header); i++) emit_element(sink, i, slots[i]);
    }
}

size_t object_get_size(const void *object) { return header_bytes(cay_header_(object)); }

size_t native_get_size(const void *native) { return ((const cay_claim *)native)->bytes; }

bool object_get_ephemeron(const void *object, const void **key, const void **value) {
    if (header_type(cay_header_(object)) != TYPE_WEAK_ENTRY) return false;
    const weak_entry *entry = object;
    *key = entry->key;
    *value = entry->value;
    return *key && is_object(*value);
}
