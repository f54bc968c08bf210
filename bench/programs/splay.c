/* A splay tree of N nodes with payloads, in which each step adds a node and removes another. Nodes
 * live long and die in random order, and every step rewrites links between old ones. */
#include "programs.h"

#include <string.h>

enum { PAYLOAD_DEPTH = 3, LABEL_BYTES = 24, STEPS_PER_NODE = 10 };

/* A leaf has only a label, and a branch only children. */
RECORD(payload, REF(payload, left), REF(payload, right), REF(void, label));
RECORD(splay_node, REF(splay_node, left), REF(splay_node, right), REF(payload, value),
       FIELD(uint32_t, key));

static payload *payload_new(int depth, uint8_t fill_byte) {
    payload *left = depth ? payload_new(depth - 1, fill_byte) : NULL;
    payload *right = depth ? payload_new(depth - 1, fill_byte + 1) : NULL;
    void *label = depth ? NULL : BYTES_NEW(LABEL_BYTES);
    if (label) memset(BYTES_DATA(label), fill_byte, LABEL_BYTES);
    payload *node = NEW(payload);
    SET(node, left, left);
    SET(node, right, right);
    SET(node, label, label);
    return node;
}

static uint8_t get_last_fill_byte(const payload *tree) {
    while (tree->right) tree = tree->right;
    return BYTES_DATA(tree->label)[0];
}

static void payload_free(payload *tree) {
    if (tree->left) {
        payload_free(tree->left);
        payload_free(tree->right);
    }
    free(tree->label);
    free(tree);
}

static splay_node *node_new(uint32_t key, payload *value, splay_node *left, splay_node *right) {
    splay_node *node = NEW(splay_node);
    node->key = key;
    SET(node, value, value);
    SET(node, left, left);
    SET(node, right, right);
    return node;
}

/* Top-down splaying: returns the new root, which has the key or is next to where it would be. */
static splay_node *splay_at(splay_node *root, uint32_t key) {
    splay_node *sides = node_new(0, NULL, NULL, NULL), *lower = sides, *higher = sides;
    for (;;) {
        if (key < root->key && root->left) {
            splay_node *child = root->left;
            if (key < child->key && child->left) {
                SET(root, left, child->right);
                SET(child, right, root);
                root = child;
            }
            SET(higher, left, root);
            higher = root;
            root = root->left;
        } else if (key > root->key && root->right) {
            splay_node *child = root->right;
            if (key > child->key && child->right) {
                SET(root, right, child->left);
                SET(child, left, root);
                root = child;
            }
            SET(lower, right, root);
            lower = root;
            root = root->right;
        } else {
            break;
        }
    }
    SET(lower, right, root->left);
    SET(higher, left, root->right);
    SET(root, left, sides->right);
    SET(root, right, sides->left);
    if (MANUAL_FREE) free(sides);
    return root;
}

/* The key is not in the tree: xorshift does not repeat within its period. */
static splay_node *insert(splay_node *root, uint32_t key) {
    payload *value = payload_new(PAYLOAD_DEPTH, (uint8_t)key);
    if (!root) return node_new(key, value, NULL, NULL);
    root = splay_at(root, key);
    splay_node *left = root->left, *right = root->right;
    if (key < root->key) {
        SET(root, left, NULL);
        return node_new(key, value, left, root);
    }
    SET(root, right, NULL);
    return node_new(key, value, root, right);
}

static splay_node *remove_root(splay_node *root) {
    splay_node *rest = root->right;
    if (root->left) {
        rest = splay_at(root->left, root->key);
        SET(rest, right, root->right);
    }
    if (MANUAL_FREE) {
        payload_free(root->value);
        free(root);
    }
    return rest;
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): what is live at the end is left to the exit */
void splay(int n) {
    uint32_t seed = WORKLOAD_SEED;
    lap_timer laps = {.last = now_ns()};
    splay_node *root = NULL;
    int64_t check = 0;
    for (int i = 0; i < (1 + STEPS_PER_NODE) * n; i++) {
        root = insert(root, xorshift(&seed));
        if (i >= n) {
            root = splay_at(root, xorshift(&seed));
            check += root->key % 1000 + get_last_fill_byte(root->value);
            root = remove_root(root);
        }
        lap_step(&laps);
    }
    lap_report(&laps);
    workload_finish_with(check, root);
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */
