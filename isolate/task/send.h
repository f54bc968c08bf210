/* Sending on behalf of the other blocking calls and of spawns. */
#ifndef ISOLATE_TASK_SEND_H
#define ISOLATE_TASK_SEND_H

#include "isolate/isolate.h"
#include "ports/call_holders.h"

/* cay_send_wait of a request, with a deadline. It does not unwind, so the caller can clean up. */
[[nodiscard]] cay_status isolate_send_request(isolate *, cay_port to, const cay_request *request,
                                              uint64_t deadline);

static inline request_sender isolate_as_sender(const isolate *self) {
    return (request_sender){self->waker, self->inbox};
}

#endif
