/* The workers' side of a parallel map: work stealing, mapping and reduction. */
#include "heap/current.h"
#include "isolate/isolate.h"
#include "runtime/parallel/run.h"

/* A claim takes this share of a range at most, so that a thief can get nearly all of the rest. */
constexpr size_t CLAIMS_PER_RANGE = 256;
constexpr size_t MAX_CLAIM_UNITS = 32;
constexpr size_t RESULT_ARRAY_LENGTH = 512;
constexpr uint64_t PROGRESS_INTERVAL = CAY_MS(1);

/* On the worker's stack, which makes its pointers roots. */
typedef struct mapping {
    parallel_job *job;
    void *argument, *items;
    void *results; /* of the `count` items from `first_index` */
    size_t first_index, count;
} mapping;

void *parallel_get_item(const void *items, size_t index) {
    return cay_as(cay_list, items) ? cay_list_get(items, index) : cay_array_get(items, index);
}

static void require_ok(cay_status status) {
    if (status) heap_raise(status, "%s", cay_error_detail());
}

static size_t get_length(const unit_range *range) {
    return saturating_sub(load_relaxed(&range->end), load_relaxed(&range->begin));
}

/* Returns how many units it claimed, from `*first`. */
static size_t claim_units(const parallel_run *run, unit_range *range, size_t *first) {
    word_lock_acquire(&range->lock);
    size_t length = get_length(range);
    size_t count =
        min_u64(length, min_u64(length / CLAIMS_PER_RANGE + 1, run->chunks ? 1 : MAX_CLAIM_UNITS));
    *first = range->begin;
    store_relaxed(&range->begin, *first + count);
    word_lock_release(&range->lock);
    return count;
}

static bool steal_units(parallel_run *run, unit_range *into) {
    for (;;) {
        unit_range *victim = into;
        for (unit_range *range = run->ranges; range < run->ranges + run->job_count; range++)
            if (get_length(range) > get_length(victim)) victim = range;
        if (victim == into) return false;
        word_lock_acquire(&victim->lock);
        size_t end = victim->end, begin = end - (get_length(victim) + 1) / 2;
        store_relaxed(&victim->end, begin);
        word_lock_release(&victim->lock);
        if (begin == end) continue;
        word_lock_acquire(&into->lock);
        store_relaxed(&into->begin, begin);
        store_relaxed(&into->end, end);
        word_lock_release(&into->lock);
        return true;
    }
}

static void flush_progress(parallel_job *self, bool may_notify) {
    parallel_run *run = self->run;
    fetch_add(&run->progress, self->unreported_progress);
    self->unreported_progress = 0;
    uint64_t now = may_notify ? cay_now() : 0;
    if (!may_notify || now < self->next_report_at) return;
    self->next_report_at = now + PROGRESS_INTERVAL;
    if (!exchange(&run->is_progress_posted, true) && !job_notify_submitter(&self->job))
        store_relaxed(&run->is_progress_posted, false);
}

cay_status parallel_job_report_progress(job *running, const void *value) {
    parallel_job *self = (parallel_job *)running;
    if (!cay_is_int(value))
        return error_set(CAY_INVALID,
                         "cay_progress: in a parallel map, `value` must be an integer");
    if (!self->run->reports_progress) return CAY_OK;
    self->unreported_progress += cay_to_int(value) - self->item_progress;
    self->item_progress = cay_to_int(value);
    self->has_item_progress = true;
    flush_progress(self, true);
    return CAY_OK;
}

static void flush_results(mapping *self) {
    if (!self->count) return;
    parallel_run *run = self->job->run;
    /* A cooperative mapper may have returned early, and the job is about to fail. */
    if (cay_is_cancelled()) {
        store_relaxed(&run->failed, true);
        self->count = 0;
        return;
    }
    partial_result result = {self->first_index, self->count, nullptr};
    require_ok(owned_message_pack(current_isolate->heap, self->results, &result.value));
    word_lock_acquire(&run->results_lock);
    bool is_stored = vector_append(&run->results, &result, sizeof result);
    word_lock_release(&run->results_lock);
    if (!is_stored) {
        owned_message_discard(result.value);
        heap_raise(CAY_NO_MEMORY, "cay_parallel_map: cannot allocate the list of results");
    }
    if (run->reports_progress) flush_progress(self->job, false);
    self->job->is_last =
        fetch_add(&run->finished_count, self->count) + self->count == run->item_count;
    self->results = nullptr;
    self->count = 0;
}

static inline void map_item(mapping *self, void *item, size_t index) {
    parallel_job *current = self->job;
    const parallel_run *run = current->run;
    void *result = run->map(item, index, self->argument);
    if (unlikely(run->reports_progress)) {
        current->unreported_progress += !current->has_item_progress;
        current->has_item_progress = false;
        current->item_progress = 0;
    }
    if (!self->count) self->first_index = index;
    if (run->reduce) {
        self->results = self->count++ ? run->reduce(self->results, result, self->argument) : result;
        return;
    }
    if (!self->count)
        self->results = cay_array_new(min_u64(RESULT_ARRAY_LENGTH, run->item_count - index));
    cay_array_set(self->results, self->count++, result);
    if (self->count == RESULT_ARRAY_LENGTH) flush_results(self);
}

static void map_units(mapping *self, size_t first, size_t count) {
    parallel_run *run = self->job->run;
    if (!run->chunks) {
        for (size_t i = first; i < first + count; i++)
            map_item(self,
                     self->items ? parallel_get_item(self->items, i) : cay_from_int((int64_t)i), i);
        return;
    }
    owned_message *packed = run->chunks[first];
    run->chunks[first] = nullptr;
    void *chunk;
    require_ok(owned_message_unpack(packed, current_isolate->heap, &chunk));
    for (size_t i = 0; i < cay_length(chunk) && !load_relaxed(&run->failed); i++) {
        map_item(self, cay_array_get(chunk, i), first * run->chunk_size + i);
        if (i % MAX_CLAIM_UNITS == MAX_CLAIM_UNITS - 1) cay_poll();
    }
}

static int compare_results(const void *left, const void *right) {
    size_t a = ((const partial_result *)left)->first_index,
           b = ((const partial_result *)right)->first_index;
    return (a > b) - (a < b);
}

/* Every item has finished, so no other job touches the results. */
static void *reduce_partial_results(parallel_run *run, void *argument) {
    partial_result *results = VECTOR_ITEMS(&run->results, partial_result);
    size_t count = VECTOR_COUNT(&run->results, partial_result);
    qsort(results, count, sizeof *results, compare_results);
    void *total = nullptr;
    for (size_t i = 0; i < count; i++) {
        owned_message *packed = results[i].value;
        results[i].value = nullptr;
        void *value;
        require_ok(owned_message_unpack(packed, current_isolate->heap, &value));
        total = i ? run->reduce(total, value, argument) : value;
    }
    return total;
}

void *parallel_job_run(void *message) {
    parallel_job *current = (parallel_job *)job_get_current();
    parallel_run *run = current->run;
    ISOLATE_NAME_CALLBACK(current_isolate, run->map);
    unit_range *range = &run->ranges[current->index];
    mapping self = {.job = current,
                    .argument = cay_array_get(message, PARALLEL_ARGUMENT),
                    .items = cay_array_get(message, PARALLEL_ITEMS)};
    do {
        for (size_t first, count;
             !load_relaxed(&run->failed) && (count = claim_units(run, range, &first));) {
            cay_pool pool = cay_pool_push();
            map_units(&self, first, count);
            cay_pool_pop(pool);
            if (run->reports_progress) flush_progress(current, true);
            cay_poll();
        }
        flush_results(&self);
    } while (!load_relaxed(&run->failed) && steal_units(run, range));
    void *total =
        current->is_last && run->reduce ? reduce_partial_results(run, self.argument) : nullptr;
    current->has_returned = true;
    return total;
}
