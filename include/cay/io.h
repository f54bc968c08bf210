/* Input and output on the isolate's loop: sockets, pipes, streams and signals.
 *
 * Callbacks and contexts follow the rules for tasks. All that an isolate has open is closed when it
 * ends, after its cay_at_exit clean-ups. No write raises SIGPIPE. Whatever needs a descriptor
 * returns CAY_NO_DESCRIPTORS when the process has none left. Timeouts are in nanoseconds. */
#ifndef CAY_IO_H
#define CAY_IO_H

#include <cay/resource.h>
#include <cay/task.h>

CAY_BEGIN_DECLS

/* Descriptors. A connection, pipe or listener is a resource, so it can be sent. It is closed when
 * its last holder releases it: to hand one over, send it and cay_dispose it, and if the message is
 * dropped it is closed. These calls return CAY_INVALID for any other resource, and CAY_CLOSED for
 * one that a stream has taken. */

/* Takes ownership of an open descriptor, such as a pipe, a terminal or a listening socket. Its file
 * status flags, which other processes may share, are never changed. After an error or a failure
 * caught by cay_try, the caller still owns it. */
CAY_API CAY_MUST_USE cay_status cay_descriptor_adopt(int fd, cay_resource **resource);

/* The file descriptor, for calls such as setsockopt, or -1 after an error. Do not close it. */
CAY_API int cay_descriptor_number(const cay_resource *resource);

/* Sockets. An address is "127.0.0.1:80", "[::1]:80", "example.org:80" or "unix:PATH". Host names
 * are resolved on an I/O thread, and an unknown one gives CAY_NOT_FOUND. TCP sockets have
 * TCP_NODELAY set. */

/* Starts a task that completes with a cay_array of the numeric addresses of `address`, as strings
 * in the resolver's order of preference. */
CAY_API CAY_MUST_USE cay_status cay_resolve(const char *address, uint64_t timeout, cay_done *done,
                                            void *context, cay_task *handle);

/* Creates a listener. With port 0 the system chooses. Returns CAY_EXISTS if the address is in use.
 * A Unix socket's file is removed when the listener closes. For a host name it binds the first
 * local address, IPv4 before IPv6, and waits for the resolver as cay_call_wait waits for a reply:
 * to run callbacks meanwhile, pass it a result of cay_resolve. */
CAY_API CAY_MUST_USE cay_status cay_socket_listen(const char *address, cay_resource **listener);

/* The address of a socket's own end, and of the other. */
CAY_API CAY_MUST_USE cay_status cay_socket_address(const cay_resource *socket, cay_string **text);
CAY_API CAY_MUST_USE cay_status cay_socket_peer(const cay_resource *socket, cay_string **text);

/* Starts a task that holds the listener and calls `accepted` with each new connection, until it is
 * cancelled or the isolate is asked to stop. Several isolates may accept from one listener, each
 * once; a connection goes to one of them.
 * When accepting fails, as with CAY_NO_DESCRIPTORS, `accepted` is called once, with no connection;
 * clients then wait in the backlog, and the task tries again ten times a second. */
typedef void cay_accepted(cay_status status, cay_resource *connection, void *context);
CAY_API CAY_MUST_USE cay_status cay_accept(const cay_resource *listener, cay_accepted *accepted,
                                           void *context, cay_task *handle);

/* Starts a task that completes with the connection, with CAY_TIMED_OUT, or with CAY_DISCONNECTED
 * if nothing listens or the address is unreachable. `timeout` includes name resolution. A host's
 * addresses are tried in order, each as soon as the previous one has failed or has been pending for
 * 250 ms, and the first connection wins (RFC 8305). */
CAY_API CAY_MUST_USE cay_status cay_connect(const char *address, uint64_t timeout, cay_done *done,
                                            void *context, cay_task *handle);

/* Streams. One keeps its isolate alive until it is closed, also after cay_stop. The handle is valid
 * only in that isolate, and a stale or zero one gives CAY_CLOSED. In a record it is a CAY_RAW
 * field, which needs no cay_raw. */
typedef struct cay_stream {
    uint64_t id;
} cay_stream;

#define CAY_DEFAULT_STREAM_BOUND ((size_t)8 << 20)

/* Any callback may be NULL. */
typedef struct cay_stream_options {
    /* Gets the unread input, valid until it returns, and returns how many bytes it has used. The
     * rest is offered again when more has come, or after cay_stream_resume. Without this callback
     * the stream does not read. */
    size_t (*received)(cay_stream stream, const char *bytes, size_t length, void *context);
    /* The input has ended, and all of it has been offered. The stream can still write. Without this
     * callback, cay_stream_end is implied once the response is complete: when the calls, jobs and
     * I/O tasks that the stream's callbacks started, directly or through their own callbacks, have
     * completed. If nothing has been written since the last input, that includes one-shot timers
     * and watches. */
    void (*ended)(cay_stream stream, void *context);
    /* Writes had to be queued, and the last of them is now written. */
    void (*drained)(cay_stream stream, void *context);
    /* The stream has closed, other than by cay_stream_close or cay_stream_detach: with CAY_OK
     * once both directions have ended, else with CAY_DISCONNECTED, CAY_TIMED_OUT, CAY_FULL,
     * CAY_END_OF_STREAM, CAY_NO_MEMORY or CAY_IO_ERROR. */
    void (*closed)(cay_status status, void *context);
    /* If `received` leaves this many bytes unused and does not pause, the stream closes with
     * CAY_FULL. Default: CAY_DEFAULT_STREAM_BOUND. */
    size_t read_bound;
    /* The most bytes that may be queued. A larger write passes when none is.
     * Default: CAY_DEFAULT_STREAM_BOUND. */
    size_t write_bound;
    /* The stream closes with CAY_TIMED_OUT when no byte has been read or written for this long.
     * Time during which it is paused with nothing to write does not count. Default: no timeout. */
    uint64_t idle_timeout;
} cay_stream_options;

/* Takes a connection, pipe, terminal or file out of its resource, for every holder, and starts
 * reading. After an error the resource is as it was. `options` and `stream` may be NULL. */
CAY_API CAY_MUST_USE cay_status cay_stream_open(cay_resource *resource,
                                                const cay_stream_options *options, void *context,
                                                cay_stream *stream);

/* Writes what the system takes at once, and queues a copy of the rest. After CAY_FULL nothing was
 * written. After cay_stream_end it returns CAY_CLOSED. Any other error also closes the stream. */
CAY_API CAY_MUST_USE cay_status cay_stream_write(cay_stream stream, const void *bytes,
                                                 size_t length);

/* As cay_stream_write for a string, bytes or a buffer, with no copy: its contents are held until
 * they are written, even if it is dropped, disposed or sent. Do not change them meanwhile. */
CAY_API CAY_MUST_USE cay_status cay_stream_write_object(cay_stream stream, const void *object);

/* As one cay_stream_write of the concatenated spans, in one system call where possible. */
CAY_API CAY_MUST_USE cay_status cay_stream_write_vector(cay_stream stream, const cay_span *spans,
                                                        size_t span_count);

/* Writes `header`, which may be empty, and then `length` bytes of a regular file from `offset`, in
 * order with the other writes. `file` comes from cay_file_open or cay_descriptor_adopt, and may be
 * disposed at once. It is read in segments as the stream drains, off this thread unless it is
 * cached, and does not count toward `write_bound`. If it ends early, the stream closes with
 * CAY_END_OF_STREAM. */
CAY_API CAY_MUST_USE cay_status cay_stream_write_file(cay_stream stream, cay_span header,
                                                      const cay_resource *file, uint64_t offset,
                                                      uint64_t length);

/* Replaces `idle_timeout` and restarts it. 0 and CAY_FOREVER remove it. */
CAY_API cay_status cay_stream_set_idle_timeout(cay_stream stream, uint64_t timeout);

/* Closes the stream with CAY_TIMED_OUT after `timeout`, whatever its traffic, which bounds a peer
 * that sends one byte at a time. Each call replaces the last, and CAY_FOREVER removes the timeout.
 * It has no effect after cay_stream_finish. */
CAY_API cay_status cay_stream_set_timeout(cay_stream stream, uint64_t timeout);

/* The bytes that wait to be written; 0 for a stale handle. */
CAY_API size_t cay_stream_queued(cay_stream stream);

/* A paused stream offers no input, so that the sender is slowed. Pauses do not nest, and cost no
 * system call unless input arrives meanwhile. */
CAY_API cay_status cay_stream_pause(cay_stream stream);
CAY_API cay_status cay_stream_resume(cay_stream stream);

/* Ends the output once the queue is written: a socket's peer reads its end. The stream reads on,
 * and closes when its input has ended too, or at once if it does not read. */
CAY_API cay_status cay_stream_end(cay_stream stream);

/* Flushes, then closes: as cay_stream_end, but only `closed` is still called. A socket discards its
 * input until the peer closes, because closing first could destroy what is on its way there. After
 * `timeout` the stream closes anyway, with CAY_TIMED_OUT if some of the queue was left. */
CAY_API cay_status cay_stream_finish(cay_stream stream, uint64_t timeout);

/* Closes it now and drops the queue. No callback runs after this. */
CAY_API cay_status cay_stream_close(cay_stream stream);

/* Turns the stream back into a resource, which carries the unread input, the queued output and any
 * TLS session to the next cay_stream_open. No callback runs after this. The first `used` bytes of
 * the unread input are dropped: inside `received`, pass what it would have returned, and elsewhere
 * 0. Returns CAY_INVALID during a handshake, or while a file is queued. */
CAY_API CAY_MUST_USE cay_status cay_stream_detach(cay_stream stream, size_t used,
                                                  cay_resource **resource);

/* Watching. Like timers, these tasks and cay_accept's are not called again once cancelled. */

enum { CAY_READABLE = 1, CAY_WRITABLE = 2 };

/* Starts a task that calls `ready` for as long as the descriptor is ready for any of `events`. An
 * error or a hang-up counts as all of them. The descriptor keeps its flags and stays the
 * caller's: cancel the task before closing it. An isolate watches a descriptor at most once at a
 * time (CAY_EXISTS). */
typedef void cay_ready(int events, void *context);
CAY_API CAY_MUST_USE cay_status cay_watch_descriptor(int fd, int events, cay_ready *ready,
                                                     void *context, cay_task *handle);

/* Starts a task that calls `callback` when the process gets the signal. Every such task, in any
 * isolate, is called, and so is any uv_signal_t of the program. When the last task ends, the
 * signal's earlier action is restored, unless a uv_signal_t still handles the signal. */
CAY_API CAY_MUST_USE cay_status cay_watch_signal(int signal_number, cay_callback *callback,
                                                 void *context, cay_task *handle);

CAY_END_DECLS

#endif
