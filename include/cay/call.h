/* Calls: a request paired with its reply.
 *
 * A call completes with its reply, with the error that the server gave, with CAY_TIMED_OUT, or with
 * CAY_CLOSED as soon as the holder of its request closes or ends without having replied. The holder
 * is at first the called port. An isolate that sends or spawns with a message that contains the
 * cay_request forwards the call: the destination becomes the holder in its place. A request that is
 * forwarded to several ports fails when the last of them has ended. If that one ended with CAY_OK,
 * the forwarder first gets the messages and the exit that it sent, and can still reply.
 *
 * To remain the holder, as for a retry with another worker, send `body` or make a new call. */
#ifndef CAY_CALL_H
#define CAY_CALL_H

#include <cay/builtins.h>
#include <cay/object.h>
#include <cay/task.h>

CAY_BEGIN_DECLS

/* What the called port receives. `reply` is an ordinary port, except that it is never full and
 * takes one message. A port that also takes plain messages tells them apart with cay_as. */
CAY_RECORD(cay_request, CAY_REF(void, body), CAY_FIELD(cay_port, reply));

/* Calling. */

/* Sends `body` to `port` in a cay_request, and returns what cay_send would. The task completes with
 * the call's result. */
CAY_API CAY_MUST_USE cay_status cay_call(cay_port port, const void *body, uint64_t timeout,
                                         cay_done *done, void *context, cay_task *task);

/* As cay_call, but blocks, first until the port has space and then for the reply, within the one
 * timeout. No callback runs meanwhile, so calling one's own port is CAY_INVALID. If isolates block
 * on each other in a cycle, one of their calls returns CAY_DEADLOCK, and cay_error_detail() names
 * them. `reply` may be NULL. */
CAY_API CAY_MUST_USE cay_status cay_call_wait(cay_port port, const void *body, uint64_t timeout,
                                              void **reply);

/* The result of one call of several. `value` is the reply if `status` is CAY_OK. Otherwise `error`
 * is what cay_error_detail() would have been. */
CAY_RECORD(cay_call_result, CAY_REF(void, value), CAY_REF(cay_string, error),
           CAY_FIELD(cay_status, status));

/* Calls each of `count` ports, with the element of `bodies` at the same index, or with NULL if
 * `bodies` is NULL. Starts one task that completes when every call has, with CAY_OK and a cay_array
 * of cay_call_result in the same order. A call that cannot be sent, fails or times out does not
 * affect the others. Returns CAY_INVALID if `bodies` does not have `count` elements. */
CAY_API CAY_MUST_USE cay_status cay_call_all(const cay_port *ports, size_t count,
                                             const cay_array *bodies, uint64_t timeout,
                                             cay_done *done, void *context, cay_task *task);

/* As cay_call_all, but sends as cay_call_wait does, and blocks until every call has completed. */
CAY_API CAY_MUST_USE cay_status cay_call_all_wait(const cay_port *ports, size_t count,
                                                  const cay_array *bodies, uint64_t timeout,
                                                  cay_array **results);

/* Replying: at once or later, from any isolate. A second reply, or one after the call has timed out
 * or been cancelled, returns CAY_CLOSED, which most servers can ignore. */

/* Replies with a copy of `value`, as cay_send(request->reply, value) does. If `value` cannot be
 * sent, the call fails with the same error as this returns. */
CAY_API cay_status cay_reply(const cay_request *request, const void *value);

/* Completes the call with `status`, which must not be CAY_OK. The formatted text becomes the
 * caller's cay_error_detail(). */
CAY_API CAY_PRINTF(3, 4) cay_status
    cay_reply_error(const cay_request *request, cay_status status, const char *format, ...);

/* The time, on cay_now's clock, at which the caller stops waiting: CAY_FOREVER if it has no
 * timeout, and 0 if the call is over. A server can skip a request whose deadline has passed. */
CAY_API uint64_t cay_request_get_deadline(const cay_request *request);

/* The time left until that deadline, or 0: the timeout for a call made on the request's behalf. */
CAY_API uint64_t cay_request_get_timeout(const cay_request *request);

CAY_END_DECLS

#endif
