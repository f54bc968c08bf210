/* The record types that a decoder may build: a vector of layouts, sorted by name. */
#ifndef CBOR_TYPE_SET_H
#define CBOR_TYPE_SET_H

#include "extensions/cbor/item.h"
#include "extensions/cbor/layout.h"

/* Returns CAY_INVALID for a type that cannot be decoded, and CAY_EXISTS if the set has another
 * type of that name. */
[[nodiscard]] cay_status type_set_add(vector *set, const cay_type *type);

/* Returns nullptr if no type has that name. */
record_layout *type_set_find(const vector *set, const item_head *name);

#endif
