/* Fault injection: counts each call by Cay or libuv that acquires memory, a thread or a descriptor,
 * and fails those that the plan selects. */
#ifndef TESTS_SYSTEM_INJECTION_H
#define TESTS_SYSTEM_INJECTION_H

#include <stddef.h>

typedef enum resource_kind { MEMORY, THREADS, DESCRIPTORS, RESOURCE_KIND_COUNT } resource_kind;

typedef struct injection_plan {
    long number;        /* of the call to fail, from 1; 0 for none */
    bool is_persistent; /* all later calls for the same resource kind fail too */

    /* Set when the failure is injected. */
    const char *function; /* NULL if there were fewer than `number` calls */
    const void *caller;
    resource_kind kind;
    bool aborted_in_libuv; /* libuv called abort after an injected failure */
} injection_plan;

void injection_start(injection_plan *new_plan);
void injection_stop(void);

/* Whether injection is under way and has failed a call. */
bool injection_has_fired(void);

typedef struct memory_usage {
    long allocations;
    long heap_pages; /* resident, in the mappings that hold heap blocks */
} memory_usage;

memory_usage get_memory_usage(void);

#endif
