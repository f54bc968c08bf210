/* Starts an API probe, and checks at its exit that every expected callback ran. */
#include "api_probe.h"

#include <stdlib.h>

enum { PROBE_LIVE_BYTES = 32 * KIB };

CAY_RECORD(probe_arguments, CAY_RAW(size_t *, pending_callbacks), CAY_FIELD(uint64_t, seed),
           CAY_FIELD(bool, is_lightweight));

void expect_callback(api_probe *self) { ++*self->pending_callbacks; }

void record_callback(api_probe *self) {
    if (!(*self->pending_callbacks)--) report_mismatch("more callbacks ran than were expected");
    counter_add(COUNTER_COMPLETIONS, 1);
    mutator_run_steps(self->mutator, random_size(self->rng, 16));
}

static void free_probe(void *context) {
    api_probe *self = context;
    cay_observe_pauses(NULL, NULL);
    mutator_free(self->mutator);
    free(self->state);
    free(self);
}

static void run_probe(void *message) {
    static void (*const probes[])(api_probe *) = {
        probe_streams, probe_streams, probe_watches,  probe_backpressure, probe_proxy,
        probe_names,   probe_calls,   probe_sessions, probe_group,        probe_inspection,
        probe_cbor,    probe_data,    probe_files,    probe_frozen,       probe_parallel};
    const probe_arguments *arguments = message;
    api_probe *self = allocate_zeroed(sizeof *self);
    self->pending_callbacks = arguments->pending_callbacks;
    bool is_lightweight = arguments->is_lightweight;
    mutator_options options = {.target_live_bytes = PROBE_LIVE_BYTES / (is_lightweight ? 8 : 1),
                               .no_thread_bound = is_lightweight,
                               .is_packable = is_lightweight};
    self->mutator = mutator_new(arguments->seed, options);
    self->rng = &self->mutator->rng;
    EXPECT_OK(cay_at_exit(free_probe, self));
    probes[random_below(self->rng, COUNT_OF(probes))](self);
}

static void on_probe_exit(cay_status reason, void *result, void *context) {
    probe_slot *slot = context;
    if (reason != CAY_KILLED || !slot->killed) EXPECT_OK(reason);
    if (!reason && slot->pending_callbacks)
        report_mismatch("an isolate finished with a callback still pending");
    *slot = (probe_slot){0};
}

void start_probe(probe_slot *slot, uint64_t seed) {
    probe_arguments *arguments = cay_new(probe_arguments);
    arguments->pending_callbacks = &slot->pending_callbacks;
    arguments->seed = seed;
    arguments->is_lightweight = seed % 2;
    cay_isolate_options options = {.name = "probe", .lightweight = arguments->is_lightweight};
    EXPECT_OK(cay_spawn(run_probe, arguments, &options, &slot->inbox));
    EXPECT_OK(cay_watch(slot->inbox, on_probe_exit, slot, NULL));
}
