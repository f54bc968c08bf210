/* A heap's hash table of frozen areas: acquiring, marking, sweeping and packing. */
#include "heap/frozen/references.h"

#include "base/hash.h"
#include "base/lock.h"
#include "heap/fork.h"
#include "heap/state.h"
#include <stdlib.h>

constexpr size_t MIN_CAPACITY = 2;
constexpr size_t SWEEP_STEP_ENTRIES = 128;
constexpr uint64_t WEIGHT_BATCH = 1024;

static word_lock holders_lock;
static list_node holders = {&holders, &holders};

static size_t get_home_index(const area_table *table, size_t key) {
    return hash_fold(key, HASH_ODD_A) & table->mask;
}

/* The key's entry, or the empty one where it would go. */
static area_entry *probe(area_table *table, size_t key) {
    for (size_t i = get_home_index(table, key);; i = (i + 1) & table->mask) {
        size_t found = load_acquire(&table->entries[i].key);
        if (found == key || !found) return &table->entries[i];
    }
}

static area_entry *find_in_table(area_table *table, size_t key) {
    area_entry *entry = probe(table, key);
    return key && load_acquire(&entry->key) == key ? entry : nullptr;
}

area_entry *frozen_find_entry(const frozen_references *references, const void *pointer) {
    return references ? find_in_table(references->table, area_get_key(pointer)) : nullptr;
}

/* The release pairs with the acquire in probe. */
static void write_entry(area_entry *to, const area_entry *from) {
    to->area = from->area;
    to->weight = from->weight;
    to->retained = from->retained;
    to->pin_count = from->pin_count;
    store_relaxed(&to->epoch, load_relaxed(&from->epoch));
    store_release(&to->key, from->key);
}

static area_table *create_table(size_t capacity) {
    area_table *table = calloc(1, sizeof *table + capacity * sizeof(area_entry));
    if (table) table->mask = capacity - 1;
    return table;
}

static bool resize_table(frozen_references *references, size_t capacity) {
    area_table *old = references->table, *resized = create_table(capacity);
    if (!resized) return false;
    for (const area_entry *entry = old->entries; entry <= &old->entries[old->mask]; entry++)
        if (entry->key) write_entry(probe(resized, entry->key), entry);
    word_lock_acquire(&holders_lock);
    references->table = resized;
    word_lock_release(&holders_lock);
    if (old != references->marking_table) free(old);
    references->sweep_index = 0;
    return true;
}

static frozen_references *create_references(heap *h) {
    frozen_references *created = malloc(sizeof *created);
    area_table *table = create_table(MIN_CAPACITY);
    if (!created || !table) {
        free(created);
        free(table);
        return nullptr;
    }
    *created = (frozen_references){.table = table, .heap = h};
    word_lock_acquire(&holders_lock);
    list_append(&holders, &created->link);
    word_lock_release(&holders_lock);
    store_release(&h->frozen, created);
    return created;
}

static __attribute__((noinline)) bool insert_area(heap *h, const void *object) {
    frozen_references *references = h->frozen ? h->frozen : create_references(h);
    size_t capacity = references ? references->table->mask + 1 : 0;
    if (!references ||
        (references->count >= capacity * 3 / 4 && !resize_table(references, 2 * capacity))) {
        frozen_release(object);
        return !error_set(CAY_NO_MEMORY, "cannot grow a heap's table of %zu frozen areas",
                          capacity);
    }
    area_entry entry = {.key = area_get_key(object),
                        .area = area_find(object),
                        .weight = 1,
                        .epoch = references->epoch};
    write_entry(probe(references->table, entry.key), &entry);
    references->held_bytes += entry.area->bytes;
    if (references->count++) {
        references->new_bytes += entry.area->bytes;
        references->new_count++;
    } else {
        store_relaxed(&references->owner, h->owner);
        references->marked_at = cay_now();
    }
    /* A barrier-free range from before the frozen range was reserved may cover it. */
    if (cay_current_.barrier_free_bytes == UINTPTR_MAX) cay_current_.barrier_free_bytes = 0;
    return true;
}

bool frozen_adopt(heap *h, const void *object) {
    area_entry *entry = frozen_find_entry(h->frozen, object);
    if (unlikely(!entry)) return insert_area(h, object);
    entry->weight++;
    frozen_stamp(h->frozen, entry);
    return true;
}

void frozen_share(heap *h, const void *object) {
    area_entry *entry = h ? frozen_find_entry(h->frozen, object) : nullptr;
    if (unlikely(!entry)) {
        area_retain(area_find(object), 1);
        return;
    }
    if (unlikely(entry->weight == 1)) {
        area_retain(entry->area, WEIGHT_BATCH);
        entry->weight += WEIGHT_BATCH;
    }
    entry->weight--;
}

void frozen_release(const void *object) { area_release(area_find(object), 1); }

void frozen_begin_packing(heap *h) {
    frozen_references *references = h->frozen;
    if (!references) return;
    if (references->marking_table != references->table) free(references->marking_table);
    references->marking_table = references->table;
    references->epoch++;
    references->sweep_index = 0;
}

static void restart_pacing(frozen_references *references) {
    references->new_bytes = references->new_count = 0;
    if (references->count) references->marked_at = cay_now();
    references->cycle_due = false;
    (void)exchange(&references->has_released, false);
}

void frozen_begin_marking(heap *h) {
    frozen_begin_packing(h);
    if (h->frozen) restart_pacing(h->frozen);
}

void frozen_mark(const heap *h, const void *pointer) {
    const frozen_references *references = load_acquire(&h->frozen);
    if (!references || !references->marking_table) return;
    area_entry *entry = find_in_table(references->marking_table, area_get_key(pointer));
    if (entry && load_relaxed(&entry->epoch) != references->epoch) frozen_stamp(references, entry);
}

static void erase_entry(area_table *table, size_t hole) {
    size_t mask = table->mask;
    for (size_t i = (hole + 1) & mask; table->entries[i].key; i = (i + 1) & mask) {
        size_t home = get_home_index(table, table->entries[i].key);
        if (((i - home) & mask) < ((i - hole) & mask)) continue;
        write_entry(&table->entries[hole], &table->entries[i]);
        hole = i;
    }
    store_relaxed(&table->entries[hole].key, 0);
}

static bool is_live(frozen_references *references, area_entry *entry) {
    /* A pointer may have been read back from C memory after the initial mark, and then released by
     * another thread. Only the next cycle can tell. */
    if (frozen_clear_retained(references, entry)) store_relaxed(&references->has_released, true);
    if (entry->epoch == references->epoch || entry->pin_count || entry->retained) return true;
    if (references->marking_table == references->table) return false;
    const area_entry *marked = find_in_table(references->marking_table, entry->key);
    return marked && marked->epoch == references->epoch;
}

static void finish_sweep(frozen_references *references) {
    if (references->marking_table != references->table) free(references->marking_table);
    references->marking_table = nullptr;
    size_t capacity = references->table->mask + 1, needed = MIN_CAPACITY;
    while (needed < 2 * references->count) needed *= 2;
    if (needed < capacity / 4) resize_table(references, needed);
}

bool frozen_sweep_step(heap *h) {
    frozen_references *references = h->frozen;
    if (!references || !references->marking_table) return false;
    area_table *table = references->table;
    for (size_t i = 0; i < SWEEP_STEP_ENTRIES; i++) {
        if (references->sweep_index > table->mask) {
            finish_sweep(references);
            return false;
        }
        area_entry *entry = &table->entries[references->sweep_index];
        if (!entry->key || is_live(references, entry)) {
            references->sweep_index++;
            continue;
        }
        area_entry dead = *entry;
        erase_entry(table, references->sweep_index);
        references->count--;
        references->held_bytes -= dead.area->bytes;
        area_release(dead.area, dead.weight);
    }
    return true;
}

void frozen_release_all(frozen_references *references) {
    if (!references) return;
    word_lock_acquire(&holders_lock);
    list_remove(&references->link);
    word_lock_release(&holders_lock);
    const area_table *table = references->table;
    for (const area_entry *entry = table->entries; entry <= &table->entries[table->mask]; entry++) {
        if (!entry->key) continue;
        if (entry->retained) fetch_add(&entry->area->retainer_count, -1);
        area_release(entry->area, entry->weight);
    }
}

void frozen_free_tables(frozen_references *references) {
    if (!references) return;
    if (references->marking_table != references->table) free(references->marking_table);
    free(references->table);
    free(references);
}

/* An empty table stays with the heap, for the next isolate that it is lent to. */
frozen_references *frozen_detach(heap *h) {
    while (frozen_sweep_step(h)) continue;
    frozen_references *references = h->frozen;
    if (!references || !references->count) return nullptr;
    restart_pacing(references);
    store_relaxed(&h->frozen, nullptr);
    return references;
}

void frozen_attach(heap *h, frozen_references *references) {
    if (!references) return;
    frozen_discard(h->frozen);
    references->heap = h;
    store_release(&h->frozen, references);
}

void frozen_discard(frozen_references *references) {
    frozen_release_all(references);
    frozen_free_tables(references);
}

void frozen_visit_holders(void (*visit)(frozen_references *, void *context), void *context) {
    word_lock_acquire(&holders_lock);
    for (list_node *link = holders.next; link != &holders; link = link->next)
        visit(LIST_ITEM(link, frozen_references, link), context);
    word_lock_release(&holders_lock);
}

void holders_handle_fork(fork_phase phase) { fork_hold_lock(&holders_lock, phase); }
