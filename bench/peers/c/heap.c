/* The heap and isolation workloads of docs/workloads.md in C: on the Boehm collector
 * with -DUSE_BOEHM, otherwise on malloc and free. What is still live when a
 * workload ends is left to the process's exit. */

#include "allocator.h"
#include "programs/entries.h"
#include "workload.h"

#include <pthread.h>
#include <stdatomic.h>
#include <string.h>

typedef struct Node {
    struct Node *left, *right;
} Node;

typedef struct {
    uint32_t length;
    uint8_t data[];
} Bytes;

typedef struct Cell {
    struct Cell *next;
    Bytes *bytes;
} Cell;

static Node *build(int depth) {
    Node *node = check_allocation(ALLOC(sizeof *node));
    node->left = depth ? build(depth - 1) : NULL;
    node->right = depth ? build(depth - 1) : NULL;
    return node;
}

static int64_t count(const Node *node) {
    return node->left ? 1 + count(node->left) + count(node->right) : 1;
}

static void free_tree(Node *node) {
    if (node->left) {
        free_tree(node->left);
        free_tree(node->right);
    }
    free(node);
}

static int64_t build_and_count(int depth) {
    Node *tree = build(depth);
    int64_t nodes = count(tree);
    if (MANUAL_FREE) free_tree(tree);
    return nodes;
}

static Cell *chain(uint32_t *seed) {
    Cell *head = NULL;
    for (uint32_t cells = 1 + xorshift(seed) % 4; cells > 0; cells--) {
        uint32_t r = xorshift(seed), length = 16 + r % 113;
        Bytes *bytes = check_allocation(ALLOC_BYTES(sizeof *bytes + length));
        bytes->length = length;
        memset(bytes->data, (uint8_t)(r >> 8), length);
        Cell *cell = check_allocation(ALLOC(sizeof *cell));
        *cell = (Cell){head, bytes};
        head = cell;
    }
    return head;
}

static void free_chain(Cell *cell) {
    while (cell) {
        Cell *next = cell->next;
        free(cell->bytes);
        free(cell);
        cell = next;
    }
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc,clang-analyzer-core.NullDereference): see the top */

static void trees(int n) {
    int64_t check = build_and_count(n + 1);
    Node *kept = build(n);
    for (int depth = 4; depth <= n; depth += 2) {
        for (int i = 1 << (n - depth + 4); i > 0; i--) check += build_and_count(depth);
    }
    workload_finish(check + count(kept));
}

static void window(int n) {
    uint8_t **slots = check_allocation(ALLOC_SLOTS(n));
    lap_timer laps = {.last = now_ns()};
    for (int i = 0; i < 10 * n; i++) {
        if (MANUAL_FREE) free(slots[i % n]);
        slots[i % n] = memset(check_allocation(ALLOC_BYTES(1024)), i % 256, 1024);
        lap_step(&laps);
    }
    lap_report(&laps);
    int64_t check = 0;
    for (int k = 0; k < n; k++) check += slots[k][0];
    workload_finish(check);
}

static int64_t run_cache(int n, lap_timer *timer) {
    uint32_t seed = WORKLOAD_SEED;
    Cell **slots = check_allocation(ALLOC_SLOTS(n));
    lap_timer laps = {.last = now_ns()};
    for (int k = 0; k < n; k++) {
        slots[k] = chain(&seed);
        lap_step(&laps);
    }
    int64_t check = 0;
    for (int i = 0; i < 10 * n; i++) {
        uint32_t k = xorshift(&seed) % (uint32_t)n;
        if (xorshift(&seed) % 2) {
            if (MANUAL_FREE) free_chain(slots[k]);
            slots[k] = chain(&seed);
        } else {
            for (const Cell *cell = slots[k]; cell; cell = cell->next) {
                check += cell->bytes->length + cell->bytes->data[0];
            }
        }
        lap_step(&laps);
    }
    *timer = laps;
    return check;
}

static void cache(int n) {
    lap_timer laps;
    int64_t check = run_cache(n, &laps);
    lap_report(&laps);
    workload_finish(check);
}

/* NOLINTEND(clang-analyzer-unix.Malloc,clang-analyzer-core.NullDereference) */

typedef struct {
    int n;
    int64_t check;
    atomic_bool done;
} Worker;

static void *run_worker(void *argument) {
    Worker *worker = argument;
    worker->check = run_cache(worker->n, &(lap_timer){0});
    atomic_store(&worker->done, true);
    return NULL;
}

static void neighbour(int n) {
    Worker worker = {.n = n};
    pthread_t thread;
    if (pthread_create(&thread, NULL, run_worker, &worker)) die("cannot start a thread");
    frame_log frames = {.timer.last = now_ns()};
    do frame_done(&frames, build_and_count(10));
    while (frames.count % 64 != 0 || !atomic_load(&worker.done));
    pthread_join(thread, NULL);
    frames_report(&frames);
    workload_finish(worker.check);
}

int main(int argc, char **argv) {
    static const workload workloads[] = {
        {"trees", trees},   {"window", window},
        {"cache", cache},   {"neighbour", neighbour},
        {"splay", splay},   {"interpreter", interpreter},
        {"rewire", rewire}, {0},
    };
    HEAP_INIT();
    return workload_main(workloads, argc, argv);
}
