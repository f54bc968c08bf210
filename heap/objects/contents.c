/* The kind, length, contents and slices of any object, and the errors of the inline accessors. */
#include "heap/objects/contents.h"

#include "heap/current.h"
#include "heap/gc/ephemeron.h"
#include "heap/objects/array.h"
#include "heap/objects/builder.h"
#include "heap/objects/list.h"
#include "heap/objects/map.h"
#include "heap/objects/number_array.h"
#include "heap/objects/resource.h"
#include "heap/type.h"
#include <cay/data.h>
#include <string.h>

cay_value_kind cay_kind_of(const void *value) {
    if (!value) return CAY_VALUE_NULL;
    if (cay_is_int(value)) return CAY_VALUE_INT;
    if (!is_object(value)) return cay_is_bool(value) ? CAY_VALUE_BOOL : CAY_VALUE_DOUBLE;
    switch (cay_shape_(value)) {
    case CAY_SHAPE_STRING_: return CAY_VALUE_STRING;
    case CAY_SHAPE_BYTES_: return CAY_VALUE_BYTES;
    case CAY_SHAPE_ARRAY_: return CAY_VALUE_ARRAY;
    default: break;
    }
    unsigned type = header_type(cay_header_(value));
    switch (type) {
    case TYPE_LIST: return CAY_VALUE_LIST;
    case TYPE_MAP: return CAY_VALUE_MAP;
    case TYPE_RESOURCE: return CAY_VALUE_RESOURCE;
    case TYPE_BUFFER: return CAY_VALUE_BUFFER;
    case TYPE_WEAK: return CAY_VALUE_WEAK;
    case TYPE_WEAK_MAP: return CAY_VALUE_WEAK_MAP;
    case TYPE_DOUBLE: return CAY_VALUE_DOUBLE;
    case TYPE_BUILDER: return CAY_VALUE_BUILDER;
    default: return is_number_array_type(type) ? CAY_VALUE_NUMBER_ARRAY : CAY_VALUE_RECORD;
    }
}

size_t cay_length_slow_(const void *object) {
    switch (cay_kind_of(object)) {
    case CAY_VALUE_MAP: return ((const cay_map *)object)->count;
    case CAY_VALUE_WEAK_MAP: return ((const cay_weak_map *)object)->count;
    case CAY_VALUE_BUFFER: return resource_length(object);
    default: cay_bad_value_("cay_length", "an object that has a length", object);
    }
}

uint8_t *cay_data_slow_(const void *object) {
    if (!cay_as(cay_buffer, object)) cay_bad_value_("cay_data", "bytes or a buffer", object);
    return resource_data(object, "cay_data");
}

/* An index within the length can only have failed a number array's test for a store. */
void cay_bad_index_(const char *call, const void *container, size_t index) {
    if (!is_object(container)) cay_bad_value_(call, "an object", container);
    if (index < cay_length(container)) check_mutable(container, call);
    heap_raise(CAY_OUT_OF_RANGE, "%s: index %zu is out of range for a %s of length %zu", call,
               index, type_name_of(container), cay_length(container));
}

cay_span object_get_contents(const void *object) {
    size_t length = cay_length(object);
    switch (cay_kind_of(object)) {
    case CAY_VALUE_BUFFER: return (cay_span){length ? (char *)cay_data_slow_(object) : "", length};
    case CAY_VALUE_BUILDER:
        return (cay_span){length ? (char *)((const cay_builder *)object)->storage : "", length};
    case CAY_VALUE_NUMBER_ARRAY:
        return object_get_contents(((const number_array *)object)->storage);
    default: return (cay_span){object, length};
    }
}

void check_range(const char *call, const void *object, size_t start, size_t count) {
    size_t length = cay_length(object);
    if (start > length || count > length - start)
        heap_raise(CAY_OUT_OF_RANGE,
                   "%s: %zu values from index %zu are out of range for a length of %zu", call,
                   count, start, length);
}

cay_span cay_span_of_(const void *object, size_t start, size_t length) {
    cay_value_kind kind = cay_kind_of(object);
    if (kind != CAY_VALUE_STRING && kind != CAY_VALUE_BYTES && kind != CAY_VALUE_BUFFER)
        cay_bad_value_("cay_span_of", "a string, bytes or a buffer", object);
    check_range("cay_span_of", object, start, length);
    return (cay_span){object_get_contents(object).bytes + start, length};
}

/* The allocation can run the soft-limit callback, which may clear the source. */
static cay_buffer *slice_buffer(const void *buffer, size_t start, size_t length) {
    cay_buffer *copy = cay_buffer_new(length);
    check_range("cay_slice", buffer, start, length);
    if (length) memcpy(cay_data(copy), cay_data(buffer) + start, length);
    return copy;
}

static void *slice_number_array(const void *array, size_t start, size_t length) {
    cay_element_type type = cay_element_type_of(array);
    return cay_number_array_new(type, (char *)cay_element_data(array) + start * type.size, length);
}

void *cay_slice(const void *object, size_t start, size_t length) {
    cay_value_kind kind = cay_kind_of(object);
    if (kind != CAY_VALUE_NUMBER_ARRAY && kind != CAY_VALUE_BUFFER &&
        (kind < CAY_VALUE_STRING || kind > CAY_VALUE_LIST))
        cay_bad_value_("cay_slice", "a string, bytes, buffer, array, list or number array", object);
    check_range("cay_slice", object, start, length);
    switch (kind) {
    case CAY_VALUE_STRING: return cay_string_from((char *)CAY_HELD_(object) + start, length);
    case CAY_VALUE_BYTES: return cay_bytes_from(cay_data(object) + start, length);
    case CAY_VALUE_BUFFER: return slice_buffer(object, start, length);
    case CAY_VALUE_ARRAY: return array_slice(object, start, length);
    case CAY_VALUE_LIST: return list_slice(object, start, length);
    default: return slice_number_array(object, start, length);
    }
}
