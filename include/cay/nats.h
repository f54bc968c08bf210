/* Ports across processes and machines, over NATS. This is libcay-nats (pkg-config cay-nats,
 * cay::nats), and <cay/cay.h> does not include it. docs/nats.md is the guide.
 *
 * A port that comes from a lookup, or inside a message, is a remote port. Sends, calls,
 * cay_when_room and watches take it as they take any other, with these differences:
 *
 * - What arrives is always a prefix of what was sent: in order, with no gap and no repeat. If
 *   that cannot go on, because data, the peer or the server was lost, the port closes permanently
 *   within cay_nats_options.timeout. Its watchers and callers get CAY_DISCONNECTED, and later sends
 *   CAY_CLOSED. The connection recovers by itself: look the name up again.
 * - A send returns CAY_FULL while CAY_NATS_WINDOW_BYTES of this connection's messages have yet to
 *   enter the remote port.
 * - Raw fields, resources other than buffers, and messages over the limits are CAY_UNSENDABLE.
 * - If the receiver rejects a message, a call completes with CAY_UNSENDABLE. After a plain send the
 *   port closes, and its watchers get CAY_UNSENDABLE.
 * - The watcher of a remote isolate gets its reason and detail, but not its result. */
#ifndef CAY_NATS_H
#define CAY_NATS_H

#include <cay/cay.h>

CAY_BEGIN_DECLS

#define CAY_NATS_WINDOW_BYTES ((size_t)4 << 20)
#define CAY_NATS_MAX_NAME_BYTES 255

/* A connection has a thread of its own, belongs to no isolate, and keeps none alive. All
 * isolates can use it at once. Calls not marked "any thread" return CAY_INVALID outside one. */
typedef struct cay_nats cay_nats;

/* Strings are copied. A field that is NULL or zero is not used, or takes its default. */
typedef struct cay_nats_options {
    const char *name; /* what the server's monitoring calls this client */

    const char *user, *password;
    const char *token;
    const char *credentials_file; /* a .creds file: a user's JWT and NKey seed */

    /* TLS is required, and the server verified, if a URL starts with tls:// or any of these is set.
     * The files are PEM. */
    const char *ca_file; /* the only authorities to trust. Default: the system's */
    const char *certificate_file, *key_file;
    const char *tls_host_name; /* for SNI and the server's certificate. Default: the URL's host */

    /* How long a peer or the server may be silent before it counts as lost. Default: 5 s. From
     * 100 ms to an hour. */
    uint64_t timeout;
    /* Limits on one message, sent or received: its encoded size (default 64 MiB, at most 1 GiB) and
     * its objects (default 4,194,304). Decoded, it may take 8 times max_message_bytes. */
    size_t max_message_bytes;
    size_t max_message_objects;
    /* The most remote ports that the connection holds, and the most references that peers hold to
     * its own. At the limit, a new remote port replaces the least recently used one that has been
     * idle for `timeout`: not sent to, sent, received, watched or called. That one closes. If none
     * is idle, what would add a port gives CAY_NO_MEMORY. Default: 262,144. */
    size_t max_ports;

    /* Requires TLS, and starts it before the server's INFO, for a server with `handshake_first`.
     * Without this option, such a server is detected by half a second of silence. */
    bool tls_handshake_first;
} cay_nats_options;

/* Connects to `url`, such as "nats://10.0.0.1:4222", or to any of several separated by commas.
 * There is no default, and no other server is ever tried. Returns CAY_INVALID for a bad URL or
 * option, and CAY_DISCONNECTED if no server can be reached or accepts this client. Once connected,
 * it reconnects indefinitely. `options` may be NULL. Any thread. */
CAY_API CAY_MUST_USE cay_status cay_nats_connect(const char *url, const cay_nats_options *options,
                                                 cay_nats **nats);

/* Withdraws the names, waits up to `timeout` for what was sent to be delivered, closes every remote
 * port and frees the connection. Sends and lookups that are under way end with an error; no other
 * call may use `nats` once this one starts. Returns CAY_OK if each plain message ever sent has
 * entered its port; else CAY_TIMED_OUT, or why one may not have. Any thread. NULL does nothing. */
CAY_API cay_status cay_nats_close(cay_nats *nats, uint64_t timeout);

/* Lets records of this type be received: cay_nats_allow(nats, CAY_TYPE(job)). Built-in types are
 * always allowed. Returns CAY_INVALID for a type with a raw field, and CAY_EXISTS if another type
 * of that name is allowed. */
CAY_API CAY_MUST_USE cay_status cay_nats_allow(cay_nats *nats, const cay_type *type);

/* Names. A name is any text of 1 to CAY_NATS_MAX_NAME_BYTES bytes; no character is special. */

typedef struct cay_nats_export_options {
    /* The name's exporters share its load. A lookup then gives a port that distributes its messages
     * among them, as their queue group chooses. Each gets its share in order. */
    bool shared;
} cay_nats_export_options;

/* Lets others look `port` up under `name`, until the port closes. Returns CAY_EXISTS if this
 * connection exports the name already, unless both are shared. Waits for the server, and returns
 * CAY_INVALID if it denies the subject, or CAY_FULL at its `max_subscriptions`. While there is no
 * server it returns CAY_OK, and subscribes on reconnecting. `options` may be NULL. */
CAY_API CAY_MUST_USE cay_status cay_nats_export(cay_nats *nats, const char *name, cay_port port,
                                                const cay_nats_export_options *options);

/* Withdraws this connection's exports of `name`, or returns CAY_NOT_FOUND. Those who have the port
 * keep it. */
CAY_API cay_status cay_nats_unexport(cay_nats *nats, const char *name);

/* Waits until someone exports `name`, through any loss of the server. After `timeout` it returns
 * CAY_NOT_FOUND, or CAY_DISCONNECTED if there is no server. While a remote port is open, every way
 * of getting it gives the same cay_port. No callback runs meanwhile. */
CAY_API CAY_MUST_USE cay_status cay_nats_lookup(cay_nats *nats, const char *name, uint64_t timeout,
                                                cay_port *port);

/* As cay_nats_lookup, but of a shared name it gives one exporter's own port. */
CAY_API CAY_MUST_USE cay_status cay_nats_lookup_one(cay_nats *nats, const char *name,
                                                    uint64_t timeout, cay_port *port);

CAY_RECORD(cay_nats_found, CAY_FIELD(cay_port, port));

/* As cay_nats_lookup, but starts a task whose result is a cay_nats_found. */
CAY_API CAY_MUST_USE cay_status cay_nats_find(cay_nats *nats, const char *name, uint64_t timeout,
                                              cay_done *done, void *context, cay_task *task);

typedef struct cay_nats_stats {
    bool connected;
    size_t peers;
    size_t remote_ports;
    size_t reachable_ports; /* local ports that are open and were exported or sent out */
    size_t calls;           /* unanswered, in both directions */
    uint64_t reconnects;
    uint64_t bytes_sent; /* of NATS payloads to peers */
} cay_nats_stats;

/* Any thread. */
CAY_API cay_nats_stats cay_nats_stats_of(cay_nats *nats);

CAY_END_DECLS

#endif
