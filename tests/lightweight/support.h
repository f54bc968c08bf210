/* Support for the tests of lightweight isolates. */
#ifndef TESTS_LIGHTWEIGHT_SUPPORT_H
#define TESTS_LIGHTWEIGHT_SUPPORT_H

#include "tests/isolate/scenario.h"
#include <unistd.h>

static inline cay_port spawn_lightweight(cay_entry *entry, const void *message) {
    return spawn_isolate_with(entry, message,
                              (cay_isolate_options){.lightweight = true, .bond = CAY_DEPENDENT});
}

static inline void *call_isolate(cay_port isolate, const void *body) {
    void *reply = nullptr;
    OK(cay_call_wait(isolate, body, TIMEOUT, &reply));
    return reply;
}

static inline void send_reply(void *request, const void *reply) {
    OK(cay_send(((cay_request *)request)->reply, reply));
}

static inline bool is_parked_as(cay_port isolate, cay_residency expected) {
    cay_inspection *inspection;
    if (!OK(cay_inspect(&inspection))) return true;
    bool matches = false;
    for (size_t i = 0; i < inspection->count; i++) {
        const cay_isolate_info *info = &inspection->isolates[i];
        matches |= cay_port_equal(info->inbox, isolate) && info->residency == expected &&
                   (info->activity == CAY_RESTING);
    }
    cay_inspection_free(inspection);
    return matches;
}

static inline void wait_until_parked_as(cay_port isolate, cay_residency expected) {
    for (uint64_t deadline = cay_now() + TIMEOUT;
         !is_parked_as(isolate, expected) && CHECK(cay_now() < deadline);)
        usleep(200);
}

#endif
