/* Get-or-spawn by name, and the sends and calls that retry it. */
#include "isolate/stop.h"
#include "isolate/task/call.h"
#include "runtime/registry.h"
#include "runtime/spawn.h"

/* An isolate that ends as soon as it starts would otherwise be spawned for ever. */
enum { MAX_SPAWNS_PER_SEND = 16 };

/* The start of an isolate whose predecessor is still stopping. */
CAY_RECORD(cay_succession, CAY_REF(void, message), CAY_FIELD(uint64_t, entry),
           CAY_FIELD(cay_port, predecessor));

static void call_entry(cay_status, void *, void *context) {
    const cay_succession *succession = context;
    isolate *self = current_isolate;
    self->defers_stop = false;
    self->stop_pending = self->stopping;
    ((cay_entry *)(uintptr_t)succession->entry)(succession->message);
}

/* Unlike a watch, it keeps a stopping isolate alive, whose inbox may hold messages. */
static const task_kind succession_kind = {};

static void await_predecessor(void *message) {
    isolate *self = current_isolate;
    task *pending;
    cay_status status =
        task_new(self, &succession_kind, sizeof *pending, call_entry, message, &pending);
    if (!status)
        status = task_await(self, pending, ((cay_succession *)message)->predecessor, PORT_OBSERVE);
    if (status) isolate_fail(self, status);
    self->defers_stop = true;
    self->stop_pending = false;
}

typedef struct named_target {
    const char *name;
    cay_entry *entry;
    const cay_isolate_options *options;
    const void *message;
    bool passes_name; /* in place of `message` */
    unsigned spawn_count;
    cay_port port;
} named_target;

static bool is_stopping(cay_port inbox) {
    port *locked = port_kind_of(inbox) == PORT_INBOX ? port_find(inbox) : nullptr;
    if (locked) port_unlock(locked);
    return locked;
}

static cay_status spawn_named(isolate *self, named_target *target, cay_port predecessor) {
    cay_isolate_options options = target->options ? *target->options : (cay_isolate_options){};
    if (!options.name) options.name = target->name;
    spawn_request request = {.entry = target->entry,
                             .message = target->passes_name ? cay_string_format("%s", target->name)
                                                            : target->message,
                             .options = &options,
                             .bound_name = target->name,
                             .expected_binding = &predecessor,
                             .is_shared = true};
    if (is_stopping(predecessor)) {
        if (!heap_accepts(self->heap, request.message))
            return message_reject(self->heap, request.message);
        cay_succession *succession = cay_new(cay_succession);
        cay_set(succession, message, (void *)request.message);
        succession->entry = (uintptr_t)request.entry;
        succession->predecessor = predecessor;
        request.entry = await_predecessor;
        request.message = succession;
    }
    return spawn_isolate_member(self, &request, &target->port);
}

static cay_status resolve_target(isolate *self, const char *function, named_target *target) {
    if (!target->name || !target->entry)
        return error_set(CAY_INVALID, "%s: `%s` is NULL", function,
                         target->name ? "entry" : "name");
    for (;;) {
        target->port = registry_find(target->name);
        if (isolate_can_send_to(self, target->port)) return CAY_OK;
        if (target->spawn_count == MAX_SPAWNS_PER_SEND)
            return error_set(CAY_CLOSED,
                             "%s: isolate \"%s\" ended %d times before it could be sent to",
                             function, target->name, MAX_SPAWNS_PER_SEND);
        cay_status status = spawn_named(self, target, target->port);
        target->spawn_count += !status;
        if (status != CAY_EXISTS) return status;
    }
}

/* A proxy may report CAY_CLOSED while it stays open. */
static bool should_retry(const isolate *self, const named_target *target, cay_status status) {
    return status == CAY_CLOSED && !isolate_can_send_to(self, target->port);
}

cay_status cay_get_or_spawn(const char *name, cay_entry *entry, const void *message,
                            const cay_isolate_options *options, cay_port *result) {
    isolate *self = ISOLATE_OR_ABORT();
    if (!result) return NULL_ARGUMENT(port);
    named_target target = {name, entry, options, .message = message};
    cay_status status = resolve_target(self, __func__, &target);
    *result = status ? (cay_port){} : target.port;
    return status;
}

cay_status cay_send_named(const char *name, cay_entry *entry, const cay_isolate_options *options,
                          const void *message) {
    isolate *self = ISOLATE_OR_ABORT();
    for (named_target target = {name, entry, options, .passes_name = true};;) {
        cay_status status = resolve_target(self, __func__, &target);
        if (status) return status;
        status = cay_send(target.port, message);
        if (!should_retry(self, &target, status)) return status;
    }
}

cay_status cay_call_named(const char *name, cay_entry *entry, const cay_isolate_options *options,
                          const void *body, uint64_t timeout, cay_done *done, void *context,
                          cay_task *handle) {
    isolate *self = ISOLATE_OR_ABORT();
    for (named_target target = {name, entry, options, .passes_name = true};;) {
        cay_status status = resolve_target(self, __func__, &target);
        if (status) return status;
        status = cay_call(target.port, body, timeout, done, context, handle);
        if (!should_retry(self, &target, status)) return status;
    }
}

cay_status cay_call_named_wait(const char *name, cay_entry *entry,
                               const cay_isolate_options *options, const void *body,
                               uint64_t timeout, void **reply) {
    isolate *self = ISOLATE_OR_ABORT();
    if (reply) *reply = nullptr;
    uint64_t deadline = deadline_after(timeout);
    for (named_target target = {name, entry, options, .passes_name = true};;) {
        cay_status status = resolve_target(self, __func__, &target);
        if (status) return status;
        bool was_sent;
        status = call_blocking(self, __func__, target.port, body, deadline, reply, &was_sent);
        if (was_sent || !should_retry(self, &target, status)) return status;
    }
}
