/* The state that the jobs of one parallel map share.
 *
 * The items are divided into units: single items of a range or a frozen collection, or copied
 * chunks of a mutable one. Each job owns a range of units and claims a few at a time from its
 * front. A job whose range is empty steals the back half of the largest. So a job processes a few
 * long spans of adjacent items, and leaves few partial results to combine. The job that finishes
 * the last item completes the task, whether or not the others have started. */
#ifndef RUNTIME_PARALLEL_RUN_H
#define RUNTIME_PARALLEL_RUN_H

#include "base/lock.h"
#include "runtime/job.h"
#include <cay/parallel.h>

typedef struct unit_range {
    alignas(64) word_lock lock;
    size_t begin, end; /* written under the lock; thieves read them without it, as hints */
} unit_range;

/* The results of adjacent items: their reduction, or an array that starts with them. */
typedef struct partial_result {
    size_t first_index, count;
    owned_message *value;
} partial_result;

typedef struct parallel_run {
    cay_mapper *map;
    cay_reducer *reduce;
    size_t item_count, job_count;
    size_t chunk_size, chunk_count; /* in items; 1 and 0 unless the items are copied */
    owned_message **chunks;         /* each is taken by the job that claims it */
    bool reports_progress;
    bool failed;

    alignas(64) size_t reference_count; /* the task and each job */
    size_t finished_count;              /* items whose results are in `results` */
    int64_t progress;
    bool is_progress_posted; /* an interim completion is in flight */
    word_lock results_lock;
    vector results; /* of partial_result */
    unit_range ranges[];
} parallel_run;

typedef struct parallel_job {
    job job;
    parallel_run *run;
    size_t index; /* of its range */
    bool has_returned, is_last;
    bool has_item_progress; /* the current item has called cay_progress */
    int64_t item_progress, unreported_progress;
    uint64_t next_report_at;
} parallel_job;

/* The slots of a job's message. ITEMS is NULL unless they are frozen. */
enum { PARALLEL_ARGUMENT, PARALLEL_ITEMS, PARALLEL_MESSAGE_LENGTH };

/* The cay_work and the cay_progress of a parallel_job. */
void *parallel_job_run(void *message);
cay_status parallel_job_report_progress(job *, const void *value);

/* Of a cay_array or a cay_list. */
void *parallel_get_item(const void *items, size_t index);

#endif
