/* Listening for connections and accepting them. */
#include "heap/objects/resource.h"
#include "isolate/io/descriptor.h"
#include "isolate/io/resolver.h"
#include "isolate/io/socket.h"
#include "isolate/io/source.h"
#include <poll.h>

constexpr uint64_t ACCEPT_RETRY_DELAY = CAY_MS(100);
constexpr int ACCEPTS_PER_POLL = 16;

/* Listening. */

static cay_status open_listener(const socket_address *address, int *fd) {
    *fd = socket_open(address);
    if (*fd >= 0) {
        socket_enable_option(*fd, SOL_SOCKET, SO_REUSEADDR);
        if (!bind(*fd, &address->any, address->length) && !listen(*fd, SOMAXCONN)) return CAY_OK;
    }
    int error = errno;
    char text[ADDRESS_TEXT_BYTES];
    fd_close(*fd);
    return io_error(error, "cay_socket_listen: cannot listen on %s", address_format(address, text));
}

static const io_job_kind resolve_kind = {
    .pool = IO_POOL_NETWORK, .run = resolver_job_run, .destroy = resolver_job_destroy};

/* An address in use ends the search, or a second server would silently take the next address. */
static cay_status open_first_listener(const resolver_job *job, int *fd) {
    cay_status status = CAY_NOT_FOUND;
    for (int pass = 0; pass < 2; pass++) {
        for (size_t i = 0; i < job->address_count; i++) {
            if ((job->addresses[i].any.sa_family == AF_INET) != (pass == 0)) continue;
            status = open_listener(&job->addresses[i], fd);
            if (!status || status == CAY_EXISTS || status == CAY_NO_DESCRIPTORS) return status;
        }
    }
    return status;
}

static cay_status open_listener_by_name(isolate *self, const socket_endpoint *endpoint, int *fd) {
    resolver_job *job = resolver_job_new(&resolve_kind, "cay_socket_listen", endpoint);
    cay_status status = job ? io_job_wait(self, &job->job) : CAY_NO_MEMORY;
    if (status) {
        isolate_unwind_if_terminating(self);
        return status;
    }
    status = open_first_listener(job, fd);
    io_job_free(&job->job);
    return status;
}

cay_status cay_socket_listen(const char *address, cay_resource **listener) {
    isolate *self = ISOLATE_OR_ABORT();
    if (!listener) return NULL_ARGUMENT(listener);
    socket_endpoint endpoint;
    int fd = -1;
    cay_status status = address_parse(__func__, address, &endpoint);
    if (status) return status;
    status = endpoint.host[0] ? open_listener_by_name(self, &endpoint, &fd)
                              : open_listener(&endpoint.address, &fd);
    if (status) return status;
    const struct sockaddr_un *local = &endpoint.address.local;
    return descriptor_create_resource(fd, (fd_traits){.kind = FD_LISTENER},
                                      local->sun_family == AF_UNIX ? local->sun_path : nullptr,
                                      listener);
}

/* Accepting. */

typedef struct acceptor {
    source source;
    cay_claim *claim;
    descriptor *listener;
    cay_accepted *accepted;
    uint64_t job_id;
    bool is_failing; /* `accepted` has had an error, and no connection has come since */
} acceptor;

/* Whether the error concerns one connection, which is gone, rather than the listener. */
static bool is_transient(int error) {
    return error == EAGAIN || error == EINTR || error == ECONNABORTED || error == EPROTO ||
           error == ENETUNREACH || error == EHOSTUNREACH;
}

static cay_status report_accept_error(int error, const descriptor *listener) {
    return io_error(error, "cay_accept: cannot accept on descriptor %d", listener->fd);
}

/* The listener stays readable, so it is not polled until the retry. */
static void back_off(isolate *self, acceptor *own, cay_status status) {
    source_set_events(self, &own->source, 0);
    task_set_deadline(self, &own->source.task, deadline_after(ACCEPT_RETRY_DELAY));
    if (own->is_failing) return;
    own->is_failing = true;
    own->accepted(status, nullptr, own->source.task.context);
}

static void deliver_connection(isolate *self, acceptor *own, int fd) {
    uint64_t id = own->source.task.id;
    own->is_failing = false;
    ISOLATE_NAME_CALLBACK(self, own->accepted);
    cay_resource *connection = nullptr;
    cay_status status = descriptor_create_resource(
        fd, (fd_traits){.kind = FD_SOCKET, .has_records = own->listener->traits.has_records},
        nullptr, &connection);
    /* That allocated, so the soft-limit callback may have cancelled the task. */
    if (task_find(self, id))
        own->accepted(status, connection, own->source.task.context);
    else if (connection)
        cay_dispose(connection);
}

static void accept_connections(void *context) {
    isolate *self = current_isolate;
    acceptor *own = context;
    uint64_t id = own->source.task.id;
    int listener_fd = own->listener->fd;
    /* With no descriptor free, accept4 fails whether or not a client waits. Only the first attempt
     * knows that one does. */
    int fd = OPEN_DESCRIPTOR(accept4(listener_fd, nullptr, nullptr, SOCKET_FLAGS));
    if (fd < 0 && !is_transient(errno))
        back_off(self, own, report_accept_error(errno, own->listener));
    for (int count = 1; fd >= 0; count++) {
        deliver_connection(self, own, fd);
        if (count == ACCEPTS_PER_POLL || !task_find(self, id) || !source_may_continue(self)) return;
        fd = fd_move_above_stdio(accept4(listener_fd, nullptr, nullptr, SOCKET_FLAGS));
    }
}

/* accept4 on an adopted, blocking listener waits if another process takes the connection first, so
 * it runs on an I/O thread. */
typedef struct accept_job {
    io_job job;
    cay_claim *claim;
    descriptor *listener;
    int fd;
} accept_job;

static cay_status run_accept_job(io_job *job) {
    accept_job *own = (accept_job *)job;
    descriptor *listener = own->listener;
    if (exchange(&listener->is_accepting, true)) return CAY_OK;
    int error = EAGAIN;
    if (fd_is_ready(listener->fd, POLLIN)) {
        own->fd = fd_move_above_stdio(accept4(listener->fd, nullptr, nullptr, SOCKET_FLAGS));
        error = errno;
    }
    store_release(&listener->is_accepting, false);
    return own->fd >= 0 || is_transient(error) ? CAY_OK : report_accept_error(error, listener);
}

static void finish_accept_job(isolate *self, task *owner, io_job *job, cay_status status) {
    acceptor *own = (acceptor *)owner;
    int fd = ((accept_job *)job)->fd;
    ((accept_job *)job)->fd = -1;
    if (status) {
        back_off(self, own, status);
        return;
    }
    source_set_events(self, &own->source, CAY_READABLE);
    if (fd >= 0) deliver_connection(self, own, fd);
}

static void destroy_accept_job(io_job *job) {
    fd_close(((accept_job *)job)->fd);
    cay_claim_release(((accept_job *)job)->claim);
}

static const io_job_kind accept_job_kind = {.pool = IO_POOL_NETWORK,
                                            .run = run_accept_job,
                                            .finish = finish_accept_job,
                                            .destroy = destroy_accept_job};

static void start_accept_job(void *context) {
    isolate *self = current_isolate;
    acceptor *own = context;
    source_set_events(self, &own->source, 0);
    accept_job *job = io_job_new(&accept_job_kind, sizeof *job);
    if (job) {
        job->claim = claim_retain(own->claim);
        job->listener = own->listener;
        job->fd = -1;
    }
    cay_status status =
        job ? io_job_start(self, &job->job, &own->source.task, &own->job_id) : CAY_NO_MEMORY;
    if (status) back_off(self, own, status);
}

static void on_listener_ready(isolate *self, source *target, int) {
    bool is_blocking = ((acceptor *)target)->listener->traits.is_blocking;
    isolate_call(self, is_blocking ? start_accept_job : accept_connections, target);
}

static void retry_accepting(isolate *self, task *due) {
    task_set_deadline(self, due, CAY_FOREVER);
    source_set_events(self, (source *)due, CAY_READABLE);
}

static void cancel_acceptor(isolate *self, task *pending) {
    source_close(self, pending);
    io_job_cancel(self, ((acceptor *)pending)->job_id);
    cay_claim_release(((acceptor *)pending)->claim);
}

static const source_kind acceptor_kind = {.task = {.cancel = cancel_acceptor,
                                                   .tick = retry_accepting,
                                                   .on_fork = task_free,
                                                   .ends_on_stop = true},
                                          .ready = on_listener_ready};

cay_status cay_accept(const cay_resource *listener, cay_accepted *accepted, void *context,
                      cay_task *handle) {
    isolate *self = ISOLATE_OR_ABORT();
    if (!accepted) return NULL_ARGUMENT(accepted);
    descriptor *entry;
    int fd;
    cay_status status = descriptor_find(__func__, listener, &entry, &fd);
    if (status) return status;
    if (entry->traits.kind != FD_LISTENER)
        return error_set(CAY_INVALID, "cay_accept: `listener` (descriptor %d) does not listen", fd);
    source *created;
    status = source_new(self, &acceptor_kind, sizeof(acceptor), context, &created);
    if (status) return status;
    acceptor *own = (acceptor *)created;
    own->claim = cay_claim_new(listener);
    own->listener = entry;
    own->accepted = accepted;
    status = source_use_descriptor(self, created, fd, entry->traits.is_blocking);
    if (status) {
        task_free(self, &created->task);
        return status;
    }
    source_set_events(self, created, CAY_READABLE);
    return task_return_handle(&created->task, handle);
}
