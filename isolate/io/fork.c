/* Separates a forked child's I/O from its parent's. */
#include "isolate/io/fork.h"

#include "isolate/io/event_loop.h"
#include "isolate/io/io_job.h"
#include "isolate/io/watch_loop.h"

void io_reset_after_fork(isolate *self) {
    if (self && self->loop) event_loop_reset_after_fork(self);
    if (!watch_loop_reset_after_fork()) return;
    signal_watches_remove_foreign(self);
    path_watches_remove_foreign(self);
    watch_loop_unlock();
}

cay_status io_report_fork(void) {
    return error_set(CAY_CLOSED, "the operation stayed with the parent process at fork");
}

void io_task_fail_after_fork(isolate *self, task *pending) {
    io_task_fail(self, pending, io_report_fork());
}
