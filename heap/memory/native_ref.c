/* Reference counts, charges and memory of native objects. */
#include "heap/memory/native_ref.h"

#include "base/exception.h"
#include "base/pointer_index.h"
#include "base/vector.h"
#include "heap/mistakes/quarantine.h"
#include "heap/mistakes/tombstone.h"
#include "heap/state.h"

/* Larger buffers are runs of blocks, which idle heaps purge. `malloc` would keep them resident, or
 * unmap them and stall other threads. */
enum { MIN_BLOCK_BUFFER_BYTES = 2 * BLOCK_BYTES };

/* Most claims only ever have one handle and one heap, so both lie in the claim's own memory. */
typedef struct claim_storage {
    cay_claim claim;
    resource_handle first_handle;
    const heap *primary_heap;    /* atomic */
    size_t primary_handle_count; /* the primary heap's own */
    size_t charge_count;         /* atomic; while it is 0 the bytes count as queued */
} claim_storage;

struct claim_table {
    pointer_index claims;
    size_t *handle_counts, capacity; /* parallel to `claims` */
};

static claim_storage *get_storage(const cay_claim *claim) { return (claim_storage *)claim; }

static void release_buffer_blocks(void *first_block) {
    block_clear(first_block);
    if (current_heap)
        heap_release_scratch_block(current_heap, first_block);
    else
        block_allocator_release_unowned(first_block);
}

/* Under CAY_DEBUG=stress this many buffers of any length are blocks, which can be protected. */
enum { MAX_GUARDED_BUFFERS = 256 };
static size_t guarded_buffer_count;

static void release_guarded_buffer(void *first_block) {
    block *run = first_block;
    tombstone_fill(run->base, WORD_BYTES, cay_buffer_cay_header_(), FATE_FREED);
    block_clear(run);
    quarantine_add(run);
    fetch_add(&guarded_buffer_count, -1);
}

bool native_allocate_bytes(size_t length, cay_claim *model) {
    *model = (cay_claim){.bytes = length};
    bool is_guarded = unlikely(heap_current()->debug & DEBUG_STRESS) && length &&
                      !heap_current()->quota.region &&
                      load_relaxed(&guarded_buffer_count) < MAX_GUARDED_BUFFERS;
    if (length < MIN_BLOCK_BUFFER_BYTES && !is_guarded) {
        model->native = model->destroy_argument = calloc(1, max_u64(length, 1));
        model->destroy = free;
    } else if (length / BLOCK_BYTES < UINT32_MAX) {
        block *run = quota_acquire_unowned_run(heap_current(), blocks_for(length));
        model->native = run ? run->base : nullptr;
        model->destroy_argument = run;
        model->destroy = is_guarded ? release_guarded_buffer : release_buffer_blocks;
        if (run && is_guarded) fetch_add(&guarded_buffer_count, 1);
    }
    return model->native;
}

/* `sign` is 1 or -1. The block allocator has counted a buffer that is a run of blocks. */
static void count_in_process(const cay_claim *claim, ptrdiff_t sign) {
    if (!claim->bytes) return;
    if (claim->destroy == release_buffer_blocks || claim->destroy == release_guarded_buffer)
        process_memory_mark_queued(sign * (ptrdiff_t)claim->bytes);
    else
        process_memory_add(MEMORY_QUEUED, sign * (ptrdiff_t)claim->bytes);
}

resource_handle *resource_handle_share(cay_claim *claim) {
    resource_handle *handle = malloc(sizeof *handle);
    if (!handle) return nullptr;
    *handle = (resource_handle){.claim = claim};
    fetch_add(&claim->count, 1);
    return handle;
}

resource_handle *resource_handle_create(cay_claim model) {
    claim_storage *storage = malloc(sizeof *storage);
    if (!storage) return nullptr;
    *storage = (claim_storage){.claim = model, .first_handle.claim = &storage->claim};
    storage->claim.count = 1;
    count_in_process(&model, 1);
    return &storage->first_handle;
}

/* Only the holder of a reference can add another, so a count of 1 cannot change under it. */
static bool is_exclusive(const cay_claim *claim) { return load_acquire(&claim->count) == 1; }

void cay_claim_release(cay_claim *claim) {
    if (!claim || (!is_exclusive(claim) && fetch_add(&claim->count, -1) > 1)) return;
    if (claim->destroy)
        exception_call("a resource destructor", claim->destroy, claim->destroy_argument);
    count_in_process(claim, -1);
    free(claim);
}

void resource_handle_free(resource_handle *handle) {
    cay_claim *claim = handle->claim;
    if (handle != &get_storage(claim)->first_handle) free(handle);
    cay_claim_release(claim);
}

static uint32_t find_in_table(const heap *h, const cay_claim *claim) {
    const claim_table *table = h->finalizers.shared_claims;
    return table ? pointer_index_find(&table->claims, claim) : POINTER_INDEX_ABSENT;
}

static bool add_to_table(heap *h, const cay_claim *claim) {
    claim_table **table_slot = &h->finalizers.shared_claims;
    if (!*table_slot && !(*table_slot = calloc(1, sizeof **table_slot))) return false;
    claim_table *table = *table_slot;
    size_t count = table->claims.count + 1;
    if (!pointer_index_reserve(&table->claims, count) ||
        !vector_reserve(&table->handle_counts, &table->capacity, count, sizeof(size_t)))
        return false;
    table->handle_counts[pointer_index_add(&table->claims, claim)] = 1;
    return true;
}

static bool become_primary(const heap *h, claim_storage *storage) {
    if (!is_exclusive(&storage->claim))
        return compare_exchange(&storage->primary_heap, &(const heap *){nullptr}, h);
    store_relaxed(&storage->primary_heap, h);
    return true;
}

/* Both return whether the heap's count of handles passed through zero. */

static bool increment_counter(heap *h, resource_handle *handle) {
    claim_storage *storage = get_storage(handle->claim);
    uint32_t index = find_in_table(h, handle->claim);
    if (index != POINTER_INDEX_ABSENT) {
        handle->counter = COUNTER_IN_TABLE;
        h->finalizers.shared_claims->handle_counts[index]++;
        return false;
    }
    if (load_relaxed(&storage->primary_heap) == h || become_primary(h, storage)) {
        handle->counter = COUNTER_IN_CLAIM;
        return !storage->primary_handle_count++;
    }
    handle->counter = add_to_table(h, handle->claim) ? COUNTER_IN_TABLE : COUNTER_ALONE;
    return true;
}

static bool decrement_counter(heap *h, const resource_handle *handle) {
    if (handle->counter == COUNTER_ALONE) return true;
    if (handle->counter == COUNTER_IN_CLAIM) {
        claim_storage *storage = get_storage(handle->claim);
        if (--storage->primary_handle_count) return false;
        store_release(&storage->primary_heap, nullptr); /* pairs with become_primary */
        return true;
    }
    claim_table *table = h->finalizers.shared_claims;
    uint32_t index = find_in_table(h, handle->claim);
    if (--table->handle_counts[index]) return false;
    pointer_index_remove(&table->claims, index);
    table->handle_counts[index] = table->handle_counts[table->claims.count];
    if (!table->claims.count && table->capacity > POINTER_INDEX_LINEAR_MAX) native_free_table(h);
    return true;
}

/* `sign` is 1 or -1. */
static void count_in_heap(heap *h, const cay_claim *claim, ptrdiff_t sign) {
    size_t *charge_count = &get_storage(claim)->charge_count;
    size_t old_count = fetch_add(charge_count, (size_t)sign);
    if (old_count == (sign < 0)) process_memory_mark_queued(-sign * (ptrdiff_t)claim->bytes);
    h->finalizers.native_bytes += (size_t)sign * claim->bytes;
    pressure_publish_size(h);
}

void native_charge(heap *h, resource_handle *handle) {
    handle->caused_charge = handle->claim->bytes && increment_counter(h, handle);
    if (handle->caused_charge) count_in_heap(h, handle->claim, 1);
}

void native_uncharge(heap *h, resource_handle *handle) {
    if (handle->counter && decrement_counter(h, handle)) count_in_heap(h, handle->claim, -1);
    handle->counter = COUNTER_NONE;
}

size_t native_get_added_bytes(const heap *h, const list_node *handles) {
    const void *storage[POINTER_INDEX_LINEAR_MAX];
    pointer_index seen = POINTER_INDEX_IN(storage);
    size_t bytes = 0;
    for (const list_node *link = handles->next; link != handles; link = link->next) {
        const cay_claim *claim = LIST_ITEM(link, resource_handle, all)->claim;
        if (!claim->bytes || load_relaxed(&get_storage(claim)->primary_heap) == h ||
            find_in_table(h, claim) != POINTER_INDEX_ABSENT)
            continue;
        size_t count = seen.count;
        if (pointer_index_add(&seen, claim) == count || seen.failed) bytes += claim->bytes;
    }
    pointer_index_free(&seen);
    return bytes;
}

void native_free_table(heap *h) {
    claim_table *table = h->finalizers.shared_claims;
    if (!table) return;
    pointer_index_free(&table->claims);
    free(table->handle_counts);
    free(table);
    h->finalizers.shared_claims = nullptr;
}
