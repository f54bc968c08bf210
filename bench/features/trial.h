/* `cay-bench features`: each public feature beside the obvious alternative, at three sizes. */
#ifndef BENCH_TRIAL_H
#define BENCH_TRIAL_H

#include "bench.h"

#include <uv.h>

/* A trial sets up, brackets its work with timing_start and timing_stop, and cleans up. It is
 * repeated until enough time has been measured. */
typedef void trial(size_t size);

void timing_start(void);
void timing_stop(size_t operations);

typedef struct {
    const char *unit;
    size_t sizes[3]; /* small, large and ten times that; 0 ends the list early */
} feature_scale;

typedef struct {
    const char *name;
    const feature_scale *scale;
    trial *cay; /* runs in a new isolate, unless `runs_outside_isolate` */
    const char *alternative_name;
    trial *alternative;
    bool runs_outside_isolate;
} feature;

/* Each ends with an empty entry. */
extern const feature map_features[], object_features[], lifetime_features[], message_features[],
    loop_features[], stream_features[], value_features[], service_features[];

extern const feature_scale scale_items, scale_once;

/* For trials whose work is a fixed number of operations. */
enum { REPEATS = 1000 };

/* Runs a child isolate to its exit, with `size` as its tagged integer. */
void run_child(cay_entry *entry, size_t size);

/* For the alternatives. loop_free first runs the loop until it has no active handle. */
uv_loop_t *loop_new(void);
void loop_free(uv_loop_t *loop);

/* Keeps the compiler from dropping the work that made a value. */
static inline void keep_value(const void *value) { cay_keep(value); }

/* A pseudo-random permutation of the integers below 2^32. */
static inline uint32_t scramble_index(size_t i) {
    uint32_t number = ((uint32_t)i + 1) * 2654435761u;
    return xorshift(&number);
}

#endif
