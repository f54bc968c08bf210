/* The port table returns its memory after a burst, and ids stay unique and safe across that. */
#include "tests/isolate/scenario.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include "ports/table.h"

enum { PORT_COUNT = 40000 };

static cay_port ports[PORT_COUNT];

static size_t count_resident_slots(void) {
    uintptr_t page_bytes = (uintptr_t)getpagesize();
    size_t count = 0;
    for (size_t i = 0; i < PORT_COUNT; i++) {
        unsigned char flags;
        void *page = (void *)((uintptr_t)port_slot(ports[i]) & ~(page_bytes - 1));
        CHECK(!mincore(page, page_bytes, &flags));
        count += flags & 1;
    }
    return count;
}

static void open_ports(cay_port *opened) {
    for (size_t i = 0; i < PORT_COUNT; i++) OK(cay_port_open(NULL, NULL, NULL, &opened[i]));
}

/* A blocking call finishes the closing. */
static void close_ports(const cay_port *opened) {
    for (size_t i = 0; i < PORT_COUNT; i++) OK(cay_port_close(opened[i]));
    CHECK(cay_receive(cay_self(), 0, &(void *){NULL}) == CAY_TIMED_OUT);
}

static void do_nothing(void *) {}

SCENARIO(a_burst_of_ports_is_purged_and_its_ids_stay_stale, "") {
    static cay_port later_ports[PORT_COUNT];
    open_ports(ports);
    CHECK(count_resident_slots() == PORT_COUNT);
    cay_port finished = spawn_isolate(do_nothing, NULL);
    OK(cay_join(finished, TIMEOUT, NULL));
    close_ports(ports);
    CHECK(count_resident_slots() < PORT_COUNT / 3);
    OK(cay_join(finished, TIMEOUT, NULL));

    open_ports(later_ports);
    for (size_t i = 0; i < PORT_COUNT; i++) CHECK(cay_send(ports[i], NULL) == CAY_CLOSED);
    OK(cay_join(finished, TIMEOUT, NULL));
    close_ports(later_ports);
}

static atomic_bool is_finished;

static void *send_to_stale_ports(void *) {
    for (size_t i = 0; !is_finished; i = (i + 257) % PORT_COUNT)
        if (!CHECK(cay_post_int(ports[i], 0, 0) == CAY_CLOSED)) break;
    return NULL;
}

SCENARIO(stale_sends_race_with_purging_and_reuse, "") {
    static cay_port later_ports[PORT_COUNT];
    open_ports(ports);
    close_ports(ports);
    pthread_t thread;
    pthread_create(&thread, NULL, send_to_stale_ports, NULL);
    for (int round = 0; round < 3; round++) {
        open_ports(later_ports);
        close_ports(later_ports);
    }
    is_finished = true;
    pthread_join(thread, NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_burst_of_ports_is_purged_and_its_ids_stay_stale),
        cmocka_unit_test(stale_sends_race_with_purging_and_reuse),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
