/* The exit status of isolates, kept for watches that start after the end. Any thread. */
#ifndef PORTS_EXIT_STATUS_H
#define PORTS_EXIT_STATUS_H

#include "ports/port.h"

/* Ends a drained inbox, and consumes `result` and `error_message`. The latter is nullptr, or a line
 * to print unless a watch collects the failure first. Returns whether that line is kept. */
bool exit_publish(port *inbox, task_result *result, char *error_message, const void *group);

/* For a watch on an inbox that has ended. `locked` is its port, which this unlocks, or nullptr if
 * the id is stale. */
task_result exit_collect(port *locked, cay_port inbox, bool is_observer);

bool exit_has_error_message(cay_port inbox);

/* Prints the error message now, if it is still kept. */
void exit_print_error(cay_port inbox);

/* Frees all that is kept for an isolate group, except the statuses of its failures. */
void exits_forget(const void *group);

#endif
