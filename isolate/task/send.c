/* Sending and posting, with and without waiting for a full port. */
#include "isolate/task/send.h"

#include "base/cpu.h"
#include "isolate/stop.h"
#include "isolate/task/blocking.h"
#include "ports/proxy.h"
#include <inttypes.h>

/* What is to be sent. It is packed again after a wait, during which the heap may collect. */
typedef struct payload {
    enum { PAYLOAD_VALUE, PAYLOAD_REQUEST, PAYLOAD_BYTES, PAYLOAD_BUFFER } form;
    const void *data;
    size_t size;
    cay_destroy_fn destroy;
    void *context;
} payload;

static inline cay_status push_image(cay_port to, const pending_message *message) {
    if (port_kind_of(to) == PORT_REPLY) return reply_push(to, message);
    cay_status status = port_push(to, message, false);
    if (likely(status != CAY_STOPPED)) return status;
    return isolate_is_descendant(current_isolate, to) ? port_push(to, message, true)
                                                      : port_report_closed();
}

[[gnu::noinline]] static cay_status push_with_requests(isolate *self, cay_port to,
                                                       pending_message *message) {
    if (!self || proxy_hook_depth) return push_image(to, message);
    cay_status status = calls_begin_transfer(message, to, isolate_as_sender(self));
    if (status) return status;
    status = push_image(to, message);
    calls_end_transfer(message, !status);
    return status;
}

/* Commits or abandons the message. */
static inline cay_status push_message(isolate *self, cay_port to, pending_message *message) {
    cay_status status = unlikely(message->has_attachments) ? push_with_requests(self, to, message)
                                                           : push_image(to, message);
    if (unlikely(status)) {
        message_abandon(message);
        return status;
    }
    message_commit(message);
    if (self) self->expects_reply = true;
    return CAY_OK;
}

[[gnu::noinline]] static cay_status send_to_proxy(isolate *self, cay_port to, const void *value) {
    heap *sender = self ? self->heap : nullptr;
    if (!heap_accepts(sender, value)) return message_reject(sender, value);
    if (!self) return proxy_send(to, value);
    const cay_request *request = proxy_hook_depth ? nullptr : cay_as(cay_request, value);
    message_attachment transfer = {.reply = request ? request->reply : (cay_port){}};
    cay_status status = call_begin_transfer(&transfer, to, isolate_as_sender(self));
    if (status) return status;
    self->failure.mask_depth++;
    status = proxy_send(to, value);
    self->failure.mask_depth--;
    call_end_transfer(&transfer, !status);
    return status;
}

/* A heap fragment is charged in whole blocks, and its queue entry adds a word. */
static void note_too_large(cay_port to, size_t object_bytes) {
    size_t block_count = (object_bytes + CAY_BLOCK_BYTES - 1) / CAY_BLOCK_BYTES;
    backpressure_note_rejected(to, block_count * CAY_BLOCK_BYTES + sizeof(uint64_t));
}

/* A sender that is going to wait stops copying as soon as the message cannot fit. */
[[gnu::noinline]] static cay_status pack_large(heap *sender, cay_port to, const void *value,
                                               bool will_wait, pending_message *message) {
    size_t max_bytes = will_wait ? backpressure_get_available_bytes(to) : SIZE_MAX;
    cay_status status = message_pack_large(sender, value, max_bytes, message);
    if (status == CAY_FULL) note_too_large(to, message->charged_bytes);
    return status;
}

static inline cay_status send_value(isolate *self, cay_port to, const void *value, bool will_wait) {
    if (unlikely(port_kind_of(to) == PORT_PROXY)) return send_to_proxy(self, to, value);
    if (trace_is_on()) trace_sending();
    heap *sender = self ? self->heap : nullptr;
    pending_message message;
    cay_status status = message_pack_small(sender, value, &message);
    if (unlikely(status == CAY_FULL))
        status = pack_large(sender, to, value, will_wait && !ports_find(self, to), &message);
    return unlikely(status) ? status : push_message(self, to, &message);
}

static cay_status send_payload(isolate *self, cay_port to, const payload *load, bool will_wait) {
    if (load->form <= PAYLOAD_REQUEST) return send_value(self, to, load->data, will_wait);
    const char *function = load->form == PAYLOAD_BYTES ? "cay_post_bytes" : "cay_post_buffer";
    if (!load->data && load->size)
        return error_set(CAY_INVALID, "%s: `data` is NULL, but `size` is %zu", function,
                         load->size);
    if (port_kind_of(to) == PORT_PROXY)
        return error_set(CAY_INVALID, "%s: `port` is a proxy, to which only integers can be posted",
                         function);
    if (will_wait && load->form == PAYLOAD_BYTES && load->size > FLAT_MESSAGE_MAX_BYTES &&
        !(self && ports_find(self, to)) && load->size > backpressure_get_available_bytes(to)) {
        note_too_large(to, load->size + sizeof(uint64_t));
        return CAY_FULL;
    }
    if (trace_is_on()) trace_sending();
    pending_message message;
    cay_status status = load->form == PAYLOAD_BYTES
                            ? message_pack_bytes(load->data, load->size, &message)
                            : message_pack_buffer((void *)load->data, load->size, load->destroy,
                                                  load->context, &message);
    return status ? status : push_message(self, to, &message);
}

/* Waiting. */

typedef struct writable_task {
    task task;
    cay_port port;
    uint64_t poll_interval;
    write_grant grant;
    write_grant *destination; /* of the grant: the field above, or a blocked sender's variable */
} writable_task;

static void move_grant(write_grant *destination, write_waiter *waiter) {
    *destination = waiter->grant;
    waiter->grant = (write_grant){};
}

static void take_grant(isolate *, task *pending, completion *event) {
    move_grant(((writable_task *)pending)->destination, (write_waiter *)event);
}

static void poll_port(isolate *self, task *pending) {
    writable_task *writable = (writable_task *)pending;
    writable->poll_interval = backpressure_poll(writable->port, writable->poll_interval);
    task_set_deadline(self, pending, deadline_after(writable->poll_interval));
}

static void call_back_with_grant(isolate *self, task *settled) {
    write_grant grant = ((writable_task *)settled)->grant;
    ((writable_task *)settled)->grant = (write_grant){};
    write_grant *previous = write_grant_activate(&grant);
    task_call_back(self, settled);
    write_grant_activate(previous);
    write_grant_release(&grant);
}

static void release_grant(isolate *, task *pending) {
    write_grant_release(&((writable_task *)pending)->grant);
}

static const task_kind writable_kind = {.on_completion = take_grant,
                                        .on_deadline = poll_port,
                                        .call_back = call_back_with_grant,
                                        .finalize = release_grant};

/* `grant` is nullptr for a task that is called back. Returns nullptr, with *status set, on failure.
 */
static task *await_writable(isolate *self, cay_port to, write_grant *grant, cay_done *done,
                            void *context, cay_status *status) {
    task *pending;
    *status = task_new(self, &writable_kind, sizeof(writable_task), done, context, &pending);
    if (*status) return nullptr;
    write_waiter *waiter = write_waiter_new(to, self->waker, pending->id);
    if (!waiter) {
        task_free(self, pending);
        *status = CAY_NO_MEMORY;
        return nullptr;
    }
    writable_task *writable = (writable_task *)pending;
    writable->port = to;
    writable->poll_interval = WRITE_GRANT_LIFETIME;
    writable->destination = grant ? grant : &writable->grant;
    waiter->covers_all_rejected = !grant;
    waiter->is_descendant = !port_is_open(to) && isolate_can_send_to(self, to);
    pending->waiter = &waiter->completion;
    port_await(to, PORT_WRITABLE, &waiter->completion);
    return pending;
}

static cay_status wait_on_plain_thread(cay_port to, uint64_t deadline, write_grant *grant) {
    waker *own = waker_new();
    if (!own) return CAY_NO_MEMORY;
    write_waiter *waiter = write_waiter_new(to, own, 0);
    if (!waiter) {
        waker_release(own);
        return CAY_NO_MEMORY;
    }
    port_await(to, PORT_WRITABLE, &waiter->completion);
    cpu_mark_busy();
    for (uint64_t interval = WRITE_GRANT_LIFETIME;
         !waker_has_events(own) && cay_now() < deadline;) {
        waker_prepare_park(own, WAKER_ON_FUTEX);
        if (!waker_has_events(own)) waker_park(own, min_u64(deadline, deadline_after(interval)));
        waker_cancel_park(own);
        if (!waker_has_events(own) && interval != CAY_FOREVER)
            interval = backpressure_poll(to, interval);
    }
    cpu_mark_idle();
    cay_status status = CAY_TIMED_OUT;
    if (waker_drain(&own->completions)) {
        status = task_result_report(&waiter->completion.result);
        move_grant(grant, waiter);
        completion_free(&waiter->completion);
    } else {
        port_remove_waiter(&waiter->completion); /* if it is being posted, the waker frees it */
    }
    waker_release(own);
    return status;
}

static cay_status wait_until_writable(isolate *self, cay_port to, const payload *load,
                                      uint64_t deadline, write_grant *grant) {
    if (!self || self->closed) return wait_on_plain_thread(to, deadline, grant);
    cay_status status;
    task *pending = await_writable(self, to, grant, nullptr, nullptr, &status);
    if (!pending) return status;
    wait_reason reason = load->form == PAYLOAD_REQUEST ? WAIT_TO_CALL : WAIT_TO_SEND;
    return task_wait_for_port(self, pending, to, reason, deadline, nullptr);
}

/* After the first CAY_FULL. */
static cay_status retry_send(isolate *self, cay_port to, const payload *load, uint64_t deadline) {
    if (self && ports_find(self, to)) return CAY_FULL;
    for (;;) {
        write_grant grant = {};
        cay_status status = wait_until_writable(self, to, load, deadline, &grant);
        /* Also at the deadline: the message may fit although the port is over half full. And a
         * stop fails all waiters, but its descendants may still send. */
        if (!status || status == CAY_TIMED_OUT ||
            (status == CAY_CLOSED && port_kind_of(to) <= PORT_INBOX &&
             isolate_can_send_to(self, to))) {
            write_grant *previous = write_grant_activate(&grant);
            status = send_payload(self, to, load, false);
            write_grant_activate(previous);
        }
        write_grant_release(&grant);
        if (status != CAY_FULL) return status;
        if (cay_now() >= deadline) {
            char target[PORT_DESCRIPTION_BYTES];
            wait_describe_target(to, target);
            return error_set(CAY_TIMED_OUT, "timed out sending to %s: the port stayed full",
                             target);
        }
    }
}

cay_status isolate_send_request(isolate *self, cay_port to, const cay_request *request,
                                uint64_t deadline) {
    cay_status status = send_value(self, to, request, true);
    if (likely(status != CAY_FULL)) return status;
    return retry_send(self, to, &(payload){.form = PAYLOAD_REQUEST, .data = request}, deadline);
}

/* A call that can block is a point at which a kill takes effect, even when it need not wait. */
static cay_status send_blocking(cay_port to, const payload *load, uint64_t timeout) {
    isolate *self = current_isolate;
    if (self && unlikely(load_relaxed(&self->waker->interrupt_flags))) cay_poll();
    cay_status status = send_payload(self, to, load, true);
    if (likely(status != CAY_FULL)) return status;
    status = retry_send(self, to, load, deadline_after(timeout));
    if (self && status) isolate_unwind_if_terminating(self);
    return status;
}

static cay_status post_payload(cay_port to, const payload *load, uint64_t timeout) {
    return timeout ? send_blocking(to, load, timeout)
                   : send_payload(current_isolate, to, load, false);
}

cay_status cay_send(cay_port to, const void *message) {
    return send_value(current_isolate, to, message, false);
}

cay_status cay_send_wait(cay_port to, const void *message, uint64_t timeout) {
    return send_blocking(to, &(payload){.data = message}, timeout);
}

cay_status cay_post_int(cay_port to, int64_t number, uint64_t timeout) {
    if (cay_to_int(cay_from_int(number)) != number)
        return error_set(CAY_OUT_OF_RANGE,
                         "cay_post_int: `number` (%" PRId64 ") does not fit in 63 bits", number);
    return post_payload(to, &(payload){.data = cay_from_int(number)}, timeout);
}

cay_status cay_post_bytes(cay_port to, const void *data, size_t size, uint64_t timeout) {
    return post_payload(to, &(payload){.form = PAYLOAD_BYTES, .data = data, .size = size}, timeout);
}

cay_status cay_post_buffer(cay_port to, void *data, size_t size, cay_destroy_fn destroy,
                           void *context, uint64_t timeout) {
    return post_payload(to, &(payload){PAYLOAD_BUFFER, data, size, destroy, context}, timeout);
}

cay_status cay_when_room(cay_port to, cay_done *done, void *context, cay_task *handle) {
    isolate *self = ISOLATE_OR_ABORT();
    cay_status status;
    task *pending = await_writable(self, to, nullptr, done, context, &status);
    if (!pending) return status;
    task_set_deadline(self, pending, deadline_after(WRITE_GRANT_LIFETIME));
    return task_return_handle(pending, handle);
}
