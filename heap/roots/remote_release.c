/* cay_release, with the releases that come from other threads or after the
 * heap has ended.
 *
 * While the heap lives, a remote release is queued for its owner. When it ends, each block that
 * still has retained objects is abandoned: its memory goes back to the system, but its addresses
 * are not reused until its counts reach zero, so a late release cannot be mistaken for another
 * object's. The lock makes reading a block's tag and acting on it one step; a running owner never
 * takes it. */
#include "heap/roots/remote_release.h"

#include "base/os.h"
#include "heap/fork.h"
#include "heap/state.h"
#include <pthread.h>
#include <stdlib.h>

typedef struct remote_release {
    ck_stack_entry_t link;
    void *pointer;
} remote_release;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static list_node abandoned_blocks = {&abandoned_blocks, &abandoned_blocks};

/* Under the lock. Returns the block if the caller must release it; one in a region has no arena. */
static block *free_abandoned_block(retain_table *table) {
    block *b = table->block;
    list_remove(&table->link);
    free(table);
    b->retains = NULL;
    block_clear(b);
    if (b->arena) return b;
    block_make_small(b);
    return NULL;
}

/* Without memory, the object stays until its isolate ends. */
static void queue_for_owner(heap *h, void *pointer) {
    remote_release *release = malloc(sizeof *release);
    if (!release) return;
    release->pointer = pointer;
    /* Read first: once the release is queued, an abandoned heap may be freed without the lock. */
    bool has_owner = !load_relaxed(&h->shared.abandoned);
    ck_stack_push_upmc(&h->retains.remote_releases, &release->link);
    if (has_owner) h->host->wake(h->owner);
}

static void release_remotely(void *pointer) {
    block *freed = NULL;
    pthread_mutex_lock(&lock);
    uintptr_t tag = tag_of(pointer);
    if (tag && tag != TAG_ABANDONED) {
        queue_for_owner((heap *)(tag & ~(uintptr_t)TAG_BITS), pointer);
    } else {
        retain_table *table = tag ? retain_get_block(pointer)->retains : NULL;
        retain_table_decrement(table, pointer, COUNT_RETAINS);
        if (table && !table->count) freed = free_abandoned_block(table);
    }
    pthread_mutex_unlock(&lock);
    if (freed) block_allocator_release_unowned(freed);
}

/* Also with nothing retained: the thread whose release was drained last may still be waking it. */
void remote_release_abandon_heap(heap *h) {
    pthread_mutex_lock(&lock);
    store_relaxed(&h->shared.abandoned, true);
    pthread_mutex_unlock(&lock);
}

/* Once the heap is ending, some of these are in abandoned blocks already. */
void remote_release_drain(heap *h) {
    if (likely(!load_relaxed(&h->retains.remote_releases.head))) return;
    ck_stack_entry_t *link = ck_stack_batch_pop_upmc(&h->retains.remote_releases);
    h->policy.released_at = cay_now();
    for (ck_stack_entry_t *next; link; link = next) {
        next = link->next;
        void *pointer = ((remote_release *)(void *)link)->pointer;
        free(link);
        if (heap_contains(h, pointer))
            retain_release_own(h, pointer);
        else
            release_remotely(pointer);
    }
}

static void abandon_block(heap *h, retain_table *table) {
    block *b = table->block;
    list_remove(&b->all);
    __builtin_memset(block_marks(b), 0, BLOCK_BITMAP_BYTES);
    if (b->arena == h->quota.region)
        b->arena = NULL;
    else
        os_purge(b->base, (size_t)b->run * BLOCK_BYTES);
    pthread_mutex_lock(&lock);
    block_set_tag(b, TAG_ABANDONED);
    list_append(&abandoned_blocks, &table->link);
    pthread_mutex_unlock(&lock);
}

void remote_release_abandon_blocks(heap *h) {
    remote_release_drain(h);
    while (!list_is_empty(&h->retains.tables)) {
        retain_table *table = LIST_ITEM(list_pop_first(&h->retains.tables), retain_table, link);
        retain_table_remove_pins(table);
        if (table->count) {
            abandon_block(h, table);
        } else {
            table->block->retains = NULL;
            free(table);
        }
    }
    remote_release_drain(h);
    free(h->retains.cached_table);
}

void remote_release_remove_abandoned_blocks(const char *start, size_t bytes) {
    pthread_mutex_lock(&lock);
    for (list_node *link = abandoned_blocks.next, *next; link != &abandoned_blocks; link = next) {
        next = link->next;
        retain_table *table = LIST_ITEM(link, retain_table, link);
        if ((uintptr_t)table->block->base - (uintptr_t)start < bytes) free_abandoned_block(table);
    }
    pthread_mutex_unlock(&lock);
}

void cay_release(void *object) {
    heap *h = current_heap;
    if (h && heap_contains(h, object)) {
        retain_release_own(h, object);
    } else if (is_frozen_pointer(object)) {
        if (!is_immediate(object) || area_is_retained(object)) frozen_release_retained(h, object);
    } else if (!is_immediate(object) || tag_of(object)) {
        release_remotely(object);
    }
}

void remote_release_handle_fork(fork_phase phase) { fork_hold_mutex(&lock, phase); }
