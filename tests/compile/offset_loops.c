/* Runs the generated loops, and checks that the loss of a root would be detected. */
#include "offset_loops.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void *fill_elements(void *data, size_t size) {
    for (uint64_t k = 0; k < ELEMENTS; k++)
        memcpy((char *)data + k * size, &(uint64_t){k + 1}, size);
    return data;
}

__attribute__((noinline)) cay_string *make_string(void) {
    return cay_string_from(fill_elements((char[ELEMENTS]){0}, 1), ELEMENTS);
}

__attribute__((noinline)) cay_bytes *make_bytes(size_t size) {
    cay_bytes *bytes = cay_bytes_new(ELEMENTS * size);
    fill_elements(cay_data(bytes), size);
    return bytes;
}

/* The memory is cleared and not freed, so that a read after the destructor gives a wrong sum. */
static void clear_native_data(void *data) { memset(data, 0, ELEMENTS * sizeof(uint64_t)); }

static void *allocate_native_data(size_t size) {
    static uint64_t pool[1024][ELEMENTS];
    static size_t used;
    if (used == sizeof pool / sizeof *pool) abort();
    return fill_elements(pool[used++], size);
}

cay_buffer *make_buffer(size_t size) {
    void *data = allocate_native_data(size);
    return cay_buffer_wrap(data, ELEMENTS * size, clear_native_data, data);
}

cay_resource *make_resource(size_t size) {
    return cay_resource_new(allocate_native_data(size), clear_native_data, NULL);
}

cay_array *make_array(void) {
    cay_array *array = cay_array_new(ELEMENTS);
    for (int k = 0; k < ELEMENTS; k++) cay_array_set(array, k, cay_from_int(k + 1));
    return array;
}

__attribute__((noinline)) cay_i32_array *make_numbers(void) {
    cay_i32_array *numbers = cay_i32_array_new(ELEMENTS);
    fill_elements(cay_elements(numbers), sizeof(int32_t));
    return numbers;
}

cay_list *make_list(void) {
    cay_list *list = cay_list_new();
    for (int k = 0; k < ELEMENTS; k++) cay_list_push(list, cay_from_int(k + 1));
    return list;
}

/* Not inlined, so that its own cay_raw holds nothing for the loop, with LTO too. */
__attribute__((noinline)) series *make_series(void) {
    series *record = cay_new(series);
    fill_elements(cay_raw(record, totals), sizeof(long));
    fill_elements(cay_raw(record, name), 1);
    fill_elements(cay_raw(record, matrix)[1], sizeof(int));
    fill_elements(cay_raw(record, nested).values, sizeof(long));
    fill_elements(cay_raw(record, variant).bytes, 1);
    for (int k = 0; k < ELEMENTS; k++) cay_raw(record, structs)[k].value = k + 1;
    return record;
}

series *make_series_parent(void) {
    series *parent = cay_new(series);
    cay_set(parent, next, make_series());
    return parent;
}

series *receive_series(void) {
    void *message;
    if (cay_send(cay_self(), make_series()) || cay_receive(cay_self(), 0, &message)) abort();
    return message;
}

long index_table[STEPS];

__attribute__((noinline)) void clear_words(uintptr_t *words, size_t count) {
    explicit_bzero(words, count * sizeof *words);
}

__attribute__((noinline)) static void clear_dead_stack(void) {
    volatile uintptr_t dead[1024];
    for (size_t i = 0; i < sizeof dead / sizeof *dead; i++) dead[i] = 0;
}

void allocate_and_collect(void) {
    clear_dead_stack();
    cay_keep(cay_bytes_new(24));
    cay_collect_young(); /* which also runs the destructors of dead resources */
}

static volatile uintptr_t unrooted_address;

/* The padding keeps stale copies of the pointer out of the frames that clear_dead_stack cannot
 * reach. */
__attribute__((noinline)) static void make_unrooted_bytes(void) {
    char padding[512];
    cay_keep(padding);
    unrooted_address = (uintptr_t)make_bytes(1);
}

/* CAY_DEBUG=stress must abort here, or no loop could fail. */
static void read_unrooted_bytes(void *unused) {
    make_unrooted_bytes();
    allocate_and_collect();
    printf("%d\n", *(const uint8_t *)unrooted_address);
}

static int failure_count;

static void run_loops(void *unused) {
    static volatile long lo = 100000000;
    for (int k = 0; k < STEPS; k++) index_table[k] = lo + k;
    int count = 0;
    for (const offset_loop *loop = offset_loops; loop->name; loop++, count++) {
        fprintf(stderr, "%s\n", loop->name);
        long sum = loop->run(lo, lo + STEPS);
        if (sum == loop->expected) continue;
        printf("%s returned %ld, expected %ld\n", loop->name, sum, loop->expected);
        failure_count++;
    }
    printf("%d of %d loops lost their data\n", failure_count, count);
}

int main(int argc, char **argv) {
    return cay_run(argc > 1 ? read_unrooted_bytes : run_loops, NULL, NULL) || failure_count;
}
