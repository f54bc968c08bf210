/* Validates the arguments of the public calls, and executes them on the gateway. */
#include "extensions/nats/commands.h"

#include "extensions/cbor/type_set.h"
#include "extensions/nats/state.h"

typedef enum command_kind {
    COMMAND_ALLOW,
    COMMAND_EXPORT,
    COMMAND_UNEXPORT,
    COMMAND_LOOKUP,
    COMMAND_LOOKUP_ONE
} command_kind;

CAY_RECORD(cay_nats_command, CAY_FIELD(command_kind, kind), CAY_REF(cay_string, name),
           CAY_FIELD(cay_port, port), CAY_FIELD(bool, is_shared), CAY_FIELD(uint64_t, timeout),
           CAY_RAW(const cay_type *, type));

/* Both return nullptr after setting the detail of a CAY_INVALID. */

static cay_nats_command *create_command(const char *call, const cay_nats *nats, command_kind kind) {
    if (!nats || !cay_self().id) {
        (void)cay_proxy_error(CAY_INVALID, "%s: %s", call,
                              nats ? "this thread is no isolate; use cay_run or cay_attach"
                                   : "`nats` is NULL");
        return nullptr;
    }
    cay_nats_command *command = cay_new(cay_nats_command);
    command->kind = kind;
    return command;
}

static cay_nats_command *create_name_command(const char *call, const cay_nats *nats,
                                             command_kind kind, const char *name) {
    cay_nats_command *command = create_command(call, nats, kind);
    if (!command) return nullptr;
    if (!name || !*name || strnlen(name, CAY_NATS_MAX_NAME_BYTES + 1) > CAY_NATS_MAX_NAME_BYTES) {
        (void)cay_proxy_error(CAY_INVALID, "%s: `name` must have 1 to %d bytes, and has %zu", call,
                              CAY_NATS_MAX_NAME_BYTES, name ? strlen(name) : 0);
        return nullptr;
    }
    cay_set(command, name, cay_string_new(name));
    return command;
}

cay_status cay_nats_allow(cay_nats *nats, const cay_type *type) {
    cay_nats_command *command = create_command(__func__, nats, COMMAND_ALLOW);
    if (!command) return CAY_INVALID;
    command->type = type;
    cay_status status = cay_call_wait(nats->control, command, CAY_FOREVER, nullptr);
    return status ? cay_proxy_error(status, "%s: %s", __func__, cay_error_detail()) : CAY_OK;
}

cay_status cay_nats_export(cay_nats *nats, const char *name, cay_port port,
                           const cay_nats_export_options *options) {
    cay_nats_command *command = create_name_command(__func__, nats, COMMAND_EXPORT, name);
    if (!command) return CAY_INVALID;
    if (!port.id) return cay_proxy_error(CAY_INVALID, "%s: `port` is the zero port", __func__);
    command->port = port;
    command->is_shared = options && options->shared;
    return cay_call_wait(nats->control, command, CAY_FOREVER, nullptr);
}

cay_status cay_nats_unexport(cay_nats *nats, const char *name) {
    cay_nats_command *command = create_name_command(__func__, nats, COMMAND_UNEXPORT, name);
    return command ? cay_call_wait(nats->control, command, CAY_FOREVER, nullptr) : CAY_INVALID;
}

static cay_status wait_for_lookup(const char *call, cay_nats *nats, command_kind kind,
                                  const char *name, uint64_t timeout, cay_port *port) {
    if (!port) return cay_proxy_error(CAY_INVALID, "%s: `port` is NULL", call);
    *port = (cay_port){};
    cay_nats_command *command = create_name_command(call, nats, kind, name);
    if (!command) return CAY_INVALID;
    command->timeout = timeout;
    void *result;
    cay_status status = cay_call_wait(nats->control, command, CAY_FOREVER, &result);
    if (status) return cay_proxy_error(status, "%s: %s", call, cay_error_detail());
    *port = ((cay_nats_found *)result)->port;
    return CAY_OK;
}

cay_status cay_nats_lookup(cay_nats *nats, const char *name, uint64_t timeout, cay_port *port) {
    return wait_for_lookup(__func__, nats, COMMAND_LOOKUP, name, timeout, port);
}

cay_status cay_nats_lookup_one(cay_nats *nats, const char *name, uint64_t timeout, cay_port *port) {
    return wait_for_lookup(__func__, nats, COMMAND_LOOKUP_ONE, name, timeout, port);
}

cay_status cay_nats_find(cay_nats *nats, const char *name, uint64_t timeout, cay_done *done,
                         void *context, cay_task *task) {
    cay_nats_command *command = create_name_command(__func__, nats, COMMAND_LOOKUP, name);
    if (!command) return CAY_INVALID;
    command->timeout = timeout;
    return cay_call(nats->control, command, CAY_FOREVER, done, context, task);
}

static cay_status dispatch_command(cay_nats *nats, const cay_nats_command *command,
                                   cay_port reply_port) {
    if (nats->is_closing) return cay_proxy_error(CAY_CLOSED, "the connection is closing");
    cay_status status;
    switch (command->kind) {
    case COMMAND_ALLOW: status = type_set_add(&nats->codec.allowed_types, command->type); break;
    case COMMAND_UNEXPORT: status = name_unexport(nats, cay_chars(command->name)); break;
    case COMMAND_EXPORT:
        return name_export(nats, cay_chars(command->name), command->port, command->is_shared,
                           reply_port);
    default:
        return lookup_start(nats, cay_chars(command->name), command->timeout,
                            command->kind == COMMAND_LOOKUP, reply_port);
    }
    return status ? status : cay_send(reply_port, NULL);
}

void command_execute(cay_nats *nats, const cay_request *request) {
    cay_status status = dispatch_command(nats, request->body, request->reply);
    if (status) cay_proxy_fail_call(request->reply, status, cay_error_detail());
}
