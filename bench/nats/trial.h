/* pingpong and stream between two processes, through Cay and through bare nats.c. */
#ifndef BENCH_NATS_TRIAL_H
#define BENCH_NATS_TRIAL_H

#include "../bench.h"

#include <cay/nats.h>

typedef struct benchmark_run {
    const char *url;
    bool is_stream; /* else pingpong */
    size_t bytes;   /* that each message carries in place of its text, or zero */
    int ack_every, max_unacked;
    char name[32]; /* of this run, so that runs can share a server */
    /* One round sends the messages from `first` up to `end`, and adds to the totals. */
    int first, end;
    int64_t nanoseconds, check;
} benchmark_run;

/* Cay. ports_serve runs in the responder's isolate. */
cay_nats *ports_connect(const benchmark_run *run);
void ports_serve(cay_nats *nats, const benchmark_run *run);
void ports_run_round(cay_nats *nats, benchmark_run *run);

/* nats.c. The responder runs from nats.c's threads. */
typedef struct baseline baseline;
baseline *baseline_serve(const benchmark_run *run);
baseline *baseline_connect(benchmark_run *run);
void baseline_run_round(baseline *self, size_t payload_bytes);
void baseline_close(baseline *self);

#endif
