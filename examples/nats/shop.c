/* A service and its client, in different processes. Any number of services can run, and they
 * share the orders. client.go is the same client in Go.
 *
 *     cay-nats-shop serve URL
 *     cay-nats-shop buy URL ITEM */
#include <cay/nats.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

CAY_RECORD(order, CAY_REF(cay_string, item), CAY_FIELD(int, count));
CAY_RECORD(receipt, CAY_REF(cay_string, line), CAY_FIELD(double, total));

static cay_nats *nats;

static void require_ok(cay_status status) {
    if (!status) return;
    fprintf(stderr, "cay-nats-shop: %s: %s\n", cay_strerror(status), cay_error_detail());
    exit(1);
}

/* Any process may send anything that is allowed, so each step is checked. */
static void on_order(void *message, void *context) {
    const cay_request *request = cay_as(cay_request, message);
    if (!request) return;
    const order *received = cay_as(order, request->body);
    receipt *reply = received && received->item ? cay_new(receipt) : NULL;
    if (reply) {
        cay_set(reply, line,
                cay_string_format("%d x %s", received->count, cay_chars(received->item)));
        reply->total = 2.5 * received->count;
    }
    if (cay_send(request->reply, reply)) fprintf(stderr, "cannot reply: %s\n", cay_error_detail());
}

static void run_service(void *unused) {
    require_ok(cay_nats_allow(nats, CAY_TYPE(order)));
    require_ok(cay_listen(cay_self(), on_order, NULL));
    require_ok(
        cay_nats_export(nats, "shop", cay_self(), &(cay_nats_export_options){.shared = true}));
}

static void run_client(void *item) {
    cay_port shop;
    require_ok(cay_nats_allow(nats, CAY_TYPE(receipt)));
    require_ok(cay_nats_lookup(nats, "shop", CAY_SECONDS(10), &shop));
    order *request = cay_new(order);
    cay_set(request, item, cay_string_new(item));
    request->count = 3;
    void *reply;
    require_ok(cay_call_wait(shop, request, CAY_SECONDS(10), &reply));
    const receipt *result = cay_as(receipt, reply);
    if (!result || !result->line) cay_fail("the reply is not a receipt");
    printf("%s: %.2f\n", cay_chars(result->line), result->total);
}

int main(int argc, char **argv) {
    bool is_service = argc == 3 && !strcmp(argv[1], "serve");
    if (!is_service && !(argc == 4 && !strcmp(argv[1], "buy"))) {
        fputs("usage: cay-nats-shop serve URL\n       cay-nats-shop buy URL ITEM\n", stderr);
        return 2;
    }
    require_ok(cay_nats_connect(argv[2], NULL, &nats));
    require_ok(cay_run(is_service ? run_service : run_client, argv[3], NULL));
    require_ok(cay_nats_close(nats, CAY_SECONDS(5)));
    return 0;
}
