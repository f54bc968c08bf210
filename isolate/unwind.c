/* Guards, failures and clean-ups. A failure is recorded in the innermost guard, the frames up to it
 * are unwound, and run_guarded resumes. Only there does it become the end of the isolate, or the
 * status of a cay_try. */
#include "isolate/isolate.h"

#include "base/exception.h"
#include "base/trace_buffer.h"
#include "isolate/guard.h"
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct cleanup {
    struct cleanup *next;
    cay_callback *run;
    void *context;
    uintptr_t stack_pointer; /* of the frame that called cay_defer */
} cleanup;

static inline void run_guarded(isolate *self, guard *frame, guard_kind kind, cay_callback *body,
                               void *context) {
    frame->kind = kind;
    frame->failed = frame->fatal = frame->unwinding = frame->delayed = false;
    frame->deferred = nullptr;
    frame->outer = self->failure.guard;
    unsigned outer_mask_depth = self->failure.mask_depth;
    self->failure.guard = frame;
    self->failure.mask_depth = 0;
    self->failure.depth++;
    cay_pool pool = cay_pool_push();

    guard_call(frame, body, context);

    if (unlikely(self->failure.mask_depth) && !frame->failed)
        error_abort("a callback returned between cay_hold_failure and cay_allow_failure");
    if (unlikely(frame->deferred)) guard_run_cleanups(frame, UINTPTR_MAX);
    cay_pool_pop(pool);
    self->failure.guard = frame->outer;
    self->failure.mask_depth = outer_mask_depth;
    self->failure.depth--;
    if (unlikely(frame->failed) && (frame->fatal || kind != GUARD_TRY))
        isolate_request_termination(self, frame->failure);
}

static void pop_cleanup(isolate *self, cleanup **list, bool run) {
    cleanup latest = **list;
    free(*list);
    *list = latest.next;
    guard frame;
    if (run) run_guarded(self, &frame, GUARD_EXPLICIT, latest.run, latest.context);
    heap_unpin(self->heap, latest.context);
}

void guard_run_cleanups(guard *frame, uintptr_t stack_pointer) {
    while (frame->deferred && frame->deferred->stack_pointer <= stack_pointer)
        pop_cleanup(current_isolate, &frame->deferred, true);
}

static cay_status push_cleanup(isolate *self, const char *function, cleanup **list, cleanup entry) {
    if (!entry.run) return error_set(CAY_INVALID, "%s: `clean_up` is NULL", function);
    cleanup *node = malloc(sizeof *node);
    if (!node || heap_pin(self->heap, entry.context)) {
        free(node);
        return error_set(CAY_NO_MEMORY, "%s: cannot allocate a clean-up", function);
    }
    entry.next = *list;
    *node = entry;
    *list = node;
    return CAY_OK;
}

/* Keeps the first of two failures, unless only the second is fatal. */
static void record_failure(guard *frame, task_result failure, bool fatal) {
    if (frame->failed && (frame->fatal || !fatal)) {
        task_result_clear(&failure);
        return;
    }
    if (frame->failed) task_result_clear(&frame->failure);
    frame->failure = failure;
    frame->failed = true;
    frame->fatal = fatal;
}

void guard_record_exception(guard *frame) {
    record_failure(frame, task_result_new(CAY_FAILED, cay_error_detail()), false);
}

bool isolate_may_unwind(const isolate *self) {
    const guard *frame = self->failure.guard;
    return frame && !self->failure.mask_depth && !frame->unwinding &&
           (frame->kind == GUARD_TRY || frame->kind == GUARD_CALLBACK);
}

static bool is_cooperative(const guard *frame) {
    while (frame && frame->kind != GUARD_COOPERATIVE) frame = frame->outer;
    return frame;
}

void isolate_request_termination(isolate *self, task_result end) {
    bool replaces = !self->closed && !self->end.status && (end.status || !self->ending);
    if (replaces) {
        task_result_clear(&self->end);
        self->end = end;
    } else {
        task_result_clear(&end);
    }
    if (self->closed) return;
    self->ending = true;
    fetch_or(&self->waker->interrupt_flags, INTERRUPT_TERMINATING);
    isolate_schedule(self, 0);
}

void isolate_unwind_if_terminating(isolate *self) {
    if (!(load_relaxed(&self->waker->interrupt_flags) & INTERRUPT_TERMINATING) ||
        !isolate_may_unwind(self) || is_cooperative(self->failure.guard) ||
        guard_delays_termination(self->failure.guard))
        return;
    record_failure(self->failure.guard, (task_result){0}, true);
    guard_unwind(self->failure.guard);
}

void isolate_fail(isolate *self, cay_status status) {
    task_result failure = task_result_new(status, cay_error_detail());
    guard *frame = self->failure.guard;
    bool may_unwind = isolate_may_unwind(self);
    if (may_unwind || (frame && (frame->kind == GUARD_TRY || frame->unwinding)))
        record_failure(frame, failure, false);
    else
        isolate_request_termination(self, failure);
    if (may_unwind) guard_unwind(frame);
}

void isolate_raise(void *owner, cay_status status) {
    isolate *self = owner;
    guard *frame = self->failure.guard;
    if (!frame || self->failure.mask_depth || frame->kind == GUARD_EXPLICIT) return;
    record_failure(frame, task_result_new(status, cay_error_detail()), false);
    guard_unwind(frame);
}

static bool fail_isolate_later(void) {
    isolate *self = current_isolate;
    if (!self || self->closed) return false;
    isolate_request_termination(self, task_result_new(CAY_FAILED, cay_error_detail()));
    return true;
}

[[gnu::constructor(101)]] static void register_exception_handler(void) {
    exception_fail_isolate = fail_isolate_later;
}

cay_status isolate_report_end(const isolate *self) {
    return self->end.status ? task_result_report(&self->end)
                            : error_set(CAY_STOPPED, "the isolate is ending");
}

static bool call_guarded(isolate *self, guard_kind kind, cay_callback *body, void *context,
                         uint64_t started_at) {
    if (unlikely(self->ending)) return false;
    /* Inside libuv's poll the isolate still counts as parked. */
    if (unlikely(self->loop) && load_relaxed(&self->waker->state) == WAKER_IN_LOOP)
        waker_cancel_park(self->waker);
    self->active = true;
    isolate_failure *failure = &self->failure;
    const void *outer_callback = failure->callback;
    uint64_t outer_started_at = load_relaxed(&failure->callback_started_at);
    store_relaxed(&failure->callback_started_at, started_at);
    ISOLATE_NAME_CALLBACK(self, body);
    uint64_t traced_at = trace_is_on() ? cay_now() : 0;
    guard frame;
    run_guarded(self, &frame, kind, body, context);
    if (unlikely(traced_at)) trace_callback(failure->callback, traced_at);
    ISOLATE_NAME_CALLBACK(self, outer_callback);
    store_relaxed(&failure->callback_started_at, outer_started_at);
    return !self->ending;
}

bool isolate_call(isolate *self, cay_callback *body, void *context) {
    return call_guarded(self, self->host ? GUARD_EXPLICIT : GUARD_CALLBACK, body, context,
                        get_coarse_time());
}

bool isolate_call_untimed(isolate *self, cay_callback *body, void *context) {
    return call_guarded(self, self->host ? GUARD_EXPLICIT : GUARD_CALLBACK, body, context, 0);
}

bool isolate_call_cooperative(isolate *self, cay_callback *body, void *context) {
    return call_guarded(self, GUARD_COOPERATIVE, body, context, get_coarse_time());
}

cay_status cay_guarded(cay_callback *body, void *context) {
    isolate *self = ISOLATE_OR_ABORT();
    if (!body) return NULL_ARGUMENT(body);
    return call_guarded(self, GUARD_CALLBACK, body, context, 0) ? CAY_OK : isolate_report_end(self);
}

cay_status cay_try(cay_callback *body, void *context) {
    isolate *self = ISOLATE_OR_ABORT();
    if (!body) return NULL_ARGUMENT(body);
    guard frame;
    run_guarded(self, &frame, GUARD_TRY, body, context);
    if (!frame.failed) return CAY_OK;
    if (frame.fatal) {
        isolate_unwind_if_terminating(self);
        return isolate_report_end(self);
    }
    cay_status status = task_result_report(&frame.failure);
    task_result_clear(&frame.failure);
    return status;
}

static void require_guard(const isolate *self, const char *function, const char *detail) {
    if (!self->failure.guard)
        error_abort("%s has no guard to unwind to; see cay_guarded (%s)", function, detail);
    if (self->failure.mask_depth)
        error_abort("%s was called while failure is held (%s)", function, detail);
}

void cay_fail(const char *format, ...) {
    isolate *self = ISOLATE_OR_ABORT();
    char detail[ERROR_DETAIL_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    require_guard(self, __func__, detail);
    record_failure(self->failure.guard, task_result_new(CAY_FAILED, detail), false);
    guard_unwind(self->failure.guard);
}

void cay_exit(const void *result) {
    isolate *self = ISOLATE_OR_ABORT();
    require_guard(self, __func__, "it cannot return");
    task_result end = {0};
    cay_status status = owned_message_pack(self->heap, result, &end.value);
    record_failure(self->failure.guard, status ? task_result_new(status, cay_error_detail()) : end,
                   true);
    guard_unwind(self->failure.guard);
}

cay_status cay_defer(cay_callback *clean_up, void *context) {
    isolate *self = ISOLATE_OR_ABORT();
    if (!self->failure.guard)
        return error_set(CAY_INVALID, "cay_defer: there is no guard; see cay_guarded");
    cleanup entry = {
        .run = clean_up, .context = context, .stack_pointer = (uintptr_t)__builtin_dwarf_cfa()};
    return push_cleanup(self, __func__, &self->failure.guard->deferred, entry);
}

void cay_undefer(bool run) {
    isolate *self = ISOLATE_OR_ABORT();
    guard *frame = self->failure.guard;
    /* The caller is a destructor, and unwinding has already run its frame's clean-ups. */
    if (frame && frame->unwinding &&
        (!frame->deferred || frame->deferred->stack_pointer > frame->frame_stack_pointer))
        return;
    if (!frame || !frame->deferred) error_abort("cay_undefer has no cay_defer to undo");
    pop_cleanup(self, &frame->deferred, run);
}

cay_status cay_at_exit(cay_callback *clean_up, void *context) {
    isolate *self = ISOLATE_OR_ABORT();
    cay_status status = isolate_check_open(self);
    if (status) return status;
    return push_cleanup(self, __func__, &self->failure.at_exit,
                        (cleanup){.run = clean_up, .context = context});
}

void isolate_run_exit_cleanups(isolate *self) {
    for (;;) {
        /* Each may block, whatever failed before it. A kill requests termination again. */
        fetch_and(&self->waker->interrupt_flags, ~(INTERRUPT_TERMINATING | INTERRUPT_PAUSE));
        if (!self->failure.at_exit) return;
        pop_cleanup(self, &self->failure.at_exit, true);
    }
}

void isolate_drop_exit_cleanups(isolate *self) {
    while (self->failure.at_exit) pop_cleanup(self, &self->failure.at_exit, false);
}

void isolate_visit_exit_contexts(isolate *self, void (*visit)(void *context, void **slot),
                                 void *context) {
    for (cleanup *each = self->failure.at_exit; each; each = each->next)
        visit(context, &each->context);
}

void cay_hold_failure(void) { ISOLATE_OR_ABORT()->failure.mask_depth++; }

void cay_allow_failure(void) {
    isolate *self = ISOLATE_OR_ABORT();
    if (!self->failure.mask_depth) error_abort("cay_allow_failure has no cay_hold_failure to undo");
    if (--self->failure.mask_depth) return;
    isolate_heap_poll(self);
    if (isolate_may_unwind(self) && self->failure.guard->failed) guard_unwind(self->failure.guard);
}

bool cay_is_cancelled(void) {
    return load_acquire(&ISOLATE_OR_ABORT()->waker->interrupt_flags) &
           (INTERRUPT_KILL | INTERRUPT_TERMINATING);
}
