/* An isolate's table of tasks. An id is a serial number above a slot's index. */
#include "isolate/task/task.h"

#include "isolate/contexts.h"
#include <stdlib.h>

/* Packing looks for contexts only in the low slots, so those are used first. */
enum { FIRST_CAPACITY = 2, LOW_SLOT_COUNT = 2 * MAX_PACKED_CONTEXTS };

typedef struct task_slot {
    task *task;
    uint32_t next_free;
} task_slot;

const isolate_tasks no_tasks;

static bool create_state(isolate *self) {
    isolate_tasks *tasks = malloc(sizeof *tasks);
    if (!tasks) return false;
    /* Serials start far apart, so that one isolate's handle means nothing to another. */
    *tasks = (isolate_tasks){.serial = self->inbox.id * UINT64_C(0x9e3779b97f4a7c15) >> 32};
    TAILQ_INIT(&tasks->due);
    TAILQ_INIT(&tasks->held);
    TAILQ_INIT(&tasks->arriving);
    store_release(&self->tasks, tasks);
    return true;
}

static bool grow(isolate *self) {
    if (self->tasks == &no_tasks && !create_state(self)) return false;
    isolate_tasks *tasks = self->tasks;
    if (tasks->capacity > UINT32_MAX / 2) return false;
    uint32_t capacity = tasks->capacity ? 2 * tasks->capacity : FIRST_CAPACITY;
    /* Every task's deadline entry is reserved now, so that setting one cannot fail. */
    deadline_entry *timers = realloc(tasks->timers.entries, capacity * sizeof *timers);
    if (!timers) return false;
    tasks->timers.entries = timers;
    task_slot *slots = realloc(tasks->slots, capacity * sizeof *slots);
    if (!slots) return false;
    for (uint32_t i = tasks->capacity; i < capacity; i++) slots[i] = (task_slot){NULL, i + 1};
    if (tasks->capacity == LOW_SLOT_COUNT) tasks->first_high_free = LOW_SLOT_COUNT;
    tasks->slots = slots;
    tasks->capacity = capacity;
    return true;
}

static uint32_t *get_free_list(isolate_tasks *tasks, uint32_t index) {
    return index < LOW_SLOT_COUNT ? &tasks->first_free : &tasks->first_high_free;
}

static void count_dependent(isolate *self, const task *dependent, int change) {
    task *origin = dependent->origin ? task_find(self, dependent->origin) : nullptr;
    if (origin) origin->kind->count_dependent(self, origin, dependent, change);
}

void task_clear_origin(isolate *self, task *dependent) {
    count_dependent(self, dependent, -1);
    dependent->origin = 0;
}

cay_status task_new(isolate *self, const task_kind *kind, size_t size, cay_done *done,
                    void *context, task **result) {
    cay_status status = isolate_check_open(self);
    if (status) return status;
    task *created = self->tasks->count < self->tasks->capacity || grow(self) ? malloc(size) : NULL;
    if (!created || heap_pin(self->heap, context)) {
        free(created);
        error_set(CAY_NO_MEMORY, "cannot allocate a task (%zu bytes)", size);
        return CAY_NO_MEMORY;
    }
    isolate_tasks *tasks = self->tasks;
    uint32_t *free_list = get_free_list(tasks, tasks->first_free), index = *free_list;
    *free_list = tasks->slots[index].next_free;
    tasks->slots[index].task = created;
    tasks->count++;
    if (!++tasks->serial) tasks->serial = 1;
    *created = (task){.kind = kind,
                      .id = (uint64_t)tasks->serial << 32 | index,
                      .done = done,
                      .context = context,
                      .origin = done || kind->category != TASK_OTHER ? tasks->origin : 0};
    memset(created + 1, 0, size - sizeof *created);
    task_keep_alive(self, created, true);
    count_dependent(self, created, 1);
    *result = created;
    return CAY_OK;
}

task *task_find(const isolate *self, uint64_t id) {
    uint32_t index = (uint32_t)id;
    task *found = index < self->tasks->capacity ? self->tasks->slots[index].task : NULL;
    return found && found->id == id ? found : NULL;
}

cay_status task_return_handle(const task *started, cay_task *handle) {
    if (handle) handle->id = started->id;
    return CAY_OK;
}

void task_keep_alive(isolate *self, task *pending, bool keep_alive) {
    uint32_t change = keep_alive - pending->keep_alive;
    uint32_t *category_count = &self->tasks->alive_by_category[pending->kind->category];
    self->tasks->keeping_alive += change;
    store_relaxed(category_count, *category_count + change);
    pending->keep_alive = keep_alive;
}

cay_status task_await(isolate *self, task *pending, cay_port name, port_event event) {
    completion *waiter = completion_new(sizeof *waiter, self->waker, pending->id);
    if (!waiter) return CAY_NO_MEMORY;
    pending->waiter = waiter;
    port_await(name, event, waiter);
    return CAY_OK;
}

bool task_remove_waiters(task *pending) {
    completion *waiter = pending->waiter;
    pending->waiter = nullptr;
    return !waiter || port_remove_waiter(waiter);
}

void task_move(task *moved, task_list *list) {
    if (moved->list) TAILQ_REMOVE(moved->list, moved, link);
    moved->list = list;
    if (list) TAILQ_INSERT_TAIL(list, moved, link);
}

static void cancel(isolate *self, task *pending) {
    pending->settled = true;
    task_set_deadline(self, pending, CAY_FOREVER);
    task_remove_waiters(pending);
    if (pending->kind->cancel) pending->kind->cancel(self, pending);
}

void task_settle(isolate *self, task *pending, task_result end) {
    cancel(self, pending);
    pending->result = end;
    if (pending->blocking) return;
    task_move(pending, pending->kind->after_messages ? &self->tasks->arriving : &self->tasks->due);
    isolate_schedule(self, 0);
}

void task_free(isolate *self, task *done) {
    if (!done->settled) cancel(self, done);
    task_clear_origin(self, done);
    task_move(done, NULL);
    task_keep_alive(self, done, false);
    isolate_tasks *tasks = self->tasks;
    uint32_t index = (uint32_t)done->id, *free_list = get_free_list(tasks, index);
    tasks->slots[index] = (task_slot){NULL, *free_list};
    *free_list = index;
    tasks->count--;
    heap_unpin(self->heap, done->context);
    if (done->kind->finalize) done->kind->finalize(self, done);
    task_result_clear(&done->result);
    owned_message_discard(done->progress);
    free(done);
}

void tasks_unref_for_stop(isolate *self) {
    for (uint32_t i = 0; i < self->tasks->capacity; i++) {
        task *pending = self->tasks->slots[i].task;
        if (pending && pending->kind->unref_on_stop) task_keep_alive(self, pending, false);
    }
}

void tasks_end_on_stop(isolate *self) {
    for (uint32_t i = 0; i < self->tasks->capacity; i++) {
        task *pending = self->tasks->slots[i].task;
        if (pending && pending->kind->ends_on_stop) task_free(self, pending);
    }
}

/* Only the watches and pings on its own ports are still listed. Space in one of those is reported
 * at once, which a sender must expect anyway. */
static void drop_waiter_after_fork(isolate *self, task *pending) {
    const completion *waiter = pending->waiter;
    const port *own = ports_find(self, waiter->port);
    if (own && (waiter->list == &own->watchers || waiter->list == &own->ping_waiters)) return;
    pending->waiter = nullptr;
    task_settle(self, pending, task_result_new(own ? CAY_OK : CAY_CLOSED, TASK_FORK_DETAIL));
}

void tasks_notify_fork(isolate *self) {
    for (uint32_t i = 0; i < self->tasks->capacity; i++) {
        task *pending = self->tasks->slots[i].task;
        if (!pending || pending->settled) continue;
        if (pending->kind->on_fork)
            pending->kind->on_fork(self, pending);
        else if (pending->waiter)
            drop_waiter_after_fork(self, pending);
    }
}

void tasks_trim(isolate *self) {
    isolate_tasks *tasks = self->tasks;
    if (tasks->count || !(tasks->slots || tasks->timers.entries)) return;
    free(tasks->slots);
    free(tasks->timers.entries);
    tasks->slots = nullptr;
    tasks->timers.entries = nullptr;
    tasks->capacity = tasks->first_free = 0;
}

void tasks_free_all(isolate *self) {
    isolate_tasks *tasks = self->tasks;
    for (uint32_t i = 0; i < tasks->capacity; i++)
        if (tasks->slots[i].task) task_free(self, tasks->slots[i].task);
    tasks_trim(self);
}

bool tasks_find_contexts(isolate *self, context_slots *found) {
    isolate_tasks *tasks = self->tasks;
    uint32_t remaining_count = tasks->count;
    for (uint32_t i = 0; remaining_count && i < LOW_SLOT_COUNT; i++) {
        if (!tasks->slots[i].task) continue;
        context_slots_add(found, &tasks->slots[i].task->context);
        remaining_count--;
    }
    return !remaining_count;
}

/* A stale handle leaves cay_error_detail() alone, because an error path cancels its tasks before it
 * reports the error. */
cay_status cay_cancel(cay_task handle) {
    isolate *self = ISOLATE_OR_ABORT();
    task *found = task_find(self, handle.id);
    if (!found) return CAY_NOT_FOUND;
    if (found->kind->tick) {
        task_free(self, found);
        return CAY_OK;
    }
    task_result_clear(&found->result);
    owned_message_discard(found->progress);
    found->progress = NULL;
    found->has_progress = false;
    if (found->settled)
        found->result.status = CAY_CANCELLED;
    else
        task_settle(self, found, (task_result){.status = CAY_CANCELLED});
    /* Even a background task must get this completion. */
    task_keep_alive(self, found, true);
    return CAY_OK;
}

cay_status cay_task_keep_alive(cay_task handle, bool keep_alive) {
    isolate *self = ISOLATE_OR_ABORT();
    task *found = task_find(self, handle.id);
    if (!found) return CAY_NOT_FOUND;
    task_keep_alive(self, found, keep_alive);
    return CAY_OK;
}
