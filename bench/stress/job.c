/* The body of an offloaded job or a short-lived child isolate. */
#include "round_state.h"

#include <sched.h>

enum { JOB_LIVE_BYTES = 64 * KIB };

static CAY_NORETURN void wait_until_killed(mutator *m) {
    for (size_t method = random_below(&m->rng, 3);; sched_yield()) {
        void *message;
        if (method == 0) cay_keep(cay_bytes_new(KIB));
        if (method == 1) cay_poll();
        if (method == 2) EXPECT_STATUS(cay_receive(cay_self(), CAY_FOREVER, &message), CAY_STOPPED);
    }
}

static envelope *run_job(void *message, bool is_job) {
    const message_record *request = ((envelope *)message)->record;
    mutator *m = mutator_new(request->seed, (mutator_options){.target_live_bytes = JOB_LIVE_BYTES});
    EXPECT_OK(cay_defer(mutator_free, m));
    check_message(m, message);
    for (int64_t step = 1; step <= JOB_PROGRESS_STEPS; step++) {
        mutator_run_steps(m, random_size(&m->rng, 16));
        EXPECT_STATUS(cay_progress(cay_from_int(step)), is_job ? CAY_OK : CAY_INVALID);
    }
    audit_heap(m);
    if (request->expected_status == CAY_KILLED) wait_until_killed(m);
    if (request->expected_status) raise_error(request->expected_status);
    envelope *result = create_message(m, JOB_LIVE_BYTES, true);
    result->record->reply_to = request;
    record_post_status(result->record, CAY_OK);
    if (!is_job || one_in(&m->rng, 4)) cay_exit(result);
    return result;
}

void *run_offloaded_job(void *message) { return run_job(message, true); }

void run_child_job(void *message) { run_job(message, false); }
