/* Counted native objects, and the charging of their bytes: once to the process, and once to each
 * heap however many handles it has. A cay_claim is the native object; a resource_handle is one
 * reference to it, owned by one resource object in a heap or message. */
#ifndef HEAP_MEMORY_NATIVE_REF_H
#define HEAP_MEMORY_NATIVE_REF_H

#include "base/list.h"
#include "heap/heap.h"
#include <cay/resource.h>

/* Only `count` changes once a second reference exists. */
struct cay_claim {
    size_t count;
    void *native;
    size_t bytes;
    cay_destroy_fn destroy;
    void *destroy_argument;
    bool thread_bound;
};

/* Where a heap counts its handles to one native object. */
typedef enum handle_counter : uint8_t {
    COUNTER_NONE,
    COUNTER_IN_CLAIM, /* the usual case: the heap is the object's primary heap */
    COUNTER_IN_TABLE, /* another heap was, when this one got its first handle */
    COUNTER_ALONE     /* the table could not grow, so the handle is charged separately */
} handle_counter;

typedef struct resource_handle {
    list_node all;   /* its heap's, oldest first; or its heap fragment's; or those to destroy */
    list_node young; /* while its object is young */
    cay_claim *claim;
    void *object;
    struct resource_handle *next_transfer;
    handle_counter counter;
    bool caused_charge; /* it was the heap's first handle to the native object */
} resource_handle;

typedef struct claim_table claim_table;

/* Any thread. Both return NULL if memory is exhausted. The second creates a claim like `model`. */
resource_handle *resource_handle_share(cay_claim *);
resource_handle *resource_handle_create(cay_claim model);

/* Any thread. Releases a handle that is not charged to a heap. */
void resource_handle_free(resource_handle *);

/* Charges the handle to the heap, even past its limit, and undoes that. */
void native_charge(heap *, resource_handle *);
void native_uncharge(heap *, resource_handle *);

/* What charging all the handles of a list, linked by `all`, would add to the heap's native bytes.
 */
size_t native_get_added_bytes(const heap *, const list_node *handles);

/* After the heap's last handle has been uncharged. */
void native_free_table(heap *);

/* Fills in `model` with `length` zeroed bytes and their destructor. Returns false if the system
 * refuses. */
bool native_allocate_bytes(size_t length, cay_claim *model);

#endif
