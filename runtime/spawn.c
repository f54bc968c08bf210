/* cay_spawn, and the life of an isolate on a thread of its own. */
#include "runtime/spawn.h"

#include "base/hash.h"
#include "isolate/lifecycle.h"
#include "isolate/run_loop.h"
#include "isolate/task/send.h"
#include "runtime/isolate_group.h"
#include "runtime/registry.h"
#include "runtime/scheduler/lightweight.h"

static void run_on_thread(void *context) {
    isolate_member *self = context;
    isolate *own = &self->isolate;
    isolate_enter(own, __builtin_frame_address(0));
    if (member_call_entry(self)) isolate_run(own);

    isolate_close(own);
    isolate_leave(own);
    if (self->worker) ((thread_member *)self)->retire(self);
    member_publish_exit(self);
    member_free(self);
}

cay_status member_start(isolate_member *self, size_t stack_size) {
    cay_status status = threads_run(&self->group->threads, stack_size, run_on_thread, self);
    if (status) member_abandon(self);
    return status;
}

/* All that must precede the start of a child that has joined the group. */
static inline cay_status prepare_child(isolate_member *child, const spawn_request *request) {
    child->entry = request->entry;
    store_relaxed(&child->entry_tag, (uint16_t)hash_fold((uintptr_t)request->entry, HASH_ODD_A));
    if (request->is_shared) member_move_to_top(child);
    if (request->stop_order && *request->stop_order)
        member_restore_order(child, *request->stop_order, request->neighbor);
    else if (request->stop_order)
        *request->stop_order = child->started_at;
    if (!request->bound_name) return CAY_OK;
    return registry_bind(request->bound_name, child->isolate.inbox, request->expected_binding,
                         &child->name_hash);
}

cay_status spawn_isolate_member(isolate *self, const spawn_request *request, cay_port *spawned) {
    const cay_isolate_options *options = request->options;
    pending_message message;
    owned_message *packed;
    cay_status status = isolate_check_open(self);
    if (!status) status = owned_message_prepare(self->heap, request->message, &message, &packed);
    if (status) return status;

    isolate_member *parent = member_of(self), *child;
    cay_port inbox = {};
    bool lightweight = lightweight_is_requested(options);
    status = lightweight ? lightweight_new(parent, options, &child)
                         : member_new(parent->group, parent, options, nullptr, &child);
    if (!status) {
        child->message = packed;
        inbox = child->isolate.inbox;
        status = calls_begin_transfer(&message, inbox, isolate_as_sender(self));
        if (!status && (status = prepare_child(child, request)))
            calls_end_transfer(&message, false);
        if (status) member_abandon(child);
    }
    if (!status) {
        if (lightweight)
            lightweight_start(child);
        else
            status = member_start(child, options->stack_size);
        calls_end_transfer(&message, !status);
    }
    if (status) {
        owned_message_abandon(packed, &message);
        return status;
    }
    message_commit(&message);
    self->expects_reply = true;
    if (spawned) *spawned = inbox;
    return CAY_OK;
}

cay_status cay_spawn(cay_entry *entry, const void *message, const cay_isolate_options *options,
                     cay_port *spawned) {
    isolate *self = ISOLATE_OR_ABORT();
    static const cay_isolate_options defaults;
    if (!entry) return NULL_ARGUMENT(entry);
    spawn_request request = {entry, message, .options = options ? options : &defaults};
    return spawn_isolate_member(self, &request, spawned);
}
