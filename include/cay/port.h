/* Ports: the bounded queues through which isolates communicate.
 *
 * A cay_port is a small value that can be copied, compared and sent in a CAY_FIELD. The isolate
 * that opened a port owns it and alone receives from it. Any thread may send. Messages from one
 * sender to one port arrive in order. A closed, stale or zero port gives CAY_CLOSED. Timeouts are
 * nanoseconds. */
#ifndef CAY_PORT_H
#define CAY_PORT_H

#include <cay/resource.h>
#include <cay/task.h>

CAY_BEGIN_DECLS

#define CAY_DEFAULT_PORT_BOUND ((size_t)8 << 20)
#define CAY_UNBOUNDED SIZE_MAX

typedef struct cay_port_options {
    /* The maximum size of the queued messages, in bytes. A frozen buffer or a resource counts once,
     * however many of them share it. A message of any size passes when the queue is empty. So that
     * small messages cannot starve it, one of over a quarter of the bound that has been rejected
     * also passes once all that was queued then has been received; the port then exceeds its bound
     * by that message. Default: CAY_DEFAULT_PORT_BOUND. */
    size_t bound;
} cay_port_options;

static inline bool cay_port_equal(cay_port a, cay_port b) { return a.id == b.id; }

/* Owning a port. These return CAY_INVALID for another isolate's port. */

/* Opens a port. With a handler, the isolate's loop calls it for each message, and the port keeps
 * the isolate alive until it is closed. With NULL, messages stay queued for cay_receive or
 * cay_listen. `options` may be NULL. */
CAY_API cay_status cay_port_open(cay_handler *handler, void *context,
                                 const cay_port_options *options, cay_port *port);

/* Sets, replaces or (with NULL) removes the port's handler. While it has none, messages stay queued
 * and the port does not keep the isolate alive. */
CAY_API cay_status cay_listen(cay_port port, cay_handler *handler, void *context);

/* Sets whether the port, while it has a handler, keeps its isolate alive. */
CAY_API cay_status cay_port_keep_alive(cay_port port, bool keep_alive);

/* Closes the port and drops its queued messages. Its handler does not run again. Watchers and
 * callers are notified once the current callback returns or blocks, so a handler may close its port
 * and then reply. An inbox closes only with its isolate: CAY_INVALID. */
CAY_API cay_status cay_port_close(cay_port port);

/* Waits for the next message of a port that has no handler (else CAY_INVALID). No callback runs
 * meanwhile. Returns CAY_TIMED_OUT, or CAY_STOPPED once the isolate has been asked to stop and
 * the port is empty. */
CAY_API CAY_MUST_USE cay_status cay_receive(cay_port port, uint64_t timeout, void **message);

/* Sending. A message is NULL, an immediate value, a frozen object or an object of the sender's
 * heap. The graph it reaches is copied with its sharing and cycles. After an error nothing was
 * delivered and every buffer is still the sender's. */

/* Queues a copy of `message` and never blocks. Returns CAY_FULL at the port's bound, CAY_CLOSED,
 * CAY_NO_MEMORY, or CAY_UNSENDABLE with the path of fields to the object in cay_error_detail(). */
CAY_API CAY_MUST_USE cay_status cay_send(cay_port port, const void *message);

/* As cay_send, but blocks while the port is full. Waiting senders resume in FIFO order, each when
 * the port has drained to half its bound and its own message fits. No callback runs meanwhile.
 * Returns CAY_TIMED_OUT, or CAY_FULL if the full port is the caller's own, where waiting could not
 * help. */
CAY_API CAY_MUST_USE cay_status cay_send_wait(cay_port port, const void *message, uint64_t timeout);

/* Starts a task that waits in the same queue as cay_send_wait, and completes with CAY_OK or
 * CAY_CLOSED. Space for the largest message that the port has recently rejected is reserved for the
 * sends of `done`, unless the isolate takes over 100 ms to run it. */
CAY_API cay_status cay_when_room(cay_port port, cay_done *done, void *context, cay_task *task);

/* Posting: for any thread, also one that is not an isolate, but not for a signal handler. Each acts
 * as cay_send_wait, except that with a `timeout` of 0 it returns CAY_FULL. */

/* The receiver gets a tagged integer. */
CAY_API CAY_MUST_USE cay_status cay_post_int(cay_port port, int64_t number, uint64_t timeout);

/* The receiver gets a cay_bytes with a copy of the data. */
CAY_API CAY_MUST_USE cay_status cay_post_bytes(cay_port port, const void *data, size_t size,
                                               uint64_t timeout);

/* The receiver gets a cay_buffer that wraps `data` without a copy. `destroy(context)` runs, on any
 * thread, when its last reference is released. After an error the data is still the caller's. */
CAY_API CAY_MUST_USE cay_status cay_post_buffer(cay_port port, void *data, size_t size,
                                                cay_destroy_fn destroy, void *context,
                                                uint64_t timeout);

/* Names: one table for the process, which any thread may use. */

/* Binds a copy of `name` to `port`, in place of any earlier binding, until the port closes.
 * <cay/named.h> spawns isolates by name. */
CAY_API cay_status cay_bind(const char *name, cay_port port);

/* Both return CAY_NOT_FOUND if the name is not bound. */
CAY_API cay_status cay_unbind(const char *name);
CAY_API CAY_MUST_USE cay_status cay_lookup(const char *name, cay_port *port);

CAY_END_DECLS

#endif
