/* Charges a queue once for each frozen buffer or resource, however many of its messages share it.
 */
#ifndef PORTS_SHARED_CHARGES_H
#define PORTS_SHARED_CHARGES_H

#include "base/pointer_index.h"
#include "ports/message/message.h"

/* The zero value is empty. The caller provides the locking. */
typedef struct shared_charges {
    pointer_index index;
    struct shared_charge *charges; /* parallel to the index */
    size_t capacity;
    size_t total_bytes;
} shared_charges;

/* Counts one more reference to an attachment that has `shared`. Returns false if memory is short.
 */
[[nodiscard]] bool shared_charges_add(shared_charges *, const message_attachment *);
void shared_charges_remove(shared_charges *, const void *shared);
void shared_charges_free(shared_charges *);

#endif
