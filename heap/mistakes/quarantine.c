/* A queue of protected blocks. The first few blocks of each type stay for good, so that a flood of
 * garbage does not push out the rare object that a stale pointer refers to. */
#include "heap/mistakes/quarantine.h"

#include "base/asan.h"
#include "base/lock.h"
#include "heap/memory/process_limit.h"
#include "heap/mistakes/tombstone.h"
#include "heap/state.h"
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

enum {
    MAX_QUEUED_BLOCKS = 2048,
    MAX_PERMANENT_BLOCKS = 2048,
    PERMANENT_BLOCKS_PER_TYPE = 64,
    TYPE_COUNTER_COUNT = 1024,
    MAX_ISOLATING_HEAP_BLOCKS = 512
};

/* Blocks are linked through `all`. */
static struct {
    word_lock lock;
    list_node queue, permanent;
    size_t queued_count, permanent_count;
    uint8_t permanent_by_type[TYPE_COUNTER_COUNT];
    bool has_handler;
    struct sigaction previous_action;
} quarantine = {.queue = {&quarantine.queue, &quarantine.queue},
                .permanent = {&quarantine.permanent, &quarantine.permanent}};

static size_t get_bytes(const block *b) { return (size_t)b->run * BLOCK_BYTES; }

static const block *find_in_list(const list_node *blocks, const char *address) {
    for (const list_node *link = blocks->next; link != blocks; link = link->next)
        if ((uintptr_t)address - (uintptr_t)block_in(link)->base < get_bytes(block_in(link)))
            return block_in(link);
    return nullptr;
}

/* The lock stays held if it aborts, so the block is not reused meanwhile. */
static void abort_if_quarantined(const char *address, const char *action) {
    word_lock_acquire(&quarantine.lock);
    const block *b = find_in_list(&quarantine.queue, address);
    if (!b) b = find_in_list(&quarantine.permanent, address);
    if (b && !mprotect(b->base, get_bytes(b), PROT_READ)) {
        /* The address may be just past its object. */
        const cay_word_ *words = (const cay_word_ *)(const void *)b->base;
        for (size_t index = (size_t)(address - b->base) / WORD_BYTES + 1; index--;)
            if (tombstone_is_valid(words[index])) tombstone_abort(words[index], action, address);
        error_abort("%s (%p) into freed heap memory; see cay_retain", action, address);
    }
    word_lock_release(&quarantine.lock);
}

void quarantine_check_pointer(const void *pointer) {
    if (!(debug_get_modes() & DEBUG_STRESS)) return;
    if (tombstone_is_valid((uintptr_t)pointer))
        tombstone_abort((uintptr_t)pointer, "use of a field read through a stale pointer", pointer);
    abort_if_quarantined(inside(pointer), "use of a stale pointer");
}

/* The processor may not report a non-canonical address, but it is still in a register. */
static void check_registers(const ucontext_t *context) {
#if defined(__x86_64__)
    const greg_t *registers = context->uc_mcontext.gregs;
    size_t count = REG_RSP;
#else
    const unsigned long long *registers = context->uc_mcontext.regs;
    size_t count = 31;
#endif
    for (size_t i = 0; i < count; i++)
        if (tombstone_is_valid((uint64_t)registers[i]))
            quarantine_check_pointer((const void *)(uintptr_t)registers[i]);
}

static void handle_fault(int number, siginfo_t *info, void *context) {
    if (info->si_code == SEGV_ACCERR)
        abort_if_quarantined(info->si_addr, "use of a stale pointer");
    else if (info->si_code > 0)
        check_registers(context);
    const struct sigaction *previous = &quarantine.previous_action;
    if (previous->sa_handler == SIG_DFL || previous->sa_handler == SIG_IGN) {
        sigaction(number, previous, nullptr);
        if (info->si_code <= 0) raise(number); /* a fault recurs by itself */
    } else if (previous->sa_flags & SA_SIGINFO) {
        previous->sa_sigaction(number, info, context);
    } else {
        previous->sa_handler(number);
    }
}

static bool becomes_permanent(const block *b, uint64_t tombstone) {
    if (b->run > 1 || !tombstone_is_valid(tombstone)) return false;
    uint8_t *count =
        &quarantine.permanent_by_type[tombstone_get_type_index(tombstone) % TYPE_COUNTER_COUNT];
    if (*count == PERMANENT_BLOCKS_PER_TYPE || quarantine.permanent_count == MAX_PERMANENT_BLOCKS)
        return false;
    ++*count;
    quarantine.permanent_count++;
    return true;
}

static void evict_and_unlock(size_t kept_count) {
    list_node evicted;
    list_init(&evicted);
    while (quarantine.queued_count > kept_count) {
        list_node *oldest = list_pop_first(&quarantine.queue);
        quarantine.queued_count -= block_in(oldest)->run;
        list_append(&evicted, oldest);
    }
    word_lock_release(&quarantine.lock);

    while (!list_is_empty(&evicted)) {
        block *oldest = block_in(list_pop_first(&evicted));
        if (debug_get_modes() & DEBUG_STRESS &&
            mprotect(oldest->base, get_bytes(oldest), PROT_READ | PROT_WRITE))
            continue;
        process_memory_add(MEMORY_OTHER, (ptrdiff_t)get_bytes(oldest));
        block_allocator_release_unowned(oldest);
    }
}

/* If mprotect fails, at the system's limit on mappings, the tombstones still remain. */
void quarantine_add(block *b) {
    bool protects = debug_get_modes() & DEBUG_STRESS;
    uint64_t tombstone = 0;
    if (protects) {
        asan_unpoison(b->base, get_bytes(b)); /* the fault's message says more than ASan's */
        tombstone = *(const cay_word_ *)(void *)b->base;
        mprotect(b->base, get_bytes(b), PROT_NONE);
    }
    process_memory_add(MEMORY_OTHER, -(ptrdiff_t)get_bytes(b));

    word_lock_acquire(&quarantine.lock);
    if (protects && !quarantine.has_handler) {
        struct sigaction action = {.sa_sigaction = handle_fault,
                                   .sa_flags = SA_SIGINFO | SA_ONSTACK};
        quarantine.has_handler = !sigaction(SIGSEGV, &action, &quarantine.previous_action);
    }
    if (becomes_permanent(b, tombstone)) {
        list_append(&quarantine.permanent, &b->all);
    } else {
        list_append(&quarantine.queue, &b->all);
        quarantine.queued_count += b->run;
    }
    evict_and_unlock(MAX_QUEUED_BLOCKS);
}

void quarantine_flush(void) {
    if (debug_get_modes() & DEBUG_STRESS) return;
    word_lock_acquire(&quarantine.lock);
    evict_and_unlock(0);
}

bool quarantine_isolates_objects(const heap *h) {
    return !h->quota.region && h->quota.held_blocks < MAX_ISOLATING_HEAP_BLOCKS &&
           h->quota.held_blocks * BLOCK_BYTES < quota_get_limit(h) / 8;
}

/* Another thread may hold the lock at a fork. The child only loses blocks that were in transit. */
static void lock_quarantine(void) { word_lock_acquire(&quarantine.lock); }
static void unlock_quarantine(void) { word_lock_release(&quarantine.lock); }

[[gnu::constructor]] static void register_fork_handlers(void) {
    pthread_atfork(lock_quarantine, unlock_quarantine, unlock_quarantine);
}
