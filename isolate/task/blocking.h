/* Blocking on another isolate: the wait-for graph, and the detection of its cycles. */
#ifndef ISOLATE_TASK_BLOCKING_H
#define ISOLATE_TASK_BLOCKING_H

#include "isolate/task/task.h"

typedef enum wait_reason {
    WAIT_FOR_REPLY, /* on a reply port */
    WAIT_FOR_END,
    WAIT_TO_SEND,
    WAIT_TO_CALL /* as WAIT_TO_SEND, for a request */
} wait_reason;

/* task_wait for a task that depends on the owner of `awaited`, or on the holder of its request.
 * Unless the reason is WAIT_TO_SEND, it returns CAY_DEADLOCK if that closes a cycle. */
[[nodiscard]] cay_status task_wait_for_port(isolate *, task *, cay_port awaited, wait_reason,
                                            uint64_t deadline, void **result);

/* The same for a wait that is not a task's. */
[[nodiscard]] cay_status isolate_block_on_port(isolate *, const wait_condition *, cay_port awaited,
                                               wait_reason);

/* Any thread. The inbox of the isolate that a blocked isolate's `awaited_port` depends on, or the
 * zero port. */
cay_port wait_get_target(cay_port awaited);

/* Writes `isolate "name"` for the owner of the port or the holder of its request, or `the port`. */
enum { PORT_DESCRIPTION_BYTES = ISOLATE_NAME_BYTES + 16 };
void wait_describe_target(cay_port awaited, char description[PORT_DESCRIPTION_BYTES]);

#endif
