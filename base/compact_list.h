/* An intrusive FIFO list whose head is one word, for structures that hold many lists. */
#ifndef BASE_COMPACT_LIST_H
#define BASE_COMPACT_LIST_H

#include "base/list.h"

/* The nodes form a circle with no sentinel, so a list can be moved by assignment. The zero value is
 * empty. */
typedef struct compact_list {
    list_node *first;
} compact_list;

static inline void compact_list_append(compact_list *list, list_node *node) {
    if (list->first)
        list_append(list->first, node);
    else
        list_init(list->first = node);
}

static inline void compact_list_prepend(compact_list *list, list_node *node) {
    compact_list_append(list, node);
    list->first = node;
}

/* Returns nullptr after the last node. */
static inline list_node *compact_list_get_next(const compact_list *list, const list_node *node) {
    return node->next == list->first ? nullptr : node->next;
}

/* Leaves node->next as nullptr. */
static inline void compact_list_remove(compact_list *list, list_node *node) {
    if (list->first == node) list->first = compact_list_get_next(list, node);
    list_remove(node);
}

/* Returns nullptr if the list is empty. */
static inline list_node *compact_list_pop_first(compact_list *list) {
    list_node *node = list->first;
    if (node) compact_list_remove(list, node);
    return node;
}

#endif
