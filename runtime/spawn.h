/* Starting isolates. */
#ifndef RUNTIME_SPAWN_H
#define RUNTIME_SPAWN_H

#include "runtime/member.h"

/* Runs a member from member_new on a thread of its own, or abandons it. */
CAY_MUST_USE cay_status member_start(isolate_member *, size_t stack_size);

typedef struct spawn_request {
    cay_entry *entry;
    const void *message;
    const cay_isolate_options *options;

    /* The rest are optional. */
    const char *bound_name;           /* bound to the inbox before the isolate starts */
    const cay_port *expected_binding; /* see registry_bind */
    uint64_t *stop_order; /* receives the isolate's if it is 0, and otherwise gives it */
    cay_port neighbor;    /* see member_restore_order */
    bool is_shared;       /* see member_move_to_top */
} spawn_request;

/* cay_spawn. `spawned` may be nullptr, and is written only on success. */
[[nodiscard]] cay_status spawn_isolate_member(isolate *, const spawn_request *, cay_port *spawned);

#endif
