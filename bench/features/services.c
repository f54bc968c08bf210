/* Lightweight isolates, gathered and named calls, and parallel map, beside a GThreadPool. */
#include "trial.h"

#include <glib.h>
#include <stdio.h>

static const feature_scale isolate_counts = {"isolates", {100, 10000, 100000}};
static const cay_isolate_options lightweight = {.lightweight = true, .bond = CAY_DEPENDENT};

static void do_nothing(void *) {}

static void spawn_and_join(size_t n) {
    cay_port *children = check_allocation(malloc(n * sizeof *children));
    timing_start();
    for (size_t i = 0; i < n; i++) MUST(cay_spawn(do_nothing, nullptr, &lightweight, &children[i]));
    for (size_t i = 0; i < n; i++) MUST(cay_join(children[i], CAY_FOREVER, nullptr));
    timing_stop(n);
    free(children);
}

static void reply_at_once(void *request, void *) { MUST(cay_reply(request, nullptr)); }

static void serve_calls(void *) { MUST(cay_listen(cay_self(), reply_at_once, nullptr)); }

static void stop_all(cay_port *servers, size_t count) {
    for (size_t i = 0; i < count; i++) MUST(cay_stop(servers[i], CAY_FOREVER));
    for (size_t i = 0; i < count; i++) MUST(cay_join(servers[i], CAY_FOREVER, nullptr));
    free(servers);
}

static void call_all(size_t n) {
    cay_port *servers = check_allocation(malloc(n * sizeof *servers));
    for (size_t i = 0; i < n; i++) MUST(cay_spawn(serve_calls, nullptr, &lightweight, &servers[i]));
    timing_start();
    MUST(cay_call_all_wait(servers, n, nullptr, CAY_FOREVER, &(cay_array *){}));
    timing_stop(n);
    stop_all(servers, n);
}

static void spawn_by_name(size_t n) {
    cay_port *servers = check_allocation(malloc(n * sizeof *servers));
    timing_start();
    for (size_t i = 0; i < n; i++) {
        char name[32];
        snprintf(name, sizeof name, "session %zu", i);
        MUST(cay_get_or_spawn(name, serve_calls, nullptr, &lightweight, &servers[i]));
    }
    timing_stop(n);
    stop_all(servers, n);
}

static void *return_item(void *item, size_t, void *) { return item; }

static void map_items(size_t n) {
    cay_array *items = cay_array_new(n);
    timing_start();
    MUST(cay_parallel_map_wait(return_item, items, nullptr, CAY_FOREVER, &(void *){}));
    timing_stop(n);
}

static void run_pool_task(void *, void *) {}

static void push_to_pool(size_t n) {
    timing_start();
    GThreadPool *pool =
        g_thread_pool_new(run_pool_task, nullptr, (int)g_get_num_processors(), false, nullptr);
    for (size_t i = 0; i < n; i++) g_thread_pool_push(pool, pool, nullptr);
    g_thread_pool_free(pool, false, true);
    timing_stop(n);
}

const feature service_features[] = {
    {"lightweight-spawn", &isolate_counts, spawn_and_join, "GThreadPool", push_to_pool, false},
    {"get-or-spawn", &isolate_counts, spawn_by_name, "GThreadPool", push_to_pool, false},
    {"call-all", &isolate_counts, call_all, "GThreadPool", push_to_pool, false},
    {"parallel-map", &scale_items, map_items, "GThreadPool", push_to_pool, false},
    {},
};
