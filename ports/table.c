/* Allocates port slots from per-thread caches, which exchange batches with segments of the table.
 *
 * A segment is never unmapped, because any thread may still hold a stale id. When all its slots are
 * free its pages can be purged: a stale id never acquires a slot's lock, so a zeroed slot is as
 * good as a free one. The generations continue from the highest that the segment has seen. */
#include "ports/table.h"

#include "base/lock.h"
#include "base/os.h"
#include "base/thread_exit.h"
#include "ports/lock.h"
#include <sys/mman.h>

enum {
    SEGMENT_SLOTS = 1 << PORT_SEGMENT_BITS,
    MAX_BATCH_SLOTS = 32,
    MAX_CACHED_SLOTS = 2 * MAX_BATCH_SLOTS,
    MAX_EMPTY_SEGMENTS = 32 /* kept resident: 2 MiB */
};

constexpr uint64_t MAX_GENERATION = UINT64_MAX >> PORT_GENERATION_SHIFT;

typedef struct segment_memory {
    port slots[SEGMENT_SLOTS];
    /* The latest generation of each slot whose exit status was discarded. Never purged, and rarely
     * written, so rarely resident. */
    uint64_t forgotten_generations[SEGMENT_SLOTS];
} segment_memory;

/* Under table_lock. free_count = the length of free_slots + SEGMENT_SLOTS - initialized_count. */
typedef struct segment {
    list_node link; /* in one of the three lists, unless it has no free slot or is being purged */
    port *free_slots;
    uint16_t free_count, initialized_count;
    uint64_t kept_slots[SEGMENT_SLOTS / 64]; /* only during a fork */
    uint64_t generation_floor;               /* of its zeroed slots; any thread reads it */
} segment;

typedef struct slot_cache {
    port *slots;
    uint32_t slot_count;
    uint32_t batch_size; /* doubles, so that a thread with one port reserves one slot */
    thread_exit_hook exit_hook;
} slot_cache;

port *port_segments[PORT_SEGMENT_COUNT];

static word_lock table_lock;
static segment segments[PORT_SEGMENT_COUNT];
static uint32_t segment_count, empty_segment_count;
static compact_list partial_segments, empty_segments, purged_segments;

static thread_local slot_cache cache;

static void port_table_lock(void) { word_lock_acquire(&table_lock); }
static void port_table_unlock(void) { word_lock_release(&table_lock); }

static segment_memory *get_memory(const segment *self) {
    return (segment_memory *)load_relaxed(&port_segments[self - segments]);
}

static segment *get_segment(uint64_t id) {
    return &segments[(id & PORT_SLOT_MASK) >> PORT_SEGMENT_BITS];
}

static uint64_t get_generation(const port *slot) {
    return load_acquire(&slot->state) >> PORT_GENERATION_SHIFT;
}

static segment *map_segment(void) {
    if (segment_count == PORT_SEGMENT_COUNT) {
        error_set(CAY_NO_MEMORY, "cannot open a port: all %d port slots are in use",
                  1 << PORT_SLOT_BITS);
        return nullptr;
    }
    segment_memory *memory =
        mmap(nullptr, sizeof *memory, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        error_set(CAY_NO_MEMORY, "cannot map a segment of the port table (%zu bytes)",
                  sizeof *memory);
        return nullptr;
    }
    store_release(&port_segments[segment_count], memory->slots);
    segments[segment_count].free_count = SEGMENT_SLOTS;
    return &segments[segment_count++];
}

/* Requires table_lock. Prefers partly used segments, so that the others stay empty. */
static segment *find_partial_segment(void) {
    if (!partial_segments.first) {
        list_node *link = compact_list_pop_first(&empty_segments);
        empty_segment_count -= link != nullptr;
        if (!link) link = compact_list_pop_first(&purged_segments);
        segment *found = link ? LIST_ITEM(link, segment, link) : map_segment();
        if (!found) return nullptr;
        compact_list_append(&partial_segments, &found->link);
    }
    return LIST_ITEM(partial_segments.first, segment, link);
}

static void cache_slot(port *slot) {
    slot->next_free = cache.slots;
    cache.slots = slot;
    cache.slot_count++;
}

[[gnu::noinline]] static bool refill_cache(void) {
    bool may_cache = thread_exit_register(&cache.exit_hook, port_table_flush_cache);
    cache.batch_size = may_cache && cache.batch_size
                           ? min_u64(2 * (uint64_t)cache.batch_size, MAX_BATCH_SLOTS)
                           : 1;

    port_table_lock();
    segment *source = find_partial_segment();
    if (!source) {
        port_table_unlock();
        return false;
    }
    uint32_t remaining = min_u64(cache.batch_size, source->free_count);
    source->free_count -= remaining;
    if (!source->free_count) compact_list_remove(&partial_segments, &source->link);
    for (port *slot; remaining && (slot = source->free_slots); remaining--) {
        source->free_slots = slot->next_free;
        cache_slot(slot);
    }
    uint32_t first_index = source->initialized_count;
    source->initialized_count += remaining;
    port_table_unlock();

    /* Outside the lock, because it may take page faults. */
    while (remaining--) {
        port *slot = &get_memory(source)->slots[first_index + remaining];
        slot->slot_index = (source - segments) * SEGMENT_SLOTS + first_index + remaining;
        store_release(&slot->state, source->generation_floor << PORT_GENERATION_SHIFT | PORT_FREE);
        cache_slot(slot);
    }
    return true;
}

/* The segment is in no list, so no other thread allocates from it. */
static void purge_segment(segment *self) {
    port *slots = get_memory(self)->slots;
    uint64_t floor = self->generation_floor;
    for (size_t i = 0; i < SEGMENT_SLOTS; i++) floor = max_u64(floor, get_generation(&slots[i]));
    /* Sequentially consistent: a reader that sees a zeroed slot sees this floor. */
    (void)exchange(&self->generation_floor, floor);
    os_purge(slots, SEGMENT_SLOTS * sizeof *slots);

    port_table_lock();
    self->free_slots = nullptr;
    self->initialized_count = 0;
    compact_list_prepend(&purged_segments, &self->link);
    port_table_unlock();
}

[[gnu::noinline]] static void shrink_cache(uint32_t max_slot_count) {
    compact_list surplus = {};
    port_table_lock();
    for (; cache.slot_count > max_slot_count; cache.slot_count--) {
        port *slot = cache.slots;
        cache.slots = slot->next_free;
        segment *target = get_segment(slot->slot_index);
        slot->next_free = target->free_slots;
        target->free_slots = slot;
        if (!target->free_count++) compact_list_append(&partial_segments, &target->link);
        if (target->free_count < SEGMENT_SLOTS) continue;
        compact_list_remove(&partial_segments, &target->link);
        bool is_kept = empty_segment_count < MAX_EMPTY_SEGMENTS;
        empty_segment_count += is_kept;
        compact_list_prepend(is_kept ? &empty_segments : &surplus, &target->link);
    }
    port_table_unlock();
    for (list_node *link; (link = compact_list_pop_first(&surplus));)
        purge_segment(LIST_ITEM(link, segment, link));
}

void port_table_flush_cache(void) {
    cache.batch_size = 0;
    if (cache.slots) shrink_cache(0);
}

port *port_allocate(port_kind kind) {
    if (unlikely(!cache.slots) && !refill_cache()) return nullptr;
    port *self = cache.slots;
    cache.slots = self->next_free;
    cache.slot_count--;

    /* No id matches a free slot, so a plain store takes the lock. */
    store_release(&self->state, (get_generation(self) + 1) << PORT_GENERATION_SHIFT |
                                    (uint64_t)kind << PORT_SLOT_BITS | PORT_LOCKED);
    self->sealed = PORT_UNSEALED;
    self->ended = self->armed = false;
    self->watchers = self->ping_waiters = (compact_list){};
    return self;
}

void port_free(port *self) {
    uint64_t generation = get_generation(self);
    port_unlock_as(self, generation << PORT_GENERATION_SHIFT | PORT_FREE);
    if (unlikely(generation == MAX_GENERATION)) return; /* retired: its ids would repeat */
    cache_slot(self);
    if (unlikely(!thread_exit_register(&cache.exit_hook, port_table_flush_cache)))
        shrink_cache(0);
    else if (unlikely(cache.slot_count > MAX_CACHED_SLOTS))
        shrink_cache(MAX_BATCH_SLOTS);
}

static uint64_t *get_forgotten_generation(uint64_t id) {
    return &get_memory(get_segment(id))->forgotten_generations[id % SEGMENT_SLOTS];
}

void port_table_mark_forgotten(const port *self) {
    /* Published by the release in port_free. */
    store_relaxed(get_forgotten_generation(self->slot_index), get_generation(self));
}

bool port_table_is_clean_exit(cay_port name) {
    const port *slot = port_slot(name);
    if (!slot) return false;
    uint64_t generation = name.id >> PORT_GENERATION_SHIFT;
    bool was_issued = generation <= get_generation(slot) ||
                      generation <= load_acquire(&get_segment(name.id)->generation_floor);
    return was_issued && generation > load_relaxed(get_forgotten_generation(name.id));
}

void port_table_visit(void (*visit)(cay_port name, void *context), void *context) {
    for (uint32_t index = 0;; index++) {
        port_table_lock();
        bool is_mapped = index < segment_count;
        uint32_t slot_count = is_mapped ? segments[index].initialized_count : 0;
        port_table_unlock();
        if (!is_mapped) return;
        for (uint32_t i = 0; i < slot_count; i++) {
            uint64_t state = load_relaxed(&get_memory(&segments[index])->slots[i].state);
            if (state && !(state & PORT_FREE))
                visit((cay_port){(state & ~PORT_SLOT_MASK) | (index * SEGMENT_SLOTS + i)}, context);
        }
    }
}

void port_table_keep_after_fork(const port *self) {
    size_t index = self->slot_index % SEGMENT_SLOTS;
    get_segment(self->slot_index)->kept_slots[index / 64] |= UINT64_C(1) << index % 64;
}

/* No slot of it is allocated again, unless a kept port frees one. */
static void close_segment(segment *self) {
    uint64_t any_kept = 0;
    for (size_t i = 0; i < SEGMENT_SLOTS / 64; i++) any_kept |= self->kept_slots[i];
    for (size_t i = 0; any_kept && i < self->initialized_count; i++) {
        port *slot = &get_memory(self)->slots[i];
        if (self->kept_slots[i / 64] >> i % 64 & 1 || !slot->state || slot->state & PORT_FREE)
            continue;
        get_memory(self)->forgotten_generations[i] = get_generation(slot);
        slot->state = get_generation(slot) << PORT_GENERATION_SHIFT | PORT_FREE;
        slot->service.id = 0;
    }
    if (!any_kept) port_segments[self - segments] = nullptr;
    *self = (segment){.initialized_count = any_kept ? self->initialized_count : 0,
                      .generation_floor = self->generation_floor};
}

void port_table_handle_fork(fork_phase phase) {
    if (phase == FORK_CHILD) {
        for (uint32_t i = 0; i < segment_count; i++) close_segment(&segments[i]);
        partial_segments = empty_segments = purged_segments = (compact_list){};
        empty_segment_count = cache.slot_count = 0;
        cache.slots = nullptr;
    }
    fork_hold_lock(&table_lock, phase);
}
