/* Tracks resource handles by generation, and feeds their native bytes to the policy. */
#include "heap/gc/finalizer.h"

#include "heap/gc/ephemeron.h"
#include "heap/report.h"
#include "heap/state.h"

enum {
    CLEAR_STEP_HANDLES = 32,
    MIN_PACED_BYTES = 1024 /* so that handles without native bytes also cause collections */
};

static resource_handle *get_handle(const list_node *link) {
    return LIST_ITEM(link, resource_handle, all);
}

/* What the handle contributes to the triggers of collections. */
static size_t get_trigger_bytes(const resource_handle *handle) {
    return handle->caused_charge ? handle->claim->bytes : 0;
}

static void count_as_old(heap *h, const resource_handle *handle) {
    h->policy.since_initial_mark += get_trigger_bytes(handle);
    pressure_note_resource(h);
}

static void link_handle(heap *h, resource_handle *handle) {
    finalizer_set *set = &h->finalizers;
    list_append(&set->handles, &handle->all);
    native_charge(h, handle);
    set->has_thread_bound |= handle->claim->thread_bound;
    if (tag_of(handle->object) & TAG_YOUNG) {
        list_append(&set->young_handles, &handle->young);
        set->young_native_bytes += get_trigger_bytes(handle);
        set->young_handle_count++;
    } else {
        count_as_old(h, handle);
    }
    h->policy.since_pace += max_u64(get_trigger_bytes(handle), MIN_PACED_BYTES);
}

void resource_handle_attach(heap *h, resource_object *object) {
    object->handle->object = object;
    link_handle(h, object->handle);
    stats_publish_sizes(h);
    if (h->policy.since_pace >= BLOCK_BYTES) cay_current_.limit = nullptr;
}

void resource_handles_adopt(heap *h, list_node *handles) {
    while (!list_is_empty(handles)) link_handle(h, get_handle(list_pop_first(handles)));
}

void resource_handle_unlink(heap *h, resource_handle *handle) {
    if (h->cycle.next_resource_handle == &handle->all)
        h->cycle.next_resource_handle = handle->all.next;
    list_remove(&handle->all);
    if (handle->young.next) list_remove(&handle->young);
    native_uncharge(h, handle);
}

/* A handle that is released explicitly no longer counts toward the next collection. */
void resource_handle_detach(heap *h, resource_object *object) {
    resource_handle *handle = object->handle;
    if (!handle) return;
    object->handle = nullptr;
    finalizer_set *set = &h->finalizers;
    size_t *trigger_bytes =
        handle->young.next ? &set->young_native_bytes : &h->policy.since_initial_mark;
    *trigger_bytes = saturating_sub(*trigger_bytes, get_trigger_bytes(handle));
    if (handle->young.next) set->young_handle_count = saturating_sub(set->young_handle_count, 1);
    resource_handle_unlink(h, handle);
    stats_publish_sizes(h);
    resource_handle_free(handle);
}

void resource_handle_object_moved(resource_object *object) {
    if (object->handle) object->handle->object = object;
}

static void queue_for_destruction(heap *h, resource_handle *handle) {
    resource_handle_unlink(h, handle);
    list_append(&h->finalizers.dead_handles, &handle->all);
}

void resource_handles_scavenge(heap *h, void *(*get_survivor)(void *object)) {
    finalizer_set *set = &h->finalizers;
    for (list_node *link = set->young_handles.next, *next; link != &set->young_handles;
         link = next) {
        next = link->next;
        resource_handle *handle = LIST_ITEM(link, resource_handle, young);
        handle->object = get_survivor(handle->object);
        if (!handle->object) {
            queue_for_destruction(h, handle);
        } else if (!(tag_of(handle->object) & TAG_YOUNG)) {
            list_remove(link);
            count_as_old(h, handle);
        }
    }
    set->young_native_bytes = set->young_handle_count = 0;
}

void resource_handles_promote_all(heap *h) {
    finalizer_set *set = &h->finalizers;
    while (!list_is_empty(&set->young_handles))
        count_as_old(h, LIST_ITEM(list_pop_first(&set->young_handles), resource_handle, young));
    set->young_native_bytes = set->young_handle_count = 0;
}

bool resource_handles_clear_step(heap *h) {
    list_node **next = &h->cycle.next_resource_handle;
    for (size_t i = 0; i < CLEAR_STEP_HANDLES && *next != &h->finalizers.handles; i++) {
        resource_handle *handle = get_handle(*next);
        *next = (*next)->next;
        if (weak_is_dead(h, handle->object)) queue_for_destruction(h, handle);
    }
    resource_handles_destroy_dead(h); /* here, so that the slice's time includes the destructors */
    return *next != &h->finalizers.handles;
}

void resource_handles_destroy_dead(heap *h) {
    for (list_node *dead = &h->finalizers.dead_handles; dead->previous != dead;)
        resource_handle_free(get_handle(list_pop_last(dead)));
}

/* Each is uncharged just before it is freed, so the heap's size falls with the process's. */
void resource_handles_destroy_all(heap *h) {
    for (list_node *handles = &h->finalizers.handles; !list_is_empty(handles);) {
        queue_for_destruction(h, get_handle(handles->previous));
        resource_handles_destroy_dead(h);
    }
    native_free_table(h);
}
