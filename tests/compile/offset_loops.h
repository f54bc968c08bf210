/* What the loops that offset_loops.py generates share with their driver. */
#ifndef TESTS_OFFSET_LOOPS_H
#define TESTS_OFFSET_LOOPS_H

#include <cay/cay.h>

CAY_BEGIN_DECLS

enum { STEPS = 12, ELEMENTS = 4 * STEPS };

/* A loop creates its data, reads STEPS elements of it for an `i` in [lo, hi), allocating between
 * reads, and returns their sum. Element k is `k + 1`. The array ends with a zeroed entry. */
typedef struct {
    const char *name;
    long (*run)(long lo, long hi);
    long expected;
} offset_loop;

extern const offset_loop offset_loops[];

/* Holds lo, lo + 1 and so on, for an index that is not an induction variable. */
extern long index_table[STEPS];

typedef struct {
    int count;
    long values[ELEMENTS];
} nested_array;
typedef struct {
    long value, padding[2];
} element_struct;
typedef union {
    double real;
    uint8_t bytes[ELEMENTS];
} array_union;

/* Every array holds the elements, in the last row where there are two. */
CAY_RECORD(series, CAY_REF(series, next), CAY_RAW(long[ELEMENTS], totals),
           CAY_RAW(char[ELEMENTS], name), CAY_RAW(int[2][ELEMENTS], matrix),
           CAY_RAW(nested_array, nested), CAY_RAW(element_struct[ELEMENTS], structs),
           CAY_RAW(array_union, variant));

/* Each has ELEMENTS elements, of `size` bytes where it is given. */
cay_string *make_string(void);
cay_bytes *make_bytes(size_t size);
cay_buffer *make_buffer(size_t size);
cay_resource *make_resource(size_t size);
cay_array *make_array(void);
cay_i32_array *make_numbers(void);
cay_list *make_list(void);
series *make_series(void);
series *make_series_parent(void);
series *receive_series(void);

/* Zeroes `count` words of a block-scoped local, which may share a stack slot with a dead one. */
void clear_words(uintptr_t *words, size_t count);

/* Clears the dead stack, where stale copies of a pointer could hide its loss, and collects. */
void allocate_and_collect(void);

CAY_END_DECLS

#endif
