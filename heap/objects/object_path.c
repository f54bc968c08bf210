/* A breadth-first search that reads lists and maps through their accessors, so that a path shows
 * indexes and entries, and none of their storage. */
#include "heap/objects/object_path.h"

#include "base/pointer_index.h"
#include "base/vector.h"
#include "heap/object.h"
#include "heap/type.h"
#include <cay/builtins.h>

/* How the search reached an object. In a map, keys have even indexes and values odd ones. */
typedef struct path_step {
    size_t parent, index;
} path_step;

typedef struct path_search {
    pointer_index objects;
    vector steps; /* a path_step for each object */
} path_search;

static void add_child(path_search *search, const void *child, path_step step) {
    size_t count = search->objects.count;
    if (!is_immediate(child) && pointer_index_add(&search->objects, child) == count)
        vector_append(&search->steps, &step, sizeof step);
}

static void add_children(path_search *search, size_t parent) {
    const void *object = search->objects.items[parent];
    uint64_t header = cay_header_(object);
    if (header_type(header) == TYPE_LIST) {
        for (size_t i = 0; i < cay_length(object); i++)
            add_child(search, cay_list_get(object, i), (path_step){parent, i});
    } else if (header_type(header) == TYPE_MAP) {
        void *key, *value;
        for (uint64_t position = 0; cay_map_next(object, &position, &key, &value);) {
            add_child(search, key, (path_step){parent, 0});
            add_child(search, value, (path_step){parent, 1});
        }
    } else if (header_shape(header) != CAY_SHAPE_SPECIAL_) {
        for (size_t i = 0; i < header_references(header); i++)
            add_child(search, object_slots(object)[i], (path_step){parent, i});
    }
}

static void prepend_step(error_path *path, const void *container, size_t index) {
    const cay_field *field = type_reference_field(container, index);
    if (field)
        error_path_prepend_field(path, field->name);
    else if (header_type(cay_header_(container)) == TYPE_MAP)
        error_path_prepend_map_entry(path, index);
    else
        error_path_prepend_index(path, index);
}

error_path object_path_find(const heap *h, const void *root, const void *target) {
    path_search search = {};
    const pointer_index *objects = &search.objects;
    add_child(&search, root, (path_step){});
    size_t found = 0;
    for (; found < objects->count && objects->items[found] != target; found++)
        if (is_object(objects->items[found]) && heap_accepts(h, objects->items[found]))
            add_children(&search, found);
    error_path path = {};
    if (found == objects->count || objects->failed || search.steps.failed) {
        error_path_prepend(&path, "...");
        found = 0;
    }
    while (found) {
        path_step step = VECTOR_ITEMS(&search.steps, path_step)[found];
        prepend_step(&path, objects->items[step.parent], step.index);
        found = step.parent;
    }
    pointer_index_free(&search.objects);
    vector_free(&search.steps);
    return path;
}
