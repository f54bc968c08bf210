/* The heap workloads: trees, window, cache, neighbour and crowded-neighbour. */
#include "bench.h"

#include <string.h>
#include <uv.h>

CAY_RECORD(node, CAY_REF(node, left), CAY_REF(node, right));
CAY_RECORD(cell, CAY_REF(cell, next), CAY_REF(cay_bytes, bytes));

/* Children come first, so that every store goes into the newest object. */
static node *build_tree(int depth) {
    if (depth == 0) return cay_new(node);
    node *left = build_tree(depth - 1), *right = build_tree(depth - 1), *tree = cay_new(node);
    cay_set(tree, left, left);
    cay_set(tree, right, right);
    return tree;
}

static int64_t count_nodes(const node *tree) {
    return tree->left ? 1 + count_nodes(tree->left) + count_nodes(tree->right) : 1;
}

/* Not inlined, so that no register or stack slot of the caller keeps the tree alive. */
__attribute__((noinline)) static int64_t build_and_count(int depth) {
    return count_nodes(build_tree(depth));
}

void run_trees(int n) {
    int64_t check = build_and_count(n + 1);
    node *long_lived = build_tree(n);
    for (int depth = 4; depth <= n; depth += 2)
        for (int i = 1 << (n - depth + 4); i > 0; i--) check += build_and_count(depth);
    workload_finish_with(check + count_nodes(long_lived), long_lived);
}

static inline cay_bytes *filled_bytes_new(size_t length, uint8_t value) {
    cay_bytes *bytes = cay_bytes_new(length);
    memset(cay_data(bytes), value, length);
    return bytes;
}

void run_window(int n) {
    cay_array *slots = cay_array_new(n);
    lap_timer laps = {.last = now_ns()};
    for (int i = 0; i < 10 * n; i++) {
        cay_array_set(slots, i % n, filled_bytes_new(1024, (uint8_t)i));
        lap_step(&laps);
    }
    lap_report(&laps);
    int64_t check = 0;
    for (int k = 0; k < n; k++) check += cay_data(cay_array_get(slots, k))[0];
    workload_finish_with(check, slots);
}

static cell *chain_new(uint32_t *seed) {
    cell *head = NULL;
    for (uint32_t cells = 1 + xorshift(seed) % 4; cells > 0; cells--) {
        uint32_t r = xorshift(seed);
        cay_bytes *bytes = filled_bytes_new(16 + r % 113, (uint8_t)(r >> 8));
        cell *first = cay_new(cell);
        cay_set(first, next, head);
        cay_set(first, bytes, bytes);
        head = first;
    }
    return head;
}

static int64_t exercise_cache(int n, lap_timer *timer, cay_array **data) {
    uint32_t seed = WORKLOAD_SEED;
    cay_array *slots = cay_array_new(n);
    lap_timer laps = {.last = now_ns()};
    for (int k = 0; k < n; k++) {
        cay_array_set(slots, k, chain_new(&seed));
        lap_step(&laps);
    }
    int64_t check = 0;
    for (int i = 0; i < 10 * n; i++) {
        uint32_t k = xorshift(&seed) % (uint32_t)n;
        if (xorshift(&seed) % 2) {
            cay_array_set(slots, k, chain_new(&seed));
        } else {
            for (const cell *link = cay_array_get(slots, k); link; link = link->next)
                check += (int64_t)cay_length(link->bytes) + cay_data(link->bytes)[0];
        }
        lap_step(&laps);
    }
    *timer = laps;
    *data = slots;
    return check;
}

void run_cache(int n) {
    lap_timer laps;
    cay_array *slots;
    int64_t check = exercise_cache(n, &laps, &slots);
    lap_report(&laps);
    workload_finish_with(check, slots);
}

static void run_neighbour_worker(void *n) {
    cay_array *slots;
    int64_t check = exercise_cache((int)cay_to_int(n), &(lap_timer){0}, &slots);
    write_requested_snapshot(slots); /* this heap holds the data */
    MUST(cay_send(cay_parent(), cay_from_int(check)));
}

void run_neighbour(int n) {
    MUST(cay_spawn(run_neighbour_worker, cay_from_int(n), NULL, NULL));
    frame_log frames = {.timer.last = now_ns()};
    void *check;
    do frame_done(&frames, build_and_count(10));
    while (frames.count % 64 != 0 || cay_receive(cay_self(), 0, &check) != CAY_OK);
    frames_report(&frames);
    workload_finish(cay_to_int(check));
}

/* crowded-neighbour. Workers reply with an integer, and tickers with a list of their delays. */

enum { TICKER_COUNT = 1000, TICK_MS = 10 };

CAY_RECORD(ticker, CAY_REF(cay_list, delays), CAY_FIELD(uint64_t, deadline),
           CAY_RAW(cay_task, timer));
CAY_RECORD(crowd, CAY_REF(cay_bytes, tickers), CAY_REF(cay_list, delays), CAY_FIELD(int, pending),
           CAY_FIELD(int64_t, check));

static void on_tick(void *context);

static void set_timer(ticker *self, uint64_t timeout) {
    self->deadline = cay_now() + timeout;
    MUST(cay_after(timeout, on_tick, self, &self->timer));
}

static void on_tick(void *context) {
    ticker *self = context;
    cay_list_push(self->delays, cay_from_int((int64_t)(cay_now() - self->deadline)));
    int64_t node_count = build_and_count(4);
    if (node_count != 31) die("a tree of depth 4 has %lld nodes", (long long)node_count);
    set_timer(self, CAY_MS(TICK_MS));
}

static void on_delays_request(void *message, void *context) {
    const ticker *self = context;
    MUST(cay_cancel(self->timer));
    MUST(cay_send(cay_parent(), self->delays));
}

static void start_ticker(void *index) {
    ticker *self = cay_new(ticker);
    cay_set(self, delays, cay_list_new());
    MUST(cay_listen(cay_self(), on_delays_request, self));
    set_timer(self, CAY_MS(1 + cay_to_int(index) % TICK_MS));
}

static int compare_delays(void *a, void *b, void *context) {
    return (cay_to_int(a) > cay_to_int(b)) - (cay_to_int(a) < cay_to_int(b));
}

/* 0 if the workers finished before the first tick. */
static double get_delay_ms(const cay_array *sorted, size_t index) {
    return index < cay_length(sorted) ? (double)cay_to_int(cay_array_get(sorted, index)) / 1e6 : 0;
}

static void on_delays(void *delays, void *context) {
    crowd *self = context;
    for (size_t i = 0; i < cay_length(delays); i++)
        cay_list_push(self->delays, cay_list_get(delays, i));
    if (--self->pending) return;
    cay_array *sorted = cay_list_to_array(self->delays);
    cay_array_sort(sorted, compare_delays, NULL);
    workload_figure("p99_late_ms", get_delay_ms(sorted, cay_length(sorted) * 99 / 100));
    workload_figure("max_late_ms", get_delay_ms(sorted, cay_length(sorted) - 1));
    workload_finish(self->check);
    MUST(cay_listen(cay_self(), NULL, NULL));
}

static void on_worker_check(void *check, void *context) {
    crowd *self = context;
    if (--self->pending) return;
    workload_stop();
    self->check = cay_to_int(check);
    self->pending = TICKER_COUNT;
    MUST(cay_listen(cay_self(), on_delays, self));
    const cay_port *tickers = (const void *)cay_data(self->tickers);
    for (int i = 0; i < TICKER_COUNT; i++) MUST(cay_send(tickers[i], NULL));
}

static void run_cache_worker(void *n) {
    cay_array *slots;
    int64_t check = exercise_cache((int)cay_to_int(n), &(lap_timer){}, &slots);
    MUST(cay_send(cay_parent(), cay_from_int(check)));
}

static void drive_crowded_neighbour(void *n) {
    workload_start();
    const cay_isolate_options options = {.lightweight = true, .bond = CAY_DEPENDENT};
    crowd *self = cay_new(crowd);
    cay_set(self, delays, cay_list_new());
    cay_set(self, tickers, cay_bytes_new(TICKER_COUNT * sizeof(cay_port)));
    cay_port *tickers = (void *)cay_data(self->tickers);
    for (int i = 0; i < TICKER_COUNT; i++)
        MUST(cay_spawn(start_ticker, cay_from_int(i), &options, &tickers[i]));
    self->pending = (int)uv_available_parallelism();
    for (int i = 0; i < self->pending; i++) MUST(cay_spawn(run_cache_worker, n, &options, NULL));
    MUST(cay_listen(cay_self(), on_worker_check, self));
}

void run_crowded_neighbour(int n) { start_driver(drive_crowded_neighbour, n); }
