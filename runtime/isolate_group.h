/* An isolate group is what one cay_run or cay_attach starts: a first isolate, all that descend from
 * it, and the threads and offload workers that they share. */
#ifndef RUNTIME_ISOLATE_GROUP_H
#define RUNTIME_ISOLATE_GROUP_H

#include "runtime/member.h"
#include "runtime/threads.h"

struct isolate_group {
    tree_node root; /* the parent of the members that have no other */
    /* The root's children, and those of them that are not offload workers. Both are futex words,
     * changed under the root's lock. */
    uint32_t root_count, awaited_count;
    bool terminating; /* every member, also a later one, is killed. Set under tree_lock_all */

    thread_set threads;
    worker_pool pool;
    LIST_ENTRY(isolate_group) link;
};

CAY_MUST_USE cay_status isolate_group_new(const cay_run_options *options, isolate_group **group);

/* Requires the root's lock. Counts a child that the root gains (1) or loses (-1). */
void isolate_group_count_root(isolate_group *, const isolate_member *child, int change);

/* Kills every member, now and from now on. */
void isolate_group_terminate(isolate_group *);

/* Waits for every member but the offload workers and their descendants. */
void isolate_group_wait(isolate_group *);

/* Waits for every member, and frees the group. */
void isolate_group_finish(isolate_group *);

/* Visits every isolate of the process. None can be freed meanwhile, and none is waited for, so
 * `visit` may read only what other threads may, and must not start or end isolates. */
void group_members_visit(void (*visit)(isolate_member *, void *context), void *context);

/* In a forked child: leaves `survivor`, which may be null, as the only member of the only group. */
void isolate_groups_reset_after_fork(isolate_member *survivor);

#endif
