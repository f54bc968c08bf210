/* Completions: task results on their way to the waker of the isolate that waits for them. */
#ifndef PORTS_COMPLETION_H
#define PORTS_COMPLETION_H

#include "base/compact_list.h"
#include "ports/message/owned_message.h"
#include "ports/waker.h"

/* Whoever asks to be notified allocates it, so that notifying cannot fail. Once it is posted, the
 * waker's owner frees it. */
typedef struct completion {
    ck_stack_entry_t link;
    waker *to; /* a reference, which posting releases */
    uint64_t task;
    task_result result;
    void (*finalize)(struct completion *); /* runs as it is freed; may be NULL */
    bool is_embedded;                      /* `finalize` frees it */
    bool interim;                          /* progress of a task that stays pending */
    bool is_observer;                      /* it waits for PORT_OBSERVE */
    uint32_t index;                        /* among the completions of one task */

    /* While it waits on a port; the list is under that port's lock. */
    cay_port port;
    compact_list *list;
    list_node waiting;
} completion;

typedef compact_list completion_list;

/* The completion whose `waiting` this is. It maps nullptr to nullptr. */
static inline completion *completion_of(list_node *waiting) {
    return waiting ? LIST_ITEM(waiting, completion, waiting) : nullptr;
}

/* A zeroed block of `size` bytes that starts with a completion. `to` may be NULL for now. Returns
 * NULL, with the error set, if memory is short. */
completion *completion_new(size_t size, waker *to, uint64_t task);
void completion_post(completion *);
void completion_free(completion *);

/* Posts them all, each with `status` and a copy of `detail`. Their values stay as they are. */
void completions_post(completion_list *, cay_status status, const char *detail);

/* Posts them all with the results that they have. */
void completions_post_as_set(completion_list *);

#endif
