/* Deques, builders, doubles and whole-graph operations, beside GLib. */
#include "trial.h"

#include <glib.h>

static void rotate_list(size_t n) {
    cay_list *list = cay_list_new();
    timing_start();
    for (size_t i = 0; i < n; i++) cay_list_push(list, cay_from_int((int64_t)i));
    for (size_t i = 0; i < n; i++) keep_value(cay_list_pop_front(list));
    timing_stop(n);
}

static void rotate_queue(size_t n) {
    GQueue queue = G_QUEUE_INIT;
    timing_start();
    for (size_t i = 0; i < n; i++) g_queue_push_tail(&queue, GSIZE_TO_POINTER(i));
    for (size_t i = 0; i < n; i++) keep_value(g_queue_pop_head(&queue));
    timing_stop(n);
}

static void append_to_builder(size_t n) {
    timing_start();
    cay_builder *builder = cay_builder_new();
    for (size_t i = 0; i < n; i++) cay_builder_append(builder, "a word ", 7);
    keep_value(cay_builder_to_string(builder));
    timing_stop(n);
}

static void append_to_gstring(size_t n) {
    timing_start();
    GString *builder = g_string_new(nullptr);
    for (size_t i = 0; i < n; i++) g_string_append_len(builder, "a word ", 7);
    g_string_free(builder, true);
    timing_stop(n);
}

static void push_doubles(size_t n) {
    timing_start();
    cay_list *list = cay_list_new();
    for (size_t i = 0; i < n; i++) cay_list_push(list, cay_from_double((double)i * 0.1));
    timing_stop(n);
}

static void append_doubles(size_t n) {
    timing_start();
    GArray *array = g_array_new(false, false, sizeof(double));
    for (size_t i = 0; i < n; i++) g_array_append_vals(array, &(double){(double)i * 0.1}, 1);
    g_array_unref(array);
    timing_stop(n);
}

/* The graph is an array of n strings. */

static cay_array *create_texts(size_t n) {
    cay_array *texts = cay_array_new(n);
    for (size_t i = 0; i < n; i++) cay_array_set(texts, i, make_text((int)i));
    return texts;
}

static void clone_graph(size_t n) {
    cay_array *texts = create_texts(n);
    timing_start();
    keep_value(cay_deep_clone(texts));
    timing_stop(n);
}

static void freeze_graph(size_t n) {
    cay_array *texts = create_texts(n);
    timing_start();
    MUST(cay_freeze(texts, &(void *){}));
    timing_stop(n);
}

static void compare_graphs(size_t n) {
    cay_array *first = create_texts(n), *second = create_texts(n);
    timing_start();
    if (!cay_equal(first, second)) die("cay_equal is false for equal graphs");
    timing_stop(n);
}

static char **create_strings(size_t n) {
    GPtrArray *strings = g_ptr_array_sized_new(n + 1);
    for (size_t i = 0; i < n; i++)
        g_ptr_array_add(strings, g_strdup_printf("%0*zu", TEXT_LENGTH, i));
    g_ptr_array_add(strings, nullptr);
    return (char **)g_ptr_array_free(strings, false);
}

static void copy_strings(size_t n) {
    char **strings = create_strings(n);
    timing_start();
    g_strfreev(g_strdupv(strings));
    timing_stop(n);
    g_strfreev(strings);
}

static void compare_strings(size_t n) {
    char **first = create_strings(n), **second = create_strings(n);
    timing_start();
    bool is_equal = g_strv_equal((const char **)first, (const char **)second);
    timing_stop(n);
    if (!is_equal) die("g_strv_equal is false for equal vectors");
    g_strfreev(first);
    g_strfreev(second);
}

const feature value_features[] = {
    {"list-pop-front", &scale_items, rotate_list, "GQueue", rotate_queue, false},
    {"list-push-double", &scale_items, push_doubles, "GArray", append_doubles, false},
    {"builder-append", &scale_items, append_to_builder, "GString", append_to_gstring, false},
    {"deep-clone", &scale_items, clone_graph, "g_strdupv, g_strfreev", copy_strings, false},
    {"freeze", &scale_items, freeze_graph, "g_strdupv, g_strfreev", copy_strings, false},
    {"equal", &scale_items, compare_graphs, "g_strv_equal", compare_strings, false},
    {},
};
