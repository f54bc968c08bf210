/* Values and results that travel outside a port's queue. Any thread. */
#ifndef PORTS_MESSAGE_OWNED_MESSAGE_H
#define PORTS_MESSAGE_OWNED_MESSAGE_H

#include "ports/message/message.h"

/* A message image in memory of its own. An immediate value represents itself. */
typedef struct owned_message owned_message;

/* Packs `value`. The pending message is left for the caller: message_commit once the owned message
 * is handed over, or owned_message_abandon. */
[[nodiscard]] cay_status owned_message_prepare(heap *sender, const void *value,
                                               pending_message *message, owned_message **owned);

/* The same for a pending message that is already packed. If it fails, the pending message is
 * untouched. */
[[nodiscard]] cay_status owned_message_copy(const pending_message *message, owned_message **owned);
void owned_message_abandon(owned_message *, pending_message *message);

/* Frees only the memory: the image has been read, or is still its pending message's. */
void owned_message_free_copy(owned_message *);

/* Packs `value` and commits it. */
[[nodiscard]] cay_status owned_message_pack(heap *sender, const void *value, owned_message **owned);

/* Unpacks the image, and leaves the memory for owned_message_free_copy. */
[[nodiscard]] cay_status owned_message_read(owned_message *, heap *receiver, void **value);

/* Both consume the owned message. See message_unpack and message_discard. */
[[nodiscard]] cay_status owned_message_unpack(owned_message *, heap *receiver, void **value);
void owned_message_discard(owned_message *);

/* How a task or an isolate ended. It owns both pointers, and either may be NULL. */
typedef struct task_result {
    cay_status status;
    char *detail;
    owned_message *value;
} task_result;

/* Copies `detail`, or omits it if memory is short. */
task_result task_result_new(cay_status status, const char *detail);

/* Moves it out, leaving a plain success. */
task_result task_result_take(task_result *);
void task_result_clear(task_result *);

/* The detail, or failing that the status's own text. */
const char *task_result_get_text(const task_result *);

/* Returns the status, having set cay_error_detail() if it is an error. */
cay_status task_result_report(const task_result *);

#endif
