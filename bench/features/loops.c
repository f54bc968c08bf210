/* Timers, offloading, hosting, guards and start-up, beside libuv alone. */
#include "trial.h"

#include <setjmp.h>
#include <stdlib.h>

static size_t pending;

uv_loop_t *loop_new(void) {
    uv_loop_t *loop = check_allocation(malloc(sizeof *loop));
    if (uv_loop_init(loop)) die("uv_loop_init failed");
    return loop;
}

void loop_free(uv_loop_t *loop) {
    uv_run(loop, UV_RUN_DEFAULT);
    if (uv_loop_close(loop)) die("uv_loop_close failed");
    free(loop);
}

/* Timers: n that are all due at once, or n far in the future that are cancelled. */

static void count_down(void *total) {
    if (--pending == 0) timing_stop(cay_to_int(total));
}

static void set_timers(void *n) {
    pending = cay_to_int(n);
    timing_start();
    for (size_t i = 0; i < pending; i++) MUST(cay_after(0, count_down, n, NULL));
}

static void timer_fire(size_t n) { run_child(set_timers, n); }

static void timer_cancel(size_t n) {
    cay_task *timers = check_allocation(malloc(n * sizeof *timers));
    timing_start();
    for (size_t i = 0; i < n; i++)
        MUST(cay_after(CAY_MS(60000 + scramble_index(i) % 60000), count_down, NULL, &timers[i]));
    for (size_t i = 0; i < n; i++) MUST(cay_cancel(timers[i]));
    timing_stop(n);
    free(timers);
}

static void close_timer(uv_timer_t *timer) { uv_close((uv_handle_t *)timer, NULL); }

static void time_uv_timers(size_t n, bool cancel) {
    uv_loop_t *loop = loop_new();
    timing_start();
    uv_timer_t *timers = check_allocation(malloc(n * sizeof *timers));
    for (size_t i = 0; i < n; i++) {
        uv_timer_init(loop, &timers[i]);
        uv_timer_start(&timers[i], close_timer, cancel ? 60000 + scramble_index(i) % 60000 : 0, 0);
    }
    for (size_t i = 0; cancel && i < n; i++) close_timer(&timers[i]);
    uv_run(loop, UV_RUN_DEFAULT);
    timing_stop(n);
    free(timers);
    loop_free(loop);
}

static void uv_timer_fire(size_t n) { time_uv_timers(n, false); }

static void uv_timer_cancel(size_t n) { time_uv_timers(n, true); }

/* Jobs: n that do nothing, all started at once. */

static const feature_scale job_counts = {"jobs", {100, 10000, 100000}};

static void *no_work(void *message) { return message; }

static void job_done(cay_status status, void *result, void *total) {
    check_status(status, "a job");
    count_down(total);
}

static void start_jobs(void *n) {
    pending = cay_to_int(n);
    timing_start();
    for (size_t i = 0; i < pending; i++) MUST(cay_offload(no_work, NULL, job_done, n));
}

static void offload_burst(size_t n) { run_child(start_jobs, n); }

static void no_uv_work(uv_work_t *request) {}

static void uv_work_burst(size_t n) {
    uv_loop_t *loop = loop_new();
    timing_start();
    uv_work_t *requests = check_allocation(malloc(n * sizeof *requests));
    for (size_t i = 0; i < n; i++) uv_queue_work(loop, &requests[i], no_uv_work, NULL);
    uv_run(loop, UV_RUN_DEFAULT);
    timing_stop(n);
    free(requests);
    loop_free(loop);
}

/* Hosting: a host that polls the descriptor is woken, and pumps one callback. */

static void on_message(void *message, void *context) { pending--; }

static void pump(size_t unused) {
    int descriptor;
    MUST(cay_attach(NULL));
    MUST(cay_pump_descriptor(&descriptor));
    MUST(cay_listen(cay_self(), on_message, NULL));
    timing_start();
    for (pending = REPEATS; pending;) {
        MUST(cay_post_int(cay_self(), 1, 0));
        MUST(cay_pump(CAY_FOREVER));
    }
    timing_stop(REPEATS);
    MUST(cay_detach());
}

static void on_async(uv_async_t *wake) { pending--; }

static void uv_pump(size_t unused) {
    uv_loop_t *loop = loop_new();
    uv_async_t wake;
    uv_async_init(loop, &wake, on_async);
    timing_start();
    for (pending = REPEATS; pending;) {
        uv_async_send(&wake);
        uv_run(loop, UV_RUN_NOWAIT);
    }
    timing_stop(REPEATS);
    uv_close((uv_handle_t *)&wake, NULL);
    loop_free(loop);
}

/* Start-up, to the first object and back. */

static void allocate_once(void *unused) { keep_value(cay_bytes_new(8)); }

static void run_once(size_t unused) {
    timing_start();
    MUST(cay_run(allocate_once, NULL, NULL));
    timing_stop(1);
}

static void attach_once(size_t unused) {
    timing_start();
    MUST(cay_attach(NULL));
    allocate_once(NULL);
    MUST(cay_detach());
    timing_stop(1);
}

static void uv_loop_once(size_t unused) {
    timing_start();
    loop_free(loop_new());
    timing_stop(1);
}

/* Guards: a call that could fail and does not. */

static void try_body(size_t unused) {
    timing_start();
    for (int i = 0; i < REPEATS; i++) MUST(cay_try(allocate_once, NULL));
    timing_stop(REPEATS);
}

__attribute__((noinline)) static void guard_with_setjmp(void) {
    jmp_buf guard;
    if (!setjmp(guard)) keep_value(guard);
}

static void setjmp_body(size_t unused) {
    timing_start();
    for (int i = 0; i < REPEATS; i++) guard_with_setjmp();
    timing_stop(REPEATS);
}

const feature loop_features[] = {
    {"timer-fire", &scale_items, timer_fire, "uv_timer_t", uv_timer_fire, false},
    {"timer-cancel", &scale_items, timer_cancel, "uv_timer_t", uv_timer_cancel, false},
    {"offload-burst", &job_counts, offload_burst, "uv_queue_work", uv_work_burst, false},
    {"pump", &scale_once, pump, "uv_async_send, uv_run", uv_pump, true},
    {"start-run", &scale_once, run_once, "uv_loop_init, close", uv_loop_once, true},
    {"start-attach", &scale_once, attach_once, "uv_loop_init, close", uv_loop_once, true},
    {"try", &scale_once, try_body, "setjmp", setjmp_body, false},
    {0},
};
