/* A member's start and end, and what a parent's end means for its children. */
#include "runtime/member.h"

#include "base/shared_thread.h"
#include "isolate/lifecycle.h"
#include "isolate/stop.h"
#include "runtime/fork.h"
#include "runtime/gc_workers.h"
#include "runtime/isolate_group.h"
#include "runtime/ordered_stop.h"
#include "runtime/registry.h"
#include "runtime/scheduler/lent_heap.h"
#include <stdlib.h>

/* Children handled under one hold of the locks, so that those that end meanwhile do not wait. */
enum { CHILD_BATCH_SIZE = 64 };

static void trace_heap_event(void *, const heap_event *event) {
    if (trace_is_on())
        trace_collection(event->phase, event->cause, event->start, event->end, event->before,
                         event->after);
}

const heap_host member_heap_host = {.poll = isolate_heap_poll,
                                    .fail = isolate_heap_fail,
                                    .raise = isolate_raise,
                                    .can_unwind = isolate_heap_can_unwind,
                                    .call = isolate_heap_call,
                                    .wake = isolate_heap_wake,
                                    .request_gc_worker = gc_workers_request,
                                    .observe = trace_heap_event,
                                    .begin_collection = lent_heap_begin_collection};

cay_status member_allocate(size_t size, const cay_isolate_options *options,
                           isolate_member **member) {
    *member = nullptr;
    if (options->bond > CAY_INDEPENDENT) {
        error_set(CAY_INVALID, "`options.bond` is %u, which is not a cay_bond",
                  (unsigned)options->bond);
        return CAY_INVALID;
    }
    isolate_member *self = malloc(size);
    if (!self) {
        error_set(CAY_NO_MEMORY, "cannot allocate an isolate (%zu bytes)", size);
        return CAY_NO_MEMORY;
    }
    *self = (isolate_member){.bond = options->bond, .started_at = cay_now()};
    self->stop_order = self->started_at;
    tree_init(&self->node);
    cay_status status = isolate_init(&self->isolate, options);
    if (status)
        free(self);
    else
        *member = self;
    return status;
}

/* These require the lock of `parent`. Only the root's children are counted: while any member
 * lives, one of its ancestors is among them. */

static void link_member(isolate_member *self, tree_node *parent) {
    tree_insert(parent, &self->node);
    if (parent == &self->group->root) isolate_group_count_root(self->group, self, 1);
}

static void unlink_member(isolate_member *self, const tree_node *parent) {
    tree_remove(&self->node);
    if (parent == &self->group->root) isolate_group_count_root(self->group, self, -1);
}

static bool has_ancestor(const isolate *descendant, cay_port inbox) {
    isolate_member *start = member_of((isolate *)descendant), *current = start;
    /* The references keep the memory of members that may end meanwhile. */
    waker_retain(start->isolate.waker);
    while (current) {
        tree_node *parent = tree_lock_parent(&current->node);
        isolate_member *next = nullptr;
        if (!current->node.sibling.next)
            next = current == start ? nullptr : start; /* it has ended, and its children moved */
        else if (parent != &start->group->root)
            next = member_of_node(parent);
        bool is_found = next && next != start && next->isolate.inbox.id == inbox.id;
        if (next && !is_found) waker_retain(next->isolate.waker);
        tree_unlock(parent);
        waker_release(current->isolate.waker);
        if (is_found) return true;
        current = next;
    }
    return false;
}

void member_join(isolate_member *self, isolate_group *group, isolate_member *parent) {
    self->group = group;
    if (parent) {
        self->isolate.parent = parent->isolate.inbox;
        parent->isolate.inbox_known = true;
    }
    tree_node *node = parent && self->bond != CAY_INDEPENDENT ? &parent->node : &group->root;
    if (node != &group->root && !parent->isolate.has_children) {
        if (!load_relaxed(&isolate_stop_children))
            store_relaxed(&isolate_stop_children, ordered_stop_start);
        if (!load_relaxed(&isolate_has_ancestor))
            store_relaxed(&isolate_has_ancestor, has_ancestor);
        parent->isolate.has_children = true;
    }
    tree_lock(node);
    link_member(self, node);
    if (group->terminating) cay_kill(self->isolate.inbox);
    tree_unlock(node);
}

cay_status member_new(isolate_group *group, isolate_member *parent,
                      const cay_isolate_options *options, void (*retire)(isolate_member *),
                      isolate_member **member) {
    isolate_member *self;
    cay_status status = member_allocate(sizeof(thread_member), options, &self);
    if (!self) return status;
    isolate *own = &self->isolate;
    status = heap_create(&options->heap, &member_heap_host, own, &own->waker->interrupt_flags,
                         &own->heap);
    if (status) {
        isolate_abandon(own);
        return status;
    }
    thread_member *whole = (thread_member *)self;
    memset(self + 1, 0, sizeof *whole - sizeof *self);
    whole->retire = retire;
    self->worker = retire ? &whole->worker : nullptr;
    self->published = &whole->stats;
    heap_publish_stats_to(own->heap, self->published);
    member_join(self, group, parent);
    *member = self;
    return CAY_OK;
}

static void leave_group(isolate_member *self) {
    tree_node *parent = tree_lock_parent(&self->node);
    completion *last_child_ended = nullptr;
    /* The root is no member, and never signals a child. */
    bool is_signalled = self->stop_state != STOP_NOT_SIGNALLED;
    unlink_member(self, parent);
    if (unlikely(is_signalled))
        last_child_ended = ordered_stop_remove_child(member_of_node(parent), self);
    tree_unlock(parent);
    if (last_child_ended) completion_post(last_child_ended);
}

static isolate_member *get_sibling(list_node *link) { return member_of_node(TREE_CHILD(link)); }

/* Requires the parent's lock. The link of the child that owns `inbox`, or nullptr. */
static list_node *find_child_link(const tree_node *parent, cay_port inbox) {
    port *locked = port_find(inbox);
    if (!locked) return nullptr;
    tree_node *node = &member_of((isolate *)isolate_of_port(locked))->node;
    bool is_child = load_relaxed(&node->parent) == parent;
    port_unlock(locked);
    return is_child ? &node->sibling : nullptr;
}

void member_restore_order(isolate_member *self, uint64_t stop_order, cay_port neighbor) {
    tree_node *parent = tree_lock_parent(&self->node);
    list_node *children = &parent->children;
    self->stop_order = stop_order;
    /* A parent that is stopping its children keeps them in another order. */
    if (parent != &self->group->root && !member_of_node(parent)->ordered_stop) {
        list_remove(&self->node.sibling);
        /* From the neighbor and from the oldest, because there may be a million siblings. */
        list_node *newer = find_child_link(parent, neighbor), *older = children;
        if (!newer) newer = children;
        while (newer != children && get_sibling(newer)->stop_order < stop_order)
            newer = newer->previous;
        while (newer->next != children && get_sibling(newer->next)->stop_order >= stop_order) {
            if (get_sibling(older->previous)->stop_order >= stop_order) {
                newer = older->previous;
                break;
            }
            newer = newer->next;
            older = older->previous;
        }
        list_insert_after(newer, &self->node.sibling);
    }
    tree_unlock(parent);
}

/* Locks and returns the topmost ancestor of `start`, a running member that is not the root's child.
 * *branch is that ancestor's child on the way there. Returns nullptr, with no lock held, if the way
 * changed meanwhile or `start` has no ancestor. */
static tree_node *lock_top_ancestor(isolate_member *start, isolate_member **branch) {
    const tree_node *root = &start->group->root;
    /* The references keep the memory of members that may end meanwhile. */
    waker_retain(start->isolate.waker);
    for (isolate_member *current = start;;) {
        tree_node *parent = tree_lock_parent(&current->node);
        bool has_ancestor = current->node.sibling.next && parent != root;
        bool is_top = has_ancestor && load_relaxed(&parent->parent) == root;
        if (has_ancestor && !is_top) waker_retain(member_of_node(parent)->isolate.waker);
        if (!is_top) tree_unlock(parent);
        /* If it is still in the tree, this is not the last reference. */
        waker_release(current->isolate.waker);
        *branch = current;
        if (is_top || !has_ancestor) return is_top ? parent : nullptr;
        current = member_of_node(parent);
    }
}

void member_move_to_top(isolate_member *self) {
    if (self->bond == CAY_INDEPENDENT) return;
    isolate_member *spawner = member_of_node(self->node.parent), *branch = nullptr;
    leave_group(self);
    tree_node *top = nullptr;
    while (!top && load_relaxed(&spawner->node.parent) != &self->group->root)
        top = lock_top_ancestor(spawner, &branch);
    if (!top) tree_lock(&spawner->node);
    tree_node *parent = top ? top : &spawner->node;
    link_member(self, parent);
    self->isolate.parent = member_of_node(parent)->isolate.inbox;
    if (top && branch->stop_state == STOP_NOT_SIGNALLED) {
        list_remove(&self->node.sibling);
        list_insert_after(&branch->node.sibling, &self->node.sibling);
        self->stop_order = branch->stop_order - 1;
    }
    if (self->group->terminating) cay_kill(self->isolate.inbox);
    tree_unlock(parent);
}

void member_abandon(isolate_member *self) {
    leave_group(self);
    isolate_abandon(&self->isolate);
}

static void call_entry(void *context) {
    isolate_member *self = context;
    cay_entry *entry = self->entry;
    ISOLATE_NAME_CALLBACK(&self->isolate, self->worker ? nullptr : entry);
    owned_message *packed = self->message;
    self->entry = nullptr;
    self->message = nullptr;
    void *message;
    cay_status status = owned_message_unpack(packed, self->isolate.heap, &message);
    if (status)
        isolate_fail(&self->isolate, status);
    else
        entry(message);
}

/* Even one that is killed before it starts runs its entry, which may own what it was sent. */
bool member_call_entry(isolate_member *self) {
    return isolate_call(&self->isolate, call_entry, self);
}

/* Returns whether any child is left. */
static bool release_children(isolate_member *self) {
    isolate *ended = &self->isolate;
    list_node *children = &self->node.children;
    tree_node *parent = tree_lock_with_parent(&self->node);
    /* A parent's kill or stop may have come too late to act on, but must still reach these. It is
     * read under the locks: a parent that ends after this finds them among its own children. */
    uint32_t interrupt_flags = load_acquire(&ended->waker->interrupt_flags);
    /* What a job leaves behind ends with it. */
    bool kill_all = ended->end.status || interrupt_flags & INTERRUPT_KILL || self->worker;
    for (int count = 0; count < CHILD_BATCH_SIZE && !list_is_empty(children); count++) {
        /* The oldest first, so that they keep their order under the new parent. */
        isolate_member *child = member_of_node(TREE_CHILD(children->previous));
        if (kill_all || child->bond == CAY_DEPENDENT)
            cay_kill(child->isolate.inbox);
        else if (interrupt_flags & INTERRUPT_STOPPING)
            port_stop_by(child->isolate.inbox, load_relaxed(&ended->waker->stop_deadline));
        unlink_member(child, &self->node);
        child->stop_state = STOP_NOT_SIGNALLED;
        if (!list_is_empty(&parent->children))
            child->stop_order =
                max_u64(child->stop_order, get_sibling(parent->children.next)->stop_order);
        link_member(child, parent);
    }
    bool has_more = !list_is_empty(children);
    tree_unlock_with_parent(&self->node, parent);
    return has_more;
}

void member_publish_exit(isolate_member *self) {
    if (unlikely(self == load_relaxed(&fork_root_member))) fork_exit_child();
    if (self->isolate.has_children)
        while (release_children(self)) shared_thread_leave();
    isolate_publish_exit(&self->isolate, self->group);
}

void member_free(isolate_member *self) {
    if (self->name_hash) registry_remove_port(self->name_hash, self->isolate.inbox);
    leave_group(self);
    isolate_destroy(&self->isolate);
}
