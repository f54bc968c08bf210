/* Connecting to an address, or to the addresses of a host name in staggered attempts (RFC 8305). */
#include "isolate/io/descriptor.h"
#include "isolate/io/fork.h"
#include "isolate/io/resolver.h"
#include "isolate/io/socket.h"
#include "isolate/io/source.h"
#include <stdlib.h>
#include <string.h>

constexpr uint64_t ATTEMPT_DELAY = CAY_MS(250);

/* The user's task. While it is pending, it has a resolver job or an attempt. */
typedef struct connector {
    task task;
    uint64_t job_id;
    socket_address *addresses; /* of a host name */
    size_t address_count, next_index;
    LIST_HEAD(, connect_attempt) attempts;
    char address_text[];
} connector;

typedef struct connect_attempt {
    source source;
    connector *owner;
    LIST_ENTRY(connect_attempt) link;
    int fd; /* -1 once a resource has it */
    socket_address address;
} connect_attempt;

static const source_kind attempt_kind;

static cay_status report_connect_error(int error, const socket_address *address) {
    char text[ADDRESS_TEXT_BYTES];
    cay_status status =
        io_error(error, "cay_connect: cannot connect to %s", address_format(address, text));
    /* A Unix socket has no listener or a full backlog, or this host lacks the address family. */
    bool is_unreachable =
        error == ENOENT || error == EAGAIN || error == EADDRNOTAVAIL || error == EAFNOSUPPORT;
    return is_unreachable ? CAY_DISCONNECTED : status;
}

/* `*is_refused` tells an error of the connection from a lack of resources. */
static cay_status start_attempt(isolate *self, connector *owner, const socket_address *address,
                                bool *is_refused) {
    source *created;
    *is_refused = false;
    cay_status status = source_new(self, &attempt_kind, sizeof(connect_attempt), nullptr, &created);
    if (status) return status;
    connect_attempt *attempt = (connect_attempt *)created;
    task_keep_alive(self, &created->task, false);
    attempt->owner = owner;
    attempt->address = *address;
    LIST_INSERT_HEAD(&owner->attempts, attempt, link);
    attempt->fd = socket_open(address);
    if (attempt->fd < 0) {
        status = report_connect_error(errno, address);
        *is_refused = status == CAY_DISCONNECTED;
    } else if (connect(attempt->fd, &address->any, address->length) && errno != EINPROGRESS) {
        status = report_connect_error(errno, address);
        *is_refused = true;
    } else {
        status = source_use_descriptor(self, created, attempt->fd, false);
    }
    if (status) {
        task_free(self, &created->task);
        return status;
    }
    source_set_events(self, created, CAY_WRITABLE);
    if (owner->next_index < owner->address_count)
        task_set_deadline(self, &created->task, deadline_after(ATTEMPT_DELAY));
    return CAY_OK;
}

/* If no attempt is left, the task fails with the last error: `status`, or a later one. */
static void start_next_attempt(isolate *self, connector *owner, cay_status status) {
    while (owner->next_index < owner->address_count) {
        bool is_refused;
        status = start_attempt(self, owner, &owner->addresses[owner->next_index++], &is_refused);
        if (!status) return;
    }
    if (LIST_EMPTY(&owner->attempts)) io_task_fail(self, &owner->task, status);
}

static cay_status create_connection(void *fd, void **value) {
    return descriptor_create_resource(*(int *)fd, (fd_traits){.kind = FD_SOCKET}, nullptr,
                                      (cay_resource **)value);
}

static void finish_attempt(void *context) {
    isolate *self = current_isolate;
    connect_attempt *attempt = context;
    connector *owner = attempt->owner;
    socket_address address = attempt->address;
    int fd = attempt->fd, error = 0;
    getsockopt(fd, SOL_SOCKET, SO_ERROR, &error, &(socklen_t){sizeof error});
    if (!error) attempt->fd = -1;
    task_free(self, &attempt->source.task);
    if (error)
        start_next_attempt(self, owner, report_connect_error(error, &address));
    else
        io_task_complete(self, &owner->task, create_connection, &fd);
}

static void on_attempt_ready(isolate *self, source *target, int) {
    isolate_call(self, finish_attempt, target);
}

static void on_attempt_delay(isolate *self, task *due) {
    task_set_deadline(self, due, CAY_FOREVER);
    start_next_attempt(self, ((connect_attempt *)due)->owner, CAY_TIMED_OUT);
}

static void cancel_attempt(isolate *self, task *pending) {
    connect_attempt *attempt = (connect_attempt *)pending;
    source_close(self, pending);
    fd_close(attempt->fd);
    LIST_REMOVE(attempt, link);
}

static const source_kind attempt_kind = {
    .task = {.cancel = cancel_attempt, .tick = on_attempt_delay}, .ready = on_attempt_ready};

static void finish_resolving(isolate *self, task *pending, io_job *job, cay_status status) {
    connector *owner = (connector *)pending;
    resolver_job *resolved = (resolver_job *)job;
    owner->addresses = resolved->addresses;
    owner->address_count = resolved->address_count;
    resolved->addresses = nullptr;
    start_next_attempt(self, owner, status);
}

static const io_job_kind resolve_kind = {.pool = IO_POOL_NETWORK,
                                         .run = resolver_job_run,
                                         .finish = finish_resolving,
                                         .destroy = resolver_job_destroy};

static void cancel_connector(isolate *self, task *pending) {
    connector *owner = (connector *)pending;
    io_job_cancel(self, owner->job_id);
    while (!LIST_EMPTY(&owner->attempts))
        task_free(self, &LIST_FIRST(&owner->attempts)->source.task);
    free(owner->addresses);
}

static void on_timeout(isolate *self, task *due) {
    const connector *owner = (connector *)due;
    io_task_fail(self, due,
                 error_set(CAY_TIMED_OUT, "cay_connect: `timeout` expired while %s \"%.180s\"",
                           LIST_EMPTY(&owner->attempts) ? "resolving" : "connecting to",
                           owner->address_text));
}

static const task_kind connector_kind = {.on_deadline = on_timeout,
                                         .cancel = cancel_connector,
                                         .on_fork = io_task_fail_after_fork,
                                         .category = TASK_JOB};

cay_status cay_connect(const char *address, uint64_t timeout, cay_done *done, void *context,
                       cay_task *handle) {
    isolate *self = ISOLATE_OR_ABORT();
    if (!done) return NULL_ARGUMENT(done);
    socket_endpoint endpoint;
    task *created;
    cay_status status = address_parse(__func__, address, &endpoint);
    if (!status)
        status = task_new(self, &connector_kind, sizeof(connector) + strlen(address) + 1, done,
                          context, &created);
    if (status) return status;
    connector *owner = (connector *)created;
    memcpy(owner->address_text, address, strlen(address) + 1);
    task_set_deadline(self, created, deadline_after(timeout));
    bool is_refused = false;
    if (endpoint.host[0]) {
        resolver_job *job = resolver_job_new(&resolve_kind, __func__, &endpoint);
        status = job ? io_job_start(self, &job->job, created, &owner->job_id) : CAY_NO_MEMORY;
    } else {
        status = start_attempt(self, owner, &endpoint.address, &is_refused);
    }
    if (is_refused) {
        io_task_fail(self, created, status);
    } else if (status) {
        task_free(self, created);
        return status;
    }
    return task_return_handle(created, handle);
}
