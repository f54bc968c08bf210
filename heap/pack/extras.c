/* Moves a heap's rarely used state into a packed heap and back. */
#include "heap/pack/extras.h"

#include "heap/frozen/frozen.h"
#include "heap/pack/evacuate.h"
#include <stdlib.h>

bool extras_reserve(const heap *h, packed_heap *packed) {
    if (!packed->extras) {
        packed->extras = calloc(1, sizeof *packed->extras);
        if (!packed->extras) return false;
        list_init(&packed->extras->handles);
    }
    if (heap_has_counters(h) && !packed->extras->stats)
        packed->extras->stats = malloc(sizeof h->stats);
    return packed->extras->stats || !heap_has_counters(h);
}

void extras_save(heap *h, packed_extras *self) {
    list_node *handles = &h->finalizers.handles;
    for (list_node *link = handles->next, *next; link != handles; link = next) {
        next = link->next;
        resource_handle *handle = LIST_ITEM(link, resource_handle, all);
        void *copy = evacuation_get_copy(handle->object);
        if (!copy) continue;
        resource_handle_unlink(h, handle);
        handle->object = copy;
        list_append(&self->handles, &handle->all);
    }
    self->frozen = frozen_detach(h);
    self->locals = h->roots.locals;
    self->soft_limit = h->soft_limit;
    self->pause_observer = h->report.pause_observer;
    self->pause_context = h->report.pause_context;
    if (self->stats) *self->stats = h->stats;
    h->roots.locals = (root_range){};
    h->soft_limit = (soft_limit){};
}

void extras_restore(heap *h, packed_extras *self, ptrdiff_t offset) {
    while (!list_is_empty(&self->handles)) {
        resource_handle *handle = LIST_ITEM(list_pop_first(&self->handles), resource_handle, all);
        resource_handle_attach(h, (resource_object *)(void *)((char *)handle->object + offset));
    }
    /* They were live at the last pack, so they must not trigger a collection in every run. */
    h->finalizers.young_native_bytes = h->finalizers.young_handle_count = h->policy.since_pace = 0;
    frozen_attach(h, self->frozen);
    self->frozen = nullptr;
    h->roots.locals = self->locals;
    self->locals = (root_range){};
    h->soft_limit = self->soft_limit;
    if (h->soft_limit.evict) policy_plan_next_cycle(h);
    h->report.pause_observer = self->pause_observer;
    h->report.pause_context = self->pause_context;
    if (self->stats) h->stats = *self->stats;
}

void extras_free(packed_extras *self) {
    while (!list_is_empty(&self->handles))
        resource_handle_free(LIST_ITEM(list_pop_last(&self->handles), resource_handle, all));
    frozen_discard(self->frozen);
    free((void *)self->locals.slots);
    free(self->stats);
    free(self);
}
