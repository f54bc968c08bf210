/* Enumerates the contexts of an isolate's ports, tasks and clean-ups. */
#include "isolate/contexts.h"

#include "isolate/task/task.h"

static void add_slot(void *slots, void **slot) { context_slots_add(slots, slot); }

bool isolate_find_contexts(void *owner, context_slots *found) {
    isolate *self = owner;
    found->count = 0;
    port *own = TAILQ_FIRST(&self->ports.owned);
    for (size_t i = 0; own && i < MAX_PACKED_CONTEXTS; i++) {
        context_slots_add(found, &own->service.context);
        own = TAILQ_NEXT(own, service.owned_link);
    }
    bool has_all_tasks = !self->tasks->count || tasks_find_contexts(self, found);
    if (unlikely(self->on_stop)) context_slots_add(found, &self->on_stop_context);
    if (unlikely(self->failure.at_exit)) isolate_visit_exit_contexts(self, add_slot, found);
    return !own && has_all_tasks && found->count <= MAX_PACKED_CONTEXTS;
}

char lost_context;

void isolate_drop_contexts(isolate *self, const packed_heap *packed) {
    context_slots contexts;
    isolate_find_contexts(self, &contexts);
    for (size_t i = 0; i < contexts.count; i++)
        if ((uintptr_t)*contexts.slots[i] - 1 - (uintptr_t)packed->base < packed->size)
            *contexts.slots[i] = &lost_context;
    isolate_drop_exit_cleanups(self);
}
