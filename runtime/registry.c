/* The process's table of port names: a chained hash table in independently locked shards.
 *
 * Closing a port does not look here. A binding is checked when it is read, an isolate that knows
 * its name's hash removes the binding as it ends, and a shard sweeps out the rest before it grows.
 */
#include "runtime/registry.h"

#include "base/hash.h"
#include "base/lock.h"
#include "base/os.h"
#include "isolate/stop.h"
#include "runtime/member.h"
#include <stdlib.h>

enum { SHARD_BITS = 8, SHARD_COUNT = 1 << SHARD_BITS, MIN_BUCKET_COUNT = 8 };

typedef struct binding {
    struct binding *next;
    cay_port port;
    uint32_t hash;
    char name[];
} binding;

typedef struct shard {
    alignas(64) word_lock lock;
    size_t binding_count, bucket_count; /* the second is 0 or a power of two */
    binding **buckets;
} shard;

static shard shards[SHARD_COUNT];

/* Never 0. */
static uint32_t hash_name(const char *name) {
    uint32_t hash = (uint32_t)hash_bytes(name, strlen(name), os_seed());
    return hash + !hash;
}

static shard *lock_shard(uint32_t hash) {
    shard *self = &shards[hash >> (32 - SHARD_BITS)];
    word_lock_acquire(&self->lock);
    return self;
}

/* An isolate that is stopping still has its name, so that its successor can wait for it. */
static bool port_exists(cay_port name) {
    port *locked = port_find(name);
    if (locked) port_unlock(locked);
    return locked;
}

static binding **get_bucket(const shard *self, uint32_t hash) {
    return &self->buckets[hash & (self->bucket_count - 1)];
}

/* Returns nullptr if the name is not bound. */
static binding **find_link(const shard *self, const char *name, uint32_t hash) {
    if (!self->binding_count) return nullptr;
    for (binding **link = get_bucket(self, hash); *link; link = &(*link)->next)
        if ((*link)->hash == hash && !strcmp((*link)->name, name)) return link;
    return nullptr;
}

static void remove_binding(shard *self, binding **link) {
    binding *removed = *link;
    *link = removed->next;
    self->binding_count--;
    free(removed);
}

/* If memory is short, the table keeps its size. */
static void resize_shard(shard *self, size_t bucket_count) {
    shard resized = {.bucket_count = bucket_count,
                     .buckets = (binding **)calloc(bucket_count, sizeof(binding *))};
    if (!resized.buckets) return;
    for (size_t i = 0; i < self->bucket_count; i++) {
        for (binding *moved = self->buckets[i], *next; moved; moved = next) {
            next = moved->next;
            moved->next = *get_bucket(&resized, moved->hash);
            *get_bucket(&resized, moved->hash) = moved;
        }
    }
    free((void *)self->buckets);
    self->buckets = resized.buckets;
    self->bucket_count = bucket_count;
}

static void sweep_shard(shard *self) {
    for (size_t i = 0; i < self->bucket_count; i++) {
        for (binding **link = &self->buckets[i]; *link;) {
            if (port_exists((*link)->port))
                link = &(*link)->next;
            else
                remove_binding(self, link);
        }
    }
}

static void shrink_and_unlock(shard *self) {
    if (self->bucket_count > MIN_BUCKET_COUNT && self->binding_count < self->bucket_count / 8)
        resize_shard(self, self->bucket_count / 2);
    word_lock_release(&self->lock);
}

void registry_sweep(void) {
    for (shard *self = shards; self < shards + SHARD_COUNT; self++) {
        word_lock_acquire(&self->lock);
        sweep_shard(self);
        if (!self->binding_count) {
            free((void *)self->buckets);
            self->buckets = nullptr;
            self->bucket_count = 0;
        }
        word_lock_release(&self->lock);
    }
}

static cay_status add_binding(shard *self, const char *name, uint32_t hash, cay_port named) {
    if (self->binding_count >= self->bucket_count) {
        sweep_shard(self);
        if (self->binding_count >= self->bucket_count / 2)
            resize_shard(self, max_u64(2 * self->bucket_count, MIN_BUCKET_COUNT));
    }
    size_t size = strlen(name) + 1;
    binding *added = self->bucket_count ? malloc(sizeof *added + size) : nullptr;
    if (!added) return error_set(CAY_NO_MEMORY, "cannot allocate a binding for \"%.64s\"", name);
    *added = (binding){.next = *get_bucket(self, hash), .port = named, .hash = hash};
    memcpy(added->name, name, size);
    *get_bucket(self, hash) = added;
    self->binding_count++;
    return CAY_OK;
}

cay_status registry_bind(const char *name, cay_port named, const cay_port *expected,
                         uint32_t *name_hash) {
    uint32_t hash = hash_name(name);
    shard *self = lock_shard(hash);
    binding **link = find_link(self, name, hash);
    cay_status status = CAY_OK;
    if (!link)
        status = add_binding(self, name, hash, named);
    else if (expected && (*link)->port.id != expected->id && port_exists((*link)->port))
        status = CAY_EXISTS;
    else
        (*link)->port = named;
    word_lock_release(&self->lock);
    if (!status && name_hash) *name_hash = hash;
    return status;
}

static cay_port find_port(const char *name, bool removes) {
    uint32_t hash = hash_name(name);
    shard *self = lock_shard(hash);
    binding **link = find_link(self, name, hash);
    cay_port found = link ? (*link)->port : (cay_port){};
    if (link && removes) remove_binding(self, link);
    shrink_and_unlock(self);
    return found;
}

cay_port registry_find(const char *name) { return find_port(name, false); }

void registry_remove_port(uint32_t name_hash, cay_port named) {
    shard *self = lock_shard(name_hash);
    binding **link = self->binding_count ? get_bucket(self, name_hash) : &(binding *){nullptr};
    while (*link && (*link)->port.id != named.id) link = &(*link)->next;
    if (*link) remove_binding(self, link);
    shrink_and_unlock(self);
}

void registry_lock_all(void) {
    for (size_t i = 0; i < SHARD_COUNT; i++) word_lock_acquire(&shards[i].lock);
}

void registry_unlock_all(void) {
    for (size_t i = 0; i < SHARD_COUNT; i++) word_lock_release(&shards[i].lock);
}

cay_status cay_bind(const char *name, cay_port named) {
    if (!name) return NULL_ARGUMENT(name);
    isolate *self = current_isolate;
    bool is_own_inbox = self && named.id == self->inbox.id;
    return registry_bind(name, named, nullptr,
                         is_own_inbox ? &member_of(self)->name_hash : nullptr);
}

static cay_status report_unbound(const char *function, const char *name) {
    return error_set(CAY_NOT_FOUND, "%s: no port is named \"%s\"", function, name);
}

cay_status cay_unbind(const char *name) {
    if (!name) return NULL_ARGUMENT(name);
    return port_is_open(find_port(name, true)) ? CAY_OK : report_unbound(__func__, name);
}

cay_status cay_lookup(const char *name, cay_port *result) {
    if (!result) return NULL_ARGUMENT(port);
    *result = (cay_port){};
    if (!name) return NULL_ARGUMENT(name);
    cay_port found = registry_find(name);
    if (!isolate_can_send_to(current_isolate, found)) return report_unbound(__func__, name);
    *result = found;
    return CAY_OK;
}
