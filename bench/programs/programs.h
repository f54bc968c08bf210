/* Three allocation-heavy programs, each written once on the macros below. They are built for Cay,
 * and with -DPEER for the Boehm collector or for malloc and free. What stands under MANUAL_FREE is
 * compiled only for the last, which also counts references where an object has several owners. */
#ifndef BENCH_PROGRAMS_H
#define BENCH_PROGRAMS_H

#include "entries.h"
#include "workload.h"

/* NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names */
#ifdef PEER

#include "peers/c/allocator.h"

#define FIELDS(a, b, c, d, e, ...) a b c d e
#define RECORD(name, ...)                                                                          \
    typedef struct name name;                                                                      \
    struct name {                                                                                  \
        FIELDS(__VA_ARGS__, , , , , )                                                              \
    }
#define REF(type, name) type *name;
#define FIELD(type, name) type name;

/* Every program sets all of a new record's fields, so malloc need not clear it. */
#define NEW(name) ((name *)check_allocation(ALLOC(sizeof(name))))
#define SET(object, field, value) ((object)->field = (value))
#define BYTES_NEW(length) check_allocation(ALLOC_BYTES(length))
#define BYTES_DATA(bytes) ((uint8_t *)(bytes))
#define ARRAY_NEW(length) check_allocation(ALLOC_SLOTS(length))
#define ARRAY_GET(array, index) ((array)[index])
#define ARRAY_SET(array, index, value) ((array)[index] = (value))
typedef void *array;

#else

#include <cay/cay.h>
#include <stdlib.h>

#define RECORD CAY_RECORD
#define REF CAY_REF
#define FIELD CAY_FIELD
#define NEW cay_new
#define SET cay_set
#define BYTES_NEW cay_bytes_new
#define BYTES_DATA cay_data
#define ARRAY_NEW cay_array_new
#define ARRAY_GET cay_array_get
#define ARRAY_SET cay_array_set
#define MANUAL_FREE false
typedef cay_array array;

#endif
/* NOLINTEND(bugprone-macro-parentheses) */

#endif
