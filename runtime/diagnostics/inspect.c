/* The list of isolates. It reads only what their threads publish, and takes only locks that are
 * never held while a program's own code runs. */
#include "base/symbol.h"
#include "base/vector.h"
#include "isolate/task/blocking.h"
#include "runtime/diagnostics/inspect_frozen.h"
#include "runtime/isolate_group.h"

_Static_assert(sizeof((cay_isolate_info){0}).name == ISOLATE_NAME_BYTES, "names are copied whole");

/* A waker identifies its isolate, and is retained so that no other can take its address. */
typedef struct isolate_record {
    waker *waker;
    uint64_t started_at;
    cay_isolate_info info;
} isolate_record;

typedef struct port_record {
    const waker *waker;
    cay_port_info info;
} port_record;

typedef struct survey {
    isolate_record *isolates;
    size_t isolate_count, isolate_capacity;
    port_record *ports;
    size_t port_count, port_capacity;
    bool failed;
} survey;

static cay_activity get_activity(const isolate_member *m) {
    uint32_t state = load_relaxed(&m->isolate.waker->state);
    if (m->worker && load_relaxed(&m->worker->idle)) return CAY_RESTING;
    if (load_relaxed(&m->isolate.blocked)) return CAY_BLOCKED;
    if (&m->isolate == current_isolate) return CAY_RUNNING;
    if (load_relaxed(&m->isolate.with_host)) return CAY_IN_HOST;
    return state == WAKER_ON_FUTEX || state == WAKER_IN_LOOP || state == WAKER_PARKED ? CAY_RESTING
                                                                                      : CAY_RUNNING;
}

static cay_alive_info get_alive_info(const isolate *subject) {
    const uint32_t *tasks = load_acquire(&subject->tasks)->alive_by_category;
    return (cay_alive_info){.timers = load_relaxed(&tasks[TASK_TIMER]),
                            .calls = load_relaxed(&tasks[TASK_CALL]),
                            .watches = load_relaxed(&tasks[TASK_WATCH]),
                            .jobs = load_relaxed(&tasks[TASK_JOB]),
                            .other_tasks = load_relaxed(&tasks[TASK_OTHER]),
                            .io = load_relaxed(&subject->active_io)};
}

static cay_heap_stats read_heap_stats(const isolate_member *m) {
    const published_stats *published = load_acquire(&m->published);
    cay_heap_stats stats = published ? published_stats_read(published) : (cay_heap_stats){};
    size_t packed_bytes = load_relaxed(&m->packed_bytes);
    if (packed_bytes) stats.used_bytes = stats.young_bytes = packed_bytes;
    return stats;
}

static void record_callback(isolate *subject, cay_isolate_info *info) {
    info->callback = load_relaxed(&subject->failure.callback);
    if (!info->callback) return;
    uint64_t now = get_coarse_time(), started_at = 0;
    if (!compare_exchange(&subject->failure.callback_started_at, &started_at, now))
        info->callback_time = saturating_sub(now, started_at);
}

/* Many isolates are often blocked in one function, and each lookup reads a file. */
static void name_long_callbacks(cay_isolate_info *isolates, size_t count) {
    constexpr uint64_t min_named_time = CAY_MS(10);
    const cay_isolate_info *cache[64] = {};
    for (cay_isolate_info *info = isolates; info < isolates + count; info++) {
        if (info->callback_time < min_named_time) continue;
        const cay_isolate_info **cached = &cache[(uintptr_t)info->callback / 16 % 64];
        if (*cached && (*cached)->callback == info->callback)
            strcpy(info->callback_name, (*cached)->callback_name);
        else
            symbol_format(info->callback, info->callback_name, sizeof info->callback_name);
        *cached = info;
    }
}

static void record_member(isolate_member *m, void *context) {
    survey *s = context;
    s->failed |= !vector_reserve(&s->isolates, &s->isolate_capacity, s->isolate_count + 1,
                                 sizeof *s->isolates);
    if (s->failed) return;
    isolate *subject = &m->isolate;
    uint32_t interrupt_flags = load_relaxed(&subject->waker->interrupt_flags);
    isolate_record *record = &s->isolates[s->isolate_count++];
    *record = (isolate_record){
        waker_retain(subject->waker),
        m->started_at,
        {.inbox = subject->inbox,
         .waits_for = wait_get_target((cay_port){load_relaxed(&subject->awaited_port.id)}),
         .activity = get_activity(m),
         .current = subject == current_isolate,
         .worker = m->worker != NULL,
         .paused = interrupt_flags & INTERRUPT_PAUSE,
         .stopping = interrupt_flags & INTERRUPT_STOPPING,
         .killed = interrupt_flags & INTERRUPT_KILL,
         .heap = subject == current_isolate ? cay_stats() : read_heap_stats(m),
         .kept_alive_by = get_alive_info(subject),
         .residency = load_relaxed(&m->residency),
         .waiting_jobs = load_relaxed(&m->client.queued_count)}};
    strcpy(record->info.name, subject->name);
    if (record->info.activity != CAY_RESTING) record_callback(subject, &record->info);
}

static void record_port(cay_port name, void *context) {
    survey *s = context;
    s->failed |= !vector_reserve(&s->ports, &s->port_capacity, s->port_count + 1, sizeof *s->ports);
    if (s->failed) return;
    port_record *record = &s->ports[s->port_count];
    record->waker = port_get_info(name, &record->info);
    s->port_count += record->waker != nullptr;
}

static int compare_u64(uint64_t a, uint64_t b) { return (a > b) - (a < b); }

static int compare_isolate_wakers(const void *a, const void *b) {
    const isolate_record *first = a, *second = b;
    return compare_u64((uintptr_t)first->waker, (uintptr_t)second->waker);
}

static int compare_start_times(const void *a, const void *b) {
    return compare_u64(((const isolate_record *)a)->started_at,
                       ((const isolate_record *)b)->started_at);
}

static int compare_port_wakers(const void *a, const void *b) {
    const port_record *first = a, *second = b;
    return compare_u64((uintptr_t)first->waker, (uintptr_t)second->waker);
}

static void sort_records(void *items, size_t count, size_t size,
                         int (*compare)(const void *, const void *)) {
    if (count) qsort(items, count, size, compare);
}

static void add_port(cay_isolate_info *owner, const cay_port_info *added) {
    if (!owner->port_count++) owner->ports = added;
    owner->waiting_messages += added->waiting_messages;
    owner->waiting_bytes += added->waiting_bytes;
    owner->kept_alive_by.ports += added->keeps_alive;
}

/* Requires the isolates to be sorted by waker, which is the first field of a heap's owner. */
static cay_isolate_info *find_owner(void *context, const void *owner) {
    const survey *s = context;
    isolate_record *found =
        s->isolate_count ? bsearch(&(isolate_record){.waker = (waker *)owner}, s->isolates,
                                   s->isolate_count, sizeof *s->isolates, compare_isolate_wakers)
                         : nullptr;
    return found ? &found->info : nullptr;
}

/* One block holds the isolates and their ports. The ports of an isolate that began during the
 * survey are left out. */
static cay_inspection *assemble_inspection(survey *s) {
    cay_inspection *inspection =
        malloc(sizeof *inspection + s->isolate_count * sizeof(cay_isolate_info) +
               s->port_count * sizeof(cay_port_info));
    if (!inspection) return NULL;
    cay_isolate_info *isolates = (void *)(inspection + 1);
    cay_port_info *ports = (void *)(isolates + s->isolate_count);
    sort_records(s->isolates, s->isolate_count, sizeof *s->isolates, compare_isolate_wakers);
    sort_records(s->ports, s->port_count, sizeof *s->ports, compare_port_wakers);
    for (size_t i = 0, p = 0; i < s->isolate_count && p < s->port_count;) {
        int order = compare_u64((uintptr_t)s->isolates[i].waker, (uintptr_t)s->ports[p].waker);
        ports[p] = s->ports[p].info;
        if (!order) add_port(&s->isolates[i].info, &ports[p]);
        if (order < 0)
            i++;
        else
            p++;
    }
    *inspection = (cay_inspection){.count = s->isolate_count, .isolates = isolates};
    if (!inspect_frozen(inspection, find_owner, s)) {
        free(inspection);
        return nullptr;
    }
    sort_records(s->isolates, s->isolate_count, sizeof *s->isolates, compare_start_times);
    for (size_t i = 0; i < s->isolate_count; i++) isolates[i] = s->isolates[i].info;
    name_long_callbacks(isolates, s->isolate_count);
    return inspection;
}

cay_status cay_inspect(cay_inspection **inspection) {
    if (!inspection) return NULL_ARGUMENT(inspection);
    survey s = {0};
    group_members_visit(record_member, &s);
    port_table_visit(record_port, &s);
    *inspection = s.failed ? NULL : assemble_inspection(&s);
    for (size_t i = 0; i < s.isolate_count; i++) waker_release(s.isolates[i].waker);
    free(s.isolates);
    free(s.ports);
    return *inspection
               ? CAY_OK
               : error_set(CAY_NO_MEMORY, "cay_inspect: cannot allocate the list of %zu isolates",
                           s.isolate_count);
}

void cay_inspection_free(cay_inspection *inspection) {
    if (inspection) free((void *)inspection->frozen);
    free(inspection);
}
