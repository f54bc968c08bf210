/* Type names for messages and tools, and type checks of arguments. */
#ifndef HEAP_TYPE_H
#define HEAP_TYPE_H

#include "heap/frozen/range.h"
#include <cay/object.h>

/* Also "NULL" and "an integer". */
const char *type_name_of(const void *value);

/* The field that holds the record's reference number `index`, or NULL for a built-in object. */
const cay_field *type_reference_field(const void *object, size_t index);

CAY_NORETURN void type_reject(const void *value, uint64_t expected_header, const char *call);

CAY_NORETURN void type_reject_frozen(const void *object, const char *call);

/* For calls that write an object's plain fields, which the write barrier does not see. */
static inline void check_mutable(const void *object, const char *call) {
    if (!CAY_LIKELY_(!is_frozen_pointer(object))) type_reject_frozen(object, call);
}

/* For an argument that may have come as a `void *`, in a message or a context. */
#define EXPECT_TYPE(name, value)                                                                   \
    (CAY_LIKELY_(cay_as(name, value)) ? (void)0                                                    \
                                      : type_reject(value, name##_cay_header_(), __func__))

#define EXPECT_MUTABLE(name, value) (EXPECT_TYPE(name, value), check_mutable(value, __func__))

/* Where a debugger finds the descriptors: arrays of cay_type by shape and by built-in type index,
 * and of pointers to one by record type index. */
typedef struct type_tables {
    const void *by_shape, *builtins, *records;
} type_tables;
extern const type_tables all_type_tables;

#endif
