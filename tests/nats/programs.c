/* The example with its client in Go, and the benchmarks. */
#include "tests/nats/harness.h"

static void check_output(const char *actual, const char *expected) {
    if (!CHECK(strstr(actual, expected))) printf("  actual output: %s\n", actual);
}

SCENARIO(clients_in_c_and_go_call_the_shop, "") {
    test_server server = server_create(" ");
    process shop = process_start((const char *[]){SHOP_PROGRAM, "serve", server.url, NULL});
    check_output(capture_output((const char *[]){SHOP_PROGRAM, "buy", server.url, "tea", NULL}),
                 "3 x tea: 7.50\n");
    check_output(capture_go_output(SOURCE_ROOT "/examples/nats/client.go", server.url, "tea"),
                 "3 x tea: 7.50\n");
    process_kill(&shop);
    server_destroy(&server);
}

SCENARIO(the_benchmarks_give_the_local_checks, "") {
    test_server server = server_create(" ");
    const char *line = capture_output(
        (const char *[]){BENCH_PROGRAM, "pingpong", "100", "--nats", server.url, NULL});
    check_output(line, "\"n\":100,\"check\":6650,");
    check_output(line, "\"ratio\":");
    line = capture_output(
        (const char *[]){BENCH_PROGRAM, "stream", "20000", "--nats", server.url, NULL});
    check_output(line, "\"n\":20000,\"check\":200310000,");
    line = capture_output((const char *[]){BENCH_PROGRAM, "stream", "1000", "--nats", server.url,
                                           "--bytes", "20000", NULL});
    check_output(line, "\"n\":1000,\"check\":20499500,");
    server_destroy(&server);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(clients_in_c_and_go_call_the_shop),
        cmocka_unit_test(the_benchmarks_give_the_local_checks),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
