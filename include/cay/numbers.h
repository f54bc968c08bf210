/* Fixed-length arrays of unboxed numbers, one type for each element type:
 *
 *     cay_f64_array  cay_i64_array  cay_i32_array  cay_i16_array  cay_i8_array
 *     cay_f32_array  cay_u64_array  cay_u32_array  cay_u16_array  cay_u8_array
 *
 * Each has these calls, shown for cay_f64_array, and works with cay_length, cay_slice and cay_as:
 *
 *     cay_f64_array *cay_f64_array_new(size_t length);                          all zero
 *     cay_f64_array *cay_f64_array_from(const double *elements, size_t length); a copy
 *     double cay_f64_array_get(const cay_f64_array *array, size_t index);
 *     void cay_f64_array_set(cay_f64_array *array, size_t index, double element);
 *
 * Errors are those of <cay/builtins.h>. The collector never scans the elements. */
#ifndef CAY_NUMBERS_H
#define CAY_NUMBERS_H

#include <cay/builtins.h>

CAY_BEGIN_DECLS

/* X(name, element type, its cay_kind, position) for each type. */
#define CAY_NUMBER_ARRAYS(X)                                                                       \
    X(cay_f64_array, double, CAY_KIND_FLOAT, 0)                                                    \
    X(cay_f32_array, float, CAY_KIND_FLOAT, 1)                                                     \
    X(cay_i64_array, int64_t, CAY_KIND_INT, 2)                                                     \
    X(cay_i32_array, int32_t, CAY_KIND_INT, 3)                                                     \
    X(cay_i16_array, int16_t, CAY_KIND_INT, 4)                                                     \
    X(cay_i8_array, int8_t, CAY_KIND_INT, 5)                                                       \
    X(cay_u64_array, uint64_t, CAY_KIND_UINT, 6)                                                   \
    X(cay_u32_array, uint32_t, CAY_KIND_UINT, 7)                                                   \
    X(cay_u16_array, uint16_t, CAY_KIND_UINT, 8)                                                   \
    X(cay_u8_array, uint8_t, CAY_KIND_UINT, 9)

/* A typed pointer to the elements, without bounds checks. It holds them as cay_data does. */
#define cay_elements(array)                                                                        \
    ((__typeof__((array)->storage_ + 0))CAY_HELD_(cay_number_storage_(array)))

/* For code that handles every element type. */

typedef struct cay_element_type {
    cay_kind kind; /* CAY_KIND_FLOAT, CAY_KIND_INT or CAY_KIND_UINT */
    size_t size;
} cay_element_type;

CAY_API cay_element_type cay_element_type_of(const void *array);

/* A copy of `length` elements, or zeros if `elements` is NULL. */
CAY_API void *cay_number_array_new(cay_element_type type, const void *elements, size_t length);

/* cay_elements as a `void *`. */
#define cay_element_data(array) CAY_HELD_(cay_number_storage_(array))

CAY_API const void *cay_number_storage_(const void *array);

/* `storage_` is a cay_bytes. Freezing sets `writable_length_` to 0, so one test serves a store. */
/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types. */
#define CAY_DEFINE_NUMBER_ARRAY_(name, type, kind, position)                                       \
    CAY_BUILTIN_(name, CAY_SHAPE_SPECIAL_, CAY_TYPE_FIRST_NUMBER_ARRAY_ + (position)) {            \
        type *const storage_;                                                                      \
        size_t length_, writable_length_;                                                          \
    };                                                                                             \
    static inline name *name##_from(const type *elements, size_t length) {                         \
        cay_element_type element_type = {kind, sizeof(type)};                                      \
        return (name *)cay_number_array_new(element_type, elements, length);                       \
    }                                                                                              \
    static inline name *name##_new(size_t length) { return name##_from(NULL, length); }            \
    static inline type name##_get(const name *array, size_t index) {                               \
        if (!CAY_LIKELY_(cay_is_pointer_(array) && index < array->length_))                        \
            cay_bad_index_(#name "_get", array, index);                                            \
        return array->storage_[index];                                                             \
    }                                                                                              \
    static inline void name##_set(name *array, size_t index, type element) {                       \
        if (!CAY_LIKELY_(cay_is_pointer_(array) && index < array->writable_length_))               \
            cay_bad_index_(#name "_set", array, index);                                            \
        array->storage_[index] = element;                                                          \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

CAY_NUMBER_ARRAYS(CAY_DEFINE_NUMBER_ARRAY_)

CAY_END_DECLS

#endif
