/* The process's table of published names, which readers use without a lock.
 *
 * It is read-copy-update. A reader counts itself in a stripe of its own for the time it takes to
 * find a value and take a reference. A writer replaces a pointer, waits for the readers that may
 * have seen the old one, and only then releases or frees it. */
#include "base/hash.h"
#include "base/lock.h"
#include "base/os.h"
#include "heap/fork.h"
#include "heap/frozen/references.h"
#include "heap/frozen/survey.h"
#include "heap/state.h"
#include <cay/frozen.h>
#include <stdlib.h>
#include <string.h>

constexpr size_t STRIPE_COUNT = 64;
constexpr size_t MIN_CAPACITY = 8;

typedef struct publication {
    const void *value; /* null once removed; the next rebuild of the table frees the entry */
    uint64_t hash;
    char name[];
} publication;

/* Open addressing, at most half full. */
typedef struct publication_table {
    size_t mask, used_count;
    publication *slots[];
} publication_table;

static word_lock writer_lock;
static struct {
    alignas(64) publication_table *table;
    uint32_t phase;
} shared;

/* Readers count in the current phase, so that a writer waits only for those that came before it. */
static struct {
    alignas(64) uint32_t reader_counts[2];
} stripes[STRIPE_COUNT];

#define load_ordered(source) __atomic_load_n((source), __ATOMIC_SEQ_CST)

static uint32_t *begin_reading(void) {
    static uint32_t thread_count;
    static thread_local uint32_t thread_number;
    if (unlikely(!thread_number)) thread_number = fetch_add(&thread_count, 1) + 1;
    uint32_t *counter =
        &stripes[thread_number % STRIPE_COUNT].reader_counts[load_relaxed(&shared.phase)];
    fetch_add(counter, 1);
    return counter;
}

/* Requires the writer's lock. A reader may have read the phase long ago, so both are drained. */
static void wait_for_readers(void) {
    for (int round = 0; round < 2; round++) {
        uint32_t phase = exchange(&shared.phase, !load_relaxed(&shared.phase));
        for (size_t i = 0; i < STRIPE_COUNT; i++)
            while (load_ordered(&stripes[i].reader_counts[phase])) os_yield();
    }
}

static uint64_t hash_name(const char *name) { return hash_bytes(name, strlen(name), os_seed()); }

/* The name's entry or nullptr. `*index` is its slot, or the empty one where it would go. */
static publication *find_publication(publication_table *table, const char *name, uint64_t hash,
                                     size_t *index) {
    if (!table) return nullptr;
    for (*index = hash & table->mask;; *index = (*index + 1) & table->mask) {
        publication *entry = load_acquire(&table->slots[*index]);
        if (!entry || (entry->hash == hash && !strcmp(entry->name, name))) return entry;
    }
}

static void insert_publication(publication_table *table, publication *entry) {
    size_t index = 0;
    find_publication(table, entry->name, entry->hash, &index);
    store_release(&table->slots[index], entry);
    table->used_count++;
}

/* Requires the writer's lock. */
static bool rebuild_table(void) {
    publication_table *old = shared.table;
    size_t old_capacity = old ? old->mask + 1 : 0, capacity = MIN_CAPACITY, live_count = 0;
    for (size_t i = 0; i < old_capacity; i++) live_count += old->slots[i] && old->slots[i]->value;
    while (capacity < 4 * live_count) capacity *= 2;
    publication_table *rebuilt = calloc(1, sizeof *rebuilt + capacity * sizeof(publication *));
    if (!rebuilt) return false;
    rebuilt->mask = capacity - 1;
    for (size_t i = 0; i < old_capacity; i++)
        if (old->slots[i] && old->slots[i]->value) insert_publication(rebuilt, old->slots[i]);
    (void)exchange(&shared.table, rebuilt);
    wait_for_readers();
    for (size_t i = 0; i < old_capacity; i++)
        if (old->slots[i] && !old->slots[i]->value) free(old->slots[i]);
    free(old);
    return true;
}

/* Requires the writer's lock. */
static publication *add_publication(const char *name, uint64_t hash) {
    if ((!shared.table || shared.table->used_count > shared.table->mask / 2) && !rebuild_table())
        return nullptr;
    size_t name_bytes = strlen(name) + 1;
    publication *entry = malloc(sizeof *entry + name_bytes);
    if (!entry) return nullptr;
    *entry = (publication){.hash = hash};
    memcpy(entry->name, name, name_bytes);
    insert_publication(shared.table, entry);
    return entry;
}

cay_status cay_publish(const char *name, const void *frozen) {
    heap *h = heap_current();
    if (!name) return error_set(CAY_INVALID, "cay_publish: `name` is NULL");
    if (!cay_is_frozen(frozen))
        return error_set(CAY_INVALID, "cay_publish: `frozen` (%p) is not frozen; see cay_freeze",
                         frozen);
    uint64_t hash = hash_name(name);
    word_lock_acquire(&writer_lock);
    publication *entry = find_publication(shared.table, name, hash, &(size_t){});
    if (!entry && frozen) entry = add_publication(name, hash);
    if (entry && is_object(frozen)) frozen_share(h, frozen);
    const void *previous = entry ? exchange(&entry->value, frozen) : nullptr;
    if (is_object(previous)) wait_for_readers();
    word_lock_release(&writer_lock);
    if (is_object(previous)) frozen_release(previous);
    if (entry || !frozen) return CAY_OK;
    return error_set(CAY_NO_MEMORY, "cay_publish: cannot allocate the binding of \"%s\"", name);
}

cay_status cay_get_published(const char *name, void **frozen) {
    heap *h = heap_current();
    if (!frozen) return error_set(CAY_INVALID, "cay_get_published: `frozen` is NULL");
    cay_status status = CAY_OK;
    const void *value = nullptr;
    if (name) {
        frozen_keep_pace(h);
        uint64_t hash = hash_name(name);
        uint32_t *counter = begin_reading();
        publication *entry = find_publication(load_ordered(&shared.table), name, hash, &(size_t){});
        value = entry ? load_ordered(&entry->value) : nullptr;
        if (is_object(value)) frozen_share(h, value);
        fetch_add(counter, -1);
    }
    if (!name)
        status = error_set(CAY_INVALID, "cay_get_published: `name` is NULL");
    else if (!value)
        status =
            error_set(CAY_NOT_FOUND, "cay_get_published: nothing is published as \"%s\"", name);
    else if (is_object(value) && !frozen_adopt(h, value))
        status = CAY_NO_MEMORY;
    *frozen = status ? nullptr : (void *)value;
    return status;
}

void frozen_visit_publications(publication_visitor *visit, void *context) {
    word_lock_acquire(&writer_lock);
    for (size_t i = 0; shared.table && i <= shared.table->mask; i++) {
        const publication *entry = shared.table->slots[i];
        if (entry && is_object(entry->value))
            visit(context, area_find(entry->value)->start, entry->name);
    }
    word_lock_release(&writer_lock);
}

void frozen_shut_down(void) {
    word_lock_acquire(&writer_lock);
    publication_table *table = exchange(&shared.table, nullptr);
    word_lock_release(&writer_lock);
    for (size_t i = 0; table && i <= table->mask; i++) {
        if (table->slots[i] && is_object(table->slots[i]->value))
            frozen_release(table->slots[i]->value);
        free(table->slots[i]);
    }
    free(table);
    areas_purge();
}

void publications_handle_fork(fork_phase phase) {
    if (phase == FORK_CHILD) memset(stripes, 0, sizeof stripes);
    fork_hold_lock(&writer_lock, phase);
}
