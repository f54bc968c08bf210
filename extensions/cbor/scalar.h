/* Converts the record fields that hold a number or a boolean to and from CBOR items. */
#ifndef CBOR_SCALAR_H
#define CBOR_SCALAR_H

#include "extensions/cbor/item.h"
#include <cay/cay.h>

/* Both take 1, 2, 4 or 8 bytes at any alignment. */

#define SCALAR_LOAD(type, address) (*(type *)memcpy(&(type){}, address, sizeof(type)))

static inline uint64_t scalar_load_bits(const void *address, size_t size) {
    switch (size) {
    case 1: return SCALAR_LOAD(uint8_t, address);
    case 2: return SCALAR_LOAD(uint16_t, address);
    case 4: return SCALAR_LOAD(uint32_t, address);
    default: return SCALAR_LOAD(uint64_t, address);
    }
}

static inline void scalar_store_bits(void *address, size_t size, uint64_t bits) {
    switch (size) {
    case 1: memcpy(address, &(uint8_t){(uint8_t)bits}, 1); break;
    case 2: memcpy(address, &(uint16_t){(uint16_t)bits}, 2); break;
    case 4: memcpy(address, &(uint32_t){(uint32_t)bits}, 4); break;
    default: memcpy(address, &bits, 8);
    }
}

/* Needs ITEM_HEAD_MAX_BYTES at `cursor`, and returns the end of the item. */
static inline uint8_t *scalar_encode(uint8_t *cursor, const cay_field *field, const void *record) {
    unsigned size = (unsigned)field->size, unused_bits = 64 - 8 * size;
    uint64_t bits = scalar_load_bits((const char *)record + field->offset, size);
    switch (field->kind) {
    case CAY_KIND_BOOL: *cursor = bits ? BYTE_TRUE : BYTE_FALSE; return cursor + 1;
    case CAY_KIND_UINT: return item_store_head(cursor, ITEM_UINT, bits);
    case CAY_KIND_INT: return item_store_int(cursor, (int64_t)(bits << unused_bits) >> unused_bits);
    default:
        return item_store_argument(cursor, size == sizeof(float) ? BYTE_FLOAT32 : BYTE_FLOAT64,
                                   bits, size);
    }
}

/* Returns false if `source` is of another kind, or out of the field's range. */
static inline bool scalar_decode(const item_head *source, const cay_field *field, void *record) {
    void *address = (char *)record + field->offset;
    bool is_negative = source->kind == ITEM_NEGATIVE;
    bool is_integer = is_negative || source->kind == ITEM_UINT;
    if (field->kind == CAY_KIND_FLOAT) {
        /* Languages with one number type write 2.0 as 2. */
        if (!is_integer && source->kind != ITEM_FLOAT) return false;
        double real = !is_integer   ? source->real
                      : is_negative ? -1 - (double)source->argument
                                    : (double)source->argument;
        if (field->size == sizeof(float))
            *(float *)address = (float)real;
        else
            *(double *)address = real;
        return true;
    }
    uint64_t max = UINT64_MAX >> (64 - 8 * field->size);
    bool fits = field->kind == CAY_KIND_BOOL ? source->kind == ITEM_BOOL
                : field->kind == CAY_KIND_UINT
                    ? source->kind == ITEM_UINT && source->argument <= max
                    : is_integer && source->argument <= max / 2;
    if (fits)
        scalar_store_bits(address, field->size, is_negative ? ~source->argument : source->argument);
    return fits;
}

#endif
