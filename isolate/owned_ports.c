/* The ports that an isolate owns: opening, listening, receiving and closing. */
#include "isolate/dispatch.h"
#include "isolate/isolate.h"

static void set_service(isolate *self, port *own, cay_handler *handler, bool background) {
    self->ports.listening -= own->service.keeps_alive;
    own->service.handler = handler;
    own->service.background = background;
    store_relaxed(&own->service.keeps_alive, handler && !background);
    self->ports.listening += own->service.keeps_alive;
    if (handler)
        ports_start_polling(self, own);
    else
        ports_stop_polling(self, own);
}

static cay_status set_handler(isolate *self, port *own, cay_handler *handler, void *context) {
    if (!handler) context = NULL;
    /* A lightweight isolate that is abandoned before it starts has no heap. */
    cay_status status = context ? heap_pin(self->heap, context) : CAY_OK;
    if (status) return status;
    if (own->service.context) heap_unpin(self->heap, own->service.context);
    own->service.context = context;
    set_service(self, own, handler, own->service.background);
    if (handler) isolate_schedule(self, 0);
    return CAY_OK;
}

static cay_status report_not_owned(const char *function, cay_port name) {
    port *other = port_find(name);
    if (!other) return port_report_closed();
    bool sealed = other->sealed;
    port_unlock(other);
    return sealed ? port_report_closed()
                  : error_set(CAY_INVALID, "%s: `port` is not this isolate's", function);
}

void ports_adopt(isolate *self, port *own) {
    TAILQ_INSERT_TAIL(&self->ports.owned, own, service.owned_link);
}

static void begin_closing(isolate *self, port *own) {
    port_seal(own, PORT_SEALED);
    set_handler(self, own, NULL, NULL);
    store_relaxed(&own->service.id, 0);
    TAILQ_REMOVE(&self->ports.owned, own, service.owned_link);
    TAILQ_INSERT_TAIL(&self->ports.closing, own, service.owned_link);
}

void ports_finish_closing(isolate *self) {
    /* They are sealed, so once off the ready stack they stay off it. */
    ports_collect_ready(self);
    for (port *own; (own = TAILQ_FIRST(&self->ports.closing));) {
        TAILQ_REMOVE(&self->ports.closing, own, service.owned_link);
        port_drain(own);
        cay_port name = port_get_id(own);
        if (name.id != self->inbox.id) port_close(name, self->end.detail);
    }
}

void ports_close_all(isolate *self) {
    for (port *own; (own = TAILQ_FIRST(&self->ports.owned));) begin_closing(self, own);
    ports_finish_closing(self);
}

void ports_seal_all(isolate *self) {
    for (port *own = TAILQ_FIRST(&self->ports.owned); own;
         own = TAILQ_NEXT(own, service.owned_link)) {
        port_seal(own,
                  self->has_children && own->service.handler ? PORT_SEALED_TO_OTHERS : PORT_SEALED);
        set_service(self, own, own->service.handler, true);
    }
}

void ports_trim(isolate *self) {
    self->ports.used = false;
    for (port *own = TAILQ_FIRST(&self->ports.owned); own;
         own = TAILQ_NEXT(own, service.owned_link))
        port_trim(own);
}

cay_status cay_port_open(cay_handler *handler, void *context, const cay_port_options *options,
                         cay_port *opened) {
    isolate *self = ISOLATE_OR_ABORT();
    if (!opened) return NULL_ARGUMENT(opened);
    port *own;
    cay_status status = isolate_check_open(self);
    if (!status) status = port_open(PORT_PLAIN, self->waker, options ? options->bound : 0, &own);
    if (status) return status;
    ports_adopt(self, own);
    status = set_handler(self, own, handler, context);
    if (status)
        begin_closing(self, own);
    else
        opened->id = own->service.id;
    return status;
}

cay_status cay_listen(cay_port name, cay_handler *handler, void *context) {
    isolate *self = ISOLATE_OR_ABORT();
    port *own = ports_find(self, name);
    return own ? set_handler(self, own, handler, context) : report_not_owned(__func__, name);
}

cay_status cay_port_keep_alive(cay_port name, bool keep_alive) {
    isolate *self = ISOLATE_OR_ABORT();
    port *own = ports_find(self, name);
    if (!own) return report_not_owned(__func__, name);
    set_service(self, own, own->service.handler, !keep_alive || own->sealed);
    return CAY_OK;
}

cay_status cay_port_close(cay_port name) {
    isolate *self = ISOLATE_OR_ABORT();
    port *own = ports_find(self, name);
    if (!own) return report_not_owned(__func__, name);
    if (port_kind_of(name) == PORT_INBOX)
        return error_set(CAY_INVALID, "an inbox closes only with its isolate; see cay_listen");
    begin_closing(self, own);
    isolate_schedule(self, 0);
    return CAY_OK;
}

/* The seal shares the senders' cache line, so it is read only when it may be set. */
static bool can_receive(isolate *self, void *context) {
    port *own = context;
    return port_has_message(own) || (self->stopping && own->sealed);
}

static void arm(isolate *self, void *context) { port_arm(context); }

cay_status cay_receive(cay_port name, uint64_t timeout, void **message) {
    isolate *self = ISOLATE_OR_ABORT();
    if (!message) return NULL_ARGUMENT(message);
    *message = NULL;
    port *own = ports_find(self, name);
    if (!own) return report_not_owned(__func__, name);
    if (own->service.handler) return error_set(CAY_INVALID, "cay_receive: `port` has a handler");

    if (load_relaxed(&self->waker->interrupt_flags) || !port_has_message(own)) {
        wait_condition arrival = {
            .ready = can_receive, .arm = arm, .context = own, .deadline = deadline_after(timeout)};
        if (!timeout) heap_keep_pace(self->heap);
        cay_status status = isolate_block(self, &arrival);
        if (status) {
            isolate_unwind_if_terminating(self);
            return status;
        }
        if (!port_has_message(own))
            return error_set(CAY_STOPPED, "the isolate has been asked to stop");
    }
    self->had_traffic = self->ports.used = true;
    cay_status status = port_take(own, self->heap, message);
    if (unlikely(status)) isolate_fail(self, status);
    return status;
}
