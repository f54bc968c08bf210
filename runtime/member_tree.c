/* The striped locks and the traversal of the member tree. */
#include "runtime/member_tree.h"

#include "base/hash.h"
#include "base/lock.h"

enum { STRIPE_BITS = 8, STRIPE_COUNT = 1 << STRIPE_BITS };

static struct {
    alignas(64) word_lock lock;
} stripes[STRIPE_COUNT];

static word_lock *get_lock(const tree_node *node) {
    return &stripes[(uintptr_t)node * HASH_ODD_A >> (64 - STRIPE_BITS)].lock;
}

void tree_lock(const tree_node *node) { word_lock_acquire(get_lock(node)); }

void tree_unlock(const tree_node *node) { word_lock_release(get_lock(node)); }

tree_node *tree_lock_parent(tree_node *child) {
    for (;;) {
        tree_node *parent = load_relaxed(&child->parent);
        tree_lock(parent);
        if (load_relaxed(&child->parent) == parent) return parent;
        tree_unlock(parent);
    }
}

/* Stripes are taken in address order, as tree_lock_all takes them. */
tree_node *tree_lock_with_parent(tree_node *node) {
    for (;;) {
        tree_node *parent = load_relaxed(&node->parent);
        word_lock *own = get_lock(node), *parents = get_lock(parent);
        word_lock_acquire(own < parents ? own : parents);
        if (own != parents) word_lock_acquire(own < parents ? parents : own);
        if (load_relaxed(&node->parent) == parent) return parent;
        tree_unlock_with_parent(node, parent);
    }
}

void tree_unlock_with_parent(tree_node *node, tree_node *parent) {
    tree_unlock(node);
    if (get_lock(node) != get_lock(parent)) tree_unlock(parent);
}

void tree_insert(tree_node *parent, tree_node *child) {
    store_relaxed(&child->parent, parent);
    list_insert_after(&parent->children, &child->sibling);
}

void tree_lock_all(void) {
    for (size_t i = 0; i < STRIPE_COUNT; i++) word_lock_acquire(&stripes[i].lock);
}

void tree_unlock_all(void) {
    for (size_t i = 0; i < STRIPE_COUNT; i++) word_lock_release(&stripes[i].lock);
}

tree_node *tree_get_next(tree_node *node) {
    if (!list_is_empty(&node->children)) return TREE_CHILD(node->children.next);
    for (; node->parent; node = node->parent)
        if (node->sibling.next != &node->parent->children) return TREE_CHILD(node->sibling.next);
    return nullptr;
}

void tree_reset_locks(void) {
    for (size_t i = 0; i < STRIPE_COUNT; i++)
        if (stripes[i].lock.state) stripes[i].lock = (word_lock){};
}
