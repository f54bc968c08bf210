/* Reading an object's header, whose layout is in <cay/detail/inline.h>. References always come
 * first, so every visitor is a loop over object_slots(object)[0 .. header_references(header)). */
#ifndef HEAP_OBJECT_H
#define HEAP_OBJECT_H

#include "base/atomics.h"
#include <cay/resource.h>
#include <cay/weak.h>

enum {
    WORD_BYTES = 8,
    SHAPE_FORWARDED = 0, /* in a scavenge: the header is the pointer to the copy */
    SHAPE_THREADED = 7,  /* in a slide or an adoption: the address of a word with the header */
    HEADER_AGED = 8,     /* young, and has survived a scavenge */
    HEADER_PINNED = 16,  /* must not move in this scavenge or slide */
    HASH_SHIFT = 5,
    HASH_VALUES = (1 << 23) - 1, /* a hash is 1 to HASH_VALUES; 0 is none yet */
    REFERENCES_SHIFT = 28,
    WORDS_SHIFT = 38,
    COUNT_MASK = 1023
};

/* The indexes of built-in types. The public headers repeat those that programs name. */
enum {
    TYPE_LIST = 1,
    TYPE_MAP,
    TYPE_RESOURCE,
    TYPE_BUFFER,
    TYPE_WEAK,
    TYPE_WEAK_MAP,
    TYPE_WEAK_ENTRY,
    TYPE_LIST_CHUNK,
    TYPE_MAP_TABLE,
    TYPE_DOUBLE = CAY_TYPE_DOUBLE_, /* a boxed double: 8 bytes, no references */
    TYPE_BOOL,                      /* has no objects */
    TYPE_BUILDER = CAY_TYPE_BUILDER_,
    TYPE_FIRST_NUMBER_ARRAY = CAY_TYPE_FIRST_NUMBER_ARRAY_,
    TYPE_FIRST_RECORD = CAY_TYPE_FIRST_RECORD_
};

static inline bool is_object(const void *value) { return cay_is_pointer_(value); }

/* NULL, an integer, a boolean or an unboxed double. A misaligned pointer may be neither this nor
 * an object. */
static inline bool is_immediate(const void *value) {
    return !value || (uintptr_t)value & 3 || cay_is_bool(value);
}

static inline cay_word_ *header_of(const void *object) { return (cay_word_ *)object - 1; }

static inline void **object_slots(const void *object) { return (void **)object; }

static inline unsigned header_shape(uint64_t header) { return header & CAY_SHAPE_MASK_; }

static inline size_t header_length(uint64_t header) { return header >> CAY_LENGTH_SHIFT_; }

/* 0 for arrays, bytes and strings. */
static inline unsigned header_type(uint64_t header) {
    return header_shape(header) < CAY_SHAPE_ARRAY_ ? (unsigned)(header >> CAY_TYPE_SHIFT_) : 0;
}

static inline bool is_boxed_double(const void *value) {
    return is_object(value) && header_type(cay_header_(value)) == TYPE_DOUBLE;
}

static inline bool header_is_resource(uint64_t header) {
    return header_type(header) == TYPE_RESOURCE || header_type(header) == TYPE_BUFFER;
}

static inline size_t round_to_words(size_t bytes) { return (bytes + 7) & ~(size_t)7; }

/* With the header. */
static inline size_t header_bytes(uint64_t header) {
    unsigned shape = header_shape(header);
    if (shape < CAY_SHAPE_ARRAY_) return (header >> WORDS_SHIFT & COUNT_MASK) * WORD_BYTES;
    size_t length = header_length(header);
    if (shape == CAY_SHAPE_ARRAY_) return (length + 1) * WORD_BYTES;
    return WORD_BYTES + round_to_words(length + (shape == CAY_SHAPE_STRING_));
}

static inline size_t header_references(uint64_t header) {
    unsigned shape = header_shape(header);
    if (shape < CAY_SHAPE_ARRAY_) return header >> REFERENCES_SHIFT & COUNT_MASK;
    return shape == CAY_SHAPE_ARRAY_ ? header_length(header) : 0;
}

/* `identity` has the shape and the type. */
static inline uint64_t record_header(uint64_t identity, size_t payload_bytes, size_t references) {
    uint64_t words = 1 + round_to_words(payload_bytes) / WORD_BYTES;
    return identity | words << WORDS_SHIFT | (uint64_t)references << REFERENCES_SHIFT;
}

static inline uint64_t type_identity(unsigned shape, unsigned type) {
    return (uint64_t)type << CAY_TYPE_SHIFT_ | shape;
}

static inline uint32_t header_hash(uint64_t header) { return header >> HASH_SHIFT & HASH_VALUES; }

static inline uint64_t header_with_hash(uint64_t header, uint32_t hash) {
    return (header & ~((uint64_t)HASH_VALUES << HASH_SHIFT)) | (uint64_t)hash << HASH_SHIFT;
}

/* Rotates an identity hash by `salt`, which is below HASH_VALUES. */
static inline uint32_t hash_rotate(uint32_t hash, uint32_t salt) {
    return (hash - 1 + salt) % HASH_VALUES + 1;
}

/* The object's identity hash. It writes one into the header if there is none. */
uint32_t object_hash(const void *object);

/* Most objects are a few words, for which a call to memcpy costs more than the copy. */
static inline void copy_words(void *to, const void *from, size_t bytes) {
    char *target = to;
    const char *source = from;
    if (bytes > 64) {
        __builtin_memcpy(target, source, bytes);
    } else if (bytes > 32) {
        __builtin_memcpy(target, source, 32);
        __builtin_memcpy(target + bytes - 32, source + bytes - 32, 32);
    } else if (bytes >= 16) {
        __builtin_memcpy(target, source, 16);
        __builtin_memcpy(target + bytes - 16, source + bytes - 16, 16);
    } else {
        __builtin_memcpy(target, source, WORD_BYTES);
    }
}

#endif
