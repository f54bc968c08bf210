/* The ports that an isolate owns. */
#ifndef ISOLATE_OWNED_PORTS_H
#define ISOLATE_OWNED_PORTS_H

#include "ports/control.h"
#include "ports/exit_status.h"
#include "ports/lock.h"
#include "ports/mailbox.h"
#include "ports/waiters.h"

typedef struct isolate isolate;
typedef TAILQ_HEAD(port_list, port) port_list;

typedef struct isolate_ports {
    port_list polled; /* those with a handler that are polled; the others that have one are armed */
    port_list owned;
    port_list closing;         /* closed, but their watchers have not been notified */
    uint64_t *last_message_at; /* in its idle timeout's task; nullptr if it has none */
    uint32_t polled_count;
    uint32_t listening; /* those that keep the isolate alive */
    bool used;          /* a message was taken since their memory was last trimmed */
} isolate_ports;

void ports_adopt(isolate *, port *);

/* Seals every port, and lets none keep the isolate alive. A parent's ports that have a handler
 * still admit its descendants. */
void ports_seal_all(isolate *);
void ports_close_all(isolate *);
void ports_finish_closing(isolate *);

/* Frees the memory of the empty queues. */
void ports_trim(isolate *);

#endif
