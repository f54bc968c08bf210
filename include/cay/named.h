/* Named isolates that start on demand and stop when idle: one for each session, user or device.
 *
 *     static void start_session(void *name) {
 *         cay_listen(cay_self(), handle_request, load_session(name));
 *         cay_set_idle_timeout(CAY_SECONDS(60));
 *     }
 *
 *     cay_call_named(name, start_session, &options, body, timeout, on_reply, context, NULL);
 *
 * At most one isolate of a name runs at a time. If the previous one is still stopping, the next one
 * queues its messages, and calls its entry function once the previous one has ended.
 *
 * Such an isolate is shared, so it is not a child of the caller, but of the caller's topmost
 * ancestor, normally the first isolate. In a shutdown it stops right after that ancestor's child
 * from which the caller descends: after its clients, and before any older service. */
#ifndef CAY_NAMED_H
#define CAY_NAMED_H

#include <cay/call.h>
#include <cay/isolate.h>

CAY_BEGIN_DECLS

/* Returns the port that `name` is bound to. If there is none, spawns an isolate as cay_spawn does,
 * and binds `name` to its inbox before it starts. Of several concurrent callers one spawns, and all
 * get the same port. `options` may be NULL; its `name` defaults to `name`. */
CAY_API CAY_MUST_USE cay_status cay_get_or_spawn(const char *name, cay_entry *entry,
                                                 const void *message,
                                                 const cay_isolate_options *options,
                                                 cay_port *port);

/* cay_get_or_spawn, with `name` as a cay_string for the entry function, and then cay_send, cay_call
 * or cay_call_wait. If the isolate stops between the two steps, they repeat both. A message is
 * never delivered twice. */
CAY_API CAY_MUST_USE cay_status cay_send_named(const char *name, cay_entry *entry,
                                               const cay_isolate_options *options,
                                               const void *message);
CAY_API CAY_MUST_USE cay_status cay_call_named(const char *name, cay_entry *entry,
                                               const cay_isolate_options *options, const void *body,
                                               uint64_t timeout, cay_done *done, void *context,
                                               cay_task *task);
CAY_API CAY_MUST_USE cay_status cay_call_named_wait(const char *name, cay_entry *entry,
                                                    const cay_isolate_options *options,
                                                    const void *body, uint64_t timeout,
                                                    void **reply);

/* Has the current isolate stopped, as by cay_stop with no limit on the grace, once its handlers
 * have had no message for `timeout` nanoseconds. A message that races with this is either handled,
 * or rejected with CAY_CLOSED. The timeout starts again if the isolate owes a reply, or if anything
 * but its ports, timers and watches keeps it alive. It replaces an earlier timeout, and CAY_FOREVER
 * removes it. It does not keep the isolate alive, and like a timer it runs only from the loop. */
CAY_API cay_status cay_set_idle_timeout(uint64_t timeout);

CAY_END_DECLS

#endif
