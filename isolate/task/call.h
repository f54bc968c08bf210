/* What the kinds of call share. */
#ifndef ISOLATE_TASK_CALL_H
#define ISOLATE_TASK_CALL_H

#include "isolate/task/task.h"

/* A request with no reply port yet. It may unwind. */
cay_request *call_create_request(const void *body);

/* CAY_OK, or the error of `function` for a port that cannot be called. */
[[nodiscard]] cay_status call_check_port(const isolate *, const char *function, cay_port to,
                                         bool is_blocking);

/* cay_call_wait, which also says whether the request was queued. */
[[nodiscard]] cay_status call_blocking(isolate *, const char *function, cay_port to,
                                       const void *body, uint64_t deadline, void **reply,
                                       bool *was_sent);

/* Takes over the release event of a call that this isolate forwarded; see call_holders_end. It is
 * freed once the isolate has handled the messages and exits that preceded it. */
void call_defer_release(isolate *, completion *release);

#endif
