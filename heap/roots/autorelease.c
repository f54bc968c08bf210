/* Autorelease pools, which are ranges of one stack. */
#include "base/vector.h"
#include "heap/state.h"

void *cay_autorelease(void *object) {
    if (!retain_get_counting_heap(object, "cay_autorelease")) return object;
    retain_set *retains = &heap_current()->retains;
    if (!vector_reserve((void *)&retains->autoreleased, &retains->autoreleased_capacity,
                        retains->autoreleased_count + 1, sizeof *retains->autoreleased)) {
        cay_release(object);
        heap_raise(CAY_NO_MEMORY, "cay_autorelease: cannot grow the pool beyond %zu objects",
                   retains->autoreleased_count);
    }
    return retains->autoreleased[retains->autoreleased_count++] = object;
}

cay_pool cay_pool_push(void) { return (cay_pool){heap_current()->retains.autoreleased_count}; }

void cay_pool_pop(cay_pool pool) {
    retain_set *retains = &heap_current()->retains;
    while (retains->autoreleased_count > pool.depth_)
        cay_release(retains->autoreleased[--retains->autoreleased_count]);
}
