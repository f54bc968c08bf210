/* What the hardware allows: the workloads with no collector and no runtime. */
#include "workload.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/mman.h>

static void *map_huge_pages(size_t bytes) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) die("out of memory");
    madvise(memory, bytes, MADV_HUGEPAGE);
    return memory;
}

/* trees: headerless nodes from an arena that is rewound after each tree. */
typedef struct node {
    struct node *left, *right;
} node;

static node *arena;

static node *build(int depth) {
    node *n = arena++;
    n->left = depth ? build(depth - 1) : NULL;
    n->right = depth ? build(depth - 1) : NULL;
    return n;
}

static long count(const node *n) { return n->left ? 1 + count(n->left) + count(n->right) : 1; }

static long build_and_drop(int depth) {
    node *root = build(depth);
    arena = root;
    return count(root);
}

static void trees(int n) {
    arena = map_huge_pages(sizeof(node) << (n + 2));
    long check = build_and_drop(n + 1);
    node *kept = build(n);
    for (int depth = 4; depth <= n; depth += 2)
        for (long i = 0; i < 1L << (n - depth + 4); i++) check += build_and_drop(depth);
    workload_finish(check + count(kept));
}

/* cache: nothing is ever freed, and all the memory is touched before the clock starts. What is left
 * is the program's own cache misses. */
typedef struct cell {
    struct cell *next;
    uint8_t *bytes; /* the first is the count */
} cell;

static char *unused_memory;

static cell *chain(uint32_t *seed) {
    cell *head = NULL;
    for (uint32_t cells = 1 + xorshift(seed) % 4; cells > 0; cells--) {
        uint32_t r = xorshift(seed), length = 16 + r % 113;
        cell *first = (cell *)(void *)unused_memory;
        *first = (cell){head, (uint8_t *)(first + 1)};
        first->bytes[0] = (uint8_t)length;
        memset(first->bytes + 1, (uint8_t)(r >> 8), length);
        unused_memory += sizeof *first + (length + 8) / 8 * 8;
        head = first;
    }
    return head;
}

static void cache(int n) {
    size_t bytes = (size_t)n * 1600 + (4 << 20); /* 6 chains a slot, of 235 bytes on average */
    unused_memory = map_huge_pages(bytes);
    memset(unused_memory, 0, bytes);
    workload_start();
    cell **slots = (cell **)(void *)unused_memory;
    unused_memory += n * sizeof *slots;
    uint32_t seed = WORKLOAD_SEED;
    for (int k = 0; k < n; k++) slots[k] = chain(&seed);
    int64_t check = 0;
    for (int i = 0; i < 10 * n; i++) {
        uint32_t k = xorshift(&seed) % (uint32_t)n;
        if (xorshift(&seed) % 2)
            slots[k] = chain(&seed);
        else
            for (const cell *at = slots[k]; at; at = at->next) check += at->bytes[0] + at->bytes[1];
    }
    workload_finish(check);
}

/* pingpong: one cache line each way, both threads spinning. */
static _Alignas(128) atomic_long ping;
static _Alignas(128) atomic_long pong;

static void *spin_echo(void *rounds) {
    for (long i = 1; i <= *(int *)rounds; i++) {
        while (atomic_load_explicit(&ping, memory_order_acquire) != i) continue;
        atomic_store_explicit(&pong, i, memory_order_release);
    }
    return NULL;
}

static void pingpong(int n) {
    pthread_t other;
    pthread_create(&other, NULL, spin_echo, &n);
    long check = 0;
    for (long i = 1; i <= n; i++) {
        atomic_store_explicit(&ping, i, memory_order_release);
        while (atomic_load_explicit(&pong, memory_order_acquire) != i) continue;
        check += i + 16;
    }
    pthread_join(other, NULL);
    workload_finish(check);
}

/* pingpong-sleeping: each thread sleeps on an eventfd, as a bare uv_async_t would. */
static int there, back;

static void *sleep_echo(void *rounds) {
    for (long i = 0; i < *(int *)rounds; i++) {
        eventfd_t value;
        eventfd_read(there, &value);
        eventfd_write(back, value);
    }
    return NULL;
}

static void pingpong_sleeping(int n) {
    there = eventfd(0, 0);
    back = eventfd(0, 0);
    pthread_t other;
    pthread_create(&other, NULL, sleep_echo, &n);
    long check = 0;
    for (long i = 1; i <= n; i++) {
        eventfd_t value;
        eventfd_write(there, (eventfd_t)i);
        eventfd_read(back, &value);
        check += (long)value + 16;
    }
    pthread_join(other, NULL);
    workload_finish(check);
}

/* spawn: a bare thread for each isolate. */
static void *identity(void *argument) { return argument; }

static void spawn(int n) {
    long check = 0;
    for (long i = 0; i < n; i++) {
        pthread_t thread;
        void *result;
        pthread_create(&thread, NULL, identity, &i);
        pthread_join(thread, &result);
        check += *(long *)result;
    }
    workload_finish(check);
}

int main(int argc, char **argv) {
    static const workload workloads[] = {
        {"trees", trees},       {"cache", cache},
        {"pingpong", pingpong}, {"pingpong-sleeping", pingpong_sleeping},
        {"spawn", spawn},       {0},
    };
    return workload_main(workloads, argc, argv);
}
