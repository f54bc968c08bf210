/* The program of `cay-bench sweep`, written once for both allocators. */
#include "kernel.h"

#include "bench.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

enum {
    REPLACEMENT_PERIOD = 8,
    CONTEXT_PERIOD = 64,
    FRAME_BYTES = 64,
    TIMER_BYTES = 160,
    MAX_ISOLATES = 64
};

CAY_RECORD(entry, CAY_REF(cay_bytes, payload), CAY_FIELD(uint64_t, key));

typedef struct malloc_entry {
    uint8_t *payload;
    uint64_t key;
} malloc_entry;

/* Loaded at run time, since linking mimalloc would replace Cay's own malloc too. */
static void *(*mimalloc_allocate)(size_t);
static void (*mimalloc_free)(void *);

static const sweep_point *point;

static size_t get_entry_bytes(const sweep_point *p) {
    size_t payload_bytes = (p->object_bytes + 15) / 8 * 8;
    if (payload_bytes > CAY_BLOCK_BYTES / 2)
        payload_bytes = (payload_bytes + CAY_BLOCK_BYTES - 1) / CAY_BLOCK_BYTES * CAY_BLOCK_BYTES;
    return payload_bytes + 8 + sizeof(entry) + sizeof(void *);
}

size_t sweep_get_live_bytes(const sweep_point *p) {
    return p->live_bytes + p->lifetime_bytes + p->stack_depth * (FRAME_BYTES + get_entry_bytes(p)) +
           p->context_count * (TIMER_BYTES + 8 + sizeof(entry));
}

#define INLINE [[gnu::always_inline]] static inline

INLINE void *create_entry(bool is_managed, uint64_t key) {
    size_t length = point->object_bytes;
    if (is_managed) {
        cay_bytes *payload = cay_bytes_new(length);
        memset(cay_data(payload), (uint8_t)key, length);
        entry *created = cay_new(entry);
        cay_set(created, payload, payload);
        created->key = key;
        return created;
    }
    malloc_entry *created = check_allocation(mimalloc_allocate(sizeof *created));
    *created = (malloc_entry){check_allocation(mimalloc_allocate(length)), key};
    memset(created->payload, (uint8_t)key, length);
    return created;
}

INLINE uint64_t read_entry(bool is_managed, const void *any_entry) {
    const entry *managed = any_entry;
    const malloc_entry *unmanaged = any_entry;
    return is_managed ? managed->key + cay_data(managed->payload)[0]
                      : unmanaged->key + unmanaged->payload[0];
}

INLINE void drop_entry(bool is_managed, malloc_entry *dropped) {
    if (is_managed || !dropped) return;
    mimalloc_free(dropped->payload);
    mimalloc_free(dropped);
}

INLINE void *create_table(bool is_managed, size_t length) {
    size_t bytes = (length + 1) * sizeof(void *);
    return is_managed ? cay_array_new(length)
                      : memset(check_allocation(mimalloc_allocate(bytes)), 0, bytes);
}

INLINE void *get_slot(bool is_managed, void *table, size_t index) {
    return is_managed ? cay_array_get(table, index) : ((void **)table)[index];
}

INLINE void replace_slot(bool is_managed, void *table, size_t index, void *value) {
    if (is_managed) {
        cay_array_set(table, index, value);
        return;
    }
    drop_entry(false, ((void **)table)[index]);
    ((void **)table)[index] = value;
}

static void fail_on_expiry(void *) { die("sweep: a timer expired"); }

/* With mimalloc there is only the context, and no timer. */
typedef union pending_context {
    cay_task timer;
    void *context;
} pending_context;

INLINE void replace_context(bool is_managed, pending_context *pending) {
    if (is_managed) {
        if (pending->timer.id) cay_cancel(pending->timer);
        MUST(cay_after(CAY_SECONDS(3600), fail_on_expiry, cay_new(entry), &pending->timer));
        return;
    }
    mimalloc_free(pending->context);
    pending->context = memset(check_allocation(mimalloc_allocate(sizeof(entry))), 0, sizeof(entry));
}

INLINE uint64_t run_steps(bool is_managed) {
    size_t entry_bytes = get_entry_bytes(point), context_count = point->context_count;
    size_t table_length = point->live_bytes / entry_bytes + 1;
    size_t ring_length = point->lifetime_bytes / entry_bytes;
    size_t step_count = point->allocated_bytes / point->isolate_count / entry_bytes;
    pending_context *contexts = check_allocation(calloc(context_count + 1, sizeof *contexts));
    void *table = create_table(is_managed, table_length);
    void *ring = create_table(is_managed, ring_length);
    for (size_t i = 0; i < table_length; i++)
        replace_slot(is_managed, table, i, create_entry(is_managed, i));
    for (size_t i = 0; i < context_count; i++) replace_context(is_managed, &contexts[i]);

    uint32_t seed = WORKLOAD_SEED;
    uint64_t checksum = 0;
    for (size_t step = 0, ring_index = 0; step < step_count; step++) {
        void *created = create_entry(is_managed, step);
        size_t index = xorshift(&seed) * (uint64_t)table_length >> 32;
        checksum += read_entry(is_managed, created) +
                    read_entry(is_managed, get_slot(is_managed, table, index));
        if (step % REPLACEMENT_PERIOD == 0) {
            replace_slot(is_managed, table, index, created);
        } else if (ring_length) {
            replace_slot(is_managed, ring, ring_index, created);
            ring_index = ring_index + 1 == ring_length ? 0 : ring_index + 1;
        } else {
            drop_entry(is_managed, created);
        }
        if (context_count && step % CONTEXT_PERIOD == 0)
            replace_context(is_managed, &contexts[step / CONTEXT_PERIOD % context_count]);
    }
    for (size_t i = 0; is_managed && i < context_count; i++) cay_cancel(contexts[i].timer);
    free(contexts);
    return checksum;
}

[[gnu::noinline]] static uint64_t run_managed_steps(void) { return run_steps(true); }

[[gnu::noinline]] static uint64_t run_unmanaged_steps(void) { return run_steps(false); }

[[gnu::noinline]] static uint64_t descend(bool is_managed, size_t depth) {
    if (!depth) return is_managed ? run_managed_steps() : run_unmanaged_steps();
    void *volatile held = create_entry(is_managed, depth);
    uint64_t checksum = descend(is_managed, depth - 1);
    return checksum + read_entry(is_managed, held);
}

/* Each of these is a thread function, which stores its checksum. */

static void *run_isolate(void *checksum) {
    cay_attach_options options = {};
    if (point->limit_percent)
        options.run.main.heap.limit_bytes =
            sweep_get_live_bytes(point) / point->limit_percent * 100;
    MUST(cay_attach(&options));
    *(uint64_t *)checksum = descend(true, point->stack_depth);
    MUST(cay_detach());
    return nullptr;
}

static void *run_thread(void *checksum) {
    *(uint64_t *)checksum = descend(false, point->stack_depth);
    return nullptr;
}

static uint64_t run_threads(const sweep_point *chosen, void *(*run)(void *)) {
    pthread_t threads[MAX_ISOLATES];
    uint64_t checksums[MAX_ISOLATES], sum = 0;
    pthread_attr_t attributes;
    point = chosen;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, (1 << 20) + point->stack_depth * 8 * FRAME_BYTES);
    for (size_t i = 0; i < point->isolate_count; i++)
        if (pthread_create(&threads[i], &attributes, run, &checksums[i]))
            die("sweep: cannot start thread %zu", i);
    for (size_t i = 0; i < point->isolate_count; i++) {
        pthread_join(threads[i], nullptr);
        sum += checksums[i];
    }
    pthread_attr_destroy(&attributes);
    return sum;
}

uint64_t sweep_run_on_cay(const sweep_point *chosen) { return run_threads(chosen, run_isolate); }

uint64_t sweep_run_on_mimalloc(const sweep_point *chosen) {
    void *library = dlopen("libmimalloc.so", RTLD_NOW | RTLD_LOCAL);
    if (!library) die("sweep needs the package libmimalloc-dev: %s", dlerror());
    *(void **)&mimalloc_allocate = dlsym(library, "mi_malloc");
    *(void **)&mimalloc_free = dlsym(library, "mi_free");
    if (!mimalloc_allocate || !mimalloc_free) die("sweep: %s", dlerror());
    return run_threads(chosen, run_thread);
}
