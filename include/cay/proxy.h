/* Proxy ports: ports that represent something elsewhere, such as a port in another process. They
 * are for the authors of transports; to everyone else they are ports like any other. */
#ifndef CAY_PROXY_H
#define CAY_PROXY_H

#include <cay/port.h>

CAY_BEGIN_DECLS

/* Hooks run on the sender's thread under cay_hold_failure, on several threads at once. All but
 * `send` may be NULL. */
typedef struct cay_proxy_hooks {
    /* Runs for each send, and returns its status. `message` is the sender's own, and must not be
     * kept; that of a call is a cay_request, whose reply port the transport replies to like any
     * other. After CAY_FULL, cay_proxy_room must follow. A plain thread can post only integers to a
     * proxy. */
    cay_status (*send)(const void *message, void *context);
    /* Runs once, on any thread, when the proxy is closed and no other hook is running. */
    void (*release)(void *context);
    /* For a proxy that is the `reply` of a request from elsewhere: these implement cay_reply_error,
     * which is otherwise CAY_INVALID, and cay_request_get_deadline, otherwise CAY_FOREVER. */
    cay_status (*fail)(cay_status status, const char *detail, void *context);
    uint64_t (*get_deadline)(void *context);
} cay_proxy_hooks;

/* Any thread may call these. A proxy belongs to no isolate and keeps none alive. */

/* Opens a proxy. `hooks` is copied, and `context` is passed through. */
CAY_API CAY_MUST_USE cay_status cay_proxy_open(const cay_proxy_hooks *hooks, void *context,
                                               cay_port *proxy);

/* Wakes the senders that wait for the proxy to be writable. It may race with a send that is about
 * to return CAY_FULL: that sender will not miss it. */
CAY_API cay_status cay_proxy_room(cay_port proxy);

/* Closes the proxy. Its watchers complete with `reason`. Its pending calls complete with
 * CAY_DISCONNECTED if that is the reason, else with CAY_CLOSED. Both get a copy of `detail`, which
 * may be NULL. */
CAY_API cay_status cay_proxy_close(cay_port proxy, cay_status reason, const char *detail);

/* Closes the proxy, unless a send, call, watch or wait for it to be writable is under way: then it
 * returns CAY_EXISTS. For a transport that evicts idle proxies. */
CAY_API cay_status cay_proxy_close_if_unused(cay_port proxy);

/* Completes the call whose reply port this is with `status`, which must not be CAY_OK, and a copy
 * of `detail`. */
CAY_API cay_status cay_proxy_fail_call(cay_port reply, cay_status status, const char *detail);

/* For a hook: sets cay_error_detail() and returns `status`. */
CAY_API CAY_PRINTF(2, 3) cay_status cay_proxy_error(cay_status status, const char *format, ...);

/* Whether the port is or was the reply port of a call. */
CAY_API bool cay_proxy_is_reply(cay_port port);

/* For an isolate only. As cay_watch, but it takes no result and does not count as watching, so a
 * transport can follow a port without changing what the port's users see. */
CAY_API cay_status cay_proxy_observe(cay_port port, cay_done *done, void *context, cay_task *task);

CAY_END_DECLS

#endif
