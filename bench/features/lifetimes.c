/* Reference counts, weak references and resources, beside GLib's. Each trial creates and destroys n
 * objects. */
#include "trial.h"

#include <cay/weak.h>
#include <glib-object.h>

CAY_RECORD(small_record, CAY_FIELD(uint64_t, number));

static void retain_release(size_t n) {
    void **objects = g_new(void *, n);
    timing_start();
    for (size_t i = 0; i < n; i++) objects[i] = cay_retain(cay_new(small_record));
    for (size_t i = 0; i < n; i++) cay_release(objects[i]);
    timing_stop(n);
    g_free(objects);
}

static void autorelease(size_t n) {
    timing_start();
    cay_pool pool = cay_pool_push();
    for (size_t i = 0; i < n; i++) cay_autorelease(cay_retain(cay_new(small_record)));
    cay_pool_pop(pool);
    timing_stop(n);
}

static size_t destroyed;

static void count_destructor_call(void *native) { destroyed++; }

static void counted_boxes(size_t n) {
    void **objects = g_new(void *, n);
    timing_start();
    for (size_t i = 0; i < n; i++) objects[i] = g_atomic_rc_box_new0(small_record);
    for (size_t i = 0; i < n; i++) g_atomic_rc_box_release_full(objects[i], count_destructor_call);
    timing_stop(n);
    g_free(objects);
}

static cay_array *make_resources(size_t n) {
    cay_array *resources = cay_array_new(n);
    for (size_t i = 0; i < n; i++)
        cay_array_set(resources, i, cay_resource_new(&destroyed, count_destructor_call, NULL));
    return resources;
}

static void resource_dispose(size_t n) {
    timing_start();
    cay_array *resources = make_resources(n);
    for (size_t i = 0; i < n; i++) cay_dispose(cay_array_get(resources, i));
    timing_stop(n);
}

static void drop_and_collect(cay_array *objects) {
    for (size_t i = 0; i < cay_length(objects); i++) cay_array_set(objects, i, NULL);
    cay_collect();
}

static void resource_collect(size_t n) {
    timing_start();
    drop_and_collect(make_resources(n));
    timing_stop(n);
}

static void weak_references(size_t n) {
    timing_start();
    cay_array *targets = cay_array_new(n), *weak = cay_array_new(n);
    for (size_t i = 0; i < n; i++) {
        cay_array_set(targets, i, cay_new(small_record));
        cay_array_set(weak, i, cay_weak_new(cay_array_get(targets, i)));
    }
    for (size_t i = 0; i < n; i++) keep_value(cay_weak_get(cay_array_get(weak, i)));
    drop_and_collect(targets);
    keep_value(weak);
    timing_stop(n);
}

static void glib_weak_references(size_t n) {
    timing_start();
    GObject **targets = g_new(GObject *, n);
    GWeakRef *weak = g_new(GWeakRef, n);
    for (size_t i = 0; i < n; i++) {
        targets[i] = g_object_new(G_TYPE_OBJECT, NULL);
        g_weak_ref_init(&weak[i], targets[i]);
    }
    for (size_t i = 0; i < n; i++) g_object_unref(g_weak_ref_get(&weak[i]));
    for (size_t i = 0; i < n; i++) g_object_unref(targets[i]);
    timing_stop(n);
    g_free(weak);
    g_free(targets);
}

static void weak_map(size_t n) {
    timing_start();
    cay_array *keys = cay_array_new(n);
    cay_weak_map *map = cay_weak_map_new();
    for (size_t i = 0; i < n; i++) {
        cay_array_set(keys, i, cay_new(small_record));
        cay_weak_map_set(map, cay_array_get(keys, i), cay_new(small_record));
    }
    for (size_t i = 0; i < n; i++) keep_value(cay_weak_map_get(map, cay_array_get(keys, i)));
    drop_and_collect(keys);
    keep_value(map);
    timing_stop(n);
}

static void remove_key(void *table, GObject *key) { g_hash_table_remove(table, key); }

static void glib_weak_map(size_t n) {
    timing_start();
    GObject **keys = g_new(GObject *, n);
    GHashTable *table = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (size_t i = 0; i < n; i++) {
        keys[i] = g_object_new(G_TYPE_OBJECT, NULL);
        g_hash_table_insert(table, keys[i], g_new0(small_record, 1));
        g_object_weak_ref(keys[i], remove_key, table);
    }
    for (size_t i = 0; i < n; i++) keep_value(g_hash_table_lookup(table, keys[i]));
    for (size_t i = 0; i < n; i++) g_object_unref(keys[i]);
    timing_stop(n);
    g_hash_table_unref(table);
    g_free(keys);
}

const feature lifetime_features[] = {
    {"retain-release", &scale_items, retain_release, "GAtomicRcBox", counted_boxes, false},
    {"autorelease", &scale_items, autorelease, "GAtomicRcBox", counted_boxes, false},
    {"resource-dispose", &scale_items, resource_dispose, "GAtomicRcBox", counted_boxes, false},
    {"resource-collect", &scale_items, resource_collect, "GAtomicRcBox", counted_boxes, false},
    {"weak-reference", &scale_items, weak_references, "GWeakRef", glib_weak_references, false},
    {"weak-map", &scale_items, weak_map, "GHashTable, g_object_weak_ref", glib_weak_map, false},
    {0},
};
