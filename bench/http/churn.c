/* An isolate, started before cay-http's main, that holds CHURN_MIB MiB of linked lists and replaces
 * them at a fixed rate. The Go and Node servers do the same work. */
#include <cay/cay.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>

constexpr size_t NODE_BYTES = 64;
constexpr size_t LIST_LENGTH = 1024;
constexpr int LISTS_PER_TICK = 16; /* 100 MiB a second */

CAY_RECORD(node, CAY_REF(node, next), CAY_RAW(int64_t[6], payload));

static sem_t is_filled;

static node *create_list(void) {
    node *first = nullptr;
    for (size_t i = 0; i < LIST_LENGTH; i++) {
        node *added = cay_new(node);
        cay_set(added, next, first);
        first = added;
    }
    return first;
}

static void replace_lists(void *lists) {
    for (int i = 0; i < LISTS_PER_TICK; i++)
        cay_array_set(lists, (size_t)random() % cay_length(lists), create_list());
}

static void start_churn(void *mebibytes) {
    cay_array *lists =
        cay_array_new((strtoul(mebibytes, nullptr, 10) << 20) / NODE_BYTES / LIST_LENGTH);
    for (size_t i = 0; i < cay_length(lists); i++) cay_array_set(lists, i, create_list());
    if (cay_every(CAY_MS(10), replace_lists, lists, nullptr)) cay_fail("%s", cay_error_detail());
    sem_post(&is_filled);
}

static void *run_churn(void *mebibytes) {
    cay_run(start_churn, mebibytes, nullptr);
    fprintf(stderr, "churn: %s\n", cay_error_detail());
    _Exit(1);
}

[[gnu::constructor]] static void start_churn_thread(void) {
    char *mebibytes = getenv("CHURN_MIB");
    pthread_t thread;
    sem_init(&is_filled, 0, 0);
    if (!mebibytes || pthread_create(&thread, nullptr, run_churn, mebibytes)) {
        fputs("churn: CHURN_MIB is not set, or no thread could be started\n", stderr);
        exit(2);
    }
    sem_wait(&is_filled);
}
