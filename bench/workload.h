/* What every C version of a workload shares, Cay's and the peers': the command line, the clock,
 * the random numbers and the line of JSON. docs/workloads.md defines the workloads. */
#ifndef BENCH_WORKLOAD_H
#define BENCH_WORKLOAD_H

#include <stdint.h>
#include <time.h>

#define WORKLOAD_SEED 2463534242u

enum {
    TEXT_LENGTH = 16,
    STREAM_ACK_EVERY = 1000,
    STREAM_MAX_UNACKED = 10000,
    GRAPH_TAGS = 3,
    GRAPH_ROUNDS = 20,
    CROWD_PAIRS = 16,
    FANIN_SENDERS = 8,
    OFFLOAD_IN_FLIGHT = 64,
};

/* One implementation of a workload. `run` calls workload_finish, at once or from a later callback.
 */
typedef struct {
    const char *name;
    void (*run)(int n);
} workload;

/* Finds the workload called `name` in a table that ends with an empty entry, and reads its N from
 * `size`, or takes the default if that is NULL. Exits with status 2 if either is wrong. */
const workload *workload_choose(const workload *table, const char *name, const char *size, int *n);

/* A peer's whole main function. */
int workload_main(const workload *table, int argc, char **argv);

/* Starts the clock, or starts it again after set-up that is not timed. */
void workload_start(void);

/* Stops the clock before work that is not timed. */
void workload_stop(void);

/* Adds one of the workload's own figures to the report. */
void workload_figure(const char *name, double value);

/* Stops the clock, if it still runs, and prints the report. */
void workload_finish(int64_t check);

/* Likewise, for a workload whose data would otherwise be garbage by then. */
void workload_finish_with(int64_t check, const void *data);

/* If set, called after the report, with that data or NULL. */
extern void (*workload_finished)(const void *data);

/* Prints the message and exits with status 1. */
[[noreturn]] void die(const char *format, ...) __attribute__((format(printf, 1, 2)));

static inline void *check_allocation(void *memory) {
    if (!memory) die("out of memory");
    return memory;
}

static inline int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

static inline uint32_t xorshift(uint32_t *state) {
    *state ^= *state << 13;
    *state ^= *state >> 17;
    *state ^= *state << 5;
    return *state;
}

/* Tracks the longest run of 100 steps. */
typedef struct {
    int64_t last, longest;
    int steps;
} lap_timer;

/* Ends a lap and returns its length. */
static inline int64_t lap_end(lap_timer *timer) {
    int64_t now = now_ns(), length = now - timer->last;
    if (length > timer->longest) timer->longest = length;
    timer->last = now;
    timer->steps = 0;
    return length;
}

static inline void lap_step(lap_timer *timer) {
    if (++timer->steps == 100) lap_end(timer);
}

/* Ends the last lap and reports the longest as `max_ms`. */
static inline void lap_report(lap_timer *timer) {
    lap_end(timer);
    workload_figure("max_ms", (double)timer->longest / 1e6);
}

/* The frames of `neighbour`. */
typedef struct {
    lap_timer timer;
    int64_t count, stalled;
} frame_log;

static inline void frame_done(frame_log *frames, int64_t nodes) {
    if (nodes != 2047) die("a frame counted %lld nodes", (long long)nodes);
    int64_t length = lap_end(&frames->timer);
    if (length > 1000000) frames->stalled += length;
    frames->count++;
}

static inline void frames_report(const frame_log *frames) {
    workload_figure("max_ms", (double)frames->timer.longest / 1e6);
    workload_figure("stalled_ms", (double)frames->stalled / 1e6);
    workload_figure("frames", (double)frames->count);
}

#endif
