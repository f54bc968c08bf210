/* Allocating, posting and freeing completions. Any thread. */
#include "ports/completion.h"

#include <stdlib.h>
#include <string.h>

completion *completion_new(size_t size, waker *to, uint64_t task) {
    completion *event = malloc(size);
    if (!event) {
        error_set(CAY_NO_MEMORY, "cannot allocate a completion (%zu bytes)", size);
        return NULL;
    }
    *event = (completion){.to = to ? waker_retain(to) : NULL, .task = task};
    memset(event + 1, 0, size - sizeof *event);
    return event;
}

void completion_post(completion *event) {
    waker *to = event->to;
    event->to = NULL;
    event_stack_push(&to->completions, &event->link);
    waker_wake(to);
    waker_release(to);
}

void completion_free(completion *event) {
    waker *to = event->to;
    bool is_embedded = event->is_embedded;
    task_result_clear(&event->result);
    if (event->finalize) event->finalize(event);
    if (!is_embedded) free(event);
    if (to) waker_release(to);
}

void completions_post(completion_list *list, cay_status status, const char *detail) {
    for (completion *event; (event = completion_of(compact_list_pop_first(list)));) {
        owned_message *value = event->result.value;
        event->result = task_result_new(status, detail);
        event->result.value = value;
        completion_post(event);
    }
}

void completions_post_as_set(completion_list *list) {
    for (completion *event; (event = completion_of(compact_list_pop_first(list)));)
        completion_post(event);
}
