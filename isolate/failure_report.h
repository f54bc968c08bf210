/* Publishing an isolate's exit status, and printing a failure that nobody watches. */
#ifndef ISOLATE_FAILURE_REPORT_H
#define ISOLATE_FAILURE_REPORT_H

#include "ports/completion.h"

typedef struct isolate isolate;

/* Notifies the watchers, or reports a failure if there are none. Takes the value out of `end`. */
void isolate_publish_exit(isolate *, const void *group);

/* Takes over a completion that has no task: the report of a child's failure. */
void reports_add(isolate *, completion *);
void reports_print(isolate *);

#endif
