/* An intrusive circular list. The head is a node too; a node in no list has a NULL `next`. */
#ifndef BASE_LIST_H
#define BASE_LIST_H

#include <cay/base.h>

typedef struct list_node {
    struct list_node *next, *previous;
} list_node;

#define LIST_ITEM(node, type, member) ((type *)(void *)((char *)(node) - offsetof(type, member)))

static inline void list_init(list_node *head) { head->next = head->previous = head; }

static inline bool list_is_empty(const list_node *head) { return head->next == head; }

static inline void list_insert_after(list_node *position, list_node *node) {
    *node = (list_node){position->next, position};
    position->next->previous = node;
    position->next = node;
}

static inline void list_append(list_node *head, list_node *node) {
    list_insert_after(head->previous, node);
}

static inline void list_remove(list_node *node) {
    node->previous->next = node->next;
    node->next->previous = node->previous;
    node->next = NULL;
}

/* These remove a node from a list that is not empty, and return it. */

static inline list_node *list_pop_first(list_node *head) {
    list_node *node = head->next;
    head->next = node->next;
    head->next->previous = head;
    node->next = NULL;
    return node;
}

static inline list_node *list_pop_last(list_node *head) {
    list_node *node = head->previous;
    head->previous = node->previous;
    head->previous->next = head;
    node->next = NULL;
    return node;
}

/* Moves all of `from` to the end of `to`. */
static inline void list_splice(list_node *to, list_node *from) {
    if (list_is_empty(from)) return;
    from->next->previous = to->previous;
    to->previous->next = from->next;
    from->previous->next = to;
    to->previous = from->previous;
    list_init(from);
}

#endif
