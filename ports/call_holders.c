/* Adds and removes the holders of calls.
 *
 * Whoever takes a holder out of its call's list, under the reply port's lock, then unlinks it from
 * its port and frees it. The embedded first holder is unlinked only when the call is freed, because
 * the slot may be reused as soon as that lock is released. */
#include "ports/call_holders.h"

#include "ports/lock.h"

/* Bounds the cost of forwarding a request to many ports. A sender that is not found stays a holder.
 */
enum { MAX_SEARCHED_HOLDERS = 64 };

typedef struct release_event {
    completion completion;
    cay_port reply;
    call_holder *holder; /* valid while the call is pending, as only this event removes it */
} release_event;

static call_holder *holder_of(list_node *reply_link) {
    return reply_link ? LIST_ITEM(reply_link, call_holder, reply_link) : nullptr;
}

static void unlink_from_port(call_holder *holder) {
    port *locked = port_find_any(holder->port);
    if (!locked) return;
    if (holder->port_link.next) compact_list_remove(&locked->call_holders, &holder->port_link);
    port_unlock(locked);
}

void call_holders_free(reply_state *state) {
    for (call_holder *holder; (holder = holder_of(compact_list_pop_first(&state->holders)));) {
        if (holder == &state->first_holder) continue;
        unlink_from_port(holder);
        free(holder);
    }
    if (state->first_holder.port.id) unlink_from_port(&state->first_holder);
}

/* Takes the holder out of the call, and unlocks the reply port. If that was the last holder and one
 * has ended, the call fails. Returns the holder if it must be freed. */
static call_holder *detach_holder(port *reply, call_holder *holder, completion_list *failed) {
    reply_state *state = reply_get_state(reply);
    compact_list_remove(&state->holders, &holder->reply_link);
    bool is_embedded = holder == &state->first_holder;
    if (!state->holders.first && state->completion.result.status)
        reply_end(reply, failed);
    else
        port_unlock(reply);
    return is_embedded ? nullptr : holder;
}

static void remove_holder(cay_port reply, cay_port holder_port) {
    port *locked = holder_port.id ? reply_find(reply) : nullptr;
    if (!locked) return;
    const compact_list *holders = &reply_get_state(locked)->holders;
    list_node *link = holders->first;
    while (link && (holder_of(link)->port.id != holder_port.id || !holder_of(link)->reply.id))
        link = compact_list_get_next(holders, link);
    if (!link) {
        port_unlock(locked);
        return;
    }
    completion_list failed = {};
    call_holder *holder = detach_holder(locked, holder_of(link), &failed);
    if (holder) unlink_from_port(holder);
    free(holder);
    completions_post_as_set(&failed);
}

static cay_port find_held_port(const reply_state *state, const waker *owner) {
    list_node *link = state->holders.first;
    for (int i = 0; link && i < MAX_SEARCHED_HOLDERS; i++) {
        if (holder_of(link)->owner == owner) return holder_of(link)->port;
        link = compact_list_get_next(&state->holders, link);
    }
    return (cay_port){};
}

/* A request in the reply to another call is held by that call's caller. */
static cay_port resolve_destination(cay_port destination) {
    port *locked = reply_find(destination);
    if (!locked) return port_kind_of(destination) == PORT_REPLY ? (cay_port){} : destination;
    cay_port caller = reply_get_state(locked)->caller;
    port_unlock(locked);
    return caller;
}

cay_status call_begin_transfer(message_attachment *request, cay_port destination,
                               request_sender sender) {
    request->old_holder = request->new_holder = (cay_port){};
    if (port_kind_of(request->reply) != PORT_REPLY) return CAY_OK;
    destination = resolve_destination(destination);
    port *target = port_find(destination);
    if (!target) return CAY_OK;
    port *reply = port_find(request->reply);
    reply_state *state = reply ? reply_get_state(reply) : nullptr;
    bool is_first = state && !state->first_holder.port.id;
    call_holder *holder = !state     ? nullptr
                          : is_first ? &state->first_holder
                                     : malloc(sizeof *holder);
    if (holder) {
        request->old_holder = find_held_port(state, sender.waker);
        request->new_holder = destination;
        *holder = (call_holder){.port = destination,
                                .reply = request->reply,
                                .owner = port_kind_of(destination) == PORT_PROXY ? nullptr
                                                                                 : target->waker,
                                .forwarder = state->holders.first ? sender.inbox : (cay_port){}};
        compact_list_prepend(&state->holders, &holder->reply_link);
        compact_list_append(&target->call_holders, &holder->port_link);
    }
    if (reply) port_unlock(reply);
    port_unlock(target);
    return holder || !reply
               ? CAY_OK
               : error_set(CAY_NO_MEMORY, "cannot allocate the state of a forwarded call");
}

void call_end_transfer(const message_attachment *request, bool was_sent) {
    remove_holder(request->reply, was_sent ? request->old_holder : request->new_holder);
}

static void end_transfers(const pending_message *message, size_t count, bool was_sent) {
    for (size_t i = 0; i < count; i++)
        if (!message_get_attachment(message, i)->shared)
            call_end_transfer(message_get_attachment(message, i), was_sent);
}

cay_status calls_begin_transfer(pending_message *message, cay_port destination,
                                request_sender sender) {
    for (size_t i = 0; i < message_count_attachments(message); i++) {
        message_attachment *request = &VECTOR_ITEMS(&message->attachments, message_attachment)[i];
        cay_status status =
            request->shared ? CAY_OK : call_begin_transfer(request, destination, sender);
        if (!status) continue;
        end_transfers(message, i, false);
        return status;
    }
    return CAY_OK;
}

void calls_end_transfer(const pending_message *message, bool was_sent) {
    end_transfers(message, message_count_attachments(message), was_sent);
}

void calls_mark_escaped(const pending_message *message) {
    for (size_t i = 0; i < message_count_attachments(message); i++) {
        port *reply = reply_find(message_get_attachment(message, i)->reply);
        if (!reply) continue;
        reply_get_state(reply)->has_escaped = true;
        port_unlock(reply);
    }
}

cay_port call_get_holder(cay_port reply) {
    port *locked = reply_find(reply);
    if (!locked) return (cay_port){};
    const reply_state *state = reply_get_state(locked);
    list_node *link = state->holders.first;
    cay_port holder =
        link && link->next == link && !state->has_escaped ? holder_of(link)->port : (cay_port){};
    port_unlock(locked);
    return holder;
}

bool port_holds_pending_call(port *self) {
    bool is_held = false;
    port_lock(self);
    for (list_node *link = self->call_holders.first; link && !is_held;
         link = compact_list_get_next(&self->call_holders, link)) {
        const call_holder *holder = LIST_ITEM(link, call_holder, port_link);
        port *reply = port_find(holder->reply);
        is_held = reply && holder->reply_link.next;
        if (reply) port_unlock(reply);
    }
    port_unlock(self);
    return is_held;
}

static void finalize_release(completion *event) {
    const release_event *release = (release_event *)event;
    port *reply = reply_find(release->reply);
    if (!reply) return;
    completion_list failed = {};
    free(detach_holder(reply, release->holder, &failed));
    completions_post_as_set(&failed);
}

bool call_is_release_event(const completion *event) { return event->finalize == finalize_release; }

/* Returns false if memory is short. */
static bool defer_release(call_holder *holder, completion_list *releases) {
    release_event *release = malloc(sizeof *release);
    if (!release) return false;
    *release = (release_event){
        {.finalize = finalize_release, .port = holder->forwarder}, holder->reply, holder};
    holder->owner = nullptr;
    holder->reply = (cay_port){};
    compact_list_append(releases, &release->completion.waiting);
    return true;
}

void call_holders_end(port *self, cay_status status, const char *detail, bool is_clean,
                      completion_list *failed, completion_list *releases) {
    for (list_node *link; (link = compact_list_pop_first(&self->call_holders));) {
        call_holder *holder = LIST_ITEM(link, call_holder, port_link);
        port *reply = port_find(holder->reply);
        if (!reply) continue;
        if (!holder->reply_link.next) {
            port_unlock(reply);
            continue;
        }
        task_result *result = &reply_get_state(reply)->completion.result;
        task_result_clear(result);
        *result = task_result_new(status, detail);
        if (is_clean && holder->forwarder.id && defer_release(holder, releases))
            port_unlock(reply);
        else
            free(detach_holder(reply, holder, failed));
    }
}
