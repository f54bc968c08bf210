/* API probes: short-lived isolates that each exercise one part of the API while mutating their
 * heap. A probe exits by itself, so a missing callback shows as a hang or as a non-zero
 * pending_callbacks. The supervisor runs one at a time, and may kill it. */
#ifndef BENCH_STRESS_API_PROBE_H
#define BENCH_STRESS_API_PROBE_H

#include "round_state.h"

typedef struct api_probe {
    mutator *mutator;
    rng_state *rng;
    void *state; /* zeroed memory that lasts as long as the isolate */
    size_t *pending_callbacks;
} api_probe;

/* Call expect_callback for each callback that must run. record_callback also mutates the heap. */
void expect_callback(api_probe *self);
void record_callback(api_probe *self);

void probe_streams(api_probe *self); /* io_probes.c */
void probe_watches(api_probe *self);
void probe_files(api_probe *self);        /* file_probes.c */
void probe_backpressure(api_probe *self); /* port_probes.c */
void probe_proxy(api_probe *self);
void probe_names(api_probe *self);
void probe_data(api_probe *self);   /* data_probe.c */
void probe_frozen(api_probe *self); /* sharing_probes.c */
void probe_parallel(api_probe *self);
void probe_calls(api_probe *self); /* service_probes.c */
void probe_sessions(api_probe *self);
void probe_group(api_probe *self);
void probe_inspection(api_probe *self); /* inspect_probe.c */
void probe_cbor(api_probe *self);       /* cbor_probe.c */

#endif
