/* Allocates a shard's entries, evicts them at the soft limit, and sweeps the expired ones. */
#include "store.h"

#include <time.h>

enum {
    STEP_ENTRIES = 256,  /* visited for expiry or eviction in one loop iteration */
    ENTRY_OVERHEAD = 56, /* roughly two headers, padding and a map slot */
    SWEEP_DELAY_MS = 100
};

int64_t get_unix_time_ms(void) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Eviction uses the clock algorithm: an entry that has been used again gets a second chance. */

static void evict_entries(store *self, size_t max_visits) {
    for (size_t i = 0; i < max_visits && self->bytes_to_evict; i++) {
        void *key, *object;
        if (!cay_map_next(self->entries, &self->eviction_position, &key, &object)) {
            self->eviction_position = 0;
            if (!cay_length(self->entries)) self->bytes_to_evict = 0;
        } else if (get_entry(object)->is_referenced) {
            get_entry(object)->is_referenced = false;
        } else {
            size_t freed = cay_length(key) + cay_length(object) + ENTRY_OVERHEAD;
            self->bytes_to_evict -= freed < self->bytes_to_evict ? freed : self->bytes_to_evict;
            self->evicted++;
            cay_map_remove(self->entries, key);
        }
    }
}

static void evict_incrementally(void *context) {
    store *self = context;
    evict_entries(self, STEP_ENTRIES);
    if (self->bytes_to_evict) cay_after(0, evict_incrementally, self, NULL);
}

/* Far past the limit, incremental eviction has fallen behind and the isolate may soon fail. */
static void on_soft_limit(size_t used_bytes, void *context) {
    store *self = context;
    used_bytes -= cay_stats().young_bytes; /* which are mostly garbage */
    bool is_evicting = self->bytes_to_evict != 0;
    size_t target = self->soft_limit / 16 * 15;
    self->bytes_to_evict = used_bytes > target ? used_bytes - target : 0;
    if (used_bytes > self->soft_limit / 2 * 3 ||
        (!is_evicting && cay_after(0, evict_incrementally, self, NULL) != CAY_OK))
        evict_entries(self, SIZE_MAX);
}

/* A sweep removes the expired entries that nobody looks up. It is idle until one is due. */

static void sweep_expired(void *context);

static void schedule_sweep(store *self, int64_t time) {
    if (time >= self->sweep_time) return;
    int64_t now = get_unix_time_ms(), delay = time > now ? time - now : 0;
    if (delay > UINT32_MAX) delay = UINT32_MAX;
    cay_cancel(self->sweep_timer);
    cay_status status = cay_after(CAY_MS(delay), sweep_expired, self, &self->sweep_timer);
    self->sweep_time = status == CAY_OK ? now + delay : NO_DEADLINE;
}

static void sweep_expired(void *context) {
    store *self = context;
    int64_t now = get_unix_time_ms();
    uint64_t expired_before = self->expired;
    self->sweep_time = NO_DEADLINE;
    if (!self->sweep_position) self->earliest_deadline = NO_DEADLINE;
    for (size_t i = 0; i < STEP_ENTRIES; i++) {
        void *key, *object;
        if (!cay_map_next(self->entries, &self->sweep_position, &key, &object)) {
            self->sweep_position = 0;
            schedule_sweep(self, self->earliest_deadline + SWEEP_DELAY_MS);
            return;
        }
        int64_t deadline = (int64_t)get_entry(object)->deadline;
        if (deadline < now)
            self->expired += cay_map_remove(self->entries, key);
        else if (deadline < self->earliest_deadline)
            self->earliest_deadline = deadline;
    }
    bool found_many = self->expired - expired_before > STEP_ENTRIES / 8;
    schedule_sweep(self, found_many ? now : now + SWEEP_DELAY_MS / 10);
}

void store_set_deadline(store *self, cay_bytes *object, int64_t deadline) {
    get_entry(object)->deadline = (uint64_t)deadline;
    if (deadline < self->earliest_deadline) self->earliest_deadline = deadline;
    schedule_sweep(self, deadline + SWEEP_DELAY_MS);
}

/* Entries. */

void store_remove(store *self, slice key) {
    cay_map_remove(self->entries, cay_string_from(key.bytes, key.length));
}

cay_bytes *store_find(store *self, slice key) {
    cay_bytes *object = cay_map_get_chars(self->entries, key.bytes, key.length);
    if (!object) return NULL;
    int64_t deadline = (int64_t)get_entry(object)->deadline;
    if (deadline == NO_DEADLINE || deadline >= get_unix_time_ms()) return object;
    self->expired++;
    store_remove(self, key);
    return NULL;
}

static bool can_reuse(const cay_bytes *old, size_t length, bool keeps_value) {
    size_t capacity = cay_length(old) - sizeof(entry);
    if (get_entry(old)->is_shared) return false;
    if (get_entry(old)->has_slack) return keeps_value && length + sizeof length <= capacity;
    return length == capacity;
}

/* A value that grows gets slack, so that a series of appends takes linear time. */
static cay_bytes *insert_entry(store *self, slice key, size_t length, bool has_slack) {
    if (key.length + length > self->soft_limit / 4) return NULL;
    size_t capacity = has_slack ? length + length / 2 + sizeof length : length;
    cay_string *name = cay_try_string_from(key.bytes, key.length);
    cay_bytes *object = name ? cay_try_bytes_new(sizeof(entry) + capacity) : NULL;
    if (!object) return NULL;
    *get_entry(object) = (entry){.deadline = NO_DEADLINE, .has_slack = has_slack};
    /* Writers evict as they go, so that they cannot outrun eviction. */
    if (self->bytes_to_evict) evict_entries(self, 4);
    cay_map_set(self->entries, name, object);
    return object;
}

cay_bytes *store_allocate(store *self, slice key, cay_bytes *old, size_t length, bool keeps_value) {
    cay_bytes *object = old;
    keeps_value &= old != NULL;
    if (!old || !can_reuse(old, length, keeps_value)) {
        object = insert_entry(self, key, length, keeps_value);
        if (!object) return NULL;
        if (keeps_value)
            memcpy(get_entry(object)->value, get_value(old).bytes, get_value(old).length);
    }
    entry *header = get_entry(object);
    header->deadline = keeps_value ? get_entry(old)->deadline : NO_DEADLINE;
    header->is_referenced = old != NULL;
    if (header->has_slack)
        memcpy(cay_data(object) + cay_length(object) - sizeof length, &length, sizeof length);
    return object;
}

void store_clear(store *self) {
    cay_map_clear(self->entries);
    self->bytes_to_evict = 0;
}

store *store_new(size_t soft_limit) {
    store *self = cay_new(store);
    cay_set(self, entries, cay_map_new());
    self->soft_limit = soft_limit;
    self->sweep_time = self->earliest_deadline = NO_DEADLINE;
    cay_set_soft_limit(soft_limit, on_soft_limit, self);
    return self;
}
