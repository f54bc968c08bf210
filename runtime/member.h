/* A member is an isolate with its position in an isolate group. */
#ifndef RUNTIME_MEMBER_H
#define RUNTIME_MEMBER_H

#include "isolate/isolate.h"
#include "runtime/member_tree.h"
#include "runtime/worker_pool.h"

typedef struct isolate_group isolate_group;

/* Every field costs a million times its size in a large service. */
typedef struct isolate_member {
    isolate isolate; /* first, so that the current isolate is the current member */
    isolate_group *group;
    cay_entry *entry; /* NULL once it has been called */
    owned_message *message;
    pool_worker *worker; /* NULL unless it is an offload worker, which the group does not await */
    pool_client client;

    /* For cay_inspect, on any thread. */
    uint64_t started_at;
    published_stats *published; /* NULL while it has only borrowed heaps; set with release */
    uint32_t packed_bytes;
    uint8_t residency; /* a cay_residency */

    uint8_t bond; /* a cay_bond */
    /* The scheduler's, for a lightweight isolate. They are here to fill the padding. */
    uint8_t frequent_run_count; /* consecutive */
    bool ran_long;
    uint32_t name_hash; /* of its binding in the registry, or 0 */

    /* For runtime/ordered_stop.c. The last is under its own lock, the others under its parent's. */
    uint8_t stop_state;
    uint16_t entry_tag;                /* a hash of its entry function */
    uint64_t stop_order;               /* siblings stop from the highest to the lowest */
    struct ordered_stop *ordered_stop; /* while it stops its children */
    tree_node node;
} isolate_member;

/* A member with a thread and a heap for life. */
typedef struct thread_member {
    isolate_member member;
    published_stats stats;
    isolate_host host;
    pool_worker worker;
    void (*retire)(isolate_member *); /* of an offload worker: runs once its heap is freed */
} thread_member;

/* The hooks of every member's heap. */
extern const heap_host member_heap_host;

static inline isolate_member *member_of(isolate *self) { return (isolate_member *)self; }

static inline isolate_member *member_of_node(tree_node *node) {
    return LIST_ITEM(node, isolate_member, node);
}

/* Allocates `size` bytes that start with a member, which has no heap and is in no group yet. The
 * bytes after the member are not initialised. */
CAY_MUST_USE cay_status member_allocate(size_t size, const cay_isolate_options *options,
                                        isolate_member **member);

/* Makes it visible to other threads. `parent` may be NULL. */
void member_join(isolate_member *, isolate_group *, isolate_member *parent);

/* A thread_member that has joined the group. `parent` and `retire` may be NULL. */
CAY_MUST_USE cay_status member_new(isolate_group *, isolate_member *parent,
                                   const cay_isolate_options *options,
                                   void (*retire)(isolate_member *), isolate_member **member);

/* For a member that has not started. The first moves it to where a sibling of that order would be,
 * searching from the sibling whose inbox is `neighbor`, which may be stale or zero. The second
 * makes it a child of its topmost ancestor, which stops it right after the subtree that it was
 * spawned in.
 */
void member_restore_order(isolate_member *, uint64_t stop_order, cay_port neighbor);
void member_move_to_top(isolate_member *);

/* Frees a member that has joined a group and never ran. */
void member_abandon(isolate_member *);

/* Of the current isolate. Returns false if the isolate is ending. */
bool member_call_entry(isolate_member *);

/* Of a closed member: applies its children's bonds and notifies its watchers. */
void member_publish_exit(isolate_member *);

/* Of a member that has published its exit. Its group may be freed as soon as this begins. */
void member_free(isolate_member *);

#endif
