/* Shadows: the model's copy of each managed object. They live in malloc memory and never hold their
 * object's address across an allocation, so they neither root nor pin it. */
#ifndef BENCH_STRESS_SHADOW_H
#define BENCH_STRESS_SHADOW_H

#include "check.h"

#include <pthread.h>

/* The native object behind a resource or a wrapped buffer. It outlives its destructor while a
 * shadow refers to it, so that an early or repeated destructor call is detected. */
typedef struct native {
    unsigned references; /* one for the destructor, one for each shadow and claim */
    bool destroyed;
    bool shared; /* it has had more than one handle */
    bool thread_bound;
    pthread_t thread;
    uint8_t data[];
} native;

native *native_new(size_t data_bytes, bool thread_bound);
native *native_retain(native *resource); /* for another handle; NULL passes through */
void native_release(native *resource);
void native_destroy(void *argument); /* the destructor that Cay is given */

typedef enum object_kind {
    RECORD,
    ARRAY,
    LIST,
    MAP,
    STRING,
    BYTES,
    BUFFER,
    RESOURCE,
    WEAK, /* this and the next cannot be sent */
    WEAK_MAP,
    OBJECT_KIND_COUNT
} object_kind;

/* Both kinds of map keep three slots for each entry, sorted by code. The code is a tagged integer
 * that stands for the key; the key itself is kept only if it is compared by identity. */
enum { ENTRY_CODE, ENTRY_KEY, ENTRY_VALUE, ENTRY_SLOTS };

/* As with a managed value, a `shadow *` may also be NULL or a tagged integer. */
typedef struct shadow {
    struct shadow *next; /* of the same owner */
    struct shadow **slots;
    uint32_t count, capacity;
    struct shadow *first_slots[2];
    uint64_t stamp;   /* seeds byte contents; identifies a record as a key */
    uint64_t payload; /* a record's payload; a weak map's maximum entry count */
    size_t length;    /* in bytes */
    const cay_type *type;
    native *native;
    void *visited_as;     /* in the current traversal: the object, or the shadow's copy */
    uint32_t visit_epoch; /* of the last traversal that visited it */
    uint32_t hash;        /* 0 until cay_identity_hash is called */
    uint8_t kind;
    bool dead; /* a weak reference to it was seen cleared */
    bool disposed, frozen;
} shadow;

/* A managed value beside its shadow. */
typedef struct value {
    void *real;
    shadow *model;
} value;

static inline bool is_object(const void *any) { return any && !cay_is_int(any); }
static inline bool has_kind(value v, object_kind expected) {
    return is_object(v.model) && v.model->kind == expected;
}

/* Each adds a shadow to the list at `owner`. A copy holds the same values and has no hash yet. */
shadow *shadow_new(shadow **owner, object_kind kind, size_t slots);
shadow *shadow_copy(shadow **owner, const shadow *original);

void shadow_resize(shadow *s, size_t slots); /* new slots are NULL */
void shadow_release_native(shadow *s);
void shadow_free(shadow *s);
void shadows_free(shadow **owner);

/* Estimates the object's size in the heap. */
size_t shadow_estimate_bytes(const shadow *s);

/* The slots of the entry with this code, or NULL. */
shadow **entry_find(const shadow *map, const void *code);
shadow **entry_add(shadow *map, void *code);
void entry_remove(shadow *map, shadow **entry);

void pattern_fill(uint8_t *data, size_t length, uint64_t stamp);
bool pattern_matches(const void *data, size_t length, uint64_t stamp);

#endif
