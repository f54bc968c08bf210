/* A heap's resource handles, which the collectors release when their objects die. */
#ifndef HEAP_GC_FINALIZER_H
#define HEAP_GC_FINALIZER_H

#include "heap/memory/native_ref.h"
#include "heap/object.h"

typedef struct finalizer_set {
    list_node handles, young_handles, dead_handles;
    size_t native_bytes;
    size_t young_native_bytes, young_handle_count; /* attached since the last scavenge */
    claim_table *shared_claims;                    /* may be NULL */
    bool has_thread_bound;                         /* it has had such a resource */
} finalizer_set;

/* Both a cay_resource and a cay_buffer. A buffer that was transferred has no handle. */
typedef struct resource_object {
    resource_handle *handle;
    bool disposed, frozen;
} resource_object;

static inline uint64_t resource_header(unsigned type) {
    return record_header(type_identity(CAY_SHAPE_SPECIAL_, type), sizeof(resource_object), 0);
}

/* Adds the object's handle to the heap, and charges for it even past the limit. */
void resource_handle_attach(heap *, resource_object *);

/* Likewise for a list of handles whose `object` is set and old. It leaves the list empty. */
void resource_handles_adopt(heap *, list_node *handles);

/* Removes the handle from the heap and uncharges it, without releasing the native object. */
void resource_handle_unlink(heap *, resource_handle *);

/* Releases the object's handle, if it has one. */
void resource_handle_detach(heap *, resource_object *);

void resource_handle_object_moved(resource_object *);

/* For the collectors, which queue the handles of dead objects for resource_handles_destroy_dead. */
void resource_handles_scavenge(heap *, void *(*get_survivor)(void *object));
void resource_handles_promote_all(heap *);
bool resource_handles_clear_step(heap *); /* false after the last */
void resource_handles_destroy_dead(heap *);

/* At the heap's end, newest first. */
void resource_handles_destroy_all(heap *);

#endif
