/* Making the calling thread the first isolate of an isolate group. */
#include "base/cpu.h"
#include "base/os.h"
#include "isolate/io/io_error.h"
#include "isolate/lifecycle.h"
#include "isolate/run_loop.h"
#include "runtime/isolate_group.h"

/* Sets *first only if it succeeds. */
static cay_status start_first_isolate(const cay_run_options *options, isolate_member **first) {
    if (current_isolate) {
        error_set(CAY_INVALID, "this thread is already an isolate");
        return CAY_INVALID;
    }
    cay_run_options resolved = options ? *options : (cay_run_options){0};
    if (!resolved.main.name) resolved.main.name = "main";
    if (resolved.worker_heap.region) {
        error_set(CAY_INVALID,
                  "`options.worker_heap.region` is set, but workers cannot share a region");
        return CAY_INVALID;
    }
    /* The whole of this thread's stack holds roots, so no collection could do without them. */
    char *low, *high;
    int error = os_stack_bounds(&low, &high);
    if (error) return io_error(error, "cannot find the bounds of this thread's stack");
    isolate_group *group;
    cay_status status = isolate_group_new(&resolved, &group);
    if (status) return status;
    status = member_new(group, NULL, &resolved.main, NULL, first);
    if (status) {
        task_result failure = task_result_new(status, cay_error_detail());
        isolate_group_finish(group);
        task_result_report(&failure);
        task_result_clear(&failure);
        return status;
    }
    cpu_mark_busy();
    cpu_register_thread();
    isolate_enter(&(*first)->isolate, NULL);
    return CAY_OK;
}

/* Of a first isolate that has left its heap and announced its end. */
static cay_status finish_first_isolate(isolate_member *first) {
    isolate_group *group = first->group;
    task_result end = task_result_take(&first->isolate.end);
    member_free(first);
    cpu_unregister_thread();
    cpu_mark_idle();
    isolate_group_finish(group);
    cay_status status = task_result_report(&end);
    task_result_clear(&end);
    return status;
}

cay_status cay_run(cay_entry *entry, void *argument, const cay_run_options *options) {
    if (!entry) return NULL_ARGUMENT(entry);
    isolate_member *first = NULL;
    cay_status status = start_first_isolate(options, &first);
    if (!first) return status;
    isolate *self = &first->isolate;
    if (isolate_call(self, entry, argument)) isolate_run(self);
    isolate_close(self);
    isolate_leave(self);
    member_publish_exit(first);
    return finish_first_isolate(first);
}

static void announce(isolate *self) { member_publish_exit(member_of(self)); }

cay_status cay_attach(const cay_attach_options *options) {
    isolate_member *first = NULL;
    cay_status status = start_first_isolate(options ? &options->run : NULL, &first);
    if (!first) return status;
    isolate *self = &first->isolate;
    self->host = &((thread_member *)self)->host;
    *self->host = (isolate_host){.on_closed = announce, .deadline = CAY_FOREVER};
    store_relaxed(&self->with_host, true);
    if (options) waker_set_host(self->waker, options->wake, options->wake_context);
    waker_prepare_park(self->waker, WAKER_IN_HOST);
    return CAY_OK;
}

cay_status cay_detach(void) {
    isolate *self = current_isolate;
    if (!self || !self->host) return error_set(CAY_INVALID, "this thread is not attached");
    if (self->failure.depth) return error_set(CAY_INVALID, "cannot detach inside a callback");
    isolate_member *first = member_of(self);
    bool announced = self->closed;
    if (!announced) isolate_close(self);
    isolate_leave(self);
    if (!announced) member_publish_exit(first);
    isolate_group_terminate(first->group);
    return finish_first_isolate(first);
}
