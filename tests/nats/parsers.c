/* The parsers of URLs and of server operations. Nothing here opens a socket, so a fault cannot
 * reach whatever listens on NATS's default port. */
#include "extensions/nats/client/parser.h"
#include "extensions/nats/client/url.h"
#include "tests/nats/harness.h"

SCENARIO(a_url_needs_a_host_and_a_valid_port, "") {
    static const char *const urls[] = {nullptr,
                                       "",
                                       " ",
                                       "nats://",
                                       ":4222",
                                       "nats://:4222",
                                       "nats://ada:sesame@",
                                       "a.test,",
                                       ",a.test",
                                       "ws://a.test",
                                       "a.test:1,a.test:2x",
                                       "a.test:0",
                                       "a.test:",
                                       "a.test:65536",
                                       "[::1]2",
                                       "[::1",
                                       "[]:1",
                                       "ada:sesame,1@a.test"};
    server_list list;
    for (size_t i = 0; i < sizeof urls / sizeof *urls; i++) {
        CHECK_STATUS(server_list_parse(&list, urls[i]), CAY_INVALID);
        CHECK(!strstr(cay_error_detail(), "sesame"));
        server_list_free(&list);
    }
    OK(server_list_parse(&list, "nats://ada:s@:e@a.test:1, TLS://token@[::1]:2/,b.test\n"));
    const server_url *url = list.urls;
    CHECK(list.count == 3 && list.requires_tls);
    CHECK(!strcmp(url[0].user, "ada") && !strcmp(url[0].password, "s@:e") &&
          !strcmp(url[0].host, "a.test") && url[0].port == 1);
    CHECK(!strcmp(url[1].user, "token") && !url[1].password && !strcmp(url[1].host, "::1") &&
          url[1].port == 2);
    CHECK(!url[2].user && !strcmp(url[2].host, "b.test") && url[2].port == 4222);
    server_list_free(&list);
}

static bool span_equals(cay_span span, const char *text) {
    return span.length == strlen(text) && (!span.length || !memcmp(span.bytes, text, span.length));
}

/* Also checks that each proper prefix is incomplete. */
static operation parse_whole(const char *text) {
    operation parsed;
    for (size_t length = 0; length < strlen(text); length++)
        CHECK(parser_read(text, length, 100, &parsed) == PARSE_INCOMPLETE);
    CHECK(parser_read(text, strlen(text), 100, &parsed) == PARSE_OK && parsed.size == strlen(text));
    return parsed;
}

SCENARIO(each_operation_is_parsed_in_any_case_and_spacing, "") {
    operation parsed = parse_whole("MSG a.b 12 6\r\nPING\r\n\r\n");
    CHECK(parsed.kind == OP_MSG && span_equals(parsed.subject, "a.b") && !parsed.reply.length &&
          parsed.subscription_id == 12 && span_equals(parsed.payload, "PING\r\n"));
    parsed = parse_whole("msg\ta  3 \t inbox.1 0 \r\n\r\n");
    CHECK(span_equals(parsed.reply, "inbox.1") && !parsed.payload.length);
    parsed = parse_whole("-ERR 'Stale Connection'\r\n");
    CHECK(parsed.kind == OP_ERR && span_equals(parsed.payload, "Stale Connection"));
    parsed = parse_whole("INFO {} \r\n");
    CHECK(parsed.kind == OP_INFO && span_equals(parsed.payload, "{} "));
    CHECK(parse_whole("Ping\r\n").kind == OP_PING && parse_whole("PONG\r\n").kind == OP_PONG &&
          parse_whole("+OK\r\n").kind == OP_OK);
}

SCENARIO(a_malformed_operation_is_an_error, "") {
    static const char *const texts[] = {"\r\n",
                                        "PINGS\r\n",
                                        "MSG\r\n",
                                        "MSG a 1\r\n",
                                        "MSG a x 1\r\n",
                                        "MSG a 1 -1\r\n",
                                        "MSG a 1 b c 1\r\n",
                                        "MSG a 1 101\r\n",
                                        "MSG a 1 18446744073709551617\r\n",
                                        "MSG a 1 1\r\nabc"};
    operation parsed;
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
        CHECK(parser_read(texts[i], strlen(texts[i]), 100, &parsed) == PARSE_ERROR);
    static char endless_line[MAX_CONTROL_LINE_BYTES];
    CHECK(parser_read(endless_line, sizeof endless_line, 100, &parsed) == PARSE_ERROR);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_url_needs_a_host_and_a_valid_port),
        cmocka_unit_test(each_operation_is_parsed_in_any_case_and_spacing),
        cmocka_unit_test(a_malformed_operation_is_an_error),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
