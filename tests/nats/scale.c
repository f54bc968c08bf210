/* Many lightweight isolates in another process, each reached through its own remote port. */
#include "tests/nats/harness.h"

#ifndef ISOLATE_COUNT
#define ISOLATE_COUNT 100000
#endif

static cay_port isolates[ISOLATE_COUNT];

SCENARIO(each_lightweight_isolate_is_reachable, "") {
    fixture env = fixture_open("", (cay_nats_options){});
    cay_port results = open_port(nullptr, nullptr, CAY_UNBOUNDED);
    OK(cay_send(env.service, command_new(SPAWN_LIGHTWEIGHT, ISOLATE_COUNT, results, NULL)));
    for (int i = 0; i < ISOLATE_COUNT; i++) {
        const command *announcement = receive_message(results);
        isolates[announcement->number] = announcement->port;
    }
    CHECK(cay_nats_stats_of(env.nats).remote_ports == ISOLATE_COUNT + 1);

    for (int i = 0; i < ISOLATE_COUNT; i++)
        OK(cay_send(isolates[i], command_new(ECHO, i, results, NULL)));
    int64_t match_count = 0;
    for (int i = 0; i < ISOLATE_COUNT; i++) match_count += cay_to_bool(receive_message(results));
    CHECK(match_count == ISOLATE_COUNT);
    WAIT_UNTIL(cay_nats_stats_of(env.nats).remote_ports == 1);
    OK(fixture_close(&env));
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_lightweight_isolate_is_reachable)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
