/* Publishing an isolate's exit status, and printing a failure that nobody watches.
 *
 * A parent often watches a child just after spawning it, by when the child may have failed. So the
 * error message is kept with the exit status, and the parent gets a report: a completion that has
 * it printed when the parent next parks, unless a watch has collected the exit by then. */
#include "isolate/isolate.h"

#include <stdio.h>

#define ERROR_FORMAT "cay: isolate \"%s\" failed: %s\n"

typedef struct report {
    completion completion;
    cay_port inbox;
} report;

static void finalize(completion *event) { exit_print_error(((report *)event)->inbox); }

static char *format_error_message(const isolate *self) {
    if (!self->end.status || self->end.status == CAY_KILLED) return NULL;
    char *line;
    if (asprintf(&line, ERROR_FORMAT, self->name, task_result_get_text(&self->end)) >= 0)
        return line;
    fprintf(stderr, ERROR_FORMAT, self->name, task_result_get_text(&self->end));
    return NULL;
}

void isolate_publish_exit(isolate *self, const void *group) {
    task_result end = task_result_new(self->end.status, self->end.detail);
    end.value = self->end.value;
    self->end.value = NULL;
    if (!exit_publish(port_slot(self->inbox), &end, format_error_message(self), group)) return;
    report *created = (report *)completion_new(sizeof *created, NULL, 0);
    if (!created) {
        exit_print_error(self->inbox);
        return;
    }
    created->completion.finalize = finalize;
    created->inbox = self->inbox;
    port_forward(self->parent, &created->completion);
}

static void free_reports(isolate *self, bool only_collected) {
    for (completion *event; (event = completion_of(self->reports.first));) {
        if (only_collected &&
            (event->finalize != finalize || exit_has_error_message(((report *)event)->inbox)))
            return;
        compact_list_remove(&self->reports, &event->waiting);
        completion_free(event);
    }
}

void reports_add(isolate *self, completion *event) {
    compact_list_append(&self->reports, &event->waiting);
    /* Or they would accumulate in a parent that only ever joins. */
    free_reports(self, true);
}

void reports_print(isolate *self) { free_reports(self, false); }
