/* Implements the foreign thread: remote releases, posts and the watchdog. */
#include "foreign_thread.h"

#include "round_state.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The watchdog polls every 2 ms. It counts polls, not time, so that a stopped or starved process is
 * not reported as hung. */
enum { MAX_ASLEEP_POLLS = 25, MAX_STALLED_POLLS = 20000 };

typedef struct pending_release {
    struct pending_release *next;
    void *object;
    cay_claim *claim;
    native *resource;
} pending_release;

static struct {
    pthread_t thread;
    rng_state rng;
    size_t slots;
    uint64_t posts_until, serial;
    pthread_mutex_t lock;
    pending_release *releases; /* under the lock */
    bool is_stopping, detects_lost_wakeups;
} foreign = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void queue_release(pending_release release) {
    pending_release *queued = allocate_zeroed(sizeof *queued);
    pthread_mutex_lock(&foreign.lock);
    release.next = foreign.releases;
    *queued = release;
    foreign.releases = queued;
    pthread_mutex_unlock(&foreign.lock);
}

void foreign_thread_release(void *object) { queue_release((pending_release){.object = object}); }

void foreign_thread_release_claim(cay_claim *claim, native *resource) {
    queue_release((pending_release){.claim = claim, .resource = resource});
}

static void run_releases(void) {
    pthread_mutex_lock(&foreign.lock);
    pending_release *releases = foreign.releases;
    foreign.releases = NULL;
    pthread_mutex_unlock(&foreign.lock);
    for (pending_release *release; (release = releases); free(release)) {
        releases = release->next;
        if (release->object) {
            cay_release(release->object);
        } else {
            if (LOAD_RELAXED(&release->resource->destroyed))
                report_mismatch("a claimed resource was destroyed");
            cay_claim_release(release->claim);
            native_release(release->resource);
        }
        counter_add(COUNTER_FOREIGN_RELEASES, 1);
    }
}

/* In each form, the message carries the address of its record. */
static cay_status post_message(message_record *record, uint64_t timeout) {
    if (one_in(&foreign.rng, 3)) return cay_post_int(record->to, (intptr_t)record, timeout);
    size_t size = sizeof record + random_size(&foreign.rng, 40 * KIB);
    native *resource = native_new(size, false);
    memcpy(resource->data, &record, sizeof record);
    record->seed = random_u64(&foreign.rng);
    pattern_fill(resource->data + sizeof record, size - sizeof record, record->seed);
    bool is_wrapped = one_in(&foreign.rng, 2);
    cay_status status = is_wrapped ? cay_post_buffer(record->to, resource->data, size,
                                                     native_destroy, resource, timeout)
                                   : cay_post_bytes(record->to, resource->data, size, timeout);
    if (status || !is_wrapped) native_destroy(resource);
    native_release(resource);
    return status;
}

static void post_to_random_worker(void) {
    cay_port inbox;
    if (!look_up_worker(random_below(&foreign.rng, foreign.slots), &inbox)) return;
    message_record *record = message_record_new();
    record->to = inbox;
    record->sender = MAX_WORKERS;
    record->serial = ++foreign.serial;
    record_post_status(record, post_message(record, random_size(&foreign.rng, CAY_US(200))));
}

static uint64_t get_progress(void) {
    return counter_get(COUNTER_STEPS) + counter_get(COUNTER_AUDITED) +
           counter_get(COUNTER_DELIVERED) + counter_get(COUNTER_ROUND_TRIPS);
}

void foreign_thread_detect_lost_wakeups(bool enabled) {
    STORE_RELAXED(&foreign.detects_lost_wakeups, enabled);
}

static void *run_foreign_thread(void *unused) {
    uint64_t progress = 0;
    for (int asleep_polls = 0, stalled_polls = 0; !LOAD_RELAXED(&foreign.is_stopping);
         usleep(2000)) {
        uint64_t before = progress;
        progress = get_progress();
        bool stalled = progress == before;
        stalled_polls = stalled ? stalled_polls + 1 : 0;
        if (stalled_polls == MAX_STALLED_POLLS)
            report_mismatch("no progress in %d polls", MAX_STALLED_POLLS);
        bool all_asleep =
            stalled && LOAD_RELAXED(&foreign.detects_lost_wakeups) && are_other_threads_asleep();
        asleep_polls = all_asleep ? asleep_polls + 1 : 0;
        if (asleep_polls == MAX_ASLEEP_POLLS)
            report_mismatch("a wake-up was lost: every thread is asleep");
        run_releases();
        if (foreign.slots && cay_now() < foreign.posts_until) post_to_random_worker();
    }
    return NULL;
}

void foreign_thread_start(uint64_t seed, size_t slots, uint64_t posts_until) {
    foreign.rng.state = seed;
    foreign.slots = slots;
    foreign.posts_until = posts_until;
    foreign.is_stopping = false;
    EXPECT(pthread_create(&foreign.thread, NULL, run_foreign_thread, NULL) == 0);
}

void foreign_thread_join(void) {
    STORE_RELAXED(&foreign.is_stopping, true);
    pthread_join(foreign.thread, NULL);
    run_releases();
}
