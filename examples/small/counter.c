/* A service: an isolate that keeps a count for each name, and a client that calls it. */
#include <cay/cay.h>
#include <stdio.h>

static void require_ok(cay_status status) {
    if (status != CAY_OK) cay_fail("%s: %s", cay_strerror(status), cay_error_detail());
}

/* The map is the handler's context, which Cay keeps alive and up to date. */
static void count_name(void *message, void *counts) {
    cay_request *request = message;
    void *before = cay_map_get(counts, request->body);
    void *after = cay_from_int(before ? cay_to_int(before) + 1 : 1);
    cay_map_set(counts, request->body, after);
    cay_status status = cay_send(request->reply, after);
    if (status != CAY_CLOSED) require_ok(status); /* the caller may have timed out */
}

static void start_service(void *unused) {
    require_ok(cay_listen(cay_self(), count_name, cay_map_new()));
}

static void print_count(cay_status status, void *reply, void *name) {
    require_ok(status);
    printf("%s: %d\n", cay_chars(name), (int)cay_to_int(reply));
}

static void run_client(void *unused) {
    cay_port counter;
    cay_isolate_options options = {.name = "counter", .bond = CAY_DEPENDENT};
    require_ok(cay_spawn(start_service, NULL, &options, &counter));
    const char *names[] = {"heron", "tern", "heron"};
    for (int i = 0; i < 3; i++) {
        cay_string *name = cay_string_new(names[i]);
        require_ok(cay_call(counter, name, CAY_SECONDS(30), print_count, name, NULL));
    }
}

int main(void) { return cay_run(run_client, NULL, NULL); }
