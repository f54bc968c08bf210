/* Finds the contexts of an isolate's callbacks, which are roots when its heap is packed. */
#ifndef ISOLATE_CONTEXTS_H
#define ISOLATE_CONTEXTS_H

#include "heap/pack/pack.h"
#include "isolate/isolate.h"

/* A context_finder. Lists the slots that are not NULL. Returns false if the isolate has too many
 * ports, tasks and clean-ups to list them all at each park. The oldest ports and the lowest task
 * slots are listed even then, so adding more with NULL contexts hides none that an earlier call
 * found. */
bool isolate_find_contexts(void *owner, context_slots *);

/* For an isolate that cannot be unpacked: replaces each context that is in `packed` with
 * &lost_context, which no callback may get, and drops the clean-ups. */
void isolate_drop_contexts(isolate *, const packed_heap *packed);
extern char lost_context;

static inline void context_slots_add(context_slots *self, void **slot) {
    if (!*slot) return;
    if (self->count < MAX_PACKED_CONTEXTS) self->slots[self->count] = slot;
    self->count++;
}

#endif
