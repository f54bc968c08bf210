/* The tree of parents and children in an isolate group.
 *
 * A node's `children`, and those children's `sibling` links, are under the lock that the node's
 * address hashes to, so isolates with different parents start and end without contention. The locks
 * are static: a child can take its parent's without keeping the parent alive, and then checks that
 * `parent` is unchanged. `parent` changes only under the locks of both the old and the new parent.
 */
#ifndef RUNTIME_MEMBER_TREE_H
#define RUNTIME_MEMBER_TREE_H

#include "base/list.h"

typedef struct tree_node {
    struct tree_node *parent; /* NULL in the root */
    list_node children;       /* newest first */
    list_node sibling;
} tree_node;

#define TREE_CHILD(link) LIST_ITEM(link, tree_node, sibling)

static inline void tree_init(tree_node *node) {
    node->parent = nullptr;
    list_init(&node->children);
}

void tree_lock(const tree_node *node);
void tree_unlock(const tree_node *node);

/* Locks the parent of `child`, which must stay in the tree meanwhile, and returns it. */
tree_node *tree_lock_parent(tree_node *child);

/* As tree_lock_parent, and also locks `node` itself. */
tree_node *tree_lock_with_parent(tree_node *node);
void tree_unlock_with_parent(tree_node *node, tree_node *parent);

/* Require the lock of `parent`. tree_remove also suits a move, if the new parent is locked too. */
void tree_insert(tree_node *parent, tree_node *child);
static inline void tree_remove(tree_node *child) { list_remove(&child->sibling); }

/* Freezes every tree of the process. */
void tree_lock_all(void);
void tree_unlock_all(void);

/* Requires tree_lock_all. The node after `node` in preorder, or NULL after the last. */
tree_node *tree_get_next(tree_node *node);

/* In a forked child, whose trees are then rebuilt. */
void tree_reset_locks(void);

#endif
