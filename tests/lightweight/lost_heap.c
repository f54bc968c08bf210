/* A packed isolate for which no heap can be allocated ends cleanly, whatever it has pending. */
#include "support.h"

static atomic_bool fails_next_calloc;
static thread_local bool is_main_isolate;

void *__real_calloc(size_t count, size_t size);
void *__wrap_calloc(size_t count, size_t size);

void *__wrap_calloc(size_t count, size_t size) {
    bool fails = !is_main_isolate && atomic_exchange(&fails_next_calloc, false);
    return fails ? nullptr : __real_calloc(count, size);
}

static void ignore_message(void *, void *) {}

/* A heap that has collected is not lent again, so the next run must create one. */
static void collect_and_listen(void) {
    cay_collect();
    OK(cay_listen(cay_self(), ignore_message, nullptr));
}

static void wake_without_heap(cay_entry *entry, const char *awaited_events) {
    is_main_isolate = true;
    cay_port isolate = spawn_isolate_with(
        entry, nullptr, (cay_isolate_options){.lightweight = true, .heap.limit_bytes = 64 << 20});
    for (const char *event = awaited_events; *event; event++) wait_for_event(*event);
    wait_until_parked_as(isolate, CAY_PACKED);
    fails_next_calloc = true;
    OK(cay_send(isolate, nullptr));
    CHECK(cay_join(isolate, TIMEOUT, nullptr) == CAY_NO_MEMORY);
}

static void log_and_block(void *) {
    log_event('b');
    block_forever(nullptr);
}

static void supervise_child(void *) {
    OK(cay_supervise(log_and_block, cay_from_int(1), nullptr, nullptr, nullptr, nullptr, nullptr));
    collect_and_listen();
}

SCENARIO(a_supervisor_ends, "b") { wake_without_heap(supervise_child, "b"); }

static void *wait_for_cancellation(void *) {
    log_event('j');
    wait_for_event('c');
    return nullptr;
}

static void offload_job(void *) {
    OK(cay_offload_with(wait_for_cancellation, nullptr, nullptr, EVENT('c'),
                        &(cay_offload_options){.on_cancel = log_event_callback}, nullptr));
    collect_and_listen();
}

SCENARIO(on_cancel_gets_its_native_context, "jc") { wake_without_heap(offload_job, "j"); }

static void *poll_until_cancelled(void *) {
    log_event('j');
    while (!cay_is_cancelled()) usleep(200);
    return nullptr;
}

static void log_cancellation(void *) { log_event('c'); }

static void offload_job_with_managed_context(void *) {
    OK(cay_offload_with(poll_until_cancelled, nullptr, nullptr, cay_string_new("context"),
                        &(cay_offload_options){.on_cancel = log_cancellation}, nullptr));
    collect_and_listen();
}

SCENARIO(on_cancel_is_not_called_with_a_lost_context, "j") {
    wake_without_heap(offload_job_with_managed_context, "j");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(on_cancel_gets_its_native_context),
        cmocka_unit_test(on_cancel_is_not_called_with_a_lost_context),
        cmocka_unit_test(a_supervisor_ends)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
