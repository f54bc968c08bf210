/* What keeps a frozen graph alive, and that it is freed once nothing does. Each graph holds a
 * buffer whose destructor counts it. */
#include "tests/isolate/scenario.h"

#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#define NOINLINE __attribute__((noinline))

static atomic_int live_count;

static void count_destruction(void *) { live_count--; }

static NOINLINE cay_array *create_graph(size_t padding_bytes) {
    static char data;
    live_count++;
    cay_buffer *buffer = cay_buffer_wrap(&data, 1, count_destruction, NULL);
    cay_buffer_freeze(buffer);
    cay_array *root = cay_array_new(3);
    cay_array_set(root, 0, buffer);
    cay_array_set(root, 1, cay_string_new("contents"));
    cay_array_set(root, 2, cay_bytes_new(padding_bytes));
    void *frozen = NULL;
    OK(cay_freeze(root, &frozen));
    cay_dispose(buffer);
    return frozen;
}

static NOINLINE __attribute__((no_sanitize_address)) void scrub_stack(void) {
    char frames[32 << 10];
    explicit_bzero(frames, sizeof frames);
}

static NOINLINE int collect_and_count(void) {
    scrub_stack();
    cay_collect();
    cay_collect();
    return live_count;
}

/* Blocks in Cay, so that the isolate does its idle work. */
static bool wait_until_live_count(int expected) {
    void *message;
    for (uint64_t deadline = cay_now() + TIMEOUT; live_count != expected && cay_now() < deadline;)
        CHECK(cay_receive(cay_self(), CAY_MS(20), &message) == CAY_TIMED_OUT);
    return live_count == expected;
}

static cay_slot slot;
static void *root_range[1], *retained;
static cay_task timer;

static void never_run(void *) { CHECK(false); }

/* Each of these holds the only reference to a new graph, or drops it. Both run in frames that are
 * dead afterwards. */
static NOINLINE void hold_in_state(bool hold) { cay_set_state(hold ? create_graph(0) : NULL); }
static NOINLINE void hold_in_slot(bool hold) { cay_slot_set(&slot, hold ? create_graph(0) : NULL); }
static NOINLINE void hold_in_range(bool hold) { root_range[0] = hold ? create_graph(0) : NULL; }
static NOINLINE void hold_inner_object(bool hold) {
    cay_set_state(hold ? cay_array_get(create_graph(100000), 1) : NULL);
}
static NOINLINE void hold_weakly(bool hold) {
    cay_set_state(hold ? cay_weak_new(create_graph(0)) : NULL);
}
static NOINLINE void hold_as_weak_key(bool hold) {
    cay_set_state(hold ? cay_weak_map_new() : NULL);
    if (hold) cay_weak_map_set(cay_state(), create_graph(0), cay_from_int(1));
}
static NOINLINE void hold_in_large_array(bool hold) {
    if (hold) cay_set_state(cay_array_new(10000));
    cay_array_set(cay_state(), 9999, hold ? create_graph(0) : NULL);
}
static NOINLINE void hold_as_context(bool hold) {
    OK(hold ? cay_after(TIMEOUT, never_run, create_graph(0), &timer) : cay_cancel(timer));
}
static NOINLINE void hold_by_retain(bool hold) {
    if (hold)
        retained = cay_retain(create_graph(0));
    else
        cay_release(retained);
}
static void *release_retained(void *) {
    cay_release(retained);
    return NULL;
}
static NOINLINE void hold_until_remote_release(bool hold) {
    pthread_t thread;
    if (hold)
        hold_by_retain(true);
    else
        CHECK(!pthread_create(&thread, NULL, release_retained, NULL) &&
              !pthread_join(thread, NULL));
}
static NOINLINE void hold_in_pool(bool hold) {
    static cay_pool pool;
    if (hold) pool = cay_pool_push();
    if (hold)
        cay_autorelease(cay_retain(create_graph(0)));
    else
        cay_pool_pop(pool);
}
static NOINLINE void hold_by_name(bool hold) {
    OK(cay_publish("graph", hold ? create_graph(0) : NULL));
}
static NOINLINE void hold_in_queue(bool hold) {
    if (hold)
        OK(cay_send(cay_self(), create_graph(0)));
    else
        CHECK(cay_length(cay_array_get(receive_message(cay_self()), 1)) == strlen("contents"));
}
static void hold_in_closing_port(bool hold, size_t length) {
    static cay_port port;
    if (!hold) {
        OK(cay_port_close(port));
        /* The queue is freed when the isolate next waits. */
        CHECK(cay_receive(cay_self(), CAY_MS(1), &(void *){NULL}) == CAY_TIMED_OUT);
        return;
    }
    cay_array *message = cay_array_new(length);
    cay_array_set(message, length - 1, create_graph(0));
    OK(cay_send(port = open_port(NULL, NULL, 0), message));
}
static NOINLINE void hold_in_small_message(bool hold) { hold_in_closing_port(hold, 1); }
static NOINLINE void hold_in_large_message(bool hold) { hold_in_closing_port(hold, 10000); }

static void (*const holders[])(bool) = {hold_in_state,        hold_in_slot,
                                        hold_in_range,        hold_inner_object,
                                        hold_weakly,          hold_as_weak_key,
                                        hold_in_large_array,  hold_as_context,
                                        hold_by_retain,       hold_until_remote_release,
                                        hold_in_pool,         hold_by_name,
                                        hold_in_queue,        hold_in_small_message,
                                        hold_in_large_message};

SCENARIO(each_kind_of_root_keeps_a_graph_until_it_is_dropped, "") {
    OK(cay_roots_add(root_range, 1));
    for (size_t i = 0; i < sizeof holders / sizeof *holders; i++) {
        holders[i](true);
        int held_count = collect_and_count();
        holders[i](false);
        if (!CHECK(held_count == 1) || !CHECK(collect_and_count() == 0)) {
            print_error("holder %zu\n", i);
            return;
        }
    }
}

SCENARIO(an_interior_pointer_on_the_stack_keeps_a_graph, "") {
    const char *volatile text = cay_chars((cay_string *)cay_array_get(create_graph(0), 1)) + 3;
    CHECK(collect_and_count() == 1 && !strcmp(text, "tents"));
}

static void retain_graph(void *) { hold_by_retain(true); }

SCENARIO(a_retained_graph_outlives_its_isolate, "") {
    OK(cay_join(spawn_isolate(retain_graph, NULL), TIMEOUT, NULL));
    CHECK(live_count == 1 && cay_length(retained) == 3);
    cay_release(retained);
    CHECK(wait_until_live_count(0));
}

enum { SHUFFLED_COUNT = 500 };

static NOINLINE void shuffle_graphs(void) {
    cay_array *boxes = cay_array_new(SHUFFLED_COUNT);
    cay_set_state(boxes);
    unsigned seed = 1;
    for (int step = 0; step < 20000; step++) {
        size_t to = step < SHUFFLED_COUNT ? step : rand_r(&seed) % SHUFFLED_COUNT;
        cay_array *box = cay_array_new(200),
                  *other = cay_array_get(boxes, rand_r(&seed) % SHUFFLED_COUNT);
        if (step < SHUFFLED_COUNT || step % 16 == 0) {
            cay_array_set(box, 0, create_graph(0));
        } else {
            cay_array_set(box, 0, cay_array_get(other, 0));
            cay_array_set(other, 0, cay_array_get(cay_array_get(boxes, to), 0));
        }
        cay_array_set(boxes, to, box);
        if (step % 64 == 0) cay_idle(cay_now() + CAY_US(200));
    }
}

SCENARIO(references_that_move_during_marking_are_not_lost, "") {
    shuffle_graphs();
    CHECK(cay_stats().old_collections > 0);
    CHECK(collect_and_count() >= SHUFFLED_COUNT && live_count < SHUFFLED_COUNT + 10);
}

static void read_published(void *, void *) {
    void *graph;
    OK(cay_get_published("graph", &graph));
    CHECK(cay_length(graph) == 3);
    scrub_stack();
    OK(cay_send(cay_parent(), NULL));
}

static void start_reader(void *) { OK(cay_listen(cay_self(), read_published, NULL)); }

static void publish_graph(void *) { OK(cay_publish("graph", create_graph(2 << 20))); }

static void publish_and_read(cay_port reader) {
    OK(cay_join(spawn_isolate(publish_graph, NULL), TIMEOUT, NULL));
    OK(cay_send(reader, NULL));
    receive_message(cay_self());
}

SCENARIO(an_idle_reader_releases_a_replaced_version, "") {
    publish_and_read(
        spawn_isolate_with(start_reader, NULL, (cay_isolate_options){.bond = CAY_DEPENDENT}));
    OK(cay_publish("graph", NULL));
    CHECK(wait_until_live_count(0));
}

static atomic_int requested_version, read_version;

static void read_without_allocating(void *) {
    for (int version; (version = requested_version) >= 0; usleep(50)) {
        void *graph;
        if (version != read_version) OK(cay_get_published("graph", &graph));
        read_version = version;
    }
}

SCENARIO(replacing_a_version_many_times_keeps_few_alive, "") {
    cay_port reader = spawn_isolate(read_without_allocating, NULL);
    for (int version = 1; version <= 100; version++) {
        publish_graph(NULL);
        requested_version = version;
        while (read_version != version) usleep(50);
        if (!CHECK(live_count <= 12)) break;
    }
    requested_version = -1;
    OK(cay_join(reader, TIMEOUT, NULL));
}

static int check_all_freed(void **) { return live_count; }

#define TEST(name) cmocka_unit_test_teardown(name, check_all_freed)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(each_kind_of_root_keeps_a_graph_until_it_is_dropped),
        TEST(an_interior_pointer_on_the_stack_keeps_a_graph),
        TEST(a_retained_graph_outlives_its_isolate),
        TEST(references_that_move_during_marking_are_not_lost),
        TEST(an_idle_reader_releases_a_replaced_version),
        TEST(replacing_a_version_many_times_keeps_few_alive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
