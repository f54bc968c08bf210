/* Host names. This program defines getaddrinfo, so no query leaves the process. */
#include "harness.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

static sem_t slow_lookup_gate;

typedef struct mock_entry {
    struct addrinfo info;
    struct sockaddr_in address;
} mock_entry;

typeof(getaddrinfo) mock_getaddrinfo __asm__("getaddrinfo");
typeof(freeaddrinfo) mock_freeaddrinfo __asm__("freeaddrinfo");

/* "n1-2.test" resolves to 127.0.0.1 and 127.0.0.2, and "slow.test" waits for the gate. */
int mock_getaddrinfo(const char *host, const char *service, const struct addrinfo *,
                     struct addrinfo **result) {
    if (!strcmp(host, "slow.test")) {
        sem_wait(&slow_lookup_gate);
        host = "n1.test";
    }
    if (!strcmp(host, "flaky.test")) return EAI_AGAIN;
    if (*host != 'n') return EAI_NONAME;
    for (char *next = (char *)host; *next != '.'; result = &(*result)->ai_next) {
        mock_entry *entry = calloc(1, sizeof *entry);
        uint32_t last_byte = (uint32_t)strtoul(next + 1, &next, 10);
        entry->address = (struct sockaddr_in){.sin_family = AF_INET,
                                              .sin_port = htons(strtoul(service, nullptr, 10)),
                                              .sin_addr = {htonl(0x7f000000 | last_byte)}};
        /* 0 stands for an address that no socket can be created for. */
        if (!last_byte) entry->address.sin_family = AF_MAX;
        entry->info = (struct addrinfo){.ai_addr = (struct sockaddr *)&entry->address,
                                        .ai_addrlen = sizeof entry->address};
        *result = &entry->info;
    }
    return 0;
}

void mock_freeaddrinfo(struct addrinfo *entry) {
    for (struct addrinfo *next; entry; entry = next) {
        next = entry->ai_next;
        free(entry);
    }
}

static int get_port(const cay_resource *listener) {
    struct sockaddr_in address = {};
    getsockname(cay_descriptor_number(listener), (void *)&address, &(socklen_t){sizeof address});
    return ntohs(address.sin_port);
}

static const char *join_address(const char *host, int port) {
    static char text[64];
    snprintf(text, sizeof text, "%s:%d", host, port);
    return text;
}

static void expect_connection(const char *host, int port, const char *expected_host) {
    task_probe probe = {};
    cay_string *peer;
    assert_ok(cay_connect(join_address(host, port), TIMEOUT, record_result, &probe, nullptr));
    assert_ok(await_result(&probe));
    assert_ok(cay_socket_peer(probe.value, &peer));
    assert_string_equal(cay_chars(peer), join_address(expected_host, port));
}

static void resolving_lists_each_address_once(void **state) {
    task_probe probe = {};
    assert_ok(cay_resolve("n2-1-2.test:80", TIMEOUT, record_result, &probe, nullptr));
    assert_ok(await_result(&probe));
    assert_int_equal(cay_length(probe.value), 2);
    assert_string_equal(cay_chars(cay_array_get(probe.value, 0)), "127.0.0.2:80");
    assert_string_equal(cay_chars(cay_array_get(probe.value, 1)), "127.0.0.1:80");
    assert_ok(cay_resolve("[::1]:80", TIMEOUT, record_result, &probe, nullptr));
    assert_ok(await_result(&probe));
    assert_string_equal(cay_chars(cay_array_get(probe.value, 0)), "[::1]:80");
}

static void listening_skips_an_unusable_address_but_not_one_in_use(void **state) {
    cay_resource *listener, *second;
    cay_string *address;
    assert_ok(cay_socket_listen("n0-2-3.test:0", &listener));
    assert_ok(cay_socket_address(listener, &address));
    assert_string_equal(cay_chars(address), join_address("127.0.0.2", get_port(listener)));
    assert_status(cay_socket_listen(join_address("n2-3.test", get_port(listener)), &second),
                  CAY_EXISTS);
    assert_status(cay_socket_listen("unknown.test:0", &second), CAY_NOT_FOUND);
    assert_contains(cay_error_detail(), "unknown.test");
}

static void connecting_tries_each_address(void **state) {
    cay_resource *listener;
    assert_ok(cay_socket_listen("127.0.0.3:0", &listener));
    int port = get_port(listener);
    expect_connection("n0-2-3-4.test", port, "127.0.0.3");
    task_probe probe = {};
    assert_ok(
        cay_connect(join_address("n2-4.test", port), TIMEOUT, record_result, &probe, nullptr));
    assert_status(await_result(&probe), CAY_DISCONNECTED);
    assert_contains(probe.detail, "127.0.0.4");
    assert_ok(cay_connect("unknown.test:1", TIMEOUT, record_result, &probe, nullptr));
    assert_status(await_result(&probe), CAY_NOT_FOUND);
    assert_ok(cay_connect("flaky.test:1", TIMEOUT, record_result, &probe, nullptr));
    assert_status(await_result(&probe), CAY_IO_ERROR);
    cay_keep(listener);
}

static void a_silent_address_does_not_hold_up_the_next(void **state) {
    cay_resource *silent, *responsive;
    assert_ok(cay_socket_listen("127.0.0.2:0", &silent));
    int port = get_port(silent);
    assert_ok(cay_socket_listen(join_address("127.0.0.3", port), &responsive));
    /* With its backlog full, a listener drops connection requests. */
    assert_int_equal(listen(cay_descriptor_number(silent), 0), 0);
    expect_connection("127.0.0.2", port, "127.0.0.2");
    expect_connection("n2-3.test", port, "127.0.0.3");
    cay_keep(silent);
    cay_keep(responsive);
}

static void listen_on_slow_name(void *) {
    cay_resource *listener;
    require_ok(cay_socket_listen("slow.test:0", &listener));
}

static void slow_lookups_delay_nothing_else(void **state) {
    constexpr int LOOKUP_COUNT = 20;
    task_probe slow[LOOKUP_COUNT] = {}, other = {};
    cay_task cancelled;
    cay_port listening_isolate;
    assert_ok(cay_spawn(listen_on_slow_name, nullptr, nullptr, &listening_isolate));
    assert_ok(cay_connect("slow.test:1", CAY_MS(5), record_result, &slow[0], nullptr));
    for (int i = 1; i < LOOKUP_COUNT; i++)
        assert_ok(cay_connect("slow.test:1", TIMEOUT, record_result, &slow[i], &cancelled));
    assert_status(await_result(&slow[0]), CAY_TIMED_OUT);
    assert_contains(slow[0].detail, "resolving \"slow.test:1\"");
    assert_ok(cay_cancel(cancelled));
    assert_status(await_result(&slow[LOOKUP_COUNT - 1]), CAY_CANCELLED);
    assert_ok(cay_resolve("n1.test:1", TIMEOUT, record_result, &other, nullptr));
    assert_ok(await_result(&other));
    assert_ok(cay_file_read("/proc/self/stat", nullptr, record_result, &other, nullptr));
    assert_ok(await_result(&other));
    assert_ok(cay_kill(listening_isolate));
    assert_status(cay_join(listening_isolate, TIMEOUT, nullptr), CAY_KILLED);
    for (int i = 1; i < LOOKUP_COUNT - 1; i++) assert_int_equal(slow[i].count, 0);
    /* The remaining lookups return after their isolate has ended. */
    assert_ok(cay_detach());
    for (int i = 0; i <= LOOKUP_COUNT; i++) sem_post(&slow_lookup_gate);
    assert_ok(cay_attach(nullptr));
}

int main(void) {
    sem_init(&slow_lookup_gate, 0, 0);
    const struct CMUnitTest tests[] = {
        attached_test(resolving_lists_each_address_once),
        attached_test(listening_skips_an_unusable_address_but_not_one_in_use),
        attached_test(connecting_tries_each_address),
        attached_test(a_silent_address_does_not_hold_up_the_next),
        attached_test(slow_lookups_delay_nothing_else),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
