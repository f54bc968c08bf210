/* A seeded random model of the public API, run by `cay-bench stress` and by tests/model.
 *
 * Each isolate but the main one is lightweight half of the time.
 *
 * A run is a series of rounds, each from runtime start-up to shutdown. In a round, isolates mutate
 * their heaps at random and apply the same changes to a shadow graph in malloc memory (mutator.h).
 * They send each other parts of both (message_record.h), call, offload, fail and are restarted
 * (round_state.h). Short-lived isolates exercise I/O and the rest of the API meanwhile
 * (api_probe.h).
 *
 * A mismatch with the model is printed with the seed, and exits the process with status 1. The seed
 * fixes each isolate's choices, but not the thread interleaving. */
#ifndef BENCH_STRESS_STRESS_H
#define BENCH_STRESS_STRESS_H

#include <cay/cay.h>
#include <stdio.h>

typedef enum round_kind {
    ROUND_SMALL_HEAPS, /* several small heaps with varied options; all exit normally */
    ROUND_LARGE_HEAP,  /* one large heap, with an idle core for GC workers */
    ROUND_FAILURES,    /* small heaps that are killed, paused, stopped and fail */
    ROUND_PING_PONG,   /* pairs that wake each other; no wake-up may be lost */
    ROUND_KIND_COUNT
} round_kind;

/* Runs one round of about `duration`, and checks its message records and resources. */
void stress_run_round(round_kind kind, uint64_t seed, uint64_t duration);

/* Between rounds: compares memory, threads and descriptors with what the first call found. */
void stress_check_resource_usage(void);
void resource_usage_print_latest(FILE *to);
void resource_usage_print_summary(FILE *to);

/* Process-wide event counters. */
#define STRESS_COUNTERS(X)                                                                         \
    X(STEPS, "steps")                                                                              \
    X(AUDITED, "objects compared with their shadows")                                              \
    X(YOUNG_COLLECTIONS, "young collections")                                                      \
    X(OLD_COLLECTIONS, "old collections")                                                          \
    X(COMPACTIONS, "compactions")                                                                  \
    X(GC_WORKER_BYTES, "bytes marked by GC workers")                                               \
    X(PRETENURED, "graphs of pretenured small objects")                                            \
    X(WEAK_CLEARED, "weak references cleared")                                                     \
    X(NATIVES_CREATED, "resources created")                                                        \
    X(NATIVES_DESTROYED, "destructors run")                                                        \
    X(FOREIGN_RELEASES, "releases on another thread")                                              \
    X(LIMITS_REACHED, "memory limits reached")                                                     \
    X(EVICTIONS, "evictions at a soft limit")                                                      \
    X(DELIVERED, "messages delivered")                                                             \
    X(LARGE_DELIVERED, "of them large")                                                            \
    X(REJECTED, "messages rejected")                                                               \
    X(DROPPED, "messages dropped with their port or task")                                         \
    X(TRANSFERS, "buffers transferred")                                                            \
    X(COMPLETIONS, "tasks completed")                                                              \
    X(CANCELLATIONS, "of them cancelled")                                                          \
    X(RESTARTS, "restarts after a failure or kill")                                                \
    X(PACKED, "workers seen packed")                                                               \
    X(STREAMED, "bytes through streams")                                                           \
    X(ROUND_TRIPS, "ping-pong round trips")

#define STRESS_COUNTER_NAME(name, text) COUNTER_##name,
typedef enum counter_id { STRESS_COUNTERS(STRESS_COUNTER_NAME) COUNTER_COUNT } counter_id;

uint64_t counter_get(counter_id id);
void counters_print(FILE *to);

#endif
