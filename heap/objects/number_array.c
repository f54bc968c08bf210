/* Creates number arrays, and describes their elements. */
#include "heap/objects/number_array.h"

#include "heap/allocate.h"
#include "heap/type.h"
#include <stdckdint.h>

#define ELEMENT_TYPE(name, type, kind, position) [position] = {kind, sizeof(type)},
static const cay_element_type element_types[] = {CAY_NUMBER_ARRAYS(ELEMENT_TYPE)};

constexpr size_t ELEMENT_TYPE_COUNT = sizeof element_types / sizeof *element_types;
static_assert(TYPE_FIRST_NUMBER_ARRAY + ELEMENT_TYPE_COUNT == TYPE_FIRST_RECORD);

static unsigned check_number_array(const void *array, const char *call) {
    unsigned type = is_object(array) ? header_type(cay_header_(array)) : 0;
    if (!is_number_array_type(type)) cay_bad_value_(call, "a number array", array);
    return type;
}

cay_element_type cay_element_type_of(const void *array) {
    return element_types[check_number_array(array, __func__) - TYPE_FIRST_NUMBER_ARRAY];
}

const void *cay_number_storage_(const void *array) {
    check_number_array(array, "cay_elements");
    return ((const number_array *)array)->storage;
}

void *cay_number_array_new(cay_element_type type, const void *elements, size_t length) {
    unsigned position = 0;
    while (element_types[position].kind != type.kind || element_types[position].size != type.size)
        if (++position == ELEMENT_TYPE_COUNT)
            heap_raise(CAY_INVALID,
                       "cay_number_array_new: no element type has kind %d and size %zu",
                       (int)type.kind, type.size);
    size_t bytes;
    if (ckd_mul(&bytes, length, type.size)) bytes = SIZE_MAX;
    cay_bytes *storage = elements ? cay_bytes_from(elements, bytes) : cay_bytes_new(bytes);
    number_array *array = allocate_builtin(
        type_identity(CAY_SHAPE_SPECIAL_, TYPE_FIRST_NUMBER_ARRAY + position), sizeof *array, 1);
    *array = (number_array){storage, length, length};
    return array;
}
