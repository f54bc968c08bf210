/* One shard's keys, in a managed map, with expiry and eviction. */
#ifndef CACHE_STORE_H
#define CACHE_STORE_H

#include "reply.h"

/* Deadlines are Unix times in milliseconds. A key expires when its deadline has passed. */
constexpr int64_t NO_DEADLINE = (INT64_C(1) << 61) - 1;
int64_t get_unix_time_ms(void);

/* The layout of the cay_bytes that a key maps to. As one object, a lookup costs one cache miss. */
typedef struct entry {
    uint64_t deadline : 61;
    uint64_t is_referenced : 1; /* the reference bit of the clock algorithm */
    uint64_t is_shared : 1;     /* a pending reply points into `value`: copy on write */
    uint64_t has_slack : 1;     /* the object's last 8 bytes are the value's length */
    char value[];
} entry;

static inline entry *get_entry(const cay_bytes *object) {
    return (entry *)(void *)cay_data((cay_bytes *)object);
}

static inline slice get_value(const cay_bytes *object) {
    size_t length = cay_length(object) - sizeof(entry);
    const entry *header = get_entry(object);
    if (header->has_slack) memcpy(&length, header->value + length - sizeof length, sizeof length);
    return (slice){header->value, length};
}

CAY_RECORD(store, CAY_REF(cay_map, entries), CAY_FIELD(size_t, soft_limit),
           CAY_FIELD(size_t, bytes_to_evict), CAY_FIELD(uint64_t, eviction_position),
           CAY_FIELD(uint64_t, sweep_position), CAY_RAW(cay_task, sweep_timer),
           CAY_FIELD(int64_t, sweep_time),        /* NO_DEADLINE while no timer is set */
           CAY_FIELD(int64_t, earliest_deadline), /* seen or set during this pass of the sweep */
           CAY_FIELD(uint64_t, hits), CAY_FIELD(uint64_t, misses), CAY_FIELD(uint64_t, expired),
           CAY_FIELD(uint64_t, evicted));

/* The store evicts when the isolate's heap passes `soft_limit`. */
store *store_new(size_t soft_limit);

/* Returns the key's entry, or NULL if it has none or has expired. */
cay_bytes *store_find(store *, slice key);

/* Returns an unshared entry for the key with a value of `length` bytes, for the caller to fill, or
 * NULL if that does not fit. `old` is the key's entry or NULL. With `keeps_value` the new value
 * starts with the old one and keeps its deadline; otherwise the entry has no deadline. */
cay_bytes *store_allocate(store *, slice key, cay_bytes *old, size_t length, bool keeps_value);

void store_set_deadline(store *, cay_bytes *object, int64_t deadline);
void store_remove(store *, slice key);
void store_clear(store *);

/* Starts fetching from memory the keys that the next operations will use. */
enum { PREFETCH_COUNT = 32 };
static inline void store_prefetch(const store *self, const slice *keys, size_t count) {
    cay_map_prefetch(self->entries, keys, count);
}

#endif
