/* Records, strings, large objects, lists and arrays, beside malloc and GLib. */
#include "trial.h"

#include <glib.h>
#include <stdlib.h>
#include <string.h>

CAY_RECORD(item, CAY_REF(item, next), CAY_FIELD(uint64_t, key));

/* Replaces each of n live records twice. */
static void record_new(size_t n) {
    cay_array *live = cay_array_new(n);
    timing_start();
    for (int pass = 0; pass < 3; pass++)
        for (size_t i = 0; i < n; i++) cay_array_set(live, i, cay_new(item));
    timing_stop(3 * n);
}

static void record_malloc(size_t n) {
    void **live = check_allocation(calloc(n, sizeof *live));
    timing_start();
    for (int pass = 0; pass < 3; pass++) {
        for (size_t i = 0; i < n; i++) {
            free(live[i]);
            keep_value(live[i] = calloc(1, sizeof(item)));
        }
    }
    timing_stop(3 * n);
    for (size_t i = 0; i < n; i++) free(live[i]);
    free(live);
}

static const feature_scale string_lengths = {"bytes", {16, 400, 4000}};
static const char some_text[4000];

static void string_new(size_t length) {
    timing_start();
    for (int i = 0; i < REPEATS; i++) keep_value(cay_string_from(some_text, length));
    timing_stop(REPEATS);
}

static void string_malloc(size_t length) {
    timing_start();
    for (int i = 0; i < REPEATS; i++) g_free(g_memdup2(some_text, length));
    timing_stop(REPEATS);
}

static void string_format(size_t width) {
    timing_start();
    for (int i = 0; i < REPEATS; i++) keep_value(cay_string_format("%*d", (int)width, i));
    timing_stop(REPEATS);
}

static void string_printf(size_t width) {
    timing_start();
    for (int i = 0; i < REPEATS; i++) g_free(g_strdup_printf("%*d", (int)width, i));
    timing_stop(REPEATS);
}

/* Large objects are filled, so that neither side gains by leaving pages untouched. */
static const feature_scale large_lengths = {"bytes", {64 << 10, 1 << 20, 10 << 20}};
enum { LARGE_REPEATS = 20 };

static void large_bytes(size_t length) {
    timing_start();
    for (int i = 0; i < LARGE_REPEATS; i++)
        keep_value(memset(cay_data(cay_bytes_new(length)), 1, length));
    timing_stop(LARGE_REPEATS);
}

static void large_buffer(size_t length) {
    timing_start();
    for (int i = 0; i < LARGE_REPEATS; i++) {
        cay_buffer *buffer = cay_buffer_new(length);
        keep_value(memset(cay_data(buffer), 1, length));
        cay_dispose(buffer);
    }
    timing_stop(LARGE_REPEATS);
}

static void large_calloc(size_t length) {
    timing_start();
    for (int i = 0; i < LARGE_REPEATS; i++) g_free(memset(g_malloc0(length), 1, length));
    timing_stop(LARGE_REPEATS);
}

static cay_list *make_list(size_t n) {
    cay_list *list = cay_list_new();
    for (size_t i = 0; i < n; i++) cay_list_push(list, cay_from_int(scramble_index(i)));
    return list;
}

static GPtrArray *make_pointer_array(size_t n) {
    GPtrArray *array = g_ptr_array_new();
    for (size_t i = 0; i < n; i++) g_ptr_array_add(array, GUINT_TO_POINTER(scramble_index(i)));
    return array;
}

static void list_push(size_t n) {
    timing_start();
    keep_value(make_list(n));
    timing_stop(n);
}

static void pointer_array_add(size_t n) {
    timing_start();
    g_ptr_array_unref(make_pointer_array(n));
    timing_stop(n);
}

static void list_get(size_t n) {
    cay_list *list = make_list(n);
    timing_start();
    for (size_t i = 0; i < cay_length(list); i++) keep_value(cay_list_get(list, i));
    timing_stop(n);
}

static void pointer_array_index(size_t n) {
    GPtrArray *array = make_pointer_array(n);
    timing_start();
    for (size_t i = 0; i < array->len; i++) keep_value(g_ptr_array_index(array, i));
    timing_stop(n);
    g_ptr_array_unref(array);
}

static cay_array *make_items(size_t n) {
    cay_array *items = cay_array_new(n);
    for (size_t i = 0; i < n; i++) {
        item *record = cay_new(item);
        record->key = scramble_index(i);
        cay_array_set(items, i, record);
    }
    return items;
}

static void array_copy(size_t n) {
    cay_array *items = make_items(n);
    timing_start();
    cay_array_copy(items, 1, items, 0, n - 1);
    timing_stop(n);
}

static void array_memmove(size_t n) {
    GPtrArray *array = make_pointer_array(n);
    timing_start();
    keep_value(memmove(array->pdata + 1, array->pdata, (n - 1) * sizeof(void *)));
    timing_stop(n);
    g_ptr_array_unref(array);
}

static void array_clone(size_t n) {
    cay_array *items = make_items(n);
    timing_start();
    keep_value(cay_clone(items));
    timing_stop(n);
}

static void pointer_array_copy(size_t n) {
    GPtrArray *array = make_pointer_array(n);
    timing_start();
    g_ptr_array_unref(g_ptr_array_copy(array, NULL, NULL));
    timing_stop(n);
    g_ptr_array_unref(array);
}

static int compare_items(void *a, void *b, void *unused) {
    return (((item *)a)->key > ((item *)b)->key) - (((item *)a)->key < ((item *)b)->key);
}

static void array_sort(size_t n) {
    cay_array *items = make_items(n);
    timing_start();
    cay_array_sort(items, compare_items, NULL);
    timing_stop(n);
}

static int compare_slots(const void *a, const void *b) {
    return compare_items(*(void *const *)a, *(void *const *)b, NULL);
}

static void pointer_array_sort(size_t n) {
    GPtrArray *items = g_ptr_array_new_full(n, g_free);
    for (size_t i = 0; i < n; i++)
        g_ptr_array_add(items, g_memdup2(&(item){.key = scramble_index(i)}, sizeof(item)));
    timing_start();
    g_ptr_array_sort(items, compare_slots);
    timing_stop(n);
    g_ptr_array_unref(items);
}

const feature object_features[] = {
    {"record-new", &scale_items, record_new, "calloc, free", record_malloc, false},
    {"string-new", &string_lengths, string_new, "g_memdup2, free", string_malloc, false},
    {"string-format", &string_lengths, string_format, "g_strdup_printf", string_printf, false},
    {"large-bytes", &large_lengths, large_bytes, "calloc, free", large_calloc, false},
    {"large-buffer", &large_lengths, large_buffer, "calloc, free", large_calloc, false},
    {"list-push", &scale_items, list_push, "GPtrArray", pointer_array_add, false},
    {"list-get", &scale_items, list_get, "GPtrArray, unchecked", pointer_array_index, false},
    {"array-copy", &scale_items, array_copy, "memmove", array_memmove, false},
    {"array-clone", &scale_items, array_clone, "g_ptr_array_copy", pointer_array_copy, false},
    {"array-sort", &scale_items, array_sort, "g_ptr_array_sort", pointer_array_sort, false},
    {0},
};
