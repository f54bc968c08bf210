/* Maps beside GHashTable. Keys are looked up in another order than they were added in, and a string
 * through an equal copy. */
#include "trial.h"

#include <glib.h>

#define KEY_FORMAT "key-%u"

typedef enum { SET, GET, REMOVE, ITERATE } phase;

/* A permutation of [0, n), since no size is a multiple of this prime. */
static size_t shuffle_index(size_t i, size_t n) { return i * 7919 % n; }

static cay_array *make_keys(size_t n, bool strings, bool shuffle) {
    cay_array *keys = cay_array_new(n);
    for (size_t i = 0; i < n; i++) {
        uint32_t number = scramble_index(shuffle ? shuffle_index(i, n) : i);
        cay_array_set(keys, i,
                      strings ? cay_string_format(KEY_FORMAT, number) : cay_from_int(number));
    }
    return keys;
}

static void time_map(size_t n, bool strings, phase timed) {
    cay_array *keys = make_keys(n, strings, false), *lookup_keys = make_keys(n, strings, true);
    timing_start();
    cay_map *map = cay_map_new();
    for (size_t i = 0; i < n; i++) cay_map_set(map, cay_array_get(keys, i), cay_from_int(1));
    if (timed != SET) timing_start();
    size_t seen = timed == SET ? cay_length(map) : 0;
    for (size_t i = 0; timed == GET && i < n; i++)
        seen += cay_map_get(map, cay_array_get(lookup_keys, i)) != NULL;
    for (size_t i = 0; timed == REMOVE && i < n; i++)
        seen += cay_map_remove(map, cay_array_get(lookup_keys, i));
    void *key, *value;
    for (uint64_t cursor = 0; timed == ITERATE && cay_map_next(map, &cursor, &key, &value);) seen++;
    timing_stop(n);
    if (seen != n) die("a map gave %zu of its %zu entries", seen, n);
}

static GPtrArray *make_glib_keys(size_t n, bool strings, bool shuffle) {
    GPtrArray *keys = g_ptr_array_new_full(n, strings ? g_free : NULL);
    for (size_t i = 0; i < n; i++) {
        uint32_t number = scramble_index(shuffle ? shuffle_index(i, n) : i);
        g_ptr_array_add(keys,
                        strings ? g_strdup_printf(KEY_FORMAT, number) : GUINT_TO_POINTER(number));
    }
    return keys;
}

static void time_table(size_t n, bool strings, phase timed) {
    GPtrArray *keys = make_glib_keys(n, strings, false),
              *lookup_keys = make_glib_keys(n, strings, true);
    timing_start();
    GHashTable *table = g_hash_table_new(strings ? g_str_hash : NULL, strings ? g_str_equal : NULL);
    for (size_t i = 0; i < n; i++) g_hash_table_insert(table, keys->pdata[i], keys);
    if (timed != SET) timing_start();
    for (size_t i = 0; timed == GET && i < n; i++)
        keep_value(g_hash_table_lookup(table, lookup_keys->pdata[i]));
    for (size_t i = 0; timed == REMOVE && i < n; i++)
        g_hash_table_remove(table, lookup_keys->pdata[i]);
    GHashTableIter cursor;
    void *key, *value;
    g_hash_table_iter_init(&cursor, table);
    while (timed == ITERATE && g_hash_table_iter_next(&cursor, &key, &value)) continue;
    timing_stop(n);
    g_hash_table_unref(table);
    g_ptr_array_unref(keys);
    g_ptr_array_unref(lookup_keys);
}

#define EACH_MAP_FEATURE(X)                                                                        \
    X("map-set-int", set_int, false, SET)                                                          \
    X("map-get-int", get_int, false, GET)                                                          \
    X("map-remove-int", remove_int, false, REMOVE)                                                 \
    X("map-iterate", iterate, false, ITERATE)                                                      \
    X("map-set-string", set_string, true, SET)                                                     \
    X("map-get-string", get_string, true, GET)

#define DEFINE_TRIALS(label, name, strings, timed)                                                 \
    static void map_##name(size_t n) { time_map(n, strings, timed); }                              \
    static void table_##name(size_t n) { time_table(n, strings, timed); }
EACH_MAP_FEATURE(DEFINE_TRIALS)

#define LIST_FEATURE(label, name, strings, timed)                                                  \
    {label, &scale_items, map_##name, "GHashTable", table_##name, false},
const feature map_features[] = {EACH_MAP_FEATURE(LIST_FEATURE){0}};
