/* The parts of the generic calls that concern resources and buffers. */
#ifndef HEAP_OBJECTS_RESOURCE_H
#define HEAP_OBJECTS_RESOURCE_H

#include <cay/resource.h>

/* As cay_resource_new, for calls that have a status to return. Where that would abort, since the
 * system refuses memory and the isolate cannot unwind, this returns NULL and leaves `native`. */
cay_resource *resource_new_unless_refused(void *native, cay_destroy_fn destroy);

/* Any thread. Adds a reference, to be released with cay_claim_release. */
cay_claim *claim_retain(cay_claim *);

void *resource_data(const void *value, const char *call);
size_t resource_length(const void *value);
void *resource_clone(const void *value);

#endif
