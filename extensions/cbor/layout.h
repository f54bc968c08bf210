/* What the codec precomputes for each record type. Like a type, a layout is created once and lasts
 * until the process ends. Any thread. */
#ifndef CBOR_LAYOUT_H
#define CBOR_LAYOUT_H

#include <cay/cay.h>

/* Encoded names can be copied in whole steps of this size: that much padding follows the last. */
enum { LAYOUT_COPY_STEP = 16 };

typedef struct encoded_name {
    const uint8_t *bytes; /* ready to emit */
    uint32_t size;
    uint32_t text_length;
    const char *text;
} encoded_name;

typedef struct field_layout {
    encoded_name key;
    const cay_field *field;
    bool is_typed_reference; /* its target is not `void` */
    /* The latest type that matched the target by name. Relaxed: it is only compared. */
    const cay_type *matched_type;
} field_layout;

typedef struct record_layout {
    const cay_type *type;
    struct record_layout *next; /* in its hash bucket */
    encoded_name prefix;        /* tag 27, the array head, the type's name and the map head */
    field_layout fields[];
} record_layout;

/* `type` has fields. Returns nullptr if memory is exhausted. */
record_layout *layout_get(const cay_type *type);

#endif
