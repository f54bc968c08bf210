/* Builds inputs and compares graphs for the codec's tests. */
#include "tests/cbor/graphs.h"

#include <stdlib.h>
#include <string.h>

cay_cbor_options get_node_options(size_t max_bytes, size_t max_objects) {
    static const cay_type *node_type;
    if (!node_type) node_type = CAY_TYPE(node);
    return (cay_cbor_options){&node_type, 1, max_bytes, max_objects};
}

cay_bytes *parse_hex(const char *notation) {
    uint8_t bytes[512], *end = bytes;
    while (*(notation += strspn(notation, " "))) {
        if (*notation == '\'') {
            size_t length = strcspn(notation + 1, "'");
            *end++ = (uint8_t)(0x60 + length);
            end = mempcpy(end, notation + 1, length);
            notation += length;
        } else {
            *end++ = (uint8_t)strtoul((char[]){notation[0], notation[1], '\0'}, nullptr, 16);
        }
        notation += 2;
    }
    return cay_bytes_from(bytes, (size_t)(end - bytes));
}

static bool is_object(const void *value) {
    return value && !cay_is_int(value) && !cay_is_bool(value) && !cay_is_double(value);
}

static bool are_same_scalar(const void *left, const void *right) {
    if (!cay_is_double(left) || !cay_is_double(right)) return left == right;
    uint64_t bits[2];
    memcpy(bits, (double[]){cay_to_double(left), cay_to_double(right)}, sizeof bits);
    return bits[0] == bits[1];
}

static bool is_number_array(const void *object) {
    return cay_kind_of(object) == CAY_VALUE_NUMBER_ARRAY;
}

static bool has_bytes(const void *object) {
    return is_number_array(object) || cay_as(cay_string, object) || cay_as(cay_bytes, object) ||
           cay_as(cay_buffer, object);
}

static bool have_same_bytes(const void *a, const void *b) {
    if (is_number_array(a))
        return !cay_length(a) || !memcmp(cay_element_data(a), cay_element_data(b),
                                         cay_length(a) * cay_element_type_of(a).size);
    if (cay_as(cay_string, a)) return !cay_string_compare(a, b);
    if (cay_as(cay_buffer, a) && cay_buffer_is_frozen(a) != cay_buffer_is_frozen(b)) return false;
    return !cay_length(a) || !memcmp(cay_data(a), cay_data(b), cay_length(a));
}

static void push_pair(cay_list *pairs, void *a, void *b) {
    cay_list_push(pairs, a);
    cay_list_push(pairs, b);
}

static void *get_element(const void *sequence, size_t index) {
    return cay_as(cay_list, sequence) ? cay_list_get(sequence, index)
                                      : cay_array_get(sequence, index);
}

static bool have_same_fields(void *a, void *b, cay_list *pairs) {
    const cay_type *type = cay_type_of(a);
    for (const cay_field *field = type->fields; field < type->fields + type->field_count; field++)
        if (field->kind == CAY_KIND_REF)
            push_pair(pairs, cay_get_field(a, field), cay_get_field(b, field));
        else if (memcmp((char *)a + field->offset, (char *)b + field->offset, field->size) != 0)
            return false;
    return true;
}

static bool have_same_entries(cay_map *a, cay_map *b, cay_list *pairs) {
    void *key, *value;
    for (uint64_t position = 0; cay_map_next(a, &position, &key, &value);) {
        if (is_object(key) && !cay_as(cay_string, key)) continue;
        if (!cay_map_has(b, key)) return false;
        push_pair(pairs, value, cay_map_get(b, key));
    }
    return true;
}

static bool have_same_contents(void *a, void *b, cay_list *pairs) {
    if (cay_type_of(a)->field_count) return have_same_fields(a, b, pairs);
    if (cay_length(a) != cay_length(b)) return false;
    if (has_bytes(a)) return have_same_bytes(a, b);
    if (cay_as(cay_map, a)) return have_same_entries(a, b, pairs);
    for (size_t i = 0; i < cay_length(a); i++)
        push_pair(pairs, get_element(a, i), get_element(b, i));
    return true;
}

/* Weak maps compare strings by identity, which plain maps do not. */
bool are_isomorphic(void *left_root, void *right_root) {
    cay_weak_map *forward = cay_weak_map_new(), *backward = cay_weak_map_new();
    cay_list *pairs = cay_list_new();
    push_pair(pairs, left_root, right_root);
    bool is_same = true;
    while (is_same && cay_length(pairs)) {
        void *right = cay_list_pop(pairs), *left = cay_list_pop(pairs);
        if (!is_object(left) || !is_object(right)) {
            is_same = are_same_scalar(left, right);
        } else if (cay_weak_map_get(forward, left) || cay_weak_map_get(backward, right)) {
            is_same = cay_weak_map_get(forward, left) == right;
        } else {
            cay_weak_map_set(forward, left, right);
            cay_weak_map_set(backward, right, left);
            is_same =
                cay_type_of(left) == cay_type_of(right) && have_same_contents(left, right, pairs);
        }
    }
    cay_keep(left_root);
    cay_keep(right_root);
    return is_same;
}

static bool node_is_well_typed(const node *self) {
    uint8_t flag;
    memcpy(&flag, &self->flag, sizeof flag);
    return flag <= 1 && self->next == cay_as(node, self->next) &&
           self->name == cay_as(cay_string, self->name) &&
           self->array == cay_as(cay_array, self->array);
}

bool is_well_typed(void *root) {
    cay_map *visited = cay_map_new();
    cay_list *worklist = cay_list_new();
    cay_list_push(worklist, root);
    while (cay_length(worklist)) {
        void *object = cay_list_pop(worklist), *key, *value;
        if (!is_object(object) || has_bytes(object) || cay_map_has(visited, object)) continue;
        cay_map_set(visited, object, NULL);
        if (cay_as(cay_map, object)) {
            for (uint64_t position = 0; cay_map_next(object, &position, &key, &value);)
                push_pair(worklist, key, value);
        } else {
            if (cay_as(node, object) && !node_is_well_typed(object)) return false;
            have_same_contents(object, object, worklist);
        }
    }
    return true;
}
