/* Records, and what all managed objects have in common.
 *
 * A value is NULL, an integer, boolean or double (<cay/value.h>), or a pointer to an object in the
 * current isolate's heap or a frozen graph (<cay/frozen.h>).
 *
 * Unless a declaration says otherwise, a call needs a current isolate. One that allocates never
 * returns NULL: past the memory limit it fails the isolate with CAY_NO_MEMORY. Its `try` variant
 * returns NULL instead. */
#ifndef CAY_OBJECT_H
#define CAY_OBJECT_H

#include <cay/detail/record_macros.h>
#include <cay/status.h>
#include <cay/value.h>

CAY_BEGIN_DECLS

/* Declares `struct name`, its typedef and its type descriptor from one list of 1 to 64 fields:
 *
 *     CAY_RECORD(node, CAY_REF(node, next), CAY_FIELD(int, weight), CAY_RAW(FILE *, log));
 *
 * References come first in the struct, whatever their position in the list. To refer to a record
 * that is declared later, write `typedef struct later later;` first. */
#define CAY_RECORD(name, ...) CAY_RECORD_(name, __VA_ARGS__)

/* A reference to a record, a built-in object or `void`. Read it as usual; write it by cay_set. */
#define CAY_REF(type, name) (cay_ref_, type, name)

/* A number, an enum, a bool or a cay_port. */
#define CAY_FIELD(type, name) (cay_scalar_, type, name)

/* Trivially copyable data that the collector does not trace: a foreign pointer, `char[8]`, a struct
 * or a union. A local send copies its bits. A pointer, or a struct of one scalar such as cay_task
 * or cay_stream, is an ordinary member. An array, a union or any other struct needs cay_raw. */
#define CAY_RAW(type, name) (cay_raw_, type, name)

#define CAY_RECORD_MAX_BYTES 8176

/* A new record with every field zero. */
#define cay_new(name) ((name *)cay_allocate_zeroed_(name##_cay_header_(), sizeof(name), false))
#define cay_try_new(name) ((name *)cay_allocate_zeroed_(name##_cay_header_(), sizeof(name), true))

/* object->field = value, for a CAY_REF, with the write barrier. Evaluates `object`, then `value`,
 * once each. The value has the field's type or is a `void *`. */
#define cay_set(object, field, value) CAY_SET_(object, field, value, CAY_COUNTER_)

/* The array, struct or union in a CAY_RAW field, as an lvalue: `cay_raw(series, totals)[i] = 0`.
 * Evaluates `record` once, and keeps it alive and in place until the calling function returns, so
 * a pointer into the field is valid until then. */
#define cay_raw(record, field) CAY_RAW_(record, field)

/* The value as a `name *` if it is that record or built-in object, else NULL. */
#define cay_as(name, value) ((name *)cay_as_(name##_cay_header_(), (value)))

/* A shallow copy: a new object that holds the same values. A list or map gets storage of its own,
 * and a resource or shared buffer one more holder. Strings, weak references, numbers, booleans and
 * NULL are immutable, and are returned as is. A weak map fails the isolate with CAY_INVALID. */
CAY_API void *cay_clone(const void *value);

/* A hash of the value's identity that stays the same when the object moves. */
CAY_API uint32_t cay_identity_hash(const void *value);

/* Type descriptors, for interpreters, tools and serialisation. */

typedef enum cay_kind CAY_ENUM_TYPE_ {
    CAY_KIND_REF,
    CAY_KIND_BOOL,
    CAY_KIND_INT,   /* of 1, 2, 4 or 8 bytes */
    CAY_KIND_UINT,  /* likewise */
    CAY_KIND_FLOAT, /* of 4 or 8 bytes */
    CAY_KIND_PORT,
    CAY_KIND_RAW
} cay_kind;

typedef struct cay_field {
    const char *name;
    cay_kind kind;
    size_t size;
    const char *target; /* of a reference: the name of the type it refers to, or "void" */
    size_t offset;      /* from the object's pointer */
} cay_field;

/* Types with the same name and fields are one type, at one address, until the process ends.
 * A process has at most 65,000 of them. Built-in types have a name and no fields. */
typedef struct cay_type {
    const char *name;
    size_t size;
    size_t field_count;
    const cay_field *fields; /* in the order they were declared */
} cay_type;

/* The type of a record or built-in object, by name. Any thread. */
#define CAY_TYPE(name) cay_type_of_header_(name##_cay_header_())

/* The type of a value: NULL for NULL and integers, and "cay_bool" and "cay_double" for those. */
CAY_API const cay_type *cay_type_of(const void *value);

/* Makes a record type at run time, laid out as CAY_RECORD would. It copies each field's name, kind,
 * size (0 means the kind's largest) and target (NULL means "void"), and sets the offsets in the
 * copy. Raw fields are aligned to 8. Any thread. */
CAY_API CAY_MUST_USE cay_status cay_type_new(const char *name, const cay_field *fields,
                                             size_t field_count, const cay_type **type);

/* cay_new and cay_try_new for a record type given by its descriptor. */
CAY_API void *cay_new_of(const cay_type *type);
CAY_API void *cay_try_new_of(const cay_type *type);

/* Reads and writes the reference that `field`, one of the record's type's fields, describes. */
CAY_API void *cay_get_field(const void *record, const cay_field *field);
CAY_API void cay_set_field(void *record, const cay_field *field, void *value);

/* The address of a non-reference field, as a `void *`. Holds the record as cay_raw does. */
#define cay_field_data(record, field) ((void *)((char *)CAY_HELD_(record) + (field)->offset))

CAY_API uint64_t cay_intern_(const cay_type *descriptor, uint64_t *header);
CAY_API const cay_type *cay_type_of_header_(uint64_t header);

static inline void *cay_as_(uint64_t expected, const void *value) {
    if (!cay_is_pointer_(value)) return NULL;
    uint64_t mask = CAY_SHAPE_MASK_;
    if ((expected & CAY_SHAPE_MASK_) < CAY_SHAPE_ARRAY_) mask |= ~UINT64_C(0) << CAY_TYPE_SHIFT_;
    return (cay_header_(value) ^ expected) & mask ? NULL : (void *)(uintptr_t)value;
}

CAY_END_DECLS

#endif
