/* Reference counts of the shared native memory in one queue. */
#include "ports/shared_charges.h"

typedef struct shared_charge {
    size_t bytes, reference_count;
} shared_charge;

bool shared_charges_add(shared_charges *self, const message_attachment *attachment) {
    size_t count = self->index.count;
    if (!pointer_index_reserve(&self->index, count + 1) ||
        !vector_reserve(&self->charges, &self->capacity, count + 1, sizeof *self->charges))
        return false;
    uint32_t index = pointer_index_add(&self->index, attachment->shared);
    if (index == count) {
        self->charges[index] = (shared_charge){.bytes = attachment->bytes};
        self->total_bytes += attachment->bytes;
    }
    self->charges[index].reference_count++;
    return true;
}

void shared_charges_remove(shared_charges *self, const void *shared) {
    uint32_t index = pointer_index_find(&self->index, shared);
    if (--self->charges[index].reference_count) return;
    self->total_bytes -= self->charges[index].bytes;
    pointer_index_remove(&self->index, index);
    self->charges[index] = self->charges[self->index.count];
}

void shared_charges_free(shared_charges *self) {
    pointer_index_free(&self->index);
    free(self->charges);
    *self = (shared_charges){};
}
