/* Owned messages and task results. */
#include "ports/message/owned_message.h"

#include "base/trace_buffer.h"
#include "heap/memory/process_limit.h"
#include "heap/object.h"
#include <stdlib.h>
#include <string.h>

struct owned_message {
    size_t size, charged_bytes;
    uint64_t flow; /* 0 unless it is traced */
    uint64_t image[];
};

cay_status owned_message_copy(const pending_message *message, owned_message **owned) {
    /* A traced integer needs an owned message to carry its flow. */
    if (!trace_is_on() && message_is_immediate(message, (void **)owned)) return CAY_OK;
    owned_message *copy = process_memory_malloc(MEMORY_QUEUED, sizeof *copy + message->size);
    if (!copy) return CAY_NO_MEMORY;
    copy->size = message->size;
    memcpy(copy->image, message->image, message->size);
    copy->charged_bytes = message->charged_bytes;
    copy->flow = trace_is_on() ? trace_new_flow() : 0;
    if (unlikely(copy->flow)) trace_sent(copy->flow, copy->charged_bytes);
    *owned = copy;
    return CAY_OK;
}

cay_status owned_message_prepare(heap *sender, const void *value, pending_message *message,
                                 owned_message **owned) {
    *owned = NULL;
    if (trace_is_on()) trace_sending();
    cay_status status = message_pack(sender, value, message);
    if (status || !value) return status;
    status = owned_message_copy(message, owned);
    if (status) message_abandon(message);
    return status;
}

void owned_message_free_copy(owned_message *copy) {
    if (!is_immediate(copy)) process_memory_free(MEMORY_QUEUED, copy);
}

void owned_message_abandon(owned_message *copy, pending_message *message) {
    owned_message_free_copy(copy);
    message_abandon(message);
}

cay_status owned_message_pack(heap *sender, const void *value, owned_message **owned) {
    pending_message message;
    cay_status status = owned_message_prepare(sender, value, &message, owned);
    if (!status) message_commit(&message);
    return status;
}

cay_status owned_message_read(owned_message *owned, heap *receiver, void **value) {
    *value = is_immediate(owned) ? owned : NULL;
    if (is_immediate(owned)) return CAY_OK;
    uint64_t traced_at = owned->flow && trace_is_on() ? cay_now() : 0;
    cay_status status = message_unpack(receiver, owned->image, owned->size, value);
    if (unlikely(traced_at)) trace_received(owned->flow, owned->charged_bytes, traced_at);
    return status;
}

cay_status owned_message_unpack(owned_message *owned, heap *receiver, void **value) {
    cay_status status = owned_message_read(owned, receiver, value);
    owned_message_free_copy(owned);
    return status;
}

void owned_message_discard(owned_message *owned) {
    if (is_immediate(owned)) return;
    message_discard(owned->image, owned->size);
    owned_message_free_copy(owned);
}

task_result task_result_new(cay_status status, const char *detail) {
    return (task_result){.status = status, .detail = status && detail ? strdup(detail) : NULL};
}

task_result task_result_take(task_result *from) {
    task_result taken = *from;
    *from = (task_result){0};
    return taken;
}

void task_result_clear(task_result *result) {
    task_result taken = task_result_take(result);
    free(taken.detail);
    owned_message_discard(taken.value);
}

const char *task_result_get_text(const task_result *result) {
    return result->detail ? result->detail : cay_strerror(result->status);
}

cay_status task_result_report(const task_result *result) {
    return result->status ? error_set(result->status, "%s", task_result_get_text(result)) : CAY_OK;
}
