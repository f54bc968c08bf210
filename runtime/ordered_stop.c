/* Signals a stopping parent's children one after another. ordered_stop.h states the policy. */
#include "runtime/ordered_stop.h"

#include "isolate/task/task.h"

/* What the children may take beyond their shares, so that a scheduling delay keeps the order. */
#define SCHEDULE_SLACK CAY_MS(100)
/* The grace that the schedule assumes if there is more. */
#define MAX_SCHEDULED_GRACE CAY_SECONDS(60)
/* How long the parent outlives the grace, to end after the children that are killed then. */
#define PARENT_EXTENSION CAY_MS(250)

enum {
    MAX_STRICTLY_ORDERED_CHILDREN = 4,
    MAX_COUNTED_CHILDREN = 4096,
    MAX_ENTRY_TAGS = 8,
    SIGNAL_BATCH_SIZE = 64 /* under one hold of the lock */
};

typedef enum stop_mode { STOP_ONE_BY_ONE, STOP_PEERS_TOGETHER, STOP_ALL_AT_ONCE } stop_mode;

typedef struct ordered_stop {
    task task;
    uint64_t started_at, deadline;
    size_t child_count;

    /* Under the parent's tree lock. */
    completion *finished; /* posted after the last child; nullptr afterwards */
    stop_mode mode;
    size_t signalled_count, awaited_count;
    size_t entry_tag_count;
    uint16_t entry_tags[MAX_ENTRY_TAGS]; /* of the most recent kinds of child */
} ordered_stop;

static isolate_member *get_next_child(isolate_member *parent) {
    list_node *children = &parent->node.children;
    if (list_is_empty(children)) return nullptr;
    isolate_member *child = member_of_node(TREE_CHILD(children->next));
    return child->stop_state == STOP_NOT_SIGNALLED ? child : nullptr;
}

static bool has_entry_tag(const ordered_stop *self, uint16_t tag) {
    for (size_t i = 0; i < min_u64(self->entry_tag_count, MAX_ENTRY_TAGS); i++)
        if (self->entry_tags[i] == tag) return true;
    return false;
}

/* Requires the parent's lock. Returns false if it stopped only because the batch was full. */
static bool signal_children(ordered_stop *self, isolate_member *parent) {
    int batch_size = 0;
    for (isolate_member *child; (child = get_next_child(parent));) {
        bool is_skipped = child->bond == CAY_DEPENDENT;
        uint16_t entry_tag = load_relaxed(&child->entry_tag);
        bool is_peer = has_entry_tag(self, entry_tag);
        if (self->awaited_count) {
            if (!is_skipped && self->mode < (is_peer ? STOP_PEERS_TOGETHER : STOP_ALL_AT_ONCE))
                return true;
            if (++batch_size > SIGNAL_BATCH_SIZE) return false;
        }
        list_remove(&child->node.sibling);
        list_append(&parent->node.children, &child->node.sibling);
        child->stop_state = is_skipped ? STOP_SKIPPED : STOP_AWAITED;
        if (is_skipped) continue;
        if (!is_peer) self->entry_tags[self->entry_tag_count++ % MAX_ENTRY_TAGS] = entry_tag;
        self->signalled_count++;
        self->awaited_count++;
        port_stop_by(child->isolate.inbox, self->deadline);
    }
    return true;
}

/* Requires the parent's lock. Returns the completion to post, if all children have ended. */
static completion *take_if_finished(ordered_stop *self) {
    completion *finished = self->awaited_count ? nullptr : self->finished;
    if (finished) self->finished = nullptr;
    return finished;
}

completion *ordered_stop_remove_child(isolate_member *parent, isolate_member *child) {
    ordered_stop *self = parent->ordered_stop;
    bool was_awaited = child->stop_state == STOP_AWAITED;
    child->stop_state = STOP_NOT_SIGNALLED;
    if (!self || !was_awaited) return nullptr;
    self->awaited_count--;
    signal_children(self, parent);
    return take_if_finished(self);
}

/* Requires the parent's lock. The time at which `mode` changes if no more children end. */
static uint64_t get_escalation_time(const ordered_stop *self) {
    uint64_t grace = saturating_sub(self->deadline, self->started_at);
    uint64_t all_at_once_at =
        self->deadline == CAY_FOREVER ? CAY_FOREVER : self->deadline - grace / 10;
    if (self->mode == STOP_ALL_AT_ONCE) return CAY_FOREVER;
    if (self->mode == STOP_PEERS_TOGETHER || self->child_count <= MAX_STRICTLY_ORDERED_CHILDREN)
        return all_at_once_at;
    uint64_t allotted = min_u64(grace, MAX_SCHEDULED_GRACE) / 2;
    uint64_t share = allotted / self->child_count;
    return self->started_at +
           min_u64(allotted,
                   SCHEDULE_SLACK + min_u64(self->signalled_count, self->child_count) * share);
}

static void advance_stop(isolate *own, task *pending) {
    ordered_stop *self = (ordered_stop *)pending;
    isolate_member *parent = member_of(own);
    uint64_t now = cay_now(), next_at;
    completion *finished;
    for (bool is_done = false; !is_done;) {
        tree_lock(&parent->node);
        while ((next_at = get_escalation_time(self)) <= now) self->mode++;
        if (self->mode && self->child_count <= MAX_STRICTLY_ORDERED_CHILDREN)
            self->mode = STOP_ALL_AT_ONCE;
        is_done = !self->finished || signal_children(self, parent);
        finished = take_if_finished(self);
        tree_unlock(&parent->node);
        if (finished) completion_post(finished);
    }
    task_set_deadline(own, pending, next_at);
}

static void detach_stop(isolate *own, task *pending) {
    ordered_stop *self = (ordered_stop *)pending;
    isolate_member *parent = member_of(own);
    tree_lock(&parent->node);
    parent->ordered_stop = nullptr;
    tree_unlock(&parent->node);
    if (self->finished) completion_free(self->finished);
}

/* A forked child has none of the children. */
static void finish_after_fork(isolate *own, task *pending) {
    task_settle(own, pending, (task_result){});
}

static const task_kind ordered_stop_kind = {
    .on_fork = finish_after_fork, .on_deadline = advance_stop, .cancel = detach_stop};

static size_t count_children(isolate_member *parent) {
    size_t count = 0, visited_count = 0;
    tree_lock(&parent->node);
    const list_node *children = &parent->node.children;
    for (list_node *link = children->next;
         link != children && visited_count++ < MAX_COUNTED_CHILDREN; link = link->next)
        count += member_of_node(TREE_CHILD(link))->stop_state == STOP_NOT_SIGNALLED;
    tree_unlock(&parent->node);
    return count;
}

/* Returns the deadline that the parent had. Other threads lower it under the inbox's lock. */
static uint64_t extend_deadline(isolate *own) {
    port *inbox = port_slot(own->inbox);
    port_lock(inbox);
    uint64_t deadline = own->waker->stop_deadline;
    if (!own->has_stop_extension && deadline < CAY_FOREVER - PARENT_EXTENSION)
        store_relaxed(&own->waker->stop_deadline, deadline + PARENT_EXTENSION);
    own->has_stop_extension = true;
    port_unlock(inbox);
    return deadline;
}

/* If memory is short, the children are stopped together when the parent ends. */
void ordered_stop_start(isolate *own) {
    isolate_member *parent = member_of(own);
    size_t child_count = count_children(parent);
    task *pending;
    if (!child_count ||
        task_new(own, &ordered_stop_kind, sizeof(ordered_stop), nullptr, nullptr, &pending))
        return;
    ordered_stop *self = (ordered_stop *)pending;
    self->finished = completion_new(sizeof(completion), own->waker, pending->id);
    if (!self->finished) {
        task_free(own, pending);
        return;
    }
    self->child_count = child_count;
    self->started_at = cay_now();
    self->deadline = extend_deadline(own);
    tree_lock(&parent->node);
    parent->ordered_stop = self;
    tree_unlock(&parent->node);
    advance_stop(own, pending);
}
