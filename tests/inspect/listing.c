/* cay_inspect and cay_observe_pauses. */
#include "tests/isolate/scenario.h"

#include <pthread.h>
#include <sched.h>
#include <uv.h>

enum { MIB = 1 << 20 };

/* Without its ports, which are freed with the inspection. */
static cay_isolate_info inspect_isolate(cay_port isolate) {
    cay_inspection *inspection;
    cay_isolate_info info = {0};
    if (!OK(cay_inspect(&inspection))) return info;
    for (size_t i = 0; i < inspection->count; i++)
        if (cay_port_equal(inspection->isolates[i].inbox, isolate)) info = inspection->isolates[i];
    cay_inspection_free(inspection);
    info.ports = NULL;
    return info;
}

static cay_isolate_info wait_for_activity(cay_port isolate, cay_activity expected) {
    for (uint64_t deadline = cay_now() + TIMEOUT;; sched_yield()) {
        cay_isolate_info info = inspect_isolate(isolate);
        if (info.activity == expected || !CHECK(cay_now() < deadline)) return info;
    }
}

static void block_outside_cay(void *unused) {
    cay_collect_young();
    cay_collect();
    cay_bytes *large = cay_bytes_new(3 * MIB);
    cay_buffer *native = cay_buffer_new(MIB);
    OK(cay_listen(cay_self(), log_event_handler, EVENT('?')));
    OK(cay_after(CAY_SECONDS(1000), log_event_callback, EVENT('?'), NULL));
    log_event('s');
    wait_for_event('g');
    cay_keep(large);
    cay_keep(native);
}

SCENARIO(describes_an_isolate_that_is_stuck, "sg") {
    cay_port stuck =
        spawn_isolate_with(block_outside_cay, NULL,
                           (cay_isolate_options){.name = "stuck", .heap.limit_bytes = 64 * MIB});
    wait_for_event('s');
    for (int i = 0; i < 7; i++) send_int(stuck, i);
    OK(cay_kill(stuck));

    cay_isolate_info info = inspect_isolate(stuck);
    CHECK(!strcmp(info.name, "stuck") && info.activity == CAY_RUNNING);
    CHECK(info.killed && !info.paused && !info.current && !info.worker);
    CHECK(info.waiting_messages == 7 && info.waiting_bytes >= 7 * sizeof(void *));
    CHECK(info.kept_alive_by.ports == 1 && info.kept_alive_by.timers == 1);
    CHECK(info.heap.limit_bytes == 64 * MIB && info.heap.native_bytes == MIB);
    CHECK(info.heap.used_bytes >= 4 * MIB && info.heap.used_bytes < 5 * MIB);
    CHECK(info.heap.old_collections >= 1 && info.heap.pauses >= 2);
    uint64_t counted = 0;
    for (int i = 0; i < CAY_PAUSE_BUCKETS; i++) counted += info.heap.pause_histogram[i];
    CHECK(counted == info.heap.pauses);
    log_event('g');
}

SCENARIO(gives_each_ports_depth, "") {
    cay_port small = open_port(NULL, NULL, 1000), closed = open_port(NULL, NULL, 0);
    size_t queued = (size_t)fill_port(small) - 1;
    receive_message(small);
    OK(cay_port_close(closed));
    cay_inspection *inspection;
    if (!OK(cay_inspect(&inspection))) return;
    const cay_isolate_info *self = inspection->isolates;
    CHECK(inspection->count == 1 && self->current && self->port_count == 2);
    for (const cay_port_info *p = self->ports; p < self->ports + self->port_count; p++) {
        if (cay_port_equal(p->port, small))
            CHECK(p->waiting_messages == queued && p->bound == 1000 && p->waiting_bytes > 900);
        else
            CHECK(cay_port_equal(p->port, cay_self()) && !p->waiting_messages && !p->waiting_bytes);
        CHECK(!p->keeps_alive);
    }
    cay_inspection_free(inspection);
}

static void *wait_for_go(void *unused) {
    log_event('j');
    wait_for_event('g');
    return NULL;
}

static void ignore_completion(cay_status status, void *result, void *context) {}

static const cay_run_options one_worker = {.workers = 1};

SCENARIO_WITH(counts_tasks_by_kind, &one_worker, CAY_OK, "jg") {
    cay_port other =
        spawn_isolate_with(block_forever, NULL, (cay_isolate_options){.bond = CAY_DEPENDENT});
    cay_task tasks[6];
    OK(cay_after(TIMEOUT, log_event_callback, EVENT('?'), &tasks[0]));
    OK(cay_task_keep_alive(tasks[0], false));
    OK(cay_watch(other, ignore_completion, NULL, &tasks[1]));
    OK(cay_call(open_port(NULL, NULL, 0), NULL, CAY_FOREVER, ignore_completion, NULL, &tasks[2]));
    for (int i = 5; i >= 3; i--)
        OK(cay_offload_with(wait_for_go, NULL, ignore_completion, NULL, NULL, &tasks[i]));
    wait_for_event('j');

    cay_isolate_info info = inspect_isolate(cay_self());
    cay_alive_info alive = info.kept_alive_by;
    CHECK(!alive.timers && alive.watches == 1 && alive.calls == 1 && alive.jobs == 3);
    CHECK(!alive.ports && !alive.other_tasks && !alive.io && info.waiting_jobs == 2);
    cay_inspection *inspection;
    if (OK(cay_inspect(&inspection)))
        CHECK(inspection->count == 3 && inspection->isolates[0].current &&
              inspection->isolates[2].worker);
    cay_inspection_free(inspection);
    for (int i = 0; i < 5; i++) OK(cay_cancel(tasks[i]));
    log_event('g');
}

static void on_distant_timer(uv_timer_t *timer) { log_event('?'); }

static void wait_on_libuv(void *unused) {
    static uv_timer_t timer;
    uv_loop_t *loop;
    if (!OK(cay_loop(&loop))) return;
    uv_timer_init(loop, &timer);
    uv_timer_start(&timer, on_distant_timer, 1000000, 0);
}

SCENARIO(reports_how_each_isolate_waits, "") {
    cay_isolate_options dependent = {.bond = CAY_DEPENDENT};
    wait_for_activity(spawn_isolate_with(block_forever, NULL, dependent), CAY_BLOCKED);
    cay_port listener = spawn_isolate_with(listen_forever, NULL, dependent);
    CHECK(wait_for_activity(listener, CAY_RESTING).kept_alive_by.ports == 1);
    OK(cay_pause(listener));
    CHECK(inspect_isolate(listener).paused);
    CHECK(wait_for_activity(spawn_isolate_with(wait_on_libuv, NULL, dependent), CAY_RESTING)
              .kept_alive_by.io == 1);
}

static void *find_in_host(void *inbox) {
    CHECK(inspect_isolate(*(cay_port *)inbox).activity == CAY_IN_HOST);
    return NULL;
}

static void works_from_a_foreign_thread(void **state) {
    cay_inspection *inspection;
    assert_int_equal(cay_inspect(&inspection), CAY_OK);
    assert_int_equal(inspection->count, 0);
    cay_inspection_free(inspection);
    assert_int_equal(cay_attach(NULL), CAY_OK);
    cay_port inbox = cay_self();
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, find_in_host, &inbox), 0);
    pthread_join(thread, NULL);
    assert_int_equal(cay_detach(), CAY_OK);
    scenario_assert_result("");
}

static void run_briefly(void *unused) {
    send_int(open_port(NULL, NULL, 0), 1);
    for (int i = 0; i < 300; i++) cay_keep(cay_bytes_new(1000));
}

static void spawn_repeatedly(void *unused) {
    for (int i = 0; i < 100; i++) OK(cay_join(spawn_isolate(run_briefly, NULL), TIMEOUT, NULL));
    log_event('d');
}

SCENARIO(works_while_isolates_start_and_exit, "d") {
    spawn_isolate(spawn_repeatedly, NULL);
    for (cay_inspection *inspection; !has_event('d') && OK(cay_inspect(&inspection));
         sched_yield()) {
        for (const cay_isolate_info *info = inspection->isolates;
             info < inspection->isolates + inspection->count; info++)
            CHECK(info->port_count <= 2 && info->waiting_messages <= 1);
        cay_inspection_free(inspection);
    }
}

typedef struct pause_log {
    uint64_t count, total;
    cay_pause_info last;
} pause_log;

static void log_pause(const cay_pause_info *pause, void *context) {
    pause_log *log = context;
    log->count++;
    log->total += pause->end - pause->start;
    log->last = *pause;
}

SCENARIO(reports_every_pause_that_is_counted, "") {
    pause_log log = {0};
    cay_observe_pauses(log_pause, &log);
    for (int i = 0; i < 20000; i++) cay_keep(cay_bytes_new(1000));
    CHECK(log.count > 0);
    cay_collect();
    for (int i = 0; i < 30; i++) cay_keep(cay_bytes_new(1000));
    cay_collect_young();
    cay_heap_stats stats = cay_stats();
    CHECK(log.count == stats.pauses && log.total == stats.pause_total);
    CHECK(!strcmp(log.last.cause, "requested"));
    CHECK(log.last.before.young_bytes > log.last.after.young_bytes + 10000);
    cay_observe_pauses(NULL, NULL);
    cay_collect();
    CHECK(log.count == stats.pauses);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(describes_an_isolate_that_is_stuck),
        cmocka_unit_test(gives_each_ports_depth),
        cmocka_unit_test(counts_tasks_by_kind),
        cmocka_unit_test(reports_how_each_isolate_waits),
        cmocka_unit_test(works_from_a_foreign_thread),
        cmocka_unit_test(works_while_isolates_start_and_exit),
        cmocka_unit_test(reports_every_pause_that_is_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
